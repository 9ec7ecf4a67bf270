// Grouped convolutions through planes in shared memory: for channels first, and for large windows in either layout.
//
//   source --copy or transpose--> patch --runs--> engine --epilogue--> tile --copy or transpose--> target
//
// A block keeps to a few channels. Several blocks share a multiprocessor, so one computes while another loads. Each
// row of the filter adds one run of the patch to one of the tile, whichever depth or channel of the group it is from.
#pragma once

#include <type_traits>

#include "tilegen/native/planar/block_diagonal.cuh"
#include "tilegen/native/planar/convolve.cuh"
#include "tilegen/native/planar/fma.cuh"
#include "tilegen/native/planar/gradient.cuh"
#include "tilegen/native/planar/toeplitz.cuh"

namespace tilegen::native {

template <class Spec, template <class> class Fma, template <class> class Toeplitz, template <class> class BlockDiagonal>
using EngineOf =
    std::conditional_t<Spec::kEngine == Engine::kFma, Fma<Spec>,
                       std::conditional_t<Spec::kEngine == Engine::kToeplitz, Toeplitz<Spec>, BlockDiagonal<Spec>>>;

template <class Spec>
TILEGEN_DEVICE void planar(const tilegen_problem& problem, const tilegen_arguments& arguments) {
  griddepcontrol_launch_dependents();
  const GroupedLayer<Spec> layer(problem, arguments);
  using namespace planes;
  if constexpr (Spec::kConvKind == TILEGEN_WGRAD) {
    GradientSummer<Spec, EngineOf<Spec, FmaGradient, ToeplitzGradient, BlockDiagonalGradient>>::run(layer);
  } else {
    Convolver<Spec, EngineOf<Spec, FmaConvolution, ToeplitzConvolution, BlockDiagonalConvolution>>(layer).run();
  }
}

}  // namespace tilegen::native
