// The verdict pass and, with MEASURES, the report pass. Each tile yields one summary.
#include "group.h"

typedef struct {
  // The elements that are selected, those rejected, and those of them that are not finite.
  double compared, rejected, rejected_non_finite;
  // Only with MEASURES: the largest severity of a rejected element, and the rule's margin.
  double worst, margin;
  Tally tally;
} Judgement;

typedef struct {
  Frame frame;
  Screen screen;
  LiftedTolerance tolerance;
  // Whether a thread may stop at its first rejection.
  u64 stops_early;
} ScanOptions;

// Looking at `agree` is a trip to memory, so a thread makes it once in this many rounds.
#define ROUNDS_PER_LOOK 16

// A thread keeps its counts in a register each, until they are summed into the judgement.
typedef struct {
  u32 compared, rejected, rejected_non_finite;
  Judgement judgement;
  Measures measures;
} Summary;

// Returns whether the element is rejected.
FN bool add_element(Summary* summary, Pair pair, const ScanOptions* options, u64 index) {
  if (!is_selected(pair, index)) return false;
  Values x = values_at(pair, index);
  Judgement* judgement = &summary->judgement;
  if (has_mask(pair.job)) summary->compared++;
  tally_element(&judgement->tally, pair, index, x);
  if (MEASURES) measure_element(&summary->measures, &options->frame, x.a, x.e);
  if (MEASURES && has_margin(pair.job)) raise_to(&judgement->margin, margin_at(pair, index, x));
  if (!is_rejected(pair, index, x)) return false;
  summary->rejected++;
  if (!both_finite(x.a, x.e)) summary->rejected_non_finite++;
  if (MEASURES) raise_to(&judgement->worst, severity(x.a, x.e));
  return true;
}

// Whether another tile has found a rejection, so that this one may stop.
FN bool is_called_off(Summary* summary, volatile GLOBAL u8* agree, u32 rounds) {
  if (MEASURES || !agree || rounds % ROUNDS_PER_LOOK != 0 || *agree) return false;
  // So that a tile that was cut short can never read as one that passed.
  summary->rejected = 1;
  return true;
}

FN bool stops_after(bool rejects, const ScanOptions* options, volatile GLOBAL u8* agree) {
  if (MEASURES || !rejects || !options->stops_early) return false;
  if (agree) *agree = 0;
  return true;
}

#ifdef GROUP
#include "line_doubt.h"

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
  bool has_rows = tally_kind(job) == TALLY_LINE_DOUBT;
  RowWatch watch = {{0}};
  if (has_rows) watch = watch_rows(job, first);
  Groups groups = {{0}};
  if (MEASURES) share_origins(&groups, &summary->measures);
#pragma unroll 1
  for (u32 rounds = 1; first < tile.end; first += THREADS * GROUP, rounds++) {
    if (is_called_off(summary, agree, rounds)) break;
    bool is_added = first + GROUP <= tile.end, is_clear = false;
    if (is_added) {
      Group group;
      load_group(&group, pair, first, selected_lanes(pair, first));
      is_clear = has_rows && group_clearly_passes(watch.limit, &group);
      is_added = (rule_count(job) == 0 || is_inside(screen, &group)) &&
                 (!MEASURES ||
                  measure_group(&groups, &summary->measures, options->tolerance, job, &group));
      if (is_added) groups.count += count_of(group.selected);
    }
    Range range = {first, lesser(first + GROUP, tile.end)};
    if (has_rows) watch_group(&watch, pair, range, is_clear);
    bool rejects = !is_added && add_elements(summary, pair, options, range);
    if (stops_after(rejects, options, agree)) break;
  }
  if (watch.doubts) summary->judgement.tally.maxima[0] = 1;
  if (has_mask(job)) summary->compared += groups.count;
  if (!MEASURES) return;
  summary->judgement.margin = fmax(summary->judgement.margin, (double)groups.margin);
  include_groups(&summary->measures, &groups);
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

FN void reduce_judgement(Slots slots, const Job* job, Summary* summary) {
  Judgement* judgement = &summary->judgement;
  Range tile = own_tile(job);
  judgement->compared =
      has_mask(job) ? tile_sum(slots, summary->compared) : (double)(tile.end - tile.start);
  judgement->rejected = tile_sum(slots, summary->rejected);
  if (judgement->rejected > 0) {
    judgement->rejected_non_finite = tile_sum(slots, summary->rejected_non_finite);
    if (MEASURES) judgement->worst = tile_max(slots, judgement->worst);
  }
  if (MEASURES && has_margin(job)) judgement->margin = tile_max(slots, judgement->margin);
  reduce_tally(slots, job, &judgement->tally);
}

// Any of the outputs may be null. `agree` starts as 1, and the first rejection clears it.
KERNEL void scan(JOB_PARAMETERS, ARGUMENT ScanOptions options, GLOBAL Judgement* judgements,
                 GLOBAL Measures* measures, volatile GLOBAL u8* agree) {
  SHARED double slots[MAX_THREADS];
  Pair pair = JOB_PAIR;
  Summary summary = {{0}};
  if (MEASURES) choose_origins(&summary.measures, &options.frame, pair, own_tile(&job));
  add_tile(&summary, pair, &options, own_tile(&job), agree);
  if (!judgements) return;

  reduce_judgement(slots, &job, &summary);
  PUBLISH(slots, Judgement, summary.judgement, judgements + TILE);
  if (!MEASURES) return;
  reduce_measures(slots, &job, summary.judgement.compared, &summary.measures);
  PUBLISH(slots, Measures, summary.measures, measures + TILE);
}
