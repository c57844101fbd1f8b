//! The reader of runs: it fetches the codes and factors of a range, for `lanes` to decode.

use std::ops::Range;

use super::{
    factors::{self, FactorLists, LoadedFactors},
    lanes::{Codes, Decoding, Fields, InOrder, Scattered},
    steps::Steps,
};
use crate::{
    Result,
    backend::{BATCH_LEN, Batch, RUN, RunReader, SHARING_A_STEP, padded},
    simd::{Cpu, GROUP, LONG_BLOCK, Table, dispatch},
    tensor::Scaled,
};

/// The most that one look-up reaches.
const MOST_GROUPS: usize = size_of::<Table>() / size_of::<f32>();

pub(super) struct Runs<'s, 'a> {
    scaled: &'s Scaled<'a>,
    steps: Steps<'s, 'a>,
    kind: Codes,
    loaded: LoadedFactors<'s, 'a>,
    /// Each column's group, if those are not in order.
    groups: Vec<u8>,
    /// The elements whose codes and factors are at hand. With `groups`, they are whole rows.
    range: Range<usize>,
    /// The codes if they lie ready, and else their copy.
    lent: Option<&'s [u8]>,
    copied: Vec<u8>,
    /// Of a code there: 4 or 8.
    bits: usize,
    /// Those of equal pieces of the range in turn, or with `groups` those of the rows' blocks.
    /// A look-up may reach beyond them, so the lists are longer.
    factors: FactorLists,
    in_order: Box<InOrder>,
    /// See [`Batch::reach`].
    reach: f32,
}

impl<'s, 'a> Runs<'s, 'a> {
    pub(super) fn new(scaled: &'s Scaled<'a>) -> Option<Self> {
        let (kind, [extent, size]) = (Codes::of(scaled)?, scaled.last_axis());
        let is_in_vectors = match &scaled.groups {
            Some(_) => {
                // A batch that does not lie in one row needs the groups of several.
                let rows =
                    if extent.is_multiple_of(BATCH_LEN) { 1 } else { BATCH_LEN / extent + 2 };
                matches!(kind, Codes::Integers { .. })
                    && extent.is_multiple_of(RUN)
                    && rows * extent.div_ceil(size) <= MOST_GROUPS
                    && size >= SHARING_A_STEP
                    && scaled.scales.format().is_none()
            }
            None => (extent | size).is_multiple_of(SHARING_A_STEP),
        };
        (is_in_vectors && !scaled.has_wide_scales()).then(|| Self {
            scaled,
            steps: Steps::new(scaled),
            loaded: LoadedFactors::for_a_tile(scaled),
            groups: Vec::from_iter(
                scaled.groups.as_deref().unwrap_or(&[]).iter().map(|&own| own as u8),
            ),
            range: 0..0,
            lent: None,
            copied: Vec::new(),
            bits: 8,
            factors: FactorLists::zeroed(LONG_BLOCK / SHARING_A_STEP + 4 * MOST_GROUPS),
            in_order: Box::default(),
            reach: kind.reach(),
            kind,
        })
    }

    fn codes(&self) -> &[u8] {
        self.lent.unwrap_or(&self.copied)
    }

    /// False if they are not what `kind` decodes.
    fn fetch_codes(&mut self, range: Range<usize>) -> bool {
        let (view, copied) = (&self.scaled.codes, &mut self.copied);
        self.lent = view.dense_nibbles(&range);
        self.bits = 4;
        if self.lent.is_none() && !view.copy_nibbles(range.clone(), copied) {
            (self.lent, self.bits) = (view.plain_bytes(&range), 8);
            if self.lent.is_none() {
                view.codes_in(range, copied);
            }
        }
        match self.kind {
            Codes::Integers { .. } => true,
            Codes::Bytes(Fields { float, .. }) => {
                self.codes().len().is_multiple_of(GROUP)
                    && dispatch!(Cpu::best(), simd => float.all_ordinary(simd, self.codes()))
            }
            Codes::Nibbles(_) | Codes::Levels(_) => self.bits == 4,
        }
    }

    fn fetch_factors(&mut self, range: Range<usize>) -> usize {
        let [extent, size] = self.scaled.last_axis();
        let shift = (range.start | range.len() | extent | size).trailing_zeros();
        let mut len = 0;
        for (stretch, _) in self.scaled.stretches(range.clone()) {
            let (lists, places) = self.loaded.of(&stretch);
            if size == 1 << shift || !self.groups.is_empty() {
                self.factors.copy(len, lists, places.clone());
                len += places.len();
                continue;
            }
            for ((_, piece), place) in stretch.pieces().zip(places) {
                let own = len..len + (piece.len() >> shift);
                len = own.end;
                self.factors.fill(own, lists.at(place));
            }
        }
        if self.groups.is_empty() {
            let Self { in_order, factors, steps, .. } = self;
            dispatch!(Cpu::best(), simd => in_order.fill(simd, (factors, shift), range.len(), steps));
        }
        len
    }

    /// Whether all the codes of some group are alike, so that it may hold only zeros.
    fn has_flat_group(&self) -> bool {
        let (codes, [extent, size]) = (self.codes(), self.scaled.last_axis());
        let order = self.scaled.columns_by_group().expect("it has groups");
        let (per_byte, mask) = (usize::from(self.bits == 4), u8::MAX >> (8 - self.bits));
        codes.chunks(extent >> per_byte).any(|row| {
            let code =
                |&column: &usize| row[column >> per_byte] >> (4 * (column & per_byte)) & mask;
            order.chunks(size).any(|own| {
                let first = code(&own[0]);
                // A branch for each of the first few would often be mispredicted.
                own.first_chunk().is_none_or(|[_, x, y, z]| {
                    (code(x) ^ first) | (code(y) ^ first) | (code(z) ^ first) == 0
                }) && own.iter().all(|column| code(column) == first)
            })
        })
    }

    fn read_scattered(&self, part: Range<usize>, codes: &[u8], batch: &mut Batch) {
        let [extent, size] = self.scaled.last_axis();
        let (offset, count) = (part.start - self.range.start, extent.div_ceil(size));
        let [scales, zeros, _] = self.factors.tables_from(offset / extent * count);
        let (factors, steps, column) = ([scales, zeros], &self.steps, offset % extent);
        if part.len() == BATCH_LEN && column + BATCH_LEN <= extent {
            let places = &self.groups[column..];
            return Scattered { codes, places, factors, len: count, steps }.fill(&self.kind, batch);
        }
        let (mut places, mut len) = ([0; BATCH_LEN], 0);
        for (stretch, own) in self.scaled.stretches(part.clone()) {
            for (place, group) in places[own].iter_mut().zip(&self.groups[stretch.columns]) {
                *place = len as u8 + group;
            }
            len += count;
        }
        Scattered { codes, places: &places, factors, len, steps }.fill(&self.kind, batch);
        batch.clear_runs_from(part.len() / RUN);
    }

    /// By their plain definition.
    #[cold]
    fn read_steps(&self, part: Range<usize>, batch: &mut Batch) {
        let mut steps = vec![0.0; part.len()];
        factors::read_singles(&self.steps, part, &mut steps);
        batch.set_steps(bytemuck::cast_slice(&steps));
    }
}

impl RunReader for Runs<'_, '_> {
    fn start(&mut self, mut range: Range<usize>) -> bool {
        let [extent, _] = self.scaled.last_axis();
        let has_groups = !self.groups.is_empty();
        let is_aligned = |len: usize| range.start.is_multiple_of(len);
        if !is_aligned(RUN)
            || has_groups && extent.is_multiple_of(BATCH_LEN) && !is_aligned(BATCH_LEN)
        {
            return false;
        }
        if has_groups {
            if self.range.start <= range.start && range.end <= self.range.end {
                return true;
            }
            range = range.start / extent * extent..range.end.next_multiple_of(extent);
        }
        let count = self.fetch_factors(range.clone());
        let needs_no_zeros = !matches!(self.kind, Codes::Integers { .. });
        let has_zeros = self.scaled.zero_points.is_some() || self.scaled.zero != 0.0;
        let is_ready = self.fetch_codes(range.clone())
            && !(needs_no_zeros
                && has_zeros
                && self.factors.zeros[..count].iter().any(|&x| x != 0.0))
            && !(has_groups && self.has_flat_group());
        if has_groups {
            let zeros = self.factors.zeros[..count].iter().map(|zero| zero.abs().to_bits());
            self.reach = (1 << self.bits) as f32 + f32::from_bits(zeros.fold(0, u32::max));
        }
        self.range = if is_ready { range } else { 0..0 };
        is_ready
    }

    fn read(&mut self, part: Range<usize>, batch: &mut Batch) {
        let (offset, bits) = (part.start - self.range.start, self.bits);
        let codes = &self.codes()[offset * bits / 8..][..part.len() * bits / 8];
        let codes = &padded(codes, BATCH_LEN * bits / 8);
        batch.reach = self.reach;
        if !self.groups.is_empty() {
            return self.read_scattered(part, codes, batch);
        }
        let (factors, number) = (&*self.in_order, offset / BATCH_LEN);
        let flat = Decoding { codes, factors, number, steps: &self.steps }.fill(&self.kind, batch);
        if flat & ((1 << (part.len() / RUN)) - 1) != 0 && self.steps.may_have_empty_blocks() {
            self.read_steps(part, batch);
        }
    }

    fn check(&self) -> Result<()> {
        self.scaled.check_reads()
    }

    fn upcoming(&self, index: usize) -> Option<(*const u8, usize)> {
        self.scaled.codes.upcoming_codes(index)
    }
}
