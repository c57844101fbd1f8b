// The little of CUDA that the examples need. Your own code has its own way to do each of these.
#pragma once

#include <cuda.h>
#include <nvrtc.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

namespace gpu {

inline void check(CUresult result) {
  if (result == CUDA_SUCCESS) return;
  const char* name = "an unknown error";
  cuGetErrorName(result, &name);
  std::fprintf(stderr, "CUDA: %s\n", name);
  std::exit(2);
}

// A stream of device 0, in the primary context, as cudaStreamCreate gives.
inline CUstream make_stream() {
  CUcontext context;
  CUstream stream;
  check(cuInit(0));
  check(cuDevicePrimaryCtxRetain(&context, 0));
  check(cuCtxSetCurrent(context));
  check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  return stream;
}

// The copy is only enqueued, and the memory lasts until the program ends.
template <class T> T* upload(CUstream stream, const T* elements, std::size_t count) {
  CUdeviceptr address;
  check(cuMemAlloc(&address, count * sizeof(T)));
  check(cuMemcpyHtoDAsync(address, elements, count * sizeof(T), stream));
  return reinterpret_cast<T*>(address);
}

template <class T> T* upload(CUstream stream, const std::vector<T>& elements) {
  return upload(stream, elements.data(), elements.size());
}

template <class T> T download(CUstream stream, const T* address) {
  T value;
  check(cuMemcpyDtoHAsync(&value, reinterpret_cast<CUdeviceptr>(address), sizeof value, stream));
  check(cuStreamSynchronize(stream));
  return value;
}

// With NVRTC's default options, which include contraction into FMA.
inline CUfunction compile(const char* path, const char* kernel) {
  std::ifstream file(path);
  const std::string source(std::istreambuf_iterator<char>(file), {});
  const char* options[] = {"--std=c++17", "-I" OUR_HEADERS, "-I" CUDA_HEADERS};
  nvrtcProgram program;
  nvrtcCreateProgram(&program, source.c_str(), path, 0, nullptr, nullptr);
  const bool compiled = nvrtcCompileProgram(program, 3, options) == NVRTC_SUCCESS;

  std::size_t size = 0;
  nvrtcGetProgramLogSize(program, &size);
  std::string text(size, '\0');
  nvrtcGetProgramLog(program, text.data());
  std::fputs(text.c_str(), stderr);
  if (!compiled) std::exit(2);

  nvrtcGetPTXSize(program, &size);
  text.resize(size);
  nvrtcGetPTX(program, text.data());
  nvrtcDestroyProgram(&program);
  CUmodule module;
  CUfunction function;
  check(cuModuleLoadData(&module, text.c_str()));
  check(cuModuleGetFunction(&function, module, kernel));
  return function;
}

// At least `threads` of them.
template <class... Arguments>
void launch(CUstream stream, CUfunction kernel, unsigned threads, Arguments... arguments) {
  void* addresses[] = {&arguments...};
  const unsigned blocks = (threads + 127) / 128;
  check(cuLaunchKernel(kernel, blocks, 1, 1, 128, 1, 1, 0, stream, addresses, nullptr));
}

}  // namespace gpu
