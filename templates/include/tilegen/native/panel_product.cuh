// A team's product whose A lies in a panel of 64 rows, as its B does. Hopper then needs no registers for A.
#pragma once

#include "tilegen/native/product.cuh"
#include "tilegen/native/ptx/panel_multiply.cuh"

namespace tilegen::native {

// Tf32 goes through registers even on Hopper, to be rounded.
TILEGEN_CONSTEXPR bool multiplies_in_place(tilegen_type type) {
  return bytes_of(type) == 2 && unit_for(type, 32) == Unit::kTeam;
}

// The least width from `columns` on that the best unit takes.
TILEGEN_CONSTEXPR int panel_product_columns(tilegen_type type, int columns) {
  return round_up(columns, multiplies_in_place(type) ? 16 : unit_for(type, 32) == Unit::kTeam && columns > 64 ? 32 : 8);
}

template <tilegen_type A, int Columns>
class PanelProduct : public Product<A, Columns, 1> {
  using Base = Product<A, Columns, 1>;

 public:
  static constexpr bool kInPlace = multiplies_in_place(A) && Columns % 16 == 0;

  // Starts to add the first `Steps` steps of A, once for each lag: that is, from so many rows further up. B's steps
  // follow on from lag to lag. Both must stay as they are until `finish`.
  template <int Steps>
  TILEGEN_DEVICE void start(Shared a, Shared b, int lags = 1) {
    if constexpr (kInPlace) {
      const uint32_t a_handle = panel_handle(a), b_handle = panel_handle(b);
      this->pin_sums();
      open_team_products();
#pragma unroll
      for (uint32_t lag = 0; lag < lags; ++lag) {
        const uint32_t in_b =
            lag * Steps % kPanelSteps * kStepBytes + lag * Steps / kPanelSteps * Columns * kPanelBytes;
        const uint32_t a_first = a_handle - lag * (kPanelBytes / 16), b_first = b_handle + in_b / 16;
#pragma unroll
        for (int i = 0; i < Steps * kStepBytes / 16; i += kStepBytes / 16) {
          panel_multiply<A, Columns>(this->sums_, a_first + i, b_first + i);
        }
      }
      commit_team_products();
    } else {
      constexpr int kBatch = Base::kUnit == Unit::kMultiplyAdd ? 1 : Steps;
      const Shared rows = a + thread_index() % kTeamThreads / 32 * 16 * kPanelBytes;
#pragma unroll 1
      for (uint32_t i = 0; i < lags * Steps; i += kBatch) {
        const auto fragment = [&](int step, int member) {
          return Base::fragment_in(rows, i % Steps / kBatch * kBatch + step, member, -int(i / Steps));
        };
        if (i > 0) finish();
        Base::template start<kBatch>(fragment, b + i / kPanelSteps * Columns * kPanelBytes,
                                     i % kPanelSteps / kBatch * kBatch);
      }
    }
  }

  // Finishes at least all but the latest `start`, after which another may follow.
  TILEGEN_DEVICE void finish_earlier() {
    if constexpr (kInPlace) {
      await_team_products<1>();
    } else {
      finish();
    }
  }

  TILEGEN_DEVICE void finish() {
    if constexpr (kInPlace || Base::kUnit == Unit::kTeam) {
      await_team_products<0>();
      this->pin_sums();
    }
  }

  // Sets this thread's sums in one of its columns to those in another, or to zero if that is negative.
  TILEGEN_DEVICE void move_column(int to, int from) {
#pragma unroll
    for (int row = 0; row < 2; ++row)
      this->sums_[Base::index(row, to)] = from < 0 ? 0 : this->sums_[Base::index(row, from)];
  }
};

}  // namespace tilegen::native
