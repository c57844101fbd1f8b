#pragma once
#include "rules/allclose.h"

// A row passes if rms(a - e) <= rtol (rms(e) + least_size) + tiny.
typedef struct {
  u64 row_len, count;
  double rtol, least_size, tiny, mask_ceiling;
  // Sums are of values times this power of two, which keeps their squares in range.
  double gain;
  // Sums decide a row only if they clear its bound by this share.
  double uncertainty;
} RowRule;

typedef struct {
  AllcloseRule elements;
  RowRule rows;
} AutoRule;

// |a - e| and |e| as a row counts them, or their squares, or the sums of those.
typedef struct {
  double error, size;
} RowTerms;

FN bool is_above(Value x, double ceiling) { return is_complex(x.type) || x.re.near > ceiling; }

FN RowTerms row_terms(RowRule rows, Value a, Value e) {
  RowTerms terms = {0, 0};
  if (!both_finite(a, e)) return terms;
  terms.error = error_of(a, e).near;
  if (is_above(e, rows.mask_ceiling)) {
    terms.size = fmin(magnitude(e), F64_MAX);
  } else {
    terms.error = terms.error / magnitude(e) * rows.least_size;
  }
  return terms;
}

FN RowTerms plus_squares(RowTerms sums, RowTerms terms, double error_gain, double size_gain) {
  sums.error += (terms.error * error_gain) * (terms.error * error_gain);
  sums.size += (terms.size * size_gain) * (terms.size * size_gain);
  return sums;
}

// What `len` elements may add to a row's squared error, beyond the share that their size earns.
FN double row_allowance(RowRule rows, double len) {
  double allowed = (rows.rtol * rows.least_size + rows.tiny) * rows.gain;
  return allowed * allowed * len;
}

// A little stricter than the rule. If it holds for every piece of a row, it holds for the row.
FN bool clearly_passes(RowRule rows, RowTerms sums, double len) {
  double bound = rows.rtol * rows.rtol * sums.size + row_allowance(rows, len);
  return sums.error <= bound * (1 - rows.uncertainty) && is_finite(bound);
}
