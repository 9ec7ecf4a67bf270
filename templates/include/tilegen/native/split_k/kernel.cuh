// The filter's gradient as a GEMM whose rows are the window's slots, whose columns are output channels, and whose
// inner dimension, the pixels, is split among the blocks. One more row, of ones, gives the bias's gradient.
//
//   input --producer--> patch --gather--> A in registers --+
//                                                          +--MMA--> sums --> workspace --launch 2--> result
//   dy    --producer--> B in panels -----------------------+
//
// The consumers split the slots, and if those are few, the pixels. Their accumulators stay in registers to the end.
// The second launch adds up the blocks' sums in a fixed order.
#pragma once

#include "tilegen/native/split_k/consumer.cuh"
#include "tilegen/native/split_k/mirrored_bias.cuh"
#include "tilegen/native/split_k/reduction.cuh"

namespace tilegen::native {

// A role starts from the problem alone, so that it keeps no registers for the others.
template <class Spec, class Role>
TILEGEN_DEVICE void each_wgrad_job(const Convolution<Spec>& conv, Role role) {
  const auto plan = plan_for<SplitKPlan<Spec>>(conv);
  const SplitKParts<Spec> parts(conv, plan);
  parts.jobs.each([&](int part, int share) {
    role(plan, parts, part, share);
    sync_block();
  });
}

template <class Spec>
TILEGEN_DEVICE void sum_gradient(const tilegen_problem& problem, const tilegen_arguments& arguments) {
  using Plan = SplitKPlan<Spec>;
  constexpr int kConsumerWarps = Plan::kConsumerWarps;
  Pipeline pipeline(Plan::kHeads, 0, Plan::kStageBytes, Plan::kStages, kConsumerWarps);
  if (warp_index() >= kConsumerWarps) {
    if constexpr (Plan::kTradesRegisters) setmaxnreg_dec<Plan::kProducerRegisters>();
    const Convolution<Spec> conv(problem, arguments);
    each_wgrad_job(conv, [&](const Plan& plan, const SplitKParts<Spec>& parts, int part, int share) {
      SplitKProducer<Spec>(conv, plan, parts).load(pipeline, part, share);
    });
  } else {
    if constexpr (Plan::kTradesRegisters) setmaxnreg_inc<Plan::kConsumerRegisters>();
    const Convolution<Spec> conv(problem, arguments);
    if (warp_index() == kConsumerWarps - 1) {
      prefetch_start<32768>(arguments.a, conv.output.extent(problem.n) * Plan::kBytes);
      prefetch_start<12288>(arguments.b, conv.input.extent(problem.n) * Plan::kBytes);
    }
    if constexpr (Spec::kMirrored) {
      if (problem.bias) MirroredBias<Spec>(conv).hand_in();
    }
    each_wgrad_job(conv, [&](const Plan& plan, const SplitKParts<Spec>& parts, int part, int) {
      const SplitKProducer<Spec> loader(conv, plan, parts);
      const SplitKReduction<Spec> totals(conv, plan, parts);
      loader.stage_tables();
      totals.hand_in(SplitKConsumer<Spec>(plan, parts, loader).sum(pipeline, part));
      if (parts.jobs.shares() == 1)
        totals.add_blocks(anew(part), 0, 32 * kConsumerWarps, [] { sync_warps<Plan::kConsumerWarps>(); });
    });
  }
}

template <class Spec>
TILEGEN_DEVICE void split_k(const tilegen_problem& problem, const tilegen_arguments& arguments) {
  griddepcontrol_launch_dependents();
  if (arguments.pass == 0) {
    sum_gradient<Spec>(problem, arguments);
  } else {
    const Convolution<Spec> conv(problem, arguments);
    if constexpr (Spec::kMirrored) {
      if (problem.bias) MirroredBias<Spec>(conv).add_warps();
    }
    each_wgrad_job(conv, [&](const auto& plan, const auto& parts, int part, int share) {
      if (parts.jobs.shares() > 1)
        SplitKReduction<Spec>(conv, plan, parts).add_blocks(part, share, thread_count(), [] { sync_block(); });
    });
  }
  // A kernel must not end before the one it follows, or the next could overtake that one too.
  griddepcontrol_wait();
}

}  // namespace tilegen::native
