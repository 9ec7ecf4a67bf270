// Which taps reach a position of the input. Each axis of the padded input is cut into cells of one stride, or of a
// few, and a position's place in its cell is its phase.
#pragma once

#include "tilegen/native/core/convolution.cuh"

namespace tilegen::native {

// The taps that reach a phase are evenly spaced, and so are the pixels of dy that they read.
struct PhaseTaps {
  int first, step, count;
  int pixel, pixel_step;  // that the first tap reads for the first cell, and how far back each next one reads
  int position;           // of the phase in the first cell
};

// How far apart those taps are, or the filter's size if no two reach one phase.
TILEGEN_CONSTEXPR Size tap_steps(const Geometry& g) {
  const auto along = [](int filter, int stride, int dilation) {
    int common = stride;
    for (int rest = dilation; rest != 0;) {
      const int next = common % rest;
      common = rest, rest = next;
    }
    return lesser(stride / common, filter);
  };
  return {along(g.filter.d, g.stride.d, g.dilation.d), along(g.filter.h, g.stride.h, g.dilation.h),
          along(g.filter.w, g.stride.w, g.dilation.w)};
}

// A fitted kernel leaves no search over constants to ptxas, which in 13.0 can fold one to the wrong value.
template <class Spec>
TILEGEN_DEVICE Size tap_steps(const Convolution<Spec>& conv) {
  if constexpr (Spec::kFixed) {
    constexpr Size kSteps = tap_steps(Spec::geometry());
    return kSteps;
  } else {
    return tap_steps(conv.geometry);
  }
}

// Along a dense axis, windows cover every position. Its phases then read the same pixels of dy, and so stand side by
// side in the columns of one GEMM, with a weight of zero where one has no tap. Other axes have a GEMM for each.
struct CellAxis {
  int size, filter, stride, dilation, pad, step;
  int fold = 1;  // strides in a cell

  TILEGEN_DEVICE bool is_dense() const { return dilation == 1 && filter >= stride; }
  TILEGEN_DEVICE bool windows_are_cells() const { return dilation == 1 && filter == stride; }
  TILEGEN_DEVICE bool has_gaps() const { return is_dense() && (fold > 1 || filter % stride != 0); }
  TILEGEN_DEVICE int length() const { return fold * stride; }
  TILEGEN_DEVICE int phases_in_columns() const { return is_dense() ? length() : 1; }
  TILEGEN_DEVICE int cells() const { return ceil_div(size + pad % stride, length()); }

  // An input within one cell has only some of the phases.
  TILEGEN_DEVICE int jobs() const { return is_dense() ? 1 : cells() > 1 ? stride : size; }

  // Those of a job's first phase.
  TILEGEN_DEVICE PhaseTaps taps_of(int job) const {
    if (is_dense())
      return {stride - length(), stride, fold + (filter - 1) / stride, pad / stride + fold - 1, 1, -(pad % stride)};
    const int phase = cells() > 1 ? job : job + pad % stride;
    int first = filter;
    for (int tap = 0; tap < step; ++tap) first = tap * dilation % stride == phase ? tap : first;
    return {first,
            step,
            ceil_div(filter - first, step),
            pad / stride - int(uint32_t(first) * dilation / stride),
            int(uint32_t(step) * dilation / stride),
            phase - pad % stride};
  }
};

}  // namespace tilegen::native
