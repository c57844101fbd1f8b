// `auto`'s test of each row. The twin of `criteria/auto/rows`.
//
// A tile judges the rows that lie wholly inside it. Its share of the others goes to the host.
#include "reduce.h"
#include "row.h"

// A team has about one thread for this many of a row's elements.
#define TERMS_PER_THREAD 32

typedef struct {
  double row, len;
  RowTerms sums;
} RowPart;

typedef struct {
  double failed;
  // The first row that failed, as its distance from the number of rows; 0 if none did.
  double first_failed;
  // The factor by which rtol would have to grow for every row to pass.
  double excess;
  // Of the tile's first row and its last; of length 0 if there is no such part.
  RowPart parts[2];
} RowSummary;

FN RowTerms rms_of(RowTerms sums, Range row, double error_gain, double size_gain) {
  double len = (double)(row.end - row.start);
  RowTerms rms = {sqrt(sums.error / len) / error_gain, sqrt(sums.size / len) / size_gain};
  return rms;
}

FN double gain_for(double largest) { return pow2(clamped(-exponent_of(largest), -1022, 1022)); }

// Summed plainly and in order, as the CPU does it, so that both give a borderline row one verdict.
FN RowTerms exact_rms(RowRule rows, Pair pair, Range row) {
  RowTerms largest = {0, 0}, sums = {0, 0};
#pragma unroll 1
  for (u64 index = row.start; index < row.end; index++) {
    RowTerms terms = terms_at(rows, pair, index);
    largest.error = fmax(largest.error, terms.error);
    largest.size = fmax(largest.size, terms.size);
  }
  double error_gain = gain_for(largest.error), size_gain = gain_for(largest.size);
#pragma unroll 1
  for (u64 index = row.start; index < row.end; index++) {
    sums = plus_squares(sums, terms_at(rows, pair, index), error_gain, size_gain);
  }
  return rms_of(sums, row, error_gain, size_gain);
}

FN double row_bound(RowRule rows, RowTerms rms) {
  return rows.rtol * (rms.size + rows.least_size) + rows.tiny;
}

FN void judge_row(RowSummary* summary, RowRule rows, Pair pair, u64 row, RowTerms sums) {
  Range range = row_range(rows, pair.job, row);
  if (clearly_passes(rows, sums, (double)(range.end - range.start))) return;
  RowTerms rms = rms_of(sums, range, rows.gain, rows.gain);
  bool is_clear = fabs(rms.error - row_bound(rows, rms)) > rows.uncertainty * rms.error &&
                  is_finite(rms.error + rms.size);
  if (!is_clear) rms = exact_rms(rows, pair, range);
  if (!(rms.error > row_bound(rows, rms))) return;
  double needed = rms.error * (1 + rows.uncertainty) - rows.tiny;
  summary->failed += 1;
  summary->first_failed = fmax(summary->first_failed, (double)(rows.count - row));
  summary->excess = fmax(summary->excess, needed / (rows.rtol * (rms.size + rows.least_size)));
}

// Unless `kept` is null, whole rows are not judged: their sums go there, the job's first row first.
KERNEL void rows(JOB_PARAMETERS, GLOBAL RowTerms* kept, GLOBAL RowSummary* summaries) {
  SHARED double slots[MAX_THREADS];
  SHARED RowPart parts[2];
  Pair pair = {actual, expected, &job};
  RowRule rule = job.rules[0].as.automatic.rows;
  Range tile = own_tile(&job);
  u64 first_row = row_of(rule, tile.start), last_row = row_of(rule, tile.end - 1);
  u32 team = 1;
  while (team < THREADS && team * TERMS_PER_THREAD < rule.row_len) team *= 2;
  RowSummary summary = {0};
  if (THREAD < 2) parts[THREAD] = summary.parts[0];

  for (u64 base = first_row; base <= last_row; base += THREADS / team) {
    u64 row = base + THREAD / team;
    Range whole = row_range(rule, &job, row);
    u64 start = whole.start > tile.start ? whole.start : tile.start;
    u64 end = row <= last_row ? lesser(whole.end, tile.end) : 0;
    RowTerms sums = {0, 0};
    for (u64 index = start + THREAD % team; index < end; index += team) {
      sums = plus_squares(sums, terms_at(rule, pair, index), rule.gain, rule.gain);
    }
    sums.error = team_reduce(slots, team, sums.error, false);
    sums.size = team_reduce(slots, team, sums.size, false);
    if (THREAD % team != 0 || row > last_row) continue;
    if (start != whole.start || end != whole.end) {
      RowPart part = {(double)row, (double)(end - start), sums};
      parts[row == first_row ? 0 : 1] = part;
    } else if (kept) {
      kept[row - row_of(rule, job.range.start)] = sums;
    } else {
      judge_row(&summary, rule, pair, row, sums);
    }
  }

  summary.failed = tile_sum(slots, summary.failed);
  summary.first_failed = tile_max(slots, summary.first_failed);
  summary.excess = tile_max(slots, summary.excess);
  summary.parts[0] = parts[0];
  summary.parts[1] = parts[1];
  PUBLISH(slots, RowSummary, summary, summaries + TILE);
}
