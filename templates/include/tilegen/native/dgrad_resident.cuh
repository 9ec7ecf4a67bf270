// The input's gradient for a filter that stays in shared memory, by marching down dy.
//
// A team multiplies each row of dy once for each lag across, shifted by that many columns, and by the weights of all
// the lags down at once. After each row the sums move on by one row of cells, and the finished ones are written.
#pragma once

#include "tilegen/native/dgrad_filter.cuh"
#include "tilegen/native/dgrad_loader.cuh"

namespace tilegen::native {

template <class Spec>
class ResidentDgrad {
  using Plan = MarchPlan<Spec>;
  using Loader = MarchLoader<Spec>;
  using Writer = MarchWriter<Spec>;
  using Sums = typename Writer::Sums;
  static constexpr int kWorkers = Plan::kWorkers, kMine = Writer::kMine;

  // Teams that kept in step would leave the tensor cores idle while both write. So the first goes ahead.
  static constexpr bool kTrails = Sums::kInPlace && Plan::kTeams > 1;

 public:
  TILEGEN_DEVICE explicit ResidentDgrad(const Plan& plan) : plan_(plan), cells_(plan.cells), conv_(plan.conv) {}

  TILEGEN_DEVICE void run() const {
    prefetch_filter(conv_);
    if (thread_index() == 0) create_signal(Plan::kStaged, 1);
    if (thread_index() < Plan::kMostStages) create_signal(begun({thread_index() * kStageHeadBytes}), kTeamThreads);
    Ring ring = Loader::ring_for(plan_);
    const int warp = warp_index();
    if (warp >= kWorkers + 4) return;
    if (warp >= kWorkers) return Loader(plan_, ring).run(warp - kWorkers);
    bool is_first = true;
    plan_.each_job([&](const MarchJob& job) {
      if (plan_.parts() > 1) sync_warps<kWorkers>();
      stage_filter(plan_, job);
      if (const int i = thread_index(); i < Plan::kPart) {
        const int channel = Writer::value_of(plan_, job.part, i / kMine, i % kMine).c;
        store_shared(Plan::kFactors + 8 * i, factors_of(conv_, channel));
      }
      publish_to_engines();
      sync_warps<kWorkers>();
      if (is_first && thread_index() == 0) arrive(Plan::kStaged);
      is_first = false;
      plan_.each_march(job, [&](const March& march) { work(ring, job, march, warp); });
    });
  }

 private:
  // A signal that the first team has begun a stage. It takes the place of the note.
  static TILEGEN_DEVICE Shared begun(const Stage& stage) { return stage.head; }

  TILEGEN_DEVICE void work(Ring& ring, const MarchJob& job, const March& march, int warp) const {
    Writer writer(plan_, job.part, march, warp);
    // Worked out afresh, or ptxas 13.0 keeps the ring out of uniform registers.
    const int team = uniform(thread_index() / kTeamThreads);
    Sums product;
#pragma unroll 1
    for (int left = march.reads; left > 0; --left) {
      multiply(product, ring, team);
      if (left <= march.writes) writer.write_row(product);
#pragma unroll
      for (int i = 0; i < Plan::kLagsDown * kMine; ++i)
        product.move_column(i, i / kMine + 1 < Plan::kLagsDown ? i + kMine : -1);
    }
  }

  // Each stage's product is started before the last one's is awaited, so that the tensor cores never idle.
  TILEGEN_DEVICE void multiply(Sums& product, Ring& ring, int team) const {
    Shared filter = Plan::kPanels;
    Stage last = {};
#pragma unroll 1
    do {
      const Stage stage = ring.next();
      await_signal(kTrails && team > 0 ? begun(stage) : stage.settled(), stage.parity);
      product.template start<Plan::kSliceSteps>(stage.buffer + team * 64 * kPanelBytes, filter, cells_.w.lags(),
                                                team * 64);
      if (kTrails && team == 0) arrive(begun(stage));
      product.finish_earlier();
      if (filter != Plan::kPanels) last.release();
      last = stage;
    } while ((filter += plan_.slice_filter_bytes) < plan_.buffers);
    product.finish();
    last.release();
  }

  const Plan& plan_;
  const Cells& cells_;
  const Convolution<Spec>& conv_;
};

}  // namespace tilegen::native
