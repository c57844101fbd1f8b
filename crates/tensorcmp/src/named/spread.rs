//! Named tensors dealt out to a cluster's workers, each of which opens the inputs for itself.

use std::ops::Range;

use super::{
    NamedTensors,
    compare::{Look, Run, blank, bytes},
    pairing::{Pairing, Pairings},
};
use crate::{
    Comparison, Error, ErrorCode, Report, Result, TensorReport, TensorView,
    wire::{Wire, garbled, wire},
};

/// What runs batches of tensors on workers.
pub trait Dealer {
    /// How many batches would keep them all busy.
    fn batches(&self) -> usize;

    /// The answer of `Comparison::serve_named` to each order.
    fn deal(&self, orders: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>>;
}

/// What a tensor costs before its first element, in bytes.
const OVERHEAD: u64 = 1 << 16;

/// An order is this, after the inputs' [`fingerprint`]. A range counts the pairs that have elements.
enum Work {
    Reports(Range<usize>),
    /// With whether to be [wary](Comparison::wary).
    Verdict(Range<usize>, bool),
    Looks(Vec<(Look, TensorReport)>),
}

wire! { enum Work { Reports(pairs), Verdict(pairs, wary), Looks(failures) } }
wire! { Look { place, diagnoses, picture } }

impl Comparison {
    /// [`Self::compare_named`], on workers.
    pub(crate) fn compare_dealt(
        &self,
        actual: &NamedTensors,
        expected: &NamedTensors,
        dealer: &dyn Dealer,
    ) -> Result<Report> {
        self.on_named(actual, expected, |run| {
            let work = batches(run, dealer).into_iter().map(Work::Reports);
            let mut dealt = deal::<Vec<TensorReport>>(run, dealer, work)?.into_iter().flatten();
            let report = |pairing| match has_elements(pairing) {
                true => dealt.next().ok_or_else(garbled),
                false => Ok(run
                    .report_on(pairing, run.hardware)
                    .unwrap_or_else(|error| TensorReport { error: Some(error), ..blank(pairing) })),
            };
            let tensors = run.pairings.selected.iter().map(report).collect::<Result<_>>()?;
            run.conclude(tensors, |failures| {
                let batches =
                    failures.chunks(failures.len().div_ceil(dealer.batches().max(1)).max(1));
                let copy = |(look, tensor): &(Look, &mut TensorReport)| (*look, (**tensor).clone());
                let work = batches.map(|batch| Work::Looks(batch.iter().map(copy).collect()));
                let done = deal::<Vec<TensorReport>>(run, dealer, work)?.into_iter().flatten();
                failures.into_iter().zip(done).for_each(|((_, tensor), done)| *tensor = done);
                Ok(())
            })
        })
    }

    /// [`Self::allclose_named`], on workers.
    pub(crate) fn allclose_dealt(
        &self,
        actual: &NamedTensors,
        expected: &NamedTensors,
        dealer: &dyn Dealer,
    ) -> Result<bool> {
        self.on_named(actual, expected, |run| {
            let own = &subset(run, |pairing| !has_elements(pairing), 0..usize::MAX);
            let work =
                batches(run, dealer).into_iter().map(|pairs| Work::Verdict(pairs, self.wary));
            Ok(run.extras_agree()? & run.is_comparable()?
                && Run { pairings: own, ..*run }.verdict()?
                && deal(run, dealer, work)?.into_iter().all(|agree| agree))
        })
    }

    /// Carries out a [`Dealer`]'s order. The comparison and the inputs must be the client's.
    pub(crate) fn serve_named(
        &self,
        actual: &NamedTensors,
        expected: &NamedTensors,
        order: &[u8],
    ) -> Result<Vec<u8>> {
        let (clients, work) = <(u64, Work)>::from_wire(order)?;
        let own = if matches!(work, Work::Verdict(_, true)) { &self.clone().wary() } else { self };
        own.on_named(actual, expected, |run| {
            if fingerprint(run) != clients {
                let message = format!(
                    "a worker finds other tensors in {} and {} than the client does; \
                     all must see the same files at the same paths",
                    actual.source, expected.source
                );
                return Err(Error::new(ErrorCode::Io, message));
            }
            let some = |pairs| subset(run, has_elements, pairs);
            Ok(match work {
                Work::Reports(pairs) => Run { pairings: &some(pairs), ..*run }.reports().to_wire(),
                Work::Verdict(pairs, _) => {
                    Run { pairings: &some(pairs), ..*run }.verdict()?.to_wire()
                }
                Work::Looks(mut failures) => {
                    run.look_closer(
                        failures.iter_mut().map(|(look, tensor)| (*look, tensor)).collect(),
                    );
                    Vec::from_iter(failures.into_iter().map(|(_, tensor)| tensor)).to_wire()
                }
            })
        })
    }
}

fn has_elements(pairing: &Pairing) -> bool {
    bytes(pairing) > 0
}

/// A range of the pairings that are `wanted`.
fn subset<'a>(run: &Run<'a>, wanted: fn(&Pairing) -> bool, range: Range<usize>) -> Pairings<'a> {
    let wanted = run.pairings.selected.iter().filter(|pairing| wanted(pairing));
    let selected = wanted.take(range.end).skip(range.start).cloned().collect();
    Pairings {
        selected,
        ignored: 0,
        rules: run.pairings.rules,
        optional: Vec::new(),
        excused: Vec::new(),
    }
}

/// Neighbours stay together, as they are likely to share a file.
fn batches(run: &Run, dealer: &dyn Dealer) -> Vec<Range<usize>> {
    let dealt = run.pairings.selected.iter().filter(|pairing| has_elements(pairing));
    let costs: Vec<_> = dealt.map(|pairing| bytes(pairing) + OVERHEAD).collect();
    let enough = costs.iter().sum::<u64>() / dealer.batches().max(1) as u64;
    let (mut batches, mut start, mut cost) = (Vec::new(), 0, 0);
    for end in 1..=costs.len() {
        cost += costs[end - 1];
        if costs.get(end).is_none_or(|next| cost + next > enough) {
            batches.push(start..end);
            (start, cost) = (end, 0);
        }
    }
    batches
}

fn deal<T: Wire>(
    run: &Run,
    dealer: &dyn Dealer,
    work: impl Iterator<Item = Work>,
) -> Result<Vec<T>> {
    let fingerprint = fingerprint(run);
    let orders: Vec<_> = work.map(|work| (fingerprint, work).to_wire()).collect();
    let count = orders.len();
    let answers = dealer.deal(orders)?;
    if answers.len() != count {
        return Err(garbled());
    }
    answers.iter().map(|answer| T::from_wire(answer)).collect()
}

/// Tells whether a worker sees the client's inputs: FNV-1a of every pair's name, types and shapes.
fn fingerprint(run: &Run) -> u64 {
    let describe = |view: &TensorView| (view.dtype(), view.shape().to_vec());
    let bytes = run.pairings.selected.iter().flat_map(|pairing| {
        (pairing.name.to_string(), pairing.views().map(|view| view.map(describe))).to_wire()
    });
    bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    })
}
