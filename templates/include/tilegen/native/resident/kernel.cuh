// The forward pass: with the filter resident in shared memory if it fits there beside the patches, else streamed.
#pragma once

#include "tilegen/native/resident/fprop.cuh"
#include "tilegen/native/streamed/fprop.cuh"

namespace tilegen::native {

template <class Spec>
TILEGEN_DEVICE void resident(const tilegen_problem& problem, const tilegen_arguments& arguments) {
  griddepcontrol_launch_dependents();
  const auto stream = [&] { StreamedFprop<Spec>(Convolution<Spec>(problem, arguments)).run(); };
  if constexpr (Spec::kFixed) {
    constexpr auto kPlan = ResidentPlan<Spec>::fixed();
    if constexpr (kPlan.rows == 0) {
      stream();
    } else if constexpr (kPlan.unrolls) {
      ResidentFprop<Spec, UnrolledGather>::run(problem, arguments, kPlan);
    } else {
      ResidentFprop<Spec, LoopedGather>::run(problem, arguments, kPlan);
    }
  } else {
    const auto plan = plan_for<ResidentPlan<Spec>>(Convolution<Spec>(problem, arguments));
    plan.rows == 0 ? stream() : ResidentFprop<Spec, LoopedGather>::run(problem, arguments, plan);
  }
}

}  // namespace tilegen::native
