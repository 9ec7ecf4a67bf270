// How the sliding kernel shares out the input's gradient and its shared memory.
//
// The rows of cells of all images and depths stand side by side, with enough zeros between them for the lags, to make
// one very wide picture. A block goes down a band of that, 64 columns a warpgroup, for one part of the cells' values.
#pragma once

#include "tilegen/native/pipeline/pipeline.cuh"
#include "tilegen/native/pipeline/tiles.cuh"
#include "tilegen/native/sliding/shape.cuh"

namespace tilegen::native {

// One of the blocks that share a part.
struct SlidingJob {
  int part;
  uint32_t share, shares;
  int direction;  // 1 for down, -1 for up
};

// A stretch of rows of cells in one band.
struct Slide {
  uint32_t first_column;
  int direction, first_read, first_written;
  int reads, writes;  // each of the last reads finishes a row
};

// A column of the wide picture, in cells. Depths count from the input's front, and `x` from its padding's left.
struct WideColumn {
  int n, z, x;
  bool exists;
};

template <class Spec>
struct SlidingPlan : SlidingShape<Spec> {
  using S = SlidingShape<Spec>;

  static constexpr int kMostStages = 8;

  // Tensor cores can load squares of 16-bit elements the other way round.
  static constexpr bool kTransposes = S::kBytes == 2 && __CUDA_ARCH__ >= 750;

  // Shared memory: the stages' heads, an mbarrier that the first filter is staged, two tables, the filter, and the
  // stages.
  static constexpr Shared kStaged = kMostStages * kStageHeadBytes, kSources = kStaged + 16;
  static constexpr Shared kFactors = kSources + S::kBandColumns * 16;
  static constexpr Shared kPanels = round_up(kFactors + S::kPart * 8, 1024);

  const Convolution<Spec>& conv;
  const int slices;
  const Cells cells;
  int slice_filter_bytes, stages;
  Shared buffers;
  bool copies;  // whether dy is aligned well enough to be copied, or else is gathered through registers
  int granule;  // the columns in one copy
  int halo;     // the columns of a band that only serve the lags of others
  int pitch, depths, first_row, rows;
  uint64_t columns;

  // The geometry must `suit` cells.
  TILEGEN_DEVICE explicit SlidingPlan(const Convolution<Spec>& conv)
      : conv(conv), slices(ceil_div(conv.problem.k, S::kSlice)), cells(S::cells_of(conv.geometry, slices)) {
    slice_filter_bytes = S::slice_filter_bytes(cells, S::kColumns);
    buffers = kPanels + lesser<int64_t>(int64_t(cells.turns()) * slices * slice_filter_bytes, Spec::kSharedBytes);
    stages = lesser((Spec::kSharedBytes - buffers) / S::kStageBytes, int(kMostStages));

    const Volume &dx = conv.input, &dy = conv.output;
    const uint32_t alignment = uintptr_t(conv.arguments.a) / S::kBytes | dy.h;
    if (conv.geometry.planar_output) {
      const uint32_t aligned = kTransposes ? lowest_bit(alignment | dy.size.w | 8) : 1;
      granule = aligned == 4 ? 2 : aligned;
      copies = granule > 1;
    } else {
      granule = 1;
      copies = (alignment | dy.w) * S::kBytes % 16 == 0;
    }
    halo = (cells.w.lags() + granule - 2) & -granule;

    const int lags_before = cells.w.lags() - 1 - left_pad() / cells.w.length();
    pitch = ceil_div(left_pad() + dx.size.w, cells.w.length());
    if (lags_before > 0) pitch = greater(pitch, ceil_div(dy.size.w, cells.w.fold) + lags_before);
    pitch = (pitch + granule - 1) & -granule;
    depths = ceil_div(conv.pad.d % uint32_t(cells.d.stride) + dx.size.d, cells.d.length());
    first_row = conv.pad.h / uint32_t(cells.h.length());
    rows = ceil_div(conv.pad.h + dx.size.h, cells.h.length()) - first_row;
    columns = uint64_t(conv.problem.n) * depths * uint32_t(pitch);
  }

  // Columns, and rows of bands, are counted in 32 bits: the whole block waits for the first divisions. So are the
  // elements that a cell spans, to save registers.
  TILEGEN_DEVICE bool fits() const {
    const Volume& dx = conv.input;
    const int64_t span =
        dx.offset(0, cells.d.length() - 1, cells.h.length() - 1, cells.w.length()) + (cells.channels - 1) * dx.c;
    return span >> 32 == 0 && stages >= 2 && halo <= S::kMostHalo && cells.d.turns() * cells.w.turns() <= 32 &&
           columns >> 31 == 0 && (columns / 32 + 2) * rows >> 31 == 0;
  }

  TILEGEN_DEVICE uint32_t left_pad() const { return uint32_t(conv.pad.w) + cells.w.lead; }
  TILEGEN_DEVICE int parts() const { return ceil_div(cells.values(), S::kPart); }

  TILEGEN_DEVICE WideColumn column(const Slide& slide, int index) const {
    uint32_t rest = slide.first_column + index;
    const bool exists = rest < uint32_t(columns);
    const int x = split_off(rest, pitch), z = depths == 1 ? 0 : split_off(rest, depths);
    return {int(rest), z, x, exists};
  }

  template <class Visit>
  TILEGEN_DEVICE void each_job(Visit visit) const {
    // Neighbouring blocks go opposite ways, so that they read the rows they share at one time, and those come from
    // memory once. Depths share much more, and so all go one way.
    const auto job = [&](int part, uint32_t share, uint32_t shares) {
      visit(SlidingJob{part, share, shares, !keeps_in_step() && S::kLagsDown > 1 && share % 2 ? -1 : 1});
    };
    if constexpr (Spec::kFixed && S::kCells.values() <= S::kPart) {
      job(0, block_index(), block_count());
    } else {
      const Jobs jobs(parts());
      jobs.each([&](int part, int share) { job(part, share, jobs.shares()); });
    }
  }

  // Bands overlap by a halo. They are dealt whole while each block gets one, and the rows of the rest in equal runs.
  template <class Visit>
  TILEGEN_DEVICE void each_slide(const SlidingJob& job, Visit visit) const {
    const int band_cells = S::kBandColumns - halo;
    const uint32_t bands = ceil_div(columns, band_cells);
    const int rounds = bands < job.shares ? 0 : bands / job.shares;
    const uint32_t left = bands - rounds * job.shares, cuts = job.shares / greater(left, 1u);
    uint32_t run = left * rows;
    const uint32_t extra = split_off(run, job.shares);
    uint32_t run_band = run * job.share + lesser(job.share, extra);
    int run_begin = split_off(run_band, rows), run_end = run_begin + run + (job.share < extra);
    // Cutting all the bands alike idles a few blocks, but saves each the start of a second slide.
    const uint32_t alike = ceil_div(rows, cuts);
    if (alike < run + S::kLagsDown + (cells.d.fold > 1 || conv.geometry.planar_output ? run / 4 : 0)) {
      run_band = job.share;
      const uint32_t cut = split_off(run_band, cuts);
      uint32_t shorter = rows;
      const uint32_t longer = split_off(shorter, cuts);
      run_begin = shorter * cut + lesser(cut, longer);
      run_end = run_band < left ? run_begin + shorter + (cut < longer) : 0;
    }
#pragma unroll 1
    for (int i = 0; i < rounds + 2; ++i) {
      // A run may reach into a second band. Taking that piece first keeps depths in step.
      const int piece = (i - rounds) ^ (job.direction < 0 || keeps_in_step());
      const uint32_t band = i < rounds ? i * job.shares + job.share : rounds * job.shares + run_band + piece;
      const int begin = i < rounds || piece ? 0 : run_begin;
      const int end = i < rounds ? rows : piece ? run_end - rows : lesser(run_end, rows);
      if (begin < end) visit(slide_over(band * band_cells - halo, job.direction, first_row + begin, first_row + end));
    }
  }

 private:
  // Whether neighbouring bands read the same pixels, or the same stretches of memory, and had best do so at one time.
  TILEGEN_DEVICE bool keeps_in_step() const { return cells.d.turns() > 1 || conv.geometry.planar_output; }

  static TILEGEN_DEVICE Slide slide_over(uint32_t first_column, int direction, int begin, int end) {
    const int top = begin - S::kLagsDown + 1;
    if (direction < 0) return {first_column, direction, end - 1, end - 1, end - top, end - begin};
    return {first_column, direction, greater(top, 0), begin, end - greater(top, 0), end - begin};
  }
};

}  // namespace tilegen::native
