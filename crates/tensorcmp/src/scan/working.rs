//! The two types that kernels compute in.

use crate::{DType, dtype::FloatFormat};

/// A working type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Working {
    Single,
    Double,
}

impl Working {
    /// The narrowest that holds both types, apart from large 64-bit integers.
    pub(crate) fn holding(dtypes: [DType; 2]) -> Self {
        if dtypes.iter().all(|dtype| dtype.fits_f32()) { Self::Single } else { Self::Double }
    }

    pub(crate) fn dtype(self) -> DType {
        match self {
            Self::Single => DType::F32,
            Self::Double => DType::F64,
        }
    }

    pub(crate) fn format(self) -> FloatFormat {
        match self {
            Self::Single => FloatFormat::F32,
            Self::Double => FloatFormat::F64,
        }
    }
}
