// Stores a line of pixels to planes that start anywhere, in whole sectors of 32 bytes. Parts of sectors would take
// several times as long.
//
// A warp goes along the line 16 pixels at a time. In each plane, it holds back those past the last sector's end:
//
//   turns     |  0 ............ 15 | 16 ............ 31 |
//   sectors  .......|.................|.................|...
//                    `--- carried ---'`-'  stored together in the second turn
//
// A lane that carries a pixel stores it in place of the one that it now holds back, so no pixel changes lanes.
#pragma once

#include "tilegen/native/epilogue/output.cuh"

namespace tilegen::native {

template <class Spec, class Accumulator>
class SectorCarry {
  static constexpr tilegen_type kType = Spec::kOutput;
  static constexpr int kBytes = bytes_of(kType), kSectorBytes = 32, kMine = Spec::kColumns / 4;
  static_assert(kBytes >= 2 && Spec::kColumns <= 64, "16 pixels must fill a sector, and the columns one part");

 public:
  // The most pixels that are carried. The turns must go so far past the line's end.
  static constexpr int kMostCarried = kSectorBytes / kBytes - 1;

  // The pixel, among 16, that belongs in a quad's row 0 or 1: eight quads hold the words of a sector.
  static TILEGEN_DEVICE int pixel_in(int quad, int row) { return kBytes == 2 ? 2 * quad + row : quad + 8 * row; }

  TILEGEN_DEVICE SectorCarry(char* line, int length, int64_t plane_bytes, int channels)
      : line_(uintptr_t(line) + my_channel() * plane_bytes),
        plane_bytes_(plane_bytes),
        length_(length),
        channels_(channels - my_channel()) {}

  // Takes the 16 pixels from `first` on. With `stores`, it must have taken those before them, if there are any.
  TILEGEN_DEVICE void push(const float (&values)[2 * kMine], int first, bool stores) {
    if (!stores) {
#pragma unroll
      for (int i = 0; i < kMine; ++i) carried_[i] = last_word(values, i);
    } else if (first > 0 && first + 16 <= length_) {
      store<true>(values, first);
    } else {
      store<false>(values, first);
    }
  }

 private:
  static TILEGEN_DEVICE int my_channel() { return OutputWriter<Spec>::channel_of(0, Accumulator::quad_lane()); }

  static TILEGEN_DEVICE uint32_t last_word(const float (&values)[2 * kMine], int i) {
    return kBytes == 2 ? pack<kType>(values[i], values[kMine + i]) : as_bits(values[kMine + i]);
  }

  template <bool IsInside>
  TILEGEN_DEVICE void store(const float (&values)[2 * kMine], int first) {
    // Or else the compiler would keep the address of each plane in registers.
    const uint64_t start = line_ + int64_t(anew(first)) * kBytes;
    const int quad = anew(Accumulator::quad());
#pragma unroll
    for (int i = 0; i < kMine; ++i) {
      const int channel = OutputWriter<Spec>::channel_of(i);
      const uint64_t address = start + channel * plane_bytes_;
      // From the sector's start to this lane's first pixel, and to the word that it stores.
      const int skew = address % kSectorBytes, mine = skew + 4 * quad, byte = mine & kSectorBytes - 4;
      char* const to = reinterpret_cast<char*>(address / kSectorBytes * kSectorBytes | byte);
      const auto put = [&](int further, uint32_t word) {
        const auto exists = [&](int at) {
          return channel < channels_ && uint32_t(first + (byte + at - skew) / kBytes) < length_;
        };
        if constexpr (IsInside) {
          store_global<4>(to + further, {word}, channel < channels_);
        } else {
#pragma unroll
          for (int at = 0; at < 4; at += kBytes)
            store_global<kBytes>(to + further + at, {word >> 8 * at}, exists(further + at));
        }
      };
      const uint32_t last = last_word(values, i);
      if constexpr (kBytes == 4) {
        const bool waits = mine >= kSectorBytes;
        put(0, waits ? carried_[i] : as_bits(values[i]));
        put(kSectorBytes, waits ? as_bits(values[i]) : last);
      } else {
        const uint32_t word = prmt(last, carried_[i], mine >= kSectorBytes ? 0x7654 : mine == 30 ? 0x7610 : 0x3210);
        // In a plane that starts within a word, the quad before has the word's first pixel.
        const uint32_t before = shfl(word, Accumulator::lane_of(quad + 7 & 7, Accumulator::quad_lane()));
        put(0, prmt(word, before, skew & 2 ? 0x1076 : 0x3210));
      }
      carried_[i] = last;
    }
  }

  uint64_t line_;
  int64_t plane_bytes_;
  int length_, channels_;
  uint32_t carried_[kMine] = {};
};

}  // namespace tilegen::native
