// tensorcmp::TensorView, which describes your memory. tensorcmp.hpp includes this.
#ifndef TENSORCMP_VIEW_HPP
#define TENSORCMP_VIEW_HPP

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <iterator>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "../tensorcmp.h"
#include "detail/containers.hpp"
#include "dtype.hpp"
#include "error.hpp"

namespace tensorcmp {
namespace detail {

// A shape or strides, from a braced list or a container of any integers.
struct Dims {
  template <class... Ints, std::enable_if_t<(std::is_integral_v<Ints> && ...), int> = 0>
  Dims(Ints... ints) : values{static_cast<std::int64_t>(ints)...} {}

  // Text is a type's name in the wrong place.
  template <class Range, class Int = ElementOf<Range>,
            std::enable_if_t<std::is_integral_v<Int> && !std::is_same_v<Int, char>, int> = 0>
  Dims(const Range& ints) : values(std::begin(ints), std::end(ints)) {}

  std::vector<std::int64_t> values;
};

// The first number in a type's name is its bits.
inline bool is_sub_byte(const std::string& dtype) {
  const std::size_t first = dtype.find_first_of("0123456789");
  return first != std::string::npos && std::strtol(&dtype[first], nullptr, 10) < 8;
}

}  // namespace detail

// It borrows the elements, as a string_view does. See tensorcmp_tensor for the meaning of each
// part; they are checked when the view is compared.
class TensorView {
 public:
  // A vector, array or span, as one dimension.
  template <class Range, class = detail::ElementOf<Range>>
  TensorView(const Range& elements) : TensorView(elements, {std::size(elements)}) {}

  // The same in a shape, which is checked against its size.
  template <class Range, class T = detail::ElementOf<Range>>
  TensorView(const Range& elements, detail::Dims shape)
      : TensorView(elements, detail::Checked<T>::name, std::move(shape)) {
    fields_.bytes = container_bytes_;
  }

  // Its bytes as the type with this name, checked likewise.
  template <class Range, class T = detail::ElementOf<Range>>
  TensorView(const Range& elements, std::string dtype, detail::Dims shape)
      : TensorView(std::size(elements) == 0 ? nullptr : std::data(elements), std::move(dtype),
                   std::move(shape)) {
    static_assert(std::is_trivially_destructible_v<T> && !std::is_pointer_v<T>,
                  "a container must hold the elements themselves");
    container_bytes_ = std::size(elements) * sizeof(T);
  }

  // CUTLASS's TensorView, or the host's side of its HostTensor.
  template <class Tensor, std::enable_if_t<detail::is_cutlass<Tensor>, int> = 0,
            class T = std::remove_cv_t<typename Tensor::Element>>
  TensorView(const Tensor& tensor) : strides_(detail::cutlass_strides(tensor)) {
    for (int axis = 0; axis < Tensor::kRank; axis++) shape_.push_back(tensor.extent()[axis]);
    // CUTLASS gives a bool one bit.
    dtype_ = std::is_same_v<T, bool> ? dtype::U1::name : detail::Checked<T>::name;
    fields_.packed = detail::is_sub_byte(*dtype_);
    fields_.data = detail::cutlass_data(tensor);
  }

  // The view would outlive the elements of a temporary. Name it, or pass it straight to compare().
  template <class Owner, std::enable_if_t<detail::owns_elements<Owner>, int> = 0>
  TensorView(const Owner&&) = delete;
  template <class Owner, std::enable_if_t<detail::owns_elements<Owner>, int> = 0>
  TensorView(const Owner&&, detail::Dims) = delete;
  template <class Owner, std::enable_if_t<detail::owns_elements<Owner>, int> = 0>
  TensorView(const Owner&&, std::string, detail::Dims) = delete;

  // A pointer, to host or device memory. A scalar needs bytes() too, so that a shape which was
  // never filled in is an error.
  template <class Pointer, std::enable_if_t<std::is_pointer_v<Pointer>, int> = 0,
            class T = std::remove_cv_t<std::remove_pointer_t<Pointer>>>
  TensorView(const Pointer& data, detail::Dims shape)
      : TensorView(data, detail::Checked<T>::name, std::move(shape)) {}

  // A pointer to elements of the type with this name.
  TensorView(const void* data, std::string dtype, detail::Dims shape)
      : dtype_(std::move(dtype)), shape_(std::move(shape.values)) {
    fields_.data = data;
  }

  // It borrows the DLTensor too.
  template <class DLTensor, class = decltype(std::declval<DLTensor>().byte_offset)>
  static TensorView from_dlpack(const DLTensor& tensor, void* stream = nullptr) {
    TensorView view;
    view.fields_.dlpack = &tensor;
    view.fields_.stream = stream;
    return view;
  }

  // Each of these gives a changed copy.

  [[nodiscard]] TensorView strides(detail::Dims strides) const {
    if (strides.values.size() != shape_.size()) {
      detail::refuse(TENSORCMP_ERROR_INVALID_LAYOUT, "there must be one stride for each dimension");
    }
    return with([&](TensorView& view) { view.strides_ = std::move(strides.values); });
  }

  [[nodiscard]] TensorView layout(std::string tag) const {
    return with([&](TensorView& view) { view.layout_ = std::move(tag); });
  }

  [[nodiscard]] TensorView bytes(std::size_t bytes) const {
    return with([&](TensorView& view) { view.fields_.bytes = bytes; });
  }

  [[nodiscard]] TensorView packed(bool packed = true) const {
    return with([&](TensorView& view) { view.fields_.packed = packed; });
  }

  [[nodiscard]] TensorView on_cuda(int device, void* stream = nullptr) const {
    return on_gpu(TENSORCMP_DEVICE_CUDA, device, stream);
  }

  [[nodiscard]] TensorView on_rocm(int device, void* stream = nullptr) const {
    return on_gpu(TENSORCMP_DEVICE_ROCM, device, stream);
  }

  // The elements are codes, and each block of this shape has one of the scales. With {} for the
  // shape, which a DLTensor needs, the scales cut the codes evenly.
  [[nodiscard]] TensorView scales(const TensorView& scales, detail::Dims block) const;

  [[nodiscard]] TensorView zero_points(const TensorView& zero_points) const;

  [[nodiscard]] TensorView global_scale(double factor) const {
    // The C interface would take that for no factor at all.
    if (factor == 0) detail::refuse(TENSORCMP_ERROR_USAGE, "the global scale is 0");
    return with([&](TensorView& view) { view.fields_.global_scale = factor; });
  }

  [[nodiscard]] TensorView swizzled(bool swizzled = true) const {
    return with([&](TensorView& view) { view.fields_.swizzled = swizzled; });
  }

  // For the C functions. It points into this view.
  tensorcmp_tensor c_tensor() const& {
    tensorcmp_tensor tensor = fields_;
    tensor.struct_size = sizeof tensor;
    // A size would also vouch that sub-byte elements have a byte each, which only the caller knows.
    if (tensor.bytes == 0 && dtype_ && (tensor.packed || !detail::is_sub_byte(*dtype_))) {
      tensor.bytes = container_bytes_;
    }
    tensor.dtype = dtype_ ? dtype_->c_str() : nullptr;
    tensor.rank = static_cast<std::int64_t>(shape_.size());
    tensor.shape = shape_.empty() ? nullptr : shape_.data();
    tensor.layout = layout_ ? layout_->c_str() : nullptr;
    tensor.strides = strides_.empty() ? nullptr : strides_.data();
    tensor.block = block_.empty() ? nullptr : block_.data();
    return tensor;
  }
  tensorcmp_tensor c_tensor() const&& = delete;

 private:
  struct Part;

  TensorView() = default;

  template <class Change> TensorView with(Change change) const {
    TensorView view = *this;
    change(view);
    return view;
  }

  TensorView on_gpu(int device_type, int device, void* stream) const {
    return with([&](TensorView& view) {
      view.fields_.device_type = device_type;
      view.fields_.device_id = device;
      view.fields_.stream = stream;
    });
  }

  tensorcmp_tensor fields_ = {};
  std::size_t container_bytes_ = 0;
  std::optional<std::string> dtype_, layout_;
  std::vector<std::int64_t> shape_, strides_, block_;
  std::shared_ptr<const Part> scales_, zero_points_;
};

// A view that stays in one place, so that copies of its owner can all point to it.
struct TensorView::Part {
  explicit Part(const TensorView& own) : view(own), tensor(view.c_tensor()) {}

  TensorView view;
  tensorcmp_tensor tensor;
};

inline TensorView TensorView::scales(const TensorView& scales, detail::Dims block) const {
  if (block.values.size() != shape_.size() && !block.values.empty()) {
    detail::refuse(TENSORCMP_ERROR_INVALID_LAYOUT, "a block has one extent for each dimension");
  }
  return with([&](TensorView& view) {
    view.scales_ = std::make_shared<const Part>(scales);
    view.fields_.scales = &view.scales_->tensor;
    view.block_ = std::move(block.values);
  });
}

inline TensorView TensorView::zero_points(const TensorView& zero_points) const {
  return with([&](TensorView& view) {
    view.zero_points_ = std::make_shared<const Part>(zero_points);
    view.fields_.zero_points = &view.zero_points_->tensor;
  });
}

// A tensor that a function uses only until it returns: whatever makes a TensorView, or a temporary.
struct TensorArgument {
  template <class T, class = std::enable_if_t<std::is_convertible_v<const T&, TensorView>>>
  TensorArgument(const T& tensor) : view(tensor) {}

  template <class T>
  TensorArgument(const T& data, detail::Dims shape) : view(data, std::move(shape)) {}

  template <class T>
  TensorArgument(const T& data, std::string dtype, detail::Dims shape)
      : view(data, std::move(dtype), std::move(shape)) {}

  TensorView view;
};

}  // namespace tensorcmp

#endif
