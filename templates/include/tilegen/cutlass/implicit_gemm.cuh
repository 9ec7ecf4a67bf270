// Runs CUTLASS's 2.x implicit GEMM convolutions for the registry.
#pragma once

#include <algorithm>

#include "cutlass/conv/device/implicit_gemm_convolution.h"
#include "tilegen/cutlass/convolution.cuh"
#include "tilegen/cutlass/repairs.cuh"

namespace tilegen::adapter {

// The channels in an interleaved filter's innermost run, which always has 32 bytes; 0 for other layouts.
template <typename Layout>
constexpr int interleave = 0;
template <int Channels>
constexpr int interleave<cutlass::layout::TensorCxRSKx<Channels>> = Channels;

// An interleaved kernel's thread holds pairs of columns 8 apart and stores them side by side, so it needs the filters
// in the order that undoes this.
template <int Interleave>
__global__ void reorder_filters(const int4* natural, int4* reordered, int runs) {
  constexpr int per_thread = Interleave / 4;
  const int run = blockIdx.x * blockDim.x + threadIdx.x;
  if (run >= runs) return;
  const int k = run % Interleave;
  const int place = run - k + k % per_thread / 2 * 8 + k / per_thread * 2 + k % 2;
  reordered[2 * place] = natural[2 * run];
  reordered[2 * place + 1] = natural[2 * run + 1];
}

template <typename Instance>
struct ImplicitGemm {
  using Kernel = MendedKernel<Instance>;
  static constexpr int kInterleave = interleave<typename Kernel::LayoutB>;

  static const char* refusal(const tilegen_problem& problem) {
    constexpr bool masks_taps = Kernel::kIteratorAlgorithm == cutlass::conv::IteratorAlgorithm::kOptimized &&
                                Kernel::kConvolutionalOperator != cutlass::conv::Operator::kWgrad;
    if (masks_taps && *std::max_element(problem.filter_size, problem.filter_size + 3) > 32) {
      return "its iterator takes filters of up to 32 taps along an axis";
    }
    const typename Kernel::ConvProblemSize size = problem_size(problem);
    const cutlass::Status status = cutlass::conv::device::ImplicitGemmConvolution<Kernel>::can_implement(size);
    return status == cutlass::Status::kSuccess ? nullptr : "the problem is beyond CUTLASS's limits for this kernel";
  }

  static uint64_t workspace_bytes(const tilegen_problem& problem) {
    if constexpr (kInterleave == 0)
      return 0;
    else
      return problem_size(problem).filter_size() / kInterleave * 32;
  }

  static cudaError_t run(const tilegen_problem& problem, const tilegen_arguments& given, cudaStream_t stream) {
    if (!fits_scalar<typename Kernel::ElementCompute>(given)) return cudaErrorNotSupported;
    tilegen_arguments arguments = given;
    if constexpr (kInterleave != 0) {
      int runs = static_cast<int>(workspace_bytes(problem) / 32);
      void* params[] = {&arguments.b, &arguments.workspace, &runs};
      const cudaError_t error =
          cudaLaunchKernel(reorder_filters<kInterleave>, (runs + 255) / 256, 256, params, 0, stream);
      if (error != cudaSuccess) return error;
      arguments.b = arguments.workspace;
    }
    typename Kernel::Params params(kernel_arguments<Kernel>(problem, arguments));
    const dim3 grid = Kernel::ThreadblockSwizzle::get_grid_shape(params.grid_tiled_shape);
    constexpr int shared_bytes = sizeof(typename Kernel::SharedStorage);
    return launch(entry<Kernel>(), grid, Kernel::kThreadCount, &params, shared_bytes, shared_bytes, stream);
  }
};

}  // namespace tilegen::adapter
