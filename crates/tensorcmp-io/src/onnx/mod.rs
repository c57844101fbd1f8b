//! ONNX: a model, or a file that is one tensor, a sequence or an optional.

mod attribute;
mod container;
mod loader;
mod model;
mod quantized;
mod tensor;
mod wire;

use loader::Loader;
use tensor::Tensor;
use tensorcmp::Result;
use wire::{Message, Value};

use crate::{
    contents::{Contents, Item},
    context::{Context, FileReader, Likeness},
    error::invalid,
    source::Source,
};

pub(crate) const READER: FileReader = FileReader {
    name: loader::FORMAT,
    extensions: &["onnx", "pb"],
    is_dedicated: true,
    recognise,
    read,
};

/// The format has no magic number, so this takes a whole message that makes sense. Unless the
/// file may be raw data, the start of a model will do, as that is how a truncated one looks.
fn recognise(source: &Source) -> Likeness {
    let message = Message::new(&source.file, 0..source.file.len());
    Likeness::certain_if(match *source.head() {
        _ if source.is_named_raw() => false,
        [0x08, 1..=0x1f, 0x12, 1..=0x7f, b'A'..=b'z', ..] | [0x08, 1..=0x1f, 0x3a, ..] => {
            !source.may_be_raw() || model::is_model(message) == Ok(true)
        }
        [0x08 | 0x0a | 0x10, ..] => {
            Tensor::parse(message).is_ok_and(|tensor| tensor.is_plausible())
        }
        _ => false,
    })
}

fn read(source: &Source, context: &mut Context) -> Result<Contents> {
    let message = Message::new(&source.file, 0..source.file.len());
    let mut loader = Loader::new(source.path, context);
    if model::is_model(message)? {
        model::read(message, &mut loader)?;
    } else if is_tensorflow(message) {
        return Err(invalid("it is a TensorFlow graph or SavedModel, which cannot be read"));
    } else if container::is_container(message) {
        container::read(message, &mut loader)?;
    } else {
        let tensor = Some(Tensor::parse(message)?).filter(Tensor::has_type);
        let tensor = tensor
            .ok_or_else(|| invalid("it is neither an ONNX model nor a tensor, or is truncated"))?;
        let stored = loader.load(&tensor)?;
        loader.contents.add(tensor.name, Item::Tensor(Ok(stored)))?;
        loader.contents.is_bare = true;
    }
    loader.finish()
}

/// A `GraphDef` starts with a node, which has a name and then an operator. A `SavedModel` has a
/// version, and then a message where ONNX has a number.
fn is_tensorflow(mut message: Message) -> bool {
    let next = |message: &mut Message| message.field().ok().flatten();
    match next(&mut message) {
        Some((1, Value::Bytes(bytes))) => {
            let mut node = message.inner(bytes);
            matches!(
                [next(&mut node), next(&mut node)],
                [Some((1, Value::Bytes(_))), Some((2, Value::Bytes(_)))]
            )
        }
        Some((1, Value::Varint(1))) => {
            let Some((2, Value::Bytes(bytes))) = next(&mut message) else { return false };
            matches!(next(&mut message.inner(bytes)), Some((1 | 2, Value::Bytes(_))))
        }
        _ => false,
    }
}
