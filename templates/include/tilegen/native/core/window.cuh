// The layout of a patch of input in shared memory, and of the filter's window in that patch.
//
// A patch is a stack of lines: for each input row, one line from every plane that the filter reaches (each depth,
// and each channel if they are planar). A filter row's elements lie side by side in a line. Such a run goes into the
// MMA's inner dimension as it is, so channels need no padding. Threads load runs in aligned units; the slots
// that a unit has before or after its run are masked, because a zero weight times a neighbour's NaN is NaN.
#pragma once

#include "tilegen/native/core/convolution.cuh"
#include "tilegen/native/mma/mma.cuh"

namespace tilegen::native {

// A place in the inner dimension.
struct Slot {
  bool used;
  Tap tap;
  int offset;  // in bytes from a pixel's place in the patch
};

struct Window {
  Geometry geometry;
  int bytes;                // of an element
  int unit = 1;             // elements that a thread loads at once
  int width = 0;            // output pixels that a line serves at most
  bool packs_rows = false;  // whether each output row has input rows of its own, without those between dilated taps
  bool by_lines = false;    // whether each lane of a quad takes a line of its own, while four are left
  int piece = 0;            // if not 0, a thread has two neighbouring pixels, and takes so many slots of both at once
  int gap = 0;              // bytes after each pixel of a line

  TILEGEN_CONSTEXPR int planes() const { return geometry.filter.d * (geometry.planar_input ? geometry.channels : 1); }
  TILEGEN_CONSTEXPR int lines() const { return geometry.filter.h * planes(); }
  TILEGEN_CONSTEXPR int run() const { return geometry.filter.w * geometry.pixel_elements(); }

  // The elements that precede a row's padding when the row itself starts on a multiple of `step`, a power of two.
  TILEGEN_CONSTEXPR int lead(int pad, int step) const { return (0u - pad) * geometry.pixel_elements() % step; }
  TILEGEN_CONSTEXPR int lead() const { return lead(geometry.usual_pad, unit); }
  TILEGEN_CONSTEXPR int run_slots() const { return piece ? round_up(run(), piece) : round_up(lead() + run(), unit); }
  TILEGEN_CONSTEXPR int slots() const { return lines() * run_slots(); }
  TILEGEN_CONSTEXPR int steps() const { return ceil_div(round_up(slots(), piece ? 4 * piece : 1) * bytes, kStepBytes); }
  TILEGEN_CONSTEXPR int pixel_bytes() const { return geometry.pixel_elements() * bytes + gap; }

  // The input pixels of a line, and the input rows, under so many output pixels.
  TILEGEN_CONSTEXPR int line_pixels(int pixels) const {
    return (pixels - 1) * geometry.stride.w + geometry.reach().w + 1;
  }
  TILEGEN_CONSTEXPR int input_rows(int rows) const { return (rows - 1) * rows_apart() + height(); }

  // A patch leaves out the input rows between windows.
  TILEGEN_CONSTEXPR int height() const { return (geometry.filter.h - 1) * taps_apart() + 1; }
  TILEGEN_CONSTEXPR int taps_apart() const { return packs_rows ? 1 : geometry.dilation.h; }
  TILEGEN_CONSTEXPR int rows_apart() const { return packs_rows ? height() : lesser(geometry.stride.h, height()); }

  // How far below a tile's first input row one of a patch's rows lies.
  TILEGEN_CONSTEXPR int input_row(uint32_t row) const {
    const int apart = rows_apart(), stride = geometry.stride.h;
    if (packs_rows) return row / apart * stride + row % apart * geometry.dilation.h;
    return row + (apart < stride ? row / apart * (stride - apart) : 0);
  }

  // There is room for a head, and to align both ends of a line. Neighbouring lines start 20 banks apart, which on
  // most windows spares a warp that gathers from two or three of them any conflict; or 24, for four.
  TILEGEN_CONSTEXPR int pitch() const {
    return round_up(line_pixels(width) * pixel_bytes(), 128) + (by_lines ? 96 : 80);
  }

  // From one output pixel's place in the patch to the next one's, down and across.
  TILEGEN_CONSTEXPR int row_step() const { return rows_apart() * planes() * pitch(); }
  TILEGEN_CONSTEXPR int column_step() const { return geometry.stride.w * pixel_bytes(); }

  TILEGEN_CONSTEXPR int place_of(int y, int x) const { return y * row_step() + x * column_step(); }

  TILEGEN_CONSTEXPR int patch_bytes(int rows) const { return input_rows(rows) * planes() * pitch(); }

  // The output rows whose patch fits into so many bytes.
  TILEGEN_CONSTEXPR int rows_in(int room) const {
    return room < patch_bytes(1) ? 0 : (room - patch_bytes(1)) / row_step() + 1;
  }

  // Strips must start on multiples of this many pixels, for aligned rows to give aligned lines.
  TILEGEN_CONSTEXPR int granule() const {
    return 16 / lowest_bit(uint32_t(geometry.stride.w) * geometry.pixel_elements() * bytes | 16);
  }

  // Chooses a width of up to about so many pixels, and whether to pack rows. Returns the output rows of a patch, which
  // are `rows_for(window)`. Unless it `stacks_rows`, one will do.
  template <class RowsFor>
  TILEGEN_CONSTEXPR int fit(int pixels, bool stacks_rows, RowsFor rows_for) {
    Window packed = *this;
    const int rows = fit_width(pixels, stacks_rows, rows_for);
    if (!stacks_rows || geometry.dilation.h == 1) return rows;
    packed.packs_rows = true;
    const int packed_rows = packed.fit_width(pixels, stacks_rows, rows_for);
    if (packed_rows == 0 || (rows > 0 && loading_cost(rows) <= packed.loading_cost(packed_rows))) return rows;
    *this = packed;
    return packed_rows;
  }

  // Whether a patch of some use fits a GPU at all. If so, the sizes above cannot overflow for widths up to 2,048.
  TILEGEN_CONSTEXPR bool is_modest() const {
    const Geometry& g = geometry;
    const auto reach = [](int filter, int stride, int dilation) { return float(filter - 1) * dilation + stride; };
    return reach(g.filter.w, g.stride.w, g.dilation.w) * reach(g.filter.h, g.stride.h, g.dilation.h) * g.filter.d *
               g.channels * bytes <
           65536;
  }

  TILEGEN_CONSTEXPR Slot slot(int index) const {
    const Geometry& g = geometry;
    uint32_t rest = index;
    const int at = split_off(rest, run_slots()) - (piece ? 0 : lead());
    const int plane = split_off(rest, planes()), r = rest;
    if (r >= g.filter.h) return {};
    const int s = at / g.pixel_elements(), c = at % g.pixel_elements();
    const Tap tap = {g.planar_input ? plane / g.filter.d : c, plane % g.filter.d, r, s};
    const int line = r * taps_apart() * planes() + plane;
    return {at >= 0 && at < run(), tap, line * pitch() + s * g.dilation.w * pixel_bytes() + (lead() + c) * bytes};
  }

  // The slot at a byte of a lane's 8 in a step. The four lanes load the same unit of four lines, which needs no
  // masks or offsets of their own, or else consecutive units or pieces.
  TILEGEN_CONSTEXPR int slot_index(int step, int quad_lane, int byte) const {
    const int mine = (step * 8 + byte) / bytes;
    const int stretch = piece ? piece : by_lines && mine < lines() / 4 * run_slots() ? run_slots() : unit;
    return (mine / stretch * 4 + quad_lane) * stretch + mine % stretch;
  }

  // Whether every pixel's runs start at the same place in a unit of so many elements.
  TILEGEN_CONSTEXPR bool allows_unit(int elements) const {
    return geometry.pixel_elements() * (geometry.dilation.w == 1 ? geometry.stride.w : 1) % elements == 0;
  }

  // The same window with the unit that costs least: a wide one needs fewer loads, but may add steps.
  TILEGEN_CONSTEXPR Window with_best_unit() const {
    Window best = *this;
    for (Window next = *this; next.unit * bytes <= 8 && allows_unit(next.unit); next.unit *= 2) {
      if (next.cost() <= best.cost()) best = next;
    }
    // A warp's pixels must then fall on different banks of each eight.
    best.by_lines = best.unit * bytes >= 4 && best.column_step() / (best.unit * bytes) % 2 == 1;
    return best;
  }

  // Windows an odd number of 16-bit elements apart would be loaded element by element. Two neighbours together start on
  // a word, and share most of theirs. A piece is a run, or 32 bytes of it, so that a quad's lanes use different banks.
  TILEGEN_CONSTEXPR Window with_pairs() const {
    if (bytes != 2 || unit > 1 || steps() < 4) return *this;
    Window whole = *this;
    whole.unit = 2, whole.by_lines = true, whole.piece = run();
    Window cut = whole;
    if (geometry.dilation.w == 1) cut.piece = 16;
    const Window best = cut.cost() < whole.cost() ? cut : whole;
    return best.cost() < cost() ? best : *this;
  }

  // Spreads wide pixels over the banks, for a warp that loads so many bytes of each: 16 or 32.
  TILEGEN_CONSTEXPR Window with_gap(int loaded) const {
    Window spread = *this;
    if (pixel_bytes() % 64 == 0) spread.gap = geometry.stride.w % 2 ? loaded : 16;
    return spread;
  }

 private:
  // A patch of few rows is mostly overlap with the next, so its strip is halved as long as that makes it cheaper.
  template <class RowsFor>
  TILEGEN_CONSTEXPR int fit_width(int pixels, bool stacks_rows, RowsFor rows_for) {
    width = round_up(pixels, granule());
    int rows = rows_for(*this);
    while (width > granule() && (rows == 0 || (stacks_rows && rows < 3 && width > 16))) {
      Window half = *this;
      half.width = round_up(width / 2, width > 16 ? 16 : granule());
      const int more = rows_for(half);
      if (rows > 0 && half.loading_cost(more) >= loading_cost(rows)) break;
      width = half.width, rows = more;
    }
    return rows;
  }

  // For each pixel of a patch. Starting the copy of a line costs as much as a kilobyte of it.
  TILEGEN_CONSTEXPR float loading_cost(int rows) const {
    return float(input_rows(rows)) * (pitch() + 1024) / (rows * width);
  }

  // In passes through shared memory: four a step for B, and those for A.
  TILEGEN_CONSTEXPR int cost() const {
    if (piece == 0) return steps() * (4 + greater(16 / (unit * bytes), 3));
    const int words = lesser(ceil_div(lead() + piece * geometry.dilation.w + column_step() / 2, 2), 2 * piece);
    return 4 * steps() + ceil_div(slots(), 4 * piece) * words;
  }
};

// A kernel's plan for its strips: a constant in a fixed-channels kernel. Otherwise a strip is no wider than the
// output needs, and very wide only if there are few rows to stack.
template <class Plan, class Spec>
TILEGEN_DEVICE Plan plan_for(const Convolution<Spec>& conv) {
  if constexpr (Spec::kFixed) {
    constexpr Plan kPlan(Spec::geometry(), Spec::kStripWidth);
    return kPlan;
  } else {
    return {conv.geometry, lesser(conv.output.size.w, conv.output.size.h < 4 ? 1024 : 160)};
  }
}

}  // namespace tilegen::native
