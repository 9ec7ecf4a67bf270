// The engines that use tensor cores. A row of the filter is a banded (Toeplitz) matrix, which takes a run of sources
// to one of targets, and an MMA does that for 16 runs:
//
//   targets (16 runs x 8)  +=  sources (16 runs x 16)  x  | w0          |
//                                                         | w1 w0       |
//                                                         | w2 w1 w0 .. |
//
// In wgrad the runs are the inner dimension, and each tap's gradient is the sum of a diagonal.
#pragma once

#include "tilegen/native/planar/engine.cuh"
#include "tilegen/native/ptx/mma.cuh"

namespace tilegen::native::planes {

// So many chunks of 16 bytes from each of 16 runs, which lanes 0 to 15 name, and lanes 16 to 31 again.
template <class Box, int Count, bool Transposed>
struct Chunks {
  Bits<8> chunk[Count];

  TILEGEN_DEVICE explicit Chunks(Shared run) {
#pragma unroll
    for (int i = 0; i + 1 < Count; i += 2) {
      const Bits<16> two = ldmatrix<4, Transposed>(run + (i + lane_index() / 16) * Box::kChunkStep);
      chunk[i] = {two.word[0], two.word[1]};
      chunk[i + 1] = {two.word[2], two.word[3]};
    }
    if constexpr (Count % 2) chunk[Count - 1] = ldmatrix<2, Transposed>(run + (Count - 1) * Box::kChunkStep);
  }
};

// The chunks of sources that the band of each 8 targets crosses.
template <class Spec>
struct Band {
  using P = Plan<Spec>;
  static constexpr int kTiles = P::kRun / 8, kChunks = ceil_div(P::kRunSources, P::kChunk);
  static_assert(P::kRun % 8 == 0);

  static TILEGEN_CONSTEXPR int begin(int tile) { return P::across().nearest_source(8 * tile) / P::kChunk; }
  static TILEGEN_CONSTEXPR int end(int tile) { return ceil_div(P::across().sources(8 * tile + 8), P::kChunk); }

  // Of two chunks each, in the widest band.
  static TILEGEN_CONSTEXPR int steps() {
    int most = 0;
    for (int tile = 0; tile < kTiles; ++tile) most = greater(most, ceil_div(end(tile) - begin(tile), 2));
    return most;
  }
};

template <class Spec>
class ToeplitzConvolution {
  using P = Plan<Spec>;
  using B = Band<Spec>;
  static constexpr tilegen_type kType = Spec::kFilter;
  // A word of B has the weights of two adjacent sources, whose offsets in the filter are this far apart.
  static constexpr int kNext = P::across().offset(0, 1) - P::across().offset(0, 0), kLeast = lesser(-kNext, 0);

 public:
  using Units = planes::Units<Spec, 1, 1>;
  static constexpr bool kSpreadsNans = true;
  // Short runs go 32 at a time, which shares the band and the cost of a task.
  static constexpr int kNamedRuns = Spec::kWarpRuns / 16, kWarpRuns = Spec::kWarpRuns;
  static constexpr int kOwnRuns = 2 * kNamedRuns, kOwnTargets = 1, kRunSums = 2 * B::kTiles, kAdjacent = 2;
  // The last is zero, and stands for all offsets outside the filter.
  static constexpr int kLineWords = P::across().span() + greater(kNext, -kNext) + 1;

  static TILEGEN_DEVICE int named_run(int index) { return lane_index() % 16 + 16 * index; }
  static TILEGEN_DEVICE int own_target(int) { return 0; }
  static TILEGEN_DEVICE int own_run(int index) { return lane_index() / 4 + 8 * index; }
  static TILEGEN_DEVICE int column(int index) { return index / 2 * 8 + lane_index() % 4 * 2 + index % 2; }

  template <class Weight>
  static TILEGEN_DEVICE uint32_t line_word(int index, Weight weight) {
    const uint32_t first = weight(0, 0, P::across().tap_at(kLeast + index));
    return kType == TILEGEN_TF32 ? round_to_tf32(first)
                                 : first | weight(0, 0, P::across().tap_at(kLeast + index + kNext)) << 16;
  }

  TILEGEN_DEVICE void add(const Shared (&runs)[kNamedRuns], Shared row, int plane, Shared line) {
    const int mine =
        P::across().offset(lane_index() / 4, lane_index() % 4 * (P::kChunk / 4)) - P::across().offset(0, 0);
    const auto band = [&](int tile, int chunk) {
      const uint32_t word = mine + P::across().offset(8 * tile, chunk * P::kChunk) - kLeast;
      return load_shared<4>(line + 4 * lesser<uint32_t>(word, kLineWords - 1)).word[0];
    };
    // An MMA takes two chunks only as they were loaded. Any other two would have to change registers.
    unrolled<ceil_div(B::kChunks, 2)>([&](auto pair) {
      constexpr int kEven = 2 * pair;
#pragma unroll
      for (int named = 0; named < kNamedRuns; ++named) {
        const Chunks<typename P::Patch, lesser(B::kChunks - kEven, 2), false> sources(
            runs[named] + row + P::Patch::plane_offset(plane) + kEven * P::Patch::kChunkStep);
        const auto a = [&](int chunk, int half) {
          const uint32_t word = sources.chunk[chunk - kEven].word[half];
          return kType == TILEGEN_TF32 ? round_to_tf32(word) : word;
        };
#pragma unroll
        for (int tile = 0; tile < B::kTiles; ++tile) {
          const int first = greater(kEven, B::begin(tile)), last = lesser(kEven + 2, B::end(tile)) - 1;
          uint32_t* sums = accumulators_[named][tile];
          if (last > first)
            mma_sync<kType>(sums, {a(first, 0), a(first, 1), a(last, 0), a(last, 1)},
                            {band(tile, first), band(tile, last)});
          if (last == first) mma_sync_half<kType>(sums, {a(first, 0), a(first, 1)}, band(tile, first));
        }
      }
    });
  }

  TILEGEN_DEVICE float sum(int, int run, int index) const {
    return as_float(accumulators_[run / 2][index / 2][run % 2 * 2 + index % 2]);
  }

 private:
  uint32_t accumulators_[kNamedRuns][B::kTiles][4] = {};
};

// For 16-bit types, which ldmatrix can transpose. All of a run's tiles have the same diagonals, and so share sums.
template <class Spec>
class ToeplitzGradient {
  using P = Plan<Spec>;
  using B = Band<Spec>;
  static constexpr tilegen_type kType = Spec::kInput;
  static constexpr int kTaps = P::across().filter, kSteps = B::steps(), kLines = Spec::kLines;

 public:
  using Units = planes::Units<Spec, 1, 1>;
  static constexpr int kWarpRuns = 16, kNamedRuns = 1, kScratchBytes = kSteps * 16 * 8 * 4;

  static TILEGEN_DEVICE int named_run(int) { return lane_index() % 16; }

  template <class Input>
  TILEGEN_DEVICE void add(const Shared (&runs)[1], int plane, int real_runs, bool has_bias, Input input) {
    Chunks<typename P::Tile, B::kTiles, true> dy(runs[0] + P::Tile::plane_offset(plane));
    if (P::kRuns % 16 && real_runs < 16) {
#pragma unroll
      for (int i = 0; i < 2 * B::kTiles; ++i) {
        const int real = real_runs - i % 2 * 8 - lane_index() % 4 * 2;
        dy.chunk[i / 2].word[i % 2] &= real > 1 ? ~0u : real > 0 ? 0xffff : 0;
      }
    }
#pragma unroll
    for (int line = 0; line < kLines; ++line) {
      const Chunks<typename P::Patch, B::kChunks, true> sources(input(line, 0, 0));
#pragma unroll
      for (int i = 0; i < B::kTiles * kSteps; ++i) {
        const int tile = i / kSteps, first = B::begin(tile) + i % kSteps * 2;
        // No diagonal reaches past the band, so any chunk will do there.
        const Bits<8> low = sources.chunk[first], high = sources.chunk[lesser(first + 1, B::kChunks - 1)];
        mma_sync<kType>(accumulators_[line][i % kSteps], {low.word[0], high.word[0], low.word[1], high.word[1]},
                        dy.chunk[tile]);
      }
    }
    if (!has_bias) return;
    const uint32_t ones = pack<kType>(1, 1);
#pragma unroll
    for (int tile = 0; tile < B::kTiles; ++tile) mma_sync<kType>(bias_, {ones, ones, ones, ones}, dy.chunk[tile]);
  }

  TILEGEN_DEVICE void total(Shared to, Shared scratch) {
#pragma unroll
    for (int line = 0; line < kLines; ++line) {
#pragma unroll
      for (int i = 0; i < 2 * kSteps; ++i) {
        const uint32_t* pair = accumulators_[line][i / 2] + i % 2 * 2;
        store_shared<8>(scratch + (32 * i + lane_index()) * 8, {pair[0], pair[1]});
      }
      sync_warp();
#pragma unroll 1
      for (int s = lane_index(); s < kTaps; s += 32) {
        float sum = 0;
#pragma unroll
        for (int x = 0; x < 8; ++x)
          sum += as_float(load_shared<4>(scratch + (P::across().source(x, s) * 8 + x) * 4).word[0]);
        store_shared<4>(to + (line * kTaps + s) * 4, {as_bits(sum)});
      }
      sync_warp();
    }
    float bias = as_float(bias_[0]) + as_float(bias_[1]);
    bias += shfl_xor(bias, 1);
    bias += shfl_xor(bias, 2);
    if (lane_index() == 0) store_shared<4>(to + kLines * kTaps * 4, {as_bits(bias)});
  }

 private:
  uint32_t accumulators_[kLines][kSteps][4] = {}, bias_[4] = {};
};

}  // namespace tilegen::native::planes
