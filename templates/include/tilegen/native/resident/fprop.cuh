// The forward pass for a filter that stays in shared memory.
//
//   input  --producer--> pipeline of patches --gather--> A in registers --+
//                                                                         +--MMA--> accumulator --> output
//   filter --consumers, once-------------------------->  B in panels -----+
//
// The block's last warpgroup copies the patch of input under each tile. The consumer warps take turns at its pixels.
#pragma once

#include "tilegen/native/epilogue/sector_carry.cuh"
#include "tilegen/native/load/patch.cuh"
#include "tilegen/native/load/prefetch.cuh"
#include "tilegen/native/resident/gather.cuh"
#include "tilegen/native/resident/plan.cuh"

namespace tilegen::native {

template <class Spec, template <class, class> class Gather>
class ResidentFprop {
  using Plan = ResidentPlan<Spec>;
  static constexpr int kConsumerWarps = Spec::kThreads / 32 - 4;
  // A warp that loads B itself takes two tiles of pixels, if their sums fit, to load it half as often.
  static constexpr int kTiles = Plan::kUnit != Unit::kWgmma && Spec::kColumns <= 64 ? 2 : 1;
  static constexpr int kTurnPixels = 16 * kTiles;
  using Accumulator = Mma<Plan::kOperand, Spec::kColumns, kTiles>;

 public:
  // Each role starts from the problem alone, so that it keeps no registers for the other.
  static TILEGEN_DEVICE void run(const tilegen_problem& problem, const tilegen_arguments& arguments, const Plan& plan) {
    Pipeline pipeline(plan.heads, plan.patches, plan.patch_bytes, Plan::kStages, kConsumerWarps);
    if (warp_index() >= kConsumerWarps) {
      ResidentFprop({problem, arguments}, plan).produce_jobs(pipeline);
    } else {
      ResidentFprop({problem, arguments}, plan).consume_jobs(pipeline);
    }
  }

 private:
  TILEGEN_DEVICE ResidentFprop(const Convolution<Spec>& conv, const Plan& plan)
      : conv_(conv),
        plan_(plan),
        gather_(plan),
        loader_(conv, plan.window, conv.arguments.a),
        jobs_(ceil_div(conv.problem.k, Spec::kColumns)) {}

  TILEGEN_DEVICE OutputWriter<Spec> writer_of(int part) const { return {conv_, plan_.factors, part * Spec::kColumns}; }

  TILEGEN_DEVICE void produce_jobs(Pipeline& pipeline) const {
    jobs_.each([&](int part, int share) { load(pipeline, writer_of(part), share, jobs_.shares()); });
    cp_async_wait_all();
  }

  TILEGEN_DEVICE void consume_jobs(Pipeline& pipeline) const {
    if (warp_index() == kConsumerWarps - 1) prefetch_operands(conv_);
    gather_.stage(32 * kConsumerWarps);
    jobs_.each([&](int part, int) {
      const auto writer = writer_of(part);
      stage_filter(part * Spec::kColumns);
      griddepcontrol_wait();
      writer.stage_factors();
      fence_proxy_async();
      sync_warps<kConsumerWarps>();
      work(pipeline, writer);
      sync_warps<kConsumerWarps>();
    });
  }

  // A tile as the consumers see it.
  struct alignas(16) Note {
    char* corner;
    int pixels, width;
    Divisor by_width;
    int turns, is_last, lines;
  };

  TILEGEN_DEVICE void load(Pipeline& pipeline, const OutputWriter<Spec>& writer, int block, int blocks) const {
    TileWalk tiles(conv_.problem.n, conv_.output.size, plan_.window, plan_.rows, block, blocks);
    int turns_so_far = 0;
    pipeline.produce(tiles, [&](const Stage& stage, const Tile& tile) {
      fence_proxy_async();
      if (tile.height) loader_.request(stage.buffer, tile, stage.full());
      // A warpgroup multiplies together. So its four turns must not reach over more than two tiles, or it would wait
      // for a buffer that it holds, and they must be whole before the end, or before the warps settle a tile together.
      int turns = tile.height ? greater(ceil_div(tile.pixels(), kTurnPixels), 4) : 0;
      if constexpr (Spec::kCarries) turns = tile.height ? runs_of(tile.pixels(), tile.width, tile.by_width).count() : 0;
      if (tiles.done() || loader_.settles()) turns += -(turns_so_far + turns) & 3;
      turns_so_far = (turns_so_far + turns) & 3;
      if (thread_index() % kWarpgroupThreads == 0) {
        stage.write(Note{writer.pixel_at(tile.n, tile.z, tile.y, tile.x), tile.pixels(), tile.width, tile.by_width,
                         turns, tiles.done(), loader_.lines(tile)});
      }
    });
  }

  TILEGEN_DEVICE void work(Pipeline& pipeline, const OutputWriter<Spec>& writer) const {
    int turn = warp_index();
    const auto settle = [&](Shared patch, const Note& note) {
      loader_.template settle<kConsumerWarps>(patch, note.lines);
    };
    pipeline.consume<Note>(loader_.settles(), settle, [&](Shared patch, const Note& note) {
      const int turns = uniform(note.turns);
#pragma unroll 1
      for (; turn < turns; turn += kConsumerWarps) {
        if constexpr (Spec::kCarries) {
          convolve_run(writer, note, loader_.origin(patch), turn);
        } else {
          convolve(writer, note, loader_.origin(patch), turn * kTurnPixels);
        }
      }
      turn -= turns;
    });
  }

  TILEGEN_DEVICE void convolve(const OutputWriter<Spec>& writer, const Note& note, Shared origin, int first) const {
    const uint64_t row_bytes = opaque(conv_.output.h * bytes_of(Spec::kOutput));
    const uint32_t pixel_bytes = conv_.output.w * bytes_of(Spec::kOutput);
    Shared pixels[Accumulator::kRows];
    Destination destinations[Accumulator::kRows];
#pragma unroll
    for (int row = 0; row < Accumulator::kRows; ++row) {
      const int wanted = first + row / 2 * 16 + writer.pixel_in(conv_.geometry, Accumulator::quad(), row % 2);
      const int pixel = lesser(wanted, note.pixels - 1);
      const uint32_t y = note.by_width.quotient(pixel), x = pixel - y * note.width;
      pixels[row] = origin + plan_.window.place_of(y, x);
      destinations[row] = {note.corner + y * row_bytes + uint64_t(x) * pixel_bytes, wanted == pixel};
    }
    Accumulator accumulator;
    gather_.multiply(accumulator, pixels, Plan::kFilter);
    writer.write(accumulator, destinations);
  }

  // In a kernel that carries, a warp's turn is a run of a line: of a row, or of the tile if its rows follow each other.
  struct Runs {
    int lines, length;
    int per_line, pixels;

    // A warpgroup multiplies together, so its four runs must be equally long.
    TILEGEN_DEVICE int count() const { return round_up(lines * per_line, 4); }
  };

  // Each run but a line's first starts with a turn only for its carry, so they are as long as keeps all warps busy.
  TILEGEN_DEVICE Runs runs_of(int pixels, int width, Divisor by_width) const {
    const bool is_flat = conv_.output.h == width;
    const int lines = is_flat ? 1 : by_width.quotient(pixels), length = is_flat ? pixels : width;
    const int turns = ceil_div(length + SectorCarry<Spec, Accumulator>::kMostCarried, kTurnPixels);
    const int abreast = lines == 1 || turns >= 24 ? 4 / lowest_bit(lines | 4) : 1;
    const int per_line = ceil_div(turns, 12) + abreast - 1 & -abreast;
    return {lines, length, per_line, ceil_div(turns, per_line) * kTurnPixels};
  }

  TILEGEN_DEVICE void convolve_run(const OutputWriter<Spec>& writer, const Note& note, Shared origin,
                                   uint32_t run) const {
    using Carry = SectorCarry<Spec, Accumulator>;
    constexpr int kBytes = bytes_of(Spec::kOutput);
    const Runs runs = runs_of(note.pixels, note.width, note.by_width);
    const int begin = split_off(run, runs.per_line) * runs.pixels, line = lesser<int>(run, runs.lines - 1);
    const int length = run < runs.lines ? runs.length : 0, first_pixel = line * runs.length;
    char* const start = note.corner + line * conv_.output.h * kBytes;
    Carry carry(start, length, conv_.output.c * kBytes, writer.channels());
    const int end = uniform(runs.pixels);
#pragma unroll 1
    for (int done = uniform(runs.per_line > 1 ? -kTurnPixels : 0); done < end;) {
      Shared pixels[Accumulator::kRows];
      Destination destinations[Accumulator::kRows];
#pragma unroll
      for (int row = 0; row < Accumulator::kRows; ++row) {
        const int wanted = begin + done + row / 2 * 16 + Carry::pixel_in(Accumulator::quad(), row % 2);
        const int pixel = lesser(first_pixel + greater(wanted, 0), note.pixels - 1);
        const int y = note.by_width.quotient(pixel);
        pixels[row] = origin + plan_.window.place_of(y, pixel - y * note.width);
        destinations[row] = {start + wanted * kBytes, uint32_t(wanted) < length};
      }
      Accumulator accumulator;
      gather_.multiply(accumulator, pixels, Plan::kFilter);
      int next = done;
      writer.finish(accumulator, destinations, [&](const auto&, const auto& values) {
        carry.push(values, begin + next, done >= 0);
        next += 16;
      });
      done += kTurnPixels;
    }
  }

  // Fills the panels with the filters of `Spec::kColumns` channels, in the order of the window's slots.
  TILEGEN_DEVICE void stage_filter(int first_channel) const {
    constexpr int kBytes = Plan::kBytes, kPerWord = 4 / kBytes;
    constexpr int kAtOnce = lesser(lowest_bit(Spec::kColumns), 8 * kBytes), kParts = Spec::kColumns / kAtOnce;
    const Window& window = plan_.window;
    const int lane = lane_index(), pitch = conv_.weight_pitch();
    // A lane takes one word of a panel's row, in many columns, so that its loads are in flight together.
#pragma unroll 1
    for (int job = warp_index(); job < ceil_div(plan_.steps, kPanelSteps) * kParts; job += kConsumerWarps) {
      const int panel = job / kParts, first_column = job % kParts * kAtOnce;
      const int channel = first_channel + OutputWriter<Spec>::channel_in(first_column);
      uint32_t words[kAtOnce] = {};
#pragma unroll
      for (int i = 0; i < kPerWord; ++i) {
        const Slot slot = window.slot(
            Plan::kIsPlain ? 32 * panel + lane
                           : window.slot_index(panel * kPanelSteps + lane / 8, lane % 4, (lane & 4) + i * kBytes));
        const int64_t tap = conv_.weight_index(slot.tap),
                      index = int64_t(channel) * pitch + (Spec::kMirrored ? tap : int(tap));
        const char* first = static_cast<const char*>(conv_.arguments.b) + index * kBytes;
        const int channels = slot.used ? conv_.problem.k - channel : 0;
        griddepcontrol_wait();
#pragma unroll
        for (int j = 0; j < kAtOnce; ++j) {
          const int offset = OutputWriter<Spec>::channel_in(j);
          words[j] += load_global<kBytes>(first + offset * pitch * kBytes, offset < channels).word[0] << 8 * kBytes * i;
        }
      }
#pragma unroll
      for (int j = 0; j < kAtOnce; ++j) {
        const uint32_t word = Spec::kFilter == TILEGEN_TF32 ? round_to_tf32(words[j]) : words[j];
        if constexpr (Plan::kIsPlain) {
          store_shared<4>(gather_.place_of(32 * panel + lane, first_column + j), {word});
        } else {
          store_shared<4>((panel * Spec::kColumns + first_column) * kPanelBytes + in_panel(j, 4 * lane), {word});
        }
      }
    }
  }

  const Convolution<Spec>& conv_;
  const Plan& plan_;
  const Gather<Plan, Accumulator> gather_;
  const PatchLoader<Spec> loader_;
  const Jobs jobs_;
};

}  // namespace tilegen::native
