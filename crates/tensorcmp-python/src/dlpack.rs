//! Reading a DLPack capsule.
//!
//! The capsule is only borrowed. It keeps its name, so its own destructor frees the tensor, and
//! the tensor lives for as long as the capsule is held.
#![expect(unsafe_code)]

use pyo3::{
    exceptions::{PyTypeError, PyValueError},
    prelude::*,
    types::PyCapsule,
};
use tensorcmp::DType;

use crate::tensor::Strided;

#[repr(C)]
struct DlTensor {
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

/// The older, unversioned form starts with its tensor.
#[repr(C)]
struct Versioned {
    major: u32,
    minor: u32,
    manager: *const (),
    deleter: *const (),
    flags: u64,
    tensor: DlTensor,
}

const SUB_BYTE_PADDED: u64 = 1 << 2;

/// The CPU, and the pinned host memory of CUDA and of ROCm.
const HOST_DEVICES: [i32; 3] = [1, 3, 11];

/// A GPU's own memory, and managed memory.
const CUDA_DEVICES: [i32; 2] = [2, 13];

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

pub(crate) fn describe(capsule: &Bound<PyCapsule>) -> PyResult<Strided> {
    let (tensor, flags) = if capsule.is_valid_checked(Some(c"dltensor")) {
        // SAFETY: a capsule of this name points to a `DLManagedTensor`.
        (unsafe { capsule.pointer_checked(Some(c"dltensor"))?.cast::<DlTensor>().as_ref() }, 0)
    } else {
        let pointer = capsule.pointer_checked(Some(c"dltensor_versioned"))?;
        // SAFETY: every version of `DLManagedTensorVersioned` starts with its major number.
        let major = unsafe { pointer.cast::<u32>().read() };
        if major != 1 {
            return Err(PyTypeError::new_err(format!("DLPack version {major} is not supported")));
        }
        // SAFETY: and this is the layout of version 1.
        let managed = unsafe { pointer.cast::<Versioned>().as_ref() };
        (&managed.tensor, managed.flags)
    };
    let gpu = usize::try_from(tensor.device_id)
        .ok()
        .filter(|_| CUDA_DEVICES.contains(&tensor.device_type));
    if gpu.is_none() && !HOST_DEVICES.contains(&tensor.device_type) {
        return Err(PyTypeError::new_err(
            "the tensor is on a kind of device that cannot be read; copy it to the CPU first",
        ));
    }
    let DlTensor { code, bits, lanes, .. } = *tensor;
    let family = FAMILIES.get(usize::from(code)).copied().unwrap_or_default();
    let dtype = family.iter().copied().find(|dtype| dtype.bits() == usize::from(bits) && lanes > 0);
    let dtype = dtype.ok_or_else(|| {
        PyTypeError::new_err(format!("DLPack type code {code} with {bits} bits is not supported"))
    })?;

    let malformed = || PyValueError::new_err("the DLPack tensor's shape or strides are malformed");
    let rank = usize::try_from(tensor.ndim).map_err(|_| malformed())?;
    let list = |start: *const i64| {
        // SAFETY: each list that is there has an entry for every dimension.
        (!start.is_null()).then(|| unsafe { std::slice::from_raw_parts(start, rank) })
    };
    let shape = list(tensor.shape).or((rank == 0).then_some(&[])).ok_or_else(malformed)?;
    let mut shape: Vec<usize> = shape
        .iter()
        .map(|&extent| extent.try_into().map_err(|_| malformed()))
        .collect::<PyResult<_>>()?;

    let (lanes, packed) = (usize::from(lanes), flags & SUB_BYTE_PADDED == 0);
    let row_major = |axis: usize| {
        shape[axis + 1..].iter().fold(1_isize, |stride, &n| stride.saturating_mul(n as isize))
    };
    let stride = |axis: usize| {
        list(tensor.strides).map_or_else(|| row_major(axis), |given| given[axis] as isize)
    };
    let mut strides: Vec<isize> =
        (0..rank).map(|axis| stride(axis).saturating_mul(lanes as isize)).collect();
    // The lanes become part of the last axis.
    match shape.last_mut() {
        Some(last) => *last = last.saturating_mul(lanes),
        None if lanes > 1 => (shape, strides) = (vec![lanes], vec![0]),
        None => {}
    }
    let first = tensor.data.wrapping_add(tensor.byte_offset as usize);
    if tensor.data.is_null() && !shape.contains(&0) {
        return Err(PyTypeError::new_err("the tensor has no data"));
    }
    Ok(Strided {
        gpu,
        packed,
        lanes,
        in_bytes: false,
        ..Strided::new(first, dtype, shape, strides)
    })
}
