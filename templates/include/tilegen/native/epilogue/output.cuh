// Turns an MMA's sums into the output: scale, bias, old result, activation, rounding and the store.
#pragma once

#include "tilegen/native/core/convolution.cuh"
#include "tilegen/native/epilogue/activation.cuh"

namespace tilegen::native {

// Where a row of sums goes: its pixel's first channel, unless it is past the end of the tile.
struct Destination {
  char* at;
  bool exists;
};

// A channel's scale, with alpha in it, and its bias. An s32 bias is in the units of the sum, and so is scaled too.
template <class Spec>
TILEGEN_DEVICE Bits<8> factors_of(const Convolution<Spec>& conv, int channel) {
  const tilegen_problem& problem = conv.problem;
  const float scale = problem.scale ? load_element(problem.scale, conv.arguments.scale, channel) : 1;
  if (is_integer(Spec::kFilter) && problem.bias == TILEGEN_S32) {
    const int bias = load_global<4>(static_cast<const char*>(conv.arguments.bias) + 4 * channel).word[0];
    return {as_bits(conv.arguments.alpha * scale), as_bits(conv.arguments.alpha * scale * bias)};
  }
  const float bias = problem.bias ? load_element(problem.bias, conv.arguments.bias, channel) : 0;
  return {as_bits(conv.arguments.alpha * scale), as_bits(bias)};
}

// Serves `Spec::kColumns` output channels from `first_channel` on.
template <class Spec>
class Epilogue {
  static constexpr tilegen_type kType = Spec::kOutput;
  static constexpr int kBytes = bytes_of(kType);
  static constexpr int kColumns = Spec::kColumns;
  // Wide tiles go through the same code in parts, which keeps it short.
  static constexpr int kPart = lesser(lowest_bit(kColumns), 64);
  static constexpr int kMine = kPart / 4;
  static constexpr int kVector = lesser(16 / kBytes, lowest_bit(kMine));

 public:
  static constexpr int kSharedBytes = 2 * kColumns * sizeof(float);

  // The channel that belongs in a column of B, so that each thread's sums make whole vectors of the output.
  static TILEGEN_CONSTEXPR int channel_in(int column) {
    return channel_of(column / 8 * 2 + column % 2, column / 2 % 4);
  }

  // The pixel, among a warp's 16, that belongs in a quad's row 0 or 1. A planar output wants them side by side.
  static TILEGEN_DEVICE int pixel_in(const Geometry& geometry, int quad, int row) {
    return geometry.planar_output ? 2 * quad + row : quad + 8 * row;
  }

  TILEGEN_DEVICE Epilogue(const Convolution<Spec>& conv, Shared factors, int first_channel, int channels = kColumns)
      : conv_(conv),
        factors_(factors),
        first_channel_(first_channel),
        channels_(lesser(conv.problem.k - first_channel, channels)),
        result_(static_cast<char*>(conv.arguments.result) + first_channel * conv.output.c * kBytes) {
    const uint32_t alignment = uintptr_t(result_) / kBytes | conv.output.h | conv.problem.k;
    is_odd_ = conv.geometry.planar_output && (uintptr_t(result_) / kBytes | conv.output.h) % 2 != 0;
    vectors_ = !conv.geometry.planar_output && alignment % kVector == 0;
  }

  TILEGEN_DEVICE char* pixel_at(int n, int z, int y, int x) const {
    return result_ + conv_.output.offset(n, z, y, x) * kBytes;
  }

  // The consumers call this, and synchronise before any `write`.
  TILEGEN_DEVICE void stage_factors() const {
    const int i = thread_index();
    if (i >= kColumns) return;
    const Bits<8> factors = factors_of(conv_, first_channel_ + lesser(i, channels_ - 1));
    store_shared<4>(factors_ + 4 * i, {factors.word[1]});
    store_shared<4>(factors_ + 4 * (kColumns + i), {factors.word[0]});
  }

  template <class Accumulator>
  TILEGEN_DEVICE void write(Accumulator& accumulator, Destination (&rows)[Accumulator::kRows]) const {
#pragma unroll 1
    for (int tile = 0; tile < Accumulator::kRows / 2; ++tile) {
#pragma unroll 1
      for (int first = 0; first < kColumns; first += kPart) {
        write_part(accumulator, Pair(*this, rows, first + Accumulator::quad_lane() * kVector));
        accumulator.template drop_columns<kPart>();
      }
#pragma unroll
      for (int row = 2; row < Accumulator::kRows; ++row) rows[row - 2] = rows[row];
    }
  }

 private:
  static TILEGEN_CONSTEXPR int channel_of(int mine, int quad_lane = 0) {
    return mine / kVector * 4 * kVector + quad_lane * kVector + mine % kVector;
  }

  // One thread's part of two pixels. Value i is its channel i % kMine of pixel i / kMine.
  struct Pair {
    int channel;  // the first
    char* first[2];
    int channels[2];
    int64_t channel_bytes;

    TILEGEN_DEVICE Pair(const Epilogue& epilogue, const Destination* rows, int channel)
        : channel(channel), channel_bytes(epilogue.conv_.output.c * kBytes) {
#pragma unroll
      for (int row = 0; row < 2; ++row) {
        first[row] = rows[row].at + channel * channel_bytes;
        channels[row] = rows[row].exists ? epilogue.channels_ - channel : -kVector;
      }
    }

    template <int Step = 1, int End = 2 * kMine, class Visit>
    TILEGEN_DEVICE void each_element(Visit visit) const {
#pragma unroll
      for (int i = 0; i < End; i += Step) {
        const int row = i / kMine, offset = channel_of(i % kMine);
        visit(i, first[row] + offset * channel_bytes, offset < channels[row]);
      }
    }
  };

  template <class Accumulator>
  TILEGEN_DEVICE void write_part(const Accumulator& accumulator, const Pair& pair) const {
    const float alpha = conv_.arguments.alpha;
    const auto sum = [&](int i) { return accumulator(i / kMine, i % kMine); };
    float values[2 * kMine];
    // Factors cost as much shared-memory traffic as a small MMA, so only those in use are read.
    if (conv_.problem.scale) {
      each_factor<2>(pair.channel, [&](int i, const float* f) { values[i] = fmaf(sum(i), f[1], f[0]); });
    } else if (conv_.problem.bias) {
      each_factor<1>(pair.channel, [&](int i, const float* f) { values[i] = fmaf(sum(i), alpha, f[0]); });
    } else {
      each_factor<0>(pair.channel, [&](int i, const float*) { values[i] = sum(i) * alpha; });
    }
    if (conv_.arguments.beta != 0) {
      pair.each_element([&](int i, char* at, bool exists) {
        values[i] += conv_.arguments.beta * load_element<kType>(at, 0, exists);
      });
    }
    activate(values, conv_.problem.activation, conv_.arguments.negative_slope);
    store<Accumulator>(pair, values);
  }

  // Visits each value of a pair with the first `Count` of its channel's bias and scale.
  template <int Count, class Visit>
  TILEGEN_DEVICE void each_factor(int channel, Visit visit) const {
    constexpr int kAtOnce = lesser(kVector, 4);
#pragma unroll
    for (int first = 0; first < kMine; first += kAtOnce) {
      const Shared at = factors_ + 4 * (channel + channel_of(first));
      using Factors = Bits<4 * kAtOnce>;
      const Factors biases = Count > 0 ? load_shared<4 * kAtOnce>(at) : Factors{};
      const Factors scales = Count > 1 ? load_shared<4 * kAtOnce>(at + 4 * kColumns) : Factors{};
#pragma unroll
      for (int i = 0; i < 2 * kAtOnce; ++i) {
        const float factors[2] = {as_float(biases.word[i / 2]), as_float(scales.word[i / 2])};
        visit(i % 2 * kMine + first + i / 2, factors);
      }
    }
  }

  // Neighbouring lanes trade halves, so that each has one pixel of both one's channels. Then a store of single
  // elements covers 16 pixels of a plane, and not every second one.
  template <class Accumulator>
  static TILEGEN_DEVICE void trade(Pair& pair, float (&values)[2 * kMine]) {
    const int odd = Accumulator::quad_lane() % 2;
#pragma unroll
    for (int i = 0; i < kMine; ++i) {
      const float theirs = shfl_xor(odd ? values[i] : values[kMine + i], Accumulator::kQuadLaneStep);
      values[i] = odd ? theirs : values[i];
      values[kMine + i] = odd ? values[kMine + i] : theirs;
    }
    pair.first[0] = odd ? pair.first[1] - kVector * pair.channel_bytes : pair.first[0];
    pair.first[1] = pair.first[0] + kVector * pair.channel_bytes;
    pair.channels[0] = odd ? pair.channels[1] + kVector : pair.channels[0];
    pair.channels[1] = pair.channels[0] - kVector;
  }

  template <class Accumulator>
  TILEGEN_DEVICE void store(Pair pair, float (&values)[2 * kMine]) const {
    if (is_odd_) trade<Accumulator>(pair, values);
    const bool side_by_side = conv_.geometry.planar_output && !is_odd_ && pair.first[1] == pair.first[0] + kBytes &&
                              pair.channels[1] > 0 &&
                              (uintptr_t(pair.first[0]) | pair.channel_bytes) % (2 * kBytes) == 0;
    if (vectors_) {
      pair.template each_element<kVector>(
          [&](int i, char* at, bool exists) { store_global(at, pack_all<kType, kVector>(values + i), exists); });
    } else if (side_by_side) {
      pair.template each_element<1, kMine>([&](int i, char* at, bool exists) {
        const float both[2] = {values[i], values[kMine + i]};
        store_global(at, pack_all<kType, 2>(both), exists);
      });
    } else {
      pair.each_element(
          [&](int i, char* at, bool exists) { store_global(at, pack_all<kType, 1>(values + i), exists); });
    }
  }

  const Convolution<Spec>& conv_;
  Shared factors_;
  int first_channel_, channels_;
  char* result_;
  bool vectors_, is_odd_;
};

}  // namespace tilegen::native
