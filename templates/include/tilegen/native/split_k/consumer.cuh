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
  static constexpr int kPixels = Plan::kStepPixels / 4, kUnit = Plan::unit(),
                       kLoads = Accumulator::kRows / kUnit * kPixels;
  // As many steps at a time as leave registers for the sums.
  static constexpr int kRoom = (Plan::kConsumerRegisters - Plan::kSums - 22) / (kLoads + 2 * Accumulator::kRows);
  static constexpr int kBatch = Accumulator::kUnit == Unit::kFma || kRoom < 2 || Spec::kColumns > 96 ? 1 : 2;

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
    const int pixel_warpgroups = parts_.pixel_warpgroups();
    int panel = warp_index() / 4 / parts_.slot_warpgroups;
    // Warpgroups that do not fill a set of slots only release the stages.
    const bool is_idle = panel >= pixel_warpgroups;
    const auto settle = [&](Shared stage, const Note& note) { loader_.settle(stage, note); };
    pipeline.consume<Note>(loader_.settles(), settle, [&](Shared stage, const Note& note) {
      fence_proxy_async();
      const int pixels = is_idle ? 0 : uniform(note.pixels), whole = uint32_t(pixels) / Plan::kPanelPixels;
      const auto multiply_panel = [&](auto is_whole) {
        const Panel mine = {stage, stage + panel * Plan::kPanelSize, note.table + panel * 2 * Plan::kPanelPixels,
                            pixels - panel * Plan::kPanelPixels};
        if (plan_.is_transposed()) {
          multiply<Plan::kCanTranspose, is_whole.value>(accumulator, rows, mine);
        } else {
          multiply<false, is_whole.value>(accumulator, rows, mine);
        }
        panel += pixel_warpgroups;
      };
#pragma unroll 1
      while (panel < whole) multiply_panel(Constant<true>{});
      accumulator.finish();
      if (panel * Plan::kPanelPixels < pixels) multiply_panel(Constant<false>{}), accumulator.finish();
      panel -= ceil_div(pixels, Plan::kPanelPixels);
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
    uint32_t word[kLoads];
  };

  struct Panel {
    Shared stage, gradient, table;
    int pixels;  // from its first to the tile's last
  };

  template <bool Transposed, bool IsWhole>
  TILEGEN_DEVICE void multiply(Accumulator& accumulator, const Row (&rows)[Accumulator::kRows],
                               const Panel& panel) const {
    const auto add_batch = [&](int first) {
      const auto load = [&](int step, int quad_lane) {
        const Gathered gathered = gather(rows, panel, first + step, quad_lane);
        return IsWhole ? gathered : cleared(gathered, panel.pixels - (first + step) * Plan::kStepPixels, quad_lane);
      };
      const auto start = [&](auto fragment) {
        accumulator.template start<kBatch, Transposed>(fragment, panel.gradient, first);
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
    };
    const int steps = IsWhole ? kPanelSteps : ceil_div(panel.pixels, Plan::kStepPixels);
#pragma unroll(IsWhole && Accumulator::kUnit != Unit::kFma ? kPanelSteps : 1)
    for (int first = 0; first < steps; first += kBatch) add_batch(first);
  }

  TILEGEN_DEVICE Gathered gather(const Row (&rows)[Accumulator::kRows], const Panel& panel, int step,
                                 int quad_lane) const {
    const auto pixels = load_shared<2 * kPixels>(panel.table + (step * 4 + quad_lane) * 2 * kPixels);
    Gathered gathered;
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      const Row& row = rows[i / kPixels * kUnit];
      gathered.word[i] =
          load_indexed<kUnit * kBytes>(panel.stage + row.offset, pixels.word[i % kPixels / 2], i % 2, row.mask).word[0];
    }
    return gathered;
  }

  // All but a step's first so many pixels. Their gradient is zero, but a zero times an infinity is NaN.
  TILEGEN_DEVICE Gathered cleared(Gathered step, int pixels, int quad_lane) const {
    const int left = pixels - int(plan_.pixel_at(anew(quad_lane) * kPixels));
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      if (int(plan_.pixel_at(i % kPixels)) >= left) step.word[i] = 0;
    }
    return step;
  }

  static TILEGEN_DEVICE typename Accumulator::Fragment arrange(Gathered gathered) {
    if constexpr (Accumulator::kUnit == Unit::kWgmma) {
#pragma unroll
      for (int i = 0; i < kLoads; ++i) pin(gathered.word[i]);
    }
    typename Accumulator::Fragment fragment;
#pragma unroll
    for (int i = 0; i < 2 * Accumulator::kRows; ++i) {
      const int row = i / 2;
      const uint32_t* words = gathered.word + row / kUnit * kPixels + i % 2 * kPixels / 2;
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
