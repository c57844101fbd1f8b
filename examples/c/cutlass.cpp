// In place of cutlass::relatively_equal: one rule, called in a kernel of your own and on the host.
// It links no library of ours.
#include <iostream>
#include <tensorcmp/rules.hpp>

#include "gpu.hpp"

// A type of your own. CUTLASS's need no such line.
struct half_t {
  unsigned short storage;
};
template <> struct tensorcmp::Element<half_t> : tensorcmp::dtype::F16 {};

// The profiler's 0.05 and 1/256.
constexpr half_t epsilon = {0x2a66}, nonzero_floor = {0x1c00};

bool equal_on_device(const std::vector<half_t>& a, const std::vector<half_t>& b) {
  static CUstream stream = gpu::make_stream();
  static CUfunction kernel = gpu::compile(KERNEL, "compare");
  const auto len = static_cast<unsigned>(a.size());
  int* equal = gpu::upload<int>(stream, {1});
  gpu::launch(stream, kernel, len, equal, gpu::upload(stream, a), gpu::upload(stream, b), len,
              epsilon, nonzero_floor);
  return gpu::download(stream, equal) == 1;
}

int main() {
  const half_t one = {0x3c00}, one_point_one = {0x3c66}, one_point_two = {0x3ccd};
  std::vector<half_t> reference(1000, one), computed(1000, one_point_one);
  const bool right = equal_on_device(computed, reference);
  computed.back() = one_point_two;
  const bool wrong = equal_on_device(computed, reference);
  const bool on_host =
      tensorcmp::rules::relatively_equal(one_point_one, one, epsilon, nonzero_floor);

  std::cout << std::boolalpha << "1.1 against 1: " << right << ", and on the host " << on_host
            << "\n1.2 against 1: " << wrong << "\n";
  return right && on_host && !wrong ? 0 : 1;
}
