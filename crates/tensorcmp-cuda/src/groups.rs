//! Which jobs can take the fast path, on which a thread loads a group of neighbours together.

use tensorcmp::{
    Role,
    unstable::{DeviceType, Direction, Job, Operand, Placement, Reduction, TallyKind},
};

use crate::arguments::{is_aligned, is_dense, is_plain, judging};

/// The bytes of the widest load, and the most elements in a group.
const VECTOR: usize = 16;

/// How `lanes.h` is built for a job.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Groups {
    /// The elements in one: at least 16 bytes of each side.
    pub len: usize,
    /// The bytes of one element of the mask.
    pub mask_size: usize,
    /// Whether one load gives a group's mask.
    pub has_dense_mask: bool,
}

impl Groups {
    /// What `group.h` and `line_doubt.h` need.
    pub(crate) fn for_scan(job: &Job) -> Option<Self> {
        let is_screened = match judging(job) {
            [] => true,
            [only] => only.screen.is_some(),
            _ => false,
        };
        let suits_tally = match job.tally {
            TallyKind::None => true,
            TallyKind::LineDoubt => {
                sums_in_singles(job) && job.reduction.is_some_and(excuses_only_help)
            }
            _ => false,
        };
        Self::of(job).filter(|_| job.range.start == 0 && is_screened && suits_tally)
    }

    /// What `line.h` needs.
    pub(crate) fn for_lines(job: &Job) -> Option<Self> {
        Self::of(job).filter(|_| sums_in_singles(job))
    }

    fn of(job: &Job) -> Option<Self> {
        let [actual, expected] = [&job.operands.actual, &job.operands.expected].map(lane_size);
        let sizes = actual? + expected?;
        let mask = match job.operands.get(Role::Where) {
            None => None,
            Some(Operand::Resident(mask)) if is_plain(mask) && mask.dtype.bits() >= 8 => Some(mask),
            Some(_) => return None,
        };
        // A mask takes registers, which a longer group of f32 would not leave.
        let is_short = sizes == 8 || (sizes == 6 && mask.is_some());
        Some(Self {
            len: if is_short { VECTOR / 2 } else { VECTOR },
            mask_size: mask.map_or(0, |mask| mask.dtype.size()),
            has_dense_mask: mask.is_some_and(has_whole_vectors),
        })
    }
}

/// The bytes of an element, if the tensor is of narrow floats, dense and aligned.
fn lane_size(operand: &Operand) -> Option<usize> {
    let Operand::Resident(place) = operand else { return None };
    let DeviceType { format, bits, .. } = place.dtype.into();
    let is_narrow_float = format.is_signed == 1 && bits <= 32;
    (is_narrow_float && is_dense(place) && is_aligned(place, 1, VECTOR)).then(|| place.dtype.size())
}

/// Whether each group's part of a mask is a run of bytes that is aligned.
fn has_whole_vectors(mask: &Placement) -> bool {
    let inner = &mask.axes[0];
    let has_bytes = mask.dtype.size() == 1 && inner.stride == 8 && inner.blocks.is_empty();
    let has_whole_rows = mask.axes.len() == 1 || inner.extent.is_multiple_of(VECTOR);
    has_bytes && has_whole_rows && is_aligned(mask, 1, VECTOR)
}

/// Whether the job sums stored values along rows, with numbers that an f32 holds.
fn sums_in_singles(job: &Job) -> bool {
    let Some(Reduction { lines, gain, fills, .. }) = job.reduction else { return false };
    let fits = [gain, fills.low, fills.high].into_iter().all(|x| f64::from(x as f32) == x);
    lines.direction == Direction::Rows && job.change.is_none() && fits
}

/// Whether a piece of a row that passes with its excused pairs would also pass without them.
fn excuses_only_help(reduction: Reduction) -> bool {
    let both = reduction.excused_beyond.zip(reduction.limit);
    both.is_none_or(|(excused, limit)| excused.rtol >= limit.rtol)
}
