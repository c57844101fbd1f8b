// Any one of the element rules. Each is the twin of its criterion's `close`, and its fields are
// those that the criterion's `on_device` lists, in order.
#pragma once
#include "change.h"
#include "lists.h"
#include "scaling.h"

#define RULE_FIELD(kind, Fields, name) Fields name;

typedef struct {
  u64 kind;
  // Whether the job's tolerances replace its atol, and whether large lines raise it. Only
  // `allclose` has these.
  u32 takes_tolerances, is_scaled;
  Change change;
  union {
    EACH_RULE(RULE_FIELD)
    struct {
      AllcloseRule plain;
      Scaling scaling;
    } scaled;
  } as;
} Rule;

#define RULE_CASE(kind, Fields, name) \
  case kind: return name##_accepts(rule->as.name, a, e);

// `kind` is the rule's own, given apart so that it can be a constant.
FN bool accepts(u64 kind, const Rule* rule, Value a, Value e) {
  switch (kind) {
    EACH_RULE(RULE_CASE)
    default: return false;
  }
}

// The host finds a negative or NaN tolerance by its rejecting two zeros.
FN bool accepts_within(AllcloseRule rule, double atol, Value a, Value e) {
  rule.atol = atol;
  return atol >= 0 && allclose_accepts(rule, a, e);
}
