// What every kernel is told. The twin of `arguments.rs`.
//
// A kernel is built either for any job, or with some of the job's fields as constants:
// ACTUAL_TYPE, EXPECTED_TYPE, RULE_COUNT, RULE_KIND and TALLY.
#pragma once
#include "rule.h"
#include "tensor.h"

#define MAX_RULES 8

typedef struct {
  u64 start, end;
} Range;

typedef struct {
  Tensor actual, expected;
  // The logical indices to cover. Each block of threads takes one tile of them.
  Range range;
  u64 tile_len;
  // An element is rejected if any of this many rules rejects it.
  u64 rule_count;
  // It belongs to the first rule, even if that is not counted.
  u64 tally;
  Rule rules[MAX_RULES];
} Job;

// Every kernel's first parameters: the address of each side's first element, and the job.
#define JOB_PARAMETERS \
  const GLOBAL u8 *__restrict actual, const GLOBAL u8 *__restrict expected, ARGUMENT Job job

typedef struct {
  const GLOBAL u8 *actual, *expected;
  const Job* job;
} Pair;

#ifndef ACTUAL_TYPE
#define ACTUAL_TYPE job->actual.type
#define EXPECTED_TYPE job->expected.type
#define RULE_COUNT job->rule_count
#define TALLY job->tally
#endif
#ifndef RULE_KIND
#define RULE_KIND job->rules[k].kind
#endif

FN Type actual_type(const Job* job) {
  Type type = ACTUAL_TYPE;
  return type;
}

FN Type expected_type(const Job* job) {
  Type type = EXPECTED_TYPE;
  return type;
}

FN u64 rule_count(const Job* job) { return RULE_COUNT; }
FN u64 tally_kind(const Job* job) { return TALLY; }

FN Value actual_at(Pair pair, u64 index) {
  Type type = actual_type(pair.job);
  return decode(type, load(pair.actual, &pair.job->actual, type, index));
}

FN Value expected_at(Pair pair, u64 index) {
  Type type = expected_type(pair.job);
  return decode(type, load(pair.expected, &pair.job->expected, type, index));
}

FN bool is_rejected(const Job* job, Value a, Value e) {
#pragma unroll 1
  for (u32 k = 0; k < rule_count(job); k++) {
    if (!accepts(RULE_KIND, &job->rules[k], a, e)) return true;
  }
  return false;
}

FN u64 lesser(u64 x, u64 y) { return x < y ? x : y; }

FN Range own_tile(const Job* job) {
  u64 start = job->range.start + TILE * job->tile_len;
  Range tile = {start, lesser(start + job->tile_len, job->range.end)};
  return tile;
}
