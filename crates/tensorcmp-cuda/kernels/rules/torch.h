#pragma once
#include "value.h"

typedef struct {
  // As upstream rounds them. They count only if `has_tolerances`.
  double rtol, atol;
  u64 has_tolerances, equal_nan;
  // Beside another integer type, u64 is taken for i64.
  u64 wraps;
  // The type of the error and the bound.
  Format working;
} TorchRule;

// Every operation is carried out in f32 or f64, and then rounded to the working type.
FN double torch_round(TorchRule rule, double x) {
  return is_f64(rule.working) ? x : nearest(rule.working, (float)x);
}

FN Value torch_converted(TorchRule rule, Value x) {
  if (!is_integer(x.type)) return x;
  Format first = is_f64(rule.working) ? rule.working : f32_format();
  x.re = exactly(torch_round(rule, rounded_to(first, x.re)));
  return x;
}

FN Value torch_wrapped(TorchRule rule, Value x) {
  if (!rule.wraps || x.type.kind != UNSIGNED_TYPE || x.type.bits != 64) return x;
  x.type.kind = SIGNED_TYPE;
  return decode(x.type, x.code);
}

FN double torch_modulus(TorchRule rule, bool has_im, double re, double im) {
  re = fabs(torch_round(rule, re));
  return has_im ? torch_round(rule, modulus(re, torch_round(rule, im))) : re;
}

FN bool torch_accepts(TorchRule rule, Value a, Value e) {
  // Upstream compares this type's bytes, so its zeros differ.
  if (a.type.bits == 4) return a.code.low == e.code.low;
  a = torch_wrapped(rule, a);
  e = torch_wrapped(rule, e);
  bool equal_as_integers = equal(a, e);
  a = torch_converted(rule, a);
  e = torch_converted(rule, e);
  if (both_integers(a, e) ? equal_as_integers : equal(a, e)) return true;
  if (rule.equal_nan && both_nan(a, e)) return true;
  if (!rule.has_tolerances) return false;
  bool has_im = either_complex(a, e);
  double error = torch_modulus(rule, has_im, a.re.near - e.re.near, a.im - e.im);
  double relative = torch_modulus(rule, has_im, rule.rtol * e.re.near, rule.rtol * e.im);
  return is_finite(error) && error <= torch_round(rule, rule.atol + relative);
}
