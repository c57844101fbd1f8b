//! Orders in which the digits of the index have changed places, as in tiled and swizzled layouts.
//!
//! There are far too many to try. So the digits are learnt one at a time, from the lowest up.

use super::{
    super::sample::{Point, Sample},
    moved::confirm,
    moves::{Map, Move},
};
use crate::{diagnosis::cause::Cause, scan::scramble};

/// A digit is tested at this many indices.
const MARKS: usize = 12;

/// Each guess takes a fetch from both sides.
const MOST_GUESSES: usize = 96;

/// A radix, and the stride that it has in expected. The lowest comes first.
type Digits = Vec<(usize, usize)>;

pub(super) fn find(sample: &Sample, _: &[Point]) -> Option<Cause> {
    let len = sample.input.len;
    (len >= 64 && has_the_same_values(sample)).then_some(())?;
    let small = (1..=len.isqrt().min(1 << 16)).filter(|&k| len.is_multiple_of(k));
    let mut strides: Vec<_> = small.flat_map(|k| [k, len / k]).collect();
    strides.sort_unstable();
    strides.dedup();
    let mut digits = Digits::new();
    Search { sample, strides, guesses: 0 }.extend(&mut digits, 1).then_some(())?;
    // Neighbouring digits that move together are one.
    digits.dedup_by(|upper, lower| {
        let is_joined = upper.1 == lower.0 * lower.1;
        lower.0 *= if is_joined { upper.0 } else { 1 };
        is_joined
    });
    digits.reverse();
    (digits.len() > 1).then(|| confirm(sample, &Move::Digits(digits)))?
}

/// Whether much is wrong, although both sides are about equally large.
fn has_the_same_values(sample: &Sample) -> bool {
    let size = |of: fn(f64, f64) -> f64| {
        sample.live().map(|p| of(p.a, p.e).abs() / sample.input.scale).sum::<f64>()
    };
    sample.as_is().before > 8.0 * sample.model().rounding
        && (0.7..1.4).contains(&(size(|a, _| a) / size(|_, e| e)))
}

struct Search<'a> {
    sample: &'a Sample<'a>,
    /// The divisors of the length.
    strides: Vec<usize>,
    guesses: usize,
}

impl Search<'_> {
    /// Adds digits to those that account for the first `known` indices, until they account for all.
    fn extend(&mut self, digits: &mut Digits, known: usize) -> bool {
        let rest = self.sample.input.len / known;
        if rest == 1 {
            return true;
        }
        let is_prime = |&n: &usize| {
            n > 1 && self.strides[1..].iter().take_while(|&&k| k < n).all(|&k| n % k != 0)
        };
        let radices: Vec<_> = self
            .strides
            .iter()
            .copied()
            .filter(|&n| rest.is_multiple_of(n))
            .filter(is_prime)
            .collect();
        for radix in radices {
            for stride in self.fitting_strides(digits, known, radix) {
                digits.push((radix, stride));
                if self.extend(digits, known * radix) {
                    return true;
                }
                digits.pop();
            }
        }
        false
    }

    /// The strides that the next digit can have, going by the values at some marks.
    fn fitting_strides(&mut self, digits: &Digits, known: usize, radix: usize) -> Vec<usize> {
        let (input, model) = (self.sample.input, self.sample.model());
        self.guesses += 1;
        let is_free = |&stride: &usize| {
            let is_apart = |&(own, at): &(usize, usize)| {
                stride.is_multiple_of(own * at) || at.is_multiple_of(radix * stride)
            };
            stride.checked_mul(radix).is_some_and(|span| input.len.is_multiple_of(span))
                && digits.iter().all(is_apart)
        };
        let mut strides: Vec<_> = self.strides.iter().copied().filter(is_free).collect();
        if self.guesses > MOST_GUESSES || strides.is_empty() {
            return Vec::new();
        }
        // Most digits carry on from the one below.
        strides.sort_by_key(|&stride| digits.last().is_none_or(|&(own, at)| own * at != stride));
        let lower = Map::Digits(digits.iter().rev().map(|&(own, at)| (own, at as isize)).collect());
        let mark = |k: usize| (radix - 1 - k * (radix - 1) / MARKS, scramble(k) as usize % known);
        let marks: Vec<_> = (0..MARKS).map(mark).collect();
        let own =
            input.actual(&Vec::from_iter(marks.iter().map(|(digit, below)| digit * known + below)));
        let sources = |&stride: &usize| {
            Vec::from_iter(
                marks.iter().map(|&(digit, below)| digit * stride + lower.wrapped_source(below)),
            )
        };
        let values = input.expected(&Vec::from_iter(strides.iter().flat_map(sources)));
        let is_near = |(&a, &e): (&f64, &f64)| {
            a == e || (a - e).abs() <= model.limit * (e.abs() + input.scale) + model.slack
        };
        let fitting = strides
            .into_iter()
            .zip(values.chunks(MARKS))
            .filter(|(_, values)| own.iter().zip(*values).all(is_near));
        fitting.map(|(stride, _)| stride).collect()
    }
}
