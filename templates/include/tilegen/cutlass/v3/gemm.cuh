// A 3.x GEMM kernel, put together by CUTLASS's collective builders.
#pragma once

#include "tilegen/cutlass/v3/operand.cuh"

// These compile only after what the header above includes.
#include <cutlass/detail/blockwise_scale_layout.hpp>
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/group_array_problem_shape.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

namespace tilegen::v3 {

// A grouped kernel is told apart by layouts that are pointers: it has one stride for each product.
template <class Layout, class T>
using PerProduct = std::conditional_t<std::is_pointer_v<Layout>, T*, T>;

// The layout of A or B together with that of its blocks' scales.
template <class Layout, class ScaleConfig>
using BlockwiseA = cute::tuple<Layout, PerProduct<Layout, decltype(ScaleConfig::deduce_layoutSFA())>>;
template <class Layout, class ScaleConfig>
using BlockwiseB = cute::tuple<Layout, PerProduct<Layout, decltype(ScaleConfig::deduce_layoutSFB())>>;

// Where a warp keeps 16 x 16 narrow elements so that each thread reads its eight at once, in the order in which they
// are cheapest to widen. CUTLASS's `compute_memory_reordering_atom` gives the same, but its header needs cuRAND.
template <int kBits>
using ShuffledAtom = cute::Layout<
    cute::Shape<cute::Shape<Shape<8, 2>, cute::_1>, cute::Shape<Shape<2, 4, 2>, cute::_1>>,
    cute::Stride<cute::Stride<Shape<32, 1>, cute::_0>, cute::Stride<Shape<16 / kBits, 8, kBits / 2>, cute::_0>>>;

template <class Layout, int kBits>
using ShuffledA = decltype(cute::tile_to_shape(
    ShuffledAtom<kBits>{}, cute::Layout<cute::Shape<int, int, int>, cutlass::detail::TagToStrideA_t<Layout>>{}));

// The scale factors that an epilogue makes, one for `kVector` elements of D.
template <class Element, class Layout, int kVector>
struct ScaleFactors {};

template <class Factors, class C, class D, class Scalar>
struct Fusion {
  using Type = cutlass::epilogue::fusion::LinearCombination<D, Scalar, C, Scalar>;
};
template <class Element, class Layout, int kVector, class C, class D, class Scalar>
struct Fusion<ScaleFactors<Element, Layout, kVector>, C, D, Scalar> {
  using Type = cutlass::epilogue::fusion::LinCombBlockScaleFactor<kVector, D, Scalar, Element, Layout, C, Scalar>;
};

template <class Layout>
using OneOrGroup =
    std::conditional_t<std::is_pointer_v<Layout>, cutlass::gemm::GroupProblemShape<cute::Shape<int, int, int>>,
                       cute::Shape<int, int, int, int>>;

template <class Arch, class OpcodeClass, class Tile, class Cluster, class A, class B, class C, class D,
          class Accumulator, class Scalar, class KernelSchedule, class EpilogueSchedule, class TileScheduler,
          class EpilogueTile, class OutputFactors = void, class ProblemShape = OneOrGroup<typename D::Layout>>
struct Gemm {
  using Epilogue = typename cutlass::epilogue::collective::CollectiveBuilder<
      Arch, OpcodeClass, Tile, Cluster, EpilogueTile, Accumulator, Scalar,  //
      typename C::Element, typename C::Layout, C::alignment,                //
      typename D::Element, typename D::Layout, D::alignment,                //
      EpilogueSchedule,
      typename Fusion<OutputFactors, typename C::Element, typename D::Element, Scalar>::Type>::CollectiveOp;

  // The stages fill the shared memory that the epilogue leaves. SM100's sparse builder works that out itself.
  using Stages = std::conditional_t<
      Arch::kMinComputeCapability == 100 && std::is_same_v<OpcodeClass, cutlass::arch::OpClassSparseTensorOp>,
      cutlass::gemm::collective::StageCountAutoCarveoutEpi<Epilogue>,
      cutlass::gemm::collective::StageCountAutoCarveout<int{sizeof(typename Epilogue::SharedStorage)}>>;

  using Mainloop =
      typename cutlass::gemm::collective::CollectiveBuilder<Arch, OpcodeClass,                                      //
                                                            typename A::Element, typename A::Layout, A::alignment,  //
                                                            typename B::Element, typename B::Layout, B::alignment,  //
                                                            Accumulator, Tile, Cluster, Stages,
                                                            KernelSchedule>::CollectiveOp;

  using Kernel = cutlass::gemm::kernel::GemmUniversal<ProblemShape, Mainloop, Epilogue, TileScheduler>;
};

// A pair of an element and its scale factor, for SM120's builder. Given a plain pair, it makes shapes from an unsigned
// vector size, which GCC 12 keeps unsigned and nvcc does not, so that the host's and the device's kernels differ in
// type.
template <class Pair>
struct WithIntVectorSize {};

}  // namespace tilegen::v3

namespace cutlass::gemm::collective::detail::blockscaled {

template <class Schedule, class Pair>
struct blockscaled_type<Schedule, tilegen::v3::WithIntVectorSize<Pair>> : blockscaled_type<Schedule, Pair> {
  static constexpr int SfVectorSize = blockscaled_type<Schedule, Pair>::SfVectorSize;
};

}  // namespace cutlass::gemm::collective::detail::blockscaled
