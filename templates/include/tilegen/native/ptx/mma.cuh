// The tensor-core instructions. Each multiplies over one step of the inner dimension: 32 bytes, whatever the type.
#pragma once

#include "tilegen/native/ptx/thread.cuh"
#include "tilegen/problem.h"

namespace tilegen::native {

// Loads `Count` matrices of 8 rows of 16 bytes; lane 8 * i + j names row j of matrix i.
// Lane l gets word l % 4 of row l / 4 of each, or of each one's transpose in 16-bit elements.
template <int Count, bool Transposed = false>
TILEGEN_DEVICE Bits<4 * Count> ldmatrix(Shared row) {
  Bits<4 * Count> m;
#define TILEGEN_LDMATRIX(transpose)                                                           \
  if constexpr (Count == 2) {                                                                 \
    asm volatile("ldmatrix.sync.aligned.m8n8.x2" transpose ".shared.b16 {%0,%1}, [%2];"       \
                 : "=r"(m.word[0]), "=r"(m.word[1])                                           \
                 : "r"(detail::address(row)));                                                \
  } else {                                                                                    \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" transpose ".shared.b16 {%0,%1,%2,%3}, [%4];" \
                 : "=r"(m.word[0]), "=r"(m.word[1]), "=r"(m.word[2]), "=r"(m.word[3])         \
                 : "r"(detail::address(row)));                                                \
  }
  if constexpr (Transposed) {
    TILEGEN_LDMATRIX(".trans")
  } else {
    TILEGEN_LDMATRIX("")
  }
#undef TILEGEN_LDMATRIX
  return m;
}

// One thread adds four bytes times four s8, for GPUs that have no tensor cores for them.
template <tilegen_type A>
TILEGEN_DEVICE uint32_t dp4a(uint32_t a, uint32_t b, uint32_t sum) {
  if constexpr (A == TILEGEN_S8) asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
  if constexpr (A == TILEGEN_U8) asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
  return sum;
}

#define TILEGEN_SUMS_4(i) "+r"(sum[i]), "+r"(sum[i + 1]), "+r"(sum[i + 2]), "+r"(sum[i + 3])
#define TILEGEN_SUMS_16(i) TILEGEN_SUMS_4(i), TILEGEN_SUMS_4(i + 4), TILEGEN_SUMS_4(i + 8), TILEGEN_SUMS_4(i + 12)
#define TILEGEN_A "r"(a.word[0]), "r"(a.word[1]), "r"(a.word[2]), "r"(a.word[3])

// One warp adds a (16 rows) times b (8 columns) to its four sums a lane. Integers multiply by an s8 b.
template <tilegen_type A>
TILEGEN_DEVICE void mma_sync(uint32_t* sum, Bits<16> a, Bits<8> b) {
#define TILEGEN_MMA(text) asm volatile(text : TILEGEN_SUMS_4(0) : TILEGEN_A, "r"(b.word[0]), "r"(b.word[1]))
#define TILEGEN_PART(shape, types, d, a, b) "mma.sync.aligned." shape ".row.col." types " " d "," a "," b "," d ";"
#if __CUDA_ARCH__ >= 800
#define TILEGEN_WHOLE(shape, types) TILEGEN_MMA(TILEGEN_PART(shape, types, "{%0,%1,%2,%3}", "{%4,%5,%6,%7}", "{%8,%9}"))
  if constexpr (A == TILEGEN_F16) TILEGEN_WHOLE("m16n8k16", "f32.f16.f16.f32");
  if constexpr (A == TILEGEN_BF16) TILEGEN_WHOLE("m16n8k16", "f32.bf16.bf16.f32");
  if constexpr (A == TILEGEN_TF32) TILEGEN_WHOLE("m16n8k8", "f32.tf32.tf32.f32");
  if constexpr (A == TILEGEN_S8) TILEGEN_WHOLE("m16n8k32", "s32.s8.s8.s32");
  if constexpr (A == TILEGEN_U8) TILEGEN_WHOLE("m16n8k32", "s32.u8.s8.s32");
#undef TILEGEN_WHOLE
#else
  // Turing's shapes are halves and quarters of Ampere's, on the same registers.
#define TILEGEN_HALF(a, b) TILEGEN_PART("m16n8k8", "f32.f16.f16.f32", "{%0,%1,%2,%3}", a, b)
#define TILEGEN_QUARTERS(types)                                                                              \
  TILEGEN_MMA(TILEGEN_PART("m8n8k16", types, "{%0,%1}", "{%4}", "{%8}") TILEGEN_PART(                        \
      "m8n8k16", types, "{%2,%3}", "{%5}", "{%8}") TILEGEN_PART("m8n8k16", types, "{%0,%1}", "{%6}", "{%9}") \
                  TILEGEN_PART("m8n8k16", types, "{%2,%3}", "{%7}", "{%9}"))
  if constexpr (A == TILEGEN_F16) TILEGEN_MMA(TILEGEN_HALF("{%4,%5}", "{%8}") TILEGEN_HALF("{%6,%7}", "{%9}"));
  if constexpr (A == TILEGEN_S8) TILEGEN_QUARTERS("s32.s8.s8.s32");
  if constexpr (A == TILEGEN_U8) TILEGEN_QUARTERS("s32.u8.s8.s32");
#undef TILEGEN_HALF
#undef TILEGEN_QUARTERS
#endif
#undef TILEGEN_PART
#undef TILEGEN_MMA
}

// The same over half a step, for floating-point types.
template <tilegen_type A>
TILEGEN_DEVICE void mma_sync_half(uint32_t* sum, Bits<8> a, uint32_t b) {
#define TILEGEN_MMA(shape, types)                                                                       \
  asm volatile("mma.sync.aligned." shape ".row.col." types " {%0,%1,%2,%3},{%4,%5},{%6},{%0,%1,%2,%3};" \
               : TILEGEN_SUMS_4(0)                                                                      \
               : "r"(a.word[0]), "r"(a.word[1]), "r"(b))
  if constexpr (A == TILEGEN_F16) TILEGEN_MMA("m16n8k8", "f32.f16.f16.f32");
  if constexpr (A == TILEGEN_BF16) TILEGEN_MMA("m16n8k8", "f32.bf16.bf16.f32");
  if constexpr (A == TILEGEN_TF32) TILEGEN_MMA("m16n8k4", "f32.tf32.tf32.f32");
#undef TILEGEN_MMA
}

// Four warps start to add a (64 rows) times `Columns` columns (32 or 64) of the panel at `b` to their sums.
// A transposed panel has 64 columns along each row, and the inner dimension down its rows.
template <tilegen_type A, int Columns, bool Transposed>
TILEGEN_DEVICE void wgmma_rs(uint32_t* sum, Bits<16> a, Shared b) {
  // The 128-byte swizzle, and 1,024 bytes from one group of 8 rows to the next.
  const uint64_t descriptor = 1ull << 62 | 64ull << 32 | (detail::address(0) >> 4 | 1 << 16) + (b >> 4);
#define TILEGEN_FIRST_16 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15"
#define TILEGEN_WGMMA(step, options_32, options_64)                                                                   \
  if constexpr (Columns == 32) {                                                                                      \
    asm volatile("wgmma.mma_async.sync.aligned.m64n32" step " {" TILEGEN_FIRST_16                                     \
                 "}, {%16,%17,%18,%19}, %20, 1" options_32 ";"                                                        \
                 : TILEGEN_SUMS_16(0)                                                                                 \
                 : TILEGEN_A, "l"(descriptor), "n"(int(Transposed)));                                                 \
  } else {                                                                                                            \
    asm volatile(                                                                                                     \
        "wgmma.mma_async.sync.aligned.m64n64" step " {" TILEGEN_FIRST_16                                              \
        ",%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31}, {%32,%33,%34,%35}, %36, 1" options_64 ";" \
        : TILEGEN_SUMS_16(0), TILEGEN_SUMS_16(16)                                                                     \
        : TILEGEN_A, "l"(descriptor), "n"(int(Transposed)));                                                          \
  }
  if constexpr (A == TILEGEN_F16) {
    TILEGEN_WGMMA("k16.f32.f16.f16", ", 1, 1, %21", ", 1, 1, %37")
  } else if constexpr (A == TILEGEN_BF16) {
    TILEGEN_WGMMA("k16.f32.bf16.bf16", ", 1, 1, %21", ", 1, 1, %37")
  } else if constexpr (A == TILEGEN_TF32) {
    TILEGEN_WGMMA("k8.f32.tf32.tf32", ", 1, 1", ", 1, 1")
  } else if constexpr (A == TILEGEN_S8) {
    TILEGEN_WGMMA("k32.s32.s8.s8", "", "")
  } else {
    TILEGEN_WGMMA("k32.s32.u8.s8", "", "")
  }
#undef TILEGEN_WGMMA
#undef TILEGEN_FIRST_16
}

#undef TILEGEN_A
#undef TILEGEN_SUMS_16
#undef TILEGEN_SUMS_4

// A run of `wgmma_rs` stands between these two, and its registers are off limits until it is awaited.
TILEGEN_DEVICE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
TILEGEN_DEVICE void wgmma_commit_group() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int Pending>
TILEGEN_DEVICE void wgmma_wait_group() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

// Keeps the compiler from moving a register's reads or writes across this point.
TILEGEN_DEVICE void pin(uint32_t& word) { asm volatile("" : "+r"(word)::"memory"); }

}  // namespace tilegen::native
