// Summing a line with a team of threads, and handing it to the host.
#pragma once
#include "job.h"
#include "list.h"
#include "reduce.h"

// A line, or one tile's part of it, from the element at `start` on.
typedef struct {
  u64 start;
  LineSums sums;
} LinePart;

// The doubles in a strip's part of a row: its selected elements, its error and its size.
#define PART_LEN 3

// The list of a kernel's LIST_PARAMETERS.
#define LINE_LIST \
  { listed, count, lists_any }

typedef struct {
  GLOBAL LinePart* listed;
  GLOBAL u64* count;
  volatile GLOBAL u8* lists_any;
} LineList;

// With no limit every line is listed, each at its own `place`. Otherwise the few take turns.
FN void list_line(LineList list, const Reduction* lines, u64 place, LinePart part) {
  if (lines->has_limit) place = take_place(list.count, list.lists_any);
  if (place < ROOM_FOR(LinePart)) list.listed[place] = part;
}

// `place` counts from the first column of the job's range. One that is within a limit is left out.
FN void list_column(LineList list, const Job* job, u64 place, LineSums sums) {
  const Reduction* lines = &job->reduction;
  LinePart part = {job->range.start + place, sums};
  if (!lines->has_limit || !is_surely_within(lines, sums, 1)) list_line(list, lines, place, part);
}

FN void add_element_to_line(LineSums* sums, Pair pair, u64 index, Values stored) {
  const Job* job = pair.job;
  Values x = seen_with(job->change, pair, index, stored);
  add_squares(sums, line_terms(&job->reduction, has_excuses(job), x.a, x.e), job->reduction.gain);
}

// Of a team of neighbouring threads, whose sums are of `len` elements in all.
FN LineSums team_sums(Slots slots, const Job* job, u32 team, double len, LineSums own) {
  LineSums sums = {len, len};
  if (has_mask(job)) sums.compared = team_reduce(slots, team, own.compared, false);
  sums.error = team_reduce(slots, team, own.error, false);
  sums.size = team_reduce(slots, team, own.size, false);
  if (has_peaks(job)) sums.peak = team_reduce(slots, team, own.peak, true);
  return sums;
}
