// Which lanes of a group the mask selects.
#pragma once
#include "lanes.h"

// The run of the mask that a thread looked at last. Its indices only rise.
typedef struct {
  u64 end;
  bool is_selected;
} MaskRun;

#if HAS_DENSE_MASK
// A bit for each byte that is not zero.
FN u32 nonzero_bytes(u32 word) {
  u32 tops = (word | ((word & 0x7f7f7f7fu) + 0x7f7f7f7fu)) & 0x80808080u;
  return tops * 0x00204081u >> 28;
}

// The mask has a byte for each lane, and they are aligned neighbours.
FN u32 selected_lanes(MaskRun* run, Pair pair, u64 first, u32 from, u32 to) {
  const GLOBAL u8* bytes = pair.mask + (bit_offset(&pair.job->mask, first) >> 3);
#if GROUP == 8
  uint2 words = *(const GLOBAL uint2*)bytes;
  u32 selected = nonzero_bytes(words.x) | nonzero_bytes(words.y) << 4;
#else
  uint4 words = *(const GLOBAL uint4*)bytes;
  u32 selected = nonzero_bytes(words.x) | nonzero_bytes(words.y) << 4 |
                 nonzero_bytes(words.z) << 8 | nonzero_bytes(words.w) << 12;
#endif
  return selected & lanes_between(from, to);
}
#else
// It reads the mask once for each run, so once for a row if the mask is broadcast along rows.
FN u32 selected_lanes(MaskRun* run, Pair pair, u64 first, u32 from, u32 to) {
  if (!has_mask(pair.job)) return lanes_between(from, to);
  u32 selected = 0;
#pragma unroll 1
  while (from < to) {
    u64 index = first + from, len = pair.job->mask_run;
    if (index >= run->end) {
      run->end = index + (len > 1 ? len - index % len : 1);
      run->is_selected = is_selected(pair, index);
    }
    u32 next = (u32)lesser(run->end - first, to);
    if (run->is_selected) selected |= lanes_between(from, next);
    from = next;
  }
  return selected;
}
#endif
