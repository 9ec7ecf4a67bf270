// How the output is shared out: in strips of even width, whose rows are dealt to the blocks in equal runs.
#pragma once

#include "tilegen/native/core/window.cuh"

namespace tilegen::native {

// Work that comes in parts, such as tiles of channels, each shared evenly among as many blocks as there are for it.
class Jobs {
 public:
  TILEGEN_DEVICE explicit Jobs(int parts)
      : parts_(parts), shares_(parts == 1 ? block_count() : greater(block_count() / parts, 1)) {}

  TILEGEN_DEVICE int parts() const { return parts_; }
  TILEGEN_DEVICE int shares() const { return shares_; }

  // Calls `body(part, share)` for this block's jobs: at most one, unless there are more parts than blocks.
  template <class Body>
  TILEGEN_DEVICE void each(Body body) const {
#pragma unroll 1
    for (int job = block_index(); job < parts_ * shares_; job += block_count()) {
      uint32_t share = job;
      const int part = parts_ == 1 ? 0 : split_off(share, parts_);
      body(part, share);
    }
  }

 private:
  int parts_, shares_;
};

// A rectangle of output pixels at one depth of one image.
struct Tile {
  int n, z, y, x;
  int height, width;
  Divisor by_width;

  TILEGEN_DEVICE int pixels() const { return height * width; }
};

// The strips of a row. The last may be narrower.
struct Strips {
  int count, width, last_width;

  TILEGEN_DEVICE Strips(int row, const Window& window) : count(ceil_div(row, window.width)) {
    // Strips of a planar output keep to whole sectors of memory, if they are wide enough.
    const int granule = window.geometry.planar_output && window.width % 16 == 0 ? 16 : window.granule();
    width = count == 1 ? row : round_up(ceil_div(row, count), granule);
    last_width = row - (count - 1) * width;
  }
};

// One block's tiles. The rows are dealt in rounds, so that at any time the GPU works on one stretch of the tensors
// and the blocks find their neighbours' input in L2. The first tiles are small, so that work begins early.
class TileWalk {
 public:
  TILEGEN_DEVICE TileWalk(int images, Size size, const Window& window, int max_height, int block, int blocks)
      : strips_(size.w, window),
        depth_(size.d),
        height_(size.h),
        across_(strips_.count),
        by_width_(strips_.width),
        by_last_width_(strips_.last_width),
        most_rows_(max_height),
        next_rows_(ceil_div(256, window.width)),
        block_(block),
        blocks_(blocks),
        undealt_(uint64_t(images) * size.d * size.h * strips_.count) {
    skip(deal());
  }

  // A block with no rows gets one tile of none, with which to tell its consumers to stop.
  TILEGEN_DEVICE bool done() const { return started_ && left_ == 0; }

  TILEGEN_DEVICE Tile next() {
    const int height = lesser(lesser(lesser(next_rows_, most_rows_), height_ - y_), left_);
    const bool is_last = strip_ + 1 == strips_.count;
    const Tile tile = {n_,
                       z_,
                       y_,
                       strip_ * strips_.width,
                       height,
                       is_last ? strips_.last_width : strips_.width,
                       is_last ? by_last_width_ : by_width_};
    started_ = true;
    next_rows_ = lesser(2 * next_rows_, most_rows_);
    left_ -= height;
    skip(height + (left_ == 0 ? deal() : 0));
    return tile;
  }

 private:
  // Takes this block's run of the next round, and returns the rows up to it. The last round shares out what is left.
  TILEGEN_DEVICE int deal() {
    const uint32_t round = lesser(undealt_, uint64_t(blocks_) * most_rows_);
    uint32_t share = round;
    const int extra = split_off(share, blocks_), before = share * block_ + lesser(block_, extra), gap = after_ + before;
    undealt_ -= round;
    left_ = share + (block_ < extra);
    after_ = round - before - left_;
    return gap;
  }

  TILEGEN_DEVICE void skip(uint32_t rows) {
    y_ = split_off(rows += y_, height_);
    strip_ = split_off(rows += strip_, across_);
    z_ = split_off(rows += z_, depth_);
    n_ += rows;
  }

  Strips strips_;
  Radix depth_, height_, across_;
  Divisor by_width_, by_last_width_;
  int most_rows_, next_rows_;
  int block_;
  Radix blocks_;
  uint64_t undealt_;
  int left_, after_ = 0;  // rows of this round: the block's own, and those of later blocks
  int n_ = 0, z_ = 0, y_ = 0, strip_ = 0;
  bool started_ = false;
};

}  // namespace tilegen::native
