// Combining one number from each thread of a tile, in a fixed order. Every thread must call.
//
// There are no float atomics, since their order differs from run to run.
#pragma once
#include "value.h"

typedef IN_SHARED double* Slots;

FN double swapped(Slots slots, double x, u32 reach) {
#ifdef SWAP_WITH
  return SWAP_WITH(x, reach);
#else
  slots[THREAD] = x;
  BARRIER();
  x = slots[THREAD ^ reach];
  BARRIER();
  return x;
#endif
}

FN double combined(double x, double y, bool takes_largest) {
  return takes_largest ? fmax(x, y) : x + y;
}

// Over each `team` of neighbouring threads, which is a power of two.
LONG_FN double team_reduce(Slots slots, u32 team, double x, bool takes_largest) {
#pragma unroll 1
  for (u32 reach = min(team, (u32)NEAR_THREADS) / 2; reach > 0; reach /= 2) {
    x = combined(x, swapped(slots, x, reach), takes_largest);
  }
  if (team <= NEAR_THREADS) return x;
  if (THREAD % NEAR_THREADS == 0) slots[THREAD] = x;
  BARRIER();
  u32 leader = THREAD & ~(team - 1);
  double result = slots[leader];
#pragma unroll 1
  for (u32 k = NEAR_THREADS; k < team; k += NEAR_THREADS) {
    result = combined(result, slots[leader + k], takes_largest);
  }
  BARRIER();
  return result;
}

FN double tile_sum(Slots slots, double x) { return team_reduce(slots, THREADS, x, false); }
FN double tile_max(Slots slots, double x) { return team_reduce(slots, THREADS, x, true); }

FN Exact tile_max_exact(Slots slots, Exact x) {
  Exact largest;
  largest.near = tile_max(slots, x.near);
  largest.rest = tile_max(slots, x.near == largest.near ? x.rest : -INF);
  return largest;
}

// Sends a record of doubles from the first thread to the host, in few and wide writes.
#define PUBLISH(slots, Record, record, out)                    \
  do {                                                         \
    if (THREAD == 0) *(IN_SHARED Record*)(slots) = (record);   \
    BARRIER();                                                 \
    for (u32 k = THREAD; k < sizeof(Record) / 8; k += THREADS) \
      ((GLOBAL double*)(out))[k] = (slots)[k];                 \
    BARRIER();                                                 \
  } while (0)
