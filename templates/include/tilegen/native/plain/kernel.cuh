// Any grouped convolution, with its geometry at run time: a thread for each element of the result, or in wgrad a warp.
#pragma once

#include "tilegen/native/epilogue/epilogue.cuh"
#include "tilegen/native/grouped/gradient_sums.cuh"

namespace tilegen::native::terms {

// Neighbouring threads take neighbouring elements.
template <class Spec>
TILEGEN_DEVICE void convolve(const GroupedLayer<Spec>& layer) {
  using Layer = GroupedLayer<Spec>;
  const Volume& target = layer.target();
  const Size size = target.size;
  const Epilogue<Spec> epilogue(layer.problem, layer.arguments);
  const int channels = Layer::kTransposed ? layer.problem.c : layer.problem.k;
  const uint64_t elements = uint64_t(layer.problem.n) * channels * size.d * size.h * size.w;
  griddepcontrol_wait();
#pragma unroll 1
  for (uint64_t index = block_index() * Spec::kThreads + thread_index(); index < elements;
       index += block_count() * Spec::kThreads) {
    uint64_t n = index;
    const int inner = split_off(n, target.w);
    const int x = split_off(n, size.w), y = split_off(n, size.h), z = split_off(n, size.d);
    const int channel = inner + split_off(n, target.w == 1 ? channels : 1);
    const Point point = {int(n), channel, {z, y, x}};
    const Destination to = layer.destination(point);
    const Factors factors = epilogue.factors(channel);
    float value[1] = {target_sum(layer, point)};
    epilogue.apply(value, [&](int) { return factors; }, [&](int) { return to; });
    store_global(to.at, pack_all<Layer::kTarget, 1>(value));
  }
}

// A chunk has a sum for each warp. The same weight of neighbouring output channels reads the same pixels.
template <class Spec>
struct Places {
  static constexpr int kSums = Spec::kThreads / 32;

  static TILEGEN_DEVICE uint64_t count(const GroupedLayer<Spec>& layer) {
    return (uint64_t(layer.group_c()) * layer.taps() + 1) * layer.problem.k;
  }

  static TILEGEN_DEVICE GradientPlace at(const GroupedLayer<Spec>& layer, int chunk, int index) {
    uint64_t tap = uint64_t(chunk) * kSums + index;
    const bool exists = tap < count(layer);
    const int k = split_off(tap, layer.problem.k), c = split_off(tap, layer.group_c());
    return {k, c, tap == layer.taps() ? GradientPlace::kBias : int(tap), exists};
  }
};

template <class Spec>
TILEGEN_DEVICE void sum_gradient(const GroupedLayer<Spec>& layer) {
  constexpr int kSums = Places<Spec>::kSums;
  const uint64_t pixels = output_pixels(layer);
  const Shares shares((Places<Spec>::count(layer) + kSums - 1) / kSums, (pixels + 31) / 32, 4);
  const GradientSums<Spec, Places<Spec>> sums(layer, shares);
  if (layer.arguments.pass > 0) return sums.add_shares();
  const uint64_t stretch = (pixels + shares.count() - 1) / shares.count();
  griddepcontrol_wait();
  shares.each([&](int chunk, int share) {
    const GradientPlace place = Places<Spec>::at(layer, chunk, warp_index());
    const uint64_t begin = share * stretch, end = place.exists ? lesser(begin + stretch, pixels) : 0;
    const float sum = gradient_sum(layer, place, begin, end);
    const Shared mine = 4 * warp_index();
    if (lane_index() == 0) store_shared<4>(mine, {as_bits(sum)});
    sync_block();
    sums.template hand_in<0, kSums>(chunk, share,
                                    [](int index) { return as_float(load_shared<4>(4 * index).word[0]); });
    sync_block();
  });
}

}  // namespace tilegen::native::terms

namespace tilegen::native {

template <class Spec>
TILEGEN_DEVICE void plain(const tilegen_problem& problem, const tilegen_arguments& arguments) {
  griddepcontrol_launch_dependents();
  const GroupedLayer<Spec> layer(problem, arguments);
  if constexpr (Spec::kConvKind == TILEGEN_WGRAD) {
    terms::sum_gradient(layer);
  } else {
    terms::convolve(layer);
  }
}

}  // namespace tilegen::native
