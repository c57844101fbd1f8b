#include <cuda_fp16.h>

#include <tensorcmp/rules.hpp>

extern "C" __global__ void compare(int* equal, const __half* a, const __half* b, int len,
                                   __half epsilon, __half nonzero_floor) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < len && !tensorcmp::rules::relatively_equal(a[i], b[i], epsilon, nonzero_floor)) {
    *equal = 0;
  }
}
