// The bias's gradient in a mirror, where dy stands as the input: the sum of each of its few channels.
#pragma once

#include "tilegen/native/epilogue/epilogue.cuh"
#include "tilegen/native/split_k/plan.cuh"

namespace tilegen::native {

template <class Spec>
class MirroredBias {
  static constexpr int kChannels = Spec::geometry().channels, kWarps = SplitKPlan<Spec>::kConsumerWarps;

 public:
  TILEGEN_DEVICE explicit MirroredBias(const Convolution<Spec>& conv) : conv_(conv) {}

  // In the first launch, each consumer warp puts the sums of its pixels in the workspace.
  TILEGEN_DEVICE void hand_in() const {
    const Volume& dy = conv_.input;
    const uint64_t pixels = uint64_t(conv_.problem.n) * dy.size.d * dy.size.h * dy.size.w;
    const int warp = block_index() * kWarps + warp_index();
    const uint32_t step = 32 * warps();
    float sums[kChannels] = {};
    griddepcontrol_wait();
    // Nothing else hides the loads' latency, so many are in flight together.
    constexpr int kAtOnce = clamp(24 / kChannels, 1, 8);
#pragma unroll 1
    for (uint64_t first = 32 * warp + lane_index(); first < pixels; first += kAtOnce * step) {
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const uint64_t pixel = first + i * step;
        const int64_t offset = offset_of(pixel);
#pragma unroll
        for (int c = 0; c < kChannels; ++c)
          sums[c] += load_element<Spec::kInput>(conv_.arguments.b, offset + c * dy.c, pixel < pixels);
      }
    }
    sum_over_lanes(sums, 1);
#pragma unroll
    for (int c = 0; c < kChannels; ++c) store_global<4>(partial(c, warp), {as_bits(sums[c])}, lane_index() == 0);
  }

  // In the second, a warp adds up a channel's.
  TILEGEN_DEVICE void add_warps() const {
    if (warp_index() > 0) return;
#pragma unroll 1
    for (int c = block_index(); c < kChannels; c += block_count()) {
      float sum[1] = {};
      griddepcontrol_wait();
#pragma unroll 16
      for (int warp = lane_index(); warp < warps(); warp += 32)
        sum[0] += load_element<TILEGEN_F32>(partial(c, warp), 0);
      sum_over_lanes(sum, 1);
      if (lane_index() == 0) accumulate_bias(conv_.problem, conv_.arguments, c, sum[0]);
    }
  }

 private:
  static TILEGEN_DEVICE int warps() { return block_count() * kWarps; }

  // Packed rows need no division but by the image's size, and that only if they are planar.
  TILEGEN_DEVICE int64_t offset_of(uint64_t pixel) const {
    const Volume& dy = conv_.input;
    int64_t offset = pixel * dy.w;
    if (conv_.problem.input.row_pitch) offset += pixel / dy.size.w * (dy.h - int64_t(dy.size.w) * dy.w);
    if (conv_.geometry.planar_input) offset += pixel / (uint64_t(dy.size.d) * dy.size.h * dy.size.w) * (dy.n - dy.c);
    return offset;
  }

  // These follow the filter's sums.
  TILEGEN_DEVICE char* partial(int channel, int warp) const {
    const int64_t first = int64_t(block_count()) * Spec::kRows * Spec::kColumns;
    return static_cast<char*>(conv_.arguments.workspace) + 4 * (first + channel * warps() + warp);
  }

  const Convolution<Spec>& conv_;
};

}  // namespace tilegen::native
