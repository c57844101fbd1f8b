//! The measures from a device's sums.
//!
//! The first scan bets on everyday values: no scaling, origins guessed by each tile, and short sums
//! in f32. The sums show whether that was sound, and if not, what to scan with instead.

use super::{
    Measures, as_swept,
    moments::{ErrorSums, Spread},
    sums::{self, Sums},
    wide::Wide,
};
use crate::{
    DType, NonFinite, Result, Value,
    backend::{Frame, Job, Measured, ScanKind, Scanned},
    dtype::{exponent_of, pow2},
    scan::Working,
};

/// Squares of values within 2^±this can be summed in f64 as they are.
const COMFORTABLE: i32 = 300;

/// How a scan is told to sum.
#[derive(Clone, Copy, Default)]
struct Plan {
    /// Exponents, for actual, expected and their difference.
    units: [i32; 3],
    origins: Option<[[f64; 2]; 2]>,
    avoids_singles: bool,
}

impl Measures {
    /// Runs a job's report pass through `scan`, again if need be, until its sums can be trusted.
    pub(crate) fn on_device(
        job: &Job,
        mut scan: impl FnMut(ScanKind) -> Result<Scanned>,
    ) -> Result<(Self, Scanned)> {
        let dtypes = [job.operands.actual.dtype(), job.operands.expected.dtype()];
        let mut plan = Plan::default();
        loop {
            let scanned = scan(plan.kind())?;
            let mut measures = Self::default();
            scanned.measures.iter().for_each(|tile| measures.merge(&plan.read(tile, dtypes)));
            match plan.improved(&measures, &scanned.measures) {
                Some(better) => plan = better,
                None => return Ok((measures, scanned)),
            }
        }
    }
}

/// The largest [`severity`](super::severity) in a tile.
pub(crate) fn largest_severity(tile: &Measured, dtypes: [DType; 2]) -> f64 {
    match tile.unmatched {
        0.0 => as_swept(tile.max_abs_error[0], Working::holding(dtypes)),
        _ => f64::INFINITY,
    }
}

/// A whole number, given as its nearest f64 and what that leaves.
fn whole([near, rest]: [f64; 2]) -> Value {
    if near < pow2(100) { Value::Int(near as i128 + rest as i128) } else { Value::Real(near) }
}

impl Plan {
    fn kind(self) -> ScanKind {
        let frame = Frame {
            scales: self.units.map(|unit| pow2(-unit)),
            origins: self.origins.unwrap_or_default(),
            has_origins: self.origins.is_some().into(),
        };
        ScanKind::Report { frame, allows_singles: !self.avoids_singles }
    }

    fn read(self, tile: &Measured, dtypes: [DType; 2]) -> Measures {
        let [x_unit, y_unit, error_unit] = self.units;
        let frame = |origins| sums::Units { origins, units: [x_unit, y_unit], error_unit };
        let count = tile.finite_pairs;
        let parts = if dtypes.into_iter().any(DType::is_complex) { 2 } else { 1 };
        let spread = |part: usize| match tile.parts[part] {
            _ if count == 0.0 || part >= parts => Spread::default(),
            m => {
                let sums = Sums { x: m.x, y: m.y, xx: m.xx, yy: m.yy, xy: m.xy, ..Sums::default() };
                frame(m.origins).spread(&sums, count)
            }
        };
        let errors: ErrorSums =
            frame([0.0; 2]).errors(&Sums { d: tile.d, dd: tile.dd, ..Sums::default() }, count);
        Measures {
            non_finite: NonFinite {
                actual_nan: tile.actual_nan as u64,
                actual_inf: tile.actual_inf as u64,
                expected_nan: tile.expected_nan as u64,
                expected_inf: tile.expected_inf as u64,
                unmatched: tile.unmatched as u64,
            },
            max_abs_error: match dtypes.into_iter().all(DType::is_integer) {
                true => whole(tile.max_abs_error),
                false => Value::Real(tile.max_abs_error[0]),
            },
            max_rel_error: tile.max_rel_error,
            max_ulp: whole(tile.max_ulp),
            errors,
            spreads: [spread(0), spread(1)],
            is_unusual: false,
            defies_survey: false,
        }
    }

    /// A better plan, unless this one's sums are sound. Each of the three changes is made once.
    fn improved(self, measures: &Measures, tiles: &[Measured]) -> Option<Self> {
        let largest = |size: fn(&Measured) -> f64| tiles.iter().map(size).fold(0.0, f64::max);
        let sizes =
            [largest(|t| t.sizes[0]), largest(|t| t.sizes[1]), largest(|t| t.max_abs_error[0])];
        let units = sizes.map(|size| match exponent_of(size) {
            exponent if size == 0.0 || exponent.abs() < COMFORTABLE => 0,
            exponent => exponent.clamp(-1022, 1022),
        });
        if self.units == [0; 3] && units != [0; 3] {
            return Some(Self { units, ..self });
        }

        let total = |term: &dyn Fn(&Measured) -> f64| tiles.iter().map(term).sum::<f64>();
        let squares = [
            total(&|tile| tile.parts[0].xx + tile.parts[1].xx),
            total(&|tile| tile.parts[0].yy + tile.parts[1].yy),
        ];
        let means = measures.spreads.each_ref().map(|part| part.sides.map(|s| s.mean().to_f64()));
        let has_singles = largest(|tile| tile.has_singles) > 0.0;
        // Squares have not underflowed if they are large, or belong to steps from a large origin.
        let is_large = |sum: f64| sum > measures.errors.count * pow2(-100);
        let sides_are_sound = (0..2).all(|s| is_large(squares[s]) || means[0][s].abs() > pow2(-30));
        let errors_are_sound = sizes[2] == 0.0 || is_large(total(&|tile| tile.dd));
        if has_singles && !(sides_are_sound && errors_are_sound) {
            return Some(Self { avoids_singles: true, ..self });
        }

        let cancellation_allowed = if has_singles { 4.0 } else { 1e4 };
        let cancels = (0..2).any(|side| {
            let [re, im] = measures.spreads.each_ref().map(|part| part.sides[side].deviation);
            let summed = Wide::new(squares[side], 2 * self.units[side]);
            (summed - (re + im) * cancellation_allowed).is_positive()
        });
        // Rounding can carry the mean of the largest values out of range.
        let origins = means.map(|part| part.map(|mean| mean.clamp(f64::MIN, f64::MAX)));
        (cancels && self.origins.is_none()).then_some(Self { origins: Some(origins), ..self })
    }
}
