//! A reduction as a part of another pass, or as a pass of its own.

use std::ops::ControlFlow;

use serde::Serialize;

use super::{LineRms, LineTotals};
use crate::{
    Result,
    backend::{Direction, LineSums, Reduction},
    dispatch::{Pass, RemotePass, Resident, sent_as_it_is},
    scan::{Block, Fold, Pair},
};

impl Reduction {
    pub(crate) fn add(&self, totals: &mut LineTotals, block: &mut Block) {
        let mut add = |block: &mut Block| match self.lines.direction {
            Direction::Rows => self.add_to_rows(totals, block),
            Direction::Columns => self.add_to_columns(totals, block),
        };
        match self.excused_beyond.and_then(|tolerance| tolerance.exceeding(block)) {
            Some(excused) => block.with_zeros_at(&excused, add),
            None => add(block),
        }
    }

    pub(crate) fn merge(&self, totals: &mut LineTotals, other: LineTotals, pair: &Pair) {
        totals.judged.merge(&other.judged);
        totals.pooled.merge(&other.pooled);
        totals.kept.extend(other.kept);
        other.open.into_iter().for_each(|(row, part)| self.add_part(totals, row, part, pair));
        other.columns.iter().for_each(|(&first, page)| self.merge_columns(totals, first, page));
    }

    /// Every line of a reduction with no limit, in order.
    pub(crate) fn kept(&self, totals: &LineTotals) -> Vec<LineRms> {
        let column = |(number, sums): (usize, &LineSums)| {
            let [error, size] = self.rms(sums);
            LineRms { number, compared: sums.compared, is_short: sums.is_short(), error, size }
        };
        let columns = totals.columns.values().flatten().enumerate().map(column);
        let mut lines: Vec<_> = totals.kept.iter().copied().chain(columns).collect();
        lines.sort_unstable_by_key(|line| line.number);
        lines
    }

    /// [`Self::kept`], by a pass of its own.
    pub(crate) fn of_each_line(self, pair: &Pair) -> Vec<LineRms> {
        self.kept(&pair.run(&LinePass { reduction: self, pair }))
    }
}

pub(crate) struct LinePass<'a> {
    pub reduction: Reduction,
    pub pair: &'a Pair<'a>,
}

impl Fold for LinePass<'_> {
    type Summary = LineTotals;

    fn start(&self) -> LineTotals {
        LineTotals::default()
    }

    fn add(&self, totals: &mut LineTotals, block: &mut Block) -> ControlFlow<()> {
        self.reduction.add(totals, block);
        ControlFlow::Continue(())
    }

    fn merge(&self, totals: &mut LineTotals, other: LineTotals) {
        self.reduction.merge(totals, other, self.pair);
    }
}

impl Pass for LinePass<'_> {
    sent_as_it_is!();

    fn remote(&self) -> RemotePass<impl Serialize> {
        RemotePass::<()>::Lines(self.reduction)
    }

    fn on_device(&self, resident: &Resident) -> Option<Result<LineTotals>> {
        let mut totals = self.start();
        Some(self.reduction.add_on_device(&mut totals, resident, self.pair).map(|()| totals))
    }
}
