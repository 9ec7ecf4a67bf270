// Depthwise and narrow groups in channels last.
//
// A thread keeps the weights of a few channels, and goes down a strip of a few columns. Each row that it loads serves
// all the filter's rows at once, and the accumulators roll through its registers until they are complete:
//
//   source row y  --+-- filter row 0 -->  accumulators of target row y + 1   (new)
//                   +-- filter row 1 -->  accumulators of target row y
//                   +-- filter row 2 -->  accumulators of target row y - 1   (complete: epilogue, store)
//
// In wgrad the rows of dy roll instead, and the accumulators stay.
#pragma once

#include <type_traits>

#include "tilegen/native/rolling/block_diagonal.cuh"
#include "tilegen/native/rolling/convolve.cuh"
#include "tilegen/native/rolling/fma.cuh"
#include "tilegen/native/rolling/gradient.cuh"

namespace tilegen::native {

template <class Spec>
TILEGEN_DEVICE void rolling(const tilegen_problem& problem, const tilegen_arguments& arguments) {
  griddepcontrol_launch_dependents();
  const GroupedLayer<Spec> layer(problem, arguments);
  using namespace strips;
  constexpr bool kIsFma = Spec::kEngine == Engine::kFma;
  if constexpr (Spec::kConvKind == TILEGEN_WGRAD) {
    sum_gradient<Spec, std::conditional_t<kIsFma, FmaGradient<Spec>, BlockDiagonalGradient<Spec>>>(layer);
  } else {
    convolve<Spec, std::conditional_t<kIsFma, FmaConvolution<Spec>, BlockDiagonalConvolution<Spec>>>(layer);
  }
}

}  // namespace tilegen::native
