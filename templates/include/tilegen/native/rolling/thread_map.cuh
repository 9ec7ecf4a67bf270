// Which channels and which strip each thread of a block has.
//
// An engine gives a bundle of channels to one thread, or to a warp whose lanes then have several strips of it. The
// threads for all the bundles of the block's chunk make one replica, and each further replica has further strips.
#pragma once

#include "tilegen/native/grouped/channels.cuh"

namespace tilegen::native::strips {

template <class Spec, class Engine>
struct ThreadMap {
  using Bundles = typename Engine::Bundles;
  static constexpr int kReplicaThreads = Spec::kBundles * Engine::kBundleThreads,
                       kReplicas = Spec::kThreads / kReplicaThreads;
  static constexpr int kStrips = kReplicas * Engine::kBundleStrips,
                       kStripThreads = kReplicaThreads / Engine::kBundleStrips;
  static constexpr int kSources = ceil_div(Spec::kBundles, Bundles::kParts) * Bundles::kSources;
  static constexpr int kTargets = Spec::kBundles < Bundles::kParts
                                      ? Spec::kBundles * Bundles::kTargets
                                      : kSources / Bundles::kGroupSources * Bundles::kGroupTargets;
  static_assert(Spec::kBundles % Bundles::kParts == 0 || Bundles::kParts % Spec::kBundles == 0);

  static TILEGEN_DEVICE bool is_taken() {
    return Spec::kThreads % kReplicaThreads == 0 || thread_index() < kReplicas * kReplicaThreads;
  }
  static TILEGEN_DEVICE int bundle_index(int thread = thread_index()) {
    return uint32_t(thread) / Engine::kBundleThreads % Spec::kBundles;
  }

  static TILEGEN_DEVICE int strip() {
    return is_taken() ? uint32_t(thread_index()) / kReplicaThreads * Engine::kBundleStrips + Engine::lane_strip() : 0;
  }

  // Among the threads of its strip.
  static TILEGEN_DEVICE uint32_t rank() {
    return bundle_index() * (kStripThreads / Spec::kBundles) + Engine::channel_lane();
  }

  static TILEGEN_DEVICE Bundle bundle(int groups, int chunk, int index = bundle_index()) {
    return Bundles::at(chunk * Spec::kBundles + index, groups);
  }

  // All the bundles of a chunk, as one.
  static TILEGEN_DEVICE Bundle chunk(int groups, int chunk) {
    const Bundle first = bundle(groups, chunk, 0);
    return {{first.sources.first, lesser(groups * Bundles::kGroupSources - first.sources.first, kSources)},
            {first.targets.first, lesser(groups * Bundles::kGroupTargets - first.targets.first, kTargets)}};
  }
};

}  // namespace tilegen::native::strips
