// The live values of expected, from which `auto` takes its scale when a sample has too few.
// The twin of `live/find.rs`.
#include "job.h"

typedef struct {
  Fills fills;
  // Elements with a higher key are passed over, which leaves a fair sample.
  u64 highest_key;
  u64 capacity;
} LiveQuery;

typedef struct {
  u64 index;
  double value;
} Live;

// The SplitMix64 generator's `index`-th output.
FN u64 scramble(u64 index) {
  u64 x = (index + 1) * (u64)0x9e3779b97f4a7c15ul;
  x = (x ^ x >> 30) * (u64)0xbf58476d1ce4e5b9ul;
  x = (x ^ x >> 27) * (u64)0x94d049bb133111ebul;
  return x ^ x >> 31;
}

// `count` starts at zero, and goes on counting when `found` is full.
KERNEL void find_live(JOB_PARAMETERS, ARGUMENT LiveQuery query, GLOBAL Live* found,
                      GLOBAL u64* count) {
  Pair pair = JOB_PAIR;
  Range tile = own_tile(&job);
  for (u64 index = tile.start + THREAD; index < tile.end; index += THREADS) {
    if (scramble(index) > query.highest_key || !is_selected(pair, index)) continue;
    Value e = seen_with(job.change, pair, index, values_at(pair, index)).e;
    Live live = {index, live_value(query.fills, e)};
    if (live.value == 0) continue;
    u64 place = TAKE_TICKET(count);
    if (place < query.capacity) found[place] = live;
  }
}
