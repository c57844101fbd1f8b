// Adds up the parts of each row that `strips.cu` has left. A team of threads takes each row.
#include "line.h"

// The job's range is of rows.
KERNEL void join_rows(JOB_PARAMETERS, const GLOBAL double* parts, u64 strip_count,
                      GLOBAL LinePart* rows) {
  SHARED double slots[MAX_THREADS];
  u32 team = job.team, member = THREAD % team;
  u64 row = (TILE * THREADS + THREAD) / team, row_len = job.reduction.row_len;

  LineSums sums = {0};
#pragma unroll 1
  for (u32 strip = member; strip < strip_count && row < job.range.end; strip += team) {
    const GLOBAL double* own = parts + (row * strip_count + strip) * PART_LEN;
    sums.compared += own[0], sums.error += own[1], sums.size += own[2];
  }
  LinePart whole = {row * row_len, team_sums(slots, &job, team, (double)row_len, sums)};
  if (member == 0 && row < job.range.end) rows[row] = whole;
}
