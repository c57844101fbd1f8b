//! The kernels' source, and the ways in which it is built.
//!
//! A general kernel takes types and rules as arguments, so one compile serves a whole suite of
//! small tests. A large tensor gets a kernel with them built in. Tolerances are always arguments.

use std::{ffi::CStr, fmt::Write};

use tensorcmp::{
    DType,
    unstable::{DeviceFormat, DeviceRule, DeviceType, Job, RuleKind, TallyKind},
};

macro_rules! files {
    ($($name:literal)*) => {
        &[$(($name, include_str!(concat!("../kernels/", $name)))),*]
    };
}

/// Each file's name and text.
pub(crate) const FILES: &[(&str, &str)] = files! {
    "platform.h" "format.h" "value.h" "tensor.h" "rule.h" "job.h"
    "reduce.h" "tally.h" "measures.h" "lanes.h" "group.h" "row.h" "row_doubt.h"
    "rules/allclose.h" "rules/auto.h" "rules/cutlass.h" "rules/exact.h" "rules/migraphx.h"
    "rules/numpy.h" "rules/onednn.h" "rules/paddle.h" "rules/torch.h" "rules/ulp.h" "rules/xla.h"
    "scan.cu" "rows.cu" "rank.cu" "mask.cu" "fetch.cu" "find_live.cu"
};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Kernel {
    Scan { measures: bool },
    Rows,
    Rank,
    Mask,
    Fetch,
    FindLive,
}

impl Kernel {
    pub(crate) fn name(self) -> &'static CStr {
        match self {
            Self::Scan { .. } => c"scan",
            Self::Rows => c"rows",
            Self::Rank => c"rank",
            Self::Mask => c"mask",
            Self::Fetch => c"fetch",
            Self::FindLive => c"find_live",
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Variant {
    pub kernel: Kernel,
    constants: Option<Constants>,
}

/// What a kernel for one kind of job has built in.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Constants {
    dtypes: [DType; 2],
    rule_count: usize,
    /// If just one rule judges.
    rule: Option<RuleKind>,
    tally: TallyKind,
    has_groups: bool,
}

impl Variant {
    pub(crate) fn general(kernel: Kernel) -> Self {
        Self { kernel, constants: None }
    }

    /// `has_groups` adds the fast path of `group.h`, which the job must suit.
    pub(crate) fn specialised(kernel: Kernel, job: &Job, has_groups: bool) -> Self {
        let judging = if job.judges { job.rules } else { &[] };
        let constants = Constants {
            dtypes: job.operands.each_ref().map(|operand| operand.dtype()),
            rule_count: judging.len(),
            rule: if let [only] = judging { Some(only.kind) } else { None },
            tally: job.tally,
            has_groups,
        };
        Self { kernel, constants: Some(constants) }
    }

    /// The neighbouring elements that a thread takes together: at least 16 bytes of each side.
    pub(crate) fn group_len(self) -> Option<usize> {
        let Constants { dtypes, .. } = self.constants.filter(|constants| constants.has_groups)?;
        Some(if dtypes.iter().all(|dtype| dtype.size() == 4) { 8 } else { 16 })
    }

    pub(crate) fn source(self) -> String {
        let measures = self.kernel == Kernel::Scan { measures: true };
        let mut source = String::new();
        let mut define = |name: &str, value: &dyn std::fmt::Display| {
            writeln!(source, "#define {name} {value}").expect("a string takes any text");
        };
        define("MEASURES", &u8::from(measures));
        if let Some(Constants { dtypes, rule_count, rule, tally, .. }) = self.constants {
            define("ACTUAL_TYPE", &initialiser(dtypes[0].into()));
            define("EXPECTED_TYPE", &initialiser(dtypes[1].into()));
            define("RULE_COUNT", &rule_count);
            define("TALLY", &(tally as u8));
            rule.inspect(|&kind| define("RULE_KIND", &(kind as u8)));
        }
        if let Some(len) = self.group_len() {
            define("GROUP", &len);
            define("LIFT", &format!("{:e}f", DeviceRule::LIFT));
            define("MIN_TILES", &if measures { 2 } else { 4 });
        }
        format!("{source}#include \"{}.cu\"\n", self.kernel.name().to_string_lossy())
    }
}

fn initialiser(DeviceType { format, kind, bits }: DeviceType) -> String {
    let DeviceFormat { exponent_bits, mantissa_bits, specials, is_signed, bias, largest } = format;
    let format =
        format!("{exponent_bits}, {mantissa_bits}, {specials}, {is_signed}, {bias}, {largest:e}");
    format!("{{{{{format}}}, {kind}, {bits}}}")
}
