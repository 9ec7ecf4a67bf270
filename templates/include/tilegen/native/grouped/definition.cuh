// A grouped convolution's sums, term by term. This is slow, but it never multiplies by a zero that is not a weight, so
// the fast kernels redo with it each sum that came out as NaN.
#pragma once

#include "tilegen/native/grouped/layer.cuh"

namespace tilegen::native {

// The source position that a tap joins to a target position, or one outside every tensor.
template <bool Transposed>
TILEGEN_DEVICE uint32_t source_along(int target, int tap, int stride, int dilation, int pad) {
  if (!Transposed) return target * stride - pad + tap * dilation;
  uint32_t source = target + pad - tap * dilation;
  return int(source) < 0 || split_off(source, stride) ? ~0u : source;
}

// One element of the result of fprop or dgrad.
template <class Spec>
TILEGEN_DEVICE float target_sum(const GroupedLayer<Spec>& layer, Point point) {
  using Layer = GroupedLayer<Spec>;
  constexpr bool kTransposed = Layer::kTransposed, kIsInteger = is_integer(Spec::kFilter);
  const Geometry& g = layer.geometry;
  const Volume& source = layer.source();
  const int members = kTransposed ? layer.group_k() : layer.group_c();
  const int first = point.channel / (kTransposed ? layer.group_c() : layer.group_k()) * members;
  const int64_t first_weight = layer.weight_index(point.channel, 0, 0);
  const int64_t member_step = layer.weight_index(point.channel, 1, 0) - first_weight;
  float sum = 0;
  int integer_sum = 0;
#pragma unroll 1
  for (int line = 0; line < g.filter.d * g.filter.h && sum == sum; ++line) {
    uint32_t t = line;
    const int r = split_off(t, g.filter.h);
    const uint32_t z = source_along<kTransposed>(point.at.d, t, g.stride.d, g.dilation.d, layer.pad.d);
    const uint32_t y = source_along<kTransposed>(point.at.h, r, g.stride.h, g.dilation.h, layer.pad.h);
#pragma unroll 1
    for (int s = 0; s < g.filter.w; ++s) {
      const uint32_t x = source_along<kTransposed>(point.at.w, s, g.stride.w, g.dilation.w, layer.pad.w);
      if (!source.holds(z, y, x)) continue;
      const int64_t pixel = source.offset(point.n, z, y, x);
      const int64_t weights = first_weight + layer.within_filter(0, line * g.filter.w + s);
#pragma unroll 1
      for (int member = 0; member < members; ++member) {
        float value = load_operand<Layer::kSource>(layer.source_data(), pixel + (first + member) * source.c);
        if constexpr (Layer::kSource == TILEGEN_U8 && !kIsInteger) {
          value = operand<Spec::kFilter>(pack<Spec::kFilter>(layer.conversion(first + member)(value)));
        }
        const float weight = load_operand<Spec::kFilter>(layer.arguments.b, weights + member * member_step);
        if constexpr (kIsInteger) integer_sum += int(value * weight);
        if constexpr (!kIsInteger) sum = fmaf(value, weight, sum);
      }
    }
  }
  return kIsInteger ? integer_sum : sum;
}

// An element of the filter's gradient, or of the bias's.
struct GradientPlace {
  static constexpr int kBias = -1;
  int k, c, tap;  // `c` counts within the group
  bool exists;
};

// What the output pixels from `begin` to `end` add to a gradient. The whole warp calls it, and gets the sum.
template <class Spec>
TILEGEN_DEVICE float gradient_sum(const GroupedLayer<Spec>& layer, GradientPlace place, uint64_t begin, uint64_t end) {
  const Volume &input = layer.input, &dy = layer.output;
  const bool is_bias = place.tap == GradientPlace::kBias;
  const int channel = place.k / layer.group_k() * layer.group_c() + place.c;
  Tap tap = {0, is_bias ? 0 : place.tap, 0, 0};
  tap.s = split_off(tap.t, layer.geometry.filter.w);
  tap.r = split_off(tap.t, layer.geometry.filter.h);
  float sum[1] = {};
#pragma unroll 1
  for (uint64_t pixel = begin + lane_index(); pixel < end && sum[0] == sum[0]; pixel += 32) {
    uint64_t n = pixel;
    const int x = split_off(n, dy.size.w), y = split_off(n, dy.size.h), z = split_off(n, dy.size.d);
    const Size at = layer.input_position({z, y, x}, tap);
    if (!is_bias && !input.holds(at.d, at.h, at.w)) continue;
    const int64_t under = input.offset(n, at.d, at.h, at.w) + channel * input.c;
    const float value = load_operand<Spec::kInput>(layer.source_data(), under, !is_bias);
    const float gradient = load_operand<Spec::kOutput>(layer.target_data(), dy.offset(n, z, y, x) + place.k * dy.c);
    sum[0] = fmaf(gradient, is_bias ? 1 : value, sum[0]);
  }
  sum_over_lanes(sum, 1);
  return sum[0];
}

template <class Spec>
TILEGEN_DEVICE uint64_t output_pixels(const GroupedLayer<Spec>& layer) {
  const Size size = layer.output.size;
  return uint64_t(layer.problem.n) * size.d * size.h * size.w;
}

}  // namespace tilegen::native
