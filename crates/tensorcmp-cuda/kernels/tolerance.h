// The error that a rule allows, but for its quirks. The twin of `Tolerance` in `backend/rule.rs`.
#pragma once
#include "lists.h"

// max(atol + rtol magnitude, least), unless it is not set.
typedef struct {
  u32 is_set, magnitude;
  double rtol, atol, least;
} Tolerance;

// The pairs with LIFT |a - e| <= atol + rtol |e| in f32. LIFT takes errors clear of subnormals.
typedef struct {
  float rtol, atol;
} Screen;

FN double allowed_error(Tolerance tolerance, Value a, Value e) {
  double size = magnitude(e);
  if (tolerance.magnitude == MAGNITUDE_LARGER) size = fmax(size, magnitude(a));
  if (tolerance.magnitude == MAGNITUDE_SUM) size += magnitude(a);
  return fmax(tolerance.atol + tolerance.rtol * fmin(size, F64_MAX), tolerance.least);
}

FN double share_used(Tolerance tolerance, Value a, Value e) {
  if (!both_finite(a, e) || equal(a, e)) return 0;
  return error_of(a, e).near / allowed_error(tolerance, a, e);
}
