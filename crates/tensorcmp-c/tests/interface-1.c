/* The interface of libtensorcmp.so.1. Add to this file, but never change a line of it. */
#include <tensorcmp.h>

#define CONSTANT(name, value) _Static_assert(name == value, #name)
#define HAS_TYPE(value, type) _Static_assert(_Generic(value, type : 1, default : 0), #value)
#define FIELD(owner, name, offset, type)                  \
  _Static_assert(offsetof(owner, name) == offset, #name); \
  HAS_TYPE(((owner*)0)->name, type)
/* Taking its address makes the linker look for it. */
#define FUNCTION(result, name, ...) result (*const released_##name)(__VA_ARGS__) = name

_Static_assert(TENSORCMP_VERSION_MAJOR + TENSORCMP_VERSION_MINOR + TENSORCMP_VERSION_PATCH > 0, "");

CONSTANT(TENSORCMP_ERROR_NONE, 0);
CONSTANT(TENSORCMP_ERROR_USAGE, 1);
CONSTANT(TENSORCMP_ERROR_INVALID_CRITERION, 2);
CONSTANT(TENSORCMP_ERROR_UNKNOWN_DTYPE, 3);
CONSTANT(TENSORCMP_ERROR_UNSUPPORTED_DTYPE, 4);
CONSTANT(TENSORCMP_ERROR_INVALID_LAYOUT, 5);
CONSTANT(TENSORCMP_ERROR_SHAPE_MISMATCH, 6);
CONSTANT(TENSORCMP_ERROR_DEVICE, 7);
CONSTANT(TENSORCMP_ERROR_INTERNAL, 8);
CONSTANT(TENSORCMP_DEVICE_CPU, 0);
CONSTANT(TENSORCMP_DEVICE_CUDA, 1);
CONSTANT(TENSORCMP_DEVICE_ROCM, 2);

FIELD(tensorcmp_tensor, struct_size, 0, size_t);
FIELD(tensorcmp_tensor, data, 8, const void*);
FIELD(tensorcmp_tensor, dtype, 16, const char*);
FIELD(tensorcmp_tensor, rank, 24, int64_t);
FIELD(tensorcmp_tensor, shape, 32, const int64_t*);
FIELD(tensorcmp_tensor, strides, 40, const int64_t*);
FIELD(tensorcmp_tensor, layout, 48, const char*);
FIELD(tensorcmp_tensor, bytes, 56, size_t);
FIELD(tensorcmp_tensor, packed, 64, int64_t);
FIELD(tensorcmp_tensor, device_type, 72, int32_t);
FIELD(tensorcmp_tensor, device_id, 76, int32_t);
FIELD(tensorcmp_tensor, stream, 80, void*);
FIELD(tensorcmp_tensor, dlpack, 88, const void*);

FIELD(tensorcmp_options, struct_size, 0, size_t);
FIELD(tensorcmp_options, name, 8, const char*);
FIELD(tensorcmp_options, baseline, 16, const tensorcmp_tensor*);
FIELD(tensorcmp_options, check, 24, tensorcmp_onednn_check);
FIELD(tensorcmp_options, check_context, 32, void*);
FIELD(tensorcmp_options, threads, 40, int32_t);
FIELD(tensorcmp_options, strict, 44, int32_t);
FIELD(tensorcmp_options, where, 48, const tensorcmp_tensor*);
FIELD(tensorcmp_options, atol, 56, const tensorcmp_tensor*);
FIELD(tensorcmp_options, before, 64, const tensorcmp_tensor*);
FIELD(tensorcmp_options, precision, 72, const char*);
FIELD(tensorcmp_options, allow, 80, double);

FIELD(tensorcmp_onednn_element, struct_size, 0, size_t);
FIELD(tensorcmp_onednn_element, dtype, 8, const char*);
FIELD(tensorcmp_onednn_element, index, 16, int64_t);
FIELD(tensorcmp_onednn_element, raw, 24, float);
FIELD(tensorcmp_onednn_element, exp, 28, float);
FIELD(tensorcmp_onednn_element, got, 32, float);
FIELD(tensorcmp_onednn_element, diff, 36, float);
FIELD(tensorcmp_onednn_element, rel, 40, float);
FIELD(tensorcmp_onednn_element, threshold, 44, float);
HAS_TYPE((tensorcmp_onednn_check)0, bool (*)(const tensorcmp_onednn_element*, void*));

FUNCTION(const char*, tensorcmp_version, void);
FUNCTION(int32_t, tensorcmp_last_error, void);
FUNCTION(const char*, tensorcmp_last_error_message, void);
FUNCTION(bool, tensorcmp_allclose, const tensorcmp_tensor*, const tensorcmp_tensor*, const char*,
         const tensorcmp_options*);
FUNCTION(bool, tensorcmp_compare, const tensorcmp_tensor*, const tensorcmp_tensor*, const char*,
         const tensorcmp_options*, tensorcmp_report**);
FUNCTION(bool, tensorcmp_verify, const tensorcmp_tensor*, const tensorcmp_tensor*, const char*,
         const tensorcmp_options*, tensorcmp_report**);
FUNCTION(bool, tensorcmp_enqueue_allclose, const tensorcmp_tensor*, const tensorcmp_tensor*,
         const char*, bool*);
FUNCTION(bool, tensorcmp_compare_extreme_values, float, float);
FUNCTION(const char*, tensorcmp_report_text, const tensorcmp_report*);
FUNCTION(const char*, tensorcmp_report_json, const tensorcmp_report*);
FUNCTION(bool, tensorcmp_report_number, const tensorcmp_report*, const char*, double*);
FUNCTION(const char*, tensorcmp_report_string, const tensorcmp_report*, const char*);
FUNCTION(void, tensorcmp_report_free, tensorcmp_report*);

int main(void) {
  HAS_TYPE(&TENSORCMP_TENSOR(.rank = 1), tensorcmp_tensor*);
  HAS_TYPE(&TENSORCMP_OPTIONS(.threads = 1), tensorcmp_options*);
}
