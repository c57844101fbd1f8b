//! `Tensor`: someone else's array, kept alive and described.
#![expect(unsafe_code)]

use std::{ops::Range, ptr, sync::Arc};

use pyo3::{
    buffer::PyUntypedBuffer,
    exceptions::{PyTypeError, PyValueError},
    prelude::*,
    types::{PyCapsule, PyMemoryView, PyTuple},
};
use tensorcmp::{
    DType, TensorView, ViewBuilder,
    unstable::{BuilderExt, ViewExt},
};
use tensorcmp_cuda::{Stream, unstable::borrow_on};

use crate::{
    dlpack,
    errors::{contained, raise},
    strided::Strided,
};

/// A view of raw bytes as a tensor. Make one with `Tensor.from_bytes` or `Tensor.quantized`.
#[pyclass(frozen, module = "tensorcmp")]
pub(crate) struct Tensor {
    /// Its lifetime is really that of `_owner`, which `view` restores.
    view: TensorView<'static>,
    _owner: Owner,
    place: Place,
    /// The function that made it and its arguments, if its data is on a GPU. Each comparison must
    /// export that data anew, to come after whatever has written it since.
    #[pyo3(get)]
    _made_from: Option<Py<PyTuple>>,
}

#[derive(Clone)]
enum Place {
    Host,
    /// The view refers to the stream. `bytes` are the addresses, if they are one row-major run.
    Gpu {
        stream: Arc<Stream>,
        bytes: Option<Range<usize>>,
    },
    OtherDevice,
}

#[expect(dead_code, reason = "held only to keep the memory alive")]
enum Owner {
    Buffer(PyUntypedBuffer),
    Capsule(Py<PyCapsule>),
    Tensor(Py<Tensor>),
    Parts(Vec<Py<Tensor>>),
    /// The view holds its own source.
    View,
}

/// `None` is a value that a caller may give, and so cannot stand for the default.
enum Block {
    Usual,
    Given(Py<PyAny>),
}

impl Block {
    fn given(value: &Bound<PyAny>) -> PyResult<Self> {
        Ok(Self::Given(value.clone().unbind()))
    }
}

/// Contiguous bytes, in host memory or on the GPU of `stream`.
struct Bytes {
    first: *const u8,
    len: usize,
    stream: Option<Arc<Stream>>,
    owner: Owner,
}

impl Bytes {
    fn of(data: &Bound<PyAny>) -> PyResult<Self> {
        let scattered = || PyValueError::new_err("data must be contiguous");
        let memory = PyMemoryView::from(data);
        if memory.is_err() && data.hasattr("__dlpack__")? {
            let arrays = data.py().import("tensorcmp._arrays")?;
            let tensor = arrays.call_method1("as_tensor", (data,))?.cast_into::<Tensor>()?;
            if let Place::Gpu { stream, bytes } = &tensor.get().place {
                let (bytes, stream) =
                    (bytes.clone().ok_or_else(scattered)?, Some(Arc::clone(stream)));
                let (first, owner) =
                    (ptr::without_provenance(bytes.start), Owner::Tensor(tensor.unbind()));
                return Ok(Self { first, len: bytes.len(), stream, owner });
            }
        }
        let buffer = PyUntypedBuffer::get(memory?.as_any()).map_err(|error| {
            PyTypeError::new_err(format!("data is not a row of bytes: {error}"))
        })?;
        if !buffer.is_c_contiguous() {
            return Err(scattered());
        }
        let (first, len) = (buffer.buf_ptr().cast(), buffer.len_bytes());
        Ok(Self { first, len, stream: None, owner: Owner::Buffer(buffer) })
    }
}

/// # Safety
///
/// The elements, and the stream, must outlive the view. As with every reader of Python's arrays,
/// we rely on the program not writing to one while it is compared.
unsafe fn builder<'s>(
    first: *const u8,
    stream: Option<&Arc<Stream>>,
    dtype: DType,
    shape: &'s [usize],
) -> ViewBuilder<'static, 's> {
    // SAFETY: the caller's promise.
    unsafe {
        match stream.map(Arc::as_ptr) {
            Some(stream) => (*stream).tensor(first.addr() as u64, dtype, shape),
            None => TensorView::builder_from_raw_parts(first, dtype, shape),
        }
    }
}

impl Tensor {
    /// `array` must be what `owner` says of its own memory.
    fn new(array: Strided, owner: Owner) -> PyResult<Self> {
        // SAFETY: the frameworks' streams are in the primary context, and outlive a call.
        let borrow =
            |gpu| unsafe { borrow_on(gpu, ptr::with_exposed_provenance_mut(array.stream)) };
        let stream = array.gpu.map(borrow).transpose().map_err(raise)?.map(Arc::new);
        // SAFETY: the owner keeps the elements alive.
        let builder = unsafe { builder(array.first, stream.as_ref(), array.dtype, &array.shape) };
        let builder = if array.in_bytes {
            builder.byte_strides(0, &array.strides)
        } else {
            builder.strides(0, &array.strides)
        };
        let builder = builder.packed(array.packed).lanes(array.lanes).big_endian(array.big_endian);
        let view =
            builder.negated(array.negated).conjugated(array.conjugated).build().map_err(raise)?;
        let place = stream.map_or(Place::Host, |stream| Place::Gpu { stream, bytes: array.run() });
        Ok(Self { view, _owner: owner, place, _made_from: None })
    }

    /// Whether reading it may have to wait for a device.
    pub(crate) fn is_on_device(&self) -> bool {
        !matches!(self.place, Place::Host)
    }

    /// For a remote source.
    pub(crate) fn of_source(view: TensorView<'static>) -> Self {
        Self { view, _owner: Owner::View, place: Place::OtherDevice, _made_from: None }
    }

    pub(crate) fn view(&self) -> &TensorView<'_> {
        &self.view
    }
}

#[pymethods]
impl Tensor {
    /// Views `data`, any contiguous bytes-like object or GPU array, as a tensor. Nothing is copied.
    ///
    /// The data is little-endian. With no `shape`, it has one dimension. Sub-byte elements have a
    /// byte each, and need a shape, unless they are `packed`. `layout` is a oneDNN tag such as "nChw16c"; the shape
    /// stays the logical one.
    #[staticmethod]
    #[pyo3(signature = (data, dtype, shape = None, packed = false, layout = None))]
    fn from_bytes(
        data: &Bound<PyAny>,
        dtype: &Bound<PyAny>,
        shape: Option<Bound<PyAny>>,
        packed: bool,
        layout: Option<&str>,
    ) -> PyResult<Self> {
        let bytes = Bytes::of(data)?;
        let name = dtype_name(dtype)?;
        let dtype: DType = name.parse().map_err(raise)?;
        // Packed data that is read a byte at a time has all its upper elements passed over.
        if !packed && dtype.bits() < 8 && (shape.is_none() || name.ends_with("_x2")) {
            return Err(PyValueError::new_err(format!(
                "for {name}, give packed=True; or, if each element has its own byte, {dtype} and a shape"
            )));
        }
        let bits = if packed { dtype.bits() } else { 8 * dtype.size() };
        let shape = match shape {
            None => vec![8 * bytes.len / bits],
            Some(shape) => shape.extract().map_err(|error: PyErr| {
                match error.is_instance_of::<PyTypeError>(data.py()) {
                    true => error,
                    false => {
                        PyValueError::new_err(format!("shape {shape} is negative or overflows"))
                    }
                }
            })?,
        };
        // SAFETY: the owner keeps this many bytes alive.
        let builder = unsafe { builder(bytes.first, bytes.stream.as_ref(), dtype, &shape) };
        let builder = builder.within(bytes.len).packed(packed);
        let view = layout.map_or(builder, |tag| builder.layout(tag)).build().map_err(raise)?;
        let arguments = || {
            let function = data.py().get_type::<Self>().getattr("from_bytes")?;
            (function, data, dtype.name(), &shape, packed, layout).into_pyobject(data.py())
        };
        let _made_from = bytes.stream.as_ref().map(|_| arguments()).transpose()?.map(Bound::unbind);
        let place = bytes.stream.map_or(Place::Host, |stream| Place::Gpu { stream, bytes: None });
        Ok(Self { view, _owner: bytes.owner, place, _made_from })
    }

    /// Views the values that codes and scales stand for: `(code - zero_point) * scale * global_scale`.
    /// Nothing is copied, and the default criterion for such a tensor is `quantized`.
    ///
    /// `block` is the shape of the elements that share a scale, along the last axes. An extent of -1
    /// is a whole axis, and blocks at the edges may be partial. With `None`, it follows from the shape
    /// of the scales. A scalar is one scale for all. `swizzled` scales are in the 128x4 order.
    #[staticmethod]
    #[pyo3(
        signature = (codes, scales, block = Block::Usual, zero_points = None, global_scale = None, swizzled = false),
        text_signature = "(codes, scales, block=(1, 32), zero_points=None, global_scale=None, swizzled=False)"
    )]
    fn quantized<'py>(
        codes: &Bound<'py, PyAny>,
        scales: &Bound<'py, PyAny>,
        #[pyo3(from_py_with = Block::given)] block: Block,
        zero_points: Option<&Bound<'py, PyAny>>,
        global_scale: Option<&Bound<'py, PyAny>>,
        swizzled: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        let block = match block {
            Block::Usual => (1, 32).into_pyobject(codes.py())?.into_any().unbind(),
            Block::Given(block) => block,
        };
        let arguments = (codes, scales, block, zero_points, global_scale, swizzled);
        codes.py().import("tensorcmp._quantized")?.call_method1("quantized", arguments)
    }

    /// From codes, scales and zero points. `made_from` is kept only if one of them is on a GPU.
    #[staticmethod]
    fn _from_codes(
        parts: (Py<Self>, Py<Self>, Option<Py<Self>>),
        block: Option<Vec<usize>>,
        global_scale: f64,
        swizzled: bool,
        made_from: Option<Py<PyTuple>>,
    ) -> PyResult<Self> {
        let (codes, scales, zeros) = parts;
        let view = |part: &Py<Self>| part.get().view.clone();
        let mut builder = TensorView::quantized(view(&codes), view(&scales));
        builder = zeros.iter().fold(builder, |builder, zeros| builder.zero_points(view(zeros)));
        builder = block.iter().fold(builder, |builder, block| builder.block(block));
        let view = contained(|| builder.global_scale(global_scale).swizzled(swizzled).build())?;
        let parts = Vec::from_iter([codes, scales].into_iter().chain(zeros));
        let is_on_device = parts.iter().any(|part| part.get().is_on_device());
        let place = if is_on_device { Place::OtherDevice } else { Place::Host };
        let _made_from = made_from.filter(|_| is_on_device);
        Ok(Self { view, _owner: Owner::Parts(parts), place, _made_from })
    }

    /// The bytes of a quantised tensor's values, or of their steps.
    fn _decoded(&self, py: Python, steps: bool) -> PyResult<Vec<u8>> {
        let view = self.view.steps().filter(|_| steps).unwrap_or_else(|| self.view.clone());
        let all = || Ok(view.chunks().collect::<tensorcmp::Result<Vec<_>>>()?.concat());
        py.detach(|| contained(all))
    }

    #[getter]
    fn _format(&self) -> &str {
        self.view.format().unwrap_or(self.view.dtype().name())
    }

    /// From the buffer protocol, or `None` if that fails or gives no numbers that we know. `dtype`
    /// overrides a type of the same size. With `scalar`, a buffer of one element has no dimensions.
    #[staticmethod]
    #[pyo3(name = "_from_buffer", signature = (array, dtype = None, scalar = false))]
    pub(crate) fn of_buffer(
        array: &Bound<PyAny>,
        dtype: Option<&str>,
        scalar: bool,
    ) -> PyResult<Option<Self>> {
        let Ok(buffer) = PyUntypedBuffer::get(array) else { return Ok(None) };
        let format = buffer.format().to_bytes();
        let dtype = match dtype {
            Some(name) => {
                name.parse().ok().filter(|dtype: &DType| dtype.size() == buffer.item_size())
            }
            None => dtype_of(format, buffer.item_size()),
        };
        let Some(dtype) = dtype.filter(|_| buffer.suboffsets().is_none()) else { return Ok(None) };
        let rank = if scalar && buffer.item_count() == 1 { 0 } else { buffer.dimensions() };
        let array = Strided {
            big_endian: matches!(format, [b'>' | b'!', ..]),
            ..Strided::new(
                buffer.buf_ptr().cast(),
                dtype,
                buffer.shape()[..rank].into(),
                buffer.strides()[..rank].into(),
            )
        };
        Self::new(array, Owner::Buffer(buffer)).map(Some)
    }

    /// Says that this c64 was made from complex32.
    fn _widened_from_halves(this: Bound<Self>) -> Self {
        let Self { view, place, .. } = this.get();
        let (view, place) = (view.clone().widened_from_halves(), place.clone());
        Self { view, _owner: Owner::Tensor(this.unbind()), place, _made_from: None }
    }

    /// From a DLPack capsule, with the signs that torch keeps apart from its data.
    /// `stream` is the GPU's stream that was agreed with the producer.
    #[staticmethod]
    #[pyo3(signature = (capsule, negated = false, conjugated = false, stream = 0))]
    fn _from_dlpack(
        capsule: Bound<PyCapsule>,
        negated: bool,
        conjugated: bool,
        stream: usize,
    ) -> PyResult<Self> {
        Self::new(
            Strided { negated, conjugated, stream, ..dlpack::describe(&capsule)? },
            Owner::Capsule(capsule.unbind()),
        )
    }

    /// Paddle's form, which Python needs only to check it on a card. `answer` is one byte there.
    fn _enqueue_allclose(&self, expected: &Self, criterion: &str, answer: &Self) -> PyResult<()> {
        let (Place::Gpu { stream, .. }, Place::Gpu { bytes: Some(byte), .. }) =
            (&self.place, &answer.place)
        else {
            return Err(PyValueError::new_err("actual and the answer must be on a GPU"));
        };
        // SAFETY: the frameworks free memory in the order of the stream that this runs on.
        unsafe {
            stream.enqueue_allclose(self.view(), expected.view(), criterion, byte.start as u64)
        }
        .map_err(raise)
    }

    /// The name of the element type, such as "bf16".
    #[getter]
    fn dtype(&self) -> &'static str {
        self.view.dtype().name()
    }

    /// The logical shape.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.view.shape())
    }

    fn __repr__(&self) -> String {
        format!("Tensor({} {:?})", self._format(), self.view.shape())
    }
}

/// The classes of NumPy and ml_dtypes have their name apart; other types print as theirs.
pub(crate) fn dtype_name(dtype: &Bound<PyAny>) -> PyResult<String> {
    dtype.getattr("__name__").unwrap_or_else(|_| dtype.clone()).str()?.extract()
}

/// From a format of the `struct` module. Its letters' sizes vary, so the item size decides.
fn dtype_of(format: &[u8], size: usize) -> Option<DType> {
    use DType::*;
    let letters =
        if let [b'@' | b'=' | b'<' | b'>' | b'!', rest @ ..] = format { rest } else { format };
    let family: &[DType] = match letters {
        [b'e' | b'f' | b'd'] => &[F32, F64, F16],
        [b'Z', b'f' | b'd'] => &[C64, C128],
        [b'b' | b'h' | b'i' | b'l' | b'q' | b'n'] => &[I8, I16, I32, I64],
        [b'B' | b'H' | b'I' | b'L' | b'Q' | b'N'] => &[U8, U16, U32, U64],
        [b'?'] => &[Bool],
        _ => &[],
    };
    family.iter().copied().find(|dtype| dtype.size() == size)
}
