// Windows that reach a streamed GEMM in the input's own lines, however those are aligned.
//
// A run is a filter row's elements, which lie side by side; a line is one run of each of a tile's pixels in one output
// row. The copy engine brings the lines of a run into a slab, where each keeps its address modulo 16. So an element
// lies at its row's offset plus its column's, and the consumers gather it from there into their registers.
#pragma once

#include "tilegen/native/load/pixel_rows.cuh"
#include "tilegen/native/pipeline/pipeline.cuh"

namespace tilegen::native {

// For kernels that have no lines.
struct NoLines {
  static constexpr bool kPossible = false;
  static constexpr int kSpread = 1, kTableBytes = 0;
  static TILEGEN_CONSTEXPR int shared_bytes(int, int) { return 0; }
};

template <class Spec>
class WindowLines {
  using Conv = Convolution<Spec>;
  static constexpr int kSourceBytes = bytes_of(Spec::kInput), kPerWord = 4 / bytes_of(Conv::kOperand);
  static constexpr int kWords = kPanelBytes / 4, kPanelElements = kWords * kPerWord;
  static constexpr Geometry kGeometry = Spec::geometry();
  static constexpr int kTaken = kPerWord * kSourceBytes;  // of the input, for a word of the GEMM
  static constexpr int kTaps = kGeometry.taps(), kRun = kGeometry.filter.w * kGeometry.pixel_elements(),
                       kRuns = kTaps / kRun;
  // Anything larger would not fit, but might overflow.
  static constexpr int kRunBytes = lesser(kRun, 4096) * kSourceBytes;
  static constexpr int kPixelStep =
      lesser<int64_t>(int64_t(kGeometry.stride.w) * kGeometry.pixel_elements(), 4096) * kSourceBytes;
  // A tile may have no more than 32 lines. Lines keep a margin, for their ends' chunks.
  static constexpr int kLeastWidth = 7, kMargin = 32 + round_up(greater(kRunBytes - kPixelStep, 0), 16);

  static TILEGEN_CONSTEXPR int slab_bytes(int rows) {
    return round_up(rows * kPixelStep, 16) + (ceil_div(rows - 1, kLeastWidth) + 1) * kMargin + 16;
  }

  // The most runs that so many panels in a row touch, even where a tile ends among them.
  static TILEGEN_CONSTEXPR int slabs_for(int stages) {
    const int panels = ceil_div(kTaps, kPanelElements);
    int most = 0;
    for (int first = 0, end = stages; first < panels; ++first, ++end) {
      const int begun = end / panels * kRuns + ceil_div(end % panels * kPanelElements, kRun);
      most = greater(most, begun - first * kPanelElements / kRun);
    }
    return most;
  }

  // Where a pixel's run lies in a slab. Lines start at least `kLeastWidth` pixels apart, so each has its own margin.
  static TILEGEN_DEVICE int offset_of(const PixelRows& rows, int pixel) {
    const int packed = pixel * kPixelStep + ceil_div(greater(pixel - rows[pixel].x, 0), kLeastWidth) * kMargin;
    return packed + (uint32_t(rows.address(pixel)) - packed) % 16;
  }

 public:
  // A word of the GEMM must lie within a run, and a short run does not repay its copy.
  static constexpr bool kPossible = kGeometry.dilation.w == 1 && kRun % kPerWord == 0 && kRun >= 8 && kRun < 4096 &&
                                    kTaps <= 32768 && unit_for(Conv::kOperand, Spec::kColumns) != Unit::kFma;

  // The fewest gathers meet in a bank if a warp's quads take pixels so far apart.
  static constexpr int kSpread = kPossible ? clamp(4 * kTaken / lowest_bit(kPixelStep), 1, 4) : 1;

  // Each stage has a table of the offset, and any conversions, of each word of its panel. The slabs follow those.
  static constexpr int kTableBytes = kWords * (4 + Conv::kConverts * 8 * kPerWord);
  static TILEGEN_CONSTEXPR int shared_bytes(int rows, int stages) {
    return stages * kTableBytes + slabs_for(stages) * slab_bytes(rows);
  }

  // Copies into panels are as quick, if they take whole sectors of 32 bytes.
  static TILEGEN_DEVICE bool suit(const Conv& conv, int copy_width) {
    return !conv.is_padded() && conv.output.size.w >= kLeastWidth && (copy_width < 16 || kRunBytes % 32);
  }

  // The producer's part. The block has had `serial` tiles before this one, which has so many `pixels`.
  template <int Rows, int Stages>
  class Loader {
    static constexpr int kSlabs = slabs_for(Stages), kSlabBytes = slab_bytes(Rows);
    static_assert(ceil_div(Rows - 1, kLeastWidth) < 32, "a tile has too many lines");

   public:
    TILEGEN_DEVICE Loader(const Conv& conv, Shared memory, const PixelRows& rows, int pixels, uint32_t serial)
        : conv_(conv), slabs_(memory + Stages * kTableBytes), first_slab_(serial % kSlabs * (kRuns % kSlabs)) {
      const int line = lane_index() % 8 * 4 + thread_index() / 32 % 4;
      const int64_t width = conv.output.size.w, start = line * width - rows[0].x;
      const int first = clamp<int64_t>(start, 0, pixels - 1), count = lesser<int64_t>(start + width, pixels) - first;
      source_ = rows.address(first);
      offset_ = offset_of(rows, first);
      bytes_ = start < pixels ? (count - 1) * kPixelStep + kRunBytes : 0;
    }

    // Requests the runs that start in the panel from element `first` on, and fills its table. A warp's copies issue one
    // by one, so each takes a quarter of the lines, in four runs at once.
    TILEGEN_DEVICE void request(Shared table, uint32_t first, Shared landed) const {
      const int end = lesser(ceil_div(first + kPanelElements, kRun), kRuns);
#pragma unroll 1
      for (int runs = ceil_div(first, kRun); runs < end; runs += 4) {
        const int index = runs + lane_index() / 8;
        const Run run = run_at(index);
        copy_around(run.slab + offset_, source_ + run.offset, index < end ? bytes_ : 0, conv_.arguments.a,
                    conv_.input.extent(conv_.problem.n) * kSourceBytes, landed);
      }
      describe(table, first);
    }

   private:
    // Fills a panel's table. A lane of the last warp takes a word, and each lane's words lie together.
    TILEGEN_DEVICE void describe(Shared table, uint32_t first) const {
      if (thread_index() % kWarpgroupThreads < kWarpgroupThreads - kWords) return;
      const Geometry& g = conv_.geometry;
      const int entry = lane_index() % 4 * 8 + lane_index() / 4;
      const uint32_t element = lesser<uint32_t>(first + lane_index() * kPerWord, kTaps - kPerWord);
      store_shared<4>(table + 4 * entry, {run_at(element / kRun).slab + element % kRun * kSourceBytes});
      if constexpr (Conv::kConverts) {
        Bits<8 * kPerWord> factors;
#pragma unroll
        for (int i = 0; i < kPerWord; ++i) {
          const auto conversion = conv_.conversion(g.tap_at(element + i, g.planar_input).c);
          factors.word[2 * i] = as_bits(conversion.scale), factors.word[2 * i + 1] = as_bits(conversion.offset);
        }
        store_shared(table + 4 * kWords + sizeof factors * lane_index(), factors);
      }
    }

    struct Run {
      int64_t offset;  // from a window's corner
      Shared slab;
    };

    TILEGEN_DEVICE Run run_at(uint32_t index) const {
      const Geometry& g = conv_.geometry;
      uint32_t plane = index;
      const int r = split_off(plane, g.filter.h), t = split_off(plane, g.filter.d), c = g.planar_input ? plane : 0;
      const int64_t offset =
          (conv_.input.offset(0, t * g.dilation.d, r * g.dilation.h, 0) + c * conv_.input.c) * kSourceBytes;
      return {offset, slabs_ + int((first_slab_ + index) % kSlabs * kSlabBytes + (offset & 15))};
    }

    const Conv& conv_;
    Shared slabs_;
    uint32_t first_slab_;
    // Of this lane's line, in the first run.
    uint64_t source_;
    int offset_, bytes_;
  };

  // A consumer's part, for its two pixels.
  template <class Accumulator>
  class Gather {
   public:
    TILEGEN_DEVICE Gather(const Conv& conv, const PixelRows& rows, int pixel, int other)
        : offsets_{offset_of(rows, pixel), offset_of(rows, other)},
          is_aligned_((uintptr_t(conv.arguments.a) | conv.input.h * kSourceBytes | kPixelStep) % kTaken == 0) {}

    // The last panel may need fewer steps than the others.
    static constexpr int kLastElements = (kTaps - 1) % kPanelElements + 1;
    static constexpr int kLastSteps = ceil_div(kLastElements * kPanelSteps, kPanelElements);
    static TILEGEN_DEVICE bool is_partial(int first) {
      return kLastElements < kPanelElements && first == kTaps - kLastElements;
    }

    // A panel's first steps. A lane has every fourth word of them.
    template <int Steps>
    TILEGEN_DEVICE void load(typename Accumulator::Fragment (&steps)[Steps], Shared table, bool is_partial) const {
      const Shared mine = table + kWords * Accumulator::quad_lane();
      const Bits<16> columns[] = {load_shared<16>(mine), load_shared<16>(mine + 16)};
      const auto each_word = [&](auto visit) {
#pragma unroll
        for (int i = 0; i < 4 * Steps; ++i) visit(steps[i / 4].row[i % 2].word[i / 2 % 2], i % 2, i / 2);
      };
      const auto take = [&](auto unit) {
        each_word([&](uint32_t& word, int row, int index) {
          const Shared at = offsets_[row] + columns[index / 4].word[index % 4];
          word = 0;
#pragma unroll
          for (int byte = 0; byte < kTaken; byte += unit)
            word += load_shared<unit.value>(at + byte).word[0] << 8 * byte;
        });
      };
      if (kTaken == kSourceBytes || is_aligned_) {
        take(Constant<kTaken>{});
      } else {
        take(Constant<kSourceBytes>{});
      }
      if constexpr (Conv::kConverts) {
        each_word([&](uint32_t& word, int, int index) {
          word = converted(word, table, 4 * index + Accumulator::quad_lane());
        });
      }
      // The filter is zero past its end, but a zero times an infinity is NaN.
      if (is_partial) {
        each_word([](uint32_t& word, int, int index) {
          if ((4 * index + Accumulator::quad_lane()) * kPerWord >= kLastElements) word = 0;
        });
      }
    }

   private:
    static TILEGEN_DEVICE uint32_t converted(uint32_t taken, Shared table, int word) {
      const auto factors = load_shared<8 * kPerWord>(table + 4 * kWords + 8 * kPerWord * word);
      float values[kPerWord];
#pragma unroll
      for (int i = 0; i < kPerWord; ++i) {
        const typename Conv::Conversion conversion = {as_float(factors.word[2 * i]), as_float(factors.word[2 * i + 1])};
        values[i] = conversion(unpack<TILEGEN_U8>(taken, i));
      }
      return pack_all<Conv::kOperand, kPerWord>(values).word[0];
    }

    int offsets_[2];
    bool is_aligned_;
  };
};

}  // namespace tilegen::native
