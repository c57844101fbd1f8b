#pragma once
#include "value.h"

typedef struct {
  u64 equal_nan, bits;
} ExactRule;

FN bool exact_accepts(ExactRule rule, Value a, Value e) {
  bool same = rule.bits ? a.code.low == e.code.low && a.code.high == e.code.high : equal(a, e);
  return same || (rule.equal_nan && both_nan(a, e));
}
