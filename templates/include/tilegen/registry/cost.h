// Which of the kernels that take a problem is likely fastest, when nothing is tuned for it.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "tilegen/registry/entry.h"
#include "tilegen/registry/takes.h"
#include "tilegen/registry/tensors.h"

namespace tilegen::registry {
namespace {

// Lower is better, and earlier numbers count first. The first puts native kernels before the others.
using Cost = std::array<double, 6>;

inline double round_up(double size, double multiple) { return std::ceil(size / multiple) * multiple; }

enum class Tiled { output_channels, input_channels, cell_values };

// What the columns of a native kernel's tiles cover. A cell that is small enough to slide counts as one pixel.
inline double tiled_columns(const tilegen_problem& problem, Tiled tiled) {
  if (tiled != Tiled::cell_values) return tiled == Tiled::output_channels ? problem.k : problem.c;
  double values = problem.c;
  for (int axis = 0; axis < 3; ++axis)
    values *= problem.filter_size[axis] >= problem.stride[axis] ? problem.stride[axis] : 1;
  return values > 128 ? values : problem.c;
}

// The planner's precedence decides, and then the newest generation, and then the closest fit.
inline Cost native_cost(const Entry& entry, const tilegen_problem& problem) {
  const Fit& fit = entry.fit;
  const double columns = entry.tile[1];
  const double tiles = std::ceil(tiled_columns(problem, Tiled(fit.tiled)) / columns) * (columns + fit.tile_overhead);
  // Each strip of a row costs as much as 16 more pixels would.
  const double width = std::max(fit.strip_width, 1), strip = std::ceil(output_size(problem, 2) / width) * (width + 16);
  return {1. * fit.precedence, -1. * fit.generation, tiles, fit.pad == problem.pad_begin[2] ? 0. : 1., strip, -columns};
}

// The cycles of an implicit matrix product: waves of tiles, each bound by arithmetic or by issuing its loads.
inline Cost implicit_product_cost(const Entry& entry, const tilegen_problem& problem, const Target& target) {
  double taps = 1, inputs = problem.n, outputs = problem.n;
  for (int axis = 0; axis < 3; ++axis) {
    taps *= problem.filter_size[axis];
    inputs *= problem.input_size[axis];
    outputs *= output_size(problem, axis);
  }
  const double c = problem.c / problem.groups, k = problem.k;
  const double m = entry.tile[0], n = entry.tile[1], step = entry.tile[2];
  const double depth = entry.speed.packs_taps ? round_up(taps * c, step) : taps * round_up(c, step);
  const double products[3][3] = {{outputs, k, depth}, {inputs, c, taps * round_up(k, step)}, {k, taps * c, outputs}};
  const auto [rows, columns, inner] = products[problem.conv_kind];

  const auto alignment = [&](int operand) {
    return entry.takes->tensors[kOperands[problem.conv_kind][operand]].alignment;
  };
  const double waves = std::ceil(std::ceil(rows / m) * std::ceil(columns / n) / target.multiprocessors);
  // A block issues about one gathered access a cycle for each warp, up to 8, and fills its pipeline whatever the depth.
  const double rate = std::clamp(entry.speed.warps, 1, 8), filling = std::max(entry.speed.stages - 1, 0) * step;
  const double loading = (m / alignment(0) + n / alignment(1)) / rate, storing = m * n / alignment(2) / rate;
  const double tile = (inner + filling) * std::max(m * n / entry.speed.products_per_cycle, loading) + storing;
  return {0x1p31, waves * tile * (entry.speed.is_analytic ? 1.5 : 1), -m * n};
}

// On an H200, native kernels keep up with CUTLASS's until a pixel has 256 bytes on both sides. A CUTLASS kernel must
// also load 16 bytes at a time if elements are narrow, and its wgrad has only as many blocks as the filter has tiles.
inline bool outranks_native(const Entry& entry, const tilegen_problem& problem) {
  const TensorRule& a = entry.takes->tensors[kOperands[problem.conv_kind][0]];
  const double bits = kTypes[a.element].bits;
  const Extent filter = extent_of(problem, kFilter);
  const bool is_wide = std::min(problem.c, problem.k) / problem.groups * bits >= 2048;
  const bool loads_widely = bits >= 32 || bits * a.alignment >= 128;
  const bool fills_the_gpu = problem.conv_kind != TILEGEN_WGRAD || filter.rows * filter.row_length >= 400'000;
  return is_wide && loads_widely && fills_the_gpu;
}

// The generator ranks CUTLASS kernels in the same way, in select/cost.rs: change both.
inline Cost cost(const Entry& entry, const tilegen_problem& problem, const Target& target) {
  if (entry.description.backend != TILEGEN_CUTLASS) return native_cost(entry, problem);
  Cost cost = implicit_product_cost(entry, problem, target);
  if (outranks_native(entry, problem)) cost[0] = -1;
  return cost;
}

}  // namespace
}  // namespace tilegen::registry
