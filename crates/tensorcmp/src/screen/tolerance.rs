//! How much of a tolerance a block uses.
//!
//! A new largest share is rare. So a screen at the share so far clears nearly every group, and only
//! the rest are divided.

use super::{Screen, complex::Bound};
use crate::{
    Value,
    backend::{Magnitude, Tolerance},
    scan::{Block, Working, sweep},
    simd::*,
};

impl Tolerance {
    /// `atol + rtol |e|`
    pub(crate) fn plain(rtol: f64, atol: f64) -> Self {
        Self { rtol, atol, magnitude: Magnitude::Expected, least: 0.0 }
    }

    /// Whether a finite pair has more error than this allows.
    pub(crate) fn is_exceeded(&self, a: Value, e: Value) -> bool {
        a.distance(e).real() > self.allowed(a, e)
    }

    /// The elements for which [`Self::is_exceeded`], and perhaps some that are not finite.
    pub(crate) fn exceeding(&self, block: &mut Block) -> Option<BitSet> {
        let mut suspects = self.suspects(block, 1.0)?;
        match block.exact_lanes() {
            Some(working) => sweep!(block, working, pairs => self.clear(pairs, &mut suspects)),
            None => {
                suspects.retain(|k| matches!(block.values(k), (a, e) if self.is_exceeded(a, e)))
            }
        }
        suspects.any().then_some(suspects)
    }

    /// The larger of `known` and the largest share in a block. `atols` are the bytes of an f64 for
    /// each element, in place of this tolerance's own.
    pub(crate) fn largest_share(&self, block: &mut Block, known: f64, atols: Option<&[u8]>) -> f64 {
        let working = Working::holding(block.dtypes());
        let suspects = match (atols, block.largest_errors) {
            _ if known.is_infinite() => None,
            (_, Some([0.0, _])) => None,
            (Some(_), _) => Some(BitSet::filled(block.len())),
            (None, Some([error, _])) if self.rtol == 0.0 => {
                return known.max(working.format().round(error) / self.atol.max(self.least));
            }
            (None, Some([error, ratio]))
                if known * (self.atol / error + self.rtol / ratio) > 1.000_01 =>
            {
                None
            }
            (None, _) => self.suspects(block, known),
        };
        let Some(suspects) = suspects else { return known };
        if let Some(working) = block.exact_lanes() {
            return known.max(
                sweep!(hot block, working, pairs => self.largest_in(pairs, &suspects, atols)),
            );
        }
        let share = |k: usize| {
            let atol = atols.map_or(self.atol, |atols| f64::from_le_bytes(atols.as_chunks().0[k]));
            let (a, e) = block.values(k);
            // It is rounded as a sweep would round it, so that all tiers agree.
            let error = working.format().round(a.distance(e).real());
            if a.is_finite() && e.is_finite() {
                error / Self { atol, ..*self }.allowed(a, e)
            } else {
                0.0
            }
        };
        suspects.iter().map(share).fold(known, f64::max)
    }

    fn allowed(&self, a: Value, e: Value) -> f64 {
        let size = match self.magnitude {
            Magnitude::Expected => e.magnitude(),
            Magnitude::Larger => a.magnitude().max(e.magnitude()),
            Magnitude::Sum => a.magnitude() + e.magnitude(),
        };
        let allowed = size.min(f64::MAX) * self.rtol + self.atol;
        if allowed > self.least { allowed } else { self.least }
    }

    /// An `[rtol, atol]` of a plain bound, inside which no element uses more than this share.
    fn at_share(&self, share: f64) -> [f64; 2] {
        let (rtol, atol) = (self.rtol * share, self.atol * share);
        // `|a| + |e|` is at least `2|e| − |a − e|`.
        [if self.magnitude == Magnitude::Sum { 2.0 * rtol / (1.0 + rtol) } else { rtol }, atol]
    }

    pub(crate) fn screen_at(&self, share: f64) -> Option<Screen> {
        let [rtol, atol] = self.at_share(share);
        Screen::new(rtol, atol)
    }

    /// All elements that use more than this share, among others.
    fn suspects(&self, block: &mut Block, share: f64) -> Option<BitSet> {
        if let Some(screen) = self.screen_at(share).filter(|_| block.has_lanes()) {
            return screen.suspects(block);
        }
        let mut suspects = BitSet::filled(block.len());
        if block.has_parts() {
            let [rtol, atol] = self.at_share(share);
            Bound::Plain { rtol, atol }.clear(block, &mut suspects, |_, _| false);
        }
        Some(suspects)
    }

    #[inline(always)]
    fn allowed_lanes<S: Simd>(&self, a: S::f64s, e: S::f64s, atol: S::f64s) -> S::f64s {
        let size = match self.magnitude {
            Magnitude::Expected => e.abs(),
            Magnitude::Larger => a.abs().max(e.abs()),
            Magnitude::Sum => (a.abs() + e.abs()).min(f64::MAX),
        };
        let allowed = size * self.rtol + atol;
        allowed.simd_gt(self.least).select(allowed, S::f64s::splat(a.token(), self.least))
    }

    #[inline(always)]
    fn clear<S: Simd, V: Lanes<S>>(&self, pairs: Pairs<S, V>, suspects: &mut BitSet) {
        let atol = S::f64s::splat(pairs.simd, self.atol);
        pairs.clear_in_f64(
            suspects,
            #[inline(always)]
            |a, e| (a - e).abs().simd_le(self.allowed_lanes::<S>(a, e, atol)),
        );
    }

    #[inline(always)]
    fn largest_in<S: Simd, V: Lanes<S>>(
        &self,
        pairs: Pairs<S, V, impl Encoding<S, V>>,
        among: &BitSet,
        atols: Option<&[u8]>,
    ) -> f64 {
        let (simd, mut largest) = (pairs.simd, S::f64s::splat(pairs.simd, 0.0));
        let mut raise = inlined!(|element: usize, a: S::f64s, e: S::f64s, error: S::f64s| {
            let atol = match atols {
                Some(atols) => {
                    S::u8s::from_slice(simd, &atols[8 * element..][..S::u8s::LEN]).bitcast()
                }
                None => S::f64s::splat(simd, self.atol),
            };
            largest = largest.raised_to(error / self.allowed_lanes::<S>(a, e, atol));
        });
        for (group, _) in among.words.iter().enumerate().filter(|(_, word)| **word != 0) {
            pairs.for_each_in_group(
                group,
                #[inline(always)]
                |lane, a, e| {
                    let element = group * GROUP + lane;
                    let error = (a - e).abs().or_zero(a.finite() & e.finite());
                    if !V::IS_SINGLE {
                        return raise(element, a.bitcast(), e.bitcast(), error.bitcast());
                    }
                    let wide = inlined!(|x: V| x.bitcast::<S::f32s>().widen());
                    let (a, e, error) = (wide(a), wide(e), wide(error));
                    raise(element, a.0, e.0, error.0);
                    raise(element + S::f64s::LEN, a.1, e.1, error.1);
                },
            );
        }
        largest.largest()
    }
}
