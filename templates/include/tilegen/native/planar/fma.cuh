// The engines that use multiply-adds: each lane has a run of its own.
#pragma once

#include "tilegen/native/planar/engine.cuh"

namespace tilegen::native::planes {

template <class Spec>
struct FmaShape {
  using Units = planes::Units<Spec, 1, 1>;
  static constexpr int kTaps = Plan<Spec>::across().filter, kWarpRuns = 32, kNamedRuns = 1;

  static TILEGEN_DEVICE int named_run(int) { return lane_index(); }
};

template <class Spec>
class FmaConvolution : public FmaShape<Spec> {
  using P = Plan<Spec>;
  using FmaShape<Spec>::kTaps;

 public:
  static constexpr bool kSpreadsNans = false;
  static constexpr int kOwnRuns = 1, kOwnTargets = 1, kRunSums = P::kRun, kLineWords = round_up(kTaps, 4);
  static constexpr int kAdjacent = lowest_bit(P::kRun | 16 / bytes_of(P::Layer::kTarget));

  static TILEGEN_DEVICE int own_run(int) { return lane_index(); }
  static TILEGEN_DEVICE int own_target(int) { return 0; }
  static TILEGEN_DEVICE int column(int index) { return index; }

  template <class Weight>
  static TILEGEN_DEVICE uint32_t line_word(int index, Weight weight) {
    return as_bits(operand<Spec::kFilter>(weight(0, 0, index < kTaps ? index : -1)));
  }

  TILEGEN_DEVICE void add(const Shared (&runs)[1], Shared row, int plane, Shared line) {
    const Elements<typename P::Patch, P::kRunSources> sources(runs[0] + row + P::Patch::plane_offset(plane));
#pragma unroll
    for (int s = 0; s < kTaps; ++s) {
      const float weight = as_float(load_shared<16>(line + s / 4 * 16).word[s % 4]);
#pragma unroll
      for (int x = 0; x < P::kRun; ++x) {
        if (const int source = P::across().source(x, s); source >= 0)
          accumulators_[x] = fmaf(sources[source], weight, accumulators_[x]);
      }
    }
  }

  TILEGEN_DEVICE float sum(int, int, int index) const { return accumulators_[index]; }

 private:
  float accumulators_[P::kRun] = {};
};

template <class Spec>
class FmaGradient : public FmaShape<Spec> {
  using P = Plan<Spec>;
  using FmaShape<Spec>::kTaps;
  static constexpr int kWeightSums = Spec::kLines * kTaps;

 public:
  static constexpr int kScratchBytes = 0;

  template <class Input>
  TILEGEN_DEVICE void add(const Shared (&runs)[1], int plane, int real_runs, bool has_bias, Input input) {
    if (lane_index() >= real_runs) return;
    const Elements<typename P::Tile, P::kRun> dy(runs[0] + P::Tile::plane_offset(plane));
#pragma unroll
    for (int line = 0; line < Spec::kLines; ++line) {
      const Elements<typename P::Patch, P::kRunSources> sources(input(line, 0, 0));
#pragma unroll
      for (int i = 0; i < P::kRun * kTaps; ++i) {
        float& sum = accumulators_[line * kTaps + i % kTaps];
        sum = fmaf(sources[P::across().source(i / kTaps, i % kTaps)], dy[i / kTaps], sum);
      }
    }
    if (!has_bias) return;
#pragma unroll
    for (int x = 0; x < P::kRun; ++x) accumulators_[kWeightSums] += dy[x];
  }

  TILEGEN_DEVICE void total(Shared to, Shared) {
    sum_over_lanes(accumulators_, 1);
#pragma unroll
    for (int i = 0; i <= kWeightSums; ++i) {
      if (lane_index() == 0) store_shared<4>(to + 4 * i, {as_bits(accumulators_[i])});
    }
  }

 private:
  float accumulators_[kWeightSums + 1] = {};
};

}  // namespace tilegen::native::planes
