# One example for each upstream comparator. Each judges a right answer and then a wrong one.
#
#   cmake -S examples/c -B build -DCMAKE_PREFIX_PATH=PREFIX
#   cmake --build build && ctest --test-dir build --verbose
cmake_minimum_required(VERSION 3.20)
project(tensorcmp_examples C CXX)
enable_testing()

find_package(tensorcmp REQUIRED)

function(add_example name source)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ${ARGN})
  add_test(NAME ${name} COMMAND ${name})
endfunction()

add_example(onednn onednn.c tensorcmp::tensorcmp m)
add_example(migraphx migraphx.cpp tensorcmp::static)

# The rest use only the driver and NVRTC, so they need no nvcc.
set(cuda_folders HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include lib lib64 lib64/stubs)
find_path(CUDA_HEADERS cuda.h ${cuda_folders})
find_library(CUDA_DRIVER cuda ${cuda_folders})
find_library(CUDA_NVRTC NAMES nvrtc libnvrtc.so.13 libnvrtc.so.12 ${cuda_folders})
if(NOT (CUDA_HEADERS AND CUDA_DRIVER AND CUDA_NVRTC))
  message(WARNING "CUDA was not found, so xla, paddle and cutlass are left out. Set CUDA_HOME.")
  return()
endif()

get_target_property(tensorcmp_headers tensorcmp::headers INTERFACE_INCLUDE_DIRECTORIES)
add_library(gpu INTERFACE)
target_include_directories(gpu INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(gpu SYSTEM INTERFACE ${CUDA_HEADERS})
target_link_libraries(gpu INTERFACE ${CUDA_DRIVER} ${CUDA_NVRTC})
target_compile_definitions(gpu INTERFACE
  CUDA_HEADERS="${CUDA_HEADERS}" OUR_HEADERS="${tensorcmp_headers}")

add_example(xla xla.cpp tensorcmp::tensorcmp gpu)
target_compile_options(xla PRIVATE -fno-exceptions)
add_example(paddle paddle.cpp tensorcmp::tensorcmp gpu)
add_example(cutlass cutlass.cpp tensorcmp::headers gpu)
target_compile_definitions(cutlass PRIVATE KERNEL="${CMAKE_CURRENT_SOURCE_DIR}/cutlass_kernel.cu")
