//! Named tensors in batches on a cluster's workers, each of which opens the inputs for itself.

use std::ops::Range;

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    NamedTensors,
    pairing::Pairing,
    plan::{Failed, Plan, bytes, with_plan},
};
use crate::{
    Criterion, Error, ErrorCode, Operands, Result, TensorView,
    backend::BatchRunner,
    case::{Look, Reported},
    criteria::Check,
    goal::{Goal, Outcome},
    hooks::Hooks,
    options::Options,
    wire::{decode, encode, protocol_error},
};

/// What a tensor costs before its first element, in bytes.
const OVERHEAD: u64 = 1 << 16;

/// A request is this, after the client's options and the inputs' [`fingerprint`]. A range counts
/// the pairs that have elements.
#[derive(Serialize, Deserialize)]
enum Batch {
    Reports(Range<usize>),
    Passes(Range<usize>, Goal),
    Looks(Vec<(usize, Look, Reported)>),
}

impl Plan<'_> {
    /// [`Self::run`], on workers.
    pub(crate) fn run_in_batches(&self, goal: Goal, runner: &dyn BatchRunner) -> Result<Outcome> {
        let passes = || {
            let own = self.pairings.selected.iter().filter(|pairing| !has_elements(pairing));
            let batches = batches(self, runner).into_iter().map(|pairs| Batch::Passes(pairs, goal));
            Ok(self.is_comparable()?
                && self.for_some(own.cloned().collect(), |plan| plan.passes(goal))?
                && self.send(runner, batches)?.into_iter().all(|agree| agree))
        };
        self.pursue(goal, passes, || {
            let batches = batches(self, runner).into_iter().map(Batch::Reports);
            let mut answers = self.send::<Vec<Reported>>(runner, batches)?.into_iter().flatten();
            let report = |pairing| match has_elements(pairing) {
                true => answers.next().ok_or_else(protocol_error),
                false => Ok(self.report_here(pairing)),
            };
            let all = self.pairings.selected.iter().map(report).collect::<Result<Vec<_>>>()?;
            self.conclude(all.into(), |failures| self.look_closer_on(runner, failures))
        })
    }

    fn look_closer_on(&self, runner: &dyn BatchRunner, failures: Vec<Failed>) -> Result<()> {
        let batches = failures.chunks(failures.len().div_ceil(runner.batches().max(1)).max(1));
        let copy = |(place, look, own): &Failed| (*place, *look, (**own).clone());
        let batches = batches.map(|batch| Batch::Looks(batch.iter().map(copy).collect()));
        let done = self.send::<Vec<Reported>>(runner, batches)?.into_iter().flatten();
        failures.into_iter().zip(done).for_each(|((.., own), done)| *own = done);
        Ok(())
    }

    fn send<T: DeserializeOwned>(
        &self,
        runner: &dyn BatchRunner,
        batches: impl Iterator<Item = Batch>,
    ) -> Result<Vec<T>> {
        let fingerprint = fingerprint(self);
        let requests: Vec<_> =
            batches.map(|batch| encode(&(self.options, fingerprint, batch))).collect();
        let count = requests.len();
        let answers = runner.run_batches(requests)?;
        if answers.len() != count {
            return Err(protocol_error());
        }
        answers.iter().map(|answer| decode(answer)).collect()
    }
}

/// A worker's answer to one request.
pub(crate) fn run_batch(
    request: &[u8],
    inputs: Operands<&NamedTensors>,
    checks: &[Check],
    hooks: &Hooks,
) -> Result<Vec<u8>> {
    let (mut options, clients, batch): (Options, u64, Batch) = decode(request)?;
    // A cluster has a task for each of its own threads.
    options.threads = options.threads.max(1);
    let of_rules = options.rules.by_name.iter_mut().flat_map(|rule| &mut rule.criteria);
    for criterion in options.criteria.iter_mut().chain(&mut options.rules.criteria).chain(of_rules)
    {
        *criterion = Criterion::with_checks(criterion.clone(), checks)?;
    }
    with_plan(&options, hooks, inputs, |plan| {
        if fingerprint(plan) != clients {
            let message = format!(
                "a worker finds other tensors in {} and {} than the client does; \
                 all must see the same files at the same paths",
                inputs.actual.source, inputs.expected.source
            );
            return Err(Error::new(ErrorCode::Io, message));
        }
        let some = |pairs: Range<usize>| {
            let all = plan.pairings.selected.iter().filter(|pairing| has_elements(pairing));
            all.take(pairs.end).skip(pairs.start).cloned().collect()
        };
        Ok(match batch {
            Batch::Reports(pairs) => encode(&plan.for_some(some(pairs), |plan| plan.reports())),
            Batch::Passes(pairs, goal) => {
                encode(&plan.for_some(some(pairs), |plan| plan.passes(goal))?)
            }
            Batch::Looks(mut failures) => {
                plan.look_closer(
                    failures.iter_mut().map(|(place, look, own)| (*place, *look, own)).collect(),
                );
                encode(&Vec::from_iter(failures.into_iter().map(|(.., own)| own)))
            }
        })
    })
}

fn has_elements(pairing: &Pairing) -> bool {
    bytes(pairing) > 0
}

/// Neighbours stay together, as they are likely to share a file.
fn batches(plan: &Plan, runner: &dyn BatchRunner) -> Vec<Range<usize>> {
    let sent = plan.pairings.selected.iter().filter(|pairing| has_elements(pairing));
    let costs: Vec<_> = sent.map(|pairing| bytes(pairing) + OVERHEAD).collect();
    let enough = costs.iter().sum::<u64>() / runner.batches().max(1) as u64;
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

/// Tells whether a worker sees the client's inputs: FNV-1a of every pair's name, and of its
/// operands' types and shapes.
fn fingerprint(plan: &Plan) -> u64 {
    let describe = |view: &&TensorView| (view.dtype(), view.shape().to_vec());
    let bytes = plan.pairings.selected.iter().flat_map(|pairing| {
        let case = plan.case(pairing).ok().flatten();
        encode(&(&pairing.name, case.map(|case| case.operands.map(describe))))
    });
    bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    })
}
