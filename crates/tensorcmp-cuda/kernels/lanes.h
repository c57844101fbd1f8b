// GROUP neighbouring elements of a dense, aligned tensor of narrow floats, by 128-bit loads.
#pragma once
#include "job.h"

#define EACH_LANE(k) _Pragma("unroll") for (u32 k = 0; k < GROUP; k++)

typedef struct {
  u32 codes[GROUP];
  // Not finite wherever the element is not, though it may be NaN for an infinity.
  float values[GROUP];
} Lanes;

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

FN void load_lanes(Lanes* lanes, const GLOBAL u8* tensor, Type type, u64 first) {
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
    u32 word = words[k * size / 4], place = k * size % 4 * 8;
    u32 code = word >> place & (~0u >> (32 - type.bits));
    lanes->codes[k] = is_tf32(type.format) ? code >> 13 : code;
    // A bf16 in a word's upper half needs only a mask.
    bool is_in_place = is_bf16(type.format) && place == 16;
    lanes->values[k] =
        is_in_place ? float_of(word & 0xffff0000u) : lane_value(type.format, lanes->codes[k]);
  }
}
