// What a group adds to its row.
#pragma once
#include "group.h"

typedef struct {
  float errors, sizes, peak;
} GroupSquares;

FN float peak_with(float peak, const Job* job, const Group* group, u32 k) {
  float allowed = (float)job->reduction.peak_beyond * fabs(group->e.values[k]);
  return has_peaks(job) ? fmax(peak, fabs(error_in(group, k)) - allowed) : 0;
}

// For a group of ordinary values, which needs no gain. Returns whether it is one.
FN bool square_plainly(GroupSquares* sums, const Job* job, const Group* group) {
  float largest = 0;
  EACH_LANE(k) {
    float e = group->e.values[k], error = error_in(group, k);
    sums->errors = fma(error, error, sums->errors), sums->sizes = fma(e, e, sums->sizes);
    sums->peak = peak_with(sums->peak, job, group, k), largest = fmax(largest, fabs(e));
  }
  return largest < job->reduction.ordinary_below && sums->errors + sums->sizes <= F32_MAX;
}

// With the gain, and for a group with fills or infinities too. Returns whether the sums are good.
FN bool square_carefully(GroupSquares* sums, const Job* job, const Group* group) {
  const Reduction* lines = &job->reduction;
  float gain = (float)lines->gain, low = (float)lines->fills.low, high = (float)lines->fills.high;
  bool differs = false, is_plain = true;
  EACH_LANE(k) {
    float a = group->a.values[k], e = group->e.values[k];
    if (!(fabs(a) <= F32_MAX && fabs(e) <= F32_MAX)) {
      // It may stand for a large integer.
      is_plain &= fits_f32(actual_type(job)) && fits_f32(expected_type(job));
      continue;
    }
    bool is_data = e > low && e < high;
    float error = (a - e) * gain, size = is_data ? e * gain : 0;
    sums->errors = fma(error, error, sums->errors), sums->sizes = fma(size, size, sums->sizes);
    sums->peak = peak_with(sums->peak, job, group, k);
    differs |= a != e;
    is_plain &= is_data || a == e;
  }
  // Below this, squares that underflowed could matter.
  bool underflows = differs && sums->errors < 0x1p-100f;
  return is_plain && !underflows && sums->errors + sums->sizes <= F32_MAX;
}

// Adds the group, or else changes nothing and returns false.
FN bool add_group_to_line(LineSums* line, const Job* job, const Group* group) {
  GroupSquares sums = {0}, none = {0};
  double squared_gain = job->reduction.squared_gain;
  if (!square_plainly(&sums, job, group)) {
    sums = none, squared_gain = 1;
    if (!square_carefully(&sums, job, group)) return false;
  }
  if (has_excuses(job) && !is_inside(job->reduction.never_excused, group)) return false;
  if (has_mask(job)) line->compared += COUNT_ONES(group->selected);
  line->error = fma((double)sums.errors, squared_gain, line->error);
  line->size = fma((double)sums.sizes, squared_gain, line->size);
  if (has_peaks(job)) line->peak = fmax(line->peak, (double)sums.peak);
  return true;
}
