// Adds up the filter's gradient, always in the same order: over a block's warps, and then over the blocks.
#pragma once

#include "tilegen/native/epilogue/epilogue.cuh"
#include "tilegen/native/epilogue/nans.cuh"
#include "tilegen/native/split_k/plan.cuh"

namespace tilegen::native {

// Sums travel in packets: two slots by two channels. A part has a row of them for each two channels.
template <class Spec>
class SplitKReduction {
  using Plan = SplitKPlan<Spec>;
  using Accumulator = typename Plan::Accumulator;
  static constexpr int kConsumerWarps = Plan::kConsumerWarps, kLaterThreads = 32 * (kConsumerWarps - Plan::kTogether);
  static constexpr int kTilePackets = Spec::kColumns / 8, kThreadPackets = Plan::kTiles * kTilePackets;
  static_assert(kLaterThreads * kThreadPackets * 16 <= Plan::kHeads,
                "shared memory must hold the sums of all sets of warps but the first");

 public:
  TILEGEN_DEVICE SplitKReduction(const Convolution<Spec>& conv, const Plan& plan, const SplitKParts<Spec>& parts)
      : conv_(conv), plan_(plan), parts_(parts), row_packets_(ceil_div(lesser(parts.slots, parts.part_slots()), 2)) {}

  // The consumers put the block's sums in the workspace. Warps that shared pixels add theirs up in place of the
  // pipeline.
  TILEGEN_DEVICE void hand_in(const Accumulator& accumulator) const {
    Packet packets[kThreadPackets];
#pragma unroll
    for (int i = 0; i < kThreadPackets; ++i) {
      const int row = i / kTilePackets * 2, column = i % kTilePackets * 2;
      packets[i] = {accumulator(row, column), accumulator(row, column + 1), accumulator(row + 1, column),
                    accumulator(row + 1, column + 1)};
    }
    const int set_threads = 32 * parts_.slot_warps, threads = parts_.sets() * set_threads;
    const auto place = [&](int thread, int i) { return (i * kLaterThreads + thread - set_threads) * 16; };
    const bool is_first = warp_index() * 32 < set_threads;
    if (threads > set_threads) {
      sync_warps<kConsumerWarps>();
#pragma unroll
      for (int i = 0; i < kThreadPackets; ++i) {
        if (!is_first) store_shared(place(thread_index(), i), packets[i].bits());
      }
      sync_warps<kConsumerWarps>();
    }
    if (!is_first) return;
#pragma unroll 1
    for (int set = set_threads; set < threads; set += set_threads) {
#pragma unroll
      for (int i = 0; i < kThreadPackets; ++i) packets[i].add(load_shared<16>(place(set + thread_index(), i)));
    }
    const int pair = parts_.my_slot(0) / 2, row_packets = anew(row_packets_);
    char* to = partial(block_index(), Accumulator::quad_lane() * row_packets + pair);
    griddepcontrol_wait();
#pragma unroll
    for (int row = 0; row < kTilePackets; ++row, to += 4 * row_packets * 16) {
#pragma unroll
      for (int tile = 0; tile < Plan::kTiles; ++tile)
        store_for_reuse(to + 8 * tile * 16, packets[tile * kTilePackets + row].bits(), pair + 8 * tile < row_packets);
    }
  }

  // So many threads, which meet in `sync`, write the block's stretch of a part. If they are enough, they split each
  // packet's shares.
  template <class Sync>
  TILEGEN_DEVICE void add_blocks(int part, int my_share, int threads, Sync sync) const {
    const int shares = parts_.jobs.shares(), stretch = round_up(ceil_div(part_packets(), shares), 2);
    const int begin = my_share * stretch, end = lesser(begin + stretch, part_packets());
    const int abreast = clamp(stretch, threads / 32, threads);
    const int splits = lesser(threads / abreast, shares);
    uint32_t split = thread_index();
    const int mine = split_off(split, abreast);
#pragma unroll 1
    for (int first = begin; first < end; first += abreast) {
      sync();
      const bool exists = first + mine < end && split < splits;
      const Destination destination = destination_of(part, first + mine);
      Packet sum = {};
      griddepcontrol_wait();
      constexpr int kAtOnce = 12;
#pragma unroll 1
      for (int share = split; exists && share < shares; share += kAtOnce * splits) {
        Bits<16> loaded[kAtOnce];
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
          const int job = (share + i * splits) * parts_.jobs.parts() + part;
          loaded[i] =
              load_global<16>(partial(shares == 1 ? block_index() : job, first + mine), share + i * splits < shares);
        }
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) sum.add(loaded[i]);
      }
      store_shared(16 * thread_index(), sum.bits());
      sync();
      if (exists && split == 0) {
#pragma unroll 8
        for (int i = 1; i < splits; ++i) sum.add(load_shared<16>(16 * (i * abreast + mine)));
        if constexpr (Spec::kMirrored) correct(destination, sum);
        write(destination, sum);
      }
    }
  }

 private:
  struct Packet {
    float value[4];

    TILEGEN_DEVICE Bits<16> bits() const { return pack_all<TILEGEN_F32, 4>(value); }

    TILEGEN_DEVICE void add(Bits<16> bits) {
#pragma unroll
      for (int i = 0; i < 4; ++i) value[i] += as_float(bits.word[i]);
    }
  };

  // Where a packet goes. A slot's tap is -1 if it has none.
  struct Destination {
    int channel, slot;
    int64_t tap[2];
  };

  TILEGEN_DEVICE int part_packets() const { return row_packets_ * Spec::kColumns / 2; }

  TILEGEN_DEVICE char* partial(int block, int packet) const {
    return static_cast<char*>(conv_.arguments.workspace) + (int64_t(block) * part_packets() + packet) * 16;
  }

  TILEGEN_DEVICE Destination destination_of(int part, uint32_t packet) const {
    const int first = parts_.first_slot(part) + 2 * split_off(packet, row_packets_);
    const auto tap_of = [&](int index) {
      const Slot slot = plan_.slot(index);
      return slot.used ? conv_.weight_index(slot.tap) : -1;
    };
    return {parts_.first_channel(part) + 2 * int(packet), first, {tap_of(first), tap_of(first + 1)}};
  }

  // The layer's input meets the zeros that pad a mirror's, which would spread its NaNs and infinities.
  TILEGEN_DEVICE void correct(const Destination& to, Packet& sum) const {
    if (!has_nan(sum.value)) return;
    correct_nans(sum.value, [&](int i) {
      const Slot slot = plan_.slot(to.slot + i / 2);
      const int channel = to.channel + i % 2;
      return slot.used && channel < conv_.problem.k ? plain_weight_gradient(conv_, channel, slot.tap) : 0;
    });
  }

  TILEGEN_DEVICE void write(const Destination& to, const Packet& sum) const {
    const tilegen_arguments& arguments = conv_.arguments;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int channel = to.channel + i % 2;
      if (channel < conv_.problem.k && to.tap[i / 2] >= 0) {
        accumulate<Spec::kFilter>(arguments, arguments.result, channel * conv_.weight_pitch() + to.tap[i / 2],
                                  sum.value[i]);
      }
    }
    const uint32_t ones = plan_.slots() - to.slot;
#pragma unroll 1
    for (int i = 0; parts_.has_ones(conv_) && ones < 2 && i < 2 && to.channel + i < conv_.problem.k; ++i) {
      const float value = ones ? (i ? sum.value[3] : sum.value[2]) : i ? sum.value[1] : sum.value[0];
      accumulate_bias(conv_.problem, arguments, to.channel + i, value);
    }
  }

  const Convolution<Spec>& conv_;
  const Plan& plan_;
  const SplitKParts<Spec>& parts_;
  int row_packets_;
};

}  // namespace tilegen::native
