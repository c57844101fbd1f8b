//! The test of bias. Rounding to nearest has none.

use std::fmt;

use super::{ErrorSample, Steps};
use crate::{report::Brief, simd::*};

/// A bias counts only if it is this many standard errors from zero.
const STANDARD_ERRORS: f64 = 5.0;

const LEAST_POINTS: usize = 64;

/// Errors that share a row, a column or a value may share one rounding. It takes this many of each
/// to tell a bias from that.
const LEAST_GROUPS: usize = 8;

const GROUPS: usize = 64;

#[derive(Clone, Copy)]
pub(in crate::criteria) struct Bias {
    /// A share of each value or, for an offset, of the scale.
    pub share: f64,
    pub standard_error: f64,
    pub is_offset: bool,
    /// The errors' energy that it accounts for.
    explained: f64,
    /// Whether a factor accounts for the errors clearly better than a term does.
    pub is_factor: bool,
    /// Whether there are enough rows and columns that one rounded factor or term cannot explain it.
    pub is_widespread: bool,
    pub is_truncation: bool,
}

impl Bias {
    fn is_certain(&self) -> bool {
        self.share.abs() > STANDARD_ERRORS * self.standard_error
    }
}

impl fmt::Display for Bias {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = Brief(self.share.abs().into(), 2);
        f.write_str("judging by a sample, actual is ")?;
        match (self.is_offset, self.share < 0.0) {
            _ if self.is_truncation => f.write_str("rounded toward zero, and not to nearest"),
            (true, true) => write!(f, "below expected by {size} of the scale on average"),
            (true, false) => write!(f, "above expected by {size} of the scale on average"),
            (false, true) => write!(f, "too near zero by {size} of each value on average"),
            (false, false) => write!(f, "too far from zero by {size} of each value on average"),
        }
    }
}

/// For the fit of `y = share · x`: Σ xy and Σ x².
type Sums = [f64; 2];

impl ErrorSample {
    /// Those that deserve a warning, given the unit roundoff that the tolerance is made for.
    pub(in crate::criteria) fn notable_biases(&self, roundoff: f64) -> Vec<Bias> {
        let least = |is_widespread| {
            roundoff
                * match self.format.mantissa_bits {
                    ..7 => 0.08,
                    7..=10 if is_widespread => 0.04,
                    _ => 1.0 / 3.0,
                }
        };
        // The standard errors cost far more than the shares do.
        let shares = dispatch!(self.cpu, simd => self.shares(simd));
        if shares.iter().all(|share| share.abs() < 0.99 * least(true)) {
            return Vec::new();
        }
        let is_notable =
            |bias: &Bias| bias.is_certain() && bias.share.abs() > least(bias.is_widespread);
        self.biases().into_iter().filter(is_notable).collect()
    }

    /// What is added to a value's size to weigh its error.
    fn least_size(&self) -> f64 {
        self.profile.scale
            + (self.profile.residue + self.format.min_positive() / 2.0) / self.roundoff()
    }

    /// Those of [`Self::biases`], but for the order of the sums.
    #[inline(always)]
    fn shares<S: Simd>(&self, simd: S) -> [f64; 2] {
        let (all, len) = (inlined!(|x: f64| S::f64s::splat(simd, x)), S::f64s::LEN);
        let (least, scale, mut sums) =
            (all(self.least_size()), all(self.profile.scale), [all(0.0); 4]);
        let load = inlined!(|own: &[f64]| match own.len() == len {
            true => S::f64s::from_slice(simd, own),
            false => S::f64s::from_fn(simd, |lane| own.get(lane).copied().unwrap_or(0.0)),
        });
        for (e, excess) in self.expected.chunks(len).zip(self.excess.chunks(len)) {
            let e = load(e);
            let weight = (all(1.0) / (e.abs() + least)).or_zero(!e.simd_eq(0.0));
            let (x, one, y) = (e * weight, scale * weight, load(excess) * weight);
            sums = [sums[0] + x * y, sums[1] + x * x, sums[2] + one * y, sums[3] + one * one];
        }
        [sums[0].reduce_sum() / sums[1].reduce_sum(), sums[2].reduce_sum() / sums[3].reduce_sum()]
    }

    /// The slope of the errors on expected, and their mean. Large values weigh no more than typical ones.
    pub(in crate::criteria) fn biases(&self) -> Vec<Bias> {
        let (scale, least) = (self.profile.scale, self.least_size());
        // For each kind of bias, each way of grouping, and each group.
        let (mut sums, mut points) = ([[[Sums::default(); GROUPS]; 3]; 2], 0);
        let rows = self.expected.chunks(self.width).zip(self.excess.chunks(self.width));
        for (row, (expected, excess)) in rows.enumerate() {
            for (column, (&e, &excess)) in
                expected.iter().zip(excess).enumerate().filter(|(_, x)| *x.0 != 0.0)
            {
                let weight = 1.0 / (e.abs() + least);
                let value =
                    (e.to_bits() ^ e.to_bits() >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 58;
                for (sums, x) in sums.iter_mut().zip([e * weight, scale * weight]) {
                    for (sums, group) in sums.iter_mut().zip([row, column, value as usize]) {
                        let [xy, xx] = &mut sums[group % GROUPS];
                        (*xy, *xx) = (*xy + x * (excess * weight), *xx + x * x);
                    }
                }
                points += 1;
            }
        }
        let [slope, offset] = sums.map(|sums| self.fit(&sums).filter(|_| points >= LEAST_POINTS));
        // A sum that cancels may be off by the accumulator's residue in every element alike.
        let residue = self.profile.residue / 4.0 / scale;
        let offset = offset.map(|own| Bias {
            share: (own.share.abs() - residue).max(0.0).copysign(own.share),
            is_offset: true,
            ..own
        });
        let is_factor = slope
            .zip(offset)
            .is_some_and(|(slope, offset)| slope.explained > 1.1 * offset.explained);
        let mut biases =
            Vec::from_iter(slope.into_iter().chain(offset).map(|own| Bias { is_factor, ..own }));
        if biases.iter().any(Bias::is_certain) && self.is_truncated() {
            biases.iter_mut().for_each(|bias| bias.is_truncation = true);
        }
        biases
    }

    /// The standard error is the largest that the spread between rows, columns or values gives.
    fn fit(&self, groupings: &[[Sums; GROUPS]; 3]) -> Option<Bias> {
        let [xy, xx] =
            groupings[0].iter().fold([0.0; 2], |[xy, xx], own| [xy + own[0], xx + own[1]]);
        let share = xy / xx;
        let [by_row, by_column, by_value] = groupings.each_ref().map(|groups| {
            let count = groups.iter().filter(|own| own[1] > 0.0).count();
            let squares: f64 = groups.iter().map(|own| (own[0] - share * own[1]).powi(2)).sum();
            (count >= LEAST_GROUPS)
                .then(|| (squares * count as f64 / (count - 1) as f64).sqrt() / xx)
        });
        let standard_error = by_row.into_iter().chain(by_column).fold(by_value?, f64::max);
        let is_widespread = by_row.is_some() && by_column.is_some();
        share.is_finite().then_some(Bias {
            share,
            standard_error,
            is_offset: false,
            explained: share * xy,
            is_factor: false,
            is_widespread,
            is_truncation: false,
        })
    }

    /// Whether nearly all values are expected's neighbours toward zero, and half as far off as that allows.
    fn is_truncated(&self) -> bool {
        let (mut count, mut cut, mut steps) = (0.0, 0.0, 0.0);
        for (a, e) in self.pairs().filter(|&(_, e)| e != 0.0) {
            let short = (e - a) * e.signum() / Steps::of(self.format).at(e);
            (count, cut, steps) =
                (count + 1.0, cut + f64::from((0.0..=1.0).contains(&short)), steps + short);
        }
        cut > 0.95 * count && (0.35..0.6).contains(&(steps / count))
    }
}
