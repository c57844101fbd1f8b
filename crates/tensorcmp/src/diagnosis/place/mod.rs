//! Where the wrong elements are, and the findings that rest on that.

mod census;
mod count;
pub(super) mod masked;
pub(super) mod non_finite;
pub(super) mod region;
mod span;
mod test;
pub(super) mod unwritten;
mod words;

use std::ops::Range;

use census::{Census, Profile};
pub(crate) use count::serve_census;
use span::Span;
use test::Test;
pub(super) use words::axis_noun;

use super::{
    grid::{Grid, share_out},
    sample::{Point, Sample},
    subject::{Subject, strides_of},
};
use crate::scan::spread;

const FOCUS_LEN: usize = 4096;

/// A set of elements with a short description.
#[derive(Clone, PartialEq)]
pub(super) enum Place {
    /// One span for each axis.
    Box(Vec<Span>),
    /// The whole slices at some indices of two axes, as the partial tiles along two edges are.
    Bands([(usize, Span); 2]),
    /// A span of the row-major order that takes no notice of the axes.
    Flat(Span),
    /// In each matrix of the last two axes, the elements whose column is this much above their row.
    Diagonal(isize),
}

/// A place that holds the wrong elements, and a sample from inside it.
pub(super) struct Located<'a> {
    pub place: Place,
    pub inside: Sample<'a>,
    /// Whether every element was looked at.
    pub complete: bool,
}

/// The smallest place that holds the elements for which `is_wrong`, and whose inside `confirms`.
///
/// `test` says the same as `is_wrong` for elements outside the sample, as nearly as it can.
fn locate<'a>(
    sample: &Sample<'a>,
    is_wrong: impl Fn(&Point) -> bool,
    test: Test,
    confirms: impl Fn(&Place, &Sample) -> bool,
) -> Option<Located<'a>> {
    let subject = sample.subject;
    let wrong: Vec<_> = sample.points.iter().filter(|p| is_wrong(p)).map(|p| p.index).collect();
    if wrong.is_empty() {
        return None;
    }
    if matches!(test, Test::Beyond { .. }) && is_evenly_scattered(sample, &is_wrong, &wrong) {
        return None;
    }
    let census = Census::take(sample, &wrong, test);
    // Where expected is all zeros or masks there is nothing to get wrong, so it bounds nothing.
    let right: Vec<_> = sample.live().filter(|p| !is_wrong(p)).map(|p| p.index).collect();
    let places = candidates(subject, &census, &wrong, &right);
    let strays =
        |place: &Place| wrong.iter().filter(|&&index| !place.contains(subject, index)).count();
    let mut places: Vec<_> = places.into_iter().map(|place| (strays(&place), place)).collect();
    places.retain(|(strays, place)| {
        place.len(subject) > 0
            && (strays * 20 <= wrong.len() || census.complete && strays * 100 <= right.len())
    });
    // Noise can stray over a threshold, but it seldom makes a fill or a NaN.
    let is_noisy = matches!(test, Test::Beyond { fill: None, .. });
    places.sort_by_key(|(strays, place)| {
        // A box is the plainest to read, so another place must be clearly smaller.
        let len = place.len(subject);
        (
            !is_noisy && *strays > 2,
            if matches!(place, Place::Box(_)) { len } else { len + len / 32 + 4 },
        )
    });
    places.into_iter().find_map(|(_, place)| {
        let inside = Sample::read(subject, &place.grid(subject, FOCUS_LEN));
        let is_seen = !matches!(place, Place::Diagonal(_)) || sample.points.len() == subject.len;
        confirms(&place, &inside).then_some(Located {
            place,
            inside,
            complete: census.complete && is_seen,
        })
    })
}

/// Whether every line of the sample has its share of both wrong and right elements, in no period.
/// No place can then hold the wrong ones, which spares a pass over the whole tensor.
fn is_evenly_scattered(
    sample: &Sample,
    is_wrong: impl Fn(&Point) -> bool,
    wrong: &[usize],
) -> bool {
    const LINE_LEN: usize = 48;
    let (len, subject) = (sample.points.len(), sample.subject);
    let share = wrong.len() as f64 / len as f64;
    let dims = match sample.dims[..] {
        [_] => &[len / (2 * LINE_LEN), 2 * LINE_LEN][..],
        _ => &sample.dims,
    };
    let is_usable = dims.iter().all(|dim| dim * LINE_LEN <= len) && len >= 1 << 12;
    if !(is_usable && (0.2..0.8).contains(&share)) || sample.dims.iter().product::<usize>() != len {
        return false;
    }
    let flags: Vec<bool> = sample.points.iter().take(dims.iter().product()).map(is_wrong).collect();
    let is_even = |(&dim, stride): (&usize, usize)| {
        let mut counts = vec![0; dim];
        for (run, line) in flags.chunks(stride).zip((0..dim).cycle()) {
            counts[line] += run.iter().filter(|&&flag| flag).count();
        }
        let usual = share / 4.0..1.0 - (1.0 - share) / 4.0;
        counts.iter().all(|&count| usual.contains(&((count * dim) as f64 / flags.len() as f64)))
    };
    // A grid has a period of its own, which its right elements share.
    let is_the_grids = |span: Span| {
        sample.points.iter().filter(|point| span.contains(point.index)).count() * 20 >= len * 19
    };
    dims.iter().zip(strides_of(dims)).all(is_even)
        && Span::periodic(wrong, 0..subject.len, subject.len, false).is_none_or(is_the_grids)
}

impl<'a> Located<'a> {
    /// Grows a box along each axis for as long as it `holds`: zeros and masks hide its true edges.
    fn widen(&mut self, holds: impl Fn(&Place, &Sample) -> bool) {
        let subject = self.inside.subject;
        for axis in subject.axes() {
            let Place::Box(spans) = &self.place else { return };
            let wider = [0..subject.shape[axis], spans[axis].bounds()].into_iter();
            let mut places = wider.filter(|range| range.len() > spans[axis].len()).map(|range| {
                let mut spans = spans.clone();
                spans[axis] = Span::Solid(range);
                let place = Place::Box(spans);
                (Sample::read(subject, &place.grid(subject, FOCUS_LEN / 4)), place)
            });
            if let Some(wider) = places.find(|(inside, place)| holds(place, inside)) {
                (self.inside, self.place) = wider;
            }
        }
    }
}

fn candidates(subject: &Subject, census: &Census, wrong: &[usize], right: &[usize]) -> Vec<Place> {
    let box_by = |span_of: fn(&Profile, usize) -> Option<Span>| {
        let span = |axis: usize| {
            let span = span_of(&census.profiles[axis], subject.shape[axis])?;
            let is_whole = span.len() == subject.shape[axis];
            let excludes = |&flat: &usize| !span.contains(subject.coordinate(flat, axis));
            Some(if !is_whole && right.iter().any(excludes) {
                span
            } else {
                Span::Solid(0..subject.shape[axis])
            })
        };
        (0..subject.rank()).map(span).collect::<Option<_>>().map(Place::Box)
    };
    let mut places: Vec<_> = [Span::of, Span::generous].into_iter().filter_map(box_by).collect();
    places.dedup();
    if subject.axes().count() > 1 && !census.span.is_empty() {
        let band =
            |axis| Some((axis, Span::of_heaviest(&census.profiles[axis], subject.shape[axis])?));
        let bands: Vec<_> = subject.axes().filter_map(band).collect();
        places.extend(bands.last_chunk().cloned().map(Place::Bands));
        places.push(Place::Flat(Span::Solid(census.span.clone())));
        let diagonal = diagonal_of(subject, wrong[0]);
        if rows_on(subject, diagonal).len() >= 4
            && wrong.iter().all(|&flat| diagonal_of(subject, flat) == diagonal)
        {
            places.push(Place::Diagonal(diagonal));
        }
        // Lanes that take no notice of where a row ends.
        let row_len = subject.axes().last().map_or(1, |axis| subject.shape[axis]);
        let is_askew = |span: &Span| match span {
            Span::Periodic { period, range, .. } => {
                !row_len.is_multiple_of(*period)
                    && !period.is_multiple_of(row_len)
                    && *period != row_len + 1
                    && range.len() == subject.len
            }
            _ => false,
        };
        let periodic = Span::periodic(wrong, census.span.clone(), subject.len, false);
        places.extend(periodic.filter(is_askew).map(Place::Flat));
    }
    places
}

/// The extents of the last two axes, of which there must be two.
fn matrix_of(subject: &Subject) -> [usize; 2] {
    [2, 1].map(|back| subject.shape[subject.rank() - back])
}

fn diagonal_of(subject: &Subject, flat: usize) -> isize {
    let [rows, columns] = matrix_of(subject);
    (flat % columns) as isize - (flat / columns % rows) as isize
}

/// The rows that a diagonal crosses.
fn rows_on(subject: &Subject, above: isize) -> Range<usize> {
    let [rows, columns] = matrix_of(subject);
    (-above).max(0) as usize..rows.min((columns as isize - above) as usize)
}

impl Place {
    pub(super) fn contains(&self, subject: &Subject, flat: usize) -> bool {
        let on = |axis: usize, span: &Span| {
            // Coordinates take divisions, and most axes are whole.
            matches!(span, Span::Solid(range) if range.len() == subject.shape[axis])
                || span.contains(subject.coordinate(flat, axis))
        };
        match self {
            Self::Box(spans) => spans.iter().enumerate().all(|(axis, span)| on(axis, span)),
            Self::Bands(bands) => bands.iter().any(|(axis, span)| on(*axis, span)),
            Self::Flat(span) => span.contains(flat),
            Self::Diagonal(above) => diagonal_of(subject, flat) == *above,
        }
    }

    pub(super) fn len(&self, subject: &Subject) -> usize {
        match self {
            Self::Box(spans) => spans.iter().map(Span::len).product(),
            Self::Bands(bands) => {
                let outside = |len: usize, (axis, span): &(usize, Span)| {
                    len / subject.shape[*axis] * (subject.shape[*axis] - span.len())
                };
                subject.len - bands.iter().fold(subject.len, outside)
            }
            Self::Flat(span) => span.len(),
            Self::Diagonal(above) => {
                let [rows, columns] = matrix_of(subject);
                subject.len / (rows * columns) * rows_on(subject, *above).len()
            }
        }
    }

    pub(super) fn share(&self, subject: &Subject) -> f64 {
        self.len(subject) as f64 / subject.len as f64
    }

    fn spans(&self) -> Vec<&Span> {
        match self {
            Self::Box(spans) => spans.iter().collect(),
            Self::Bands(bands) => bands.iter().map(|(_, span)| span).collect(),
            Self::Flat(span) => vec![span],
            Self::Diagonal(_) => Vec::new(),
        }
    }

    pub(super) fn is_periodic(&self) -> bool {
        self.spans().iter().any(|span| matches!(span, Span::Periodic { .. }))
    }

    /// Whether it is too large or too ragged to be a cause in itself.
    pub(super) fn is_vague(&self, subject: &Subject) -> bool {
        let is_ragged = |span: &&Span| match span {
            Span::Solid(_) => false,
            Span::Periodic { residues: indices, .. } | Span::Listed(indices) => {
                indices.chunk_by(|x, y| x + 1 == *y).count() > 2
            }
        };
        let is_one_part = subject.parts == 2
            && self.len(subject) * 2 == subject.len
            && self.spans().last().is_some_and(|span| span.len() == 1);
        self.spans().iter().any(is_ragged)
            || is_one_part
            || self.share(subject) > 0.6 && !self.is_periodic()
    }

    /// Whether it is only the rows and columns that a few stray elements happen to lie on.
    fn is_scattered(&self, subject: &Subject) -> bool {
        let is_spotty = |span: &&Span| match span {
            Span::Listed(indices) => {
                indices.chunk_by(|x, y| x + 1 == *y).count() * 4 > indices.len()
            }
            _ => false,
        };
        let spotty = self.spans().into_iter().filter(is_spotty).count();
        matches!(self, Self::Box(_)) && spotty > 0 && spotty >= subject.axes().count().min(2)
    }

    fn grid(&self, subject: &Subject, len: usize) -> Grid {
        let offsets = |span: &Span, count: usize, stride: usize, seed: usize| -> Vec<usize> {
            spread(span.len(), count, seed).into_iter().map(|n| span.nth(n) * stride).collect()
        };
        match self {
            Self::Box(spans) => {
                let counts = share_out(&spans.iter().map(Span::len).collect::<Vec<_>>(), len);
                let along = |axis| offsets(&spans[axis], counts[axis], subject.strides[axis], axis);
                Grid((0..spans.len()).map(along).collect())
            }
            Self::Bands(bands) => {
                let indices = bands.iter().flat_map(|(axis, span)| {
                    let mut spans: Vec<_> =
                        subject.shape.iter().map(|&n| Span::Solid(0..n)).collect();
                    spans[*axis] = span.clone();
                    Self::Box(spans).grid(subject, len / 2).indices()
                });
                Grid(vec![indices.collect()])
            }
            Self::Flat(span) => Grid(vec![offsets(span, len, 1, 0)]),
            Self::Diagonal(above) => {
                let ([rows, columns], on) = (matrix_of(subject), rows_on(subject, *above));
                let index = |n: usize| {
                    let row = on.start + n % on.len();
                    (n / on.len() * rows + row) * columns + row.wrapping_add_signed(*above)
                };
                Grid(vec![spread(self.len(subject), len, 0).into_iter().map(index).collect()])
            }
        }
    }
}
