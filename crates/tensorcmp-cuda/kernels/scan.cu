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

#ifdef GROUP
#define ROUND_LEN GROUP

// Adds the whole group, or else nothing.
FN bool add_group(Groups* groups, const Summary* summary, Pair pair, Screen screen, u64 first) {
  const Job* job = pair.job;
  Lanes a, e;
  load_lanes(&a, pair.actual, actual_type(job), first);
  load_lanes(&e, pair.expected, expected_type(job), first);
  if (rule_count(job) > 0 && !is_inside(screen, &a, &e)) return false;
  // Doubt is harmless even if the group is declined below.
  if (tally_kind(job) == ROW_DOUBT) {
    RowRule rows = job->rules[0].as.automatic.rows;
    bool within_a_row = rows.count == 1 || rows.row_len % GROUP == 0;
    groups->doubts_a_row |= !(within_a_row & group_clearly_passes(rows, &a, &e));
  }
  return !MEASURES || measure_group(groups, &summary->measures, job, &a, &e);
}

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
#else
#define ROUND_LEN 1
#endif

// A thread takes every THREADS-th group of its tile, or every THREADS-th element.
FN void add_tile(Summary* summary, Pair pair, const ScanOptions* options,
                 volatile GLOBAL u8* agree) {
  Range tile = own_tile(pair.job);
  if (MEASURES) choose_origins(&summary->measures, &options->frame, pair, tile);
#ifdef GROUP
  Groups groups = {{0}};
  if (MEASURES) share_origins(&groups, &summary->measures);
#endif
  u64 first = tile.start + THREAD * ROUND_LEN;
#pragma unroll 1
  for (u32 rounds = 1; first < tile.end; first += THREADS * ROUND_LEN, rounds++) {
    if (!MEASURES && agree && rounds % ROUNDS_PER_LOOK == 0 && !*agree) {
      // So that a tile that was cut short can never read as one that passed.
      summary->judgement.rejected = 1;
      break;
    }
#ifdef GROUP
    bool is_whole = first + GROUP <= tile.end;
    if (is_whole && add_group(&groups, summary, pair, options->screen, first)) continue;
    Range group = {first, lesser(first + GROUP, tile.end)};
    bool rejects = add_elements(summary, pair, options, group);
#else
    bool rejects = add_element(summary, pair, options, first);
#endif
    if (!MEASURES && rejects && options->stops_early) {
      if (agree) *agree = 0;
      break;
    }
  }
#ifdef GROUP
  if (groups.doubts_a_row) summary->judgement.tally.maxima[0] = 1;
  if (MEASURES) include_groups(&summary->measures, &groups);
#endif
}

// Any of the outputs may be null. `agree` starts as 1, and the first rejection clears it.
KERNEL void scan(JOB_PARAMETERS, ARGUMENT ScanOptions options, GLOBAL Judgement* judgements,
                 GLOBAL Measures* measures, volatile GLOBAL u8* agree) {
  SHARED double slots[MAX_THREADS];
  Pair pair = {actual, expected, &job};
  Summary summary = {{0}};
  add_tile(&summary, pair, &options, agree);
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
