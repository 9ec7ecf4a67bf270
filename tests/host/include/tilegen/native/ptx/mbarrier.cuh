// The product's header of the same name, on the machine of machine.h.
#pragma once

#include "tilegen/native/ptx/thread.cuh"

namespace tilegen::native {

constexpr int kMbarrierBytes = 8;

using machine::cp_async_mbarrier_arrive;
using machine::mbarrier_arrive;
using machine::mbarrier_init;
using machine::mbarrier_test_wait;
using machine::mbarrier_wait;

inline void cp_async_mbarrier_arrive_noinc(Shared mbarrier) {
  cp_async_mbarrier_arrive(mbarrier);
  mbarrier_arrive(mbarrier);
}

inline void cp_async_bulk(Shared to, const char* from, int bytes, Shared mbarrier) {
  sync_warp();
  for (int at = 0; at < bytes; at += 16) cp_async<16>(to + at, from + at, true);
  cp_async_mbarrier_arrive(mbarrier);
}

}  // namespace tilegen::native
