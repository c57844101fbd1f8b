//! The calls with which PyTorch would rebuild a tensor, read as descriptions of views.

use std::{ops::Range, sync::Arc};

use tensorcmp::{DType, Result};

use super::{
    affine::Affine,
    storages::{Reference, Storages},
};
use crate::{
    error::unsupported,
    pickle::{Budget, Call, Id, Object, Pickle, malformed},
    spill::Spill,
    stored::{Stored, Strided},
};

const MAX_WRAPPERS: usize = 8;

/// Tensors that have no plain values, by the function that rebuilds them.
const REFUSED: [(&str, &str); 4] = [
    ("_rebuild_sparse_tensor", "it is sparse; save it with .to_dense()"),
    ("_rebuild_nested_tensor", "it is a nested tensor; save it with .unbind()"),
    ("_rebuild_meta_tensor_no_storage", "it is on the meta device, and has no values"),
    ("_rebuild_wrapper_subclass", "it is a subclass that wraps its values; save them unwrapped"),
];

/// What a tensor takes the bytes of its storage for.
#[derive(Clone, Copy)]
enum Element {
    OfStorage,
    Typed(DType),
    Complex32,
}

/// The reading of one tensor.
pub(super) struct Rebuilder<'a, 'r> {
    pub name: &'r str,
    pub pickle: &'a Pickle<'a>,
    pub storages: &'r mut Storages<'a>,
    pub spill: &'r mut Spill,
    pub budget: &'r Budget,
}

/// The dictionary of what was set on a tensor.
pub(super) fn attributes(tensor: Call) -> Option<Id> {
    match tensor.function {
        (_, "_rebuild_from_type" | "_rebuild_from_type_v2" | "_rebuild_parameter_with_state") => {
            tensor.arguments.get(3).copied()
        }
        (module, _) => tensor.state.filter(|_| module.starts_with("torch")),
    }
}

impl<'a> Rebuilder<'a, '_> {
    /// `None` if the object is not a tensor of any kind.
    pub(super) fn tensor(&mut self, id: Id) -> Option<Result<Stored>> {
        self.unwrapped(id, 0)
    }

    fn unwrapped(&mut self, id: Id, depth: usize) -> Option<Result<Stored>> {
        match self.pickle.get(id) {
            Object::Persistent(_) => Some(self.reference(id).and_then(|storage| {
                self.storages.mark_viewed(&storage, self.name, 0..storage.bytes.len());
                self.storages.whole(&storage, self.spill)
            })),
            Object::Call(call) => (self.pickle.numpy_array(call, self.spill, self.budget))
                .or_else(|| self.call(call.function, call.arguments, depth)),
            _ => None,
        }
    }

    fn call(
        &mut self,
        (module, function): (&str, &str),
        arguments: &[Id],
        depth: usize,
    ) -> Option<Result<Stored>> {
        if !matches!(module, "torch._utils" | "torch._tensor" | "torch.tensor") {
            return None;
        }
        let pickle = self.pickle;
        let inner = match (function, arguments) {
            _ if depth > MAX_WRAPPERS => None,
            ("_rebuild_tensor" | "_rebuild_tensor_v2", all) => {
                Some(self.view(all, Element::OfStorage, all.get(6)))
            }
            ("_rebuild_tensor_v3", all @ &[_, _, _, _, _, _, dtype, ..]) => {
                Some(self.element(dtype).and_then(|element| self.view(all, element, all.get(7))))
            }
            ("_rebuild_qtensor", all @ &[_, _, _, _, scheme, ..]) => {
                let codes = self.view(all, Element::OfStorage, None);
                Some(codes.and_then(|codes| self.dequantise(codes, scheme)))
            }
            ("_rebuild_from_type" | "_rebuild_from_type_v2", &[function, _, arguments, _]) => {
                let inner = pickle.global(function).zip(pickle.items(arguments));
                inner.and_then(|(function, arguments)| self.call(function, arguments, depth + 1))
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

    fn element(&self, dtype: Id) -> Result<Element> {
        let Some(("torch", name)) = self.pickle.global(dtype) else { return Err(malformed()) };
        if name == "complex32" {
            return Ok(Element::Complex32);
        }
        // torch's integers of under 8 bits are placeholders, with no defined packing.
        let is_defined = |dtype: &DType| dtype.bits() >= 8 || *dtype == DType::F4E2M1;
        let element = name.parse().ok().filter(is_defined).map(Element::Typed);
        element.ok_or_else(|| unsupported(format!("its type torch.{name} cannot be compared")))
    }

    fn reference(&self, id: Id) -> Result<Reference<'a>> {
        let Object::Persistent(reference) = self.pickle.get(id) else { return Err(malformed()) };
        Reference::parse(self.pickle, reference).ok_or_else(malformed)
    }

    fn counts(&self, id: Id) -> Result<Vec<usize>> {
        match self.pickle.call(id) {
            Some(Call { function: ("torch", "Size"), arguments: &[id], .. }) => {
                self.pickle.counts(id)
            }
            _ => self.pickle.counts(id),
        }
    }

    fn view(&mut self, arguments: &[Id], element: Element, flags: Option<&Id>) -> Result<Stored> {
        let &[storage, first, shape, strides, ..] = arguments else { return Err(malformed()) };
        let storage = self.reference(storage)?;
        let first = self.pickle.count(first).ok_or_else(malformed)?;
        let (mut shape, strides) = (self.counts(shape)?, self.counts(strides)?);
        let whole = match element {
            Element::OfStorage => self.storages.whole(&storage, self.spill)?,
            Element::Typed(dtype) => Stored { dtype, ..self.storages.whole(&storage, self.spill)? },
            Element::Complex32 => self.storages.widened(&storage, self.spill)?,
        };
        // One of torch's 4-bit floats is two of ours, side by side in the last dimension.
        let lanes = if whole.dtype == DType::F4E2M1 { 2 } else { 1 };
        let bits = if let Element::Complex32 = element { 32 } else { lanes * whole.dtype.bits() };
        let span = gapless_span(first, &shape, &strides).unwrap_or_default();
        let [start, end] = [span.start, span.end].map(|x| x.saturating_mul(bits).div_ceil(8));
        self.storages.mark_viewed(&storage, self.name, start..end);

        let in_lanes = |count: usize| count.saturating_mul(lanes).min(isize::MAX as usize);
        let mut strides: Vec<_> = strides.into_iter().map(|n| in_lanes(n) as isize).collect();
        match shape.last_mut() {
            Some(last) => *last = in_lanes(*last),
            None if lanes > 1 => (shape, strides) = (vec![lanes], vec![0]),
            None => {}
        }
        let [negated, conjugated] = ["neg", "conj"].map(|name| self.flag(flags, name));
        let (first, is_widened) = (in_lanes(first), matches!(element, Element::Complex32));
        let view = Strided { first, strides, lanes, negated, conjugated, is_widened };
        Ok(Stored { shape: shape.into(), ..whole }.strided(view))
    }

    fn flag(&self, flags: Option<&Id>, name: &str) -> bool {
        let pickle = self.pickle;
        let Some(Object::Dict(flags)) = flags.map(|&id| pickle.get(id)) else { return false };
        flags.iter().take(8).any(|&[key, value]| {
            pickle.word(key) == Some(name) && matches!(pickle.get(value), Object::Bool(true))
        })
    }

    /// The values that a quantised tensor stands for, as `Tensor.dequantize` gives them.
    fn dequantise(&mut self, codes: Stored, scheme: Id) -> Result<Stored> {
        let pickle = self.pickle;
        let number = |id| pickle.real(id).ok_or_else(malformed);
        let (scheme, channels) = match pickle.items(scheme) {
            Some(&[_, scale, zero]) => (
                Affine::Whole { scale: number(scale)? as f32, zero: number(zero)? as f32 },
                [None, None],
            ),
            Some(&[_, scales, zeros, axis]) => {
                let axis = pickle.count(axis).filter(|&axis| axis < codes.shape.len());
                let channels = [Some(self.channels(scales)?), Some(self.channels(zeros)?)];
                (Affine::Along(axis.ok_or_else(malformed)?), channels)
            }
            _ => return Err(malformed()),
        };
        Ok(Stored::joined([Some(codes)].into_iter().chain(channels).collect(), Arc::new(scheme)))
    }

    /// A parameter for each channel.
    fn channels(&mut self, id: Id) -> Result<Stored> {
        let call = self.pickle.call(id).ok_or_else(malformed)?;
        self.view(call.arguments, Element::OfStorage, None)
    }
}

/// The elements of its storage that a view reaches, if it has some and skips none between them.
fn gapless_span(first: usize, shape: &[usize], strides: &[usize]) -> Option<Range<usize>> {
    let mut axes: Vec<_> = strides.iter().zip(shape).filter(|(_, extent)| **extent != 1).collect();
    axes.sort_unstable();
    let len = axes.into_iter().try_fold(1_usize, |len, (&stride, &extent)| {
        let added = extent.checked_sub(1)?.checked_mul(stride)?;
        len.checked_add(added).filter(|_| stride <= len)
    })?;
    Some(first..first.checked_add(len)?)
}
