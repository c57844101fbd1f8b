//! A report as one page that needs no other file. Its words come from here, ready to show, and
//! its script lays them out and draws the pictures.

use serde::Serialize;

use super::{
    Count, Divergence, Metrics, NotCompared, Report, Side, TensorReport, Verdict, summary, text,
};
use crate::{
    error::Printable,
    report::picture::{self, Picture},
    simd::in_default_mode,
};

const STYLE: &str =
    concat!(include_str!("page.css"), include_str!("table.css"), include_str!("pictures.css"));

const SCRIPT: &str = concat!(
    include_str!("elements.js"),
    include_str!("tooltip.js"),
    include_str!("numbers.js"),
    include_str!("axes.js"),
    include_str!("layers.js"),
    include_str!("columns.js"),
    include_str!("table.js"),
    include_str!("heat_map.js"),
    include_str!("plots.js"),
    include_str!("detail.js"),
    include_str!("summary.js"),
    include_str!("page.js"),
);

/// A folder can hold any number of things that are not compared.
const MOST_NOT_COMPARED: usize = 1000;
const MOST_PATTERNS: usize = 100;

impl Report {
    /// The report as the command's `--html` writes it: one page that works offline, with a table
    /// of the tensors and pictures of those that fail.
    pub fn to_html(&self) -> String {
        let page = in_default_mode(|| Page::of(self));
        let json = in_default_mode(|| serde_json::to_string(&page));
        let inputs = page.inputs.iter().map(|(side, name)| format!("{side:9}{name}\n"));
        let text = inputs.chain([self.to_string()]).collect::<String>();
        let (_, word) = text::heading(self.verdict);
        format!(
            include_str!("page.html"),
            word = word,
            style = STYLE,
            text = text.replace('&', "&amp;").replace('<', "&lt;"),
            // Only `<` can end a script element, or begin a comment in one.
            data = json.expect("a page has only text keys").replace('<', r"\u003c"),
            script = SCRIPT,
        )
    }
}

#[derive(Serialize)]
struct Page<'a> {
    verdict: Verdict,
    headline: String,
    inputs: Vec<(&'static str, String)>,
    notes: Vec<(&'static str, String)>,
    not_compared: Vec<[String; 2]>,
    /// How many more there are, which only the JSON lists.
    unlisted: usize,
    is_recorded: bool,
    metrics: [&'static str; 9],
    tensors: Vec<Entry<'a>>,
}

impl<'a> Page<'a> {
    fn of(report: &'a Report) -> Self {
        let first = report.tensors.iter().find(|tensor| tensor.divergence.is_some());
        let story = first.map(|first| summary::divergence(report, first).join("; "));
        let notes = (report.error.iter().map(|error| ("error", error.to_string())))
            .chain(summary::differing_inputs(report).map(|note| ("inputs", note)))
            .chain(story.map(|story| ("first", story)))
            .chain(summary::undiagnosed(report).map(|note| ("note", note)))
            .chain(report.patterns.iter().take(MOST_PATTERNS).map(|pattern| {
                let note = pattern.note.as_ref().map(|note| format!("; {note}"));
                ("paired", summary::in_words(pattern) + &note.unwrap_or_default())
            }))
            .chain(report.suggestions.iter().map(|s| ("suggests", s.message.clone())));
        let inputs = ["actual", "expected"].into_iter().zip(report.inputs.iter().flatten());
        let inputs = inputs.map(|(side, name)| (side, printable(name)));
        let not_compared = report.not_compared.iter().take(MOST_NOT_COMPARED);
        Self {
            verdict: report.verdict,
            headline: match &report.tensors[..] {
                [] => "nothing was compared".into(),
                [tensor] => printable(&text::title(tensor)),
                _ => summary::totals(report),
            },
            // An input in memory goes by the name of its side.
            inputs: inputs.filter(|(side, name)| side != name).collect(),
            notes: notes.map(|(label, note)| (label, printable(&note))).collect(),
            not_compared: not_compared.map(name_and_reason).collect(),
            unlisted: report.not_compared.len().saturating_sub(MOST_NOT_COMPARED),
            is_recorded: report.is_recorded,
            metrics: Metrics::default().by_name().map(|(name, _)| name),
            tensors: report.tensors.iter().map(Entry::of).collect(),
        }
    }
}

fn name_and_reason(NotCompared { name, reason, side }: &NotCompared) -> [String; 2] {
    let place = match side {
        Side::Actual => "actual",
        Side::Expected => "expected",
        Side::Both => "both",
    };
    [printable(name), printable(&format!("{reason} (in {place})"))]
}

#[derive(Serialize)]
struct Entry<'a> {
    name: String,
    verdict: Verdict,
    /// The headline's word for it.
    outcome: &'static str,
    divergence: Option<Divergence>,
    /// Why it fails, if it has no metrics.
    cause: Option<String>,
    shape: Option<&'a [usize]>,
    types: String,
    elements: u64,
    compared: u64,
    mismatches: Option<u64>,
    strays: Option<String>,
    metrics: Option<[String; 9]>,
    findings: Vec<(&'static str, String)>,
    warnings: Vec<(&'static str, String)>,
    facts: Vec<(&'static str, String)>,
    worst: Vec<[String; 4]>,
    picture: Option<&'a Picture>,
}

impl<'a> Entry<'a> {
    fn of(tensor: &'a TensorReport) -> Self {
        let metric = |(name, value)| text::metric_text(name, value);
        Self {
            name: printable(&tensor.name),
            verdict: tensor.verdict,
            outcome: match tensor.verdict {
                Verdict::Pass if tensor.is_identical() => "identical",
                Verdict::Pass => "close",
                Verdict::Fail | Verdict::ShapeMismatch => "different",
                Verdict::Missing | Verdict::Unexpected => "unpaired",
                Verdict::Error => "could not be compared",
            },
            divergence: tensor.divergence,
            cause: tensor.metrics.is_none().then(|| printable(&text::one_line(tensor))),
            shape: tensor.has_form().then_some(&tensor.shape),
            types: if tensor.has_form() { text::types(tensor) } else { String::new() },
            elements: tensor.elements,
            compared: tensor.compared.unwrap_or(tensor.elements),
            mismatches: tensor.mismatches,
            strays: text::strays(tensor),
            metrics: tensor.metrics.map(|metrics| metrics.by_name().map(metric)),
            findings: tensor.findings.iter().map(|f| (f.code, printable(&f.message))).collect(),
            warnings: tensor.warnings.iter().map(|w| (w.code, printable(&w.message))).collect(),
            facts: facts(tensor),
            worst: text::worst_rows(tensor),
            picture: tensor.picture.as_deref(),
        }
    }
}

/// The labelled lines of the text, but for those that the page shows in some other way.
fn facts(tensor: &TensorReport) -> Vec<(&'static str, String)> {
    let mut facts = Vec::new();
    let mut add = |label, lines: &mut dyn Iterator<Item = String>| {
        facts.extend(lines.map(|line| (label, printable(&line))));
    };
    add("actual", &mut text::origin(tensor));
    add("cause", &mut tensor.metrics.is_none().then(|| text::one_line(tensor)).into_iter());
    add("selected", &mut text::selected(tensor).into_iter());
    for criterion in &tensor.criteria {
        add("rule", &mut std::iter::once(text::spec(criterion)));
        add("rule", &mut criterion.formula().lines().map(String::from));
    }
    let failed = tensor.criteria.iter().filter(|criterion| !criterion.passed);
    let notes = failed.flat_map(|criterion| criterion.notes.iter().cloned());
    let label = if tensor.has_failed_criterion() { "failed" } else { "allowed" };
    add(label, &mut text::mismatches(tensor).into_iter().chain(notes));
    add("note", &mut tensor.criteria.iter().flat_map(|c| c.notices.iter().cloned()));
    add("special", &mut tensor.non_finite.iter().filter_map(text::special_values));
    add("passes at", &mut text::tightest(tensor).cloned());
    let is_left_out = tensor.has_failed_criterion() && tensor.picture.is_none();
    let reason =
        || format!("only the worst {} tensors have them", Count(picture::MOST_PICTURES as u64));
    add("pictures", &mut is_left_out.then(reason).into_iter());
    facts
}

fn printable(text: &str) -> String {
    Printable(text).to_string()
}
