// The input's gradient as a convolution of stride 1 over dy.
//
// The padded input is cut into cells of one stride, or of a few. A cell is reached by the pixels of dy in its own
// place, and by some before them. Those a whole number of cells back along a row share one load, and are its lags;
// so are those in the rows above, if the sums roll down. The other pixels take turns.
#pragma once

#include "tilegen/native/core/convolution.cuh"

namespace tilegen::native {

// One axis of a cell. Its pixels of dy are counted from the first in its own place.
struct CellSide {
  int filter, stride, dilation;
  int fold;  // strides in a cell
  bool has_lags;
  bool skips;  // whether lags may be a dilation apart, which those that roll may not
  int lead;    // zero taps before the filter, and as much more padding, to move where cells begin

  TILEGEN_CONSTEXPR int length() const { return fold * stride; }
  TILEGEN_CONSTEXPR int lags() const { return has_lags ? ceil_div(reach(), fold * lag_step()) + 1 : 1; }
  TILEGEN_CONSTEXPR int lag_step() const { return skips ? turn_step() : 1; }
  TILEGEN_CONSTEXPR int last_lag() const { return (lags() - 1) * lag_step(); }  // so many cells back
  TILEGEN_CONSTEXPR int turns() const { return has_lags ? fold : fold + reach() / turn_step(); }
  TILEGEN_CONSTEXPR int pixel(int turn) const { return fold - 1 - turn * turn_step(); }

  // Where a tap comes into the sums of a cell.
  struct Link {
    int place, turn, lag;
  };

  // For the window of one of the pixels in a cell's own place, which may reach into later cells.
  TILEGEN_CONSTEXPR Link link(int tap, int pixel) const {
    uint32_t later = pixel * stride + lead + tap * dilation;
    const int place = split_off(later, length()), turn = fold - 1 - pixel;
    if (has_lags) return {place, turn, int(later / lag_step())};
    return {place, int((turn + later * fold) / turn_step()), 0};
  }

  // Whether some pixel and place have no tap.
  TILEGEN_CONSTEXPR bool has_gaps() const { return lags() * turns() * length() != filter; }

 private:
  TILEGEN_CONSTEXPR int reach() const { return (lead + uint32_t(filter - 1) * dilation) / stride; }
  TILEGEN_CONSTEXPR int turn_step() const { return length() == 1 ? dilation : 1; }
};

// What a kernel chooses about its cells.
struct CellCut {
  Size fold;
  bool rolls;
  int lead;
  int line_granule;  // the values that lie side by side in a cell are filled up to a multiple of this
};

struct Cells {
  int channels, pixel_elements;
  CellSide d, h, w;
  int line;

  TILEGEN_CONSTEXPR Cells(const Geometry& g, const CellCut& cut)
      : channels(g.channels),
        pixel_elements(g.pixel_elements()),
        d{g.filter.d, g.stride.d, g.dilation.d, cut.fold.d, false, false, 0},
        h{g.filter.h, g.stride.h, g.dilation.h, cut.fold.h, cut.rolls, false, 0},
        w{g.filter.w, g.stride.w, g.dilation.w, cut.fold.w, true, true, cut.lead},
        line(round_up(w.length() * pixel_elements, cut.line_granule)) {}

  // Whether a geometry's cells are small enough to be worth it, and for nothing here to overflow.
  static TILEGEN_CONSTEXPR bool suit(const Geometry& g) {
    const auto is_short = [](int filter, int dilation) { return int64_t(filter - 1) * dilation < 256; };
    return 1.0f * g.channels * g.stride.d * g.stride.h * g.stride.w <= 1024 && is_short(g.filter.d, g.dilation.d) &&
           is_short(g.filter.h, g.dilation.h) && is_short(g.filter.w, g.dilation.w);
  }

  TILEGEN_CONSTEXPR int values() const { return d.length() * h.length() * planes() * line; }
  TILEGEN_CONSTEXPR int planes() const { return pixel_elements == 1 ? channels : 1; }
  TILEGEN_CONSTEXPR int turns() const { return d.turns() * h.turns() * w.turns(); }
  TILEGEN_CONSTEXPR bool has_gaps() const { return d.has_gaps() || h.has_gaps() || w.has_gaps(); }

  // A place in a cell.
  struct Value {
    int z, y, x, c;
  };

  // Those that only fill up lie outside the cell.
  TILEGEN_CONSTEXPR Value value_at(uint32_t index) const {
    uint32_t x = split_off(index, line);
    const int c = split_off(x, pixel_elements), plane = split_off(index, planes()), y = split_off(index, h.length());
    return {int(index), y, int(x), c + plane};
  }

  TILEGEN_CONSTEXPR bool holds(Value value) const { return value.z < d.length() && value.x < w.length(); }

  TILEGEN_CONSTEXPR int index_of(Value value) const {
    return (value.z * h.length() + value.y) * planes() * line + value.x * pixel_elements +
           value.c * (pixel_elements == 1 ? line : 1);
  }
};

}  // namespace tilegen::native
