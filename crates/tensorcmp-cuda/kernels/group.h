// The fast path: GROUP neighbouring pairs at once, by 128-bit loads and in f32.
//
// It serves dense, aligned tensors of floats that fit in an f32. It deals with a group only if
// every pair is inside the rule's screen and of everyday size. Any other group it leaves untouched,
// for the element path, so it never decides a borderline pair.
#pragma once
#include "measures.h"
#include "tally.h"

// The rule's screen, with both tolerances times LIFT, which takes errors clear of subnormals.
typedef struct {
  float rtol, atol;
} Screen;

#ifdef GROUP

#define EACH_LANE(k) _Pragma("unroll") for (u32 k = 0; k < GROUP; k++)

typedef struct {
  u32 codes[GROUP];
  // Not finite wherever the element is not, though it may be NaN for an infinity.
  float values[GROUP];
} Lanes;

FN float lane_value(Format format, u32 code) {
  if (format.exponent_bits == 8) return float_of(code << (23 - format.mantissa_bits));
#ifdef __CUDA_ARCH__
  if (is_f16(format)) {
    float widened;
    asm("cvt.f32.f16 %0, %1;" : "=f"(widened) : "h"((u16)code));
    return widened;
  }
#endif
  u32 mask = (u32)magnitude_mask(format), magnitude = code & mask;
  u32 sign_bit = code >> (format.exponent_bits + format.mantissa_bits) << 31;
  bool is_special = magnitude > largest_code(format) ||
                    (format.specials == NAN_AT_NEGATIVE_ZERO && code == mask + 1);
  float unbiased = float_of(sign_bit | magnitude << (23 - format.mantissa_bits));
  return is_special ? (float)NOT_A_NUMBER : unbiased * (float)pow2(127 - format.bias);
}

FN void load_lanes(Lanes* lanes, const GLOBAL u8* tensor, Type type, u64 first) {
  u32 size = size_of(type), words[GROUP];
  const GLOBAL uint4* vectors = (const GLOBAL uint4*)(tensor + first * size);
  EACH_LANE(k) {
    if (k % 4 == 0 && k < GROUP * size / 4) {
      uint4 vector = vectors[k / 4];
      words[k] = vector.x, words[k + 1] = vector.y;
      words[k + 2] = vector.z, words[k + 3] = vector.w;
    }
  }
  EACH_LANE(k) {
    u32 code = words[k * size / 4] >> (k * size % 4 * 8) & (~0u >> (32 - type.bits));
    lanes->codes[k] = is_tf32(type.format) ? code >> 13 : code;
    lanes->values[k] = lane_value(type.format, lanes->codes[k]);
  }
}

FN bool is_inside(Screen screen, const Lanes* a, const Lanes* e) {
  bool inside = true;
  EACH_LANE(k) {
    float bound = fmin(fma(fabs(e->values[k]), screen.rtol, screen.atol), F32_MAX);
    inside &= fabs(a->values[k] - e->values[k]) * LIFT <= bound;
  }
  return inside;
}

// `clearly_passes`, for a group. A mask's error counts in full, which is only stricter.
FN bool group_clearly_passes(RowRule rows, const Lanes* a, const Lanes* e) {
  float gain = (float)rows.gain, ceiling = (float)rows.mask_ceiling, errors = 0, sizes = 0;
  EACH_LANE(k) {
    float error = (a->values[k] - e->values[k]) * gain;
    float size = e->values[k] > ceiling ? e->values[k] * gain : 0.0f;
    errors = fma(error, error, errors);
    sizes = fma(size, size, sizes);
  }
  double margin = 1 - rows.uncertainty;
  float share = (float)(rows.rtol * rows.rtol * margin);
  float bound = fma(sizes, share, (float)(row_allowance(rows, GROUP) * margin));
  // A subnormal share or bound has lost digits.
  return errors <= bound && bound >= 0x1p-100f && bound <= F32_MAX && share >= F32_MIN_NORMAL;
}

// The magnitude of the code nearest to `x`, which may be beyond the format's largest.
FN u32 nearest_magnitude(Format format, float x) {
  u32 dropped = 23 - format.mantissa_bits, bits = bits_of_float(fabs(x));
  if (dropped == 0) return bits;
  if (format.exponent_bits < 8 && fabs(x) < (float)pow2(min_exponent(format))) {
    return (u32)rint(fabs(x) * (float)pow2(format.mantissa_bits - min_exponent(format)));
  }
  bits -= (u32)(127 - format.bias) << 23;
  return (bits + (1u << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
}

// The most steps of actual's type in a group; more than any type has if expected overflows it.
FN u32 most_steps(Format format, Format other, const Lanes* a, const Lanes* e) {
  bool alike = format.mantissa_bits == other.mantissa_bits && format.bias == other.bias &&
               format.exponent_bits == other.exponent_bits && format.specials == other.specials;
  u32 mask = (u32)magnitude_mask(format), steps = 0, furthest = 0;
  EACH_LANE(k) {
    u32 from = a->codes[k] & mask;
    u32 to = alike ? e->codes[k] & mask : nearest_magnitude(format, e->values[k]);
    bool across_zero = (i32)(bits_of_float(a->values[k]) ^ bits_of_float(e->values[k])) < 0;
    steps = max(steps, across_zero ? from + to : max(from, to) - min(from, to));
    if (!alike) furthest = max(furthest, to);
  }
  return furthest > largest_code(format) ? ~0u : steps;
}

// What a thread has gathered from its groups. It is kept apart from the element path's summary,
// which is rarely used and can then stay out of the registers.
typedef struct {
  float origins[2];
  u32 count;
  double x, y, xx, yy, xy, d, dd;
  float max_abs_error, max_rel_error;
  u32 max_ulp;
  bool doubts_a_row;
} Groups;

// Division is dear and a new maximum is rare, so this looks before it divides.
FN float raised_ratio(float ratio, const Lanes* a, const Lanes* e) {
  float lifted = fmin(ratio * LIFT, F32_MAX);
  bool is_raised = false;
  EACH_LANE(k) is_raised |= fabs(a->values[k] - e->values[k]) * LIFT > fabs(e->values[k]) * lifted;
  if (is_raised) {
    EACH_LANE(k) ratio = fmax(ratio, fabs((a->values[k] - e->values[k]) / e->values[k]));
  }
  return ratio;
}

// Adds the group, or else changes nothing and returns false. `known` is the element path's.
FN bool measure_group(Groups* groups, const Measures* known, const Job* job, const Lanes* a,
                      const Lanes* e) {
  float sx = 0, sy = 0, xx = 0, yy = 0, xy = 0, sd = 0, dd = 0, abs_error = groups->max_abs_error;
  EACH_LANE(k) {
    float x = a->values[k] - groups->origins[0], y = e->values[k] - groups->origins[1];
    float d = fabs(a->values[k] - e->values[k]);
    sx += x, sy += y, sd += d;
    xx = fma(x, x, xx), yy = fma(y, y, yy), xy = fma(x, y, xy), dd = fma(d, d, dd);
    abs_error = fmax(abs_error, d);
  }
  u32 steps = most_steps(actual_type(job).format, expected_type(job).format, a, e);
  if (!(xx + yy + dd <= F32_MAX) || steps == ~0u) return false;
  float rel_error = raised_ratio(groups->max_rel_error, a, e);
  // Only the element path can tell a missed zero from a ratio that is too large for an f32.
  if (rel_error > F32_MAX && groups->max_rel_error <= F32_MAX && known->max_rel_error != INF) {
    return false;
  }

  groups->count++;
  groups->x += sx, groups->y += sy, groups->xx += xx, groups->yy += yy, groups->xy += xy;
  groups->d += sd, groups->dd += dd;
  groups->max_abs_error = abs_error;
  groups->max_rel_error = rel_error;
  groups->max_ulp = max(groups->max_ulp, steps);
  return true;
}

// Both paths sum about the same origins, so an f32 must hold them.
FN void share_origins(Groups* groups, Measures* m) {
  m->re.origins[0] = groups->origins[0] = (float)m->re.origins[0];
  m->re.origins[1] = groups->origins[1] = (float)m->re.origins[1];
}

FN void include_groups(Measures* m, const Groups* groups) {
  m->has_singles = 1;
  m->finite_pairs += (double)groups->count * GROUP;
  m->re.x += groups->x, m->re.y += groups->y;
  m->re.xx += groups->xx, m->re.yy += groups->yy, m->re.xy += groups->xy;
  m->d += groups->d, m->dd += groups->dd;
  m->max_abs_error = larger(m->max_abs_error, exactly(groups->max_abs_error));
  m->max_rel_error = fmax(m->max_rel_error, (double)groups->max_rel_error);
  m->max_ulp = larger(m->max_ulp, exactly(groups->max_ulp));
}

#endif
