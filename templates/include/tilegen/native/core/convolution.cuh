// A problem as the kernels see it: the part that an instance may fix, and the strides of its tensors.
#pragma once

#include "tilegen/native/core/numbers.cuh"

namespace tilegen::native {

struct Size {
  int d, h, w;
};

TILEGEN_CONSTEXPR Size size_of(const int32_t (&axes)[3]) { return {axes[0], axes[1], axes[2]}; }

// One element of a filter of one output channel.
struct Tap {
  int c, t, r, s;
};

// Constants in a fixed-channels kernel, read from the problem in a few-channels one.
struct Geometry {
  int channels;  // 0 in a Spec that leaves only these to run time
  Size filter, stride, dilation;
  int usual_pad;  // before a row. Other padding is right too, but may cost the input a shift.
  bool planar_input, planar_output;

  TILEGEN_CONSTEXPR int64_t taps() const { return int64_t(channels) * filter.d * filter.h * filter.w; }

  // From a window's first pixel to its last.
  TILEGEN_CONSTEXPR Size reach() const {
    return {(filter.d - 1) * dilation.d, (filter.h - 1) * dilation.h, (filter.w - 1) * dilation.w};
  }

  // The elements of one pixel that lie side by side in a row of the input.
  TILEGEN_CONSTEXPR int pixel_elements() const { return planar_input ? 1 : channels; }

  TILEGEN_CONSTEXPR int64_t index_of(Tap tap, bool planar) const {
    const int64_t position = (int64_t(tap.t) * filter.h + tap.r) * filter.w + tap.s;
    return planar ? tap.c * (int64_t(filter.d) * filter.h * filter.w) + position : position * channels + tap.c;
  }

  // The inverse of `index_of`.
  TILEGEN_CONSTEXPR Tap tap_at(uint32_t index, bool planar) const {
    const int c = split_off(index, planar ? 1 : channels);
    const int s = split_off(index, filter.w);
    const int r = split_off(index, filter.h);
    const int t = split_off(index, filter.d);
    return {planar ? int(index) : c, t, r, s};
  }
};

TILEGEN_CONSTEXPR bool is_planar(const tilegen_tensor& tensor) { return tensor.layout == TILEGEN_CHANNELS_FIRST; }

// Where the elements of the input or the output lie. Strides count elements.
struct Volume {
  Size size;
  int64_t n, c, d, h;
  int w;

  TILEGEN_DEVICE Volume(Size size, int channels, bool planar, int64_t row_pitch) : size(size) {
    w = planar ? 1 : channels;
    h = row_pitch ? row_pitch : int64_t(size.w) * w;
    d = h * size.h;
    c = planar ? d * size.d : 1;
    n = d * size.d * (planar ? channels : 1);
  }

  // From the first element to the last, of so many images.
  TILEGEN_DEVICE int64_t extent(int images) const { return images * n - h + int64_t(size.w) * w; }

  TILEGEN_DEVICE bool holds(uint32_t z, uint32_t y, uint32_t x) const {
    return z < uint32_t(size.d) && y < uint32_t(size.h) && x < uint32_t(size.w);
  }

  TILEGEN_DEVICE int64_t offset(int image, int64_t z, int64_t y, int64_t x) const {
    return image * n + z * d + y * h + x * w;
  }
};

template <class Spec>
struct Convolution {
  // What the MMA sees of the input: bytes under a floating-point filter are converted on load.
  static constexpr tilegen_type kOperand =
      Spec::kInput == TILEGEN_U8 && !is_integer(Spec::kFilter) ? Spec::kFilter : Spec::kInput;
  static constexpr bool kConverts = bytes_of(Spec::kInput) != bytes_of(kOperand);

  const tilegen_problem& problem;
  const tilegen_arguments& arguments;
  const Geometry geometry;
  const Size pad;
  const Volume input, output;

  TILEGEN_DEVICE Convolution(const tilegen_problem& problem, const tilegen_arguments& arguments)
      : problem(problem),
        arguments(arguments),
        geometry(geometry_of(problem)),
        pad(size_of(problem.pad_begin)),
        input(as_rows(size_of(problem.input_size)), geometry.channels, geometry.planar_input, problem.input.row_pitch),
        output(as_rows(output_size()), problem.k, geometry.planar_output, problem.output.row_pitch) {}

  TILEGEN_DEVICE bool is_padded() const {
    return pad.d | pad.h | pad.w | problem.pad_end[0] | problem.pad_end[1] | problem.pad_end[2];
  }

  // Where a tap of an output pixel's window lies in the input, or outside it.
  TILEGEN_DEVICE Size input_position(Size pixel, Tap tap = {}) const {
    const Size stride = geometry.stride, dilation = geometry.dilation;
    return {pixel.d * stride.d - pad.d + tap.t * dilation.d, pixel.h * stride.h - pad.h + tap.r * dilation.h,
            pixel.w * stride.w - pad.w + tap.s * dilation.w};
  }

  // The weight of output channel k at a tap is the filter's element `k * weight_pitch() + weight_index(tap)`. A
  // mirror's filter is flipped, and has its two kinds of channels the other way round.
  TILEGEN_DEVICE int64_t weight_pitch() const {
    if constexpr (!Spec::kMirrored) return geometry.taps();
    return is_planar(problem.filter) ? geometry.taps() / geometry.channels : 1;
  }

  TILEGEN_DEVICE int64_t weight_index(Tap tap) const {
    if constexpr (!Spec::kMirrored) return geometry.index_of(tap, is_planar(problem.filter));
    const int64_t positions = geometry.taps() / geometry.channels;
    const int64_t flipped = positions - 1 - geometry.index_of({0, tap.t, tap.r, tap.s}, true);
    return tap.c * positions * problem.k + flipped * (is_planar(problem.filter) ? 1 : problem.k);
  }

  // Whether a filter's taps lie in the order that a window's do in the input.
  TILEGEN_DEVICE bool weights_lie_as_input() const {
    return !Spec::kMirrored && (is_planar(problem.filter) == geometry.planar_input || geometry.channels == 1);
  }

  // The scale and offset that turn a byte of this channel into a number.
  struct Conversion {
    float scale, offset;
    TILEGEN_DEVICE float operator()(float byte) const { return fmaf(byte, scale, offset); }
  };

  TILEGEN_DEVICE Conversion conversion(int channel) const {
    return {arguments.input_scale ? load_element<TILEGEN_F32>(arguments.input_scale, channel) : 1.0f,
            arguments.input_offset ? load_element<TILEGEN_F32>(arguments.input_offset, channel) : 0.0f};
  }

 private:
  static TILEGEN_DEVICE Geometry geometry_of(const tilegen_problem& p) {
    if constexpr (Spec::kFixed) {
      Geometry geometry = Spec::geometry();
      if constexpr (Spec::geometry().channels == 0) geometry.channels = p.c;
      return geometry;
    } else {
      return {p.c,
              size_of(p.filter_size),
              size_of(p.stride),
              size_of(p.dilation),
              p.pad_begin[2],
              is_planar(p.input),
              is_planar(p.output)};
    }
  }

  // Under a pointwise filter, a packed plane may as well be one row, which is copied and stored in longer runs.
  TILEGEN_DEVICE Size as_rows(Size size) const {
    if constexpr (Spec::kFixed && Spec::kConvKind != TILEGEN_DGRAD) {
      constexpr Geometry g = Spec::geometry();
      constexpr bool kIsPointwise = (g.filter.d | g.filter.h | g.filter.w | g.stride.d | g.stride.h | g.stride.w) == 1;
      if constexpr (g.channels > 0 && kIsPointwise && (g.planar_input || g.planar_output)) {
        const bool is_packed = !is_padded() && !(problem.input.row_pitch | problem.output.row_pitch);
        if (is_packed && float(size.d) * size.h * size.w < 1e9f) return {1, 1, size.d * size.h * size.w};
      }
    }
    return size;
  }

  TILEGEN_DEVICE Size output_size() const {
    const auto along = [&](int axis, uint32_t filter, uint32_t stride, uint32_t dilation) {
      const uint32_t padded = uint32_t(problem.input_size[axis]) + problem.pad_begin[axis] + problem.pad_end[axis];
      return int((padded - (filter - 1) * dilation - 1) / stride + 1);
    };
    const Geometry& g = geometry;
    return {along(0, g.filter.d, g.stride.d, g.dilation.d), along(1, g.filter.h, g.stride.h, g.dilation.h),
            along(2, g.filter.w, g.stride.w, g.dilation.w)};
  }
};

}  // namespace tilegen::native
