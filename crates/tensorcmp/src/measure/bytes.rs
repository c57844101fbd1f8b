//! The sums of one-byte integers, which are exact in integer lanes, and quicker than in floats.

use super::sums::Sums;
use crate::{scan::Block, simd::*};

/// `None` for other types. The largest ratio is not looked for: it is infinite if any pair differs.
pub(super) fn sums(block: &mut Block) -> Option<Sums> {
    let dtypes = block.dtypes();
    dtypes.iter().all(|dtype| dtype.is_integer() && dtype.size() == 1).then(|| {
        let (types, sides, ahead) =
            (dtypes.map(ByteInteger::new), block.bytes(), block.lookahead());
        dispatch!(block.cpu(), simd => sum(simd, types, sides, ahead))
    })
}

/// No sum of a block reaches 2^31, and the padding adds nothing.
#[inline(always)]
fn sum<S: Simd>(simd: S, types: [ByteInteger; 2], sides: [&[u8]; 2], mut ahead: Lookahead) -> Sums {
    let (ones, mut largest) = (S::i16s::splat(simd, 1), S::i16s::splat(simd, 0));
    let [mut sx, mut sy, mut xx, mut yy, mut sd, mut dd] = [S::i32s::splat(simd, 0); 6];
    let [actual, expected] = sides.map(|side| side.chunks_exact(S::u8s::LEN));
    for (a, e) in actual.zip(expected) {
        ahead.fetch_and_skip(S::u8s::LEN);
        let a = S::u8s::from_slice(simd, a).cast_signed().widen();
        let e = S::u8s::from_slice(simd, e).cast_signed().widen();
        for (a, e) in [(a.0, e.0), (a.1, e.1)] {
            let (x, y) = (types[0].values::<S>(a), types[1].values::<S>(e));
            let d = (x - y).abs();
            largest = largest.max(d);
            (sx, xx) = (sx + x.pairwise_dot_product(ones), xx + x.pairwise_dot_product(x));
            (sy, yy) = (sy + y.pairwise_dot_product(ones), yy + y.pairwise_dot_product(y));
            (sd, dd) = (sd + d.pairwise_dot_product(ones), dd + d.pairwise_dot_product(d));
        }
    }
    let total = inlined!(|lanes: S::i32s| f64::from(lanes.reduce_sum()));
    let (xx, yy, dd, error) = (total(xx), total(yy), total(dd), f64::from(largest.reduce_max()));
    let largest = [error, if error == 0.0 { 0.0 } else { f64::INFINITY }];
    Sums { x: total(sx), y: total(sy), xx, yy, xy: (xx + yy - dd) / 2.0, d: total(sd), dd, largest }
}
