//! One block of both tensors, decoded on demand into a working type.

use std::ops::Range;

use super::{
    Entry, Pair, Working,
    ahead::Ahead,
    blank::copy_kept,
    buffer::{Buffer, Derived, Workspace},
    contents::{Codes, Contents, Deferred, EXTRAS, Extra},
    decode,
    pair::zero_of,
    reader::Reader,
    survey::{ForMetrics, Survey, SurveyPlan},
    sweep::sweep_unordered,
    tile::Tile,
};
use crate::{
    DType, Role, Value,
    backend::{Rounding, RunReader},
    simd::{BLOCK, BitSet, ByteFloat, Cpu, GROUP, LONG_BLOCK, Lookahead, dispatch},
    tensor::little_endian_code,
};

pub(crate) struct Block<'a> {
    pair: &'a Pair<'a>,
    dtypes: [DType; 2],
    range: Range<usize>,
    codes: [Codes<'a>; 2],
    steps: [Option<&'a dyn Deferred>; 2],
    run_readers: [Option<&'a mut dyn RunReader>; 2],
    selected: Option<(&'a BitSet, usize)>,
    extras: [Option<Extra<'a>>; EXTRAS.len()],
    derived: &'a mut Derived,
    /// By working type.
    decoded: [bool; 2],
    /// Whether f64 holds every value exactly, once known.
    exact: Option<bool>,
    /// The answer of [`Self::ordinary_bytes`], once known.
    ordinary: Option<bool>,
    /// Of complex numbers, the part that sweeps see for now.
    part: Option<usize>,
    ahead: Ahead,
    /// An `[rtol, atol]` that every element is already known to be within.
    pub known_within: Option<[f64; 2]>,
    /// The largest absolute and relative error, once the block is measured and found all finite.
    pub largest_errors: Option<[f64; 2]>,
    /// The most steps of actual's float type between the sides, if that was measured too.
    pub largest_steps: Option<u64>,
    /// What a rule's own sweep in f32 has found for the metrics.
    pub for_metrics: Option<ForMetrics>,
}

impl<'a> Block<'a> {
    pub(super) fn new(
        pair: &'a Pair<'a>,
        Contents { range, codes, steps, run_readers, selected, extras }: Contents<'a>,
        derived: &'a mut Derived,
        ahead: Ahead,
    ) -> Self {
        debug_assert!(range.len() <= LONG_BLOCK);
        derived.survey.clear();
        Self {
            pair,
            dtypes: pair.dtypes(),
            range,
            codes,
            steps,
            run_readers,
            selected,
            extras,
            derived,
            decoded: [false; 2],
            exact: None,
            ordinary: None,
            part: None,
            ahead,
            known_within: None,
            largest_errors: None,
            largest_steps: None,
            for_metrics: None,
        }
    }

    pub(crate) fn pair(&self) -> &'a Pair<'a> {
        self.pair
    }

    #[inline]
    pub(crate) fn dtypes(&self) -> [DType; 2] {
        self.dtypes
    }

    /// The selected elements, unless they are all. To a sweep, the others are zeros on both sides.
    pub(crate) fn selected(&self) -> Option<&'a BitSet> {
        self.selected.map(|(selected, _)| selected)
    }

    /// The number of selected elements.
    pub(crate) fn compared(&self) -> usize {
        self.selected.map_or(self.len(), |(_, count)| count)
    }

    pub(crate) fn is_selected(&self, k: usize) -> bool {
        self.selected().is_none_or(|selected| selected.contains(k))
    }

    /// The logical index of the first element.
    pub(crate) fn start(&self) -> usize {
        self.range.start
    }

    pub(crate) fn len(&self) -> usize {
        self.range.len()
    }

    /// The zeros that follow the last element.
    pub(crate) fn padding(&self) -> usize {
        self.len().next_multiple_of(GROUP) - self.len()
    }

    pub(crate) fn cpu(&self) -> Cpu {
        self.pair.hardware.cpu
    }

    /// The elements' bytes, padding included.
    #[inline]
    pub(crate) fn bytes(&self) -> [&'a [u8]; 2] {
        self.codes.map(Codes::get)
    }

    #[inline]
    pub(crate) fn side_bytes(&self, side: usize) -> &'a [u8] {
        self.codes[side].get()
    }

    #[inline]
    pub(crate) fn codes(&self, k: usize) -> [u128; 2] {
        let (sizes, bytes) = (self.dtypes.map(DType::size), self.bytes());
        [0, 1].map(|side| little_endian_code(&bytes[side][k * sizes[side]..][..sizes[side]]))
    }

    /// The `k`-th element of actual and of expected.
    #[inline]
    pub(crate) fn values(&self, k: usize) -> (Value, Value) {
        let ([actual, expected], [a, e]) = (self.dtypes, self.codes(k));
        match self.is_selected(k) {
            true => (actual.decode(a), expected.decode(e)),
            false => (zero_of(actual), zero_of(expected)),
        }
    }

    pub(crate) fn all_values(&self) -> impl Iterator<Item = (Value, Value)> + Clone {
        (0..self.len()).map(|k| self.values(k))
    }

    pub(crate) fn selected_values(&self) -> impl Iterator<Item = (Value, Value)> {
        (0..self.len()).filter(|&k| self.is_selected(k)).map(|k| self.values(k))
    }

    pub(crate) fn entry(&self, k: usize) -> Entry {
        let value = |Extra { dtype, codes, .. }: &Extra| {
            dtype.decode(little_endian_code(&codes[k * dtype.size()..][..dtype.size()]))
        };
        let ((a, e), [atol, before]) =
            (self.values(k), [0, 1].map(|extra| self.extras[extra].as_ref().map(value)));
        let (is_selected, atol) = (self.is_selected(k), atol.map(Value::real));
        Entry { is_selected, atol, before, ..Entry::new(self.start() + k, a, e) }
    }

    /// The elements for which `close` is false, one at a time.
    pub(crate) fn reject_each(&self, close: impl Fn(Value, Value) -> bool) -> BitSet {
        BitSet::from_fn(self.len(), |k| {
            let (a, e) = self.values(k);
            !close(a, e)
        })
    }

    /// False on the scalar tier, which takes no shortcut.
    pub(crate) fn is_vectorised(&self) -> bool {
        self.pair.hardware.vectorised
    }

    /// Whether the block can be swept as real numbers.
    pub(crate) fn has_lanes(&self) -> bool {
        self.is_vectorised()
            && (self.part.is_some() || !self.dtypes.into_iter().any(DType::is_complex))
            && (self.selected.is_none() || self.dtypes.into_iter().all(DType::has_zero))
    }

    /// Whether it can be swept as complex numbers, or through [`Self::with_part`].
    pub(crate) fn has_parts(&self) -> bool {
        self.is_vectorised()
            && self.part.is_none()
            && self.dtypes.into_iter().all(DType::is_complex)
    }

    /// For `work`, the lanes are the real parts (0) or the imaginary ones (1).
    pub(crate) fn with_part<T>(&mut self, part: usize, work: impl FnOnce(&mut Self) -> T) -> T {
        debug_assert!(self.has_parts());
        self.part = Some(part);
        let result = work(self);
        self.part = None;
        result
    }

    /// The working type in which a sweep sees every value, and every difference of integers, exactly.
    pub(crate) fn exact_lanes(&mut self) -> Option<Working> {
        let dtypes = self.dtypes;
        let exact = self.has_lanes()
            && *self.exact.get_or_insert_with(|| {
                (0..2).all(|side| {
                    dtypes[side] == DType::F32
                        || decode::fits_f64(
                            self.pair.hardware.cpu,
                            dtypes[side],
                            self.codes[side].get(),
                        )
                })
            });
        exact.then(|| Working::holding(dtypes))
    }

    /// Whether a sweep in f32 would find its work already decoded.
    pub(crate) fn is_decoded(&self) -> bool {
        self.decoded[Working::Single as usize]
    }

    /// The one 8-bit float type of both sides, if the block has none of its special values.
    pub(crate) fn ordinary_bytes(&mut self) -> Option<ByteFloat> {
        let ([dtype, other], [actual, expected], cpu) = (self.dtypes, self.bytes(), self.cpu());
        let float =
            ByteFloat(dtype.float_format().filter(|_| dtype == other && dtype.bits() == 8)?);
        let is_ordinary = || {
            float.0.has_zero()
                && dispatch!(cpu, simd => float.all_ordinary(simd, actual) && float.all_ordinary(simd, expected))
        };
        self.ordinary.get_or_insert_with(is_ordinary).then_some(float)
    }

    /// What the last [`Self::take_survey`] found, if every value was finite.
    pub(crate) fn survey(&self) -> Option<&Survey> {
        Some(&self.derived.survey).filter(|survey| survey.is_finite())
    }

    /// `working` must be that of [`Self::exact_lanes`].
    pub(crate) fn take_survey<const FOR_METRICS: bool>(
        &mut self,
        working: Working,
        plan: SurveyPlan,
    ) -> Option<&Survey> {
        let (mut survey, indices) = (std::mem::take(&mut self.derived.survey), self.range.clone());
        survey.plan = plan;
        sweep_unordered!(self, working, pairs => survey.take::<_, _, _, _, FOR_METRICS>(pairs, indices));
        self.derived.survey = survey;
        self.survey()
    }

    pub(super) fn sweeps_done(&self) -> usize {
        self.ahead.done()
    }

    /// The next sweep's share of the prefetching.
    pub(crate) fn lookahead(&mut self) -> Lookahead {
        self.ahead.take(self.len())
    }

    /// The bytes of an extra's values in f64. They are there whether selected or not.
    pub(crate) fn extra(&mut self, role: Role) -> Option<&'a [u8]> {
        let cpu = self.cpu();
        let extra = self.extras[EXTRAS.iter().position(|&own| own == role)?].as_mut()?;
        match extra.room.take() {
            Some(_) if extra.dtype == DType::F64 => extra.doubles = extra.codes,
            Some(room) => {
                let Extra { dtype, codes, .. } = *extra;
                let out = room.take(codes.len() / dtype.size() * size_of::<f64>());
                decode::to(Working::Double, cpu, dtype, codes, out, Lookahead::idle(codes));
                extra.doubles = out;
            }
            None => {}
        }
        Some(extra.doubles)
    }

    pub(crate) fn has_steps(&self, side: usize) -> bool {
        self.steps[side].is_some()
    }

    /// The bytes of a side's steps in f32, if it is quantised.
    pub(crate) fn steps(&self, side: usize) -> Option<&'a [u8]> {
        self.steps[side].map(Deferred::get)
    }

    /// For each side, a quicker way to its values and steps, if it has one.
    pub(crate) fn take_run_readers(&mut self) -> [Option<&'a mut dyn RunReader>; 2] {
        std::mem::take(&mut self.run_readers)
    }

    /// A long block cannot be swept. It can only be read in runs, by elements, or in its parts.
    pub(crate) fn is_long(&self) -> bool {
        self.len() > BLOCK
    }

    /// The logical indices of the ordinary blocks that a long one stands for.
    pub(crate) fn ranges_of_parts(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let end = self.range.end;
        self.range.clone().step_by(BLOCK).map(move |start| start..end.min(start + BLOCK))
    }

    pub(crate) fn for_each_part(&mut self, mut work: impl FnMut(&mut Block)) {
        for range in self.ranges_of_parts() {
            let codes = [0, 1].map(|side| {
                let (size, first) = (self.dtypes[side].size(), range.start - self.start());
                &self.side_bytes(side)[first * size..][..range.len().next_multiple_of(GROUP) * size]
            });
            let idle = Ahead::new([(codes[0].as_ptr(), 0); 2], 1);
            work(&mut Block::new(self.pair, Contents::of(range, codes, None), self.derived, idle));
        }
    }

    /// For `work`, the block is that of [`Pair::led_by`]. That extra must be in local memory.
    pub(crate) fn led_by<T>(&mut self, role: Role, work: impl FnOnce(&mut Block) -> T) -> T {
        let (pair, range) = (&self.pair.led_by(role), self.range.clone());
        let reader = Reader::new(pair.operands().actual, true);
        let tile = &Tile { rows: 0..1, columns: range.clone(), row_len: pair.len() };
        let upcoming = [reader.upcoming(tile, range.end), (self.side_bytes(1).as_ptr(), 0)];
        let mut ahead = Ahead::new(upcoming, 1);
        Workspace::with(|Workspace { sides: [space, _], altered, derived, .. }| {
            let own = reader.codes(tile, range.clone(), &space.panel, &mut space.gathered);
            let mut codes = [own, self.side_bytes(1)];
            if let Some(kept) = self.selected() {
                let lookahead = || (ahead.take(range.len()), None);
                codes = blank(pair, codes, kept, altered, lookahead).map(|side| &*side);
            }
            let contents = Contents::of(range, codes, self.selected);
            work(&mut Block::new(pair, contents, derived, ahead))
        })
    }

    /// For `work`, the block is that of [`Pair::change`].
    pub(crate) fn with_change<T>(
        &mut self,
        rounding: Rounding,
        work: impl FnOnce(&mut Block) -> T,
    ) -> T {
        let (pair, len) = (self.pair.change(rounding), self.len() + self.padding());
        self.with_altered(&pair, work, |block, [actual, expected]| {
            let mut out = [actual, expected].map(|side| side.take(len * size_of::<f64>()));
            block.write_change(rounding, out.each_mut().map(|side| bytemuck::cast_slice_mut(side)));
            out
        })
    }

    fn write_change(&mut self, rounding: Rounding, [own, change]: [&mut [f64]; 2]) {
        let (len, cpu) = (self.len(), self.cpu());
        let is_exact = |extra: &Extra| decode::fits_f64(cpu, extra.dtype, extra.codes);
        if self.exact_lanes().is_some() && self.extras.iter().flatten().all(is_exact) {
            let before =
                self.extra(Role::Before).expect("only a pair with that operand has a change");
            let ([a, e], _) = self.lanes(Working::Double);
            let [a, e, before] = [a, e, before].map(|side| &side.as_chunks().0[..len]);
            let (own, change) = (&mut own[..len], &mut change[..len]);
            dispatch!(cpu, _simd => for k in 0..len {
                let (a, e) = (f64::from_le_bytes(a[k]), f64::from_le_bytes(e[k]));
                [own[k], change[k]] = rounding.change_of_doubles(a, e, f64::from_le_bytes(before[k]));
            });
        } else {
            for k in 0..len {
                let entry = self.entry(k).change(rounding);
                [own[k], change[k]] = [entry.actual.real(), entry.expected.real()];
            }
        }
        let mut unselected = BitSet::filled(len);
        unselected.exclude(self.selected().unwrap_or(&BitSet::filled(len)));
        unselected.iter().chain(len..own.len()).for_each(|k| [own[k], change[k]] = [0.0; 2]);
    }

    /// For `work`, the elements of `blanked` are zeros on both sides.
    pub(crate) fn with_zeros_at<T>(
        &mut self,
        blanked: &BitSet,
        work: impl FnOnce(&mut Block) -> T,
    ) -> T {
        let mut kept = BitSet::filled(self.len());
        kept.exclude(blanked);
        self.with_altered(self.pair, work, |block, buffers| {
            let (pair, len) = (block.pair, block.len());
            blank(pair, block.bytes(), &kept, buffers, || (block.ahead.take(len), None))
        })
    }

    fn with_altered<T>(
        &mut self,
        pair: &Pair,
        work: impl FnOnce(&mut Block) -> T,
        alter: impl for<'b> FnOnce(&mut Self, &'b mut [Buffer; 2]) -> [&'b mut [u8]; 2],
    ) -> T {
        Workspace::with(|Workspace { altered, derived, .. }| {
            let codes = alter(self, altered).map(|side| &*side);
            let extras = std::array::from_fn(|k| {
                let doubles = self.extra(EXTRAS[k])?;
                let Extra { dtype, codes, .. } = *self.extras[k].as_ref()?;
                Some(Extra { dtype, codes, room: None, doubles })
            });
            let contents = Contents {
                steps: self.steps,
                extras,
                ..Contents::of(self.range.clone(), codes, self.selected)
            };
            let idle = Ahead::new([(codes[0].as_ptr(), 0); 2], 1);
            work(&mut Block::new(pair, contents, derived, idle))
        })
    }

    /// Both sides rounded to a working type, for a sweep.
    pub(crate) fn lanes(&mut self, working: Working) -> ([&[u8]; 2], Lookahead) {
        self.decode(working);
        let lookahead = self.lookahead();
        (self.decoded(working, self.part.unwrap_or(0)), lookahead)
    }

    /// Both parts of both sides in f64, for a sweep.
    pub(crate) fn parts(&mut self) -> ([[&[u8]; 2]; 2], Lookahead) {
        self.decode(Working::Double);
        let lookahead = self.lookahead();
        ([0, 1].map(|part| self.decoded(Working::Double, part)), lookahead)
    }

    fn decode(&mut self, working: Working) {
        let (dtypes, target, slot) = (self.dtypes, working.dtype(), working as usize);
        if std::mem::replace(&mut self.decoded[slot], true) {
            return;
        }
        let [len, padded_len] = [0, self.padding()].map(|more| (self.len() + more) * target.size());
        for side in (0..2).filter(|&side| dtypes[side] != target) {
            let (cpu, lookahead) = (self.cpu(), self.lookahead());
            let parts = 1 + usize::from(dtypes[side].is_complex());
            let out = self.derived.decoded[side][slot].take(parts * padded_len);
            decode::to(working, cpu, dtypes[side], self.codes[side].get(), out, lookahead);
            // Not every type has a zero for its all-zero code.
            if len < padded_len {
                out[len..padded_len].fill(0);
            }
        }
    }

    fn decoded(&self, working: Working, part: usize) -> [&[u8]; 2] {
        let len = (self.len() + self.padding()) * working.dtype().size();
        let side = |side: usize| match self.dtypes[side] {
            stored if stored == working.dtype() => self.side_bytes(side),
            _ => self.derived.decoded[side][working as usize].get(part * len, len),
        };
        [side(0), side(1)]
    }
}

/// Copies of both sides' codes, with zeros for the elements that are not `kept`.
pub(super) fn blank<'b>(
    pair: &Pair,
    codes: [&[u8]; 2],
    kept: &BitSet,
    [actual, expected]: &'b mut [Buffer; 2],
    mut lookahead: impl FnMut() -> (Lookahead, Option<*const u8>),
) -> [&'b mut [u8]; 2] {
    let (sizes, cpu) = (pair.dtypes().map(DType::size), pair.hardware.cpu);
    let [actual, expected] = [actual.take(codes[0].len()), expected.take(codes[1].len())];
    if sizes[0] == sizes[1] {
        copy_kept([(codes[0], actual), (codes[1], expected)], sizes[0], kept, cpu, lookahead());
    } else {
        copy_kept([(codes[0], actual)], sizes[0], kept, cpu, lookahead());
        copy_kept([(codes[1], expected)], sizes[1], kept, cpu, lookahead());
    }
    [actual, expected]
}
