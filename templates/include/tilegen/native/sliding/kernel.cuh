// dgrad as a window that slides down dy, if the filter fits in shared memory; else streamed.
#pragma once

#include "tilegen/native/sliding/consumer.cuh"
#include "tilegen/native/streamed/dgrad.cuh"

namespace tilegen::native {

// For what does not slide. Wide tiles are slow to compile, so only a kernel whose own layer needs them has them.
template <class Spec>
TILEGEN_CONSTEXPR int fallback_columns() {
  using Shape = SlidingShape<Spec>;
  if constexpr (Spec::kFixed) {
    constexpr Geometry g = Spec::geometry();
    constexpr Cells cells = Shape::kCells;
    const bool slides = Cells::suit(g) && Shape::part_fits(cells, 4) && cells.w.last_lag() <= Shape::kMostHalo;
    return !slides && g.dilation.w == 1 ? 64 : g.channels > 8 ? 32 : 8;
  }
  return 8;
}

template <class Spec>
TILEGEN_DEVICE void sliding(const tilegen_problem& problem, const tilegen_arguments& arguments) {
  const Convolution<Spec> conv(problem, arguments);
  griddepcontrol_launch_dependents();
  if constexpr (SlidingShape<Spec>::kPart > 0) {
    if (Cells::suit(conv.geometry)) {
      const SlidingPlan<Spec> plan(conv);
      if (plan.fits()) return SlidingDgrad<Spec>(plan).run();
    }
  }
  StreamedDgrad<Spec, fallback_columns<Spec>()>(conv).run();
}

}  // namespace tilegen::native
