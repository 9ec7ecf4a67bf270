// Finishes and stores elements of the input's gradient, each of which has a place of its own.
#pragma once

#include "tilegen/native/core/convolution.cuh"
#include "tilegen/native/epilogue/epilogue.cuh"

namespace tilegen::native {

// Where a sum goes, and where its channel's Factors lie.
struct Target : Destination {
  Shared factors;
};

template <class Spec, int Count, class TargetOf>
TILEGEN_DEVICE void finish_gradient(const Convolution<Spec>& conv, float (&values)[Count], TargetOf target_of) {
  Epilogue<Spec>(conv.problem, conv.arguments)
      .apply(values, [&](int i) { return Factors::load(target_of(i).factors); }, target_of);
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
