#pragma once
#include "value.h"

typedef struct {
  u64 most_steps, equal_nan;
} UlpRule;

FN bool ulp_accepts_part(UlpRule rule, Type type, Exact a, Exact e) {
  if (is_finite(a.near) && is_finite(e.near)) {
    return !exceeds(steps_between(type, a, e), exact_count(rule.most_steps));
  }
  return !is_integer(type) && a.near == rounded_to(type.format, e);
}

FN bool ulp_accepts(UlpRule rule, Value a, Value e) {
  if (has_nan(a) || has_nan(e)) return rule.equal_nan && both_nan(a, e);
  return ulp_accepts_part(rule, a.type, a.re, e.re) &&
         (!either_complex(a, e) || ulp_accepts_part(rule, a.type, exactly(a.im), exactly(e.im)));
}
