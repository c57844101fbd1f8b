// In place of Paddle's allclose kernel: it joins the stream, leaves one bool on the device, and
// never makes the host wait.
#include <iostream>
#include <tensorcmp.hpp>

#include "gpu.hpp"

template <class T>
void AllCloseKernel(CUstream stream, const T* x, const T* y, std::int64_t numel, double rtol,
                    double atol, bool equal_nan, bool* out) {
  tensorcmp::enqueue_allclose(
      tensorcmp::TensorView(x, {numel}).on_cuda(0, stream),
      tensorcmp::TensorView(y, {numel}).on_cuda(0, stream),
      tensorcmp::criterion("paddle", {{"rtol", rtol}, {"atol", atol}, {"equal_nan", equal_nan}}),
      out);
}

int main() {
  CUstream stream = gpu::make_stream();
  const float* y = gpu::upload<float>(stream, {10000.0f, 1e-9f});
  const float* near = gpu::upload<float>(stream, {10000.05f, 0.0f});
  const float* far = gpu::upload<float>(stream, {10000.0f, 1e-7f});
  const bool unset[] = {false, true};
  bool* out = gpu::upload(stream, unset, 2);

  AllCloseKernel(stream, near, y, 2, 1e-5, 1e-8, false, out);
  AllCloseKernel(stream, far, y, 2, 1e-5, 1e-8, false, out + 1);

  const bool right = gpu::download(stream, out), wrong = gpu::download(stream, out + 1);
  std::cout << std::boolalpha << "near: " << right << ", far: " << wrong << "\n";
  return right && !wrong ? 0 : 1;
}
