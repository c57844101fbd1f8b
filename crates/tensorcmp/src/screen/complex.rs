//! Vector forms for complex tensors, under the two kinds of rule that there are for them.

use crate::{
    DType, Value,
    dtype::pow2,
    scan::{Block, sweep},
    simd::*,
};

/// For a rule that judges each part as a real number, by `sweep`. An element stays a suspect if
/// either of its parts does.
pub(crate) fn by_parts(
    block: &mut Block,
    suspects: &mut BitSet,
    sweep: impl Fn(&mut Block, &mut BitSet) -> Option<()>,
) -> Option<()> {
    let [mut real, mut imaginary] = [*suspects; 2];
    block.with_part(0, |part| sweep(part, &mut real))?;
    block.with_part(1, |part| sweep(part, &mut imaginary))?;
    real.include(&imaginary);
    *suspects = real;
    Some(())
}

/// A rule's bound on the modulus of the error, but for its roundings. Equal values pass.
#[derive(Clone, Copy)]
pub(crate) enum Bound {
    /// `atol + rtol |e|`
    Plain { rtol: f64, atol: f64 },
    /// `epsilon (|a| + |e|)`, or `near_zero` if either is zero or the error is below `floor`.
    Symmetric { epsilon: f64, floor: f64, near_zero: f64 },
}

/// Covers a rule's roundings in f32, ten times over. It applies to squares.
const DOUBT: f64 = 1e-5;

/// With parameters up to this, nothing that is of everyday size overflows an f32.
const LARGEST_PARAMETER: f64 = pow2(30);

impl Bound {
    /// Decides the suspects that are plainly on one side of the bound, and puts the rest to `close`.
    pub(crate) fn clear(
        self,
        block: &mut Block,
        suspects: &mut BitSet,
        close: impl Fn(Value, Value) -> bool,
    ) -> Option<()> {
        let parameters = match self {
            Self::Plain { rtol, atol } => [rtol, atol, 0.0],
            Self::Symmetric { epsilon, floor, near_zero } => [epsilon, floor, near_zero],
        };
        parameters.iter().all(|x| (0.0..=LARGEST_PARAMETER).contains(x)).then_some(())?;
        // Within these powers of two, neither overflow nor subnormals bear on a verdict.
        let reach = if block.pair().dtypes().contains(&DType::C64) { 60 } else { 200 };
        let mut doubtful =
            sweep!(block, complex, parts => self.decide(parts, pow2(2 * reach), suspects));
        doubtful.retain(|k| !matches!(block.values(k), (a, e) if close(a, e)));
        suspects.include(&doubtful);
        Some(())
    }

    /// Leaves in `suspects` those that surely fail, and returns those in doubt.
    #[inline(always)]
    fn decide<S: Simd>(
        self,
        parts: ComplexPairs<S>,
        largest_square: f64,
        suspects: &mut BitSet,
    ) -> BitSet {
        let mut doubtful = BitSet::default();
        let all = inlined!(|x: f64| S::f64s::splat(parts.simd(), x));
        for (group, word) in suspects.words.iter_mut().enumerate().filter(|(_, word)| **word != 0) {
            let (mut passing, mut failing) = (0, 0);
            parts.for_each_in_group(
                group,
                #[inline(always)]
                |lane, a, e| {
                    let (error, size) = (a.minus(e).norm(), e.norm());
                    let mut is_clear = error.simd_ge(1.0 / largest_square)
                        & (error + size).simd_le(largest_square);
                    let bound = match self {
                        Self::Plain { rtol, atol } => size.sqrt() * rtol + atol,
                        Self::Symmetric { epsilon, floor, near_zero } => {
                            is_clear &= (error - floor * floor).abs().simd_gt(error * DOUBT);
                            let is_near_zero =
                                a.is_zero() | e.is_zero() | error.simd_lt(floor * floor);
                            let sum = a.norm().sqrt() + size.sqrt();
                            is_near_zero.select(all(near_zero), sum * epsilon)
                        }
                    };
                    let inside = (error * (1.0 + DOUBT)).simd_lt(bound * bound);
                    let outside = (error * (1.0 - DOUBT)).simd_gt(bound * bound);
                    passing |= (a.equals(e) | is_clear & inside).to_bitmask() << lane;
                    failing |= (is_clear & outside).to_bitmask() << lane;
                },
            );
            doubtful.words[group] = *word & !(passing | failing);
            *word &= failing;
        }
        doubtful
    }
}
