// In place of XLA's BufferComparator: two device buffers of one shape, on the autotuner's stream.
// Like much of XLA it is built without exceptions, so it takes errors from the C functions.
#include <iostream>
#include <optional>
#include <tensorcmp.hpp>

#include "gpu.hpp"

struct DeviceMemory {
  const void* opaque;
  std::size_t size;
};

struct BufferComparator {
  std::string dtype;
  std::vector<std::int64_t> dimensions;
  double tolerance = 0.1;

  // Nothing, if they could not be compared.
  std::optional<bool> CompareEqual(CUstream stream, DeviceMemory current,
                                   DeviceMemory expected) const {
    auto view = [&](DeviceMemory memory) {
      return tensorcmp::TensorView(memory.opaque, dtype, dimensions)
          .bytes(memory.size)
          .on_cuda(0, stream);
    };
    const tensorcmp::TensorView views[] = {view(current), view(expected)};
    const tensorcmp_tensor a = views[0].c_tensor(), e = views[1].c_tensor();
    const std::string criterion = tensorcmp::criterion("xla", {{"tolerance", tolerance}});

    if (tensorcmp_allclose(&a, &e, criterion.c_str(), nullptr)) return true;
    if (tensorcmp_last_error() != TENSORCMP_ERROR_NONE) {
      std::cout << tensorcmp_last_error_message() << "\n";
      return std::nullopt;
    }
    std::cout << tensorcmp::compare(views[0], views[1], criterion) << "\n\n";
    return false;
  }
};

int main() {
  CUstream stream = gpu::make_stream();
  auto upload = [&](const std::vector<std::uint16_t>& codes) {
    return DeviceMemory{gpu::upload(stream, codes), 2 * codes.size()};
  };
  // The bf16 values from 1 up, and then each one step higher.
  std::vector<std::uint16_t> codes;
  for (std::uint16_t code = 0x3f80; code < 0x4080; code++) codes.push_back(code);
  const DeviceMemory reference = upload(codes);
  for (std::uint16_t& code : codes) code++;

  const BufferComparator comparator = {"bf16", {8, 32}};
  const auto right = comparator.CompareEqual(stream, upload(codes), reference);
  codes[100] = 0;
  const auto wrong = comparator.CompareEqual(stream, upload(codes), reference);
  codes.pop_back();
  const auto too_short = comparator.CompareEqual(stream, upload(codes), reference);
  return right == true && wrong == false && !too_short ? 0 : 1;
}
