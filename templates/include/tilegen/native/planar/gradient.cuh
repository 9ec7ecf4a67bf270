// wgrad of the planar algorithm. The warps split the units, then the filter's lines, and then the runs.
#pragma once

#include "tilegen/native/grouped/gradient_sums.cuh"
#include "tilegen/native/planar/engine.cuh"

namespace tilegen::native::planes {

// An engine adds `kWarpRuns` runs at a time to the sums of `Spec::kLines` lines. Its totals go by target: for each line
// and tap the slice's sources, and then the bias.
template <class Spec, class Engine>
class GradientSummer {
  using P = Plan<Spec>;
  using Units = typename Engine::Units;
  using Layer = GroupedLayer<Spec>;
  static constexpr int kUnitWarps = lesser(Units::kCount, P::kWarps), kWarpUnits = ceil_div(Units::kCount, kUnitWarps);
  // A set is the lines whose sums a warp has registers for. Those of a long filter are spread over several chunks.
  static constexpr int kSets = ceil_div(Units::kLines, Spec::kLines), kSetWarps = lesser(P::kWarps / kUnitWarps, kSets);
  static constexpr int kParts = ceil_div(kSets, kSetWarps), kRunWarps = P::kWarps / kUnitWarps / kSetWarps;
  static constexpr int kTargetSums = Spec::kLines * P::across().filter * Units::kSliceSources + 1;
  static constexpr int kSetSums = Units::kTargets * kTargetSums;
  static constexpr Shared kPatch = 0, kTile = P::Patch::kBytes;
  // In place of those two, once the last tile is done.
  static constexpr Shared kScratch = 0, kTotals = P::kWarps * Engine::kScratchBytes;

 public:
  static constexpr int kSums = Units::kCount * kSetWarps * kSetSums;
  static_assert(greater(kTile + P::Tile::kBytes, kTotals + 4 * kRunWarps * kSums) <= Spec::kSharedBytes);

  static TILEGEN_DEVICE GradientPlace at(const Layer& layer, uint32_t chunk, uint32_t index) {
    uint32_t within = split_off(index, kTargetSums);
    const int target = split_off(index, Units::kTargets),
              set = split_off(chunk, kParts) * kSetWarps + split_off(index, kSetWarps);
    const Channels targets = P::Bundles::at(chunk, layer.problem.groups).targets;
    const int k = targets.first + Units::first_target(index) + target;
    const bool exists = Units::has(index, target, targets.count);
    if (within == kTargetSums - 1) return {k, 0, GradientPlace::kBias, exists && set == 0};
    const int source = split_off(within, Units::kSliceSources);
    uint32_t slice = set * Spec::kLines * P::across().filter + within;
    const int tap = split_off(slice, layer.taps());
    const uint32_t member = Units::Bundles::member(slice * Units::kSliceSources + source, target);
    return {k, int(member), tap, exists && member < Spec::kGroupC};
  }

  static TILEGEN_DEVICE void run(const Layer& layer) {
    const Tiles<Spec> tiles(layer);
    const Shares shares(P::Bundles::count(layer.problem.groups) * kParts, tiles.count(), 1);
    const GradientSums<Spec, GradientSummer> sums(layer, shares);
    if (layer.arguments.pass > 0) return sums.add_shares();
    const typename P::Patch patch(kPatch, layer.source(), layer.source_data());
    const typename P::Tile tile(kTile, layer.target(), layer.target_data());
    uint32_t run_warp = warp_index();
    const int first_unit = split_off(run_warp, kUnitWarps), set_warp = split_off(run_warp, kSetWarps);
    const auto each_unit = [&](auto visit) {
      unrolled<kWarpUnits>([&](auto i) {
        if (const int unit = first_unit + i * kUnitWarps; unit < Units::kCount && run_warp < kRunWarps) visit(i, unit);
      });
    };
    griddepcontrol_wait();
    shares.each([&](int chunk, int share) {
      const Bundle bundle = P::Bundles::at(chunk / kParts, layer.problem.groups);
      const int first_line = kSets == 1 ? 0 : (chunk % kParts * kSetWarps + set_warp) * Spec::kLines;
      Engine engines[kWarpUnits];
#pragma unroll 1
      for (uint64_t index = share; index < tiles.count(); index += shares.count()) {
        const auto corners = tiles.at(bundle, index);
        patch.request(corners.patch);
        tile.request(corners.tile);
        cp_async_wait_all();
        sync_block();
        patch.settle();
        tile.settle();
        each_unit([&](int i, int unit) { add(engines[i], unit, run_warp, first_line, layer.problem.bias); });
        sync_block();
      }
      each_unit([&](int i, int unit) {
        engines[i].total(kTotals + 4 * (run_warp * kSums + (unit * kSetWarps + set_warp) * kSetSums),
                         kScratch + thread_index() / 32 * Engine::kScratchBytes);
      });
      sync_block();
      sums.template hand_in<0, kSums>(chunk, share, [](int index) {
        float sum = 0;
#pragma unroll
        for (int i = 0; i < kRunWarps; ++i) sum += as_float(load_shared<4>(kTotals + 4 * (i * kSums + index)).word[0]);
        return sum;
      });
      sync_block();
    });
  }

 private:
  static TILEGEN_DEVICE void add(Engine& engine, int unit, int run_warp, int first_line, bool has_bias) {
#pragma unroll 1
    for (int first = run_warp * Engine::kWarpRuns; first < P::kRuns; first += kRunWarps * Engine::kWarpRuns) {
      Shared in_tile[Engine::kNamedRuns], in_patch[Engine::kNamedRuns];
#pragma unroll
      for (int i = 0; i < Engine::kNamedRuns; ++i) {
        const typename P::Run run = P::run(first + Engine::named_run(i));
        in_tile[i] = kTile + run.in_tile, in_patch[i] = kPatch + run.in_patch;
      }
      // Where a named run's input is, for one line and one source of its slice.
      const auto input = [&](int line, int named, int source) {
        uint32_t slice = lesser(first_line + line, Units::kLines - 1);
        const int r = split_off(slice, P::down().filter), t = split_off(slice, P::deep().filter);
        const int plane =
            lesser<int>(Units::first_source(unit) + slice * Units::kSliceSources + source, P::Bundles::kSources - 1);
        return in_patch[named] + P::Patch::plane_offset(plane) +
               P::Patch::offset(0, P::deep().source(0, t), P::down().source(0, r), 0);
      };
      engine.add(in_tile, Units::first_target(unit), P::kRuns - first, has_bias, input);
    }
  }
};

}  // namespace tilegen::native::planes
