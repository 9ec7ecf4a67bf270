// Chunks of a panel's row, of 16 bytes each, whose elements lie evenly spread in global memory.
#pragma once

#include "tilegen/native/core/numbers.cuh"

namespace tilegen::native {

// Loading and packing are two steps, so that all the loads are in flight together.
template <int Bytes, int Chunks>
class SpreadChunks {
  static constexpr int kElements = Chunks * 16 / Bytes;
  // Single bytes are too many for a register each.
  static constexpr int kPerRegister = Bytes == 1 ? 4 : 1;

 public:
  // Elements are `pitch` bytes apart, and those after the first `count` are zero.
  TILEGEN_DEVICE void load(const char* from, int64_t pitch, int count) {
    const auto load_if = [&](auto wanted) {
#pragma unroll
      for (int i = 0; i < kElements; ++i, from += pitch) {
        // Or else the compiler would keep every multiple of the pitch in registers.
        if (i % 8 == 0) from = reinterpret_cast<const char*>(opaque(uintptr_t(from)));
        const uint32_t element = load_global<Bytes>(from, wanted(i)).word[0];
        held_[i / kPerRegister] =
            i % kPerRegister ? held_[i / kPerRegister] | element << i % kPerRegister * 8 : element;
      }
    };
    if (count > 0 && count < kElements) {
      load_if([&](int i) { return i < count; });
    } else {
      load_if([&](int) { return count > 0; });
    }
  }

  TILEGEN_DEVICE Bits<16> packed(int chunk) const {
    Bits<16> bits;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int word = 4 * chunk + i;
      bits.word[i] = Bytes == 2 ? prmt(held_[2 * word], held_[2 * word + 1], 0x5410) : held_[word];
    }
    return bits;
  }

 private:
  uint32_t held_[kElements / kPerRegister];
};

}  // namespace tilegen::native
