//! The pass that pools every element into a map and a histogram.

use std::ops::ControlFlow;

use super::{
    Frame, Rules,
    pool::{self, Cell, Pool},
    ulps::Ulps,
};
use crate::{
    Result,
    cluster::{Assignment, Errand, Kind, Packed},
    criteria::SentRules,
    scan::{Block, Fold, Pair, Precision, sweep},
    simd::*,
    wire::Wire,
};

pub(super) fn survey(pair: &Pair, rules: &Rules, frame: &Frame) -> (Vec<Cell>, Ulps) {
    let Progress { pool, ulps, .. } = pair.scan_anywhere(&Survey { rules, frame });
    (pool.finish(), ulps)
}

struct Survey<'a> {
    rules: &'a Rules,
    frame: &'a Frame,
}

struct Progress<'a> {
    pool: Pool<'a>,
    ulps: Ulps,
    scratch: Box<Scratch>,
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
        let (pool, ulps) = (Pool::new(self.frame), Ulps::default());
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
        dispatch!(block.cpu(), _simd => pool.add(block.start(), &keys[..block.len()]));
        ControlFlow::Continue(())
    }

    fn merge(&self, progress: &mut Progress<'a>, other: Progress<'a>) {
        progress.pool.merge(other.pool);
        progress.ulps.merge(&other.ulps);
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
        (self.pool.filled_cells(), self.ulps.clone()).write(out);
    }

    fn unpack(survey: &Survey<'a>, bytes: &mut &[u8]) -> Option<Self> {
        let (cells, ulps): (Vec<_>, _) = Wire::read(bytes)?;
        let mut progress = Self { ulps, ..survey.start() };
        cells.into_iter().try_for_each(|(key, index)| progress.pool.restore(key, index))?;
        Some(progress)
    }
}

pub(crate) fn serve_survey(assignment: &Assignment) -> Result<Vec<u8>> {
    let (rules, frame): (SentRules, Frame) = assignment.brief()?;
    assignment.answer(&Survey { rules: &rules.bound(assignment)?, frame: &frame })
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
