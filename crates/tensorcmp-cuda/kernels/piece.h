// What a thread takes in one round of a scan: a group if the job has them, or else one element.
#pragma once
#include "summary.h"

#ifdef GROUP
#include "group_line.h"
#include "group_measures.h"
#define PIECE_LEN GROUP
#else
#define PIECE_LEN 1
#endif

// Where a thread is in its tile, and all that it carries from one piece to the next. Places count
// from the start of the tile's first piece.
typedef struct {
  // Its row, counted from the tile's first; the tile's part of that row; and its piece of that
  // part.
  u32 row, start, end, first;
  u32 rounds;
  bool has_rejected;
  LineSums sums;
#ifdef GROUP
  MaskRun run;
  GroupMeasures measures;
  // The elements that the fast path has judged.
  u32 count;
#endif
} Walk;

#ifdef GROUP
FN void start_walk(Walk* walk, Summary* summary) {
  if (MEASURES) share_origins(&walk->measures, &summary->measures);
}

// The element path, for these lanes of the group at `first`.
OUTLINED_FN void add_lanes(Walk* walk, Summary* summary, Pair pair, const ScanOptions* options,
                           u64 first, u32 unsummed, u32 unjudged) {
#pragma unroll 1
  for (u32 k = 0; k < GROUP; k++) {
    if (!has_lane(unsummed | unjudged, k)) continue;
    Values x = values_at(pair, first + k);
    if (has_rows(pair.job) && has_lane(unsummed, k)) {
      add_element_to_line(&walk->sums, pair, first + k, x);
    }
    if (has_lane(unjudged, k))
      walk->has_rejected |= add_element(summary, pair, options, first + k, x);
  }
}

// Without the fields that this job never reads, which would take registers just to be copied.
FN Walk needed_part(const Walk* walk, const Job* job) {
  Walk part = {0, walk->start, walk->end, walk->first};
  if (has_rows(job)) {
    part.row = walk->row;
    part.sums.error = walk->sums.error, part.sums.size = walk->sums.size;
    if (has_mask(job)) part.sums.compared = walk->sums.compared;
    if (has_peaks(job)) part.sums.peak = walk->sums.peak;
  }
  if (has_mask(job) && !HAS_DENSE_MASK) part.run = walk->run;
  if (MEASURES || has_mask(job)) part.count = walk->count;
  if (MEASURES) part.measures = walk->measures;
  if (!MEASURES) part.rounds = walk->rounds, part.has_rejected = walk->has_rejected;
  return part;
}

FN void add_lanes_if_any(Walk* walk, Summary* summary, Pair pair, const ScanOptions* options,
                         u64 first, u32 unsummed, u32 unjudged) {
  if ((unsummed | unjudged) == 0) return;
  // Whatever lives through a call is spilt for good, so the walk crosses this one as a copy.
  Walk copy = needed_part(walk, pair.job);
  add_lanes(&copy, summary, pair, options, first, unsummed, unjudged);
  *walk = needed_part(&copy, pair.job);
}

// `first` is the index of the walk's piece.
FN void add_piece(Walk* walk, Summary* summary, Pair pair, const ScanOptions* options, u64 first) {
  const Job* job = pair.job;
  u32 from = max(walk->first, walk->start) - walk->first;
  u32 to = min(walk->end - walk->first, (u32)GROUP), unsummed = 0, unjudged = 0;
  // A vector must not reach past the end of a tensor.
  if ((IS_DENSE || HAS_DENSE_MASK) && to < GROUP && first + GROUP > job->len) {
#pragma unroll 1
    for (; from < to; from++) unjudged |= (u32)is_selected(pair, first + from) << from;
    unsummed = unjudged;
  } else {
    do {
      Span span = span_from(job, first, from, to);
      u32 selected = selected_lanes(&walk->run, pair, first, walk->first, from, span.end);
      from = span.end;
      // To wait for a dense mask would halve the loads in flight.
      if (has_mask(job) && !HAS_DENSE_MASK && selected == 0) continue;
      Group group;
      load_group(&group, pair, first, span, selected);
      if (has_rows(job) && !add_group_to_line(&walk->sums, job, &group)) unsummed |= selected;
      if (MEASURES ? measure_group(&walk->measures, &summary->measures, options, job, &group)
                   : is_plainly_close(options->screen, job, &group)) {
        if (MEASURES || has_mask(job)) walk->count += COUNT_ONES(selected);
      } else {
        unjudged |= selected;
      }
    } while (!IS_DENSE && from < to);
  }
  add_lanes_if_any(walk, summary, pair, options, first, unsummed, unjudged);
}

FN void finish_walk(const Walk* walk, Summary* summary, const Job* job) {
  if (has_mask(job)) summary->compared += walk->count;
  if (!MEASURES) return;
  raise_to(&summary->judgement.margin, walk->measures.margin);
  include_groups(&summary->measures, &walk->measures, walk->count);
}
#else
FN void start_walk(Walk* walk, Summary* summary) {}
FN void finish_walk(const Walk* walk, Summary* summary, const Job* job) {}

FN void add_piece(Walk* walk, Summary* summary, Pair pair, const ScanOptions* options, u64 index) {
  if (!is_selected(pair, index)) return;
  Values x = values_at(pair, index);
  if (has_rows(pair.job)) add_element_to_line(&walk->sums, pair, index, x);
  walk->has_rejected |= add_element(summary, pair, options, index, x);
}
#endif
