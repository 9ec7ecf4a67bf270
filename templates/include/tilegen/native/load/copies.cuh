// Asynchronous copies from tensors of any alignment.
#pragma once

#include "tilegen/native/core/numbers.cuh"
#include "tilegen/native/ptx/mbarrier.cuh"

namespace tilegen::native {

// The widest copy that keeps to the alignment of all the byte counts in `bits`, or 0 if no copy does.
TILEGEN_DEVICE int copy_width(uint32_t bits) { return bits % 4 == 0 ? lowest_bit(bits | 16) : 0; }

// Waits for all this thread's copies. A producer thread calls it last, or an mbarrier could be left waiting for them.
TILEGEN_DEVICE void cp_async_wait_all() {
  cp_async_commit_group();
  cp_async_wait_group<0>();
}

// Each lane of the warp starts to copy a line, as in `cp_async_bulk`. That starts one copy after another, so lines
// which `are_short` go four at a time, with eight lanes to each.
TILEGEN_DEVICE void copy_lines(Shared to, const char* from, int bytes, Shared landed, bool are_short) {
  if (!are_short) return cp_async_bulk(to, from, bytes, landed);
  const int lane = lane_index(), of_two = bytes | shfl(bytes, lane ^ 1), of_four = of_two | shfl(of_two, lane ^ 2);
  each_lane_that(lane % 4 == 0 && of_four, [&](int first) {
    const int owner = first + lane / 8, line_bytes = shfl(bytes, owner);
    const Shared line = shfl(to, owner);
    const char* source = reinterpret_cast<const char*>(shfl(uint64_t(from), owner));
#pragma unroll 1
    for (int at = lane % 8 * 16; at < line_bytes; at += 8 * 16) cp_async<16>(line + at, source + at, true);
  });
  cp_async_mbarrier_arrive(landed);
}

// As `copy_lines`, for any bytes of a tensor: `to` and `from` are equal modulo 16, and the chunks around them come
// too. Those at the tensor's two ends may reach outside it, so a lane takes a byte of them.
TILEGEN_DEVICE void copy_around(Shared to, uint64_t from, int bytes, const void* tensor, int64_t size, Shared landed,
                                bool are_short = false) {
  const auto chunk_at = [](uint64_t byte) { return byte & ~uint64_t(15); };
  const auto pointer = [](uint64_t byte) { return reinterpret_cast<const char*>(byte); };
  const uint64_t first = chunk_at(uintptr_t(tensor) + 15), last = chunk_at(uintptr_t(tensor) + size);
  const uint64_t begin = greater(chunk_at(from), first), end = lesser(chunk_at(from + bytes + 15), last);
  copy_lines(to + int(begin - from), pointer(begin), bytes ? greater(int(end - begin), 0) : 0, landed, are_short);
  each_lane_that(bytes && (from < first || from + bytes > last), [&](int lane) {
    const uint64_t byte = (lane_index() < 16 ? first : greater(first, last)) + lane_index() - 16;
    const uint64_t index = byte - shfl(from, lane);
    const Shared line = shfl(to, lane);
    if (index < shfl(bytes, lane)) store_shared(line + int(index), load_global<1>(pointer(byte)));
    fence_proxy_async();
  });
}

}  // namespace tilegen::native
