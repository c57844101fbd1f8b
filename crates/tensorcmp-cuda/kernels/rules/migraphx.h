#pragma once
#include "value.h"

typedef struct {
  double rtol, atol;
} MigraphxRule;

FN bool migraphx_accepts(MigraphxRule rule, Value a, Value e) {
  return fabs(a.re.near - e.re.near) < rule.atol + product(rule.rtol, fabs(e.re.near));
}

typedef struct {
  double size, square;
} MigraphxDifference;

FN float migraphx_cut(Type type, float x) {
  return is_bf16(type.format) && !is_nan(x) ? float_of(bits_of_float(x) & 0xffff0000u) : x;
}

// |e - a| and its square, with upstream's arithmetic for each type.
FN MigraphxDifference migraphx_difference(Value a, Value e) {
  MigraphxDifference d;
  if (a.type.kind == UNSIGNED_TYPE && a.type.bits >= 32) {
    u64 wrapped = e.code.low - a.code.low, kept = ~(u64)0 >> (64 - a.type.bits);
    d.size = (double)(wrapped & kept);
    d.square = (double)(wrapped * wrapped & kept);
  } else if (is_integer(a.type) || is_f64(a.type.format)) {
    d.size = error_of(a, e).near;
    d.square = d.size * d.size;
  } else {
    float size = fabs(migraphx_cut(a.type, (float)e.re.near - (float)a.re.near));
    d.size = size;
    d.square = migraphx_cut(a.type, size * size);
  }
  return d;
}

// The format in whose steps upstream's `float_equal` counts.
FN Format migraphx_steps(Type type) { return is_f64(type.format) ? type.format : f32_format(); }

FN bool migraphx_float_equal(Value a, Value e) {
  if (is_integer(a.type)) return equal(a, e);
  return both_finite(a, e) && steps_apart(migraphx_steps(a.type), a.re.near, e.re.near) <= 1;
}

FN bool migraphx_is_zero(Value x) {
  if (is_integer(x.type)) return x.re.near == 0;
  return all_finite(x) && steps_apart(migraphx_steps(x.type), x.re.near, 0) <= 1;
}
