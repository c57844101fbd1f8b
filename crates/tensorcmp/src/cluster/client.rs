//! The client's half of a scan.

use super::{Errand, Order, Packed, Partial, Share};
use crate::{
    Result, TensorView,
    backend::Scattered,
    scan::{Pair, merge_subtrees},
    tensor::copy_codes,
    wire::{Wire, garbled},
};

/// Where a worker gets one side's elements from.
pub enum Holder {
    /// An array of the cluster's.
    Workers {
        /// Which one.
        number: usize,
        /// The extent and the stride, in its elements, of each axis that the view walks it by.
        /// The outermost is first.
        axes: Vec<(usize, usize)>,
    },
    /// The client, which must send each share's `TensorView::codes_of`.
    Client,
    /// The order itself, as they are all the same.
    Order,
}

impl TensorView<'_> {
    /// How this view reaches the workers.
    pub(crate) fn holder(&self) -> Holder {
        let Some(Scattered { number, .. }) = self.scattered() else {
            return if self.only_code().is_some() { Holder::Order } else { Holder::Client };
        };
        let inside_out = self.layout.axes_inside_out();
        let mut axes: Vec<_> = inside_out
            .map(|axis| (axis.extent, axis.stride.unsigned_abs() / self.element_bits))
            .collect();
        axes.reverse();
        Holder::Workers { number, axes }
    }

    /// The codes of a share's elements, in row-major order.
    pub(crate) fn codes_of(&self, share: &Share) -> Result<Vec<u8>> {
        let mut codes = Vec::new();
        for range in share.ranges(self.shape()) {
            let start = codes.len();
            codes.resize(start + range.len() * self.dtype().size(), 0);
            copy_codes(self, range, &mut codes[start..]);
        }
        self.check_reads().map(|()| codes)
    }

    /// The codes at some row-major indices.
    pub(crate) fn codes_at(&self, indices: &[usize]) -> Result<Vec<u8>> {
        assert!(indices.iter().all(|&index| index < self.len()));
        let codes = self.gather_codes(indices);
        self.check_reads().map(|()| codes)
    }
}

impl Pair<'_> {
    /// Whether a cluster holds either side.
    pub(crate) fn is_scattered(&self) -> bool {
        self.actual.scattered().or(self.expected.scattered()).is_some()
    }

    /// [`Self::scan`], on the workers if a cluster holds either side.
    pub(crate) fn scan_anywhere<F: Errand>(&self, pass: &F) -> F::Summary {
        let sides = [self.actual, self.expected];
        let holding = sides.into_iter().find_map(|view| Some((view, view.scattered()?.cluster)));
        let Some((view, cluster)) = holding.filter(|_| self.len() > 0) else {
            return self.scan(pass);
        };
        let answers = self.if_read(()).and_then(|()| cluster.scan(&self.order(pass), sides));
        let summary = answers.and_then(|answers| merge(pass, self.len(), &answers));
        view.noting_failure(summary.map(Some)).unwrap_or_else(|| pass.start())
    }

    pub(crate) fn order<F: Errand>(&self, pass: &F) -> Vec<u8> {
        let order = Order {
            kind: F::KIND,
            brief: pass.brief().to_wire(),
            shape: self.actual.shape().into(),
            dtypes: self.dtypes(),
            constants: [self.actual, self.expected].map(TensorView::only_code),
        };
        order.to_wire()
    }
}

/// An error unless the answers account for all `len` elements, once each.
fn merge<F: Errand>(pass: &F, len: usize, answers: &[Vec<u8>]) -> Result<F::Summary> {
    let mut partials = Vec::new();
    for answer in answers {
        partials.extend(Vec::<Partial>::from_wire(answer)?);
    }
    partials.sort_unstable_by_key(|partial| partial.first);
    if partials.iter().map(|partial| partial.len).sum::<usize>() != len
        || !partials.is_sorted_by(|x, y| x.first < y.first)
    {
        return Err(garbled());
    }
    let unpack = |partial: &Partial| {
        let bytes = &mut &partial.summary[..];
        F::Summary::unpack(pass, bytes).filter(|_| bytes.is_empty())
    };
    let merged = if partials.iter().all(|partial| partial.is_subtree) {
        let mut rest = partials.iter().peekable();
        merge_subtrees(pass, len, &mut |range| {
            rest.next_if(|next| (next.first..next.first + next.len) == range).and_then(unpack)
        })
    } else {
        partials.iter().try_fold(pass.start(), |mut summary, partial| {
            pass.merge(&mut summary, unpack(partial)?);
            Some(summary)
        })
    };
    merged.ok_or_else(garbled)
}
