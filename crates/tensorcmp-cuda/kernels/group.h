// The fast path: GROUP neighbouring pairs at once, in f32.
//
// It deals with a group only if every pair is plainly close and of everyday size. Any other group
// it leaves untouched, for the element path, so it never decides a borderline pair.
#pragma once
#include "group_mask.h"

typedef struct {
  // A bit for each lane. The other lanes hold zeros, so that what was in them changes nothing.
  u32 selected;
  Lanes a, e;
} Group;

// Loads the lanes `from..to` of the group that starts at `first`. Returns where it had to stop,
// which is at the end of a side's innermost axis if that comes sooner.
FN u32 load_group(Group* group, MaskRun* run, Pair pair, u64 first, u32 from, u32 to) {
  const Job* job = pair.job;
  Type a_type = actual_type(job), e_type = expected_type(job);
#if !IS_DENSE
  Run a = run_at(&job->actual, first + from), e = run_at(&job->expected, first + from);
  to = (u32)lesser(to, from + lesser(a.len, e.len));
#endif
  u32 selected = group->selected = selected_lanes(run, pair, first, from, to);
  // To wait for a dense mask would halve the loads in flight.
  if (has_mask(job) && !HAS_DENSE_MASK && selected == 0) return to;
#if IS_DENSE
  load_aligned(group->a.words, a_type, pair.actual + first * size_of(a_type));
  load_aligned(group->e.words, e_type, pair.expected + first * size_of(e_type));
#else
  i64 a_offset = (a.offset - from * job->actual.levels[0].stride) >> 3;
  i64 e_offset = (e.offset - from * job->expected.levels[0].stride) >> 3;
  load_strided(group->a.words, a_type, pair.actual, &job->actual, a_offset, selected);
  load_strided(group->e.words, e_type, pair.expected, &job->expected, e_offset, selected);
#endif
  if (HAS_DENSE_MASK || selected != ALL_LANES) {
    KEEP_AS_BRANCH();
    keep_lanes(group->a.words, a_type, selected);
    keep_lanes(group->e.words, e_type, selected);
  }
  decode_lanes(&group->a, a_type);
  decode_lanes(&group->e, e_type);
  return to;
}

FN float error_in(const Group* group, u32 k) { return group->a.values[k] - group->e.values[k]; }

// `screen.atol` must be finite. An infinity or a NaN is then outside.
FN bool is_lane_inside(Screen screen, const Group* group, u32 k) {
  return fma(fabs(group->e.values[k]), -screen.rtol, fabs(error_in(group, k)) * LIFT) <=
         screen.atol;
}

FN bool is_inside(Screen screen, const Group* group) {
  bool inside = true;
  EACH_LANE(k) inside &= is_lane_inside(screen, group, k);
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

#define TOO_MANY_STEPS (~0u)

// The most steps of actual's type in a group of finite values.
FN u32 most_steps(const Job* job, const Group* group) {
  const Lanes *a = &group->a, *e = &group->e;
  float distance = 0;
  if (is_integer(actual_type(job))) {
    EACH_LANE(k) {
      float whole = is_integer(expected_type(job)) ? e->values[k] : rint(e->values[k]);
      distance = fmax(distance, fabs(a->values[k] - whole));
    }
    return distance < 2 * LANE_INTEGERS ? (u32)distance : TOO_MANY_STEPS;
  }
  Format format = actual_type(job).format, other = expected_type(job).format;
  bool alike = format.mantissa_bits == other.mantissa_bits && format.bias == other.bias &&
               format.exponent_bits == other.exponent_bits && format.specials == other.specials;
  u32 mask = (u32)magnitude_mask(format), steps = 0, furthest = 0;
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
  return furthest > largest_code(format) ? TOO_MANY_STEPS : max(steps, bits_of_float(distance));
}

// Whether both sides have the same integers, which need not fit in a lane.
FN bool has_equal_integers(const Job* job, const Group* group) {
  Type type = actual_type(job), other = expected_type(job);
  if (!is_integer(type) || type.kind != other.kind || type.bits != other.bits) return false;
  u32 differing = 0;
  EACH(k, word_count(type)) differing |= group->a.words[k] ^ group->e.words[k];
  return differing == 0;
}

// Whether the job's one rule, if it has any, is sure to accept every pair.
FN bool is_plainly_close(Screen screen, const Job* job, const Group* group) {
  if (rule_count(job) == 0 || has_equal_integers(job, group)) return true;
  if (rule_kind(job, 0) != RULE_ULP) return is_inside(screen, group);
  Screen finite = {0, F32_MAX};
  u32 steps = most_steps(job, group);
  return is_inside(finite, group) && steps != TOO_MANY_STEPS &&
         steps <= job->rules[0].as.ulp.most_steps;
}
