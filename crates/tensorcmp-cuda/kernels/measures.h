// The sums and maxima that the metrics come from. The host reads them in `measure/device.rs`.
#pragma once
#include "job.h"
#include "reduce.h"

// Sums are of values less an origin, so that a small spread survives a large mean, and times a
// power of two, so that squares stay in range. The host asks again if a frame proves poor.
typedef struct {
  // For actual, expected and their difference.
  double scales[3];
  // By part, then by side. Without them, each tile guesses its own.
  double origins[2][2];
  u64 has_origins;
} Frame;

// With x and y for one part of actual and of expected, in the frame.
typedef struct {
  double origins[2];
  double x, y, xx, yy, xy;
} Moments;

typedef struct {
  double finite_pairs, actual_nan, actual_inf, expected_nan, expected_inf, unmatched;
  // The sums of |a - e| and of its square, in the frame.
  double d, dd;
  Moments re, im;
  Exact max_abs_error, max_ulp;
  double max_rel_error;
  // The largest part of each side, if it is an f64. Nothing else can leave the range of a sum.
  double sizes[2];
  // Whether some terms were summed in f32.
  double has_singles;
} Measures;

FN double toward(double mean, double x, u32 count) {
  double moved = mean + (x - mean) / count;
  return is_finite(moved) ? moved : mean;
}

// Every thread finds the same: the mean of a few pairs, at places that no row length aliases.
FN void guess_origins(Measures* m, Pair pair, Range tile) {
  u32 count = 0;
#pragma unroll 1
  for (u32 k = 1; k <= 4; k++) {
    u64 index = tile.start + k * (u64)0x9e3779b97f4a7c1 % (tile.end - tile.start);
    if (!is_selected(pair, index)) continue;
    Values x = values_at(pair, index);
    Value a = x.a, e = x.e;
    if (!both_finite(a, e)) continue;
    count++;
    m->re.origins[0] = toward(m->re.origins[0], a.re.near, count);
    m->re.origins[1] = toward(m->re.origins[1], e.re.near, count);
    if (is_complex(a.type)) m->im.origins[0] = toward(m->im.origins[0], a.im, count);
    if (is_complex(e.type)) m->im.origins[1] = toward(m->im.origins[1], e.im, count);
  }
}

FN bool has_imaginary(const Job* job) {
  return is_complex(actual_type(job)) || is_complex(expected_type(job));
}

FN bool has_doubles(const Job* job) {
  return is_f64(actual_type(job).format) || is_f64(expected_type(job).format);
}

FN void choose_origins(Measures* m, const Frame* frame, Pair pair, Range tile) {
  if (!frame->has_origins) {
    guess_origins(m, pair, tile);
    return;
  }
  m->re.origins[0] = frame->origins[0][0];
  m->re.origins[1] = frame->origins[0][1];
  if (!has_imaginary(pair.job)) return;
  m->im.origins[0] = frame->origins[1][0];
  m->im.origins[1] = frame->origins[1][1];
}

FN void add_moments(Moments* m, const Frame* frame, Exact a, Exact e) {
  double x_scale = frame->scales[0], y_scale = frame->scales[1];
  double x = (a.near * x_scale - m->origins[0] * x_scale) + a.rest * x_scale;
  double y = (e.near * y_scale - m->origins[1] * y_scale) + e.rest * y_scale;
  m->x += x;
  m->y += y;
  m->xx += x * x;
  m->yy += y * y;
  m->xy += x * y;
}

// `difference * scale`, even where the difference of `a` and `e` overflowed.
FN double scaled_difference(double difference, double a, double e, double scale) {
  return is_finite(difference) ? difference * scale : a * scale - e * scale;
}

FN double relative_error(Value a, Value e, double error) {
  double size = magnitude(e);
  if (is_finite(error) && is_finite(size)) return error == 0 ? 0 : error / size;
  double re = e.re.near / 4, im = e.im / 4;
  return modulus(a.re.near / 4 - re, a.im / 4 - im) / modulus(re, im);
}

FN void count_non_finite(Measures* m, Value a, Value e) {
  m->actual_nan += has_nan(a) ? 1 : 0;
  m->actual_inf += has_nan(a) || all_finite(a) ? 0 : 1;
  m->expected_nan += has_nan(e) ? 1 : 0;
  m->expected_inf += has_nan(e) || all_finite(e) ? 0 : 1;
  m->unmatched += equal(a, e) || both_nan(a, e) ? 0 : 1;
}

LONG_FN void measure_element(Measures* m, const Frame* frame, Value a, Value e) {
  if (!both_finite(a, e)) {
    count_non_finite(m, a, e);
    return;
  }
  Exact error = error_of(a, e);
  m->finite_pairs += 1;
  m->max_abs_error = larger(m->max_abs_error, error);
  m->max_rel_error = fmax(m->max_rel_error, relative_error(a, e, error.near));
  m->max_ulp = larger(m->max_ulp, steps_between(a.type, a.re, e.re));
  if (is_f64(a.type.format)) m->sizes[0] = fmax(m->sizes[0], fmax(fabs(a.re.near), fabs(a.im)));
  if (is_f64(e.type.format)) m->sizes[1] = fmax(m->sizes[1], fmax(fabs(e.re.near), fabs(e.im)));
  add_moments(&m->re, frame, a.re, e.re);

  double d = fabs(scaled_difference(difference(a, e).near, a.re.near, e.re.near, frame->scales[2]));
  if (either_complex(a, e)) {
    m->max_ulp = larger(m->max_ulp, steps_between(a.type, exactly(a.im), exactly(e.im)));
    add_moments(&m->im, frame, exactly(a.im), exactly(e.im));
    d = modulus(d, scaled_difference(a.im - e.im, a.im, e.im, frame->scales[2]));
  }
  m->d += d;
  m->dd += d * d;
}

FN void reduce_moments(Slots slots, Moments* m) {
  m->x = tile_sum(slots, m->x);
  m->y = tile_sum(slots, m->y);
  m->xx = tile_sum(slots, m->xx);
  m->yy = tile_sum(slots, m->yy);
  m->xy = tile_sum(slots, m->xy);
}

FN void reduce_measures(Slots slots, const Job* job, double compared, Measures* m) {
  m->finite_pairs = tile_sum(slots, m->finite_pairs);
  if (m->finite_pairs < compared) {
    m->actual_nan = tile_sum(slots, m->actual_nan);
    m->actual_inf = tile_sum(slots, m->actual_inf);
    m->expected_nan = tile_sum(slots, m->expected_nan);
    m->expected_inf = tile_sum(slots, m->expected_inf);
    m->unmatched = tile_sum(slots, m->unmatched);
  }
  m->d = tile_sum(slots, m->d);
  m->dd = tile_sum(slots, m->dd);
  reduce_moments(slots, &m->re);
  if (has_imaginary(job)) reduce_moments(slots, &m->im);
  m->max_abs_error = tile_max_exact(slots, m->max_abs_error);
  m->max_ulp = tile_max_exact(slots, m->max_ulp);
  m->max_rel_error = tile_max(slots, m->max_rel_error);
  if (has_doubles(job)) {
    m->sizes[0] = tile_max(slots, m->sizes[0]);
    m->sizes[1] = tile_max(slots, m->sizes[1]);
  }
}
