// What one thread can do: find itself, move bytes, convert numbers and wait for others.
// Only the files in this folder hold PTX or CUDA built-ins; the tests replace them to run the kernels on a CPU.
#pragma once

#include <stdint.h>

#define TILEGEN_DEVICE __device__ __forceinline__
#define TILEGEN_CONSTEXPR __host__ __device__ __forceinline__ constexpr

#include "tilegen/native/ptx/bits.cuh"

namespace tilegen::native {

TILEGEN_DEVICE int thread_index() { return threadIdx.x; }
TILEGEN_DEVICE int thread_count() { return blockDim.x; }
TILEGEN_DEVICE int block_index() { return blockIdx.x; }
TILEGEN_DEVICE int block_count() { return gridDim.x; }

// A value that the warp's lanes share. Telling the compiler so lets it use uniform registers and plain branches.
TILEGEN_DEVICE int uniform(int value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_max_sync(~0u, value);
#else
  return __shfl_sync(~0u, value, 0);
#endif
}

template <class T>
TILEGEN_DEVICE T shfl(T value, int lane) {
  return __shfl_sync(~0u, value, lane);
}

TILEGEN_DEVICE float shfl_xor(float value, int bits) { return __shfl_xor_sync(~0u, value, bits); }

// Calls `visit(lane)`, in the whole warp, for each lane that `wants` it.
template <class Visit>
TILEGEN_DEVICE void each_lane_that(bool wants, Visit visit) {
#pragma unroll 1
  for (uint32_t lanes = __ballot_sync(~0u, wants); lanes; lanes &= lanes - 1) visit(__ffs(lanes) - 1);
}

TILEGEN_DEVICE int lane_index() { return threadIdx.x % 32; }
TILEGEN_DEVICE int warp_index() { return uniform(threadIdx.x / 32); }

TILEGEN_DEVICE void sync_warp() { __syncwarp(); }
TILEGEN_DEVICE void sync_block() { __syncthreads(); }

// A barrier of the block's first `Warps` warps.
template <int Warps>
TILEGEN_DEVICE void sync_warps() {
  asm volatile("bar.sync 1, %0;" ::"n"(32 * Warps) : "memory");
}

// A barrier of the four warps of a warpgroup.
TILEGEN_DEVICE void sync_warpgroup(int warpgroup) { asm volatile("bar.sync %0, 128;" ::"r"(2 + warpgroup) : "memory"); }

// Orders this thread's writes to shared memory before what Hopper's tensor cores and copy engine do there after the
// next barrier or mbarrier.
TILEGEN_DEVICE void fence_proxy_async() {
#if __CUDA_ARCH__ >= 900
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
}

// A whole warpgroup gives registers up, or waits for those of another, so that each of its threads has `Count`.
template <int Count>
TILEGEN_DEVICE void setmaxnreg_dec() {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count));
#endif
}

template <int Count>
TILEGEN_DEVICE void setmaxnreg_inc() {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count));
#endif
}

// Lets the stream's next kernel start early, if it was launched to. It still waits for our results.
TILEGEN_DEVICE void griddepcontrol_launch_dependents() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// We may have started early too, so this must precede each thread's first load or store of global memory.
TILEGEN_DEVICE void griddepcontrol_wait() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Asks for aligned chunks of 16 bytes to be brought into L2, where the GPU can.
TILEGEN_DEVICE void cp_async_bulk_prefetch(const char* from, int bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes));
#endif
}

// Likewise for one element, and so its neighbours.
TILEGEN_DEVICE void prefetch_l2(const char* at) { asm volatile("prefetch.global.L2 [%0];" ::"l"(at)); }

namespace detail {

// One instruction moves each of these.
template <int Bytes>
struct Access {
  using Type = Bits<Bytes>;
};
template <>
struct Access<1> {
  using Type = uint8_t;
};
template <>
struct Access<2> {
  using Type = uint16_t;
};

TILEGEN_DEVICE char* pointer(Shared at) {
  extern __shared__ __align__(1024) char tilegen_shared_memory[];
  return tilegen_shared_memory + at;
}

TILEGEN_DEVICE uint32_t address(Shared at) { return __cvta_generic_to_shared(pointer(0)) + at; }

}  // namespace detail

template <int Bytes>
TILEGEN_DEVICE Bits<Bytes> load_shared(Shared from) {
  return {*reinterpret_cast<const typename detail::Access<Bytes>::Type*>(detail::pointer(from))};
}

template <int Bytes>
TILEGEN_DEVICE void store_shared(Shared to, Bits<Bytes> bits) {
  auto* place = reinterpret_cast<typename detail::Access<Bytes>::Type*>(detail::pointer(to));
  if constexpr (Bytes < 4) {
    *place = bits.word[0];
  } else {
    *place = bits;
  }
}

// A predicate in place of a branch lets a thread's accesses issue back to back. An unwanted load gives zeros.
template <int Bytes>
TILEGEN_DEVICE Bits<Bytes> load_global(const char* from, bool wanted = true) {
  Bits<Bytes> bits = {};
  uint32_t* w = bits.word;
#define TILEGEN_LOAD(text, ...) \
  asm volatile("{.reg .pred p; setp.ne.u32 p, " text ";}" : __VA_ARGS__ : "r"(int(wanted)), "l"(from))
  if constexpr (Bytes == 1) TILEGEN_LOAD("%1, 0; @p ld.global.u8 %0, [%2]", "+r"(w[0]));
  if constexpr (Bytes == 2) TILEGEN_LOAD("%1, 0; @p ld.global.u16 %0, [%2]", "+r"(w[0]));
  if constexpr (Bytes == 4) TILEGEN_LOAD("%1, 0; @p ld.global.u32 %0, [%2]", "+r"(w[0]));
  if constexpr (Bytes == 8) TILEGEN_LOAD("%2, 0; @p ld.global.v2.u32 {%0,%1}, [%3]", "+r"(w[0]), "+r"(w[1]));
  if constexpr (Bytes == 16)
    TILEGEN_LOAD("%4, 0; @p ld.global.v4.u32 {%0,%1,%2,%3}, [%5]", "+r"(w[0]), "+r"(w[1]), "+r"(w[2]), "+r"(w[3]));
#undef TILEGEN_LOAD
  return bits;
}

// What is stored is first to leave L2, which keeps the input there for the tiles that overlap it.
template <int Bytes>
TILEGEN_DEVICE void store_global(char* to, Bits<Bytes> bits, bool wanted = true) {
  const uint32_t* w = bits.word;
#define TILEGEN_STORE(operation, ...)                                                                             \
  asm volatile("{.reg .pred p; setp.ne.u32 p, %1, 0; @p st.global.cs" operation ";}" ::"l"(to), "r"(int(wanted)), \
               __VA_ARGS__)
  if constexpr (Bytes == 1) TILEGEN_STORE(".b8 [%0], %2", "r"(w[0]));
  if constexpr (Bytes == 2) TILEGEN_STORE(".b16 [%0], %2", "r"(w[0]));
  if constexpr (Bytes == 4) TILEGEN_STORE(".b32 [%0], %2", "r"(w[0]));
  if constexpr (Bytes == 8) TILEGEN_STORE(".v2.b32 [%0], {%2,%3}", "r"(w[0]), "r"(w[1]));
  if constexpr (Bytes == 16) TILEGEN_STORE(".v4.b32 [%0], {%2,%3,%4,%5}", "r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3]));
#undef TILEGEN_STORE
}

// The same for what is soon read again.
TILEGEN_DEVICE void store_for_reuse(char* to, Bits<16> bits, bool wanted) {
  if (wanted) *reinterpret_cast<Bits<16>*>(to) = bits;
}

// Starts to fill `Bytes` of shared memory from `from` if it `exists`, else with zeros.
// It takes no cache hint, which ptxas 13.0 can turn into an illegal instruction for SM90.
template <int Bytes>
TILEGEN_DEVICE void cp_async(Shared to, const char* from, bool exists) {
#if __CUDA_ARCH__ >= 800
#define TILEGEN_COPY(cache)                                                     \
  asm volatile("{.reg .pred p; setp.eq.u32 p, %2, 0; cp.async." cache           \
               ".shared.global [%0], [%1], %3, p;}" ::"r"(detail::address(to)), \
               "l"(from), "r"(int(exists)), "n"(Bytes))
  if constexpr (Bytes == 16) TILEGEN_COPY("cg");
  if constexpr (Bytes != 16) TILEGEN_COPY("ca");
#undef TILEGEN_COPY
#else
  store_shared(to, load_global<Bytes>(from, exists));
#endif
}

// Closes a group of this thread's copies.
TILEGEN_DEVICE void cp_async_commit_group() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits until only this thread's latest `Pending` groups are unfinished.
template <int Pending>
TILEGEN_DEVICE void cp_async_wait_group() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
#endif
}

// The same value, which the compiler then keeps in place of working it out again inside a loop.
template <class T>
TILEGEN_DEVICE T opaque(T value) {
  if constexpr (sizeof value == 8) {
    asm("" : "+l"(value));
  } else {
    asm("" : "+r"(value));
  }
  return value;
}

// The same value, from which the compiler then works nothing out ahead of time to keep in registers.
TILEGEN_DEVICE int anew(int value) {
  asm volatile("" : "+r"(value));
  return value;
}

// Loads from `base` plus the low or the high half of `halves`, added in one instruction, unless `mask` is 0.
constexpr uint32_t kAddHalves = 0x01000001;
template <int Bytes>
TILEGEN_DEVICE Bits<Bytes> load_indexed(Shared base, uint32_t halves, bool high, uint32_t mask = kAddHalves) {
  const uint32_t from =
      (high ? __dp2a_hi(halves, mask, detail::address(base)) : __dp2a_lo(halves, mask, detail::address(base)));
  return {*static_cast<const typename detail::Access<Bytes>::Type*>(__cvta_shared_to_generic(from))};
}

// Byte i of the result is the byte of high:low that the i-th hex digit of `selector` counts to.
TILEGEN_DEVICE uint32_t prmt(uint32_t low, uint32_t high, uint32_t selector) {
  return __byte_perm(low, high, selector);
}

TILEGEN_DEVICE uint32_t mul_hi(uint32_t a, uint32_t b) { return __umulhi(a, b); }

TILEGEN_DEVICE uint32_t funnel_shift(uint32_t low, uint32_t high, int bits) { return __funnelshift_r(low, high, bits); }

TILEGEN_DEVICE float as_float(uint32_t bits) { return __uint_as_float(bits); }
TILEGEN_DEVICE uint32_t as_bits(float value) { return __float_as_uint(value); }

TILEGEN_DEVICE float from_f16(uint16_t bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

TILEGEN_DEVICE uint32_t to_f16_pair(float low, float high) {
  uint32_t pair;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
#else
  asm("{.reg .f16 l, h; cvt.rn.f16.f32 l, %1; cvt.rn.f16.f32 h, %2; mov.b32 %0, {l, h};}"
      : "=r"(pair)
      : "f"(low), "f"(high));
#endif
  return pair;
}

TILEGEN_DEVICE uint32_t to_bf16_pair(float low, float high) {
#if __CUDA_ARCH__ >= 800
  uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
  return pair;
#else
  const auto round = [](float x) { return x != x ? 0x7fff0000 : as_bits(x) + 0x7fff + (as_bits(x) >> 16 & 1); };
  return prmt(round(low), round(high), 0x7632);
#endif
}

// Keeps a NaN.
TILEGEN_DEVICE float positive_part(float x) {
#if __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %0, 0.0;" : "+f"(x));
  return x;
#else
  return x < 0 ? 0 : x;
#endif
}

// Both are within a few units in the last place.
TILEGEN_DEVICE float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

TILEGEN_DEVICE float fast_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

}  // namespace tilegen::native
