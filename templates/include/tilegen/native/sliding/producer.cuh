// Brings dy into the sliding kernel's pipeline: for each row, each turn and each slice of K. One warpgroup does this.
//
// Where dy is aligned, two of its warps start copies, and the other two settle what has landed. Else all four gather.
#pragma once

#include "tilegen/native/load/spread_chunks.cuh"
#include "tilegen/native/sliding/plan.cuh"

namespace tilegen::native {

template <class Spec>
class SlidingProducer {
  using Plan = SlidingPlan<Spec>;
  static constexpr int kBytes = Plan::kBytes, kChunks = Plan::kSliceBytes / 16, kHalves = ceil_div(kChunks, 4);
  static constexpr int kCopiers = kWarpgroupThreads / 2;

  // A block's loads are served in order, so further stages would hold up the filter's, and later the consumers' stores.
  static constexpr int kStagesBeforeFilter = 2;
  static constexpr int kStagesInFlight = (64 << 10) / (Plan::kBandColumns * Plan::kSliceBytes);

 public:
  // The whole block calls this.
  static TILEGEN_DEVICE Pipeline pipeline_for(const Plan& plan) {
    const int settlers = plan.copies ? kWarpgroupThreads - kCopiers : kWarpgroupThreads;
    return Pipeline(0, plan.buffers, Plan::kStageBytes, plan.stages, {kCopiers, settlers, 32 * Plan::kConsumerWarps});
  }

  TILEGEN_DEVICE SlidingProducer(const Plan& plan, Pipeline& pipeline)
      : plan_(plan), cells_(plan.cells), conv_(plan.conv), dy_(plan.conv.output), pipeline_(pipeline) {}

  TILEGEN_DEVICE void run(int warp) const {
    plan_.each_job([&](const SlidingJob& job) {
      plan_.each_slide(job, [&](const Slide& slide) {
        if (!plan_.copies) {
          gather_elements(slide);
        } else if (warp >= kCopiers / 32) {
          settle(slide);
        } else if (!conv_.geometry.planar_output) {
          copy_chunks(slide);
        } else if constexpr (Plan::kTransposes) {
          plan_.granule == 2 ? copy_planes<2>(slide) : copy_planes<Plan::kChunkElements>(slide);
        }
      });
    });
    cp_async_wait_all();
  }

 private:
  // A column's first pixel in the first row of dy.
  struct Source {
    const char* at;
    uint32_t turns;  // a bit for each in depth and across that finds a pixel
  };

  static TILEGEN_DEVICE int mine() { return thread_index() % kCopiers; }

  TILEGEN_DEVICE Source source_of(const Slide& slide, int index) const {
    const WideColumn column = plan_.column(slide, index);
    const int z = column.z * cells_.d.fold + conv_.pad.d / uint32_t(cells_.d.stride), x = column.x * cells_.w.fold;
    uint32_t turns = 0;
    for (int i = 0; i < cells_.d.turns() * cells_.w.turns(); ++i) {
      const int across = cells_.w.turns();
      turns |= uint32_t(dy_.holds(z + cells_.d.pixel(i / across), 0, x + cells_.w.pixel(i % across))) << i;
    }
    return {static_cast<const char*>(conv_.arguments.a) + dy_.offset(column.n, z, 0, x) * kBytes,
            column.exists ? turns : 0};
  }

  // A stage's place in dy.
  struct Slice {
    int64_t offset;  // in bytes from each Source
    int y, turn, channels;
  };

  // The channels of a slice that a column has. Those outside dy are zeros.
  TILEGEN_DEVICE int channels_in(const Slice& slice, const Source& source) const {
    return source.turns >> slice.turn & dy_.holds(0, slice.y, 0) ? slice.channels : 0;
  }

  template <class Fill>
  TILEGEN_DEVICE void each_stage(const Slide& slide, Fill fill) const {
    griddepcontrol_wait();
#pragma unroll 1
    for (int row = slide.first_read, rows = slide.reads; rows > 0; --rows, row += slide.direction) {
#pragma unroll 1
      for (int down = 0; down < cells_.h.turns(); ++down) {
        const int y = row * cells_.h.fold + cells_.h.pixel(down), across = cells_.w.turns();
#pragma unroll 1
        for (int turn = 0; turn < cells_.d.turns() * across; ++turn) {
          int64_t offset = dy_.offset(0, cells_.d.pixel(turn / across), y, cells_.w.pixel(turn % across)) * kBytes;
#pragma unroll 1
          for (int left = conv_.problem.k; left > 0; left -= Plan::kSlice, offset += dy_.c * Plan::kSliceBytes) {
            fill(pipeline_.next(), Slice{offset, y, turn, left});
          }
        }
      }
    }
  }

  template <class Copy>
  TILEGEN_DEVICE void copy_each_stage(const Slide& slide, Copy copy) const {
    each_stage(slide, [&](const Stage& stage, const Slice& slice) {
      if (stage.head == kStagesBeforeFilter * kStageHeadBytes) mbarrier_wait(Plan::kStaged, 0);
      mbarrier_wait(stage.empty(), stage.parity ^ 1);
      copy(stage.buffer, slice);
      cp_async_mbarrier_arrive_noinc(stage.full());
      cp_async_commit_group();
      cp_async_wait_group<kStagesInFlight - 1>();
    });
  }

  // Short slices fill the same banks unless their rows are 4 apart, or 2 for the shortest.
  static TILEGEN_DEVICE int column_in_copy(uint32_t index) {
    constexpr int kAtOnce = 8 / kChunks;
    return index / 8 * 8 + index % kAtOnce * kChunks + index % 8 / kAtOnce;
  }

  // Neighbouring threads share a column's slice, and so a warp shares out the work on its Sources through a table.
  TILEGEN_DEVICE void copy_chunks(const Slide& slide) const {
    constexpr int kStep = 32 / kChunks, kColumns = Plan::kBandColumns / 2, kMine = kColumns / kStep;
    const int warp_first = mine() / 32 * kColumns, first = warp_first + column_in_copy(lane_index() / kChunks);
    const int byte = lane_index() % kChunks * 16;
    sync_warp();
#pragma unroll
    for (int i = 0; i < kColumns; i += 32) {
      const int column = warp_first + i + lane_index();
      const Source source = source_of(slide, column);
      const uint64_t at = uintptr_t(source.at);
      store_shared<16>(Plan::kSources + 16 * column, {uint32_t(at), uint32_t(at >> 32), source.turns, 0});
    }
    sync_warp();
    Source sources[kMine];
#pragma unroll
    for (int i = 0; i < kMine; ++i) {
      const Bits<16> bits = load_shared<16>(Plan::kSources + 16 * (first + i * kStep));
      sources[i] = {reinterpret_cast<const char*>(uint64_t(bits.word[1]) << 32 | bits.word[0]), bits.word[2]};
    }
    copy_each_stage(slide, [&](Shared buffer, const Slice& slice) {
      const uint32_t turn = uint32_t(dy_.holds(0, slice.y, 0) && byte / kBytes < slice.channels) << slice.turn;
#pragma unroll
      for (int i = 0; i < kMine; ++i) {
        cp_async<16>(buffer + in_panel(first + i * kStep % 8, byte) + i * kStep / 8 * 8 * kPanelBytes,
                     sources[i].at + (slice.offset + byte), sources[i].turns & turn);
      }
    });
  }

  // Planes land with a row for each channel, since copies that scatter within a line of memory go
  // at half speed. The chunks are shuffled to suit `transpose`.
  static TILEGEN_DEVICE int landing_place(uint32_t column, uint32_t channel) {
    if constexpr (kBytes == 4) return in_panel(column / 32 * 32 + channel, column % 32 * kBytes);
    const int shuffle = channel / (8 * kHalves) * 2 + channel % 2;
    return (column / 64 * 64 + channel) * kPanelBytes + (column % 64 * kBytes ^ 16 * shuffle);
  }

  template <int Granule>
  TILEGEN_DEVICE void copy_planes(const Slide& slide) const {
    constexpr int kAcross = Plan::kBandColumns / Granule, kMine = Plan::kSlice * kAcross / kCopiers;
    const int column = mine() % kAcross * Granule, first = mine() / kAcross * kMine;
    const Source source = source_of(slide, column);
    copy_each_stage(slide, [&](Shared buffer, const Slice& slice) {
      const char* from = source.at + slice.offset + first * dy_.c * kBytes;
      const int count = channels_in(slice, source) - first;
#pragma unroll 16
      for (int i = 0; i < kMine; ++i, from += dy_.c * kBytes) {
        cp_async<Granule * kBytes>(buffer + landing_place(column, first + i), from, i < count);
      }
    });
  }

  // Hopper's tensor cores may not read what was copied until a thread that saw it land has published it.
  TILEGEN_DEVICE void settle(const Slide& slide) const {
    each_stage(slide, [&](const Stage& stage, const Slice&) {
      stage.acquire(false);
      if (conv_.geometry.planar_output) {
        if constexpr (Plan::kTransposes) transpose(stage.buffer + mine() / 32 * 64 * kPanelBytes);
      } else if constexpr (Plan::kRounds) {
        round_panels<kWarpgroupThreads - kCopiers, 8>(stage.buffer, Plan::kStageBytes);
      }
      fence_proxy_async();
      mbarrier_arrive(stage.settled());
    });
  }

  // A warp turns a warpgroup's 64 columns round.
  static TILEGEN_DEVICE void transpose(Shared buffer) {
    if constexpr (kBytes == 4) {
#pragma unroll 1
      for (int first = 0; first < 64; first += 32)
        transpose_square<Plan::kSlice, Plan::kRounds>(buffer + first * kPanelBytes);
    } else {
      transpose_pairs(buffer);
    }
  }

  // A lane gets two 16-bit channels from each of four matrices, which make a chunk.
  static TILEGEN_DEVICE void transpose_pairs(Shared buffer) {
    const uint32_t lane = lane_index();
    const auto chunk = [&](int i, int quad_lane) { return quad_lane * kHalves + i % kHalves; };
    Bits<16> chunks[8 * kHalves];
#pragma unroll
    for (int i = 0; i < 8 * kHalves; ++i) {
      const int channel = 8 * chunk(i, lane / 2 % 4) + lane / 8 * 2 + lane % 2;
      chunks[i] = ldmatrix<4, true>(buffer + landing_place(i / kHalves * 8, channel));
    }
    sync_warp();
#pragma unroll
    for (int i = 0; i < 8 * kHalves; ++i) {
      store_shared(buffer + in_panel(i / kHalves * 8 + lane / 4, 16 * chunk(i, lane % 4)), chunks[i]);
    }
  }

  // A thread takes a column's whole slice, so that a warp's loads from planar rows are side by side. Registers hold
  // too little to hide the memory's delay, so each warp also asks for its lines of a later row.
  TILEGEN_DEVICE void gather_elements(const Slide& slide) const {
    const int column = thread_index() % kWarpgroupThreads, rows_ahead = 2 * slide.direction * cells_.h.fold;
    const Source source = source_of(slide, column);
    each_stage(slide, [&](const Stage& stage, const Slice& slice) {
      const char* from = source.at + slice.offset;
      SpreadChunks<kBytes, kChunks> chunks;
      chunks.load(from, dy_.c * kBytes, channels_in(slice, source));
      const int later = channels_in({0, slice.y + rows_ahead, slice.turn, slice.channels}, source);
#pragma unroll
      for (int first = 0; first < Plan::kSlice; first += 32) {
        const int channel = first + lane_index();
        if (channel < later) prefetch_l2(from + (rows_ahead * dy_.h + channel * dy_.c) * kBytes);
      }
      mbarrier_wait(stage.empty(), stage.parity ^ 1);
#pragma unroll
      for (int i = 0; i < kChunks; ++i) {
        if (Plan::kBandColumns >= kWarpgroupThreads || column < Plan::kBandColumns)
          store_shared(stage.buffer + in_panel(column, 16 * i),
                       Plan::kRounds ? round_to_tf32(chunks.packed(i)) : chunks.packed(i));
      }
      fence_proxy_async();
      mbarrier_arrive(stage.settled());
    });
  }

  const Plan& plan_;
  const Cells& cells_;
  const Convolution<Spec>& conv_;
  const Volume& dy_;
  Pipeline& pipeline_;
};

}  // namespace tilegen::native
