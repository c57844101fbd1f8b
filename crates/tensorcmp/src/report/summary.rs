//! The text for many tensors: the counts, where the error enters, and then the worst.

use super::{
    Brief, Count, Divergence, Pattern, Report, Side, Table, TensorReport, UNCOMMON, Verdict,
    text::{LABEL, Page, heading, headline_metrics, one_line, specs, strays, wrapped},
};

/// The most lines in each list, but for that of the tensors that differ.
const LISTED: usize = 4;

/// A model of one kind of layer has fewer patterns than this.
const LISTED_PATTERNS: usize = 24;

/// The long form shows each tensor that differs in full, if there are no more than this.
const ALL_SHOWN: usize = 3;

impl Report {
    /// The places of the failures that the text may show in full. The short form has only the first.
    pub(crate) fn shown_in_turn(&self) -> impl Iterator<Item = usize> {
        let can_be_shown =
            |(_, own): &(_, &TensorReport)| own.verdict == Verdict::Fail && own.metrics.is_some();
        let mut all = Vec::from_iter(self.tensors.iter().enumerate().filter(can_be_shown));
        all.sort_by(|(_, x), (_, y)| y.badness().total_cmp(&x.badness()));
        all.sort_by_key(|(_, own)| self.first_divergence.as_ref() != Some(&own.name));
        all.into_iter().map(|(place, _)| place)
    }
}

impl Page {
    pub(super) fn many(&mut self, report: &Report, most_listed: usize) {
        let (style, word) = heading(report.verdict);
        self.headed(style, word, totals(report));
        self.section("inputs", differing_inputs(report));
        let with = |verdicts: &[Verdict]| -> Vec<_> {
            report.tensors.iter().filter(|tensor| verdicts.contains(&tensor.verdict)).collect()
        };
        let mut different = with(&[Verdict::Fail, Verdict::ShapeMismatch]);
        let is_first =
            |tensor: &&TensorReport| report.first_divergence.as_ref() == Some(&tensor.name);
        if let Some(first) = different.iter().copied().find(is_first) {
            self.section("first", divergence(report, first));
        }
        different.sort_by(|x, y| y.badness().total_cmp(&x.badness()));
        let others = if most_listed == usize::MAX { most_listed } else { LISTED };
        self.tensors("worst", &different, most_listed);
        self.section("", undiagnosed(report));
        self.tensors("unpaired", &with(&[Verdict::Missing, Verdict::Unexpected]), others);
        let uncommon = report.not_compared.iter().filter(|own| own.reason == UNCOMMON).map(|own| {
            let side = if own.side == Side::Actual { "actual" } else { "expected" };
            format!("{}  only in {side}", own.name)
        });
        self.list("unpaired", uncommon, others);
        self.tensors("error", &with(&[Verdict::Error]), others);
        self.patterns(report);
        self.suggestions(report);
        self.section("left out", report.not_compared_line());

        let passed = with(&[Verdict::Pass]);
        if different.is_empty() {
            self.closest_call(&passed);
        }
        let truncated = passed
            .iter()
            .flat_map(|t| t.findings.iter().map(move |f| (*t, f.code, &f.message[..])));
        self.list("finding", by_code(truncated).into_iter(), LISTED);
        self.list("warning", report.warning_lines().into_iter(), LISTED);

        let shows_all = most_listed == usize::MAX && different.len() <= ALL_SHOWN;
        for place in report.shown_in_turn().take(if shows_all { ALL_SHOWN } else { 1 }) {
            self.line(LABEL, "", "");
            self.tensor(&report.tensors[place]);
        }
    }

    /// Those with a note come first. What an architecture merely renames is only counted.
    pub(super) fn patterns(&mut self, report: &Report) {
        let is_plain = |own: &&Pattern| own.origin == "architecture" && own.steps.is_empty();
        let (plain, mut listed): (Vec<_>, Vec<_>) = report.patterns.iter().partition(is_plain);
        listed.sort_by_key(|pattern| pattern.note.is_none());
        let lines = listed.iter().take(LISTED_PATTERNS).flat_map(|pattern| {
            let note = pattern.note.iter().flat_map(|note| wrapped(&format!("  {note}")));
            [in_words(pattern)].into_iter().chain(note)
        });
        let renamed = Count(plain.iter().map(|pattern| pattern.count).sum());
        let renamed = (renamed.0 > 0)
            .then(|| renamed.of("tensor", "tensors") + " by the GGUF architecture's names alone");
        self.section("paired", lines.chain(renamed));
        self.and_more(listed.len().saturating_sub(LISTED_PATTERNS));
    }

    pub(super) fn suggestions(&mut self, report: &Report) {
        self.list("suggests", report.suggestions.iter().map(|s| s.message.clone()), LISTED);
    }

    fn tensors(&mut self, label: &str, tensors: &[&TensorReport], most: usize) {
        let mut table = Table::default();
        for tensor in tensors.iter().take(most) {
            let origin = tensor.divergence.map(|divergence| match divergence {
                Divergence::Enters => "enters",
                Divergence::Inherited => "inherited",
            });
            let cause = tensor.findings.first().filter(|finding| finding.code != "unexplained");
            let cause = cause.map(|finding| format!("{}: ", finding.code));
            let line = cause.unwrap_or_default() + &one_line(tensor);
            table.row([&tensor.name[..]].into_iter().chain(origin).chain([&line[..]]));
        }
        self.section(label, table.lines());
        self.and_more(tensors.len().saturating_sub(most));
    }

    fn list(&mut self, label: &str, mut lines: impl Iterator<Item = String>, most: usize) {
        self.section(label, lines.by_ref().take(most));
        self.and_more(lines.count());
    }

    fn and_more(&mut self, more: usize) {
        let text = format!("and {} more; the JSON report has them all", Count(more as u64));
        self.section("", (more > 0).then_some(text));
    }

    /// What a pass rests on: the largest error that was let through, and by which rule.
    fn closest_call(&mut self, passed: &[&TensorReport]) {
        let furthest = passed.iter().max_by(|x, y| x.badness().total_cmp(&y.badness()));
        let Some(tensor) = furthest else { return };
        if tensor.badness() > 0.0 {
            self.section("furthest", [format!("{}  {}", tensor.name, headline_metrics(tensor))]);
        }
        let rule = specs(tensor);
        if tensor.badness() > 0.0 || passed.iter().all(|other| specs(other) == rule) {
            self.section("rule", [rule]);
        }
        let mut limits: Vec<_> =
            passed.iter().filter_map(|t| Some((t.detectable()?[0], t))).collect();
        limits.sort_by(|x, y| x.0.total_cmp(&y.0));
        if let Some((highest, tensor)) = limits.last() {
            let [median, highest] =
                [limits[limits.len() / 2].0, *highest].map(|x| Brief(x.into(), 2));
            let name = &tensor.name;
            let text = format!(
                "rel_l2 above {median} in a typical tensor, and at worst {highest}, in {name}"
            );
            self.section("would see", [text]);
        }
    }
}

impl Report {
    pub(super) fn not_compared_line(&self) -> Option<String> {
        let names = self.not_compared.iter().take(LISTED).map(|left_out| &left_out.name[..]);
        let names = names.collect::<Vec<_>>().join(", ");
        Some(match &self.not_compared[..] {
            [] => return None,
            [only] => format!("not compared: {names} ({})", only.reason),
            all if all.len() <= LISTED => {
                format!("not compared: {names}; the JSON report says why")
            }
            all => {
                let more = Count((all.len() - LISTED) as u64);
                format!("not compared: {names} and {more} more; the JSON report has them all")
            }
        })
    }

    /// A line for each warning, or one for many of a kind, such as a checkpoint's zero biases.
    pub(crate) fn warning_lines(&self) -> Vec<String> {
        let passed = self.tensors.iter().filter(|tensor| !tensor.differs());
        by_code(passed.flat_map(|t| t.warnings.iter().map(move |w| (t, w.code, &w.message[..]))))
    }
}

pub(super) fn in_words(Pattern { actual, expected, steps, count, .. }: &Pattern) -> String {
    let mut text = actual.join(", ");
    if actual != expected {
        text += &format!(" as {}", expected.join(", "));
    }
    if *count > 1 {
        text += &format!(" ({} times)", Count(*count));
    }
    if !steps.is_empty() {
        text += &format!(": {}", steps.join(", "));
    }
    text
}

/// One line for each code, which gives the first tensor's message.
fn by_code<'a>(remarks: impl Iterator<Item = (&'a TensorReport, &'a str, &'a str)>) -> Vec<String> {
    let mut kinds: Vec<(_, u64)> = Vec::new();
    for remark @ (_, code, _) in remarks {
        match kinds.iter_mut().find(|((_, known, _), _)| *known == code) {
            Some((_, others)) => *others += 1,
            None => kinds.push((remark, 0)),
        }
    }
    let line = |((tensor, code, message), others): ((&TensorReport, _, _), _)| {
        let others =
            if others > 0 { format!(" and {} more", Count(others)) } else { String::new() };
        format!("{}{others}  {code}: {message}", tensor.name).trim_start().into()
    };
    kinds.into_iter().map(line).collect()
}

pub(super) fn differing_inputs(report: &Report) -> Option<String> {
    let (first, others) = report.differing_inputs.split_first()?;
    let more = if others.is_empty() {
        String::new()
    } else {
        format!(" and {} more", Count(others.len() as u64))
    };
    Some(format!("the two runs were given different inputs: {first}{more}"))
}

pub(super) fn undiagnosed(report: &Report) -> Option<String> {
    let others = Count(report.summary.undiagnosed);
    (others.0 > 0)
        .then(|| format!("only the first and the worst were diagnosed, and not the other {others}"))
}

pub(super) fn totals(report: &Report) -> String {
    let counts = &report.summary;
    let mut text = format!(
        "{} tensors: {} identical, {} close, {} different, {} unpaired",
        Count(counts.identical + counts.close + counts.different + counts.unpaired + counts.errors),
        Count(counts.identical),
        Count(counts.close),
        Count(counts.different),
        Count(counts.unpaired)
    );
    if counts.errors > 0 {
        text += &format!(", {} could not be compared", Count(counts.errors));
    }
    if counts.ignored > 0 {
        text += &format!("; {} ignored", Count(counts.ignored));
    }
    text
}

pub(super) fn divergence(report: &Report, first: &TensorReport) -> Vec<String> {
    let brief = |tensor: &TensorReport| Brief(tensor.badness().into(), 2);
    let unmeasured = |tensor: &TensorReport| match tensor.non_finite {
        Some(_) => strays(tensor),
        None => Some("no elements that can be compared".into()),
    };
    let error = |tensor| unmeasured(tensor).unwrap_or_else(|| format!("rel_l2 {}", brief(tensor)));
    let (before, after) =
        report.tensors.split_at(report.tensors.element_offset(first).unwrap_or(0));
    let marked = |mark| after[1..].iter().filter(move |tensor| tensor.divergence == Some(mark));
    let enters = first.divergence == Some(Divergence::Enters);
    let mut lines = vec![match enters {
        _ if report.differing_inputs.contains(&first.name) => {
            format!("the input {} differs, with {}", first.name, error(first))
        }
        true => format!("the fault enters at {}, with {}", first.name, error(first)),
        false => {
            format!("error builds up until {} fails, with {}", first.name, error(first))
        }
    }];
    let previous = before.iter().rfind(|tensor| tensor.metrics.is_some());
    lines.extend(previous.map(|t| {
        let error = unmeasured(t).unwrap_or_else(|| brief(t).to_string());
        format!("just before it, {} has {error}", t.name)
    }));
    let again = marked(Divergence::Enters).take(LISTED);
    lines.extend(again.map(|t| match unmeasured(t) {
        Some(error) => format!("more enters at {}, with {error}", t.name),
        None => format!("more enters at {}, where rel_l2 jumps to {}", t.name, brief(t)),
    }));
    let heirs = Count(marked(Divergence::Inherited).count() as u64);
    lines.extend(
        (heirs.0 > 0).then(|| heirs.of("later tensor inherits it", "later tensors inherit it")),
    );
    if !enters || before.iter().any(|tensor| tensor.divergence.is_some()) {
        lines.push("a baseline would tell a fault from rounding that builds up".into());
    }
    lines
}
