//! The tables of a rules file that rearrange tensors.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Map, Sharding, Step, Template, patterns::misuse};
use crate::Result;

/// NumPy's own limit on dimensions.
const MOST_AXES: usize = 64;

/// A step can wrap a view in another, and reading one then goes that deep.
const MOST_STEPS: usize = 32;

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string or a list of strings")]
pub(super) enum OneOrMore {
    One(String),
    More(Vec<String>),
}

impl OneOrMore {
    pub(super) fn items(&self) -> &[String] {
        match self {
            Self::One(text) => std::slice::from_ref(text),
            Self::More(texts) => texts,
        }
    }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected true, false or a list of axes")]
pub(super) enum TransposeValue {
    Reverse(bool),
    Axes(Vec<usize>),
}

impl TransposeValue {
    pub(super) fn step(self) -> Option<Step> {
        match self {
            Self::Reverse(switch) => switch.then_some(Step::Transpose(None)),
            Self::Axes(axes) => Some(Step::Transpose(Some(axes))),
        }
    }
}

pub(super) fn reshape(extents: Vec<i64>) -> Result<Step> {
    match extents.iter().filter(|&&extent| extent < 0).collect::<Vec<_>>()[..] {
        [] | [-1] => Ok(Step::Reshape(extents)),
        _ => Err(misuse("reshape may have one -1, and no other negative extent")),
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct StepTable {
    transpose: Option<TransposeValue>,
    reshape: Option<Vec<i64>>,
    slice: Option<usize>,
    start: Option<usize>,
    stop: Option<usize>,
    split: Option<usize>,
    sizes: Option<Vec<usize>>,
    join: Option<usize>,
    unstack: Option<usize>,
    stack: Option<usize>,
}

impl StepTable {
    /// A split with no sizes makes this many equal `parts`.
    fn step(self, parts: usize) -> Result<Option<Step>> {
        let Self {
            transpose,
            reshape: extents,
            slice,
            start,
            stop,
            split,
            sizes,
            join,
            unstack,
            stack,
        } = self;
        if slice.is_none() && start.or(stop).is_some() || split.is_none() && sizes.is_some() {
            return Err(misuse("start and stop belong to slice, and sizes to split"));
        }
        if let Some(axis) =
            [slice, split, join, unstack, stack].into_iter().flatten().find(|&x| x >= MOST_AXES)
        {
            return Err(misuse(format!("no tensor has an axis {axis}")));
        }
        let sizes = checked_sizes(sizes.unwrap_or_else(|| vec![1; parts]))?;
        let others = [
            extents.map(reshape).transpose()?,
            slice.map(|axis| Step::Slice { axis, start: start.unwrap_or(0), stop }),
            split.map(|axis| Step::Split { axis, sizes }),
            join.map(Step::Join),
            unstack.map(Step::Unstack),
            stack.map(Step::Stack),
        ];
        let mut given = transpose
            .map(TransposeValue::step)
            .into_iter()
            .chain(others.into_iter().flatten().map(Some));
        match (given.next(), given.next()) {
            (Some(step), None) => Ok(step),
            _ => Err(misuse(
                "a step has one of transpose, reshape, slice, split, join, unstack and stack",
            )),
        }
    }
}

fn checked_sizes(sizes: Vec<usize>) -> Result<Vec<usize>> {
    match sizes.is_empty() || sizes.contains(&0) {
        true => Err(misuse("sizes must be a list of numbers above 0")),
        false => Ok(sizes),
    }
}

fn steps(tables: Vec<StepTable>, parts: usize) -> Result<Vec<Step>> {
    if tables.len() > MOST_STEPS {
        return Err(misuse(format!("there are {} steps; the limit is {MOST_STEPS}", tables.len())));
    }
    tables.into_iter().filter_map(|table| table.step(parts).transpose()).collect()
}

pub(super) fn steps_for_one(tables: Vec<StepTable>) -> Result<Vec<Step>> {
    let steps = steps(tables, 1)?;
    match steps.iter().all(Step::keeps_to_one) {
        true => Ok(steps),
        false => Err(misuse("only the steps of a [[map]] can split, join, stack or unstack")),
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct MapTable {
    actual: OneOrMore,
    expected: OneOrMore,
    steps: Option<Vec<StepTable>>,
    #[serde(default)]
    expected_steps: Vec<StepTable>,
    #[serde(default)]
    each: BTreeMap<String, Vec<u64>>,
    #[serde(default)]
    tied: bool,
}

impl MapTable {
    pub(super) fn map(self) -> Result<Map> {
        let names = |texts: &OneOrMore| match texts.items() {
            [] => Err(misuse("a map needs a name in actual and one in expected")),
            texts => texts.iter().map(|text| Template::new(text)).collect::<Result<Vec<_>>>(),
        };
        let (actual, expected) = (names(&self.actual)?, names(&self.expected)?);
        let steps = self.steps.map(|tables| steps(tables, expected.len())).transpose()?;
        let expected_steps = steps_for_one(self.expected_steps)?;
        let (each, is_tied) = (self.each, self.tied);
        let map = Map { actual, expected, steps, expected_steps, each, is_tied, note: None };
        map.check().map(|()| map)
    }
}

const SHARDINGS: &str = r#"expected "replicated", "summed" or an axis, as in { join = 0 }"#;

#[derive(Deserialize)]
#[serde(untagged, expecting = r#"expected "replicated", "summed" or an axis, as in { join = 0 }"#)]
pub(super) enum ShardingValue {
    Word(String),
    Join(JoinTable),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct JoinTable {
    join: usize,
    sizes: Option<Vec<usize>>,
}

impl ShardingValue {
    pub(super) fn sharding(self) -> Result<Sharding> {
        match self {
            Self::Word(word) if word == "replicated" => Ok(Sharding::Replicated),
            Self::Word(word) if word == "summed" => Ok(Sharding::Summed),
            Self::Word(word) => Err(misuse(format!("ranks is {word:?}; {SHARDINGS}"))),
            Self::Join(JoinTable { join, sizes }) => {
                Ok(Sharding::Joined { axis: join, sizes: checked_sizes(sizes.unwrap_or(vec![1]))? })
            }
        }
    }
}
