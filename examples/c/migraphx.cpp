// In place of MIGraphX's verify_args: a named output on the host, with strides, and its RMS error.
#include <cmath>
#include <iostream>
#include <tensorcmp.hpp>
#include <vector>

// A result of the program, as migraphx::argument describes one.
struct Argument {
  std::vector<float> data;
  std::vector<std::size_t> lens, strides;

  tensorcmp::TensorView view() const { return tensorcmp::TensorView(data, lens).strides(strides); }
};

struct Tolerance {
  double rms_tol = 0.001, atol = 0.001, rtol = 0.001;
};

bool verify_args(const std::string& name, const Argument& target, const Argument& ref,
                 Tolerance tolerance = {}) {
  const std::string criterion = tensorcmp::criterion(
      "migraphx",
      {{"rms_tol", tolerance.rms_tol}, {"atol", tolerance.atol}, {"rtol", tolerance.rtol}});
  tensorcmp::Options options;
  options.name = name;
  const auto report = tensorcmp::compare(target.view(), ref.view(), criterion, options);
  std::cout << report << "\n";
  if (auto error = report.number("/tensors/0/criteria/0/figures/rms_error")) {
    std::cout << "RMS error: " << *error << "\n\n";
  }
  return report.passed();
}

int main() {
  const std::size_t rows = 16, columns = 24;
  Argument ref = {std::vector<float>(rows * columns), {rows, columns}, {columns, 1}};
  Argument target = {ref.data, ref.lens, {1, rows}};
  for (std::size_t k = 0; k < ref.data.size(); k++) {
    ref.data[k] = std::sin(static_cast<float>(k));
    target.data[k % columns * rows + k / columns] = ref.data[k] * 1.0001f;
  }
  const bool right = verify_args("gemm", target, ref);

  for (float& x : target.data) x *= 0.5f;
  const bool wrong = verify_args("gemm", target, ref);
  return right && !wrong ? 0 : 1;
}
