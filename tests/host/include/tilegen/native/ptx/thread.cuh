// The product's header of the same name, on the machine of machine.h.
#pragma once

#include <math.h>
#include <string.h>

#include "machine.h"
#include "tilegen/native/ptx/bits.cuh"

#define TILEGEN_DEVICE inline
#define TILEGEN_CONSTEXPR constexpr

namespace tilegen::native {

inline int thread_index() { return machine::thread(); }
inline int thread_count() { return machine::threads(); }
inline int block_index() { return machine::block(); }
inline int block_count() { return machine::blocks(); }
inline int lane_index() { return thread_index() % 32; }

inline void sync_warp() {
  machine::converge(nullptr, [](void* const*) {});
}
inline void sync_block() { machine::barrier(0, 0); }
template <int Warps>
void sync_warps() {
  machine::barrier(1, 32 * Warps);
}
inline void sync_warpgroup(int warpgroup) { machine::barrier(2 + warpgroup, 128); }
inline void fence_proxy_async() { machine::fence_proxy(); }
template <int>
void setmaxnreg_dec() {}
template <int>
void setmaxnreg_inc() {}
inline void cp_async_bulk_prefetch(const char* from, int bytes) { machine::global(from, bytes, 16, false); }
inline void prefetch_l2(const char* at) { machine::global(at, 1, 1, false); }
inline void griddepcontrol_launch_dependents() {}
inline void griddepcontrol_wait() {}

// Hands every lane the values of all 32.
template <class T>
void share(T mine, T (&all)[32]) {
  struct Lane {
    T mine, *all;
  } lane = {mine, all};
  machine::converge(&lane, [](void* const* lanes) {
    T all[32];
    for (int i = 0; i < 32; ++i) all[i] = static_cast<Lane*>(lanes[i])->mine;
    for (int i = 0; i < 32; ++i) memcpy(static_cast<Lane*>(lanes[i])->all, all, sizeof all);
  });
}

// As on the GPU, all lanes must come here.
template <class T>
T shfl(T value, int lane) {
  T all[32];
  share(value, all);
  return all[lane];
}

inline float shfl_xor(float value, int bits) { return shfl(value, lane_index() ^ bits); }
inline int uniform(int value) { return shfl(value, 0); }
inline int warp_index() { return uniform(thread_index() / 32); }

template <class Visit>
void each_lane_that(bool wants, Visit visit) {
  bool all[32];
  share(wants, all);
  for (int lane = 0; lane < 32; ++lane) {
    if (all[lane]) visit(lane);
  }
}

template <int Bytes>
Bits<Bytes> bits_at(const void* from) {
  Bits<Bytes> bits = {};
  memcpy(bits.word, from, Bytes);
  return bits;
}

template <int Bytes>
Bits<Bytes> load_shared(Shared from) {
  return bits_at<Bytes>(machine::shared(from, Bytes));
}
template <int Bytes>
void store_shared(Shared to, Bits<Bytes> bits) {
  memcpy(machine::shared(to, Bytes), bits.word, Bytes);
  machine::note_write(to);
}
template <int Bytes>
Bits<Bytes> load_global(const char* from, bool wanted = true) {
  return wanted ? bits_at<Bytes>(machine::global(from, Bytes, Bytes, false)) : Bits<Bytes>{};
}
template <int Bytes>
void store_global(char* to, Bits<Bytes> bits, bool wanted = true) {
  if (wanted) memcpy(machine::global(to, Bytes, Bytes, true), bits.word, Bytes);
}

template <int Bytes>
void cp_async(Shared to, const char* from, bool exists) {
  machine::start_copy(to, from, Bytes, exists);
}
inline void store_for_reuse(char* to, Bits<16> bits, bool wanted) { store_global(to, bits, wanted); }
inline void cp_async_commit_group() { machine::cp_async_commit_group(); }
template <int Pending>
void cp_async_wait_group() {
  machine::cp_async_wait_group(Pending);
}

inline uint32_t mul_hi(uint32_t a, uint32_t b) { return uint64_t(a) * b >> 32; }

inline uint32_t funnel_shift(uint32_t low, uint32_t high, int bits) {
  return (uint64_t(high) << 32 | low) >> (bits & 31);
}

inline uint32_t prmt(uint32_t low, uint32_t high, uint32_t selector) {
  uint32_t word = 0;
  for (int i = 0; i < 4; ++i)
    word |= uint32_t(uint8_t((uint64_t(high) << 32 | low) >> 8 * (selector >> 4 * i & 7))) << 8 * i;
  return word;
}

template <class T>
T opaque(T value) {
  return value;
}
inline int anew(int value) { return value; }
constexpr uint32_t kAddHalves = ~0u;
template <int Bytes>
Bits<Bytes> load_indexed(Shared base, uint32_t halves, bool high, uint32_t mask = kAddHalves) {
  return load_shared<Bytes>(base + uint16_t((halves & mask) >> 16 * high));
}

inline float as_float(uint32_t bits) { return __builtin_bit_cast(float, bits); }
inline uint32_t as_bits(float value) { return __builtin_bit_cast(uint32_t, value); }
inline float from_f16(uint16_t bits) { return __builtin_bit_cast(_Float16, bits); }

inline uint32_t to_f16_pair(float low, float high) {
  const _Float16 pair[2] = {_Float16(low), _Float16(high)};
  return bits_at<4>(pair).word[0];
}

inline uint32_t to_bf16_pair(float low, float high) {
  const auto round = [](float x) { return isnan(x) ? 0x7fff : (as_bits(x) + 0x7fff + (as_bits(x) >> 16 & 1)) >> 16; };
  return round(low) | round(high) << 16;
}

inline float positive_part(float x) { return x < 0 ? 0 : x; }
inline float fast_exp2(float x) { return exp2f(x); }
inline float fast_reciprocal(float x) { return 1 / x; }

}  // namespace tilegen::native
