// Three ways to multiply the windows of a thread's pixels by the filter, straight from a patch. A window that is
// a band of the filter's has its weights from `first_step` on.
#pragma once

#include <type_traits>

#include "tilegen/native/core/window.cuh"

namespace tilegen::native {

// A lane's 8 bytes of one step, from units of `Bytes`. `load(pixel, i)` gives unit i.
template <int Bytes, class Load>
TILEGEN_DEVICE Bits<8> gather_units(Shared pixel, Load load) {
  const auto unit = [&](int i) { return load(pixel, i); };
  if constexpr (Bytes == 8) {
    return unit(0);
  } else {
    const auto word = [&](int first) {
      const auto at = [&](int i) { return unit(first + i).word[0]; };
      if constexpr (Bytes == 4)
        return at(0);
      else if constexpr (Bytes == 2)
        return prmt(at(0), at(1), 0x5410);
      else
        return prmt(prmt(at(0), at(1), 0x40), prmt(at(2), at(3), 0x40), 0x5410);
    };
    return {word(0), word(4 / Bytes)};
  }
}

template <class Accumulator, int Bytes, class Load>
TILEGEN_DEVICE auto gather_fragment(const Shared (&pixels)[Accumulator::kRows], Load load, Bits<8> mask) {
  typename Accumulator::Fragment fragment;
#pragma unroll
  for (int row = 0; row < Accumulator::kRows; ++row) {
    const Bits<8> bits = gather_units<Bytes>(pixels[row], load);
    fragment.row[row] = {bits.word[0] & mask.word[0], bits.word[1] & mask.word[1]};
  }
  return fragment;
}

// For a window known at compile time: offsets become immediates, and steps without unused slots need no mask.
template <class Plan, class Accumulator>
class UnrolledGather {
  static constexpr Window kWindow = Plan::fixed().window;
  static constexpr int kUnitBytes = kWindow.piece ? 2 : kWindow.unit * kWindow.bytes;
  static constexpr int kUnits = 8 / kUnitBytes;
  static constexpr int kSteps = kWindow.steps(), kColumnStep = kWindow.column_step();
  static constexpr int kBatch = ceil_div(kSteps, ceil_div(kSteps, Plan::kMostRowSteps / Accumulator::kRows));

  // Each lane has 16 bits of these. Steps differ mostly by their base, so the compiler shares the look-ups.
  struct Step {
    int base[kUnits];
    uint64_t offset[kUnits];
    uint64_t mask[2];  // a selector of bytes: 4 for one to clear, else its own position
  };

  static constexpr uint64_t kUnmasked = 0x3210'3210'3210'3210;

  static TILEGEN_CONSTEXPR Step describe(int step) {
    constexpr Window window = kWindow;
    Step described = {};
    for (int quad_lane = 0; quad_lane < 4; ++quad_lane) {
      for (int byte = 0; byte < 8; ++byte) {
        const Slot slot = window.slot(window.slot_index(step, quad_lane, byte));
        const int unit = byte / kUnitBytes;
        if (byte % kUnitBytes == 0) {
          if (quad_lane == 0) described.base[unit] = slot.offset;
          described.offset[unit] |= uint64_t(greater(slot.offset - described.base[unit], 0)) << 16 * quad_lane;
        }
        described.mask[byte / 4] |= uint64_t(slot.used ? byte % 4 : 4) << (16 * quad_lane + byte % 4 * 4);
      }
    }
    return described;
  }

  static TILEGEN_DEVICE uint32_t look_up(uint64_t table, int quad_lane) {
    if (table == uint16_t(table) * 0x0001'0001'0001'0001u) return uint16_t(table);
    return prmt(table, table >> 32, 0x10 + 0x22 * quad_lane) & 0xffff;
  }

  template <int Index>
  static TILEGEN_DEVICE auto gather(const Shared (&pixels)[Accumulator::kRows], int quad_lane) {
    constexpr Step kStep = describe(Index);
    const auto mask = [&](uint64_t table) {
      return table == kUnmasked ? ~0u : prmt(~0u, 0, look_up(table, quad_lane));
    };
    const Bits<8> masks = {mask(kStep.mask[0]), mask(kStep.mask[1])};
    if constexpr (kWindow.piece == 0) {
      const auto load = [&](Shared pixel, int i) {
        return load_shared<kUnitBytes>(pixel + kStep.base[i] + look_up(kStep.offset[i], quad_lane));
      };
      return gather_fragment<Accumulator, kUnitBytes>(pixels, load, masks);
    } else {
      // Each element comes in the word around it, and the compiler loads each word once.
      typename Accumulator::Fragment fragment;
#pragma unroll
      for (int i = 0; i < 2 * Accumulator::kRows; ++i) {
        const int row = i / 2, unit = i % 2 * 2;
        const int low = kStep.base[unit] + row % 2 * kColumnStep, high = kStep.base[unit + 1] + row % 2 * kColumnStep;
        const auto around = [&](int byte, uint64_t table) {
          return load_shared<4>(pixels[row & -2] + look_up(table, quad_lane) + (byte & -4)).word[0];
        };
        uint32_t word = around(low, kStep.offset[unit]);
        if (low % 4 || high != low + 2 || kStep.offset[unit] != kStep.offset[unit + 1])
          word =
              prmt(word, around(high, kStep.offset[unit + 1]), (low & 2 ? 0x32 : 0x10) | (high & 2 ? 0x7600 : 0x5400));
        fragment.row[row].word[i % 2] = word & masks.word[i % 2];
      }
      return fragment;
    }
  }

 public:
  TILEGEN_DEVICE explicit UnrolledGather(const Plan&) {}
  TILEGEN_DEVICE void stage(int) const {}

  TILEGEN_DEVICE void multiply(Accumulator& accumulator, const Shared (&pixels)[Accumulator::kRows],
                               int first_step) const {
    unrolled<ceil_div(kSteps, kBatch)>([&](auto batch) {
      constexpr int kFirst = batch.value * kBatch, kCount = lesser(kBatch, kSteps - kFirst);
      if constexpr (kWindow.piece == 0) {
        const auto fragment = [&](auto step, int quad_lane) { return gather<kFirst + step.value>(pixels, quad_lane); };
        accumulator.template start<kCount>(fragment, Plan::kFilter, first_step + kFirst);
      } else {
        // Steps share words only if nothing is pinned between their loads.
        typename Accumulator::Fragment fragments[kCount];
        unrolled<kCount>(
            [&](auto step) { fragments[step] = gather<kFirst + step.value>(pixels, Accumulator::quad_lane()); });
        accumulator.template start<kCount>([&](int step, int) { return fragments[step]; }, Plan::kFilter,
                                           first_step + kFirst);
      }
      accumulator.finish();
    });
  }
};

// For exact f32: tap by tap, with neither masks nor unused slots to multiply. The filter has a row for each tap, in
// which a thread finds its columns side by side.
template <class Plan, class Accumulator>
class PlainGather {
  static constexpr int kVector = lesser(Accumulator::kColumns, 4), kRowBytes = 16 * Accumulator::kColumns + 16;
  static constexpr int kUnit = Plan::unit(),
                       kUnrolling = greater(450 / (kUnit * Accumulator::kRows * Accumulator::kColumns), 1);

 public:
  TILEGEN_DEVICE explicit PlainGather(const Plan& plan) : window_(plan.window) {}
  TILEGEN_DEVICE void stage(int) const {}

  static TILEGEN_DEVICE Shared place_of(int slot, int column) {
    const int mine = column / 8 * 2 + column % 2;
    return slot * kRowBytes + ((mine / kVector * 4 + column / 2 % 4) * kVector + mine % kVector) * 4;
  }

  TILEGEN_DEVICE void multiply(Accumulator& accumulator, const Shared (&pixels)[Accumulator::kRows],
                               int first_step) const {
    const Geometry& g = window_.geometry;
    // Dilation and gaps cut a run into pixels.
    const int pieces = g.dilation.w == 1 && !window_.gap ? 1 : g.filter.w, slots = window_.run_slots() / pieces;
    const int lead = window_.lead(), tail = window_.run_slots() - window_.run() - lead;
    Shared filter = Plan::kFilter + first_step * kStepBytes / 4 * kRowBytes + 4 * kVector * Accumulator::quad_lane();
#pragma unroll 1
    for (int r = 0; r < g.filter.h; ++r) {
#pragma unroll 1
      for (int i = 0; i < window_.planes() * pieces; ++i, filter += slots * kRowBytes) {
        const int line = r * window_.taps_apart() * window_.planes() + i / pieces;
        const int first = line * window_.pitch() + i % pieces * g.dilation.w * window_.pixel_bytes();
        const auto add = [&](int slot, int begin, int end) {
          add_unit(accumulator, pixels, first + 4 * slot, filter + slot * kRowBytes, begin, end);
        };
        if (lead) add(0, lead, lesser(slots - tail, kUnit));
        // A longer loop would not stay in the instruction cache.
#pragma unroll(kUnrolling)
        for (int slot = lead ? kUnit : 0; slot + kUnit <= slots - tail; slot += kUnit) add(slot, 0, kUnit);
        if (tail && (!lead || slots > kUnit)) add(slots - kUnit, 0, kUnit - tail);
      }
    }
  }

 private:
  // Multiplies a unit's slots in [begin, end).
  static TILEGEN_DEVICE void add_unit(Accumulator& accumulator, const Shared (&pixels)[Accumulator::kRows], int offset,
                                      Shared weights, int begin, int end) {
    Bits<4 * kUnit> a[Accumulator::kRows];
#pragma unroll
    for (int row = 0; row < Accumulator::kRows; ++row) a[row] = load_shared<4 * kUnit>(pixels[row] + offset);
#pragma unroll
    for (int i = 0; i < kUnit * Accumulator::kColumns; i += kVector) {
      const int slot = i / Accumulator::kColumns, first = i % Accumulator::kColumns;
      if (slot < begin || slot >= end) continue;
      const auto b = load_shared<4 * kVector>(weights + slot * kRowBytes + 16 * first);
#pragma unroll
      for (int j = 0; j < kVector * Accumulator::kRows; ++j)
        accumulator.add(j / kVector, first + j % kVector, a[j / kVector].word[slot], b.word[j % kVector]);
    }
  }

  const Window& window_;
};

// For any window: element by element, through a table of 16-bit offsets in shared memory.
template <class Plan, class Accumulator>
class TabledGather {
  static constexpr int kBytes = Plan::kBytes;
  static constexpr int kUnits = 8 / kBytes;
  static constexpr int kBatch = Plan::kTabledBatch;

 public:
  TILEGEN_DEVICE explicit TabledGather(const Plan& plan) : plan_(plan) {}

  // The consumers call this, and synchronise before any `multiply`.
  TILEGEN_DEVICE void stage(int threads) const {
    for (int i = thread_index(); i < plan_.steps * 4 * kUnits; i += threads) {
      const int index = plan_.window.slot_index(i / (4 * kUnits), i / kUnits % 4, i % kUnits * kBytes);
      store_shared<2>(plan_.table + 2 * i, {uint32_t(plan_.window.slot(index).offset)});
    }
  }

  TILEGEN_DEVICE void multiply(Accumulator& accumulator, const Shared (&pixels)[Accumulator::kRows],
                               int first_step) const {
    const auto add_batch = [&](int first, bool is_last) {
      const auto fragment = [&](int step, int quad_lane) {
        const auto packed = load_shared<2 * kUnits>(plan_.table + ((first + step) * 4 + quad_lane) * 2 * kUnits);
        const auto load = [&](Shared pixel, int i) { return load_indexed<kBytes>(pixel, packed.word[i / 2], i % 2); };
        // Unit i is slot 4 * i + lane of its step, and only the window's end has unused slots.
        const int used = is_last ? (plan_.window.slots() - (first + step) * 4 * kUnits - quad_lane + 3) >> 2 : kUnits;
        return gather_fragment<Accumulator, kBytes>(pixels, load,
                                                    {low_bytes(used * kBytes), low_bytes(used * kBytes - 4)});
      };
      accumulator.template start<kBatch>(fragment, Plan::kFilter, first_step + first);
      accumulator.finish();
    };
#pragma unroll 1
    for (int first = 0; first < plan_.steps - kBatch; first += kBatch) add_batch(first, false);
    add_batch(plan_.steps - kBatch, true);
  }

 private:
  const Plan& plan_;
};

template <class Plan, class Accumulator>
using LoopedGather =
    std::conditional_t<Plan::kIsPlain, PlainGather<Plan, Accumulator>, TabledGather<Plan, Accumulator>>;

}  // namespace tilegen::native
