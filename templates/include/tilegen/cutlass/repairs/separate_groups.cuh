// A main loop of `multiple_group` kernels that keeps each group's infinities and NaNs to itself.
#pragma once

#include "cutlass/conv/conv2d_problem_size.h"
#include "cutlass/matrix_coord.h"

namespace tilegen::adapter {

// CUTLASS sums over all groups of a tile in turn, with zeros for the filters of the others, and zero times an infinity
// or NaN is NaN. So a block that ends with a NaN sums again, each group apart. Finite data pays only for the test.
template <typename Loop>
class SeparateGroups : public Loop {
 public:
  using Accumulators = typename Loop::FragmentC;

  // The kernel tells the problem to the iterators alone.
  struct IteratorB : Loop::IteratorB {
    using Base = typename Loop::IteratorB;
    int group_columns;

    CUTLASS_HOST_DEVICE IteratorB(const typename Base::Params& params, const cutlass::conv::Conv2dProblemSize& size,
                                  const typename Base::Element* filter, int thread, cutlass::MatrixCoord tile)
        : Base(params, size, filter, thread, tile), group_columns(size.groups > 1 ? size.K / size.groups : kColumns) {}
  };

  CUTLASS_DEVICE SeparateGroups(typename Loop::SharedStorage& storage, int thread, int warp, int lane)
      : Loop(storage, thread, warp, lane), storage_(storage), thread_(thread), warp_(warp), lane_(lane) {}

  // The kernel's sums start at zero.
  CUTLASS_DEVICE void operator()(int steps, Accumulators& sums, typename Loop::IteratorA input, IteratorB filter,
                                 const Accumulators& zeros, int steps_per_channel) {
    Loop::operator()(steps, sums, input, filter, zeros, steps_per_channel);
    if (filter.group_columns == kColumns || !__syncthreads_or(has_nan(sums))) return;

    // In local memory, since registers for two sets of sums would slow every launch.
    volatile float kept[Accumulators::kElements];
    const int groups = kColumns / filter.group_columns;
    CUTLASS_PRAGMA_NO_UNROLL
    for (int group = 0; group < groups; ++group) {
      sums.clear();
      Loop(storage_, thread_, warp_, lane_)(steps / groups, sums, input, filter, sums, steps_per_channel);
      __syncthreads();
      CUTLASS_PRAGMA_UNROLL
      for (int i = 0; i < Accumulators::kElements; ++i) {
        if (unsigned(column(i) - group * filter.group_columns) < filter.group_columns) kept[i] = float(Sum(sums[i]));
      }
      for (int step = 0; step < steps / groups; ++step) input.advance(), filter.advance();
    }
    CUTLASS_PRAGMA_UNROLL
    for (int i = 0; i < Accumulators::kElements; ++i) sums[i] = Sum(float(kept[i]));
  }

 private:
  using Sum = typename Accumulators::Element;
  using Warp = typename Loop::Operator::Shape;
  using Warps = typename Loop::WarpCount;
  static constexpr int kColumns = Loop::Shape::kN;

  CUTLASS_DEVICE static bool has_nan(const Accumulators& sums) {
    bool found = false;
    CUTLASS_PRAGMA_UNROLL
    for (int i = 0; i < Accumulators::kElements; ++i) found |= isnan(float(Sum(sums[i])));
    return found;
  }

  // A lane holds two neighbouring columns of two rows of each 16 x 8 product, and the products go down the columns.
  CUTLASS_DEVICE int column(int accumulator) const {
    const int warp_column = warp_ / Warps::kM % Warps::kN * Warp::kN;
    return warp_column + accumulator / 4 / (Warp::kM / 16) * 8 + lane_ % 4 * 2 + accumulator % 2;
  }

  typename Loop::SharedStorage& storage_;
  int thread_, warp_, lane_;
};

}  // namespace tilegen::adapter
