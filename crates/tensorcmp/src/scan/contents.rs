//! What a scan has read of the operands for one block, or can read when it is asked.

use std::{cell::LazyCell, ops::Range};

use super::buffer::Buffer;
use crate::{DType, Role, backend::RunReader, simd::BitSet};

/// The extras that a block holds beside the mask and the steps.
pub(super) const EXTRAS: [Role; 2] = [Role::Atol, Role::Before];

/// Codes that are read when they are first asked for.
pub(super) trait Deferred {
    fn get(&self) -> &[u8];
}

impl<'b, F: FnOnce() -> &'b [u8]> Deferred for LazyCell<&'b [u8], F> {
    fn get(&self) -> &[u8] {
        self
    }
}

/// A side's codes. Those of a quantised side are deferred, since `quantized` seldom needs them.
#[derive(Clone, Copy)]
pub(super) enum Codes<'a> {
    Read(&'a [u8]),
    Deferred(&'a dyn Deferred),
}

impl<'a> Codes<'a> {
    #[inline]
    pub(super) fn get(self) -> &'a [u8] {
        match self {
            Self::Read(codes) => codes,
            Self::Deferred(codes) => codes.get(),
        }
    }
}

/// A block of one of the [`EXTRAS`].
pub(super) struct Extra<'a> {
    pub dtype: DType,
    pub codes: &'a [u8],
    /// Room for its values in f64, until they are wanted.
    pub room: Option<&'a mut Buffer>,
    pub doubles: &'a [u8],
}

/// What was read of the operands. All codes are padded with zeros to whole groups.
pub(super) struct Contents<'a> {
    pub range: Range<usize>,
    pub codes: [Codes<'a>; 2],
    /// Of each side that is quantised, in f32.
    pub steps: [Option<&'a dyn Deferred>; 2],
    pub run_readers: [Option<&'a mut dyn RunReader>; 2],
    /// With their count, unless they are all. The others' codes are zeros.
    pub selected: Option<(&'a BitSet, usize)>,
    pub extras: [Option<Extra<'a>>; EXTRAS.len()],
}

impl<'a> Contents<'a> {
    /// With no extras.
    pub(super) fn of(
        range: Range<usize>,
        codes: [&'a [u8]; 2],
        selected: Option<(&'a BitSet, usize)>,
    ) -> Self {
        let (steps, run_readers, extras) = <_>::default();
        Self { range, codes: codes.map(Codes::Read), steps, run_readers, selected, extras }
    }
}
