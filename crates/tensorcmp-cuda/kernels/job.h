// What every kernel is told. The twin of `arguments.rs`.
//
// A kernel is built either for any job, or with some of the job's fields as constants: those that
// the macros below stand for.
#pragma once
#include "reduction.h"
#include "rule.h"
#include "scaled.h"

#define MAX_RULES 8

typedef struct {
  u64 start, end;
} Range;

typedef struct {
  // They all have one shape.
  Tensor actual, expected, mask, atol, before;
#if HAS_SCALES
  // For actual and expected. Of a side that is scaled, the tensor above has only the type.
  Scaled scaled[2];
#endif
  u8 has_mask, has_atol, has_before, unused;
  // How many neighbouring threads share a line, and how many such teams a tile has. Both are
  // powers of two.
  u16 team, teams;
  // The elements in each tensor.
  u64 len;
  // The mask has one value from each multiple of this to the next.
  u64 mask_run;
  // The logical indices to cover. Each block of threads takes one tile of them.
  Range range;
  u64 tile_len;
  // An element is rejected if any of this many rules rejects it.
  u64 rule_count;
  // It belongs to the first rule, even if that is not counted, or to the reduction.
  u64 tally;
  // What the first rule's margin is measured against.
  Tolerance tolerance;
  Reduction reduction;
  // For the reduction, and for the search for live values.
  Change change;
  Rule rules[MAX_RULES];
} Job;

#if HAS_SCALES
#define SCALE_PARAMETERS                                                     \
  const GLOBAL u8 *__restrict a_scales, const GLOBAL u8 *__restrict a_zeros, \
      const GLOBAL u8 *__restrict e_scales, const GLOBAL u8 *__restrict e_zeros,
#define SCALE_ADDRESSES \
  {a_scales, e_scales}, { a_zeros, e_zeros }
#else
#define SCALE_PARAMETERS
#define SCALE_ADDRESSES
#endif

// Every kernel's first parameters: the address of each tensor's first element, and the job. For a
// side that is scaled, that is the address of its codes.
#define JOB_PARAMETERS                                                      \
  const GLOBAL u8 *__restrict actual, const GLOBAL u8 *__restrict expected, \
      const GLOBAL u8 *__restrict mask, const GLOBAL u8 *__restrict atol,   \
      const GLOBAL u8 *__restrict before, SCALE_PARAMETERS ARGUMENT Job job

// Actual and expected, and the extras that go with them.
typedef struct {
  const GLOBAL u8 *actual, *expected, *mask, *atol, *before;
  const Job* job;
#if HAS_SCALES
  const GLOBAL u8 *scales[2], *zeros[2];
#endif
} Pair;

#ifndef ACTUAL_TYPE
#define ACTUAL_TYPE job->actual.type
#define EXPECTED_TYPE job->expected.type
#define HAS_MASK job->has_mask
#define HAS_ATOL job->has_atol
#define HAS_BEFORE job->has_before
#define RULE_COUNT job->rule_count
#define TALLY job->tally
#define HAS_MARGIN job->tolerance.is_set
#define MAGNITUDE job->tolerance.magnitude
#define HAS_SCALING 1
#define HAS_EXCUSES job->reduction.excused_beyond.is_set
#define HAS_PEAKS (job->reduction.peak_beyond < INF)
// Whether actual and expected are each one aligned run of codes.
#define IS_DENSE 0
#endif
#ifndef RULE_KIND
#define RULE_KIND job->rules[k].kind
#endif

// The pair of a kernel's JOB_PARAMETERS.
#define JOB_PAIR \
  { actual, expected, mask, atol, before, &job, SCALE_ADDRESSES }

FN Type actual_type(const Job* job) {
  Type type = ACTUAL_TYPE;
  return type;
}

FN Type expected_type(const Job* job) {
  Type type = EXPECTED_TYPE;
  return type;
}

FN bool has_mask(const Job* job) { return HAS_MASK; }
FN bool has_margin(const Job* job) { return HAS_MARGIN; }
FN bool has_excuses(const Job* job) { return HAS_EXCUSES; }
FN bool has_peaks(const Job* job) { return HAS_PEAKS; }
FN bool has_rows(const Job* job) { return TALLY == TALLY_ROWS; }
FN u64 rule_kind(const Job* job, u32 k) { return RULE_KIND; }
FN u64 rule_count(const Job* job) { return RULE_COUNT; }
FN u64 tally_kind(const Job* job) { return TALLY; }
FN u32 margin_magnitude(const Job* job) { return MAGNITUDE; }

#if HAS_SCALES
// `side` is 0 for actual, and 1 for expected.
FN ScaledSide scaled_side(Pair pair, u32 side) {
  ScaledSide own = {side == 0 ? pair.actual : pair.expected, pair.scales[side], pair.zeros[side],
                    &pair.job->scaled[side]};
  return own;
}
#endif

// For a side that is not scaled.
FN Value stored_at(Pair pair, u32 side, u64 index) {
  const Job* job = pair.job;
  const GLOBAL u8* first = side == 0 ? pair.actual : pair.expected;
  Type type = side == 0 ? actual_type(job) : expected_type(job);
  if (IS_DENSE) return decode(type, load_plain(first + index * size_of(type), size_of(type)));
  return decode(type, load(first, side == 0 ? &job->actual : &job->expected, type, index));
}

FN Value side_at(Pair pair, u32 side, u64 index) {
#if HAS_SCALES
  ScaledSide own = scaled_side(pair, side);
  if (is_scaled(own)) return f32_value(load_scaled(own, index));
#endif
  return stored_at(pair, side, index);
}

FN Values values_at(Pair pair, u64 index) {
  Values values = {side_at(pair, 0, index), side_at(pair, 1, index)};
  return values;
}

FN bool is_selected(Pair pair, u64 index) {
  if (!has_mask(pair.job)) return true;
#ifdef GROUP
  // With groups, the mask is plain.
  return load_plain(pair.mask + (bit_offset(&pair.job->mask, index) >> 3), MASK_SIZE).low != 0;
#else
  return extra_at(pair.mask, &pair.job->mask, index).near != 0;
#endif
}

// The stored values, as something sees them that has this `change`.
FN Values seen_with(Change change, Pair pair, u64 index, Values stored) {
  const Job* job = pair.job;
  if (!HAS_BEFORE || !change.is_set) return stored;
  Value before = {job->before.type, {0, 0}, extra_at(pair.before, &job->before, index), 0};
  return changed(change, stored, before);
}

FN bool takes_tolerances(const Job* job, u32 k) {
  return HAS_ATOL && job->rules[k].takes_tolerances;
}

FN double atol_at(Pair pair, u64 index) { return extra_at(pair.atol, &pair.job->atol, index).near; }

// Of the line whose places are `stride` apart from `first` on. Few elements ever ask for it.
OUTLINED_FN double line_factor(Pair pair, const Rule* rule, u64 first, u64 stride, Lattice places) {
  const Scaling* scaling = &rule->as.scaled.scaling;
  LineSample sample;
  sample.len = sample.negative = sample.small = 0;
  u64 place = 0;
#pragma unroll 1
  for (u32 k = 0; k < places.count; k++, place = next_place(places, place)) {
    u64 index = first + place * stride;
    if (!is_selected(pair, index)) continue;
    Value e = seen_with(rule->change, pair, index, values_at(pair, index)).e;
    if (!add_to_sample(&sample, scaling->scale, live_value(scaling->fills, e))) return 1;
  }
  return factor_of(&sample, scaling->scale);
}

// For an element that the rule rejects at the tensor's own scale.
FN bool passes_at_own_scale(Pair pair, const Rule* rule, u64 index, Values x) {
  const Scaling* own = &rule->as.scaled.scaling;
  u64 row_len = lesser(own->row_len, own->tensor_len), width = own->column_count;
  u64 row = lesser(index / row_len, own->tensor_len / row_len - 1);
  Lattice along_row = {row_len, own->row_step, lesser(row_len, SAMPLED)};
  double factor = line_factor(pair, rule, row * row_len, 1, along_row);
  if (width > 0) {
    u64 height = own->tensor_len / width;
    Lattice along_column = {height, own->column_step, lesser(height, SAMPLED)};
    factor *= line_factor(pair, rule, index % width, width, along_column);
  }
  AllcloseRule plain = rule->as.scaled.plain;
  plain.atol = fmin(plain.rtol * own->scale * factor, F64_MAX);
  return factor > 1 && allclose_accepts(plain, x.a, x.e);
}

FN bool is_rejected(Pair pair, u64 index, Values stored) {
  const Job* job = pair.job;
#pragma unroll 1
  for (u32 k = 0; k < rule_count(job); k++) {
    const Rule* rule = &job->rules[k];
    Values x = seen_with(rule->change, pair, index, stored);
    bool is_close = takes_tolerances(job, k)
                        ? accepts_within(rule->as.allclose, atol_at(pair, index), x.a, x.e)
                        : accepts(rule_kind(job, k), rule, x.a, x.e);
    if (!is_close && HAS_SCALING && rule->is_scaled) {
      is_close = passes_at_own_scale(pair, rule, index, x);
    }
    if (!is_close) return true;
  }
  return false;
}

// The share of the first rule's tolerance that an element uses.
FN double margin_at(Pair pair, u64 index, Values stored) {
  Tolerance tolerance = pair.job->tolerance;
  tolerance.magnitude = margin_magnitude(pair.job);
  if (takes_tolerances(pair.job, 0)) tolerance.atol = atol_at(pair, index);
  Values x = seen_with(pair.job->rules[0].change, pair, index, stored);
  return share_used(tolerance, x.a, x.e);
}

FN Range own_tile(const Job* job) {
  u64 start = job->range.start + TILE * job->tile_len;
  Range tile = {start, lesser(start + job->tile_len, job->range.end)};
  return tile;
}
