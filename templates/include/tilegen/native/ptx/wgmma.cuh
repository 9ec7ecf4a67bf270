// Hopper's MMA of two panels, as one instruction for each width.
#pragma once

#include "tilegen/native/ptx/thread.cuh"
#include "tilegen/problem.h"

namespace tilegen::native {

// What the tensor cores know a place in a panel by. It grows by one for each 16 bytes.
TILEGEN_DEVICE uint32_t panel_handle(Shared at) { return detail::address(at) >> 4 | 1 << 16; }

// The operands that hold the sums of so many columns, in the instruction's text and in its list.
#define TILEGEN_TEXT_16 "%2,%3,%4,%5,%6,%7,%8,%9"
#define TILEGEN_TEXT_32 TILEGEN_TEXT_16 ",%10,%11,%12,%13,%14,%15,%16,%17"
#define TILEGEN_TEXT_48 TILEGEN_TEXT_32 ",%18,%19,%20,%21,%22,%23,%24,%25"
#define TILEGEN_TEXT_64 TILEGEN_TEXT_48 ",%26,%27,%28,%29,%30,%31,%32,%33"
#define TILEGEN_TEXT_80 TILEGEN_TEXT_64 ",%34,%35,%36,%37,%38,%39,%40,%41"
#define TILEGEN_TEXT_96 TILEGEN_TEXT_80 ",%42,%43,%44,%45,%46,%47,%48,%49"
#define TILEGEN_TEXT_112 TILEGEN_TEXT_96 ",%50,%51,%52,%53,%54,%55,%56,%57"
#define TILEGEN_TEXT_128 TILEGEN_TEXT_112 ",%58,%59,%60,%61,%62,%63,%64,%65"
#define TILEGEN_TEXT_144 TILEGEN_TEXT_128 ",%66,%67,%68,%69,%70,%71,%72,%73"
#define TILEGEN_TEXT_160 TILEGEN_TEXT_144 ",%74,%75,%76,%77,%78,%79,%80,%81"
#define TILEGEN_TEXT_176 TILEGEN_TEXT_160 ",%82,%83,%84,%85,%86,%87,%88,%89"
#define TILEGEN_TEXT_192 TILEGEN_TEXT_176 ",%90,%91,%92,%93,%94,%95,%96,%97"
#define TILEGEN_FOUR(i) "+r"(sum[i]), "+r"(sum[i + 1]), "+r"(sum[i + 2]), "+r"(sum[i + 3])
#define TILEGEN_EIGHT(i) TILEGEN_FOUR(i), TILEGEN_FOUR(i + 4)
#define TILEGEN_LIST_16 TILEGEN_EIGHT(0)
#define TILEGEN_LIST_32 TILEGEN_LIST_16, TILEGEN_EIGHT(8)
#define TILEGEN_LIST_48 TILEGEN_LIST_32, TILEGEN_EIGHT(16)
#define TILEGEN_LIST_64 TILEGEN_LIST_48, TILEGEN_EIGHT(24)
#define TILEGEN_LIST_80 TILEGEN_LIST_64, TILEGEN_EIGHT(32)
#define TILEGEN_LIST_96 TILEGEN_LIST_80, TILEGEN_EIGHT(40)
#define TILEGEN_LIST_112 TILEGEN_LIST_96, TILEGEN_EIGHT(48)
#define TILEGEN_LIST_128 TILEGEN_LIST_112, TILEGEN_EIGHT(56)
#define TILEGEN_LIST_144 TILEGEN_LIST_128, TILEGEN_EIGHT(64)
#define TILEGEN_LIST_160 TILEGEN_LIST_144, TILEGEN_EIGHT(72)
#define TILEGEN_LIST_176 TILEGEN_LIST_160, TILEGEN_EIGHT(80)
#define TILEGEN_LIST_192 TILEGEN_LIST_176, TILEGEN_EIGHT(88)

// Calls `X` for each width, with the four operands that follow its sums.
#define TILEGEN_WIDTHS(X)     \
  X(16, "{%10,%11,%12,%13}")  \
  X(32, "{%18,%19,%20,%21}")  \
  X(48, "{%26,%27,%28,%29}")  \
  X(64, "{%34,%35,%36,%37}")  \
  X(80, "{%42,%43,%44,%45}")  \
  X(96, "{%50,%51,%52,%53}")  \
  X(112, "{%58,%59,%60,%61}") \
  X(128, "{%66,%67,%68,%69}") \
  X(144, "{%74,%75,%76,%77}") \
  X(160, "{%82,%83,%84,%85}") \
  X(176, "{%90,%91,%92,%93}") \
  X(192, "{%98,%99,%100,%101}")

// The instruction for each type.
#define TILEGEN_TYPED(type, n, shape, a, options, ...)                                                            \
  if constexpr (Columns == n && A == type)                                                                        \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #n shape " {" TILEGEN_TEXT_##n "}, " a ", %1, 1" options ";" \
                 : "+l"(a_descriptor), "+l"(b_descriptor), TILEGEN_LIST_##n                                       \
                 : __VA_ARGS__);
#define TILEGEN_FLOATS(n, a, transposes, ...)                                             \
  TILEGEN_TYPED(TILEGEN_F16, n, "k16.f32.f16.f16", a, ", 1, 1, " transposes, __VA_ARGS__) \
  TILEGEN_TYPED(TILEGEN_BF16, n, "k16.f32.bf16.bf16", a, ", 1, 1, " transposes, __VA_ARGS__)
#define TILEGEN_BYTES(n, a, ...)                                    \
  TILEGEN_TYPED(TILEGEN_S8, n, "k32.s32.s8.s8", a, "", __VA_ARGS__) \
  TILEGEN_TYPED(TILEGEN_U8, n, "k32.s32.u8.s8", a, "", __VA_ARGS__)

// The 128-byte swizzle, 1,024 bytes from one group of 8 rows to the next, and 8,192 from square to square.
TILEGEN_DEVICE uint64_t panel_descriptor(uint32_t handle, bool squares = false) {
  return 1ull << 62 | 64ull << 32 | handle + (squares ? 511 << 16 : 0);
}

// Which operands are transposed: a square panel for each 64 rows or columns, with the inner dimension down its rows.
enum class Transposed { kNeither, kB, kBoth };

// Four warps start to add a step of 64 rows at `a` times `Columns` rows at `b`, a multiple of 16, to their sums.
template <tilegen_type A, int Columns, Transposed Which>
TILEGEN_DEVICE void wgmma(uint32_t* sum, uint32_t a, uint32_t b) {
  static_assert(Columns % 16 == 0 && Columns <= 192, "there is no instruction for this width");
  uint64_t a_descriptor = panel_descriptor(a), b_descriptor = panel_descriptor(b, Which != Transposed::kNeither);
#define TILEGEN_WIDTH(n, registers)                                    \
  if constexpr (Which == Transposed::kNeither) {                       \
    TILEGEN_FLOATS(n, "%0", "0, 0")                                    \
    TILEGEN_TYPED(TILEGEN_TF32, n, "k8.f32.tf32.tf32", "%0", ", 1, 1") \
  }                                                                    \
  if constexpr (Which == Transposed::kB) {                             \
    TILEGEN_FLOATS(n, "%0", "0, 1")                                    \
  }                                                                    \
  if constexpr (Which == Transposed::kBoth) {                          \
    TILEGEN_FLOATS(n, "%0", "1, 1")                                    \
  }                                                                    \
  TILEGEN_BYTES(n, "%0")
  TILEGEN_WIDTHS(TILEGEN_WIDTH)
#undef TILEGEN_WIDTH
}

// The same with an A of 8- or 16-bit elements in registers.
template <tilegen_type A, int Columns>
TILEGEN_DEVICE void wgmma(uint32_t* sum, Bits<16> a, uint32_t b) {
  uint64_t a_descriptor = 0, b_descriptor = panel_descriptor(b);
#define TILEGEN_A "r"(a.word[0]), "r"(a.word[1]), "r"(a.word[2]), "r"(a.word[3])
#define TILEGEN_WIDTH(n, registers) TILEGEN_FLOATS(n, registers, "0", TILEGEN_A) TILEGEN_BYTES(n, registers, TILEGEN_A)
  TILEGEN_WIDTHS(TILEGEN_WIDTH)
#undef TILEGEN_WIDTH
#undef TILEGEN_A
}

}  // namespace tilegen::native
