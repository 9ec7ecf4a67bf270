// The functions of the C ABI, over a library's tables. The library's own header documents them.
#pragma once

#include <cinttypes>
#include <cstdint>
#include <cstring>

#include "tilegen/registry/launch.h"
#include "tilegen/registry/select.h"
#include "tilegen/registry/validate.h"

namespace tilegen::registry {
namespace {

thread_local char last_reason[kReasonBytes];

// One call from C. Its steps return whether to go on, and leave the status in `verdict_`.
class Call {
 public:
  explicit Call(const Tables& tables) : tables_(tables) {}

  const tilegen_description* describe(int32_t kernel) {
    return valid_index(kernel) ? &tables_.entries[kernel].description : nullptr;
  }

  int32_t find(const char* name) {
    for (int32_t kernel = 0; name && kernel < tables_.entry_count; ++kernel) {
      if (strcmp(tables_.entries[kernel].description.name, name) == 0) return kernel;
    }
    verdict_.require(false, TILEGEN_INVALID_ARGUMENT, "the library has no kernel named `%s`", name ? name : "");
    return kNoKernel;
  }

  tilegen_status takes(int32_t kernel, const tilegen_problem* problem, const tilegen_arguments* arguments,
                       int32_t architecture) {
    resolve(kernel, problem, arguments, architecture);
    return verdict_.status;
  }

  tilegen_status select(const tilegen_problem* problem, const tilegen_arguments* arguments, int32_t architecture,
                        int32_t* kernel) {
    if (int32_t chosen = TILEGEN_SELECT; given(kernel, "kernel")) {
      *kernel = resolve(chosen, problem, arguments, architecture) ? chosen : kNoKernel;
    }
    return verdict_.status;
  }

  tilegen_status select_next(const tilegen_problem* problem, const tilegen_arguments* arguments, int32_t architecture,
                             int32_t* kernel) {
    Target target;
    if (given(kernel, "kernel") && (*kernel == TILEGEN_SELECT || valid_index(*kernel)) && valid(problem, arguments) &&
        find_target(architecture, target)) {
      const Entry* previous = *kernel == TILEGEN_SELECT ? nullptr : &tables_.entries[*kernel];
      const Entry* next = next_cheapest(tables_, {*problem, arguments, target}, previous);
      const bool found = verdict_.require(next, TILEGEN_REFUSED, "no further kernel takes the problem");
      *kernel = found ? static_cast<int32_t>(next - tables_.entries) : kNoKernel;
    }
    return verdict_.status;
  }

  tilegen_status workspace_size(int32_t kernel, const tilegen_problem* problem, uint64_t* bytes) {
    if (given(bytes, "bytes") && resolve(kernel, problem, nullptr, TILEGEN_CURRENT_GPU)) {
      needed_workspace(kernel, *problem, *bytes);
    }
    return verdict_.status;
  }

  tilegen_status run(int32_t kernel, const tilegen_problem* problem, const tilegen_arguments* arguments, void* stream) {
    if (given(arguments, "arguments") && resolve(kernel, problem, arguments, TILEGEN_CURRENT_GPU) &&
        enough_workspace(kernel, *problem, *arguments)) {
      enqueue(kernel, *problem, *arguments, static_cast<cudaStream_t>(stream));
    }
    return verdict_.status;
  }

 private:
  // Not TILEGEN_SELECT, so that passing on a failed search fails too.
  static constexpr int32_t kNoKernel = -2;

  bool given(const void* pointer, const char* name) {
    return verdict_.require(pointer, TILEGEN_INVALID_ARGUMENT, "`%s` is null", name);
  }

  bool valid_index(int32_t kernel) {
    return verdict_.require(0 <= kernel && kernel < tables_.entry_count, TILEGEN_INVALID_ARGUMENT,
                            "there is no kernel %d; the library has %d", kernel, tables_.entry_count);
  }

  bool valid(const tilegen_problem* problem, const tilegen_arguments* arguments) {
    return valid_problem(verdict_, problem) && (!arguments || valid_arguments(verdict_, *problem, arguments));
  }

  bool find_target(int32_t architecture, Target& target) {
    if (architecture != TILEGEN_CURRENT_GPU) {
      // A large GPU of that architecture.
      target = {architecture, 128, tables_.shared_memory_of(architecture)};
      return true;
    }
    if (!current_gpu(verdict_, tables_.entry_count, gpu_)) return false;
    target = gpu_->target;
    return true;
  }

  // Checks everything but the workspace, and replaces TILEGEN_SELECT by an index. `arguments` may be null.
  bool resolve(int32_t& kernel, const tilegen_problem* problem, const tilegen_arguments* arguments,
               int32_t architecture) {
    if (!valid(problem, arguments)) return false;
    Question question{*problem, arguments, {}};
    if (kernel == TILEGEN_SELECT) {
      return find_target(architecture, question.target) && select_kernel(verdict_, tables_, question, kernel);
    }
    return valid_index(kernel) && takes_problem(verdict_, tables_.entries[kernel], *problem, arguments) &&
           find_target(architecture, question.target) && runs_on(verdict_, tables_.entries[kernel], question.target);
  }

  bool needed_workspace(int32_t kernel, const tilegen_problem& problem, uint64_t& bytes) {
    const Entry& entry = tables_.entries[kernel];
    bytes = entry.host && problem.n > 0 ? entry.host->workspace_bytes(problem) : 0;
    if (entry.launch.workspace_per_block == 0 || problem.n == 0) return true;
    Start start;
    if (!succeeds(verdict_, prepare(entry, gpu_->target, gpu_->starts[kernel], start))) return false;
    bytes = entry.launch.workspace_per_block * start.grid;
    return true;
  }

  bool enough_workspace(int32_t kernel, const tilegen_problem& problem, const tilegen_arguments& arguments) {
    uint64_t needed = 0;
    if (!needed_workspace(kernel, problem, needed)) return false;
    const uint64_t bytes = arguments.workspace ? arguments.workspace_bytes : 0;
    return verdict_.require(bytes >= needed, TILEGEN_SHORT_WORKSPACE,
                            "the workspace has %" PRIu64 " bytes, and the kernel needs %" PRIu64, bytes, needed) &&
           verdict_.require(needed == 0 || is_aligned(arguments.workspace, TILEGEN_U8, 16), TILEGEN_INVALID_ARGUMENT,
                            "`workspace` is %p, which is not aligned to 16 bytes", arguments.workspace);
  }

  bool enqueue(int32_t kernel, const tilegen_problem& problem, const tilegen_arguments& arguments,
               cudaStream_t stream) {
    const Entry& entry = tables_.entries[kernel];
    if (problem.n == 0) return enqueue_empty(problem, arguments, stream);
    if (entry.host) return succeeds(verdict_, entry.host->run(problem, arguments, stream));
    return succeeds(verdict_, launch(entry, gpu_->target, gpu_->starts[kernel], problem, arguments, stream));
  }

  // An empty batch has an empty result, except in wgrad, where the sums are zero.
  bool enqueue_empty(const tilegen_problem& problem, const tilegen_arguments& arguments, cudaStream_t stream) {
    if (problem.conv_kind != TILEGEN_WGRAD || arguments.beta == 1) return true;
    const Extent filter = extent_of(problem, kFilter);
    const auto clear = [&](void* pointer, double bytes) {
      return !pointer || succeeds(verdict_, cudaMemsetAsync(pointer, 0, static_cast<size_t>(bytes), stream));
    };
    return verdict_.require(arguments.beta == 0 && filter.pitch == filter.row_length, TILEGEN_REFUSED,
                            "wgrad over an empty batch needs a beta of 0 or 1 and a packed filter") &&
           clear(arguments.result, filter.bytes) && clear(arguments.bias, kTypes[problem.bias].bits / 8.0 * problem.k);
  }

  const Tables& tables_;
  Verdict verdict_{last_reason};
  Gpu* gpu_ = nullptr;
};

}  // namespace
}  // namespace tilegen::registry
