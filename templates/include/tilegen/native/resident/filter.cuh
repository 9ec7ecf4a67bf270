// Puts the resident kernel's filter into shared memory.
#pragma once

#include "tilegen/native/resident/gather.cuh"
#include "tilegen/native/resident/plan.cuh"

namespace tilegen::native {

// The consumers fill the panels with the filters of `Spec::kColumns` channels, in the order of the window's slots.
template <class Spec>
TILEGEN_DEVICE void stage_filter(const Convolution<Spec>& conv, const ResidentPlan<Spec>& plan, int first_channel) {
  using Plan = ResidentPlan<Spec>;
  constexpr int kBytes = Plan::kBytes, kPerWord = 4 / kBytes;
  constexpr int kAtOnce = lesser(lowest_bit(Spec::kColumns), 8 * kBytes), kParts = Spec::kColumns / kAtOnce;
  const int lane = lane_index(), pitch = conv.weight_pitch();
  // A lane takes one word of a panel's row, in many columns, so that its loads are in flight together.
#pragma unroll 1
  for (int job = warp_index(); job < ceil_div(plan.band_count() * plan.steps, kPanelSteps) * kParts;
       job += Plan::kConsumerWarps) {
    const int panel = job / kParts, first_column = job % kParts * kAtOnce;
    const int channel = first_channel + OutputWriter<Spec>::channel_in(first_column);
    uint32_t words[kAtOnce] = {};
#pragma unroll
    for (int i = 0; i < kPerWord; ++i) {
      const Slot slot = plan.slot_at(panel * kPanelSteps + lane / 8, lane % 8, i);
      const int64_t tap = conv.weight_index(slot.tap),
                    index = int64_t(channel) * pitch + (Spec::kMirrored ? tap : int(tap));
      const char* first = static_cast<const char*>(conv.arguments.b) + index * kBytes;
      const int channels = slot.used ? conv.problem.k - channel : 0;
      griddepcontrol_wait();
#pragma unroll
      for (int j = 0; j < kAtOnce; ++j) {
        const int offset = OutputWriter<Spec>::channel_in(j);
        words[j] += load_global<kBytes>(first + offset * pitch * kBytes, offset < channels).word[0] << 8 * kBytes * i;
      }
    }
#pragma unroll
    for (int j = 0; j < kAtOnce; ++j) {
      const uint32_t word = Spec::kFilter == TILEGEN_TF32 ? round_to_tf32(words[j]) : words[j];
      if constexpr (Plan::kIsPlain) {
        store_shared<4>(PlainGather<Plan, typename Plan::Accumulator>::place_of(32 * panel + lane, first_column + j),
                        {word});
      } else {
        store_shared<4>((panel * Spec::kColumns + first_column) * kPanelBytes + in_panel(j, 4 * lane), {word});
      }
    }
  }
}

}  // namespace tilegen::native
