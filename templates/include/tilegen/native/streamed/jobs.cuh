// Cuts a streamed GEMM into tiles, and deals them to the blocks.
#pragma once

#include "tilegen/native/load/panel_loader.cuh"
#include "tilegen/native/mma/panel_mma.cuh"

namespace tilegen::native {

// One tile of one of several GEMMs of the same size.
struct alignas(16) StreamJob {
  uint64_t first_row, gemm;
  int first_column;
  int rows, columns;  // the tile's size, which may reach past the GEMM's. No rows mean that no job is left.
  int unused;
};

// Blocks take jobs in rounds, and those of a round share their rows as far as they can, so that L2 serves them.
// Rather than leave blocks idle in the last round, the later tiles have fewer rows; and fewer columns, if even that
// gives no block a second tile.
template <int Warpgroups, int Columns, bool CanNarrow>
class StreamJobs {
 public:
  TILEGEN_DEVICE StreamJobs(uint64_t rows, int columns, uint64_t gemms) : gemms_(gemms) {
    // A band is one warpgroup's rows.
    const uint64_t blocks = block_count(), bands = (rows + kWarpgroupRows - 1) / kWarpgroupRows;
    is_narrow_ = CanNarrow && bands * gemms * ceil_div(columns, kSquareColumns) <= blocks;
    column_tiles_ = is_narrow_ ? ceil_div(columns, kSquareColumns) : ceil_div(columns, Columns);
    const uint64_t across = gemms * column_tiles_;
    const uint64_t rounds = ((bands + Warpgroups - 1) / Warpgroups * across + blocks - 1) / blocks;
    row_tiles_ = lesser(rounds * blocks / across, bands);
    warpgroups_ = bands / row_tiles_;
    taller_tiles_ = bands - warpgroups_ * row_tiles_;
  }

  // This block's first job, its second, and so on.
  TILEGEN_DEVICE StreamJob operator[](uint32_t serial) const {
    uint64_t index = uint64_t(serial) * block_count() + block_index();
    const int columns = is_narrow_ ? kSquareColumns : Columns, column_tile = split_off(index, column_tiles_);
    const uint64_t tile = index / gemms_;
    const int warpgroups = tile < row_tiles_ ? warpgroups_ + (tile < taller_tiles_) : 0;
    return {(tile * warpgroups_ + lesser(tile, taller_tiles_)) * kWarpgroupRows,
            index - tile * gemms_,
            column_tile * columns,
            warpgroups * kWarpgroupRows,
            columns,
            0};
  }

 private:
  uint64_t gemms_, row_tiles_, taller_tiles_;
  int column_tiles_, warpgroups_;
  bool is_narrow_;
};

}  // namespace tilegen::native
