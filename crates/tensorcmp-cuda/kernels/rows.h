// The sums of rows, and their verdicts. The twin of `lines/`.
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
  double failed;
  // The first row that failed, as its distance from the number of rows; 0 if none did.
  double first_failed;
  // The factor by which rtol would have to grow for every row to pass.
  double excess;
  // The largest share of its bound that a row uses.
  double margin;
  // Of the rows in which the mask selects too few to judge.
  LineSums pooled;
  // Of the tile's first row and its last; of length 0 if there is no such part.
  LinePart parts[2];
} LineSummary;

FN LineTerms rms_of(LineSums sums, double error_gain, double size_gain) {
  LineTerms rms = {sqrt(sums.error / sums.compared) / error_gain,
                   sqrt(sums.size / sums.compared) / size_gain};
  return rms;
}

FN double gain_for(double largest) { return pow2(clamped(-exponent_of(largest), -1022, 1022)); }

// Summed plainly and in order, as the CPU does it, so that both give a borderline row one verdict.
FN LineTerms exact_rms(Pair pair, Range row) {
  LineTerms largest = {0, 0};
#pragma unroll 1
  for (u64 index = row.start; index < row.end; index++) {
    if (!is_selected(pair, index)) continue;
    LineTerms terms = terms_at(pair, index);
    largest.error = fmax(largest.error, terms.error);
    largest.size = fmax(largest.size, terms.size);
  }
  double error_gain = gain_for(largest.error), size_gain = gain_for(largest.size);
  LineSums sums = {0};
#pragma unroll 1
  for (u64 index = row.start; index < row.end; index++) {
    if (is_selected(pair, index)) add_squares(&sums, terms_at(pair, index), error_gain, size_gain);
  }
  return rms_of(sums, error_gain, size_gain);
}

FN double row_bound(const Reduction* lines, LineTerms rms) {
  return lines->rtol * (rms.size + lines->floor) + lines->tiny;
}

FN void judge_row(LineSummary* summary, Pair pair, u64 row, LineSums sums) {
  const Reduction* lines = &pair.job->reduction;
  if (has_mask(pair.job) && sums.compared < fmin(sums.len, lines->min_len)) {
    LineSums* pooled = &summary->pooled;
    pooled->len += sums.len, pooled->compared += sums.compared;
    pooled->error += sums.error, pooled->size += sums.size;
    return;
  }
  double known = fmin(summary->margin * summary->margin, 1 - lines->uncertainty);
  if (is_surely_within(lines, sums, known)) return;
  LineTerms rms = rms_of(sums, lines->gain, lines->gain);
  bool is_clear = fabs(rms.error - row_bound(lines, rms)) > lines->uncertainty * rms.error &&
                  is_finite(rms.error + rms.size);
  if (!is_clear) rms = exact_rms(pair, row_range(lines, row));
  summary->margin = fmax(summary->margin, rms.error / row_bound(lines, rms));
  if (!(rms.error > row_bound(lines, rms))) return;
  double needed = rms.error * (1 + lines->uncertainty) - lines->tiny;
  summary->failed += 1;
  summary->first_failed = fmax(summary->first_failed, (double)(lines->count - row));
  summary->excess = fmax(summary->excess, needed / (lines->rtol * (rms.size + lines->floor)));
}

// Of a team of neighbouring threads, whose sums are of `len` elements in all.
FN LineSums team_sums(Slots slots, const Job* job, u32 team, double len, LineSums own) {
  LineSums sums = {len, len};
  if (has_mask(job)) sums.compared = team_reduce(slots, team, own.compared, false);
  sums.error = team_reduce(slots, team, own.error, false);
  sums.size = team_reduce(slots, team, own.size, false);
  return sums;
}

FN void reduce_rows(Slots slots, const Job* job, LineSummary* summary) {
  summary->margin = tile_max(slots, summary->margin);
  summary->failed = tile_sum(slots, summary->failed);
  if (summary->failed > 0) {
    summary->first_failed = tile_max(slots, summary->first_failed);
    summary->excess = tile_max(slots, summary->excess);
  }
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
      judge_row(&summary, pair, row, sums);
    }
  }

  reduce_rows(slots, job, &summary);
  summary.parts[0] = parts[0];
  summary.parts[1] = parts[1];
  PUBLISH(slots, LineSummary, summary, summaries + TILE);
}
