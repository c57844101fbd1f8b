//! Views that add tensors up as they are read.

use std::ops::Range;

use half::{bf16, f16};

use crate::{DType, Error, ErrorCode, Result, TensorView, Value, backend::Source, tensor::Summed};

impl<'a> TensorView<'a> {
    /// The sum of some terms of one shape and a constant. It has `dtype` if that is a float of 16
    /// bits or more, and is otherwise f32 or i64.
    pub(crate) fn summed(terms: Vec<Self>, constant: f64, dtype: DType) -> Result<Self> {
        assert!(terms.iter().all(|term| term.shape() == terms[0].shape()));
        terms.iter().try_for_each(Self::refuse_if_distributed)?;
        if terms.iter().any(|term| term.dtype().is_complex()) {
            return Err(Error::new(ErrorCode::UnsupportedDtype, "only real tensors can be summed"));
        }
        let dtype = match dtype {
            DType::F64 | DType::F16 | DType::Bf16 => dtype,
            _ if dtype.is_integer() => DType::I64,
            _ => DType::F32,
        };
        Self::of_summed(Summed { terms, constant, dtype })
    }
}

impl Summed<'_> {
    fn add_integers(&self, range: Range<usize>, codes: &mut [u8]) -> Result<()> {
        let mut sums = vec![self.constant as i128; range.len()];
        for term in &self.terms {
            for (sum, value) in sums.iter_mut().zip(term.values(range.clone())) {
                *sum += if let Value::Int(whole) = value { whole } else { value.real() as i128 };
            }
        }
        for (code, sum) in codes.as_chunks_mut().0.iter_mut().zip(sums) {
            let overflow = |_| Error::new(ErrorCode::UnsupportedDtype, "the sum overflows an i64");
            *code = i64::try_from(sum).map_err(overflow)?.to_le_bytes();
        }
        Ok(())
    }

    fn add_floats(&self, range: Range<usize>, codes: &mut [u8]) {
        fn encode<const SIZE: usize>(sums: &[f64], out: &mut [u8], to: impl Fn(f64) -> [u8; SIZE]) {
            out.as_chunks_mut().0.iter_mut().zip(sums).for_each(|(code, &sum)| *code = to(sum));
        }
        let (mut sums, mut singles) = (vec![self.constant; range.len()], vec![0.0; range.len()]);
        for term in &self.terms {
            if term.dtype().fits_f32() {
                term.read_singles(range.clone(), &mut singles);
                sums.iter_mut().zip(&singles).for_each(|(sum, &x)| *sum += f64::from(x));
            } else {
                sums.iter_mut()
                    .zip(term.values(range.clone()))
                    .for_each(|(sum, x)| *sum += x.real());
            }
        }
        match self.dtype {
            DType::F64 => encode(&sums, codes, f64::to_le_bytes),
            DType::F16 => encode(&sums, codes, |sum| f16::from_f64(sum).to_le_bytes()),
            DType::Bf16 => encode(&sums, codes, |sum| bf16::from_f64(sum).to_le_bytes()),
            _ => encode(&sums, codes, |sum| (sum as f32).to_le_bytes()),
        }
    }
}

impl Source for Summed<'_> {
    fn read(&self, range: Range<usize>, codes: &mut [u8]) -> Result<()> {
        match self.dtype {
            DType::I64 => self.add_integers(range, codes)?,
            _ => self.add_floats(range, codes),
        }
        self.terms.iter().try_for_each(TensorView::check_reads)
    }

    fn is_remote(&self) -> bool {
        self.terms.iter().any(TensorView::is_remote)
    }
}
