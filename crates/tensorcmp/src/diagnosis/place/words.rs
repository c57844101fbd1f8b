//! A place in words, and as evidence.

use std::ops::Range;

use super::{
    super::{cause::Cause, input::DiagnosisInput},
    Located, Place, Span,
};
use crate::{Fields, Value};

/// More runs of indices than this are cut short.
const LISTED_RUNS: usize = 5;

/// What one index of an axis is called, and what follows its number.
pub(crate) fn axis_noun(input: &DiagnosisInput, axis: usize) -> (&'static str, String) {
    let rank = input.rank() + 1 - input.parts;
    match rank - axis {
        0 => ("complex part", String::new()),
        1 if rank == 1 => ("element", String::new()),
        1 => ("column", String::new()),
        2 => ("row", String::new()),
        _ => ("slice", format!(" of axis {axis}")),
    }
}

fn name_span((noun, suffix): (&str, String), span: &Span) -> String {
    match span {
        _ if noun == "complex part" => {
            format!("the {} part", if span.contains(0) { "real" } else { "imaginary" })
        }
        Span::Solid(range) if range.len() == 1 => format!("{noun} {}{suffix}", range.start),
        Span::Solid(range) => format!("{noun}s {}{suffix}", name_run(range)),
        Span::Listed(indices) => format!("{noun}s {}{suffix}", name_list(indices)),
        Span::Periodic { period, residues, .. } if residues.len() == 1 => {
            let Range { start, end } = span.bounds();
            format!("every {} {noun}{suffix} from {start} to {}", ordinal(*period), end - 1)
        }
        Span::Periodic { period, residues, .. } => {
            format!("{noun}s {} in every {period}{suffix}", name_list(residues))
        }
    }
}

fn name_run(run: &Range<usize>) -> String {
    match run.len() {
        1 => run.start.to_string(),
        _ => format!("{} to {}", run.start, run.end - 1),
    }
}

fn name_list(indices: &[usize]) -> String {
    let runs: Vec<_> = indices.chunk_by(|x, y| x + 1 == *y).collect();
    let shown = &runs[..runs.len().min(LISTED_RUNS)];
    let mut names: Vec<_> =
        shown.iter().map(|run| name_run(&(run[0]..run[0] + run.len()))).collect();
    let hidden: usize = runs[shown.len()..].iter().map(|run| run.len()).sum();
    let last = if hidden > 0 { format!("{hidden} more") } else { names.pop().unwrap_or_default() };
    if names.is_empty() { last } else { format!("{} and {last}", names.join(", ")) }
}

fn ordinal(n: usize) -> String {
    let ending = match (n % 10, n % 100) {
        (_, 11..=13) => "th",
        (1, _) => "st",
        (2, _) => "nd",
        (3, _) => "rd",
        _ => "th",
    };
    format!("{n}{ending}")
}

/// How a place lies on a grid of tiles whose sides are powers of two.
pub(super) enum Tiling {
    /// It is what is left of an axis after whole tiles, of a size in this range.
    Partial(Range<usize>),
    /// It is made of whole tiles with these sides.
    Whole(Vec<usize>),
}

impl Tiling {
    fn of(range: &Range<usize>, extent: usize) -> Option<Self> {
        let largest_dividing = |x: usize| 1_usize << x.trailing_zeros().min(20);
        let (smallest, largest) =
            ((range.len() + 1).next_power_of_two(), largest_dividing(range.start));
        if range.end == extent && range.start > 0 && largest >= smallest.max(8) {
            return Some(Self::Partial(smallest.max(8)..largest + 1));
        }
        let side = largest_dividing(range.start | range.end);
        (side >= 8).then(|| Self::Whole(vec![side]))
    }

    pub(super) fn words(&self) -> String {
        match self {
            Self::Partial(sizes) if sizes.len() == 1 => {
                format!("the last partial tile (for tiles of {})", sizes.start)
            }
            Self::Partial(sizes) => {
                format!("the last partial tile (for tiles of {})", name_run(sizes))
            }
            Self::Whole(sides) => {
                let sides: Vec<_> = sides.iter().map(usize::to_string).collect();
                format!("aligned to tiles of {}", sides.join(" x "))
            }
        }
    }
}

impl Place {
    /// The spans that leave something out, each with its axis. A flat span has none.
    fn limits(&self, input: &DiagnosisInput) -> Vec<(Option<usize>, &Span)> {
        match self {
            Self::Box(spans) => (0..spans.len())
                .filter(|&axis| spans[axis].len() < input.shape[axis])
                .map(|axis| (Some(axis), &spans[axis]))
                .collect(),
            Self::Bands(bands) => bands.iter().map(|(axis, span)| (Some(*axis), span)).collect(),
            Self::Flat(span) => vec![(None, span)],
            Self::Diagonal(_) => Vec::new(),
        }
    }

    pub(super) fn tiling(&self, input: &DiagnosisInput) -> Option<Tiling> {
        let mut tilings = Vec::new();
        for (axis, span) in self.limits(input) {
            let extent = axis.map_or(input.len, |axis| input.shape[axis]);
            match (span, Tiling::of(&span.bounds(), extent)) {
                (Span::Solid(_), Some(partial @ Tiling::Partial(_))) => return Some(partial),
                (Span::Solid(_), Some(Tiling::Whole(sides))) => tilings.extend(sides),
                // One batch or head, say, which has no bearing on the tiles within it.
                _ if span.len() == 1 => {}
                _ => return None,
            }
        }
        (!tilings.is_empty()).then_some(Tiling::Whole(tilings))
    }
}

impl Located<'_> {
    pub(crate) fn words(&self) -> String {
        let input = self.inside.input;
        let index = |flat: usize| input.pair.unravel(flat / input.parts);
        let limits = self.place.limits(input);
        let names = limits.iter().map(|&(axis, span)| match (axis, span) {
            (Some(axis), _) => name_span(axis_noun(input, axis), span),
            (None, Span::Solid(run)) => {
                format!("the run from {:?} to {:?}", index(run.start), index(run.end - 1))
            }
            (None, _) => {
                format!("{} in row-major order", name_span(("element", String::new()), span))
            }
        });
        match &self.place {
            Place::Diagonal(0) => "the diagonal".into(),
            Place::Diagonal(above) => {
                format!(
                    "the diagonal {} {} the main one",
                    above.abs(),
                    if *above > 0 { "above" } else { "below" }
                )
            }
            _ if limits.is_empty() => "every element".into(),
            _ if self.inside.points.len() == 1 => {
                format!("element {:?}", index(self.inside.points[0].index))
            }
            Place::Bands(_) => names.collect::<Vec<_>>().join(", and "),
            _ => names.collect::<Vec<_>>().join(", "),
        }
    }

    /// "is" or "are", to follow [`Self::words`].
    pub(super) fn verb(&self) -> &'static str {
        let is_singular = |span: &Span| match span {
            Span::Periodic { residues, .. } => residues.len() == 1,
            _ => span.len() == 1,
        };
        let limits = self.place.limits(self.inside.input);
        match &self.place {
            Place::Flat(Span::Solid(_)) => "is",
            Place::Bands(_) => "are",
            _ if limits.iter().all(|(_, span)| is_singular(span)) => "is",
            _ => "are",
        }
    }

    /// Adds the place to a cause's evidence.
    pub(crate) fn attach(&self, mut cause: Cause) -> Cause {
        let input = self.inside.input;
        let record = |(axis, span): (Option<usize>, &Span)| {
            let Range { start, end } = span.bounds();
            let fields = Fields::default().with("axis", axis).with("start", start).with("end", end);
            match span {
                Span::Solid(_) => fields,
                Span::Periodic { period, residues, .. } => {
                    fields.with("period", *period).with("residues", residues.clone())
                }
                Span::Listed(indices) => {
                    fields.with("indices", indices[..indices.len().min(64)].to_vec())
                }
            }
        };
        if !self.complete {
            cause.text.push_str(", judging by a sample");
        }
        if let Place::Diagonal(above) = self.place {
            return cause
                .with("diagonal", Value::Int(above as i128))
                .with("complete", self.complete);
        }
        let spans: Vec<_> = self.place.limits(input).into_iter().map(record).collect();
        let cause = cause.with("spans", spans).with("complete", self.complete);
        match self.place.tiling(input) {
            Some(Tiling::Whole(sides)) => cause.with("tile", sides),
            Some(Tiling::Partial(sizes)) => cause.with("tile", vec![sizes.end - 1]),
            None => cause,
        }
    }
}
