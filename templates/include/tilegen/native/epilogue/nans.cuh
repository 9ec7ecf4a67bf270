// A zero weight times a NaN or infinity spoils a sum that does not depend on it. So where a filter is padded with
// zeros, each NaN is worked out again.
#pragma once

#include "tilegen/native/core/convolution.cuh"

namespace tilegen::native {

// Among a thread's two rows of sums. Infinities of both signs count too.
template <int Count>
TILEGEN_DEVICE bool has_nan(const float (&values)[Count]) {
  float totals[2] = {values[0], values[Count / 2]};
#pragma unroll
  for (int i = 1; i < Count / 2; ++i) totals[0] += values[i], totals[1] += values[Count / 2 + i];
  return (totals[0] != totals[0]) | (totals[1] != totals[1]);
}

// Replaces each NaN with `sum_of(index)`. Registers cannot be indexed, so the values go round.
template <int Count, class SumOf>
TILEGEN_DEVICE void correct_nans(float (&values)[Count], SumOf sum_of) {
#pragma unroll 1
  for (int index = 0; index < Count; ++index) {
    const float sum = values[0] != values[0] ? sum_of(index) : values[0];
#pragma unroll
    for (int i = 0; i < Count; ++i) values[i] = i + 1 < Count ? values[i + 1] : sum;
  }
}

// One element of the input's gradient, by its definition.
template <class Spec>
TILEGEN_DEVICE float plain_sum(const Convolution<Spec>& conv, int n, Size at, int channel) {
  const Geometry& g = conv.geometry;
  const Volume& dy = conv.output;
  float sum = 0;
#pragma unroll 1
  for (int index = channel; index < g.taps() && sum == sum; index += g.channels) {
    const Tap tap = g.tap_at(index, false);
    uint32_t z = at.d + conv.pad.d - tap.t * g.dilation.d, y = at.h + conv.pad.h - tap.r * g.dilation.h,
             x = at.w + conv.pad.w - tap.s * g.dilation.w;
    if (int(z | y | x) < 0 || split_off(z, g.stride.d) | split_off(y, g.stride.h) | split_off(x, g.stride.w)) continue;
    if (!dy.holds(z, y, x)) continue;
    const int64_t pixel = dy.offset(n, z, y, x);
    const int64_t weight = conv.weight_index(tap);
#pragma unroll 4
    for (int k = 0; k < conv.problem.k; ++k) {
      sum = fmaf(load_element<Spec::kFilter>(conv.arguments.a, pixel + k * dy.c),
                 load_element<Spec::kFilter>(conv.arguments.b, weight + k * conv.weight_pitch()), sum);
    }
  }
  return sum;
}

// One element of the filter's gradient, without the terms that lie in the padding.
template <class Spec>
TILEGEN_DEVICE float plain_weight_gradient(const Convolution<Spec>& conv, int channel, Tap tap) {
  const Volume &x = conv.input, &dy = conv.output;
  float sum = 0;
#pragma unroll 1
  for (int64_t row = 0; row < int64_t(conv.problem.n) * dy.size.d * dy.size.h && sum == sum; ++row) {
    uint64_t n = row;
    const int y = split_off(n, dy.size.h), z = split_off(n, dy.size.d);
#pragma unroll 4
    for (int column = 0; column < dy.size.w; ++column) {
      const Size at = conv.input_position({z, y, column}, tap);
      const bool exists = x.holds(at.d, at.h, at.w);
      sum =
          fmaf(load_element<Spec::kInput>(conv.arguments.a, dy.offset(n, z, y, column) + channel * dy.c, exists),
               load_element<Spec::kInput>(conv.arguments.b, x.offset(n, at.d, at.h, at.w) + tap.c * x.c, exists), sum);
    }
  }
  return sum;
}

}  // namespace tilegen::native
