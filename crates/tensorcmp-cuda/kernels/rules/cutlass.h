#pragma once
#include "value.h"

// The parameters as the element type holds them; the moduli of complex ones.
typedef struct {
  double epsilon, nonzero_floor, bound_near_zero;
} CutlassRule;

// The result of an operation as upstream rounds it. Types of 8 bits or fewer compute in f32.
FN double cutlass_round(Type type, double x) {
  if (is_f64(type.format)) return x;
  double single = (float)x;
  if (type.bits <= 8 || is_f32(type.format)) return single;
  return round_narrow(type.format, single, is_tf32(type.format));
}

FN bool cutlass_accepts(CutlassRule rule, Value a, Value e) {
  Type type = a.type;
  if (equal(a, e) || is_integer(type)) return equal(a, e);
  double error = fabs(cutlass_round(type, a.re.near - e.re.near));
  if (is_complex(type)) {
    error = cutlass_round(type, modulus(error, cutlass_round(type, a.im - e.im)));
  }
  double a_size = cutlass_round(type, magnitude(a)), e_size = cutlass_round(type, magnitude(e));
  double sum = cutlass_round(type, a_size + e_size);
  bool near_zero =
      a_size == 0 || e_size == 0 || (is_complex(type) ? error : sum) < rule.nonzero_floor;
  return error < (near_zero ? rule.bound_near_zero : cutlass_round(type, rule.epsilon * sum));
}
