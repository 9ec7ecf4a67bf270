// The engines that use multiply-adds: a thread alone has `Spec::kVector` target channels, and all their weights.
#pragma once

#include "tilegen/native/grouped/channels.cuh"
#include "tilegen/native/grouped/definition.cuh"
#include "tilegen/native/rolling/plan.cuh"

namespace tilegen::native::strips {

template <class Spec>
struct FmaShape {
  using P = Plan<Spec>;
  using Bundles = native::Bundles<Spec, Spec::kVector>;
  static constexpr int kBundleThreads = 1, kBundleStrips = 1, kLaneSources = Bundles::kSources,
                       kLaneTargets = Bundles::kTargets;
  static constexpr int kMembers = Bundles::kGroupSources;
  // Large filters gain from a branch round the rows of padding.
  static constexpr bool kSkipsPadding = P::down().filter > 3;

  static TILEGEN_DEVICE int channel_lane() { return 0; }
  static TILEGEN_DEVICE int lane_strip() { return 0; }

  struct Cell {
    float value[P::kTargetRows][P::kTargetColumns * kLaneTargets];
  };

  // Calls `visit(source's value, age, target's row, target's index in it, member, tap)` for each product.
  template <class Stage, class Visit>
  static TILEGEN_DEVICE void each_product(const Stage& stage, Visit visit) {
#pragma unroll
    for (int line = 0; line < P::kDepths * P::kSourceRows; ++line) {
      const auto sources = stage.source(line);
      P::each_filter_row(line / P::kSourceRows, line % P::kSourceRows, [&](int age, int row, int first_tap) {
#pragma unroll
        for (int s = 0; s < P::across().filter; ++s) {
#pragma unroll
          for (int i = 0; i < P::kTargetColumns * kLaneTargets; ++i) {
            const int column = P::across().source(i / kLaneTargets, s), target = i % kLaneTargets;
#pragma unroll
            for (int member = 0; member < kMembers; ++member) {
              if (column < 0) continue;
              visit(sources(column, Bundles::first_source_of(target) + member), age, row, i, member, first_tap + s);
            }
          }
        }
      });
    }
  }
};

template <class Spec>
class FmaConvolution : public FmaShape<Spec> {
  using Shape = FmaShape<Spec>;
  using P = Plan<Spec>;

 public:
  using Shape::kLaneTargets, Shape::kMembers;
  static constexpr bool kSpreadsNans = false;

  template <class Filter>
  TILEGEN_DEVICE FmaConvolution(const Filter& filter, const Bundle& bundle) {
#pragma unroll
    for (int i = 0; i < kLaneTargets * kMembers; ++i) {
#pragma unroll
      for (int tap = 0; tap < P::kTaps; ++tap) {
        const uint32_t bits =
            filter.bits(bundle.targets.first + i / kMembers, i % kMembers, tap, bundle.targets.count > 0);
        weights_[i / kMembers][i % kMembers][tap] = operand<Spec::kFilter>(bits);
      }
    }
  }

  TILEGEN_DEVICE void clear() { empty(accumulators_); }

  template <class Stage>
  TILEGEN_DEVICE void add(const Stage& stage, bool meets_rows) {
    roll(accumulators_);
    if (Shape::kSkipsPadding && !meets_rows) {
      // Plain moves here would make the compiler move all sums on the other path too.
#pragma unroll
      for (int i = 0; i < sizeof accumulators_ / sizeof(float); ++i) {
        constexpr int kRow = P::kTargetColumns * kLaneTargets;
        accumulators_[i / kRow / P::kTargetRows].value[i / kRow % P::kTargetRows][i % kRow] += 0.0f;
      }
      return;
    }
    Shape::each_product(stage, [&](float value, int age, int row, int i, int member, int tap) {
      float& sum = accumulators_[age].value[row][i];
      sum = fmaf(value, weights_[i % kLaneTargets][member][tap], sum);
    });
  }

  // Of the oldest cell. `index` counts channels, and then columns.
  TILEGEN_DEVICE float finished(int row, int index) const { return accumulators_[P::kAges - 1].value[row][index]; }

 private:
  float weights_[kLaneTargets][kMembers][P::kTaps];
  typename Shape::Cell accumulators_[P::kAges] = {};
};

template <class Spec>
class FmaGradient : public FmaShape<Spec> {
  using Shape = FmaShape<Spec>;
  using P = Plan<Spec>;

 public:
  using Shape::kLaneTargets, Shape::kMembers;
  static constexpr int kWeightSums = kLaneTargets * kMembers * P::kTaps, kSums = kWeightSums + kLaneTargets;

  // `counts` says whether this row of dy is the thread's own, and not just one that its first sources meet.
  template <class Stage>
  TILEGEN_DEVICE void add(const Stage& stage, bool meets_rows, bool counts) {
    const auto dy = stage.dy();
    typename Shape::Cell fresh;
#pragma unroll
    for (int i = 0; i < P::kTargetColumns * kLaneTargets; ++i)
      fresh.value[0][i] = dy(i / kLaneTargets, i % kLaneTargets);
    roll(gradients_, fresh);
    if (counts) {
#pragma unroll
      for (int i = 0; i < P::kTargetColumns * kLaneTargets; ++i)
        accumulators_[kWeightSums + i % kLaneTargets] += fresh.value[0][i];
    }
    if (!meets_rows) return;
    Shape::each_product(stage, [&](float value, int age, int, int i, int member, int tap) {
      float& sum = accumulators_[(i % kLaneTargets * kMembers + member) * P::kTaps + tap];
      sum = fmaf(value, gradients_[age].value[0][i], sum);
    });
  }

  TILEGEN_DEVICE void clear() { empty(gradients_); }

  TILEGEN_DEVICE void finish() {}
  TILEGEN_DEVICE float sum(int index) const { return accumulators_[index]; }

  static TILEGEN_DEVICE GradientPlace place(const Bundle& bundle, int, uint32_t index) {
    const bool exists = bundle.targets.count > 0;
    if (index >= kWeightSums) return {bundle.targets.first + int(index) - kWeightSums, 0, GradientPlace::kBias, exists};
    const int tap = split_off(index, P::kTaps), member = split_off(index, kMembers);
    return {bundle.targets.first + int(index), member, tap, exists};
  }

 private:
  float accumulators_[kSums] = {};
  typename Shape::Cell gradients_[P::kAges] = {};
};

}  // namespace tilegen::native::strips
