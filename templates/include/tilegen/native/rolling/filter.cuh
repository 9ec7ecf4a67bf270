// The filter of a block's channels, on its way to registers. Threads that each fetched their own weights from global
// memory would touch a line for every one.
#pragma once

#include "tilegen/native/grouped/channels.cuh"
#include "tilegen/native/load/copies.cuh"
#include "tilegen/native/rolling/plan.cuh"

namespace tilegen::native::strips {

// It lies from `Start` on in shared memory.
template <class Spec, class ThreadMap, Shared Start>
class StagedFilter {
  using Layer = GroupedLayer<Spec>;
  static constexpr int kBytes = bytes_of(Spec::kFilter), kFilterBytes = Spec::kGroupC * Plan<Spec>::kTaps * kBytes;
  static constexpr Shared kFactors = Start, kWeights = round_up(kFactors + ThreadMap::kTargets * sizeof(Factors), 16);
  static_assert(kWeights + (Layer::kTransposed ? ThreadMap::kSources : ThreadMap::kTargets) * kFilterBytes <=
                Spec::kSharedBytes);

 public:
  // The whole block copies a chunk's weights as they lie, and each target's scale and bias.
  TILEGEN_DEVICE StagedFilter(const Layer& layer, const Bundle& chunk)
      : layer_(layer), targets_(chunk.targets), outputs_(Layer::kTransposed ? chunk.sources : chunk.targets) {
    const char* from = static_cast<const char*>(layer.arguments.b) + int64_t(outputs_.first) * kFilterBytes;
    const int bytes = outputs_.count * kFilterBytes, in_chunks = uintptr_t(from) % 16 ? 0 : bytes / 16 * 16;
#pragma unroll 1
    for (int at = thread_index() * 16; at < in_chunks; at += Spec::kThreads * 16)
      cp_async<16>(kWeights + at, from + at, true);
#pragma unroll 1
    for (int i = thread_index(); i < targets_.count; i += Spec::kThreads) {
      layer.epilogue().factors(targets_.first + i).store(kFactors + i * sizeof(Factors));
    }
#pragma unroll 4
    for (int at = in_chunks + thread_index() * kBytes; at < bytes; at += Spec::kThreads * kBytes) {
      store_shared(kWeights + at, load_global<kBytes>(from + at));
    }
    cp_async_wait_all();
    sync_block();
  }

  // The bits of the weight that joins a target channel to the `member`-th source of its group, or else zeros.
  TILEGEN_DEVICE uint32_t bits(int channel, int member, int tap, bool exists) const {
    const int first = exists ? layer_.weight_index(channel, member, 0, outputs_.first) : 0;
    return load_shared<kBytes>(kWeights + (first + layer_.within_filter(0, tap)) * kBytes).word[0] &
           opaque(exists ? ~0u : 0);
  }

  // Where a thread's factors start. One that is past the last channel reads any.
  TILEGEN_DEVICE Shared factors(int channel) const {
    return kFactors + (channel - targets_.first < targets_.count ? channel - targets_.first : 0) * sizeof(Factors);
  }

 private:
  const Layer& layer_;
  Channels targets_, outputs_;
};

}  // namespace tilegen::native::strips
