// A kernel that was compiled for the device alone, which saves a quarter of nvcc's time. Its symbol is one of these.
#pragma once

namespace tilegen::registry {

struct Fatbin {
  const unsigned char* image;
  const char* entry;
  void* kernel;  // a cudaKernel_t once the image is loaded, which serves every GPU and context
};

}  // namespace tilegen::registry
