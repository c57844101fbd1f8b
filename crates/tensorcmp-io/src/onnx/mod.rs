//! ONNX: a file that is one `TensorProto`, or the initialisers of a model.

mod tensor;
mod wire;

use std::path::Path;

use tensor::{Loader, Tensor};
use tensorcmp::Result;
use wire::{Message, Value};

use crate::{
    entry::{Entry, Listing, invalid, unsupported},
    limits,
    mapping::Mapping,
    reading::{Contents, Reading},
};

const MODEL_VERSION: u64 = 1;
const MODEL_GRAPH: u64 = 7;
const GRAPH_NODE: u64 = 1;
const GRAPH_INITIALISER: u64 = 5;
const GRAPH_SPARSE_INITIALISER: u64 = 15;
const SPARSE_VALUES: u64 = 1;
const NODE_OUTPUT: u64 = 2;
const NODE_ATTRIBUTE: u64 = 5;
const ATTRIBUTE_NAME: u64 = 1;
const ATTRIBUTE_GRAPH: u64 = 6;

/// The format has no magic number, so this takes a whole message that makes sense. Unless the
/// file may be raw data, the start of a model will do, as that is how a truncated one looks.
pub(crate) fn is_recognised(file: &Mapping, may_be_raw: bool) -> bool {
    let message = Message::new(file, 0..file.len());
    match *file.bytes() {
        [0x08, 1..=0x1f, 0x12, 1..=0x7f, b'A'..=b'z', ..] | [0x08, 1..=0x1f, 0x3a, ..] => {
            !may_be_raw || graph(message).is_ok_and(|graph| graph.is_some())
        }
        [0x08 | 0x0a | 0x10, ..] => {
            Tensor::parse(message).is_ok_and(|tensor| tensor.is_plausible())
        }
        _ => false,
    }
}

pub(crate) fn read(path: &Path, file: &Mapping, reading: &mut Reading) -> Result<Contents> {
    let (message, mut loader) = (Message::new(file, 0..file.len()), Loader::new(path, reading));
    if let Some(graph) = graph(message)? {
        let mut model = Model { loader, listing: Listing::default() };
        model.graph(graph, "", 0)?;
        return Ok(Contents::Named(model.listing.entries));
    }
    match Tensor::parse(message)? {
        tensor if tensor.has_type() => {
            Ok(Contents::Bare(Entry::new(&tensor.name, Ok(loader.load(&tensor)?))))
        }
        _ => Err(invalid("it is neither an ONNX model nor a tensor, or is truncated")),
    }
}

/// `None` if the message is not a model.
fn graph(mut message: Message) -> Result<Option<Message>> {
    let (mut graph, mut has_version) = (None, false);
    while let Some(field) = message.field()? {
        match field {
            (tensor::DATA_TYPE, Value::Varint(_)) => return Ok(None),
            (MODEL_VERSION, Value::Varint(_)) => has_version = true,
            (MODEL_GRAPH, Value::Bytes(_)) if graph.is_some() => {
                return Err(invalid("it has two graphs"));
            }
            (MODEL_GRAPH, Value::Bytes(bytes)) => graph = Some(message.inner(bytes)),
            _ => {}
        }
    }
    Ok(graph.filter(|_| has_version))
}

struct Model<'a, 'h> {
    loader: Loader<'a, 'h>,
    listing: Listing,
}

impl Model<'_, '_> {
    fn graph(&mut self, mut graph: Message, prefix: &str, depth: usize) -> Result<()> {
        limits::check(depth, limits::DEPTH, "levels of nested graphs")?;
        limits::check(prefix.len(), limits::PATH_LEN, "bytes in a name")?;
        while let Some(field) = graph.field()? {
            let (name, tensor) = match field {
                (GRAPH_INITIALISER, Value::Bytes(bytes)) => {
                    let tensor = Tensor::parse(graph.inner(bytes))?;
                    let stored = self.loader.load(&tensor);
                    (tensor.name, stored)
                }
                (GRAPH_SPARSE_INITIALISER, Value::Bytes(bytes)) => {
                    let values = first(graph.inner(bytes), SPARSE_VALUES)?;
                    let name = Tensor::parse(graph.inner(values))?.name;
                    (name, Err(unsupported("it is sparse, which cannot be compared")))
                }
                (GRAPH_NODE, Value::Bytes(bytes)) => {
                    self.node(graph.inner(bytes), prefix, depth)?;
                    continue;
                }
                _ => continue,
            };
            self.listing.add(format!("{prefix}{name}"), tensor)?;
        }
        Ok(())
    }

    /// Branches and loops have graphs of their own, whose names may be the same as others'.
    fn node(&mut self, node: Message, prefix: &str, depth: usize) -> Result<()> {
        // A node need have no name, but its outputs are unique.
        let (output, mut rest) = (first(node, NODE_OUTPUT)?, node);
        while let Some(field) = rest.field()? {
            let (NODE_ATTRIBUTE, Value::Bytes(bytes)) = field else { continue };
            let attribute = node.inner(bytes);
            let graph = first(attribute, ATTRIBUTE_GRAPH)?;
            if !graph.is_empty() {
                let output = node.string(output.clone())?;
                let role = node.string(first(attribute, ATTRIBUTE_NAME)?)?;
                self.graph(node.inner(graph), &format!("{prefix}{output}/{role}/"), depth + 1)?;
            }
        }
        Ok(())
    }
}

/// The first field with this number, or no bytes.
fn first(mut message: Message, wanted: u64) -> Result<std::ops::Range<usize>> {
    while let Some(field) = message.field()? {
        match field {
            (number, Value::Bytes(bytes)) if number == wanted => return Ok(bytes),
            _ => {}
        }
    }
    Ok(0..0)
}
