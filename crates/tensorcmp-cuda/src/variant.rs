//! The ways in which a kernel is built.
//!
//! A general kernel takes types and rules as arguments, so one compile serves a whole suite of
//! small tests. A large tensor gets a kernel with them built in. Tolerances are always arguments.

use std::fmt::Write;

use tensorcmp::{
    DType,
    unstable::{DeviceFormat, DeviceRule, DeviceType, Job, Magnitude, RuleKind, TallyKind},
};

use crate::{
    arguments::{judging, margin_tolerance},
    groups::{Groups, has_dense_sides},
    kernel::Kernel,
    scratch::LIST_LEN,
    tensors::{EXTRAS, has_scales, max_levels},
};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Variant {
    pub kernel: Kernel,
    has_scales: bool,
    constants: Option<Constants>,
}

/// What a kernel for one kind of job has built in.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Constants {
    dtypes: [DType; 2],
    has_extras: [bool; EXTRAS.len()],
    rule_count: usize,
    /// If just one rule judges.
    rule: Option<RuleKind>,
    tally: TallyKind,
    /// If a margin is measured.
    magnitude: Option<Magnitude>,
    has_excuses: bool,
    has_peaks: bool,
    is_dense: bool,
    has_scaling: bool,
    groups: Option<Groups>,
}

impl Variant {
    pub(crate) fn general(kernel: Kernel, job: &Job) -> Self {
        Self { kernel, has_scales: has_scales(job), constants: None }
    }

    /// `allows_groups` adds the fast path, if the kernel has one and the job suits it.
    pub(crate) fn specialised(kernel: Kernel, job: &Job, allows_groups: bool) -> Self {
        // What a kernel does not look at is left out, so that more jobs share it.
        let (rules, tally, groups) = match kernel {
            Kernel::Scan { measures } | Kernel::Strips { measures } => {
                (judging(job), job.tally, Groups::for_scan(job, measures))
            }
            Kernel::Rank | Kernel::ElementVerdicts => (judging(job), TallyKind::None, None),
            Kernel::Columns
            | Kernel::JoinRows
            | Kernel::Runs
            | Kernel::Fetch
            | Kernel::FindLive => (&[][..], TallyKind::None, None),
        };
        let tolerance = margin_tolerance(job).filter(|_| kernel.measures());
        let lines = job.reduction.filter(|_| kernel.sums_columns() || tally == TallyKind::Rows);
        let constants = Constants {
            dtypes: [job.operands.actual.dtype(), job.operands.expected.dtype()],
            has_extras: EXTRAS.map(|role| job.operands.get(role).is_some()),
            rule_count: rules.len(),
            rule: if let [only] = rules { Some(only.kind) } else { None },
            tally,
            magnitude: tolerance.map(|tolerance| tolerance.magnitude),
            has_excuses: lines.is_some_and(|lines| lines.excused_beyond.is_some()),
            has_peaks: lines.is_some_and(|lines| lines.peak_beyond.is_some()),
            is_dense: has_dense_sides(job),
            has_scaling: rules.iter().any(|rule| rule.scaling.is_some()),
            groups: groups.filter(|_| allows_groups),
        };
        Self { constants: Some(constants), ..Self::general(kernel, job) }
    }

    /// The neighbouring elements that a thread takes together.
    pub(crate) fn piece_len(self) -> usize {
        self.constants.and_then(|constants| constants.groups).map_or(1, |groups| groups.len)
    }

    /// As many tiles to a multiprocessor as leave a thread the registers that it needs.
    fn min_tiles(self, constants: Constants, groups: Groups) -> u8 {
        let is_light = groups.mask_size == 0 && constants.is_dense && !constants.has_peaks;
        match self.kernel {
            Kernel::Strips { .. } if constants.tally == TallyKind::Rows => 1,
            Kernel::Scan { measures: false } if is_light => 3,
            _ => 2,
        }
    }

    pub(crate) fn source(self) -> String {
        let mut source = String::new();
        let mut define = |name: &str, value: &dyn std::fmt::Display| {
            writeln!(source, "#define {name} {value}").expect("a string takes any text");
        };
        define("MEASURES", &u8::from(self.kernel.measures()));
        define("HAS_SCALES", &u8::from(self.has_scales));
        define("MAX_LEVELS", &max_levels(self.has_scales));
        define("LIST_LEN", &LIST_LEN);
        if let Some(constants) = self.constants {
            let Constants { dtypes, has_extras, magnitude, .. } = constants;
            define("ACTUAL_TYPE", &initialiser(dtypes[0].into()));
            define("EXPECTED_TYPE", &initialiser(dtypes[1].into()));
            for (name, has) in ["HAS_MASK", "HAS_ATOL", "HAS_BEFORE"].into_iter().zip(has_extras) {
                define(name, &u8::from(has));
            }
            define("RULE_COUNT", &constants.rule_count);
            constants.rule.inspect(|&kind| define("RULE_KIND", &(kind as u8)));
            define("TALLY", &(constants.tally as u8));
            define("HAS_MARGIN", &u8::from(magnitude.is_some()));
            define("MAGNITUDE", &magnitude.map_or(0, |magnitude| magnitude as u8));
            define("HAS_EXCUSES", &u8::from(constants.has_excuses));
            define("HAS_PEAKS", &u8::from(constants.has_peaks));
            define("IS_DENSE", &u8::from(constants.is_dense));
            define("HAS_SCALING", &u8::from(constants.has_scaling));
        }
        if let Some(constants @ Constants { groups: Some(groups), .. }) = self.constants {
            define("GROUP", &groups.len);
            define(
                "GROUP_WORDS",
                &(groups.len * constants.dtypes.map(DType::size).iter().sum::<usize>() / 4),
            );
            define("MASK_SIZE", &groups.mask_size);
            define("HAS_DENSE_MASK", &u8::from(groups.has_dense_mask));
            define("LIFT", &format!("{:e}f", DeviceRule::LIFT));
            define("MIN_TILES", &self.min_tiles(constants, groups));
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
