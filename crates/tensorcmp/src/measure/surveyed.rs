//! A block's sums at their cheapest: they come from its survey, and actual's from expected's.

use super::sums::{Summed, Sums, Units, has_normal_squares};
use crate::{
    dtype::pow2,
    scan::{Block, ForMetrics, SurveyPlan, Working},
};

/// There are no origins here. So this is `None` unless expected's spread is not much smaller than
/// its mean, and the error is smaller than that spread.
pub(super) fn sums(block: &mut Block, working: Working, plan: SurveyPlan) -> Option<Summed> {
    let known = block.for_metrics.filter(|_| working == Working::Single);
    let ForMetrics { squares: [dd, ee], expects_zeros, sums: [e, d, de, abs_d], largest, .. } =
        known.or_else(|| Some(block.take_survey::<true>(working, plan)?.for_metrics))?;
    let deviation = ee - e * e / block.compared() as f64;
    let has_digits = 8.0 * deviation >= ee && 4.0 * dd <= deviation;
    let is_in_range = (ee > pow2(-30) || expects_zeros) && has_normal_squares(largest[0], working);
    let sums =
        Sums { x: e + d, y: e, xx: ee + 2.0 * de + dd, yy: ee, xy: ee + de, d: abs_d, dd, largest };
    (has_digits && is_in_range).then(|| Units::PLAIN.summed(&sums, block.compared()))
}
