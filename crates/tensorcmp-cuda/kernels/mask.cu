// Each element's verdict, as a byte.
#include "job.h"

KERNEL void mask(JOB_PARAMETERS, GLOBAL u8* is_close) {
  Pair pair = {actual, expected, &job};
  Range tile = own_tile(&job);
  for (u64 index = tile.start + THREAD; index < tile.end; index += THREADS) {
    bool rejected = is_rejected(&job, actual_at(pair, index), expected_at(pair, index));
    is_close[index - job.range.start] = rejected ? 0 : 1;
  }
}
