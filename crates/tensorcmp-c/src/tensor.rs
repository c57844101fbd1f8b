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
    pub scales: *const Tensor,
    pub block: *const i64,
    pub zero_points: *const Tensor,
    pub global_scale: f64,
    pub swizzled: i64,
}

// SAFETY: it has only numbers and raw pointers, with no gaps.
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
    /// Set if the elements are codes.
    scaling: Option<Box<Scaling<'a>>>,
}

struct Scaling<'a> {
    scales: Input<'a>,
    zero_points: Option<Input<'a>>,
    block: Option<Vec<usize>>,
    global_scale: f64,
    swizzled: bool,
}

impl Input<'_> {
    /// All that `tensor` points to must outlive the result.
    pub(crate) unsafe fn read(tensor: *const Tensor, side: &'static str) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe {
            let tensor = Tensor::read(tensor, side)?;
            let codes = Self::read_plain(tensor.without_scaling(), side)?;
            let scaling =
                Self::scaling(tensor, codes.shape.len()).map_err(|error| error.at(side))?;
            Ok(Self { scaling, ..codes })
        }
    }

    unsafe fn read_plain(tensor: Tensor, side: &'static str) -> Result<Self> {
        let read = if tensor.dlpack.is_null() { Self::from_fields } else { Self::from_dlpack };
        // SAFETY: the caller's promise.
        unsafe { read(tensor, side) }.map_err(|error| error.at(side))
    }

    unsafe fn scaling<'a>(tensor: Tensor, rank: usize) -> Result<Option<Box<Scaling<'a>>>> {
        if !tensor.has_scaling() {
            return Ok(None);
        }
        // SAFETY: the caller's promise.
        let part = |pointer, name| unsafe {
            match Tensor::read(pointer, name)? {
                own if own.has_scaling() => {
                    Err(misuse(format!("{name} cannot be quantised in turn")))
                }
                own => Input::read_plain(own, name),
            }
        };
        let block = (!tensor.block.is_null()).then(|| {
            check_pointer(tensor.block, "block")?;
            // SAFETY: it has an entry for every dimension.
            let block = unsafe { slice::from_raw_parts(tensor.block, rank) };
            let sizes = block.iter().map(|&size| usize::try_from(size).ok());
            Option::from_iter(sizes)
                .ok_or_else(|| malformed(format!("block {block:?} is negative")))
        });
        let zero_points =
            (!tensor.zero_points.is_null()).then(|| part(tensor.zero_points, "zero_points"));
        Ok(Some(Box::new(Scaling {
            scales: part(tensor.scales, "scales")?,
            zero_points: zero_points.transpose()?,
            block: block.transpose()?,
            global_scale: if tensor.global_scale == 0.0 { 1.0 } else { tensor.global_scale },
            swizzled: flag(tensor.swizzled, "swizzled")?,
        })))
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
            scaling: None,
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
            scaling: None,
        })
    }
}

impl Tensor {
    fn without_scaling(self) -> Self {
        let Self { scales, block, zero_points, global_scale, swizzled, .. } = Self::default();
        Self { scales, block, zero_points, global_scale, swizzled, ..self }
    }

    fn has_scaling(self) -> bool {
        self != self.without_scaling()
    }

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
        let scaled = |codes| match &self.scaling {
            Some(scaling) => scaling.apply(codes),
            None => Ok(codes),
        };
        builder.build().and_then(scaled).map_err(|error| error.at(self.side))
    }
}

impl Scaling<'_> {
    fn apply<'a>(&'a self, codes: TensorView<'a>) -> Result<TensorView<'a>> {
        let mut builder = TensorView::quantized(codes, self.scales.as_tensor()?);
        if let Some(zero_points) = &self.zero_points {
            builder = builder.zero_points(zero_points.as_tensor()?);
        }
        if let Some(block) = &self.block {
            builder = builder.block(block);
        }
        builder.global_scale(self.global_scale).swizzled(self.swizzled).build()
    }
}

unsafe fn borrow(gpu: Option<DlGpu>, stream: *mut c_void) -> Result<Option<Stream>> {
    // SAFETY: the caller's promise.
    gpu.map(|gpu| unsafe { borrow_on(gpu, stream) }).transpose()
}

fn malformed(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::InvalidLayout, message)
}
