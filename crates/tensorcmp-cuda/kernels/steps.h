// How far each value is from the next that its block could hold. The twin of `scaled/steps.rs`.
#pragma once
#include "scaled.h"

// To learn whether a block holds only zeros, a thread reads no more of it than this.
#define MOST_LOOKED_AT 128

// What a thread knows of the block that it is in.
typedef struct {
  u64 end;
  Factors factors;
  // What its steps are multiples of. A block of zeros has none, whatever scale it was given.
  float scale;
  // It is too long to be sure that it holds only zeros.
  bool is_unsure;
} Block;

// Whether the `k`-th element of a block stands for zero, or is beyond the tensor's edge.
FN bool is_blank(ScaledSide side, u64 block, u64 k, float zero) {
  u64 index = 0, stride = 1;
#pragma unroll 1
  for (u32 depth = 0; depth < side.scaled->axis_count; depth++) {
    BlockAxis axis = side.scaled->axes[depth];
    u64 count = parts_in(axis.extent, axis.block_size);
    u64 at = block % count * axis.block_size + k % axis.block_size;
    if (at >= axis.extent) return true;
    index += at * stride;
    block /= count, k /= axis.block_size, stride *= axis.extent;
  }
  return code_at(side, index) == zero;
}

// The block of the element at `index`, which has this `code`.
OUTLINED_FN Block block_around(ScaledSide side, u64 index, float code) {
  BlockPlace place = block_at(side.scaled, index);
  Factors factors = factors_of(side, place.number);
  Block block = {place.end, factors, (float)fabs(factors.scale), false};
  u64 len = side.scaled->numbers.block_len;
  if (code != factors.zero || len == 0 || block.scale == 0) return block;
#pragma unroll 1
  for (u64 k = 0; k < lesser(len, MOST_LOOKED_AT); k++) {
    // The multiples of a large prime meet every element of a short block, and spread over a long.
    if (!is_blank(side, place.number, k * 2654435761u % len, factors.zero)) return block;
  }
  block.scale = 0, block.is_unsure = len > MOST_LOOKED_AT;
  return block;
}

FN float step_of(const ScaleNumbers* unit, float scale, float code) {
  float least = unit->least * scale;
  if (unit->floor > least) least = unit->floor;
  float own = unit->slope * scale * float_of(bits_of_float(code) & unit->kept);
  bool is_power_of_two = (bits_of_float(scale) & ~0x7f800000u) == 0;
  if (is_power_of_two && fabs(code) == unit->top) own = unit->clipped_top * scale;
  return own > least ? own : least;
}
