// Walks the mended iterators on the host. The exit status is the number of failed checks.
#include <cstdio>

#include "cutlass/conv/kernel/default_conv2d_dgrad.h"
#include "tilegen/cutlass/repairs.cuh"

using namespace cutlass;
using namespace cutlass::conv::threadblock;
using tilegen::adapter::Mended;

using Tile = MatrixShape<64, 32>;
using Threads = transform::PitchLinearWarpRakedThreadMap<PitchLinearShape<32, 64>, 128, PitchLinearShape<4, 8>, 8>;
template <int Elements>
using Access = AlignedArray<half_t, Elements>;

using Gradient = Conv2dDgradOutputGradientTileAccessIteratorOptimized<Tile, half_t, Threads,
                                                                      conv::StrideSupport::kStrided, Access<2>>;
using Loader = Mended<TileIteratorStridedDgrad<Gradient>>;
static_assert(Loader::ThreadMap::Iterations::kCount * 2 * Threads::kThreads == Tile::kCount, "it loads a whole tile");
static_assert(std::is_same_v<Loader::Fragment, TileIteratorStridedDgrad<Gradient>::Fragment>);

// For each pixel of the first tile, in so many steps of the main loop.
template <typename Iterator>
int elements_read(const conv::Conv2dProblemSize& size, int steps) {
  const auto params = Iterator::getParams(size, layout::TensorNHWC::packed(size.activation_extent()));
  int elements = 0;
  for (int thread = 0; thread < Threads::kThreads; ++thread) {
    Iterator iterator(params, size, nullptr, thread, {0, 0});
    for (int step = 0; step < steps; ++step, iterator.advance()) {
      iterator.set_iteration_index(0);
      for (int access = 0; access < Threads::Iterations::kCount * Iterator::kAccessesPerVector; ++access, ++iterator) {
        elements += iterator.valid() * Iterator::AccessType::kElements;
      }
    }
  }
  std::printf("c=%d r=%d s=%d groups=%d: %d elements\n", size.C, size.R, size.S, size.groups, elements);
  return elements % Tile::kRow == 0 ? elements / Tile::kRow : -1;
}

// Without padding, each of a tile's pixels must read exactly its window.
template <typename Iterator>
bool reads_only_the_window(int c, int r, int s) {
  const conv::Conv2dProblemSize size(1, 80, 80, c, 8, r, s, 81 - r, 81 - s, 0, 0, 1, 1, 1, 1,
                                     conv::Mode::kCrossCorrelation);
  return elements_read<Iterator>(size, r * s * c / Tile::kColumn + 2) == r * s * c;
}

// A tile must read the channels of its groups once for each tap, whatever its K.
template <typename Iterator>
bool reads_only_its_groups(int group_channels, int taps, int groups_in_tile) {
  const conv::Conv2dProblemSize size(1, 80, 80, 4 * group_channels, 8, 1, taps, 80, 81 - taps, 0, 0, 1, 1, 1, 1,
                                     conv::Mode::kCrossCorrelation, 1, 4);
  const int steps = groups_in_tile * taps * ((group_channels + Tile::kColumn - 1) / Tile::kColumn);
  return elements_read<Iterator>(size, steps) == groups_in_tile * taps * group_channels;
}

int main() {
  using Nhwc = layout::TensorNHWC;
  using Fixed = Conv2dFpropActivationTileAccessIteratorFixedChannels<Tile, half_t, Nhwc, Threads, Access<4>>;
  using Few = Conv2dFpropActivationTileAccessIteratorFewChannels<Tile, half_t, Nhwc, Threads, Access<1>>;
  using Grouped = Conv2dFpropActivationTileAccessIteratorAnalytic<Tile, half_t, Nhwc, Threads, Access<2>,
                                                                  conv::GroupMode::kMultipleGroup>;
  using Optimized = Conv2dFpropActivationTileAccessIteratorOptimized<Tile, half_t, Nhwc, Threads, Access<2>>;
  int failures = 0;
  for (const int side : {1, 2, 3, 4, 7}) {
    failures += !reads_only_the_window<Mended<Fixed>>(4, side, side) + !reads_only_the_window<Mended<Few>>(3, side, 5);
    for (const int channels : {2, 30, 32, 34, 64, 70}) {
      failures += !reads_only_its_groups<Mended<Grouped, true>>(channels, side, 1 + side % 3) +
                  !reads_only_its_groups<Mended<Optimized, true>>(channels, side, 1);
    }
  }
  // If one of these passes, this release of CUTLASS needs the repair no more.
  failures += reads_only_the_window<Fixed>(4, 3, 3) + reads_only_the_window<Few>(3, 3, 5) +
              reads_only_its_groups<Grouped>(2, 3, 2);
  return failures;
}
