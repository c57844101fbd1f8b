// Any one of the element rules. Each is the twin of its criterion's `close`, and its fields are
// those that the criterion's `on_device` lists, in order.
#pragma once
#include "rules/allclose.h"
#include "rules/auto.h"
#include "rules/cutlass.h"
#include "rules/exact.h"
#include "rules/migraphx.h"
#include "rules/numpy.h"
#include "rules/onednn.h"
#include "rules/paddle.h"
#include "rules/torch.h"
#include "rules/ulp.h"
#include "rules/xla.h"

enum { ALLCLOSE, EXACT, ULP, XLA, ONEDNN, CUTLASS, PADDLE, MIGRAPHX, NUMPY, TORCH };

typedef struct {
  u64 kind;
  union {
    AllcloseRule allclose;
    // Its elements' rule comes first, and is that of `ALLCLOSE`.
    AutoRule automatic;
    ExactRule exact;
    UlpRule ulp;
    XlaRule xla;
    OnednnRule onednn;
    CutlassRule cutlass;
    PaddleRule paddle;
    MigraphxRule migraphx;
    NumpyRule numpy;
    TorchRule torch;
  } as;
} Rule;

// `kind` is the rule's own, given apart so that it can be a constant.
FN bool accepts(u64 kind, const Rule* rule, Value a, Value e) {
  switch (kind) {
    case ALLCLOSE: return allclose_accepts(rule->as.allclose, a, e);
    case EXACT: return exact_accepts(rule->as.exact, a, e);
    case ULP: return ulp_accepts(rule->as.ulp, a, e);
    case XLA: return xla_accepts(rule->as.xla, a, e);
    case ONEDNN: return onednn_accepts(rule->as.onednn, a, e);
    case CUTLASS: return cutlass_accepts(rule->as.cutlass, a, e);
    case PADDLE: return paddle_accepts(rule->as.paddle, a, e);
    case MIGRAPHX: return migraphx_accepts(rule->as.migraphx, a, e);
    case NUMPY: return numpy_accepts(rule->as.numpy, a, e);
    case TORCH: return torch_accepts(rule->as.torch, a, e);
    default: return false;
  }
}
