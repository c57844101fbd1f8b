/* tensorcmp compares the tensor under test, `actual`, with a reference, `expected`.
 *
 * A comparison returns true only if the tensors agree. It returns false if they differ, and also
 * if it could not compare them, so no error can read as a pass. tensorcmp_last_error() tells the
 * two apart.
 *
 * Every function may be called from any thread. Text is UTF-8. The library keeps none of your
 * pointers once a call has returned, apart from the device memory of an enqueued comparison.
 */
#ifndef TENSORCMP_H
#define TENSORCMP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TENSORCMP_VERSION_MAJOR 0
#define TENSORCMP_VERSION_MINOR 2
#define TENSORCMP_VERSION_PATCH 0

#ifdef __GNUC__
#define TENSORCMP_MUST_USE __attribute__((warn_unused_result))
#else
#define TENSORCMP_MUST_USE
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* The version of the library that is running, such as "1.2.3". */
const char* tensorcmp_version(void);

/* ---- Errors ---- */

/* The codes of the JSON report. Later releases may add to them. */
enum {
  TENSORCMP_ERROR_NONE = 0,
  /* An argument that is null, misaligned, out of range or at odds with another. */
  TENSORCMP_ERROR_USAGE = 1,
  /* An unknown criterion or parameter, or a value that the parameter refuses. */
  TENSORCMP_ERROR_INVALID_CRITERION = 2,
  /* A name that is no element type. */
  TENSORCMP_ERROR_UNKNOWN_DTYPE = 3,
  /* Element types that the criterion is not defined for. */
  TENSORCMP_ERROR_UNSUPPORTED_DTYPE = 4,
  /* A shape, strides or layout tag that is malformed or does not fit the data. */
  TENSORCMP_ERROR_INVALID_LAYOUT = 5,
  /* A tensor in the options that does not fit expected, or shapes that differ in an enqueued
   * comparison. Elsewhere, shapes that differ are a failure and no error. */
  TENSORCMP_ERROR_SHAPE_MISMATCH = 6,
  /* A GPU, its driver or its compiler that is missing or has failed. */
  TENSORCMP_ERROR_DEVICE = 7,
  /* A bug in tensorcmp. */
  TENSORCMP_ERROR_INTERNAL = 8
};

/* Why this thread's last comparison could not be made. It is TENSORCMP_ERROR_NONE after a pass and
 * after a failure alike. A report's functions change it only if they are misused. */
int32_t tensorcmp_last_error(void);

/* The same in words, or "". It lasts until this thread's error next changes. */
const char* tensorcmp_last_error_message(void);

/* ---- Tensors and options ----
 *
 * Start each struct from all zeros, which are the defaults, and set struct_size to its sizeof.
 * Later releases only add fields at the end. A library takes the fields that your struct lacks as
 * zero, and refuses a struct that sets a field which it does not know. */

enum { TENSORCMP_DEVICE_CPU = 0, TENSORCMP_DEVICE_CUDA = 1, TENSORCMP_DEVICE_ROCM = 2 };

/* A description of your memory. Nothing is copied. */
typedef struct tensorcmp_tensor {
  size_t struct_size;
  /* The first logical element. It needs no alignment. */
  const void* data;
  /* Such as "f32", "bf16", "f8e4m3fn" or "i4". */
  const char* dtype;
  /* Up to 64. A scalar has rank 0 and must give `bytes`, so that a forgotten rank is an error. */
  int64_t rank;
  /* The logical shape, whatever the layout. */
  const int64_t* shape;
  /* In elements; they may be negative or zero. With neither these nor a layout, it is row-major. */
  const int64_t* strides;
  /* A oneDNN tag, such as "nhwc" or "nChw16c". Padding is never compared. */
  const char* layout;
  /* The size of the buffer from `data` on, or 0 if unknown. Without strides the description must
   * account for just this many bytes, and with them it must stay inside. */
  size_t bytes;
  /* 1 if sub-byte elements follow each other with no gap, lowest bits first. With 0 they
   * have a byte each, and `bytes` must be given, so that packed data is not misread. */
  int64_t packed;
  /* TENSORCMP_DEVICE_CPU, _CUDA or _ROCM, and the GPU's ordinal. */
  int32_t device_type;
  int32_t device_id;
  /* The cudaStream_t or hipStream_t that writes the elements. NULL is the default stream. */
  void* stream;
  /* A DLTensor, in place of every other field but struct_size and stream. Its sub-byte elements
   * are packed. If it is in host memory, no stream is waited for. */
  const void* dlpack;
  /* With scales, the elements are codes, and the tensor is (code - zero point) * scale. It is decoded
   * as it is compared, and its default criterion is "quantized". This and the fields after it may
   * be set beside dlpack. */
  const struct tensorcmp_tensor* scales;
  /* A block's extent along each axis. Those at the edges may be partial. With NULL, the blocks are
   * those that the scales cut the codes into evenly. */
  const int64_t* block;
  /* One for each block, or one for all. */
  const struct tensorcmp_tensor* zero_points;
  /* A factor for every scale, as NVFP4 has. 0 means none. */
  double global_scale;
  /* 1 if the scales are in the 128x4 order, with its padding. */
  int64_t swizzled;
} tensorcmp_tensor;

/* What oneDNN's driver check is told about an element. It lasts until the check returns. */
typedef struct tensorcmp_onednn_element {
  size_t struct_size;
  /* Actual's type. */
  const char* dtype;
  /* The row-major index. */
  int64_t index;
  /* The expected value; the same, rounded into actual's type; and the actual value. */
  float raw, exp, got;
  /* |exp - got|; that over |exp|, unless exp is zero or subnormal; and the threshold. */
  float diff, rel, threshold;
} tensorcmp_onednn_element;

/* True accepts the element. It is called from several threads at once, perhaps twice for one
 * element, and must return: it may neither throw nor longjmp. */
typedef bool (*tensorcmp_onednn_check)(const tensorcmp_onednn_element* element, void* context);

typedef struct tensorcmp_options {
  size_t struct_size;
  /* What reports and errors call the tensor. */
  const char* name;
  /* A trusted run at actual's precision. The default criterion is then "baseline". */
  const tensorcmp_tensor* baseline;
  /* Your own check, for the criterion "onednn". It is asked about the elements that the threshold
   * does not settle, and can only accept. */
  tensorcmp_onednn_check check;
  void* check_context;
  /* Up to 64 are used. With 0 there is one for each core. */
  int32_t threads;
  /* 1 makes a warning fail, such as that zeros would pass too. */
  int32_t strict;
  /* A mask of "bool", or of integers that are 0 or 1. Only the elements that it selects count. One
   * of fewer axes applies to the leading ones, and extents of 1 broadcast. */
  const tensorcmp_tensor* where;
  /* An absolute tolerance for each element, which broadcasts as in NumPy. The criterion must be
   * "allclose", which is then the default. */
  const tensorcmp_tensor* atol;
  /* A copy of the values before an update in place. The tolerance then follows the size of the
   * change, under "auto" or "allclose". */
  const tensorcmp_tensor* before;
  /* The precision that the computation claims, such as "tf32", for "auto" or "baseline". */
  const char* precision;
  /* The share of the elements that may fail, from 0 to 1, for "auto", "allclose", "exact" or "ulp".
   * It never excuses a NaN or an infinity. With several criteria, write this and the precision in
   * their text, as in "exact:allow=0.005;ulp:max=1". */
  double allow;
  /* The scores that actual and expected are indices into, along its last axis. The default criterion
   * is then "topk". */
  const tensorcmp_tensor* scores;
} tensorcmp_options;

/* For C: TENSORCMP_TENSOR(.data = x, .dtype = "f32", .rank = 2, .shape = shape) */
#ifndef __cplusplus
#define TENSORCMP_TENSOR(...) \
  ((tensorcmp_tensor){.struct_size = sizeof(tensorcmp_tensor), __VA_ARGS__})
#define TENSORCMP_OPTIONS(...) \
  ((tensorcmp_options){.struct_size = sizeof(tensorcmp_options), __VA_ARGS__})
#endif

/* ---- Comparing ----
 *
 * `criteria` is text such as "xla:tolerance=0.05". Several are joined by ';', and all must hold.
 * NULL is the default, "auto". `options` may be NULL. */

typedef struct tensorcmp_report tensorcmp_report;

/* Whether the tensors agree. It stops as soon as that is certain. */
TENSORCMP_MUST_USE bool tensorcmp_allclose(const tensorcmp_tensor* actual,
                                           const tensorcmp_tensor* expected, const char* criteria,
                                           const tensorcmp_options* options);

/* The same answer, and in *report the full report, which you must free. After an error there is a
 * report too, of that error. */
TENSORCMP_MUST_USE bool tensorcmp_compare(const tensorcmp_tensor* actual,
                                          const tensorcmp_tensor* expected, const char* criteria,
                                          const tensorcmp_options* options,
                                          tensorcmp_report** report);

/* The same answer, for a test's assertion. After a plain pass *report is NULL, and the call has cost
 * about as much as tensorcmp_allclose. Otherwise it is a report to show and to free: of a failure,
 * of an error, or of a pass with a warning, such as that both tensors are all zero. */
TENSORCMP_MUST_USE bool tensorcmp_verify(const tensorcmp_tensor* actual,
                                         const tensorcmp_tensor* expected, const char* criteria,
                                         const tensorcmp_options* options,
                                         tensorcmp_report** report);

/* Paddle's form, for two tensors on one GPU. It puts the comparison on actual's stream and does not
 * wait. The verdict goes to *answer, in that GPU's memory.
 *
 * The result says only whether the work was enqueued. If not, false is put in *answer, provided
 * that `actual` names a stream which still works. There must be one criterion, which judges each
 * element from its own parameters: not "auto". */
TENSORCMP_MUST_USE bool tensorcmp_enqueue_allclose(const tensorcmp_tensor* actual,
                                                   const tensorcmp_tensor* expected,
                                                   const char* criterion, bool* answer);

/* oneDNN's test of extreme values: both are NaN, or both are the same infinity. */
TENSORCMP_MUST_USE bool tensorcmp_compare_extreme_values(float a, float b);

/* ---- Reports ----
 *
 * The text that these return lasts as long as the report. */

/* As the command prints it. It is never NULL. */
const char* tensorcmp_report_text(const tensorcmp_report* report);

/* As the command's --json prints it. It is never NULL. */
const char* tensorcmp_report_json(const tensorcmp_report* report);

/* Reads the number at a JSON pointer, such as "/tensors/0/metrics/rel_l2". A boolean is 0 or 1.
 * If there is no number, it returns false and *number is NaN.
 *
 * "/tensors/0/compared" counts the elements that a mask selects. "/tensors/0/criteria/0/margin" is
 * the share of the first criterion's tolerance that was used: above 1 for a failure. */
TENSORCMP_MUST_USE bool tensorcmp_report_number(const tensorcmp_report* report, const char* pointer,
                                                double* number);

/* The string at a JSON pointer, such as "/tensors/0/findings/0/code", or NULL if there is none. */
const char* tensorcmp_report_string(const tensorcmp_report* report, const char* pointer);

/* It does nothing with NULL. */
void tensorcmp_report_free(tensorcmp_report* report);

#ifdef __cplusplus
}
#endif

#endif
