// A layer of stride 1 as the one that goes the other way, so that few output channels become few input channels.
//
//   layer:    x, C channels --filter-------------------------------> y, K channels
//   mirror:   y, K channels --filter flipped, padding complemented--> x, C channels
//
// The one's fprop is the other's dgrad, and their wgrads are the same. The filter stays as it lies: Convolution knows
// where a mirror's weights are. A window that lies wholly in the layer's padding makes the mirror's negative.
#pragma once

#include "tilegen/native/core/convolution.cuh"

namespace tilegen::native {

// The Spec of the mirror. The channels in the layer's geometry are its output's.
template <class Spec>
struct Mirror : Spec {
  static constexpr bool kMirrored = true;
  static constexpr tilegen_conv_kind kConvKind = Spec::kConvKind == TILEGEN_FPROP   ? TILEGEN_DGRAD
                                                 : Spec::kConvKind == TILEGEN_DGRAD ? TILEGEN_FPROP
                                                                                    : TILEGEN_WGRAD;
  static constexpr tilegen_type kInput = Spec::kOutput, kOutput = Spec::kInput;

  static TILEGEN_CONSTEXPR Geometry geometry() {
    const Geometry g = Spec::geometry();
    return {g.channels, g.filter, g.stride, g.dilation, g.reach().w - g.usual_pad, g.planar_output, g.planar_input};
  }

  static TILEGEN_DEVICE tilegen_problem of(const tilegen_problem& layer) {
    constexpr Size kReach = Spec::geometry().reach();
    const int reach[] = {kReach.d, kReach.h, kReach.w};
    tilegen_problem mirror = layer;
    mirror.c = layer.k, mirror.k = layer.c;
    mirror.input = layer.output, mirror.output = layer.input;
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
      mirror.input_size[axis] += layer.pad_begin[axis] + layer.pad_end[axis] - reach[axis];
      mirror.pad_begin[axis] = reach[axis] - layer.pad_begin[axis];
      mirror.pad_end[axis] = reach[axis] - layer.pad_end[axis];
    }
    return mirror;
  }

  static TILEGEN_DEVICE tilegen_arguments of(const tilegen_arguments& layer) {
    tilegen_arguments mirror = layer;
    if (kConvKind == TILEGEN_WGRAD) mirror.a = layer.b, mirror.b = layer.a;
    return mirror;
  }
};

}  // namespace tilegen::native
