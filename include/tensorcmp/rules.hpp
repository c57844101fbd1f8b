// The element rules, for your own CUDA kernels and host code. They need C++17, and no library.
//
//   tensorcmp::rules::Xla{0.05}(actual[i], expected[i])
//   tensorcmp::rules::relatively_equal(a, b, epsilon, nonzero_floor)
//
// Each struct has the parameters and defaults of its criterion, and gives that criterion's verdict
// on one pair. Types that the criterion refuses do not compile, and `supports` says which those
// are. With parameters that it refuses, no pair is close.
//
// Contraction into FMA changes no verdict. Flushing subnormals and approximate division, as under
// nvcc's --use_fast_math, do.
#ifndef TENSORCMP_RULES_HPP
#define TENSORCMP_RULES_HPP

#include "detail/binding.hpp"

namespace tensorcmp::rules {

struct Allclose {
  double rtol = 0, atol = 0;
  bool equal_nan = false;

  template <class A, class E> static constexpr bool supports = true;

  template <class A, class E>
  [[nodiscard]] TENSORCMP_HOST_DEVICE bool operator()(const A& actual, const E& expected) const {
    return detail::is_tolerance(rtol) && detail::is_tolerance(atol) &&
           detail::allclose_accepts({rtol, atol, equal_nan}, detail::value_of(actual),
                                    detail::value_of(expected));
  }
};

struct Exact {
  bool equal_nan = false, bits = false;

  template <class A, class E> static constexpr bool supports = true;

  template <class A, class E>
  [[nodiscard]] TENSORCMP_HOST_DEVICE bool operator()(const A& actual, const E& expected) const {
    return (!bits || detail::is_one_of<A, typename Element<E>::DType>)&&detail::exact_accepts(
        {equal_nan, bits}, detail::value_of(actual), detail::value_of(expected));
  }
};

struct Ulp {
  unsigned long long max = 0;
  bool equal_nan = false;

  template <class A, class E> static constexpr bool supports = true;

  template <class A, class E>
  [[nodiscard]] TENSORCMP_HOST_DEVICE bool operator()(const A& actual, const E& expected) const {
    return detail::ulp_accepts({max, equal_nan}, detail::value_of(actual),
                               detail::value_of(expected));
  }
};

struct Xla {
  double tolerance = 0.1;

  template <class T>
  static constexpr bool supports = !detail::is_one_of<T, dtype::Tf32, dtype::F8UE4M3>;

  template <class T>
  [[nodiscard]] TENSORCMP_HOST_DEVICE bool operator()(const T& actual, const T& expected) const {
    static_assert(supports<T>, "XLA has no verdict on this type");
    // Upstream asks whether the ratio exceeds the tolerance, and nothing exceeds NaN.
    double bound =
        detail::nearest(detail::f32_format(), detail::is_nan(tolerance) ? 1e300 : tolerance);
    return detail::xla_accepts({bound}, detail::value_of(actual), detail::value_of(expected));
  }
};

// Point by point. The norms and the share of zeros need a whole tensor.
struct Onednn {
  double threshold = 0;
  bool op_output_has_nans = false, has_eltwise_post_op = false, has_prim_ref = false;
  bool has_exp_post_op = false, has_nonnegative_post_op = false, has_comparison_post_op = false;
  bool has_dst_scale = false, allow_i32_saturation = true, allow_reduced_fpmath = false;
  bool flush_subnormals = false;

  template <class A, class E = A>
  static constexpr bool supports = detail::onednn_supports<A>&& detail::onednn_supports<E>;

  template <class A, class E>
  [[nodiscard]] TENSORCMP_HOST_DEVICE bool operator()(const A& actual, const E& expected) const {
    static_assert(supports<A, E>, "oneDNN has no verdict on these types");
    detail::Type type = detail::type_of<A>();
    bool eltwise = has_eltwise_post_op || has_exp_post_op || has_nonnegative_post_op;
    float fpmath_epsilon = detail::is_one_of<A, dtype::F32> ? 0x1p-7f : 0;
    detail::OnednnRule rule = {};
    rule.threshold = detail::nearest(detail::f32_format(), threshold);
    rule.allowed_diff =
        ::fmax(detail::onednn_allowance(type, eltwise, 2e-5f),
               detail::onednn_allowance(type, allow_reduced_fpmath, fpmath_epsilon));
    rule.allowed_rel = ::fmax(detail::onednn_allowance(type, has_exp_post_op, 5e-6f),
                              detail::onednn_allowance(type, has_dst_scale, 1e-5f));
    rule.allowed_rel_if_large = detail::onednn_allowance(type, eltwise, 5e-6f);
    rule.flushes = flush_subnormals;
    rule.allows_saturation = allow_i32_saturation && detail::is_one_of<A, dtype::I32>;
    rule.nans_ok = op_output_has_nans || has_exp_post_op ||
                   detail::is_one_of<A, dtype::F16, dtype::F8E5M2, dtype::F8E4M3Fn>;
    rule.accepts_everything = has_comparison_post_op && rule.nans_ok;
    rule.allows_off_by_one = has_prim_ref && eltwise;
    return detail::onednn_accepts(rule, detail::value_of(actual), detail::value_of(expected));
  }
};

struct Cutlass {
  double epsilon = 0.05, nonzero_floor = 1.0 / 256;

  template <class T>
  static constexpr bool supports =
      !detail::is_one_of<T, dtype::F8E4M3, dtype::F8E3M4, dtype::F8E4M3Fnuz, dtype::F8E4M3B11Fnuz,
                         dtype::F8E5M2Fnuz>;

  template <class T>
  [[nodiscard]] TENSORCMP_HOST_DEVICE bool operator()(const T& actual, const T& expected) const {
    static_assert(supports<T>, "CUTLASS has no verdict on this type");
    return detail::cutlass_accepts(
        detail::cutlass_rule(detail::type_of<T>(), epsilon, nonzero_floor),
        detail::value_of(actual), detail::value_of(expected));
  }
};

// With the signature of cutlass::relatively_equal, whose parameters have the elements' own type.
template <class T>
[[nodiscard]] TENSORCMP_HOST_DEVICE bool relatively_equal(const T& a, const T& b, const T& epsilon,
                                                          const T& nonzero_floor) {
  static_assert(Cutlass::supports<T>, "CUTLASS has no verdict on this type");
  return detail::cutlass_accepts(
      detail::cutlass_rule(detail::value_of(epsilon), detail::value_of(nonzero_floor)),
      detail::value_of(a), detail::value_of(b));
}

struct Paddle {
  double rtol = 1e-5, atol = 1e-8;
  bool equal_nan = false;

  template <class T>
  static constexpr bool supports =
      detail::is_one_of<T, dtype::F64, dtype::F32, dtype::F16, dtype::Bool, dtype::I32, dtype::I64>;

  template <class T>
  [[nodiscard]] TENSORCMP_HOST_DEVICE bool operator()(const T& actual, const T& expected) const {
    static_assert(supports<T>, "Paddle has no verdict on this type");
    return detail::paddle_accepts({rtol, atol, equal_nan}, detail::value_of(actual),
                                  detail::value_of(expected));
  }
};

// Only the `allclose` part of the criterion. Its RMS error needs a whole tensor.
struct MigraphxAllclose {
  double rtol = 0.001, atol = 0.001;

  template <class T>
  static constexpr bool supports =
      (detail::is_integer_type<T> && detail::width_of<T> >= 8) ||
      detail::is_one_of<T, dtype::F64, dtype::F32, dtype::F16, dtype::Bf16, dtype::F8E4M3Fn,
                        dtype::F8E4M3Fnuz, dtype::F8E5M2, dtype::F8E5M2Fnuz>;

  template <class T>
  [[nodiscard]] TENSORCMP_HOST_DEVICE bool operator()(const T& actual, const T& expected) const {
    static_assert(supports<T>, "MIGraphX has no verdict on this type");
    return detail::migraphx_accepts({rtol, atol}, detail::value_of(actual),
                                    detail::value_of(expected));
  }
};

struct Numpy {
  double rtol = 1e-5, atol = 1e-8;
  bool equal_nan = false;

  template <class T>
  static constexpr bool supports = !detail::is_one_of<T, dtype::Tf32, dtype::F8UE4M3>;

  template <class T>
  [[nodiscard]] TENSORCMP_HOST_DEVICE bool operator()(const T& actual, const T& expected) const {
    static_assert(supports<T>, "NumPy has no verdict on this type");
    detail::Format format =
        (detail::is_integer_type<T> ? detail::type_of<double>() : detail::type_of<T>()).format;
    detail::NumpyRule rule = {detail::numpy_round(format, rtol), detail::numpy_round(format, atol),
                              equal_nan, format, format};
    return detail::numpy_accepts(rule, detail::value_of(actual), detail::value_of(expected));
  }
};

// The tolerances must be given.
struct Torch {
  double rtol, atol;
  bool equal_nan;

  TENSORCMP_HOST_DEVICE constexpr Torch(double relative, double absolute, bool nans_match = false)
      : rtol(relative), atol(absolute), equal_nan(nans_match) {}

  template <class T>
  static constexpr bool supports = detail::is_one_of<T, dtype::F4E2M1> ||
                                   (detail::width_of<T> >= 8 &&
                                    !detail::is_one_of<T, dtype::Tf32, dtype::F8E4M3, dtype::F8E3M4,
                                                       dtype::F8E4M3B11Fnuz, dtype::F8UE4M3>);

  template <class T>
  [[nodiscard]] TENSORCMP_HOST_DEVICE bool operator()(const T& actual, const T& expected) const {
    static_assert(supports<T>, "torch has no verdict on this type");
    bool has_tolerances = rtol != 0 || atol != 0;
    if (!(rtol >= 0 && atol >= 0) || (detail::is_narrow_float<T> && has_tolerances)) return false;
    detail::Format working =
        detail::is_integer_type<T> ? detail::f32_format() : detail::type_of<T>().format;
    double relative = detail::is_f64(working) ? rtol : detail::nearest(detail::f32_format(), rtol);
    detail::TorchRule rule = {
        relative, detail::nearest(working, atol), has_tolerances, equal_nan, false, working};
    return detail::torch_accepts(rule, detail::value_of(actual), detail::value_of(expected));
  }
};

}  // namespace tensorcmp::rules

#endif
