//! How many wrong elements each index of each axis has.

use std::ops::{ControlFlow, Range};

use super::super::{
    grid::spread,
    sample::{Point, Sample},
    subject::Subject,
};
use crate::{
    Result,
    cluster::{Assignment, Errand, Kind},
    scan::{Block, Fold, Precision},
    simd::{BLOCK, dispatch},
    wire::{Wire, wire},
};

/// A longer axis is counted modulo this, which every likely period divides.
const FOLD: usize = 512 * 3 * 5 * 7;

/// The last axes are counted together, as rows of at least this many elements. Short rows are
/// slow, but leave less to be folded.
const fn min_row_len(len: usize) -> usize {
    if len <= 1 << 21 { 8 } else { 64 }
}

/// On a device, this many lines of this length are read along each axis.
const LINES: usize = 4;
const LINE_LEN: usize = 4096;

/// What makes an element wrong.
#[derive(Clone, Copy)]
pub(crate) enum Test {
    /// Its error is beyond `rtol · max(|a|, |e|) + atol`; and actual is `fill`, if that is given.
    Beyond { rtol: f64, atol: f64, fill: Option<f64> },
    /// It has a NaN or an infinity that the other side does not share.
    NonFinite,
}

macro_rules! flaggers {
    ($($name:ident: $float:ty),*) => {$(
        #[inline(always)]
        fn $name(
            self,
            ceiling: f64,
            pairs: impl Iterator<Item = ($float, $float)>,
            out: &mut [u8],
        ) {
            let each = out.iter_mut().zip(pairs);
            let Self::Beyond { rtol, atol, fill } = self else {
                return each.for_each(|(flag, (a, e))| {
                    let shared = (a == e) | a.is_nan() & e.is_nan();
                    *flag = u8::from(!(a.is_finite() & e.is_finite() | shared));
                });
            };
            let [rtol, atol, ceiling] = [rtol, atol, ceiling].map(|x| x as $float);
            let (any, fill) = (fill.is_none(), fill.unwrap_or(0.0) as $float);
            each.for_each(|(flag, (a, e))| {
                let size = if a.abs() > e.abs() { a.abs() } else { e.abs() };
                let size = if size < <$float>::MAX { size } else { <$float>::MAX };
                let beyond = (a - e).abs() > rtol * size + atol;
                *flag = u8::from(beyond & ((a > ceiling) | (e > ceiling)) & (any | (a == fill)));
            });
        }
    )*};
}

impl Test {
    flaggers!(flag_singles: f32, flag_doubles: f64);

    pub(crate) fn holds(self, subject: &Subject, point: &Point) -> bool {
        let mut flag = [0];
        self.flag_doubles(subject.mask_ceiling, [(point.a, point.e)].into_iter(), &mut flag);
        flag == [1]
    }
}

/// The wrong elements along one axis.
#[derive(Clone, Default)]
pub(super) struct Profile {
    /// By index, modulo their number.
    pub counts: Vec<u32>,
    /// From the first index that has any to the last.
    pub span: Range<usize>,
}

wire! { Profile { counts, span } }

impl Profile {
    fn blank(extent: usize) -> Self {
        Self { counts: vec![0; extent.min(FOLD)], span: 0..0 }
    }

    fn add(&mut self, index: usize, count: u32) {
        let fold = self.counts.len();
        let total = &mut self.counts[index % fold];
        *total = total.saturating_add(count);
        self.widen(index..index + 1);
    }

    fn widen(&mut self, span: Range<usize>) {
        self.span = joined(&self.span, &span);
    }

    fn merge(&mut self, other: &Self) {
        let pairs = self.counts.iter_mut().zip(&other.counts);
        pairs.for_each(|(total, &count)| *total = total.saturating_add(count));
        self.widen(other.span.clone());
    }
}

fn joined(x: &Range<usize>, y: &Range<usize>) -> Range<usize> {
    match (x.is_empty(), y.is_empty()) {
        (true, _) => y.clone(),
        (_, true) => x.clone(),
        _ => x.start.min(y.start)..x.end.max(y.end),
    }
}

pub(super) struct Census {
    pub profiles: Vec<Profile>,
    /// From the first wrong element to the last, in row-major order.
    pub span: Range<usize>,
    /// Whether every element was looked at.
    pub complete: bool,
}

impl Census {
    /// `wrong` are the sample's wrong elements, of which there must be one.
    pub(super) fn take(sample: &Sample, wrong: &[usize], test: Test) -> Self {
        let subject = sample.subject;
        if sample.points.len() == subject.len {
            return Self::of_indices(subject, wrong);
        }
        // Complex numbers have no vector form, and a device's elements are not ours to scan.
        if subject.pair.is_on_device() && !subject.pair.is_scattered() || subject.parts > 1 {
            return Self::of_lines(subject, wrong, test);
        }
        let split = (0..subject.rank())
            .rfind(|&axis| subject.shape[axis] * subject.strides[axis] >= min_row_len(subject.len))
            .unwrap_or(0);
        let scan = Scan { subject, test, split };
        scan.conclude(subject.pair.scan_anywhere(&scan))
    }

    fn of_indices(subject: &Subject, wrong: &[usize]) -> Self {
        let profile = |axis: usize| {
            let mut profile = Profile::blank(subject.shape[axis]);
            wrong.iter().for_each(|&flat| profile.add(subject.coordinate(flat, axis), 1));
            profile
        };
        let span = wrong.iter().fold(0..0, |span, &flat| joined(&span, &(flat..flat + 1)));
        Self { profiles: (0..subject.rank()).map(profile).collect(), span, complete: true }
    }

    /// Follows each axis from a few wrong elements.
    fn of_lines(subject: &Subject, wrong: &[usize], test: Test) -> Self {
        let anchors: Vec<_> = spread(wrong.len(), LINES, 0).into_iter().map(|k| wrong[k]).collect();
        let follow = |extent: usize, stride: usize, anchors: &[usize]| {
            let mut profile = Profile::blank(extent);
            for &anchor in anchors {
                let at = anchor / stride % extent;
                let line = Line { subject, test, base: anchor - at * stride, stride };
                let start = at.saturating_sub(LINE_LEN / 2).min(extent.saturating_sub(LINE_LEN));
                let near = line.wrong_among((start..extent.min(start + LINE_LEN)).collect());
                near.into_iter().for_each(|index| profile.add(index, 1));
                if extent > LINE_LEN && anchor == anchors[0] {
                    profile.widen(line.edge(at, 0)..line.edge(at, extent - 1) + 1);
                }
            }
            profile
        };
        let axes = subject.shape.iter().zip(&subject.strides);
        Self {
            profiles: axes.map(|(&extent, &stride)| follow(extent, stride, &anchors)).collect(),
            span: follow(subject.len, 1, &anchors[..1]).span,
            complete: false,
        }
    }
}

struct Line<'a> {
    subject: &'a Subject<'a>,
    test: Test,
    base: usize,
    stride: usize,
}

impl Line<'_> {
    fn wrong_among(&self, places: Vec<usize>) -> Vec<usize> {
        let Self { subject, test, base, stride } = *self;
        let indices: Vec<_> = places.iter().map(|place| base + place * stride).collect();
        let pairs = subject.actual(&indices).into_iter().zip(subject.expected(&indices));
        let mut flags = vec![0; places.len()];
        test.flag_doubles(subject.mask_ceiling, pairs, &mut flags);
        places.into_iter().zip(flags).filter(|&(_, flag)| flag == 1).map(|(k, _)| k).collect()
    }

    /// The wrong index nearest to `end`, found from the wrong index `from` in ever finer steps.
    fn edge(&self, mut from: usize, end: usize) -> usize {
        const PROBES: usize = 512;
        let mut reach = from.abs_diff(end);
        loop {
            let steps = spread(reach, PROBES, 0).into_iter().map(|step| step + 1);
            let places = steps.map(|step| if end > from { from + step } else { from - step });
            from = self.wrong_among(places.collect()).pop().unwrap_or(from);
            if reach <= PROBES {
                return from;
            }
            // Zeros and masks are never wrong, so the edge may lie a few steps further on.
            reach = (reach / PROBES * 16).min(from.abs_diff(end));
        }
    }
}

/// Counts over the whole tensor, as a matrix whose rows take in the axes from `split` on.
struct Scan<'a> {
    subject: &'a Subject<'a>,
    test: Test,
    split: usize,
}

struct Tally {
    /// Of the axes before the split.
    outer: Vec<Profile>,
    /// Folded by the axis at the split. Its span is in columns.
    columns: Profile,
    span: Range<usize>,
}

wire! { Tally { outer, columns, span } }

impl Scan<'_> {
    fn flag(&self, block: &mut Block, flags: &mut [u8]) {
        let (cpu, ceiling) = (block.cpu(), self.subject.mask_ceiling);
        let precision = Precision::holding(block.pair().dtypes());
        let ([a, e], _) = block.lanes(precision);
        dispatch!(cpu, _simd => match precision {
            Precision::Single => {
                let [a, e] = [a, e].map(|x| x.as_chunks().0.iter().map(|&x| f32::from_le_bytes(x)));
                self.test.flag_singles(ceiling, a.zip(e), flags);
            }
            Precision::Double => {
                let [a, e] = [a, e].map(|x| x.as_chunks().0.iter().map(|&x| f64::from_le_bytes(x)));
                self.test.flag_doubles(ceiling, a.zip(e), flags);
            }
        });
    }

    #[inline(always)]
    fn count(&self, tally: &mut Tally, mut start: usize, mut flags: &[u8]) {
        let subject = self.subject;
        let row_len = subject.shape[self.split] * subject.strides[self.split];
        let width = tally.columns.counts.len();
        while !flags.is_empty() {
            let column = start % row_len;
            let folded = column % width;
            let piece;
            (piece, flags) = flags.split_at(flags.len().min(row_len - column).min(width - folded));
            let count = piece.iter().map(|&flag| u16::from(flag)).fold(0, u16::wrapping_add);
            if count > 0 {
                let totals = tally.columns.counts[folded..].iter_mut().zip(piece);
                totals.for_each(|(total, &flag)| *total = total.wrapping_add(flag.into()));
                let first = piece.iter().position(|&flag| flag == 1).unwrap_or(0);
                let end = piece.iter().rposition(|&flag| flag == 1).unwrap_or(0) + 1;
                tally.columns.widen(column + first..column + end);
                tally.span = joined(&tally.span, &(start + first..start + end));
                for (axis, profile) in tally.outer.iter_mut().enumerate() {
                    profile.add(subject.coordinate(start, axis), count.into());
                }
            }
            start += piece.len();
        }
    }

    fn conclude(&self, tally: Option<Tally>) -> Census {
        let subject = self.subject;
        let Tally { outer: mut profiles, columns, span } = tally.unwrap_or_else(|| self.blank());
        for axis in self.split..subject.rank() {
            let mut profile = Profile::blank(subject.shape[axis].min(self.fold()));
            for (column, &count) in columns.counts.iter().enumerate().filter(|(_, n)| **n > 0) {
                profile.add(subject.coordinate(column, axis), count);
            }
            if axis == self.split {
                let stride = subject.strides[axis];
                profile.span = columns.span.start / stride..columns.span.end.div_ceil(stride);
            }
            profiles.push(profile);
        }
        Census { profiles, span, complete: true }
    }

    /// Of the axis at the split, so that a row's counts take no more room than a long axis's.
    fn fold(&self) -> usize {
        FOLD / self.subject.strides[self.split].next_power_of_two()
    }

    fn blank(&self) -> Tally {
        let Subject { shape, strides, .. } = self.subject;
        let width = shape[self.split].min(self.fold()) * strides[self.split];
        Tally {
            outer: shape[..self.split].iter().map(|&extent| Profile::blank(extent)).collect(),
            columns: Profile { counts: vec![0; width], span: 0..0 },
            span: 0..0,
        }
    }
}

impl Fold for Scan<'_> {
    /// Most tiles have nothing wrong, and allocate nothing.
    type Summary = Option<Tally>;

    fn start(&self) -> Self::Summary {
        None
    }

    fn add(&self, tally: &mut Self::Summary, block: &mut Block) -> ControlFlow<()> {
        let flags = &mut [0; BLOCK][..block.len()];
        self.flag(block, flags);
        if flags.iter().fold(0, |any, flag| any | flag) != 0 {
            let tally = tally.get_or_insert_with(|| self.blank());
            dispatch!(block.cpu(), _simd => self.count(tally, block.start(), flags));
        }
        ControlFlow::Continue(())
    }

    fn merge(&self, tally: &mut Self::Summary, other: Self::Summary) {
        match (tally, other) {
            (Some(tally), Some(other)) => {
                tally.outer.iter_mut().zip(&other.outer).for_each(|(own, other)| own.merge(other));
                tally.columns.merge(&other.columns);
                tally.span = joined(&tally.span, &other.span);
            }
            (tally @ None, other) => *tally = other,
            (Some(_), None) => {}
        }
    }
}

impl Errand for Scan<'_> {
    const KIND: Kind = Kind::Census;
    const ROUNDS: bool = false;

    fn brief(&self) -> impl Wire {
        let beyond = match self.test {
            Test::Beyond { rtol, atol, fill } => Some(([rtol, atol], fill)),
            Test::NonFinite => None,
        };
        (beyond, (self.split, self.subject.mask_ceiling))
    }
}

pub(crate) fn serve_census(assignment: &Assignment) -> Result<Vec<u8>> {
    let (beyond, (split, mask_ceiling)): (Option<([f64; 2], _)>, _) = assignment.brief()?;
    let test =
        beyond.map_or(Test::NonFinite, |([rtol, atol], fill)| Test::Beyond { rtol, atol, fill });
    let subject = &Subject { mask_ceiling, ..Subject::new(assignment.pair) };
    assignment.answer(&Scan { subject, test, split })
}
