// From C++ types and values to those of the kernels. No release promises to keep anything here.
#ifndef TENSORCMP_DETAIL_BINDING_HPP
#define TENSORCMP_DETAIL_BINDING_HPP

#include "../dtype.hpp"
#include "kernels.hpp"

namespace tensorcmp::rules::detail {

template <class X, class Y> inline constexpr bool is_same = false;
template <class X> inline constexpr bool is_same<X, X> = true;

template <class T, class... DTypes>
inline constexpr bool is_one_of = (is_same<typename Element<T>::DType, DTypes> || ...);

template <class T> inline constexpr int width_of = Element<T>::Encoding::bits;
template <class T> inline constexpr bool is_integer_type = Element<T>::Encoding::exponent_bits == 0;
template <class T> inline constexpr bool is_narrow_float = !is_integer_type<T> && width_of<T> <= 8;

template <class T>
inline constexpr bool onednn_supports =
    is_one_of<T, dtype::F64, dtype::F32, dtype::F16, dtype::Bf16, dtype::F8E5M2, dtype::F8E4M3Fn,
              dtype::I8, dtype::U8, dtype::I32>;

template <class T> TENSORCMP_HOST_DEVICE Type type_of() {
  using Own = typename tensorcmp::detail::Checked<T>::Encoding;
  Format format = {Own::exponent_bits, Own::mantissa_bits, static_cast<u8>(Own::specials),
                   Own::has_sign,      Own::bias,          0};
  if constexpr (Own::mantissa_bits == 52) {
    format.largest = double_of(largest_code(format));
  } else if constexpr (Own::exponent_bits > 0) {
    format.largest = narrow_value(format, static_cast<u32>(largest_code(format)));
  }
  return {format, static_cast<i32>(Own::kind), Own::bits};
}

template <class T> TENSORCMP_HOST_DEVICE Value value_of(const T& element) {
  return decode(type_of<T>(), with_bits_of<Code>(element));
}

TENSORCMP_HOST_DEVICE inline bool is_tolerance(double x) { return x >= 0 && is_finite(x); }

// A parameter as CUTLASS converts it to a float type.
TENSORCMP_HOST_DEVICE inline double cutlass_stored(Type type, double parameter) {
  if (type.bits > 8) return cutlass_round(type, parameter);
  Format format = type.format;
  double single = nearest(f32_format(), format.is_signed ? parameter : fabs(parameter));
  double rounded = nearest(format, single);
  if (!has_zero(format)) {
    // This type rounds up, and makes NaN of an infinity.
    rounded = is_infinite(single) ? single - single : rounded < single ? 2 * rounded : rounded;
  }
  return fabs(rounded) > format.largest ? copysign(format.largest, rounded) : rounded;
}

TENSORCMP_HOST_DEVICE inline CutlassRule cutlass_rule(Type type, double epsilon, double floor) {
  if (is_integer(type)) return {};
  double e = cutlass_stored(type, epsilon), f = cutlass_stored(type, floor);
  return {e, f, cutlass_round(type, e * f)};
}

TENSORCMP_HOST_DEVICE inline CutlassRule cutlass_rule(Value e, Value f) {
  Type type = e.type;
  if (!is_complex(type)) return cutlass_rule(type, e.re.near, f.re.near);
  auto times = [&](double x, double y) { return cutlass_round(type, product(x, y)); };
  double re = cutlass_round(type, times(e.re.near, f.re.near) - times(e.im, f.im));
  double im = cutlass_round(type, times(e.re.near, f.im) + times(e.im, f.re.near));
  return {cutlass_round(type, magnitude(e)), cutlass_round(type, magnitude(f)),
          cutlass_round(type, modulus(re, im))};
}

// What one of benchdnn's flags allows: at least the type's epsilon, and nothing if it is off.
TENSORCMP_HOST_DEVICE inline double onednn_allowance(Type type, bool flag, float at_least) {
  double epsilon = is_integer(type) ? 0 : pow2(-clamped(type.format.mantissa_bits, 0, 23));
  return flag ? fmax(epsilon, static_cast<double>(at_least)) : -1;
}

}  // namespace tensorcmp::rules::detail

#endif
