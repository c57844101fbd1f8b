//! Which tensors are compared, with which, and how.

mod file;
mod patterns;

use patterns::{Glob, Rename};

use crate::{Criterion, Result, TensorView};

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
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Rules {
    pub(crate) criteria: Vec<Criterion>,
    pub(super) only: Vec<Glob>,
    ignore: Vec<Glob>,
    renames: Vec<Rename>,
    pub(crate) by_name: Vec<NameRule>,
}

#[derive(Clone, Debug)]
pub(crate) struct NameRule {
    pub(super) globs: Vec<Glob>,
    pub criteria: Vec<Criterion>,
    transpose: Option<Transpose>,
    reshape: Option<Vec<i64>>,
}

#[derive(Clone, Debug)]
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

    /// Replaces each match of `regex` in actual's names, after the renames given earlier. In `new`,
    /// `$1` or `\1` is the first group.
    pub fn rename(mut self, regex: &str, new: &str) -> Result<Self> {
        self.renames.push(Rename::new(regex, new)?);
        Ok(self)
    }

    pub(super) fn renamed(&self, name: &str) -> Option<String> {
        let apply = |new: Option<String>, rename: &Rename| {
            rename.apply(new.as_deref().unwrap_or(name)).or(new)
        };
        self.renames.iter().fold(None, apply)
    }

    /// The same, with each glob's brackets read as these names call for.
    pub(super) fn settled_by<'n>(&self, names: impl Iterator<Item = &'n str> + Clone) -> Self {
        let mut rules = self.clone();
        let of_rules = rules.by_name.iter_mut().flat_map(|rule| &mut rule.globs);
        for glob in rules.only.iter_mut().chain(&mut rules.ignore).chain(of_rules) {
            glob.settle(names.clone());
        }
        rules
    }

    /// Whether `only` spells out this very name.
    pub(super) fn asks_for(&self, name: &str) -> bool {
        self.only.iter().any(|glob| glob.text() == name)
    }

    /// `names` are those that one pair goes by.
    pub(super) fn selects(&self, names: &[&str]) -> bool {
        (self.only.is_empty() || any_match(&self.only, names)) && !any_match(&self.ignore, names)
    }

    pub(super) fn matching(&self, names: &[&str]) -> Vec<&NameRule> {
        self.by_name.iter().filter(|rule| any_match(&rule.globs, names)).collect()
    }
}

fn any_match(globs: &[Glob], names: &[&str]) -> bool {
    globs.iter().any(|glob| names.iter().any(|name| glob.matches(name)))
}

impl NameRule {
    /// Its globs, for messages.
    pub(crate) fn title(&self) -> String {
        let globs: Vec<_> = self.globs.iter().map(Glob::text).collect();
        format!("the rule for {}", globs.join(", "))
    }
}

/// The tensor, transposed and then reshaped by the first rule that says so. `None` if none does.
pub(super) fn arrange<'a>(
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
