//! Which tensors are compared, with which, and how.

mod arrangement;
mod file;
mod map;
mod matcher;
mod pattern_set;
mod patterns;
pub(crate) mod steps;
mod template;
mod write;

pub(crate) use map::Map;
pub(crate) use matcher::Matcher;
use patterns::{Glob, Rename};
pub(crate) use steps::{Arranged, Step};
pub(crate) use template::{Cut, Names, Template};
pub use write::SAVED_RULES;

use serde::{Deserialize, Serialize};

use crate::{Criterion, DType, Error, ErrorCode, IntoCriterion, Result};

/// Chooses and pairs named tensors, and gives some of them criteria of their own.
///
/// ```
/// use tensorcmp::{Comparison, Rules};
///
/// let file = r#"
///     version = 1
///
///     [[rule]]
///     match = "*.c_attn.weight"
///     transpose = true
///     criterion = "exact"
/// "#;
/// let rules = Rules::from_toml(file)?.rename(r"^model\.", "")?.ignore("*.attn.bias")?;
/// let comparison = Comparison::new().rules(rules);
/// # Ok::<(), tensorcmp::Error>(())
/// ```
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[must_use]
pub struct Rules {
    pub(crate) criteria: Vec<Criterion>,
    pub(crate) overrides: Overrides,
    only: Vec<Glob>,
    ignore: Vec<Glob>,
    renames: Vec<Rename>,
    pub(crate) by_name: Vec<NameRule>,
    pub(crate) maps: Vec<Map>,
    pub(crate) by_content: bool,
    pub(crate) ranks: bool,
    pub(crate) common: bool,
}

/// The options that a rules file can have too, for all tensors or for some.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Overrides {
    /// The tensor in expected that is the mask.
    pub mask_name: Option<String>,
    /// The parameter `allow`, for the criteria that have it.
    pub allow: Option<f64>,
    /// Likewise.
    pub precision: Option<DType>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct NameRule {
    globs: Vec<Glob>,
    pub criteria: Vec<Criterion>,
    pub overrides: Overrides,
    /// Whether it was given by [`Rules::criteria`], and not in a file that may serve other inputs too.
    pub must_match: bool,
    /// `Some(None)` says that the tensor is not transposed, whatever later rules say.
    pub transpose: Option<Option<Step>>,
    reshape: Option<Step>,
    pub steps: Option<Vec<Step>>,
    pub sharding: Option<Sharding>,
}

/// How the ranks of a tensor-parallel run share a tensor.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Sharding {
    Replicated,
    Summed,
    /// Each rank has a piece of each of some fused parts, whose extents are in the ratio of `sizes`.
    Joined {
        axis: usize,
        sizes: Vec<usize>,
    },
}

impl Rules {
    /// Every tensor is paired with the one of the same name.
    pub fn new() -> Self {
        Self::default()
    }

    /// Compares only the names that match this glob, or another given here. It is an error if it
    /// matches none.
    ///
    /// A glob matches a whole name. It has `*` (dots included), `?`, `[0-3]` and `{q,k,v}`.
    pub fn only(mut self, glob: &str) -> Result<Self> {
        self.only.push(Glob::new(glob)?);
        Ok(self)
    }

    /// Leaves out the names that match this glob.
    pub fn ignore(mut self, glob: &str) -> Result<Self> {
        self.ignore.push(Glob::new(glob)?);
        Ok(self)
    }

    /// Gives the names that match this glob criteria of their own, which must all hold. The first
    /// such glob that matches wins, and all outrank a file's rules. It is an error if it matches
    /// no name.
    pub fn criteria(
        mut self,
        glob: &str,
        criteria: impl IntoIterator<Item: IntoCriterion>,
    ) -> Result<Self> {
        let criteria: Vec<_> =
            criteria.into_iter().map(IntoCriterion::into_criterion).collect::<Result<_>>()?;
        if criteria.is_empty() {
            return Err(patterns::misuse(format!("the list of criteria for {glob:?} is empty")));
        }
        let rule = NameRule {
            globs: vec![Glob::new(glob)?],
            criteria,
            must_match: true,
            ..NameRule::default()
        };
        self.by_name.insert(self.by_name.partition_point(|rule| rule.must_match), rule);
        Ok(self)
    }

    /// Replaces each match of `regex` in actual's names, after the renames given earlier. In `new`,
    /// `$1` or `\1` is the first group.
    pub fn rename(mut self, regex: &str, new: &str) -> Result<Self> {
        self.renames.push(Rename::new(regex, new)?);
        Ok(self)
    }

    /// Pairs by shapes and values what names leave unpaired. [`Report::patterns`](crate::Report)
    /// says how, and a tensor that breaks its pattern fails.
    pub fn pair_by_content(self) -> Self {
        Self { by_content: true, ..self }
    }

    /// Actual holds the ranks of a tensor-parallel run, which are joined to expected's shapes. Each
    /// of its names starts with its rank's, as in `rank0/h.0.weight`.
    pub fn ranks(self) -> Self {
        Self { ranks: true, ..self }
    }

    /// A name that only one input has is counted and listed, and does not fail.
    pub fn common(self) -> Self {
        Self { common: true, ..self }
    }

    /// As `--pair` takes it.
    pub(crate) fn pair(self, by: &str) -> Result<Self> {
        const WAYS: [&str; 2] = ["name", "content"];
        match WAYS.contains(&by) {
            true => Ok(Self { by_content: by == "content", ..self }),
            false => Err(Error::unknown(ErrorCode::Usage, "pairing", by, WAYS)),
        }
    }
}

impl NameRule {
    /// Its globs, for messages.
    pub(crate) fn title(&self) -> String {
        let globs: Vec<_> = self.globs.iter().map(Glob::text).collect();
        format!("the rule for {}", globs.join(", "))
    }
}

/// Those of the first rule that has steps; or else the first transpose, and then the first reshape.
pub(crate) fn steps_of(rules: &[&NameRule]) -> Option<Vec<Step>> {
    let arranges = |rule: &&&NameRule| {
        rule.steps.is_some() || rule.transpose.is_some() || rule.reshape.is_some()
    };
    let plain = || {
        let transpose = rules.iter().find_map(|rule| rule.transpose.clone()).flatten();
        transpose.into_iter().chain(rules.iter().find_map(|rule| rule.reshape.clone())).collect()
    };
    rules.iter().find(arranges).map(|first| first.steps.clone().unwrap_or_else(plain))
}
