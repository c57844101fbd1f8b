#pragma once
#include "value.h"

typedef struct {
  // Already rounded to f32.
  double tolerance;
} XlaRule;

FN double xla_operand(Type type, Format working, Exact x) {
  double rounded = rounded_to(working, x);
  bool clamps = is_infinite(rounded) && !is_integer(type) && type.bits <= 16;
  return clamps ? copysign(f16_format().largest, rounded) : rounded;
}

FN bool xla_accepts_part(XlaRule rule, Type type, Exact actual, Exact expected) {
  Format working = is_f64(type.format) ? type.format : f32_format();
  double a = xla_operand(type, working, actual), e = xla_operand(type, working, expected);
  if (!is_integer(type) && (a == e || (is_nan(a) && is_nan(e)))) return true;
  double ratio = fabs(nearest(working, a - e)) / nearest(working, fmax(fabs(a), fabs(e)) + 1);
  return (float)ratio <= rule.tolerance;
}

FN bool xla_accepts(XlaRule rule, Value a, Value e) {
  return xla_accepts_part(rule, a.type, a.re, e.re) &&
         (!is_complex(a.type) || xla_accepts_part(rule, a.type, exactly(a.im), exactly(e.im)));
}
