//! `tensorcmp_tensor`, and the view that it describes.

use std::{
    ffi::{c_char, c_void},
    mem::offset_of,
    slice,
};

use tensorcmp::{
    AsTensor, DType, Error, ErrorCode, Result, TensorView,
    unstable::{BuilderExt, DlGpu, DlTensor},
};
use tensorcmp_cuda::{Stream, unstable::borrow_on};

use crate::foreign::{Growing, check_pointer, flag, misuse, optional_text, text};

pub const TENSORCMP_DEVICE_CPU: i32 = 0;
pub const TENSORCMP_DEVICE_CUDA: i32 = 1;
pub const TENSORCMP_DEVICE_ROCM: i32 = 2;

const MAX_RANK: i64 = 64;
const MAX_BYTES: usize = 1 << 56;

#[derive(Clone, Copy, Default, PartialEq)]
#[repr(C)]
pub struct Tensor {
    pub struct_size: usize,
    pub data: *const c_void,
    pub dtype: *const c_char,
    pub rank: i64,
    pub shape: *const i64,
    pub strides: *const i64,
    pub layout: *const c_char,
    pub bytes: usize,
    pub packed: i64,
    pub device_type: i32,
    pub device_id: i32,
    pub stream: *mut c_void,
    pub dlpack: *const c_void,
}

// SAFETY: it has only integers and raw pointers, with no gaps.
unsafe impl Growing for Tensor {
    const LEAST_SIZE: usize = offset_of!(Self, strides);
}

/// A tensor whose fields have been read and checked one by one.
pub(crate) struct Input<'a> {
    /// What messages call it.
    side: &'static str,
    first: *const u8,
    dtype: DType,
    shape: Vec<usize>,
    strides: Option<Vec<isize>>,
    layout: Option<&'a str>,
    bytes: Option<usize>,
    packed: bool,
    lanes: usize,
    pub stream: Option<Stream>,
}

impl Input<'_> {
    /// All that `tensor` points to must outlive the result.
    pub(crate) unsafe fn read(tensor: *const Tensor, side: &'static str) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe {
            let tensor = Tensor::read(tensor, side)?;
            let read = if tensor.dlpack.is_null() { Self::from_fields } else { Self::from_dlpack };
            read(tensor, side).map_err(|error| error.at(side))
        }
    }

    unsafe fn from_fields(tensor: Tensor, side: &'static str) -> Result<Self> {
        // SAFETY: the caller's promise.
        let (dtype, layout) =
            unsafe { (text(tensor.dtype, "dtype")?, optional_text(tensor.layout, "layout")?) };
        let rank = match tensor.rank {
            0 if tensor.bytes == 0 => Err(malformed("rank is 0; for a scalar, set bytes too")),
            rank @ 0..=MAX_RANK => Ok(rank as usize),
            rank => Err(malformed(format!("rank must be from 0 to {MAX_RANK}, but is {rank}"))),
        }?;
        let list = |start, name| match rank {
            0 => Ok(&[][..]),
            // SAFETY: each list has an entry for every dimension.
            _ => check_pointer(start, name).map(|()| unsafe { slice::from_raw_parts(start, rank) }),
        };
        let shape: &[i64] = list(tensor.shape, "shape")?;
        if shape.iter().any(|&extent| extent < 0) {
            return Err(malformed(format!("shape {shape:?} has a negative extent")));
        }
        let strides = (!tensor.strides.is_null()).then(|| list(tensor.strides, "strides"));
        let strides = strides.transpose()?;
        if strides.is_some() && layout.is_some() {
            return Err(misuse("give strides or a layout, not both"));
        }
        if tensor.bytes > MAX_BYTES {
            return Err(malformed(format!("bytes is {}, which no buffer has", tensor.bytes)));
        }
        if tensor.data.is_null() && !shape.contains(&0) {
            return Err(misuse("data is NULL"));
        }
        let names_pairs = dtype.ends_with("_x2");
        let (dtype, packed): (DType, _) = (dtype.parse()?, flag(tensor.packed, "packed")?);
        // Packed data that is read a byte at a time has all its upper elements passed over.
        if names_pairs && !packed {
            return Err(malformed("that type has two elements to a byte; set packed"));
        }
        if dtype.bits() < 8 && !packed && tensor.bytes == 0 && !shape.contains(&0) {
            return Err(malformed(format!(
                "{dtype} may be packed or not; set packed, or bytes if each element has its own"
            )));
        }
        Ok(Self {
            side,
            first: tensor.data.cast(),
            dtype,
            shape: shape.iter().map(|&extent| extent as usize).collect(),
            strides: strides.map(|strides| strides.iter().map(|&step| step as isize).collect()),
            layout,
            bytes: (tensor.bytes > 0).then_some(tensor.bytes),
            packed,
            lanes: 1,
            // SAFETY: the caller's promise.
            stream: unsafe { borrow(tensor.gpu()?, tensor.stream) }?,
        })
    }

    unsafe fn from_dlpack(tensor: Tensor, side: &'static str) -> Result<Self> {
        let Tensor { struct_size, stream, dlpack, .. } = tensor;
        if tensor != (Tensor { struct_size, stream, dlpack, ..Tensor::default() }) {
            return Err(misuse("with dlpack, set no other field but struct_size and stream"));
        }
        let dlpack = dlpack.cast::<DlTensor>();
        check_pointer(dlpack, "dlpack")?;
        // SAFETY: the caller's promise.
        let array = unsafe { (*dlpack).describe() }?;
        Ok(Self {
            side,
            first: array.first,
            dtype: array.dtype,
            shape: array.shape,
            strides: Some(array.strides),
            layout: None,
            bytes: None,
            packed: true,
            lanes: array.lanes,
            // SAFETY: the caller's promise.
            stream: unsafe { borrow(array.gpu, stream) }?,
        })
    }
}

impl Tensor {
    fn gpu(&self) -> Result<Option<DlGpu>> {
        match (self.device_type, self.device_id) {
            (TENSORCMP_DEVICE_CPU, 0) if self.stream.is_null() => Ok(None),
            // Otherwise a forgotten device_type would have the CPU read a GPU's address.
            (TENSORCMP_DEVICE_CPU, _) => Err(misuse(
                "a device_id or a stream needs the device_type TENSORCMP_DEVICE_CUDA or TENSORCMP_DEVICE_ROCM",
            )),
            (TENSORCMP_DEVICE_CUDA, ordinal @ 0..) => Ok(Some(DlGpu::Cuda(ordinal as usize))),
            (TENSORCMP_DEVICE_ROCM, ordinal @ 0..) => Ok(Some(DlGpu::Rocm(ordinal as usize))),
            (TENSORCMP_DEVICE_CUDA | TENSORCMP_DEVICE_ROCM, ordinal) => {
                Err(misuse(format!("device_id is {ordinal}")))
            }
            (unknown, _) => Err(misuse(format!("device_type {unknown} is unknown"))),
        }
    }
}

impl AsTensor for Input<'_> {
    fn as_tensor(&self) -> Result<TensorView<'_>> {
        let Self { first, dtype, ref shape, .. } = *self;
        // SAFETY: whoever read this input vouched for its elements.
        let builder = unsafe {
            match &self.stream {
                Some(stream) => stream.tensor(first.addr() as u64, dtype, shape),
                None => TensorView::builder_from_raw_parts(first, dtype, shape),
            }
        };
        let builder = builder.packed(self.packed).lanes(self.lanes);
        let builder = self.bytes.map_or(builder, |len| builder.within(len));
        let builder = self.strides.as_ref().map_or(builder, |strides| builder.strides(0, strides));
        let builder = self.layout.map_or(builder, |tag| builder.layout(tag));
        builder.build().map_err(|error| error.at(self.side))
    }
}

unsafe fn borrow(gpu: Option<DlGpu>, stream: *mut c_void) -> Result<Option<Stream>> {
    // SAFETY: the caller's promise.
    gpu.map(|gpu| unsafe { borrow_on(gpu, stream) }).transpose()
}

fn malformed(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::InvalidLayout, message)
}
