// Asynchronous copies from tensors of any alignment.
#pragma once

#include "tilegen/native/core/numbers.cuh"
#include "tilegen/native/ptx/mbarrier.cuh"

namespace tilegen::native {

// The widest copy that keeps to the alignment of all the byte counts in `bits`, or 0 if no copy does.
TILEGEN_DEVICE int copy_width(uint32_t bits) { return bits % 4 == 0 ? lowest_bit(bits | 16) : 0; }

// As `cp_async`, but less than a word has to go through a register.
template <int Bytes>
TILEGEN_DEVICE void copy_piece(Shared to, const char* from, bool exists) {
  if constexpr (Bytes < 4) {
    store_shared(to, load_global<Bytes>(from, exists));
  } else {
    cp_async<Bytes>(to, from, exists);
  }
}

// Waits for all this thread's copies. A producer thread calls it last, or an mbarrier could be left waiting for them.
TILEGEN_DEVICE void cp_async_wait_all() {
  cp_async_commit_group();
  cp_async_wait_group<0>();
}

// As `cp_async_bulk`, for any bytes of a tensor: `to` and `from` are equal modulo 16, and the chunks around them come
// too. Those at the tensor's two ends may reach outside it, so a lane takes a byte of them.
TILEGEN_DEVICE void copy_around(Shared to, uint64_t from, int bytes, const void* tensor, int64_t size, Shared landed) {
  const auto chunk_at = [](uint64_t byte) { return byte & ~uint64_t(15); };
  const auto pointer = [](uint64_t byte) { return reinterpret_cast<const char*>(byte); };
  const uint64_t first = chunk_at(uintptr_t(tensor) + 15), last = chunk_at(uintptr_t(tensor) + size);
  const uint64_t begin = greater(chunk_at(from), first), end = lesser(chunk_at(from + bytes + 15), last);
  cp_async_bulk(to + int(begin - from), pointer(begin), bytes ? greater(int(end - begin), 0) : 0, landed);
  each_lane_that(bytes && (from < first || from + bytes > last), [&](int lane) {
    const uint64_t byte = (lane_index() < 16 ? first : greater(first, last)) + lane_index() - 16;
    const uint64_t index = byte - shfl(from, lane);
    const Shared line = shfl(to, lane);
    if (index < shfl(bytes, lane)) store_shared(line + int(index), load_global<1>(pointer(byte)));
    fence_proxy_async();
  });
}

}  // namespace tilegen::native
