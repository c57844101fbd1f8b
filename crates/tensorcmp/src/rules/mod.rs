//! Which tensors are compared, with which, and how.

mod file;
mod matcher;
mod pattern_set;
mod patterns;

pub(crate) use matcher::Matcher;
use patterns::{Glob, Rename};

use serde::{Deserialize, Serialize};

use crate::{Criterion, DType, IntoCriterion, Result, TensorView};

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
    transpose: Option<Transpose>,
    reshape: Option<Vec<i64>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Transpose {
    Reverse(bool),
    Axes(Vec<usize>),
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
}

impl NameRule {
    /// Its globs, for messages.
    pub(crate) fn title(&self) -> String {
        let globs: Vec<_> = self.globs.iter().map(Glob::text).collect();
        format!("the rule for {}", globs.join(", "))
    }
}

/// The tensor, transposed and then reshaped by the first rule that says so. `None` if none does.
pub(crate) fn arrange<'a>(
    tensor: &TensorView<'a>,
    rules: &[&NameRule],
) -> Option<Result<TensorView<'a>>> {
    let transpose = rules.iter().find_map(|rule| rule.transpose.as_ref());
    let reshape = rules.iter().find_map(|rule| rule.reshape.as_deref());
    (transpose.is_some() || reshape.is_some()).then(|| {
        let tensor = match transpose {
            None | Some(Transpose::Reverse(false)) => tensor.clone(),
            Some(Transpose::Axes(axes)) => tensor.transposed(axes)?,
            Some(Transpose::Reverse(true)) => {
                tensor.transposed(&Vec::from_iter((0..tensor.shape().len()).rev()))?
            }
        };
        let Some(extents) = reshape else { return Ok(tensor) };
        let given = extents.iter().filter_map(|&extent| usize::try_from(extent).ok());
        let rest = tensor.len() / given.fold(1, usize::saturating_mul).max(1);
        let shape: Vec<_> = extents.iter().map(|&n| usize::try_from(n).unwrap_or(rest)).collect();
        tensor.reshaped(&shape)
    })
}
