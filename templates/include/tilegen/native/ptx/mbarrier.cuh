// Mbarriers between warps, and copies that raise them. An mbarrier goes through phases: each ends when it has had its
// number of arrivals, and what the arriving threads wrote is then visible to those who wait.
#pragma once

#include "tilegen/native/ptx/thread.cuh"

namespace tilegen::native {

constexpr int kMbarrierBytes = 8;

#if __CUDA_ARCH__ >= 800

// A barrier of the block must follow before the mbarrier is used.
TILEGEN_DEVICE void mbarrier_init(Shared mbarrier, int arrivals) {
  asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(detail::address(mbarrier)), "r"(arrivals) : "memory");
}

TILEGEN_DEVICE void mbarrier_arrive(Shared mbarrier) {
  asm volatile("{.reg .b64 state; mbarrier.arrive.shared.b64 state, [%0];}" ::"r"(detail::address(mbarrier))
               : "memory");
}

TILEGEN_DEVICE bool mbarrier_test_wait(Shared mbarrier, int parity) {
  uint32_t ended;
  asm volatile("{.reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p;}"
               : "=r"(ended)
               : "r"(detail::address(mbarrier)), "r"(parity)
               : "memory");
  return ended;
}

#else

// The first word counts arrivals. The second holds twice the number due, plus the phase's parity.
TILEGEN_DEVICE void mbarrier_init(Shared mbarrier, int arrivals) { store_shared<8>(mbarrier, {0, 2u * arrivals}); }

TILEGEN_DEVICE void mbarrier_arrive(Shared mbarrier) {
  auto* words = reinterpret_cast<uint32_t*>(detail::pointer(mbarrier));
  const uint32_t last = static_cast<volatile uint32_t*>(words)[1] / 2 - 1;
  __threadfence_block();
  if (atomicInc(words, last) != last) return;
  __threadfence_block();
  atomicXor(words + 1, 1);
}

TILEGEN_DEVICE bool mbarrier_test_wait(Shared mbarrier, int parity) {
  const bool ended = reinterpret_cast<volatile uint32_t*>(detail::pointer(mbarrier))[1] % 2 != parity;
  __threadfence_block();
  return ended;
}

#endif

// Waits for the end of a phase, which is the current one or the one before it. Phases alternate from parity 0.
TILEGEN_DEVICE void mbarrier_wait(Shared mbarrier, int parity) {
#if __CUDA_ARCH__ >= 900
  for (uint32_t ended = 0; !ended;) {
    asm volatile("{.reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2, 100000; selp.u32 %0, 1, 0, p;}"
                 : "=r"(ended)
                 : "r"(detail::address(mbarrier)), "r"(parity)
                 : "memory");
  }
#else
  while (!mbarrier_test_wait(mbarrier, parity)) __nanosleep(32);
#endif
}

// Keeps the mbarrier's phase open until this thread's `cp_async` calls so far have finished. Call it before arriving.
TILEGEN_DEVICE void cp_async_mbarrier_arrive(Shared mbarrier) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.mbarrier.arrive.shared.b64 [%0];" ::"r"(detail::address(mbarrier)) : "memory");
#endif
}

// Arrives once this thread's `cp_async` calls so far have finished, without waiting for them.
TILEGEN_DEVICE void cp_async_mbarrier_arrive_noinc(Shared mbarrier) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(detail::address(mbarrier)) : "memory");
#else
  mbarrier_arrive(mbarrier);
#endif
}

// Each lane of the warp starts a copy of its own, of 0 or more aligned chunks of 16 bytes, and keeps the mbarrier's
// phase open until it has finished. Hopper's copy engine does this without holding up other warps' loads and stores.
TILEGEN_DEVICE void cp_async_bulk(Shared to, const char* from, int bytes, Shared mbarrier) {
#if __CUDA_ARCH__ >= 900
  if (bytes == 0) return;
  asm volatile(
      "mbarrier.expect_tx.shared.b64 [%3], %2;\n"
#if __CUDA_ARCH__ >= 1000
      // On SM120 a cluster's address calls a routine of the driver's. This form needs CUDA 12.8, as these GPUs do.
      "cp.async.bulk.shared::cta"
#else
      "cp.async.bulk.shared::cluster"
#endif
      ".global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(detail::address(to)),
      "l"(from), "r"(bytes), "r"(detail::address(mbarrier))
      : "memory");
#else
  each_lane_that(bytes, [&](int lane) {
    const int line_bytes = shfl(bytes, lane);
    const Shared line = shfl(to, lane);
    const char* source = reinterpret_cast<const char*>(shfl(uint64_t(from), lane));
#pragma unroll 2
    for (int at = threadIdx.x % 32 * 16; at < line_bytes; at += 32 * 16) cp_async<16>(line + at, source + at, true);
  });
  cp_async_mbarrier_arrive(mbarrier);
#endif
}

}  // namespace tilegen::native
