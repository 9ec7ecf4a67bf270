// What a sliding kernel chooses at compile time: its cells, and how many of their values one MMA holds.
#pragma once

#include "tilegen/native/mma/panel_mma.cuh"
#include "tilegen/native/sliding/cells.cuh"

namespace tilegen::native {

// The geometry that the kernel is compiled for: a single value with no neighbours, unless it is fitted.
template <class Spec>
TILEGEN_CONSTEXPR Geometry compiled_geometry() {
  if constexpr (Spec::kFixed) {
    if (Cells::suit(Spec::geometry())) return Spec::geometry();
  }
  return {1, {1, 1, 1}, {1, 1, 1}, {1, 1, 1}, 0, false, false};
}

TILEGEN_CONSTEXPR int cell_values(const Geometry& g) { return Cells(g, {{1, 1, 1}, true, 0, 1}).values(); }

// Cells of too few values would leave the tensor cores waiting for shared memory, so this many are folded into one.
TILEGEN_CONSTEXPR int cells_to_fill(const Geometry& g) { return greater(4 / cell_values(g), 1); }
TILEGEN_CONSTEXPR int fold_across(const Geometry& g) {
  return g.filter.w > 3 && !g.planar_output ? cells_to_fill(g) : 1;
}

template <class Spec>
struct SlidingPanels {
  static constexpr Geometry kGeometry = compiled_geometry<Spec>();

  // Each element of dy goes into an MMA for each lag across. So where wgmma can read it in place, the producer rounds
  // it.
  static constexpr bool kInPlace = multiplies_in_place(Spec::kFilter, true);
  static constexpr bool kRounds = kInPlace && Spec::kFilter == TILEGEN_TF32;

  // Where a column has many channels a single consumer keeps up. Its band is narrower, and so its slide longer, with
  // fewer rows that other blocks read too. Large cells come in parts, whose slides are long already.
  static constexpr bool kSharesRows = kGeometry.filter.d == 1 && (kGeometry.filter.h > kGeometry.stride.h);
  static constexpr int kColumnChannels = fold_across(kGeometry) * Spec::kUsualK;
  static constexpr bool kIsNarrow = multiplies_in_place(Spec::kFilter) && !kGeometry.planar_output && kSharesRows &&
                                    kColumnChannels >= 256 && cell_values(kGeometry) <= 32;
  static constexpr int kConsumers = kIsNarrow ? 1 : Spec::kThreads / kWarpgroupThreads - 1,
                       kConsumerWarps = 4 * kConsumers;
  static constexpr int kBandColumns = 64 * kConsumers;

  // A stage is a panel with a slice of K from each column. A fitted kernel is sized for a K of `Spec::kUsualK`.
  static constexpr int kBytes = bytes_of(Spec::kFilter), kStageBytes = kBandColumns * kPanelBytes;
  static constexpr int kSliceBytes = Spec::kFixed ? lesser(Spec::kUsualK * kBytes, kPanelBytes) : kPanelBytes;
  static constexpr int kSlice = kSliceBytes / kBytes, kSliceSteps = kSliceBytes / kStepBytes;
  static_assert(kSliceSteps > 0 && kPanelSteps % kSliceSteps == 0, "a slice must be one, two or four steps");

  // The MMA's columns are so many values, for each lag down. More would not fit in registers.
  static constexpr int kMostColumns = 160;
  static TILEGEN_CONSTEXPR int columns(const Cells& cells, int values) {
    return round_up(cells.h.lags() * lag_columns(cells, values), kInPlace ? 16 : 8);
  }

  // A part has a multiple of four values, one for each lane of a quad. Smaller cells leave the other lanes to later
  // lags.
  static TILEGEN_CONSTEXPR int lag_columns(const Cells& cells, int values) {
    return cells.values() <= 2 && cells.h.lags() > 4 ? cells.values() : values;
  }

  // The filter has a slice's steps for each lag across.
  static TILEGEN_CONSTEXPR int slice_filter_bytes(const Cells& cells, int columns) {
    return ceil_div(cells.w.lags() * kSliceSteps, kPanelSteps) * columns * kPanelBytes;
  }

  // Whether the filter for so many slices of K leaves room for enough stages.
  static TILEGEN_CONSTEXPR bool has_room(const Cells& cells, int columns, int64_t slices) {
    return cells.turns() * slices * slice_filter_bytes(cells, columns) <=
           Spec::kSharedBytes - greater(2 * kStageBytes, Spec::kSharedBytes / 4) - 4096;
  }

  // Likewise for so many values, whose sums must also fit in registers.
  static TILEGEN_CONSTEXPR bool part_fits(const Cells& cells, int values) {
    return values <= 128 && cells.h.lags() * lag_columns(cells, values) <= kMostColumns &&
           has_room(cells, columns(cells, values), ceil_div(Spec::kUsualK, kSlice));
  }

  // A fold in depth makes one load of dy serve several depths.
  static TILEGEN_CONSTEXPR Size fold_for(const Geometry& g) {
    const int values = cell_values(g);
    const bool depths_overlap = g.filter.d > g.stride.d && g.dilation.d == 1;
    const Size wanted[] = {{depths_overlap ? 4 : 1, 1, 1},
                           {depths_overlap ? 2 : 1, 1, 1},
                           {1, 1, fold_across(g)},
                           {1, g.filter.h > 3 ? cells_to_fill(g) : 1, 1}};
    for (const Size& fold : wanted) {
      const Cells cells(g, {fold, true, 0, 1});
      const int folded = round_up(cells.values(), 4);
      const bool is_cheap = folded == 4 || (kBytes == 2 && cells.h.lags() * folded <= 48);
      if (cells.values() > values && is_cheap && part_fits(cells, folded)) return fold;
    }
    return {1, 1, 1};
  }

  // Where it costs the MMA nothing, cells begin on an even element, and a quad stores a line of one in pairs.
  static TILEGEN_CONSTEXPR CellCut cut_for(const Geometry& g) {
    const Size fold = fold_for(g);
    const Cells plain(g, {fold, true, 0, 1});
    const int lead = g.usual_pad * g.pixel_elements() % 2;
    if (plain.line % 2 || Cells(g, {fold, true, lead, 1}).w.lags() > plain.w.lags()) return {fold, true, 0, 1};
    const Cells lined(g, {fold, true, lead, 8});
    const bool is_free = columns(lined, lined.values()) == columns(plain, round_up(plain.values(), 4));
    return {fold, true, lead, is_free && part_fits(lined, lined.values()) ? 8 : 1};
  }

  // The values in each of the fewest parts that fit. Else the least, whose filter may fit for a smaller K, or 0.
  static TILEGEN_CONSTEXPR int part_for(const Cells& cells) {
    for (int parts = 1; parts <= ceil_div(cells.values(), 4); ++parts) {
      const int values = round_up(ceil_div(cells.values(), parts), 4);
      const int paired = round_up(values, 8);
      if (!part_fits(cells, values)) continue;
      const bool is_free = lag_columns(cells, paired) == paired && columns(cells, paired) == columns(cells, values);
      return cells.line % 2 == 0 && is_free ? paired : values;
    }
    return cells.h.lags() * 4 <= kMostColumns ? 4 : 0;
  }
};

template <class Spec>
struct SlidingShape : SlidingPanels<Spec> {
  using P = SlidingPanels<Spec>;
  static constexpr CellCut kCut = P::cut_for(P::kGeometry);
  static constexpr Cells kCells = {P::kGeometry, kCut};

  // The columns of a band that may only serve the lags of others.
  static constexpr int kMostHalo = 32;

  // Registers cannot be indexed, so with run-time geometry the rows take turns and no sums roll.
  static constexpr int kLagsDown = kCells.h.lags();
  static constexpr int kPart = Spec::kFixed ? P::part_for(kCells) : P::columns(kCells, 8);
  static constexpr int kLagColumns = P::lag_columns(kCells, kPart), kColumns = P::columns(kCells, kPart);

  // With run-time geometry, rows are folded into the MMA's spare columns, so that they share their turns.
  static TILEGEN_DEVICE Cells cells_of(const Geometry& g, int slices) {
    if constexpr (Spec::kFixed) {
      constexpr Cells kKnown = kCells;
      return kKnown;
    }
    const auto folded_by = [&](int fold) { return Cells(g, {{1, fold, 1}, false, 0, 1}); };
    const Cells plain = folded_by(1);
    const int fold = plain.values() <= kPart / 4 ? 4 : 2;
    const bool pays = fold * plain.values() <= kPart && plain.h.turns() > 1 && g.dilation.h == 1;
    return folded_by(pays && P::has_room(folded_by(fold), kColumns, slices) ? fold : 1);
  }
};

}  // namespace tilegen::native
