// Each tile's few first or worst elements, among those that are rejected or, if the job has no
// rule, among those that differ.
#include "job.h"
#include "reduce.h"

#define KEPT 10

// The more severe ranks higher, and then the lower index. An empty place has a negative severity.
typedef struct {
  double severity;
  u64 index;
} Ranked;

// A thread meets its indices in rising order, so a newcomer loses a tie.
FN void insert(Ranked* best, Ranked newcomer) {
  if (newcomer.severity <= best[KEPT - 1].severity) return;
  u32 place = KEPT - 1;
  for (; place > 0 && best[place - 1].severity < newcomer.severity; place--) {
    best[place] = best[place - 1];
  }
  best[place] = newcomer;
}

// Unless `by_severity`, every element counts as equally severe, and so the first ones win.
KERNEL void rank(JOB_PARAMETERS, u64 by_severity, GLOBAL Ranked* winners) {
  SHARED double slots[MAX_THREADS];
  Pair pair = JOB_PAIR;
  Range tile = own_tile(&job);
  Ranked empty = {-1, 0}, best[KEPT + 1];
  for (u32 place = 0; place <= KEPT; place++) best[place] = empty;

  for (u64 index = tile.start + THREAD; index < tile.end; index += THREADS) {
    if (!is_selected(pair, index)) continue;
    Values x = values_at(pair, index);
    Ranked element = {by_severity ? severity(x.a, x.e) : 0, index};
    bool competes = rule_count(&job) > 0 ? is_rejected(pair, index, x) : element.severity > 0;
    if (competes) insert(best, element);
  }

  Ranked winner = {0, 0};
  for (u32 place = 0, taken = 0; place < KEPT; place++) {
    if (winner.severity >= 0) {
      Exact own = {best[taken].severity, (double)(tile.end - best[taken].index)};
      Exact top = tile_max_exact(slots, own);
      winner.severity = top.near;
      winner.index = tile.end - (u64)top.rest;
      if (own.near == top.near && own.rest == top.rest) taken++;
    }
    if (THREAD == 0) winners[TILE * KEPT + place] = winner;
  }
}
