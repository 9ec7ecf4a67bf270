// wgrad of the rolling algorithm.
#pragma once

#include "tilegen/native/grouped/gradient_sums.cuh"
#include "tilegen/native/rolling/pipeline.cuh"

namespace tilegen::native::strips {

// A chunk's sums are those of a replica's threads, side by side.
template <class Spec, class Engine>
struct ReplicaSums {
  using Map = ThreadMap<Spec, Engine>;
  static constexpr int kSums = Engine::kSums * Map::kReplicaThreads;

  static TILEGEN_DEVICE GradientPlace at(const GroupedLayer<Spec>& layer, int chunk, uint32_t index) {
    const int thread = split_off(index, Map::kReplicaThreads);
    return Engine::place(Map::bundle(layer.problem.groups, chunk, Map::bundle_index(thread)), thread % 32, index);
  }

  // Adds up the replicas' sums through shared memory, as many at once as it holds.
  static TILEGEN_DEVICE void hand_in(const GradientSums<Spec, ReplicaSums>& sums, const Engine& engine, int chunk,
                                     int share) {
    constexpr int kAtOnce = lesser(Spec::kSharedBytes / 4 / Spec::kThreads, Engine::kSums);
    const auto place = [](int i, int thread) { return (i * Spec::kThreads + thread) * 4; };
    unrolled<ceil_div(Engine::kSums, kAtOnce)>([&](auto round) {
      constexpr int kBegin = round * kAtOnce, kEnd = lesser(kBegin + kAtOnce, Engine::kSums);
      sync_block();
#pragma unroll
      for (int i = kBegin; i < kEnd; ++i) store_shared<4>(place(i - kBegin, thread_index()), {as_bits(engine.sum(i))});
      sync_block();
      sums.template hand_in<kBegin * Map::kReplicaThreads, kEnd * Map::kReplicaThreads>(chunk, share, [&](uint32_t i) {
        const int thread = split_off(i, Map::kReplicaThreads);
        float sum = 0;
#pragma unroll 8
        for (int replica = 0; replica < Map::kReplicas; ++replica) {
          sum += as_float(load_shared<4>(place(i - kBegin, replica * Map::kReplicaThreads + thread)).word[0]);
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
  const GradientSums<Spec, ReplicaSums<Spec, Engine>> sums(layer, walk.shares());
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
    ReplicaSums<Spec, Engine>::hand_in(sums, engine, chunk, share);
  });
}

}  // namespace tilegen::native::strips
