// Lays a part of the filter out in panels for a slide: for each turn and each slice of K, the steps of each lag across.
#pragma once

#include "tilegen/native/load/spread_chunks.cuh"
#include "tilegen/native/sliding/writer.cuh"

namespace tilegen::native {

// All blocks are about to wait for the filter, so each asks for a little of it as soon as it starts.
template <class Spec>
TILEGEN_DEVICE void prefetch_filter(const Convolution<Spec>& conv) {
  const int64_t byte = 64 * (int64_t(thread_index()) * block_count() + block_index());
  if (byte < conv.problem.k * conv.geometry.taps() * bytes_of(Spec::kFilter)) {
    prefetch_l2(static_cast<const char*>(conv.arguments.b) + byte);
  }
}

// The consumers call this. A thread takes a slice of K at one tap, so that a warp's loads are side by side.
template <class Spec>
TILEGEN_DEVICE void stage_filter(const SlidingPlan<Spec>& plan, const SlidingJob& job) {
  using Plan = SlidingPlan<Spec>;
  constexpr int kBytes = Plan::kBytes, kChunks = Plan::kSliceBytes / 16, kThreads = 32 * Plan::kConsumerWarps;
  const Convolution<Spec>& conv = plan.conv;
  const Cells& cells = plan.cells;
  const uint32_t taps = conv.geometry.taps();
#pragma unroll 4
  for (Shared at = Plan::kPanels + 16 * thread_index(); at < plan.buffers; at += 16 * kThreads)
    store_shared<16>(at, {});
  sync_warps<Plan::kConsumerWarps>();
  griddepcontrol_wait();
#pragma unroll 1
  for (uint32_t piece = thread_index(); piece < plan.slices * taps; piece += kThreads) {
    uint32_t slice = piece;
    const int index = split_off(slice, taps), k = slice * Plan::kSlice;
    const Tap tap = conv.geometry.tap_at(index, is_planar(conv.problem.filter));
    SpreadChunks<kBytes, kChunks> chunks;
    const int64_t first = k * conv.weight_pitch() + (Spec::kMirrored ? conv.weight_index(tap) : index);
    chunks.load(static_cast<const char*>(conv.arguments.b) + first * kBytes, conv.weight_pitch() * kBytes,
                conv.problem.k - k);
    // A tap serves each of the strides that are folded into a cell.
#pragma unroll 1
    for (uint32_t copy = 0; copy < cells.d.fold * cells.h.fold * cells.w.fold; ++copy) {
      uint32_t rest = copy;
      const CellSide::Link w = cells.w.link(tap.s, split_off(rest, cells.w.fold));
      const CellSide::Link h = cells.h.link(tap.r, split_off(rest, cells.h.fold)), d = cells.d.link(tap.t, rest);
      const uint32_t value = cells.index_of({d.place, h.place, w.place, tap.c}) - job.part * Plan::kPart;
      if (value >= Plan::kPart) continue;
      const int column =
          SlidingWriter<Spec>::column_of(plan, value, job.direction > 0 ? h.lag : Plan::kLagsDown - 1 - h.lag);
      const uint32_t turn = (h.turn * cells.d.turns() + d.turn) * cells.w.turns() + w.turn;
      const uint32_t byte = w.lag * Plan::kSliceBytes;
      const Shared panel = Plan::kPanels + (turn * plan.slices + slice) * plan.slice_filter_bytes +
                           byte / kPanelBytes * Plan::kColumns * kPanelBytes;
#pragma unroll
      for (int i = 0; i < kChunks; ++i) {
        const Bits<16> bits = Spec::kFilter == TILEGEN_TF32 ? round_to_tf32(chunks.packed(i)) : chunks.packed(i);
        store_shared(panel + in_panel(column, byte % kPanelBytes + 16 * i), bits);
      }
    }
  }
}

}  // namespace tilegen::native
