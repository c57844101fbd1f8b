// The sums of some columns, in bands of rows that the host adds up.
//
// A tile is a strip of neighbouring columns within one band. Neighbouring threads take neighbouring
// columns, so that they read memory together.
#pragma once
#include "line.h"
#include "reduce.h"

typedef struct {
  Range columns;
  // The columns in a strip, which is a power of two and no more than a tile's threads.
  u64 strip_width;
  u64 band_rows;
} Bands;

// Over the threads of one column. Only the first of them gets it.
FN double column_sum(Slots slots, u32 width, double x) {
  slots[THREAD] = x;
  BARRIER();
  if (THREAD < width) {
    for (u32 k = THREAD + width; k < THREADS; k += width) x += slots[k];
  }
  BARRIER();
  return x;
}

// `kept` gets the first band's columns, then the second's, and so on.
FN void sum_columns(Slots slots, Pair pair, Bands bands, GLOBAL LineSums* kept) {
  const Reduction* lines = &pair.job->reduction;
  u32 width = (u32)bands.strip_width, count = (u32)(bands.columns.end - bands.columns.start);
  u32 strips = (count + width - 1) / width, band = TILE / strips;
  u32 place = TILE % strips * width + THREAD % width;
  u64 start = band * bands.band_rows * lines->row_len;
  u64 end = lesser(start + bands.band_rows * lines->row_len, lines->tensor_len);
  Range own = {start + THREAD / width * lines->row_len + bands.columns.start + place, end};
  LineSums sums = {(double)((end - start) / lines->row_len)};
  if (place < count) add_elements_to_line(&sums, pair, own, THREADS / width * lines->row_len);
  sums.compared = column_sum(slots, width, sums.compared);
  sums.error = column_sum(slots, width, sums.error);
  sums.size = column_sum(slots, width, sums.size);
  if (THREAD < width && place < count) kept[band * count + place] = sums;
}
