//! The pass that pools every element into a map and a histogram.

use std::ops::ControlFlow;

use serde::Serialize;

use super::{
    pool::{self, Cell, Pool},
    ulps::Histogram,
};
use crate::{
    Result,
    criteria::Rule,
    dispatch::{Pass, RemotePass},
    engine,
    report::picture::{CellGrid, Ulps},
    scan::{Block, Fold, Pair, Working, sweep},
    simd::*,
    wire::{decode, encode, protocol_error},
};

/// The worst element of each cell, and the histogram.
pub(super) type Pooled = (Vec<Cell>, Ulps);

pub(super) fn pool_all(pair: &Pair, rules: &[Rule], grid: &CellGrid) -> Pooled {
    pair.run(&PicturePass { rules, grid }).finish()
}

/// This pass and another pass, for one reading of memory.
pub(super) fn pool_beside<F: Fold>(
    pair: &Pair,
    rules: &[Rule],
    grid: &CellGrid,
    other: &F,
) -> (Pooled, F::Summary) {
    let (pooling, summary) = pair.scan(&Beside(PicturePass { rules, grid }, other));
    (pooling.finish(), summary)
}

struct Beside<'a, F>(PicturePass<'a>, &'a F);

impl<'a, F: Fold> Fold for Beside<'a, F> {
    type Summary = (Pooling<'a>, F::Summary);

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

pub(crate) struct PicturePass<'a> {
    pub rules: &'a [Rule],
    pub grid: &'a CellGrid,
}

pub(crate) struct Pooling<'a> {
    pool: Pool<'a>,
    ulps: Histogram,
    scratch: Box<Scratch>,
}

impl Pooling<'_> {
    fn finish(self) -> Pooled {
        (self.pool.finish(), self.ulps.finish())
    }
}

/// Aligned, so that no vector's store spans two cache lines.
#[repr(C, align(64))]
struct Scratch {
    wide: [u64; BLOCK],
    keys: [u32; BLOCK],
}

impl<'a> Fold for PicturePass<'a> {
    type Summary = Pooling<'a>;

    fn start(&self) -> Pooling<'a> {
        let (pool, ulps) = (Pool::new(self.grid), Histogram::default());
        Pooling { pool, ulps, scratch: Box::new(Scratch { wide: [0; _], keys: [0; _] }) }
    }

    fn add(&self, pooling: &mut Pooling, block: &mut Block) -> ControlFlow<()> {
        let Pooling { pool, ulps, scratch } = pooling;
        let Scratch { wide, keys } = &mut **scratch;
        ulps.add(block, wide);
        let mut rejected = BitSet::default();
        self.rules
            .iter()
            .filter_map(|rule| rule.reject(block))
            .for_each(|own| rejected.include(&own));
        fill_keys(block, &rejected, wide, keys);
        dispatch!(block.cpu(), simd => pool.add(simd, block.start(), &keys[..block.len()]));
        ControlFlow::Continue(())
    }

    fn merge(&self, pooling: &mut Pooling<'a>, other: Pooling<'a>) {
        pooling.pool.merge(other.pool);
        pooling.ulps = pooling.ulps.joined(&other.ulps);
    }
}

impl Pass for PicturePass<'_> {
    const ROUNDS: bool = false;

    fn remote(&self) -> RemotePass<impl Serialize> {
        RemotePass::Picture(engine::criteria(self.rules), *self.grid)
    }

    fn pack(&self, summary: Self::Summary) -> Vec<u8> {
        encode(&(summary.pool.filled_cells(), summary.ulps.finish()))
    }

    fn unpack(&self, bytes: &[u8]) -> Result<Self::Summary> {
        let (cells, ulps): (Vec<_>, Ulps) = decode(bytes)?;
        let mut summary = Pooling { ulps: ulps.into(), ..self.start() };
        let restored =
            cells.into_iter().try_for_each(|(key, index)| summary.pool.restore(key, index));
        restored.map(|()| summary).ok_or_else(protocol_error)
    }
}

fn fill_keys(block: &mut Block, rejected: &BitSet, scratch: &mut [u64], keys: &mut [u32]) {
    match block.exact_lanes() {
        Some(Working::Single) => {
            let out = bytemuck::cast_slice_mut(keys);
            sweep!(block, f32, pairs => signed_errors(pairs, rejected, out));
        }
        Some(Working::Double) => sweep!(block, f64, pairs => {
            signed_errors(pairs, rejected, bytemuck::cast_slice_mut(scratch));
            for (key, &bits) in keys[..pairs.len].iter_mut().zip(&*scratch) {
                *key = pool::shortened(bits);
            }
        }),
        None => {
            let working = Working::holding(block.dtypes());
            for (k, (a, e)) in block.all_values().enumerate() {
                let is_rejected = rejected.contains(k);
                keys[k] = pool::key(a, e, is_rejected, working);
            }
        }
    }
}

/// [`pool::key`] in the lanes' own width.
#[inline(always)]
fn signed_errors<S: Simd, V: Lanes<S>>(pairs: Pairs<S, V>, rejected: &BitSet, out: &mut [u8]) {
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
