// The codes of some of expected's elements, end to end, for the host.
#include "job.h"

// The job's range is of places in `indices` or, if that is null, of the elements themselves.
KERNEL void fetch(JOB_PARAMETERS, const GLOBAL u64* indices, GLOBAL u8* codes) {
  Range tile = own_tile(&job);
  Type type = expected_type(&job);
  u32 size = size_of(type);
  for (u64 k = tile.start + THREAD; k < tile.end; k += THREADS) {
    Code code = load(expected, &job.expected, type, indices ? indices[k] : k);
    GLOBAL u8* out = codes + (k - job.range.start) * size;
    if (size == 1) *out = (u8)code.low;
    if (size == 2) *(GLOBAL u16*)out = (u16)code.low;
    if (size == 4) *(GLOBAL u32*)out = (u32)code.low;
    if (size >= 8) *(GLOBAL u64*)out = code.low;
    if (size == 16) *(GLOBAL u64*)(out + 8) = code.high;
  }
}
