//! A `SequenceProto` or an `OptionalProto`, which are alike on the wire.
//!
//! Their tensors are named as those in Python's lists are: `[0]`, `[1][0]`.

use tensorcmp::{DType, Result};

use super::{
    loader::Loader,
    tensor::Tensor,
    wire::{Message, Value},
};
use crate::{contents::Item, error::unsupported, limits};

const NAME: u64 = 1;
const ELEMENT_KIND: u64 = 2;
/// The field that holds the elements is their kind plus this.
const KIND_TO_FIELD: u64 = 2;
const TENSORS: u64 = 3;
const SPARSE_TENSORS: u64 = 4;
const MAPS: u64 = 6;
/// Sequences, which nest in the same way, are 5.
const OPTIONALS: u64 = 7;

/// A tensor uses the same numbers for its shape, its type and its data, so every part must fit.
pub(super) fn is_container(mut message: Message) -> bool {
    let mut kind = None;
    loop {
        let fits = match message.field() {
            Ok(None) => return kind.is_some(),
            // An empty tensor's shape would have a zero.
            Ok(Some((NAME, Value::Bytes(name)))) => {
                message.string(name).is_ok_and(|name| !name.contains('\0'))
            }
            Ok(Some((ELEMENT_KIND, Value::Varint(number @ ..=5)))) => {
                kind.replace(number).is_none()
            }
            Ok(Some((number, Value::Bytes(bytes)))) => {
                let mut element = message.inner(bytes);
                kind == number.checked_sub(KIND_TO_FIELD)
                    && std::iter::from_fn(|| element.field().ok().flatten())
                        .any(|field| matches!(field, (2, Value::Varint(_) | Value::Bytes(_))))
                    && element.all_parses()
            }
            _ => false,
        };
        if !fits {
            return false;
        }
    }
}

pub(super) fn read(message: Message, loader: &mut Loader) -> Result<()> {
    add(message, "", 0, loader)?;
    // An optional's tensor is just a tensor, and nothing tells it from a sequence of one.
    if let [only] = &mut loader.contents.entries[..]
        && only.name == "[0]"
    {
        only.name.clear();
        loader.contents.is_bare = true;
    }
    Ok(())
}

fn add(mut message: Message, path: &str, depth: usize, loader: &mut Loader) -> Result<()> {
    limits::check(depth, limits::DEPTH, "levels of nested sequences")?;
    let mut count = 0;
    while let Some(field) = loader.field(&mut message, &[NAME, ELEMENT_KIND])? {
        let (number @ TENSORS..=OPTIONALS, Value::Bytes(bytes)) = field else { continue };
        let (name, element) = (format!("{path}[{count}]"), loader.enter(&message, bytes.clone()));
        count += 1;
        let tensor = match number {
            TENSORS => loader.load(&Tensor::parse(element)?),
            SPARSE_TENSORS | MAPS => {
                loader.contents.mark_parsed(bytes);
                Err(unsupported("it is a sparse tensor or a map, which cannot be compared"))
            }
            _ => {
                add(element, &name, depth + 1, loader)?;
                continue;
            }
        };
        loader.contents.add(name, Item::Tensor(tensor))?;
    }
    if count == 0 && depth > 0 {
        // As an empty list is in Python, so that it is missed if the other side lacks it.
        let empty = loader.list(DType::F64, |_| Ok(()));
        loader.contents.add(path, Item::Tensor(empty))?;
    }
    Ok(())
}
