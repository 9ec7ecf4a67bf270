// Fills the resident kernel's pipeline with patches, and cuts their pixels into turns for the consumer warps.
#pragma once

#include "tilegen/native/epilogue/sector_carry.cuh"
#include "tilegen/native/load/patch.cuh"
#include "tilegen/native/resident/plan.cuh"

namespace tilegen::native {

template <class Spec>
class ResidentProducer {
  using Plan = ResidentPlan<Spec>;
  using Accumulator = typename Plan::Accumulator;
  static constexpr int kTurnPixels = Plan::kTurnPixels;

 public:
  static constexpr bool kHasPairs = Plan::has_pairs(), kCarriesPlanes = Spec::kCarries && Plan::staging_bytes() == 0;

  // A tile as the consumers see it.
  struct alignas(16) Note {
    char* corner;
    int pixels, width;
    Divisor by_width;
    int turns, is_last, lines;
  };

  TILEGEN_DEVICE ResidentProducer(const Convolution<Spec>& conv, const Plan& plan, const PatchLoader<Spec>& loader)
      : conv_(conv), plan_(plan), loader_(loader) {}

  TILEGEN_DEVICE void load(Pipeline& pipeline, const OutputWriter<Spec>& writer, int block, int blocks) const {
    const Size size = conv_.output.size;
    PatchWalk patches = {{conv_.problem.n, {size.d, size.h, in_pairs(size.w)}, plan_.window, plan_.rows, block, blocks},
                         plan_.band_count()};
    int turns_so_far = 0;
    pipeline.produce(patches, [&](const Stage& stage, const Patch& patch) {
      const Tile& tile = patch.tile;
      fence_proxy_async();
      if (tile.height) loader_.request(stage.buffer, tile, stage.full(), plan_.corner_of(patch.band));
      // A warpgroup multiplies together. So its four turns must not reach over more than two tiles, or it would wait
      // for a buffer that it holds, and they must be whole before the end, or before the warps settle a tile together.
      int turns = tile.height ? greater(ceil_div(tile.pixels(), kTurnPixels), Plan::kUnit == Unit::kWgmma ? 4 : 1) : 0;
      if constexpr (kCarriesPlanes) turns = tile.height ? runs_of(tile.pixels(), tile.width, tile.by_width).count() : 0;
      if (Spec::kBands || patches.done() || loader_.settles()) turns += -(turns_so_far + turns) & 3;
      turns_so_far = (turns_so_far + turns) & 3;
      if (thread_index() % kWarpgroupThreads == 0) {
        const int width = kHasPairs ? lesser(tile.width, size.w - tile.x) : tile.width;
        stage.write(Note{writer.pixel_at(tile.n, tile.z, tile.y, tile.x), tile.pixels(), width, tile.by_width, turns,
                         patches.done(), loader_.lines(tile)});
      }
    });
  }

  // A pair of pixels lies within a row, so an odd row counts one more.
  static TILEGEN_DEVICE int in_pairs(int width) { return kHasPairs ? round_up(width, 2) : width; }

  // In a kernel that carries planes, a warp's turn is a run of a line: of a row, or of the tile if its rows follow each
  // other.
  struct Runs {
    int lines, length;
    int per_line, pixels;

    // A warpgroup multiplies together, so its four runs must be equally long.
    TILEGEN_DEVICE int count() const { return round_up(lines * per_line, 4); }
  };

  // Each run but a line's first starts with a turn only for its carry, so they are as long as keeps all warps busy.
  TILEGEN_DEVICE Runs runs_of(int pixels, int width, Divisor by_width) const {
    const bool is_flat = conv_.output.h == width;
    const int lines = is_flat ? 1 : by_width.quotient(pixels), length = is_flat ? pixels : width;
    const int turns = ceil_div(length + SectorCarry<Spec, Accumulator>::kMostCarried, kTurnPixels);
    const int abreast = lines == 1 || turns >= 24 ? 4 / lowest_bit(lines | 4) : 1;
    const int per_line = ceil_div(turns, 12) + abreast - 1 & -abreast;
    return {lines, length, per_line, ceil_div(turns, per_line) * kTurnPixels};
  }

 private:
  // A tile's patch under one band.
  struct Patch {
    Tile tile;
    int band;
  };

  struct PatchWalk {
    TileWalk tiles;
    int bands;
    Patch last = {{}, bands - 1};

    TILEGEN_DEVICE bool done() const { return tiles.done() && (!Spec::kBands || last.band == bands - 1); }
    TILEGEN_DEVICE Patch next() {
      if (Spec::kBands && ++last.band < bands) return last;
      return last = {tiles.next(), 0};
    }
  };

  const Convolution<Spec>& conv_;
  const Plan& plan_;
  const PatchLoader<Spec>& loader_;
};

}  // namespace tilegen::native
