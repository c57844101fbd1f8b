//! Rust's own numbers and containers as tensors.

use half::{bf16, f16};
use num_complex::Complex;

use crate::{DType, Result, TensorView};

mod sealed {
    /// Reading arrays in place relies on each element being the size of its `DTYPE`.
    pub trait Sealed: bytemuck::NoUninit {}
}

/// A Rust type that is one of the element types. For the others, see [`TensorView::builder`].
pub trait Element: sealed::Sealed {
    /// The element type whose bit pattern this type holds.
    const DTYPE: DType;
}

/// Anything that can be compared: a number, a slice, an array, a `Vec`, a [`TensorView`], and
/// with the `ndarray` feature any ndarray.
pub trait AsTensor {
    /// A view of the elements where they lie.
    fn as_tensor(&self) -> Result<TensorView<'_>>;
}

impl<'a> TensorView<'a> {
    /// A row-major view of a slice, which must have just the elements of `shape`.
    pub fn from_slice<T: Element>(data: &'a [T], shape: &[usize]) -> Result<Self> {
        Self::builder(bytemuck::cast_slice(data), T::DTYPE, shape).build()
    }
}

macro_rules! elements {
    ($($rust:ty => $dtype:ident),*) => {$(
        impl sealed::Sealed for $rust {}

        impl Element for $rust {
            const DTYPE: DType = DType::$dtype;
        }

        impl AsTensor for $rust {
            fn as_tensor(&self) -> Result<TensorView<'_>> {
                TensorView::from_slice(std::slice::from_ref(self), &[])
            }
        }
    )*};
}

elements! {
    f64 => F64, f32 => F32, f16 => F16, bf16 => Bf16,
    Complex<f32> => C64, Complex<f64> => C128, bool => Bool,
    i8 => I8, i16 => I16, i32 => I32, i64 => I64, isize => I64,
    u8 => U8, u16 => U16, u32 => U32, u64 => U64, usize => U64
}

impl<T: Element> AsTensor for [T] {
    fn as_tensor(&self) -> Result<TensorView<'_>> {
        TensorView::from_slice(self, &[self.len()])
    }
}

impl<T: Element, const N: usize> AsTensor for [T; N] {
    fn as_tensor(&self) -> Result<TensorView<'_>> {
        self[..].as_tensor()
    }
}

impl<T: Element> AsTensor for Vec<T> {
    fn as_tensor(&self) -> Result<TensorView<'_>> {
        self[..].as_tensor()
    }
}

impl AsTensor for TensorView<'_> {
    fn as_tensor(&self) -> Result<TensorView<'_>> {
        Ok(self.with_errors_cleared())
    }
}

macro_rules! pointers {
    ($($pointer:ty),*) => {$(
        impl<T: AsTensor + ?Sized> AsTensor for $pointer {
            fn as_tensor(&self) -> Result<TensorView<'_>> {
                (**self).as_tensor()
            }
        }
    )*};
}

pointers!(&T, &mut T, Box<T>);
