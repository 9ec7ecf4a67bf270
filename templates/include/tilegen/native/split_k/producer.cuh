// Fills the stages of the filter-gradient kernel, which plan.cuh lays out.
#pragma once

#include "tilegen/native/load/patch.cuh"
#include "tilegen/native/load/window_rows.cuh"
#include "tilegen/native/split_k/gradient_tile.cuh"

namespace tilegen::native {

template <class Spec>
class SplitKProducer {
  using Plan = SplitKPlan<Spec>;
  static constexpr int kBytes = Plan::kBytes, kConsumerWarps = 4 * Plan::kConsumers;

 public:
  struct alignas(16) Note {
    int pixels, is_last, lines;
    Shared table;
    Skew skew;
    int unused[2];
  };

  TILEGEN_DEVICE SplitKProducer(const Convolution<Spec>& conv, const Plan& plan, const SplitKParts<Spec>& parts)
      : conv_(conv), plan_(plan), parts_(parts), loader_(conv, plan.window, conv.arguments.b) {}

  TILEGEN_DEVICE bool settles() const {
    return settles_patch() || Spec::kInput == TILEGEN_TF32 || plan_.lands_turned() || Spec::kShifts;
  }

  // Where in a stage the pixels' places count from.
  TILEGEN_DEVICE Shared origin() const { return plan_.has_patch ? loader_.origin(plan_.input) : plan_.input; }

  // The consumers' first task. A table serves every tile of a strip's width. The first stage keeps that of most
  // strips, and the second that of the last.
  TILEGEN_DEVICE void stage_tables() const {
    const Strips strips(size().w, window());
#pragma unroll 1
    for (int i = 0; i < 2; ++i) {
      const int width = i == 0 ? strips.width : strips.last_width;
      const Tile tile = {0, 0, 0, 0, plan_.rows, width, Divisor(width)};
#pragma unroll 1
      for (int entry = thread_index(); entry < plan_.table_entries(); entry += 32 * kConsumerWarps) {
        store_shared<2>(plan_.table + i * Plan::kStageBytes + 2 * entry, {place_at(entry, tile)});
      }
    }
    if (thread_index() < Plan::kStages) {
      store_shared<4>(thread_index() * Plan::kStageBytes + plan_.ones, {pack<Spec::kInput>(1, 1)});
    }
    sync_warps<kConsumerWarps>();
  }

  // The producer's task.
  TILEGEN_DEVICE void load(Pipeline& pipeline, int part, int share) const {
    // This adds 0, but nvcc 13.0 spills far less if it cannot tell that all lanes walk the same tiles.
    share += anew(thread_index()) >> 10;
    TileWalk tiles(images_abreast() ? 1 : conv_.problem.n, size(), window(), plan_.rows, share, parts_.jobs.shares());
    const int first_slot = parts_.first_slot(part), first_channel = parts_.first_channel(part);
    // An earlier job may have added up its sums where the pipeline is.
    fence_proxy_async();
    pipeline.produce(tiles, [&](const Stage& stage, const Tile& tile) {
      Skew skew = {kNoSkew, 0};
      if (tile.height) {
        griddepcontrol_wait();
        request_input(stage, tile, first_slot);
        skew = request_gradient(stage.buffer, tile, first_channel);
        cp_async_mbarrier_arrive(stage.full());
      }
      if (thread_index() % kWarpgroupThreads == kWarpgroupThreads - 1) {
        const Shared table = plan_.table + (tile.x + tile.width == size().w) * Plan::kStageBytes;
        stage.write(Note{tile.pixels(), tiles.done(), loader_.lines(tile), table, skew});
      }
    });
  }

  // The consumer warps call this.
  TILEGEN_DEVICE void settle(Shared stage, const Note& note) const {
    if (settles_patch()) loader_.template settle<kConsumerWarps>(stage + plan_.input, note.lines);
    GradientSettler<Spec>::settle(plan_, stage, note.pixels, note.skew);
  }

 private:
  TILEGEN_DEVICE bool settles_patch() const { return plan_.has_patch && loader_.settles(); }

  // Images of one output pixel would each be a tile. Without a patch they can stand side by side, as one row.
  TILEGEN_DEVICE bool images_abreast() const { return !plan_.has_patch && conv_.output.n == conv_.problem.k; }

  TILEGEN_DEVICE Size size() const { return images_abreast() ? Size{1, 1, conv_.problem.n} : conv_.output.size; }

  TILEGEN_DEVICE Window window() const {
    Window window = plan_.window;
    if (images_abreast()) window.width *= plan_.rows;
    return window;
  }

  TILEGEN_DEVICE void request_input(const Stage& stage, const Tile& tile, int first_slot) const {
    const Shared input = stage.buffer + plan_.input;
    if (plan_.has_patch) return loader_.request(input, tile, stage.full(), plan_.first_row(first_slot));
    const int taps = lesser<int>(conv_.geometry.taps() - first_slot, Plan::kPartSlots);
    copy_window_rows(conv_, conv_.arguments.b, tile, images_abreast(), first_slot, taps, input, Plan::kRowPitch);
  }

  TILEGEN_DEVICE Skew request_gradient(Shared panels, const Tile& tile, int first_channel) const {
    Volume dy = conv_.output;
    if (images_abreast()) dy.w = dy.n;
    const char* corner = static_cast<const char*>(conv_.arguments.a) +
                         (dy.offset(tile.n, tile.z, tile.y, tile.x) + first_channel * dy.c) * kBytes;
    const GradientTile<Spec> gradient(plan_, dy, corner, tile, lesser(conv_.problem.k - first_channel, Spec::kColumns));
    if (Spec::kShifts && !images_abreast() && gradient.can_skew(conv_.arguments.a, dy.extent(conv_.problem.n) * kBytes))
      return gradient.request_skewed(panels);
    gradient.request(panels);
    return {kNoSkew, 0};
  }

  // Pixels past the tile's end repeat the last.
  TILEGEN_DEVICE uint32_t place_at(uint32_t entry, const Tile& tile) const {
    const uint32_t pixel = lesser<int>(plan_.pixel_at(entry), tile.pixels() - 1), y = tile.by_width.quotient(pixel);
    return y * plan_.row_step(tile.width) + (pixel - y * tile.width) * plan_.column_step();
  }

  const Convolution<Spec>& conv_;
  const Plan& plan_;
  const SplitKParts<Spec>& parts_;
  const PatchLoader<Spec> loader_;
};

}  // namespace tilegen::native
