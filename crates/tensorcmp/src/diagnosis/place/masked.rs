//! `region`, where one side has an attention mask and the other has scores.

use std::ops::RangeInclusive;

use super::{
    super::{
        cause::{Cause, percent},
        input::DiagnosisInput,
        sample::{Point, Sample},
    },
    diagonal_of, matrix_of, rows_on,
};
use crate::{
    Fields, Value,
    scan::{scramble, spread},
};

const SIDES: [&str; 2] = ["actual", "expected"];

/// The most diagonals that are read at once.
const PROBES: usize = 512;

/// Which sides are masked at an element.
#[derive(Clone, Copy, PartialEq)]
enum Masked {
    Neither,
    Only(usize),
    Both,
}

impl Masked {
    fn at(input: &DiagnosisInput, a: f64, e: f64) -> Self {
        match [a, e].map(|x| input.is_mask(x)) {
            [true, true] => Self::Both,
            // A large value that is merely a little off is no mask, and a score is finite.
            [true, false] if e > a / 2.0 && e.is_finite() => Self::Only(0),
            [false, true] if a > e / 2.0 && a.is_finite() => Self::Only(1),
            _ => Self::Neither,
        }
    }

    fn of(input: &DiagnosisInput, point: &Point) -> Self {
        Self::at(input, point.a, point.e)
    }
}

pub(crate) fn is_one_sided(input: &DiagnosisInput, point: &Point) -> bool {
    matches!(Masked::of(input, point), Masked::Only(_))
}

/// Diagonals, by their column less their row, on which only one side is masked.
struct Band {
    side: usize,
    diagonals: RangeInclusive<isize>,
}

/// A causal mask or a sliding window that is missing, flipped or misplaced.
pub(crate) fn on_diagonals(sample: &Sample) -> Option<Cause> {
    let input = sample.input;
    if input.rank() < 2 || input.parts > 1 || !has_masks(sample) {
        return None;
    }
    let [rows, columns] = matrix_of(input);
    let corners = corners_of(input);
    let state = |point: &Point| (diagonal_of(input, point.index), Masked::of(input, point));
    let mut seen: Vec<_> = sample.points.iter().map(state).collect();
    // Padding masks both sides on any diagonal, which tells nothing.
    seen.retain(|(_, masked)| *masked != Masked::Both);
    seen.sort_unstable_by_key(|(diagonal, _)| *diagonal);
    if seen.windows(2).any(|pair| pair[0].0 == pair[1].0 && pair[0].1 != pair[1].1) {
        return None;
    }
    let runs: Vec<_> = seen.chunk_by(|x, y| x.1 == y.1).collect();
    if rows.min(columns) < 4 || runs.len() > 5 {
        return None;
    }
    let (shared, mut bands) = (shared_masks(sample), Vec::new());
    for (k, run) in runs.iter().enumerate() {
        let Masked::Only(side) = run[0].1 else { continue };
        let before = k.checked_sub(1).map_or(corners[0], |k| runs[k][runs[k].len() - 1].0);
        let after = runs.get(k + 1).map_or(corners[1], |next| next[0].0);
        let [first, last] = [(run[0].0, before), (run[run.len() - 1].0, after)]
            .map(|(inside, limit)| edge(input, side, inside, limit));
        // Padding may hide the corner of a triangle.
        let is_open = |run: usize| k == run && shared.is_empty() && first < last;
        let first = if is_open(0) { corners[0] } else { first };
        let last = if is_open(runs.len() - 1) { corners[1] } else { last };
        bands.push(Band { side, diagonals: first..=last });
    }
    let holds =
        |band: &Band| !shared.iter().any(|own| band.diagonals.contains(own)) && band.holds(input);
    if bands.len() > 2 || !bands.iter().all(holds) {
        return None;
    }
    bands.sort_by_key(|band| band.side == 0);
    describe(sample, &bands, !shared.is_empty())
}

fn describe(sample: &Sample, bands: &[Band], both_have_masks: bool) -> Option<Cause> {
    let corners = corners_of(sample.input);
    let to_corner = |band: &Band| corners.map(|corner| band.diagonals.contains(&corner));
    let is_triangle = |band: &Band| to_corner(band).contains(&true);
    let meaning = match bands {
        [x, y] if x.side != y.side && is_triangle(x) && is_triangle(y) => {
            ": the mask is on the wrong triangle".into()
        }
        [band] if both_have_masks && !is_triangle(band) => match band.diagonals.clone().count() {
            1 => ": the mask is off by one diagonal".into(),
            count => format!(": the mask is off by {count} diagonals"),
        },
        _ if bands.iter().all(|band| band.side == 1) => ": a mask was not applied".into(),
        _ => String::new(),
    };
    let words = |band: &Band| {
        let (first, last) = band.diagonals.clone().into_inner();
        let extent = match to_corner(band) {
            _ if first == last => first.to_string(),
            [false, true] => format!("{first} or more"),
            [true, false] => format!("{last} or less"),
            _ => format!("from {first} to {last}"),
        };
        format!("where column minus row is {extent}, {}", one_sided(band.side))
    };
    let whole = |x: isize| Value::Int(x as i128);
    let record = |Band { side, diagonals }: &Band| {
        let fields = Fields::default().with("masked", SIDES[*side].to_string());
        fields.with("start", whole(*diagonals.start())).with("end", whole(diagonals.end() + 1))
    };
    let first = bands.first()?;
    let (start, end) = first.diagonals.clone().into_inner();
    let inner_edge = match to_corner(first) {
        [false, true] => start,
        [true, false] => end,
        _ => 0.clamp(start, end),
    };
    let text = bands.iter().map(words).collect::<Vec<_>>().join(", and ") + &meaning;
    let cause = conclude(sample, text).with("diagonal", whole(inner_edge));
    Some(cause.with("diagonals", bands.iter().map(record).collect::<Vec<_>>()))
}

/// A mask of any other shape, such as ragged padding, if nothing else is wrong.
pub(crate) fn anywhere(sample: &Sample) -> Option<Cause> {
    let counts = [0, 1].map(|side| only(sample, side).count());
    let meaning = if counts[0] == 0 { "a mask was not applied" } else { "the masks differ" };
    let words = shares(sample, "the tensor").filter(|_| counts[0] + counts[1] >= 16)?;
    Some(conclude(sample, format!("{words}: {meaning}")))
        .filter(|cause| cause.fit.freedom >= 16.0 && cause.fit.left <= sample.model().rounding)
}

/// How much of a sample, which stands for `whole`, has a mask on one side only.
pub(super) fn shares(sample: &Sample, whole: &str) -> Option<String> {
    let words = |side: usize| {
        let share = only(sample, side).count() as f64 / sample.selected().count() as f64;
        (share > 0.0).then(|| format!("{} in {} of {whole}", one_sided(side), percent(share)))
    };
    has_masks(sample)
        .then(|| [1, 0].into_iter().filter_map(words).collect::<Vec<_>>().join(", and "))
}

/// The lowest diagonal and the highest.
fn corners_of(input: &DiagnosisInput) -> [isize; 2] {
    let [rows, columns] = matrix_of(input);
    [1 - rows as isize, columns as isize - 1]
}

fn one_sided(side: usize) -> String {
    format!("{} is masked and {} is not", SIDES[side], SIDES[1 - side])
}

fn conclude(sample: &Sample, mut text: String) -> Cause {
    let input = sample.input;
    let complete = sample.points.len() == input.len;
    text += if complete { "" } else { ", judging by a sample" };
    let rest = sample.fit(|_, p| (p.live && !is_one_sided(input, p)).then_some(p.e));
    Cause::new("region", text, rest).with("complete", complete)
}

/// The values of a side where it alone is masked.
fn only(sample: &Sample, side: usize) -> impl Iterator<Item = f64> {
    let is_own = move |point: &&Point| Masked::of(sample.input, point) == Masked::Only(side);
    sample.points.iter().filter(is_own).map(move |point| [point.a, point.e][side])
}

/// Whether the sides differ in their masks. Those are all of one depth, as garbage is not.
fn has_masks(sample: &Sample) -> bool {
    let depths = [0, 1].map(|side| {
        only(sample, side).map(|x| [x; 2]).reduce(|x, y| [x[0].min(y[0]), x[1].max(y[1])])
    });
    depths != [None; 2] && depths.into_iter().flatten().all(|[low, high]| low >= 1.25 * high)
}

/// The diagonals of some elements that both sides mask, and not as a whole row or column of padding.
fn shared_masks(sample: &Sample) -> Vec<isize> {
    let (input, [rows, columns]) = (sample.input, matrix_of(sample.input));
    let both: Vec<_> =
        sample.points.iter().filter(|p| Masked::of(input, p) == Masked::Both).collect();
    let chosen: Vec<_> =
        spread(both.len(), PROBES / 4, 0).into_iter().map(|k| both[k].index).collect();
    let ends = |&index: &usize| {
        let (left, top) = (index - index % columns, index - index / columns % rows * columns);
        [left, left + columns - 1, top, top + (rows - 1) * columns]
    };
    let found = read_at(input, &Vec::from_iter(chosen.iter().flat_map(ends)));
    let is_padding = |ends: &[Masked]| ends.chunks(2).any(|line| line == [Masked::Both; 2]);
    let unpadded = chosen.into_iter().zip(found.chunks(4)).filter(|(_, ends)| !is_padding(ends));
    unpadded.map(|(index, _)| diagonal_of(input, index)).collect()
}

fn read_at(input: &DiagnosisInput, indices: &[usize]) -> Vec<Masked> {
    let pairs = input.actual(indices).into_iter().zip(input.expected(indices));
    pairs.map(|(a, e)| Masked::at(input, a, e)).collect()
}

/// What is masked at one element of each of some diagonals, in any row of any matrix.
fn read(input: &DiagnosisInput, diagonals: &[isize]) -> Vec<Masked> {
    let [rows, columns] = matrix_of(input);
    let index = |(k, &diagonal): (usize, &isize)| {
        let (on, draw) = (rows_on(input, diagonal), scramble(k) as usize);
        let (matrix, row) =
            (draw / on.len() % (input.len / (rows * columns)), on.start + draw % on.len());
        (matrix * rows + row) * columns + row.wrapping_add_signed(diagonal)
    };
    read_at(input, &Vec::from_iter(diagonals.iter().enumerate().map(index)))
}

/// The diagonal nearest to `limit` on which only `side` is masked, as it is on `inside`.
fn edge(input: &DiagnosisInput, side: usize, mut inside: isize, limit: isize) -> isize {
    /// An element may be padding, so each diagonal gets several.
    const EACH: usize = 8;
    let (direction, mut reach) = ((limit - inside).signum(), inside.abs_diff(limit));
    loop {
        let steps = spread(reach, PROBES, 0).into_iter();
        let diagonals: Vec<_> =
            steps.flat_map(|step| [inside + direction * (step as isize + 1); EACH]).collect();
        let last = read(input, &diagonals).iter().rposition(|&own| own == Masked::Only(side));
        inside = last.map_or(inside, |k| diagonals[k]);
        if reach <= PROBES {
            return inside;
        }
        reach = (2 * reach.div_ceil(PROBES)).min(inside.abs_diff(limit));
    }
}

impl Band {
    /// Whether fresh elements from all over it bear it out.
    fn holds(&self, input: &DiagnosisInput) -> bool {
        let (first, last) = self.diagonals.clone().into_inner();
        let diagonal = |k: usize| first + (k * (first.abs_diff(last) + 1) / PROBES) as isize;
        let found = read(input, &Vec::from_iter((0..PROBES).map(diagonal)));
        let count = |masked| found.iter().filter(|&&own| own == masked).count();
        let own = count(Masked::Only(self.side));
        rows_on(input, 0.clamp(first, last)).len() >= 3
            && own * 32 >= PROBES
            && own + count(Masked::Both) == PROBES
    }
}
