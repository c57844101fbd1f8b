// The sums of some columns, over the sampled rows. A team of threads takes each column.
#include "line.h"

// The job's range is of columns.
KERNEL void columns(JOB_PARAMETERS, LIST_PARAMETERS(LinePart)) {
  SHARED double slots[MAX_THREADS];
  Pair pair = JOB_PAIR;
  LineList list = LINE_LIST;
  const Reduction* lines = &job.reduction;
  Lattice rows = lines->sampled;
  u32 team = job.team, member = THREAD % team;
  u64 place = (TILE * THREADS + THREAD) / team, column = job.range.start + place;

  LineSums sums = {0};
#pragma unroll 1
  for (u32 k = member; k < rows.count && column < job.range.end; k += team) {
    u64 index = k * rows.step % rows.len * lines->row_len + column;
    if (!is_selected(pair, index)) continue;
    add_element_to_line(&sums, pair, index, values_at(pair, index));
  }
  sums = team_sums(slots, &job, team, (double)rows.count, sums);
  if (member == 0 && column < job.range.end) list_column(list, &job, place, sums);
}
