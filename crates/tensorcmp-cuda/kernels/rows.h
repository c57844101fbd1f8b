// The sums of rows, and whether any leaves doubt. The twin of `lines/`.
//
// A tile deals with the rows that lie wholly inside it. Its share of the others goes to the host.
#pragma once
#include "line.h"
#include "reduce.h"

// A team has about one thread for this many of a row's elements.
#ifdef GROUP
#define TERMS_PER_THREAD (8 * GROUP)
#else
#define TERMS_PER_THREAD 32
#endif

typedef struct {
  double line;
  LineSums sums;
} LinePart;

typedef struct {
  // Whether some row needs a closer look, which the host takes.
  double doubts;
  // The largest share of its bound that a row uses.
  double margin;
  // Of the rows in which the mask selects too few to judge.
  LineSums pooled;
  // Of the tile's first row and its last; of length 0 if there is no such part.
  LinePart parts[2];
} LineSummary;

FN void judge_row(LineSummary* summary, Pair pair, LineSums sums) {
  const Reduction* lines = &pair.job->reduction;
  if (has_mask(pair.job) && sums.compared < fmin(sums.len, lines->min_len)) {
    LineSums* pooled = &summary->pooled;
    pooled->len += sums.len, pooled->compared += sums.compared;
    pooled->error += sums.error, pooled->size += sums.size;
    return;
  }
  if (is_surely_within(lines, sums, summary->margin)) return;
  double error = sqrt(sums.error / sums.compared) / lines->gain;
  double size = sqrt(sums.size / sums.compared) / lines->gain;
  double bound = lines->rtol * (size + lines->floor) + lines->tiny;
  double half = size > 0 ? size / 2 + lines->negligible : bound;
  if (error <= fmin(bound, half) * (1 - 2 * lines->uncertainty) && is_finite(size)) {
    summary->margin = fmax(summary->margin, error / bound);
  } else {
    summary->doubts = 1;
  }
}

// Of a team of neighbouring threads, whose sums are of `len` elements in all.
FN LineSums team_sums(Slots slots, const Job* job, u32 team, double len, LineSums own) {
  LineSums sums = {len, len};
  if (has_mask(job)) sums.compared = team_reduce(slots, team, own.compared, false);
  sums.error = team_reduce(slots, team, own.error, false);
  sums.size = team_reduce(slots, team, own.size, false);
  if (job->reduction.peak_beyond < INF) sums.peak = team_reduce(slots, team, own.peak, true);
  return sums;
}

FN void reduce_rows(Slots slots, const Job* job, LineSummary* summary) {
  summary->margin = tile_max(slots, summary->margin);
  summary->doubts = tile_max(slots, summary->doubts);
  double pooled_len = has_mask(job) ? tile_sum(slots, summary->pooled.len) : 0;
  if (pooled_len > 0) summary->pooled = team_sums(slots, job, THREADS, pooled_len, summary->pooled);
}

// Unless `kept` is null, whole rows are not judged: their sums go there, the job's first row first.
FN void sum_rows(Slots slots, IN_SHARED LinePart* parts, Pair pair, GLOBAL LineSums* kept,
                 GLOBAL LineSummary* summaries) {
  const Job* job = pair.job;
  const Reduction* lines = &job->reduction;
  Range tile = own_tile(job);
  u64 first_row = row_of(lines, tile.start), last_row = row_of(lines, tile.end - 1);
  u32 team = 1;
  while (team < THREADS && team * TERMS_PER_THREAD < lines->row_len) team *= 2;
  LineSummary summary = {0};
  if (THREAD < 2) parts[THREAD] = summary.parts[0];

  for (u64 base = first_row; base <= last_row; base += THREADS / team) {
    u64 row = base + THREAD / team;
    Range whole = row_range(lines, row);
    Range own = {greater(whole.start, tile.start),
                 row <= last_row ? lesser(whole.end, tile.end) : 0};
    LineSums sums = sum_stretch(pair, own, THREAD % team, team);
    sums = team_sums(slots, job, team, (double)(own.end - own.start), sums);
    if (THREAD % team != 0 || row > last_row) continue;
    if (own.start != whole.start || own.end != whole.end) {
      LinePart part = {(double)row, sums};
      parts[row == first_row ? 0 : 1] = part;
    } else if (kept) {
      kept[row - row_of(lines, job->range.start)] = sums;
    } else {
      judge_row(&summary, pair, sums);
    }
  }

  reduce_rows(slots, job, &summary);
  summary.parts[0] = parts[0];
  summary.parts[1] = parts[1];
  PUBLISH(slots, LineSummary, summary, summaries + TILE);
}
