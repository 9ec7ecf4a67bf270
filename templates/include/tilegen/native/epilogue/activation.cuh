// The activations. Each passes a NaN on.
#pragma once

#include "tilegen/native/core/numbers.cuh"

namespace tilegen::native {

constexpr float kLog2E = 1.44269504f;

// Formula 7.1.26 of Abramowitz and Stegun for the error function, which is within 1.5e-7.
TILEGEN_DEVICE float gelu(float x) {
  const float t = fast_reciprocal(fmaf(fabsf(x), 0.3275911f * 0.70710678f, 1));
  const float series =
      t * (0.254829592f + t * (-0.284496736f + t * (1.421413741f + t * (-1.453152027f + t * 1.061405429f))));
  const float tail = series * fast_exp2(fmaf(x * x, -kLog2E / 2, -1));
  return x * (x < 0 ? tail : 1 - tail);
}

// The choice is made once for all the values, so the activations not chosen cost nothing.
template <int Count>
TILEGEN_DEVICE void activate(float (&values)[Count], int activation, float negative_slope) {
  const auto apply = [&](auto function) {
#pragma unroll
    for (int i = 0; i < Count; ++i) values[i] = function(values[i]);
  };
  if (activation == TILEGEN_NONE) return;
  if (activation == TILEGEN_RELU || activation == TILEGEN_RELU6) {
    apply([](float x) { return positive_part(x); });
    if (activation == TILEGEN_RELU6) apply([](float x) { return x > 6 ? 6 : x; });
  } else if (activation == TILEGEN_SILU) {
    apply([](float x) { return x * fast_reciprocal(1 + fast_exp2(x * -kLog2E)); });
  } else if (activation == TILEGEN_LEAKY_RELU) {
    apply([&](float x) { return x < 0 ? x * negative_slope : x; });
  } else if (activation == TILEGEN_HARD_SWISH) {
    apply([](float x) { return x * fminf(fmaxf(fmaf(x, 1.0f / 6, 0.5f), 0), 1); });
  } else {
    apply([](float x) { return gelu(x); });
  }
}

}  // namespace tilegen::native
