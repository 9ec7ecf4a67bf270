// The forward pass by multiply-adds, for planes with windows too long or output channels too few for an MMA.
//
//   input  --L1 cache--> a column in registers --+
//                                                +--multiply-adds--> sums of a few rows --epilogue--> output
//   filter --once------> [filter] ---------------+
//
// A warp's lanes are neighbouring pixels of a row, so they load side by side and share each weight. A thread has
// `kRows` outputs below each other, so one column of the input serves all their windows.
#pragma once

#include "tilegen/native/core/convolution.cuh"
#include "tilegen/native/epilogue/epilogue.cuh"
#include "tilegen/native/pipeline/tiles.cuh"

namespace tilegen::native {

template <class Spec>
class DirectFprop {
  static constexpr Geometry kGeometry = Spec::geometry();
  static constexpr int kRows = Spec::kRows, kColumns = Spec::kColumns, kBytes = bytes_of(Spec::kInput);
  static constexpr int kHeight = kGeometry.filter.h, kWidth = kGeometry.filter.w, kDepth = kGeometry.filter.d;
  // The filter's rows are taken in bands, whose column of the input fits into registers.
  static constexpr int kBand = lesser(kHeight, greater(32 / kColumns, 8));
  // The weights of one column of the filter, row by row and in each for all channels.
  static constexpr int kColumnWeights = round_up(kHeight * kColumns, 4);
  static constexpr int kWeights = kGeometry.channels * kDepth * kWidth * kColumnWeights;
  static_assert(4 * kWeights <= Spec::kSharedBytes);

  struct Sums {
    float of[kColumns][kRows];
  };

 public:
  TILEGEN_DEVICE explicit DirectFprop(const Convolution<Spec>& conv) : conv_(conv) {}

  TILEGEN_DEVICE void run() const {
    const Size size = conv_.output.size;
    const int stacks = ceil_div(size.h, kRows);
    const uint64_t count = uint64_t(conv_.problem.n) * size.d * stacks * size.w;
    const Jobs jobs(ceil_div(conv_.problem.k, kColumns));
    griddepcontrol_wait();
    jobs.each([&](int part, int share) {
      stage_filter(part * kColumns);
      sync_block();
      const uint64_t stretch = (count / jobs.shares() | 31) + 1, end = lesser((share + 1) * stretch, count);
#pragma unroll 1
      for (uint64_t index = share * stretch + thread_index(); index < end; index += Spec::kThreads) {
        uint64_t n = index;
        const int x = split_off(n, size.w), y = split_off(n, stacks) * kRows, z = split_off(n, size.d);
        write(convolve(n, {z, y, x}), n, {z, y, x}, part * kColumns);
      }
      sync_block();
    });
  }

 private:
  TILEGEN_DEVICE void stage_filter(int first_channel) const {
#pragma unroll 4
    for (int i = thread_index(); i < kWeights; i += Spec::kThreads) {
      uint32_t rest = i;
      const int place = split_off(rest, kColumnWeights), s = split_off(rest, kWidth), t = split_off(rest, kDepth);
      const int r = place / kColumns, k = first_channel + place % kColumns;
      const int64_t index = k * conv_.weight_pitch() + conv_.weight_index({int(rest), t, r, s});
      const bool exists = r < kHeight && k < conv_.problem.k;
      store_shared<4>(4 * i, {as_bits(load_operand<Spec::kFilter>(conv_.arguments.b, index, exists))});
    }
  }

  TILEGEN_DEVICE Sums convolve(int n, Size pixel) const {
    Sums sums = {};
#pragma unroll 1
    for (uint32_t plane = 0; plane < kGeometry.channels * kDepth; ++plane) {
      Tap first = {int(plane / kDepth), int(plane % kDepth), 0, 0};
      const Shared weights = 4 * plane * kWidth * kColumnWeights;
#pragma unroll 1
      for (; first.r + kBand <= kHeight; first.r += kBand) add_band<kBand>(sums, n, pixel, first, weights);
      if constexpr (kHeight % kBand) add_band<kHeight % kBand>(sums, n, pixel, first, weights);
    }
    return sums;
  }

  // So many of the filter's rows, from the `first` tap on.
  template <int Band>
  TILEGEN_DEVICE void add_band(Sums& sums, int n, Size pixel, Tap first, Shared weights) const {
    constexpr int kStride = kGeometry.stride.h, kLength = (kRows - 1) * kStride + Band;
    const Volume& input = conv_.input;
    auto [z, y, x] = conv_.input_position(pixel, first);
    const char* top =
        static_cast<const char*>(conv_.arguments.a) + (input.offset(n, z, y, x) + first.c * input.c) * kBytes;
    const int64_t pitch = input.h * kBytes;
    uint64_t rows_inside = 0;
#pragma unroll
    for (int i = 0; i < kLength; ++i) rows_inside |= uint64_t(input.holds(z, uint32_t(y) + i, 0)) << i;
    weights += 4 * first.r * kColumns;
    // Nothing else hides the loads' latency, so as many are in flight as the registers hold.
#pragma unroll(clamp((128 - kRows * kColumns) / kLength, 1, 5))
    for (int s = 0; s < kWidth; ++s, weights += 4 * kColumnWeights, top += kBytes) {
      const uint64_t inside = input.holds(0, 0, uint32_t(x) + s) ? rows_inside : 0;
      float column[kLength];
      const char* at = top;
#pragma unroll
      for (int i = 0; i < kLength; ++i, at += pitch)
        column[i] = load_operand<Spec::kInput>(opaque(at), 0, inside >> i & 1);
#pragma unroll
      for (int i = 0; i < Band * kColumns; ++i) {
        const float weight = as_float(load_shared<16>(weights + i / 4 * 16).word[i % 4]);
        float (&mine)[kRows] = sums.of[i % kColumns];
#pragma unroll
        for (int row = 0; row < kRows; ++row) mine[row] = fmaf(column[row * kStride + i / kColumns], weight, mine[row]);
      }
    }
  }

  TILEGEN_DEVICE void write(Sums sums, int n, Size pixel, int first_channel) const {
    const Volume& output = conv_.output;
    const Epilogue<Spec> epilogue(conv_.problem, conv_.arguments);
#pragma unroll 1
    for (int k = first_channel; k < lesser(first_channel + kColumns, conv_.problem.k); ++k) {
      const auto destination = [&](int row) {
        const int64_t offset = output.offset(n, pixel.d, pixel.h, pixel.w) + row * output.h + k * output.c;
        return Destination{static_cast<char*>(conv_.arguments.result) + offset * bytes_of(Spec::kOutput),
                           row < output.size.h - pixel.h};
      };
      const Factors factors = epilogue.factors(k);
      epilogue.apply(sums.of[0], [&](int) { return factors; }, destination);
#pragma unroll
      for (int row = 0; row < kRows; ++row)
        store_global(destination(row).at, pack_all<Spec::kOutput, 1>(sums.of[0] + row), destination(row).exists);
      // Registers cannot be indexed, so the next channel's sums move up.
#pragma unroll
      for (int i = 0; i < (kColumns - 1) * kRows; ++i)
        sums.of[i / kRows][i % kRows] = sums.of[i / kRows + 1][i % kRows];
    }
  }

  const Convolution<Spec>& conv_;
};

template <class Spec>
TILEGEN_DEVICE void direct(const tilegen_problem& problem, const tilegen_arguments& arguments) {
  griddepcontrol_launch_dependents();
  DirectFprop<Spec>(Convolution<Spec>(problem, arguments)).run();
}

}  // namespace tilegen::native
