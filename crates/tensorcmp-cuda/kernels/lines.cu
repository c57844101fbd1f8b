// The reduction along rows or columns.
#include "columns.h"
#include "rows.h"

// Columns take `columns` and `kept`. Rows take `summaries`, and `kept` unless they are to be judged.
KERNEL void lines(JOB_PARAMETERS, ARGUMENT Range columns, GLOBAL LineSums* kept,
                  GLOBAL LineSummary* summaries) {
  SHARED double slots[MAX_THREADS];
  SHARED LinePart parts[2];
  Pair pair = JOB_PAIR;
#ifndef GROUP
  if (job.reduction.has_columns) {
    sum_columns(pair, columns, kept);
    return;
  }
#endif
  sum_rows(slots, parts, pair, kept, summaries);
}
