// wgrad of the rolling algorithm.
#pragma once

#include "tilegen/native/grouped/gradient_sums.cuh"
#include "tilegen/native/rolling/pipeline.cuh"

namespace tilegen::native::strips {

// A chunk's sums are those of a crew's threads, side by side.
template <class Spec, class Engine>
struct CrewSums {
  using S = Seat<Spec, Engine>;
  static constexpr int kSums = Engine::kSums * S::kCrewThreads;

  static TILEGEN_DEVICE GradientPlace at(const GroupedLayer<Spec>& layer, int chunk, uint32_t index) {
    const int thread = split_off(index, S::kCrewThreads);
    return Engine::place(S::bundle(layer.problem.groups, chunk, S::team(thread)), thread % 32, index);
  }

  // Adds up the crews' sums through shared memory, as many at once as it holds.
  static TILEGEN_DEVICE void hand_in(const GradientSums<Spec, CrewSums>& sums, const Engine& engine, int chunk,
                                     int share) {
    constexpr int kAtOnce = lesser(Spec::kSharedBytes / 4 / Spec::kThreads, Engine::kSums);
    const auto place = [](int i, int thread) { return (i * Spec::kThreads + thread) * 4; };
    unrolled<ceil_div(Engine::kSums, kAtOnce)>([&](auto round) {
      constexpr int kBegin = round * kAtOnce, kEnd = lesser(kBegin + kAtOnce, Engine::kSums);
      sync_block();
#pragma unroll
      for (int i = kBegin; i < kEnd; ++i) store_shared<4>(place(i - kBegin, thread_index()), {as_bits(engine.sum(i))});
      sync_block();
      sums.template hand_in<kBegin * S::kCrewThreads, kEnd * S::kCrewThreads>(chunk, share, [&](uint32_t i) {
        const int thread = split_off(i, S::kCrewThreads);
        float sum = 0;
#pragma unroll 8
        for (int crew = 0; crew < S::kCrews; ++crew) {
          sum += as_float(load_shared<4>(place(i - kBegin, crew * S::kCrewThreads + thread)).word[0]);
        }
        return sum;
      });
    });
  }
};

template <class Spec, class Engine>
TILEGEN_DEVICE void sum_gradient(const GroupedLayer<Spec>& layer) {
  using P = Plan<Spec>;
  static_assert(Pipeline<Spec, Engine>::kBytes <= Spec::kSharedBytes);
  const Walk<Spec, Engine> walk(layer);
  const GradientSums<Spec, CrewSums<Spec, Engine>> sums(layer, walk.shares());
  if (layer.arguments.pass > 0) return sums.add_shares();
  walk.shares().each([&](int chunk, int share) {
    Pipeline<Spec, Engine> pipeline(layer, walk, chunk, share);
    Engine engine;
    walk.each_segment(share, [&](const Segment& segment) {
      engine.clear();
#pragma unroll 2
      for (int step = 0; step < segment.steps; ++step) {
        const bool is_own = step >= segment.warm_up;
        engine.add(pipeline.next(), is_own && P::meets_rows(layer, segment.source_y, step),
                   is_own && layer.problem.bias);
      }
    });
    engine.finish();
    griddepcontrol_wait();
    CrewSums<Spec, Engine>::hand_in(sums, engine, chunk, share);
  });
}

}  // namespace tilegen::native::strips
