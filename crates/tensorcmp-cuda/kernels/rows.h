// Where a job's rows lie, and what becomes of their sums. The twin of `lines/rows.rs`.
//
// A tile judges the rows that lie wholly inside it. The host gets those that leave doubt, and each
// tile's share of the others.
#pragma once
#include "line.h"
#include "tally.h"

FN u64 row_of(const Reduction* lines, u64 index) {
  return lesser(index / lines->row_len, lines->count - 1);
}

// The last row takes in any elements left over.
FN Range row_range(const Reduction* lines, u64 row) {
  u64 start = row * lines->row_len;
  Range range = {start, row + 1 == lines->count ? lines->tensor_len : start + lines->row_len};
  return range;
}

// The share of its bound that a line uses, or infinity if it leaves doubt.
FN double share_used_by_line(const Reduction* lines, LineSums sums) {
  double error = sqrt(sums.error / sums.compared) / lines->gain;
  double size = sqrt(sums.size / sums.compared) / lines->gain;
  double bound = lines->rtol * (size + lines->floor) + lines->tiny;
  double lost = size > 0 ? size / 2 + lines->negligible : bound;
  bool is_within = error <= fmin(bound, lost) * lines->certainty && is_finite(size);
  return is_within ? error / bound : INF;
}

// Returns whether a whole row needs nothing from the host. A report keeps the rows' margin too.
FN bool settle_row(Tally* tally, const Job* job, LineSums sums) {
  const Reduction* lines = &job->reduction;
  if (has_mask(job) && sums.compared < fmin(sums.len, lines->min_len)) {
    tally_pooled_row(tally, sums);
  } else if (!is_surely_within(lines, sums, MEASURES ? tally->maxima[0] : 1)) {
    double share = share_used_by_line(lines, sums);
    if (share == INF) return false;
    if (MEASURES) raise_to(&tally->maxima[0], share);
  }
  return true;
}
