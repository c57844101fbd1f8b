// The sums of some columns, over the sampled rows.
//
// Neighbouring threads take neighbouring columns, so that they read memory together.
#pragma once
#include "line.h"

FN void sum_columns(Pair pair, Range columns, GLOBAL LineSums* kept) {
  const Reduction* lines = &pair.job->reduction;
  u64 place = TILE * THREADS + THREAD, row = 0;
  if (place >= columns.end - columns.start) return;
  LineSums sums = {(double)lines->sampled.count};
#pragma unroll 1
  for (u32 k = 0; k < lines->sampled.count; k++, row = next_place(lines->sampled, row)) {
    u64 index = row * lines->row_len + columns.start + place;
    if (is_selected(pair, index)) add_squares(&sums, terms_at(pair, index), lines->gain);
  }
  kept[place] = sums;
}
