// A convolution in groups, seen from its pass: each target is a sum over the sources of its group.
#pragma once

#include "tilegen/native/core/convolution.cuh"
#include "tilegen/native/epilogue/epilogue.cuh"
#include "tilegen/native/load/prefetch.cuh"

namespace tilegen::native {

// What does the multiplying.
enum class Engine { kFma, kToeplitz, kBlockDiagonal };

// A place in the input or the output.
struct Point {
  int n, channel;
  Size at;
};

template <class Spec>
TILEGEN_CONSTEXPR int fixed_channels() {
  if constexpr (Spec::kFixed) return Spec::geometry().channels;
  return 0;
}

// The source is the input and the target the output, or the other way round in dgrad. wgrad reads both.
template <class Spec>
struct GroupedLayer : Convolution<Spec> {
  static constexpr bool kTransposed = Spec::kConvKind == TILEGEN_DGRAD;
  static constexpr tilegen_type kSource = kTransposed ? Spec::kOutput : Spec::kInput;
  static constexpr tilegen_type kTarget = kTransposed ? Spec::kInput : Spec::kOutput;
  // The tensors' channels, or 0 if they are known only at run time.
  static constexpr int kC = fixed_channels<Spec>(), kK = kC ? kC / Spec::kGroupC * Spec::kGroupK : 0;
  static constexpr int kAllSources = kTransposed ? kK : kC, kAllTargets = kTransposed ? kC : kK;

  using Convolution<Spec>::Convolution;

  TILEGEN_DEVICE const Volume& source() const { return kTransposed ? this->output : this->input; }
  TILEGEN_DEVICE const Volume& target() const { return kTransposed ? this->input : this->output; }

  TILEGEN_DEVICE const char* source_data() const {
    return static_cast<const char*>(Spec::kConvKind == TILEGEN_WGRAD ? this->arguments.b : this->arguments.a);
  }

  TILEGEN_DEVICE const char* target_data() const {
    return static_cast<const char*>(Spec::kConvKind == TILEGEN_WGRAD ? this->arguments.a : this->arguments.result);
  }

  // The weights, scales and biases would each keep a block waiting for memory, one after the other. Asking for them
  // changes no value, so it need not wait for the previous kernel.
  TILEGEN_DEVICE void prefetch_parameters() const {
    const tilegen_problem& p = this->problem;
    const int channels = kTransposed ? p.c : p.k;
    if (thread_index() >= 32) return;
    prefetch_start<2048>(this->arguments.b, int64_t(p.k) * group_c() * taps() * bytes_of(Spec::kFilter));
    if (p.scale) prefetch_start<2048>(this->arguments.scale, channels * bytes_of(p.scale));
    if (p.bias) prefetch_start<2048>(this->arguments.bias, channels * bytes_of(p.bias));
  }

  TILEGEN_DEVICE Epilogue<Spec> epilogue() const { return {this->problem, this->arguments}; }

  TILEGEN_DEVICE Destination destination(Point point) const {
    const auto [z, y, x] = point.at;
    const int64_t offset = target().offset(point.n, z, y, x) + point.channel * target().c;
    return {static_cast<char*>(this->arguments.result) + offset * bytes_of(kTarget),
            point.n < this->problem.n && target().holds(z, y, x)};
  }

  TILEGEN_DEVICE int group_c() const {
    if constexpr (Spec::kGroupC > 0) return Spec::kGroupC;
    return this->problem.c / this->problem.groups;
  }

  TILEGEN_DEVICE int group_k() const {
    if constexpr (Spec::kGroupK > 0) return Spec::kGroupK;
    return this->problem.k / this->problem.groups;
  }

  TILEGEN_DEVICE int taps() const {
    const Size filter = this->geometry.filter;
    return filter.d * filter.h * filter.w;
  }

  // Where a weight lies among those of its output channel; `c` counts within the group.
  TILEGEN_DEVICE int within_filter(int c, int tap) const {
    return is_planar(this->problem.filter) ? c * taps() + tap : tap * group_c() + c;
  }

  // The weight that joins a target channel to the `member`-th source of its group, from output channel `first_k` on.
  TILEGEN_DEVICE int64_t weight_index(uint32_t channel, int member, int tap, int first_k = 0) const {
    const int c = kTransposed ? split_off(channel, group_c()) : member;
    const int k = kTransposed ? channel * group_k() + member : channel;
    return int64_t(k - first_k) * (group_c() * taps()) + within_filter(c, tap);
  }
};

}  // namespace tilegen::native
