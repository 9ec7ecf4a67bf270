// Fills a panel from rows that lie anywhere in global memory.
#pragma once

#include "tilegen/native/load/copies.cuh"
#include "tilegen/native/mma/mma.cuh"

namespace tilegen::native {

// Where an element comes from. One that does not exist is zero.
struct Source {
  uint64_t address;
  bool exists;

  TILEGEN_DEVICE const char* from() const { return reinterpret_cast<const char*>(address); }
};

// The rows of an MMA that one warpgroup works on, and of a panel that it fills at once.
constexpr int kWarpgroupRows = 64;

// One warpgroup fills a panel of `Rows` rows, `Lanes` threads to a row, in batches of `kWarpgroupRows`.
//
// A thread's rows lie constant steps after its first in a batch. `column_of(loader, batch, element)(step)` gives the
// Source of an element in row `batch + row() + step`.
template <tilegen_type Operand, int Rows, int Lanes>
class PanelLoader {
  static constexpr int kBytes = bytes_of(Operand);

 public:
  static constexpr int kRowStep = kWarpgroupThreads / Lanes, kMine = ceil_div(lesser(Rows, kWarpgroupRows), kRowStep);

  static TILEGEN_DEVICE uint32_t row() { return uint32_t(thread_index()) % kWarpgroupThreads / Lanes; }

  TILEGEN_DEVICE explicit PanelLoader(Shared panel) : panel_(panel) {}

  // Starts to fill the first `rows` rows, in copies of `Width` bytes that are aligned and exist as a whole.
  template <int Width, class ColumnOf>
  TILEGEN_DEVICE void copy(int rows, ColumnOf column_of) const {
#pragma unroll 1
    for (int piece = 0; piece < kPanelBytes / Width / Lanes; ++piece) {
      const int byte = byte_of<Width>(piece);
#pragma unroll 1
      for (int batch = 0; batch == 0 || (Rows > kWarpgroupRows && batch < rows); batch += kWarpgroupRows) {
        copy_piece<Width>(batch, byte, column_of);
      }
    }
  }

  // The same for one batch, which is there when this returns.
  template <int Width, class ColumnOf>
  TILEGEN_DEVICE void copy_now(int batch, ColumnOf column_of) const {
#pragma unroll 1
    for (int piece = 0; piece < kPanelBytes / Width / Lanes; ++piece)
      copy_piece<Width>(batch, byte_of<Width>(piece), column_of);
    cp_async_wait_all();
  }

  // Fills a batch element by element, a word at a time. An `Input` narrower than the operand goes through
  // `conversion_of(element)`.
  template <tilegen_type Input = Operand, class ColumnOf, class ConversionOf = int>
  TILEGEN_DEVICE void fetch(int batch, ColumnOf column_of, ConversionOf conversion_of = {}) const {
    constexpr int kCount = 4 / kBytes, kPieces = kPanelBytes / 4 / Lanes;
    // Nothing else hides the loads' latency, so many are in flight together.
    constexpr int kAtOnce = clamp(lesser(16 / kMine, 4) / kCount, 1, kPieces);
#pragma unroll 1
    for (int first = 0; first < kPieces; first += kAtOnce) {
      uint32_t loaded[kAtOnce * kCount][kMine];
#pragma unroll
      for (int i = 0; i < kAtOnce * kCount; ++i) {
        const int element = byte_of<4>(first + i / kCount) / kBytes + i % kCount;
        const auto column = column_of(*this, batch, element);
        const auto load = [&](auto convert) {
#pragma unroll
          for (int mine = 0; mine < kMine; ++mine) {
            const Source source = column(mine * kRowStep);
            const bool exists = source.exists && has(batch, mine);
            loaded[i][mine] = convert(load_global<bytes_of(Input)>(source.from(), exists).word[0], exists);
          }
        };
        if constexpr (bytes_of(Input) == kBytes) {
          load([](uint32_t bits, bool) { return bits; });
        } else {
          const auto conversion = conversion_of(element);
          load([&](uint32_t byte, bool exists) { return exists ? pack<Operand>(conversion(byte)) : 0; });
        }
      }
#pragma unroll
      for (int i = 0; i < kAtOnce * kMine; ++i) {
        const int piece = i / kMine, mine = i % kMine;
        Bits<4> bits = {};
#pragma unroll
        for (int e = 0; e < kCount; ++e) bits.word[0] += loaded[piece * kCount + e][mine] << 8 * kBytes * e;
        if (has(batch, mine)) store_shared(place(batch, mine, byte_of<4>(first + piece)), bits);
      }
    }
  }

 private:
  template <int Width>
  static TILEGEN_DEVICE int byte_of(int piece) {
    return (piece * Lanes + uint32_t(thread_index()) % Lanes) * Width;
  }

  static TILEGEN_DEVICE bool has(int batch, int mine) {
    return Rows % (kMine * kRowStep) == 0 || batch + row() + mine * kRowStep < Rows;
  }

  TILEGEN_DEVICE Shared place(int batch, int mine, int byte) const {
    return panel_ + in_panel(row(), byte) + (batch + mine * kRowStep) * kPanelBytes;
  }

  template <int Width, class ColumnOf>
  TILEGEN_DEVICE void copy_piece(int batch, int byte, ColumnOf column_of) const {
    const auto column = column_of(*this, batch, byte / kBytes);
    Source sources[kMine];
#pragma unroll
    for (int mine = 0; mine < kMine; ++mine) sources[mine] = column(mine * kRowStep);
#pragma unroll
    for (int mine = 0; mine < kMine; ++mine) {
      if (has(batch, mine)) cp_async<Width>(place(batch, mine, byte), sources[mine].from(), sources[mine].exists);
    }
  }

  Shared panel_;
};

// One warpgroup starts to copy a panel of 32-bit elements whose rows are neighbours in global memory, with two threads
// to a row. Each row starts at `source_of(row)`, and has so many `elements`, `pitch` bytes apart.
template <class SourceOf>
TILEGEN_DEVICE void copy_turned(Shared panel, int rows, int elements, int64_t pitch, SourceOf source_of) {
  const int first = thread_index() % 2;
#pragma unroll 1
  for (int row = thread_index() % kWarpgroupThreads / 2; row < rows; row += kWarpgroupThreads / 2) {
    const Source source = source_of(row);
    const char* from = source.from() + first * pitch;
    const int left = source.exists ? elements - first : 0;
#pragma unroll
    for (int step = 0; step < kPanelBytes / 4; step += 2, from += 2 * pitch)
      cp_async<4>(panel + in_panel(row, 4 * (first + step)), from, step < left);
  }
}

// One warpgroup starts to copy a panel, `width` bytes at a time. A copy's cost is the lines of global memory that it
// touches, so its lanes go along a row as far as they can.
template <tilegen_type Operand, int Rows, class ColumnOf>
TILEGEN_DEVICE void copy_panel(Shared panel, int rows, int width, ColumnOf column_of) {
  if (width == 16) return PanelLoader<Operand, Rows, 8>(panel).template copy<16>(rows, column_of);
  const PanelLoader<Operand, Rows, 16> loader(panel);
  if (width == 8) return loader.template copy<8>(rows, column_of);
  loader.template copy<4>(rows, column_of);
}

}  // namespace tilegen::native
