// Copies part of each pixel's window into a row of its own, for windows too large to share a patch. One warpgroup does
// this.
#pragma once

#include "tilegen/native/load/copies.cuh"
#include "tilegen/native/pipeline/tiles.cuh"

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

// Row `pixel`, at `rows + pixel * pitch`, gets `taps` taps from `first_tap` on, in the input's order.
// If the tile has `images_abreast`, its x counts images of one output pixel each.
template <class Spec>
TILEGEN_DEVICE void copy_window_rows(const Convolution<Spec>& conv, const void* input, const Tile& tile,
                                     bool images_abreast, int first_tap, int taps, Shared rows, int pitch) {
  constexpr int kBytes = bytes_of(Spec::kInput);
  const Geometry& g = conv.geometry;
  const int first = warp_index() % 4;
  const Size corner = conv.input_position({tile.z, tile.y, images_abreast ? 0 : tile.x});
  const char* origin = static_cast<const char*>(input) +
                       conv.input.offset(images_abreast ? tile.x : tile.n, corner.d, corner.h, corner.w) * kBytes;
  const int64_t step = kBytes * (images_abreast ? conv.input.n : int64_t(g.stride.w) * conv.input.w);
  const int64_t gap = kBytes * g.stride.h * conv.input.h - tile.width * step;
  const auto each_piece = [&](int elements, auto move) {
#pragma unroll 1
    for (int element = lane_index() * elements; element < taps; element += 32 * elements) {
      const Tap tap = g.tap_at(first_tap + element, g.planar_input);
      const Size reach = {tap.t * g.dilation.d, tap.r * g.dilation.h, tap.s * g.dilation.w};
      const auto each_pixel = [&](auto unrolling, auto exists) {
        const char* from =
            origin + (conv.input.offset(0, reach.d, reach.h, reach.w) + tap.c * conv.input.c) * kBytes + first * step;
        Shared to = rows + first * pitch + element * kBytes;
#pragma unroll 1
        for (int pixel = first; pixel < tile.pixels(); pixel += 4 * unrolling) {
#pragma unroll
          for (int i = 0; i < unrolling; ++i, from += 4 * step, to += 4 * pitch) {
            const uint32_t y = tile.by_width.quotient(pixel + 4 * i);
            if (pixel + 4 * i < tile.pixels()) move(to, from + y * gap, exists(y, pixel + 4 * i - y * tile.width));
          }
        }
      };
      if (conv.is_padded()) {
        each_pixel(Constant<1>{}, [&](uint32_t y, uint32_t x) {
          return conv.input.holds(corner.d + reach.d, corner.h + reach.h + y * g.stride.h,
                                  corner.w + reach.w + (images_abreast ? 0 : x * g.stride.w));
        });
      } else {
        each_pixel(Constant<4>{}, [](uint32_t, uint32_t) { return true; });
      }
    }
  };
  const int width = window_copy_width(conv, input);
  if (width == 16) {
    each_piece(16 / kBytes, [](Shared to, const char* from, bool exists) { cp_async<16>(to, from, exists); });
  } else if (width || kBytes == 4) {
    each_piece(4 / kBytes, [](Shared to, const char* from, bool exists) { cp_async<4>(to, from, exists); });
  } else {
    each_piece(1,
               [](Shared to, const char* from, bool exists) { store_shared(to, load_global<kBytes>(from, exists)); });
  }
}

}  // namespace tilegen::native
