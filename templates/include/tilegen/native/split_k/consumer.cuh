// A consumer warp of the filter-gradient kernel: it sums its slots of the window times the output's gradient.
#pragma once

#include "tilegen/native/split_k/producer.cuh"

namespace tilegen::native {

template <class Spec>
class SplitKConsumer {
  using Plan = SplitKPlan<Spec>;
  using Loader = SplitKProducer<Spec>;
  using Note = typename Loader::Note;
  using Accumulator = typename Plan::Accumulator;
  static constexpr int kBytes = Plan::kBytes;

  // A lane has so many pixels in a step. With a unit of 2, one load serves a pixel's slots in two rows.
  static constexpr int kPixels = Plan::kStepPixels / 4, kUnit = Plan::unit(), kRowsInWord = lesser(kUnit, 4 / kBytes);
  static constexpr int kWords = Accumulator::kRows / kRowsInWord * kPixels;
  // As many steps at a time as leave registers for the sums.
  static constexpr int kRoom = (Plan::kConsumerRegisters - Plan::kSums - 22) / (kWords + 2 * Accumulator::kRows);
  static constexpr int kBatch = Accumulator::kUnit == Unit::kFma || kRoom < 2 || Spec::kColumns > 96 ? 1 : 2;
  static constexpr int kBatchPixels = kBatch * Plan::kStepPixels, kPanelPixels = Plan::kPanelPixels;

 public:
  TILEGEN_DEVICE SplitKConsumer(const Plan& plan, const SplitKParts<Spec>& parts, const Loader& loader)
      : plan_(plan), parts_(parts), loader_(loader) {}

  TILEGEN_DEVICE Accumulator sum(Pipeline& pipeline, int part) const {
    Row rows[Accumulator::kRows];
#pragma unroll
    for (int row = 0; row < Accumulator::kRows; ++row) {
      const int slot = parts_.first_slot(part) + parts_.my_slot(row / 2) + row % 2;
      rows[row] =
          slot < plan_.slots() ? Row{loader_.origin() + plan_.slot(slot).offset, kAddHalves} : Row{plan_.ones, 0};
    }
    Accumulator accumulator;
    const int sets = parts_.sets();
    int panel = warp_index() / parts_.slot_warps;
    // Warps that do not fill a set of slots only release the stages.
    const bool is_idle = panel >= sets;
    const auto settle = [&](Shared stage, const Note& note) { loader_.settle(stage, note); };
    pipeline.consume<Note>(loader_.settles(), settle, [&](Shared stage, const Note& note) {
      fence_proxy_async();
      const int pixels = is_idle ? 0 : uniform(note.pixels), whole = pixels & -kBatchPixels;
      const auto panel_at = [&](int index) {
        return Panel{stage, stage + index * Plan::kPanelSize, note.table + index * 2 * kPanelPixels,
                     pixels - index * kPanelPixels};
      };
#pragma unroll 1
      for (; panel * kPanelPixels < whole; panel += sets) multiply(accumulator, rows, panel_at(panel));
      // The pixels past the whole batches go to the set that has their panel.
      if (const int last = uint32_t(whole) / kPanelPixels; whole < pixels && (panel == last || panel == last + sets)) {
        add_batch<false>(accumulator, rows, panel_at(last), uint32_t(whole) % kPanelPixels / Plan::kStepPixels);
        panel = last + sets;
      }
      accumulator.finish();
      panel -= ceil_div(pixels, kPanelPixels);
    });
    return accumulator;
  }

 private:
  // Where a row of A is read: at an offset from each pixel's place, or with a mask of 0, at the offset alone.
  struct Row {
    Shared offset;
    uint32_t mask;
  };

  struct Gathered {
    uint32_t word[kWords];
  };

  struct Panel {
    Shared stage, gradient, table;
    int pixels;  // from its first to the tile's last
  };

  // A panel's whole batches.
  TILEGEN_DEVICE void multiply(Accumulator& accumulator, const Row (&rows)[Accumulator::kRows],
                               const Panel& panel) const {
#pragma unroll(Accumulator::kUnit == Unit::kFma ? 1 : kPanelSteps)
    for (int first = 0; first < kPanelSteps; first += kBatch) {
      if (first > 0 && first * Plan::kStepPixels + kBatchPixels > panel.pixels) break;
      add_batch<true>(accumulator, rows, panel, first);
    }
  }

  template <bool IsWhole>
  TILEGEN_DEVICE void add_batch(Accumulator& accumulator, const Row (&rows)[Accumulator::kRows], const Panel& panel,
                                int first) const {
    const auto load = [&](int step, int quad_lane) {
      const Gathered gathered = gather(rows, panel, first + step, quad_lane);
      return IsWhole ? gathered : cleared(gathered, panel.pixels - (first + step) * Plan::kStepPixels, quad_lane);
    };
    const auto start = [&](auto fragment) {
      if (plan_.is_transposed())
        return accumulator.template start<kBatch, Plan::kCanTranspose>(fragment, panel.gradient, first);
      accumulator.template start<kBatch>(fragment, panel.gradient, first);
    };
    if constexpr (Accumulator::kUnit == Unit::kFma) {
      start([&](int step, int quad_lane) { return arrange(load(step, quad_lane)); });
    } else {
      // The loads overlap the previous MMA, which reads its A until it finishes.
      Gathered gathered[kBatch];
#pragma unroll
      for (int step = 0; step < kBatch; ++step) gathered[step] = load(step, Accumulator::quad_lane());
      if constexpr (kBytes == 2) accumulator.finish();
      start([&](int step, int) { return arrange(gathered[step]); });
      // Tf32 is rounded in the registers that it was loaded into.
      if constexpr (kBytes == 4) accumulator.finish();
    }
  }

  TILEGEN_DEVICE Gathered gather(const Row (&rows)[Accumulator::kRows], const Panel& panel, int step,
                                 int quad_lane) const {
    const auto pixels = load_shared<2 * kPixels>(panel.table + (step * 4 + quad_lane) * 2 * kPixels);
    Gathered gathered;
#pragma unroll
    for (int i = 0; i < Accumulator::kRows / kUnit * kPixels; ++i) {
      const int first = i / kPixels * kUnit, pixel = i % kPixels;
      const auto unit = load_indexed<kUnit * kBytes>(panel.stage + rows[first].offset, pixels.word[pixel / 2],
                                                     pixel % 2, rows[first].mask);
#pragma unroll
      for (int j = 0; j < kUnit / kRowsInWord; ++j)
        gathered.word[(first / kRowsInWord + j) * kPixels + pixel] = unit.word[j];
    }
    return gathered;
  }

  // All but a step's first so many pixels. Their gradient is zero, but a zero times an infinity is NaN.
  TILEGEN_DEVICE Gathered cleared(Gathered step, int pixels, int quad_lane) const {
    const int left = pixels - int(plan_.pixel_at(anew(quad_lane) * kPixels));
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      if (int(plan_.pixel_at(i % kPixels)) >= left) step.word[i] = 0;
    }
    return step;
  }

  static TILEGEN_DEVICE typename Accumulator::Fragment arrange(Gathered gathered) {
    if constexpr (Accumulator::kUnit == Unit::kWgmma) {
#pragma unroll
      for (int i = 0; i < kWords; ++i) pin(gathered.word[i]);
    }
    typename Accumulator::Fragment fragment;
#pragma unroll
    for (int i = 0; i < 2 * Accumulator::kRows; ++i) {
      const int row = i / 2;
      const uint32_t* words = gathered.word + row / kRowsInWord * kPixels + i % 2 * kPixels / 2;
      fragment.row[row].word[i % 2] =
          kBytes == 4 ? words[0] : prmt(words[0], words[kBytes == 2], row % kUnit ? 0x7632 : 0x5410);
    }
    return fragment;
  }

  const Plan& plan_;
  const SplitKParts<Spec>& parts_;
  const Loader& loader_;
};

}  // namespace tilegen::native
