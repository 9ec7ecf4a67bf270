// A warpgroup's MMA whose A lies in a panel of 64 rows, as its B does. Hopper then needs no registers for A.
#pragma once

#include "tilegen/native/mma/mma.cuh"
#include "tilegen/native/ptx/wgmma.cuh"

namespace tilegen::native {

// Tf32 goes through registers even on Hopper, to be rounded, unless the panel `is_rounded` already.
TILEGEN_CONSTEXPR bool multiplies_in_place(tilegen_type type, bool is_rounded = false) {
  return (bytes_of(type) <= 2 || is_rounded) && unit_for(type, 32) == Unit::kWgmma;
}

// The columns of each square of a transposed B, and of a narrow MMA.
constexpr int kSquareColumns = 64;

// Whether B may be transposed.
TILEGEN_CONSTEXPR bool can_transpose(tilegen_type type, int columns) {
  const bool is_possible = bytes_of(type) == 2 && unit_for(type, columns) != Unit::kFma;
  return is_possible && (multiplies_in_place(type) ? columns % kSquareColumns == 0 : columns == kSquareColumns);
}

// Only MMAs in place may have a transposed A.
template <tilegen_type A, int Columns, Transposed Which = Transposed::kNeither, bool IsRounded = false>
class PanelMma : public Mma<A, Columns, 1> {
  using Base = Mma<A, Columns, 1>;

 public:
  static constexpr bool kInPlace = multiplies_in_place(A, IsRounded) && Columns % 16 == 0;
  static constexpr bool kCanNarrow = kInPlace && Columns > kSquareColumns;

  // Starts to add the first `Steps` steps of A, once for each lag: each from `lag_rows` further up. B's steps
  // follow on from lag to lag. Both must stay as they are until `finish`. Only the first `Used` columns are wanted.
  // A's buffer has so many `rows_above` it. The sums of a row whose lags reach past those may be anything.
  template <int Steps, int Used = Columns>
  TILEGEN_DEVICE void start(Shared a, Shared b, int lags = 1, int lag_rows = 1, int rows_above = 0) {
    if constexpr (kInPlace) {
      const uint32_t a_handle = panel_handle(a), b_handle = panel_handle(b);
      this->pin_accumulator();
      wgmma_fence();
#pragma unroll
      for (uint32_t lag = 0; lag < lags; ++lag) {
        const uint32_t in_b =
            lag * Steps % kPanelSteps * kStepBytes + lag * Steps / kPanelSteps * Columns * kPanelBytes;
        const uint32_t a_first = a_handle - lag * lag_rows * (kPanelBytes / 16), b_first = b_handle + in_b / 16;
#pragma unroll
        for (int i = 0; i < Steps * kStepBytes / 16; i += kStepBytes / 16) {
          // A step goes down 16 rows of a transposed panel.
          const int down = i * kPanelBytes / 2;
          wgmma<A, Used, Which>(this->sums_, a_first + (Which == Transposed::kBoth ? down : i),
                                b_first + (Which == Transposed::kNeither ? i : down));
        }
      }
      wgmma_commit_group();
    } else {
      constexpr int kBatch = Base::kUnit == Unit::kFma ? 1 : Steps;
      const int first = thread_index() % kWarpgroupThreads / 32 * 16;
#pragma unroll 1
      for (uint32_t i = 0; i < lags * Steps; i += kBatch) {
        const auto fragment = [&](int step, int quad_lane) {
          const auto row_of = [&](int row) { return greater(row - int(i / Steps) * lag_rows, -first - rows_above); };
          return fragment_in(a + first * kPanelBytes, i % Steps / kBatch * kBatch + step, quad_lane, row_of);
        };
        if (i > 0) finish();
        Base::template start<kBatch, Which == Transposed::kB>(fragment, b + i / kPanelSteps * Columns * kPanelBytes,
                                                              i % kPanelSteps / kBatch * kBatch);
      }
    }
  }

  // The same for an A that is in registers.
  template <int Steps>
  TILEGEN_DEVICE void start_gathered(const typename Base::Fragment (&a)[Steps], Shared b) {
    if constexpr (kInPlace) {
      const uint32_t b_handle = panel_handle(b);
      Bits<16> words[Steps][1];
#pragma unroll
      for (int step = 0; step < Steps; ++step) Base::arrange(words[step], a[step]);
      this->pin_accumulator();
      wgmma_fence();
#pragma unroll
      for (int step = 0; step < Steps; ++step) {
        wgmma<A, Columns>(this->sums_, words[step][0], b_handle + step * kStepBytes / 16);
      }
      wgmma_commit_group();
    } else {
      Base::template start<Steps>([&](int step, int) { return a[step]; }, b, 0);
    }
  }

  // Finishes at least all but the latest `start`, after which another may follow.
  TILEGEN_DEVICE void finish_earlier() {
    if constexpr (kInPlace) {
      wgmma_wait_group<1>();
    } else {
      finish();
    }
  }

  TILEGEN_DEVICE void finish() {
    if constexpr (kInPlace || Base::kUnit == Unit::kWgmma) {
      wgmma_wait_group<0>();
      this->pin_accumulator();
    }
  }

  // Counting a quad's columns lane by lane, moves the first `Used` of them `By` to the left, with zeros behind.
  template <int Used, int By>
  TILEGEN_DEVICE void shift_columns() {
    const int lane = Base::quad_lane();
#pragma unroll
    for (int i = 0; i < 2 * ceil_div(Used, 4); ++i) {
      const int row = i % 2, column = i / 2;
      const auto sum = [&](int at) { return 4 * at < Used ? this->sums_[Base::index(row, at)] : 0; };
      uint32_t moved = sum(column + By / 4);
      if constexpr (By % 4 != 0) {
        moved = shfl(lane < By % 4 ? sum(column + By / 4 + 1) : moved, Base::lane_of(Base::quad(), (lane + By) % 4));
        if (4 * column + 3 + By >= Used && 4 * column + lane + By >= Used) moved = 0;
      }
      this->sums_[Base::index(row, column)] = moved;
    }
  }

 private:
  // A step of A, in which the warp's row i is row `row_of(i)` from `rows` on.
  template <class RowOf>
  static TILEGEN_DEVICE typename Base::Fragment fragment_in(Shared rows, int step, int quad_lane, RowOf row_of) {
    const auto place = [&](int row, int byte) { return rows + in_panel(row_of(row), step * kStepBytes + byte); };
    Bits<16> words;
    if constexpr (Base::kUnit == Unit::kFma) {
#pragma unroll
      for (int i = 0; i < 4; ++i)
        words.word[i] = load_shared<4>(place(i % 2 * 8 + Base::quad(), i / 2 * 16 + 4 * quad_lane)).word[0];
    } else {
      words = ldmatrix<4>(place(thread_index() & 15, thread_index() & 16));
    }
    return {{{words.word[0], words.word[2]}, {words.word[1], words.word[3]}}};
  }
};

}  // namespace tilegen::native
