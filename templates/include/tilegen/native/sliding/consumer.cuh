// The input's gradient for a filter that stays in shared memory, as a window that slides down dy.
//
//   a row of dy --producer--> pipeline --A, shifted a column for each lag across--+
//                                                                                 +--MMA--> accumulator
//   filter --consumers, once--> B, with the lags down side by side ---------------+
//
//   accumulator:  [ finished row of cells | next row | ... | newest row ]  <-- moves left after each row of dy
//                           |
//                           +--> the gradient
#pragma once

#include "tilegen/native/sliding/filter.cuh"
#include "tilegen/native/sliding/producer.cuh"

namespace tilegen::native {

template <class Spec>
class SlidingDgrad {
  using Plan = SlidingPlan<Spec>;
  using Loader = SlidingProducer<Spec>;
  using Writer = SlidingWriter<Spec>;
  using Accumulator = typename Writer::Accumulator;
  static constexpr int kConsumerWarps = Plan::kConsumerWarps, kMine = Writer::kMine;

  // Warpgroups that kept in step would leave the tensor cores idle while both write. So the first goes ahead.
  static constexpr bool kTrails = Accumulator::kInPlace && Plan::kConsumers > 1;

 public:
  TILEGEN_DEVICE explicit SlidingDgrad(const Plan& plan) : plan_(plan), cells_(plan.cells), conv_(plan.conv) {}

  TILEGEN_DEVICE void run() const {
    prefetch_filter(conv_);
    if (thread_index() == 0) mbarrier_init(Plan::kStaged, 1);
    if (thread_index() < Plan::kMostStages) mbarrier_init(begun({thread_index() * kStageHeadBytes}), kWarpgroupThreads);
    Pipeline pipeline = Loader::pipeline_for(plan_);
    const int warp = warp_index();
    if (warp >= kConsumerWarps + 4) return;
    if (warp >= kConsumerWarps) return Loader(plan_, pipeline).run(warp - kConsumerWarps);
    bool is_first = true;
    plan_.each_job([&](const SlidingJob& job) {
      if (plan_.parts() > 1) sync_warps<kConsumerWarps>();
      stage_filter(plan_, job);
      if (const int i = thread_index(); i < Plan::kPart) {
        const int channel = Writer::value_of(plan_, job.part, i / kMine, i % kMine).c;
        Epilogue<Spec>(conv_.problem, conv_.arguments).factors(channel).store(Plan::kFactors + 8 * i);
      }
      fence_proxy_async();
      sync_warps<kConsumerWarps>();
      if (is_first && thread_index() == 0) mbarrier_arrive(Plan::kStaged);
      is_first = false;
      plan_.each_slide(job, [&](const Slide& slide) { work(pipeline, job, slide, warp); });
    });
  }

 private:
  // An mbarrier that the first warpgroup has begun a stage. It takes the place of the note.
  static TILEGEN_DEVICE Shared begun(const Stage& stage) { return stage.head; }

  TILEGEN_DEVICE void work(Pipeline& pipeline, const SlidingJob& job, const Slide& slide, int warp) const {
    Writer writer(plan_, job.part, slide, warp);
    // Worked out afresh, or ptxas 13.0 keeps the pipeline out of uniform registers.
    const int warpgroup = uniform(thread_index() / kWarpgroupThreads);
    Accumulator accumulator;
#pragma unroll 1
    for (int left = slide.reads; left > 0; --left) {
      multiply(accumulator, pipeline, warpgroup);
      if (left <= slide.writes) writer.write_row(accumulator);
      accumulator.template shift_columns<Plan::kLagsDown * Plan::kLagColumns, Plan::kLagColumns>();
    }
  }

  // Each stage's MMA is started before the last one's is awaited, so that the tensor cores never idle.
  TILEGEN_DEVICE void multiply(Accumulator& accumulator, Pipeline& pipeline, int warpgroup) const {
    // Only a plain constant gets the loop over lags unrolled.
    constexpr int kLags = Plan::kCells.w.lags(), kLagStep = Plan::kCells.w.lag_step();
    const int lags = Spec::kFixed ? kLags : cells_.w.lags(), lag_step = Spec::kFixed ? kLagStep : cells_.w.lag_step();
    Shared filter = Plan::kPanels;
    Stage last = {};
#pragma unroll 1
    do {
      const Stage stage = pipeline.next();
      // Worked out before the wait, so that nothing stands between that and the MMA.
      const Shared a = uniform(stage.buffer + warpgroup * 64 * kPanelBytes);
      mbarrier_wait(kTrails && warpgroup > 0 ? begun(stage) : stage.settled(), stage.parity);
      accumulator.template start<Plan::kSliceSteps>(a, filter, lags, lag_step, warpgroup * 64);
      if (kTrails && warpgroup == 0) mbarrier_arrive(begun(stage));
      accumulator.finish_earlier();
      if (filter != Plan::kPanels) last.release();
      last = stage;
    } while ((filter += plan_.slice_filter_bytes) < plan_.buffers);
    accumulator.finish();
    last.release();
  }

  const Plan& plan_;
  const Cells& cells_;
  const Convolution<Spec>& conv_;
};

}  // namespace tilegen::native
