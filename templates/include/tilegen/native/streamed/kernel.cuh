// fprop or dgrad as a GEMM whose operands both stream through shared memory. stream.cuh has the main loop.
#pragma once

#include "tilegen/native/streamed/dgrad.cuh"
#include "tilegen/native/streamed/fprop.cuh"

namespace tilegen::native {

template <class Spec>
TILEGEN_DEVICE void streamed(const tilegen_problem& problem, const tilegen_arguments& arguments) {
  griddepcontrol_launch_dependents();
  const Convolution<Spec> conv(problem, arguments);
  if constexpr (Spec::kConvKind == TILEGEN_FPROP) {
    StreamedFprop<Spec>(conv).run();
  } else {
    StreamedDgrad<Spec, Spec::kColumns>(conv).run();
  }
}

}  // namespace tilegen::native
