// The sizes and the shared memory of the filter-gradient kernel.
#pragma once

#include "tilegen/native/core/shared_memory.cuh"
#include "tilegen/native/load/pixel_rows.cuh"
#include "tilegen/native/pipeline/pipeline.cuh"
#include "tilegen/native/pipeline/tiles.cuh"

namespace tilegen::native {

// A stage holds a tile's output gradient in panels, its input, a word of ones, and a table of its pixels' places.
// The input is a patch if it can be, of which a part of the slots needs only a band of the filter's rows. Failing that,
// or in a kernel that streams, a tile is a run of pixels, across the ends of rows and images. Each pixel then has a
// row, with those of its taps that the block works on.
template <class Spec>
struct SplitKPlan {
  static constexpr int kBytes = bytes_of(Spec::kInput);
  static constexpr int kConsumers = Spec::kThreads / kWarpgroupThreads - 1, kConsumerWarps = 4 * kConsumers;
  static constexpr int kPartSlots = Spec::kRows, kWarpSlots = kPartSlots / kConsumerWarps, kTiles = kWarpSlots / 16;
  using Accumulator = Mma<Spec::kInput, Spec::kColumns, kTiles>;
  // The warps that must multiply the same pixels.
  static constexpr int kTogether = Accumulator::kUnit == Unit::kWgmma ? 4 : 1;
  // Consumers with few sums leave registers for the second launch. Those with many the producer's, if the GPU can.
  static constexpr int kSums = kTiles * Spec::kColumns / 2, kRegisters = kSums > 32 ? 65536 / Spec::kThreads & -8 : 96;
  static constexpr bool kTradesRegisters = Accumulator::kUnit == Unit::kWgmma && kRegisters - kSums < 48;
  static constexpr int kProducerRegisters = kConsumers == 4 ? 64 : 80;
  static constexpr int kConsumerRegisters =
      kTradesRegisters ? lesser(kRegisters + (kRegisters - kProducerRegisters) / kConsumers & -8, 232) : kRegisters;
  static constexpr int kPanelPixels = kPanelBytes / kBytes, kStepPixels = kStepBytes / kBytes;
  static constexpr int kPanelSize = Spec::kColumns * kPanelBytes;
  // The extra 32 bytes spread a fragment's pixels over the banks.
  static constexpr int kRowPitch = kPartSlots * kBytes + 32;
  // Without a patch: the room for a pixel beside the panels, and for a panel with all its pixels.
  static constexpr int kRowBytes = kRowPitch + PixelRows::kRowBytes + 2,
                       kRunBytes = kPanelSize + kPanelPixels * kRowBytes;
  // Wide panels would leave a third of shared memory room for only one.
  static constexpr int kStages = Spec::kStreams        ? clamp(Spec::kSharedBytes / (kRunBytes + 2048), 2, 5)
                                 : Spec::kColumns > 96 ? 2
                                                       : 3;
  static constexpr Shared kHeads = Spec::kSharedBytes - kStages * kStageHeadBytes;
  static constexpr int kStageBytes = kHeads / kStages & -1024;

  Window window;  // of one band
  bool has_patch = true;
  int filter_rows, bands = 1;
  int rows = 0;  // of a tile
  Shared input = 0, ones = 0, table = 0, windows = 0;

  TILEGEN_CONSTEXPR SplitKPlan(const Geometry& geometry, int width)
      : window{geometry, kBytes}, filter_rows(geometry.filter.h) {
    if (Spec::kFixed && window.allows_unit(2)) window.unit = 2;
    const bool overlap = geometry.filter.h > geometry.stride.h || geometry.filter.w > geometry.stride.w;
    if (!Spec::kStreams && window.is_modest() && (window.slots() <= kPartSlots || cut_bands(width) || overlap))
      fit(width);
    // Rows are slower to copy than lines, but hold only a part's slots.
    if (rows == 0 || window.patch_bytes(rows) > (has_slow_rows() ? 12 : 3) * kRowPitch * rows * window.width) {
      has_patch = false, bands = 1, rows = 1, window = {geometry, kBytes, Spec::kFixed ? 2 : 1, longest_run()};
    }
    // Memory serves smaller tiles a little better, and they cost nothing where they share few rows of input.
    if (window.height() <= 3 && kStages > 2)
      rows = clamp((44 << 10) / (window.width * Spec::kColumns * kBytes), 1, rows);
    SharedAllocator stage(kStageBytes);
    stage.take(ceil_div(rows * window.width + skew_pixels(), kPanelPixels) * kPanelSize);
    input = stage.take(has_patch ? window.patch_bytes(rows) : window.width * kRowPitch);
    ones = stage.take(16);
    table = stage.take(2 * table_entries());
    windows = stage.take(has_patch ? 0 : window.width * PixelRows::kRowBytes);
  }

  TILEGEN_CONSTEXPR int table_entries() const { return round_up(rows * window.width, kPanelPixels); }

  static TILEGEN_CONSTEXPR int unit() {
    if constexpr (Spec::kFixed) return SplitKPlan(Spec::geometry(), Spec::kStripWidth).window.unit;
    return 1;
  }

  TILEGEN_CONSTEXPR int place_of(int y, int x) const { return has_patch ? window.place_of(y, x) : x * kRowPitch; }

  // A whole number of units, so that the ones start a new one.
  TILEGEN_CONSTEXPR int slots() const {
    if (!has_patch) return round_up(window.geometry.taps(), 2);
    const int last_rows = filter_rows - (bands - 1) * window.geometry.filter.h;
    return (bands - 1) * kPartSlots + last_rows * window.planes() * window.run_slots();
  }

  // The filter's first row in the patch that a slot is in. The ones may follow the last band.
  TILEGEN_CONSTEXPR int first_row(int slot) const {
    return lesser(slot / kPartSlots, bands - 1) * window.geometry.filter.h;
  }

  TILEGEN_CONSTEXPR Slot slot(int index) const {
    const Geometry& g = window.geometry;
    if (!has_patch) return {index < g.taps(), g.tap_at(index, g.planar_input), index % kPartSlots * kBytes};
    Slot slot = window.slot(bands > 1 ? index % kPartSlots : index);
    slot.tap.r += first_row(index);
    slot.used &= index < slots();
    return slot;
  }

  // Tensor cores can transpose 16-bit elements, so those may lie in the panels as they do in the tensor.
  static constexpr bool kCanTranspose = kBytes == 2 && Accumulator::kUnit != Unit::kFma;
  TILEGEN_CONSTEXPR bool is_transposed() const { return kCanTranspose && !window.geometry.planar_output; }

  // A plane that starts anywhere lands in the aligned chunks around it, up to so many pixels late.
  TILEGEN_CONSTEXPR int skew_pixels() const { return Spec::kShifts ? 16 / kBytes - 1 : 0; }

  // Channels-last pixels of 32 bits land as they lie too, in squares of 32 channels, and the consumers turn those
  // round.
  TILEGEN_CONSTEXPR bool lands_turned() const { return kBytes == 4 && !window.geometry.planar_output; }

  // The pixel at a place in the inner dimension, and the other way round. A quad's lanes then gather from four
  // neighbours at once, which share few banks.
  TILEGEN_CONSTEXPR uint32_t shuffled(uint32_t index) const {
    return is_transposed() ? (index & ~5u) | (index & 1) << 2 | (index >> 2 & 1) : index;
  }

  // A table lists each step's pixels in the order of a fragment: lane by lane, and for each its two words.
  TILEGEN_CONSTEXPR uint32_t pixel_at(uint32_t entry) const {
    constexpr uint32_t kPerWord = 4 / kBytes;
    const uint32_t word = entry / kPerWord % 8;
    return shuffled(entry / kStepPixels * kStepPixels + (word / 2 + word % 2 * 4) * kPerWord + entry % kPerWord);
  }

 private:
  // Whether windows would go into their rows element by element.
  TILEGEN_CONSTEXPR bool has_slow_rows() const {
    const Geometry& g = window.geometry;
    return kBytes == 2 && g.pixel_elements() % 2 == 1 &&
           ((g.filter.w | g.stride.w | g.usual_pad) % 2 == 1 || g.dilation.w > 1);
  }

  // Bands must nearly fill their parts, and have lines of several windows.
  TILEGEN_CONSTEXPR bool cut_bands(int width) {
    const int row_slots = window.planes() * window.run_slots(), band = kPartSlots / row_slots;
    if (width <= 4 || 4 * band * row_slots < (has_slow_rows() ? 2 : 3) * kPartSlots) return false;
    bands = ceil_div(filter_rows, band);
    window.geometry.filter.h = ceil_div(filter_rows, bands);
    return true;
  }

  // Of pixels without a patch: whole panels if one fits, up to a pixel for each of the producer's threads.
  TILEGEN_CONSTEXPR int longest_run() const {
    const int room = kStageBytes - 16 - 2 * kPanelPixels;
    const int pixels = room < kRunBytes ? (room - kPanelSize) / kRowBytes : lesser(room / kRunBytes, 2) * kPanelPixels;
    return lesser(pixels, round_up(pixels, kPanelPixels) - skew_pixels()) & -16 / kBytes;
  }

  TILEGEN_CONSTEXPR void fit(int width) {
    constexpr int kPixelBytes = Spec::kColumns * kBytes + 2;
    // Only a tile that is one run of each plane can land so, and a kernel is fitted to wide strips for that.
    const bool is_one_row = Spec::kShifts && width > 160 && width < 512;
    rows = window.fit(width, !is_one_row, [&](const Window& it) {
      const int row_bytes = it.width * kPixelBytes, first = it.patch_bytes(1), step = it.row_step();
      // The last panel may be all but empty, and the table's places have 16 bits.
      const int spare = kStageBytes - 16 - (kPanelPixels - 1 + skew_pixels()) * kPixelBytes - row_bytes - first;
      return spare < 0 || first > 0xffff ? 0 : lesser(spare / (row_bytes + step), (0xffff - first) / step) + 1;
    });
    if (is_one_row) rows = lesser(rows, 1);
  }
};

// The gradient is cut into parts of some slots by `kColumns` channels, each a job for some of the blocks.
template <class Spec>
struct SplitKParts {
  using Plan = SplitKPlan<Spec>;

  int slots;       // the row of ones included, if there is a bias
  int slot_warps;  // the warps that a part's slots take. If there are more, they share out the pixels.
  int slot_parts;
  Jobs jobs;

  TILEGEN_DEVICE SplitKParts(const Convolution<Spec>& conv, const Plan& plan)
      : slots(plan.slots() + has_ones(conv)),
        slot_warps(lesser(round_up(ceil_div(slots, Plan::kWarpSlots), Plan::kTogether),
                          plan.has_patch && plan.bands == 1 && is_small(conv) ? 4 : Plan::kConsumerWarps)),
        slot_parts(ceil_div(slots, part_slots())),
        jobs(slot_parts * ceil_div(conv.problem.k, Spec::kColumns)) {}

  // A row of ones adds up dy, which in a mirror is not the operand that it meets.
  static TILEGEN_DEVICE bool has_ones(const Convolution<Spec>& conv) { return !Spec::kMirrored && conv.problem.bias; }

  // Whether the blocks' sums would cost more to add up than the pixels do to load once for each warpgroup.
  static TILEGEN_DEVICE bool is_small(const Convolution<Spec>& conv) {
    const Size size = conv.output.size;
    return float(conv.problem.n) * size.d * size.h * size.w < block_count() * 16 * Plan::kWarpSlots;
  }

  TILEGEN_DEVICE int part_slots() const { return slot_warps * Plan::kWarpSlots; }
  TILEGEN_DEVICE int sets() const { return Plan::kConsumerWarps / slot_warps; }
  TILEGEN_DEVICE int first_slot(int part) const { return part % slot_parts * part_slots(); }
  TILEGEN_DEVICE int first_channel(int part) const { return part / slot_parts * Spec::kColumns; }

  // The first of a thread's two slots in one of its tiles, from the part's first.
  TILEGEN_DEVICE int my_slot(int tile) const {
    return (warp_index() % slot_warps * Plan::kTiles + tile) * 16 + 2 * Plan::Accumulator::quad();
  }
};

}  // namespace tilegen::native
