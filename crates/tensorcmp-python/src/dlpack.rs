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
use tensorcmp::{ErrorCode, unstable::DlTensor};

use crate::strided::Strided;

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
    // SAFETY: the producer's lists last as long as the capsule.
    let array = unsafe { tensor.describe() }.map_err(|error| match error.code() {
        ErrorCode::InvalidLayout => PyValueError::new_err(error.to_string()),
        _ => PyTypeError::new_err(error.to_string()),
    })?;
    Ok(Strided {
        gpu: array.gpu,
        packed: flags & SUB_BYTE_PADDED == 0,
        lanes: array.lanes,
        in_bytes: false,
        ..Strided::new(array.first, array.dtype, array.shape, array.strides)
    })
}
