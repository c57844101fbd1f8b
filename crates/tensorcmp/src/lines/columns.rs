//! Adding blocks to columns.

use super::LineTotals;
use crate::{
    backend::{LineSums, Reduction},
    scan::{Block, Working},
    simd::{BLOCK, dispatch},
};

/// The columns in one page of sums.
const PAGE_LEN: usize = BLOCK;

impl Reduction {
    pub(super) fn add_to_columns(&self, totals: &mut LineTotals, block: &mut Block) {
        let (start, len, cpu, selected) =
            (block.start(), block.len(), block.cpu(), block.selected());
        let terms = self.terms_of(block);
        let mut done = 0;
        while done < len {
            let column = (start + done) % self.lines.count;
            let sums = &mut self.page(totals, column)[column % PAGE_LEN..];
            let taken = sums.len().min(len - done);
            dispatch!(cpu, _simd => for (k, (sums, [error, size])) in (done..).zip(sums.iter_mut().zip(&terms[done..])) {
                let compared = selected.is_none_or(|selected| selected.contains(k)).into();
                sums.merge(&LineSums { len: 1.0, compared, error: error * error, size: size * size });
            });
            done += taken;
        }
    }

    /// Takes in the sums of some columns of one page, from `first` on.
    pub(super) fn merge_columns(&self, totals: &mut LineTotals, first: usize, other: &[LineSums]) {
        let own = &mut self.page(totals, first)[first % PAGE_LEN..];
        own.iter_mut().zip(other).for_each(|(own, other)| own.merge(other));
    }

    fn page<'t>(&self, totals: &'t mut LineTotals, column: usize) -> &'t mut [LineSums] {
        let first = column / PAGE_LEN * PAGE_LEN;
        let blank = || vec![LineSums::default(); PAGE_LEN.min(self.lines.count - first)];
        totals.columns.entry(first).or_insert_with(blank)
    }

    /// Each element's terms, times the gain.
    fn terms_of(&self, block: &mut Block) -> Vec<[f64; 2]> {
        let (len, cpu) = (block.len(), block.cpu());
        if block.exact_lanes().is_none() {
            return block
                .all_values()
                .map(|(a, e)| self.terms(a, e).map(|x| x * self.gain))
                .collect();
        }
        let [actual, expected] =
            block.lanes(Working::Double).0.map(|side| &side.as_chunks().0[..len]);
        let mut terms = vec![[0.0; 2]; len];
        dispatch!(cpu, _simd => for k in 0..len {
            let [a, e] = [actual[k], expected[k]].map(f64::from_le_bytes);
            let (error, is_finite) = ((a - e).abs(), a.is_finite() & e.is_finite());
            let own = if e > self.mask_ceiling { [error, e.abs()] } else { [error / -e * self.floor, 0.0] };
            terms[k] = if is_finite { [own[0] * self.gain, own[1] * self.gain] } else { [0.0; 2] };
        });
        terms
    }
}
