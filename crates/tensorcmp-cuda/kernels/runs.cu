// The reading of `quantized`. A thread sums each run, as `criteria/quantized/tally.rs` defines.
//
// A tile totals the runs that plainly pass, and lists the sums of the others for the host to judge.
#include "job.h"
#include "list.h"
#include "reduce.h"
#include "steps.h"

// Sums have no unit here, and the host multiplies two of them, so values must be within this of 1.
#define WIDEST_RANGE 0x1p200

typedef struct {
  u64 run_len;
  // Whether actual's steps count, and expected's.
  u32 has_steps[2];
  u32 equal_nan;
  // The sides are to change places.
  u32 is_reversed;
  // The fields of `Steps`, and then the constants NEAREST, FAR and LOST.
  double epsilon, least, without_scale, nearest, far, lost;
  // A run is clear if dd is below this share of its squared steps and nothing is lost, unless an
  // element strays while de is above this share of ee.
  double clear_below, grown_from;
  // For a run's weight, its squared steps are at least this share of dd.
  double least_steps;
} RunRule;

// A run's number, and its `RunSums`.
typedef struct {
  u64 number;
  double count, d, dd, de, ee, steps, largest_loss;
  u32 overshoots, far, lost;
  u16 strays, is_broken;
} RunSums;

typedef struct {
  // The `Totals` of a tile's clear runs.
  double count, runs, d, dd, de, ee, plain[2], overshoots, strays;
  // Their largest ratio of dd to squared steps, and the first run that has it.
  double worst_ratio, worst_run;
  // If this is set, all that the tile has found is void.
  double needs_host;
} ClearRuns;

// One side's element, and the largest step of the sides so far.
FN Value read_side(Pair pair, u32 side, u64 index, const RunRule* rule, Block* block, float* step) {
#if HAS_SCALES
  ScaledSide own = scaled_side(pair, side);
  if (is_scaled(own)) {
    float code = code_at(own, index);
    if (index >= block->end) *block = block_around(own, index, code);
    if (rule->has_steps[side]) {
      *step = fmax(*step, step_of(&own.scaled->numbers, block->scale, code));
    }
    return f32_value(value_of(own.scaled, block->factors, code));
  }
#endif
  return stored_at(pair, side, index);
}

FN void add_error(RunSums* run, const RunRule* rule, double a, double e, double d, double step) {
  bool strays = fabs(d) > rule->nearest * step, is_far = fabs(d) > rule->far * step;
  bool is_lost = is_far && fabs(d) > rule->lost * fmax(fabs(a), fabs(e));
  run->count += 1, run->d += d;
  run->dd += d * d, run->de += d * e, run->ee += e * e, run->steps += step * step;
  run->strays |= strays;
  run->overshoots += strays && e != 0 && (d > 0) == (e > 0) && !is_lost;
  run->far += is_far, run->lost += is_lost;
  if (is_lost) run->largest_loss = fmax(run->largest_loss, fabs(d));
}

// Returns whether the sums can be trusted.
FN bool sum_run(RunSums* run, Pair pair, const RunRule* rule, Range range) {
  Block a_block = {0}, e_block = {0};
  double size = 0, widest_step = 0;
  bool is_unsure = false;
#pragma unroll 1
  for (u64 index = range.start; index < range.end; index++) {
    if (!is_selected(pair, index)) continue;
    float stored = 0;
    Value actual = read_side(pair, 0, index, rule, &a_block, &stored);
    Value expected = read_side(pair, 1, index, rule, &e_block, &stored);
    Value a = rule->is_reversed ? expected : actual, e = rule->is_reversed ? actual : expected;
    is_unsure |= a_block.is_unsure || e_block.is_unsure;
    double step = stored > 0 ? stored : rule->without_scale;
    step = fmax(fmax(step, rule->epsilon * fabs(e.re.near)), rule->least);
    if (!both_finite(a, e) || !is_finite(step)) {
      run->is_broken |= !equal(a, e) && !(rule->equal_nan && both_nan(a, e));
      continue;
    }
    double d = difference(a, e).near;
    add_error(run, rule, a.re.near, e.re.near, d, step);
    size = fmax(size, fmax(fabs(d), fabs(e.re.near))), widest_step = fmax(widest_step, step);
  }
  // Where both sides are all zeros, the steps change nothing.
  double unit = fmax(size, widest_step);
  return size == 0 || (!is_unsure && unit < WIDEST_RANGE && unit > 1 / WIDEST_RANGE);
}

FN bool is_clear(const RunSums* run, const RunRule* rule) {
  bool has_grown = run->strays && run->de > rule->grown_from * run->ee;
  bool is_near = run->dd == 0 || run->dd < rule->clear_below * run->steps;
  return is_near && !has_grown && run->lost == 0 && !run->is_broken;
}

// A thread meets its runs in rising order.
FN void add_clear(ClearRuns* all, const RunSums* run, const RunRule* rule) {
  all->count += run->count, all->runs += run->count > 0 ? 1 : 0;
  if (run->dd + run->ee == 0) return;
  double weight = run->steps > 0 ? run->count / fmax(run->steps, rule->least_steps * run->dd) : 0;
  all->d += sqrt(weight) * run->d;
  all->dd += weight * run->dd, all->de += weight * run->de, all->ee += weight * run->ee;
  all->plain[0] += run->dd, all->plain[1] += run->ee;
  all->overshoots += run->overshoots, all->strays += run->strays;
  double ratio = run->dd / run->steps;
  if (ratio > all->worst_ratio) all->worst_ratio = ratio, all->worst_run = (double)run->number;
}

FN void reduce_clear(Slots slots, ClearRuns* all) {
  all->count = tile_sum(slots, all->count), all->runs = tile_sum(slots, all->runs);
  all->d = tile_sum(slots, all->d), all->dd = tile_sum(slots, all->dd);
  all->de = tile_sum(slots, all->de), all->ee = tile_sum(slots, all->ee);
  all->plain[0] = tile_sum(slots, all->plain[0]), all->plain[1] = tile_sum(slots, all->plain[1]);
  all->overshoots = tile_sum(slots, all->overshoots), all->strays = tile_sum(slots, all->strays);
  all->needs_host = tile_sum(slots, all->needs_host);
  Exact own = {all->worst_ratio, -all->worst_run}, worst = tile_max_exact(slots, own);
  all->worst_ratio = worst.near, all->worst_run = fabs(worst.rest);
}

// The job's range starts at a run.
KERNEL void runs(JOB_PARAMETERS, ARGUMENT RunRule rule, GLOBAL ClearRuns* totals,
                 LIST_PARAMETERS(RunSums)) {
  SHARED double slots[MAX_THREADS];
  Pair pair = JOB_PAIR;
  Range tile = own_tile(&job);
  ClearRuns clear = {0};
#pragma unroll 1
  for (u64 start = tile.start + THREAD * rule.run_len; start < tile.end && clear.needs_host == 0;
       start += THREADS * rule.run_len) {
    RunSums run = {start / rule.run_len};
    Range range = {start, lesser(start + rule.run_len, tile.end)};
    if (!sum_run(&run, pair, &rule, range)) {
      clear.needs_host = 1;
    } else if (is_clear(&run, &rule)) {
      add_clear(&clear, &run, &rule);
    } else {
      u64 place = take_place(count, lists_any);
      if (place < ROOM_FOR(RunSums)) listed[place] = run;
    }
  }
  reduce_clear(slots, &clear);
  PUBLISH(slots, ClearRuns, clear, totals + TILE);
}
