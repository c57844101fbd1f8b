// The verdict pass and, with MEASURES, the report pass. Each tile yields one summary.
#include "group.h"

typedef struct {
  double rejected;
  // The largest severity of a rejected element. Only with MEASURES.
  double worst;
  Tally tally;
} Judgement;

typedef struct {
  Frame frame;
  Screen screen;
  // Whether a thread may stop at its first rejection.
  u64 stops_early;
} ScanOptions;

// Looking at `agree` is a trip to memory, so a thread makes it once in this many rounds.
#define ROUNDS_PER_LOOK 16

typedef struct {
  Judgement judgement;
  Measures measures;
} Summary;

// Returns whether the element is rejected.
FN bool add_element(Summary* summary, Pair pair, const ScanOptions* options, u64 index) {
  Value a = actual_at(pair, index), e = expected_at(pair, index);
  Judgement* judgement = &summary->judgement;
  tally_element(&judgement->tally, pair.job, index, a, e);
  if (MEASURES) measure_element(&summary->measures, &options->frame, a, e);
  if (!is_rejected(pair.job, a, e)) return false;
  judgement->rejected += 1;
  if (MEASURES) judgement->worst = fmax(judgement->worst, severity(a, e));
  return true;
}

// Whether another tile has found a rejection, so that this one may stop.
FN bool is_called_off(Summary* summary, volatile GLOBAL u8* agree, u32 rounds) {
  if (MEASURES || !agree || rounds % ROUNDS_PER_LOOK != 0 || *agree) return false;
  // So that a tile that was cut short can never read as one that passed.
  summary->judgement.rejected = 1;
  return true;
}

FN bool stops_after(bool rejects, const ScanOptions* options, volatile GLOBAL u8* agree) {
  if (MEASURES || !rejects || !options->stops_early) return false;
  if (agree) *agree = 0;
  return true;
}

#ifdef GROUP
#include "row_doubt.h"

// Returns whether any is rejected. Out of line, its many sums leave the registers to the groups.
#if MEASURES
OUTLINED_FN
#else
FN
#endif
bool add_elements(Summary* summary, Pair pair, const ScanOptions* options, Range range) {
  bool rejects = false;
#pragma unroll 1
  for (u64 index = range.start; index < range.end; index++) {
    rejects |= add_element(summary, pair, options, index);
  }
  return rejects;
}

// A thread takes every THREADS-th group of its tile.
FN void add_tile(Summary* summary, Pair pair, const ScanOptions* options, Range tile,
                 volatile GLOBAL u8* agree) {
  const Job* job = pair.job;
  u64 first = tile.start + THREAD * GROUP;
  Screen screen = {options->screen.rtol, fmin(options->screen.atol, F32_MAX)};
  bool has_rows = tally_kind(job) == ROW_DOUBT;
  RowWatch watch = {{0}};
  if (has_rows) watch = watch_rows(job, first);
  Groups groups = {{0}};
  if (MEASURES) share_origins(&groups, &summary->measures);
#pragma unroll 1
  for (u32 rounds = 1; first < tile.end; first += THREADS * GROUP, rounds++) {
    if (is_called_off(summary, agree, rounds)) break;
    bool is_added = first + GROUP <= tile.end, is_clear = false;
    if (is_added) {
      Lanes a, e;
      load_lanes(&a, pair.actual, actual_type(job), first);
      load_lanes(&e, pair.expected, expected_type(job), first);
      is_clear = has_rows && group_clearly_passes(watch.rule, &a, &e);
      is_added = (rule_count(job) == 0 || is_inside(screen, &a, &e)) &&
                 (!MEASURES || measure_group(&groups, &summary->measures, job, &a, &e));
    }
    Range group = {first, lesser(first + GROUP, tile.end)};
    if (has_rows) watch_group(&watch, pair, group, is_clear);
    bool rejects = !is_added && add_elements(summary, pair, options, group);
    if (stops_after(rejects, options, agree)) break;
  }
  if (watch.doubts) summary->judgement.tally.maxima[0] = 1;
  if (MEASURES) include_groups(&summary->measures, &groups);
}
#else
// A thread takes every THREADS-th element of its tile.
FN void add_tile(Summary* summary, Pair pair, const ScanOptions* options, Range tile,
                 volatile GLOBAL u8* agree) {
  u64 first = tile.start + THREAD;
#pragma unroll 1
  for (u32 rounds = 1; first < tile.end; first += THREADS, rounds++) {
    if (is_called_off(summary, agree, rounds)) break;
    if (stops_after(add_element(summary, pair, options, first), options, agree)) break;
  }
}
#endif

// Any of the outputs may be null. `agree` starts as 1, and the first rejection clears it.
KERNEL void scan(JOB_PARAMETERS, ARGUMENT ScanOptions options, GLOBAL Judgement* judgements,
                 GLOBAL Measures* measures, volatile GLOBAL u8* agree) {
  SHARED double slots[MAX_THREADS];
  Pair pair = {actual, expected, &job};
  Summary summary = {{0}};
  if (MEASURES) choose_origins(&summary.measures, &options.frame, pair, own_tile(&job));
  add_tile(&summary, pair, &options, own_tile(&job), agree);
  if (!judgements) return;

  Judgement* judgement = &summary.judgement;
  judgement->rejected = tile_sum(slots, judgement->rejected);
  if (MEASURES && judgement->rejected > 0) judgement->worst = tile_max(slots, judgement->worst);
  reduce_tally(slots, &job, &judgement->tally);
  PUBLISH(slots, Judgement, *judgement, judgements + TILE);
  if (!MEASURES) return;
  reduce_measures(slots, &job, own_tile(&job), &summary.measures);
  PUBLISH(slots, Measures, summary.measures, measures + TILE);
}
