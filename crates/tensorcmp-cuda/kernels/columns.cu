// The sums of some columns, over the sampled rows. A team of threads takes each column.
#include "line.h"

KERNEL void columns(JOB_PARAMETERS, ARGUMENT Range numbers, LIST_PARAMETERS) {
  SHARED double slots[MAX_THREADS];
  Pair pair = JOB_PAIR;
  LineList list = LINE_LIST;
  const Reduction* lines = &job.reduction;
  Lattice rows = lines->sampled;
  u32 team = job.team, member = THREAD % team;
  u64 place = (TILE * THREADS + THREAD) / team, column = numbers.start + place;

  LinePart part = {column};
#pragma unroll 1
  for (u32 k = member; k < rows.count && column < numbers.end; k += team) {
    u64 index = k * rows.step % rows.len * lines->row_len + column;
    if (!is_selected(pair, index)) continue;
    add_element_to_line(&part.sums, pair, index, values_at(pair, index));
  }
  part.sums = team_sums(slots, &job, team, (double)rows.count, part.sums);
  if (member != 0 || column >= numbers.end) return;
  if (lines->has_limit && is_surely_within(lines, part.sums, 1)) return;
  list_line(list, lines, place, part);
}
