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
  static constexpr bool kIsPlain = kOperand == TILEGEN_F32;
  static constexpr int kStages = 3, kConsumerWarps = Spec::kThreads / 32 - 4;
  // A warp that loads B itself takes two tiles of pixels, if their sums fit, to load it half as often. In bands, two
  // make a tile twice as large.
  static constexpr int kTiles = (kUnit != Unit::kWgmma || Spec::kBands) && Spec::kColumns <= 64 ? 2 : 1;
  static constexpr int kTurnPixels = 16 * kTiles;
  using Accumulator = Mma<kOperand, Spec::kColumns, kTiles>;
  // The rows times steps that an unrolled gather may hold in registers at a time.
  static constexpr int kMostRowSteps = kUnit != Unit::kWgmma || Spec::kThreads > 512 || Spec::kColumns > 64 ? 12
                                       : kTiles * Spec::kColumns > 64                                       ? 8
                                                                                                            : 20;
  static constexpr Shared kFilter = 0;  // its panels come first

  Window window;             // of one band
  Tap bands = {1, 1, 1, 1};  // how many the channels, depths and rows of the filter are cut into
  bool unrolls = false;
  int steps = 0;  // of one band
  Shared factors = 0, table = 0, staging = 0, heads = 0, patches = 0;
  int patch_bytes = 0;
  int rows = 0;  // of output that a patch serves; 0 if the filter and the patches do not fit

  TILEGEN_CONSTEXPR ResidentPlan(const Geometry& geometry, int width) : window{geometry, kBytes} {
    if constexpr (Spec::kBands) {
      *this = in_bands(geometry, width);
    } else {
      lay_out(width);
    }
  }

  TILEGEN_CONSTEXPR int band_count() const { return bands.c * bands.t * bands.r; }

  // The first tap of a band.
  TILEGEN_CONSTEXPR Tap corner_of(uint32_t band) const {
    const Geometry& g = window.geometry;
    const int r = split_off(band, bands.r), t = split_off(band, bands.t);
    return {int(band) * g.channels, t * g.filter.d, r * g.filter.h, 0};
  }

  // The slot of the whole filter's that an element of a word of a step of B is for.
  TILEGEN_CONSTEXPR Slot slot_at(uint32_t step, int word, int element) const {
    const int band = Spec::kBands ? step / steps : 0, within = step - band * steps;
    const Tap corner = corner_of(band);
    Slot slot =
        window.slot(kIsPlain ? 8 * within + word : window.slot_index(within, word % 4, (word & 4) + element * kBytes));
    slot.tap.c += corner.c, slot.tap.t += corner.t, slot.tap.r += corner.r;
    slot.used &= band < band_count();
    return slot;
  }

  // For each warp's turn, in a kernel that carries a channels-last output.
  static TILEGEN_CONSTEXPR int staging_bytes() {
    if constexpr (Spec::kCarries) {
      if (!Spec::geometry().planar_output) return kTurnPixels * Spec::kColumns * bytes_of(Spec::kOutput) + 16;
    }
    return 0;
  }

  static TILEGEN_CONSTEXPR ResidentPlan fixed() { return {Spec::geometry(), Spec::kStripWidth}; }

  // The window's `unit` and `piece`, where a template needs them.
  static TILEGEN_CONSTEXPR int unit() {
    if constexpr (Spec::kFixed) return fixed().window.unit;
    return 1;
  }
  static TILEGEN_CONSTEXPR bool has_pairs() {
    if constexpr (Spec::kFixed) return fixed().window.piece > 0;
    return false;
  }

 private:
  TILEGEN_CONSTEXPR ResidentPlan(Geometry g, Tap bands, int width) : window{g, kBytes}, bands(bands) {
    window.geometry.channels /= bands.c, window.geometry.filter.d /= bands.t, window.geometry.filter.h /= bands.r;
    lay_out(width);
  }

  // The fewest equal bands whose tiles keep the warps busy. Planes are cut first, since a band of rows shares less of
  // its input between windows.
  static TILEGEN_CONSTEXPR ResidentPlan in_bands(const Geometry& g, int width) {
    const auto next_divisor = [](int& divisor, int of) {
      while (divisor < of && of % ++divisor) continue;
    };
    Tap bands = {1, 1, 1, 1};
    ResidentPlan best(g, bands, width);
    while (4 * best.rows * best.window.width <= 3 * lesser(kConsumerWarps * kTurnPixels, width * width)) {
      if (g.planar_input && bands.c < g.channels) {
        next_divisor(bands.c, g.channels);
      } else if (bands.t < g.filter.d) {
        next_divisor(bands.t, g.filter.d);
      } else if (bands.r < g.filter.h) {
        next_divisor(bands.r, g.filter.h);
      } else {
        break;
      }
      const ResidentPlan next(g, bands, width);
      if (4 * next.rows * next.window.width > 5 * best.rows * best.window.width) best = next;
    }
    return best;
  }

  TILEGEN_CONSTEXPR void lay_out(int width) {
    if (!window.is_modest()) return;
    if constexpr (Spec::kFixed && !Convolution<Spec>::kConverts) window = window.with_gap(kIsPlain ? 16 : 32);
    // Unrolling halves the time of a long window. More steps or loads, or any multiply-adds, would compile slowly.
    if constexpr (Spec::kFixed && kUnit != Unit::kFma) {
      const Window best = Spec::kCarries ? window.with_best_unit() : window.with_best_unit().with_pairs();
      unrolls = best.steps() <= lesser(128, 64 * best.unit * kBytes);
      if (unrolls) window = best;
    }
    if constexpr (Spec::kFixed && kIsPlain) window.unit = window.allows_unit(4) ? 4 : window.allows_unit(2) ? 2 : 1;
    const bool tabled = !unrolls && !kIsPlain;
    steps = round_up(window.steps(), tabled ? kTabledBatch : 1);
    SharedAllocator memory(Spec::kSharedBytes);
    memory.take(ceil_div(band_count() * steps, kPanelSteps) * (Spec::kColumns + (kIsPlain ? 4 : 0)) * kPanelBytes);
    factors = memory.take(OutputWriter<Spec>::kSharedBytes);
    table = memory.take(tabled ? steps * kStepBytes / kBytes * 2 : 0);
    staging = memory.take(kConsumerWarps * staging_bytes(), 16);
    heads = memory.take(kStages * kStageHeadBytes);
    patches = memory.take(0, 128);
    patch_bytes = memory.left() / kStages & -128;
    rows = window.fit(width, true, [&](const Window& it) {
      // The gathers' offsets have 16 bits. In bands, a warp keeps the sums of its one turn from band to band.
      const int fitting = it.patch_bytes(1) > 0xffff ? 0 : it.rows_in(patch_bytes);
      return Spec::kBands ? lesser(fitting, kConsumerWarps * kTurnPixels / it.width) : fitting;
    });
  }
};

}  // namespace tilegen::native
