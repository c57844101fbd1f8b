//! The operands of one comparison, as the passes read them.
//!
//! Everything that reads elements does it through a [`Pair`] or its blocks. Both give zeros for
//! an element that the mask does not select, so what lies there can have no effect.

use std::{ops::Range, ptr, sync::OnceLock};

use super::Hardware;
use crate::{DType, Error, Operands, Result, Role, TensorView, Value, backend::Rounding};

/// The first error of a device or a cluster. The passes then run on to a result that means nothing.
pub(crate) type Failure = OnceLock<Error>;

/// Actual and expected, with any extras broadcast to their shape, and the hardware to scan them with.
#[derive(Clone, Copy)]
pub(crate) struct Pair<'a> {
    operands: Operands<&'a TensorView<'a>>,
    /// Set if actual and expected are read as their change from `before`.
    change: Option<Rounding>,
    pub hardware: Hardware<'a>,
    /// Whether a report on it is to have `max_rel_error` and `max_ulp`.
    pub needs_ratios: bool,
    failure: &'a Failure,
}

/// What the operands hold at one index.
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub index: usize,
    pub is_selected: bool,
    pub actual: Value,
    pub expected: Value,
    pub atol: Option<f64>,
    pub before: Option<Value>,
}

impl Entry {
    /// A selected pair with no extras.
    pub(crate) fn new(index: usize, actual: Value, expected: Value) -> Self {
        Self { index, is_selected: true, actual, expected, atol: None, before: None }
    }

    /// As the change from `before`, which it must have.
    pub(crate) fn change(&self, rounding: Rounding) -> Self {
        let before = self.before.expect("only a pair with that operand has a change");
        let [actual, expected] =
            rounding.change(self.actual, self.expected, before).map(Value::Real);
        Self { actual, expected, ..*self }
    }
}

impl<'a> Pair<'a> {
    pub(crate) fn new(
        operands: Operands<&'a TensorView<'a>>,
        hardware: Hardware<'a>,
        failure: &'a Failure,
    ) -> Self {
        Self { operands, change: None, hardware, needs_ratios: true, failure }
    }

    /// Other operands, on the same hardware.
    pub(crate) fn with_operands(self, operands: Operands<&'a TensorView<'a>>) -> Self {
        Self { operands, change: None, ..self }
    }

    /// Two other tensors of the same shape, under the same mask.
    pub(crate) fn with_sides(self, [actual, expected]: [&'a TensorView<'a>; 2]) -> Self {
        let mut operands = self.operands.keeping(|role| role == Role::Where);
        (operands.actual, operands.expected) = (actual, expected);
        self.with_operands(operands)
    }

    /// With an extra, which it must have, in actual's place.
    pub(crate) fn led_by(self, role: Role) -> Self {
        let extra = self.extra(role).expect("the criterion needs that operand");
        self.with_sides([extra, self.operands.expected])
    }

    pub(crate) fn with_actual(mut self, actual: &'a TensorView<'a>) -> Self {
        self.operands.actual = actual;
        self
    }

    /// For what needs only expected. It stands on both sides, and is read once.
    pub(crate) fn expected_alone(self) -> Self {
        self.with_actual(self.operands.expected)
    }

    /// The same operands, read as the change from `before`.
    pub(crate) fn change(self, rounding: Rounding) -> Self {
        Self { change: Some(rounding), ..self }
    }

    /// The same operands, read as they are.
    pub(crate) fn stored(self) -> Self {
        Self { change: None, ..self }
    }

    pub(crate) fn rounding(&self) -> Option<Rounding> {
        self.change
    }

    /// For where they lie and what they are. Reading them directly would go round the mask.
    pub(crate) fn operands(&self) -> &Operands<&'a TensorView<'a>> {
        &self.operands
    }

    pub(crate) fn extra(&self, role: Role) -> Option<&'a TensorView<'a>> {
        self.operands.get(role).copied()
    }

    /// The operands that a pass reads.
    pub(crate) fn scanned(&self) -> Operands<&'a TensorView<'a>> {
        self.operands.keeping(|role| role.demands().is_scanned)
    }

    pub(crate) fn shape(&self) -> &'a [usize] {
        self.operands.actual.shape()
    }

    pub(crate) fn len(&self) -> usize {
        self.operands.actual.len()
    }

    pub(crate) fn unravel(&self, index: usize) -> Vec<usize> {
        self.operands.actual.unravel(index)
    }

    /// Those of actual and expected, as they are read.
    #[inline]
    pub(crate) fn dtypes(&self) -> [DType; 2] {
        match self.change {
            Some(_) => [DType::F64; 2],
            None => [self.operands.actual.dtype(), self.operands.expected.dtype()],
        }
    }

    /// Whether a scan on this machine would have to fetch an operand, a tile at a time.
    pub(crate) fn is_remote(&self) -> bool {
        self.scanned().iter().any(|view| view.is_remote())
    }

    /// The threads that may read it. A device's streams and contexts belong to the calling one.
    pub(super) fn threads(&self) -> usize {
        if self.is_remote() { 1 } else { self.hardware.threads }
    }

    /// Whether a cluster holds an operand.
    pub(crate) fn is_distributed(&self) -> bool {
        self.scanned().iter().any(|view| view.distributed().is_some())
    }

    /// Whether each of some elements is selected. `None` if there is no mask.
    pub(crate) fn selection(&self, indices: &[usize]) -> Option<Vec<bool>> {
        Some(self.extra(Role::Where)?.gather_as(indices, |flag| flag.real() != 0.0))
    }

    /// Some elements of actual (0) or of expected (1), each converted.
    pub(crate) fn gather_side<T>(
        &self,
        side: usize,
        indices: &[usize],
        convert: impl Fn(Value) -> T + Copy,
    ) -> Vec<T> {
        if self.change.is_some() {
            let value = |entry: Entry| convert([entry.actual, entry.expected][side]);
            return self.gather(indices).into_iter().map(value).collect();
        }
        let view = [self.operands.actual, self.operands.expected][side];
        let mut values = view.gather_as(indices, convert);
        for (value, is_selected) in
            values.iter_mut().zip(self.selection(indices).unwrap_or_default())
        {
            if !is_selected {
                *value = convert(zero_of(view.dtype()));
            }
        }
        values
    }

    /// The entries at some indices, with one fetch from each operand.
    pub(crate) fn gather(&self, indices: &[usize]) -> Vec<Entry> {
        self.entries_from(indices.iter().copied(), |view| view.gather(indices))
    }

    /// The entries in a range, fetched a piece at a time.
    pub(crate) fn entries(&self, range: Range<usize>) -> impl Iterator<Item = Entry> {
        const PIECE_LEN: usize = 1 << 14;
        range.clone().step_by(PIECE_LEN).flat_map(move |start| {
            let piece = start..range.end.min(start + PIECE_LEN);
            self.entries_from(piece.clone(), |view| view.values(piece.clone()).collect())
        })
    }

    fn entries_from(
        &self,
        indices: impl Iterator<Item = usize>,
        read: impl Fn(&TensorView) -> Vec<Value>,
    ) -> Vec<Entry> {
        let Operands { actual, expected, .. } = self.operands;
        let mut entries: Vec<_> =
            indices.zip(read(expected)).map(|(index, e)| Entry::new(index, e, e)).collect();
        let mut fill = |view: Option<&TensorView>, set: fn(&mut Entry, Value)| {
            let values = view.map(&read).unwrap_or_default();
            entries.iter_mut().zip(values).for_each(|(entry, value)| set(entry, value));
        };
        fill(Some(actual).filter(|&actual| !ptr::eq(actual, expected)), |entry, a| {
            entry.actual = a
        });
        fill(self.extra(Role::Atol), |entry, atol| entry.atol = Some(atol.real()));
        fill(self.extra(Role::Before), |entry, before| entry.before = Some(before));
        fill(self.extra(Role::Where), |entry, flag| entry.is_selected = flag.real() != 0.0);
        for entry in &mut entries {
            if !entry.is_selected {
                (entry.actual, entry.expected) =
                    (zero_of(actual.dtype()), zero_of(expected.dtype()));
                (entry.atol, entry.before) =
                    (entry.atol.and(Some(0.0)), entry.before.and(Some(Value::Int(0))));
            }
            if let Some(rounding) = self.change {
                *entry = entry.change(rounding);
            }
        }
        entries
    }

    /// What a device or a cluster gave, or `None` after an error that [`Self::check_reads`] will report.
    pub(crate) fn noting_failure<T>(&self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.failure.get_or_init(|| error)).ok()
    }

    /// An error if anything that was read so far may have been wrong.
    pub(crate) fn check_reads(&self) -> Result<()> {
        self.operands.iter().try_for_each(|view| view.check_reads())?;
        self.failure.get().cloned().map_or(Ok(()), Err)
    }
}

pub(super) fn zero_of(dtype: DType) -> Value {
    if dtype.has_zero() { dtype.decode(0) } else { Value::Real(0.0) }
}
