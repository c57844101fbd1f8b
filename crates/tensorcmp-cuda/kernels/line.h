// Where a job's rows lie, and the sums of a stretch of one.
#pragma once
#include "job.h"

FN u64 row_of(const Reduction* lines, u64 index) {
  return lesser(index / lines->row_len, lines->count - 1);
}

// The last row takes in any elements left over.
FN Range row_range(const Reduction* lines, u64 row) {
  u64 start = row * lines->row_len;
  Range range = {start, row + 1 == lines->count ? lines->tensor_len : start + lines->row_len};
  return range;
}

FN LineTerms terms_of(Pair pair, u64 index, Values stored) {
  Values x = seen_with(pair.job->change, pair, index, stored);
  return line_terms(&pair.job->reduction, has_excuses(pair.job), x.a, x.e);
}

FN LineTerms terms_at(Pair pair, u64 index) {
  return terms_of(pair, index, values_at(pair, index));
}

// Of every `step`-th element of the range.
FN void add_elements_to_line(LineSums* sums, Pair pair, Range range, u64 step) {
  double gain = pair.job->reduction.gain;
#pragma unroll 1
  for (u64 index = range.start; index < range.end; index += step) {
    if (is_selected(pair, index)) add_squares(sums, terms_at(pair, index), gain);
  }
}

#ifdef GROUP
#include "lanes.h"

// Adds these lanes in f32, or else changes nothing and returns false.
FN bool add_group_to_line(LineSums* sums, Pair pair, u64 first, u32 wanted) {
  const Job* job = pair.job;
  Group group;
  load_group(&group, pair, first, wanted & selected_lanes(pair, first));
  const Reduction* lines = &job->reduction;
  float gain = (float)lines->gain, low = (float)lines->fills.low, high = (float)lines->fills.high;
  float errors = 0, sizes = 0, peak = 0, peak_beyond = (float)lines->peak_beyond;
  bool differs = false, is_plain = true;
  EACH_LANE(k) {
    float a = group.a.values[k], e = group.e.values[k];
    if (!(fabs(a) <= F32_MAX && fabs(e) <= F32_MAX)) continue;
    bool is_data = e > low && e < high;
    float error = (a - e) * gain, size = is_data ? e * gain : 0;
    peak = fmax(peak, fabs(a - e) - peak_beyond * fabs(e));
    errors = fma(error, error, errors), sizes = fma(size, size, sizes);
    differs |= a != e;
    is_plain &= is_data || a == e;
    if (has_excuses(job)) is_plain &= is_lane_inside(lines->never_excused, a, e);
  }
  // Below this, squares that underflowed could matter.
  if (!is_plain || (differs && errors < 0x1p-100f) || !(errors + sizes <= F32_MAX)) return false;
  sums->compared += COUNT_ONES(group.selected), sums->error += errors, sums->size += sizes;
  sums->peak = fmax(sums->peak, (double)peak);
  return true;
}

// One member's share of a stretch of a row: every `team`-th group. It leaves `len` to the caller.
FN LineSums sum_stretch(Pair pair, Range stretch, u32 member, u32 team) {
  LineSums sums = {0};
  u64 first = (stretch.start / GROUP + member) * GROUP;
#pragma unroll 1
  for (; first < stretch.end; first += team * GROUP) {
    u32 from = (u32)(greater(first, stretch.start) - first);
    u32 to = (u32)lesser(stretch.end - first, GROUP);
    bool is_whole = first + GROUP <= pair.job->reduction.tensor_len;
    if (is_whole && add_group_to_line(&sums, pair, first, (1u << to) - (1u << from))) continue;
    Range own = {first + from, first + to};
    add_elements_to_line(&sums, pair, own, 1);
  }
  return sums;
}
#else
// One member's share of a stretch of a row: every `team`-th element. It leaves `len` to the caller.
FN LineSums sum_stretch(Pair pair, Range stretch, u32 member, u32 team) {
  LineSums sums = {0};
  stretch.start += member;
  add_elements_to_line(&sums, pair, stretch, team);
  return sums;
}
#endif
