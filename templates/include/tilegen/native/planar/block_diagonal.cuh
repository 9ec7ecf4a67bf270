// The engines for groups on tensor cores: each tap is a matrix from a slice of sources to 16 targets. Several groups
// among those make it block-diagonal. A lane reads whole runs of its planes, so each tap is just other registers.
#pragma once

#include "tilegen/native/planar/engine.cuh"
#include "tilegen/native/ptx/mma.cuh"

namespace tilegen::native::planes {

// The runs are the rows of A, and the weights are B.
template <class Spec>
class BlockDiagonalConvolution {
  using P = Plan<Spec>;
  static constexpr tilegen_type kType = Spec::kFilter;
  static constexpr int kPerWord = 4 / bytes_of(kType), kTaps = P::across().filter;

 public:
  using Units = planes::Units<Spec, 16, 8 * kPerWord>;
  static constexpr bool kSpreadsNans = true;
  static constexpr int kWarpRuns = 16, kNamedRuns = 2, kOwnRuns = 2, kOwnTargets = 4, kRunSums = P::kRun;
  static constexpr int kAdjacent = lowest_bit(P::kRun | 16 / bytes_of(P::Layer::kTarget)), kLineWords = kTaps * 32 * 4;

  static TILEGEN_DEVICE int named_run(int index) { return lane_index() / 4 + 8 * index; }
  static TILEGEN_DEVICE int own_run(int index) { return named_run(index); }
  static TILEGEN_DEVICE int own_target(int index) { return index / 2 * 8 + lane_index() % 4 * 2 + index % 2; }
  static TILEGEN_DEVICE int column(int index) { return index; }

  // For each tap and lane, the fragments of B for 8 targets and for the next 8.
  template <class Weight>
  static TILEGEN_DEVICE uint32_t line_word(uint32_t index, Weight weight) {
    const int half = split_off(index, 2), tile = split_off(index, 2), lane = split_off(index, 32);
    const int target = 8 * tile + lane / 4, source = (4 * half + lane % 4) * kPerWord;
    const uint32_t first = weight(target, source, index);
    return kType == TILEGEN_TF32 ? round_to_tf32(first) : first | weight(target, source + 1, index) << 16;
  }

  TILEGEN_DEVICE void add(const Shared (&runs)[2], Shared row, int first_plane, Shared line) {
    Elements<typename P::Patch, P::kRunSources> sources[4][kPerWord];
#pragma unroll
    for (int i = 0; i < 4 * kPerWord; ++i) {
      const int word = i / kPerWord, plane = first_plane + (word / 2 * 4 + lane_index() % 4) * kPerWord + i % kPerWord;
      sources[word][i % kPerWord] =
          Run(runs[word % 2] + row + P::Patch::plane_offset(lesser(plane, P::Bundles::kSources - 1)));
    }
    Bits<16> weights[kTaps];
#pragma unroll
    for (int s = 0; s < kTaps; ++s) weights[s] = load_shared<16>(line + (32 * s + lane_index()) * 16);
#pragma unroll
    for (int source = 0; source < P::kRunSources; ++source) {
      Bits<16> a;
#pragma unroll
      for (int word = 0; word < 4; ++word)
        a.word[word] = sources[word][0].paired(source, sources[word][kPerWord - 1], source);
#pragma unroll
      for (int i = 0; i < 2 * P::kRun; ++i) {
        const int s = P::across().tap(i / 2, source), tile = i % 2;
        if (s >= 0)
          mma_sync<kType>(accumulators_[i / 2][tile], a, {weights[s].word[2 * tile], weights[s].word[2 * tile + 1]});
      }
    }
  }

  TILEGEN_DEVICE float sum(int target, int run, int index) const {
    return as_float(accumulators_[index][target / 2][2 * run + target % 2]);
  }

 private:
  using Run = Elements<typename P::Patch, P::kRunSources>;

  uint32_t accumulators_[P::kRun][2][4] = {};
};

// The inner dimension runs over 8 runs, and over pairs of columns if the type has 16 bits. dy is A and the input B.
template <class Spec>
class BlockDiagonalGradient {
  using P = Plan<Spec>;
  static constexpr tilegen_type kType = Spec::kInput;
  static constexpr int kPerWord = 4 / bytes_of(kType), kTaps = P::across().filter;

 public:
  using Units = planes::Units<Spec, 16, 8>;
  static constexpr int kWarpRuns = 8, kNamedRuns = 2, kScratchBytes = 0;

  static TILEGEN_DEVICE int named_run(int index) { return lane_index() % 4 * 2 + index; }

  template <class Input>
  TILEGEN_DEVICE void add(const Shared (&runs)[2], int first_plane, int real_runs, bool has_bias, Input input) {
    using Dy = Elements<typename P::Tile, P::kRun>;
    Dy dy[4] = {};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int plane = lesser(first_plane + lane_index() / 4 + i % 2 * 8, P::kPlanes - 1);
      if (P::kRuns % 8 == 0 || named_run(i / 2) < real_runs) dy[i] = Dy(runs[i / 2] + P::Tile::plane_offset(plane));
    }
#pragma unroll
    for (int line = 0; line < Spec::kLines; ++line) {
      using Run = Elements<typename P::Patch, P::kRunSources>;
      const Run sources[2] = {Run(input(line, 0, lane_index() / 4)), Run(input(line, 1, lane_index() / 4))};
#pragma unroll
      for (int i = 0; i < P::kRun / kPerWord * kTaps; ++i) {
        const int s = i % kTaps, x = i / kTaps * kPerWord, last = x + kPerWord - 1;
        const auto a = [&](int word) { return dy[word].paired(x, dy[word], last); };
        const auto b = [&](int word) {
          return sources[word].paired(P::across().source(x, s), sources[word], P::across().source(last, s));
        };
        mma_sync<kType>(accumulators_[line][s], {a(0), a(1), a(2), a(3)}, {b(0), b(1)});
      }
    }
    if (!has_bias) return;
#pragma unroll
    for (int i = 0; i < 4 * P::kRun; ++i) bias_[i % 2] += dy[i % 4][i / 4];
  }

  TILEGEN_DEVICE void total(Shared to, Shared) {
    constexpr int kTargetSums = Spec::kLines * kTaps * 8 + 1;
    const auto place = [&](int half, int index) {
      return to + ((lane_index() / 4 + 8 * half) * kTargetSums + index) * 4;
    };
#pragma unroll
    for (int i = 0; i < Spec::kLines * kTaps * 4; ++i) {
      store_shared<4>(place(i / 2 % 2, i / 4 * 8 + lane_index() % 4 * 2 + i % 2),
                      {accumulators_[i / 4 / kTaps][i / 4 % kTaps][i % 4]});
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      bias_[half] += shfl_xor(bias_[half], 1);
      bias_[half] += shfl_xor(bias_[half], 2);
      if (lane_index() % 4 == 0) store_shared<4>(place(half, kTargetSums - 1), {as_bits(bias_[half])});
    }
  }

 private:
  uint32_t accumulators_[Spec::kLines][kTaps][4] = {};
  float bias_[2] = {};
};

}  // namespace tilegen::native::planes
