// Generated from the enums of `tensorcmp/src/backend/rule.rs` by `tests/simulated/lists.rs`.
// clang-format off
#pragma once
#include "rules/allclose.h"
#include "rules/exact.h"
#include "rules/ulp.h"
#include "rules/xla.h"
#include "rules/onednn.h"
#include "rules/cutlass.h"
#include "rules/paddle.h"
#include "rules/migraphx.h"
#include "rules/numpy.h"
#include "rules/torch.h"

enum {
  RULE_ALLCLOSE,
  RULE_EXACT,
  RULE_ULP,
  RULE_XLA,
  RULE_ONEDNN,
  RULE_CUTLASS,
  RULE_PADDLE,
  RULE_MIGRAPHX,
  RULE_NUMPY,
  RULE_TORCH,
};

enum {
  TALLY_NONE,
  TALLY_ROWS,
  TALLY_ONEDNN_POINTS,
  TALLY_ONEDNN_NORMS,
  TALLY_MIGRAPHX_FIGURES,
};

enum {
  MAGNITUDE_EXPECTED,
  MAGNITUDE_LARGER,
  MAGNITUDE_SUM,
};

#define EACH_RULE(X) \
  X(RULE_ALLCLOSE, AllcloseRule, allclose) \
  X(RULE_EXACT, ExactRule, exact) \
  X(RULE_ULP, UlpRule, ulp) \
  X(RULE_XLA, XlaRule, xla) \
  X(RULE_ONEDNN, OnednnRule, onednn) \
  X(RULE_CUTLASS, CutlassRule, cutlass) \
  X(RULE_PADDLE, PaddleRule, paddle) \
  X(RULE_MIGRAPHX, MigraphxRule, migraphx) \
  X(RULE_NUMPY, NumpyRule, numpy) \
  X(RULE_TORCH, TorchRule, torch)
