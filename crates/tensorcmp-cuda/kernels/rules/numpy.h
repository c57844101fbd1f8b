#pragma once
#include "value.h"

typedef struct {
  // Already rounded into `for_bound`.
  double rtol, atol;
  u64 equal_nan;
  Format for_error, for_bound;
} NumpyRule;

LONG_FN double numpy_round(Format format, double x) {
  if (is_f64(format) || is_f32(format) || is_f16(format)) return nearest(format, x);
  // ml_dtypes converts by way of f32.
  double single = (float)x;
  return single <= 0 && !has_zero(format) ? NOT_A_NUMBER : stored_as(format, single);
}

FN double numpy_modulus(Format format, double re, double im) {
  return im == 0 ? fabs(re) : numpy_round(format, modulus(re, im));
}

FN bool numpy_accepts(NumpyRule rule, Value a, Value e) {
  double re = numpy_round(rule.for_error, a.re.near - e.re.near);
  double im = either_complex(a, e) ? numpy_round(rule.for_error, a.im - e.im) : 0;
  double error = numpy_modulus(rule.for_error, re, im);
  double size = numpy_modulus(rule.for_bound, e.re.near, e.im);
  double relative = numpy_round(rule.for_bound, product(rule.rtol, size));
  double bound = numpy_round(rule.for_bound, rule.atol + relative);
  return (a.re.near == e.re.near && a.im == e.im) || (error <= bound && all_finite(e)) ||
         (rule.equal_nan && both_nan(a, e));
}
