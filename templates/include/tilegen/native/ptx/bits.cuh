// Untyped data: what loads, stores and tensor cores pass around.
#pragma once

#include <stdint.h>

namespace tilegen::native {

// A byte offset into the block's shared memory.
using Shared = int;

// One access's worth of data. One or two bytes sit at the low end of a word, with zeros above.
template <int Bytes>
struct alignas(Bytes < 4 ? 4 : Bytes) Bits {
  uint32_t word[(Bytes + 3) / 4];
};

}  // namespace tilegen::native
