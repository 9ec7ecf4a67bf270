// Puts a tile of dy right in its panels, where it could not land as the MMA wants it. The consumer warps do this.
#pragma once

#include "tilegen/native/split_k/plan.cuh"

namespace tilegen::native {

// By how many bytes, modulo 16, a tile's first channel landed late, and each next one later.
struct Skew {
  int first, step;

  TILEGEN_DEVICE bool exists() const { return first >= 0; }
  TILEGEN_DEVICE int of(int channel) const { return (first + channel * step) & 15; }
};

constexpr int kNoSkew = -1;

template <class Spec>
class GradientSettler {
  using Plan = SplitKPlan<Spec>;
  static constexpr int kWarps = Plan::kConsumerWarps;

 public:
  static TILEGEN_DEVICE void settle(const Plan& plan, Shared panels, int pixels, Skew skew) {
    const int bytes = ceil_div(pixels, Plan::kPanelPixels) * Plan::kPanelSize;
    if (plan.lands_turned()) {
#pragma unroll 1
      for (int at = warp_index() * 32 * kPanelBytes; at < bytes; at += kWarps * 32 * kPanelBytes)
        transpose_square<32, Spec::kInput == TILEGEN_TF32>(panels + at);
    } else if (Spec::kShifts && skew.exists()) {
      shift_planes(panels, pixels * Plan::kBytes, skew);
    } else if (Spec::kInput == TILEGEN_TF32) {
      round_panels<32 * kWarps>(panels, bytes);
    }
  }

 private:
  static TILEGEN_DEVICE Bits<16> rounded(Bits<16> chunk) {
    return Spec::kInput == TILEGEN_TF32 ? round_to_tf32(chunk) : chunk;
  }

  // Eight lanes move a channel's `bytes` back by its skew, panel by panel, and fill up the last with zeros.
  static TILEGEN_DEVICE void shift_planes(Shared panels, int bytes, Skew skew) {
    const int lane = anew(lane_index()), mine = lane % 8 * 16;
#pragma unroll 1
    for (int first = 4 * warp_index(); first < Spec::kColumns; first += 4 * kWarps) {
      const int channel = first + lane / 8, late = skew.of(channel);
      Shared here = panels + in_panel(channel, mine);
      const int to_next =
          in_panel(channel, (mine + 16) % kPanelBytes) - in_panel(channel, mine) + (lane % 8 == 7) * Plan::kPanelSize;
#pragma unroll 1
      for (int done = 0; done < bytes; done += kPanelBytes, here += Plan::kPanelSize) {
        const int left = bytes - done - mine;
        const Bits<16> low = load_shared<16>(here), high = load_shared<16>(late + left > 16 ? here + to_next : here);
        Bits<16> chunk = bytes_from(low, high, late);
        if (done + kPanelBytes > bytes) {
#pragma unroll
          for (int i = 0; i < 4; ++i) chunk.word[i] &= low_bytes(left - 4 * i);
        }
        sync_warp();
        store_shared(here, rounded(chunk));
      }
    }
  }

  // The 16 bytes from `first` on, of two chunks.
  static TILEGEN_DEVICE Bits<16> bytes_from(Bits<16> low, Bits<16> high, int first) {
    uint32_t words[8];
#pragma unroll
    for (int i = 0; i < 8; ++i) words[i] = i < 4 ? low.word[i % 4] : high.word[i % 4];
#pragma unroll
    for (int i = 0; i < 6; ++i) words[i] = first & 8 ? words[i + 2] : words[i];
#pragma unroll
    for (int i = 0; i < 5; ++i) words[i] = first & 4 ? words[i + 1] : words[i];
#pragma unroll
    for (int i = 0; i < 4; ++i)
      low.word[i] = Plan::kBytes == 4 ? words[i] : funnel_shift(words[i], words[i + 1], first * 8);
    return low;
  }
};

}  // namespace tilegen::native
