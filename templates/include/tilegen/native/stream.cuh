// Matrix products with both operands streamed through shared memory. Their rows are pixels, and B is a filter.
//
// The block's last team goes through its jobs ahead of the others. It describes each job in one ring, and copies its
// panels into another. Each working team multiplies 64 rows and writes them, while the next job's panels arrive.
// What asynchronous copies cannot move, the workers fetch through their registers.
#pragma once

#include "tilegen/native/stream_plan.cuh"

namespace tilegen::native {

// The size of the products, whose rows are the pixels of so many images.
struct StreamShape {
  int images;
  Size image;
  int columns;
  uint64_t products;

  TILEGEN_DEVICE uint64_t pixels() const { return uint64_t(images) * image.d * image.h * image.w; }
};

// A job with its tables.
struct DescribedJob : StreamJob {
  PixelRows pixels;
  Shared column_table;
};

// `Work` says what is multiplied: its `shape()` and `pixel_source()`, whether the loading team `copies_pixels()` and
// `copies_filter()`, and whether it `wants_lines()`. Its `Tile` is one job. That has so many inner `elements()`, and
// can `copy_` or `fetch_` a panel of either operand, `stage_column` in the job's table, and `write` the sums.
template <class Spec, class Work>
class Stream {
  using Plan = StreamPlan<Spec, Work>;
  using Sums = typename Work::Sums;
  using Tile = typename Work::Tile;
  static constexpr int kColumns = Plan::kColumns, kWorkers = 4 * Plan::kTeams;
  static constexpr bool kRounds = Work::kOperand == TILEGEN_TF32;

 public:
  TILEGEN_DEVICE explicit Stream(const Work& work)
      : work_(work),
        jobs_(Plan::kJobHeads, Plan::kTables, Plan::kTableBytes, Plan::kJobs, kWorkers),
        stages_(Plan::kPanelHeads, 0, has_lines() ? Plan::kFilterBytes : Plan::kStageBytes,
                has_lines() ? Plan::kLineStages : Plan::kStages, kWorkers),
        team_(warp_index() / 4) {}

  TILEGEN_DEVICE void run() {
    if (team_ == Plan::kLoader) {
      if constexpr (Plan::kTradesRegisters) shrink_registers<Plan::kLoaderRegisters>();
      load();
      finish_copies();
    } else if (team_ < Plan::kTeams) {
      if constexpr (Plan::kTradesRegisters) grow_registers<Plan::kWorkerRegisters>();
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
    for (int row = thread_index() % kTeamThreads; row < job.rows; row += kTeamThreads) {
      rows.stage(row, job.first_row + row, shape.pixels(), shape.image);
    }
    if (thread_index() % kTeamThreads == 0) slot.write(job);
  }

  TILEGEN_DEVICE DescribedJob await_job(const Stage& slot) const {
    slot.acquire(false);
    StreamJob job = slot.read<StreamJob>();
    job.rows = uniform(job.rows);
    job.columns = Sums::kCanNarrow ? uniform(job.columns) : kColumns;
    return {job, {work_.pixel_source(), slot.buffer}, slot.buffer + Plan::kRowTableBytes};
  }

  TILEGEN_DEVICE void load() {
    const StreamShape shape = work_.shape();
    const StreamJobs<Plan::kTeams, kColumns, Sums::kCanNarrow> mine(shape.pixels(), shape.columns, shape.products);
#pragma unroll 1
    for (uint32_t serial = 0;; ++serial) {
      const Stage slot = jobs_.next();
      await_signal(slot.released(), slot.parity ^ 1);
      describe(mine[serial], slot);
      arrive(slot.landed());
      const DescribedJob job = await_job(slot);
      if (job.rows == 0) return;
      request_panels(job, serial);
    }
  }

  TILEGEN_DEVICE void request_panels(const DescribedJob& job, uint32_t serial) {
    const Tile tile(work_, job);
    const auto request_with = [&](auto request_pixels) {
      Panels panels = {tile.elements()};
      await_previous_kernel();
      stages_.load(panels, [&](const Stage& stage, int first) {
        request_pixels(stage, first);
        if (work_.copies_filter()) tile.copy_filter(Plan::filter_in(stage), first);
        hold_for_copies(stage.landed());
      });
    };
    if (!has_lines()) {
      request_with([&](const Stage& stage, int first) {
        if (work_.copies_pixels()) tile.template copy_pixels<Plan::kRows>(Plan::pixels_in(stage), first);
      });
    } else if constexpr (Plan::kHasLines) {
      const auto lines = tile.template line_loader<Plan::kRows, Plan::kLineStages>(Plan::kLines, serial);
      request_with(
          [&](const Stage& stage, int first) { lines.request(Plan::line_table_of(stage), first, stage.landed()); });
    }
  }

  TILEGEN_DEVICE void serve() {
    await_previous_kernel();
#pragma unroll 1
    for (;;) {
      const Stage slot = jobs_.next();
      const DescribedJob job = await_job(slot);
      if (job.rows == 0) return;
      const Tile tile(work_, job);
      if (thread_index() < job.columns) tile.stage_column();
      arrive(slot.settled());
      Sums product;
      multiply(product, job, tile);
      slot.acquire(true);
      if (has_rows(job)) tile.write(product);
      slot.release();
    }
  }

  TILEGEN_DEVICE bool has_rows(const StreamJob& job) const { return team_ * kTeamRows < job.rows; }

  // Each case has a loop of its own, since a branch around a team's product would serialise it.
  TILEGEN_DEVICE void multiply(Sums& product, const DescribedJob& job, const Tile& tile) {
    const auto acquire = [](const Stage& stage, int) { stage.acquire(kRounds); };
    const auto multiply_panels = [&](auto columns, auto make_ready) {
      each_panel<Sums::kInPlace>(product, job, tile, [&](const Stage& stage, int first) {
        make_ready(stage, first);
        const Shared mine = Plan::pixels_in(stage) + team_ * kTeamRows * kPanelBytes;
        product.template start<kPanelSteps, columns.value>(mine, Plan::filter_in(stage));
      });
    };
    if (!has_rows(job) && work_.copies_filter()) {
      each_panel<false>(product, job, tile, acquire);
    } else if (has_lines()) {
      if constexpr (Plan::kHasLines) {
        each_panel<false>(product, job, tile, [&, gather = tile.gather()](const Stage& stage, int first) {
          typename Sums::Fragment fragments[kPanelSteps];
          acquire(stage, first);
          gather.load(fragments, Plan::line_table_of(stage), first);
          product.start_gathered(fragments, Plan::filter_in(stage));
        });
      }
    } else if (!Sums::kInPlace || !work_.copies_pixels() || !work_.copies_filter()) {
      multiply_panels(Constant<kColumns>{}, [&](const Stage& stage, int first) { fetch(job, tile, stage, first); });
    } else if (job.columns < kColumns) {
      multiply_panels(Constant<lesser(kColumns, kSquareColumns)>{}, acquire);
    } else {
      multiply_panels(Constant<kColumns>{}, acquire);
    }
  }

  // Calls `start(stage, first)` for each panel. If products `Overlap`, each starts before the last one is awaited.
  template <bool Overlap, class Start>
  TILEGEN_DEVICE void each_panel(Sums& product, const StreamJob& job, const Tile& tile, Start start) {
    Panels panels = {tile.elements()};
    Ring ahead = stages_;
    if constexpr (kRounds) round_filter(ahead.next(), job);
    Stage last = {};
#pragma unroll 1
    do {
      const int first = panels.next();
      const Stage stage = stages_.next();
      start(stage, first);
      if (kRounds && !panels.done()) round_filter(ahead.next(), job);
      if constexpr (Overlap) {
        product.finish_earlier();
        if (first > 0) last.release();
        last = stage;
      } else {
        product.finish();
        stage.release();
      }
    } while (!panels.done());
    if constexpr (Overlap) product.finish(), last.release();
  }

  // Acquires a stage, and fills in what the loading team has left out. A team's rows are its own; the filter is shared.
  TILEGEN_DEVICE void fetch(const StreamJob& job, const Tile& tile, const Stage& stage, int first) const {
    const int mine = team_ * kTeamRows;
    if (!work_.copies_pixels() && has_rows(job))
      tile.template fetch_pixels<Plan::kRows>(Plan::pixels_in(stage), mine, first);
    stage.acquire(kRounds);
    if (!work_.copies_filter()) {
#pragma unroll 1
      for (int batch = mine; batch < job.columns; batch += Plan::kRows)
        tile.fetch_filter(Plan::filter_in(stage), batch, first);
      publish_to_engines();
      sync_warps<kWorkers>();
    } else if (!work_.copies_pixels()) {
      publish_to_engines();
      sync_team(team_);
    }
  }

  // Each warp rounds its share of a panel to tf32, while the one before is multiplied.
  static TILEGEN_DEVICE void round_filter(const Stage& stage, const StreamJob& job) {
    stage.acquire(false);
    round_panels<32 * kWorkers>(Plan::filter_in(stage), job.columns * kPanelBytes);
    publish_to_engines();
    arrive(stage.settled());
  }

  const Work& work_;
  Ring jobs_, stages_;
  const int team_;
};

}  // namespace tilegen::native
