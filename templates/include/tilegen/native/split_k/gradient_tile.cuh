// Copies a tile of the output's gradient into panels, and fills up the last with zeros. One warpgroup does this.
#pragma once

#include "tilegen/native/load/copies.cuh"
#include "tilegen/native/load/prefetch.cuh"
#include "tilegen/native/split_k/settle.cuh"

namespace tilegen::native {

template <class Spec>
class GradientTile {
  using Plan = SplitKPlan<Spec>;
  static constexpr int kBytes = Plan::kBytes, kColumns = Spec::kColumns;

 public:
  // Without a patch, the tile's pixels are those of `windows`.
  TILEGEN_DEVICE GradientTile(const Convolution<Spec>& conv, const Plan& plan, const Tile& tile,
                              const PixelRows& windows, int first_channel)
      : conv_(conv),
        plan_(plan),
        dy_(conv.output),
        tile_(tile),
        windows_(windows),
        pixels_(tile.pixels()),
        channels_(lesser(conv.problem.k - first_channel, int(kColumns))),
        channel_bytes_(dy_.c * kBytes),
        pixel_bytes_(uint32_t(dy_.w) * kBytes),
        corner_(static_cast<const char*>(conv.arguments.a) + dy_.offset(tile.n, tile.z, tile.y, tile.x) * kBytes +
                first_channel * channel_bytes_) {
    const int64_t last = offset_of(pixels_ - 1);
    has_gaps_ = last != (pixels_ - 1) * pixel_bytes_;
    // What the lengths of the stretches that lie side by side, and the steps between those, are multiples of.
    const uint32_t row = plan.has_patch ? tile.width : dy_.size.w;
    const uint32_t stretches = !is_planar() ? dy_.h : !plan.has_patch && dy_.h == row ? 0 : dy_.h | row;
    const uint32_t elements = (is_planar() ? dy_.c | pixels_ : dy_.w | channels_) | (has_gaps_ ? stretches : 0);
    // Chunks have offsets of 32 bits.
    const uint32_t bits = uintptr_t(corner_) | elements * kBytes | 4 * (!is_planar() && last >> 31);
    copy_width_ = is_planar() || plan.is_transposed() || plan.lands_turned() ? copy_width(bits) : 0;
  }

  TILEGEN_DEVICE void request(Shared panels) const {
    if (is_planar()) {
      copy_width_ == 16 ? copy_pieces<true, 16>(panels) : copy_small_pieces<true>(panels);
    } else if (copy_width_ == 16) {
      has_gaps_ ? copy_pixels<true>(panels) : copy_pixels<false>(panels);
    } else {
      copy_small_pieces<false>(panels);
    }
  }

  // Whether its planes are misaligned runs, whose chunks all lie within the tensor.
  TILEGEN_DEVICE bool can_skew() const {
    const int64_t first = corner_ - static_cast<const char*>(conv_.arguments.a);
    return copy_width_ < 16 && !has_gaps_ && first >= 16 &&
           first + (channels_ - 1) * channel_bytes_ + pixels_ * kBytes + 16 <= dy_.extent(conv_.problem.n) * kBytes;
  }

  // Copies those chunks as they lie, with eight threads to a channel.
  TILEGEN_DEVICE Skew request_skewed(Shared panels) const {
    const int byte = mine() % 8 * 16;
#pragma unroll 1
    for (int channel = mine() / 8; channel < channels_; channel += kWarpgroupThreads / 8) {
      const char* start = corner_ + channel * channel_bytes_;
      const int late = uintptr_t(start) % 16;
      Shared to = panels + in_panel(channel, byte);
#pragma unroll 1
      for (int at = byte - late; at < pixels_ * kBytes; at += kPanelBytes, to += Plan::kPanelSize)
        cp_async<16>(to, start + at, true);
    }
    return {int(uintptr_t(corner_) % 16), int(channel_bytes_ & 15)};
  }

 private:
  static TILEGEN_DEVICE uint32_t mine() { return uint32_t(anew(thread_index())) % kWarpgroupThreads; }

  TILEGEN_DEVICE bool is_planar() const { return plan_.window.geometry.planar_output; }

  // The bytes from the corner to a pixel.
  TILEGEN_DEVICE int64_t offset_of(uint32_t pixel) const {
    if (plan_.has_patch)
      return pixel * pixel_bytes_ +
             uint32_t(tile_.by_width.quotient(pixel)) * (dy_.h * kBytes - tile_.width * pixel_bytes_);
    const Place at = windows_[lesser<int>(pixel, pixels_ - 1)];
    return dy_.offset(at.n - tile_.n, at.z - tile_.z, at.y - tile_.y, at.x - tile_.x) * kBytes;
  }

  TILEGEN_DEVICE const char* source_of(uint32_t pixel, uint32_t channel) const {
    return corner_ + channel * channel_bytes_ +
           (plan_.has_patch || has_gaps_ ? offset_of(pixel) : pixel * pixel_bytes_);
  }

  TILEGEN_DEVICE int place_of(uint32_t pixel, uint32_t channel) const {
    const int panel = pixel / Plan::kPanelPixels * Plan::kPanelSize, inner = plan_.shuffled(pixel % Plan::kPanelPixels);
    if (plan_.lands_turned()) return panel + in_panel(channel / 32 * 32 + inner, channel % 32 * kBytes);
    return panel + (plan_.is_transposed() ? Plan::Accumulator::in_transposed_panel(inner, channel)
                                          : in_panel(channel, inner * kBytes));
  }

  // The usual case. Each instruction delays the consumers, so a thread keeps to the same chunks of every panel.
  template <bool HasGaps>
  TILEGEN_DEVICE void copy_pixels(Shared panels) const {
    if constexpr (Plan::kCanTranspose || kBytes == 4) {
      constexpr int kChunk = 16 / kBytes, kAbreast = kColumns % (8 * kChunk) == 0 ? 8 : 4,
                    kStep = kWarpgroupThreads / kAbreast;
      const uint32_t my_pixel = mine() / kAbreast, my_channel = mine() % kAbreast * kChunk;
      const Shared place = place_of(my_pixel, my_channel);
      const char* corner = opaque(corner_ + my_channel * kBytes);
#pragma unroll 1
      for (int first = 0; first < pixels_; first += Plan::kPanelPixels, panels += Plan::kPanelSize) {
#pragma unroll
        for (int i = 0; i < kColumns / 16; ++i) {
          const uint32_t later = i * kStep % Plan::kPanelPixels,
                         channels = i * kStep / Plan::kPanelPixels * kAbreast * kChunk;
          const uint32_t pixel = first + my_pixel + later;
          const uint32_t offset = HasGaps ? offset_of(pixel) : pixel * pixel_bytes_;
          const bool is_linear = kAbreast == 8 || kColumns == 32;
          cp_async<16>(panels + (is_linear ? place + place_of(later, channels)
                                           : place_of(my_pixel + later, my_channel + channels)),
                       corner + offset + channels * kBytes, pixel < pixels_ && my_channel + channels < channels_);
        }
      }
    }
  }

  // Small pieces keep few bytes in flight, so the tile is asked for ahead, 64 bytes a lane.
  TILEGEN_DEVICE void prefetch_planes() const {
    constexpr int kApart = 64 / kBytes;
#pragma unroll 1
    for (uint32_t pixel = mine() % 4 * kApart; pixel < pixels_ + kApart; pixel += 4 * kApart) {
#pragma unroll 1
      for (uint32_t channel = mine() / 4; channel < channels_; channel += kWarpgroupThreads / 4)
        prefetch_l2(source_of(lesser<int>(pixel, pixels_ - 1), channel));
    }
  }

  template <bool Planar>
  TILEGEN_DEVICE void copy_small_pieces(Shared panels) const {
    if constexpr (Planar) prefetch_planes();
    if constexpr (kBytes == 2) {
      if (!copy_width_) return copy_pieces<Planar, 2>(panels);
    }
    copy_pieces<Planar, 4>(panels);
  }

  // A run is what lies side by side: a channel's pixels, or a pixel's channels. A thread takes the same piece of many.
  template <bool Planar, int Bytes>
  TILEGEN_DEVICE void copy_pieces(Shared panels) const {
    constexpr int kElements = Bytes / kBytes, kAbreast = Planar ? kPanelBytes / Bytes : 8,
                  kStep = kWarpgroupThreads / kAbreast;
    // The places repeat after so many steps, so many bytes further on.
    constexpr int kPeriod = Planar ? ceil_div(8, kStep) : Plan::kPanelPixels / kStep;
    constexpr int kPeriodBytes = Planar ? kPeriod * kStep * kPanelBytes : Plan::kPanelSize;
    // Loads of less than a word go in large batches, since nothing else hides their latency.
    constexpr int kBatch = Bytes < 4 ? 16 : 4;
    const uint32_t padded = round_up(pixels_, Plan::kPanelPixels), my_run = mine() / kAbreast;
    const uint32_t runs = Planar ? channels_ : padded, length = Planar ? padded : channels_;
#pragma unroll 1
    for (uint32_t element = mine() % kAbreast * kElements; element < length; element += kAbreast * kElements) {
      Shared places[kPeriod];
#pragma unroll
      for (int i = 0; i < kPeriod; ++i) {
        const uint32_t run = my_run + i * kStep;
        places[i] = panels + (Planar ? place_of(element, run) : place_of(run, element));
      }
      const char* start = Planar ? source_of(element, my_run) : nullptr;
#pragma unroll 1
      for (uint32_t first = my_run, offset = 0; first < runs; first += kBatch * kStep) {
        const auto place = [&](int i) { return places[i % kPeriod] + offset + i / kPeriod * kPeriodBytes; };
        Bits<Bytes> loaded[kBatch];
#pragma unroll
        for (int i = 0; i < kBatch; ++i, start += kStep * channel_bytes_) {
          const uint32_t run = first + i * kStep;
          const char* from = Planar ? start : source_of(run, element);
          const bool exists = run < runs && (Planar ? element : run) < pixels_;
          if constexpr (Bytes < 4) {
            loaded[i] = load_global<Bytes>(from, exists);
          } else if (run < runs) {
            cp_async<Bytes>(place(i), from, exists);
          }
        }
#pragma unroll
        for (int i = 0; i < kBatch && Bytes < 4; ++i) {
          if (first + i * kStep < runs) store_shared(place(i), loaded[i]);
        }
        offset += kBatch / kPeriod * kPeriodBytes;
      }
    }
  }

  const Convolution<Spec>& conv_;
  const Plan& plan_;
  const Volume& dy_;
  const Tile& tile_;
  const PixelRows& windows_;
  int pixels_, channels_;
  int64_t channel_bytes_, pixel_bytes_;
  const char* corner_;
  bool has_gaps_;  // between pixels, at the ends of rows or images
  int copy_width_;
};

}  // namespace tilegen::native
