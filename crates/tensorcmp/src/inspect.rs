//! What is in the tensors of one input.

use std::{fmt, ops::ControlFlow};

use serde::Serialize;

use crate::{
    DType, Error, NamedTensors, NotCompared, Operands, Result, Side, TensorView, Value,
    hooks::Hooks,
    options::Options,
    report::{Brief, Count, SCHEMA, Table},
    scan::{Block, Failure, Fold, Hardware, Pair, sweep},
    simd::*,
};

/// A description of each tensor. It prints as a table.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Inspection {
    schema: u32,
    /// In the recorded order, or else in natural order.
    pub tensors: Vec<TensorInspection>,
    /// One for each tensor that cannot be read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<Error>,
    /// The name of each file or value that was not read as a tensor, and why.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub not_compared: Vec<NotCompared>,
}

/// One tensor's type, shape and range, and its counts of special values.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TensorInspection {
    /// Its name.
    pub name: String,
    /// Its element type.
    pub dtype: DType,
    /// Its shape.
    pub shape: Vec<usize>,
    /// The number of elements.
    pub elements: u64,
    /// The least finite value, if there is one. Complex numbers go by their modulus.
    pub min: Option<Value>,
    /// The greatest finite value.
    pub max: Option<Value>,
    /// The number of NaNs.
    pub nan: u64,
    /// The number of infinities.
    pub inf: u64,
    /// The number of zeros, of either sign.
    pub zeros: u64,
}

impl Inspection {
    /// The inspection as `tensorcmp inspect --json` prints it.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("an inspection has only text keys")
    }
}

impl fmt::Display for Inspection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::default();
        table.row(["name", "type", "shape", "min", "max", "NaN", "Inf", "zeros"]);
        for tensor in &self.tensors {
            let range =
                [tensor.min, tensor.max].map(|x| x.map_or("-".into(), |x| Brief(x, 6).to_string()));
            let counts =
                [tensor.nan, tensor.inf, tensor.zeros].map(|count| Count(count).to_string());
            let described =
                [tensor.name.clone(), tensor.dtype.to_string(), format!("{:?}", tensor.shape)];
            table.row(described.into_iter().chain(range).chain(counts));
        }
        let mut left_out = Table::default();
        self.not_compared.iter().for_each(|x| left_out.row(["left out", &x.name, &x.reason]));
        f.write_str(&[table.lines(), left_out.lines()].concat().join("\n"))
    }
}

/// Describes each tensor.
pub fn inspect(options: &Options, hooks: &Hooks, tensors: &NamedTensors) -> Result<Inspection> {
    hooks.with_hardware(options, |hardware| {
        let mut errors: Vec<_> = tensors.faulty().map(|(_, error)| error.clone()).collect();
        let mut summaries = Vec::new();
        for (name, tensor) in tensors.iter() {
            let summary = summarise(name, tensor, hardware);
            match tensor.check_reads() {
                Ok(()) => summaries.push(summary),
                Err(error) => errors.push(error.at(format_args!("tensor {name:?}"))),
            }
        }
        if summaries.is_empty() {
            errors.extend(tensors.unknown().map(|(_, cause)| cause.clone()));
        }
        let unknown = tensors.unknown().map(|(name, cause)| (name.into(), cause.to_string()));
        let not_compared = (tensors.passed_over.iter().cloned().chain(unknown))
            .map(|(name, reason)| NotCompared { name, reason, side: Side::Actual })
            .collect();
        Ok(Inspection { schema: SCHEMA, tensors: summaries, errors, not_compared })
    })
}

fn summarise(name: &str, tensor: &TensorView, hardware: Hardware) -> TensorInspection {
    let failure = Failure::default();
    let pair = Pair::new(Operands::of(tensor, tensor), hardware, &failure);
    let Contents { range, nan, inf, zeros } = pair.scan(&Inspect);
    TensorInspection {
        name: name.into(),
        dtype: tensor.dtype(),
        shape: tensor.shape().into(),
        elements: tensor.len() as u64,
        min: range.map(|[min, _]| min),
        max: range.map(|[_, max]| max),
        nan,
        inf,
        zeros,
    }
}

struct Inspect;

#[derive(Default)]
struct Contents {
    range: Option<[Value; 2]>,
    nan: u64,
    inf: u64,
    zeros: u64,
}

impl Fold for Inspect {
    type Summary = Contents;

    fn start(&self) -> Contents {
        Contents::default()
    }

    fn add(&self, contents: &mut Contents, block: &mut Block) -> ControlFlow<()> {
        if let Some(precision) = block.exact_lanes() {
            let is_integer = block.dtypes()[0].is_integer();
            self.merge(
                contents,
                sweep!(block, precision, pairs => inspect_lanes(pairs, is_integer)),
            );
            return ControlFlow::Continue(());
        }
        for (x, _) in block.all_values() {
            let ordered = if x.is_complex() { x.magnitude().into() } else { x };
            let (nan, inf) = (x.is_nan().into(), (!x.is_nan() && !x.is_finite()).into());
            let zeros = (x.magnitude() == 0.0).into();
            self.merge(
                contents,
                Contents { range: x.is_finite().then_some([ordered; 2]), nan, inf, zeros },
            );
        }
        ControlFlow::Continue(())
    }

    fn merge(&self, contents: &mut Contents, other: Contents) {
        contents.range =
            contents.range.into_iter().chain(other.range).reduce(|[min, max], [low, high]| {
                [if low.minus(min) < 0.0 { low } else { min }, max.larger(high)]
            });
        contents.nan += other.nan;
        contents.inf += other.inf;
        contents.zeros += other.zeros;
    }
}

#[inline(always)]
fn inspect_lanes<S: Simd, V: Lanes<S>>(pairs: Pairs<S, V>, is_integer: bool) -> Contents {
    let simd = pairs.simd;
    let [mut nan, mut finite, mut zeros] = [Counter::<S, V>::new(simd); 3];
    let [mut max, mut negated_min] = [V::all(simd, f64::NEG_INFINITY); 2];
    pairs.for_each_in(
        0..pairs.padded_len(),
        #[inline(always)]
        |element, x, _| {
            let counted = x.finite() & pairs.present(element);
            max = counted.select(max.max(x), max);
            negated_min = counted.select(negated_min.max(-x), negated_min);
            nan.add(x.is_nan());
            finite.add(counted);
            zeros.add(counted & x.simd_eq(V::all(simd, 0.0)));
        },
    );
    let (nan, finite) = (nan.total(), finite.total());
    let range = [-negated_min.largest(), max.largest()];
    let value = |x: f64| if is_integer { Value::Int(x as i128) } else { Value::Real(x + 0.0) };
    Contents {
        range: (finite > 0).then(|| range.map(value)),
        nan,
        inf: pairs.len as u64 - finite - nan,
        zeros: zeros.total(),
    }
}
