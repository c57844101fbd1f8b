//! The pass that pools every element into a map and a histogram.

use std::ops::ControlFlow;

use super::{
    Frame, Rules, Ulps,
    pool::{self, Cell, Pool},
    ulps::Histogram,
};
use crate::{
    Criterion, Result,
    cluster::{Assignment, Errand, Kind, Packed},
    criteria::SentRules,
    scan::{Block, Fold, Pair, Precision, sweep},
    simd::*,
    wire::Wire,
};

/// The worst element of each cell, and the histogram.
pub(super) type Surveyed = (Vec<Cell>, Ulps);

pub(super) fn survey(pair: &Pair, rules: &Rules, frame: &Frame) -> Surveyed {
    pair.scan_anywhere(&Survey { rules, frame }).finish()
}

/// The survey and another pass, for one reading of memory.
pub(super) fn survey_beside<F: Fold>(
    pair: &Pair,
    rules: &Rules,
    frame: &Frame,
    other: &F,
) -> (Surveyed, F::Summary) {
    let (progress, summary) = pair.scan(&Beside(Survey { rules, frame }, other));
    (progress.finish(), summary)
}

struct Beside<'a, F>(Survey<'a>, &'a F);

impl<'a, F: Fold> Fold for Beside<'a, F> {
    type Summary = (Progress<'a>, F::Summary);

    fn start(&self) -> Self::Summary {
        (self.0.start(), self.1.start())
    }

    fn add(&self, summary: &mut Self::Summary, block: &mut Block) -> ControlFlow<()> {
        self.0.add(&mut summary.0, block)?;
        self.1.add(&mut summary.1, block)
    }

    fn merge(&self, summary: &mut Self::Summary, other: Self::Summary) {
        self.0.merge(&mut summary.0, other.0);
        self.1.merge(&mut summary.1, other.1);
    }
}

struct Survey<'a> {
    rules: &'a Rules,
    frame: &'a Frame,
}

struct Progress<'a> {
    pool: Pool<'a>,
    ulps: Histogram,
    scratch: Box<Scratch>,
}

impl Progress<'_> {
    fn finish(self) -> Surveyed {
        (self.pool.finish(), self.ulps.finish())
    }
}

/// Aligned, so that no vector's store spans two cache lines.
#[repr(C, align(64))]
struct Scratch {
    wide: [u64; BLOCK],
    keys: [u32; BLOCK],
}

impl<'a> Fold for Survey<'a> {
    type Summary = Progress<'a>;

    fn start(&self) -> Progress<'a> {
        let (pool, ulps) = (Pool::new(self.frame), Histogram::default());
        Progress { pool, ulps, scratch: Box::new(Scratch { wide: [0; _], keys: [0; _] }) }
    }

    fn add(&self, progress: &mut Progress, block: &mut Block) -> ControlFlow<()> {
        let Progress { pool, ulps, scratch } = progress;
        let Scratch { wide, keys } = &mut **scratch;
        ulps.add(block, wide);
        let mut rejected = Mask::default();
        self.rules
            .iter()
            .filter_map(|rule| rule.reject(block))
            .for_each(|own| rejected.include(&own));
        fill_keys(block, &rejected, wide, keys);
        dispatch!(block.cpu(), simd => pool.add(simd, block.start(), &keys[..block.len()]));
        ControlFlow::Continue(())
    }

    fn merge(&self, progress: &mut Progress<'a>, other: Progress<'a>) {
        progress.pool.merge(other.pool);
        progress.ulps = progress.ulps.joined(&other.ulps);
    }
}

impl Errand for Survey<'_> {
    const KIND: Kind = Kind::Survey;
    const ROUNDS: bool = false;

    fn brief(&self) -> impl Wire {
        (SentRules::of(self.rules), *self.frame)
    }
}

impl<'a> Packed<Survey<'a>> for Progress<'a> {
    fn pack(&self, _: &Survey, out: &mut Vec<u8>) {
        (self.pool.filled_cells(), self.ulps.finish()).write(out);
    }

    fn unpack(survey: &Survey<'a>, bytes: &mut &[u8]) -> Option<Self> {
        let (cells, ulps): (Vec<_>, Ulps) = Wire::read(bytes)?;
        let mut progress = Self { ulps: ulps.into(), ..survey.start() };
        cells.into_iter().try_for_each(|(key, index)| progress.pool.restore(key, index))?;
        Some(progress)
    }
}

pub(crate) fn serve_survey(assignment: &Assignment, own: &[Criterion]) -> Result<Vec<u8>> {
    let (rules, frame): (SentRules, Frame) = assignment.brief()?;
    assignment.answer(&Survey { rules: &rules.bound(assignment, own)?, frame: &frame })
}

fn fill_keys(block: &mut Block, rejected: &Mask, scratch: &mut [u64], keys: &mut [u32]) {
    match block.exact_lanes() {
        Some(Precision::Single) => {
            let out = bytemuck::cast_slice_mut(keys);
            sweep!(block, f32, pairs => signed_errors(pairs, rejected, out));
        }
        Some(Precision::Double) => sweep!(block, f64, pairs => {
            signed_errors(pairs, rejected, bytemuck::cast_slice_mut(scratch));
            for (key, &bits) in keys[..pairs.len].iter_mut().zip(&*scratch) {
                *key = pool::shortened(bits);
            }
        }),
        None => {
            let precision = Precision::holding(block.pair().dtypes());
            for (k, (a, e)) in block.all_values().enumerate() {
                let is_rejected = rejected.words[k / GROUP] >> (k % GROUP) & 1 == 1;
                keys[k] = pool::key(a, e, is_rejected, precision);
            }
        }
    }
}

/// [`pool::key`] in the lanes' own width.
#[inline(always)]
fn signed_errors<S: Simd, V: Lanes<S>>(pairs: Pairs<S, V>, rejected: &Mask, out: &mut [u8]) {
    let infinity = V::all(pairs.simd, f64::INFINITY);
    for (group, &word) in rejected.words[..pairs.padded_len() / GROUP].iter().enumerate() {
        let out = &mut out[group * GROUP * size_of::<V::Element>()..];
        pairs.for_each_in_group(
            group,
            #[inline(always)]
            |lane, a, e| {
                let error = (a - e).abs();
                let error = error.simd_lt(infinity).select(error, infinity).or_zero(!a.same_as(e));
                V::Mask::from_bitmask(pairs.simd, word >> lane)
                    .select(-error, error)
                    .put(out, lane);
            },
        );
    }
}
