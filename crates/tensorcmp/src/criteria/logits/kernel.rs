//! [`Part::of`] in vectors, for the rows that have nothing unusual.

use std::ops::Range;

use super::part::{MASKED, Part, Top};
use crate::simd::*;

/// A class this far below the top has no weight that counts, and its square would be subnormal.
const NEGLIGIBLE: f64 = -50.0;

/// Some classes of one row, within a block.
pub(super) struct Classes<'a, S, V> {
    pub pairs: Pairs<'a, S, V>,
    pub places: Range<usize>,
    pub selected: Option<&'a BitSet>,
    pub first_class: usize,
}

impl<S: Simd, V: Lanes<S>> Classes<'_, S, V> {
    #[inline(always)]
    fn all(&self, x: f64) -> V {
        V::all(self.pairs.simd, x)
    }

    /// The `k`-th vector that has any of the places. Other lanes hold −Inf.
    #[inline(always)]
    fn load(&self, k: usize) -> (V, V) {
        let (Range { start, end }, at) = (self.places.clone(), k * V::LEN);
        let (a, e) = self.pairs.load(at);
        if at >= start && at + V::LEN <= end && self.selected.is_none() {
            return (a, e);
        }
        let below = |place: usize| !(u64::MAX << place.saturating_sub(at).min(V::LEN));
        let chosen = self.selected.map_or(u64::MAX, |set| set.words[at / GROUP] >> (at % GROUP));
        let kept = V::Mask::from_bitmask(self.pairs.simd, chosen & below(end) & !below(start));
        let none = self.all(f64::NEG_INFINITY);
        (kept.select(a, none), kept.select(e, none))
    }

    #[inline(always)]
    fn vectors(&self) -> Range<usize> {
        self.places.start / V::LEN..self.places.end.div_ceil(V::LEN)
    }

    /// `None` leaves it to the plain definition. `weights` is room to work in.
    #[inline(always)]
    pub(super) fn part(&self, weights: &mut Vec<V>) -> Option<Part> {
        let [top_a, top_e] = self.tops()?;
        let (zero, top) = (self.all(0.0), self.all(top_e.value));
        let (mut mass, mut shift, mut farthest) = (zero, zero, zero);
        let (mut unmasked, mut depth) = (zero, zero);
        weights.resize(self.vectors().len(), zero);
        for (k, weight) in self.vectors().zip(weights.iter_mut()) {
            let (a, e) = self.load(k);
            let counts = (e - top).simd_gt(self.all(MASKED));
            let d = (a - e).or_zero(counts);
            unmasked += self.all(1.0).or_zero(counts);
            depth += (top - e).or_zero(counts);
            *weight = self.exp(e - top);
            (mass, shift) = (mass + *weight, weight.mul_add(d, shift));
            farthest = farthest.max(d.abs());
        }
        let mass = total(mass);
        let shift: f64 = V::Element::of(total(shift) / mass).into();
        // This is false for a NaN.
        let is_in_range = top_a.value - shift - top_e.value < 30.0;
        if farthest.largest() > shift.abs() + 1e4 || !is_in_range {
            return None;
        }
        let (centre, mut residue, mut excess) = (self.all(shift), zero, zero);
        for (k, &weight) in self.vectors().zip(weights.iter()) {
            let (a, e) = self.load(k);
            // The rounding of `a − e` is put back, as a large shift would make it count.
            let d = a - e;
            let rounded = d - a;
            let lost = (a - (d - rounded)) - (e + rounded);
            let t = (d - centre) + lost;
            let (is_near, counts) = (t.abs().simd_lt(self.all(0.5)), weight.simd_gt(zero));
            let mut term = weight * t * t * self.series(t, 2);
            if !is_near.all_true() {
                let power = counts.select((e - top) + t, (a - centre) - top);
                let far = self.exp(power) - (weight + weight * t).or_zero(counts);
                term = is_near.select(term, far);
            }
            residue += (weight * t).or_zero(counts);
            excess += term;
        }
        let (residue, excess) = (total(residue) / mass, total(excess) / mass);
        let kl = ((residue + excess).ln_1p() - residue).max(0.0);
        let (mass, mean) = (top_e.value + mass.ln(), shift + residue);
        let masses = [mass + mean + kl, mass];
        let (tops, unmasked, depth) = ([top_a, top_e], total(unmasked), total(depth));
        let part = Part { tops, masses, mean, kl, unmasked, depth, is_broken: false };
        (mean + excess).is_finite().then_some(part)
    }

    /// `None` unless both are finite and there is no NaN.
    #[inline(always)]
    fn tops(&self) -> Option<[Top; 2]> {
        let none = self.all(f64::NEG_INFINITY);
        let (mut highest, mut has_nan) = ([none; 2], none.is_nan());
        for k in self.vectors() {
            let (a, e) = self.load(k);
            highest = [highest[0].max(a), highest[1].max(e)];
            has_nan |= (a + e).is_nan();
        }
        let mut tops = [Top { value: 0.0, class: 0, expected: 0.0 }; 2];
        for side in 0..2 {
            let value = highest[side].largest();
            if has_nan.any_true() || !value.is_finite() {
                return None;
            }
            for k in self.vectors() {
                let (a, e) = self.load(k);
                let found = [a, e][side].simd_eq(self.all(value)).to_bitmask();
                if found != 0 {
                    let lane = found.trailing_zeros() as usize;
                    let class = self.first_class + k * V::LEN + lane - self.places.start;
                    tops[side] = Top { value, class, expected: e[lane].into() };
                    break;
                }
            }
        }
        Some(tops)
    }

    /// To the precision of f32, and 0 below [`NEGLIGIBLE`]. It must not overflow.
    #[inline(always)]
    fn exp(&self, x: V) -> V {
        // The first has few enough digits for its multiples to be exact.
        const LN_2: [f64; 2] = [0.693_359_375, std::f64::consts::LN_2 - 0.693_359_375];
        let digits = V::Element::FORMAT.mantissa_bits;
        // Adding this leaves a whole number in the low bits.
        let magic = self.all(1.5 * (1_u64 << digits) as f64);
        let counts = x.simd_gt(self.all(NEGLIGIBLE));
        let x = x.or_zero(counts);
        let shifted = x.mul_add(self.all(std::f64::consts::LOG2_E), magic);
        let n = shifted - magic;
        let rest = n.mul_add(self.all(-LN_2[1]), n.mul_add(self.all(-LN_2[0]), x));
        V::from_bits(self.series(rest, 0).to_bits() + (shifted.to_bits() << digits)).or_zero(counts)
    }

    /// The series of `exp` from the term of power `first` to that of 7, over `x` to that power.
    #[inline(always)]
    fn series(&self, x: V, first: usize) -> V {
        const FACTORIALS: [f64; 8] = [1.0, 1.0, 2.0, 6.0, 24.0, 120.0, 720.0, 5040.0];
        let mut sum = self.all(1.0 / FACTORIALS[7]);
        for power in (first..7).rev() {
            sum = sum.mul_add(x, self.all(1.0 / FACTORIALS[power]));
        }
        sum
    }
}

#[inline(always)]
fn total<S: Simd, V: Lanes<S>>(lanes: V) -> f64 {
    lanes.widened_sum().reduce_sum()
}
