// Turns sums into elements of the input's gradient: scale, bias, old result, activation, rounding and the store.
#pragma once

#include "tilegen/native/epilogue/output.cuh"

namespace tilegen::native {

// Where a sum goes, and where its channel's `factors_of` lie.
struct Target {
  char* at;
  bool exists;
  Shared factors;
};

// Whether the gradient is only the sums times alpha.
template <class Spec>
TILEGEN_DEVICE bool is_plain(const Convolution<Spec>& conv) {
  return !(conv.problem.scale | conv.problem.bias | conv.problem.activation | as_bits(conv.arguments.beta));
}

// Turns sums into the values to store.
template <class Spec, int Count, class TargetOf>
TILEGEN_DEVICE void finish_gradient(const Convolution<Spec>& conv, float (&values)[Count], TargetOf target_of) {
  const auto each = [&](auto visit) {
#pragma unroll
    for (int i = 0; i < Count; ++i) visit(values[i], target_of(i));
  };
  const float beta = conv.arguments.beta;
  if (!is_plain(conv)) {
    each([&](float& value, Target to) {
      const Bits<8> factors = load_shared<8>(to.factors);
      value = fmaf(value, as_float(factors.word[0]), as_float(factors.word[1]));
    });
    if (beta != 0) {
      each([&](float& value, Target to) { value += beta * load_element<Spec::kInput>(to.at, 0, to.exists); });
    }
    activate(values, conv.problem.activation, conv.arguments.negative_slope);
  } else {
    each([&](float& value, Target) { value *= conv.arguments.alpha; });
  }
}

// With `vectors`, each `Vector` values lie side by side, are aligned, and exist if their first does.
template <int Vector, tilegen_type Type, int Count, class TargetOf>
TILEGEN_DEVICE void store_gradient(const float (&values)[Count], bool vectors, TargetOf target_of) {
  const auto store = [&](auto step) {
#pragma unroll
    for (int i = 0; i < Count; i += step.value) {
      const Target to = target_of(i);
      store_global(to.at, pack_all<Type, step.value>(values + i), to.exists);
    }
  };
  if (Vector == 1 || vectors) {
    store(Constant<Vector>{});
  } else {
    store(Constant<1>{});
  }
}

}  // namespace tilegen::native
