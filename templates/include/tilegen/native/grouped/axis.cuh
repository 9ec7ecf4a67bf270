// Which tap joins a position of the result to one of the tensor that it is computed from, along one axis.
//
// The source is the input and the target the output, or the other way round in dgrad. Both are cut into cells of one
// stride, so that counted from the start of any cell the answer is the same, and is known at compile time.
#pragma once

#include "tilegen/native/core/numbers.cuh"

namespace tilegen::native {

TILEGEN_CONSTEXPR int floor_div(int x, int step) { return x >= 0 ? x / step : -ceil_div(-x, step); }

struct Axis {
  int filter, stride, dilation;
  bool transposed;
  int usual_pad;      // with which the first cell starts at the first target
  int alignment = 1;  // of the first source under that padding, a power of two
  int spacing = 1;    // between positions in the tensors

  // At stride 1, a dilated filter is a plain one on each of `dilation` interleaved sequences.
  TILEGEN_CONSTEXPR Axis deinterleaved() const {
    return stride > 1 || filter == 1 ? *this : Axis{filter, 1, 1, transposed, usual_pad, 1, dilation};
  }

  TILEGEN_CONSTEXPR int span() const { return (filter - 1) * dilation + 1; }
  TILEGEN_CONSTEXPR int cell_sources() const { return transposed ? 1 : stride; }
  TILEGEN_CONSTEXPR int cell_targets() const { return transposed ? stride : 1; }

  // How far into the dilated filter the two positions meet.
  TILEGEN_CONSTEXPR int offset(int target, int source) const {
    return transposed ? target + phase() + (reach() + lead() - source) * stride : source - lead() - target * stride;
  }

  // The tap at an offset, or -1.
  TILEGEN_CONSTEXPR int tap_at(int offset) const {
    return uint32_t(offset) < uint32_t(span()) && offset % dilation == 0 ? offset / dilation : -1;
  }

  TILEGEN_CONSTEXPR int tap(int target, int source) const { return tap_at(offset(target, source)); }

  // The source that a tap joins to a target, or -1.
  TILEGEN_CONSTEXPR int source(int target, int tap) const {
    if (!transposed) return lead() + target * stride + tap * dilation;
    const int distance = offset(target, 0) - tap * dilation;
    return distance % stride == 0 ? distance / stride : -1;
  }

  // The first source that a target can depend on, and the sources that so many targets need.
  TILEGEN_CONSTEXPR int nearest_source(int target) const {
    return lead() + (transposed ? reach() - floor_div(span() - 1 - target - phase(), stride) : target * stride);
  }

  TILEGEN_CONSTEXPR int sources(int targets) const {
    return lead() + (transposed ? reach() + (targets - 1 + phase()) / stride + 1 : (targets - 1) * stride + span());
  }

  // Where the first cell starts in each tensor. That may be before the tensor does.
  TILEGEN_CONSTEXPR int first_target(int pad) const {
    return transposed ? -int((uint32_t(pad) + stride - phase()) % stride) : 0;
  }

  TILEGEN_CONSTEXPR int first_source(int pad) const { return first_needed(pad) - lead(); }

 private:
  TILEGEN_CONSTEXPR int phase() const { return usual_pad % stride; }
  TILEGEN_CONSTEXPR int reach() const { return floor_div(span() - 1 - phase(), stride); }
  TILEGEN_CONSTEXPR int lead() const { return first_needed(usual_pad) & (alignment - 1); }

  TILEGEN_CONSTEXPR int first_needed(int pad) const {
    return transposed ? (pad + first_target(pad) - phase()) / stride - reach() * spacing : -pad;
  }
};

}  // namespace tilegen::native
