//! DLPack's description of a tensor, which Python and C both take.
#![expect(unsafe_code)]

use crate::{DType, Error, ErrorCode, Result};

/// `DLTensor`
#[repr(C)]
pub struct DlTensor {
    data: *const u8,
    device_type: i32,
    device_id: i32,
    ndim: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

/// The GPU that a tensor is on.
#[derive(Clone, Copy)]
pub enum DlGpu {
    /// NVIDIA's, by its ordinal.
    Cuda(usize),
    /// AMD's, by its ordinal.
    Rocm(usize),
    /// CUDA's managed memory, for which DLPack gives no ordinal.
    Managed {
        /// The driver knows whose it is.
        address: u64,
    },
}

/// The same in the terms of a [`ViewBuilder`](crate::ViewBuilder).
pub struct DlArray {
    /// The first logical element.
    pub first: *const u8,
    /// Set if `first` is an address there.
    pub gpu: Option<DlGpu>,
    /// The type of one lane.
    pub dtype: DType,
    /// The lanes are part of the last axis.
    pub shape: Vec<usize>,
    /// In elements.
    pub strides: Vec<isize>,
    /// See [`ViewBuilder::lanes`](crate::ViewBuilder::lanes).
    pub lanes: usize,
}

const CPU: i32 = 1;
const CUDA: i32 = 2;
const CUDA_HOST: i32 = 3;
const ROCM: i32 = 10;
const ROCM_HOST: i32 = 11;
const CUDA_MANAGED: i32 = 13;

/// By type code.
const FAMILIES: [&[DType]; 18] = {
    use DType::*;
    [
        &[I2, I4, I8, I16, I32, I64],
        &[U1, U2, U4, U8, U16, U32, U64],
        &[F16, F32, F64],
        &[],
        &[Bf16],
        &[C64, C128],
        &[Bool],
        &[F8E3M4],
        &[F8E4M3],
        &[F8E4M3B11Fnuz],
        &[F8E4M3Fn],
        &[F8E4M3Fnuz],
        &[F8E5M2],
        &[F8E5M2Fnuz],
        &[F8E8M0],
        &[F6E2M3],
        &[F6E3M2],
        &[F4E2M1],
    ]
};

impl DlTensor {
    /// Checks every field.
    ///
    /// # Safety
    ///
    /// Each list that is there must have an entry for every dimension.
    pub unsafe fn describe(&self) -> Result<DlArray> {
        let misuse = |message| Error::new(ErrorCode::Usage, message);
        let malformed = || {
            let message = "the DLPack tensor's shape, strides or offset are malformed";
            Error::new(ErrorCode::InvalidLayout, message)
        };
        let gpu = match (self.device_type, usize::try_from(self.device_id)) {
            (CPU | CUDA_HOST | ROCM_HOST, _) => None,
            (CUDA, Ok(ordinal)) => Some(DlGpu::Cuda(ordinal)),
            (ROCM, Ok(ordinal)) => Some(DlGpu::Rocm(ordinal)),
            (CUDA_MANAGED, _) => Some(DlGpu::Managed { address: self.data.addr() as u64 }),
            _ => {
                return Err(misuse(
                    "the tensor is on a kind of device that cannot be read; copy it to the CPU first",
                ));
            }
        };
        let (dtype, lanes) = (self.dtype()?, usize::from(self.lanes));

        let rank = usize::from(u8::try_from(self.ndim).map_err(|_| malformed())?);
        let is_reachable = self.data.addr().checked_add(self.byte_offset as usize).is_some();
        if !(is_reachable && self.shape.is_aligned() && self.strides.is_aligned()) {
            return Err(malformed());
        }
        let list = |start: *const i64| {
            // SAFETY: the caller's promise.
            (!start.is_null()).then(|| unsafe { std::slice::from_raw_parts(start, rank) })
        };
        let shape = list(self.shape).or((rank == 0).then_some(&[])).ok_or_else(malformed)?;
        let mut shape: Vec<usize> = shape
            .iter()
            .map(|&extent| extent.try_into().map_err(|_| malformed()))
            .collect::<Result<_>>()?;

        let row_major = |axis: usize| {
            shape[axis + 1..].iter().fold(1_isize, |stride, &n| stride.saturating_mul(n as isize))
        };
        let stride = |axis: usize| {
            let Some(given) = list(self.strides) else { return row_major(axis) };
            // CuPy divides a negative stride in bytes as if it had no sign.
            match (given[axis] as usize).checked_mul(dtype.size()) {
                Some(bytes) if gpu.is_some() => bytes as isize / dtype.size() as isize,
                _ => given[axis] as isize,
            }
        };
        let mut strides: Vec<isize> =
            (0..rank).map(|axis| stride(axis).saturating_mul(lanes as isize)).collect();
        match shape.last_mut() {
            Some(last) => *last = last.saturating_mul(lanes),
            None if lanes > 1 => (shape, strides) = (vec![lanes], vec![0]),
            None => {}
        }
        if self.data.is_null() && !shape.contains(&0) {
            return Err(misuse("the tensor has no data"));
        }
        let first = self.data.wrapping_add(self.byte_offset as usize);
        Ok(DlArray { first, gpu, dtype, shape, strides, lanes })
    }

    fn dtype(&self) -> Result<DType> {
        let Self { code, bits, lanes, .. } = *self;
        let family = FAMILIES.get(usize::from(code)).copied().unwrap_or_default();
        let dtype = family.iter().find(|dtype| dtype.bits() == usize::from(bits) && lanes > 0);
        dtype.copied().ok_or_else(|| {
            let message = format!("DLPack type code {code} with {bits} bits is not supported");
            Error::new(ErrorCode::UnsupportedDtype, message)
        })
    }
}
