// What each element adds to its row or column. The twin of `backend/lines.rs`.
#pragma once
#include "tolerance.h"

// Values at or beyond these stand in for data.
typedef struct {
  double low, high;
} Fills;

// The first `count` multiples of `step`, modulo `len`.
typedef struct {
  u64 len, step, count;
} Lattice;

typedef struct {
  u64 row_len, count, tensor_len;
  // The rows over which a column is summed.
  Lattice sampled;
  // A row in which a mask selects fewer is pooled with its like.
  double min_len;
  double floor;
  Fills fills;
  // Sums are of values times this power of two, which keeps their squares in range.
  double gain, squared_gain;
  Tolerance excused_beyond;
  Screen never_excused;
  // No value of a smaller size is a fill. It is 0 if squares in f32 need the gain.
  float ordinary_below;
  u32 has_limit;
  // A row's peak is of its errors less this share of |e|.
  double peak_beyond;
  // A row is beyond doubt if rms(a - e) is within rtol (rms(e) + floor) + tiny, and within
  // rms(e) / 2 + negligible.
  double rtol, tiny, negligible;
  // Sums decide a line only if they are within this share of its bound.
  double certainty;
  // The squares of rtol, of rtol floor + tiny and of negligible, as the sums have them.
  double squared_rtol, squared_allowance, squared_negligible;
} Reduction;

// |a - e| and |e| as a line counts them.
typedef struct {
  double error, size, peak;
} LineTerms;

// The elements seen, those selected, the sums of their terms' squares, and their peak.
typedef struct {
  double len, compared, error, size, peak;
} LineSums;

FN bool is_fill(Fills fills, Value x) {
  return !is_complex(x.type) && (x.re.near <= fills.low || x.re.near >= fills.high);
}

// A live value's magnitude, with the sign of its real part. It is 0 for any other.
FN double live_value(Fills fills, Value x) {
  if (!all_finite(x) || is_fill(fills, x)) return 0;
  return copysign(fmin(magnitude(x), F64_MAX), x.re.near);
}

FN u64 next_place(Lattice lattice, u64 at) {
  return at < lattice.len - lattice.step ? at + lattice.step : at - (lattice.len - lattice.step);
}

FN LineTerms line_terms(const Reduction* lines, bool has_excuses, Value a, Value e) {
  LineTerms none = {0, 0, 0};
  if (!both_finite(a, e)) return none;
  LineTerms terms = {error_of(a, e).near, 0, 0};
  if (has_excuses && terms.error > allowed_error(lines->excused_beyond, a, e)) return none;
  terms.peak = terms.error - product(lines->peak_beyond, magnitude(e));
  if (!is_fill(lines->fills, e)) {
    terms.size = fmin(magnitude(e), F64_MAX);
  } else {
    terms.error = terms.error / magnitude(e) * lines->floor;
  }
  return terms;
}

FN void add_squares(LineSums* sums, LineTerms terms, double gain) {
  sums->compared += 1;
  sums->error += (terms.error * gain) * (terms.error * gain);
  sums->size += (terms.size * gain) * (terms.size * gain);
  sums->peak = fmax(sums->peak, terms.peak);
}

// Whether the RMS error is surely within this share of the first bound, and within the second.
// The twin of `lines/clearance.rs`.
FN bool is_surely_within(const Reduction* lines, LineSums sums, double share) {
  double squared_share = share * share * lines->certainty;
  double by_size = lines->squared_rtol * sums.size * squared_share;
  double granted = lines->squared_allowance * sums.compared * squared_share;
  double over = sums.error - (by_size + granted), cross = 4 * by_size * granted;
  double lost = sums.size / 4 + lines->squared_negligible * sums.compared;
  bool is_within = over <= 0 || (over * over <= cross && cross >= 0x1p-1000 && cross < INF);
  return is_within && is_finite(over) && sums.error <= lost * lines->certainty;
}
