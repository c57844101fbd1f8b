//! What the types of a pair let its rounding come to.

use super::parameters::invalid;
use crate::{DType, Result, scan::Pair};

/// `None` for a type whose values must be equal.
pub(crate) fn default_rtol(dtype: DType) -> Option<f64> {
    let format = dtype.float_format().filter(|format| format.has_zero() && dtype.bits() >= 8)?;
    Some(match dtype.part() {
        DType::F64 => 1e-10,
        DType::F32 => 5e-5,
        DType::F16 | DType::Tf32 | DType::Bf16 => 4.0 * format.epsilon(),
        _ => format.epsilon(),
    })
}

pub(super) fn check_precision(precision: Option<DType>) -> Result<()> {
    match precision.filter(|&dtype| default_rtol(dtype).is_none()) {
        Some(dtype) => {
            Err(invalid(format!("precision must be a float of 8 bits or more, not {dtype}")))
        }
        None => Ok(()),
    }
}

/// The one that is given, or else that of a side which was widened before it came here.
pub(super) fn claimed_precision(pair: &Pair, given: Option<DType>) -> Option<DType> {
    given.or(pair.operands().actual.precision).or(pair.operands().expected.precision)
}

/// The types whose rounding is allowed for. A claimed precision takes the place of any float that is
/// as coarse, and of both if both are finer.
pub(super) fn rounded_types(pair: &Pair, precision: Option<DType>) -> [DType; 2] {
    let stored = pair.stored().dtypes();
    let Some(claimed) = precision.filter(|_| !stored.into_iter().any(DType::is_integer)) else {
        return stored;
    };
    // A finer type can still have the coarser subnormals, as f16 has beside bf16.
    let finer = stored
        .into_iter()
        .filter(|&own| default_rtol(own).is_some() && default_rtol(own) <= default_rtol(claimed));
    [
        claimed,
        finer.min_by_key(|own| own.float_format().map(|format| format.bias)).unwrap_or(claimed),
    ]
}

/// The most that rounding to a subnormal can add.
pub(super) fn subnormal_error(dtypes: [DType; 2]) -> f64 {
    let formats = dtypes.into_iter().filter_map(DType::float_format);
    formats.map(|format| format.min_positive() / 2.0).fold(0.0, f64::max)
}

/// The default `rtol` of the coarser type, or 0 if either's values must be equal.
pub(super) fn usual_rtol(dtypes: [DType; 2]) -> f64 {
    match dtypes.map(default_rtol) {
        [Some(x), Some(y)] => x.max(y),
        _ => 0.0,
    }
}

/// The gap above 1, or 0 for an integer.
pub(super) fn epsilon(dtype: DType) -> f64 {
    dtype.float_format().map_or(0.0, |format| format.epsilon())
}

pub(super) fn coarser([x, y]: [DType; 2]) -> DType {
    if epsilon(y) > epsilon(x) { y.part() } else { x.part() }
}

/// Whether sums are kept in the type itself. Narrower types are rounded from a wider sum.
pub(super) fn is_wide(dtype: DType) -> bool {
    matches!(dtype.part(), DType::F32 | DType::F64)
}
