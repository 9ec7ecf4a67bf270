// The rows of a GEMM's operand, each of which stands for a pixel and reads a tensor around it.
#pragma once

#include "tilegen/native/core/convolution.cuh"
#include "tilegen/native/load/panel_loader.cuh"

namespace tilegen::native {

// The pixel that a row stands for. Those past the last repeat it.
struct Place {
  int n, z, y, x;
  bool exists;
};

// What the rows read: a tensor, from `place * stride - pad` on. Only if it `has_edges` can they reach outside it.
struct PixelSource {
  const void* data;
  int element_bytes;
  const Volume& volume;
  Size stride, pad;
  bool has_edges;

  TILEGEN_DEVICE Size corner_of(const Place& place) const {
    return {place.z * stride.d - pad.d, place.y * stride.h - pad.h, place.x * stride.w - pad.w};
  }
};

// The windows of a layer's output pixels.
template <class Spec>
TILEGEN_DEVICE PixelSource windows_in(const Convolution<Spec>& conv, const void* input) {
  return {input, bytes_of(Spec::kInput), conv.input, conv.geometry.stride, conv.pad, conv.is_padded()};
}

// A table in shared memory of each row's Place, and of its corner's address.
class PixelRows {
 public:
  static constexpr int kRowBytes = 24;

  TILEGEN_DEVICE PixelRows(const PixelSource& source, Shared table) : source_(source), table_(table) {}

  // The row stands for pixel `wanted` of so many, in images of this size.
  TILEGEN_DEVICE void stage(int row, uint64_t wanted, uint64_t pixels, Size size) const {
    uint64_t n = lesser(wanted, pixels - 1);
    const int x = split_off(n, size.w), y = split_off(n, size.h), z = split_off(n, size.d);
    const Size at = source_.corner_of({int(n), z, y, x, true});
    const uint64_t start = uintptr_t(source_.data) + source_.volume.offset(n, at.d, at.h, at.w) * source_.element_bytes;
    store_shared<8>(entry(row), {uint32_t(start), uint32_t(start >> 32)});
    store_shared<8>(entry(row) + 8, {uint32_t(n) << 1 | (wanted < pixels), uint32_t(z)});
    store_shared<8>(entry(row) + 16, {uint32_t(y), uint32_t(x)});
  }

  TILEGEN_DEVICE Place operator[](int row) const {
    const Bits<8> outer = load_shared<8>(entry(row) + 8), inner = load_shared<8>(entry(row) + 16);
    return {int(outer.word[0] >> 1), int(outer.word[1]), int(inner.word[0]), int(inner.word[1]),
            bool(outer.word[0] & 1)};
  }

  TILEGEN_DEVICE uint64_t address(int row) const {
    const Bits<8> bits = load_shared<8>(entry(row));
    return uint64_t(bits.word[1]) << 32 | bits.word[0];
  }

  // The bytes from a corner to the element that lies `reach` from it, and whether a row has that element.
  TILEGEN_DEVICE int64_t offset(Tap reach) const {
    return (source_.volume.offset(0, reach.t, reach.r, reach.s) + reach.c * source_.volume.c) * source_.element_bytes;
  }
  TILEGEN_DEVICE bool holds(int row, Tap reach) const {
    const Size at = source_.corner_of((*this)[row]);
    return !source_.has_edges || source_.volume.holds(at.d + reach.t, at.h + reach.r, at.w + reach.s);
  }

  // That element as a column of a PanelLoader, whose row r is our row `order(r)`.
  template <class Loader, class Order>
  TILEGEN_DEVICE auto column(const Loader&, int batch, Tap reach, bool exists, Order order) const {
    const auto row = [=](int step) { return batch + order(Loader::row() + step); };
    uint32_t present = exists ? ~0u : 0;
    if (source_.has_edges) {
#pragma unroll 4
      for (int mine = 0; mine < Loader::kMine; ++mine)
        present &= ~(!holds(row(mine * Loader::kRowStep), reach) << mine);
    }
    return [=, offset = opaque(offset(reach))](int step) {
      return Source{address(row(step)) + offset, (present & 1 << step / Loader::kRowStep) != 0};
    };
  }

 private:
  TILEGEN_DEVICE Shared entry(int row) const { return table_ + row * kRowBytes; }

  const PixelSource source_;
  const Shared table_;
};

}  // namespace tilegen::native
