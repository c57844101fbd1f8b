//! A report as text that fits a screen.

use std::fmt::{self, Write};

use anstyle::{AnsiColor, Style};

use super::{
    Brief, Count, CriterionReport, Metrics, NonFinite, Report, Shown, Table, TensorReport, Verdict,
    WorstElement, map,
};
use crate::{DType, Field, Value, error::Printable, simd::in_default_mode};

/// This many of the tensors that differ get a line each.
const LISTED_FAILURES: usize = 6;

/// The map takes only the lines that are left of these.
const SCREEN_LINES: usize = 30;

const GOOD: Style = AnsiColor::Green.on_default().bold();
const BAD: Style = AnsiColor::Red.on_default().bold();
const DOUBTFUL: Style = AnsiColor::Yellow.on_default().bold();
pub(super) const LABEL: Style = Style::new().dimmed();

/// The alternate form, `{:#}`, lists every failing tensor, however many screens that takes.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            in_default_mode(|| {
                Page::of(self, false, if f.alternate() { usize::MAX } else { LISTED_FAILURES })
            })
            .text
            .trim_end(),
        )
    }
}

impl Report {
    /// The same text as `Display` gives, coloured for a terminal.
    pub fn to_ansi(&self) -> String {
        in_default_mode(|| Page::of(self, true, LISTED_FAILURES)).text.trim_end().into()
    }
}

pub(super) struct Page {
    text: String,
    colour: bool,
}

impl Page {
    fn of(report: &Report, colour: bool, most_listed: usize) -> Self {
        let mut page = Self { text: String::new(), colour };
        match (&report.tensors[..], &report.error) {
            ([], Some(error)) => page.headed(BAD, "ERROR", error),
            ([tensor], _) if report.summary.unpaired == 0 || !report.passed() => {
                page.tensor(tensor);
                page.patterns(report);
                page.suggestions(report);
                page.section("left out", report.not_compared_line());
            }
            _ => page.many(report, most_listed),
        }
        page
    }

    /// The text for one tensor, with no colour.
    pub(super) fn plain(tensor: &TensorReport) -> String {
        let mut page = Self { text: String::new(), colour: false };
        page.tensor(tensor);
        page.text
    }

    /// Every line passes through here, so users' text is always escaped.
    pub(super) fn line(&mut self, style: Style, head: &str, text: impl fmt::Display) {
        let style = if self.colour && !head.trim().is_empty() { style } else { Style::new() };
        writeln!(self.text, "{style}{head}{style:#}{}", Printable(&text.to_string()))
            .expect("a string takes any text");
    }

    pub(super) fn headed(&mut self, style: Style, word: &str, text: impl fmt::Display) {
        self.line(style, &format!("{word} "), text);
    }

    /// Lines under one label.
    pub(super) fn section<T: fmt::Display>(
        &mut self,
        label: &str,
        lines: impl IntoIterator<Item = T>,
    ) {
        let style = if matches!(label, "warning" | "finding") { DOUBTFUL } else { LABEL };
        for (k, line) in lines.into_iter().enumerate() {
            self.line(style, &format!("  {:10}", if k == 0 { label } else { "" }), line);
        }
    }

    fn findings(&mut self, tensor: &TensorReport) {
        let lines = tensor.findings.iter().map(|f| format!("{}: {}", f.code, f.message));
        self.section("finding", lines.flat_map(|line| wrapped(&line)));
    }

    pub(super) fn tensor(&mut self, tensor: &TensorReport) {
        let (style, word) = heading(tensor.verdict);
        self.headed(style, word, title(tensor));
        self.section("actual", origin(tensor));
        let (Some(metrics), Some(non_finite)) = (&tensor.metrics, &tensor.non_finite) else {
            self.section("cause", [one_line(tensor)]);
            return self.findings(tensor);
        };
        self.section("selected", selected(tensor));
        let failed = || tensor.criteria.iter().filter(|criterion| !criterion.passed);
        if failed().next().is_none() {
            self.section("rule", [specs(tensor)]);
            self.section("allowed", mismatches(tensor));
            self.section("metrics", metrics.max_abs_error.map(|_| headline_metrics(tensor)));
            self.section("would see", tensor.detectable().map(detectable));
            self.findings(tensor);
            self.section("note", tensor.criteria.iter().flat_map(|c| &c.notices));
            return self.section("warning", remarks(tensor));
        }
        self.findings(tensor);
        for criterion in &tensor.criteria {
            let outcome = if criterion.passed { "  (holds)" } else { "" };
            let spec = format!("{}{outcome}", spec(criterion));
            self.section("rule", [&spec[..]].into_iter().chain(criterion.formula().lines()));
        }
        let notes = failed().flat_map(|c| c.notes.iter().chain(&c.notices)).cloned();
        self.section("failed", mismatches(tensor).into_iter().chain(notes));
        self.section("special", special_values(non_finite));
        self.section("worst", worst_table(tensor));
        failed().for_each(|criterion| self.section("first", first_table(tensor, criterion)));
        self.section("metrics", metrics_table(metrics));
        let hopeless = (non_finite.unmatched > 0)
            .then_some("no tolerance: a NaN or an infinity is on one side only");
        self.section("passes at", tightest(tensor).map(String::as_str).chain(hopeless));
        self.section("warning", remarks(tensor));
        let room = SCREEN_LINES.saturating_sub(self.text.lines().count());
        self.section("map", map::lines(tensor, room));
    }
}

/// A fault with a cause calls for a fix, and not for a looser tolerance.
pub(super) fn tightest(tensor: &TensorReport) -> impl Iterator<Item = &String> {
    tensor.criteria.iter().flat_map(|criterion| &criterion.offered).filter(|_| !tensor.has_cause())
}

/// A sentence in lines that fit beside a label. Those after the first are indented.
pub(super) fn wrapped(text: &str) -> Vec<String> {
    const WIDTH: usize = 88;
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < WIDTH => line.extend([" ", word]),
            Some(_) => lines.push(format!("  {word}")),
            None => lines.push(word.into()),
        }
    }
    lines
}

pub(super) fn heading(verdict: Verdict) -> (Style, &'static str) {
    match verdict {
        Verdict::Pass => (GOOD, "PASS"),
        Verdict::Error => (BAD, "ERROR"),
        _ => (BAD, "FAIL"),
    }
}

pub(super) fn title(tensor: &TensorReport) -> String {
    let gpu = tensor.device.filter(|&device| device != "cpu");
    let place = gpu.map(|gpu| format!(" on {gpu}")).unwrap_or_default();
    let form = tensor.has_form().then(|| format!("  {} {:?}{place}", types(tensor), tensor.shape));
    format!("{}{}", tensor.name, form.unwrap_or_default()).trim_start().into()
}

pub(super) fn types(tensor: &TensorReport) -> String {
    let sides = [
        (&tensor.actual_format, tensor.actual_dtype),
        (&tensor.expected_format, tensor.expected_dtype),
    ];
    let mut dtypes: Vec<_> = sides
        .iter()
        .filter_map(|(format, dtype)| format.as_deref().or(dtype.map(DType::name)))
        .collect();
    dtypes.dedup();
    dtypes.join(" against ")
}

pub(crate) fn specs(tensor: &TensorReport) -> String {
    tensor.criteria.iter().map(spec).collect::<Vec<_>>().join(" and ")
}

pub(super) fn spec(criterion: &CriterionReport) -> String {
    let origin = criterion.origin.as_ref().map(|origin| format!("  ({origin})"));
    format!("{}{}", criterion.spec, origin.unwrap_or_default())
}

pub(super) fn remarks(tensor: &TensorReport) -> impl Iterator<Item = String> {
    tensor.warnings.iter().map(|warning| format!("{}: {}", warning.code, warning.message))
}

fn ranks(tensor: &TensorReport) -> Option<String> {
    match &Vec::from_iter(tensor.ranks.iter().map(u64::to_string))[..] {
        [] => None,
        [one] => Some(format!("rank {one}")),
        [others @ .., last] => Some(format!("ranks {} and {last}", others.join(", "))),
    }
}

/// Where in actual a tensor comes from, if its name does not say.
pub(super) fn origin(tensor: &TensorReport) -> impl Iterator<Item = String> {
    let ranks = ranks(tensor).map(|ranks| match &tensor.message {
        Some(message) => format!("{message}, which stands as expected here"),
        None => format!("the fault is on {ranks}"),
    });
    tensor.actual_name.clone().into_iter().chain(ranks)
}

/// Why a tensor did not pass.
pub(super) fn one_line(tensor: &TensorReport) -> String {
    if let Some(cause) =
        tensor.message.clone().or(tensor.error.as_ref().map(|error| error.to_string()))
    {
        return cause;
    }
    match tensor.criteria.iter().find(|criterion| !criterion.passed) {
        Some(failed) => {
            let what = mismatches(tensor)
                .or_else(|| failed.headline.clone())
                .unwrap_or_else(|| format!("{} does not hold", failed.name));
            let what = ranks(tensor).map_or(what.clone(), |ranks| format!("{what} on {ranks}"));
            format!("{what}, {}", strays(tensor).unwrap_or_else(|| headline_metrics(tensor)))
        }
        None => remarks(tensor).next().unwrap_or_default(),
    }
}

/// The metrics leave these elements out, so alone they would make the tensor look right.
pub(super) fn strays(tensor: &TensorReport) -> Option<String> {
    let (what, count) = match tensor.non_finite? {
        NonFinite { unmatched: count @ 1.., .. } => ("NaN or Inf on one side", count),
        NonFinite { actual_nan: count @ 1.., .. } if rejects_nan(tensor) => {
            ("NaN on both sides", count)
        }
        _ => return None,
    };
    Some(format!("{what} in {}", Count(count).of("element", "elements")))
}

/// Some upstream criteria have no `equal_nan`, so only their mismatches tell.
fn rejects_nan(tensor: &TensorReport) -> bool {
    let mut failed = tensor.criteria.iter().filter(|criterion| !criterion.passed);
    failed.any(|criterion| {
        criterion.params.get("equal_nan") == Some(&Field::Bool(false))
            || tensor.worst.iter().any(|element| element.actual.is_nan())
    })
}

fn detectable(limits: [f64; 2]) -> String {
    let [whole, row] = limits.map(|limit| Brief(limit.into(), 2));
    format!("rel_l2 above {whole} in the whole, or above {row} in one typical row")
}

pub(super) fn selected(tensor: &TensorReport) -> Option<String> {
    let compared = tensor.compared.filter(|&compared| compared < tensor.elements)?;
    Some(format!("{} of {}", Count(compared), Count(tensor.elements).of("element", "elements")))
}

pub(super) fn mismatches(tensor: &TensorReport) -> Option<String> {
    let count = tensor.mismatches.filter(|&count| count > 0)?;
    let compared = tensor.compared?;
    let percent = 100.0 * count as f64 / compared as f64;
    // Rounding must not make "nearly all" read as "all".
    let percent = Brief(if count < compared { percent.min(99.9) } else { percent }.into(), 3);
    Some(format!("{} of {} ({percent}%)", Count(count), Count(compared).of("element", "elements")))
}

pub(super) fn metric_text(name: &str, value: Option<Value>) -> String {
    let digits = if matches!(name, "cosine" | "pearson") { 7 } else { 3 };
    value.map_or("n/a".into(), |value| Brief(value, digits).to_string())
}

pub(super) fn headline_metrics(tensor: &TensorReport) -> String {
    let headlines = tensor
        .metrics
        .unwrap_or_default()
        .by_name()
        .into_iter()
        .filter(|(name, _)| ["max_abs_error", "rel_l2"].contains(name));
    headlines
        .map(|(name, value)| format!("{name} {}", metric_text(name, value)))
        .collect::<Vec<_>>()
        .join(", ")
}

fn metrics_table(metrics: &Metrics) -> Vec<String> {
    let mut table = Table::default();
    for row in metrics.by_name().chunks(3) {
        table.row(row.iter().map(|&(name, value)| format!("{name} {}", metric_text(name, value))));
    }
    if metrics.max_abs_error.is_some() {
        table.lines()
    } else {
        vec!["none: no pair is finite".into()]
    }
}

pub(super) fn special_values(counts: &NonFinite) -> Option<String> {
    let side = |nan, inf| format!("{} NaN and {} Inf", Count(nan), Count(inf));
    let (actual, expected) = (
        side(counts.actual_nan, counts.actual_inf),
        side(counts.expected_nan, counts.expected_inf),
    );
    counts.any().then(|| format!("actual has {actual}; expected has {expected}"))
}

fn worst_table(tensor: &TensorReport) -> Vec<String> {
    let (mut table, rows) = (Table::default(), worst_rows(tensor));
    if !rows.is_empty() {
        table.row(["index", "actual", "expected", "error"]);
    }
    rows.into_iter().for_each(|row| table.row(row));
    table.lines()
}

pub(super) fn worst_rows(tensor: &TensorReport) -> Vec<[String; 4]> {
    let (Some(actual), Some(expected)) = (tensor.actual_dtype, tensor.expected_dtype) else {
        return Vec::new();
    };
    let row = |element: &WorstElement| {
        [
            format!("{:?}", element.index),
            Shown(element.actual, actual).to_string(),
            Shown(element.expected, expected).to_string(),
            Brief(element.error, 3).to_string(),
        ]
    };
    tensor.worst.iter().map(row).collect()
}

/// The first mismatches, for the criteria whose upstream prints them.
fn first_table(tensor: &TensorReport, criterion: &CriterionReport) -> Vec<String> {
    let Some(Field::List(records)) = criterion.figures.get("first_mismatches") else {
        return Vec::new();
    };
    let cell = |(key, field): (&str, &Field)| match (key, field) {
        ("actual" | "expected", Field::Number(x)) => {
            Shown(*x, tensor.actual_dtype.unwrap_or(DType::F64)).to_string()
        }
        (_, Field::Number(x)) => Shown(*x, DType::F32).to_string(),
        _ => field.to_string(),
    };
    let mut table = Table::default();
    for (k, record) in records.iter().enumerate() {
        let Field::Record(fields) = record else { continue };
        if k == 0 {
            table.row(fields.iter().map(|(key, _)| key));
        }
        table.row(fields.iter().map(cell));
    }
    table.lines()
}
