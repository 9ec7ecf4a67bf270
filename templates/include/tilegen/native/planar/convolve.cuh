// fprop and dgrad of the planar algorithm.
#pragma once

#include "tilegen/native/core/shared_memory.cuh"
#include "tilegen/native/epilogue/nans.cuh"
#include "tilegen/native/grouped/definition.cuh"
#include "tilegen/native/grouped/shares.cuh"
#include "tilegen/native/planar/engine.cuh"

namespace tilegen::native::planes {

struct ConvolverMemory {
  Shared patch = 0, tile = 0, lines = 0, factors = 0;
  int left = 0;

  TILEGEN_CONSTEXPR ConvolverMemory(int capacity, int patch_bytes, int tile_bytes, int line_bytes, int planes) {
    SharedAllocator memory(capacity);
    patch = memory.take(patch_bytes);
    tile = memory.take(tile_bytes);
    lines = memory.take(line_bytes);
    factors = memory.take(planes * sizeof(Factors), sizeof(Factors));
    left = memory.left();
  }
};

// An engine has `kWarpRuns` runs at a time. Each lane names some to it, and gets some sums of its own runs and targets.
// A line's weights are a table of `kLineWords` in the engine's own form.
template <class Spec, class Engine>
class Convolver {
  using P = Plan<Spec>;
  using Units = typename Engine::Units;
  using Layer = GroupedLayer<Spec>;
  static constexpr int kLineBytes = 4 * Engine::kLineWords;

  static constexpr ConvolverMemory kMemory{Spec::kSharedBytes, P::Patch::kBytes, P::Tile::kBytes,
                                           Units::kCount * Units::kLines * kLineBytes, P::kPlanes};
  static constexpr Shared kPatch = kMemory.patch, kTile = kMemory.tile, kLines = kMemory.lines,
                          kFactors = kMemory.factors;
  static_assert(kMemory.left >= 0);

 public:
  TILEGEN_DEVICE explicit Convolver(const Layer& layer)
      : layer_(layer),
        patch_(kPatch, layer.source(), layer.source_data()),
        tile_(kTile, layer.target(), layer.target_data()) {}

  TILEGEN_DEVICE void run() const {
    layer_.prefetch_parameters();
    const Tiles<Spec> tiles(layer_);
    const Shares shares(P::Bundles::count(layer_.problem.groups), tiles.count(), 1);
    griddepcontrol_wait();
    shares.each([&](int chunk, int share) {
      const Bundle bundle = P::Bundles::at(chunk, layer_.problem.groups);
      Corner last = {};
      // The next patch is on its way while the last tile leaves.
#pragma unroll 1
      for (uint64_t index = share;; index += shares.count()) {
        const auto corners = tiles.at(bundle, index);
        if (index < tiles.count()) patch_.request(corners.patch);
        if (index == share) {
          stage_filter(bundle.targets);
        } else {
          tile_.store(last);
        }
        if (index >= tiles.count()) return;
        cp_async_wait_all();
        sync_block();
        patch_.settle();
        compute(last = corners.tile);
        sync_block();
      }
    });
  }

 private:
  TILEGEN_DEVICE void stage_filter(Channels targets) const {
    constexpr int kBytes = bytes_of(Spec::kFilter);
#pragma unroll 4
    for (int word = thread_index(); word < Units::kCount * Units::kLines * Engine::kLineWords; word += Spec::kThreads) {
      uint32_t unit = word;
      const int index = split_off(unit, Engine::kLineWords), row = split_off(unit, Units::kFilterRows);
      const int slice = split_off(unit, Units::kSlices);
      // The bits of a weight, or zeros for a tap of -1.
      const auto weight = [&](int target, int source, int s) {
        const uint32_t member = Units::Bundles::member(slice * Units::kSliceSources + source, target);
        const int64_t at = layer_.weight_index(targets.first + Units::first_target(unit) + target, member,
                                               row * P::across().filter + s);
        const bool exists = s >= 0 && member < P::Bundles::kGroupSources && Units::has(unit, target, targets.count);
        return load_global<kBytes>(static_cast<const char*>(layer_.arguments.b) + at * kBytes, exists).word[0];
      };
      store_shared<4>(kLines + 4 * word, {Engine::line_word(index, weight)});
    }
    for (int plane = thread_index(); plane < targets.count; plane += Spec::kThreads) {
      layer_.epilogue().factors(targets.first + plane).store(kFactors + plane * sizeof(Factors));
    }
  }

  // Some runs of one unit and phase, which a warp takes at once.
  struct Task {
    int unit, first_run, z, y;
  };

  TILEGEN_DEVICE void compute(const Corner& corner) const {
    constexpr int kBatches = ceil_div(P::kRuns, Engine::kWarpRuns);
#pragma unroll 1
    for (int index = warp_index(); index < Units::kCount * P::kPhases * kBatches; index += P::kWarps) {
      uint32_t unit = index;
      const int first_run = split_off(unit, kBatches) * Engine::kWarpRuns;
      const int y = split_off(unit, P::down().cell_targets()), z = split_off(unit, P::deep().cell_targets());
      const Task task = {int(unit), first_run, z, y};
      if (!Units::has(unit, 0, corner.channels.count)) return;
      Engine engine;
      add_lines(engine, task);
      finish(engine, task, corner);
    }
  }

  static TILEGEN_DEVICE void add_lines(Engine& engine, const Task& task) {
    Shared runs[Engine::kNamedRuns];
#pragma unroll
    for (int i = 0; i < Engine::kNamedRuns; ++i)
      runs[i] = kPatch + P::run(task.first_run + Engine::named_run(i)).in_patch;
#pragma unroll 1
    for (int sheet = 0; sheet < Units::kSlices * P::deep().filter; ++sheet) {
      uint32_t slice = sheet;
      const int z = P::deep().source(task.z, split_off(slice, P::deep().filter));
      if (Layer::kTransposed && z < 0) continue;
      constexpr bool kIsShort = Units::kTargets == 1 && P::down().filter * P::across().span() <= 64;
      constexpr int kUnrolled = kIsShort ? P::down().filter : 1;
#pragma unroll kUnrolled
      for (int r = 0; r < P::down().filter; ++r) {
        const int y = P::down().source(task.y, r);
        if (Layer::kTransposed && y < 0) continue;
        engine.add(runs, P::Patch::offset(0, z, y, 0), Units::first_source(task.unit) + slice * Units::kSliceSources,
                   kLines + (task.unit * Units::kLines + sheet * P::down().filter + r) * kLineBytes);
      }
    }
  }

  // The epilogue, from a lane's sums into the tile. Its targets take turns, which keeps the code short.
  TILEGEN_DEVICE void finish(const Engine& engine, const Task& task, const Corner& corner) const {
    constexpr int kSums = Engine::kRunSums, kValues = Engine::kOwnRuns * kSums;
    float waiting[Engine::kOwnTargets * kValues];
#pragma unroll
    for (int i = 0; i < Engine::kOwnTargets * kValues; ++i)
      waiting[i] = engine.sum(i / kValues, i % kValues / kSums, i % kSums);
#pragma unroll 1
    for (int own = 0; own < Engine::kOwnTargets; ++own) {
      float values[kValues];
#pragma unroll
      for (int i = 0; i < Engine::kOwnTargets * kValues; ++i)
        (i < kValues ? values[i] : waiting[i - kValues]) = waiting[i];
      if (Engine::kOwnTargets > 1 && !Units::has(task.unit, Engine::own_target(own), corner.channels.count)) continue;
      const int plane = Units::first_target(task.unit) + Engine::own_target(own);
      const auto run_of = [&](int i) { return task.first_run + Engine::own_run(i / kSums); };
      // Few calls need this, so it must not be worked out ahead.
      const auto point = [&](int i) {
        const typename P::Run run = P::run(run_of(i));
        const Size at = {run.z + task.z, run.y + task.y, run.x + Engine::column(i % kSums)};
        return Point{corner.n + run.image,
                     corner.channels.first + plane,
                     {corner.at.d + at.d, corner.at.h + at.h, anew(corner.at.w) + at.w}};
      };
      const auto destination = [&](int i) { return layer_.destination(point(i)); };
      if (Engine::kSpreadsNans && has_nan(values)) {
        correct_nans(values, [&](int i) { return destination(i).exists ? target_sum(layer_, point(i)) : 0; });
      }
      const Factors factors = Factors::load(kFactors + plane * sizeof(Factors));
      layer_.epilogue().apply(values, [&](int) { return factors; }, destination);
#pragma unroll
      for (int i = 0; i < kValues; i += Engine::kAdjacent) {
        const Shared at = P::run(run_of(i)).in_tile + P::Tile::offset(0, task.z, task.y, Engine::column(i % kSums));
        const auto bits = pack_all<Layer::kTarget, Engine::kAdjacent>(values + i);
        if (P::kRuns % Engine::kWarpRuns == 0 || run_of(i) < P::kRuns)
          store_shared(kTile + P::Tile::plane_offset(plane) + at, bits);
      }
    }
  }

  const Layer& layer_;
  typename P::Patch patch_;
  typename P::Tile tile_;
};

}  // namespace tilegen::native::planes
