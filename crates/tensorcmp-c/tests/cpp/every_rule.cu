// Both the host and NVRTC compile this.
#include <tensorcmp/rules.hpp>

constexpr int RULES = 10;

// One bit for each rule. `e - a` is on the bound of these tolerances, or just beyond it.
TENSORCMP_HOST_DEVICE inline int verdicts(double a, double e, double rtol, double atol) {
  using namespace tensorcmp::rules;
  const float single_a = static_cast<float>(a), single_e = static_cast<float>(e);
  const bool each[RULES] = {
      Allclose{rtol, atol}(a, e),
      Paddle{rtol, atol}(a, e),
      MigraphxAllclose{rtol, atol}(a, e),
      Numpy{rtol, atol}(a, e),
      Torch{rtol, atol}(a, e),
      Exact{}(static_cast<int>(a), 400.0),
      Ulp{14500000}(single_a, e),
      Xla{rtol + 0.0005}(single_a, single_e),
      Onednn{rtol + 0.001}(single_a, single_e),
      relatively_equal(a, e, 0.5396, atol),
  };
  int bits = 0;
  for (int k = 0; k < RULES; k++) bits |= each[k] << k;
  return bits;
}

#ifdef __CUDACC__
extern "C" __global__ void judge(int* out, const double* a, const double* e, double rtol,
                                 double atol) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = verdicts(a[i], e[i], rtol, atol);
}
#endif
