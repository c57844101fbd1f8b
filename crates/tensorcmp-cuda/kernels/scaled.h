// Codes with scales, decoded as they are read. The twin of `scaled/blocks.rs` and `values.rs`.
#pragma once
#include "tensor.h"

// The last block along an axis may be partial.
typedef struct {
  u64 extent, block_size;
} BlockAxis;

typedef struct {
  // A block's scale is (stored + scale_offset) global_scale. `zero` is added to its zero point.
  double global_scale;
  float zero, scale_offset;
  // The rest is for `steps.h`. These are for a scale of 1, but for `floor`, which is for any.
  float least, slope, top, clipped_top, floor;
  u32 kept;
  // It is 0 if there is only one block.
  u64 block_len;
} ScaleNumbers;

typedef struct {
  // The last two have an element for each block.
  Tensor codes, scales, zeros;
  // Innermost first. A side that is not scaled has none.
  u64 axis_count;
  BlockAxis axes[MAX_LEVELS];
  // Of each matrix of scales, if those are in the 128x4 order. Otherwise they are 0.
  u64 rows, columns;
  ScaleNumbers numbers;
} Scaled;

// With the address of each part's first element.
typedef struct {
  const GLOBAL u8 *codes, *scales, *zeros;
  const Scaled* scaled;
} ScaledSide;

// The block of an element, and the first index after it that may lie in another.
typedef struct {
  u64 number, end;
} BlockPlace;

typedef struct {
  // It is an f32 unless the scales are f64.
  double scale;
  float zero;
} Factors;

FN bool is_scaled(ScaledSide side) { return side.scaled->axis_count > 0; }
FN u64 parts_in(u64 len, u64 part_len) { return (len + part_len - 1) / part_len; }

FN BlockPlace block_at(const Scaled* scaled, u64 index) {
  BlockPlace place = {0, index};
  u64 stride = 1;
#pragma unroll 1
  for (u32 k = 0;; k++) {
    BlockAxis axis = scaled->axes[k];
    bool is_last = k + 1 == scaled->axis_count;
    u64 outer = is_last ? 0 : index / axis.extent, at = index - outer * axis.extent;
    u64 own = at / axis.block_size;
    if (k == 0) place.end += lesser((own + 1) * axis.block_size, axis.extent) - at;
    place.number += own * stride;
    if (is_last) return place;
    index = outer, stride *= parts_in(axis.extent, axis.block_size);
  }
}

FN u64 place_of_scale(const Scaled* scaled, u64 block) {
  u64 rows = scaled->rows, columns = scaled->columns;
  if (rows == 0) return block;
  u64 matrix = block / (rows * columns), own = block - matrix * rows * columns;
  u64 row = own / columns, column = own - row * columns;
  u64 tile = (matrix * parts_in(rows, 128) + row / 128) * parts_in(columns, 4) + column / 4;
  return tile * 512 + row % 32 * 16 + row % 128 / 32 * 4 + column % 4;
}

FN bool has_wide_scales(const Scaled* scaled) { return is_f64(scaled->scales.type.format); }

FN Factors factors_of(ScaledSide side, u64 block) {
  const Scaled* scaled = side.scaled;
  const ScaleNumbers* numbers = &scaled->numbers;
  double stored = extra_at(side.scales, &scaled->scales, place_of_scale(scaled, block)).near;
  float single = (float)(((float)stored + numbers->scale_offset) * numbers->global_scale);
  Factors factors = {has_wide_scales(scaled) ? stored * numbers->global_scale : single,
                     numbers->zero + (float)extra_at(side.zeros, &scaled->zeros, block).near};
  return factors;
}

FN float code_at(ScaledSide side, u64 index) {
  return (float)extra_at(side.codes, &side.scaled->codes, index).near;
}

FN float value_of(const Scaled* scaled, Factors factors, float code) {
  if (has_wide_scales(scaled)) return (float)(((double)code - factors.zero) * factors.scale);
  return (code - factors.zero) * (float)factors.scale;
}

OUTLINED_FN float load_scaled(ScaledSide side, u64 index) {
  Factors factors = factors_of(side, block_at(side.scaled, index).number);
  return value_of(side.scaled, factors, code_at(side, index));
}

FN Value f32_value(float x) {
  Type type = {{8, 23, IEEE, 1, 127, F32_MAX}, REAL_TYPE, 32};
  Code code = {bits_of_float(x), 0};
  return decode(type, code);
}
