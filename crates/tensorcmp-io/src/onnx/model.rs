//! A model's numbers: its initialisers, its constants, and the attributes of its nodes.
//!
//! Each list of fields below is of those that hold only names, types and wiring.

use tensorcmp::{DType, Result};

use super::{
    attribute,
    loader::{FORMAT, Loader},
    quantized::Node,
    tensor::{self, Tensor},
    wire::{Message, Value},
};
use crate::{
    contents::Item,
    error::{invalid, unsupported},
    limits,
    stored::{Backing, Stored},
};

const MODEL_STRUCTURE: &[u64] = &[1, 2, 3, 4, 5, 6, 8, 26];
const MODEL_VERSION: u64 = 1;
const MODEL_GRAPH: u64 = 7;
const MODEL_METADATA: u64 = 14;
const MODEL_FUNCTION: u64 = 25;

const FUNCTION_STRUCTURE: &[u64] = &[1, 4, 5, 6, 8, 9, 10, 12, 13, 14];
const FUNCTION_NAMES: [u64; 3] = [10, 1, 13];
const FUNCTION_NODE: u64 = 7;
const FUNCTION_DEFAULT: u64 = 11;

const GRAPH_STRUCTURE: &[u64] = &[2, 10, 11, 12, 13, 14, 16];
const GRAPH_NODE: u64 = 1;
const GRAPH_INITIALISER: u64 = 5;
const GRAPH_OUTPUT: u64 = 12;
const GRAPH_SPARSE_INITIALISER: u64 = 15;
const SPARSE_VALUES: u64 = 1;
const OUTPUT_NAME: u64 = 1;

const NODE_STRUCTURE: &[u64] = &[1, 2, 3, 4, 6, 7, 8, 9, 10];
const NODE_INPUT: u64 = 1;
const NODE_OUTPUT: u64 = 2;
const NODE_OPERATOR: u64 = 4;
const NODE_ATTRIBUTE: u64 = 5;

const ATTRIBUTE_STRUCTURE: &[u64] = &[1, 13, 14, 15, 20, 21];
const ATTRIBUTE_NAME: u64 = 1;
const ATTRIBUTE_TENSOR: u64 = 5;
const ATTRIBUTE_GRAPH: u64 = 6;
const ATTRIBUTE_TENSORS: u64 = 10;
const ATTRIBUTE_GRAPHS: u64 = 11;
const ATTRIBUTE_SPARSE: u64 = 22;

pub(super) fn is_model(mut message: Message) -> Result<bool> {
    let (mut has_graph, mut has_version) = (false, false);
    while let Some(field) = message.field()? {
        match field {
            (tensor::DATA_TYPE, Value::Varint(_)) => return Ok(false),
            (MODEL_VERSION, Value::Varint(_)) => has_version = true,
            (MODEL_GRAPH, Value::Bytes(_)) if has_graph => {
                return Err(invalid("it has two graphs"));
            }
            (MODEL_GRAPH, Value::Bytes(_)) => has_graph = true,
            _ => {}
        }
    }
    Ok(has_graph && has_version)
}

pub(super) fn read(mut model: Message, loader: &mut Loader) -> Result<()> {
    while let Some(field) = loader.field(&mut model, MODEL_STRUCTURE)? {
        match field {
            (MODEL_GRAPH, Value::Bytes(bytes)) => {
                graph(loader.enter(&model, bytes), "", 0, loader)?
            }
            (MODEL_FUNCTION, Value::Bytes(bytes)) => function(loader.enter(&model, bytes), loader)?,
            (MODEL_METADATA, Value::Bytes(bytes)) => {
                let key = loader.enter(&model, bytes.clone()).first_string(1)?;
                loader.contents.mark_parsed(bytes);
                loader.contents.pass_over(key, "it is a note in the ONNX model")?;
            }
            _ => {}
        }
    }
    loader.contents.pass_over("(graph)", "it is the model's operators and their wiring")
}

fn graph(mut graph: Message, prefix: &str, depth: usize, loader: &mut Loader) -> Result<()> {
    limits::check(depth, limits::DEPTH, "levels of nested graphs")?;
    limits::check(prefix.len(), limits::PATH_LEN, "bytes in a name")?;
    while let Some(field) = loader.field(&mut graph, GRAPH_STRUCTURE)? {
        let (name, tensor) = match field {
            (GRAPH_INITIALISER, Value::Bytes(bytes)) => {
                let tensor = Tensor::parse(loader.enter(&graph, bytes))?;
                let stored = loader.load(&tensor);
                (tensor.name, stored)
            }
            (GRAPH_SPARSE_INITIALISER, Value::Bytes(bytes)) => {
                let values = loader.enter(&graph, bytes.clone()).first(SPARSE_VALUES)?;
                loader.contents.mark_parsed(bytes);
                let error = unsupported("it is sparse, which cannot be compared");
                (Tensor::parse(graph.inner(values))?.name, Err(error))
            }
            (GRAPH_OUTPUT, Value::Bytes(bytes)) if depth == 0 => {
                let outputs = &mut loader.contents.model.outputs;
                outputs.push(graph.inner(bytes).first_string(OUTPUT_NAME)?);
                limits::check(outputs.len(), limits::TENSORS, "outputs or more")?;
                continue;
            }
            (GRAPH_NODE, Value::Bytes(bytes)) => {
                node(loader.enter(&graph, bytes), prefix, depth, loader)?;
                continue;
            }
            _ => continue,
        };
        loader.contents.add(format!("{prefix}{name}"), Item::Tensor(tensor))?;
    }
    Ok(())
}

fn function(mut function: Message, loader: &mut Loader) -> Result<()> {
    let mut prefix = String::new();
    for number in FUNCTION_NAMES {
        let part = function.first_string(number)?;
        prefix.extend([&part, "/"].into_iter().filter(|_| !part.is_empty()));
    }
    while let Some(field) = loader.field(&mut function, FUNCTION_STRUCTURE)? {
        match field {
            (FUNCTION_NODE, Value::Bytes(bytes)) => {
                node(loader.enter(&function, bytes), &prefix, 1, loader)?
            }
            (FUNCTION_DEFAULT, Value::Bytes(bytes)) => {
                let default = loader.enter(&function, bytes);
                let name = format!("{prefix}(default)/{}", default.first_string(ATTRIBUTE_NAME)?);
                attribute(default, &name, false, 1, loader)?;
            }
            _ => {}
        }
    }
    Ok(())
}

/// A node need have no name, but its outputs are unique. A constant takes its output's name, as
/// an initialiser in its place would.
fn node(mut node: Message, prefix: &str, depth: usize, loader: &mut Loader) -> Result<()> {
    let output = format!("{prefix}{}", node.first_string(NODE_OUTPUT)?);
    let operator = node.first_string(NODE_OPERATOR)?;
    let is_constant = operator == "Constant";
    if operator == "Identity" && depth == 0 {
        loader.aliases.push([node.first_string(NODE_INPUT)?, output.clone()]);
        limits::check(loader.aliases.len(), limits::TENSORS, "Identity nodes or more")?;
    }
    loader.quantized.extend(Node::parse(node, &operator, &output, prefix)?);
    limits::check(loader.quantized.len(), limits::TENSORS, "quantised nodes or more")?;
    while let Some(field) = loader.field(&mut node, NODE_STRUCTURE)? {
        let (NODE_ATTRIBUTE, Value::Bytes(bytes)) = field else { continue };
        let own = loader.enter(&node, bytes);
        let name = match is_constant {
            true => output.clone(),
            false => format!("{output}/{}", own.first_string(ATTRIBUTE_NAME)?),
        };
        attribute(own, &name, is_constant, depth, loader)?;
    }
    Ok(())
}

fn attribute(
    mut own: Message,
    name: &str,
    is_constant: bool,
    depth: usize,
    loader: &mut Loader,
) -> Result<()> {
    if let Some(item) = attribute::value(own, is_constant, loader)? {
        loader.contents.add_only_in(FORMAT, name, item)?;
    }
    let mut count = 0;
    while let Some((number, value)) = loader.field(&mut own, ATTRIBUTE_STRUCTURE)? {
        let Value::Bytes(bytes) = value else { continue };
        let mut name = name.to_owned();
        if matches!(number, ATTRIBUTE_TENSORS | ATTRIBUTE_GRAPHS) {
            name += &format!("[{count}]");
            count += 1;
        }
        let item = match number {
            ATTRIBUTE_TENSOR | ATTRIBUTE_TENSORS => {
                let tensor = Tensor::parse(loader.enter(&own, bytes))?;
                loader.load_constant(&tensor)
            }
            ATTRIBUTE_GRAPH | ATTRIBUTE_GRAPHS => {
                graph(loader.enter(&own, bytes), &format!("{name}/"), depth + 1, loader)?;
                continue;
            }
            ATTRIBUTE_SPARSE => {
                loader.enter(&own, bytes.clone());
                let stored = Stored::new(DType::U8, vec![bytes.len()], Backing::Here, bytes);
                Item::Unknown(
                    stored.into(),
                    unsupported(format!("{name:?} is sparse, which cannot be read")),
                )
            }
            _ => continue,
        };
        loader.contents.add_only_in(FORMAT, name, item)?;
    }
    Ok(())
}
