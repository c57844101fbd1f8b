// What a thread gathers in a scan, one element at a time, and how a tile's threads combine it.
#pragma once
#include "line.h"
#include "measures.h"
#include "tally.h"

// A tolerance in f32, times LIFT. A pair within `screened_share` of it is inside the screen.
typedef struct {
  float rtol, atol, least, screened_share;
} LiftedTolerance;

typedef struct {
  Frame frame;
  Screen screen;
  LiftedTolerance tolerance;
  // Whether a thread may stop at its first rejection.
  u64 stops_early;
} ScanOptions;

typedef struct {
  // The elements that are selected, those rejected, and those of them that are not finite.
  double compared, rejected, rejected_non_finite;
  // Only with MEASURES: the largest severity of a rejected element, and the rule's margin.
  double worst, margin;
  Tally tally;
} Judgement;

// The row in which a tile starts, its place there, and how many rows it has a part of.
typedef struct {
  u64 first;
  u32 start, count;
} TileRows;

// On the fast path this lies in memory, which leaves the registers to the `Walk`.
typedef struct {
  TileRows rows;
  // These are summed into the judgement at the end.
  u32 compared, rejected, rejected_non_finite;
  Judgement judgement;
  Measures measures;
} Summary;

// A verdict leaves the measures untouched, since to clear them would cost it memory traffic.
FN void start_summary(Summary* summary) {
  Summary none = {0};
  summary->compared = summary->rejected = summary->rejected_non_finite = 0;
  summary->judgement = none.judgement;
  if (MEASURES) summary->measures = none.measures;
}

// Returns whether the element, which must be selected, is rejected.
FN bool add_element(Summary* summary, Pair pair, const ScanOptions* options, u64 index, Values x) {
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

FN void reduce_judgement(Slots slots, const Job* job, double len, Summary* summary) {
  Judgement* judgement = &summary->judgement;
  judgement->compared = has_mask(job) ? tile_sum(slots, summary->compared) : len;
  judgement->rejected = tile_sum(slots, summary->rejected);
  if (judgement->rejected > 0) {
    judgement->rejected_non_finite = tile_sum(slots, summary->rejected_non_finite);
    if (MEASURES) judgement->worst = tile_max(slots, judgement->worst);
  }
  if (MEASURES && has_margin(job)) judgement->margin = tile_max(slots, judgement->margin);
  reduce_tally(slots, job, &judgement->tally);
}

// Sends the host the summary of this tile, which has `len` elements.
FN void publish_summary(Slots slots, const Job* job, double len, Summary* summary,
                        GLOBAL Judgement* judgements, GLOBAL Measures* measures) {
  reduce_judgement(slots, job, len, summary);
  PUBLISH(slots, Judgement, summary->judgement, judgements + TILE);
  if (!MEASURES) return;
  reduce_measures(slots, job, summary->judgement.compared, &summary->measures);
  PUBLISH(slots, Measures, summary->measures, measures + TILE);
}
