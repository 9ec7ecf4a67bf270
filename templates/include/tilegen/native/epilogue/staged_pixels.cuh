// Stores channels-last pixels that do not fill whole chunks of 16 bytes, such as those of 18 or 54 channels. A warp's
// pixels follow each other in the output, so it lines them up in shared memory and stores aligned chunks of that.
#pragma once

#include "tilegen/native/epilogue/output.cuh"

namespace tilegen::native {

// As `writer.write`, for the warp's first so many `pixels`. `staging` has room for them all and 16 bytes more.
template <class Spec, class Accumulator>
TILEGEN_DEVICE void write_staged(const OutputWriter<Spec>& writer, Accumulator& accumulator,
                                 Destination (&rows)[Accumulator::kRows], Shared staging, int pixels,
                                 uint32_t pixel_bytes) {
  constexpr int kBytes = bytes_of(Spec::kOutput);
  const uint64_t start = shfl(uint64_t(rows[0].at), 0);
  // Those past the tile's end repeat its last pixel.
  const uint64_t last = shfl(uint64_t(rows[Accumulator::kRows - 1].at), 31);
  if (pixels <= 0) return;
  const bool is_one_run = writer.channels() * kBytes == pixel_bytes && last - start == (pixels - 1) * pixel_bytes;
  const uint64_t aligned = start / 16 * 16;
  writer.finish(accumulator, rows, [&](const auto& pair, auto& values) {
    if (!is_one_run) return writer.template store<Accumulator>(pair, values);
    const auto stage = [&](auto count) {
      pair.template each_element<count.value>([&](int i, char* at, bool exists) {
        if (exists)
          store_shared(staging + int(uintptr_t(at) - aligned), pack_all<Spec::kOutput, count.value>(values + i));
      });
    };
    (start | pixel_bytes) % (2 * kBytes) == 0 ? stage(Constant<2>{}) : stage(Constant<1>{});
  });
  if (!is_one_run) return;
  sync_warp();
  char* const to = reinterpret_cast<char*>(aligned);
  const int begin = start % 16, end = begin + pixels * pixel_bytes;
#pragma unroll 2
  for (int at = round_up(begin, 16) + 16 * lane_index(); at + 16 <= end; at += 16 * 32)
    store_global(to + at, load_shared<16>(staging + at));
  // Half the warp takes the elements of each end's chunk, if that is not whole.
  const int chunk = lane_index() < 16 ? 0 : end / 16 * 16, at = chunk + lane_index() % 16;
  const bool is_partial = lane_index() < 16 ? begin > 0 || end < 16 : chunk > 0;
  if (is_partial && at % kBytes == 0 && at >= begin && at < end)
    store_global(to + at, load_shared<kBytes>(staging + at));
  sync_warp();
}

}  // namespace tilegen::native
