#include "machine.h"

#include <ucontext.h>

#include <algorithm>
#include <csetjmp>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "tilegen/problem.h"

namespace machine {

struct Region {
  const char* start;
  size_t bytes;
  bool writable;
};

namespace {

constexpr size_t kStackBytes = 64 << 10;

struct Copy {
  char* to;
  std::string bytes;
};

struct Barrier {
  int arrived = 0;
  unsigned round = 0;
};

struct Warp {
  Barrier barrier;
  void* lanes[32];
};

struct Mbarrier {
  Barrier barrier;
  int arrivals;
  std::vector<Copy> copies;
};

struct Block {
  std::vector<char> shared;
  std::vector<Warp> warps;
  Barrier barriers[16];
  std::map<int, Mbarrier> mbarriers;
  unsigned fences = 1;
  std::vector<unsigned> fences_at_write = std::vector<unsigned>(shared.size() / 16);  // of each chunk
};

struct Fiber {
  int thread, block;
  std::unique_ptr<char[]> stack{new char[kStackBytes]};
  std::jmp_buf resume;
  bool started = false, done = false;
  bool holds_mbarrier = false;  // for copies that it has not seen finish
  const Barrier* awaited = nullptr;
  unsigned round = 0;
  std::deque<std::vector<Copy>> copies{1};

  bool can_run() const { return !done && (!awaited || awaited->round != round); }
};

struct Launch {
  std::function<void()> kernel;
  std::vector<Region> regions;
  std::vector<Block> blocks;
  std::deque<Fiber> fibers;
  Fiber* running;
  std::jmp_buf scheduler;
  std::string fault;
};

thread_local Launch* launch;

Block& own_block() { return launch->blocks[block()]; }

[[noreturn]] void fail(const std::string& what) {
  launch->fault = what + " in thread " + std::to_string(thread()) + " of block " + std::to_string(block());
  _longjmp(launch->scheduler, 1);
}

// Returns whether this was the last arrival.
bool count_in(Barrier& barrier, int count) {
  if (++barrier.arrived < count) return false;
  barrier = {0, barrier.round + 1};
  return true;
}

void await_round(const Barrier& barrier) {
  launch->running->awaited = &barrier;
  launch->running->round = barrier.round;
  if (!_setjmp(launch->running->resume)) _longjmp(launch->scheduler, 1);
}

// Returns whether this thread was the last to come.
bool meet(Barrier& barrier, int count) {
  const bool is_last = count_in(barrier, count);
  if (!is_last) await_round(barrier);
  return is_last;
}

void land(std::vector<Copy>& copies) {
  for (const Copy& copy : copies) {
    copy.bytes.copy(copy.to, copy.bytes.size());
    note_write(copy.to - own_block().shared.data());
  }
  copies.clear();
}

// A context only gives the fiber its stack; jumps then switch without a system call.
void run(Fiber& fiber) {
  launch->running = &fiber;
  fiber.awaited = nullptr;
  if (_setjmp(launch->scheduler)) return;
  if (fiber.started) _longjmp(fiber.resume, 1);
  fiber.started = true;
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {fiber.stack.get(), 0, kStackBytes};
  const auto body = [] {
    launch->kernel();
    if (launch->running->holds_mbarrier) fail("an end before its copies");
    launch->running->done = true;
    _longjmp(launch->scheduler, 1);
  };
  makecontext(&context, body, 0);
  setcontext(&context);
}

// Returns whether the warp moved at all.
bool run_warp(size_t warp) {
  for (bool moved = false;; moved = true) {
    bool ran = false;
    for (size_t lane = 0; lane < 32 && launch->fault.empty(); ++lane) {
      Fiber& fiber = launch->fibers[warp * 32 + lane];
      if (fiber.can_run()) run(fiber), ran = true;
    }
    if (!ran) return moved;
  }
}

}  // namespace

int thread() { return launch->running->thread; }
int threads() { return launch->fibers.size() / launch->blocks.size(); }
int block() { return launch->running->block; }
int blocks() { return launch->blocks.size(); }

char* shared(int at, int bytes) {
  std::vector<char>& memory = own_block().shared;
  if (at < 0 || size_t(at) + bytes > memory.size() || at % bytes) {
    fail("a bad access of " + std::to_string(bytes) + " bytes to shared memory at " + std::to_string(at));
  }
  return &memory[at];
}

char* global(const char* at, int bytes, int alignment, bool writes) {
  const auto holds = [&](const Region& r) {
    return at >= r.start && at + bytes <= r.start + r.bytes && r.writable >= writes;
  };
  if (std::none_of(launch->regions.begin(), launch->regions.end(), holds) || uintptr_t(at) % alignment) {
    fail(std::string("a bad ") + (writes ? "write" : "read") + " of " + std::to_string(bytes) + " global bytes");
  }
  return const_cast<char*>(at);
}

void note_write(int at) { own_block().fences_at_write[at / 16] = own_block().fences; }

void fence_proxy() { ++own_block().fences; }

void require_fenced(int at) {
  if (own_block().fences_at_write.at(at / 16) == own_block().fences) fail("a wgmma with no proxy fence before it");
}

void barrier(int id, int count) {
  meet(own_block().barriers[id], count ? count : own_block().warps.size() * 32);
  // Whoever waited for its copies has come here too.
  if (!count) launch->running->holds_mbarrier = false;
}

void converge(void* mine, const std::function<void(void* const*)>& together) {
  Warp& warp = own_block().warps[thread() / 32];
  warp.lanes[thread() % 32] = mine;
  if (meet(warp.barrier, 32)) together(warp.lanes);
}

void start_copy(int to, const char* from, int bytes, bool exists) {
  Copy copy = {shared(to, bytes), exists ? std::string(global(from, bytes, bytes, false), bytes) : ""};
  copy.bytes.resize(bytes);
  std::memset(copy.to, 0xff, bytes);
  launch->running->copies.back().push_back(copy);
}

void cp_async_commit_group() { launch->running->copies.emplace_back(); }

void cp_async_wait_group(size_t pending) {
  for (auto& groups = launch->running->copies; groups.size() > pending + 1; groups.pop_front()) land(groups.front());
  if (pending == 0) launch->running->holds_mbarrier = false;
}

void mbarrier_init(int at, int arrivals) {
  shared(at, 8);
  own_block().mbarriers[at] = {{}, arrivals};
}

void mbarrier_arrive(int at) {
  Mbarrier& mbarrier = own_block().mbarriers.at(at);
  if (count_in(mbarrier.barrier, mbarrier.arrivals)) land(mbarrier.copies);
}

bool mbarrier_test_wait(int at, int parity) {
  return own_block().mbarriers.at(at).barrier.round % 2 != unsigned(parity);
}

void mbarrier_wait(int at, int parity) {
  while (!mbarrier_test_wait(at, parity)) await_round(own_block().mbarriers.at(at).barrier);
}

void cp_async_mbarrier_arrive(int at) {
  std::vector<Copy>&mine = launch->running->copies.back(), &held = own_block().mbarriers.at(at).copies;
  held.insert(held.end(), mine.begin(), mine.end());
  launch->running->holds_mbarrier = true;
  mine.clear();
}

// Runs a grid to its end. Returns what went wrong, or an empty string; it lasts until this thread's next call.
extern "C" const char* run_grid(void (*kernel)(tilegen_problem, tilegen_arguments), const tilegen_problem* problem,
                                const tilegen_arguments* arguments, const Region* regions, size_t region_count,
                                uint32_t blocks, uint32_t threads, uint32_t shared_bytes) {
  Launch state;
  launch = &state;
  state.kernel = [&] { kernel(*problem, *arguments); };
  state.regions.assign(regions, regions + region_count);
  state.blocks.resize(blocks, {std::vector<char>(shared_bytes, -1), std::vector<Warp>(threads / 32), {}});
  for (uint32_t i = 0; i < blocks * threads; ++i) state.fibers.push_back({int(i % threads), int(i / threads)});
  for (bool moved = true; moved;) {
    moved = false;
    for (size_t warp = 0; warp < blocks * threads / 32; ++warp) moved |= run_warp(warp);
  }
  const bool done = std::all_of(state.fibers.begin(), state.fibers.end(), [](const Fiber& f) { return f.done; });
  thread_local std::string fault;
  fault = !done && state.fault.empty() ? "a deadlock" : state.fault;
  return fault.c_str();
}

}  // namespace machine
