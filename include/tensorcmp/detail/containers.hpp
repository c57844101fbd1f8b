// What a TensorView can be made of. No release promises to keep anything here.
#ifndef TENSORCMP_DETAIL_CONTAINERS_HPP
#define TENSORCMP_DETAIL_CONTAINERS_HPP

#include <cstdint>
#include <iterator>
#include <type_traits>
#include <utility>
#include <vector>

#include "../error.hpp"

namespace tensorcmp::detail {

template <class T> using DataOf = decltype(std::data(std::declval<T&>()));
template <class T> using HostDataOf = decltype(std::declval<T&>().host_data());

// CUTLASS's HostTensor and TensorView are told by their members, so none of its headers is needed.
template <class T, class = void> inline constexpr bool is_cutlass = false;
template <class T>
inline constexpr bool is_cutlass<
    T, std::void_t<typename T::Layout::TensorCoord, decltype(std::declval<T&>().extent())>> = true;

template <class Range, std::enable_if_t<!is_cutlass<Range>, int> = 0>
using ElementOf = std::remove_cv_t<std::remove_pointer_t<DataOf<const Range>>>;

template <class T, class = void> inline constexpr bool is_host_tensor = false;
template <class T> inline constexpr bool is_host_tensor<T, std::void_t<HostDataOf<T>>> = true;

// What owns its elements hands its own constness on to them, and a span does not.
template <class T, class = void> inline constexpr bool owns_elements = is_host_tensor<T>;
template <class T>
inline constexpr bool owns_elements<T, std::void_t<DataOf<const T>>> =
    !std::is_same_v<DataOf<T>, DataOf<const T>>;

template <class Tensor> const void* cutlass_data(const Tensor& tensor) {
  if constexpr (is_host_tensor<Tensor>) {
    return tensor.host_data();
  } else {
    return tensor.data();
  }
}

// A layout is a function from coordinates to offsets, so its strides are found by asking it.
template <class Tensor> std::vector<std::int64_t> cutlass_strides(const Tensor& tensor) {
  std::vector<std::int64_t> strides;
  for (int axis = 0; axis < Tensor::kRank; axis++) {
    typename Tensor::TensorCoord at = {};
    at[axis] = 1;
    strides.push_back(tensor.offset(at));
    for (; at[axis] < tensor.extent()[axis]; at[axis]++) {
      if (tensor.offset(at) == at[axis] * strides.back()) continue;
      refuse(TENSORCMP_ERROR_INVALID_LAYOUT,
             "this CUTLASS layout has no plain strides; view its data with a layout tag");
    }
  }
  return strides;
}

}  // namespace tensorcmp::detail

#endif
