// Copies a tile of the output's gradient into panels, and fills up the last with zeros. One team does this.
#pragma once

#include "tilegen/native/panel_loader.cuh"
#include "tilegen/native/wgrad_plan.cuh"

namespace tilegen::native {

template <class Spec>
class GradientTile {
  using Plan = WgradPlan<Spec>;
  static constexpr int kBytes = Plan::kBytes, kColumns = Spec::kColumns, kPerChunk = 16 / kBytes;

 public:
  TILEGEN_DEVICE GradientTile(const Plan& plan, const Volume& dy, const char* corner, const Tile& tile, int channels)
      : plan_(plan),
        corner_(corner),
        pixels_(tile.pixels()),
        channels_(channels),
        by_width_(tile.by_width),
        channel_bytes_(dy.c * kBytes),
        pixel_bytes_(uint32_t(dy.w) * kBytes),
        gap_bytes_(tile.height == 1 ? 0 : dy.h * kBytes - tile.width * pixel_bytes_) {
    const uint32_t run = is_planar() ? (gap_bytes_ ? tile.width : pixels_) : channels;
    const uint32_t bits = uintptr_t(corner) | (is_planar() ? channel_bytes_ : pixel_bytes_) | gap_bytes_ | run * kBytes;
    // Chunks have offsets of 32 bits.
    const bool is_near = (pixel_bytes_ * pixels_ + gap_bytes_ * tile.height) >> 31 == 0;
    copy_width_ = is_planar() || plan.is_transposed() ? copy_width(bits | 4 * !is_near) : 0;
  }

  TILEGEN_DEVICE void request(Shared panels) const {
    if (copy_width_ == 16) {
      if (is_planar()) return copy_chunks<true, true>(panels);
      return gap_bytes_ ? copy_chunks<false, true>(panels) : copy_chunks<false, false>(panels);
    }
    if (kBytes == 4 || copy_width_ == 4) {
      copy_pieces<4>(panels);
    } else {
      copy_pieces<kBytes>(panels);
    }
    clear_rest(panels);
  }

 private:
  static TILEGEN_DEVICE uint32_t mine() { return uint32_t(anew(thread_index())) % kTeamThreads; }

  TILEGEN_DEVICE bool is_planar() const { return plan_.window.geometry.planar_output; }

  TILEGEN_DEVICE const char* source_of(uint32_t pixel, uint32_t channel) const {
    return corner_ + channel * channel_bytes_ + pixel * pixel_bytes_ + uint32_t(by_width_.quotient(pixel)) * gap_bytes_;
  }

  TILEGEN_DEVICE int place_of(uint32_t pixel, uint32_t channel) const {
    const int panel = pixel / Plan::kPanelPixels * Plan::kPanelSize, inner = plan_.shuffled(pixel % Plan::kPanelPixels);
    return panel + (plan_.is_transposed() ? Plan::Sums::in_transposed_panel(inner, channel)
                                          : in_panel(channel, inner * kBytes));
  }

  // One warp issues only so fast. So a thread keeps to the same chunks of every panel, whose places are constants.
  template <bool Planar, bool HasGaps>
  TILEGEN_DEVICE void copy_chunks(Shared panels) const {
    if constexpr (Planar || Plan::kCanTranspose) {
      constexpr int kAbreast = Planar || kColumns % 64 == 0 ? 8 : 4, kRuns = kTeamThreads / kAbreast;
      constexpr int kCopies = kColumns / 16;
      const uint32_t run = mine() / kAbreast, element = mine() % kAbreast * kPerChunk;
      const Shared place = place_of(Planar ? element : run, Planar ? run : element);
      const char* corner = opaque(corner_ + (Planar ? run : element) * channel_bytes_);
      const uint32_t pixel_bytes = pixel_bytes_, gap_bytes = gap_bytes_;
#pragma unroll 1
      for (int first = 0; first < pixels_; first += Plan::kPanelPixels, panels += Plan::kPanelSize) {
#pragma unroll
        for (int i = 0; i < kCopies; ++i) {
          const uint32_t across = Planar ? 0 : i * kRuns % 64,
                         down = Planar ? i * kRuns : i * kRuns / 64 * kAbreast * kPerChunk;
          const uint32_t pixel = first + across + (Planar ? element : run);
          const uint32_t offset = pixel * pixel_bytes + (HasGaps ? by_width_.quotient(pixel) * gap_bytes : 0);
          const char* from = corner + offset + down * channel_bytes_;
          const bool is_linear = kAbreast == 8 || kColumns == 32;
          copy_async<16>(panels + (is_linear ? place + place_of(across, down) : place_of(run + across, element + down)),
                         from, pixel < pixels_ && (Planar ? run : element) + down < channels_);
        }
      }
    }
  }

  // Loads of less than a word go in large batches, since nothing else hides their latency.
  template <int Bytes>
  TILEGEN_DEVICE void copy_pieces(Shared panels) const {
    constexpr int kElements = Bytes / kBytes, kBatch = Bytes == 4 ? 2 : 10;
    const uint32_t run = uint32_t(anew(is_planar() ? pixels_ : channels_)) / kElements,
                   pieces = pixels_ * channels_ / kElements;
    const Divisor by_run(run);
#pragma unroll 1
    for (uint32_t first = mine(); first < pieces; first += kBatch * kTeamThreads) {
      Shared places[kBatch];
      Bits<Bytes> loaded[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const uint32_t index = first + i * kTeamThreads, across = by_run.quotient(index);
        const uint32_t along = (index - across * run) * kElements;
        const uint32_t pixel = is_planar() ? along : across, channel = is_planar() ? across : along;
        places[i] = panels + place_of(pixel, channel);
        if constexpr (Bytes < 4) {
          loaded[i] = load_global<Bytes>(source_of(pixel, channel), index < pieces);
        } else if (index < pieces) {
          copy_async<4>(places[i], source_of(pixel, channel), true);
        }
      }
#pragma unroll
      for (int i = 0; i < kBatch && Bytes < 4; ++i) {
        if (first + i * kTeamThreads < pieces) store_shared(places[i], loaded[i]);
      }
    }
  }

  TILEGEN_DEVICE void clear_rest(Shared panels) const {
    const int at_once = plan_.is_transposed() ? 8 : 1, pieces = kColumns / at_once;
    const uint32_t end = round_up(pixels_, Plan::kPanelPixels) * pieces;
#pragma unroll 1
    for (uint32_t i = pixels_ * pieces + mine(); i < end; i += kTeamThreads) {
      const Shared place = panels + place_of(i / pieces, i % pieces * at_once);
      plan_.is_transposed() ? store_shared<16>(place, {}) : store_shared<kBytes>(place, {});
    }
  }

  const Plan& plan_;
  const char* corner_;
  int pixels_, channels_;
  Divisor by_width_;
  int64_t channel_bytes_, pixel_bytes_, gap_bytes_;  // the gap is from the end of a row to the start of the next
  int copy_width_;
};

}  // namespace tilegen::native
