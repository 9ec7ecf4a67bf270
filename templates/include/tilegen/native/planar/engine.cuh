// What the planar engines share. An engine works on a unit of the tile's planes: one, or 16 for a whole MMA. It takes
// the unit's sources in slices, and a line is one row of the filter for one slice.
#pragma once

#include "tilegen/native/planar/plan.cuh"

namespace tilegen::native::planes {

template <class Spec, int Targets, int SliceSources>
struct Units {
  using P = Plan<Spec>;
  using Bundles = native::Bundles<Spec, Targets, greater(P::Bundles::kGroupSources, Targets)>;
  static constexpr int kTargets = Targets, kSliceSources = SliceSources,
                       kFilterRows = P::deep().filter * P::down().filter;
  static constexpr int kCount = P::Bundles::kParts > 1
                                    ? ceil_div(P::kPlanes, Targets)
                                    : ceil_div(P::Bundles::kGroups, Bundles::kGroups) * Bundles::kParts;
  static constexpr int kSlices = ceil_div(Bundles::kSources, SliceSources), kLines = kSlices * kFilterRows;

  // Its first planes in the tile and in the patch.
  static TILEGEN_DEVICE int first_target(int unit) { return Bundles::at(unit, 1).targets.first; }
  static TILEGEN_DEVICE int first_source(int unit) { return Bundles::at(unit, 1).sources.first; }

  // Whether a unit's target is one of the tile's so many planes.
  static TILEGEN_DEVICE bool has(int unit, int target, int planes) {
    return first_target(unit) + target < planes && (Targets == 1 || target < Bundles::at(unit, 1 << 20).targets.count);
  }
};

// So many elements from a row of a box.
template <class Box, int Count>
struct Elements {
  static constexpr tilegen_type kType = Box::kType;
  static constexpr int kPerWord = 4 / bytes_of(kType), kChunks = ceil_div(Count, 4 * kPerWord);
  Bits<16> chunks[kChunks];

  Elements() = default;

  TILEGEN_DEVICE explicit Elements(Shared from) {
#pragma unroll
    for (int i = 0; i < kChunks; ++i) chunks[i] = load_shared<16>(from + i * Box::kChunkStep);
  }

  TILEGEN_DEVICE uint32_t word_with(int i) const { return chunks[i / kPerWord / 4].word[i / kPerWord % 4]; }
  TILEGEN_DEVICE float operator[](int i) const { return operand<kType>(word_with(i), i % kPerWord); }

  // A word of an MMA's operand: element `i`, and if the type has 16 bits element `j` of `second`.
  TILEGEN_DEVICE uint32_t paired(int i, const Elements& second, int j) const {
    if constexpr (kType == TILEGEN_TF32) return round_to_tf32(word_with(i));
    if (&second == this && i % 2 == 0 && j == i + 1) return word_with(i);
    return prmt(word_with(i), second.word_with(j), 0x5410 + i % 2 * 0x22 + j % 2 * 0x2200);
  }
};

}  // namespace tilegen::native::planes
