//! The rules file.

use serde::Deserialize;
use toml::Spanned;

use super::{
    NameRule, Overrides, Rules,
    arrangement::{self, MapTable, OneOrMore, ShardingValue, StepTable, TransposeValue},
    patterns::{Glob, misuse},
};
use crate::{Criterion, Error, IntoCriterion, Result, criteria::Auto};

const VERSION: i64 = 1;

/// Read first, since a later version may have keys that this one refuses.
#[derive(Deserialize)]
struct Versioned {
    version: Option<i64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "version")]
    _version: i64,
    criterion: Texts,
    #[serde(rename = "where")]
    mask_name: Option<String>,
    allow: Option<Spanned<f64>>,
    precision: Option<Spanned<String>>,
    only: Texts,
    ignore: Texts,
    #[serde(default)]
    rename: Vec<Spanned<RenameTable>>,
    #[serde(default)]
    rule: Vec<Spanned<RuleTable>>,
    #[serde(default)]
    map: Vec<Spanned<MapTable>>,
    pair: Option<Spanned<String>>,
    #[serde(default)]
    ranks: bool,
    #[serde(default)]
    common: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RenameTable {
    from: String,
    to: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RuleTable {
    #[serde(rename = "match")]
    globs: Spanned<OneOrMore>,
    criterion: Texts,
    #[serde(rename = "where")]
    mask_name: Option<String>,
    allow: Option<Spanned<f64>>,
    precision: Option<Spanned<String>>,
    transpose: Option<TransposeValue>,
    reshape: Option<Vec<i64>>,
    steps: Option<Vec<StepTable>>,
    ranks: Option<ShardingValue>,
}

type Texts = Option<Spanned<OneOrMore>>;

impl Rules {
    /// Reads the text of a rules file. An error names the line.
    pub fn from_toml(text: &str) -> Result<Self> {
        Self::read(Text { text: text.trim_start_matches('\u{feff}'), has_users_lines: true })
    }

    /// The same content as JSON, in which the version may be left out.
    pub(crate) fn from_json(text: &str) -> Result<Self> {
        let mut table: toml::Table =
            serde_json::from_str(text).map_err(|error| misuse(error.to_string()))?;
        table.entry("version").or_insert(VERSION.into());
        Self::read(Text { text: &table.to_string(), has_users_lines: false })
    }

    fn read(text: Text) -> Result<Self> {
        match text.parse::<Versioned>()?.version {
            Some(VERSION) => {}
            None => return Err(misuse(format!("it must start with version = {VERSION}"))),
            Some(other) => {
                let message = format!("it is of version {other}; this tensorcmp reads {VERSION}");
                return Err(misuse(message));
            }
        }
        let file: File = text.parse()?;
        let rename = |table: &Spanned<RenameTable>| {
            let RenameTable { from, to } = table.get_ref();
            super::Rename::new(from, to).map_err(|error| text.locate(error, table.span().start))
        };
        let map = |table: Spanned<MapTable>| {
            let start = table.span().start;
            table.into_inner().map().map_err(|error| text.locate(error, start))
        };
        let rules = Self {
            criteria: text.criteria(&file.criterion)?,
            overrides: text.overrides(file.mask_name, file.allow, file.precision)?,
            only: text.each(text.not_empty(file.only.as_ref())?, Glob::new)?,
            ignore: text.each(file.ignore.as_ref(), Glob::new)?,
            renames: file.rename.iter().map(rename).collect::<Result<_>>()?,
            by_name: file.rule.into_iter().map(|table| text.rule(table)).collect::<Result<_>>()?,
            maps: file.map.into_iter().map(map).collect::<Result<_>>()?,
            by_content: false,
            ranks: file.ranks,
            common: file.common,
        };
        let Some(by) = file.pair else { return Ok(rules) };
        rules.pair(by.get_ref()).map_err(|error| text.locate(error, by.span().start))
    }
}

struct Text<'a> {
    text: &'a str,
    /// If not, an error quotes its line, as the number would mean nothing.
    has_users_lines: bool,
}

impl Text<'_> {
    fn parse<T: serde::de::DeserializeOwned>(&self) -> Result<T> {
        toml::from_str(self.text).map_err(|error| {
            self.locate(misuse(error.message()), error.span().map_or(0, |span| span.start))
        })
    }

    fn locate(&self, error: Error, offset: usize) -> Error {
        let breaks = self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        match self.has_users_lines {
            true => error.at(format_args!("line {}", breaks + 1)),
            false => error.at(self.text.lines().nth(breaks).unwrap_or_default()),
        }
    }

    /// An empty list would be taken for none at all, which means the opposite.
    fn not_empty<'t>(
        &self,
        texts: Option<&'t Spanned<OneOrMore>>,
    ) -> Result<Option<&'t Spanned<OneOrMore>>> {
        match texts
            .filter(|texts| matches!(texts.get_ref(), OneOrMore::More(list) if list.is_empty()))
        {
            Some(texts) => {
                Err(self.locate(misuse("this list may not be empty"), texts.span().start))
            }
            None => Ok(texts),
        }
    }

    fn each<T>(
        &self,
        texts: Option<&Spanned<OneOrMore>>,
        read: impl Fn(&str) -> Result<T>,
    ) -> Result<Vec<T>> {
        let Some(texts) = texts else { return Ok(Vec::new()) };
        let items: Result<_> = texts.get_ref().items().iter().map(|text| read(text)).collect();
        items.map_err(|error| self.locate(error, texts.span().start))
    }

    fn criteria(&self, texts: &Texts) -> Result<Vec<Criterion>> {
        self.each(self.not_empty(texts.as_ref())?, |text| text.into_criterion())
    }

    fn overrides(
        &self,
        mask_name: Option<String>,
        allow: Option<Spanned<f64>>,
        precision: Option<Spanned<String>>,
    ) -> Result<Overrides> {
        // `auto` has both parameters, and knows what they may be.
        let allow = allow.map(|share| {
            let checked = Auto::new().allow(*share.get_ref()).into_criterion();
            checked
                .map(|_| *share.get_ref())
                .map_err(|error| self.locate(error, share.span().start))
        });
        let precision = precision.map(|name| {
            let checked = name
                .get_ref()
                .parse()
                .and_then(|dtype| Auto::new().precision(dtype).into_criterion().map(|_| dtype));
            checked.map_err(|error| self.locate(error, name.span().start))
        });
        Ok(Overrides { mask_name, allow: allow.transpose()?, precision: precision.transpose()? })
    }

    fn rule(&self, table: Spanned<RuleTable>) -> Result<NameRule> {
        let start = table.span().start;
        let RuleTable {
            globs,
            criterion,
            mask_name,
            allow,
            precision,
            transpose,
            reshape,
            steps,
            ranks,
        } = table.into_inner();
        let locate = |error| self.locate(error, start);
        let rule = NameRule {
            globs: self.each(self.not_empty(Some(&globs))?, Glob::new)?,
            criteria: self.criteria(&criterion)?,
            overrides: self.overrides(mask_name, allow, precision)?,
            must_match: false,
            transpose: transpose.map(TransposeValue::step),
            reshape: reshape.map(arrangement::reshape).transpose().map_err(locate)?,
            steps: steps.map(arrangement::steps_for_one).transpose().map_err(locate)?,
            sharding: ranks.map(ShardingValue::sharding).transpose().map_err(locate)?,
        };
        let arranges = rule.transpose.is_some() || rule.reshape.is_some();
        let cause = if arranges && rule.steps.is_some() {
            "with steps, a transpose or a reshape must be one of them"
        } else if rule.criteria.is_empty()
            && !arranges
            && rule.steps.is_none()
            && rule.sharding.is_none()
            && rule.overrides == Overrides::default()
        {
            "a rule needs a criterion, a transpose or a reshape, \
             or else steps, ranks, where, allow or precision"
        } else {
            return Ok(rule);
        };
        Err(locate(misuse(cause)))
    }
}
