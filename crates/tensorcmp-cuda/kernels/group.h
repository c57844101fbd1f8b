// The fast path: GROUP neighbouring pairs at once, by 128-bit loads and in f32.
//
// It serves dense, aligned tensors of floats that fit in an f32. It deals with a group only if
// every pair is inside the rule's screen and of everyday size. Any other group it leaves untouched,
// for the element path, so it never decides a borderline pair.
#pragma once
#include "measures.h"
#include "tally.h"

// A tolerance in f32, times LIFT.
typedef struct {
  float rtol, atol, least, unused;
} LiftedTolerance;

#ifdef GROUP

#include "lanes.h"

FN bool is_inside(Screen screen, const Group* group) {
  bool inside = true;
  EACH_LANE(k) inside &= is_lane_inside(screen, group->a.values[k], group->e.values[k]);
  return inside;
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

// A code's place on the number line, as a subnormal float. Those subtract exactly, in one step.
FN float place_of(float value, u32 magnitude) {
  return float_of((bits_of_float(value) & 0x80000000u) | magnitude);
}

// The same for a code that has its sign, which takes fewer instructions.
FN float place_of_code(Format format, u32 code) {
  u32 spare_bits = 31 - format.exponent_bits - format.mantissa_bits;
  u32 extended = (u32)((i32)(code << spare_bits) >> spare_bits);
  return float_of(extended & (0x80000000u | (u32)magnitude_mask(format)));
}

// The most steps of actual's type in a group; more than any type has if expected overflows it.
FN u32 most_steps(Format format, Format other, const Lanes* a, const Lanes* e) {
  bool alike = format.mantissa_bits == other.mantissa_bits && format.bias == other.bias &&
               format.exponent_bits == other.exponent_bits && format.specials == other.specials;
  u32 mask = (u32)magnitude_mask(format), steps = 0, furthest = 0;
  float distance = 0;
  EACH_LANE(k) {
    u32 from = a->codes[k] & mask;
    u32 to = alike ? e->codes[k] & mask : nearest_magnitude(format, e->values[k]);
    if (is_f32(format)) {
      bool across_zero = (i32)(bits_of_float(a->values[k]) ^ bits_of_float(e->values[k])) < 0;
      steps = max(steps, across_zero ? from + to : max(from, to) - min(from, to));
    } else if (alike) {
      distance = fmax(
          distance, fabs(place_of_code(format, a->codes[k]) - place_of_code(format, e->codes[k])));
    } else {
      distance = fmax(distance, fabs(place_of(a->values[k], from) - place_of(e->values[k], to)));
    }
    if (!alike) furthest = max(furthest, to);
  }
  return furthest > largest_code(format) ? ~0u : max(steps, bits_of_float(distance));
}

// What a thread has gathered from its groups. It is kept apart from the element path's summary,
// which is rarely used and can then stay out of the registers.
typedef struct {
  float origins[2];
  double x, y, xx, yy, xy, d, dd;
  float max_abs_error, max_rel_error, margin;
  // The elements in them, which `add_tile` counts even with no measures.
  u32 count;
  u32 max_ulp;
} Groups;

// Division is dear and a new maximum is rare, so this looks before it divides.
FN float raised_ratio(float ratio, const Lanes* a, const Lanes* e) {
  float lifted = fmin(ratio * LIFT, F32_MAX);
  bool is_raised = false;
  EACH_LANE(k) {
    is_raised |= fma(fabs(e->values[k]), -lifted, fabs(a->values[k] - e->values[k]) * LIFT) > 0;
  }
  if (is_raised) {
    EACH_LANE(k) ratio = fmax(ratio, fabs((a->values[k] - e->values[k]) / e->values[k]));
  }
  return ratio;
}

// `sum` plus `factor` times the pair's magnitude, which on its own could overflow.
FN float plus_relative(const Job* job, float sum, float factor, float a, float e) {
  if (margin_magnitude(job) == MAGNITUDE_SUM) sum = fma(fabs(a), factor, sum);
  float size = margin_magnitude(job) == MAGNITUDE_LARGER ? fmax(fabs(a), fabs(e)) : fabs(e);
  return fma(size, factor, sum);
}

// As `raised_ratio`, but NaN if an f32 cannot be trusted with it.
FN float raised_margin(float margin, LiftedTolerance tolerance, const Job* job, const Lanes* a,
                       const Lanes* e) {
  float rtol = margin * tolerance.rtol, atol = margin * tolerance.atol;
  float least = margin * tolerance.least, widest = 0;
  bool is_raised = false;
  EACH_LANE(k) {
    float error = fabs(a->values[k] - e->values[k]) * LIFT;
    float rest = plus_relative(job, error, -rtol, a->values[k], e->values[k]);
    is_raised |= !(rest <= atol || error <= least);
  }
  if (!is_raised) return margin;
  EACH_LANE(k) {
    float bound = plus_relative(job, tolerance.atol, tolerance.rtol, a->values[k], e->values[k]);
    bound = fmax(bound, tolerance.least), widest = fmax(widest, bound);
    margin = fmax(margin, fabs(a->values[k] - e->values[k]) * LIFT / bound);
  }
  return widest <= F32_MAX && margin >= F32_MIN_NORMAL && margin < 1 ? margin : (float)NOT_A_NUMBER;
}

// Adds the group, or else changes nothing and returns false. `known` is the element path's.
FN bool measure_group(Groups* groups, const Measures* known, LiftedTolerance tolerance,
                      const Job* job, const Group* group) {
  const Lanes *a = &group->a, *e = &group->e;
  u32 steps = most_steps(actual_type(job).format, expected_type(job).format, a, e);
  if (steps == ~0u) return false;
  float sx = 0, sy = 0, xx = 0, yy = 0, xy = 0, sd = 0, dd = 0, abs_error = groups->max_abs_error;
  EACH_LANE(k) {
    float x = a->values[k] - groups->origins[0], y = e->values[k] - groups->origins[1];
    if (!has_lane(group->selected, k)) x = y = 0;
    float d = a->values[k] - e->values[k];
    sx += x, sy += y, sd += fabs(d);
    xx = fma(x, x, xx), yy = fma(y, y, yy), xy = fma(x, y, xy), dd = fma(d, d, dd);
    abs_error = fmax(abs_error, fabs(d));
  }
  if (!(xx + yy + dd <= F32_MAX)) return false;
  float rel_error = raised_ratio(groups->max_rel_error, a, e);
  // Only the element path can tell a missed zero from a ratio that is too large for an f32.
  if (rel_error > F32_MAX && groups->max_rel_error <= F32_MAX && known->max_rel_error != INF) {
    return false;
  }
  float margin = has_margin(job) ? raised_margin(groups->margin, tolerance, job, a, e) : 0;
  if (margin != margin) return false;

  groups->margin = margin;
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
  m->finite_pairs += groups->count;
  m->re.x += groups->x, m->re.y += groups->y;
  m->re.xx += groups->xx, m->re.yy += groups->yy, m->re.xy += groups->xy;
  m->d += groups->d, m->dd += groups->dd;
  m->max_abs_error = larger(m->max_abs_error, exactly(groups->max_abs_error));
  m->max_rel_error = fmax(m->max_rel_error, (double)groups->max_rel_error);
  m->max_ulp = larger(m->max_ulp, exactly(groups->max_ulp));
}

#endif
