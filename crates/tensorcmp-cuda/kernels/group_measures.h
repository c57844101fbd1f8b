// A report's sums and maxima on the fast path.
#pragma once
#include "group.h"
#include "measures.h"

// What a thread has gathered from its groups. It is kept apart from the element path's summary,
// which is rarely used and can then stay out of the registers.
typedef struct {
  float origins[2];
  double x, y, xx, yy, xy, d, dd;
  float max_abs_error, max_rel_error, margin;
  u32 max_ulp;
} GroupMeasures;

// Division is dear and a new maximum is rare, so this looks before it divides.
FN bool raises_ratio(float ratio, const Group* group, u32 k) {
  Screen known = {fmin(ratio * LIFT, F32_MAX), 0};
  return !is_lane_inside(known, group, k);
}

FN float raised_ratio(float ratio, const Group* group) {
  bool is_raised = false;
  EACH_LANE(k) is_raised |= raises_ratio(ratio, group, k);
  if (!is_raised || ratio > F32_MAX) return ratio;
  EACH_LANE(k) {
    if (!raises_ratio(ratio, group, k)) continue;
    ratio = fmax(ratio, fabs(error_in(group, k) / group->e.values[k]));
  }
  return ratio;
}

// `sum` plus `factor` times the pair's magnitude, which on its own could overflow.
FN float plus_relative(const Job* job, float sum, float factor, const Group* group, u32 k) {
  float a = fabs(group->a.values[k]), e = fabs(group->e.values[k]);
  if (margin_magnitude(job) == MAGNITUDE_SUM) sum = fma(a, factor, sum);
  return fma(margin_magnitude(job) == MAGNITUDE_LARGER ? fmax(a, e) : e, factor, sum);
}

FN bool raises_margin(float margin, LiftedTolerance tolerance, const Job* job, const Group* group,
                      u32 k) {
  float error = fabs(error_in(group, k)) * LIFT;
  // Only the rules with another magnitude have a `least` that is worth a test.
  if (margin_magnitude(job) != MAGNITUDE_EXPECTED && error <= margin * tolerance.least) {
    return false;
  }
  return !(plus_relative(job, error, -margin * tolerance.rtol, group, k) <=
           margin * tolerance.atol);
}

// As `raised_ratio`, but NaN if an f32 cannot be trusted with it.
FN float raised_margin(float margin, LiftedTolerance tolerance, const Job* job,
                       const Group* group) {
  bool is_raised = false;
  EACH_LANE(k) is_raised |= raises_margin(margin, tolerance, job, group, k);
  if (!is_raised) return margin;
  float widest = 0;
  EACH_LANE(k) {
    if (!raises_margin(margin, tolerance, job, group, k)) continue;
    float bound = plus_relative(job, tolerance.atol, tolerance.rtol, group, k);
    bound = fmax(bound, tolerance.least), widest = fmax(widest, bound);
    margin = fmax(margin, fabs(error_in(group, k)) * LIFT / bound);
  }
  return widest <= F32_MAX && margin >= F32_MIN_NORMAL && margin < 1 ? margin : (float)NOT_A_NUMBER;
}

typedef struct {
  float x, y, xx, yy, xy;
} GroupMoments;

FN GroupMoments moments_of(const GroupMeasures* m, const Group* group, u32 lanes) {
  GroupMoments sums = {0};
  EACH_LANE(k) {
    float x = group->a.values[k] - m->origins[0], y = group->e.values[k] - m->origins[1];
    if (!has_lane(lanes, k)) x = y = 0;
    sums.x += x, sums.y += y;
    sums.xx = fma(x, x, sums.xx), sums.yy = fma(y, y, sums.yy), sums.xy = fma(x, y, sums.xy);
  }
  return sums;
}

// Adds a group that is plainly close, or else changes nothing and returns false. `known` is the
// element path's.
FN bool measure_group(GroupMeasures* m, const Measures* known, const ScanOptions* options,
                      const Job* job, const Group* group) {
  u32 steps = most_steps(job, group);
  GroupMoments sums;
  if (!HAS_DENSE_MASK && group->selected == ALL_LANES) {
    sums = moments_of(m, group, ALL_LANES);
  } else {
    KEEP_AS_BRANCH();
    sums = moments_of(m, group, group->selected);
  }
  float d = 0, dd = 0, abs_error = m->max_abs_error;
  EACH_LANE(k) {
    float error = error_in(group, k);
    d += fabs(error), dd = fma(error, error, dd), abs_error = fmax(abs_error, fabs(error));
  }
  if (!(sums.xx + sums.yy + dd <= F32_MAX) || steps == TOO_MANY_STEPS) return false;

  float margin = has_margin(job) ? raised_margin(m->margin, options->tolerance, job, group) : 0;
  bool is_screened = has_margin(job) && margin <= options->tolerance.screened_share;
  if (margin != margin || !(is_screened || is_plainly_close(options->screen, job, group))) {
    return false;
  }
  float rel_error = raised_ratio(m->max_rel_error, group);
  // Only the element path can tell a missed zero from a ratio that is too large for an f32.
  if (rel_error > F32_MAX && m->max_rel_error <= F32_MAX && known->max_rel_error != INF) {
    bool misses_zero = false;
    EACH_LANE(k) misses_zero |= group->e.values[k] == 0 && group->a.values[k] != 0;
    if (!misses_zero) return false;
  }

  m->x += sums.x, m->y += sums.y, m->xx += sums.xx, m->yy += sums.yy, m->xy += sums.xy;
  m->d += d, m->dd += dd;
  m->max_abs_error = abs_error, m->max_rel_error = rel_error, m->margin = margin;
  m->max_ulp = max(m->max_ulp, steps);
  return true;
}

// Both paths sum about the same origins, so an f32 must hold them.
FN void share_origins(GroupMeasures* groups, Measures* m) {
  m->re.origins[0] = groups->origins[0] = (float)m->re.origins[0];
  m->re.origins[1] = groups->origins[1] = (float)m->re.origins[1];
}

// `count` is the number of elements in the groups.
FN void include_groups(Measures* m, const GroupMeasures* groups, u32 count) {
  m->has_singles = 1;
  m->finite_pairs += count;
  m->re.x += groups->x, m->re.y += groups->y;
  m->re.xx += groups->xx, m->re.yy += groups->yy, m->re.xy += groups->xy;
  m->d += groups->d, m->dd += groups->dd;
  m->max_abs_error = larger(m->max_abs_error, exactly(groups->max_abs_error));
  m->max_rel_error = fmax(m->max_rel_error, (double)groups->max_rel_error);
  m->max_ulp = larger(m->max_ulp, exactly(groups->max_ulp));
}
