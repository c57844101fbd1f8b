// Combining one number from each thread of a tile, in a fixed order. Every thread must call.
//
// There are no warp operations here, since a warp's width differs between devices, and no float
// atomics, since their order does.
#pragma once
#include "value.h"

typedef IN_SHARED double* Slots;

// Over each `team` of neighbouring threads, which is a power of two.
LONG_FN double team_reduce(Slots slots, u32 team, double x, bool takes_largest) {
  u32 member = THREAD % team;
  slots[THREAD] = x;
  for (u32 reach = team / 2; reach > 0; reach /= 2) {
    BARRIER();
    if (member < reach) {
      x = takes_largest ? fmax(x, slots[THREAD + reach]) : x + slots[THREAD + reach];
      slots[THREAD] = x;
    }
  }
  BARRIER();
  double result = slots[THREAD - member];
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
