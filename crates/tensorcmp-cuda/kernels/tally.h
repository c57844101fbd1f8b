// What a rule gathers beyond element verdicts: a few sums and maxima, all from zero. The rule's
// `tally_from_device` reads them in the same order.
#pragma once
#include "job.h"
#include "reduce.h"

#define SUMS 6
#define MAXIMA 7

typedef struct {
  double sums[SUMS], maxima[MAXIMA];
} Tally;

FN void raise_to(double* largest, double x) { *largest = fmax(*largest, x); }

// The rows in which the mask selects too few to judge. The first maximum is the rows' margin.
FN void tally_pooled_row(Tally* tally, LineSums row) {
  tally->sums[0] += row.len, tally->sums[1] += row.compared;
  tally->sums[2] += row.error, tally->sums[3] += row.size;
}

FN void tally_onednn_points(Tally* tally, OnednnElement x) {
  tally->sums[0] += x.got == 0 ? 1 : 0;
  raise_to(&tally->maxima[0], x.diff);
  raise_to(&tally->maxima[1], x.rel);
  raise_to(&tally->maxima[2], fabs(x.exp) > 1e-5f ? x.rel : x.diff);
}

FN void tally_onednn_series(Tally* tally, u32 series, OnednnRule rule, float x) {
  tally->sums[series] += fabs(x);
  tally->sums[3 + series] += onednn_flush(rule, x * x);
  raise_to(&tally->maxima[series], fabs(x));
}

FN void tally_onednn_norms(Tally* tally, OnednnRule rule, Value a, Value e) {
  OnednnElement x = onednn_element(rule, a, e);
  if (is_infinite(x.exp) || x.is_exempt) return;
  tally_onednn_series(tally, 0, rule, x.exp);
  tally_onednn_series(tally, 1, rule, x.got);
  tally_onednn_series(tally, 2, rule, x.diff);
  raise_to(&tally->maxima[3], x.rel);
}

// A first index is kept as its distance from the job's end, and a last one as itself plus one.
FN void tally_migraphx(Tally* tally, Range range, u64 index, Value a, Value e) {
  MigraphxDifference d = migraphx_difference(a, e);
  double as_first = (double)(range.end - index), as_last = (double)(index + 1);
  tally->sums[0] += d.square;
  tally->sums[1] += migraphx_is_zero(a) ? 0 : 1;
  tally->sums[2] += migraphx_is_zero(e) ? 0 : 1;
  raise_to(&tally->maxima[0], d.size);
  raise_to(&tally->maxima[1], magnitude(a));
  raise_to(&tally->maxima[2], magnitude(e));
  raise_to(&tally->maxima[3], migraphx_float_equal(a, e) ? 0 : as_first);
  raise_to(&tally->maxima[4], all_finite(a) ? 0 : as_first);
  raise_to(&tally->maxima[5], all_finite(e) ? 0 : as_first);
  raise_to(&tally->maxima[6], is_nan(d.size) ? as_last : 0);
}

FN void tally_element(Tally* tally, Pair pair, u64 index, Values x) {
  const Job* job = pair.job;
  const OnednnRule* onednn = &job->rules[0].as.onednn;
  switch (tally_kind(job)) {
    case TALLY_ONEDNN_POINTS: tally_onednn_points(tally, onednn_element(*onednn, x.a, x.e)); break;
    case TALLY_ONEDNN_NORMS: tally_onednn_norms(tally, *onednn, x.a, x.e); break;
    case TALLY_MIGRAPHX_FIGURES: tally_migraphx(tally, job->range, index, x.a, x.e); break;
  }
}

FN void reduce_tally(Slots slots, const Job* job, Tally* tally) {
  if (tally_kind(job) == TALLY_NONE) return;
  tally->maxima[0] = tile_max(slots, tally->maxima[0]);
  if (has_rows(job) && !has_mask(job)) return;
#pragma unroll
  for (u32 k = 0; k < SUMS; k++) tally->sums[k] = tile_sum(slots, tally->sums[k]);
  if (has_rows(job)) return;
#pragma unroll
  for (u32 k = 1; k < MAXIMA; k++) tally->maxima[k] = tile_max(slots, tally->maxima[k]);
}
