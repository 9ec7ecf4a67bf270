// Fills the stages of the filter-gradient kernel, which plan.cuh lays out.
#pragma once

#include "tilegen/native/load/patch.cuh"
#include "tilegen/native/load/window_rows.cuh"
#include "tilegen/native/split_k/gradient_tile.cuh"

namespace tilegen::native {

template <class Spec>
class SplitKProducer {
  using Plan = SplitKPlan<Spec>;
  static constexpr int kBytes = Plan::kBytes, kConsumerWarps = Plan::kConsumerWarps;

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
    const Strips strips(size().w, plan_.window);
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
      const uint32_t ones = pack<Spec::kInput>(1, 1);
      store_shared<8>(thread_index() * Plan::kStageBytes + plan_.ones, {ones, ones});
    }
    sync_warps<kConsumerWarps>();
  }

  // The producer's task.
  TILEGEN_DEVICE void load(Pipeline& pipeline, int part, int share) const {
    // This adds 0, but nvcc 13.0 spills far less if it cannot tell that all lanes walk the same tiles.
    share += anew(thread_index()) >> 10;
    TileWalk tiles(joins_images() ? 1 : conv_.problem.n, size(), plan_.window, plan_.rows, share, parts_.jobs.shares());
    const int first_slot = parts_.first_slot(part), first_channel = parts_.first_channel(part);
    // An earlier job may have added up its sums where the pipeline is.
    fence_proxy_async();
    pipeline.produce(tiles, [&](const Stage& stage, Tile tile) {
      const PixelRows windows(windows_in(conv_, conv_.arguments.b), stage.buffer + plan_.windows);
      Skew skew = {kNoSkew, 0};
      if (tile.height) {
        if (!plan_.has_patch) tile = describe_run(tile, windows);
        griddepcontrol_wait();
        request_input(stage, tile, windows, first_slot);
        skew = request_gradient(stage.buffer, tile, windows, first_channel);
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

  TILEGEN_DEVICE uint64_t image_pixels() const {
    const Size size = conv_.output.size;
    return uint64_t(size.d) * size.h * size.w;
  }

  // Runs go on into the next image, unless planes are to be shifted and are large enough for that.
  TILEGEN_DEVICE bool joins_images() const { return !plan_.has_patch && !(Spec::kShifts && image_pixels() >= 128); }
  TILEGEN_DEVICE uint64_t joined_pixels() const { return image_pixels() * (joins_images() ? conv_.problem.n : 1); }

  // The walk takes runs of pixels for rows.
  TILEGEN_DEVICE Size size() const {
    const int run = plan_.window.width;
    return plan_.has_patch ? conv_.output.size : Size{1, int((joined_pixels() + run - 1) / run), run};
  }

  // Fills in the table of such a row's windows, and returns it as a tile that starts at its first pixel.
  TILEGEN_DEVICE Tile describe_run(const Tile& row, const PixelRows& windows) const {
    const uint64_t done = uint64_t(row.y) * row.width, first = row.n * image_pixels() + done;
    const int pixels = lesser<uint64_t>(joined_pixels() - done, row.width), mine = thread_index() % kWarpgroupThreads;
    if (mine < pixels) windows.stage(mine, first + mine, first + pixels, conv_.output.size);
    sync_warpgroup(Plan::kConsumers);
    const Place place = windows[0];
    return {place.n, place.z, place.y, place.x, 1, pixels, row.by_width};
  }

  TILEGEN_DEVICE void request_input(const Stage& stage, const Tile& tile, const PixelRows& windows,
                                    int first_slot) const {
    const Shared input = stage.buffer + plan_.input;
    if (plan_.has_patch) return loader_.request(input, tile, stage.full(), {0, 0, plan_.first_row(first_slot), 0});
    const int taps = lesser<int>(conv_.geometry.taps() - first_slot, Plan::kPartSlots);
    copy_window_rows(conv_, conv_.arguments.b, windows, tile.width, first_slot, taps, input, Plan::kRowPitch);
  }

  TILEGEN_DEVICE Skew request_gradient(Shared panels, const Tile& tile, const PixelRows& windows,
                                       int first_channel) const {
    const GradientTile<Spec> gradient(conv_, plan_, tile, windows, first_channel);
    if (Spec::kShifts && gradient.can_skew()) return gradient.request_skewed(panels);
    gradient.request(panels);
    return {kNoSkew, 0};
  }

  // Pixels past the tile's end repeat the last.
  TILEGEN_DEVICE uint32_t place_at(uint32_t entry, const Tile& tile) const {
    const uint32_t pixel = lesser<int>(plan_.pixel_at(entry), tile.pixels() - 1), y = tile.by_width.quotient(pixel);
    return plan_.place_of(y, pixel - y * tile.width);
  }

  const Convolution<Spec>& conv_;
  const Plan& plan_;
  const SplitKParts<Spec>& parts_;
  const PatchLoader<Spec> loader_;
};

}  // namespace tilegen::native
