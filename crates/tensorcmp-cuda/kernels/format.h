// Binary floating-point formats, described by their fields. The twin of `dtype/float.rs`.
#pragma once
#include "platform.h"

#define INF double_of(0x7ff0000000000000ul)
#define NOT_A_NUMBER double_of(0x7ff8000000000000ul)
#define F64_MAX 0x1.fffffffffffffp1023
#define F32_MAX 0x1.fffffep127f
#define F32_MIN_NORMAL 0x1p-126f

// Which codes are not finite numbers.
enum { IEEE, NAN_AT_TOP, NAN_AT_NEGATIVE_ZERO, ALL_FINITE };

typedef struct {
  u8 exponent_bits, mantissa_bits, specials, is_signed;
  i32 bias;
  double largest;
} Format;

FN Format f16_format() {
  Format format = {5, 10, IEEE, 1, 15, 65504.0};
  return format;
}

FN Format f32_format() {
  Format format = {8, 23, IEEE, 1, 127, F32_MAX};
  return format;
}

FN bool is_f64(Format format) { return format.mantissa_bits == 52; }
FN bool is_f32(Format format) { return format.mantissa_bits == 23; }
FN bool is_f16(Format format) { return format.mantissa_bits == 10 && format.exponent_bits == 5; }
FN bool is_tf32(Format format) { return format.mantissa_bits == 10 && format.exponent_bits == 8; }
FN bool is_bf16(Format format) { return format.mantissa_bits == 7; }

// A format with no mantissa has neither zero nor subnormals.
FN bool has_zero(Format format) { return format.mantissa_bits > 0; }
FN i32 min_exponent(Format format) { return (has_zero(format) ? 1 : 0) - format.bias; }

FN u64 magnitude_mask(Format format) {
  return ((u64)1 << (format.exponent_bits + format.mantissa_bits)) - 1;
}

FN u64 largest_code(Format format) {
  if (format.specials == IEEE) return magnitude_mask(format) - ((u64)1 << format.mantissa_bits);
  return magnitude_mask(format) - (format.specials == NAN_AT_TOP ? 1 : 0);
}

FN bool is_nan(double x) { return x != x; }
FN bool is_infinite(double x) { return fabs(x) == INF; }
FN bool is_finite(double x) { return fabs(x) < INF; }

// The exponent must be that of a normal double.
FN double pow2(i32 exponent) { return double_of((u64)(exponent + 1023) << 52); }
FN i32 exponent_of(double x) { return (i32)(bits_of_double(x) >> 52 & 0x7ff) - 1023; }
FN i32 clamped(i32 x, i32 low, i32 high) { return x < low ? low : x > high ? high : x; }

// The value of a code of 16 bits or fewer.
FN double narrow_value(Format format, u32 code) {
  u32 mask = (u32)magnitude_mask(format), magnitude = code & mask;
  bool negative = format.is_signed && (code & (mask + 1)) != 0;
  // With its fields moved to where a double has them, only the bias is wrong.
  double value =
      double_of((u64)magnitude << (52 - format.mantissa_bits)) * pow2(1023 - format.bias);
  if (!has_zero(format)) value = pow2((i32)magnitude - format.bias);
  if (magnitude > largest_code(format)) {
    value = format.specials == IEEE && magnitude == largest_code(format) + 1 ? INF : NOT_A_NUMBER;
  }
  if (format.specials == NAN_AT_NEGATIVE_ZERO && negative && magnitude == 0) value = NOT_A_NUMBER;
  return negative ? -value : value;
}

// The exponent of the gap between the format's values around `x`.
FN i32 gap_at(Format format, double x) {
  return clamped(exponent_of(x), min_exponent(format), 1000) - format.mantissa_bits;
}

LONG_FN double round_narrow(Format format, double x, bool ties_away) {
  if (!is_finite(x)) return x;
  i32 gap = gap_at(format, x);
  double gaps = fabs(x) * pow2(-gap);
  double rounded = (ties_away ? floor(gaps + 0.5) : rint(gaps)) * pow2(gap);
  if (rounded > format.largest) rounded = INF;
  if (rounded == 0 && !has_zero(format)) rounded = pow2(min_exponent(format));
  return copysign(rounded, x);
}

// The nearest value, ties to even. Overflow gives an infinity, even if the format has none.
FN double nearest(Format format, double x) {
  return is_f64(format) ? x : is_f32(format) ? (float)x : round_narrow(format, x, false);
}

// As `nearest`, but overflow gives what the format has in place of an infinity.
FN double stored_as(Format format, double x) {
  double rounded = nearest(format, x);
  if (!is_infinite(rounded) || format.specials == IEEE) return rounded;
  return format.specials == ALL_FINITE ? copysign(format.largest, x) : NOT_A_NUMBER;
}

// The place of a finite value of the format on the number line, counted in steps from zero.
FN i64 ordinal(Format format, double x) {
  i64 steps = (i64)bits_of_double(fabs(x));
  if (!is_f64(format)) {
    i32 gap = gap_at(format, x);
    i64 binades = gap + format.mantissa_bits - min_exponent(format);
    steps = (binades << format.mantissa_bits) + (i64)(fabs(x) * pow2(-gap));
  }
  return x < 0 ? -steps : steps;
}

FN u64 steps_apart(Format format, double x, double y) {
  i64 from = ordinal(format, x), to = ordinal(format, y);
  return from < to ? (u64)to - (u64)from : (u64)from - (u64)to;
}

// Math libraries disagree about `hypot` in the last place, so this uses basic operations alone.
LONG_FN double modulus(double x, double y) {
  if (is_infinite(x) || is_infinite(y)) return INF;
  i32 exponent = exponent_of(x) > exponent_of(y) ? exponent_of(x) : exponent_of(y);
  exponent = clamped(exponent, -1000, 1000);
  x *= pow2(-exponent);
  y *= pow2(-exponent);
  return product(sqrt(product(x, x) + product(y, y)), pow2(exponent));
}
