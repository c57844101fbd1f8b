#pragma once
#include "value.h"

typedef struct {
  double rtol, atol;
  u64 equal_nan;
} AllcloseRule;

FN bool allclose_accepts(AllcloseRule rule, Value a, Value e) {
  if (!both_finite(a, e)) return equal(a, e) || (rule.equal_nan && both_nan(a, e));
  // Scaling first keeps the modulus of a huge complex number from overflowing.
  double relative = is_complex(e.type) ? modulus(rule.rtol * e.re.near, rule.rtol * e.im)
                                       : product(rule.rtol, fabs(e.re.near));
  return !exceeds(error_of(a, e), exactly(fmin(rule.atol + relative, F64_MAX)));
}
