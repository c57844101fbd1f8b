//! The reduction along rows as a pass of its own.

use std::ops::ControlFlow;

use serde::Serialize;

use super::{LineRms, RowTotals};
use crate::{
    Result,
    backend::Reduction,
    dispatch::{Pass, RemotePass, Resident, sent_as_it_is},
    scan::{Block, Fold, Pair},
};

impl Reduction {
    /// Every row of a reduction with no limit, in order.
    pub(crate) fn of_each_row(self, pair: &Pair) -> Vec<LineRms> {
        self.kept(&pair.run(&RowPass { reduction: self, pair }))
    }
}

pub(crate) struct RowPass<'a> {
    pub reduction: Reduction,
    pub pair: &'a Pair<'a>,
}

impl Fold for RowPass<'_> {
    type Summary = RowTotals;

    fn start(&self) -> RowTotals {
        RowTotals::default()
    }

    fn add(&self, totals: &mut RowTotals, block: &mut Block) -> ControlFlow<()> {
        self.reduction.add(totals, block, None);
        ControlFlow::Continue(())
    }

    fn merge(&self, totals: &mut RowTotals, other: RowTotals) {
        self.reduction.merge(totals, other, self.pair);
    }
}

impl Pass for RowPass<'_> {
    sent_as_it_is!();

    fn remote(&self) -> RemotePass<impl Serialize> {
        RemotePass::<()>::Rows(self.reduction)
    }

    fn on_device(&self, resident: &Resident) -> Option<Result<RowTotals>> {
        let mut totals = self.start();
        Some(self.reduction.add_on_device(&mut totals, resident, self.pair).map(|()| totals))
    }
}
