// All of benchdnn's arithmetic is in f32.
#pragma once
#include "value.h"

// The flags, boiled down to what each allows.
typedef struct {
  double threshold, allowed_diff, allowed_rel, allowed_rel_if_large;
  u64 flushes, allows_saturation, nans_ok, accepts_everything, allows_off_by_one;
} OnednnRule;

typedef struct {
  float raw, exp, got, diff, rel;
  // An integer that both modes let off: one with a NaN reference, or a saturated one.
  bool is_exempt;
} OnednnElement;

FN float onednn_flush(OnednnRule rule, float x) {
  return rule.flushes && x != 0 && fabs(x) < F32_MIN_NORMAL ? 0.0f : x;
}

FN float onednn_operand(OnednnRule rule, Value x) {
  float single = (float)rounded_to(f32_format(), x.re);
  return is_f64(x.type.format) ? onednn_flush(rule, single) : single;
}

// The reference, forced into actual's type.
FN float onednn_cast(Type type, float raw) {
  if (is_integer(type)) {
    // This is what x86-64 makes of NaN.
    if (is_nan(raw)) return -0x1p31f;
    float low = type.bits == 32 ? -0x1p31f : type.kind == SIGNED_TYPE ? -128.0f : 0.0f;
    return rint(fmin(fmax(raw, low), type.bits == 32 ? 0x1p31f : low + 255.0f));
  }
  if (type.bits >= 32) return raw;
  if (is_bf16(type.format)) {
    return fabs(raw) < F32_MIN_NORMAL ? 0.0f : (float)nearest(type.format, raw);
  }
  return (float)stored_as(type.format, nearest(f16_format(), raw));
}

FN OnednnElement onednn_element(OnednnRule rule, Value a, Value e) {
  OnednnElement x;
  x.got = onednn_operand(rule, a);
  x.raw = onednn_operand(rule, e);
  x.exp = onednn_cast(a.type, x.raw);
  x.diff = fabs(onednn_flush(rule, x.exp - x.got));
  x.rel = fabs(x.exp) > F32_MIN_NORMAL ? onednn_flush(rule, x.diff / fabs(x.exp)) : x.diff;
  x.is_exempt = (is_integer(a.type) && is_nan(x.raw)) ||
                (rule.allows_saturation && x.exp == 0x1p31f && x.got == 0x1.fffffep30f);
  return x;
}

FN bool onednn_allows_integer(OnednnRule rule, OnednnElement x) {
  float low = floor(x.raw), high = ceil(x.raw);
  bool either_way = (x.exp == low && x.got == high) || (x.exp == high && x.got == low);
  return (either_way && fabs((low + 0.5f) - x.raw) < 9e-6f) ||
         (rule.allows_off_by_one && fabs(x.raw - x.got) == 1.0f);
}

FN bool onednn_accepts(OnednnRule rule, Value a, Value e) {
  OnednnElement x = onednn_element(rule, a, e);
  bool same_extreme = (is_nan(x.exp) && is_nan(x.got)) || (is_infinite(x.exp) && x.exp == x.got);
  return x.diff == 0 || (fabs(x.exp) > 1e-5f ? x.rel : x.diff) <= rule.threshold ||
         (rule.nans_ok && same_extreme) || x.is_exempt || rule.accepts_everything ||
         x.diff <= rule.allowed_diff || x.rel <= rule.allowed_rel ||
         (x.rel <= rule.allowed_rel_if_large && fabs(x.exp) > 1e5f) ||
         (is_integer(a.type) && onednn_allows_integer(rule, x));
}
