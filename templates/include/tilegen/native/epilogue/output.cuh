// Writes a warp's accumulators to the output: rows are pixels, and columns are channels.
#pragma once

#include "tilegen/native/core/convolution.cuh"
#include "tilegen/native/epilogue/epilogue.cuh"

namespace tilegen::native {

// Serves `Spec::kColumns` output channels from `first_channel` on.
template <class Spec>
class OutputWriter {
  static constexpr tilegen_type kType = Spec::kOutput;
  static constexpr int kBytes = bytes_of(kType);
  static constexpr int kColumns = Spec::kColumns;
  // Wide tiles go through the same code in parts, which keeps it short.
  static constexpr int kPart = lesser(lowest_bit(kColumns), 64);
  static constexpr int kMine = kPart / 4;
  static constexpr int kVector = lesser(16 / kBytes, lowest_bit(kMine));
  struct Pair;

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

  TILEGEN_DEVICE OutputWriter(const Convolution<Spec>& conv, Shared factors, int first_channel, int channels = kColumns)
      : conv_(conv),
        factors_(factors),
        first_channel_(first_channel),
        channels_(lesser(conv.problem.k - first_channel, channels)),
        result_(static_cast<char*>(conv.arguments.result) + first_channel * conv.output.c * kBytes) {
    const uint32_t alignment = uintptr_t(result_) / kBytes | conv.output.h | conv.problem.k;
    is_odd_ = conv.geometry.planar_output && (uintptr_t(result_) / kBytes | conv.output.h) % 2 != 0;
    vector_ = conv.geometry.planar_output ? 1 : lowest_bit(alignment | kVector);
  }

  TILEGEN_DEVICE char* pixel_at(int n, int z, int y, int x) const {
    return result_ + conv_.output.offset(n, z, y, x) * kBytes;
  }

  // The consumers call this, and synchronise before any `write`.
  TILEGEN_DEVICE void stage_factors() const {
    const int i = thread_index();
    if (i >= kColumns) return;
    const Factors factors = epilogue().factors(first_channel_ + lesser(i, channels_ - 1));
    store_shared<4>(factors_ + 4 * i, {as_bits(factors.bias)});
    store_shared<4>(factors_ + 4 * (kColumns + i), {as_bits(factors.scale)});
  }

  // Each row goes to its pixel's first channel.
  template <class Accumulator>
  TILEGEN_DEVICE void write(Accumulator& accumulator, Destination (&rows)[Accumulator::kRows]) const {
    finish(accumulator, rows, [&](const Pair& pair, float (&values)[2 * kMine]) { store<Accumulator>(pair, values); });
  }

  // The same, but leaves each 16 pixels of each part of the columns to `store(pair, values)`.
  template <class Accumulator, class Store>
  TILEGEN_DEVICE void finish(Accumulator& accumulator, Destination (&rows)[Accumulator::kRows], Store store) const {
#pragma unroll 1
    for (int tile = 0; tile < Accumulator::kRows / 2; ++tile) {
#pragma unroll 1
      for (int first = 0; first < kColumns; first += kPart) {
        finish_part(accumulator, Pair(*this, rows, first + Accumulator::quad_lane() * kVector), store);
        accumulator.template drop_columns<kPart>();
      }
#pragma unroll
      for (int row = 2; row < Accumulator::kRows; ++row) rows[row - 2] = rows[row];
    }
  }

  // What `write` does with those.
  template <class Accumulator>
  TILEGEN_DEVICE void store(Pair pair, float (&values)[2 * kMine]) const {
    if (is_odd_) trade<Accumulator>(pair, values);
    const bool side_by_side = conv_.geometry.planar_output && !is_odd_ && pair.first[1] == pair.first[0] + kBytes &&
                              pair.channels[1] > 0 &&
                              (uintptr_t(pair.first[0]) | pair.channel_bytes) % (2 * kBytes) == 0;
    const auto store_vectors = [&](auto size) {
      pair.template each_element<size.value>(
          [&](int i, char* at, bool exists) { store_global(at, pack_all<kType, size.value>(values + i), exists); });
    };
    if (vector_ == kVector) {
      store_vectors(Constant<kVector>{});
    } else if (vector_ > 1) {
      // Channel counts such as 18 and 20 still allow pairs.
      store_vectors(Constant<2>{});
    } else if (side_by_side) {
      pair.template each_element<1, kMine>([&](int i, char* at, bool exists) {
        const float both[2] = {values[i], values[kMine + i]};
        store_global(at, pack_all<kType, 2>(both), exists);
      });
    } else {
      store_vectors(Constant<1>{});
    }
  }

  // The channel of one of a lane's columns, and how many channels exist.
  static TILEGEN_CONSTEXPR int channel_of(int mine, int quad_lane = 0) {
    return mine / kVector * 4 * kVector + quad_lane * kVector + mine % kVector;
  }
  TILEGEN_DEVICE int channels() const { return channels_; }

 private:
  // One thread's part of two pixels. Value i is its channel i % kMine of pixel i / kMine.
  struct Pair {
    int channel;  // the first
    char* first[2];
    int channels[2];
    int64_t channel_bytes;

    TILEGEN_DEVICE Pair(const OutputWriter& writer, const Destination* rows, int channel)
        : channel(channel), channel_bytes(writer.conv_.output.c * kBytes) {
#pragma unroll
      for (int row = 0; row < 2; ++row) {
        first[row] = rows[row].at + channel * channel_bytes;
        channels[row] = rows[row].exists ? writer.channels_ - channel : -kVector;
      }
    }

    TILEGEN_DEVICE Destination operator()(int i) const {
      const int row = i / kMine, offset = channel_of(i % kMine);
      return {first[row] + offset * channel_bytes, offset < channels[row]};
    }

    template <int Step = 1, int End = 2 * kMine, class Visit>
    TILEGEN_DEVICE void each_element(Visit visit) const {
#pragma unroll
      for (int i = 0; i < End; i += Step) visit(i, (*this)(i).at, (*this)(i).exists);
    }
  };

  TILEGEN_DEVICE Epilogue<Spec> epilogue() const { return {conv_.problem, conv_.arguments}; }

  template <class Accumulator, class Store>
  TILEGEN_DEVICE void finish_part(const Accumulator& accumulator, const Pair& pair, Store store) const {
    float values[2 * kMine];
#pragma unroll
    for (int i = 0; i < 2 * kMine; ++i) values[i] = accumulator(i / kMine, i % kMine);
    epilogue().template apply<kVector>(
        values, [&](int i) { return factors_of(pair.channel, i % kMine); }, pair, vector_ == kVector);
    store(pair, values);
  }

  // Neighbours share their loads.
  TILEGEN_DEVICE Factors factors_of(int first_channel, int mine) const {
    constexpr int kAtOnce = lesser(kVector, 4);
    const auto load = [&](Shared table) {
      const Shared at = table + 4 * (first_channel + channel_of(mine / kAtOnce * kAtOnce));
      return as_float(load_shared<4 * kAtOnce>(at).word[mine % kAtOnce]);
    };
    return {load(factors_ + 4 * kColumns), load(factors_)};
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

  const Convolution<Spec>& conv_;
  Shared factors_;
  int first_channel_, channels_;
  char* result_;
  int vector_;  // the channels that lie side by side and are aligned
  bool is_odd_;
};

}  // namespace tilegen::native
