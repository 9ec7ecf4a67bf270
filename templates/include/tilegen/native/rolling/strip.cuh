// A thread's places in a row of a tensor, which move down it together.
#pragma once

#include "tilegen/native/rolling/plan.cuh"

namespace tilegen::native::strips {

// A column of a strip, and a channel from the strip's first.
struct Place {
  int column, channel;

  TILEGEN_DEVICE Place operator-(Place other) const { return {column - other.column, channel - other.channel}; }
};

// `Places::at(i)` gives each of `Places::kCount`. A tensor whose number of `AllChannels` is known at compile time has
// them at constant offsets. Otherwise that is 0.
template <class Spec, tilegen_type Type, int AllChannels, class Places>
class Strip {
  static constexpr int kBytes = bytes_of(Type);
  static constexpr int kRowSpacing = Plan<Spec>::down().spacing, kColumnSpacing = Plan<Spec>::across().spacing;
  static_assert(Places::kCount <= 32);

 public:
  Strip() = default;

  // It has so many `channels` from the first, which may be none.
  TILEGEN_DEVICE Strip(const Volume& volume, const char* data, Point first, int channels)
      : row_(data + (volume.offset(first.n, first.at.d, first.at.h, first.at.w) + first.channel +
                     offset(volume, Places::at(0))) *
                        kBytes),
        y_(first.at.h) {
#pragma unroll
    for (int i = 0; i < Places::kCount; ++i) {
      const Place place = Places::at(i);
      present_ |= (volume.holds(first.at.d, 0, first.at.w + place.column * kColumnSpacing) & place.channel < channels)
                  << i;
    }
  }

  TILEGEN_DEVICE int y() const { return y_; }

  TILEGEN_DEVICE Destination at(const Volume& volume, int i, bool wanted = true) const {
    const uint32_t present = wanted && y_ < uint32_t(volume.size.h) ? present_ : 0;
    // Left to itself, the compiler would shift each bit down before it tests it.
    return {const_cast<char*>(row_) + offset(volume, Places::at(i) - Places::at(0)) * kBytes,
            opaque(present & 1u << i) != 0};
  }

  TILEGEN_DEVICE void next_row(const Volume& volume) {
    row_ += volume.h * (kRowSpacing * kBytes);
    y_ += kRowSpacing;
  }

 private:
  static TILEGEN_DEVICE int64_t offset(const Volume& volume, Place place) {
    return int64_t(AllChannels ? AllChannels : volume.w) * (place.column * kColumnSpacing) + place.channel;
  }

  const char* row_;
  uint32_t y_, present_ = 0;
};

}  // namespace tilegen::native::strips
