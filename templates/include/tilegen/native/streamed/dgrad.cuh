// The input's gradient as plain GEMMs. It takes any problem, and suits patch embeddings.
//
// The rows of a GEMM are cells, its columns are their channels and phases, and its inner dimension is K times the
// pixels of dy that reach those.
#pragma once

#include "tilegen/native/epilogue/gradient.cuh"
#include "tilegen/native/epilogue/nans.cuh"
#include "tilegen/native/streamed/phases.cuh"
#include "tilegen/native/streamed/stream.cuh"

namespace tilegen::native {

// The Work of a Stream.
template <class Spec, int Columns>
class StreamedDgrad {
  static constexpr int kBytes = bytes_of(Spec::kFilter), kResultBytes = bytes_of(Spec::kInput);
  // A cell's values lie side by side in the filter, so 16-bit ones are copied as they lie.
  static constexpr bool kTransposed = can_transpose(Spec::kFilter, Columns);
  // So do the pixels of a planar dy.
  static constexpr bool kTransposesDy = [] {
    if constexpr (Spec::kFixed) {
      constexpr Geometry g = Spec::geometry();
      const bool has_one_tap = g.filter.d <= g.stride.d && g.filter.h <= g.stride.h && g.filter.w <= g.stride.w &&
                               (g.dilation.d | g.dilation.h | g.dilation.w) == 1;
      return g.planar_output && has_one_tap && kTransposed && multiplies_in_place(Spec::kFilter);
    }
    return false;
  }();
  // Those of 32 bits are transposed as they are copied.
  static constexpr bool kTurnsWords = kBytes == 4;
  // A column's entry in the table: its offset from a cell, its factors, and its position there and channel.
  static constexpr int kEntryBytes = 32;

 public:
  static constexpr tilegen_type kOperand = Spec::kOutput;
  static constexpr int kColumns = Columns, kColumnTableBytes = Columns * kEntryBytes;
  using Accumulator = PanelMma<kOperand, Columns,
                               kTransposesDy ? Transposed::kBoth
                               : kTransposed ? Transposed::kB
                                             : Transposed::kNeither>;
  using Lines = NoLines;
  class Tile;

  TILEGEN_DEVICE explicit StreamedDgrad(const Convolution<Spec>& conv) : StreamedDgrad(conv, tap_steps(conv)) {}

  TILEGEN_DEVICE void run() const { Stream<Spec, StreamedDgrad>(*this).run(); }

  TILEGEN_DEVICE StreamShape shape() const {
    const Size cells = {d_.cells(), h_.cells(), w_.cells()};
    return {conv_.problem.n, cells, int(columns_.taps()), uint64_t(d_.jobs()) * h_.jobs() * w_.jobs()};
  }

  TILEGEN_DEVICE PixelSource pixel_source() const {
    return {conv_.arguments.a, kBytes, conv_.output, {1, 1, w_.fold}, {0, 0, 0}, !is_tiled()};
  }

  TILEGEN_DEVICE bool copies_pixels() const { return kBytes == 4 || dy_width_; }
  TILEGEN_DEVICE bool copies_filter() const { return kBytes == 4 || filter_width_; }

 private:
  TILEGEN_DEVICE StreamedDgrad(const Convolution<Spec>& conv, Size steps)
      : conv_(conv),
        g_(conv.geometry),
        d_{conv.input.size.d, g_.filter.d, g_.stride.d, g_.dilation.d, conv.pad.d, steps.d},
        h_{conv.input.size.h, g_.filter.h, g_.stride.h, g_.dilation.h, conv.pad.h, steps.h},
        w_(folded({conv.input.size.w, g_.filter.w, g_.stride.w, g_.dilation.w, conv.pad.w, steps.w})),
        columns_{g_.channels, {d_.phases_in_columns(), h_.phases_in_columns(), w_.phases_in_columns()}} {
    const Volume& dy = conv.output;
    dy_width_ = copy_width(g_.planar_output ? kBytes : uintptr_t(conv.arguments.a) | (dy.h | dy.w) * kBytes);
    if constexpr (kTransposesDy) {
      const Size cells = shape().image;
      const bool is_one_run = is_tiled() && dy.h == cells.w && dy.size.h == cells.h && dy.size.d == cells.d;
      dy_width_ = copy_width(is_one_run ? uintptr_t(conv.arguments.a) | dy.c * kBytes : kBytes);
    }
    const uint32_t phases = w_.is_dense() ? lowest_bit(w_.filter | w_.stride) : 1;
    const uint32_t run = !conv.weights_lie_as_input() ? 1 : has_patches() ? g_.taps() : phases * g_.pixel_elements();
    filter_width_ = copy_width(kTransposed ? run * kBytes | uintptr_t(conv.arguments.b) : kBytes);
  }

  // Under a long filter, neighbouring cells read much the same pixels. So they are folded into the spare columns, as
  // long as that leaves each block a warpgroup's rows and the inner dimension cannot overflow.
  TILEGEN_DEVICE CellAxis folded(CellAxis w) const {
    if (!w.is_dense() || w.filter / w.stride < 2 || conv_.problem.k * g_.taps() >> 30) return w;
    const int spare = Columns / (g_.channels * d_.phases_in_columns() * h_.phases_in_columns() * w.stride);
    const float shares =
        float(conv_.problem.n) * d_.cells() * h_.cells() * w.cells() / (kWarpgroupRows * block_count());
    w.fold = greater<int>(lesser<float>(lesser(spare, w.filter / w.stride), shares), 1);
    return w;
  }

  TILEGEN_DEVICE bool has_gaps() const { return d_.has_gaps() || h_.has_gaps() || w_.has_gaps(); }

  TILEGEN_DEVICE bool has_patches() const {
    return d_.windows_are_cells() && h_.windows_are_cells() && w_.windows_are_cells();
  }

  // Whether the windows cover the input exactly, so that nothing lies outside either tensor.
  TILEGEN_DEVICE bool is_tiled() const {
    const auto rest = [](const CellAxis& axis) { return uint32_t(axis.size) % axis.stride | axis.pad; };
    return has_patches() && !(Spec::kMirrored && conv_.is_padded()) && !(rest(d_) | rest(h_) | rest(w_));
  }

  const Convolution<Spec>& conv_;
  const Geometry& g_;
  const CellAxis d_, h_, w_;
  const Geometry columns_;  // as a filter whose taps are the phases in the columns
  int dy_width_, filter_width_;
};

template <class Spec, int Columns>
class StreamedDgrad<Spec, Columns>::Tile {
 public:
  TILEGEN_DEVICE Tile(const StreamedDgrad& work, const DescribedJob& job)
      : work_(work), conv_(work.conv_), g_(work.g_), job_(job) {
    uint64_t rest = job.gemm;
    const auto next_taps = [&](const CellAxis& axis) { return axis.taps_of(split_off(rest, axis.jobs())); };
    w_ = next_taps(work.w_), h_ = next_taps(work.h_), d_ = next_taps(work.d_);
  }

  TILEGEN_DEVICE int elements() const { return inner().taps(); }

  template <int Rows>
  TILEGEN_DEVICE void copy_pixels(Shared panel, int first) const {
    if (kTurnsWords && g_.planar_output && is_in_one_tap(first)) {
      const PixelRows& rows = job_.pixels;
      const Tap reach = reach_of(first);
      const int64_t offset = rows.offset(reach);
      return copy_turned(panel, job_.rows, elements() - first, conv_.output.c * kBytes,
                         [&](int row) { return Source{rows.address(row) + offset, rows.holds(row, reach)}; });
    }
    copy_panel<kOperand, Rows>(panel, job_.rows, work_.dy_width_, pixels(first));
  }

  template <int Rows>
  TILEGEN_DEVICE void fetch_pixels(Shared panel, int batch, int first) const {
    PanelLoader<kOperand, Rows, kTransposesDy ? 16 : 8>(panel).fetch(batch, pixels(first));
  }

  TILEGEN_DEVICE void copy_filter(Shared panel, int first) const {
    if constexpr (kTransposed) {
      copy_panel<kOperand, Columns>(panel, job_.columns, work_.filter_width_, filters(first, work_.has_patches()));
    } else if (kTurnsWords && is_in_one_tap(first)) {
      copy_turned(panel, job_.columns, elements() - first, conv_.weight_pitch() * kBytes,
                  [&](int column) { return weights_down(column, first, false)(0); });
    } else if constexpr (kBytes == 4) {
      FilterLoader(panel).template copy<4>(job_.columns, filters(first, false));
    }
  }

  TILEGEN_DEVICE void fetch_filter(Shared panel, int batch, int first) const {
    FilterLoader(panel).fetch(batch, filters(first, false));
  }

  TILEGEN_DEVICE void stage_column() const {
    const int i = thread_index();
    const Tap column = column_at(i);
    const Size at = {column.t + d_.position, column.r + h_.position, column.s + w_.position};
    const uint64_t offset = (conv_.input.offset(0, at.d, at.h, at.w) + column.c * conv_.input.c) * kResultBytes;
    const Shared entry = job_.column_table + i * kEntryBytes;
    store_shared<8>(entry, {uint32_t(offset), uint32_t(offset >> 32)});
    Epilogue<Spec>(conv_.problem, conv_.arguments).factors(column.c).store(entry + 8);
    store_shared<16>(entry + 16, {uint32_t(at.d), uint32_t(at.h), uint32_t(at.w), uint32_t(column.c)});
  }

  TILEGEN_DEVICE void write(Accumulator& accumulator) const {
    const Cell cells[2] = {cell_in(0), cell_in(1)};
    const int quad_lane = Accumulator::quad_lane();
#pragma unroll 1
    for (int first = 0; first < columns(); first += kPart) {
      float values[2 * kMine];
#pragma unroll
      for (int i = 0; i < 2 * kMine; ++i) values[i] = accumulator(i / kMine, i % kMine);
      const auto column_of = [&](int i) { return first + i % kMine / 2 * 8 + 2 * quad_lane + i % 2; };
      const auto target_of = [&](int i) { return target(cells[i / kMine], column_of(i)); };
      if (work_.has_gaps() && has_nan(values)) {
        correct_nans(values, [&](int i) { return plain_sum_at(i < kMine ? cells[0] : cells[1], column_of(i)); });
      }
      finish_gradient(conv_, values, target_of);
      store(values, cells, first, target_of);
      accumulator.template drop_columns<kPart>();
    }
  }

 private:
  // The columns that go through the epilogue at once, of which a thread has two in every eight.
  static constexpr int kPart = lesser(lowest_bit(Columns), 32), kMine = kPart / 4;

  // Untransposed, neighbouring rows lie side by side, so a warp takes eight if there are enough.
  using FilterLoader = PanelLoader<kOperand, Columns, kTransposed ? 8 : greater(kWarpgroupThreads / Columns, 4)>;

  // The inner dimension, as a filter over dy.
  TILEGEN_DEVICE Geometry inner() const { return {conv_.problem.k, {d_.count, h_.count, w_.count}}; }

  TILEGEN_DEVICE bool has_one_tap() const { return d_.count * h_.count * w_.count <= 1; }

  TILEGEN_DEVICE Tap tap_at(int element) const {
    // The zeros are spelt out: nvcc 13.0 leaves omitted members undefined in a conditional.
    return has_one_tap() ? Tap{element, 0, 0, 0} : inner().tap_at(element, has_taps_abreast());
  }

  // The order of the inner dimension is that in which dy lies: a long row of taps reads along a row of a plane.
  TILEGEN_DEVICE bool has_taps_abreast() const { return g_.planar_output && w_.count >= 8; }

  // Whether a panel's elements differ only in their output channel.
  TILEGEN_DEVICE bool is_in_one_tap(uint32_t first) const {
    return has_one_tap() || (!has_taps_abreast() && first % conv_.problem.k + kPanelBytes / kBytes <= conv_.problem.k);
  }

  // The tile's columns that exist, and the channel and phases of one. Those past the last repeat the first ones.
  TILEGEN_DEVICE int columns() const { return lesser<int>(work_.columns_.taps() - job_.first_column, job_.columns); }
  TILEGEN_DEVICE Tap column_at(int column) const {
    return work_.columns_.tap_at(column < columns() ? job_.first_column + column : 0, g_.planar_input);
  }

  // Where an element of the inner dimension lies in dy, from a cell's own pixel.
  TILEGEN_DEVICE Tap reach_of(int element) const {
    const Tap tap = tap_at(element);
    return {tap.c, d_.pixel - tap.t * d_.pixel_step, h_.pixel - tap.r * h_.pixel_step,
            w_.pixel - tap.s * w_.pixel_step};
  }

  // An element's output channel, and its tap for the first phase.
  TILEGEN_DEVICE Tap first_tap_of(int element) const {
    const Tap tap = tap_at(element);
    return {tap.c, d_.first + tap.t * d_.step, h_.first + tap.r * h_.step, w_.first + tap.s * w_.step};
  }

  TILEGEN_DEVICE bool has_weight(int element, int column) const {
    const Tap tap = first_tap_of(element), phase = column_at(column);
    const auto holds = [](const CellAxis& axis, uint32_t tap) { return !axis.has_gaps() || tap < axis.filter; };
    return holds(work_.d_, tap.t + phase.t) && holds(work_.h_, tap.r + phase.r) && holds(work_.w_, tap.s + phase.s);
  }

  // The bytes to an element's weights in the filter, and from there to a column's, which may lie in order.
  TILEGEN_DEVICE int64_t weights_of(int element) const {
    const Tap tap = first_tap_of(element);
    return (tap.c * conv_.weight_pitch() + conv_.weight_index({0, tap.t, tap.r, tap.s})) * kBytes;
  }
  TILEGEN_DEVICE int64_t weight_of(int column, bool is_in_order) const {
    if (is_in_order) return int64_t(job_.first_column + column) * kBytes;
    return (conv_.weight_index(column_at(column)) - conv_.weight_index({0, 0, 0, 0})) * kBytes;
  }

  // A column of a transposed operand's square, in which `down(element)` gives the bytes from `start` to an element.
  template <class Down>
  TILEGEN_DEVICE auto down_square(Source start, uint32_t element, Down down) const {
    const uint64_t address = opaque(start.address + down(element));
    const int left = start.exists ? elements() - element : 0;
    return [=](int step) {
      return Source{address + (has_one_tap() ? down(step) - down(0) : down(element + step) - down(element)),
                    step < left};
    };
  }

  TILEGEN_DEVICE auto pixels(uint32_t first) const {
    return [=](const auto& loader, int batch, int element) {
      const PixelRows& rows = job_.pixels;
      if constexpr (kTransposesDy) {
        const int row = batch + element;
        const Source start = {rows.address(row), rows[row].exists && rows.holds(row, reach_of(0))};
        return down_square(start, first + loader.row(), [&rows, this](int i) { return rows.offset(reach_of(i)); });
      } else {
        const auto order = [](int row) { return row; };
        return rows.column(loader, batch, reach_of(first + element), first + element < elements(), order);
      }
    };
  }

  TILEGEN_DEVICE auto weights_down(int column, uint32_t element, bool is_in_order) const {
    const Source start = {uintptr_t(conv_.arguments.b) + weight_of(column, is_in_order), column < columns()};
    return [=, weights = down_square(start, element, [this](int i) { return weights_of(i); })](int step) {
      const Source source = weights(step);
      return Source{source.address, source.exists && has_weight(element + step, column)};
    };
  }

  TILEGEN_DEVICE auto filters(uint32_t first, bool is_in_order) const {
    return [=](const auto& loader, int batch, int element) {
      if constexpr (kTransposed) {
        return weights_down(batch + element, first + loader.row(), is_in_order);
      } else {
        return
            [=, row = batch + loader.row()](int step) { return weights_down(row + step, first + element, false)(0); };
      }
    };
  }

  struct Cell {
    int n;
    Size at;
    char* corner;
    int columns;
  };

  // That of this thread's row 0 or 1 of sums.
  TILEGEN_DEVICE Cell cell_in(int row) const {
    const Place place = job_.pixels[thread_index() / 32 * 16 + Accumulator::quad() + 8 * row];
    const Size at = {place.z * g_.stride.d, place.y * g_.stride.h, place.x * work_.w_.length()};
    char* corner =
        static_cast<char*>(conv_.arguments.result) + conv_.input.offset(place.n, at.d, at.h, at.w) * kResultBytes;
    return {place.n, at, corner, place.exists ? columns() : 0};
  }

  TILEGEN_DEVICE Target target(const Cell& cell, int column) const {
    const Shared entry = job_.column_table + column * kEntryBytes;
    const Bits<8> offset = load_shared<8>(entry);
    bool exists = column < cell.columns;
    if (!work_.is_tiled()) {
      const Bits<16> from = load_shared<16>(entry + 16);
      exists &= conv_.input.holds(cell.at.d + from.word[0], cell.at.h + from.word[1], cell.at.w + from.word[2]);
    }
    return {cell.corner + (uint64_t(offset.word[1]) << 32 | offset.word[0]), exists, entry + 8};
  }

  TILEGEN_DEVICE float plain_sum_at(Cell cell, int column) const {
    const Bits<16> from = load_shared<16>(job_.column_table + column * kEntryBytes + 16);
    const Size at = {cell.at.d + int(from.word[0]), cell.at.h + int(from.word[1]), cell.at.w + int(from.word[2])};
    return target(cell, column).exists ? plain_sum(conv_, cell.n, at, from.word[3]) : 0;
  }

  // Columns lie side by side, aligned and all inside or outside, in groups of any power of two that divides this.
  TILEGEN_DEVICE uint32_t alignment() const {
    const int phases = work_.columns_.filter.w;
    const uint32_t run = lowest_bit(phases | w_.position * (phases > 1) | conv_.input.size.w) * g_.pixel_elements();
    return uintptr_t(conv_.arguments.result) / kResultBytes | conv_.input.h | run;
  }

  template <class TargetOf>
  TILEGEN_DEVICE void store(const float (&values)[2 * kMine], const Cell (&cells)[2], int first,
                            TargetOf target_of) const {
    // Pairs of 32 bits fill whole sectors as they are.
    if constexpr (kResultBytes == 2 && kMine == 8) {
      if (alignment() % 8 == 0) {
#pragma unroll
        for (int row = 0; row < 2; ++row) {
          const Target to = target(cells[row], first + 8 * Accumulator::quad_lane());
          store_global(to.at, transposed(pack_all<Spec::kInput, 8>(values + row * kMine)), to.exists);
        }
        return;
      }
    }
    store_gradient<2, Spec::kInput>(values, alignment() % 2 == 0, target_of);
  }

  // Word i of lane j becomes word j of lane i, which leaves each with eight columns side by side.
  static TILEGEN_DEVICE Bits<16> transposed(Bits<16> bits) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int bit = 1 + i / 2, lanes = bit * Accumulator::kQuadLaneStep, first = i % 2 * (3 - bit);
      uint32_t &low = bits.word[first], &high = bits.word[first + bit];
      const bool is_upper = Accumulator::quad_lane() & bit;
      const uint32_t got = as_bits(shfl_xor(as_float(is_upper ? low : high), lanes));
      low = is_upper ? got : low, high = is_upper ? high : got;
    }
    return bits;
  }

  const StreamedDgrad& work_;
  const Convolution<Spec>& conv_;
  const Geometry& g_;
  const DescribedJob& job_;
  PhaseTaps d_, h_, w_;
};

}  // namespace tilegen::native
