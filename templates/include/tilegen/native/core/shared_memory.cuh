// Lays out a block's shared memory, at compile time where the sizes are constants.
#pragma once

#include "tilegen/native/core/numbers.cuh"

namespace tilegen::native {

// Regions come from either end, and what is left between them is usually a pipeline's stages.
class SharedAllocator {
 public:
  TILEGEN_CONSTEXPR explicit SharedAllocator(int capacity) : end_(capacity) {}

  TILEGEN_CONSTEXPR Shared take(int bytes, int alignment = 1) {
    begin_ = round_up(begin_, alignment) + bytes;
    return begin_ - bytes;
  }

  TILEGEN_CONSTEXPR Shared take_last(int bytes) { return end_ -= bytes; }

  // Negative if too much has been taken.
  TILEGEN_CONSTEXPR int left() const { return end_ - begin_; }

 private:
  Shared begin_ = 0, end_;
};

}  // namespace tilegen::native
