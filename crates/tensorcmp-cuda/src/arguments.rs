//! A job as the kernels take it. Each struct is the twin of one in `kernels/`.

use std::ops::Range;

use bytemuck::{Pod, Zeroable, bytes_of};
use tensorcmp::{
    Error, ErrorCode, Result, Role,
    unstable::{
        self, DeviceRule, Fills, Frame, Job, Lattice, LineLimit, LineScaling, Lines, Magnitude,
        Operand, Rounding, ScanKind,
    },
};

use crate::{
    tensors::{self, EXTRAS},
    tiling::Tiling,
};

// A kernel's parameters may take 4 KB, of which its other pointers need far less than the rest.
const _: () =
    assert!(tensors::MOST_BYTES + size_of::<JobFields>() + size_of::<ScanOptions>() + 256 <= 4096);

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Change {
    is_set: u64,
    relative: f64,
    least: f64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Tolerance {
    is_set: u32,
    magnitude: u32,
    rtol: f64,
    atol: f64,
    least: f64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Reduction {
    row_len: u64,
    count: u64,
    tensor_len: u64,
    sampled: [u64; 3],
    min_len: f64,
    floor: f64,
    fills: Fills,
    gain: f64,
    squared_gain: f64,
    excused_beyond: Tolerance,
    never_excused: [f32; 2],
    ordinary_below: f32,
    has_limit: u32,
    peak_beyond: f64,
    rtol: f64,
    tiny: f64,
    negligible: f64,
    certainty: f64,
    squares: [f64; 3],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Rule {
    kind: u64,
    takes_tolerances: u32,
    is_scaled: u32,
    change: Change,
    words: [u64; 11],
}

/// Those that follow the tensors.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct JobFields {
    has_extras: [u8; EXTRAS.len()],
    unused: u8,
    teams: [u16; 2],
    len: u64,
    mask_run: u64,
    range: [u64; 2],
    tile_len: u64,
    rule_count: u64,
    tally: u64,
    tolerance: Tolerance,
    reduction: Reduction,
    change: Change,
    rules: [Rule; Job::MAX_RULES],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct ScanOptions {
    frame: Frame,
    screen: [f32; 2],
    lifted_tolerance: [f32; 4],
    stops_early: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct StripOptions {
    scan: ScanOptions,
    squares: [f64; 3],
}

/// The bytes of the kernels' `Job`.
pub(crate) fn job_argument(job: &Job, tiling: Tiling) -> Result<Vec<u8>> {
    let mut bytes = tensors::describe(job)?;
    bytes.extend(bytes_of(&JobFields::new(job, tiling)?));
    Ok(bytes)
}

/// The rules that judge elements.
pub(crate) fn judging<'a>(job: &Job<'a>) -> &'a [DeviceRule] {
    if job.judges { job.rules } else { &[] }
}

/// What a report's margin is measured against.
pub(crate) fn margin_tolerance(job: &Job) -> Option<unstable::Tolerance> {
    if let [only] = judging(job) { only.tolerance } else { None }
}

impl JobFields {
    fn new(job: &Job, tiling: Tiling) -> Result<Self> {
        let Range { start, end } = job.range;
        // Within a tile, the kernels count in 31 bits.
        if tiling.tile_len > 1 << 30 {
            return Err(Error::new(
                ErrorCode::InvalidLayout,
                "on a GPU, a tensor may have at most 2^40 elements",
            ));
        }
        let mut argument = Self {
            has_extras: EXTRAS.map(|role| job.operands.get(role).is_some().into()),
            mask_run: job.operands.get(Role::Where).map_or(1, run_len) as u64,
            range: [start as u64, end as u64],
            tile_len: tiling.tile_len as u64,
            teams: [tiling.team, tiling.threads / tiling.team].map(|n| n as u16),
            len: job.operands.iter().map(len_of).max().unwrap_or(0) as u64,
            rule_count: judging(job).len() as u64,
            tally: job.tally as u64,
            tolerance: margin_tolerance(job).into(),
            reduction: job.reduction.map_or(Reduction::zeroed(), Reduction::from),
            change: job.change.into(),
            ..Self::zeroed()
        };
        job.rules.iter().enumerate().for_each(|(k, rule)| argument.rules[k] = rule.into());
        Ok(argument)
    }
}

impl ScanOptions {
    pub(crate) fn new(job: &Job, kind: ScanKind) -> Self {
        let tolerance = Tolerance::from(margin_tolerance(job));
        let [rtol, atol, least] = [tolerance.rtol, tolerance.atol, tolerance.least].map(lifted);
        let screen = screen(job);
        // `min` passes over the NaN of a term that neither has. The factor covers the roundings.
        let screened_share = match tolerance.magnitude == Magnitude::Expected as u32 {
            true => (screen[0] / rtol).min(screen[1] / atol.max(least)).min(1.0) * (1.0 - 1e-5),
            false => 0.0,
        };
        Self {
            frame: if let ScanKind::Report { frame, .. } = kind { frame } else { Frame::default() },
            screen,
            lifted_tolerance: [rtol, atol, least, screened_share],
            stops_early: matches!(kind, ScanKind::Verdict).into(),
        }
    }
}

impl StripOptions {
    /// For the job as a scan would take it, whose reduction is of the rows.
    pub(crate) fn new(job: &Job, kind: ScanKind) -> Self {
        let squares = job.reduction.map(|rows| Reduction::from(rows).squares).unwrap_or_default();
        Self { scan: ScanOptions::new(job, kind), squares }
    }
}

fn screen(job: &Job) -> [f32; 2] {
    job.rules.first().and_then(|rule| rule.screen).unwrap_or_default()
}

fn lifted(tolerance: f64) -> f32 {
    (tolerance * f64::from(DeviceRule::LIFT)) as f32
}

impl From<&DeviceRule> for Rule {
    fn from(rule: &DeviceRule) -> Self {
        let mut words = Self::zeroed().words;
        let own = rule.words.iter().copied().chain(rule.scaling.into_iter().flat_map(words_of));
        own.enumerate().for_each(|(k, word)| words[k] = word);
        Self {
            kind: rule.kind as u64,
            takes_tolerances: rule.takes_tolerances.into(),
            is_scaled: rule.scaling.is_some().into(),
            change: rule.change.into(),
            words,
        }
    }
}

/// The fields of the kernels' `Scaling`.
fn words_of(LineScaling { scale, fills, rows, columns }: LineScaling) -> impl Iterator<Item = u64> {
    let [count, step] = columns.map_or([0; 2], |columns| [columns.count, columns.sampled().step]);
    let counts = [rows.row_len, rows.sampled().step, count, step, rows.tensor_len];
    [scale, fills.low, fills.high].map(f64::to_bits).into_iter().chain(counts.map(|n| n as u64))
}

impl From<Option<Rounding>> for Change {
    fn from(rounding: Option<Rounding>) -> Self {
        let Some(Rounding { relative, least }) = rounding else { return Self::zeroed() };
        Self { is_set: 1, relative, least }
    }
}

impl From<Option<unstable::Tolerance>> for Tolerance {
    fn from(tolerance: Option<unstable::Tolerance>) -> Self {
        let Some(unstable::Tolerance { rtol, atol, magnitude, least }) = tolerance else {
            return Self::zeroed();
        };
        Self { is_set: 1, magnitude: magnitude as u32, rtol, atol, least }
    }
}

impl From<unstable::Reduction> for Reduction {
    fn from(reduction: unstable::Reduction) -> Self {
        let unstable::Reduction { lines, floor, fills, gain, .. } = reduction;
        let LineLimit { rtol, tiny, negligible } =
            reduction.limit.unwrap_or(LineLimit { rtol: 0.0, tiny: 0.0, negligible: 0.0 });
        let Lattice { len, step, count } = lines.sampled();
        let excused_beyond = Tolerance::from(reduction.excused_beyond);
        // Lowered by more than the roundings of a test in f32, and finite.
        let lowered = |tolerance: f64| lifted(tolerance.min(1e25) * (1.0 - 1e-6));
        Self {
            row_len: lines.row_len as u64,
            count: lines.count as u64,
            tensor_len: lines.tensor_len as u64,
            sampled: [len, step, count].map(|n| n as u64),
            min_len: Lines::MIN_LEN as f64,
            floor,
            fills,
            gain,
            squared_gain: gain * gain,
            ordinary_below: match reduction.needs_gain_in_singles() {
                true => 0.0,
                false => fills.high.min(-fills.low) as f32,
            },
            has_limit: reduction.limit.is_some().into(),
            excused_beyond,
            never_excused: [excused_beyond.rtol, excused_beyond.atol].map(lowered),
            peak_beyond: reduction.peak_beyond.unwrap_or(f64::INFINITY),
            rtol,
            tiny,
            negligible,
            certainty: 1.0 - 2.0 * LineLimit::UNCERTAINTY,
            squares: [rtol, (rtol * floor + tiny) * gain, negligible * gain].map(|x| x * x),
        }
    }
}

/// A constant has no length of its own.
fn len_of(operand: &Operand) -> usize {
    let Operand::Resident(place) = operand else { return 0 };
    place.axes.iter().map(|axis| axis.extent).product()
}

/// How many neighbouring elements are one stored element.
fn run_len(operand: &Operand) -> usize {
    let Operand::Resident(place) = operand else { return 1 };
    let repeated = place.axes.iter().take_while(|axis| axis.stride == 0 && axis.blocks.is_empty());
    repeated.map(|axis| axis.extent).product()
}
