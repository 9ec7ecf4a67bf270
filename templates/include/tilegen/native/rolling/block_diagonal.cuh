// The engines that use tensor cores: a warp has 16 target channels and up to 32 sources. Several groups among them make
// a block-diagonal filter. The MMA's pixels belong to different strips, so each tap is just other registers.
#pragma once

#include "tilegen/native/grouped/channels.cuh"
#include "tilegen/native/grouped/definition.cuh"
#include "tilegen/native/ptx/mma.cuh"
#include "tilegen/native/rolling/plan.cuh"

namespace tilegen::native::strips {

// `ChannelLanes` lanes share a strip, each with some adjacent channels.
template <class Spec, int ChannelLanes>
struct BlockDiagonalShape {
  static constexpr tilegen_type kType = GroupedLayer<Spec>::kSource;
  static constexpr int kPerWord = 4 / bytes_of(kType);
  static constexpr int kSources = Bundles<Spec, 16>::kGroupSources > 16 ? 32 : 16;
  using Bundles = native::Bundles<Spec, 16, kSources>;
  static constexpr int kBundleThreads = 32, kBundleStrips = 32 / ChannelLanes;
  static constexpr int kLaneSources = kSources / ChannelLanes, kLaneTargets = 16 / ChannelLanes;
};

// A quad has a strip, whose two halves are its rows of A. The weights are B.
template <class Spec>
class BlockDiagonalConvolution : public BlockDiagonalShape<Spec, 4> {
  using Shape = BlockDiagonalShape<Spec, 4>;
  using P = Plan<Spec>;
  using Shape::kPerWord, Shape::kType;
  static constexpr int kHalf = P::kTargetColumns / 2, kSteps = Shape::kLaneSources / kPerWord / 2;
  static_assert(kHalf % P::across().cell_targets() == 0);

 public:
  static constexpr bool kSpreadsNans = Shape::Bundles::kGroups > 1;

  static TILEGEN_DEVICE int channel_lane() { return lane_index() % 4; }
  static TILEGEN_DEVICE int lane_strip() { return lane_index() / 4; }

  template <class Filter>
  TILEGEN_DEVICE BlockDiagonalConvolution(const Filter& filter, const Bundle& bundle) {
#pragma unroll
    for (int i = 0; i < 2 * Shape::kLaneSources; ++i) {
      const int tile = i / Shape::kLaneSources, own = i % Shape::kLaneSources;
      // A column of B is the target that the lane which gets its sums must store.
      const int target = lane_strip() / 2 * 4 + tile * 2 + lane_strip() % 2;
      const uint32_t source = Shape::Bundles::member(channel_lane() * Shape::kLaneSources + own, target);
      const bool exists = target < bundle.targets.count && source < Shape::Bundles::kGroupSources;
#pragma unroll
      for (int tap = 0; tap < P::kTaps; ++tap) {
        const uint32_t bits = filter.bits(bundle.targets.first + target, source, tap, exists);
        uint32_t& word = weights_[tap][own / kPerWord / 2][tile].word[own / kPerWord % 2];
        word = kType == TILEGEN_TF32 ? round_to_tf32(bits) : own % 2 ? word | bits << 16 : bits;
      }
    }
  }

  TILEGEN_DEVICE void clear() { empty(accumulators_); }

  template <class Stage>
  TILEGEN_DEVICE void add(const Stage& stage, bool) {
    roll(accumulators_);
#pragma unroll
    for (int line = 0; line < P::kDepths * P::kSourceRows; ++line) {
      const auto sources = stage.source(line);
#pragma unroll
      for (int i = 0; i < P::across().filter * kSteps * kHalf; ++i) {
        const int column = i % kHalf, step = i / kHalf % kSteps, s = i / kHalf / kSteps;
        if (P::across().source(column, s) < 0) continue;
        Bits<16> a;
#pragma unroll
        for (int j = 0; j < 4; ++j) {
          const int source = P::across().source(column + j % 2 * kHalf, s), channel = (2 * step + j / 2) * kPerWord;
          a.word[j] = sources.word(source, channel, source);
        }
        P::each_filter_row(line / P::kSourceRows, line % P::kSourceRows, [&](int age, int row, int first_tap) {
          mma_sync<kType>(accumulators_[age].word[row][column][0], a, weights_[first_tap + s][step][0]);
          mma_sync<kType>(accumulators_[age].word[row][column][1], a, weights_[first_tap + s][step][1]);
        });
      }
    }
  }

  TILEGEN_DEVICE float finished(int row, int index) const {
    const int column = index / 4, channel = index % 4;
    return as_float(
        accumulators_[P::kAges - 1].word[row][column % kHalf][channel / 2][column / kHalf * 2 + channel % 2]);
  }

 private:
  struct Cell {
    uint32_t word[P::kTargetRows][kHalf][2][4];
  };

  Bits<8> weights_[P::kTaps][kSteps][2];
  Cell accumulators_[P::kAges] = {};
};

// The inner dimension runs over four strips and some columns of each. dy is A and the input B. What lands between
// two groups is dropped.
template <class Spec>
class BlockDiagonalGradient : public BlockDiagonalShape<Spec, 8> {
  using Shape = BlockDiagonalShape<Spec, 8>;
  using P = Plan<Spec>;
  using Shape::kPerWord, Shape::kType;
  static constexpr int kSteps = P::kTargetColumns / kPerWord / 2;
  static_assert(P::kTargetColumns % (2 * kPerWord) == 0);

 public:
  using Shape::kLaneSources;
  static constexpr int kWeightSums = P::kTaps * kLaneSources * 4, kSums = kWeightSums + 2;

  static TILEGEN_DEVICE int channel_lane() { return lane_index() / 4; }
  static TILEGEN_DEVICE int lane_strip() { return lane_index() % 4; }

  template <class Stage>
  TILEGEN_DEVICE void add(const Stage& stage, bool, bool counts) {
    const auto dy = stage.dy();
    Cell fresh;
#pragma unroll
    for (int i = 0; i < 4 * kSteps; ++i) {
      const int column = i / 2 * kPerWord, channel = i % 2;
      fresh.step[i / 4].word[i % 4] = dy.word(column, channel, column + kPerWord - 1);
    }
    roll(gradients_, fresh);
    if (counts) {
#pragma unroll
      for (int i = 0; i < 2 * P::kTargetColumns; ++i) bias_[i % 2] += dy(i / 2, i % 2);
    }
#pragma unroll
    for (int line = 0; line < P::kDepths * P::kSourceRows; ++line) {
      const auto sources = stage.source(line);
#pragma unroll
      for (int i = 0; i < kSteps * P::across().filter * kLaneSources; ++i) {
        const int channel = i % kLaneSources, s = i / kLaneSources % P::across().filter;
        const int step = i / kLaneSources / P::across().filter;
        Bits<8> b;
#pragma unroll
        for (int j = 0; j < 2; ++j) {
          const int column = (2 * step + j) * kPerWord;
          b.word[j] =
              sources.word(P::across().source(column, s), channel, P::across().source(column + kPerWord - 1, s));
        }
        P::each_filter_row(line / P::kSourceRows, line % P::kSourceRows, [&](int age, int, int first_tap) {
          mma_sync<kType>(accumulators_ + ((first_tap + s) * kLaneSources + channel) * 4, gradients_[age].step[step],
                          b);
        });
      }
    }
  }

  TILEGEN_DEVICE void clear() { empty(gradients_); }

  TILEGEN_DEVICE void finish() {
#pragma unroll
    for (int i = 0; i < 4; ++i) bias_[i % 2] += shfl_xor(bias_[i % 2], 1 + i / 2);
  }

  TILEGEN_DEVICE float sum(int index) const {
    return index < kWeightSums ? as_float(accumulators_[index]) : bias_[index - kWeightSums];
  }

  static TILEGEN_DEVICE GradientPlace place(const Bundle& bundle, int lane, uint32_t index) {
    if (index >= kWeightSums) {
      const int target = lane / 4 * 2 + index - kWeightSums;
      return {bundle.targets.first + target, 0, GradientPlace::kBias, lane % 4 == 0 && target < bundle.targets.count};
    }
    const int column = lane % 4 * 2 + split_off(index, 2), target = lane / 4 * 2 + split_off(index, 2);
    const uint32_t member = Shape::Bundles::member(column * kLaneSources + split_off(index, kLaneSources), target);
    return {bundle.targets.first + target, int(member), int(index),
            target < bundle.targets.count && member < Shape::Bundles::kGroupSources};
  }

 private:
  struct Cell {
    Bits<16> step[kSteps];
  };

  uint32_t accumulators_[kWeightSums] = {};
  float bias_[2] = {};
  Cell gradients_[P::kAges] = {};
};

}  // namespace tilegen::native::strips
