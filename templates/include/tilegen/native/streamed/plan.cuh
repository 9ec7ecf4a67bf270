// How a streamed GEMM divides a block's warpgroups and its shared memory.
#pragma once

#include "tilegen/native/core/shared_memory.cuh"
#include "tilegen/native/streamed/jobs.cuh"
#include "tilegen/native/streamed/window_lines.cuh"

namespace tilegen::native {

// Shared memory holds the panels' stages, any lines, two jobs' tables, and the heads of both pipelines.
template <class Spec, class Work>
struct StreamPlan {
  static constexpr int kColumns = Work::kColumns, kFilterBytes = kColumns * kPanelBytes;
  static constexpr int kJobs = 2, kMostStages = 6;

  // The last warpgroup produces. Up to three consume, as long as two stages hold their rows.
  static constexpr int kProducer = Spec::kThreads / kWarpgroupThreads - 1;
  static constexpr int kHeadBytes = (kJobs + kMostStages) * kStageHeadBytes;
  static constexpr int kRoomForRows =
      Spec::kSharedBytes - kHeadBytes - kJobs * Work::kColumnTableBytes - 2 * kFilterBytes;
  static constexpr int kWarpgroupBytes = kWarpgroupRows * (2 * kPanelBytes + kJobs * PixelRows::kRowBytes);
  static constexpr int kConsumers = lesser(lesser(kProducer, 3), kRoomForRows / kWarpgroupBytes);
  static constexpr int kRows = kConsumers * kWarpgroupRows;

  // A job's table describes its rows and then its columns.
  static constexpr int kRowTableBytes = kRows * PixelRows::kRowBytes;
  static constexpr int kTableBytes = kRowTableBytes + Work::kColumnTableBytes;

  struct Memory {
    SharedAllocator memory{Spec::kSharedBytes};
    Shared panel_heads = memory.take_last(kMostStages * kStageHeadBytes);
    Shared job_heads = memory.take_last(kJobs * kStageHeadBytes);
    Shared tables = memory.take_last(kJobs * kTableBytes);
  };
  static constexpr Shared kPanelHeads = Memory().panel_heads, kJobHeads = Memory().job_heads, kTables = Memory().tables;

  // A stage is a panel of the filter, and then one of the pixels unless those come in lines.
  static constexpr int kStageBytes = kFilterBytes + kRows * kPanelBytes;
  static constexpr int kStages = lesser(kTables / kStageBytes, kMostStages);
  static constexpr int kLineStages = [] {
    int stages = Work::Lines::kPossible ? kMostStages : 0;
    while (stages > 0 && stages * kFilterBytes + Work::Lines::shared_bytes(kRows, stages) > kTables) --stages;
    return stages;
  }();
  static constexpr bool kHasLines = kLineStages >= 2;
  static constexpr Shared kLines = kLineStages * kFilterBytes;

  // Wide sums leave too little of an equal share of the registers.
  static constexpr bool kTradesRegisters = kProducer == 3 && kColumns > 128;
  static constexpr int kConsumerRegisters = 152, kProducerRegisters = 512 - 3 * kConsumerRegisters;

  static_assert(kColumns <= kConsumers * kWarpgroupThreads, "a consumer thread describes each column");
  static_assert(kStages >= 2 + Work::Accumulator::kInPlace,
                "an MMA in place still reads one stage when the next starts");

  static TILEGEN_DEVICE Shared filter_in(const Stage& stage) { return stage.buffer; }
  static TILEGEN_DEVICE Shared pixels_in(const Stage& stage) { return stage.buffer + kFilterBytes; }
  static TILEGEN_DEVICE Shared line_table_of(const Stage& stage) {
    return kLines + uint32_t(stage.buffer) / kFilterBytes * Work::Lines::kTableBytes;
  }
};

}  // namespace tilegen::native
