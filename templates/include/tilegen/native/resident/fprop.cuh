// The forward pass for a filter that stays in shared memory.
//
//   input  --producer--> pipeline of patches --gather--> A in registers --+
//                                                                         +--MMA--> accumulator --> output
//   filter --consumers, once-------------------------->  B in panels -----+
//
// The block's last warpgroup copies the patch of input under each tile. The consumer warps take turns at its pixels.
// If that patch would be too large, it comes in bands, each under a part of the filter.
#pragma once

#include "tilegen/native/epilogue/sector_carry.cuh"
#include "tilegen/native/epilogue/staged_pixels.cuh"
#include "tilegen/native/load/patch.cuh"
#include "tilegen/native/load/prefetch.cuh"
#include "tilegen/native/resident/gather.cuh"
#include "tilegen/native/resident/plan.cuh"

namespace tilegen::native {

template <class Spec, template <class, class> class Gather>
class ResidentFprop {
  using Plan = ResidentPlan<Spec>;
  static constexpr int kConsumerWarps = Plan::kConsumerWarps, kTurnPixels = Plan::kTurnPixels;
  static constexpr int kStagingBytes = Plan::staging_bytes();
  static constexpr bool kHasPairs = Plan::has_pairs(), kCarriesPlanes = Spec::kCarries && kStagingBytes == 0;
  using Accumulator = Mma<Plan::kOperand, Spec::kColumns, Plan::kTiles>;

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
      if constexpr (Spec::kBands) {
        work_in_bands(pipeline, writer);
      } else {
        work(pipeline, writer);
      }
      sync_warps<kConsumerWarps>();
    });
  }

  // A pair of pixels lies within a row, so an odd row counts one more.
  static TILEGEN_DEVICE int in_pairs(int width) { return kHasPairs ? round_up(width, 2) : width; }

  // A tile as the consumers see it.
  struct alignas(16) Note {
    char* corner;
    int pixels, width;
    Divisor by_width;
    int turns, is_last, lines;
  };

  // A tile's patch under one band.
  struct Patch {
    Tile tile;
    int band;
  };

  struct PatchWalk {
    TileWalk tiles;
    int bands;
    Patch last = {{}, bands - 1};

    TILEGEN_DEVICE bool done() const { return tiles.done() && (!Spec::kBands || last.band == bands - 1); }
    TILEGEN_DEVICE Patch next() {
      if (Spec::kBands && ++last.band < bands) return last;
      return last = {tiles.next(), 0};
    }
  };

  TILEGEN_DEVICE void load(Pipeline& pipeline, const OutputWriter<Spec>& writer, int block, int blocks) const {
    const Size size = conv_.output.size;
    PatchWalk patches = {{conv_.problem.n, {size.d, size.h, in_pairs(size.w)}, plan_.window, plan_.rows, block, blocks},
                         plan_.band_count()};
    int turns_so_far = 0;
    pipeline.produce(patches, [&](const Stage& stage, const Patch& patch) {
      const Tile& tile = patch.tile;
      fence_proxy_async();
      if (tile.height) loader_.request(stage.buffer, tile, stage.full(), plan_.corner_of(patch.band));
      // A warpgroup multiplies together. So its four turns must not reach over more than two tiles, or it would wait
      // for a buffer that it holds, and they must be whole before the end, or before the warps settle a tile together.
      int turns = tile.height ? greater(ceil_div(tile.pixels(), kTurnPixels), Plan::kUnit == Unit::kWgmma ? 4 : 1) : 0;
      if constexpr (kCarriesPlanes) turns = tile.height ? runs_of(tile.pixels(), tile.width, tile.by_width).count() : 0;
      if (Spec::kBands || patches.done() || loader_.settles()) turns += -(turns_so_far + turns) & 3;
      turns_so_far = (turns_so_far + turns) & 3;
      if (thread_index() % kWarpgroupThreads == 0) {
        const int width = kHasPairs ? lesser(tile.width, size.w - tile.x) : tile.width;
        stage.write(Note{writer.pixel_at(tile.n, tile.z, tile.y, tile.x), tile.pixels(), width, tile.by_width, turns,
                         patches.done(), loader_.lines(tile)});
      }
    });
  }

  // Calls `use(origin, note)` for each patch.
  template <class Use>
  TILEGEN_DEVICE void consume(Pipeline& pipeline, Use use) const {
    const auto settle = [&](Shared patch, const Note& note) {
      loader_.template settle<kConsumerWarps>(patch, note.lines);
    };
    pipeline.consume<Note>(loader_.settles(), settle,
                           [&](Shared patch, const Note& note) { use(loader_.origin(patch), note); });
  }

  TILEGEN_DEVICE void work(Pipeline& pipeline, const OutputWriter<Spec>& writer) const {
    int turn = warp_index();
    consume(pipeline, [&](Shared origin, const Note& note) {
      const int turns = uniform(note.turns);
#pragma unroll 1
      for (; turn < turns; turn += kConsumerWarps) {
        if constexpr (kCarriesPlanes) {
          convolve_run(writer, note, origin, turn);
        } else {
          Turn mine = turn_at(writer, note, origin, turn);
          Accumulator accumulator;
          gather_.multiply(accumulator, mine.pixels, 0);
          write(writer, accumulator, mine);
        }
      }
      turn -= turns;
    });
  }

  TILEGEN_DEVICE void work_in_bands(Pipeline& pipeline, const OutputWriter<Spec>& writer) const {
    const int turn = warp_index();
    Accumulator accumulator;
    int band = 0;
    consume(pipeline, [&](Shared origin, const Note& note) {
      if (turn >= uniform(note.turns)) return;
      gather_.multiply(accumulator, turn_at(writer, note, origin, turn).pixels, uniform(band) * plan_.steps);
      if (++band < plan_.band_count()) return;
      Turn mine = turn_at(writer, note, origin, anew(turn));
      write(writer, accumulator, mine);
      accumulator = {}, band = 0;
    });
  }

  // Where a thread's pixels are in the patch and in the output, and how many its warp has.
  struct Turn {
    Shared pixels[Accumulator::kRows];
    Destination destinations[Accumulator::kRows];
    int count;
  };

  TILEGEN_DEVICE uint32_t pixel_bytes() const { return conv_.output.w * bytes_of(Spec::kOutput); }

  TILEGEN_DEVICE Turn turn_at(const OutputWriter<Spec>& writer, const Note& note, Shared origin, int index) const {
    const uint64_t row_bytes = opaque(conv_.output.h * bytes_of(Spec::kOutput));
    const int first = index * kTurnPixels;
    Turn turn;
#pragma unroll
    for (int row = 0; row < Accumulator::kRows; ++row) {
      const int quad = Accumulator::quad(), second = kHasPairs * row % 2;
      const int wanted = first + row / 2 * 16 + (kHasPairs ? 2 * quad : writer.pixel_in(conv_.geometry, quad, row % 2));
      const int pixel = lesser(wanted, note.pixels - 1 - kHasPairs);
      const uint32_t y = note.by_width.quotient(pixel), x = pixel - y * in_pairs(note.width) + second;
      turn.pixels[row] = origin + plan_.window.place_of(y, x);
      turn.destinations[row] = {note.corner + y * row_bytes + uint64_t(x) * pixel_bytes(),
                                wanted == pixel && (!second || x < note.width)};
    }
    turn.count = lesser(note.pixels - first, int(kTurnPixels));
    return turn;
  }

  TILEGEN_DEVICE void write(const OutputWriter<Spec>& writer, Accumulator& accumulator, Turn& turn) const {
    if constexpr (kStagingBytes > 0) {
      write_staged(writer, accumulator, turn.destinations, plan_.staging + warp_index() * kStagingBytes, turn.count,
                   pixel_bytes());
    } else {
      writer.write(accumulator, turn.destinations);
    }
  }

  // In a kernel that carries planes, a warp's turn is a run of a line: of a row, or of the tile if its rows follow each
  // other.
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
      gather_.multiply(accumulator, pixels, 0);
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
    const int lane = lane_index(), pitch = conv_.weight_pitch();
    // A lane takes one word of a panel's row, in many columns, so that its loads are in flight together.
#pragma unroll 1
    for (int job = warp_index(); job < ceil_div(plan_.band_count() * plan_.steps, kPanelSteps) * kParts;
         job += kConsumerWarps) {
      const int panel = job / kParts, first_column = job % kParts * kAtOnce;
      const int channel = first_channel + OutputWriter<Spec>::channel_in(first_column);
      uint32_t words[kAtOnce] = {};
#pragma unroll
      for (int i = 0; i < kPerWord; ++i) {
        const Slot slot = plan_.slot_at(panel * kPanelSteps + lane / 8, lane % 8, i);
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
