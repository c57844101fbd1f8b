//! The report pass: counts, metrics, margins, the worst elements and the tightest tolerances, in one scan.

use std::{
    ops::ControlFlow,
    sync::{
        OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use serde::Serialize;

use super::{
    device::OnDevice,
    summary::{FEW_MISMATCHES, REREAD_UP_TO, RuleSummary, Summary, criteria, suit_a_device},
    tightest::{Need, Search},
};
use crate::{
    Result, Role,
    criteria::{Rule, parts::Depth},
    dispatch::{Pass, RemotePass, Resident},
    scan::{Block, Fold, Pair, SurveyPlan},
    simd::BitSet,
    wire::{decode, encode},
};

pub(crate) struct ReportPass<'a> {
    pair: &'a Pair<'a>,
    rules: &'a [Rule],
    shared: Vec<Shared>,
    /// Whether reading it all again would take long, although it is in local memory.
    is_large: bool,
}

/// What the tiles tell each other about one rule, which saves them work and changes no result.
#[derive(Default)]
struct Shared {
    /// Set up at the first rejection.
    searches: OnceLock<Vec<Search>>,
    /// The bits of the largest share of its tolerance so far.
    largest_share: AtomicU64,
}

impl<'a> ReportPass<'a> {
    pub(crate) fn new(pair: &'a Pair<'a>, rules: &'a [Rule]) -> Self {
        let is_large = pair.len() > REREAD_UP_TO && !pair.is_remote();
        Self { pair, rules, is_large, shared: rules.iter().map(|_| Shared::default()).collect() }
    }

    pub(super) fn searches(&self, k: usize) -> &[Search] {
        self.shared[k].searches.get_or_init(|| Search::all(&self.rules[k]))
    }

    /// This comes before the rule's own screen, which it then often makes needless.
    fn raise_share(&self, k: usize, own: &mut RuleSummary, block: &mut Block) {
        let (rule, shared) = (&self.rules[k], &self.shared[k].largest_share);
        let Some(tolerance) = rule.enforced().and_then(|elements| elements.tolerance()) else {
            return;
        };
        let known = f64::from_bits(shared.load(Relaxed));
        let atols = rule.criterion.takes(Role::Atol).then(|| block.extra(Role::Atol)).flatten();
        own.largest_share = tolerance.largest_share(block, known, atols);
        if own.largest_share > known {
            shared.fetch_max(own.largest_share.to_bits(), Relaxed);
        }
    }
}

impl Fold for ReportPass<'_> {
    /// With what each search of each rule needs, as far as this tile knows.
    type Summary = (Summary, Vec<Vec<Need>>);

    fn start(&self) -> Self::Summary {
        (Summary::new(self.rules, Depth::Report), Vec::new())
    }

    fn add(&self, (summary, needs): &mut Self::Summary, block: &mut Block) -> ControlFlow<()> {
        summary.compared += block.compared() as u64;
        let known = self.shared.first().map(|own| f64::from_bits(own.largest_share.load(Relaxed)));
        let plan = self.rules.first().map(|rule| rule.survey_plan(known));
        for (rule, own) in self.rules.iter().zip(&mut summary.rules) {
            if rule.parts.reads_runs {
                debug_assert!(rule.parts.elements.is_none() && rule.change.is_none());
                own.add(rule, block, Depth::Report);
            }
        }
        if block.is_long() {
            measure_long(summary, block);
            return ControlFlow::Continue(());
        }
        let largest_error = summary.measures.add(block, plan.unwrap_or_default());
        let mut mismatches: Option<BitSet> = None;
        let all = self.rules.iter().zip(&mut summary.rules).enumerate();
        for (k, (rule, own)) in all.filter(|(_, (rule, _))| !rule.parts.reads_runs) {
            let rejected = rule.with_view(block, |block| {
                self.raise_share(k, own, block);
                own.add(rule, block, Depth::Report)
            });
            let Some(rejected) = rejected else { continue };
            if rule.counts_mismatches() {
                mismatches.get_or_insert_default().include(&rejected);
            }
            // No tolerance is a remedy for a stray NaN or infinity.
            if summary.measures.non_finite().unmatched == 0 {
                let searches = self.searches(k);
                needs.resize(self.rules.len(), Vec::new());
                needs[k].resize(searches.len(), Need::Nothing);
                searches.iter().zip(&mut needs[k]).for_each(|(s, need)| s.admit(block, need));
            }
        }
        summary.mismatches += mismatches.as_ref().map_or(0, BitSet::count) as u64;
        if let Some(found) = mismatches
            .as_ref()
            .filter(|_| self.is_large && summary.mismatches <= FEW_MISMATCHES as u64)
        {
            summary.few_mismatches.extend(found.iter().map(|k| block.start() + k));
        }
        summary.worst.add(block, mismatches.as_ref(), largest_error);
        ControlFlow::Continue(())
    }

    fn merge(&self, (summary, _): &mut Self::Summary, (other, _): Self::Summary) {
        summary.merge(other, self.rules, self.pair);
    }

    fn takes_long_blocks(&self) -> bool {
        self.rules.iter().all(|rule| rule.parts.reads_runs)
    }
}

/// It is read again, in parts, only if what the rule's sweep has found will not do.
fn measure_long(Summary { measures, worst, .. }: &mut Summary, block: &mut Block) {
    match measures.add_as_known(block) {
        Some(known) => {
            for (range, largest) in block.ranges_of_parts().zip(known.largest_in_parts) {
                worst.add_unrejected(range, largest.into());
            }
        }
        None => block.for_each_part(|part| {
            let largest = measures.add(part, SurveyPlan::default());
            worst.add(part, None, largest);
        }),
    }
}

impl ReportPass<'_> {
    fn all_searches(&self) -> impl Iterator<Item = &Search> {
        (0..self.rules.len()).flat_map(|k| self.searches(k))
    }
}

impl Pass for ReportPass<'_> {
    fn remote(&self) -> RemotePass<impl Serialize> {
        RemotePass::Report(criteria(self.rules))
    }

    /// What the worker's searches have found travels along, and is handed to the client's.
    fn pack(&self, (summary, _): Self::Summary) -> Vec<u8> {
        encode(&(summary.pack(self.rules), Vec::from_iter(self.all_searches().map(Search::found))))
    }

    fn unpack(&self, bytes: &[u8]) -> Result<Self::Summary> {
        let (summary, found): (Vec<u8>, Vec<_>) = decode(bytes)?;
        self.all_searches().zip(found).for_each(|(search, found)| search.absorb(found, self.pair));
        Ok((Summary::unpack(&summary, self.rules)?, Vec::new()))
    }

    fn on_device(&self, resident: &Resident) -> Option<Result<Self::Summary>> {
        suit_a_device(self.rules).then_some(())?;
        Some(OnDevice::new(resident, self.rules)?.report().map(|summary| (summary, Vec::new())))
    }
}
