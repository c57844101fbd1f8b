//! torch's quantised tensors.

use tensorcmp::{Result, TensorView, unstable::QuantizedExt};

use crate::{
    quantized::per_axis,
    stored::{Parts, Scheme},
};

pub(super) enum Affine {
    /// torch rounds a lone scale to f32, but not those of channels.
    Whole { scale: f32, zero: f32 },
    /// The parts after the codes are the scales and the zero points along this axis.
    Along(usize),
}

impl Scheme for Affine {
    fn view<'a>(&self, parts: &Parts<'a, '_>) -> Result<TensorView<'a>> {
        let [codes] = parts.needed();
        let builder = match *self {
            Self::Whole { scale, zero } => {
                let one = TensorView::from_slice(&[1.0_f32], &[])?;
                TensorView::quantized(codes.view()?, one).global_scale(scale.into()).zero(zero)
            }
            Self::Along(axis) => {
                let [_, scales, zeros] = parts.needed();
                let builder = TensorView::quantized(codes.view()?, scales.view()?);
                builder.zero_points(zeros.view()?).block(&per_axis(&codes.stored.shape, axis))
            }
        };
        builder.build()
    }
}
