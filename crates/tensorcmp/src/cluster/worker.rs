//! A worker's half of a scan.

use std::sync::Arc;

use super::{
    Errand, Kind, Order, Packed, Partial, Patch, Share, Wire, garbled, patchwork::Patchwork,
};
use crate::{Comparison, Result, TensorView, criteria, diagnosis, engine, picture, scan::Pair};

/// One share of one order. The pair has the whole shape, but only the share's elements.
pub(crate) struct Assignment<'a> {
    pub comparison: &'a Comparison,
    pub pair: &'a Pair<'a>,
    pub share: &'a Share,
    brief: &'a [u8],
}

impl Comparison {
    /// Carries out an order on one share, which each side's patches must cover. This comparison
    /// must have the criteria of the client's.
    pub(crate) fn serve(
        &self,
        order: &[u8],
        share: &Share,
        sides: [Vec<Patch>; 2],
    ) -> Result<Vec<u8>> {
        let Order { kind, brief, shape, dtypes, constants } = Order::from_wire(order)?;
        if !share.fits(&shape) {
            return Err(garbled());
        }
        let constants = constants.map(|code| code.map(u128::to_le_bytes));
        let view = |side: usize, patches| match &constants[side] {
            Some(code) => {
                let (code, strides) = (&code[..dtypes[side].size()], vec![0; shape.len()]);
                TensorView::builder(code, dtypes[side], &shape).strides(0, &strides).build()
            }
            None => {
                let patchwork = Patchwork::new(patches, dtypes[side], &shape)?;
                TensorView::from_source(Arc::new(patchwork), dtypes[side], &shape)
            }
        };
        let [actual, expected] = sides;
        let (actual, expected) = (&view(0, actual)?, &view(1, expected)?);
        let serve = match kind {
            Kind::Verdict => engine::serve_verdict,
            Kind::Report => engine::serve_report,
            Kind::Mask => engine::serve_mask,
            Kind::FindLive => criteria::serve_find_live,
            Kind::BaselineRows => criteria::serve_baseline_rows,
            Kind::MaxDiffAfter => criteria::serve_max_diff_after,
            Kind::Census => diagnosis::serve_census,
            Kind::Survey => picture::serve_survey,
        };
        self.run(|hardware| {
            let pair = &Pair { actual, expected, hardware };
            pair.if_read(serve(&Assignment { comparison: self, pair, share, brief: &brief })?)
        })
    }
}

impl Assignment<'_> {
    pub(crate) fn brief<T: Wire>(&self) -> Result<T> {
        T::from_wire(self.brief)
    }

    /// The share's summaries under the rebuilt pass.
    pub(crate) fn answer<F: Errand>(&self, pass: &F) -> Result<Vec<u8>> {
        let shape = self.pair.actual.shape();
        let partial = |share: &Share, is_subtree| {
            let mut summary = Vec::new();
            self.pair.scan_share(pass, share).pack(pass, &mut summary);
            Partial { first: share.first(shape), len: share.len(), is_subtree, summary }
        };
        let partials = match self.share.subtrees(self.pair.len()).filter(|_| F::ROUNDS) {
            Some(subtrees) => subtrees.iter().map(|subtree| partial(subtree, true)).collect(),
            None => vec![partial(self.share, false)],
        };
        Ok(partials.to_wire())
    }
}
