// The C symbols of an instance whose type is `SYMBOL_kernel`.
#pragma once

// The build reads this from the PTX, for the manifest.
#define TILEGEN_SHARED_MEMORY(symbol) \
  __device__ unsigned symbol##_shared_memory = sizeof(symbol##_kernel::SharedStorage);

// A convolution that the registry runs through one of the classes in `tilegen::adapter`.
#define TILEGEN_HOST_KERNEL(symbol, Adapter)                                       \
  extern "C" {                                                                     \
  TILEGEN_SHARED_MEMORY(symbol)                                                    \
  extern const tilegen::registry::HostKernel symbol =                              \
      tilegen::adapter::host_kernel<tilegen::adapter::Adapter<symbol##_kernel>>(); \
  }

// An entry for a 2.x kernel that the registry does not run.
#define TILEGEN_V2_ENTRY(symbol)                                                                   \
  extern "C" {                                                                                     \
  TILEGEN_SHARED_MEMORY(symbol)                                                                    \
  __global__ void symbol(symbol##_kernel::Params params) {                                         \
    extern __shared__ int4 shared_storage[];                                                       \
    symbol##_kernel{}(params, *reinterpret_cast<symbol##_kernel::SharedStorage*>(shared_storage)); \
  }                                                                                                \
  }

// The same for a 3.x kernel, whose TMA descriptors must stay in parameter space.
#define TILEGEN_V3_ENTRY(symbol)                                                                                      \
  extern "C" {                                                                                                        \
  TILEGEN_SHARED_MEMORY(symbol)                                                                                       \
  __global__ void __launch_bounds__(symbol##_kernel::MaxThreadsPerBlock, symbol##_kernel::MinBlocksPerMultiprocessor) \
      symbol(const __grid_constant__ symbol##_kernel::Params params) {                                                \
    extern __shared__ char shared_bytes[];                                                                            \
    symbol##_kernel{}(params, shared_bytes);                                                                          \
  }                                                                                                                   \
  }
