// The reference convolution on the device, written to be obviously right: a thread sums one result at a time, in
// double. Ranks, types and layouts are run-time values, so that every reference kernel is this one function.
#pragma once

#include <cstdint>

#include "tilegen/problem.h"
#include "tilegen/reference/tensor.cuh"

namespace tilegen::reference {

struct Complex {
  double real, imaginary;
};

class Convolution {
 public:
  __device__ Convolution(const tilegen_problem& problem, const tilegen_arguments& arguments)
      : problem_(problem),
        arguments_(arguments),
        group_c_(problem.c / problem.groups),
        group_k_(problem.k / problem.groups),
        input_{problem.input, problem.n, problem.c, {}},
        filter_{problem.filter, problem.k, group_c_, {}},
        output_{problem.output, problem.n, problem.k, {}} {
    for (int axis = 0; axis < 3; ++axis) {
      const int64_t padded = int64_t{problem.input_size[axis]} + problem.pad_begin[axis] + problem.pad_end[axis];
      const int64_t window = (int64_t{problem.filter_size[axis]} - 1) * problem.dilation[axis] + 1;
      input_.size[axis] = problem.input_size[axis];
      filter_.size[axis] = problem.filter_size[axis];
      output_.size[axis] = (padded - window) / problem.stride[axis] + 1;
    }
  }

  // Computes the share of thread `thread` out of `threads`.
  __device__ void run(int64_t thread, int64_t threads) const {
    const int kind = problem_.conv_kind;
    const Tensor& result = kind == TILEGEN_FPROP ? output_ : kind == TILEGEN_DGRAD ? input_ : filter_;
    // Two elements at a time, so that no two threads share a byte of a four-bit type.
    for (int64_t pair = thread; 2 * pair < result.span(); pair += threads) {
      for (int64_t offset = 2 * pair; offset < 2 * pair + 2 && offset < result.span(); ++offset) {
        if (Point point; result.locate(offset, point)) write_result(result.format.element, offset, point);
      }
    }
    if (kind == TILEGEN_WGRAD && problem_.bias != TILEGEN_NO_TYPE) {
      for (int64_t k = thread; k < problem_.k; k += threads) {
        write(problem_.bias, arguments_.bias, k, channel_sum(k), 1, 0);
      }
    }
  }

 private:
  __device__ void write_result(int32_t type, int64_t offset, const Point& point) const {
    const bool has_bias = problem_.bias != TILEGEN_NO_TYPE && problem_.conv_kind != TILEGEN_WGRAD;
    const double bias = has_bias ? load(problem_.bias, arguments_.bias, point.channel) : 0;
    const double scale = problem_.scale != TILEGEN_NO_TYPE ? load(problem_.scale, arguments_.scale, point.channel) : 1;
    const Complex total = sum(point);
    if (type == TILEGEN_CF32) {
      write(TILEGEN_F32, arguments_.result, 2 * offset, total.real, scale, bias);
      write(TILEGEN_F32, arguments_.result, 2 * offset + 1, total.imaginary, scale, bias);
    } else {
      write(type, arguments_.result, offset, total.real, scale, bias);
    }
  }

  __device__ void write(int32_t type, void* data, int64_t offset, double sum, double scale, double bias) const {
    // Narrow integers are scaled in f32, and rounding there decides which way a near tie falls.
    const bool in_f32 = type == TILEGEN_S8 || type == TILEGEN_U8 || type == TILEGEN_S4 || type == TILEGEN_U4;
    const auto step = [=](double value) { return in_f32 ? static_cast<float>(value) : value; };
    const double kept = arguments_.beta == 0 ? 0 : step(arguments_.beta * load(type, data, offset));
    const double factor = step(arguments_.alpha * scale);
    // An s32 bias is in the units of the sum.
    const double shift = problem_.bias == TILEGEN_S32 ? step(factor * step(bias)) : bias;
    store(type, data, offset, activate(step(step(step(factor * step(sum)) + shift) + kept)));
  }

  __device__ double activate(double x) const {
    const auto relu6 = [](double y) { return y < 0 ? 0 : y > 6 ? 6 : y; };
    switch (problem_.activation) {
      case TILEGEN_RELU:
        return x < 0 ? 0 : x;
      case TILEGEN_RELU6:
        return relu6(x);
      case TILEGEN_LEAKY_RELU:
        return x < 0 ? x * arguments_.negative_slope : x;
      case TILEGEN_SILU:
        return x / (1 + exp(-x));
      case TILEGEN_GELU:
        return x * erfc(-x / sqrt(2.0)) / 2;
      case TILEGEN_HARD_SWISH:
        return x * relu6(x + 3) / 6;
      default:
        return x;
    }
  }

  // Each term joins a point of the input, the filter and the output; `at` is one of them and the loops give the others.
  __device__ Complex sum(const Point& at) const {
    const int kind = problem_.conv_kind;
    const int64_t planes = kind == TILEGEN_FPROP ? group_c_ : kind == TILEGEN_DGRAD ? group_k_ : problem_.n;
    const int64_t* size = kind == TILEGEN_WGRAD ? output_.size : filter_.size;
    Complex total{0, 0};
    int64_t free[3];
    for (free[0] = 0; free[0] < size[0]; ++free[0]) {
      for (free[1] = 0; free[1] < size[1]; ++free[1]) {
        for (free[2] = 0; free[2] < size[2]; ++free[2]) {
          Point x, w, y;
          if (!join(at.position, free, x, w, y)) continue;
          for (int64_t plane = 0; plane < planes; ++plane) {
            if (kind == TILEGEN_FPROP) {
              x.outer = at.outer, x.channel = at.channel / group_k_ * group_c_ + plane;
              w.outer = at.channel, w.channel = plane;
              add(total, read_input(arguments_.a, x), read(filter_, arguments_.b, w));
            } else if (kind == TILEGEN_DGRAD) {
              y.outer = at.outer, y.channel = at.channel / group_c_ * group_k_ + plane;
              w.outer = y.channel, w.channel = at.channel % group_c_;
              add(total, read(output_, arguments_.a, y), read(filter_, arguments_.b, w));
            } else {
              y.outer = plane, y.channel = at.outer;
              x.outer = plane, x.channel = at.outer / group_k_ * group_c_ + at.channel;
              add(total, read(output_, arguments_.a, y), read_input(arguments_.b, x));
            }
          }
        }
      }
    }
    return total;
  }

  // Solves input = output * stride + tap * dilation - padding along each axis; false if that leaves a tensor.
  __device__ bool join(const int64_t* fixed, const int64_t* free, Point& x, Point& w, Point& y) const {
    const int kind = problem_.conv_kind;
    for (int axis = 0; axis < 3; ++axis) {
      const int64_t tap = kind == TILEGEN_WGRAD ? fixed[axis] : free[axis];
      const int64_t shift = tap * problem_.dilation[axis] - problem_.pad_begin[axis], stride = problem_.stride[axis];
      const int64_t output = kind == TILEGEN_FPROP   ? fixed[axis]
                             : kind == TILEGEN_WGRAD ? free[axis]
                                                     : (fixed[axis] - shift) / stride;
      const int64_t input = output * stride + shift;
      if (kind == TILEGEN_DGRAD && input != fixed[axis]) return false;
      if (input < 0 || input >= input_.size[axis] || output < 0 || output >= output_.size[axis]) return false;
      x.position[axis] = input, w.position[axis] = tap, y.position[axis] = output;
    }
    return true;
  }

  __device__ double channel_sum(int64_t k) const {
    double total = 0;
    Point y{0, k, {}};
    for (y.outer = 0; y.outer < problem_.n; ++y.outer) {
      for (y.position[0] = 0; y.position[0] < output_.size[0]; ++y.position[0]) {
        for (y.position[1] = 0; y.position[1] < output_.size[1]; ++y.position[1]) {
          for (y.position[2] = 0; y.position[2] < output_.size[2]; ++y.position[2]) {
            total += read(output_, arguments_.a, y).real;
          }
        }
      }
    }
    return total;
  }

  __device__ void add(Complex& total, Complex a, Complex b) const {
    total.real += a.real * b.real - a.imaginary * b.imaginary;
    total.imaginary += a.real * b.imaginary + a.imaginary * b.real;
  }

  __device__ static Complex read(const Tensor& tensor, const void* data, const Point& point) {
    const int32_t type = tensor.format.element;
    const int64_t offset = tensor.offset(point);
    if (type == TILEGEN_CF32) return {load(TILEGEN_F32, data, 2 * offset), load(TILEGEN_F32, data, 2 * offset + 1)};
    const double value = load(type, data, offset);
    return {type == TILEGEN_TF32 ? round_to(type, value) : value, 0};
  }

  __device__ Complex read_input(const void* data, const Point& point) const {
    const Complex value = read(input_, data, point);
    if (problem_.input.element != TILEGEN_U8 || problem_.filter.element > TILEGEN_F64) return value;
    const double scale = arguments_.input_scale ? arguments_.input_scale[point.channel] : 1;
    const double offset = arguments_.input_offset ? arguments_.input_offset[point.channel] : 0;
    const Tensor& partner = problem_.conv_kind == TILEGEN_WGRAD ? output_ : filter_;
    return {round_to(partner.format.element, static_cast<float>(value.real * scale + offset)), 0};
  }

  const tilegen_problem& problem_;
  const tilegen_arguments& arguments_;
  const int64_t group_c_, group_k_;
  Tensor input_, filter_, output_;
};

// Right on a one-dimensional grid of any size.
__device__ inline void convolve(const tilegen_problem& problem, const tilegen_arguments& arguments) {
  Convolution(problem, arguments).run(int64_t{blockIdx.x} * blockDim.x + threadIdx.x, int64_t{gridDim.x} * blockDim.x);
}

}  // namespace tilegen::reference
