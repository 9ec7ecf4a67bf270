// Deals the strips to the threads. A block takes neighbouring strips at the same rows, and neighbouring blocks take the
// next ones. Tall strips are cut into segments where that fills the GPU better.
#pragma once

#include "tilegen/native/grouped/definition.cuh"
#include "tilegen/native/grouped/shares.cuh"
#include "tilegen/native/rolling/plan.cuh"
#include "tilegen/native/rolling/thread_map.cuh"

namespace tilegen::native::strips {

// Some rows of a thread's strip: where they start in each tensor, and how many steps they take.
struct Segment {
  int n;
  Size target;
  int source_y, source_x;
  int steps, warm_up;  // the first of them only fill the registers that roll
  bool exists;
};

template <class Spec, class Engine>
class Walk {
  using P = Plan<Spec>;
  using Map = ThreadMap<Spec, Engine>;
  static constexpr int kRowSpacing = P::down().spacing, kColumnSpacing = P::across().spacing;
  // A segment of fprop or dgrad has its rows of the target to itself, and goes on until their sums are complete.
  // One of wgrad has its rows of the input to itself, and starts early to gather the rows of dy that those meet.
  static constexpr bool kHasDy = Spec::kConvKind == TILEGEN_WGRAD;
  static constexpr int kOverlap = P::kAges - 1, kLate = kHasDy ? 0 : kOverlap;

 public:
  TILEGEN_DEVICE explicit Walk(const GroupedLayer<Spec>& layer)
      : layer_(layer),
        length_(strip_length()),
        across_(cells_along(P::across(), layer.target().size.w, layer.pad.w, P::kTargetColumns) * kColumnSpacing),
        batches_((uint64_t(layer.problem.n) * layer.target().size.d * kRowSpacing * across_ + Map::kStrips - 1) /
                 Map::kStrips),
        shares_(ceil_div(Map::Bundles::count(layer.problem.groups), Spec::kBundles), batches_ * length_, P::kAges + 8),
        height_(ceil_div(length_, best_cut(capped(batches_), length_, P::kAges, shares_.count(), 32))),
        cuts_(ceil_div(length_, height_)) {}

  TILEGEN_DEVICE const Shares& shares() const { return shares_; }

  // A share has the items from its own number on, a count of shares apart.
  TILEGEN_DEVICE uint64_t items() const { return batches_ * cuts_; }

  TILEGEN_DEVICE Segment segment(uint64_t item) const {
    constexpr Axis down = P::down(), across = P::across();
    const int begin = split_off(item, cuts_) * height_, end = lesser(begin + height_, length_);
    // Steps at the start that would only roll zeros in are left out.
    const int first = kHasDy ? greater(begin - kOverlap, 0) : clamp(padding_steps(), begin, begin + kOverlap);
    uint64_t strip = item * Map::kStrips + Map::strip();
    uint32_t column = split_off(strip, across_);
    const int x_phase = split_off(column, kColumnSpacing), y_phase = split_off(strip, kRowSpacing);
    const int z = Spec::kRank == 3 ? split_off(strip, layer_.target().size.d) : 0;
    const auto y = [&](int start, int cell, int rows) { return start + y_phase + cell * rows * kRowSpacing; };
    const auto x = [&](int start, int columns) { return start + x_phase + int(column) * columns * kColumnSpacing; };
    const Size pad = layer_.pad;
    return {int(strip),
            {z, y(down.first_target(pad.h), kHasDy ? first : begin, P::kTargetRows),
             x(across.first_target(pad.w), P::kTargetColumns)},
            y(down.first_source(pad.h), first, P::kSourceRows),
            x(across.first_source(pad.w), P::kTargetColumns / across.cell_targets() * across.cell_sources()),
            uniform(end + kLate - first),
            uniform(begin + kLate - first),
            Map::is_taken() && strip < layer_.problem.n};
  }

  // Calls `body(segment)` for each of a share's.
  template <class Body>
  TILEGEN_DEVICE void each_segment(int share, Body body) const {
#pragma unroll 1
    for (uint64_t item = share; item < items(); item += shares_.count()) body(segment(item));
  }

 private:
  // In wgrad a strip goes on to the last row of the input that dy meets.
  TILEGEN_DEVICE int strip_length() const {
    const int cells = cells_along(P::down(), layer_.target().size.h, layer_.pad.h, P::kTargetRows);
    const int input_steps = ceil_div(layer_.input.size.h + layer_.pad.h, P::kSourceRows * kRowSpacing);
    return kHasDy ? clamp(input_steps, cells, cells + kOverlap) : cells;
  }

  TILEGEN_DEVICE int padding_steps() const {
    return -P::down().first_source(layer_.pad.h) / (P::kSourceRows * kRowSpacing);
  }

  static TILEGEN_DEVICE int cells_along(Axis axis, int size, int pad, int targets) {
    return ceil_div(size - axis.first_target(pad), targets * axis.spacing);
  }

  const GroupedLayer<Spec>& layer_;
  int length_, across_;
  uint64_t batches_;  // of as many strips as a block takes
  Shares shares_;
  int height_, cuts_;
};

}  // namespace tilegen::native::strips
