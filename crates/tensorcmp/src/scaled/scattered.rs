//! The reader of runs for integers whose blocks are scattered over a row, as GPTQ's may be.

use std::ops::Range;

use super::{
    codes::{Fetched, Integers, Kind, are_whole},
    factors::{FactorLists, LoadedFactors},
    steps::Steps,
};
use crate::{
    Result,
    backend::{BATCH_LEN, Batch, RUN, RunReader, first_lanes, words_of_runs},
    simd::*,
    tensor::Scaled,
};

/// The most blocks that the elements of a batch may lie in, since a byte tells them apart.
const MOST_GROUPS: usize = 256;

pub(super) struct ScatteredRuns<'s, 'a> {
    scaled: &'s Scaled<'a>,
    steps: Steps<'s, 'a>,
    are_signed: bool,
    loaded: LoadedFactors<'s, 'a>,
    /// The group of each column.
    groups: Vec<u8>,
    /// For each group, a few of its even columns. They nearly always show that it is not empty.
    witnesses: Vec<[usize; 4]>,
    /// The whole rows that are at hand.
    range: Range<usize>,
    codes: Fetched<'s>,
    factors: FactorLists,
    /// The smallest size of their scales, and the largest of their zero points.
    extremes: [f32; 2],
    /// The row among them and the column at which the next batch begins.
    next: [usize; 2],
}

impl<'s, 'a> ScatteredRuns<'s, 'a> {
    pub(super) fn new(scaled: &'s Scaled<'a>) -> Option<Self> {
        let (Kind::Integers { are_signed }, [extent, size]) =
            (Kind::of(scaled)?, scaled.last_axis())
        else {
            return None;
        };
        let rows = if extent.is_multiple_of(BATCH_LEN) { 1 } else { BATCH_LEN / extent.max(1) + 2 };
        let fits = extent.is_multiple_of(RUN) && rows * extent.div_ceil(size) <= MOST_GROUPS;
        (fits && scaled.scales.format().is_none()).then_some(())?;
        let witnesses = |columns: &[usize]| {
            let mut even = columns.iter().copied().filter(|column| column % 2 == 0);
            let first = even.next().unwrap_or(0);
            [Some(first), even.next(), even.next(), even.next()].map(|own| own.unwrap_or(first))
        };
        Some(Self {
            scaled,
            steps: Steps::new(scaled),
            are_signed,
            loaded: LoadedFactors::for_a_tile(scaled),
            groups: scaled.groups.as_ref()?.iter().map(|&group| group as u8).collect(),
            witnesses: scaled.columns_by_group()?.chunks(size).map(witnesses).collect(),
            range: 0..0,
            codes: Fetched::default(),
            factors: FactorLists::default(),
            extremes: [0.0; 2],
            next: [0; 2],
        })
    }

    /// False if the kernel cannot take them.
    fn fetch(&mut self, rows: Range<usize>) -> bool {
        let (extent, count) = (self.groups.len(), self.witnesses.len());
        self.range = rows.start * extent..rows.end * extent;
        self.codes.fetch(&self.scaled.codes, self.range.clone());
        self.factors.make_room(rows.len() * count);
        for (row, (stretch, _)) in self.scaled.stretches(self.range.clone()).enumerate() {
            let (lists, places) = self.loaded.of(&stretch);
            self.factors.copy(row * count, lists, places);
        }
        // Sizes are in the order of their bits, which are quicker to compare.
        let [scales, zeros] = [&self.factors.scales, &self.factors.zeros]
            .map(|all| all[..rows.len() * count].iter().map(|x| x.abs().to_bits()));
        let extremes = dispatch!(Cpu::best(), _simd => [scales.fold(u32::MAX, u32::min), zeros.fold(0, u32::max)]);
        self.extremes = extremes.map(f32::from_bits);
        dispatch!(Cpu::best(), _simd => are_whole(&self.factors.zeros[..rows.len() * count]))
            && !self.has_flat_group()
    }

    /// Whether all the codes of some group are alike, so that it may hold only zeros.
    fn has_flat_group(&self) -> bool {
        let order = self.scaled.columns_by_group().expect("it has groups");
        let (bits, [extent, size]) = (self.codes.bits, self.scaled.last_axis());
        let (per_byte, mask) = (usize::from(bits == 4), u8::MAX >> (8 - bits));
        self.codes.bytes().chunks(extent >> per_byte).any(|row| {
            let code = |column: usize| row[column >> per_byte] >> (4 * (column & per_byte)) & mask;
            self.witnesses.iter().enumerate().any(|(group, own)| {
                let byte = |k: usize| row[own[k] >> per_byte];
                ((byte(0) ^ byte(1)) | (byte(0) ^ byte(2)) | (byte(0) ^ byte(3))) & mask == 0 && {
                    let columns = &order[group * size..extent.min((group + 1) * size)];
                    columns.iter().all(|&column| code(column) == code(columns[0]))
                }
            })
        })
    }

    /// For a batch that is not a part of one row: each element's place among the factors from its
    /// first row's on, and the number of those.
    fn places_in_rows(&self, part: Range<usize>) -> (Vec<u8>, usize) {
        let (mut places, mut len) = (Vec::with_capacity(BATCH_LEN), 0);
        for (stretch, _) in self.scaled.stretches(part) {
            places.extend(self.groups[stretch.columns].iter().map(|group| len as u8 + group));
            len += self.witnesses.len();
        }
        places.resize(BATCH_LEN, 0);
        (places, len)
    }
}

impl RunReader for ScatteredRuns<'_, '_> {
    fn start(&mut self, range: Range<usize>) -> bool {
        let extent = self.groups.len();
        if !range.start.is_multiple_of(if extent.is_multiple_of(BATCH_LEN) {
            BATCH_LEN
        } else {
            RUN
        }) {
            return false;
        }
        let is_at_hand = self.range.start <= range.start && range.end <= self.range.end;
        if !is_at_hand && !self.fetch(range.start / extent..range.end.div_ceil(extent)) {
            self.range = 0..0;
            return false;
        }
        self.next = [(range.start - self.range.start) / extent, range.start % extent];
        true
    }

    fn read(&mut self, part: Range<usize>, batch: &mut Batch) {
        let ([row, column], count, mut room) = (self.next, self.witnesses.len(), Vec::new());
        let (end, extent) = (column + part.len(), self.groups.len());
        self.next = if end < extent { [row, end] } else { [row + end / extent, end % extent] };
        let in_rows;
        let (places, len) = if part.len() == BATCH_LEN && end <= extent {
            (&self.groups[column..end], count)
        } else {
            in_rows = self.places_in_rows(part.clone());
            (&in_rows.0[..], in_rows.1)
        };
        let [scales, zeros, _] = self.factors.tables_from(row * count);
        let codes = self.codes.batch(part.start - self.range.start, part.len(), &mut room);
        let [smallest_scale, largest_zero] = self.extremes;
        let scattered = ScatteredBatch {
            codes,
            places,
            factors: [scales, zeros],
            len,
            smallest_scale,
            are_signed: self.are_signed,
            steps: &self.steps,
        };
        (batch.are_even, batch.reach) = (false, (1 << self.codes.bits) as f32 + largest_zero);
        match self.codes.bits {
            4 => dispatch!(batch.cpu, simd => scattered.integers::<_, 4>(simd, batch)),
            _ => dispatch!(batch.cpu, simd => scattered.integers::<_, 8>(simd, batch)),
        }
        batch.clear_runs_from(part.len() / RUN);
    }

    fn check(&self) -> Result<()> {
        self.scaled.check_reads()
    }

    fn upcoming(&self, index: usize) -> Option<(*const u8, usize)> {
        self.scaled.codes.upcoming_codes(index)
    }
}

/// The codes of a whole batch, with their factors.
struct ScatteredBatch<'a> {
    codes: &'a [u8],
    /// Each element's place among the factors.
    places: &'a [u8],
    /// The scales and the zero points, of which there are `len`.
    factors: [&'a [f32; MOST_GROUPS]; 2],
    len: usize,
    smallest_scale: f32,
    are_signed: bool,
    steps: &'a Steps<'a, 'a>,
}

impl ScatteredBatch<'_> {
    #[inline(always)]
    fn integers<S: Convert, const WORDS: usize>(&self, simd: S, batch: &mut Batch) {
        if self.len > 32 {
            return self.with_tables::<S, WORDS, _>(simd, self.factors, self.len, batch);
        }
        // Copies of so few stay in registers.
        let few = inlined!(|k: usize| -> [f32; 32] {
            *self.factors[k].first_chunk().expect("it is longer")
        });
        self.with_tables::<S, WORDS, _>(simd, [&few(0), &few(1)], 32, batch);
    }

    #[inline(always)]
    fn with_tables<S: Convert, const WORDS: usize, const LEN: usize>(
        &self,
        simd: S,
        [scales, zeros]: [&[f32; LEN]; 2],
        len: usize,
        batch: &mut Batch,
    ) {
        let codes = Integers::<WORDS>::new(self.are_signed);
        let all = inlined!(|x: f32| S::f32s::splat(simd, x));
        let least = self.steps.least_in_lanes::<S>(all(self.smallest_scale), all(0.0));
        for lane in first_lanes::<S>() {
            let words = words_of_runs::<S, WORDS>(simd, self.codes, lane);
            let places = words_of_runs::<S, 8>(simd, self.places, lane);
            for word in rolled(WORDS) {
                for k in 0..RUN / WORDS {
                    let place = places[word * 8 / WORDS + k / 4] >> (k % 4 * 8) as u32;
                    let (scale, zero) =
                        (simd.look_up(scales, len, place), simd.look_up(zeros, len, place));
                    let value = codes.less::<S>(words[word], k, zero) * scale;
                    batch.values[word * RUN / WORDS + k].set(simd, lane, value);
                    batch.steps[word * RUN / WORDS + k].set(simd, lane, scale.abs());
                }
            }
            batch.least[0].set(simd, lane, least);
            batch.least[1].set(simd, lane, least);
        }
    }
}
