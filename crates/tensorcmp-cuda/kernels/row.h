// Where `auto`'s rows lie in a job, and what each element adds to its row.
#pragma once
#include "job.h"

FN u64 row_of(RowRule rows, u64 index) { return lesser(index / rows.row_len, rows.count - 1); }

// The last row takes in any elements left over.
FN Range row_range(RowRule rows, const Job* job, u64 row) {
  u64 start = row * rows.row_len;
  Range range = {start, row + 1 == rows.count ? job->range.end : start + rows.row_len};
  return range;
}

FN RowTerms terms_at(RowRule rows, Pair pair, u64 index) {
  return row_terms(rows, actual_at(pair, index), expected_at(pair, index));
}
