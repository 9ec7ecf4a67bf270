// A box of a tensor in shared memory, a plane for each channel whatever the tensor's layout. Rows start on 16 bytes,
// and eight of them share no bank. What lies outside the tensor is zero.
#pragma once

#include "tilegen/native/grouped/channels.cuh"
#include "tilegen/native/grouped/layer.cuh"
#include "tilegen/native/load/copies.cuh"

namespace tilegen::native::planes {

// Where a box is in its tensor.
struct Corner {
  int n, images;
  Channels channels;
  Size at;
};

// A channels-last tensor has `AllChannels`, or 0 stands for any multiple of `Spec::kAlignment`.
template <class Spec, tilegen_type Type, bool Planar, int AllChannels, int Planes, int Depth, int Height, int Width>
class Box {
  static constexpr int kElement = bytes_of(Type), kPerWord = 4 / kElement, kChunk = 16 / kElement;
  static constexpr int kWidth = round_up(Width, kChunk);
  // Whether a row of the box is one stretch of the tensor for each stack.
  static constexpr bool kIsContiguous = Planar || (Planes == AllChannels && Planes <= kChunk);
  // A stack is planes whose channels move together. They land interleaved, 16 bytes to each plane in turn, and are
  // then transposed in place.
  static constexpr int kStacked = Planar ? 1 : kIsContiguous ? Planes : lowest_bit(Spec::kAlignment | Planes | kChunk);
  static constexpr int kStacks = Planes / kStacked;

 public:
  static constexpr tilegen_type kType = Type;
  // From one chunk of 16 bytes to the next of its plane. Those of a channels-last tensor lie plane by plane, so that
  // copies land in long stretches.
  static constexpr int kChunkStep = Planar ? 16 : 16 * Planes, kPitch = kWidth / kChunk * kChunkStep | 16;
  static constexpr int kRows = Spec::kImages * Depth * Height, kBytes = (kRows * kPitch | 16) * (Planar ? Planes : 1);

  static TILEGEN_CONSTEXPR int plane_offset(uint32_t plane) { return stack_offset(plane / kStacked, plane % kStacked); }

  static TILEGEN_CONSTEXPR int offset(int image, int z, int y, uint32_t x) {
    return ((image * Depth + z) * Height + y) * kPitch + x / kChunk * kChunkStep + x % kChunk * kElement;
  }

  TILEGEN_DEVICE Box(Shared start, const Volume& volume, const char* data)
      : start_(start), volume_(volume), data_(data) {}

  // The whole block calls each of these. This one starts the copies.
  TILEGEN_DEVICE void request(const Corner& corner) const {
    each_batch(corner, [&](auto bytes, const auto& pieces) {
      constexpr int kCount = sizeof pieces / sizeof(Piece);
      if constexpr (bytes >= 4 && __CUDA_ARCH__ >= 800) {
#pragma unroll
        for (int i = 0; i < kCount; ++i) {
          if (pieces[i].is_in_box) cp_async<bytes>(pieces[i].at, pieces[i].data, pieces[i].exists);
        }
      } else {
        Bits<bytes> loaded[kCount];
#pragma unroll
        for (int i = 0; i < kCount; ++i) loaded[i] = load_global<bytes>(pieces[i].data, pieces[i].exists);
#pragma unroll
        for (int i = 0; i < kCount; ++i) {
          if (pieces[i].is_in_box) store_shared(pieces[i].at, loaded[i]);
        }
      }
    });
  }

  // Makes planes of what has landed, after a barrier.
  TILEGEN_DEVICE void settle() const { transpose<true>(); }

  // Writes the planes to the tensor, after a barrier, and leaves them in disorder.
  TILEGEN_DEVICE void store(const Corner& corner) const {
    transpose<false>();
    each_batch(corner, [&](auto bytes, const auto& pieces) {
#pragma unroll
      for (int i = 0; i < sizeof pieces / sizeof(Piece); ++i) {
        if (pieces[i].is_in_box)
          store_global(const_cast<char*>(pieces[i].data), load_shared<bytes>(pieces[i].at), pieces[i].exists);
      }
    });
  }

 private:
  // What one access moves.
  struct Piece {
    Shared at;
    const char* data;
    bool is_in_box, exists;
  };

  static TILEGEN_CONSTEXPR int stack_offset(int stack, int plane) {
    return Planar ? stack * (kBytes / Planes) : (plane * kStacks + stack) * 16;
  }

  // Calls `visit(bytes, pieces)` with the widest pieces that each lie inside the tensor or outside it.
  template <class Visit>
  TILEGEN_DEVICE void each_batch(const Corner& corner, Visit visit) const {
    if constexpr (!kIsContiguous) {
      each_batch<kStacked>(corner, visit);
    } else {
      const uint32_t bits =
          uintptr_t(data_) | (uint32_t(volume_.h) | volume_.size.w * kStacked | corner.at.w * kStacked) * kElement;
      if (bits % 16 == 0) return each_batch<kChunk>(corner, visit);
      if (bits % 8 == 0) return each_batch<kChunk / 2>(corner, visit);
      if (kElement == 4 || bits % 4 == 0) return each_batch<kPerWord>(corner, visit);
      if constexpr (kElement < 4) each_batch<1>(corner, visit);
    }
  }

  // A batch has one place of several planes or rows, which share the work of finding it.
  struct Batch {
    int stacks, rows;
  };

  static TILEGEN_CONSTEXPR Batch cheapest_batch(int across) {
    Batch best = {};
    for (int stacks = 1, least = 0; stacks <= (Planar ? 12 : 1); ++stacks) {
      for (int rows = 1; kStacks % stacks == 0 && rows * stacks <= 12; ++rows) {
        const int batches = across * ceil_div(Height, rows) * Depth * Spec::kImages * (kStacks / stacks);
        const int instructions = (round_up(batches, Spec::kThreads) + batches) * (45 + rows * (2 + 6 * stacks));
        if (!least || instructions < least) best = {stacks, rows}, least = instructions;
      }
    }
    return best;
  }

  template <int Elements, class Visit>
  TILEGEN_DEVICE void each_batch(const Corner& corner, Visit visit) const {
    constexpr int kAcross = kWidth * kStacked / Elements;
    constexpr Batch kBatch = cheapest_batch(kAcross);
    constexpr int kDown = ceil_div(Height, kBatch.rows), kDeep = kStacks / kBatch.stacks;
    const int64_t row_step = volume_.h * kElement, stack_step = Planar ? volume_.c * kElement : kStacked * kElement;
    const int64_t pixel_step =
        kIsContiguous ? kStacked * kElement : int64_t(AllChannels ? AllChannels : volume_.w) * kElement;
    const char* first =
        data_ + (volume_.offset(corner.n, corner.at.d, corner.at.h, corner.at.w) + corner.channels.first * volume_.c) *
                    kElement;
#pragma unroll 1
    for (int batch = thread_index(); batch < kAcross * kDown * Depth * Spec::kImages * kDeep; batch += Spec::kThreads) {
      uint32_t index = batch;
      const int inner = split_off(index, Planar ? 1 : kStacks);
      const uint32_t element = split_off(index, kAcross) * Elements, x = element / kStacked;
      const int y = split_off(index, kDown), z = split_off(index, Depth), image = split_off(index, Spec::kImages);
      const int stack = Planar ? index * kBatch.stacks : inner;
      const Shared at = start_ + stack_offset(stack, element / kChunk % kStacked) +
                        offset(image, z, y, x / kChunk * kChunk + element % kChunk);
      const char* data = first + (image * volume_.n + z * volume_.d) * kElement + y * row_step + stack * stack_step +
                         (kIsContiguous ? element * kElement : x * pixel_step);
      const bool has_column = image < corner.images && volume_.holds(corner.at.d + z, 0, corner.at.w + x);
      const int planes = has_column ? corner.channels.count - stack * kStacked : 0;
      Piece pieces[kBatch.rows * kBatch.stacks];
#pragma unroll
      for (int i = 0; i < kBatch.rows * kBatch.stacks; ++i) {
        const int down = i / kBatch.stacks * kDown, deep = i % kBatch.stacks;
        const bool has_row = uint32_t(corner.at.h + y + down) < uint32_t(volume_.size.h);
        const bool is_in_box = down + kDown <= Height || y + down < Height;
        pieces[i] = {at + stack_offset(deep, 0) + offset(0, 0, down, 0), data + down * row_step + deep * stack_step,
                     is_in_box, is_in_box && has_row && deep < planes};
      }
      visit(Constant<Elements * kElement>{}, pieces);
    }
  }

  // A thread takes a chunk of each of a stack's planes through its registers.
  template <bool ToPlanes>
  TILEGEN_DEVICE void transpose() const {
    if constexpr (kStacked > 1) {
#pragma unroll 1
      for (int index = thread_index(); index < kRows * kStacks * (kWidth / kChunk); index += Spec::kThreads) {
        uint32_t chunk = index;
        const int row = split_off(chunk, kRows), stack = split_off(chunk, kStacks);
        const auto place = [&](int plane) {
          return start_ + row * kPitch + chunk * kChunkStep + stack_offset(stack, plane);
        };
        Bits<16> before[kStacked], after[kStacked];
#pragma unroll
        for (int i = 0; i < kStacked; ++i) before[i] = load_shared<16>(place(i));
#pragma unroll
        for (int word = 0; word < 4 * kStacked; ++word) {
          after[word / 4].word[word % 4] = gathered(before, [&](int i) {
            const int to = word * kPerWord + i;
            return ToPlanes ? to % kChunk * kStacked + to / kChunk : to % kStacked * kChunk + to / kStacked;
          });
        }
#pragma unroll
        for (int i = 0; i < kStacked; ++i) store_shared(place(i), after[i]);
      }
      sync_block();
    }
  }

  // A word of the elements that `index(i)` names.
  template <class Index>
  static TILEGEN_DEVICE uint32_t gathered(const Bits<16>* chunks, Index index) {
    const auto word_with = [&](int i) { return chunks[index(i) / kChunk].word[index(i) % kChunk / kPerWord]; };
    const auto byte_of = [&](int i) { return index(i) % kPerWord * kElement; };
    const auto pair = [&](int i) {
      return prmt(word_with(i), word_with(i + 1),
                  kElement == 2 ? 0x5410 + 0x11 * byte_of(i) + 0x1100 * byte_of(i + 1)
                                : 0x40 + byte_of(i) + 0x10 * byte_of(i + 1));
    };
    return kElement == 4 ? word_with(0) : kElement == 2 ? pair(0) : prmt(pair(0), pair(2), 0x5410);
  }

  Shared start_;
  const Volume& volume_;
  const char* data_;
};

}  // namespace tilegen::native::planes
