// The product's header of the same name, on the machine of machine.h.
#pragma once

#include "tilegen/native/ptx/mma.cuh"

namespace tilegen::native {

inline uint32_t panel_handle(Shared at) { return at / 16; }

enum class Transposed { kNeither, kB, kBoth };

template <tilegen_type A, int Columns, Transposed Which>
void wgmma(uint32_t* sum, uint32_t a, uint32_t b) {
  constexpr bool kA = Which == Transposed::kBoth, kB = Which != Transposed::kNeither;
  const int lane = lane_index(), rows = thread_index() % 128 / 32 * 16;
  const Shared at = 16 * a + (kA ? (lane / 16 * 8 + lane % 8) * 128 + 2 * (rows + (lane & 8))
                                 : (rows + lane % 16) * 128 + (lane & 16));
  const Bits<16> fragment = ldmatrix<4, kA>(at ^ (at >> 7 & 7) << 4);
  constexpr int kAtOnce = kB ? 64 : Columns;
  for (int first = 0; first < Columns; first += kAtOnce) {
    wgmma_rs<A, kAtOnce, kB>(sum + first / 2, fragment, 16 * b + first * 128);
  }
}

template <tilegen_type A, int Columns>
void wgmma(uint32_t* sum, Bits<16> a, uint32_t b) {
  wgmma_rs<A, Columns, false>(sum, a, 16 * b);
}

}  // namespace tilegen::native
