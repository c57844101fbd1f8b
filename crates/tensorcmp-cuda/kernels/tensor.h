// Reading one element of a tensor, in any layout and at any alignment.
#pragma once
#include "value.h"

// An axis with its extent, or one level of its blocking with the block's size. Strides are in bits.
typedef struct {
  u64 size;
  i64 stride;
} Level;

typedef struct {
  Type type;
  u8 first_bit, element_bits;
  // `is_plain` says that the elements are aligned, little-endian and of whole bytes.
  u8 is_plain, is_big_endian, is_constant, negates_re, negates_im;
  u8 level_count;
  // A bit for each level that is a block.
  u64 blocks;
  // The elements lie between these offsets, in bytes from the first.
  i64 low, high;
  // Every element, if the tensor `is_constant`.
  Code only;
  // Innermost first. Each axis comes before its blocks.
  Level levels[MAX_LEVELS];
} Tensor;

FN i64 bit_offset(const Tensor* tensor, u64 index) {
  if (tensor->level_count == 1) return tensor->first_bit + (i64)index * tensor->levels[0].stride;
  i64 offset = tensor->first_bit, stride = 0;
  u64 coordinate = 0;
#pragma unroll 1
  for (u32 k = 0; k < tensor->level_count; k++) {
    Level level = tensor->levels[k];
    bool is_block = (tensor->blocks >> k & 1) != 0;
    u64 whole = is_block ? coordinate : index, outer = whole / level.size;
    u64 inner = whole - outer * level.size;
    if (is_block) {
      offset += (i64)inner * level.stride, coordinate = outer;
    } else {
      offset += (i64)coordinate * stride, coordinate = inner;
      index = outer, stride = level.stride;
    }
  }
  return offset + (i64)coordinate * stride;
}

// An element's offset in bits, and how many elements from it on are evenly spaced.
typedef struct {
  i64 offset;
  u64 len;
} Run;

// For a tensor with no blocks.
FN Run run_at(const Tensor* tensor, u64 index) {
  Run run = {0, tensor->levels[0].size - index};
  u32 k = 0;
#pragma unroll 1
  for (; k + 1 < tensor->level_count; k++) {
    Level level = tensor->levels[k];
    u64 outer = index / level.size, inner = index - outer * level.size;
    if (k == 0) run.len = level.size - inner;
    run.offset += (i64)inner * level.stride, index = outer;
  }
  run.offset += (i64)index * tensor->levels[k].stride;
  return run;
}

FN Code load_plain(const GLOBAL u8* at, u32 size) {
  Code code = {0, 0};
  if (size == 1) code.low = *at;
  if (size == 2) code.low = *(const GLOBAL u16*)at;
  if (size == 4) code.low = *(const GLOBAL u32*)at;
  if (size >= 8) code.low = *(const GLOBAL u64*)at;
  if (size == 16) code.high = *(const GLOBAL u64*)(at + 8);
  return code;
}

// `flip` is 0, or reverses the bytes of each number when it is their count less one.
FN Code load_bytes(const GLOBAL u8* at, u32 size, u32 flip) {
  Code code = {0, 0};
#pragma unroll 1
  for (u32 k = 0; k < size; k++) {
    u64 byte = (u64)at[k ^ flip] << (k % 8 * 8);
    code.low |= k < 8 ? byte : 0;
    code.high |= k < 8 ? 0 : byte;
  }
  return code;
}

// `type` is the tensor's own, given apart so that it can be a constant.
FN Code load(const GLOBAL u8* first, const Tensor* tensor, Type type, u64 index) {
  if (tensor->is_constant) return tensor->only;
  i64 offset = bit_offset(tensor, index);
  const GLOBAL u8* at = first + (offset >> 3);
  u32 size = size_of(type), part_size = is_complex(type) ? size / 2 : size;
  Code code;
  if (tensor->is_plain) {
    code = load_plain(at, size);
  } else if (type.bits < 8) {
    u32 bit = (u32)offset % 8, bits = tensor->element_bits;
    code = load_bytes(at, (bit + bits + 7) / 8, 0);
    code.low = code.low >> bit & ((1u << bits) - 1);
  } else {
    code = load_bytes(at, size, tensor->is_big_endian ? part_size - 1 : 0);
  }
  code.low ^= (u64)tensor->negates_re << (8 * part_size - 1);
  if (size == 8) code.low ^= (u64)tensor->negates_im << 63;
  if (size == 16) code.high ^= (u64)tensor->negates_im << 63;
  return code;
}

// Few jobs have extras or scales, so one copy of the code serves them all.
OUTLINED_FN Exact extra_at(const GLOBAL u8* first, const Tensor* tensor, u64 index) {
  return decode(tensor->type, load(first, tensor, tensor->type, index)).re;
}
