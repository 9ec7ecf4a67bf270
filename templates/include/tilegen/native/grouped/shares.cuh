// How the blocks share a grouped convolution: each keeps to a chunk of the channels, and does a share of its pixels.
#pragma once

#include "tilegen/native/core/numbers.cuh"

namespace tilegen::native {

// Into how many pieces to cut each of `tasks` tasks of one `length`, for `workers` to be done soonest, if each piece
// costs `overhead` more. The whole warp calls it: lane i tries to fill i + 1 rounds of the workers, up to `rounds`.
TILEGEN_DEVICE int best_cut(uint32_t tasks, uint32_t length, uint32_t overhead, uint32_t workers, int rounds) {
  const uint32_t pieces = clamp((lane_index() % rounds + 1) * workers / tasks, 1u, length);
  const float cost = float(ceil_div(tasks * pieces, workers)) * (ceil_div(length, pieces) + overhead);
  uint32_t best = (as_bits(cost) & ~31) | lane_index();
#pragma unroll
  for (int step = 1; step < 32; step *= 2) best = lesser(best, as_bits(shfl_xor(as_float(best), step)));
  return uniform(shfl(pieces, best % 32));
}

// A count for `best_cut`, to which all large ones are alike.
TILEGEN_DEVICE uint32_t capped(uint64_t count) { return lesser<uint64_t>(count, 1 << 30); }

class Shares {
 public:
  // If the chunks are shared at all, a block has no more jobs than this.
  static constexpr int kMostRounds = 4;

  // A chunk has `length` steps of work, and starting a job costs as much as `overhead` of them.
  TILEGEN_DEVICE Shares(int chunks, uint64_t length, int overhead)
      : chunks_(chunks), count_(best_cut(chunks, capped(length), overhead, block_count(), kMostRounds)) {}

  TILEGEN_DEVICE int chunks() const { return chunks_; }
  TILEGEN_DEVICE int count() const { return count_; }
  TILEGEN_DEVICE int job(int chunk, int share) const { return share * chunks_ + chunk; }

  // Calls `body(chunk, share)` for this block's jobs. Neighbouring blocks have the same pixels, and so meet in L2.
  template <class Body>
  TILEGEN_DEVICE void each(Body body) const {
#pragma unroll 1
    for (int job = block_index(); job < chunks_ * count_; job += block_count()) {
      uint32_t share = job;
      const int chunk = split_off(share, chunks_);
      body(chunk, share);
    }
  }

 private:
  int chunks_, count_;
};

}  // namespace tilegen::native
