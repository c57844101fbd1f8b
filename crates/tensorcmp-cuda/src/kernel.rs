//! The kernels, and their source.

use std::ffi::CStr;

macro_rules! files {
    ($($name:literal)*) => {
        &[$(($name, include_str!(concat!("../kernels/", $name)))),*]
    };
}

/// Each file's name and text.
pub(crate) const FILES: &[(&str, &str)] = files! {
    "platform.h" "format.h" "value.h" "tensor.h" "lists.h" "change.h" "rule.h" "tolerance.h"
    "reduction.h" "scaling.h" "job.h" "reduce.h" "tally.h" "measures.h" "line.h" "rows.h"
    "summary.h" "piece.h" "lanes.h" "group.h" "group_mask.h" "group_line.h" "group_measures.h"
    "list.h" "scaled.h" "steps.h"
    "rules/allclose.h" "rules/cutlass.h" "rules/exact.h" "rules/migraphx.h" "rules/numpy.h"
    "rules/onednn.h" "rules/paddle.h" "rules/torch.h" "rules/ulp.h" "rules/xla.h"
    "scan.cu" "columns.cu" "strips.cu" "join_rows.cu" "runs.cu" "rank.cu"
    "element_verdicts.cu" "fetch.cu" "find_live.cu"
};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Kernel {
    Scan { measures: bool },
    Columns,
    Strips { measures: bool },
    JoinRows,
    Runs,
    Rank,
    ElementVerdicts,
    Fetch,
    FindLive,
}

impl Kernel {
    /// Then its job's range is of columns.
    pub(crate) fn sums_columns(self) -> bool {
        matches!(self, Self::Columns | Self::Strips { .. })
    }

    /// Whether it gathers a report.
    pub(crate) fn measures(self) -> bool {
        matches!(self, Self::Scan { measures: true } | Self::Strips { measures: true })
    }

    pub(crate) fn name(self) -> &'static CStr {
        match self {
            Self::Scan { .. } => c"scan",
            Self::Columns => c"columns",
            Self::Strips { .. } => c"strips",
            Self::JoinRows => c"join_rows",
            Self::Runs => c"runs",
            Self::Rank => c"rank",
            Self::ElementVerdicts => c"element_verdicts",
            Self::Fetch => c"fetch",
            Self::FindLive => c"find_live",
        }
    }
}
