//! Which pass a cluster's worker runs for an order.

use std::sync::Arc;

use crate::{
    Comparison, Result, TensorView,
    cluster::{Assignment, Kind, Order, Patch, Patchwork, Share},
    criteria, diagnosis, engine, picture,
    scan::Pair,
    wire::{Wire, garbled},
};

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
        self.run(|hardware| {
            let pair = &Pair { actual, expected, hardware };
            let (assignment, own) = (&Assignment { pair, share, brief: &brief }, &self.criteria);
            pair.if_read(match kind {
                Kind::Verdict => engine::serve_verdict(assignment, own),
                Kind::Report => engine::serve_report(assignment, own),
                Kind::Mask => engine::serve_mask(assignment, own),
                Kind::Rejections => engine::serve_rejections(assignment, own),
                Kind::FindLive => criteria::serve_find_live(assignment),
                Kind::BaselineRows => criteria::serve_baseline_rows(assignment),
                Kind::MaxDiffAfter => criteria::serve_max_diff_after(assignment),
                Kind::Census => diagnosis::serve_census(assignment),
                Kind::Survey => picture::serve_survey(assignment, own),
            }?)
        })
    }

    /// The order for element verdicts. A worker answers it with a byte for each element.
    pub(crate) fn mask_order(&self, actual: &TensorView, expected: &TensorView) -> Result<Vec<u8>> {
        self.on_pair(actual, expected, None, |judge, pair| judge.mask_order(pair))
    }
}
