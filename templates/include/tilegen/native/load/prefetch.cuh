// Hints that bring operands into L2 early.
#pragma once

#include "tilegen/native/core/convolution.cuh"

namespace tilegen::native {

// Brings the whole chunks among these bytes into L2.
TILEGEN_DEVICE void prefetch_within(const char* first, int bytes) {
  const int skipped = -uintptr_t(first) % 16;
  if (bytes - skipped >= 16) cp_async_bulk_prefetch(first + skipped, (bytes - skipped) & -16);
}

// A warp of each block asks for one share of a tensor's start. That changes no value, so it need not wait for the
// previous kernel, and it hides memory's latency behind the launch and the set-up. Asking further ahead gains nothing.
template <int ShareBytes>
TILEGEN_DEVICE void prefetch_start(const void* tensor, int64_t bytes) {
  const int64_t first = int64_t(block_index()) * ShareBytes;
  if (lane_index() == 0)
    prefetch_within(static_cast<const char*>(tensor) + first, clamp<int64_t>(bytes - first, 0, ShareBytes));
}

// For the forward pass.
template <class Spec>
TILEGEN_DEVICE void prefetch_operands(const Convolution<Spec>& conv) {
  prefetch_start<2048>(conv.arguments.b, conv.problem.k * conv.geometry.taps() * bytes_of(Spec::kFilter));
  prefetch_start<20480>(conv.arguments.a, conv.input.extent(conv.problem.n) * bytes_of(Spec::kInput));
}

}  // namespace tilegen::native
