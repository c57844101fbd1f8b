//! Narrow types have few pairs of values, so a rule need judge each pair only once.
//!
//! A rule is bound to one pair of types, and so are its tables.

use std::sync::{
    OnceLock,
    atomic::{AtomicU8, Ordering::Relaxed},
};

use crate::{DType, Value, scan::Block, simd::*};

/// A shorter tensor is judged in less time than it takes to fill in a table.
const LEAST_FOR_NIBBLES: usize = 1 << 15;

#[derive(Default)]
pub(super) struct Tables {
    nibbles: OnceLock<Box<Nibbles>>,
    /// By both codes, and filled in as they are met.
    bytes: OnceLock<Box<[AtomicU8]>>,
}

const UNKNOWN: u8 = 0;
const ACCEPTED: u8 = 1;
const REJECTED: u8 = 2;

impl Tables {
    /// The elements for which `close` is false, if no type has over 4 bits and a table pays.
    pub(super) fn reject_nibbles(
        &self,
        block: &mut Block,
        close: impl Fn(Value, Value) -> bool,
    ) -> Option<BitSet> {
        let dtypes = block.dtypes();
        let pays = block.is_vectorised() && block.pair().len() >= LEAST_FOR_NIBBLES;
        (pays && dtypes.iter().all(|dtype| dtype.bits() <= 4))
            .then(|| self.nibbles.get_or_init(|| Box::new(Nibbles::new(dtypes, close))))
            .map(|table| table.reject(block))
    }

    /// Takes out of `suspects` the elements for which `close` is true, one at a time.
    pub(super) fn clear(
        &self,
        block: &Block,
        suspects: &mut BitSet,
        close: impl Fn(Value, Value) -> bool,
    ) {
        let rejects = |k| !matches!(block.values(k), (a, e) if close(a, e));
        if !block.is_vectorised() || block.dtypes().map(DType::size) != [1, 1] {
            return suspects.retain(rejects);
        }
        let known = self.bytes.get_or_init(|| (0..1 << 16).map(|_| UNKNOWN.into()).collect());
        let [actual, expected] = block.bytes().map(|side| side.as_chunks::<GROUP>().0);
        for (group, word) in suspects.words.iter_mut().enumerate().filter(|(_, word)| **word != 0) {
            let mut rejected = 0;
            for (lane, (&a, &e)) in actual[group].iter().zip(&expected[group]).enumerate() {
                let entry = &known[usize::from(u16::from_le_bytes([a, e]))];
                if entry.load(Relaxed) == UNKNOWN {
                    entry.store(
                        if rejects(group * GROUP + lane) { REJECTED } else { ACCEPTED },
                        Relaxed,
                    );
                }
                rejected |= u64::from(entry.load(Relaxed) != ACCEPTED) << lane;
            }
            *word &= rejected;
        }
    }
}

/// Sixteen bytes, repeated to fill the widest vector.
type Shuffle = [u8; GROUP];

/// For each code of expected, a bit for each code of actual that is rejected: 0 to 7, and 8 to 15.
struct Nibbles([Shuffle; 2]);

impl Nibbles {
    fn new([actual, expected]: [DType; 2], close: impl Fn(Value, Value) -> bool) -> Self {
        let rejected: [u16; 16] = std::array::from_fn(|e| {
            let rejects = |a: &u128| !close(actual.decode(*a), expected.decode(e as u128));
            (0..16).filter(rejects).map(|a| 1 << a).sum()
        });
        Self([0, 1].map(|half| std::array::from_fn(|e| rejected[e % 16].to_le_bytes()[half])))
    }

    fn reject(&self, block: &mut Block) -> BitSet {
        let (sides, ahead, mut mask) =
            (block.bytes(), block.lookahead(), BitSet::filled(block.len()));
        dispatch!(block.cpu(), simd => self.keep_rejected(simd, sides, ahead, &mut mask));
        mask
    }

    #[inline(always)]
    fn keep_rejected<S: Simd>(
        &self,
        simd: S,
        sides: [&[u8]; 2],
        mut ahead: Lookahead,
        mask: &mut BitSet,
    ) {
        const BITS: [[u8; 8]; GROUP / 8] = [[1, 2, 4, 8, 16, 32, 64, 128]; _];
        let load = inlined!(|bytes: &[u8]| S::u8s::from_slice(simd, &bytes[..S::u8s::LEN]));
        let (lower, upper, bits) = (load(&self.0[0]), load(&self.0[1]), load(BITS.as_flattened()));
        let [actual, expected] = sides.map(|side| side.as_chunks::<GROUP>().0);
        for (word, (actual, expected)) in mask.words.iter_mut().zip(actual.iter().zip(expected)) {
            ahead.fetch_and_skip(GROUP);
            let mut accepted = 0;
            for lane in (0..GROUP).step_by(S::u8s::LEN) {
                let (a, e) = (load(&actual[lane..]) & 0xf, load(&expected[lane..]) & 0xf);
                let row = a
                    .simd_lt(8)
                    .select(lower.swizzle_dyn_within_blocks(e), upper.swizzle_dyn_within_blocks(e));
                accepted |=
                    (row & bits.swizzle_dyn_within_blocks(a)).simd_eq(0).to_bitmask() << lane;
            }
            *word &= !accepted;
        }
    }
}
