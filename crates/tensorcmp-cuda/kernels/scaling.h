// The factor by which a line that is far larger than the rest raises its elements' scale. The twin
// of `lines/large.rs`.
#pragma once
#include "reduction.h"

#define SAMPLED 64
#define MIN_LIVE 16

// It follows the fields of an `AllcloseRule`. With no columns, their count is 0.
typedef struct {
  double scale;
  Fills fills;
  u64 row_len, row_step, column_count, column_step, tensor_len;
} Scaling;

// The live values of a line so far, by rising size.
typedef struct {
  double sizes[SAMPLED];
  u32 len, negative, small;
} LineSample;

// Returns whether the line can still be large.
FN bool add_to_sample(LineSample* sample, double scale, double live) {
  if (live == 0) return true;
  if (fabs(live) <= scale && 4 * ++sample->small >= SAMPLED) return false;
  u32 place = sample->len++;
  for (; place > 0 && sample->sizes[place - 1] > fabs(live); place--) {
    sample->sizes[place] = sample->sizes[place - 1];
  }
  sample->sizes[place] = fabs(live);
  sample->negative += live < 0;
  return true;
}

FN double factor_of(const LineSample* sample, double scale) {
  u32 len = sample->len, negative = sample->negative;
  if (len < MIN_LIVE || 8 * negative < len || 8 * (len - negative) < len) return 1;
  double lower = sample->sizes[(len - 1) / 4], upper = sample->sizes[(len - 1) * 3 / 4];
  return lower > scale && upper >= 1.25 * lower ? 2 * (lower / scale) : 1;
}
