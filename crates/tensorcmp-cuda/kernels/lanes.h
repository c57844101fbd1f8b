// GROUP neighbouring pairs of dense, aligned tensors of narrow floats, by 128-bit loads.
#pragma once
#include "job.h"

#define EACH_LANE(k) _Pragma("unroll") for (u32 k = 0; k < GROUP; k++)
#define ALL_LANES ((1u << GROUP) - 1)

typedef struct {
  u32 codes[GROUP];
  // Not finite wherever the element is not, though it may be NaN for an infinity.
  float values[GROUP];
} Lanes;

typedef struct {
  // A bit for each lane. The other lanes hold zeros, so that what was in them changes nothing.
  u32 selected;
  Lanes a, e;
} Group;

FN bool has_lane(u32 lanes, u32 k) { return (lanes >> k & 1) != 0; }
FN u32 count_of(u32 lanes) { return lanes == ALL_LANES ? GROUP : COUNT_ONES(lanes); }

FN float lane_value(Format format, u32 code) {
  if (format.exponent_bits == 8) return float_of(code << (23 - format.mantissa_bits));
#ifdef __CUDA_ARCH__
  if (is_f16(format)) {
    float widened;
    asm("cvt.f32.f16 %0, %1;" : "=f"(widened) : "h"((u16)code));
    return widened;
  }
#endif
  u32 mask = (u32)magnitude_mask(format), magnitude = code & mask;
  u32 sign_bit = code >> (format.exponent_bits + format.mantissa_bits) << 31;
  bool is_special = magnitude > largest_code(format) ||
                    (format.specials == NAN_AT_NEGATIVE_ZERO && code == mask + 1);
  float unbiased = float_of(sign_bit | magnitude << (23 - format.mantissa_bits));
  return is_special ? (float)NOT_A_NUMBER : unbiased * (float)pow2(127 - format.bias);
}

FN void load_lanes(Lanes* lanes, const GLOBAL u8* tensor, Type type, u64 first, u32 selected) {
  u32 size = size_of(type), words[GROUP];
  const GLOBAL uint4* vectors = (const GLOBAL uint4*)(tensor + first * size);
  EACH_LANE(k) {
    if (k % 4 == 0 && k < GROUP * size / 4) {
      uint4 vector = vectors[k / 4];
      words[k] = vector.x, words[k + 1] = vector.y;
      words[k + 2] = vector.z, words[k + 3] = vector.w;
    }
  }
  EACH_LANE(k) {
    u32 word = has_lane(selected, k) ? words[k * size / 4] : 0, place = k * size % 4 * 8;
    u32 code = word >> place & (~0u >> (32 - type.bits));
    lanes->codes[k] = is_tf32(type.format) ? code >> 13 : code;
    // A bf16 in a word's upper half needs only a mask.
    bool is_in_place = is_bf16(type.format) && place == 16;
    lanes->values[k] =
        is_in_place ? float_of(word & 0xffff0000u) : lane_value(type.format, lanes->codes[k]);
  }
}

FN void load_group(Group* group, Pair pair, u64 first, u32 selected) {
  group->selected = selected;
  load_lanes(&group->a, pair.actual, actual_type(pair.job), first, selected);
  load_lanes(&group->e, pair.expected, expected_type(pair.job), first, selected);
}

#if HAS_DENSE_MASK
// A bit for each byte that is not zero.
FN u32 nonzero_bytes(u32 word) {
  u32 tops = (word | ((word & 0x7f7f7f7fu) + 0x7f7f7f7fu)) & 0x80808080u;
  return tops * 0x00204081u >> 28;
}

// The mask has a byte for each lane, and they are aligned neighbours.
FN u32 selected_lanes(Pair pair, u64 first) {
  const GLOBAL u8* bytes = pair.mask + (bit_offset(&pair.job->mask, first) >> 3);
#if GROUP == 8
  uint2 words = *(const GLOBAL uint2*)bytes;
  return nonzero_bytes(words.x) | nonzero_bytes(words.y) << 4;
#else
  uint4 words = *(const GLOBAL uint4*)bytes;
  return nonzero_bytes(words.x) | nonzero_bytes(words.y) << 4 | nonzero_bytes(words.z) << 8 |
         nonzero_bytes(words.w) << 12;
#endif
}
#else
// It reads the mask once for each run, so most often just once if that is broadcast along rows.
FN u32 selected_lanes(Pair pair, u64 first) {
  if (!has_mask(pair.job)) return ALL_LANES;
  u64 run = pair.job->mask_run, end = run - first % run;
  u32 selected = 0;
#pragma unroll 1
  for (u32 k = 0; k < GROUP; end += run) {
    u32 next = (u32)lesser(end, GROUP);
    if (is_selected(pair, first + k)) selected |= (1u << next) - (1u << k);
    k = next;
  }
  return selected;
}
#endif

// `screen.atol` must be finite. An infinity or a NaN is then outside.
FN bool is_lane_inside(Screen screen, float a, float e) {
  return fma(fabs(e), -screen.rtol, fabs(a - e) * LIFT) <= screen.atol;
}
