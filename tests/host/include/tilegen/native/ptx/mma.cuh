// The product's header of the same name, on the machine of machine.h, with the layouts of the PTX manual.
#pragma once

#include "tilegen/native/core/numbers.cuh"

namespace tilegen::native {

template <int Count, bool Transposed = false>
Bits<4 * Count> ldmatrix(Shared row) {
  Bits<16> rows[32];
  share(thread_index() % 32 < 8 * Count ? load_shared<16>(row) : Bits<16>{}, rows);
  const int quad = thread_index() % 32 / 4, quad_lane = thread_index() % 4;
  Bits<4 * Count> loaded;
  for (int i = 0; i < Count; ++i) {
    const auto column = [&](int j) { return rows[8 * i + 2 * quad_lane + j].word[quad / 2] >> quad % 2 * 16 & 0xffff; };
    loaded.word[i] = Transposed ? column(0) | column(1) << 16 : rows[8 * i + quad].word[quad_lane];
  }
  return loaded;
}

template <tilegen_type A>
uint32_t dp4a(uint32_t a, uint32_t b, uint32_t sum) {
  for (int i = 0; i < 4; ++i) sum += int(unpack<A>(a, i) * unpack<TILEGEN_S8>(b, i));
  return sum;
}

// Adds this lane's four sums of 16 rows by 8 columns. `b(column, word)` reads B.
template <tilegen_type A, class B>
void add_products(uint32_t* sum, const Bits<16> (&a)[32], B b) {
  const int quad = thread_index() % 32 / 4, quad_lane = thread_index() % 4;
  constexpr uint32_t kKept = A == TILEGEN_TF32 ? 0xffffe000 : ~0u;
  for (int i = 0; i < 4; ++i) {
    for (int word = 0; word < 8; ++word) {
      const uint32_t x = a[4 * quad + word % 4].word[word / 4 * 2 + i / 2] & kKept,
                     y = b(2 * quad_lane + i % 2, word) & kKept;
      if constexpr (is_integer(A)) {
        sum[i] = dp4a<A>(x, y, sum[i]);
      } else {
        for (int e = 0; e < 4 / bytes_of(A); ++e)
          sum[i] = as_bits(as_float(sum[i]) + unpack<A>(x, e) * unpack<A>(y, e));
      }
    }
  }
}

template <tilegen_type A>
void mma_sync(uint32_t* sum, Bits<16> a, Bits<8> b) {
  Bits<16> all_a[32];
  Bits<8> all_b[32];
  share(a, all_a);
  share(b, all_b);
  add_products<A>(sum, all_a, [&](int column, int word) { return all_b[4 * column + word % 4].word[word / 4]; });
}

template <tilegen_type A>
void mma_sync_half(uint32_t* sum, Bits<8> a, uint32_t b) {
  mma_sync<A>(sum, {a.word[0], a.word[1], 0, 0}, {b, 0});
}

template <tilegen_type A, int Columns, bool Transposed>
void wgmma_rs(uint32_t* sum, Bits<16> a, Shared b) {
  Bits<16> all_a[32];
  share(a, all_a);
  const auto swizzled = [](Shared at) { return at ^ (at >> 7 & 7) << 4; };
  for (int first = 0; first < Columns; first += 8) {
    machine::require_fenced(swizzled(b + (Transposed ? 2 * first : 128 * first)));
    add_products<A>(sum + first / 2, all_a, [&](int column, int word) {
      const auto half = [&](int i) {
        return load_shared<2>(swizzled(b + (2 * word + i) * 128 + 2 * (first + column))).word[0];
      };
      return Transposed ? half(0) | half(1) << 16
                        : load_shared<4>(swizzled(b + (first + column) * 128 + 4 * word)).word[0];
    });
  }
}

// All four warps of a warpgroup must come here, or the launch deadlocks.
inline void wgmma_fence() { machine::barrier(8 + thread_index() / 128, 128); }
inline void wgmma_commit_group() {}
template <int Pending>
void wgmma_wait_group() {}
inline void pin(uint32_t&) {}

}  // namespace tilegen::native
