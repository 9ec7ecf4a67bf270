// The calls into the CUDA runtime: what a GPU is, and starting a kernel on it.
#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstdlib>

#include "tilegen/registry/entry.h"
#include "tilegen/registry/takes.h"
#include "tilegen/registry/verdict.h"

namespace tilegen::registry {
namespace {

inline bool succeeds(Verdict& verdict, cudaError_t error) {
  if (error == cudaSuccess) return true;
  const char* text = cudaGetErrorString(error);
  switch (error) {
    case cudaErrorNoDevice:
    case cudaErrorInsufficientDriver:
    case cudaErrorStubLibrary:
      return verdict.require(false, TILEGEN_NO_GPU, "there is no GPU with a driver for CUDA %d: %s",
                             CUDART_VERSION / 1000, text);
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorUnsupportedPtxVersion:
      return verdict.require(false, TILEGEN_WRONG_GPU, "%s; build for this GPU's architecture", text);
    case cudaErrorNotSupported:
      return verdict.require(false, TILEGEN_REFUSED, "the kernel does not support these arguments, such as this beta");
    default:
      return verdict.require(false, TILEGEN_CUDA_ERROR, "CUDA failed: %s", text);
  }
}

// How one kernel starts on one GPU. The grid is 0 before its first use.
struct Start {
  uint32_t grid : 31;
  // Whether it may begin while the stream's previous kernel ends, because it waits before it touches memory.
  uint32_t overlaps : 1;
};

// What is learnt about one GPU, once. It lasts as long as the process.
struct Gpu {
  Target target;
  std::atomic<Start>* starts;
};

inline bool current_gpu(Verdict& verdict, int32_t kernel_count, Gpu*& gpu) {
  constexpr int kMaxGpus = 256;
  static std::atomic<Gpu*> known[kMaxGpus];
  int device = 0;
  if (!succeeds(verdict, cudaGetDevice(&device)) ||
      !verdict.require(device < kMaxGpus, TILEGEN_WRONG_GPU, "only the first %d GPUs can be used", kMaxGpus)) {
    return false;
  }
  if ((gpu = known[device].load(std::memory_order_acquire))) return true;

  int major = 0, minor = 0, multiprocessors = 0, shared_memory = 0;
  const auto ask = [&](int& value, cudaDeviceAttr attribute) {
    return succeeds(verdict, cudaDeviceGetAttribute(&value, attribute, device));
  };
  if (!ask(major, cudaDevAttrComputeCapabilityMajor) || !ask(minor, cudaDevAttrComputeCapabilityMinor) ||
      !ask(multiprocessors, cudaDevAttrMultiProcessorCount) ||
      !ask(shared_memory, cudaDevAttrMaxSharedMemoryPerBlockOptin)) {
    return false;
  }
  // calloc, so that a C program can link the registry without the C++ runtime.
  Gpu* fresh = static_cast<Gpu*>(calloc(1, sizeof(Gpu) + kernel_count * sizeof(std::atomic<Start>)));
  if (!fresh) return succeeds(verdict, cudaErrorMemoryAllocation);
  *fresh = {{major * 10 + minor, multiprocessors, shared_memory}, reinterpret_cast<std::atomic<Start>*>(fresh + 1)};
  if (known[device].compare_exchange_strong(gpu, fresh)) {
    gpu = fresh;
  } else {
    free(fresh);
  }
  return true;
}

// Gives the kernel as the runtime's calls take it. A fatbin is loaded when it is first needed, and stays so.
inline cudaError_t load(DeviceCode* code, const void*& kernel) {
#ifdef TILEGEN_FATBINS
  if ((kernel = __atomic_load_n(&code->kernel, __ATOMIC_ACQUIRE))) return cudaSuccess;
  cudaLibrary_t library;
  cudaKernel_t loaded;
  if (const cudaError_t error = cudaLibraryLoadData(&library, code->image, nullptr, nullptr, 0, nullptr, nullptr, 0)) {
    return error;
  }
  void* first = nullptr;
  const cudaError_t error = cudaLibraryGetKernel(&loaded, library, code->entry);
  if (error || !__atomic_compare_exchange_n(&code->kernel, &first, loaded, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) {
    cudaLibraryUnload(library);
  }
  return error ? error : load(code, kernel);
#else
  kernel = reinterpret_cast<const void*>(code);
  return cudaSuccess;
#endif
}

// Grants the kernel its shared memory and finds how many of its blocks the GPU holds at once, unless that is `known`.
inline cudaError_t prepare(const Entry& entry, const Target& target, std::atomic<Start>& known, Start& start) {
  if ((start = known.load()).grid != 0) return cudaSuccess;
  const Launch& launch = entry.launch;
  const void* kernel;
  int resident = 0;
  cudaFuncAttributes code;
  cudaError_t error = load(launch.code, kernel);
  if (!error) error = cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, launch.shared_memory);
  if (!error) error = cudaFuncGetAttributes(&code, kernel);
  if (!error) {
    error = cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, kernel, launch.threads, launch.shared_memory);
  }
  if (error) return error;
  start.grid = target.multiprocessors * std::max(1, std::min(resident, launch.blocks_per_multiprocessor));
  // Only code for SM90 and later has the instruction that waits.
  start.overlaps = entry.description.backend == TILEGEN_NATIVE && code.ptxVersion >= 90;
  known = start;
  return cudaSuccess;
}

inline cudaError_t launch(const Entry& entry, const Target& target, std::atomic<Start>& known, tilegen_problem problem,
                          tilegen_arguments arguments, cudaStream_t stream) {
  const auto attempt = [&] {
    Start start;
    const void* kernel;
    if (const cudaError_t error = load(entry.launch.code, kernel)) return error;
    if (const cudaError_t error = prepare(entry, target, known, start)) return error;
    cudaLaunchAttribute overlap{};
    overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    overlap.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config = {
        dim3(start.grid), dim3(entry.launch.threads), size_t(entry.launch.shared_memory), stream,
        &overlap,         unsigned(start.overlaps)};
    void* parameters[] = {&problem, &arguments};
    cudaError_t error = cudaSuccess;
    for (arguments.pass = 0; !error && arguments.pass < entry.launch.passes; ++arguments.pass) {
      error = cudaLaunchKernelExC(&config, kernel, parameters);
      if (const auto& later = entry.launch.later_block; later.threads) {
        config.blockDim = later.threads, config.dynamicSmemBytes = later.shared_memory;
      }
    }
    return error;
  };
  if (const cudaError_t error = attempt(); error != cudaErrorInvalidValue) return error;
  // A new context, as after cudaDeviceReset, has forgotten the kernel's shared memory.
  cudaGetLastError();
  known = Start{};
  return attempt();
}

}  // namespace
}  // namespace tilegen::registry
