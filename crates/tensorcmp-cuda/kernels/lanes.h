// One side of a group: GROUP neighbouring elements, by 128-bit loads, as f32.
#pragma once
#include "job.h"

#define EACH(k, count) _Pragma("unroll") for (u32 k = 0; k < (count); k++)
#define EACH_LANE(k) EACH(k, GROUP)
#define ALL_LANES ((1u << GROUP) - 1)

// Integers below this are exact in an f32, and so are their differences.
#define LANE_INTEGERS (1 << 23)

typedef struct {
  // The stored bytes, with room for the widest type and one vector more.
  u32 words[2 * GROUP + 4];
  u32 codes[GROUP];
  // Not finite wherever the element is not, or is an integer that is too large.
  float values[GROUP];
} Lanes;

FN bool has_lane(u32 lanes, u32 k) { return (lanes >> k & 1) != 0; }
FN u32 lanes_between(u32 from, u32 to) { return (1u << to) - (1u << from); }
FN u32 word_count(Type type) { return GROUP * size_of(type) / 4; }

FN void load_vector(u32* words, const GLOBAL u8* at) {
  uint4 vector = *(const GLOBAL uint4*)at;
  words[0] = vector.x, words[1] = vector.y, words[2] = vector.z, words[3] = vector.w;
}

FN void load_aligned(u32* words, Type type, const GLOBAL u8* at) {
  EACH(k, word_count(type) / 4) load_vector(words + 4 * k, at + 16 * k);
}

// It reads up to 15 bytes more at each end.
FN void load_unaligned(u32* words, Type type, const GLOBAL u8* at) {
  u32 skew = (u32)(u64)at % 16, count = word_count(type);
  load_aligned(words, type, at - skew);
  if (skew == 0) return;
  load_vector(words + count, at - skew + 4 * count);
  EACH(k, count + 2) words[k] = skew & 8 ? words[k + 2] : words[k];
  EACH(k, count + 1) words[k] = skew & 4 ? words[k + 1] : words[k];
  EACH(k, count) words[k] = (u32)(((u64)words[k + 1] << 32 | words[k]) >> (skew % 4 * 8));
}

// One element at a time, `stride` bytes apart. Only `lanes` need to exist.
FN void load_apart(u32* words, Type type, const GLOBAL u8* at, i64 stride, u32 lanes) {
  u32 size = size_of(type);
  Code codes[GROUP], none = {0, 0};
  EACH_LANE(k) codes[k] = has_lane(lanes, k) ? load_plain(at + k * stride, size) : none;
  EACH(k, word_count(type)) words[k] = 0;
  EACH_LANE(k) {
    words[k * size / 4] |= (u32)codes[k].low << (k * size % 4 * 8);
    if (size == 8) words[2 * k + 1] = (u32)(codes[k].low >> 32);
  }
}

// `offset` is lane 0's, in bytes from the tensor's first element. Only `lanes` need to exist.
FN void load_strided(u32* words, Type type, const GLOBAL u8* first, const Tensor* tensor,
                     i64 offset, u32 lanes) {
  u32 size = size_of(type);
  i64 stride = tensor->levels[0].stride >> 3;
  if (stride == size && offset - 16 >= tensor->low && offset + GROUP * size + 16 <= tensor->high) {
    load_unaligned(words, type, first + offset);
  } else {
    load_apart(words, type, first + offset, stride, lanes);
  }
}

FN void keep_lanes(u32* words, Type type, u32 lanes) {
  u32 size = size_of(type), bits = size < 4 ? (1u << 8 * size) - 1 : ~0u;
  EACH_LANE(k) {
    if (has_lane(lanes, k)) continue;
    words[k * size / 4] &= ~(bits << (k * size % 4 * 8));
    if (size == 8) words[2 * k + 1] = 0;
  }
}

FN float float_lane(Format format, u32 code) {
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

// `high` is the upper half of a 64-bit code.
FN float integer_lane(Type type, u32 code, u32 high) {
  if (type.kind == BOOL_TYPE) return code != 0;
  u32 spare_bits = type.bits < 32 ? 32 - type.bits : 0;
  i32 x = type.kind == SIGNED_TYPE ? (i32)(code << spare_bits) >> spare_bits : (i32)code;
  bool fits = x > (type.kind == SIGNED_TYPE ? -LANE_INTEGERS : -1) && x < LANE_INTEGERS;
  if (type.bits == 64) fits &= high == (u32)(x >> 31);
  return type.bits <= 16 || fits ? (float)x : (float)NOT_A_NUMBER;
}

FN void decode_lanes(Lanes* lanes, Type type) {
  u32 size = size_of(type);
  EACH_LANE(k) {
    u32 word = lanes->words[k * size / 4], place = k * size % 4 * 8;
    u32 code = type.bits < 32 ? word >> place & ((1u << type.bits) - 1) : word;
    lanes->codes[k] = is_tf32(type.format) ? code >> 13 : code;
    if (is_integer(type)) {
      lanes->values[k] = integer_lane(type, code, size == 8 ? lanes->words[2 * k + 1] : 0);
    } else if (is_bf16(type.format) && place == 16) {
      lanes->values[k] = float_of(word & 0xffff0000u);
    } else {
      lanes->values[k] = float_lane(type.format, lanes->codes[k]);
    }
  }
}
