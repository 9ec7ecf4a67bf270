// The forward pass as a plain GEMM, with both the windows and the filters streamed through shared memory.
// It takes any problem, and suits those bound by arithmetic, such as patch embeddings.
#pragma once

#include <type_traits>

#include "tilegen/native/epilogue/output.cuh"
#include "tilegen/native/load/prefetch.cuh"
#include "tilegen/native/load/window_rows.cuh"
#include "tilegen/native/streamed/stream.cuh"

namespace tilegen::native {

// The Work of a Stream. The inner dimension runs over a window's taps, in the input's order.
template <class Spec>
class StreamedFprop {
  using Conv = Convolution<Spec>;
  static constexpr int kBytes = bytes_of(Conv::kOperand);

 public:
  static constexpr tilegen_type kOperand = Conv::kOperand;
  static constexpr int kColumns = Spec::kColumns, kColumnTableBytes = OutputWriter<Spec>::kSharedBytes;
  using Accumulator = PanelMma<kOperand, kColumns>;
  using Lines = std::conditional_t<Spec::kFixed, WindowLines<Spec>, NoLines>;
  class Tile;

  TILEGEN_DEVICE explicit StreamedFprop(const Conv& conv) : conv_(conv), taps_(conv.geometry.taps()) {
    input_width_ = Conv::kConverts ? 0 : window_copy_width(conv, conv.arguments.a);
    same_order_ = conv.weights_lie_as_input();
    filter_width_ = copy_width(same_order_ ? taps_ * kBytes | uintptr_t(conv.arguments.b) : kBytes);
  }

  TILEGEN_DEVICE void run() const {
    if (warp_index() == Spec::kThreads / 32 - 5) prefetch_operands(conv_);
    Stream<Spec, StreamedFprop>(*this).run();
  }

  TILEGEN_DEVICE StreamShape shape() const { return {conv_.problem.n, conv_.output.size, conv_.problem.k, 1}; }

  TILEGEN_DEVICE PixelSource pixel_source() const { return windows_in(conv_, conv_.arguments.a); }

  TILEGEN_DEVICE bool wants_lines() const { return Lines::suit(conv_, input_width_) && copies_filter(); }
  // Narrower copies are too many for one warpgroup, but 32-bit elements are spared the code with which the consumers
  // fetch.
  TILEGEN_DEVICE bool copies_pixels() const { return bytes_of(Spec::kInput) == 4 || input_width_ == 16; }
  TILEGEN_DEVICE bool copies_filter() const { return kBytes == 4 || filter_width_; }

 private:
  const Conv& conv_;
  uint32_t taps_;
  bool same_order_;
  int input_width_, filter_width_;
};

template <class Spec>
class StreamedFprop<Spec>::Tile {
 public:
  TILEGEN_DEVICE Tile(const StreamedFprop& work, const DescribedJob& job)
      : work_(work), conv_(work.conv_), g_(conv_.geometry), job_(job) {}

  TILEGEN_DEVICE int elements() const { return work_.taps_; }

  template <int Rows>
  TILEGEN_DEVICE void copy_pixels(Shared panel, int first) const {
    copy_panel<kOperand, Rows>(panel, job_.rows, kBytes == 4 ? work_.input_width_ : 16, windows(first));
  }

  template <int Rows>
  TILEGEN_DEVICE void fetch_pixels(Shared panel, int batch, int first) const {
    if (work_.input_width_) return PanelLoader<kOperand, Rows, 8>(panel).template copy_now<4>(batch, windows(first));
    const auto conversion = [&](int element) {
      return conv_.conversion(lesser(tap_at(first + element).c, g_.channels - 1));
    };
    PanelLoader<kOperand, Rows, 8>(panel).template fetch<Spec::kInput>(batch, windows(first), conversion);
  }

  template <int Rows, int Stages>
  TILEGEN_DEVICE auto line_loader(Shared memory, uint32_t serial) const {
    const int pixels = lesser<uint64_t>(job_.rows, work_.shape().pixels() - job_.first_row);
    return typename Lines::template Loader<Rows, Stages>(conv_, memory, job_.pixels, pixels, serial);
  }

  TILEGEN_DEVICE auto gather() const {
    return typename Lines::template Gather<Accumulator>(conv_, job_.pixels, my_pixel(0), my_pixel(1));
  }

  TILEGEN_DEVICE void copy_filter(Shared panel, int first) const {
    const bool is_in_order = kBytes < 4 || work_.same_order_;
    copy_panel<kOperand, kColumns>(panel, job_.columns, work_.filter_width_, filters(first, is_in_order));
  }

  TILEGEN_DEVICE void fetch_filter(Shared panel, int batch, int first) const {
    PanelLoader<kOperand, kColumns, 8>(panel).fetch(batch, filters(first, false));
  }

  TILEGEN_DEVICE void stage_column() const { writer().stage_factors(); }

  TILEGEN_DEVICE void write(Accumulator& accumulator) const {
    Destination destinations[2];
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const Place place = job_.pixels[my_pixel(row)];
      destinations[row] = {writer().pixel_at(place.n, place.z, place.y, place.x), place.exists};
    }
    writer().write(accumulator, destinations);
  }

 private:
  TILEGEN_DEVICE OutputWriter<Spec> writer() const {
    return {conv_, job_.column_table, job_.first_column, job_.columns};
  }

  TILEGEN_DEVICE Tap tap_at(uint32_t index) const { return g_.tap_at(index, g_.planar_input); }

  // The pixel that a row of the GEMM stands for, and that of this thread's row 0 or 1 of sums.
  TILEGEN_DEVICE int pixel_in(uint32_t row) const {
    if (g_.planar_output) return row / 16 * 16 + OutputWriter<Spec>::pixel_in(g_, row % 8, row / 8 % 2);
    return row / (8 * Lines::kSpread) * 8 * Lines::kSpread + row % 8 * Lines::kSpread + row / 8 % Lines::kSpread;
  }
  TILEGEN_DEVICE int my_pixel(int row) const {
    return pixel_in(thread_index() / 32 * 16 + Accumulator::quad() + 8 * row);
  }

  TILEGEN_DEVICE auto windows(uint32_t first) const {
    return [=](const auto& loader, int batch, int element) {
      const Tap tap = tap_at(first + element);
      const Tap reach = {tap.c, tap.t * g_.dilation.d, tap.r * g_.dilation.h, tap.s * g_.dilation.w};
      const auto order = [this](int row) { return pixel_in(row); };
      return job_.pixels.column(loader, batch, reach, first + element < work_.taps_, order);
    };
  }

  // Channels permute the low bits of rows, so a step adds the same to the channel of any row.
  TILEGEN_DEVICE auto filters(uint32_t first, bool is_in_order) const {
    return [=](const auto& loader, int batch, int element) {
      const uint32_t index = first + element;
      const int64_t tap = is_in_order ? index : conv_.weight_index(tap_at(index));
      const uint32_t channel = job_.first_column + batch + OutputWriter<Spec>::channel_in(loader.row());
      const uint64_t pitch = uint64_t(uint32_t(conv_.weight_pitch())) * kBytes;
      const uint64_t start = opaque(uintptr_t(conv_.arguments.b) + channel * pitch + tap * kBytes);
      const int channels = index < work_.taps_ ? conv_.problem.k - channel : 0;
      return [=](int step) {
        const int further = OutputWriter<Spec>::channel_in(step);
        return Source{start + further * pitch, further < channels};
      };
    };
  }

  const StreamedFprop& work_;
  const Conv& conv_;
  const Geometry& g_;
  const DescribedJob& job_;
};

}  // namespace tilegen::native
