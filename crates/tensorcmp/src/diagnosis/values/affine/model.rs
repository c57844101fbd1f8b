//! The forms that a factor or a term can take, and the points that they are fitted to.

use std::ops::Range;

use crate::diagnosis::sample::Sample;

/// Which points share their numbers.
#[derive(Clone, PartialEq)]
pub(super) enum Grouping {
    /// Those with the same indices on these axes; all, if there are none.
    Axes(Range<usize>),
    /// Those in one block of this many neighbours in a row, as quantised types have.
    Blocks(usize),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Factor,
    Term,
    Both,
}

#[derive(Clone)]
pub(super) struct Model {
    pub(super) grouping: Grouping,
    pub(super) form: Form,
    pub(super) parameters: usize,
    /// The RMS of the weighted error that it leaves.
    pub(super) left: f64,
}

pub(crate) struct Affine<'a> {
    pub(super) sample: &'a Sample<'a>,
    /// Values are counted in this, to keep their squares in range.
    pub(super) unit: f64,
    /// Behind a ReLU, a zero says only that the value was negative.
    pub(super) rectified: bool,
    /// For each point: 1, expected and the error, over its weight. Zeros if it is of no use.
    pub(super) rows: Vec<[f64; 3]>,
}
