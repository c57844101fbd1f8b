// What each element adds to its row or column. The twin of `backend/lines.rs`.
#pragma once
#include "tolerance.h"

typedef struct {
  u64 has_columns, row_len, count, tensor_len;
  // A row in which a mask selects fewer is pooled with its like.
  double min_len;
  double floor, mask_ceiling;
  // Sums are of values times this power of two, which keeps their squares in range.
  double gain;
  Tolerance excused_beyond;
  Screen never_excused;
  // A row passes if rms(a - e) <= rtol (rms(e) + floor) + tiny.
  double rtol, tiny;
  // Sums decide a row only if they clear its bound by this share.
  double uncertainty;
} Reduction;

// |a - e| and |e| as a line counts them, or their RMS.
typedef struct {
  double error, size;
} LineTerms;

// The elements seen, those selected, and the sums of their terms' squares.
typedef struct {
  double len, compared, error, size;
} LineSums;

FN bool is_above(Value x, double ceiling) { return is_complex(x.type) || x.re.near > ceiling; }

FN LineTerms line_terms(const Reduction* lines, bool has_excuses, Value a, Value e) {
  LineTerms none = {0, 0};
  if (!both_finite(a, e)) return none;
  LineTerms terms = {error_of(a, e).near, 0};
  if (has_excuses && terms.error > allowed_error(lines->excused_beyond, a, e)) return none;
  if (is_above(e, lines->mask_ceiling)) {
    terms.size = fmin(magnitude(e), F64_MAX);
  } else {
    terms.error = terms.error / magnitude(e) * lines->floor;
  }
  return terms;
}

FN void add_squares(LineSums* sums, LineTerms terms, double error_gain, double size_gain) {
  sums->compared += 1;
  sums->error += (terms.error * error_gain) * (terms.error * error_gain);
  sums->size += (terms.size * size_gain) * (terms.size * size_gain);
}

// Whether the RMS error is surely within this share of its bound, which is squared. If that holds
// for every piece of a row, it holds for the row, and for any rows that are pooled.
FN bool is_surely_within(const Reduction* lines, LineSums sums, double squared_share) {
  double allowed = (lines->rtol * lines->floor + lines->tiny) * lines->gain;
  double bound = lines->rtol * lines->rtol * sums.size + allowed * allowed * sums.compared;
  return sums.error <= bound * squared_share && is_finite(bound);
}

FN bool clearly_passes(const Reduction* lines, LineSums sums) {
  return is_surely_within(lines, sums, 1 - lines->uncertainty);
}
