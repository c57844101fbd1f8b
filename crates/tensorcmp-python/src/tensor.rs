//! `Tensor`: someone else's array, kept alive and described.
#![expect(unsafe_code)]

use pyo3::{
    buffer::PyUntypedBuffer,
    exceptions::{PyTypeError, PyValueError},
    prelude::*,
    types::{PyCapsule, PyMemoryView, PyTuple},
};
use tensorcmp::{DType, TensorView};

use crate::{dlpack, errors::raise};

/// A view of raw bytes as a tensor. Make one with `Tensor.from_bytes`.
#[pyclass(frozen, module = "tensorcmp")]
pub(crate) struct Tensor {
    /// Its lifetime is really that of `_owner`, which `view` restores.
    view: TensorView<'static>,
    _owner: Owner,
}

#[expect(dead_code, reason = "held only to keep the memory alive")]
enum Owner {
    Buffer(PyUntypedBuffer),
    Capsule(Py<PyCapsule>),
}

/// An array as its owner describes it.
pub(crate) struct Strided {
    pub first: *const u8,
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub strides: Vec<isize>,
    /// Otherwise the strides count elements.
    pub in_bytes: bool,
    pub packed: bool,
    pub lanes: usize,
    pub big_endian: bool,
    pub negated: bool,
    pub conjugated: bool,
}

impl Strided {
    pub(crate) fn new(
        first: *const u8,
        dtype: DType,
        shape: Vec<usize>,
        strides: Vec<isize>,
    ) -> Self {
        Self {
            first,
            dtype,
            shape,
            strides,
            in_bytes: true,
            packed: false,
            lanes: 1,
            big_endian: false,
            negated: false,
            conjugated: false,
        }
    }
}

impl Tensor {
    /// `array` must be what `owner` says of its own memory.
    fn new(array: Strided, owner: Owner) -> PyResult<Self> {
        // SAFETY: the owner keeps the elements alive. As with every reader of Python's arrays,
        // we rely on the program not writing to one while it is compared.
        let builder =
            unsafe { TensorView::builder_from_raw_parts(array.first, array.dtype, &array.shape) };
        let builder = if array.in_bytes {
            builder.byte_strides(0, &array.strides)
        } else {
            builder.strides(0, &array.strides)
        };
        let builder = builder.packed(array.packed).lanes(array.lanes).big_endian(array.big_endian);
        let view =
            builder.negated(array.negated).conjugated(array.conjugated).build().map_err(raise)?;
        Ok(Self { view, _owner: owner })
    }

    pub(crate) fn view(&self) -> &TensorView<'_> {
        &self.view
    }
}

#[pymethods]
impl Tensor {
    /// Views `data`, any contiguous bytes-like object, as a tensor. Nothing is copied.
    ///
    /// The data is little-endian. With no `shape`, it has one dimension. Sub-byte elements have a
    /// byte each unless they are `packed`. `layout` is a oneDNN tag such as "nChw16c"; the shape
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
        let buffer = PyUntypedBuffer::get(PyMemoryView::from(data)?.as_any()).map_err(|error| {
            PyTypeError::new_err(format!("data is not a row of bytes: {error}"))
        })?;
        if !buffer.is_c_contiguous() {
            return Err(PyValueError::new_err("data must be contiguous"));
        }
        // The classes of NumPy and ml_dtypes have their name apart; other types print as theirs.
        let name = dtype.getattr("__name__").unwrap_or_else(|_| dtype.clone()).str()?;
        let dtype: DType = name.to_str()?.parse().map_err(raise)?;
        let bits = if packed { dtype.bits() } else { 8 * dtype.size() };
        let shape = match shape {
            None => vec![8 * buffer.len_bytes() / bits],
            Some(shape) => shape.extract().map_err(|error: PyErr| {
                match error.is_instance_of::<PyTypeError>(data.py()) {
                    true => error,
                    false => {
                        PyValueError::new_err(format!("shape {shape} is negative or overflows"))
                    }
                }
            })?,
        };
        let bytes = match buffer.len_bytes() {
            0 => &[],
            // SAFETY: a contiguous buffer has this many bytes, and `_owner` keeps them alive.
            len => unsafe { std::slice::from_raw_parts(buffer.buf_ptr().cast::<u8>(), len) },
        };
        let builder = TensorView::builder(bytes, dtype, &shape).packed(packed);
        let view = layout.map_or(builder, |tag| builder.layout(tag)).build().map_err(raise)?;
        Ok(Self { view, _owner: Owner::Buffer(buffer) })
    }

    /// From the buffer protocol, or `None` if that fails or gives no numbers that we know. `dtype`
    /// overrides a type of the same size. With `scalar`, a buffer of one element has no dimensions.
    #[staticmethod]
    #[pyo3(signature = (array, dtype = None, scalar = false))]
    fn _from_buffer(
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

    /// From a DLPack capsule, with the signs that torch keeps apart from its data.
    #[staticmethod]
    #[pyo3(signature = (capsule, negated = false, conjugated = false))]
    fn _from_dlpack(capsule: Bound<PyCapsule>, negated: bool, conjugated: bool) -> PyResult<Self> {
        Self::new(
            Strided { negated, conjugated, ..dlpack::describe(&capsule)? },
            Owner::Capsule(capsule.unbind()),
        )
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
        format!("Tensor({} {:?})", self.view.dtype(), self.view.shape())
    }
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
