// Clearing `auto`'s rows during the scan, so that the `rows` kernel need not read them again.
//
// A row passes if each of its pieces does. Nearly every group does alone. For the rest, the thread
// sums the whole span around the group, which is in the cache and long enough to average out.
#pragma once
#include "lanes.h"
#include "row.h"

#define SPAN 128

// The row rule for one group's sums, with no gain.
typedef struct {
  float share, allowance, mask_ceiling;
} GroupRule;

FN GroupRule group_rule(RowRule rows) {
  double margin = 1 - rows.uncertainty, least = rows.rtol * rows.least_size + rows.tiny;
  GroupRule rule = {(float)(rows.rtol * rows.rtol * margin),
                    (float)(least * least * GROUP * margin), (float)rows.mask_ceiling};
  // A subnormal share has lost digits.
  if (rule.share < F32_MIN_NORMAL) rule.share = 0;
  return rule;
}

// `clearly_passes`, in f32. A mask's error counts in full, which is only stricter.
FN bool group_clearly_passes(GroupRule rule, const Lanes* a, const Lanes* e) {
  float errors = 0, sizes = 0;
  EACH_LANE(k) {
    float error = a->values[k] - e->values[k];
    errors = fma(error, error, errors);
    if (e->values[k] > rule.mask_ceiling) sizes = fma(e->values[k], e->values[k], sizes);
  }
  float bound = fma(sizes, rule.share, rule.allowance);
  // Below this, squares that underflowed could matter.
  return errors <= bound && bound >= 0x1p-100f && bound <= F32_MAX;
}

// Spans cut a row at multiples of SPAN, but never within half of one from its ends.
FN Range span_around(Range row, u64 index) {
  u64 first_cut = (row.start + SPAN / 2 + SPAN - 1) / SPAN * SPAN;
  if (first_cut + SPAN / 2 > row.end) return row;
  u64 last_cut = (row.end - SPAN / 2) / SPAN * SPAN, cut = index / SPAN * SPAN;
  Range span = {cut < first_cut ? row.start : lesser(cut, last_cut),
                cut >= last_cut ? row.end : cut < first_cut ? first_cut : cut + SPAN};
  return span;
}

FN bool span_clearly_passes(RowRule rows, Pair pair, Range span) {
  float gain = (float)rows.gain, ceiling = (float)rows.mask_ceiling, errors = 0, sizes = 0;
  u64 first = span.start / GROUP * GROUP;
#pragma unroll 1
  for (; first < span.end && first + GROUP <= pair.job->range.end; first += GROUP) {
    Lanes a, e;
    load_lanes(&a, pair.actual, actual_type(pair.job), first);
    load_lanes(&e, pair.expected, expected_type(pair.job), first);
    i32 from = (i32)(span.start - first), to = (i32)(span.end - first);
    EACH_LANE(k) {
      float x = a.values[k], y = e.values[k], error = (x - y) * gain, size = y * gain;
      bool counts = from <= (i32)k && (i32)k < to && fabs(x) <= F32_MAX && fabs(y) <= F32_MAX;
      if (counts) errors = fma(error, error, errors);
      if (counts && y > ceiling) sizes = fma(size, size, sizes);
    }
  }
  RowTerms sums = {errors, sizes};
#pragma unroll 1
  for (u64 index = first > span.start ? first : span.start; index < span.end; index++) {
    sums = plus_squares(sums, terms_at(rows, pair, index), rows.gain, rows.gain);
  }
  double len = (double)(span.end - span.start);
  return clearly_passes(rows, sums, len) && row_allowance(rows, len) >= 0x1p-100;
}

// For the spans that hold a group, which lies in two if a row ends inside it.
FN bool spans_clearly_pass(Pair pair, Range group) {
  RowRule rows = pair.job->rules[0].as.automatic.rows;
#pragma unroll 1
  for (u64 index = group.start; index < group.end;) {
    Range span = span_around(row_range(rows, pair.job, row_of(rows, index)), index);
    if (!span_clearly_passes(rows, pair, span)) return false;
    index = span.end;
  }
  return true;
}

// Follows a thread's groups along the rows.
typedef struct {
  GroupRule rule;
  // Of the current group in its row, and how far that moves in a round.
  u64 column, step;
  bool doubts;
} RowWatch;

FN RowWatch watch_rows(const Job* job, u64 first) {
  RowRule rows = job->rules[0].as.automatic.rows;
  RowWatch watch = {group_rule(rows), first % rows.row_len, THREADS * GROUP % rows.row_len, false};
  return watch;
}

// To be called for each round's group in turn. `is_clear` says that it passes alone.
FN void watch_group(RowWatch* watch, Pair pair, Range group, bool is_clear) {
  u64 row_len = pair.job->rules[0].as.automatic.rows.row_len;
  is_clear &= watch->column + GROUP <= row_len;
  if (!is_clear && !watch->doubts) watch->doubts = !spans_clearly_pass(pair, group);
  watch->column += watch->step;
  if (watch->column >= row_len) watch->column -= row_len;
}
