// The shape of a block's work: a tile of the target and the patch of the source under it, both cut into runs of a row.
#pragma once

#include "tilegen/native/grouped/axis.cuh"
#include "tilegen/native/planar/box.cuh"

namespace tilegen::native::planes {

template <class Spec>
struct Plan {
  using Layer = GroupedLayer<Spec>;
  using Bundles = native::Bundles<Spec, Spec::kPlanes>;

  static TILEGEN_CONSTEXPR Axis deep() {
    constexpr Geometry g = Spec::geometry();
    return {g.filter.d, g.stride.d, g.dilation.d, Layer::kTransposed, g.usual_pad};
  }

  static TILEGEN_CONSTEXPR Axis down() {
    constexpr Geometry g = Spec::geometry();
    return {g.filter.h, g.stride.h, g.dilation.h, Layer::kTransposed, g.usual_pad};
  }

  // A patch may start a few pixels early, so that its rows can be copied in wide pieces.
  static TILEGEN_CONSTEXPR Axis across() {
    constexpr Geometry g = Spec::geometry();
    return {g.filter.w, g.stride.w, g.dilation.w, Layer::kTransposed, g.usual_pad, Spec::kRowAlignment};
  }

  static constexpr int kPlanes = Bundles::kTargets, kRun = Spec::kRun, kWarps = Spec::kThreads / 32;
  static constexpr int kDepth = Spec::kTile.d, kHeight = Spec::kTile.h, kWidth = Spec::kTile.w,
                       kRowRuns = kWidth / kRun;
  static constexpr int kRunSources = across().sources(kRun), kChunk = 16 / bytes_of(Layer::kSource);
  static constexpr int kRunStep = kRun / across().cell_targets() * across().cell_sources();
  static_assert(kDepth % deep().cell_targets() == 0 && kHeight % down().cell_targets() == 0);
  static_assert(kRun % across().cell_targets() == 0 && (kRowRuns == 1 || kRunStep % kChunk == 0));

  static constexpr bool kIsSourcePlanar =
      Layer::kTransposed ? Spec::geometry().planar_output : Spec::geometry().planar_input;
  static constexpr bool kIsTargetPlanar =
      Layer::kTransposed ? Spec::geometry().planar_input : Spec::geometry().planar_output;
  using Tile = Box<Spec, Layer::kTarget, kIsTargetPlanar, Layer::kAllTargets, kPlanes, kDepth, kHeight, kWidth>;
  using Patch = Box<Spec, Layer::kSource, kIsSourcePlanar, Layer::kAllSources, Bundles::kSources,
                    deep().sources(kDepth), down().sources(kHeight), across().sources(kWidth)>;

  // In a strided dgrad, each phase of a cell's rows meets rows of the filter of its own.
  static constexpr int kPhases = deep().cell_targets() * down().cell_targets();
  static constexpr int kRuns = Spec::kImages * kDepth * kHeight * kRowRuns / kPhases;  // of one plane and phase

  struct Run {
    int image, z, y, x;  // of its cell, in the tile
    Shared in_tile, in_patch;
  };

  // Runs past the last are that one again.
  static TILEGEN_DEVICE Run run(uint32_t index) {
    index = lesser<uint32_t>(index, kRuns - 1);
    const int y = split_off(index, kHeight / down().cell_targets()), x = split_off(index, kRowRuns);
    const int z = split_off(index, kDepth / deep().cell_targets()), image = index;
    const Size at = {z * deep().cell_targets(), y * down().cell_targets(), x * kRun};
    return {image,
            at.d,
            at.h,
            at.w,
            Tile::offset(image, at.d, at.h, at.w),
            Patch::offset(image, z * deep().cell_sources(), y * down().cell_sources(), x * kRunStep)};
  }
};

// The tiles of one bundle of channels, through all images.
template <class Spec>
class Tiles {
  using P = Plan<Spec>;

 public:
  TILEGEN_DEVICE explicit Tiles(const GroupedLayer<Spec>& layer) : layer_(layer) {
    const Size size = layer.target().size;
    counts_ = {ceil_div(size.d - P::deep().first_target(layer.pad.d), P::kDepth),
               ceil_div(size.h - P::down().first_target(layer.pad.h), P::kHeight),
               ceil_div(size.w - P::across().first_target(layer.pad.w), P::kWidth)};
  }

  TILEGEN_DEVICE uint64_t count() const {
    return uint64_t(ceil_div(layer_.problem.n, Spec::kImages)) * counts_.d * counts_.h * counts_.w;
  }

  struct Corners {
    Corner tile, patch;
  };

  TILEGEN_DEVICE Corners at(const Bundle& bundle, uint64_t index) const {
    constexpr Axis deep = P::deep(), down = P::down(), across = P::across();
    const int x = split_off(index, counts_.w) * P::kWidth, y = split_off(index, counts_.h) * P::kHeight;
    const int z = Spec::kRank == 3 ? split_off(index, counts_.d) * P::kDepth : 0;
    const int n = index * Spec::kImages, images = layer_.problem.n - n;
    const auto source = [](Axis axis, int pad, uint32_t target) {
      return axis.first_source(pad) + int(target / axis.cell_targets()) * axis.cell_sources();
    };
    const Size pad = layer_.pad;
    return {{n,
             images,
             bundle.targets,
             {deep.first_target(pad.d) + z, down.first_target(pad.h) + y, across.first_target(pad.w) + x}},
            {n, images, bundle.sources, {source(deep, pad.d, z), source(down, pad.h, y), source(across, pad.w, x)}}};
  }

 private:
  const GroupedLayer<Spec>& layer_;
  Size counts_;
};

}  // namespace tilegen::native::planes
