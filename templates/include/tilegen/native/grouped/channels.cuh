// Cuts the channels into bundles that can be worked on apart: several whole groups, or some targets of one.
#pragma once

#include "tilegen/native/core/numbers.cuh"
#include "tilegen/problem.h"

namespace tilegen::native {

// Adjacent channels.
struct Channels {
  int first, count;
};

struct Bundle {
  Channels sources, targets;
};

template <class Spec, int MostTargets, int MostSources = 1 << 20>
struct Bundles {
  static constexpr int kGroupSources = Spec::kConvKind == TILEGEN_DGRAD ? Spec::kGroupK : Spec::kGroupC;
  static constexpr int kGroupTargets = Spec::kConvKind == TILEGEN_DGRAD ? Spec::kGroupC : Spec::kGroupK;
  static constexpr int kGroups = greater(lesser(MostSources / kGroupSources, MostTargets / kGroupTargets), 1);
  static constexpr int kParts = ceil_div(kGroupTargets, MostTargets);
  static constexpr int kSources = kGroups * kGroupSources;
  static constexpr int kTargets = lesser(kGroups * kGroupTargets, MostTargets);

  static TILEGEN_DEVICE int count(int groups) { return ceil_div(groups, kGroups) * kParts; }

  // Past the last bundle, the counts are not positive.
  static TILEGEN_DEVICE Bundle at(uint32_t index, int groups) {
    const int skipped = split_off(index, kParts) * kTargets, group = index * kGroups;
    const int held = lesser(groups - group, kGroups);
    return {{group * kGroupSources, held * kGroupSources},
            {group * kGroupTargets + skipped, lesser(held * kGroupTargets - skipped, kTargets)}};
  }

  // The first source of a target's group. Both count within the bundle.
  static TILEGEN_CONSTEXPR int first_source_of(int target) {
    return kGroups == 1 ? 0 : target / kGroupTargets * kGroupSources;
  }

  // Which source of its group a source is to a target, or a number past those if the groups differ.
  static TILEGEN_DEVICE uint32_t member(int source, int target) { return source - first_source_of(target); }
};

}  // namespace tilegen::native
