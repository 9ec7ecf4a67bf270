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
      sum = fmaf(load_element<Spec::kOutput>(conv.arguments.a, pixel + k * dy.c),
                 load_element<Spec::kFilter>(conv.arguments.b, weight + k * conv.weight_pitch()), sum);
    }
  }
  return sum;
}

// One element of the filter's gradient at stride 1, without the terms that lie in the padding.
template <class Spec>
TILEGEN_DEVICE float plain_weight_gradient(const Convolution<Spec>& known, int channel, Tap tap) {
  // Or else the compiler would work out its strides before the main loop, and spill that loop's registers for them.
  tilegen_problem problem = known.problem;
  problem.k = anew(problem.k);
#pragma unroll
  for (int axis = 0; axis < 3; ++axis) problem.input_size[axis] = anew(problem.input_size[axis]);
  const Convolution<Spec> conv(problem, known.arguments);
  const Volume &x = conv.input, &dy = conv.output;
  float sum = 0;
#pragma unroll 1
  for (int n = 0; n < problem.n && sum == sum; ++n) {
#pragma unroll 1
    for (int z = 0; z < dy.size.d; ++z) {
#pragma unroll 1
      for (int y = 0; y < dy.size.h && sum == sum; ++y) {
        const Size at = conv.input_position({z, y, 0}, tap);
        if (!x.holds(at.d, at.h, 0)) continue;
        const int64_t a = dy.offset(n, z, y, 0) + channel * dy.c, b = x.offset(n, at.d, at.h, at.w) + tap.c * x.c;
#pragma unroll 4
        for (int64_t i = greater(-at.w, 0); i < lesser(dy.size.w, x.size.w - at.w); ++i) {
          sum = fmaf(load_element<Spec::kInput>(conv.arguments.a, a + i * dy.w),
                     load_element<Spec::kInput>(conv.arguments.b, b + i * x.w), sum);
        }
      }
    }
  }
  return sum;
}

}  // namespace tilegen::native
