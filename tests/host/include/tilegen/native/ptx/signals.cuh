// The product's header of the same name, on the machine of machine.h.
#pragma once

#include "tilegen/native/ptx/thread.cuh"

namespace tilegen::native {

constexpr int kSignalBytes = 8;

using machine::arrive;
using machine::await_signal;
using machine::create_signal;
using machine::has_ended;
using machine::hold_for_copies;

inline void arrive_after_copies(Shared signal) {
  hold_for_copies(signal);
  arrive(signal);
}

inline void copy_lines(Shared to, const char* from, int bytes, Shared signal) {
  sync_warp();
  for (int at = 0; at < bytes; at += 16) copy_async<16>(to + at, from + at, true);
  hold_for_copies(signal);
}

}  // namespace tilegen::native
