// A pair as the change from the values before an update. The twin of `scan/change.rs`.
#pragma once
#include "value.h"

// Storing the result can move it by `relative` times its binade, or by `least`.
typedef struct {
  u64 is_set;
  double relative, least;
} Change;

typedef struct {
  Value a, e;
} Values;

FN Value f64_value(double x) {
  Type type = {{11, 52, IEEE, 1, 1023, F64_MAX}, REAL_TYPE, 64};
  Code code = {bits_of_double(x), 0};
  return decode(type, code);
}

// Expected's change, and that plus the part of the error which storing cannot explain.
FN Values changed(Change change, Values stored, Value before) {
  double a = stored.a.re.near, e = stored.e.re.near;
  if (both_finite(stored.a, stored.e)) {
    double binade = double_of(bits_of_double(fmax(fabs(a), fabs(e))) & bits_of_double(INF));
    double error = difference(stored.a, stored.e).near;
    double excess = fmax(fabs(error) - fmax(change.relative * binade, change.least), 0.0);
    if (all_finite(before)) e = fmin(fmax(difference(stored.e, before).near, -F64_MAX), F64_MAX);
    a = e + copysign(excess, error);
    // An excess that is lost in a large change must still count as a difference.
    if (excess > 0 && a == e) a = double_of(bits_of_double(e) ^ 1);
  }
  Values values = {f64_value(a), f64_value(e)};
  return values;
}
