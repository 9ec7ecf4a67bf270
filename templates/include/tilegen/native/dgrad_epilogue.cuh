// Turns sums into elements of the input's gradient: scale, bias, old result, activation, rounding and the store.
#pragma once

#include "tilegen/native/epilogue.cuh"

namespace tilegen::native {

// Where a sum goes, and where its channel's `factors_of` lie.
struct Target {
  char* at;
  bool exists;
  Shared factors;
};

// With `vectors`, each `Vector` values lie side by side, are aligned, and exist if their first does.
template <int Vector, class Spec, int Count, class TargetOf>
TILEGEN_DEVICE void write_gradient(const Convolution<Spec>& conv, float (&values)[Count], bool vectors,
                                   TargetOf target_of) {
  constexpr tilegen_type kType = Spec::kInput;
  const auto each = [&](auto step, auto visit) {
#pragma unroll
    for (int i = 0; i < Count; i += step.value) visit(values[i], target_of(i));
  };
  const auto store = [&](auto step) {
    each(step, [&](float& value, Target to) { store_global(to.at, pack_all<kType, step.value>(&value), to.exists); });
  };
  const float beta = conv.arguments.beta;
  // One test passes over all that a plain gradient does not need.
  if (conv.problem.scale | conv.problem.bias | conv.problem.activation | as_bits(beta)) {
    each(Constant<1>{}, [&](float& value, Target to) {
      const Bits<8> factors = load_shared<8>(to.factors);
      value = fmaf(value, as_float(factors.word[0]), as_float(factors.word[1]));
    });
    if (beta != 0) {
      each(Constant<1>{}, [&](float& value, Target to) { value += beta * load_element<kType>(to.at, 0, to.exists); });
    }
    activate(values, conv.problem.activation, conv.arguments.negative_slope);
  } else {
    each(Constant<1>{}, [&](float& value, Target) { value *= conv.arguments.alpha; });
  }
  if (Vector == 1 || vectors) {
    store(Constant<Vector>{});
  } else {
    store(Constant<1>{});
  }
}

}  // namespace tilegen::native
