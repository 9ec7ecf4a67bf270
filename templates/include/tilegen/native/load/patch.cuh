// Brings the input under a tile into shared memory, with zeros for the padding.
//
// Lines go in bulk, as aligned 16-byte chunks, however the rows lie. If they do not start on a chunk, or hold bytes to
// convert, the consumer warps then settle them: put them right in place. Lines with gaps between their pixels go in
// pieces, which land in place.
#pragma once

#include "tilegen/native/core/window.cuh"
#include "tilegen/native/pipeline/pipeline.cuh"
#include "tilegen/native/pipeline/tiles.cuh"

namespace tilegen::native {

template <class Spec>
class PatchLoader {
  using Conv = Convolution<Spec>;
  static constexpr int kSourceBytes = bytes_of(Spec::kInput);
  static constexpr int kBytes = bytes_of(Conv::kOperand), kPerWord = 4 / kBytes;
  // Before each line: where it landed, and its Span's `begin`, `end` and `count`.
  static constexpr int kHeadBytes = 16;

 public:
  TILEGEN_DEVICE PatchLoader(const Conv& conv, const Window& window, const void* input)
      : conv_(conv),
        window_(window),
        input_(static_cast<const char*>(input)),
        margin_(window.lead(conv.pad.w, 16 / kBytes) / window.unit * window.unit) {
    const uint32_t pixel = conv.geometry.pixel_elements();
    const uint32_t elements = (conv.pad.w * pixel + lead()) | conv.input.size.w * pixel | uint32_t(conv.input.h);
    copy_width_ = Conv::kConverts ? 0 : copy_width(uintptr_t(input) | elements * kBytes);
  }

  // The place of a tile's first pixel.
  TILEGEN_DEVICE Shared origin(Shared patch) const { return place_of(patch, 0) + margin_ * kBytes; }

  TILEGEN_DEVICE bool settles() const { return copy_width_ < 16 && !window_.gap; }

  TILEGEN_DEVICE int lines(const Tile& tile) const {
    return tile.height ? window_.input_rows(tile.height) * window_.planes() : 0;
  }

  // A thread takes a line. The window may be a band of the filter's, from the tap `corner` on.
  TILEGEN_DEVICE void request(Shared patch, const Tile& tile, Shared landed, Tap corner = {0, 0, 0, 0}) const {
    const Span span = span_of(tile, corner);
#pragma unroll 1
    for (int first = warp_index() % 4; first < lines(tile); first += kWarpgroupThreads) {
      const Line line = line_at(patch, span, first + 4 * lane_index());
      griddepcontrol_wait();
      if (window_.gap) {
        request_pieces(place_of(patch, first), span, line, ceil_div(lines(tile) - first, 4));
      } else {
        request_bulk(patch, span, line, first, first + 4 * lane_index() < lines(tile), landed);
      }
    }
    if (window_.gap) cp_async_mbarrier_arrive(landed);
  }

  // A warp takes a line.
  template <int Warps>
  TILEGEN_DEVICE void settle(Shared patch, int lines) const {
    Conversions conversions;
#pragma unroll 1
    for (int index = warp_index(); index < lines; index += Warps) {
      const Shared place = place_of(patch, index);
      const Bits<16> head = load_shared<16>(place - kHeadBytes);
      const int landed = head.word[0], begin = head.word[1], end = uniform(head.word[2]), count = head.word[3];
      if constexpr (Conv::kConverts) {
        convert(place, landed, end, index, conversions);
      } else if (landed != place) {
        shift(place, landed, end);
      }
      sync_warp();
#pragma unroll 1
      for (int i = lane_index(); i < begin + count - end; i += 32) {
        store_shared<kBytes>(place + (i < begin ? i : i - begin + end) * kBytes, {});
      }
    }
  }

 private:
  // What a tile's lines share: each has `count` elements, of which those in [begin, end) are in the image.
  struct Span {
    const char* corner;  // where the lines' first element would be in the image's first row
    int front, top;
    int count, begin, end;
  };

  struct Line {
    Shared place, landed;
    const char* begin;
    bool inside;
  };

  // Those of the elements in a lane's word, which often stay the same from line to line.
  struct Conversions {
    typename Conv::Conversion of[kPerWord];
    bool are_known = false;
  };

  TILEGEN_DEVICE void request_bulk(Shared patch, const Span& span, const Line& line, int first, bool exists,
                                   Shared landed) const {
    const bool inside = exists && line.inside;
    if (settles()) {
      copy_around(line.landed + span.begin * kSourceBytes, uintptr_t(line.begin),
                  inside ? (span.end - span.begin) * kSourceBytes : 0, input_,
                  conv_.input.extent(conv_.problem.n) * kSourceBytes, landed);
      const Bits<16> head = {uint32_t(line.landed), uint32_t(span.begin), uint32_t(span.end), uint32_t(span.count)};
      if (exists) store_shared(line.place - kHeadBytes, inside ? head : Bits<16>{0, 0, 0, 0});
    } else {
      const int bytes = round_up((span.end - span.begin) * kBytes, 16);
      cp_async_bulk(line.place + span.begin * kBytes, line.begin, inside ? bytes : 0, landed);
      if (inside) clear_chunks(line.place, 0, span.begin, 1), clear_chunks(line.place, span.end, span.count, 1);
    }
    each_lane_that(exists && !inside, [&](int lane) {
      clear_chunks(place_of(patch, first + 4 * lane), lane_index() * 16 / kBytes, span.count, 32);
    });
  }

  // The warp copies the lines of its first so many lanes, which are every fourth from `place` on.
  TILEGEN_DEVICE void request_pieces(Shared place, const Span& span, const Line& mine, int lines) const {
    const uint64_t source = mine.inside ? uintptr_t(mine.begin) : 0;
    const int begin = span.begin * kBytes, pixel = conv_.geometry.pixel_elements() * kBytes;
    const uint32_t inside = (span.end - span.begin) * kBytes;
    const auto copy = [&](auto width) {
#pragma unroll 1
      for (int line = 0; line < lesser(lines, 32); ++line) {
        const char* from = reinterpret_cast<const char*>(shfl(source, line));
#pragma unroll 2
        for (int at = lane_index() * width; at < span.count * kBytes; at += 32 * width) {
          const Shared to = place + 4 * line * window_.pitch() + at + uint32_t(at) / pixel * window_.gap;
          copy_piece<width.value>(to, from + (at - begin), from && uint32_t(at - begin) < inside);
        }
      }
    };
    copy_width_ == 16 ? copy(Constant<16>{}) : copy(Constant<kBytes>{});
  }

  // Rewrites a line's first `bytes` with so many lanes. `word_at(byte)` may read anything from that byte on.
  template <int Batch, class WordAt>
  static TILEGEN_DEVICE void rewrite(Shared place, int bytes, int lanes, WordAt word_at) {
    const int my_bytes = lane_index() < lanes ? bytes : 0;
#pragma unroll 1
    for (int first = 0; first < bytes; first += Batch * 4 * lanes) {
      const int mine = first + 4 * lane_index(), left = my_bytes - mine;
      uint32_t words[Batch];
#pragma unroll
      for (int i = 0; i < Batch; ++i) {
        if (4 * i * lanes < left) words[i] = word_at(mine + 4 * i * lanes);
      }
      sync_warp();
#pragma unroll
      for (int i = 0; i < Batch; ++i) {
        if (4 * i * lanes < left) store_shared<4>(place + mine + 4 * i * lanes, {words[i]});
      }
    }
  }

  static TILEGEN_DEVICE void shift(Shared place, Shared from, int elements) {
    rewrite<6>(place, elements * kBytes, 32, [&](int at) {
      const auto word = [&](int byte) { return load_shared<4>((from & -4) + at + byte).word[0]; };
      return kBytes == 4 ? word(0) : funnel_shift(word(0), word(4), from * 8);
    });
  }

  TILEGEN_DEVICE void convert(Shared place, Shared from, int elements, uint32_t line, Conversions& conversions) const {
    const Geometry& g = conv_.geometry;
    // If the lanes hold whole pixels, each meets the same channels all along the line.
    const uint32_t pixel = g.pixel_elements(), lanes = pixel > 32 ? 32 : 32 - 32 % pixel;
    const int plane = g.planar_input ? line / g.filter.d % g.channels : 0;
    const auto learn = [&](uint32_t element) {
#pragma unroll
      for (int i = 0; i < kPerWord; ++i)
        conversions.of[i] = conv_.conversion(plane + (element + i + 16 * pixel - lead()) % pixel);
    };
    if (!conversions.are_known) learn(lane_index() * kPerWord);
    conversions.are_known = !g.planar_input;
    rewrite<4>(place, elements * kBytes, lanes, [&](uint32_t at) {
      if (pixel > 32) learn(at / kBytes);
      float values[kPerWord];
#pragma unroll
      for (int i = 0; i < kPerWord; ++i) {
        values[i] = conversions.of[i](unpack<TILEGEN_U8>(load_shared<1>(from + at / kBytes + i).word[0]));
      }
      return pack_all<Conv::kOperand, kPerWord>(values).word[0];
    });
  }

  TILEGEN_DEVICE int lead() const { return margin_ + window_.lead(); }

  TILEGEN_DEVICE Shared place_of(Shared patch, int line) const { return patch + kHeadBytes + line * window_.pitch(); }

  TILEGEN_DEVICE Span span_of(const Tile& tile, Tap corner) const {
    const Geometry& g = conv_.geometry;
    const int x = tile.x * g.stride.w - conv_.pad.w,
              count = lead() + window_.line_pixels(tile.width) * g.pixel_elements();
    // The line's elements before the one so many pixels on. The inner clamp keeps the product within 32 bits.
    const auto before = [&](int pixels) {
      return clamp(clamp(pixels, -16, count / g.pixel_elements()) * g.pixel_elements() + lead(), 0, count);
    };
    return {input_ + (tile.n * conv_.input.n + corner.c * conv_.input.c + int64_t(x) * g.pixel_elements() - lead()) *
                         kSourceBytes,
            tile.z * g.stride.d - conv_.pad.d + corner.t * g.dilation.d,
            tile.y * g.stride.h - conv_.pad.h + corner.r * g.dilation.h,
            count,
            before(-x),
            before(conv_.input.size.w - x)};
  }

  TILEGEN_DEVICE Line line_at(Shared patch, const Span& span, int index) const {
    const Geometry& g = window_.geometry;
    const Volume& input = conv_.input;
    uint32_t rest = index;
    const int z = span.front + split_off(rest, g.filter.d) * g.dilation.d;
    const int channel = split_off(rest, g.planar_input ? g.channels : 1);
    const int y = span.top + window_.input_row(rest);
    const char* source = span.corner + (channel * input.c + z * input.d + y * input.h) * kSourceBytes;
    // Bytes land far enough in that widening never overtakes them.
    const Shared place = place_of(patch, index), landing = place + round_up(span.count * (kBytes - kSourceBytes), 16);
    return {place, landing + int(uintptr_t(source) % 16), source + span.begin * kSourceBytes,
            input.holds(z, y, 0) && span.begin < span.end};
  }

  // Clears every `step`-th chunk.
  static TILEGEN_DEVICE void clear_chunks(Shared line, int begin, int end, int step) {
#pragma unroll 1
    for (int at = begin * kBytes; at < end * kBytes; at += 16 * step) store_shared<16>(line + at, {});
  }

  const Conv& conv_;
  const Window& window_;
  const char* input_;
  int margin_;  // whole units before the first window, which let an aligned row land in place
  int copy_width_;
};

}  // namespace tilegen::native
