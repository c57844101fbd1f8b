#pragma once
#include "value.h"

typedef struct {
  double rtol, atol;
  u64 equal_nan;
} PaddleRule;

FN double paddle_round(Type type, double x) {
  return is_integer(type) || is_f64(type.format) ? x : (float)x;
}

FN bool paddle_accepts(PaddleRule rule, Value actual, Value expected) {
  double a = actual.re.near, e = expected.re.near;
  if (is_nan(a) || is_nan(e)) return rule.equal_nan && is_nan(a) && is_nan(e);
  double error = fabs(paddle_round(actual.type, a - e));
  double bound = paddle_round(actual.type, rule.atol + product(rule.rtol, fabs(e)));
  return a == e || error <= bound || fabs(paddle_round(actual.type, error - bound)) <= 1e-15;
}
