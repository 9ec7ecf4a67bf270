// Copies part of each pixel's window into a row of its own, for windows too large to share a patch. One warpgroup does
// this.
#pragma once

#include "tilegen/native/load/pixel_rows.cuh"

namespace tilegen::native {

// The widest copy that lies within a run of any window, and wholly inside or outside the image.
template <class Spec>
TILEGEN_DEVICE int window_copy_width(const Convolution<Spec>& conv, const void* input) {
  const Geometry& g = conv.geometry;
  // A window that is a whole image is one run.
  if (!conv.is_padded() && g.taps() == conv.input.n) {
    return copy_width(uint32_t(g.taps()) * bytes_of(Spec::kInput) | uintptr_t(input));
  }
  const uint32_t edges = conv.pad.w | (conv.problem.pad_end[2] ? conv.input.size.w : 0);
  const uint32_t pixels = lowest_bit(g.dilation.w == 1 ? g.filter.w | g.stride.w | edges : 1);
  return copy_width((pixels * g.pixel_elements() | uint32_t(conv.input.h)) * bytes_of(Spec::kInput) | uintptr_t(input));
}

// Each of so many pixels gets `taps` taps from `first_tap` on, in the input's order, at `rows + pixel * pitch`.
template <class Spec>
TILEGEN_DEVICE void copy_window_rows(const Convolution<Spec>& conv, const void* input, const PixelRows& windows,
                                     int pixels, int first_tap, int taps, Shared rows, int pitch) {
  constexpr int kBytes = bytes_of(Spec::kInput);
  const Geometry& g = conv.geometry;
  const int warp = warp_index() % 4;
  const auto copy = [&](auto width) {
#pragma unroll 1
    for (int byte = lane_index() * width; byte < taps * kBytes; byte += 32 * width) {
      const Tap tap = g.tap_at(first_tap + byte / kBytes, g.planar_input);
      const Tap reach = {tap.c, tap.t * g.dilation.d, tap.r * g.dilation.h, tap.s * g.dilation.w};
      const int64_t offset = opaque(windows.offset(reach));
      // A batch's addresses are read before its first copy, which the compiler would not do by itself.
      const auto each_pixel = [&](auto batch, auto exists) {
#pragma unroll 1
        for (int first = warp; first < pixels; first += 4 * batch) {
          Source sources[batch.value];
#pragma unroll
          for (int i = 0; i < batch; ++i) {
            const int pixel = lesser(first + 4 * i, pixels - 1);
            sources[i] = {windows.address(pixel) + offset, exists(pixel)};
          }
#pragma unroll
          for (int i = 0; i < batch; ++i) {
            if (first + 4 * i < pixels)
              copy_piece<width.value>(rows + (first + 4 * i) * pitch + byte, sources[i].from(), sources[i].exists);
          }
        }
      };
      if (conv.is_padded()) {
        each_pixel(Constant<2>{}, [&](int pixel) { return windows.holds(pixel, reach); });
      } else {
        each_pixel(Constant<8>{}, [](int) { return true; });
      }
    }
  };
  const int width = window_copy_width(conv, input);
  if (width == 16) return copy(Constant<16>{});
  if (width || kBytes == 4) return copy(Constant<4>{});
  copy(Constant<kBytes>{});
}

}  // namespace tilegen::native
