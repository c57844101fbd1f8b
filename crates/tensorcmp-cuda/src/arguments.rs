//! A job as the kernels take it. Each struct is the twin of one in `kernels/`.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use tensorcmp::{
    Error, ErrorCode, Result, Role,
    unstable::{
        self, DeviceRule, DeviceType, Fills, Frame, Job, Lattice, LineLimit,
        LineScaling, Lines, Magnitude, Operand, Placement, Rounding, ScanKind,
    },
};

use crate::{scratch::MOST_LISTED, tiling::Tiling};

const MAX_LEVELS: usize = 24;

/// The roles of the kernels' extras, in their order.
pub(crate) const EXTRAS: [Role; 3] = [Role::Where, Role::Atol, Role::Before];

/// Actual, expected and the extras.
pub(crate) const TENSORS: usize = 2 + EXTRAS.len();

// A kernel's parameters may take 4 KB, of which the addresses need far less than the rest.
const _: () = assert!(size_of::<JobArgument>() + size_of::<ScanOptions>() + 256 <= 4096);

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Level {
    size: u64,
    stride: i64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Tensor {
    dtype: DeviceType,
    first_bit: u8,
    element_bits: u8,
    is_plain: u8,
    is_big_endian: u8,
    is_constant: u8,
    negates: [u8; 2],
    level_count: u8,
    blocks: u64,
    bounds: [i64; 2],
    only: [u64; 2],
    levels: [Level; MAX_LEVELS],
}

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
    most_listed: u64,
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

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct JobArgument {
    tensors: [Tensor; TENSORS],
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

/// The operands in the kernels' order.
pub(crate) fn tensors<'a>(job: &Job<'a>) -> [Option<&'a Operand<'a>>; TENSORS] {
    let [mask, atol, before] = EXTRAS.map(|role| job.operands.get(role));
    [Some(&job.operands.actual), Some(&job.operands.expected), mask, atol, before]
}

/// The rules that judge elements.
pub(crate) fn judging<'a>(job: &Job<'a>) -> &'a [DeviceRule] {
    if job.judges { job.rules } else { &[] }
}

/// What a report's margin is measured against.
pub(crate) fn margin_tolerance(job: &Job) -> Option<unstable::Tolerance> {
    if let [only] = judging(job) { only.tolerance } else { None }
}

impl JobArgument {
    pub(crate) fn new(job: &Job, tiling: Tiling) -> Result<Self> {
        let Range { start, end } = job.range;
        // Within a tile, the kernels count in 32 bits.
        if tiling.tile_len > 1 << 31 {
            return Err(Error::new(ErrorCode::InvalidLayout, "on a GPU, a tensor may have at most 2^40 elements"));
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
        for (tensor, operand) in argument.tensors.iter_mut().zip(tensors(job)) {
            *tensor = operand.map_or(Ok(Tensor::zeroed()), Tensor::new)?;
        }
        job.rules.iter().enumerate().for_each(|(k, rule)| argument.rules[k] = rule.into());
        Ok(argument)
    }
}

impl ScanOptions {
    pub(crate) fn new(job: &Job, kind: ScanKind) -> Self {
        let tolerance = Tolerance::from(margin_tolerance(job));
        let [rtol, atol, least] = [tolerance.rtol, tolerance.atol, tolerance.least].map(lifted);
        let screen = job.rules.first().and_then(|rule| rule.screen).unwrap_or_default();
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
            most_listed: MOST_LISTED as u64,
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

impl Tensor {
    fn new(operand: &Operand) -> Result<Self> {
        let mut tensor = Self { dtype: operand.dtype().into(), ..Self::zeroed() };
        let place = match operand {
            Operand::Resident(place) => place,
            &Operand::Constant(_, code) => {
                return Ok(Self { is_constant: 1, only: bytemuck::cast(code), ..tensor });
            }
        };
        for axis in &place.axes {
            tensor.push(axis.extent, axis.stride, false)?;
            axis.blocks.iter().try_for_each(|&(size, stride)| tensor.push(size, stride, true))?;
        }
        Ok(Self {
            bounds: bounds(place),
            first_bit: place.first_bit as u8,
            element_bits: place.element_bits as u8,
            is_plain: is_plain(place).into(),
            is_big_endian: place.big_endian.into(),
            negates: place.negated.map(u8::from),
            ..tensor
        })
    }

    fn push(&mut self, size: usize, stride: isize, is_block: bool) -> Result<()> {
        *self.levels.get_mut(usize::from(self.level_count)).ok_or_else(|| {
            let message = format!("on a GPU, a tensor may have at most {MAX_LEVELS} strides");
            Error::new(ErrorCode::InvalidLayout, message)
        })? = Level { size: size as u64, stride: stride as i64 };
        self.blocks |= u64::from(is_block) << self.level_count;
        self.level_count += 1;
        Ok(())
    }
}

/// A constant has no length of its own.
fn len_of(operand: &Operand) -> usize {
    let Operand::Resident(place) = operand else { return 0 };
    place.axes.iter().map(|axis| axis.extent).product()
}

/// The lowest byte of a tensor with no blocks, and the one after its highest, from its first element on.
fn bounds(place: &Placement) -> [i64; 2] {
    let reaches = place.axes.iter().map(|axis| (axis.extent as i64 - 1) * (axis.stride / 8) as i64);
    reaches.fold([0, place.dtype.size() as i64], |[low, high], x| [low + x.min(0), high + x.max(0)])
}

/// How many neighbouring elements are one stored element.
fn run_len(operand: &Operand) -> usize {
    let Operand::Resident(place) = operand else { return 1 };
    let repeated = place.axes.iter().take_while(|axis| axis.stride == 0 && axis.blocks.is_empty());
    repeated.map(|axis| axis.extent).product()
}

/// Whether the address, and each stride from this axis outwards, is a multiple of so many bytes.
pub(crate) fn is_aligned(place: &Placement, first_axis: usize, bytes: usize) -> bool {
    let mut strides = place.axes[first_axis..]
        .iter()
        .flat_map(|axis| axis.blocks.iter().map(|&(_, stride)| stride).chain([axis.stride]));
    place.address.is_multiple_of(bytes as u64)
        && strides.all(|stride| stride.unsigned_abs().is_multiple_of(8 * bytes))
}

/// Whether each element can be read by one ordinary load.
pub(crate) fn is_plain(place: &Placement) -> bool {
    is_aligned(place, 0, place.dtype.size().min(8)) && place.element_bits >= 8 && !place.big_endian
}

/// Whether the tensor's bytes, from its address on, are just its elements' codes.
pub(crate) fn is_dense(place: &Placement) -> bool {
    let bits = 8 * place.dtype.size();
    let is_one_run =
        matches!(&place.axes[..], [axis] if axis.blocks.is_empty() && axis.stride == bits as isize);
    is_one_run && place.element_bits == bits && !place.big_endian && place.negated == [false; 2]
}
