// The input's gradient for a filter that stays in shared memory, by marching down dy.
//
// A team multiplies each row of dy once for each lag across, shifted by that many columns, and by the weights of all
// the lags down at once. After each row the sums move on by one row of cells, and the finished ones are written.
#pragma once

#include "tilegen/native/dgrad_epilogue.cuh"
#include "tilegen/native/dgrad_loader.cuh"

namespace tilegen::native {

template <class Spec>
class ResidentDgrad {
  using Plan = MarchPlan<Spec>;
  using Sums = PanelProduct<Spec::kFilter, Plan::kColumns>;
  static constexpr int kChannels = Plan::kChannels, kResultBytes = bytes_of(Spec::kInput), kWorkers = 4 * Plan::kTeams;
  static constexpr bool kPlanar = Spec::geometry().planar_input;

  // A cell's values are dealt to a group's four members, a vector at a time. With the usual padding those are aligned.
  static constexpr int kMine = Plan::kCellColumns / 4, kPixelElements = Spec::geometry().pixel_elements();
  static constexpr int kVector = lowest_bit(kMine | Plan::kCellWidth * kPixelElements |
                                            Spec::geometry().usual_pad * kPixelElements | 16 / kResultBytes);

  // Whether some values have no tap at some lags, and zero weights there.
  static constexpr bool kHasGaps = Plan::kFilter.w != Plan::kLagsAcross * Plan::kStride.w ||
                                   Plan::kFilter.h != Plan::kLagsDown * Plan::kStride.h || Plan::kFold > 1;

 public:
  TILEGEN_DEVICE explicit ResidentDgrad(const Plan& plan) : plan_(plan), conv_(plan.conv), dx_(plan.conv.input) {}

  TILEGEN_DEVICE void run() const {
    Ring ring(0, plan_.buffers, Plan::kStageBytes, plan_.stages, kWorkers);
    const int warp = warp_index();
    if (warp >= kWorkers) return MarchLoader<Spec>(plan_).run(ring);
    stage_filter();
    await_previous_kernel();
    if (const int i = thread_index(); i < Plan::kCellColumns) {
      store_shared(Plan::kFactors + 8 * i, factors_of(conv_, value_of(i / kMine, i % kMine).c));
    }
    publish_to_engines();
    sync_warps<kWorkers>();
    plan_.each_march([&](const March& march) { work(ring, march, warp); });
  }

 private:
  // A place in a cell. Those that only fill up the columns lie below it.
  struct Value {
    int y, x, c;
  };

  static TILEGEN_DEVICE Value value_of(uint32_t member, uint32_t mine) {
    uint32_t rest = (mine / kVector * 4 + member) * kVector + mine % kVector;
    const int c = split_off(rest, kPixelElements), x = split_off(rest, Plan::kCellWidth);
    const int plane = split_off(rest, kChannels / kPixelElements);
    return {int(rest), x, c + plane};
  }

  // One of this thread's two cells.
  struct Cell {
    int n, z, x;
    char* corner;     // in the next row to be written
    uint32_t inside;  // a bit for each of this thread's values that is within the input's width
  };

  TILEGEN_DEVICE Cell cell_at(const March& march, int index, int y) const {
    const WideColumn column = plan_.column(march, index);
    Cell cell = {column.n, column.z, column.cell * Plan::kCellWidth - plan_.shift};
    cell.corner = static_cast<char*>(conv_.arguments.result) + dx_.offset(cell.n, cell.z, y, cell.x) * kResultBytes;
#pragma unroll
    for (int i = 0; i < kMine; ++i) {
      const Value value = value_of(Sums::member(), i);
      cell.inside |= uint32_t(value.y < Plan::kCellHeight && uint32_t(cell.x + value.x) < uint32_t(dx_.size.w)) << i;
    }
    if (!column.exists || index < Plan::kHalo) cell.inside = 0;
    return cell;
  }

  TILEGEN_DEVICE void work(Ring& ring, const March& march, int warp) const {
    int y = march.first_written * Plan::kCellHeight - conv_.pad.h;
    Cell cells[2] = {cell_at(march, 16 * warp + Sums::group(), y), cell_at(march, 16 * warp + Sums::group() + 8, y)};
    const int y_step = plan_.direction * Plan::kCellHeight;
    const int64_t row_bytes = opaque(dx_.h * y_step * kResultBytes);
    const bool vectors = (uintptr_t(conv_.arguments.result) / kResultBytes | dx_.h | dx_.size.w * kPixelElements |
                          plan_.shift * kPixelElements) %
                             kVector ==
                         0;
    Vectors mine;
#pragma unroll
    for (int i = 0; i < kMine / kVector; ++i) {
      const Value value = value_of(Sums::member(), i * kVector);
      mine.y[i] = value.y;
      mine.offset[i] = opaque((dx_.offset(0, 0, value.y, value.x) + value.c * dx_.c) * kResultBytes);
    }

    Sums product;
#pragma unroll 1
    for (int left = march.reads; left > 0; --left) {
      multiply(product, ring, warp / 4);
      if (left <= march.writes) {
        write(product, cells, mine, y, vectors);
        y += y_step, cells[0].corner += row_bytes, cells[1].corner += row_bytes;
      }
#pragma unroll
      for (int i = 0; i < Plan::kLagsDown * kMine; ++i)
        product.move_column(i, i / kMine + 1 < Plan::kLagsDown ? i + kMine : -1);
    }
  }

  // Each stage's product is started before the last one's is awaited, so that the tensor cores never idle.
  TILEGEN_DEVICE void multiply(Sums& product, Ring& ring, int team) const {
    Shared filter = Plan::kPanels;
    Stage last = {};
#pragma unroll 1
    do {
      const Stage stage = ring.next();
      stage.acquire(false);
      product.template start<Plan::kSliceSteps>(stage.buffer + team * 64 * kPanelBytes, filter, Plan::kLagsAcross);
      product.finish_earlier();
      if (filter != Plan::kPanels) last.release();
      last = stage;
    } while ((filter += Plan::kSliceFilterBytes) < plan_.buffers);
    product.finish();
    last.release();
  }

  // Where this thread's vectors lie in a cell.
  struct Vectors {
    uint64_t offset[kMine / kVector];
    int y[kMine / kVector];
  };

  TILEGEN_DEVICE void write(const Sums& product, const Cell (&cells)[2], const Vectors& mine, int y,
                            bool vectors) const {
    float values[2 * kMine];
#pragma unroll
    for (int i = 0; i < 2 * kMine; ++i) values[i] = product(i / kMine, i % kMine);
    if constexpr (kHasGaps) correct_nans(values, cells, y);
    write_gradient<kVector>(conv_, values, vectors, [&](int index) {
      const Cell& cell = cells[index / kMine];
      const int i = index % kMine;
      return Target{cell.corner + mine.offset[i / kVector] + i % kVector * kResultBytes,
                    cell.inside >> i & 1 && uint32_t(y + mine.y[i / kVector]) < uint32_t(dx_.size.h),
                    Plan::kFactors + 8 * (Sums::member() * kMine + i)};
    });
  }

  // A zero weight times a NaN or infinity spoils a sum that does not depend on it. So each NaN is worked out again.
  TILEGEN_DEVICE void correct_nans(float (&values)[2 * kMine], const Cell (&cells)[2], int y) const {
    float totals[2] = {values[0], values[kMine]};
#pragma unroll
    for (int i = 1; i < kMine; ++i) totals[0] += values[i], totals[1] += values[kMine + i];
    if ((totals[0] == totals[0] || !cells[0].inside) && (totals[1] == totals[1] || !cells[1].inside)) return;
#pragma unroll 1
    for (int turn = 0; turn < 2 * kMine; ++turn) {
      const Cell cell = turn < kMine ? cells[0] : cells[1];
      const Value value = value_of(Sums::member(), turn % kMine);
      float sum = values[0];
      if (sum != sum && cell.inside >> turn % kMine & 1)
        sum = plain_sum(cell.n, {cell.z, y + value.y, cell.x + value.x}, value.c);
#pragma unroll
      for (int i = 0; i < 2 * kMine; ++i) values[i] = i + 1 < 2 * kMine ? values[i + 1] : sum;
    }
  }

  // One element of the gradient, by its definition.
  TILEGEN_DEVICE float plain_sum(int n, Size at, int channel) const {
    const Geometry& g = conv_.geometry;
    const Volume& dy = conv_.output;
    float sum = 0;
#pragma unroll 1
    for (int index = channel; index < g.taps() && sum == sum; index += kChannels) {
      const Tap tap = g.tap_at(index, false);
      const int z = at.d + conv_.pad.d - tap.t * g.dilation.d, y = at.h + conv_.pad.h - tap.r * g.dilation.h,
                x = at.w + conv_.pad.w - tap.s * g.dilation.w;
      if (y % g.stride.h || x % g.stride.w || !dy.holds(z, y / g.stride.h, x / g.stride.w)) continue;
      const int64_t pixel = dy.offset(n, z, y / g.stride.h, x / g.stride.w);
      const int weight = g.index_of(tap, is_planar(conv_.problem.filter));
#pragma unroll 4
      for (int k = 0; k < conv_.problem.k; ++k) {
        sum = fmaf(load_element<Spec::kFilter>(conv_.arguments.a, pixel + k * dy.c),
                   load_element<Spec::kFilter>(conv_.arguments.b, weight + k * int(g.taps())), sum);
      }
    }
    return sum;
  }

  // A thread takes a slice of K in one column at one lag, so that a warp's loads are near each other.
  TILEGEN_DEVICE void stage_filter() const {
    constexpr int kBytes = Plan::kBytes, kChunks = Plan::kSliceBytes / 16,
                  kUsed = round_up(Plan::kLagsDown * Plan::kCellColumns, 8);
    const Geometry& g = conv_.geometry;
#pragma unroll 1
    for (uint32_t job = thread_index(); job < Plan::kTurns * plan_.slices * Plan::kLagsAcross * kUsed;
         job += 32 * kWorkers) {
      uint32_t slice = job;
      const uint32_t column = split_off(slice, kUsed), lag = split_off(slice, Plan::kLagsAcross);
      const uint32_t turn = Plan::kTurns > 1 ? slice / plan_.slices : 0, mine = column / 8 * 2 + column % 2;
      const uint32_t member = column / 2 % 4;
      const int k = (slice - turn * plan_.slices) * Spec::kColumns;
      const Value value = value_of(member, mine % kMine);
      const int lag_down = plan_.direction > 0 ? mine / kMine : Plan::kLagsDown - 1 - mine / kMine;
      uint32_t r = lag_down * Plan::kCellHeight + value.y;
      uint32_t s = lag * Plan::kCellWidth + value.x - turn % Plan::kFold * g.stride.w;
      const int gaps = split_off(r, g.dilation.h) | split_off(s, g.dilation.w);
      const bool is_tap = !gaps && r < g.filter.h && s < g.filter.w;
      const Tap tap = {value.c, int(turn / Plan::kFold), int(r), int(s)};
      const int index = k * g.taps() + g.index_of(tap, is_planar(conv_.problem.filter));
      await_previous_kernel();
      SpreadChunks<kBytes, kChunks> chunks;
      chunks.load(static_cast<const char*>(conv_.arguments.b) + index * kBytes, g.taps() * kBytes,
                  is_tap ? conv_.problem.k - k : 0);
      const uint32_t byte = lag * Plan::kSliceBytes;
      const Shared panel =
          Plan::kPanels + slice * Plan::kSliceFilterBytes + byte / kPanelBytes * Plan::kColumns * kPanelBytes;
#pragma unroll
      for (int i = 0; i < kChunks; ++i) {
        Bits<16> bits = chunks.packed(i);
#pragma unroll
        for (int j = 0; j < 4 && Spec::kFilter == TILEGEN_TF32; ++j) bits.word[j] = round_to_tf32(bits.word[j]);
        store_shared(panel + in_panel(column, byte % kPanelBytes + 16 * i), bits);
      }
    }
  }

  const Plan& plan_;
  const Convolution<Spec>& conv_;
  const Volume& dx_;
};

}  // namespace tilegen::native
