//! Rules as the text of a rules file.

use std::fmt::{self, Display, Write};

use super::{Map, NameRule, Overrides, Rules, Sharding, Step, patterns::Glob};
use crate::error::Printable;

/// The first line of such a file, by which it is known.
pub const SAVED_RULES: &str = "# The pairing that tensorcmp used. Give this file to --config.";

impl Rules {
    /// With `found` in place of the search that found them.
    pub(crate) fn to_toml(&self, found: &[Map]) -> String {
        let mut text = String::new();
        self.write(found, &mut text).expect("a string takes any text");
        text
    }

    fn write(&self, found: &[Map], out: &mut String) -> fmt::Result {
        writeln!(out, "{SAVED_RULES}\nversion = 1")?;
        texts(out, "criterion", &self.criteria)?;
        overrides(out, &self.overrides)?;
        texts(out, "only", self.only.iter().map(Glob::text))?;
        texts(out, "ignore", self.ignore.iter().map(Glob::text))?;
        for (key, _) in [("common", self.common), ("ranks", self.ranks)].iter().filter(|x| x.1) {
            writeln!(out, "{key} = true")?;
        }
        for rename in &self.renames {
            let [from, to] = rename.texts().map(quoted);
            writeln!(out, "\n[[rename]]\nfrom = {from}\nto = {to}")?;
        }
        self.by_name.iter().try_for_each(|own| rule(out, own))?;
        self.maps.iter().chain(found).try_for_each(|own| map(out, own))
    }
}

fn quoted(text: impl Display) -> String {
    toml::Value::from(text.to_string()).to_string()
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    format!("[{}]", Vec::from_iter(items).join(", "))
}

fn texts(out: &mut String, key: &str, texts: impl IntoIterator<Item: Display>) -> fmt::Result {
    match &Vec::from_iter(texts.into_iter().map(quoted))[..] {
        [] => Ok(()),
        [one] => writeln!(out, "{key} = {one}"),
        more => writeln!(out, "{key} = {}", list(more.iter().cloned())),
    }
}

fn overrides(out: &mut String, own: &Overrides) -> fmt::Result {
    let Overrides { mask_name, allow, precision } = own;
    texts(out, "where", mask_name)?;
    allow.iter().try_for_each(|share| writeln!(out, "allow = {share:?}"))?;
    texts(out, "precision", precision)
}

fn rule(out: &mut String, rule: &NameRule) -> fmt::Result {
    writeln!(out, "\n[[rule]]")?;
    texts(out, "match", rule.globs.iter().map(Glob::text))?;
    texts(out, "criterion", &rule.criteria)?;
    overrides(out, &rule.overrides)?;
    match &rule.transpose {
        Some(Some(step)) => writeln!(out, "{}", keys(step))?,
        Some(None) => writeln!(out, "transpose = false")?,
        None => {}
    }
    rule.reshape.iter().try_for_each(|step| writeln!(out, "{}", keys(step)))?;
    rule.steps.iter().try_for_each(|own| steps(out, "steps", own))?;
    match &rule.sharding {
        Some(Sharding::Replicated) => writeln!(out, "ranks = \"replicated\""),
        Some(Sharding::Summed) => writeln!(out, "ranks = \"summed\""),
        Some(Sharding::Joined { axis, sizes }) if sizes.len() == 1 => {
            writeln!(out, "ranks = {{ join = {axis} }}")
        }
        Some(Sharding::Joined { axis, sizes }) => {
            writeln!(out, "ranks = {{ join = {axis}, sizes = {sizes:?} }}")
        }
        None => Ok(()),
    }
}

fn map(out: &mut String, map: &Map) -> fmt::Result {
    writeln!(out, "\n[[map]]")?;
    map.note.iter().try_for_each(|note| writeln!(out, "# Note: {}.", Printable(note)))?;
    texts(out, "actual", &map.actual)?;
    texts(out, "expected", &map.expected)?;
    map.steps.iter().try_for_each(|own| steps(out, "steps", own))?;
    if !map.expected_steps.is_empty() {
        steps(out, "expected_steps", &map.expected_steps)?;
    }
    if map.is_tied {
        writeln!(out, "tied = true")?;
    }
    let key = |name: &String| if name.is_ascii() { name.clone() } else { quoted(name) };
    map.each
        .iter()
        .try_for_each(|(name, numbers)| writeln!(out, "each.{} = {numbers:?}", key(name)))
}

fn steps(out: &mut String, key: &str, steps: &[Step]) -> fmt::Result {
    writeln!(out, "{key} = {}", list(steps.iter().map(|step| format!("{{ {} }}", keys(step)))))
}

fn keys(step: &Step) -> String {
    match step {
        Step::Transpose(None) => "transpose = true".into(),
        Step::Transpose(Some(axes)) => format!("transpose = {axes:?}"),
        Step::Reshape(extents) => format!("reshape = {extents:?}"),
        Step::Slice { axis, start, stop } => {
            let start = Some(start).filter(|&&start| start > 0).map(|x| format!(", start = {x}"));
            let stop = stop.map(|stop| format!(", stop = {stop}"));
            format!("slice = {axis}{}{}", start.unwrap_or_default(), stop.unwrap_or_default())
        }
        Step::Split { axis, sizes } => format!("split = {axis}, sizes = {sizes:?}"),
        Step::Join(axis) => format!("join = {axis}"),
        Step::Unstack(axis) => format!("unstack = {axis}"),
        Step::Stack(axis) => format!("stack = {axis}"),
    }
}
