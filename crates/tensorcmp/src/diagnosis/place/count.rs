//! The pass that counts the wrong elements along each axis.

use std::ops::{ControlFlow, Range};

use serde::{Deserialize, Serialize};

use super::{
    super::{input::DiagnosisInput, sample::Sample},
    Wrongness,
    axis_counts::{AxisCounts, FOLD, Profile, joined},
};
use crate::{
    backend::Fills,
    dispatch::{Pass, RemotePass, Resident, Task, sent_as_it_is},
    scan::{Block, Fold},
    simd::{BLOCK, BitSet, GROUP, dispatch, inlined},
};

/// Of a larger tensor on a GPU, only the lines through a wrong element are counted.
const MOST_FETCHED: usize = 1 << 28;

/// The last axes are counted together, as rows of at least this many elements. Short rows are
/// slow, but leave less to be folded.
const fn min_row_len(len: usize) -> usize {
    if len <= 1 << 21 { 8 } else { 64 }
}

/// `wrong` are the sample's wrong elements, of which there must be one.
pub(super) fn axis_counts(sample: &Sample, wrong: &[usize], test: Wrongness) -> AxisCounts {
    let input = sample.input;
    if sample.points.len() == input.len {
        return AxisCounts::of_indices(input, wrong);
    }
    // Complex numbers have no vector form.
    if input.parts > 1 {
        return AxisCounts::of_lines(input, wrong, test);
    }
    if wrong.iter().all(|index| input.mismatches.binary_search(index).is_ok()) {
        return AxisCounts::of_mismatches(input, test);
    }
    let is_quick_to_fetch = input.len <= MOST_FETCHED && Resident::of(input.pair).is_some();
    if input.pair.is_remote() && !input.pair.is_distributed() && !is_quick_to_fetch {
        return AxisCounts::of_lines(input, wrong, test);
    }
    count(input, test)
}

fn count(input: &DiagnosisInput, test: Wrongness) -> AxisCounts {
    let scan = Scan::new(input, test);
    scan.conclude(match input.picture {
        Some(picture) => picture.scan_with(input.pair, &scan),
        None => input.pair.run(&scan),
    })
}

/// Counts over the whole tensor, as a matrix whose rows take in the axes from `split` on.
struct Scan<'a> {
    input: &'a DiagnosisInput<'a>,
    test: Wrongness,
    split: usize,
}

#[derive(Serialize, Deserialize)]
struct Tally {
    /// Of the axes before the split.
    outer: Vec<Profile>,
    /// Folded by the axis at the split. Its span is in columns.
    columns: Profile,
    span: Range<usize>,
}

impl<'a> Scan<'a> {
    fn new(input: &'a DiagnosisInput<'a>, test: Wrongness) -> Self {
        let is_long =
            |&axis: &usize| input.shape[axis] * input.strides[axis] >= min_row_len(input.len);
        Self { input, test, split: (0..input.rank()).rfind(is_long).unwrap_or(0) }
    }

    /// `wrong` is for the `len` elements from `start` on.
    #[inline(always)]
    fn add_wrong(&self, tally: &mut Tally, start: usize, len: usize, wrong: &BitSet) {
        let DiagnosisInput { shape, strides, .. } = self.input;
        let (row_len, width) =
            (shape[self.split] * strides[self.split], tally.columns.counts.len());
        let (mut column, mut folded) = (start % row_len, start % row_len % width);
        let (mut by_row, mut row) = ([0_u16; BLOCK + 1], 0);
        // The least and the greatest, of the block's indices and of the columns.
        let (mut low, mut high) = ([usize::MAX; 2], [0; 2]);
        let mut done = 0;
        while done < len {
            let taken = GROUP.min(len - done).min(row_len - column).min(width - folded);
            let bits = bits_of(wrong, done, taken);
            if bits != 0 {
                add_bits(&mut tally.columns.counts[folded..], bits);
                by_row[row] += bits.count_ones() as u16;
                let (first, last) = (bits.trailing_zeros() as usize, bits.ilog2() as usize);
                low = [low[0].min(done + first), low[1].min(column + first)];
                high = [done + last, high[1].max(column + last)];
            }
            (done, column, folded) = (done + taken, column + taken, folded + taken);
            if column == row_len {
                (row, column, folded) = (row + 1, 0, 0);
            } else if folded == width {
                folded = 0;
            }
        }
        tally.span = joined(&tally.span, &(start + low[0]..start + high[0] + 1));
        tally.columns.widen(low[1]..high[1] + 1);
        for (axis, profile) in tally.outer.iter_mut().enumerate() {
            let (rows_each, mut rows) = (strides[axis] / row_len, &by_row[..=row]);
            let mut index = self.input.coordinate(start, axis);
            let mut left = rows_each - start / row_len % rows_each;
            while !rows.is_empty() {
                let own;
                (own, rows) = rows.split_at(left.min(rows.len()));
                if let count @ 1.. = own.iter().sum::<u16>() {
                    profile.add(index, count.into());
                }
                (index, left) = (if index + 1 < shape[axis] { index + 1 } else { 0 }, rows_each);
            }
        }
    }

    fn conclude(&self, tally: Option<Tally>) -> AxisCounts {
        let input = self.input;
        let Tally { outer: mut profiles, columns, span } = tally.unwrap_or_else(|| self.blank());
        for axis in self.split..input.rank() {
            let mut profile = Profile::blank(input.shape[axis].min(self.fold()));
            for (column, &count) in columns.counts.iter().enumerate().filter(|(_, n)| **n > 0) {
                profile.add(input.coordinate(column, axis), count);
            }
            if axis == self.split {
                let stride = input.strides[axis];
                profile.span = columns.span.start / stride..columns.span.end.div_ceil(stride);
            }
            profiles.push(profile);
        }
        AxisCounts { profiles, span, complete: true }
    }

    /// Of the axis at the split, so that a row's counts take no more room than a long axis's.
    fn fold(&self) -> usize {
        FOLD / self.input.strides[self.split].next_power_of_two()
    }

    fn blank(&self) -> Tally {
        let DiagnosisInput { shape, strides, .. } = self.input;
        let width = shape[self.split].min(self.fold()) * strides[self.split];
        Tally {
            outer: shape[..self.split].iter().map(|&extent| Profile::blank(extent)).collect(),
            columns: Profile { counts: vec![0; width], span: 0..0 },
            span: 0..0,
        }
    }
}

/// From 1 to 64 bits of a mask.
#[inline(always)]
fn bits_of(mask: &BitSet, start: usize, len: usize) -> u64 {
    let word = |k: usize| u128::from(mask.words.get(start / GROUP + k).copied().unwrap_or(0));
    ((word(1) << GROUP | word(0)) >> (start % GROUP)) as u64 & u64::MAX >> (GROUP - len)
}

/// Adds each bit to a total of its own.
#[inline(always)]
fn add_bits(totals: &mut [u32], bits: u64) {
    let add = inlined!(|totals: &mut [u32], bits: u32| {
        for (k, total) in totals.iter_mut().enumerate() {
            *total = total.wrapping_add(bits >> k & 1);
        }
    });
    match totals.first_chunk_mut::<GROUP>() {
        // With a constant length, these are a few whole vectors.
        Some(totals) => {
            add(&mut totals[..32], bits as u32);
            add(&mut totals[32..], (bits >> 32) as u32);
        }
        None => {
            let halves = totals.chunks_mut(32).zip([bits as u32, (bits >> 32) as u32]);
            halves.for_each(|(totals, bits)| add(totals, bits));
        }
    }
}

impl Fold for Scan<'_> {
    /// Most tiles have nothing wrong, and allocate nothing.
    type Summary = Option<Tally>;

    fn start(&self) -> Self::Summary {
        None
    }

    fn add(&self, tally: &mut Self::Summary, block: &mut Block) -> ControlFlow<()> {
        let wrong = self.test.flag(self.input, block);
        if wrong.any() {
            let tally = tally.get_or_insert_with(|| self.blank());
            dispatch!(block.cpu(), _simd => self.add_wrong(tally, block.start(), block.len(), &wrong));
        }
        ControlFlow::Continue(())
    }

    fn merge(&self, tally: &mut Self::Summary, other: Self::Summary) {
        match (tally, other) {
            (Some(tally), Some(other)) => {
                tally.outer.iter_mut().zip(&other.outer).for_each(|(own, other)| own.merge(other));
                tally.columns.merge(&other.columns);
                tally.span = joined(&tally.span, &other.span);
            }
            (tally @ None, other) => *tally = other,
            (Some(_), None) => {}
        }
    }
}

impl Pass for Scan<'_> {
    const ROUNDS: bool = false;

    sent_as_it_is!();

    fn remote(&self) -> RemotePass<impl Serialize> {
        RemotePass::<()>::AxisCounts { wrongness: self.test, fills: self.input.fills }
    }
}

pub(crate) fn count_on_worker(task: &Task, test: Wrongness, fills: Fills) -> Vec<u8> {
    task.run(&Scan::new(&DiagnosisInput { fills, ..DiagnosisInput::new(task.pair) }, test))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        Operands, TensorView, Tier,
        hooks::Hooks,
        options::Options,
        scan::{Failure, Pair},
    };

    #[test]
    fn the_pass_counts_as_a_plain_loop_does() {
        let mut random = fastrand::Rng::with_seed(1);
        let shapes: [&[usize]; 5] =
            [&[300_001], &[3, 5, 333, 64], &[131, 2111], &[9001, 3], &[7, 301, 9]];
        let values = [0.0, 1.0, 2.0, -1e9, -2e9, f32::INFINITY, f32::NAN];
        let beyond = |fill| Wrongness::Beyond { rtol: 0.125, atol: 0.25, fill };
        for shape in shapes {
            let len: usize = shape.iter().product();
            let expected = Vec::from_iter((0..len).map(|_| random.choice(values).unwrap()));
            let mut actual = expected.clone();
            actual[len / 3..len / 2].fill_with(|| random.choice(values).unwrap());
            let [actual, expected] =
                &[&actual, &expected].map(|x| TensorView::from_slice(x, shape).unwrap());
            let check = |pair: &Pair| {
                let input =
                    &DiagnosisInput { fills: (-5000.0).into(), ..DiagnosisInput::new(pair) };
                let value = |view: &TensorView, k| view.value(k).real();
                for test in [beyond(None), beyond(Some(0.0)), Wrongness::NonFinite] {
                    let holds =
                        |&k: &_| test.holds_for(input, value(actual, k), value(expected, k));
                    let plain =
                        AxisCounts::of_indices(input, &Vec::from_iter((0..len).filter(holds)));
                    let fast = count(input, test);
                    assert_eq!(fast.span, plain.span, "{shape:?}");
                    for (fast, plain) in fast.profiles.iter().zip(&plain.profiles) {
                        assert!(
                            fast.counts == plain.counts && fast.span == plain.span,
                            "{shape:?}"
                        );
                    }
                }
                Ok(())
            };
            for tier in Tier::available() {
                let (options, failure) =
                    (Options { tier: Some(tier), ..Options::default() }, Failure::default());
                let operands = Operands::of(actual, expected);
                Hooks::default()
                    .with_hardware(&options, |hardware| {
                        check(&Pair::new(operands, hardware, &failure))
                    })
                    .unwrap();
            }
        }
    }
}
