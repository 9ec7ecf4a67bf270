// fprop and dgrad of the rolling algorithm.
#pragma once

#include "tilegen/native/epilogue/nans.cuh"
#include "tilegen/native/rolling/filter.cuh"
#include "tilegen/native/rolling/pipeline.cuh"

namespace tilegen::native::strips {

// Takes a thread's finished sums through the epilogue to the result, a row at a time.
template <class Spec, class Engine>
class Writer {
  using P = Plan<Spec>;
  using Layer = GroupedLayer<Spec>;
  static constexpr int kChannels = Engine::kLaneTargets, kValues = P::kTargetColumns * kChannels;
  static_assert(kChannels * bytes_of(Layer::kTarget) <= 16);

 public:
  static constexpr int kCount = P::kTargetColumns;
  static TILEGEN_DEVICE Place at(int column) { return {column, 0}; }

  TILEGEN_DEVICE Writer(const Layer& layer, const Segment& segment, Channels targets, Shared factors)
      : layer_(layer),
        first_{segment.n, targets.first, segment.target},
        strip_(layer.target(), layer.target_data(), first_, segment.exists ? targets.count : 0),
        factors_(factors) {}

  TILEGEN_DEVICE void write(const Engine& engine, int row) {
    const auto destination = [&](int i) { return strip_.at(layer_.target(), i / kChannels); };
    float values[kValues];
#pragma unroll
    for (int i = 0; i < kValues; ++i) values[i] = engine.finished(row, i);
    if (Engine::kSpreadsNans && has_nan(values)) {
      correct_nans(values, [&](int i) {
        const Size at = {first_.at.d, strip_.y(), first_.at.w + i / kChannels * P::across().spacing};
        return destination(i).exists ? target_sum(layer_, {first_.n, first_.channel + i % kChannels, at}) : 0;
      });
    }
    const auto factors = [&](int i) { return Factors::load(factors_ + i % kChannels * sizeof(Factors)); };
    layer_.epilogue().template apply<kChannels>(values, factors, destination);
#pragma unroll
    for (int i = 0; i < kValues; i += kChannels) {
      store_global(destination(i).at, pack_all<Layer::kTarget, kChannels>(values + i), destination(i).exists);
    }
    strip_.next_row(layer_.target());
  }

 private:
  const Layer& layer_;
  Point first_;
  Strip<Spec, Layer::kTarget, Layer::kAllTargets, Writer> strip_;
  Shared factors_;
};

template <class Spec, class Engine>
TILEGEN_DEVICE void convolve(const GroupedLayer<Spec>& layer) {
  using P = Plan<Spec>;
  using Map = ThreadMap<Spec, Engine>;
  layer.prefetch_parameters();
  const Walk<Spec, Engine> walk(layer);
  walk.shares().each([&](int chunk, int share) {
    if (share >= walk.items()) return;
    const Bundle bundle = Map::bundle(layer.problem.groups, chunk);
    const int before = Engine::channel_lane() * Engine::kLaneTargets;
    const Channels targets = {bundle.targets.first + before, bundle.targets.count - before};
    Pipeline<Spec, Engine> pipeline(layer, walk, chunk, share);
    const StagedFilter<Spec, Map, pipeline.kBytes> filter(layer, Map::chunk(layer.problem.groups, chunk));
    Engine engine(filter, bundle);
    walk.each_segment(share, [&](const Segment& segment) {
      Writer<Spec, Engine> writer(layer, segment, targets, filter.factors(targets.first));
      engine.clear();
#pragma unroll 1
      for (int step = 0; step < segment.steps; ++step) {
        engine.add(pipeline.next(), P::meets_rows(layer, segment.source_y, step));
        if (step < segment.warm_up) continue;
#pragma unroll
        for (int row = 0; row < P::kTargetRows; ++row) writer.write(engine, row);
      }
    });
  });
}

}  // namespace tilegen::native::strips
