// An MMA whose A comes through registers and whose B lies in shared memory, on the best unit the GPU has.
#pragma once

#include "tilegen/native/core/numbers.cuh"
#include "tilegen/native/ptx/mma.cuh"

namespace tilegen::native {

// Four warps that work on the same data.
constexpr int kWarpgroupThreads = 128;

// The inner dimension advances in steps of 32 bytes. A panel holds four steps, a row for each column of B.
constexpr int kStepBytes = 32;
constexpr int kPanelBytes = 128;
constexpr int kPanelSteps = kPanelBytes / kStepBytes;

// Panels start on multiples of 1,024 bytes. Their 16-byte chunks are swizzled so that 8 rows share no bank.
TILEGEN_CONSTEXPR int in_panel(int row, int byte) { return row * kPanelBytes + (byte ^ (row & 7) * 16); }

// So many threads round so many bytes of panels to tf32.
template <int Threads, int AtOnce = 2>
TILEGEN_DEVICE void round_panels(Shared panels, int bytes) {
#pragma unroll(AtOnce)
  for (int at = thread_index() % Threads * 16; at < bytes; at += Threads * 16)
    store_shared(panels + at, round_to_tf32(load_shared<16>(panels + at)));
}

// A warp transposes a square of 32 rows of 32-bit elements in place, of which only the first `Rows` hold anything. A
// lane reads a column and writes it as a row.
template <int Rows, bool Rounds>
TILEGEN_DEVICE void transpose_square(Shared square) {
  const int lane = anew(lane_index());
  Bits<16> row[Rows / 4];
#pragma unroll
  for (int i = 0; i < Rows; ++i) row[i / 4].word[i % 4] = load_shared<4>(square + in_panel(i, 4 * lane)).word[0];
  sync_warp();
#pragma unroll
  for (int i = 0; i < Rows / 4; ++i)
    store_shared(square + in_panel(lane, 16 * i), Rounds ? round_to_tf32(row[i]) : row[i]);
}

enum class Unit { kFma, kMmaSync, kWgmma };

TILEGEN_CONSTEXPR Unit unit_for(tilegen_type type, int columns) {
  const int since = type == TILEGEN_BF16 || type == TILEGEN_TF32 ? 800 : 750;
  if (type == TILEGEN_F32 || __CUDA_ARCH__ < since) return Unit::kFma;
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  if (columns % 32 == 0) return Unit::kWgmma;
#endif
  return Unit::kMmaSync;
}

// A warp's `Tiles` x 16 rows of sums. The lanes form 8 quads of 4 lanes: a quad holds two rows of each tile,
// and each lane holds two columns in every 8 of them, and 8 of each step's 32 bytes of A.
template <tilegen_type A, int Columns, int Tiles>
class Mma {
 public:
  static constexpr Unit kUnit = unit_for(A, Columns);
  static constexpr int kRows = 2 * Tiles;
  static constexpr int kColumns = Columns / 4;

  // A lane's share of one step of A. Its two words are words `quad_lane` and `quad_lane + 4`.
  struct Fragment {
    Bits<8> row[kRows];
  };

  // Without tensor cores, neighbouring lanes share their columns: that halves the cost of their 16-byte loads of B.
  static constexpr int kQuadLaneStep = kUnit == Unit::kFma ? 2 : 1;
  static TILEGEN_DEVICE int quad_lane() { return uint32_t(thread_index()) / kQuadLaneStep % 4; }
  static TILEGEN_DEVICE int quad() {
    const int lane = lane_index();
    return kUnit == Unit::kFma ? (lane >> 2 & 6) | (lane & 1) : lane >> 2;
  }

  static TILEGEN_DEVICE int lane_of(int quad, int quad_lane) {
    return kUnit == Unit::kFma ? (quad & 6) << 2 | quad_lane << 1 | (quad & 1) : quad << 2 | quad_lane;
  }

  // A transposed panel of 16-bit elements has the inner dimension down its rows, for each 64 columns in turn. Where
  // only 32 are left, two steps lie abreast.
  static TILEGEN_CONSTEXPR int in_transposed_panel(uint32_t inner, uint32_t column) {
    const uint32_t first = column / 64 * 64, abreast = Columns % 64 && first + 32 == Columns ? inner / 16 % 2 : 0;
    const uint32_t row = Columns % 64 && first + 32 == Columns ? inner / 32 * 16 + inner % 16 : inner;
    return first * kPanelBytes + in_panel(row, (abreast * 32 + column % 64) * 2);
  }

  // Starts to add `Steps` steps from `first` on. `fragment(step, quad_lane)` gives A, with steps counted from 0.
  template <int Steps, bool Transposed = false, class Fragments>
  TILEGEN_DEVICE void start(Fragments fragment, Shared panels, uint32_t first) {
    const auto panel_of = [&](int step) -> Shared {
      return panels + (first + step) / kPanelSteps * Columns * kPanelBytes;
    };
    const auto byte_of = [&](int step) -> int { return (first + step) % kPanelSteps * kStepBytes; };
    if constexpr (kUnit == Unit::kFma) {
      unrolled<Steps>([&](auto step) {
        const Fragment a[4] = {fragment(step, 0), fragment(step, 1), fragment(step, 2), fragment(step, 3)};
        multiply_add(a, panel_of(step), byte_of(step));
      });
    } else {
      Bits<16> a[Steps][Tiles];
      unrolled<Steps>([&](auto step) { arrange(a[step], fragment(step, quad_lane())); });
      if constexpr (kUnit == Unit::kWgmma) {
        pin_accumulator();
        wgmma_fence();
      }
#pragma unroll
      for (int step = 0; step < Steps; ++step) multiply<Transposed>(a[step], panel_of(step), byte_of(step));
      if constexpr (kUnit == Unit::kWgmma) wgmma_commit_group();
    }
  }

  // Must follow each `start` before the next, and before the sums are read or B is overwritten.
  TILEGEN_DEVICE void finish() {
    if constexpr (kUnit == Unit::kWgmma) {
      wgmma_wait_group<0>();
      pin_accumulator();
    }
  }

  // Adds the products of two words' elements to one sum, without tensor cores.
  TILEGEN_DEVICE void add(int row, int column, uint32_t a, uint32_t b) {
    uint32_t& sum = sums_[index(row, column)];
    if constexpr (is_integer(A)) {
      sum = dp4a<A>(a, b, sum);
    } else if constexpr (A == TILEGEN_TF32) {
      // B has been rounded already, which leaves low bits behind that tensor cores ignore.
      sum = as_bits(fmaf(operand<A>(a), as_float(b & 0xffffe000), as_float(sum)));
    } else {
#pragma unroll
      for (int i = 0; i < 4 / bytes_of(A); ++i) sum = as_bits(fmaf(unpack<A>(a, i), unpack<A>(b, i), as_float(sum)));
    }
  }

  // The sum in this thread's row and column; the latter is column `column / 2 * 8 + quad_lane * 2 + column % 2` of B.
  TILEGEN_DEVICE float operator()(int row, int column) const {
    const uint32_t bits = sums_[index(row, column)];
    return is_integer(A) ? float(int(bits)) : as_float(bits);
  }

  // Moves later sums, of the next columns and then the next tile, into the place of the first `Count` columns.
  // A loop can then go through them all, though registers cannot be indexed.
  template <int Count>
  TILEGEN_DEVICE void drop_columns() {
#pragma unroll
    for (int i = Count / 2; i < kSums; ++i) sums_[i - Count / 2] = sums_[i];
  }

 protected:
  static constexpr int kSums = Tiles * Columns / 2;

  static TILEGEN_CONSTEXPR int index(int row, int column) {
    return row / 2 * Columns / 2 + column / 2 * 4 + row % 2 * 2 + column % 2;
  }

  static TILEGEN_DEVICE void arrange(Bits<16> (&a)[Tiles], const Fragment& fragment) {
#pragma unroll
    for (int i = 0; i < 4 * Tiles; ++i) {
      uint32_t& word = a[i / 4].word[i % 4];
      word = fragment.row[i / 4 * 2 + i % 2].word[i / 2 % 2];
      if constexpr (A == TILEGEN_TF32) word = round_to_tf32(word);
      if constexpr (kUnit == Unit::kWgmma) pin(word);
    }
  }

  TILEGEN_DEVICE void pin_accumulator() {
#pragma unroll
    for (int i = 0; i < kSums; ++i) pin(sums_[i]);
  }

  template <bool Transposed>
  TILEGEN_DEVICE void multiply(const Bits<16> (&a)[Tiles], Shared panel, int byte) {
    if constexpr (kUnit == Unit::kWgmma) {
      unrolled<Tiles * ceil_div(Columns, 64)>([&](auto i) {
        constexpr int kTile = i.value % Tiles, kFirst = i.value / Tiles * 64;
        const Shared b = panel + (Transposed ? in_transposed_panel(byte / 2, kFirst) : kFirst * kPanelBytes + byte);
        wgmma_rs<A, lesser(Columns - kFirst, 64), Transposed>(sums_ + (kTile * Columns + kFirst) / 2, a[kTile], b);
      });
    } else {
      constexpr int kAtOnce = Columns % 16 ? 8 : 16;
      const int lane = lane_index();
      const Shared mine = panel + in_panel((lane & 7) + (lane & 16) / 2 % kAtOnce, byte + (lane & 8) * 2);
#pragma unroll
      for (int first = 0; first < Columns; first += kAtOnce) {
        const auto b = ldmatrix<kAtOnce / 4, Transposed>(
            Transposed ? panel + in_transposed_panel(byte / 2 + (lane & 15), first + (lane & 16) / 2)
                       : mine + first * kPanelBytes);
#pragma unroll
        for (int i = 0; i < Tiles * kAtOnce / 8; ++i) {
          const int tile = i % Tiles, half = i / Tiles;
          mma_sync<A>(sums_ + (tile * Columns + first) / 2 + half * 4, a[tile],
                      {b.word[2 * half], b.word[2 * half + 1]});
        }
      }
    }
  }

  TILEGEN_DEVICE void multiply_add(const Fragment (&a)[4], Shared panel, int byte) {
#pragma unroll
    for (int i = 0; i < 2 * kColumns; ++i) {
      const int half = i / kColumns, column = i % kColumns;
      const Shared at = panel + in_panel(quad_lane() * 2 + column % 2, byte + half * 16) + column / 2 * 8 * kPanelBytes;
      const Bits<16> b = load_shared<16>(at);
#pragma unroll
      for (int j = 0; j < 4 * kRows; ++j) {
        const int word = j / kRows, row = j % kRows;
        add(row, column, a[word].row[row].word[half], b.word[word]);
      }
    }
  }

  uint32_t sums_[kSums] = {};
};

}  // namespace tilegen::native
