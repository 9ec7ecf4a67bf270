// How the sliding kernel shares out the input's gradient and its shared memory.
//
// The rows of cells of all images and depths stand side by side, with enough zeros between them for the lags, to make
// one very wide picture. A block goes down a band of that, 64 columns a warpgroup, for one part of the cells' values.
#pragma once

#include "tilegen/native/core/shared_memory.cuh"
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
struct SlidingMemory {
  static constexpr int kMostStages = 8;

  SharedAllocator memory{Spec::kSharedBytes};
  Shared heads = memory.take(kMostStages * kStageHeadBytes);
  Shared staged = memory.take(kMbarrierBytes);  // ends a phase when the first filter is there
  Shared sources = memory.take(SlidingShape<Spec>::kBandColumns * 16, 16);
  Shared factors = memory.take(SlidingShape<Spec>::kPart * 8);
  Shared panels = memory.take(0, 1024);  // the filter's, as many as K needs, and then the stages
};

template <class Spec>
struct SlidingPlan : SlidingShape<Spec> {
  using S = SlidingShape<Spec>;

  static constexpr int kMostStages = SlidingMemory<Spec>::kMostStages;

  // Whether planes can be turned round in shared memory. For 16-bit elements that takes tensor cores' loads.
  static constexpr bool kTransposes = S::kBytes == 4 || (S::kBytes == 2 && __CUDA_ARCH__ >= 750);
  static constexpr int kChunkElements = 16 / S::kBytes;
  // Planes are read faster in whole sectors of 32 bytes. For 16 bits that wastes columns, which only a short MMA
  // repays.
  static constexpr bool kKeepsSectors =
      S::kBytes == 4 ||
      (S::kGeometry.filter.d == 1 && S::kCells.w.lags() * S::kColumns <= 48 && S::kGeometry.stride.w == 1);

  static constexpr Shared kStaged = SlidingMemory<Spec>().staged, kSources = SlidingMemory<Spec>().sources;
  static constexpr Shared kFactors = SlidingMemory<Spec>().factors, kPanels = SlidingMemory<Spec>().panels;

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
      const uint32_t aligned = kTransposes ? lowest_bit(alignment | dy.size.w | kChunkElements) : 1;
      granule = aligned == kChunkElements ? aligned : lesser(aligned, 2u);
      copies = granule > 1;
    } else {
      granule = 1;
      copies = (alignment | dy.w) * S::kBytes % 16 == 0;
    }
    const int step = granule == kChunkElements && kKeepsSectors ? 2 * granule : granule;
    halo = (cells.w.last_lag() + step - 1) & -step;

    const int lags_before = cells.w.last_lag() - left_pad() / cells.w.length();
    pitch = ceil_div(left_pad() + dx.size.w, cells.w.length());
    if (lags_before > 0) pitch = greater(pitch, ceil_div(dy.size.w, cells.w.fold) + lags_before);
    pitch = (pitch + step - 1) & -step;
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
    if (Spec::kMirrored && (conv.pad.d | conv.pad.h | conv.pad.w) < 0) return false;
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

  // Bands overlap by a halo. They are dealt whole while each block gets one, and then a run of the rest's rows.
  template <class Visit>
  TILEGEN_DEVICE void each_slide(const SlidingJob& job, Visit visit) const {
    const int band_cells = S::kBandColumns - halo;
    const uint32_t bands = ceil_div(columns, band_cells);
    const int rounds = bands < job.shares ? 0 : bands / job.shares;
    const Run last = last_run(job, rounds * job.shares, bands - rounds * job.shares);
#pragma unroll 1
    for (int i = 0; i < rounds + 2; ++i) {
      // The last run may reach into a second band. Taking that piece first keeps depths in step.
      const int piece = (i - rounds) ^ (job.direction < 0 || keeps_in_step());
      const Run run = i < rounds ? Run{i * job.shares + job.share, 0, rows}
                      : piece    ? Run{last.band + 1, 0, last.end - rows}
                                 : Run{last.band, last.begin, lesser(last.end, rows)};
      if (run.begin >= run.end) continue;
      visit(slide_over(run.band * band_cells - halo, job.direction, first_row + run.begin, first_row + run.end));
    }
  }

 private:
  // Rows of cells, counted from the top of a band.
  struct Run {
    uint32_t band;
    int begin, end;
  };

  // A block's share of the last few bands: an equal run of all their rows, or a cut of one of them. Cutting all the
  // bands alike idles a few blocks, but saves each the start of a second slide.
  TILEGEN_DEVICE Run last_run(const SlidingJob& job, uint32_t first_band, uint32_t bands) const {
    const EvenSplit equal(bands * rows, job.shares);
    const uint32_t cuts = job.shares / greater(bands, 1u);
    const uint32_t second_slide =
        S::kLagsDown + (cells.d.fold > 1 || conv.geometry.planar_output ? equal.least / 4 : 0);
    if (ceil_div(rows, cuts) < equal.least + second_slide) {
      uint32_t band = job.share;
      const uint32_t cut = split_off(band, cuts);
      const EvenSplit alike(rows, cuts);
      return {first_band + band, alike.begin(cut), band < bands ? alike.begin(cut) + alike.size(cut) : 0};
    }
    uint32_t band = equal.begin(job.share);
    const int begin = split_off(band, rows);
    return {first_band + band, begin, begin + equal.size(job.share)};
  }

  // Whether neighbouring bands read the same pixels, or the same stretches of memory, and had best do so at one time.
  TILEGEN_DEVICE bool keeps_in_step() const { return cells.d.turns() > 1 || conv.geometry.planar_output; }

  static TILEGEN_DEVICE Slide slide_over(uint32_t first_column, int direction, int begin, int end) {
    const int top = begin - S::kLagsDown + 1;
    if (direction < 0) return {first_column, direction, end - 1, end - 1, end - top, end - begin};
    return {first_column, direction, greater(top, 0), begin, end - greater(top, 0), end - begin};
  }
};

}  // namespace tilegen::native
