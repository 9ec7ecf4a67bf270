// A GPU on the CPU: each thread of a block is a fiber, and every access is checked.
//
// The schedule is unkind on purpose. A warp runs as far ahead as its barriers allow, shared memory starts as NaN,
// and an asynchronous copy spoils its target at once but arrives only when it is awaited.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

namespace machine {

int thread();
int threads();
int block();
int blocks();

// Each returns the bytes, or ends the launch if they are out of bounds or misaligned.
char* shared(int at, int bytes);
char* global(const char* at, int bytes, int alignment, bool writes);

// wgmma may read what threads or their copies wrote only once some thread of the block has fenced it.
void note_write(int at);
void fence_proxy();
void require_fenced(int at);

// Returns once `count` threads have called it with this id.
void barrier(int id, int count);

// The last lane of the warp to call this runs `together` on all 32 lanes' `mine`, before any returns.
void converge(void* mine, const std::function<void(void* const* lanes)>& together);

void start_copy(int to, const char* from, int bytes, bool exists);
void cp_async_commit_group();
void cp_async_wait_group(size_t pending);

void mbarrier_init(int at, int arrivals);
void mbarrier_arrive(int mbarrier);
bool mbarrier_test_wait(int mbarrier, int parity);
void mbarrier_wait(int mbarrier, int parity);
void cp_async_mbarrier_arrive(int mbarrier);

}  // namespace machine

#define __global__
#define __grid_constant__
#define __launch_bounds__(...)
