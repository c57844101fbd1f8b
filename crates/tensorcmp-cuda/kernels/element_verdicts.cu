// Each element's verdict, as a byte.
#include "job.h"

KERNEL void element_verdicts(JOB_PARAMETERS, GLOBAL u8* is_close) {
  Pair pair = JOB_PAIR;
  Range tile = own_tile(&job);
  for (u64 index = tile.start + THREAD; index < tile.end; index += THREADS) {
    bool rejected = is_selected(pair, index) && is_rejected(pair, index, values_at(pair, index));
    is_close[index - job.range.start] = rejected ? 0 : 1;
  }
}
