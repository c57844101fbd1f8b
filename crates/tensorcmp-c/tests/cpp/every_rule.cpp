// In a user's kernel, where NVRTC contracts into FMA, every rule gives the host's verdict.
#include "every_rule.cu"

#include <cmath>
#include <cstdio>

#include "gpu.hpp"

int main() {
  const unsigned len = 1024;
  const double rtol = 0.7, atol = 1.3;
  std::vector<double> a, e;
  for (unsigned k = 0; k < len; k++) {
    e.push_back(1024 + k * 0.999);
    volatile double relative = rtol * e[k];
    const double bound = atol + relative;
    a.push_back(e[k] - std::nextafter(bound, k % 3 == 0 ? 0 : k % 3 == 1 ? bound : INFINITY));
  }

  CUstream stream = gpu::make_stream();
  int* out = gpu::upload(stream, std::vector<int>(len, -1));
  gpu::launch(stream, gpu::compile(KERNEL, "judge"), len, out, gpu::upload(stream, a),
              gpu::upload(stream, e), rtol, atol);

  int accepting = 0, rejecting = 0;
  for (unsigned k = 0; k < len; k++) {
    const int device = gpu::download(stream, out + k), host = verdicts(a[k], e[k], rtol, atol);
    if (device != host) {
      std::printf("pair %u: the device gives %#x and the host %#x\n", k, device, host);
      return 1;
    }
    accepting |= host;
    rejecting |= ~host;
  }
  std::printf("the rules that both accept and reject: %#x\n", accepting & rejecting);
  return (accepting & rejecting) == (1 << RULES) - 1 ? 0 : 1;
}
