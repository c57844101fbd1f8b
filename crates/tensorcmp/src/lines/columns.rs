//! The sums of columns, over the sampled rows.

use std::{
    collections::BTreeMap,
    ops::{ControlFlow, Range},
};

use serde::{Deserialize, Serialize};

use super::{LineRms, RowTotals, clearance::Clearance};
use crate::{
    Result,
    backend::{LineLimit, LinePart, LineSums, Reduction},
    dispatch::{Pass, RemotePass, Resident},
    scan::{Block, Fold, Pair, sweep},
    simd::{BLOCK, GROUP},
    wire::{decode, encode},
};

/// The columns in one page of sums, which stays in cache.
const PAGE_LEN: usize = BLOCK / 2;

impl Reduction {
    /// Every column of a reduction along columns, in order.
    pub(crate) fn of_each_column(self, pair: &Pair) -> Vec<LineRms> {
        self.columns_if(pair, None, |_| true)
    }

    /// Those that are long enough to judge, and may use more than this share of a limit.
    pub(crate) fn columns_beyond(
        self,
        limit: &LineLimit,
        share: f64,
        totals: &RowTotals,
        pair: &Pair,
    ) -> Vec<LineRms> {
        let clearance = Clearance::new(&self, limit, share);
        let limit = LineLimit { rtol: share * limit.rtol, tiny: share * limit.tiny, ..*limit };
        Self { limit: Some(limit), ..self }.columns_if(pair, totals.columns.clone(), |sums| {
            !clearance.admits(sums.error, sums.size, sums.compared) && !self.is_short(sums)
        })
    }

    /// A device does not even send the columns that are within this reduction's limit.
    fn columns_if(
        self,
        pair: &Pair,
        known: Option<Vec<LinePart>>,
        is_wanted: impl Fn(&LineSums) -> bool,
    ) -> Vec<LineRms> {
        let (len, mut columns) = (self.lines.sampled().count as f64, Vec::new());
        let mut add = |number: usize, compared: f64, sums: [f64; 2]| {
            let [error, size] = sums.map(without_last_digits);
            let sums = LineSums { len, compared, error, size, peak: 0.0 };
            if is_wanted(&sums) {
                columns.push(self.finite_rms(number, &sums, pair));
            }
        };
        if let Some(resident) = Resident::of(pair).filter(|_| pair.check_reads().is_ok()) {
            let parts = known.or_else(|| pair.noting_failure(self.columns_on_device(&resident)));
            for LinePart { start, sums } in parts.unwrap_or_default() {
                add(start as usize, sums.compared, [sums.error, sums.size]);
            }
            return columns;
        }
        for (first, Page { errors, sizes, unselected }) in pair.run(&ColumnPass::new(self)) {
            for (k, ((error, size), unselected)) in
                errors.into_iter().zip(sizes).zip(unselected).enumerate()
            {
                add(first + k, len - f64::from(unselected), [error, size]);
            }
        }
        columns
    }
}

/// Those that depend on the order in which partitions were added up.
fn without_last_digits(sum: f64) -> f64 {
    const DROPPED: u64 = (1 << 26) - 1;
    if sum.is_finite() { f64::from_bits((sum.to_bits() + DROPPED / 2) & !DROPPED) } else { sum }
}

/// The sums of some neighbouring columns.
#[derive(Serialize, Deserialize)]
pub(crate) struct Page {
    errors: Vec<f64>,
    sizes: Vec<f64>,
    unselected: Vec<u8>,
}

/// By their first column, so that a partition holds only those that it touches.
type Pages = BTreeMap<usize, Page>;

pub(crate) struct ColumnPass {
    reduction: Reduction,
    /// In rising order.
    rows: Vec<usize>,
}

impl ColumnPass {
    pub(crate) fn new(reduction: Reduction) -> Self {
        Self { reduction, rows: reduction.lines.sampled().sorted() }
    }

    fn columns_of(&self, first: usize) -> Range<usize> {
        first..self.reduction.lines.count.min(first + PAGE_LEN)
    }

    fn page<'p>(&self, pages: &'p mut Pages, column: usize) -> &'p mut Page {
        let columns = self.columns_of(column / PAGE_LEN * PAGE_LEN);
        let len = columns.len();
        let blank =
            || Page { errors: vec![0.0; len], sizes: vec![0.0; len], unselected: vec![0; len] };
        pages.entry(columns.start).or_insert_with(blank)
    }

    /// Adds some places of a block to a page, from its `first` column on.
    fn add_run(
        &self,
        page: &mut Page,
        first: usize,
        block: &mut Block,
        places: Range<usize>,
        may_sweep: bool,
    ) {
        let len = places.len();
        let (errors, sizes) = (&mut page.errors[first..][..len], &mut page.sizes[first..][..len]);
        if block.selected().is_some() {
            let counts = page.unselected[first..].iter_mut().zip(places.clone());
            counts.for_each(|(count, k)| *count += u8::from(!block.is_selected(k)));
        }
        let (reduction, sums) = (&self.reduction, [&mut *errors, &mut *sizes]);
        let swept = block.exact_lanes().filter(|_| may_sweep).map_or(0, |working| {
            sweep!(hot block, working, pairs => reduction.add_across(pairs, places.start, sums))
        });
        for k in swept..len {
            let (a, e) = block.values(places.start + k);
            let [error, size] = reduction.terms(a, e).map(|term| (term * reduction.gain).powi(2));
            (errors[k], sizes[k]) = (errors[k] + error, sizes[k] + size);
        }
    }
}

impl Fold for ColumnPass {
    type Summary = Pages;

    fn start(&self) -> Pages {
        Pages::new()
    }

    fn add(&self, pages: &mut Pages, block: &mut Block) -> ControlFlow<()> {
        let (width, start, end) =
            (self.reduction.lines.count, block.start(), block.start() + block.len());
        let rows = &self.rows[self.rows.partition_point(|row| (row + 1) * width <= start)..];
        for row_start in rows.iter().map(|row| row * width).take_while(|&at| at < end) {
            self.reduction.without_excused(block, |block, may_sweep| {
                let mut column = start.saturating_sub(row_start);
                while column < width.min(end - row_start) {
                    let next =
                        (column + 1).next_multiple_of(PAGE_LEN).min(width).min(end - row_start);
                    let places = row_start + column - start..row_start + next - start;
                    self.add_run(
                        self.page(pages, column),
                        column % PAGE_LEN,
                        block,
                        places,
                        may_sweep,
                    );
                    column = next;
                }
            });
        }
        ControlFlow::Continue(())
    }

    fn merge(&self, pages: &mut Pages, others: Pages) {
        for (first, other) in others {
            let own = self.page(pages, first);
            own.errors.iter_mut().zip(other.errors).for_each(|(sum, more)| *sum += more);
            own.sizes.iter_mut().zip(other.sizes).for_each(|(sum, more)| *sum += more);
            own.unselected
                .iter_mut()
                .zip(other.unselected)
                .for_each(|(count, more)| *count += more);
        }
    }
}

impl Pass for ColumnPass {
    /// Most partitions have no mask, and many no error.
    fn pack(&self, mut pages: Pages) -> Vec<u8> {
        for Page { errors, unselected, .. } in pages.values_mut() {
            errors.truncate(errors.iter().rposition(|&sum| sum != 0.0).map_or(0, |last| last + 1));
            unselected.truncate(
                unselected.iter().rposition(|&count| count != 0).map_or(0, |last| last + 1),
            );
        }
        encode(&pages)
    }

    fn unpack(&self, bytes: &[u8]) -> Result<Pages> {
        let mut pages = Pages::new();
        self.merge(&mut pages, decode(bytes)?);
        Ok(pages)
    }

    fn remote(&self) -> RemotePass<impl Serialize> {
        RemotePass::<()>::Columns(self.reduction)
    }

    /// It reads the sampled rows alone, a strip of columns at a time.
    fn on_cpu(&self, pair: &Pair) -> Pages {
        let width = self.reduction.lines.count;
        // In a transposed side, a wide strip of a row would span more than can stay in memory.
        let is_transposed = pair.operands().iter().any(|own| own.layout.as_transposed().is_some());
        let len = if is_transposed && !pair.is_remote() { GROUP } else { PAGE_LEN };
        let mut pages = Vec::from_iter((0..width).step_by(PAGE_LEN).map(|k| (k, Pages::new())));
        pair.deal_out(&mut pages, width * self.rows.len(), |(first, page), pair| {
            let Range { start, end } = self.columns_of(*first);
            let strips = (start..end).step_by(len).map(|first| first..end.min(first + len));
            let runs = strips.flat_map(|Range { start, end }| {
                self.rows.iter().map(move |row| row * width + start..row * width + end)
            });
            *page = pair.scan_ranges(self, runs);
        });
        pages.into_iter().flat_map(|(_, page)| page).collect()
    }
}
