//! A model's quantised initialisers, joined with the scales and zero points that its nodes give them.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use tensorcmp::{
    DType, Result, TensorView,
    unstable::{Method, QuantizedExt, ViewExt},
};

use super::wire::{Message, Value};
use crate::{
    contents::Contents,
    error::{invalid, unsupported},
    limits,
    quantized::{Joiner, per_axis},
    stored::{Parts, Scheme},
};

const NODE_INPUT: u64 = 1;
const NODE_ATTRIBUTE: u64 = 5;
const ATTRIBUTE_NAME: u64 = 1;
const ATTRIBUTE_INT: u64 = 3;

/// What onnxruntime's quantisers add to the name of a weight.
const ENDINGS: [&str; 6] = ["_quantized", "_DQ_Q4", "_DQ_Q8", "_Q2", "_Q4", "_Q8"];

/// A node that quantises, or takes what is quantised.
pub(super) struct Node {
    operator: String,
    output: String,
    inputs: Vec<String>,
    numbers: HashMap<String, i64>,
}

impl Node {
    /// `None` for any other node. Its inputs get the `prefix` of its graph.
    pub(super) fn parse(
        mut node: Message,
        operator: &str,
        output: &str,
        prefix: &str,
    ) -> Result<Option<Self>> {
        const MOST_FIELDS: usize = 256;
        let words =
            ["Quantize", "QLinear", "Dequantize", "QGemm", "MatMulNBits", "MatMulBnb4", "Integer"];
        if !words.iter().any(|word| operator.contains(word)) {
            return Ok(None);
        }
        let (mut inputs, mut numbers) = (Vec::new(), HashMap::new());
        while let Some(field) = node.field()? {
            match field {
                (NODE_INPUT, Value::Bytes(bytes)) if inputs.len() < MOST_FIELDS => {
                    inputs.push(format!("{prefix}{}", node.string(bytes)?));
                }
                (NODE_ATTRIBUTE, Value::Bytes(bytes)) if numbers.len() < MOST_FIELDS => {
                    let mut attribute = node.inner(bytes);
                    let number =
                        numbers.entry(attribute.first_string(ATTRIBUTE_NAME)?).or_insert(0);
                    while let Some(field) = attribute.field()? {
                        if let (ATTRIBUTE_INT, Value::Varint(own)) = field {
                            *number = own as i64;
                        }
                    }
                }
                _ => {}
            }
        }
        limits::check(
            inputs.len() * prefix.len(),
            limits::PATH_LEN * 16,
            "bytes in a node's names",
        )?;
        Ok(Some(Self { operator: operator.into(), output: output.into(), inputs, numbers }))
    }

    fn number(&self, name: &str, default: i64) -> i64 {
        *self.numbers.get(name).unwrap_or(&default)
    }

    /// The places among its inputs of some codes, their scales and their zero points, with the scheme.
    fn weight(&self) -> Option<(usize, Arc<dyn Scheme>)> {
        let along =
            |axis| Arc::new(Linear { axis: Some(axis), block_size: self.number("block_size", 0) });
        let size = |name, default| usize::try_from(self.number(name, default)).unwrap_or(0);
        Some(match &*self.operator {
            "DequantizeLinear" => (0, along(self.number("axis", 1))),
            "QLinearConv" => (3, along(0)),
            "QLinearMatMul" => (3, along(-1)),
            "QGemm" => (3, along(1 - self.number("transB", 0).clamp(0, 1))),
            "DynamicQuantizeMatMul" => (1, along(-1)),
            "MatMulNBits" => {
                let (shape, bits) = ([size("N", 0), size("K", 0)], size("bits", 4));
                (1, Arc::new(NBits { shape, bits, block_size: size("block_size", 0) }))
            }
            _ => return None,
        })
    }
}

pub(super) fn join(nodes: &[Node], contents: &mut Contents) -> Result<()> {
    if nodes.is_empty() {
        return Ok(());
    }
    let (mut joiner, mut names) = (Joiner::new(contents, None), HashSet::new());
    let mut join = |joiner: &mut Joiner, parts: &[String], scheme| {
        let plain = ENDINGS.iter().find_map(|ending| parts[0].strip_suffix(ending));
        let name = plain.filter(|&name| !joiner.has(name) && names.insert(name.to_owned()));
        joiner.join(name.unwrap_or(&parts[0]), parts, 2, scheme);
    };
    for node in nodes {
        let (first, scheme) = node.weight().unzip();
        let parts = node.inputs.get(first.unwrap_or(0)..).unwrap_or_default();
        let parts = &parts[..parts.len().min(if node.operator == "MatMulNBits" { 4 } else { 3 })];
        // Scales and zero points that the graph computes are not there to be read.
        let is_constant =
            parts.iter().all(|part| part.is_empty() || part.ends_with('/') || joiner.has(part));
        match (scheme, parts) {
            (Some(scheme), [codes, _, ..]) if is_constant && joiner.is_free(codes) => {
                join(&mut joiner, parts, scheme);
            }
            (None, [codes, ..]) if node.operator == "GatherBlockQuantized" => {
                refuse(&mut joiner, codes, node)
            }
            (None, [_, codes, ..]) if node.operator == "MatMulBnb4" => {
                refuse(&mut joiner, codes, node)
            }
            _ => {}
        }
    }
    // Dynamic quantisation scales the product, not the weight, so only names link the two.
    for stem in joiner.stems(ENDINGS[0]) {
        let parts = [ENDINGS[0], "_scale", "_zero_point"].map(|ending| format!("{stem}{ending}"));
        if joiner.is_free(&parts[0]) && joiner.has(&parts[1]) {
            join(&mut joiner, &parts, Arc::new(Linear { axis: None, block_size: 0 }));
        }
    }
    let inputs = nodes.iter().flat_map(|node| node.inputs.iter().skip(1));
    let is_small =
        |name: &&String| joiner.stored(name).is_some_and(|own| own.shape.iter().all(|&n| n == 1));
    let for_activations = HashSet::<_>::from_iter(inputs.filter(is_small).map(String::as_str));
    let outputs = HashSet::<_>::from_iter(nodes.iter().map(|node| node.output.as_str()));
    // onnxruntime names the cast of an integer product after that product.
    let is_own = |output: &str| outputs.contains(output.trim_end_matches("_cast_output"));
    joiner.finish(|name| {
        for_activations.contains(name)
            || name.rsplit_once('/').is_some_and(|(output, _)| is_own(output))
    })
}

fn refuse(joiner: &mut Joiner, codes: &str, node: &Node) {
    if joiner.is_free(codes) {
        let cause = format!("it is quantised for {}, which cannot be read", node.operator);
        joiner.refuse(codes, unsupported(cause));
    }
}

/// As `DequantizeLinear` has it.
struct Linear {
    /// By default, that of the output channels.
    axis: Option<i64>,
    block_size: i64,
}

impl Scheme for Linear {
    fn view<'a>(&self, parts: &Parts<'a, '_>) -> Result<TensorView<'a>> {
        let [codes, scales] = parts.needed();
        let (shape, scales) = (&codes.stored.shape, scales.view()?);
        let (rank, is_single) = (shape.len() as i64, scales.len() == 1);
        let mut builder = TensorView::quantized(codes.view()?, scales);
        if !is_single {
            let axis = self.axis.unwrap_or(if rank == 2 { 1 } else { 0 });
            if !(-rank..rank).contains(&axis) {
                return Err(invalid(format!(
                    "its scales are along axis {axis}, but its shape is {shape:?}"
                )));
            }
            let axis = axis.rem_euclid(rank) as usize;
            builder = builder.block(&match usize::try_from(self.block_size) {
                Ok(size @ 1..) => {
                    (0..shape.len()).map(|k| if k == axis { size } else { 1 }).collect()
                }
                _ => per_axis(shape, axis),
            });
        }
        if let Some(zeros) = parts.get(2) {
            builder = builder.zero_points(zeros.view()?);
        }
        builder.build()
    }
}

/// onnxruntime's `MatMulNBits`: the weight's transpose, with each row padded to whole blocks.
#[derive(Clone, Copy)]
struct NBits {
    shape: [usize; 2],
    bits: usize,
    block_size: usize,
}

impl Scheme for NBits {
    fn view<'a>(&self, parts: &Parts<'a, '_>) -> Result<TensorView<'a>> {
        let (Self { shape: [rows, columns], bits, block_size }, [codes, scales]) =
            (*self, parts.needed());
        let dtype = match (bits, block_size, parts.get(3)) {
            (.., Some(_)) => return Err(unsupported("its MatMulNBits has indices of groups")),
            (2, 1.., _) => DType::U2,
            (4, 1.., _) => DType::U4,
            (8, 1.., _) => DType::U8,
            _ => return Err(unsupported(format!("it has {bits} bits in blocks of {block_size}"))),
        };
        let count = columns.div_ceil(block_size);
        let codes = codes.padded_rows(dtype, [rows, columns], count.saturating_mul(block_size))?;
        let builder = TensorView::quantized(codes, scales.view()?.reshaped(&[rows, count])?);
        let builder = match parts.get(2) {
            Some(zeros) if zeros.stored.dtype == DType::U8 => builder.zero_points(
                zeros.padded_rows(dtype, [rows, count], count.next_multiple_of(8 / bits))?,
            ),
            Some(zeros) => builder.zero_points(zeros.view()?.reshaped(&[rows, count])?),
            None => builder.zero((1 << (bits - 1)) as f32),
        };
        builder
            .block(&[block_size])
            .format(&format!("MatMulNBits int{bits}"))
            .method(Method::MayCompensate)
            .build()?
            .transposed(&[1, 0])
    }
}
