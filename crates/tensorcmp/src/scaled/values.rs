//! The values: `(code − zero point) · scale`, rounded to f32.

use std::ops::Range;

use super::{
    factors::{self, Decoder, Factors},
    runs::OrderedRuns,
    scattered::ScatteredRuns,
};
use crate::{
    Result, TensorView,
    backend::{RunReader, Source},
    tensor::Scaled,
};

/// With `WIDE`, the product is taken in f64, as torch takes it for scales of that type.
struct Values<'s, 'a, const WIDE: bool>(&'s Scaled<'a>);

impl<const WIDE: bool> Decoder for Values<'_, '_, WIDE> {
    const WANTS_STEPS: bool = false;

    type Conversion = Factors;

    fn scaled(&self) -> &Scaled<'_> {
        self.0
    }

    fn table(&self) -> Option<&[f32]> {
        self.0.levels.as_ref().map(|levels| &levels.values[..])
    }

    #[inline(always)]
    fn in_block(&self, _: usize, factors: Factors, _: &[f32]) -> Factors {
        factors
    }

    #[inline(always)]
    fn convert(Factors { scale, zero, .. }: Factors, code: f32) -> f32 {
        match WIDE {
            true => ((f64::from(code) - f64::from(zero)) * scale) as f32,
            false => (code - zero) * scale as f32,
        }
    }
}

impl Source for Scaled<'_> {
    fn read(&self, range: Range<usize>, values: &mut [u8]) -> Result<()> {
        match self.has_wide_scales() {
            true => factors::read(&Values::<true>(self), range, values),
            false => factors::read(&Values::<false>(self), range, values),
        }
    }

    fn gather(&self, indices: &[usize], values: &mut [u8]) -> Result<()> {
        match self.has_wide_scales() {
            true => factors::gather(&Values::<true>(self), indices, values),
            false => factors::gather(&Values::<false>(self), indices, values),
        }
    }

    fn run_reader(&self) -> Option<Box<dyn RunReader + '_>> {
        Some(match self.groups {
            Some(_) => Box::new(ScatteredRuns::new(self)?),
            None => Box::new(OrderedRuns::new(self)?),
        })
    }

    fn is_remote(&self) -> bool {
        self.parts().any(TensorView::is_remote)
    }
}
