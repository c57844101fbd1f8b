//! Where the wrong elements are, and the findings that rest on that.

mod axis_counts;
mod count;
pub(super) mod masked;
pub(super) mod non_finite;
pub(super) mod region;
pub(super) mod rows;
mod span;
pub(super) mod trend;
pub(super) mod unwritten;
mod words;
mod wrongness;

use std::ops::Range;

use axis_counts::{AxisCounts, Profile};
pub(crate) use count::count_on_worker;
use span::Span;
pub(super) use words::axis_noun;

use super::{
    grid::{Grid, share_out},
    input::{DiagnosisInput, strides_of},
    sample::{Point, Sample},
};
use crate::{dispatch::Wrongness, scan::spread};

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
    test: Wrongness,
    confirms: impl Fn(&Place, &Sample) -> bool,
) -> Option<Located<'a>> {
    let input = sample.input;
    let wrong: Vec<_> = sample.points.iter().filter(|p| is_wrong(p)).map(|p| p.index).collect();
    if wrong.is_empty() {
        return None;
    }
    if matches!(test, Wrongness::Beyond { .. }) && is_evenly_scattered(sample, &is_wrong, &wrong) {
        return None;
    }
    let counts = count::axis_counts(sample, &wrong, test);
    // Where expected is all zeros or masks there is nothing to get wrong, so it bounds nothing.
    // But a NaN can be anywhere.
    let can_be_wrong = |p: &&Point| p.live || matches!(test, Wrongness::NonFinite) && p.a == 0.0;
    let right: Vec<_> =
        sample.selected().filter(can_be_wrong).filter(|p| !is_wrong(p)).map(|p| p.index).collect();
    let places = candidates(input, &counts, &wrong, &right);
    let strays =
        |place: &Place| wrong.iter().filter(|&&index| !place.contains(input, index)).count();
    let mut places: Vec<_> = places.into_iter().map(|place| (strays(&place), place)).collect();
    places.retain(|(strays, place)| {
        place.len(input) > 0
            && (strays * 20 <= wrong.len() || counts.complete && strays * 100 <= right.len())
    });
    // Noise can stray over a threshold, but it seldom makes a fill or a NaN.
    let is_noisy = matches!(test, Wrongness::Beyond { fill: None, .. });
    places.sort_by_key(|(strays, place)| {
        // A box is the plainest to read, so another place must be clearly smaller.
        let len = place.len(input);
        (
            !is_noisy && *strays > 2,
            if matches!(place, Place::Box(_)) { len } else { len + len / 32 + 4 },
        )
    });
    places.into_iter().find_map(|(_, place)| {
        let inside = Sample::read(input, &place.grid(input, FOCUS_LEN));
        let is_seen = !matches!(place, Place::Diagonal(_)) || sample.points.len() == input.len;
        confirms(&place, &inside).then_some(Located {
            place,
            inside,
            complete: counts.complete && is_seen,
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
    let (len, input) = (sample.points.len(), sample.input);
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
        && Span::periodic(wrong, 0..input.len, input.len, false).is_none_or(is_the_grids)
}

impl<'a> Located<'a> {
    /// Grows a box along each axis for as long as it `holds`: zeros and masks hide its true edges.
    fn widen(&mut self, holds: impl Fn(&Place, &Sample) -> bool) {
        let input = self.inside.input;
        for axis in input.axes() {
            let Place::Box(spans) = &self.place else { return };
            let wider = [0..input.shape[axis], spans[axis].bounds()].into_iter();
            let mut places = wider.filter(|range| range.len() > spans[axis].len()).map(|range| {
                let mut spans = spans.clone();
                spans[axis] = Span::Solid(range);
                let place = Place::Box(spans);
                (Sample::read(input, &place.grid(input, FOCUS_LEN / 4)), place)
            });
            if let Some(wider) = places.find(|(inside, place)| holds(place, inside)) {
                (self.inside, self.place) = wider;
            }
        }
    }
}

fn candidates(
    input: &DiagnosisInput,
    counts: &AxisCounts,
    wrong: &[usize],
    right: &[usize],
) -> Vec<Place> {
    let box_by = |span_of: fn(&Profile, usize) -> Option<Span>| {
        let span = |axis: usize| {
            let span = span_of(&counts.profiles[axis], input.shape[axis])?;
            let is_whole = span.len() == input.shape[axis];
            let excludes = |&flat: &usize| !span.contains(input.coordinate(flat, axis));
            Some(if !is_whole && right.iter().any(excludes) {
                span
            } else {
                Span::Solid(0..input.shape[axis])
            })
        };
        (0..input.rank()).map(span).collect::<Option<_>>().map(Place::Box)
    };
    let mut places: Vec<_> = [Span::of, Span::generous].into_iter().filter_map(box_by).collect();
    places.dedup();
    if input.axes().count() > 1 && !counts.span.is_empty() {
        let band =
            |axis| Some((axis, Span::of_heaviest(&counts.profiles[axis], input.shape[axis])?));
        let bands: Vec<_> = input.axes().filter_map(band).collect();
        places.extend(bands.last_chunk().cloned().map(Place::Bands));
        places.push(Place::Flat(Span::Solid(counts.span.clone())));
        let diagonal = diagonal_of(input, wrong[0]);
        if rows_on(input, diagonal).len() >= 4
            && wrong.iter().all(|&flat| diagonal_of(input, flat) == diagonal)
        {
            places.push(Place::Diagonal(diagonal));
        }
        // Lanes that take no notice of where a row ends.
        let row_len = input.axes().last().map_or(1, |axis| input.shape[axis]);
        let is_askew = |span: &Span| match span {
            Span::Periodic { period, range, .. } => {
                !row_len.is_multiple_of(*period)
                    && !period.is_multiple_of(row_len)
                    && *period != row_len + 1
                    && range.len() == input.len
            }
            _ => false,
        };
        let periodic = Span::periodic(wrong, counts.span.clone(), input.len, false);
        places.extend(periodic.filter(is_askew).map(Place::Flat));
    }
    places
}

/// The extents of the last two axes, of which there must be two.
fn matrix_of(input: &DiagnosisInput) -> [usize; 2] {
    [2, 1].map(|back| input.shape[input.rank() - back])
}

fn diagonal_of(input: &DiagnosisInput, flat: usize) -> isize {
    let [rows, columns] = matrix_of(input);
    (flat % columns) as isize - (flat / columns % rows) as isize
}

/// The rows that a diagonal crosses.
fn rows_on(input: &DiagnosisInput, above: isize) -> Range<usize> {
    let [rows, columns] = matrix_of(input);
    (-above).max(0) as usize..rows.min((columns as isize - above) as usize)
}

impl Place {
    pub(super) fn contains(&self, input: &DiagnosisInput, flat: usize) -> bool {
        let on = |axis: usize, span: &Span| {
            // Coordinates take divisions, and most axes are whole.
            matches!(span, Span::Solid(range) if range.len() == input.shape[axis])
                || span.contains(input.coordinate(flat, axis))
        };
        match self {
            Self::Box(spans) => spans.iter().enumerate().all(|(axis, span)| on(axis, span)),
            Self::Bands(bands) => bands.iter().any(|(axis, span)| on(*axis, span)),
            Self::Flat(span) => span.contains(flat),
            Self::Diagonal(above) => diagonal_of(input, flat) == *above,
        }
    }

    pub(super) fn len(&self, input: &DiagnosisInput) -> usize {
        match self {
            Self::Box(spans) => spans.iter().map(Span::len).product(),
            Self::Bands(bands) => {
                let outside = |len: usize, (axis, span): &(usize, Span)| {
                    len / input.shape[*axis] * (input.shape[*axis] - span.len())
                };
                input.len - bands.iter().fold(input.len, outside)
            }
            Self::Flat(span) => span.len(),
            Self::Diagonal(above) => {
                let [rows, columns] = matrix_of(input);
                input.len / (rows * columns) * rows_on(input, *above).len()
            }
        }
    }

    pub(super) fn share(&self, input: &DiagnosisInput) -> f64 {
        self.len(input) as f64 / input.len as f64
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

    /// Whether it has a shape of its own, and is more than a row or two.
    pub(super) fn spans_rows(&self, input: &DiagnosisInput) -> bool {
        let row_len = input.shape[input.rank() - 1];
        match self {
            Self::Box(spans) if !self.is_periodic() => {
                let is_solid = spans.iter().all(|span| matches!(span, Span::Solid(_)));
                is_solid && self.len(input) >= 4 * spans.last().map_or(row_len, Span::len)
            }
            _ => true,
        }
    }

    /// Whether it is too large or too ragged to be a cause in itself.
    pub(super) fn is_vague(&self, input: &DiagnosisInput) -> bool {
        let is_ragged = |span: &&Span| match span {
            Span::Solid(_) => false,
            Span::Periodic { residues: indices, .. } | Span::Listed(indices) => {
                indices.chunk_by(|x, y| x + 1 == *y).count() > 2
            }
        };
        let is_one_part = input.parts == 2
            && self.len(input) * 2 == input.len
            && self.spans().last().is_some_and(|span| span.len() == 1);
        self.spans().iter().any(is_ragged)
            || is_one_part
            || self.share(input) > 0.6 && !self.is_periodic()
    }

    /// Whether it is only the rows and columns that a few stray elements happen to lie on.
    fn is_scattered(&self, input: &DiagnosisInput) -> bool {
        let is_spotty = |span: &&Span| match span {
            Span::Listed(indices) => {
                indices.chunk_by(|x, y| x + 1 == *y).count() * 4 > indices.len()
            }
            _ => false,
        };
        let spotty = self.spans().into_iter().filter(is_spotty).count();
        matches!(self, Self::Box(_)) && spotty > 0 && spotty >= input.axes().count().min(2)
    }

    fn grid(&self, input: &DiagnosisInput, len: usize) -> Grid {
        let offsets = |span: &Span, count: usize, stride: usize, seed: usize| -> Vec<usize> {
            spread(span.len(), count, seed).into_iter().map(|n| span.nth(n) * stride).collect()
        };
        match self {
            Self::Box(spans) => {
                let counts = share_out(&spans.iter().map(Span::len).collect::<Vec<_>>(), len);
                let along = |axis| offsets(&spans[axis], counts[axis], input.strides[axis], axis);
                Grid((0..spans.len()).map(along).collect())
            }
            Self::Bands(bands) => {
                let indices = bands.iter().flat_map(|(axis, span)| {
                    let mut spans: Vec<_> =
                        input.shape.iter().map(|&n| Span::Solid(0..n)).collect();
                    spans[*axis] = span.clone();
                    Self::Box(spans).grid(input, len / 2).indices()
                });
                Grid(vec![indices.collect()])
            }
            Self::Flat(span) => Grid(vec![offsets(span, len, 1, 0)]),
            Self::Diagonal(above) => {
                let ([rows, columns], on) = (matrix_of(input), rows_on(input, *above));
                let index = |n: usize| {
                    let row = on.start + n % on.len();
                    (n / on.len() * rows + row) * columns + row.wrapping_add_signed(*above)
                };
                Grid(vec![spread(self.len(input), len, 0).into_iter().map(index).collect()])
            }
        }
    }
}
