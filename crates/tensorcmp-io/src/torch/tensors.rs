//! The calls with which PyTorch would rebuild a tensor, read as descriptions of views.

use tensorcmp::{DType, Error, Result, TensorView};

use super::{
    Storages,
    pickle::{Id, Object, Pickle},
};
use crate::{
    error::{invalid, unsupported},
    limits,
    mapping::Mapping,
    spill::Spill,
    stored::{Backing, Stored, Strided, element_count},
};

const STORAGE_TYPES: [(&str, DType); 18] = [
    ("DoubleStorage", DType::F64),
    ("FloatStorage", DType::F32),
    ("HalfStorage", DType::F16),
    ("BFloat16Storage", DType::Bf16),
    ("ComplexDoubleStorage", DType::C128),
    ("ComplexFloatStorage", DType::C64),
    ("LongStorage", DType::I64),
    ("IntStorage", DType::I32),
    ("ShortStorage", DType::I16),
    ("CharStorage", DType::I8),
    ("ByteStorage", DType::U8),
    ("BoolStorage", DType::Bool),
    ("UntypedStorage", DType::U8),
    ("QInt8Storage", DType::I8),
    ("QUInt8Storage", DType::U8),
    ("QInt32Storage", DType::I32),
    ("QUInt4x2Storage", DType::U4),
    ("QUInt2x4Storage", DType::U2),
];

/// Tensors that have no plain values, by the function that rebuilds them.
const REFUSED: [(&str, &str); 4] = [
    ("_rebuild_sparse_tensor", "it is sparse; save it with .to_dense()"),
    ("_rebuild_nested_tensor", "it is a nested tensor; save it with .unbind()"),
    ("_rebuild_meta_tensor_no_storage", "it is on the meta device, and has no values"),
    ("_rebuild_wrapper_subclass", "it is a subclass that wraps its values; save them unwrapped"),
];

/// The pickle's reference to a storage.
pub(super) struct Storage<'a> {
    pub key: &'a str,
    /// Of an element, in bytes.
    pub size: usize,
    dtype: DType,
    /// In elements.
    count: usize,
    /// Very old files could refer to part of a storage: its first element and its count.
    part: Option<(usize, usize)>,
}

impl<'a> Storage<'a> {
    pub(super) fn parse(pickle: &Pickle<'a>, reference: Id) -> Option<Self> {
        let &[tag, class, key, _device, count, ref part @ ..] = pickle.items(reference)? else {
            return None;
        };
        let (_, class) = pickle.global(class).filter(|_| pickle.text(tag) == Some("storage"))?;
        let &(_, dtype) = STORAGE_TYPES.iter().find(|(name, _)| *name == class)?;
        let part = match part.first().and_then(|&part| pickle.items(part)) {
            Some(&[_, first, count]) => Some((pickle.count(first)?, pickle.count(count)?)),
            _ => None,
        };
        let (key, count) = (pickle.text(key)?, pickle.count(count)?);
        Some(Self { key, size: dtype.size(), dtype, count, part })
    }
}

pub(super) struct Rebuilder<'a, 's> {
    pub pickle: &'a Pickle<'a>,
    pub pickle_file: &'a Mapping,
    pub file: &'a Mapping,
    pub storages: &'a mut Storages<'s>,
    pub spill: &'a mut Spill,
    /// What is before this in the spill came from other files.
    pub spill_start: usize,
    pub big_endian: bool,
}

pub(super) fn malformed() -> Error {
    invalid("the pickle does not describe it as PyTorch would")
}

impl<'a> Rebuilder<'a, '_> {
    /// `None` if the object is not a tensor of any kind.
    pub(super) fn tensor(&mut self, id: Id) -> Option<Result<Stored>> {
        self.unwrapped(id, 0)
    }

    /// A pickle can name one array any number of times, and each is decoded anew.
    pub(super) fn check_spill(&self) -> Result<()> {
        let decoded = self.spill.len() - self.spill_start;
        limits::check(decoded, self.file.len() * 1024, "bytes once decoded, or more").map(drop)
    }

    /// The dictionary of what was set on a tensor, which may hold further ones.
    pub(super) fn attributes(&self, tensor: Id) -> Option<Id> {
        let Object::Call { function, arguments, .. } = *self.pickle.get(tensor) else {
            return None;
        };
        let (_, function) = self.pickle.global(function)?;
        let has_state =
            function.starts_with("_rebuild_from_type") || function.ends_with("_with_state");
        self.pickle.items(arguments)?.get(3).copied().filter(|_| has_state)
    }

    fn unwrapped(&mut self, id: Id, depth: usize) -> Option<Result<Stored>> {
        match *self.pickle.get(id) {
            Object::Persistent(_) => Some(self.storage(id)),
            Object::Call { function, arguments, ref filling } => {
                let state = filling.as_ref().and_then(|filling| filling.state);
                self.array(function, arguments, state)
                    .or_else(|| self.call(function, arguments, depth))
            }
            _ => None,
        }
    }

    fn call(&mut self, function: Id, arguments: Id, depth: usize) -> Option<Result<Stored>> {
        const MAX_WRAPPERS: usize = 8;
        let (module, function) = self.pickle.global(function)?;
        if !matches!(module, "torch._utils" | "torch._tensor" | "torch.tensor") {
            return None;
        }
        let inner = match (function, self.pickle.items(arguments)?) {
            _ if depth > MAX_WRAPPERS => None,
            ("_rebuild_tensor" | "_rebuild_tensor_v2", all) => {
                Some(self.view(all, None, all.get(6)))
            }
            ("_rebuild_tensor_v3", all @ &[_, _, _, _, _, _, dtype, ..]) => {
                Some(self.dtype(dtype).and_then(|dtype| self.view(all, Some(dtype), all.get(7))))
            }
            ("_rebuild_qtensor", all @ &[_, _, _, _, scheme, ..]) => {
                Some(self.view(all, None, None).and_then(|codes| self.dequantise(codes, scheme)))
            }
            ("_rebuild_from_type" | "_rebuild_from_type_v2", &[function, _, arguments, _]) => {
                self.call(function, arguments, depth + 1)
            }
            (
                "_rebuild_parameter"
                | "_rebuild_parameter_with_state"
                | "_rebuild_device_tensor_from_cpu_tensor"
                | "_rebuild_device_tensor_from_numpy",
                &[data, ..],
            ) => self.unwrapped(data, depth + 1),
            _ => Some(Err(unsupported(REFUSED.iter().find(|(name, _)| *name == function)?.1))),
        };
        Some(inner.unwrap_or_else(|| Err(malformed())))
    }

    fn dtype(&self, id: Id) -> Result<DType> {
        let Some(("torch", name)) = self.pickle.global(id) else { return Err(malformed()) };
        // torch's integers of under 8 bits are placeholders, with no defined packing.
        let is_defined = |dtype: &DType| dtype.bits() >= 8 || *dtype == DType::F4E2M1;
        let dtype = name.parse().ok().filter(is_defined);
        dtype.ok_or_else(|| unsupported(format!("its type torch.{name} cannot be compared")))
    }

    /// A whole storage, as a tensor of one dimension.
    fn storage(&mut self, id: Id) -> Result<Stored> {
        let Object::Persistent(reference) = *self.pickle.get(id) else { return Err(malformed()) };
        let Storage { key, size, dtype, count, part } =
            Storage::parse(self.pickle, reference).ok_or_else(malformed)?;
        let (backing, bytes) = (self.storages)(key, self.spill)?;
        let (first, len) = part.unwrap_or((0, count));
        if count.checked_mul(size) != Some(bytes.len()) || first.saturating_add(len) > count {
            return Err(invalid(format!(
                "its storage {key:?} should hold {count} of {dtype}, but has {} bytes",
                bytes.len()
            )));
        }
        let bytes = bytes.start + first * size..bytes.start + (first + len) * size;
        Ok(Stored { big_endian: self.big_endian, ..Stored::new(dtype, vec![len], backing, bytes) })
    }

    pub(super) fn counts(&self, id: Id) -> Result<Vec<usize>> {
        let pickle = self.pickle;
        // A `torch.Size` is a call with the tuple as its argument.
        let id = match *pickle.get(id) {
            Object::Call { arguments, .. } => {
                pickle.items(arguments).and_then(<[Id]>::first).copied()
            }
            _ => Some(id),
        };
        let items = id.and_then(|id| pickle.items(id)).ok_or_else(malformed)?;
        limits::check(items.len(), limits::RANK, "dimensions")?;
        let mut counts = Vec::with_capacity(items.len());
        for &item in items {
            counts.push(pickle.count(item).ok_or_else(malformed)?);
        }
        Ok(counts)
    }

    fn view(
        &mut self,
        arguments: &[Id],
        dtype: Option<DType>,
        flags: Option<&Id>,
    ) -> Result<Stored> {
        let &[storage, first, shape, strides, ..] = arguments else { return Err(malformed()) };
        let storage = self.storage(storage)?;
        let dtype = dtype.unwrap_or(storage.dtype);
        // One of torch's 4-bit elements is two of ours, side by side in the last dimension.
        let lanes = if dtype == DType::F4E2M1 { 2 } else { 1 };
        let in_lanes = |count: usize| count.saturating_mul(lanes).min(isize::MAX as usize);
        let (mut shape, strides) = (self.counts(shape)?, self.counts(strides)?);
        let mut strides: Vec<_> = strides.into_iter().map(|n| in_lanes(n) as isize).collect();
        match shape.last_mut() {
            Some(last) => *last = in_lanes(*last),
            None if lanes > 1 => (shape, strides) = (vec![lanes], vec![0]),
            None => {}
        }
        let first = in_lanes(self.pickle.count(first).ok_or_else(malformed)?);
        let [negated, conjugated] = ["neg", "conj"].map(|name| self.flag(flags, name));
        let view = Strided { first, strides, lanes, negated, conjugated };
        Ok(Stored { dtype, shape, ..storage }.strided(view))
    }

    fn flag(&self, flags: Option<&Id>, name: &str) -> bool {
        let pickle = self.pickle;
        let Some(Object::Dict(flags)) = flags.map(|&id| pickle.get(id)) else { return false };
        flags.pairs.iter().take(8).any(|&[key, value]| {
            pickle.text(key) == Some(name) && matches!(pickle.get(value), Object::Bool(true))
        })
    }

    /// The values that a quantised tensor stands for, as `Tensor.dequantize` gives them.
    fn dequantise(&mut self, codes: Stored, scheme: Id) -> Result<Stored> {
        let pickle = self.pickle;
        let number = |id| pickle.real(id).ok_or_else(malformed);
        let view = self.readable(&codes)?;
        limits::check(view.len() / 8, codes.bytes.len(), "bytes of repeated elements")?;
        self.check_spill()?;
        let (scales, zeros, run) = match pickle.items(scheme) {
            // torch rounds a lone scale to f32, but not those of channels.
            Some(&[_, scale, zero]) => {
                (vec![(number(scale)? as f32).into()], vec![number(zero)?], 1)
            }
            Some(&[_, scales, zeros, axis]) => {
                let axis = pickle.count(axis).filter(|&axis| axis < codes.shape.len());
                let [len, inner @ ..] = &codes.shape[axis.ok_or_else(malformed)?..] else {
                    return Err(malformed());
                };
                let (scales, zeros) = (self.channels(scales, *len)?, self.channels(zeros, *len)?);
                // A tensor with no elements may declare any number of channels.
                let used = |channels: TensorView| -> Result<Vec<_>> {
                    let value = |k| Ok(channels.get(&[k]).ok_or_else(malformed)?.real());
                    (0..view.len().min(*len)).map(value).collect()
                };
                (used(scales)?, used(zeros)?, element_count(inner)?)
            }
            _ => return Err(malformed()),
        };
        let (size, is_signed) = (codes.dtype.size(), matches!(codes.dtype, DType::I8 | DType::I32));
        let bytes = self.spill.add(|spill| {
            let mut channels = (0..).map(|index| index / run % scales.len());
            view.chunks().try_for_each(|chunk| {
                chunk?.chunks(size).zip(&mut channels).try_for_each(|(code, channel)| {
                    let code = match *code {
                        [code] if is_signed => (code as i8).into(),
                        [code] => code.into(),
                        _ => i32::from_le_bytes(code.try_into().map_err(|_| malformed())?),
                    };
                    let steps = f64::from(code as f32) - zeros[channel];
                    spill.push(&((steps * scales[channel]) as f32).to_le_bytes())
                })
            })
        })?;
        Ok(Stored::new(DType::F32, codes.shape, Backing::Spill, bytes))
    }

    fn readable(&self, stored: &Stored) -> Result<TensorView<'a>> {
        match stored.backing {
            Backing::Here => stored.direct_view(self.file),
            _ => Err(unsupported("it is quantised, and in an archive that was compressed later")),
        }
    }

    /// A parameter for each of `len` channels.
    fn channels(&mut self, id: Id, len: usize) -> Result<TensorView<'a>> {
        const MAX_CHANNELS: usize = 1 << 22;
        let Object::Call { arguments, .. } = *self.pickle.get(id) else { return Err(malformed()) };
        let stored = self.view(self.pickle.items(arguments).ok_or_else(malformed)?, None, None)?;
        match stored.shape == [limits::check(len, MAX_CHANNELS, "channels")?] {
            true => self.readable(&stored),
            false => Err(malformed()),
        }
    }
}
