//! TorchScript's code, which is never run. It says which attributes are parameters and buffers, and
//! it has numbers of its own, such as the epsilon of a norm.

use std::collections::{HashMap, HashSet};

use tensorcmp::Result;

use crate::{error::invalid, pickle::Budget, zip::Member};

#[derive(Default)]
pub(super) struct Code {
    /// By the full names of their classes.
    modules: HashMap<String, Module>,
    /// A line for each function or other class that has numbers.
    pub other_numbers: Vec<String>,
    /// What C++ saves only declares its tensors.
    pub has_functions: bool,
}

pub(super) struct Module {
    /// The attributes that its `state_dict()` has.
    pub state: HashSet<String>,
    /// Those in its code, each after a space.
    pub numbers: String,
}

impl Code {
    /// `path` is such as `__torch__/torch/nn/modules/linear`.
    pub(super) fn add(&mut self, path: &str, member: &Member, budget: &mut Budget) -> Result<()> {
        budget.allocate(member.len.saturating_mul(3))?;
        let text = String::from_utf8(member.head(member.len)?)
            .map_err(|_| invalid(format!("its member {:?} is not UTF-8", member.name)))?;
        self.has_functions |= text.lines().any(|line| line.trim_start().starts_with("def "));
        for definition in definitions(&text) {
            budget.allocate(2 * size_of::<(String, Module)>() + path.len())?;
            let name = definition.split([' ', '(', ':']).nth(1).unwrap_or_default();
            let numbers: String = numbers(definition).flat_map(|number| [" ", number]).collect();
            match (listed(definition, "__parameters__"), listed(definition, "__buffers__")) {
                (Some(parameters), Some(buffers)) => {
                    let mut state = HashSet::new();
                    for name in parameters.chain(buffers) {
                        budget.allocate(2 * size_of::<String>())?;
                        state.insert(name.into());
                    }
                    let class = format!("{}.{name}", path.replace('/', "."));
                    self.modules.insert(class, Module { state, numbers });
                }
                _ if numbers.is_empty() => {}
                _ => self.other_numbers.push(format!("{name}:{numbers}")),
            }
        }
        Ok(())
    }

    /// `None` for a class that is no module.
    pub(super) fn module(&self, (path, class): (&str, &str)) -> Option<&Module> {
        self.modules.get(&format!("{path}.{class}"))
    }
}

/// Each class or function: a line that is not indented, with those below it that are.
fn definitions(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let mut starts = text.match_indices('\n').map(|(at, _)| at + 1);
        let end = starts.find(|&start| !text[start..].starts_with(' ')).unwrap_or(text.len());
        let definition;
        (definition, text) = text.split_at(end);
        Some(definition).filter(|definition| !definition.is_empty())
    })
}

/// The names in a line such as `__buffers__ = ["mean", ]`.
fn listed<'a>(class: &'a str, list: &str) -> Option<impl Iterator<Item = &'a str>> {
    let names = class.lines().find_map(|line| line.trim_start().strip_prefix(list))?;
    Some(names.split('"').skip(1).step_by(2))
}

/// As they are written, outside strings.
fn numbers(code: &str) -> impl Iterator<Item = &str> {
    let unquoted = code.lines().flat_map(|line| line.split('"').step_by(2));
    let words =
        unquoted.flat_map(|x| x.split(|c: char| !c.is_alphanumeric() && !"_.+-".contains(c)));
    words.filter(|word| {
        let word = word.trim_start_matches('-');
        word.starts_with(|c: char| c.is_ascii_digit())
            || matches!(word, "True" | "False" | "inf" | "nan")
    })
}
