// The rows of a registry's tables, which are rendered from the manifest.
#pragma once

#include <cstdint>

#include "tilegen/problem.h"
#include "tilegen/registry/fatbin.h"
#include "tilegen/registry/host_kernel.h"
#include "tilegen/registry/types.h"

namespace tilegen::registry {

// As a layout: channels last or first.
constexpr int32_t kEitherLayout = -1;

struct TensorRule {
  int32_t element, layout, alignment;
  bool pitched;
};

enum class Grouping { none, any, single_group, multiple_group, depthwise };

// The manifest's `takes`. A 0 sets no limit.
struct Takes {
  int32_t max_rank;
  int32_t accumulator;
  TensorRule tensors[3];  // input, filter, output
  int32_t channels, output_channels, group_channels[2];
  int32_t filter_size[3], stride[3], dilation[3];
  uint64_t max_tensor_bytes;
  Grouping grouping;
  bool full_epilogue;
};

// The architectures from `least` to `greatest` can run some build of a kernel. A list ends with {0, 0}.
struct ArchitectureRange {
  int32_t least, greatest;
};

// What a kernel's symbol stands for, unless it is a HostKernel.
#ifdef TILEGEN_FATBINS
using DeviceCode = Fatbin;
#else
using DeviceCode = void(tilegen_problem, tilegen_arguments);
#endif

// A kernel that needs no host code of its own.
struct Launch {
  DeviceCode* code;
  int32_t threads, shared_memory, blocks_per_multiprocessor, passes;
  uint64_t workspace_per_block;
  struct {
    int32_t threads, shared_memory;
  } later_block;  // for the passes after the first, unless it has no threads
};

// What the cost model knows of a native kernel. A few-channels one has a pad and a strip width of 0.
struct Fit {
  int32_t generation, pad, strip_width;
  int32_t precedence, tiled, tile_overhead;  // the manifest's `cost`
};

// What the cost model knows of a kernel with host code, beyond its tile.
struct Speed {
  int32_t products_per_cycle;  // of one multiprocessor
  bool packs_taps;             // or else pads the channels of each filter tap to a whole step
  bool is_analytic;            // works out each address anew
  int32_t stages, warps;
};

struct Entry {
  tilegen_description description;
  const Takes* takes;
  const ArchitectureRange* architectures;
  int32_t tile[3];
  Launch launch;  // only its shared memory, if the kernel has host code
  Fit fit;
  // Or else these two.
  const HostKernel* host;
  Speed speed;
};

// A winner of `tilegen tune`; or, with 0 multiprocessors, the kernel that was selected for a row of a problem file.
struct Choice {
  int32_t kernel;
  int32_t architecture, multiprocessors;
  tilegen_problem problem;
};

struct Tables {
  const Entry* entries;
  int32_t entry_count;
  const Choice* choices;
  int32_t choice_count;
  int32_t (*shared_memory_of)(int32_t architecture);  // the most that a block can have
};

}  // namespace tilegen::registry
