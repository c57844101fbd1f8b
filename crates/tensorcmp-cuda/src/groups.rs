//! Which jobs can take the fast path, on which a thread loads a group of neighbours together.

use tensorcmp::{
    DType, Role,
    unstable::{DeviceType, Job, Operand, Placement, Reduction, RuleKind, TallyKind},
};

use crate::{
    arguments::judging,
    tensors::{is_aligned, is_dense, is_plain},
};

/// The bytes of the widest load, and the most elements in a group.
const VECTOR: usize = 16;

/// How `group.h` is built for a job.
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
    pub(crate) fn for_scan(job: &Job, measures: bool) -> Option<Self> {
        let [actual, expected] = [&job.operands.actual, &job.operands.expected].map(lane_type);
        let dtypes = [actual?, expected?];
        let are_integers = dtypes.into_iter().all(is_integer);
        let have_one_code = are_integers && dtypes[0] == dtypes[1] && dtypes[0] != DType::Bool;
        let is_screened = match judging(job) {
            [] => true,
            [only] if only.change.is_some() || only.takes_tolerances => false,
            // With no screen, the kernels take one that admits only equal values.
            [only] => {
                only.screen.is_some()
                    || only.kind == RuleKind::Ulp
                    || only.kind == RuleKind::Exact && have_one_code
            }
            _ => false,
        };
        let suits_tally = match job.tally {
            TallyKind::None => true,
            TallyKind::Rows => job.change.is_none() && job.reduction.is_some_and(fits_singles),
            _ => false,
        };
        // Beside a float, a wide integer's errors are measured in f64.
        let suits_types = are_integers || dtypes.iter().all(|&x| !is_integer(x) || x.bits() <= 16);
        let mask = match job.operands.get(Role::Where) {
            None => None,
            Some(Operand::Resident(mask)) if is_plain(mask) && mask.dtype.bits() >= 8 => Some(mask),
            Some(_) => return None,
        };
        let [small, large] =
            [usize::min, usize::max].map(|pick| pick(dtypes[0].size(), dtypes[1].size()));
        // A report with a mask or with strides has no registers for a second vector of each side.
        let has_room = !measures || mask.is_none() && has_dense_sides(job);
        let len = if small == 1 || large == 2 && has_room { VECTOR } else { VECTOR / 2 };
        (is_screened && suits_tally && suits_types && len * large <= 4 * VECTOR).then(|| Self {
            len,
            mask_size: mask.map_or(0, |mask| mask.dtype.size()),
            has_dense_mask: mask.is_some_and(has_whole_vectors),
        })
    }
}

/// Whether actual and expected are each one run of codes that starts at a whole vector.
pub(crate) fn has_dense_sides(job: &Job) -> bool {
    [&job.operands.actual, &job.operands.expected].into_iter().all(|side| {
        matches!(side, Operand::Resident(place) if is_dense(place) && is_aligned(place, 1, VECTOR))
    })
}

/// The type, if it is an integer or a narrow float that ordinary loads can read.
fn lane_type(operand: &Operand) -> Option<DType> {
    let Operand::Resident(place) = operand else { return None };
    let DeviceType { format, bits, .. } = place.dtype.into();
    let is_narrow_float = format.is_signed == 1 && bits <= 32;
    let is_strided = place.axes.iter().all(|axis| axis.blocks.is_empty());
    let is_readable = is_plain(place) && is_strided && place.negated == [false; 2];
    (is_readable && (is_narrow_float || is_integer(place.dtype))).then_some(place.dtype)
}

fn is_integer(dtype: DType) -> bool {
    DeviceType::from(dtype).format.exponent_bits == 0
}

/// Whether each group's part of a mask is a run of bytes that is aligned.
fn has_whole_vectors(mask: &Placement) -> bool {
    let inner = &mask.axes[0];
    let has_bytes = mask.dtype.size() == 1 && inner.stride == 8 && inner.blocks.is_empty();
    let has_whole_rows = mask.axes.len() == 1 || inner.extent.is_multiple_of(VECTOR);
    has_bytes && has_whole_rows && is_aligned(mask, 1, VECTOR)
}

fn fits_singles(Reduction { gain, fills, .. }: Reduction) -> bool {
    [gain, fills.low, fills.high].into_iter().all(|x| f64::from(x as f32) == x)
}
