// Puts our repairs into those of CUTLASS's 2.x convolutions that have a fault. Other kernels keep their type.
#pragma once

#include <type_traits>

#include "cutlass/conv/kernel/default_conv2d_fprop.h"
#include "tilegen/cutlass/repairs/iterators.cuh"
#include "tilegen/cutlass/repairs/separate_groups.cuh"

namespace tilegen::adapter {

namespace threadblock = cutlass::conv::threadblock;
using cutlass::conv::GroupMode;

// An iterator with its faults mended; the same type if it has none. `kGrouped` is for a grouped kernel's input.
template <typename Iterator, bool kGrouped>
struct Mend {
  using Type = std::conditional_t<kGrouped, GroupIterator<Iterator>, Iterator>;
};
template <typename Iterator, bool kGrouped = false>
using Mended = typename Mend<Iterator, kGrouped>::Type;

template <typename... Arguments>
struct Mend<threadblock::Conv2dFpropActivationTileAccessIteratorFixedChannels<Arguments...>, false> {
  using Type = WindowIterator<threadblock::Conv2dFpropActivationTileAccessIteratorFixedChannels<Arguments...>>;
};

template <typename... Arguments>
struct Mend<threadblock::Conv2dFpropActivationTileAccessIteratorFewChannels<Arguments...>, false> {
  using Type = WindowIterator<threadblock::Conv2dFpropActivationTileAccessIteratorFewChannels<Arguments...>>;
};

template <typename Inner, bool kGrouped>
struct Mend<threadblock::TileIterator<Inner>, kGrouped> {
  using Type = threadblock::TileIterator<Mended<Inner, kGrouped>>;
};

template <typename Inner>
struct Mend<threadblock::TileIteratorStridedDgrad<Inner>, false> {
  using Type = threadblock::TileIteratorStridedDgrad<
      std::conditional_t<Inner::kAccessesPerVector == 1, Inner, AccessByAccess<Inner>>>;
};

// A main loop over mended iterators.
template <typename Loop, bool kGrouped>
struct MendLoop {
  using Type = Loop;
};

template <typename Shape, typename A, typename SharedA, typename B, typename... Rest, bool kGrouped>
struct MendLoop<threadblock::ImplicitGemmPipelined<Shape, A, SharedA, B, Rest...>, kGrouped> {
  using Type = threadblock::ImplicitGemmPipelined<Shape, Mended<A, kGrouped>, SharedA, Mended<B>, Rest...>;
};

template <typename Shape, typename A, typename SharedA, cutlass::arch::CacheOperation::Kind CacheA, typename B,
          typename SharedB, cutlass::arch::CacheOperation::Kind CacheB, typename Policy, int Stages, bool kGrouped>
struct MendLoop<threadblock::ImplicitGemmMultistage<Shape, A, SharedA, CacheA, B, SharedB, CacheB, Policy, Stages>,
                kGrouped> {
  using Type = threadblock::ImplicitGemmMultistage<Shape, Mended<A, kGrouped>, SharedA, CacheA, B, SharedB, CacheB,
                                                   Policy, Stages>;
};

// Integers have no NaN to spread among groups.
template <typename Instance>
constexpr GroupMode kSpreading =
    std::is_integral_v<typename Instance::ElementAccumulator> ? GroupMode::kNone : Instance::kGroupMode;

template <typename Instance,
          typename Loop = typename MendLoop<typename Instance::Mma, kSpreading<Instance> != GroupMode::kNone>::Type>
using MendedLoop = std::conditional_t<kSpreading<Instance> == GroupMode::kMultipleGroup, SeparateGroups<Loop>, Loop>;

// A class and not an alias, so that the entry's mangled name holds the instance's.
template <typename Instance>
struct WithMendedLoop
    : std::conditional_t<
          Instance::kConvolutionalOperator == cutlass::conv::Operator::kFprop,
          cutlass::conv::kernel::ImplicitGemmConvolution<
              MendedLoop<Instance>, typename Instance::Epilogue, typename Instance::ThreadblockSwizzle,
              Instance::kConvolutionalOperator, typename Instance::ConvProblemSize, Instance::kGroupMode>,
          cutlass::conv::kernel::ImplicitGemmConvolutionStridedDgrad<MendedLoop<Instance>, typename Instance::Epilogue,
                                                                     typename Instance::ThreadblockSwizzle,
                                                                     Instance::kConvolutionalOperator>> {};

template <typename Instance>
using MendedKernel = std::conditional_t<std::is_same_v<MendedLoop<Instance>, typename Instance::Mma>, Instance,
                                        WithMendedLoop<Instance>>;

}  // namespace tilegen::adapter
