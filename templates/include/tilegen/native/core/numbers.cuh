// Integer helpers, and elements to and from the words that hold them.
#pragma once

#include "tilegen/native/ptx/thread.cuh"
#include "tilegen/problem.h"

namespace tilegen::native {

template <class T>
TILEGEN_CONSTEXPR T lesser(T a, T b) {
  return b < a ? b : a;
}
template <class T>
TILEGEN_CONSTEXPR T greater(T a, T b) {
  return b > a ? b : a;
}
template <class T>
TILEGEN_CONSTEXPR T clamp(T x, T low, T high) {
  return lesser(greater(x, low), high);
}

// For x of at least 0. Unsigned division is cheaper, and leaves room for the sum.
TILEGEN_CONSTEXPR int ceil_div(int x, int step) { return (uint32_t(x) + step - 1) / step; }
TILEGEN_CONSTEXPR int round_up(int x, int step) { return ceil_div(x, step) * step; }
TILEGEN_CONSTEXPR int lowest_bit(int x) { return x & -x; }

// Returns x % by, and leaves x / by in x.
template <class T>
TILEGEN_CONSTEXPR int split_off(T& x, uint32_t by) {
  const T whole = x;
  x = whole / by;
  return whole - x * by;
}

// So many items in so many shares, of which the first have one more than the `least`.
struct EvenSplit {
  uint32_t least, larger;

  TILEGEN_DEVICE EvenSplit(uint32_t items, uint32_t shares) : least(items), larger(split_off(least, shares)) {}
  TILEGEN_DEVICE int begin(uint32_t share) const { return least * share + lesser(share, larger); }
  TILEGEN_DEVICE int size(uint32_t share) const { return least + (share < larger); }
};

// Divides by multiplying. Exact while the dividend times the divisor is below 2^31.
class Divisor {
 public:
  Divisor() = default;
  TILEGEN_DEVICE explicit Divisor(int by) : inverse_(0x7fffffffu / by + 1) {}
  TILEGEN_DEVICE int quotient(int x) const { return mul_hi(2 * x, inverse_); }

 private:
  uint32_t inverse_;
};

// The same for any dividend, at the cost of a correction.
class Radix {
 public:
  TILEGEN_DEVICE explicit Radix(int by) : by_(by), inverse_(~0u / by) {}
  TILEGEN_DEVICE operator int() const { return by_; }

  friend TILEGEN_DEVICE int split_off(uint32_t& x, Radix radix) {
    const uint32_t quotient = mul_hi(x, radix.inverse_), rest = x - quotient * radix.by_;
    x = quotient + (rest >= radix.by_);
    return rest >= radix.by_ ? rest - radix.by_ : rest;
  }

 private:
  uint32_t by_, inverse_;
};

// An int that a generic lambda can use as a constant.
template <int Value>
struct Constant {
  static constexpr int value = Value;
  TILEGEN_CONSTEXPR operator int() const { return Value; }
};

template <int End, int Begin = 0, class Body>
TILEGEN_DEVICE void unrolled(Body body) {
  if constexpr (Begin < End) {
    body(Constant<Begin>{});
    unrolled<End, Begin + 1>(body);
  }
}

TILEGEN_CONSTEXPR bool is_integer(int type) { return type == TILEGEN_S8 || type == TILEGEN_U8; }

TILEGEN_CONSTEXPR int bytes_of(int type) {
  return is_integer(type) ? 1 : type == TILEGEN_F16 || type == TILEGEN_BF16 ? 2 : 4;
}

// Rounds to the nearest tf32, since tensor cores would cut the low bits off.
TILEGEN_DEVICE uint32_t round_to_tf32(uint32_t bits) {
  return fabsf(as_float(bits)) < as_float(0x7f800000) ? bits + 0x1000 : bits;
}

TILEGEN_DEVICE Bits<16> round_to_tf32(Bits<16> bits) {
#pragma unroll
  for (int i = 0; i < 4; ++i) bits.word[i] = round_to_tf32(bits.word[i]);
  return bits;
}

// A mask of a word's first so many bytes.
TILEGEN_DEVICE uint32_t low_bytes(int count) { return count >= 4 ? ~0u : ~(~0u << 8 * greater(count, 0)); }

// Element `index` of a word.
template <tilegen_type Type>
TILEGEN_DEVICE float unpack(uint32_t word, int index = 0) {
  const uint32_t bits = word >> 8 * bytes_of(Type) * index;
  if constexpr (Type == TILEGEN_F16) return from_f16(bits);
  if constexpr (Type == TILEGEN_BF16) return as_float(bits << 16);
  if constexpr (Type == TILEGEN_S8) return int8_t(bits);
  // A byte in the mantissa of 2^23 converts at four times the rate of the instruction for that.
  if constexpr (Type == TILEGEN_U8) return as_float(prmt(word, 0x4b000000, 0x7440 + index)) - 8388608.0f;
  return as_float(bits);
}

// A word of as many values as fit, each rounded to the nearest. Integers saturate.
template <tilegen_type Type>
TILEGEN_DEVICE uint32_t pack(float a, float b = 0, float c = 0, float d = 0) {
  if constexpr (Type == TILEGEN_F16) return to_f16_pair(a, b);
  if constexpr (Type == TILEGEN_BF16) return to_bf16_pair(a, b);
  if constexpr (is_integer(Type)) {
    // Adding 1.5 * 2^23 leaves the rounded integer in the low bits, at four times the rate of a conversion.
    constexpr float kLeast = Type == TILEGEN_S8 ? -128 : 0;
    const auto byte = [](float x) { return as_bits(fminf(fmaxf(x, kLeast), kLeast + 255) + 12582912.0f); };
    return prmt(prmt(byte(a), byte(b), 0x40), prmt(byte(c), byte(d), 0x40), 0x5410);
  }
  return as_bits(a);
}

template <tilegen_type Type, int Count>
TILEGEN_DEVICE Bits<Count * bytes_of(Type)> pack_all(const float* values) {
  constexpr int kPerWord = 4 / bytes_of(Type);
  const auto value = [&](int i) { return i < Count ? values[i] : 0.0f; };
  Bits<Count * bytes_of(Type)> bits;
#pragma unroll
  for (int i = 0; i < Count; i += kPerWord) {
    bits.word[i / kPerWord] = pack<Type>(value(i), value(i + 1), value(i + 2), value(i + 3));
  }
  return bits;
}

template <tilegen_type Type>
TILEGEN_DEVICE float load_element(const void* from, int64_t index, bool wanted = true) {
  return unpack<Type>(
      load_global<bytes_of(Type)>(static_cast<const char*>(from) + index * bytes_of(Type), wanted).word[0]);
}

// Element `index` of a word, as it is multiplied.
template <tilegen_type Type>
TILEGEN_DEVICE float operand(uint32_t word, int index = 0) {
  return Type == TILEGEN_TF32 ? as_float(round_to_tf32(word) & 0xffffe000) : unpack<Type>(word, index);
}

template <tilegen_type Type>
TILEGEN_DEVICE float load_operand(const void* from, int64_t index, bool wanted = true) {
  const char* at = static_cast<const char*>(from) + index * bytes_of(Type);
  return operand<Type>(load_global<bytes_of(Type)>(at, wanted).word[0]);
}

// Calls `visit` with the type of a bias or scale, which is known only at run time, as a Constant.
template <class Visit>
TILEGEN_DEVICE auto with_float_type(int type, Visit visit) {
  if (type == TILEGEN_F16) return visit(Constant<TILEGEN_F16>{});
  if (type == TILEGEN_BF16) return visit(Constant<TILEGEN_BF16>{});
  return visit(Constant<TILEGEN_F32>{});
}

TILEGEN_DEVICE float load_element(int type, const void* from, int index) {
  return with_float_type(type, [&](auto known) { return load_element<tilegen_type(known.value)>(from, index); });
}

// Sums each value over the warp's lanes that are multiples of `step`, a power of two, from this one.
template <int Count>
TILEGEN_DEVICE void sum_over_lanes(float (&values)[Count], int step) {
#pragma unroll 1
  for (; step < 32; step *= 2) {
#pragma unroll
    for (int i = 0; i < Count; ++i) values[i] += shfl_xor(values[i], step);
  }
}

}  // namespace tilegen::native
