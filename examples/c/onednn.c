/* In place of benchdnn's compare_t, in C: a blocked output, a plain reference, the driver's own
 * check, and a state of passed, failed or mistrusted. */
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <tensorcmp.h>

enum { CHANNELS = 5, BLOCK = 8, PIXELS = 4 };

/* A driver for `log`, which knows its source. Matching NaNs and infinities are right where that is
 * not positive, and near 1 the result is too small for a relative threshold. */
static bool check_log(const tensorcmp_onednn_element* element, void* context) {
  float source = ((const float*)context)[element->index];
  if (source <= 0) return tensorcmp_compare_extreme_values(element->exp, element->got);
  return fabsf(source - 1) < 0.01f && element->diff <= element->threshold;
}

/* Prints the report, and says whether the state is the one that is due. */
static bool has_state(const char* due, const float* dst, const float* ref, float* source) {
  const int64_t shape[] = {1, CHANNELS, 2, 2};
  tensorcmp_tensor got =
      TENSORCMP_TENSOR(.data = dst, .dtype = "f32", .rank = 4, .shape = shape, .layout = "nChw8c");
  tensorcmp_tensor exp = TENSORCMP_TENSOR(.data = ref, .dtype = "f32", .rank = 4, .shape = shape);
  tensorcmp_options options =
      TENSORCMP_OPTIONS(.name = "DST", .check = check_log, .check_context = source);
  char criterion[80];
  snprintf(criterion, sizeof criterion, "onednn:threshold=%.17g", 4 * FLT_EPSILON);

  tensorcmp_report* report;
  bool passed = tensorcmp_compare(&got, &exp, criterion, &options, &report);
  /* After an error there is no state. */
  const char* state = tensorcmp_report_string(report, "/tensors/0/criteria/0/state");
  printf("%s\n\n", tensorcmp_report_text(report));
  bool is_due = state && strcmp(state, due) == 0 && passed == (strcmp(due, "failed") != 0);
  tensorcmp_report_free(report);
  return is_due;
}

static void run_primitive(const float* source, float* dst, float* ref) {
  for (int k = 0; k < CHANNELS * PIXELS; k++) {
    ref[k] = (float)log(source[k]);
    /* It is off by a little in absolute terms, which is much where the result is tiny. */
    dst[k % PIXELS * BLOCK + k / PIXELS] = ref[k] == 0 ? 0 : ref[k] + FLT_EPSILON / 2;
  }
}

int main(void) {
  /* The padding of dst is never written, and never read. */
  float source[CHANNELS * PIXELS] = {-1, 0, 1.001f}, ref[CHANNELS * PIXELS], dst[BLOCK * PIXELS];
  for (int k = 3; k < CHANNELS * PIXELS; k++) source[k] = (float)k;
  run_primitive(source, dst, ref);
  bool all_due = has_state("passed", dst, ref, source);

  dst[3 * BLOCK + 4] = 0;
  all_due &= has_state("failed", dst, ref, source);

  for (int k = 0; k < CHANNELS * PIXELS; k++) source[k] = 1;
  run_primitive(source, dst, ref);
  all_due &= has_state("mistrusted", dst, ref, source);
  return all_due ? 0 : 1;
}
