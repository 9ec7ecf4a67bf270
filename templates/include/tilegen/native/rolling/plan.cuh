// The shape of a thread's work: a strip of a few columns, of which each step reads one cell of rows.
#pragma once

#include "tilegen/native/grouped/axis.cuh"
#include "tilegen/native/grouped/layer.cuh"

namespace tilegen::native::strips {

template <class Spec>
struct Plan {
  using Layer = GroupedLayer<Spec>;

  static TILEGEN_CONSTEXPR Axis down() {
    constexpr Geometry g = Spec::geometry();
    return Axis{g.filter.h, g.stride.h, g.dilation.h, Layer::kTransposed, g.usual_pad}.deinterleaved();
  }

  static TILEGEN_CONSTEXPR Axis across() {
    constexpr Geometry g = Spec::geometry();
    return Axis{g.filter.w, g.stride.w, g.dilation.w, Layer::kTransposed, g.usual_pad}.deinterleaved();
  }

  static constexpr int kDepths = Spec::geometry().filter.d;
  static constexpr int kTaps = kDepths * down().filter * across().filter;
  static constexpr int kTargetColumns = Spec::kStripWidth, kSourceColumns = across().sources(kTargetColumns);
  static constexpr int kTargetRows = down().cell_targets(), kSourceRows = down().cell_sources();
  // The steps that add to one cell of targets. Its age counts those that have been.
  static constexpr int kAges = ceil_div(down().sources(kTargetRows), kSourceRows);

  static_assert(kTargetColumns % across().cell_targets() == 0);

  // Whether a step of a strip that starts at `first_y` has any rows but those of the padding.
  static TILEGEN_DEVICE bool meets_rows(const Layer& layer, int first_y, int step) {
    const uint32_t last_y = first_y + ((step + 1) * kSourceRows - 1) * down().spacing;
    return last_y < uint32_t(layer.source().size.h) + kSourceRows - 1;
  }

  // Calls `visit(age, target_row, first_tap)` for each row of the filter that a step's source row meets.
  template <class Visit>
  static TILEGEN_DEVICE void each_filter_row(int depth, int source_row, Visit visit) {
#pragma unroll
    for (int age = kAges - 1; age >= 0; --age) {
#pragma unroll
      for (int row = 0; row < kTargetRows; ++row) {
        const int r = down().tap(row, age * kSourceRows + source_row);
        if (r >= 0) visit(age, row, (depth * down().filter + r) * across().filter);
      }
    }
  }
};

template <class Cell, int Ages>
TILEGEN_DEVICE void empty(Cell (&cells)[Ages]) {
#pragma unroll
  for (int age = 0; age < Ages; ++age) cells[age] = {};
}

// Makes each cell a step older, and gives `fresh` to the youngest.
template <class Cell, int Ages>
TILEGEN_DEVICE void roll(Cell (&cells)[Ages], const Cell& fresh = {}) {
#pragma unroll
  for (int age = Ages - 1; age > 0; --age) cells[age] = cells[age - 1];
  cells[0] = fresh;
}

}  // namespace tilegen::native::strips
