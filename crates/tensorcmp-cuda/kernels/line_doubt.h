// Clearing the rows during the scan, so that the `lines` kernel need not read them again.
//
// A row passes if each of its pieces does. Nearly every group does alone. For the rest, the thread
// sums the whole span around the group, which is in the cache and long enough to average out.
#pragma once
#include "line.h"

#define SPAN 128

// The rows' limit for one group's sums, with no gain. The allowances are those of one element.
typedef struct {
  float share, allowance, half, negligible, low, high;
} GroupLimit;

FN GroupLimit group_limit(const Reduction* lines) {
  double certain = 1 - 2 * lines->uncertainty, least = lines->rtol * lines->floor + lines->tiny;
  // An excused pair must add more to the errors than to the bound.
  double half = lines->excused_beyond.is_set ? fmin(lines->excused_beyond.rtol, 0.5) : 0.5;
  GroupLimit limit = {(float)(lines->rtol * lines->rtol * certain),
                      (float)(least * least * certain),
                      (float)(half * half * certain),
                      (float)(lines->negligible * lines->negligible * certain),
                      (float)lines->fills.low, (float)lines->fills.high};
  // A subnormal share has lost digits.
  if (limit.share < F32_MIN_NORMAL) limit.share = limit.half = 0;
  return limit;
}

// `clearly_passes`, in f32. A fill's error counts in full, which is only stricter. So
// does that of an excused pair: the host has seen to it that this outweighs its size.
FN bool group_clearly_passes(GroupLimit limit, const Group* group) {
  float errors = 0, sizes = 0;
  EACH_LANE(k) {
    float e = group->e.values[k], error = group->a.values[k] - e;
    errors = fma(error, error, errors);
    if (e > limit.low && e < limit.high) sizes = fma(e, e, sizes);
  }
  float count = count_of(group->selected);
  float bound = fmin(fma(sizes, limit.share, limit.allowance * count),
                     fma(sizes, limit.half, limit.negligible * count));
  // Below this, squares that underflowed could matter.
  return group->selected == 0 || (errors <= bound && bound >= 0x1p-100f && bound <= F32_MAX);
}

// Spans cut a row at multiples of SPAN, but never within half of one from its ends.
FN Range span_around(Range row, u64 index) {
  u64 first_cut = (row.start + SPAN / 2 + SPAN - 1) / SPAN * SPAN;
  if (first_cut + SPAN / 2 > row.end) return row;
  u64 last_cut = (row.end - SPAN / 2) / SPAN * SPAN, cut = index / SPAN * SPAN;
  Range span = {cut < first_cut ? row.start : lesser(cut, last_cut), cut >= last_cut ? row.end
                                                                     : cut < first_cut
                                                                         ? first_cut
                                                                         : cut + SPAN};
  return span;
}

// For the spans that hold a group, which lies in two if a row ends inside it.
FN bool spans_clearly_pass(Pair pair, Range group) {
  const Reduction* lines = &pair.job->reduction;
#pragma unroll 1
  for (u64 index = group.start; index < group.end;) {
    Range span = span_around(row_range(lines, row_of(lines, index)), index);
    if (!clearly_passes(lines, sum_stretch(pair, span, 0, 1))) return false;
    index = span.end;
  }
  return true;
}

// Follows a thread's groups along the rows.
typedef struct {
  GroupLimit limit;
  // Of the current group in its row, and how far that moves in a round.
  u64 column;
  u32 step;
  bool doubts;
} RowWatch;

FN RowWatch watch_rows(const Job* job, u64 first) {
  u64 row_len = job->reduction.row_len;
  RowWatch watch = {group_limit(&job->reduction), first % row_len, (u32)(THREADS * GROUP % row_len),
                    false};
  return watch;
}

// To be called for each round's group in turn. `is_clear` says that it passes alone.
FN void watch_group(RowWatch* watch, Pair pair, Range group, bool is_clear) {
  u64 row_len = pair.job->reduction.row_len;
  is_clear &= watch->column + GROUP <= row_len;
  if (!is_clear && !watch->doubts) watch->doubts = !spans_clearly_pass(pair, group);
  watch->column += watch->step;
  if (watch->column >= row_len) watch->column -= row_len;
}
