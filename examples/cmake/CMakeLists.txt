# Either compile a generated folder along with the program:
#   tilegen --problems stem.csv --name stem --out kernels
#   cmake -B build && cmake --build build
# or use one that is built already:
#   tilegen build --problems stem.csv --name stem --out /anywhere/stem
#   cmake -B build -DCMAKE_PREFIX_PATH=/anywhere/stem && cmake --build build
# If nvcc is not on PATH, as when tilegen fetched it, add -DCUDAToolkit_ROOT=DIR, and for the first way
# -DCMAKE_CUDA_COMPILER=DIR/bin/nvcc. `tilegen doctor` shows that compiler's path.
cmake_minimum_required(VERSION 3.21)
project(example LANGUAGES C)

if(EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/kernels")
  add_subdirectory(kernels)
else()
  find_package(stem REQUIRED)
endif()
find_package(CUDAToolkit REQUIRED) # for the program's own cudaMalloc

foreach(kind static shared)
  add_executable(with_${kind} main.c)
  set_target_properties(with_${kind} PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
  target_link_libraries(with_${kind} PRIVATE stem::${kind} CUDA::cudart_static m)
endforeach()
