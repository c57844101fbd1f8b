//! What the engine asks of an accelerator.

use std::{any::Any, ops::Range, panic::RefUnwindSafe};

use super::{
    DeviceRule, Frame, LinePart, Live, LiveQuery, Ranked, Reduction, Rounding, RunRule,
    ScaleNumbers, Scanned, Strips, TallyKind, TileOfRuns,
};
use crate::{DType, Operands, Result, tensor::Axis};

/// An accelerator's queue of work. Each call runs after all that is already queued, and returns
/// once its answer is on the host. No range or list that it is given is empty.
pub trait Device: Any + Send + Sync + RefUnwindSafe {
    /// Such as `cuda:0`. Queues of one name share their memory.
    fn name(&self) -> &'static str;

    /// Otherwise it is only asked to read and to gather.
    fn runs_kernels(&self) -> bool;

    /// As [`Source::read`](super::Source::read), by row-major index.
    fn read(&self, tensor: &Placement, range: Range<usize>, codes: &mut [u8]) -> Result<()>;

    /// As [`Source::gather`](super::Source::gather), by row-major index.
    fn gather(&self, tensor: &Placement, indices: &[usize], codes: &mut [u8]) -> Result<()>;

    /// All codes of some dense tensors, in one trip. `None` unless they are so small that this
    /// costs less than the few kernels of a verdict.
    fn read_if_small(&self, tensors: &[Placement]) -> Result<Option<Vec<Vec<u8>>>>;

    /// Cuts the job into tiles, and summarises each.
    fn scan(&self, job: &Job, kind: ScanKind) -> Result<Scanned>;

    /// Visits the lines of the job's reduction in rising order, some at a time. A row may come in
    /// parts. Only columns can have a limit here, and those that are surely within it are left out.
    fn sum_lines(&self, job: &Job, visit: &mut dyn FnMut(&[LinePart])) -> Result<()>;

    /// A verdict on the job's elements and rows that sums `columns` in the same reading. `None`
    /// unless the rows are so few that reading the sampled ones again would count.
    /// It finds the selected elements, if each is accepted and each row is surely within its limit.
    fn scan_strips(&self, job: &Job, columns: Reduction) -> Result<Option<Strips<Option<u64>>>>;

    /// The same for a report. It finds every row, but its tiles are no ranges of elements. Among the
    /// columns is the one that uses most of its limit.
    fn measure_strips(
        &self,
        job: &Job,
        columns: Reduction,
        kind: ScanKind,
    ) -> Result<Option<Strips<Scanned>>>;

    /// Visits each tile of the job's runs, in rising order, until that fails.
    fn sum_runs(
        &self,
        job: &Job,
        rule: RunRule,
        visit: &mut dyn FnMut(TileOfRuns) -> Result<()>,
    ) -> Result<()>;

    /// The ten elements that rank highest, and perhaps others, in any order. They are among those
    /// rejected or, if no rule judges, among those that differ.
    fn rank(&self, job: &Job, by_severity: bool) -> Result<Vec<Ranked>>;

    /// Appends each element's verdict.
    fn element_verdicts(&self, job: &Job, close: &mut Vec<bool>) -> Result<()>;

    /// How many of expected's elements answer the query, and as many of them as it has room for.
    fn find_live(&self, job: &Job, query: LiveQuery) -> Result<(u64, Vec<Live>)>;
}

/// Some elements of the operands, and what to do with them.
///
/// An element that the mask does not select is passed over by everything, and counts as close.
#[derive(Clone)]
pub struct Job<'a> {
    /// They all have one shape: extras are broadcast by strides of zero.
    pub operands: &'a Operands<Operand<'a>>,
    /// Row-major indices. A job for lines has them all.
    pub range: Range<usize>,
    /// At most [`Job::MAX_RULES`].
    pub rules: &'a [DeviceRule],
    /// Whether the rules judge elements. An element that any of them rejects is rejected.
    pub judges: bool,
    /// What a scan gathers, for the first rule or for the reduction.
    pub tally: TallyKind,
    /// For the lines, and for [`TallyKind::Rows`].
    pub reduction: Option<Reduction>,
    /// Set if the reduction, or the search for live values, is of the change from `before`.
    pub change: Option<Rounding>,
}

impl Job<'_> {
    /// The most that one job takes.
    pub const MAX_RULES: usize = 8;

    /// With a scaled side, each tensor may have this many strides, to leave room for the parts.
    pub const MAX_STRIDES_WITH_SCALES: usize = 6;
}

/// How much a scan must find out.
#[derive(Clone, Copy)]
pub enum ScanKind {
    /// After any rejection, the rest of the summary may be incomplete.
    Verdict,
    /// Every rejection, and the tally.
    Count,
    /// The measures too, and the margin if just one rule judges.
    Report {
        /// What the sums are relative to.
        frame: Frame,
        /// Whether short sums may be taken in f32.
        allows_singles: bool,
    },
}

/// One tensor of a job.
pub enum Operand<'a> {
    /// In the device's memory.
    Resident(Placement<'a>),
    /// One bit pattern throughout, so that nothing need be uploaded.
    Constant(DType, u128),
    /// Values in f32, which kernels decode as they read. Only actual and expected can be such.
    Scaled(Box<ScaledOperand<'a>>),
}

impl<'a> Operand<'a> {
    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        match *self {
            Self::Resident(Placement { dtype, .. }) | Self::Constant(dtype, _) => dtype,
            Self::Scaled(_) => DType::F32,
        }
    }

    /// All of it that is in a device's memory.
    pub fn places(&self) -> impl Iterator<Item = &Placement<'a>> {
        let parts = match self {
            Self::Scaled(scaled) => scaled.parts().map(Some),
            _ => [Some(self), None, None],
        };
        parts.into_iter().filter_map(|part| match part {
            Some(Self::Resident(place)) => Some(place),
            _ => None,
        })
    }
}

/// Codes with scales. No part is scaled itself.
pub struct ScaledOperand<'a> {
    /// They have the job's shape.
    pub codes: Operand<'a>,
    /// One for each block, in row-major order unless there is a `swizzle`.
    pub scales: Operand<'a>,
    /// One for each block, in row-major order.
    pub zero_points: Operand<'a>,
    /// The extent of each axis and a block's along it, innermost first.
    pub axes: Vec<[usize; 2]>,
    /// The rows and columns of each matrix of scales, if those are in the 128x4 order.
    pub swizzle: Option<[usize; 2]>,
    /// What else its values and its steps depend on.
    pub numbers: ScaleNumbers,
}

impl<'a> ScaledOperand<'a> {
    /// The codes, the scales and the zero points.
    pub fn parts(&self) -> [&Operand<'a>; 3] {
        [&self.codes, &self.scales, &self.zero_points]
    }
}

/// Where a tensor's elements lie in a device's memory, and how they are stored.
#[derive(Clone)]
pub struct Placement<'a> {
    /// The queue whose work produces them.
    pub device: &'a dyn Device,
    /// The type of the elements.
    pub dtype: DType,
    /// The byte in which the first element starts.
    pub address: u64,
    /// The bit of that byte.
    pub first_bit: usize,
    /// The bits that one element takes.
    pub element_bits: usize,
    /// Each number has its most significant byte first.
    pub big_endian: bool,
    /// Whether the real part, and the imaginary part, is stored with the wrong sign.
    pub negated: [bool; 2],
    /// Innermost first. There is at least one.
    pub axes: Vec<Axis>,
}

impl Placement<'_> {
    /// Where an element starts, in bits from `address`.
    pub fn bit_offset(&self, mut index: usize) -> isize {
        self.axes.iter().fold(self.first_bit as isize, |offset, axis| {
            let coordinate = index % axis.extent;
            index /= axis.extent;
            offset + axis.offset(coordinate)
        })
    }
}
