// The forward pass for a filter that stays in shared memory.
//
//   input  --producer--> pipeline of patches --gather--> A in registers --+
//                                                                         +--MMA--> accumulator --> output
//   filter --consumers, once-------------------------->  B in panels -----+
//
// The block's last warpgroup copies the patch of input under each tile. The consumer warps take turns at its pixels.
// If that patch would be too large, it comes in bands, each under a part of the filter.
#pragma once

#include "tilegen/native/epilogue/staged_pixels.cuh"
#include "tilegen/native/load/prefetch.cuh"
#include "tilegen/native/resident/filter.cuh"
#include "tilegen/native/resident/producer.cuh"

namespace tilegen::native {

template <class Spec, template <class, class> class Gather>
class ResidentFprop {
  using Plan = ResidentPlan<Spec>;
  using Producer = ResidentProducer<Spec>;
  using Note = typename Producer::Note;
  using Accumulator = typename Plan::Accumulator;
  static constexpr int kConsumerWarps = Plan::kConsumerWarps, kTurnPixels = Plan::kTurnPixels;
  static constexpr int kStagingBytes = Plan::staging_bytes();
  static constexpr bool kHasPairs = Producer::kHasPairs;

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

  TILEGEN_DEVICE Producer producer() const { return {conv_, plan_, loader_}; }
  TILEGEN_DEVICE OutputWriter<Spec> writer_of(int part) const { return {conv_, plan_.factors, part * Spec::kColumns}; }

  TILEGEN_DEVICE void produce_jobs(Pipeline& pipeline) const {
    jobs_.each([&](int part, int share) { producer().load(pipeline, writer_of(part), share, jobs_.shares()); });
    cp_async_wait_all();
  }

  TILEGEN_DEVICE void consume_jobs(Pipeline& pipeline) const {
    if (warp_index() == kConsumerWarps - 1) prefetch_operands(conv_);
    gather_.stage(32 * kConsumerWarps);
    jobs_.each([&](int part, int) {
      const auto writer = writer_of(part);
      stage_filter(conv_, plan_, part * Spec::kColumns);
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
        if constexpr (Producer::kCarriesPlanes) {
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
      const uint32_t y = note.by_width.quotient(pixel), x = pixel - y * Producer::in_pairs(note.width) + second;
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

  TILEGEN_DEVICE void convolve_run(const OutputWriter<Spec>& writer, const Note& note, Shared origin,
                                   uint32_t run) const {
    using Carry = SectorCarry<Spec, Accumulator>;
    constexpr int kBytes = bytes_of(Spec::kOutput);
    const auto runs = producer().runs_of(note.pixels, note.width, note.by_width);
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

  const Convolution<Spec>& conv_;
  const Plan& plan_;
  const Gather<Plan, Accumulator> gather_;
  const PatchLoader<Spec> loader_;
  const Jobs jobs_;
};

}  // namespace tilegen::native
