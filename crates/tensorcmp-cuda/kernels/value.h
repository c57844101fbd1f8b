// One element's value, exact whatever its type. The twin of `dtype/value.rs`.
#pragma once
#include "format.h"

enum { REAL_TYPE, COMPLEX_TYPE, SIGNED_TYPE, UNSIGNED_TYPE, BOOL_TYPE };

typedef struct {
  // Of a float, or of each part of a complex number.
  Format format;
  i32 kind, bits;
} Type;

// `near + rest`, where `near` is the nearest double. It holds any integer of up to 100 bits.
typedef struct {
  double near, rest;
} Exact;

// An element's bits, lowest first.
typedef struct {
  u64 low, high;
} Code;

typedef struct {
  Type type;
  Code code;
  Exact re;
  double im;
} Value;

FN bool is_integer(Type type) { return type.kind >= SIGNED_TYPE; }
FN bool is_complex(Type type) { return type.kind == COMPLEX_TYPE; }
FN bool fits_f32(Type type) { return type.bits <= 16 || (type.bits == 32 && !is_integer(type)); }
FN u32 size_of(Type type) { return (u32)(type.bits + 7) / 8; }

FN Exact exactly(double x) {
  Exact exact = {x, 0};
  return exact;
}

// Knuth's two-sum.
FN Exact exact_sum(double x, double y) {
  double sum = x + y, share = sum - x;
  Exact exact = {sum, (x - (sum - share)) + (y - share)};
  return exact;
}

FN Exact exact_count(u64 x) { return exact_sum((double)(x >> 32) * 0x1p32, (double)(u32)x); }

FN bool exceeds(Exact x, Exact y) {
  return x.near > y.near || (x.near == y.near && x.rest > y.rest);
}
FN Exact larger(Exact x, Exact y) { return exceeds(y, x) ? y : x; }

FN Exact integer_difference(Exact x, Exact y) {
  Exact rough = exact_sum(x.near, -y.near);
  return exact_sum(rough.near, rough.rest + (x.rest - y.rest));
}

FN Exact absolute(Exact x) {
  Exact magnitude = {fabs(x.near), x.near < 0 ? -x.rest : x.rest};
  return magnitude;
}

// Rounded once, to nearest-even.
FN double rounded_to(Format format, Exact x) {
  u64 bits = bits_of_double(x.near);
  // The odd neighbour is never a tie of a narrower format, so the second rounding is right.
  if (x.rest != 0 && !is_f64(format) && bits % 2 == 0) {
    bits = (x.rest > 0) == (x.near > 0) ? bits + 1 : bits - 1;
  }
  return nearest(format, double_of(bits));
}

FN Value decode(Type type, Code code) {
  Value value = {type, code, {0, 0}, 0};
  u32 unused = type.bits < 64 ? 64 - type.bits : 0;
  u64 own = code.low << unused >> unused;
  value.code.low = own;
  if (type.kind == BOOL_TYPE) {
    value.re.near = own != 0 ? 1 : 0;
  } else if (type.kind == UNSIGNED_TYPE) {
    value.re = type.bits == 64 ? exact_count(own) : exactly((u32)own);
  } else if (type.kind == SIGNED_TYPE) {
    i64 x = (i64)(own << unused) >> unused;
    value.re = type.bits == 64 ? exact_sum((double)(x >> 32) * 0x1p32, (u32)x) : exactly((i32)x);
  } else if (is_f64(type.format)) {
    value.re.near = double_of(own);
    if (is_complex(type)) value.im = double_of(code.high);
  } else if (type.bits >= 32) {
    value.re.near = float_of(is_tf32(type.format) ? (u32)own & ~0x1fffu : (u32)own);
    if (is_complex(type)) value.im = float_of((u32)(own >> 32));
  } else {
    value.re.near = narrow_value(type.format, (u32)own);
  }
  return value;
}

FN bool has_nan(Value x) { return is_nan(x.re.near) || is_nan(x.im); }
FN bool all_finite(Value x) { return is_finite(x.re.near) && is_finite(x.im); }
FN bool both_nan(Value a, Value e) { return has_nan(a) && has_nan(e); }
FN bool both_finite(Value a, Value e) { return all_finite(a) && all_finite(e); }
FN bool both_integers(Value a, Value e) { return is_integer(a.type) && is_integer(e.type); }
FN bool either_complex(Value a, Value e) { return is_complex(a.type) || is_complex(e.type); }

// Equality of the numbers themselves, across types: 2^53 + 1 is not the float 2^53.
FN bool equal(Value a, Value e) {
  return a.re.near == e.re.near && a.re.rest == e.re.rest && a.im == e.im;
}

FN double magnitude(Value x) {
  return is_complex(x.type) ? modulus(x.re.near, x.im) : fabs(x.re.near);
}

// Of the real parts. No digit of an integer is lost before subtracting.
FN Exact difference(Value a, Value e) {
  bool has_rest =
      (is_integer(a.type) && a.type.bits == 64) || (is_integer(e.type) && e.type.bits == 64);
  if (!has_rest) return exactly(a.re.near - e.re.near);
  if (both_integers(a, e)) return integer_difference(a.re, e.re);
  return exactly((a.re.near - e.re.near) + (a.re.rest - e.re.rest));
}

// |a - e|, exact between integers.
FN Exact error_of(Value a, Value e) {
  Exact re = difference(a, e);
  return either_complex(a, e) ? exactly(modulus(re.near, a.im - e.im)) : absolute(re);
}

// The steps of `type` between two finite numbers, with `e` first rounded into it.
LONG_FN Exact steps_between(Type type, Exact a, Exact e) {
  if (is_integer(type)) {
    e.near = rint(e.near);
    return absolute(integer_difference(a, e));
  }
  double rounded = rounded_to(type.format, e);
  if (is_infinite(rounded)) return exactly(INF);
  return exact_count(steps_apart(type.format, a.near, rounded));
}

// How bad a pair is, for choosing the worst. The twin of `measure::severity`.
FN double severity(Value a, Value e) {
  if (!both_finite(a, e)) return equal(a, e) || both_nan(a, e) ? 0 : INF;
  double error = error_of(a, e).near, single = (float)error;
  return fits_f32(a.type) && fits_f32(e.type) && is_finite(single) ? single : error;
}
