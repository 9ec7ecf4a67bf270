// GEMMs with both operands streamed through shared memory. Their rows are pixels, and B is a filter.
//
//              +--> pipeline of jobs:   a table of each tile's rows and columns ----------------+
//   producer --+                                                                                v
//              +--> pipeline of panels: [ filter | pixels ] --MMA, 64 rows a consumer--> accumulator --> result
//
// The producer is the block's last warpgroup, and runs on into the next job while the consumers write the last.
// What asynchronous copies cannot move, the consumers fetch through their registers.
#pragma once

#include "tilegen/native/streamed/plan.cuh"

namespace tilegen::native {

// The size of the GEMMs, whose rows are the pixels of so many images.
struct StreamShape {
  int images;
  Size image;
  int columns;
  uint64_t gemms;

  TILEGEN_DEVICE uint64_t pixels() const { return uint64_t(images) * image.d * image.h * image.w; }
};

// A job with its tables.
struct DescribedJob : StreamJob {
  PixelRows pixels;
  Shared column_table;
};

// `Work` says what is multiplied: its `shape()` and `pixel_source()`, whether the producer `copies_pixels()` and
// `copies_filter()`, and whether it `wants_lines()`. Its `Tile` is one job. That has so many inner `elements()`, and
// can `copy_` or `fetch_` a panel of either operand, `stage_column` in the job's table, and `write` the sums.
template <class Spec, class Work>
class Stream {
  using Plan = StreamPlan<Spec, Work>;
  using Accumulator = typename Work::Accumulator;
  using Tile = typename Work::Tile;
  static constexpr int kColumns = Plan::kColumns, kConsumerWarps = 4 * Plan::kConsumers;
  static constexpr bool kRounds = Work::kOperand == TILEGEN_TF32;

 public:
  TILEGEN_DEVICE explicit Stream(const Work& work)
      : work_(work),
        jobs_(Plan::kJobHeads, Plan::kTables, Plan::kTableBytes, Plan::kJobs, kConsumerWarps),
        stages_(Plan::kPanelHeads, 0, has_lines() ? Plan::kFilterBytes : Plan::kStageBytes,
                has_lines() ? Plan::kLineStages : Plan::kStages, kConsumerWarps),
        warpgroup_(warp_index() / 4) {}

  TILEGEN_DEVICE void run() {
    if (warpgroup_ == Plan::kProducer) {
      if constexpr (Plan::kTradesRegisters) setmaxnreg_dec<Plan::kProducerRegisters>();
      load();
      cp_async_wait_all();
    } else if (warpgroup_ < Plan::kConsumers) {
      if constexpr (Plan::kTradesRegisters) setmaxnreg_inc<Plan::kConsumerRegisters>();
      serve();
    }
  }

 private:
  // The first elements of a tile's panels. There is at least one.
  struct Panels {
    static constexpr int kElements = kPanelBytes / bytes_of(Work::kOperand);
    int elements;
    uint32_t first = 0;

    TILEGEN_DEVICE bool done() const { return first >= elements; }
    TILEGEN_DEVICE int next() { return (first += kElements) - kElements; }
  };

  TILEGEN_DEVICE bool has_lines() const {
    if constexpr (Plan::kHasLines) return work_.wants_lines();
    return false;
  }

  TILEGEN_DEVICE void describe(const StreamJob& job, const Stage& slot) const {
    const StreamShape shape = work_.shape();
    const PixelRows rows(work_.pixel_source(), slot.buffer);
#pragma unroll 1
    for (int row = thread_index() % kWarpgroupThreads; row < job.rows; row += kWarpgroupThreads) {
      rows.stage(row, job.first_row + row, shape.pixels(), shape.image);
    }
    if (thread_index() % kWarpgroupThreads == 0) slot.write(job);
  }

  TILEGEN_DEVICE DescribedJob await_job(const Stage& slot) const {
    slot.acquire(false);
    StreamJob job = slot.read<StreamJob>();
    job.rows = uniform(job.rows);
    job.columns = Accumulator::kCanNarrow ? uniform(job.columns) : kColumns;
    return {job, {work_.pixel_source(), slot.buffer}, slot.buffer + Plan::kRowTableBytes};
  }

  TILEGEN_DEVICE void load() {
    const StreamShape shape = work_.shape();
    const StreamJobs<Plan::kConsumers, kColumns, Accumulator::kCanNarrow> mine(shape.pixels(), shape.columns,
                                                                               shape.gemms);
#pragma unroll 1
    for (uint32_t serial = 0;; ++serial) {
      const Stage slot = jobs_.next();
      mbarrier_wait(slot.empty(), slot.parity ^ 1);
      describe(mine[serial], slot);
      mbarrier_arrive(slot.full());
      const DescribedJob job = await_job(slot);
      if (job.rows == 0) return;
      request_panels(job, serial);
    }
  }

  TILEGEN_DEVICE void request_panels(const DescribedJob& job, uint32_t serial) {
    const Tile tile(work_, job);
    const auto request_with = [&](auto request_pixels) {
      Panels panels = {tile.elements()};
      griddepcontrol_wait();
      stages_.produce(panels, [&](const Stage& stage, int first) {
        request_pixels(stage, first);
        if (work_.copies_filter()) tile.copy_filter(Plan::filter_in(stage), first);
        cp_async_mbarrier_arrive(stage.full());
      });
    };
    if (!has_lines()) {
      request_with([&](const Stage& stage, int first) {
        if (work_.copies_pixels()) tile.template copy_pixels<Plan::kRows>(Plan::pixels_in(stage), first);
      });
    } else if constexpr (Plan::kHasLines) {
      const auto lines = tile.template line_loader<Plan::kRows, Plan::kLineStages>(Plan::kLines, serial);
      request_with(
          [&](const Stage& stage, int first) { lines.request(Plan::line_table_of(stage), first, stage.full()); });
    }
  }

  TILEGEN_DEVICE void serve() {
    griddepcontrol_wait();
#pragma unroll 1
    for (;;) {
      const Stage slot = jobs_.next();
      const DescribedJob job = await_job(slot);
      if (job.rows == 0) return;
      const Tile tile(work_, job);
      if (thread_index() < job.columns) tile.stage_column();
      mbarrier_arrive(slot.settled());
      Accumulator accumulator;
      multiply(accumulator, job, tile);
      slot.acquire(true);
      if (has_rows(job)) tile.write(accumulator);
      slot.release();
    }
  }

  TILEGEN_DEVICE bool has_rows(const StreamJob& job) const { return warpgroup_ * kWarpgroupRows < job.rows; }

  // Each case has a loop of its own, since a branch around a warpgroup's MMA would serialise it.
  TILEGEN_DEVICE void multiply(Accumulator& accumulator, const DescribedJob& job, const Tile& tile) {
    const auto acquire = [](const Stage& stage, int) {
      stage.acquire(kRounds);
      // wgmma reads through the async proxy, and cp.async wrote through the generic one.
      if constexpr (Accumulator::kInPlace) fence_proxy_async();
    };
    const auto multiply_panels = [&](auto columns, auto make_ready) {
      each_panel<Accumulator::kInPlace>(accumulator, job, tile, [&](const Stage& stage, int first) {
        make_ready(stage, first);
        const Shared mine = Plan::pixels_in(stage) + warpgroup_ * kWarpgroupRows * kPanelBytes;
        accumulator.template start<kPanelSteps, columns.value>(mine, Plan::filter_in(stage));
      });
    };
    if (!has_rows(job) && work_.copies_filter()) {
      each_panel<false>(accumulator, job, tile, acquire);
    } else if (has_lines()) {
      if constexpr (Plan::kHasLines) {
        each_panel<false>(accumulator, job, tile, [&, gather = tile.gather()](const Stage& stage, int first) {
          const auto multiply_steps = [&](auto steps, bool is_partial) {
            typename Accumulator::Fragment fragments[steps.value];
            gather.load(fragments, Plan::line_table_of(stage), is_partial);
            if constexpr (Accumulator::kInPlace) fence_proxy_async();
            accumulator.start_gathered(fragments, Plan::filter_in(stage));
            if constexpr (Accumulator::kInPlace) accumulator.finish();
          };
          stage.acquire(kRounds);
          if (Accumulator::kInPlace && gather.is_partial(first)) {
            multiply_steps(Constant<decltype(gather)::kLastSteps>{}, true);
          } else {
            multiply_steps(Constant<kPanelSteps>{}, gather.is_partial(first));
          }
        });
      }
    } else if (!Accumulator::kInPlace || !work_.copies_pixels() || !work_.copies_filter()) {
      multiply_panels(Constant<kColumns>{}, [&](const Stage& stage, int first) { fetch(job, tile, stage, first); });
    } else if (job.columns < kColumns) {
      multiply_panels(Constant<lesser(kColumns, kSquareColumns)>{}, acquire);
    } else {
      multiply_panels(Constant<kColumns>{}, acquire);
    }
  }

  // Calls `start(stage, first)` for each panel. If MMAs `Overlap`, each starts before the last one is awaited.
  template <bool Overlap, class Start>
  TILEGEN_DEVICE void each_panel(Accumulator& accumulator, const StreamJob& job, const Tile& tile, Start start) {
    Panels panels = {tile.elements()};
    Pipeline ahead = stages_;
    if constexpr (kRounds) round_filter(ahead.next(), job);
    Stage last = {};
#pragma unroll 1
    do {
      const int first = panels.next();
      const Stage stage = stages_.next();
      start(stage, first);
      if (kRounds && !panels.done()) round_filter(ahead.next(), job);
      if constexpr (Overlap) {
        accumulator.finish_earlier();
        if (first > 0) last.release();
        last = stage;
      } else {
        accumulator.finish();
        stage.release();
      }
    } while (!panels.done());
    if constexpr (Overlap) accumulator.finish(), last.release();
  }

  // Acquires a stage, and fills in what the producer has left out. A warpgroup's rows are its own; the filter is
  // shared.
  TILEGEN_DEVICE void fetch(const StreamJob& job, const Tile& tile, const Stage& stage, int first) const {
    const int mine = warpgroup_ * kWarpgroupRows;
    if (!work_.copies_pixels() && has_rows(job))
      tile.template fetch_pixels<Plan::kRows>(Plan::pixels_in(stage), mine, first);
    stage.acquire(kRounds);
    if (!work_.copies_filter()) {
#pragma unroll 1
      for (int batch = mine; batch < job.columns; batch += Plan::kRows)
        tile.fetch_filter(Plan::filter_in(stage), batch, first);
      fence_proxy_async();
      sync_warps<kConsumerWarps>();
    } else if (!work_.copies_pixels()) {
      fence_proxy_async();
      sync_warpgroup(warpgroup_);
    }
  }

  // Each warp rounds its share of a panel to tf32, while the one before is multiplied.
  static TILEGEN_DEVICE void round_filter(const Stage& stage, const StreamJob& job) {
    stage.acquire(false);
    round_panels<32 * kConsumerWarps>(Plan::filter_in(stage), job.columns * kPanelBytes);
    fence_proxy_async();
    mbarrier_arrive(stage.settled());
  }

  const Work& work_;
  Pipeline jobs_, stages_;
  const int warpgroup_;
};

}  // namespace tilegen::native
