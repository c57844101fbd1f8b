//! Adding blocks to rows, and sorting each row out once it is whole.

use std::ops::Range;

use super::{
    LineRms, RowTotals,
    clearance::{CERTAINTY, Clearance},
    kernel::peak,
    totals::Dropped,
};
use crate::{
    backend::{LineLimit, LineSums, Lines, Reduction},
    scan::{Block, Pair, Piece, SurveyPlan},
    screen::Screen,
    simd::{BitSet, dispatch},
};

/// The rows that a limit leaves in doubt, each kind in rising order.
pub(crate) struct Doubted {
    /// They may be over the limit.
    pub over: Vec<LineRms>,
    /// They are within it, although their error is half their size.
    pub small: Vec<LineRms>,
    pub dropped: Dropped,
    /// Those in which a mask selects few, as one row.
    pub pooled: Option<LineRms>,
}

impl Reduction {
    /// `screen` is one that the block is about to be put through.
    pub(crate) fn add(&self, totals: &mut RowTotals, block: &mut Block, screen: Option<Screen>) {
        self.without_excused(block, |block, may_sweep| {
            if may_sweep && !totals.is_unusual && self.is_surveyed(block, screen) {
                self.add_pieces(totals, block);
            } else {
                totals.is_unusual |= may_sweep;
                self.add_carefully(totals, block, may_sweep);
            }
        });
    }

    /// Whether the block has a survey, or could be given one, that has the sums of these rows.
    fn is_surveyed(&self, block: &mut Block, screen: Option<Screen>) -> bool {
        let Some(working) = block.exact_lanes().filter(|&own| self.can_do_without_gain(own)) else {
            return false;
        };
        let row_len = Some(self.lines.row_len);
        let suits = |plan: SurveyPlan| {
            plan.row_len == row_len && self.peak_beyond.is_none_or(|own| own == plan.rtol)
        };
        if !block.survey().is_some_and(|survey| suits(survey.plan)) {
            let rtol = self.peak_beyond.or(screen.map(Screen::rtol_to_survey)).unwrap_or(0.0);
            block.take_survey::<false>(working, SurveyPlan { rtol, row_len });
        }
        block
            .survey()
            .is_some_and(|survey| survey.largest_expected < self.fills.high.min(-self.fills.low))
    }

    fn add_pieces(&self, totals: &mut RowTotals, block: &Block) {
        let (lines, start, squared_gain) = (&self.lines, block.start(), self.gain * self.gain);
        let Some(survey) = block.survey() else { return };
        let (mut row, share) = (lines.row_of(start), totals.share_to_clear());
        let mut add = |row: usize, places: Range<usize>, [error, size, excess]: [f64; 3]| {
            let count = |selected: &BitSet| dispatch!(block.cpu(), _simd => selected.count_in(places.clone()));
            let sums = LineSums {
                len: places.len() as f64,
                compared: block.selected().map_or(places.len(), count) as f64,
                error: error * squared_gain,
                size: size * squared_gain,
                peak: self.peak_beyond.map_or(0.0, |_| excess),
            };
            self.add_part(totals, row, sums, block.pair());
        };
        if start + block.len() <= lines.row(row).end {
            let [error, size] = survey.squares;
            return add(row, 0..block.len(), [error, size, survey.largest_excess]);
        }
        // Nearly every short row is one piece and passes by far, and then this is all that it costs.
        let is_regular =
            block.selected().is_none() && start + block.len() <= lines.row(lines.count - 1).start;
        let [by_size, granted] = match self.limit.filter(|_| is_regular) {
            Some(limit) => Clearance::new(self, &limit, share).at_least(lines.row_len as f64),
            None => [0.0, f64::NEG_INFINITY],
        };
        let granted = granted / squared_gain;
        if survey.piece_count() * lines.row_len == block.len()
            && survey.has_errors_within(by_size, granted)
        {
            return;
        }
        let (mut from, mut sums) = (0, [0.0_f64; 3]);
        for Piece { places, error, size, excess } in survey.pieces() {
            if places.end - places.start == lines.row_len && error <= by_size * size + granted {
                (row, from) = (row + 1, places.end);
                continue;
            }
            sums =
                [sums[0] + error, sums[1] + size, if excess > sums[2] { excess } else { sums[2] }];
            if places.end < (lines.row(row).end - start).min(block.len()) {
                continue;
            }
            add(row, from..places.end, sums);
            (row, from, sums) = (row + 1, places.end, [0.0; 3]);
        }
    }

    fn add_carefully(&self, totals: &mut RowTotals, block: &mut Block, may_sweep: bool) {
        let (lines, start, end) = (&self.lines, block.start(), block.start() + block.len());
        let rows = lines.row_of(start)..lines.row_of(end - 1) + 1;
        let places = || {
            let rows = rows.clone().map(|row| lines.row(row));
            rows.map(|row| row.start.max(start) - start..row.end.min(end) - start)
        };
        let mut parts = std::mem::take(&mut totals.parts);
        parts.resize(rows.len(), LineSums::default());
        for (part, place) in parts.iter_mut().zip(places()) {
            (part.len, part.compared) = (place.len() as f64, place.len() as f64);
        }
        if let Some(selected) = block.selected() {
            dispatch!(block.cpu(), _simd => for (part, place) in parts.iter_mut().zip(places()) {
                part.compared = selected.count_in(place) as f64;
            });
        }
        let working = block.exact_lanes().filter(|_| may_sweep);
        match working {
            Some(working) => self.sweep(block, working, &mut parts),
            None if block.has_parts() && self.sweep_complex(block, &mut parts) => {}
            None => {
                for (part, place) in parts.iter_mut().zip(places()) {
                    [part.error, part.size] =
                        self.squares(place.map(|k| block.values(k)), [self.gain; 2]);
                }
            }
        }
        if let Some(share) = self.peak_beyond {
            for (part, place) in parts.iter_mut().zip(places()) {
                part.peak = peak(block, working, place, share);
            }
        }
        rows.clone()
            .zip(&parts)
            .for_each(|(row, part)| self.add_part(totals, row, *part, block.pair()));
        totals.parts = parts;
    }

    #[inline]
    pub(super) fn add_part(
        &self,
        totals: &mut RowTotals,
        row: usize,
        mut sums: LineSums,
        pair: &Pair,
    ) {
        let row_len = self.lines.row(row).len() as f64;
        if sums.len < row_len {
            let open = totals.open.entry(row).or_default();
            open.merge(&sums);
            if open.len < row_len {
                return;
            }
            sums = *open;
            totals.open.remove(&row);
        }
        let Some(limit) = &self.limit else {
            return totals.kept.push(self.finite_rms(row, &sums, pair));
        };

        if self.is_short(&sums) {
            totals.pooled.merge(&sums);
        } else if !Clearance::new(self, limit, totals.share_to_clear()).admits(
            sums.error,
            sums.size,
            sums.compared,
        ) {
            self.sort_out(totals, limit, self.finite_rms(row, &sums, pair));
        }
    }

    fn sort_out(&self, totals: &mut RowTotals, limit: &LineLimit, row: LineRms) {
        let bound = self.bound(limit, row.size);
        if row.error > bound * CERTAINTY {
            totals.kept.push(row);
        } else {
            totals.margin = totals.margin.max(row.error / bound);
            totals.small.extend(row.may_be_lost(limit.negligible).then_some(row));
        }
        self.thin(totals, 2 * RowTotals::MOST_DOUBTED);
    }

    /// Keeps the first doubted rows of each kind, if there are more than `room`.
    fn thin(&self, totals: &mut RowTotals, room: usize) {
        let Some(limit) = &self.limit else { return };
        let surplus = |rows: &mut Vec<LineRms>| match rows.len() > room {
            true => {
                rows.select_nth_unstable_by_key(RowTotals::MOST_DOUBTED, |row| row.number);
                rows.split_off(RowTotals::MOST_DOUBTED)
            }
            false => Vec::new(),
        };
        surplus(&mut totals.small);
        for row in surplus(&mut totals.kept) {
            let worst = Some((row.error / self.bound(limit, row.size), row));
            totals.dropped.merge(Dropped { count: 1, worst });
        }
    }

    pub(crate) fn merge(&self, totals: &mut RowTotals, other: RowTotals, pair: &Pair) {
        totals.margin = totals.margin.max(other.margin);
        totals.pooled.merge(&other.pooled);
        totals.kept.extend(other.kept);
        totals.small.extend(other.small);
        totals.dropped.merge(other.dropped);
        self.thin(totals, 2 * RowTotals::MOST_DOUBTED);
        other.open.into_iter().for_each(|(row, part)| self.add_part(totals, row, part, pair));
    }

    /// Every row of a reduction with no limit, in order.
    pub(crate) fn kept(&self, totals: &RowTotals) -> Vec<LineRms> {
        in_order(totals.kept.clone())
    }

    /// For a tensor in which `compared` elements are selected. The pooled rows count if they are
    /// enough for a row, or are all that there is.
    pub(crate) fn doubted(&self, totals: &RowTotals, compared: u64) -> Doubted {
        let RowTotals { kept, small, dropped, pooled, .. } = totals;
        let mut own = RowTotals {
            kept: kept.clone(),
            small: small.clone(),
            dropped: *dropped,
            ..RowTotals::default()
        };
        self.thin(&mut own, RowTotals::MOST_DOUBTED);
        let is_row = pooled.compared >= (compared as f64).clamp(1.0, Lines::MIN_LEN as f64);
        let pooled = is_row.then(|| self.rms(0, pooled));
        Doubted {
            over: in_order(own.kept),
            small: in_order(own.small),
            dropped: own.dropped,
            pooled,
        }
    }
}

fn in_order(mut rows: Vec<LineRms>) -> Vec<LineRms> {
    rows.sort_unstable_by_key(|row| row.number);
    rows
}
