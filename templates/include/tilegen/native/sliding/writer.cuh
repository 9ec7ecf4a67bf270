// Writes the rows of cells that a slide finishes. Each thread has its share of the values of two cells.
#pragma once

#include "tilegen/native/epilogue/gradient.cuh"
#include "tilegen/native/epilogue/nans.cuh"
#include "tilegen/native/sliding/plan.cuh"

namespace tilegen::native {

template <class Spec>
class SlidingWriter {
  using Plan = SlidingPlan<Spec>;
  using Value = Cells::Value;
  static constexpr int kResultBytes = bytes_of(Spec::kInput), kPixelElements = Plan::kCells.pixel_elements;

 public:
  using Accumulator = PanelMma<Spec::kOutput, Plan::kColumns, Transposed::kNeither, Plan::kRounds>;

  // A part's values are dealt to a quad's four lanes, a vector at a time. With the usual padding those are aligned.
  static constexpr int kMine = Plan::kPart / 4;
  static constexpr int kVector =
      lowest_bit(kMine | Plan::kCells.w.length() * kPixelElements |
                 (Plan::kGeometry.usual_pad + Plan::kCut.lead) * kPixelElements | 16 / kResultBytes);

  // Where they are not, values are dealt singly, so that a quad's stores still lie side by side.
  static TILEGEN_DEVICE bool has_vectors(const Plan& plan) {
    const Volume& dx = plan.conv.input;
    const uint32_t pixels = dx.size.w | plan.left_pad();
    return (uintptr_t(plan.conv.arguments.result) / kResultBytes | dx.h | pixels * kPixelElements) % kVector == 0;
  }

  static TILEGEN_DEVICE Value value_of(const Plan& plan, int part, uint32_t quad_lane, uint32_t mine) {
    const uint32_t in_vectors = (mine / kVector * 4 + quad_lane) * kVector + mine % kVector;
    return plan.cells.value_at(part * Plan::kPart + (has_vectors(plan) ? in_vectors : mine * 4 + quad_lane));
  }

  // The MMA's column for one of a part's values, in the row of cells that ends so many rows from now.
  static TILEGEN_DEVICE int column_of(const Plan& plan, uint32_t value, int rows_left) {
    const bool vectors = has_vectors(plan);
    if constexpr (Plan::kLagColumns < 4) value += rows_left * Plan::kLagColumns, rows_left = 0;
    const uint32_t quad_lane = (vectors ? value / kVector : value) % 4;
    const uint32_t mine = rows_left * kMine + (vectors ? value / (4 * kVector) * kVector + value % kVector : value / 4);
    return mine / 2 * 8 + quad_lane * 2 + mine % 2;
  }

  TILEGEN_DEVICE SlidingWriter(const Plan& plan, int part, const Slide& slide, int warp)
      : plan_(plan),
        cells_(plan.cells),
        conv_(plan.conv),
        dx_(plan.conv.input),
        part_(part),
        y_(slide.first_written * cells_.h.length() - conv_.pad.h),
        y_step_(slide.direction * cells_.h.length()),
        row_bytes_(opaque(dx_.h * y_step_ * kResultBytes)),
        vectors_(has_vectors(plan)) {
    quick_rows_ =
        Epilogue<Spec>(conv_.problem, conv_.arguments).is_plain() ? greater(dx_.size.h - cells_.h.length() + 1, 0) : 0;
#pragma unroll
    for (int row = 0; row < 2; ++row) mine_[row] = cell_at(slide, 16 * warp + Accumulator::quad() + 8 * row);
#pragma unroll
    for (int i = 0; i < kMine; ++i) {
      const Value value = my_value(i);
      offsets_[i] = dx_.offset(0, value.z, value.y, value.x) + value.c * dx_.c;
      pin(offsets_[i]);
    }
  }

  TILEGEN_DEVICE void write_row(const Accumulator& accumulator) {
    float values[2 * kMine];
#pragma unroll
    for (int i = 0; i < 2 * kMine; ++i) values[i] = accumulator(i / kMine, i % kMine);
    // A warpgroup has few warps to hide its delays behind, so one test passes over all that the usual row does not
    // need.
    uint32_t rows = ~0u;
    const auto target_of = [&](int i) { return target(i, rows); };
    if (uint32_t(y_) < quick_rows_ && !may_be_spoilt(values)) {
#pragma unroll
      for (int i = 0; i < 2 * kMine; ++i) values[i] *= conv_.arguments.alpha;
    } else {
      if (y_ < 0 || y_ > dx_.size.h - cells_.h.length()) rows = within_height();
      if (may_be_spoilt(values)) correct_nans(values, [&](int i) { return plain_sum_at(i, rows); });
      finish_gradient(conv_, values, target_of);
    }
    store_gradient<kVector, Spec::kInput>(values, vectors_, target_of);
    y_ += y_step_, mine_[0].corner += row_bytes_, mine_[1].corner += row_bytes_;
  }

 private:
  struct Cell {
    int n, z, x;
    char* corner;     // in the next row to be written
    uint32_t inside;  // a bit for each of this thread's values that is within the input's depth and width
  };

  TILEGEN_DEVICE Value my_value(int i) const { return value_of(plan_, part_, Accumulator::quad_lane(), i); }

  TILEGEN_DEVICE Cell cell_at(const Slide& slide, int index) const {
    const WideColumn column = plan_.column(slide, index);
    const int z = column.z * cells_.d.length() - conv_.pad.d % uint32_t(cells_.d.stride);
    const int x = uint32_t(column.x) * cells_.w.length() - plan_.left_pad();
    uint32_t inside = 0;
#pragma unroll
    for (int i = 0; i < kMine; ++i) {
      const Value value = my_value(i);
      inside |= uint32_t(cells_.holds(value) && dx_.holds(z + value.z, 0, x + value.x)) << i;
    }
    char* corner = static_cast<char*>(conv_.arguments.result) + dx_.offset(column.n, z, y_, x) * kResultBytes;
    return {column.n, z, x, corner, column.exists && index >= plan_.halo ? inside : 0};
  }

  // `rows` has a bit for each of this thread's values that is within the input's height.
  TILEGEN_DEVICE Target target(int index, uint32_t rows) const {
    const Cell& cell = mine_[index / kMine];
    const int i = index % kMine;
    return {cell.corner + uint64_t(offsets_[i]) * kResultBytes, (cell.inside & rows & 1u << i) != 0,
            Plan::kFactors + 8 * (Accumulator::quad_lane() * kMine + i)};
  }

  TILEGEN_DEVICE uint32_t within_height() const {
    uint32_t inside = 0;
#pragma unroll 1
    for (int i = 0; i < kMine; ++i) inside |= uint32_t(dx_.holds(0, y_ + my_value(i).y, 0)) << i;
    return inside;
  }

  TILEGEN_DEVICE bool may_be_spoilt(const float (&values)[2 * kMine]) const {
    return cells_.has_gaps() && has_nan(values);
  }

  TILEGEN_DEVICE float plain_sum_at(int index, uint32_t rows) const {
    const Cell cell = index < kMine ? mine_[0] : mine_[1];
    const Value value = my_value(index % kMine);
    const bool exists = (cell.inside & rows) >> index % kMine & 1;
    return exists ? plain_sum(conv_, cell.n, {cell.z + value.z, y_ + value.y, cell.x + value.x}, value.c) : 0;
  }

  const Plan& plan_;
  const Cells& cells_;
  const Convolution<Spec>& conv_;
  const Volume& dx_;
  const int part_;
  int y_;
  const int y_step_;
  const int64_t row_bytes_;
  const bool vectors_;
  uint32_t quick_rows_;  // a row of cells that starts in so many first rows is whole, and needs only alpha
  Cell mine_[2];
  uint32_t offsets_[kMine];  // of this thread's values in a cell, in elements
};

}  // namespace tilegen::native
