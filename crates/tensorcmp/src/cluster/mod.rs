//! Scans that run on a cluster's workers, where the elements are.
//!
//! The client runs the comparison as usual, on views of remote sources. A pass that is an
//! [`Errand`] is not run there: it is sent out as an order, each worker folds a [`Share`] of the
//! elements, and the client merges the summaries.

mod assignment;
mod client;
mod patchwork;

pub(crate) use assignment::Assignment;
pub use client::Holder;
pub(crate) use patchwork::Patchwork;
pub use patchwork::{Held, Patch};

pub use crate::scan::Share;
use crate::{
    DType,
    scan::Fold,
    wire::{Wire, wire},
};

/// A pass that a worker can rebuild. It does that by the function that [`Kind`] leads to.
pub(crate) trait Errand: Fold<Summary: Packed<Self>> + Sized {
    const KIND: Kind;

    /// Whether merging rounds, so that the summaries must be merged along the scan's own tree.
    const ROUNDS: bool = true;

    /// What rebuilding takes.
    fn brief(&self) -> impl Wire;
}

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Verdict,
    Report,
    Mask,
    Rejections,
    FindLive,
    BaselineRows,
    MaxDiffAfter,
    Census,
    Survey,
}

wire! { enum Kind { Verdict, Report, Mask, Rejections, FindLive, BaselineRows, MaxDiffAfter, Census, Survey } }

/// [`Wire`], for a summary that only its pass can write and read.
pub(crate) trait Packed<F>: Sized {
    fn pack(&self, pass: &F, out: &mut Vec<u8>);

    fn unpack(pass: &F, bytes: &mut &[u8]) -> Option<Self>;
}

impl<F, T: Wire> Packed<F> for T {
    fn pack(&self, _: &F, out: &mut Vec<u8>) {
        self.write(out);
    }

    fn unpack(_: &F, bytes: &mut &[u8]) -> Option<Self> {
        Self::read(bytes)
    }
}

/// What goes to every worker.
pub(crate) struct Order {
    pub kind: Kind,
    pub brief: Vec<u8>,
    pub shape: Vec<usize>,
    pub dtypes: [DType; 2],
    /// The code of a side that is one value throughout.
    pub constants: [Option<u128>; 2],
}

wire! { Order { kind, brief, shape, dtypes, constants } }

/// What comes back, one or a few for each share.
struct Partial {
    /// The index of the first element, and how many there are.
    first: usize,
    len: usize,
    is_subtree: bool,
    summary: Vec<u8>,
}

wire! { Partial { first, len, is_subtree, summary } }
