// The filter's gradient as a product whose rows are the window's slots, whose columns are output channels, and whose
// inner dimension runs over pixels. One more row, of ones, gives the bias's gradient.
//
// The block's last team loads tiles of the output gradient, and the input under them, into a ring. The other teams
// split the slots, and if those are few, the pixels. Their sums stay in registers to the end, and go to the
// workspace. A second launch adds up the blocks' sums in a fixed order.
#pragma once

#include "tilegen/native/wgrad_totals.cuh"
#include "tilegen/native/wgrad_worker.cuh"

namespace tilegen::native {

// A role starts from the problem alone, so that it keeps no registers for the others.
template <class Spec, class Role>
TILEGEN_DEVICE void each_wgrad_job(const Convolution<Spec>& conv, Role role) {
  const auto plan = plan_for<WgradPlan<Spec>>(conv);
  const WgradParts<Spec> parts(conv, plan);
  parts.jobs.each([&](int part, int share) {
    role(plan, parts, part, share);
    sync_block();
  });
}

template <class Spec>
TILEGEN_DEVICE void sum_gradient(const tilegen_problem& problem, const tilegen_arguments& arguments) {
  using Plan = WgradPlan<Spec>;
  constexpr int kWorkers = 4 * Plan::kTeams;
  Ring ring(Plan::kHeads, 0, Plan::kStageBytes, Plan::kStages, kWorkers);
  if (warp_index() >= kWorkers) {
    if constexpr (Plan::kTradesRegisters) shrink_registers<Plan::kLoaderRegisters>();
    const Convolution<Spec> conv(problem, arguments);
    each_wgrad_job(conv, [&](const Plan& plan, const WgradParts<Spec>& parts, int part, int share) {
      WgradLoader<Spec>(conv, plan, parts).load(ring, part, share);
    });
  } else {
    if constexpr (Plan::kTradesRegisters) grow_registers<Plan::kWorkerRegisters>();
    const Convolution<Spec> conv(problem, arguments);
    if (warp_index() == kWorkers - 1) {
      prefetch_start<32768>(arguments.a, conv.output.extent(problem.n) * Plan::kBytes);
      prefetch_start<12288>(arguments.b, conv.input.extent(problem.n) * Plan::kBytes);
    }
    each_wgrad_job(conv, [&](const Plan& plan, const WgradParts<Spec>& parts, int part, int) {
      const WgradLoader<Spec> loader(conv, plan, parts);
      const WgradTotals<Spec> totals(conv, plan, parts);
      loader.stage_tables();
      totals.hand_in(WgradWorker<Spec>(plan, parts, loader).sum(ring, part));
      if (parts.jobs.shares() == 1)
        totals.add_blocks(anew(part), 0, 32 * kWorkers, [] { sync_warps<4 * Plan::kTeams>(); });
    });
  }
}

template <class Spec>
TILEGEN_DEVICE void wgrad(const tilegen_problem& problem, const tilegen_arguments& arguments) {
  release_next_kernel();
  if (arguments.pass == 0) {
    sum_gradient<Spec>(problem, arguments);
  } else {
    const Convolution<Spec> conv(problem, arguments);
    each_wgrad_job(conv, [&](const auto& plan, const auto& parts, int part, int share) {
      if (parts.jobs.shares() > 1)
        WgradTotals<Spec>(conv, plan, parts).add_blocks(part, share, thread_count(), [] { sync_block(); });
    });
  }
  // A kernel must not end before the one it follows, or the next could overtake that one too.
  await_previous_kernel();
}

}  // namespace tilegen::native
