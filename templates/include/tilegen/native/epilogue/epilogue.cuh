// The arithmetic from a sum to a value of the result, for any algorithm:
//
//   activation(alpha * scale * sum + bias + beta * old)
#pragma once

#include "tilegen/native/epilogue/activation.cuh"

namespace tilegen::native {

// Where a value of the result goes, unless it lies outside the tensor or the tile.
struct Destination {
  char* at;
  bool exists;
};

// A channel's scale, with alpha in it, and its bias.
struct Factors {
  float scale, bias;

  static TILEGEN_DEVICE Factors load(Shared at) {
    const Bits<8> bits = load_shared<8>(at);
    return {as_float(bits.word[0]), as_float(bits.word[1])};
  }
  TILEGEN_DEVICE void store(Shared at) const { store_shared<8>(at, {as_bits(scale), as_bits(bias)}); }
};

template <class Spec>
class Epilogue {
 public:
  static constexpr tilegen_type kResult = Spec::kConvKind == TILEGEN_FPROP ? Spec::kOutput : Spec::kInput;

  TILEGEN_DEVICE Epilogue(const tilegen_problem& problem, const tilegen_arguments& arguments)
      : problem_(problem), arguments_(arguments) {}

  // Whether the result is only the sums times alpha.
  TILEGEN_DEVICE bool is_plain() const {
    return !(problem_.scale | problem_.bias | problem_.activation | as_bits(arguments_.beta));
  }

  // Reads global memory. An s32 bias is in the units of the sum, and so is scaled too.
  TILEGEN_DEVICE Factors factors(int channel) const {
    const float scale =
        arguments_.alpha * (problem_.scale ? load_element(problem_.scale, arguments_.scale, channel) : 1);
    if (is_integer(Spec::kFilter) && problem_.bias == TILEGEN_S32) {
      return {scale, scale * int(load_global<4>(static_cast<const char*>(arguments_.bias) + 4 * channel).word[0])};
    }
    return {scale, problem_.bias ? load_element(problem_.bias, arguments_.bias, channel) : 0};
  }

  // Turns sums into values in place. Value i has `factors_of(i)`, and its old self is at `destination_of(i)`.
  // With `vectors`, each `Vector` values lie side by side, are aligned, and exist if their first does.
  template <int Vector = 1, int Count, class FactorsOf, class DestinationOf>
  TILEGEN_DEVICE void apply(float (&values)[Count], FactorsOf factors_of, DestinationOf destination_of,
                            bool vectors = true) const {
    const auto each = [&](auto function) {
#pragma unroll
      for (int i = 0; i < Count; ++i) values[i] = function(values[i], i);
    };
    // Factors can cost as much shared-memory traffic as a small MMA, so only those in use are read.
    if (problem_.scale) {
      each([&](float sum, int i) { return fmaf(sum, factors_of(i).scale, factors_of(i).bias); });
    } else if (problem_.bias) {
      each([&](float sum, int i) { return fmaf(sum, arguments_.alpha, factors_of(i).bias); });
    } else {
      each([&](float sum, int) { return sum * arguments_.alpha; });
    }
    if (arguments_.beta != 0) {
      Vector == 1 || vectors ? add_old<Vector>(values, destination_of) : add_old<1>(values, destination_of);
    }
    activate(values, problem_.activation, arguments_.negative_slope);
  }

 private:
  template <int Vector, int Count, class DestinationOf>
  TILEGEN_DEVICE void add_old(float (&values)[Count], DestinationOf destination_of) const {
    constexpr int kBytes = bytes_of(kResult), kPerWord = 4 / kBytes;
#pragma unroll
    for (int first = 0; first < Count; first += Vector) {
      const Destination from = destination_of(first);
      const auto old = load_global<Vector * kBytes>(from.at, from.exists);
#pragma unroll
      for (int i = 0; i < Vector; ++i)
        values[first + i] += arguments_.beta * unpack<kResult>(old.word[i / kPerWord], i % kPerWord);
    }
  }

  const tilegen_problem& problem_;
  const tilegen_arguments& arguments_;
};

// wgrad's epilogue, for one element of the filter's or the bias's gradient: alpha * sum + beta * old.
template <tilegen_type Type>
TILEGEN_DEVICE void accumulate(const tilegen_arguments& arguments, void* tensor, int64_t index, float sum) {
  const float value = arguments.alpha * sum + arguments.beta * load_element<Type>(tensor, index, arguments.beta != 0);
  store_global(static_cast<char*>(tensor) + index * bytes_of(Type), pack_all<Type, 1>(&value));
}

TILEGEN_DEVICE void accumulate_bias(const tilegen_problem& problem, const tilegen_arguments& arguments, int channel,
                                    float sum) {
  with_float_type(problem.bias,
                  [&](auto type) { accumulate<tilegen_type(type.value)>(arguments, arguments.bias, channel, sum); });
}

}  // namespace tilegen::native
