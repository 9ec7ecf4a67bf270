// How the resident kernel gathers its windows, and divides its shared memory.
#pragma once

#include "tilegen/native/core/shared_memory.cuh"
#include "tilegen/native/core/window.cuh"
#include "tilegen/native/epilogue/output.cuh"
#include "tilegen/native/pipeline/pipeline.cuh"

namespace tilegen::native {

template <class Spec>
struct ResidentPlan {
  static constexpr tilegen_type kOperand = Convolution<Spec>::kOperand;
  static constexpr int kBytes = bytes_of(kOperand);
  static constexpr Unit kUnit = unit_for(kOperand, Spec::kColumns);
  static constexpr int kTabledBatch = kUnit == Unit::kFma ? 1 : 2;
  // The rows times steps that an unrolled gather may hold in registers at a time.
  static constexpr int kMostRowSteps = kUnit == Unit::kWgmma && Spec::kThreads <= 512 && Spec::kColumns <= 64 ? 20 : 12;
  static constexpr bool kIsPlain = kOperand == TILEGEN_F32;
  static constexpr int kStages = 3;
  static constexpr Shared kFilter = 0;  // its panels come first

  Window window;
  bool unrolls = false;
  int steps = 0;
  Shared factors = 0, table = 0, heads = 0, patches = 0;
  int patch_bytes = 0;
  int rows = 0;  // of output that a patch serves; 0 if the filter and the patches do not fit

  TILEGEN_CONSTEXPR ResidentPlan(const Geometry& geometry, int width) : window{geometry, kBytes} {
    if (!window.is_modest()) return;
    // Unrolling halves the time of a long window. More steps or loads, or any multiply-adds, would compile slowly.
    if constexpr (Spec::kFixed && kUnit != Unit::kFma) {
      const Window best = window.with_best_unit();
      unrolls = best.steps() <= lesser(128, 64 * best.unit * kBytes);
    }
    if (unrolls) window = window.with_best_unit();
    if constexpr (Spec::kFixed && kIsPlain) window.unit = window.allows_unit(4) ? 4 : window.allows_unit(2) ? 2 : 1;
    const bool tabled = !unrolls && !kIsPlain;
    steps = round_up(window.steps(), tabled ? kTabledBatch : 1);
    SharedAllocator memory(Spec::kSharedBytes);
    memory.take(ceil_div(steps, kPanelSteps) * (Spec::kColumns + (kIsPlain ? 4 : 0)) * kPanelBytes);
    factors = memory.take(OutputWriter<Spec>::kSharedBytes);
    table = memory.take(tabled ? steps * kStepBytes / kBytes * 2 : 0);
    heads = memory.take(kStages * kStageHeadBytes);
    patches = memory.take(0, 128);
    patch_bytes = memory.left() / kStages & -128;
    // The gathers' offsets have 16 bits.
    rows = window.fit(width, true,
                      [&](const Window& it) { return it.patch_bytes(1) > 0xffff ? 0 : it.rows_in(patch_bytes); });
  }

  static TILEGEN_CONSTEXPR ResidentPlan fixed() { return {Spec::geometry(), Spec::kStripWidth}; }

  static TILEGEN_CONSTEXPR int unit() {
    if constexpr (Spec::kFixed) return fixed().window.unit;
    return 1;
  }
};

}  // namespace tilegen::native
