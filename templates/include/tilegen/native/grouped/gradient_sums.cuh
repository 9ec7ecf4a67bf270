// Adds up what the blocks found of a filter's gradient, always in the same order, and writes it.
//
// Each job hands in `Places::kSums` sums for its chunk of channels. If it had the chunk to itself they are final.
// Otherwise they wait in the workspace for a second launch.
#pragma once

#include "tilegen/native/epilogue/epilogue.cuh"
#include "tilegen/native/grouped/definition.cuh"
#include "tilegen/native/grouped/shares.cuh"

namespace tilegen::native {

// `Places::at(layer, chunk, index)` says what a sum is the gradient of.
template <class Spec, class Places>
class GradientSums {
  static constexpr int kSums = Places::kSums;
  static_assert(Shares::kMostRounds * kSums * sizeof(float) <= Spec::kWorkspaceBytes);

 public:
  TILEGEN_DEVICE GradientSums(const GroupedLayer<Spec>& layer, const Shares& shares) : layer_(layer), shares_(shares) {}

  // The whole block calls this, and `sum_at(index)` gives each sum from `Begin` to `End`.
  template <int Begin, int End, class SumAt>
  TILEGEN_DEVICE void hand_in(int chunk, int share, SumAt sum_at) const {
    if (shares_.count() > 1) {
#pragma unroll 8
      for (int first = Begin; first < End; first += Spec::kThreads) {
        const int index = first + thread_index();
        store_global<4>(partial(chunk, share, index), {as_bits(sum_at(lesser(index, End - 1)))}, index < End);
      }
      return;
    }
#pragma unroll 1
    for (int first = Begin; first < End; first += Spec::kThreads) {
      const int index = first + thread_index();
      write(chunk, index, sum_at(lesser(index, End - 1)), index < End);
    }
  }

  // The second launch. Where sums are few, several lanes split the shares of each.
  TILEGEN_DEVICE void add_shares() const {
    const int total = shares_.count() == 1 ? 0 : shares_.chunks() * kSums;
    const int warps = block_count() * (Spec::kThreads / 32), warp = warp_index() * block_count() + block_index();
    int abreast = 1;
    while (abreast < 32 && abreast * warps < total) abreast *= 2;
    uint32_t split = lane_index();
    const int splits = 32 / abreast, mine = split_off(split, abreast);
    griddepcontrol_wait();
#pragma unroll 1
    for (int first = warp * abreast; first < total; first += warps * abreast) {
      uint32_t chunk = first + mine;
      const int index = split_off(chunk, kSums);
      const int shares = first + mine < total ? shares_.count() : 0;
      float sum[1] = {};
      constexpr int kAtOnce = 16;
#pragma unroll 1
      for (int share = split; share < shares; share += kAtOnce * splits) {
        Bits<4> loaded[kAtOnce];
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
          loaded[i] = load_global<4>(partial(chunk, share + i * splits, index), share + i * splits < shares);
        }
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) sum[0] += as_float(loaded[i].word[0]);
      }
      sum_over_lanes(sum, abreast);
      write(chunk, index, sum[0], shares > 0 && split == 0);
    }
  }

 private:
  TILEGEN_DEVICE char* partial(int chunk, int share, int index) const {
    return static_cast<char*>(layer_.arguments.workspace) + (shares_.job(chunk, share) * kSums + index) * 4;
  }

  // The whole warp calls this.
  TILEGEN_DEVICE void write(int chunk, int index, float sum, bool wanted) const {
    const GradientPlace place = Places::at(layer_, chunk, index);
    const bool is_bias = place.tap == GradientPlace::kBias;
    wanted = wanted && place.exists && (!is_bias || layer_.problem.bias);
    // A tile's pixels past the edge have a gradient of zero, which does not cancel a NaN or infinity under them.
    each_lane_that(wanted && sum != sum, [&](int lane) {
      const GradientPlace theirs = {shfl(place.k, lane), shfl(place.c, lane), shfl(place.tap, lane), true};
      const float exact = gradient_sum(layer_, theirs, 0, output_pixels(layer_));
      if (lane == lane_index()) sum = exact;
    });
    if (!wanted) return;
    const tilegen_arguments& arguments = layer_.arguments;
    if (is_bias) {
      accumulate_bias(layer_.problem, arguments, place.k, sum);
    } else {
      accumulate<Spec::kFilter>(arguments, arguments.result, layer_.weight_index(place.k, place.c, place.tap), sum);
    }
  }

  const GroupedLayer<Spec>& layer_;
  const Shares& shares_;
};

}  // namespace tilegen::native
