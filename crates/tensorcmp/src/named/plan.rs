//! The plan for two inputs: a case for each name, and the passes over all of them.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{
    NamedTensors,
    accounts::{Accounts, settle},
    blame::blame,
    divergence,
    entry::Ranks,
    extras::Extras,
    omitted::Reports,
    pairing::{Pairing, Pairings, pair_up},
    pools::Pools,
    progress::{Meter, metered},
    suggest::suggest,
};
use crate::{
    Criterion, Detail, Error, ErrorCode, Operands, Report, Result, Role, TensorReport, TensorView,
    Verdict,
    case::{Case, Look, Reported},
    choice::{Choice, Hints, unused},
    diagnosis,
    goal::{Goal, Outcome},
    hooks::Hooks,
    options::Options,
    picture,
    rules::Matcher,
    scan::Hardware,
};

/// In a report on more tensors than this, each keeps only its worst element and no notes, to save memory.
const MOST_IN_FULL: usize = 20_000;

#[derive(Clone, Copy)]
pub(crate) struct Plan<'a> {
    pub(super) options: &'a Options,
    pub(super) inputs: Operands<&'a NamedTensors<'a>>,
    pub(super) pairings: &'a Pairings<'a>,
    extras: &'a Extras<'a>,
    pools: &'a Pools<'a>,
    meter: &'a Meter,
    hardware: Hardware<'a>,
    is_brief: bool,
}

/// Pairs the names, and refuses what is wrong whatever the elements.
pub(crate) fn with_plan<T>(
    options: &Options,
    hooks: &Hooks,
    inputs: Operands<&NamedTensors>,
    work: impl FnOnce(&Plan) -> Result<T>,
) -> Result<T> {
    check_roles(options, &Vec::from_iter(inputs.extras().map(|(role, _)| role)))?;
    let Operands { actual, expected, .. } = inputs;
    let names = [actual, expected].map(|input| input.members.keys().chain(input.attributes.keys()));
    let names = names.into_iter().flatten().map(|name| &name[..]);
    let rules = Matcher::new(&options.rules, names);
    let pairings =
        &hooks.with_hardware(options, |hardware| pair_up(actual, expected, &rules, hardware))?;
    let extras = &Extras::new(options, inputs, &pairings.selected)?;
    let (hooks, meter) =
        metered(hooks, pairings.selected.iter().map(bytes).fold(0, u64::saturating_add));
    let pools = &Pools::of(&pairings.selected);
    let is_brief = pairings.selected.len() > MOST_IN_FULL;
    hooks.with_hardware(options, |hardware| {
        work(&Plan { options, inputs, pairings, extras, pools, meter: &meter, hardware, is_brief })
    })
}

/// Some criterion must use each extra, and each must have those that it needs.
fn check_roles(options: &Options, roles: &[Role]) -> Result<()> {
    let mut idle = roles.to_vec();
    for rule in options.rules.by_name.iter().map(Some).chain([None]) {
        let choice =
            options.choose(Hints { rules: rule.as_slice(), roles, is_quantized: false })?;
        choice.check_needs(roles)?;
        idle.retain(|&role| !choice.takes(role));
    }
    idle.first().map_or(Ok(()), |&role| Err(unused(role)))
}

/// A failure's place among all the pairs, and what is still to be done for it.
pub(super) type Failed<'r> = (usize, Look, &'r mut Reported);

type Work<'a, T> = (&'a Pairing<'a>, T);

impl<'a> Plan<'a> {
    pub(crate) fn run(&self, goal: Goal) -> Result<Outcome> {
        self.pursue(
            goal,
            || self.passes(goal),
            || {
                self.conclude(self.wanted_reports(), |failures| {
                    self.look_closer(failures);
                    Ok(())
                })
            },
        )
    }

    pub(super) fn pursue(
        &self,
        goal: Goal,
        passes: impl FnOnce() -> Result<bool>,
        report: impl FnOnce() -> Result<Report>,
    ) -> Result<Outcome> {
        if goal != Goal::Report {
            let accounts = self.accounts()?;
            let passes =
                accounts.first_error().map_or_else(passes, Err)? && accounts.failures.is_empty();
            if passes || goal == Goal::Verdict {
                return Ok(Outcome::Verdict(passes));
            }
        }
        Ok(Outcome::Report(Box::new(report()?)))
    }

    pub(super) fn reports(&self) -> Vec<Reported> {
        let mut all: Vec<_> =
            self.pairings.selected.iter().map(|pairing| blank(pairing).into()).collect();
        self.each(&mut all, |pairing, hardware, reported| {
            *reported = self.report_on(pairing, hardware)
        });
        all
    }

    fn wanted_reports(&self) -> Reports {
        const BATCH: usize = 1 << 9;
        let pairings = &self.pairings.selected;
        // In a recorded run, each tensor's error is held against those before it.
        let is_recorded = pairings.iter().any(Pairing::is_recorded);
        if !self.options.is_for_text || pairings.len() <= BATCH || is_recorded {
            return self.reports().into();
        }
        let mut reports = Reports::default();
        for (batch, start) in pairings.chunks(BATCH).zip((0..).step_by(BATCH)) {
            reports.add_notable(start, self.for_some(batch.to_vec(), |plan| plan.reports()));
        }
        reports
    }

    /// `look_closer` is to do [`Self::look_closer`] for the failures that are chosen.
    pub(super) fn conclude(
        &self,
        Reports { kept: mut all, places, identical, close }: Reports,
        look_closer: impl Fn(Vec<Failed>) -> Result<()>,
    ) -> Result<Report> {
        /// How often a new first divergence is diagnosed, after the last was put down to rounding.
        const MOST_ROUNDS: usize = 4;
        let pairings = &Vec::from_iter(places.iter().map(|&place| &self.pairings.selected[place]));
        let trace = |all: &mut [Reported]| {
            let recorded =
                all.iter_mut().zip(pairings).filter(|(_, pairing)| pairing.is_recorded());
            divergence::trace(recorded.map(|(own, _)| &mut own.report))
        };
        let mut first_divergence = trace(&mut all);
        let tensors = &Vec::from_iter(all.iter().map(|own| &own.report));
        let (mut chosen, mut undiagnosed) = match self.options.detail {
            Detail::Metrics => (Vec::new(), tensors.iter().filter(|t| t.differs()).count()),
            _ => diagnosis::choose(tensors),
        };
        let sizes = picture::allot(tensors, self.options.detail.most_pictures());
        let look = |place: usize, diagnoses, picture| Look {
            diagnoses,
            is_recorded: pairings[place].is_recorded(),
            picture,
        };
        let failed = |(place, (picture, own))| {
            (places[place], look(place, chosen.contains(&place), picture), own)
        };
        let looks = sizes.into_iter().zip(&mut all).enumerate().map(failed);
        look_closer(
            looks.filter(|(_, look, _)| look.diagnoses || look.picture.is_some()).collect(),
        )?;
        for _ in (0..MOST_ROUNDS).take_while(|_| self.options.detail > Detail::Metrics) {
            first_divergence = trace(&mut all);
            let place =
                all.iter().position(|own| Some(&own.report.name) == first_divergence.as_ref());
            let Some(place) = place.filter(|place| !chosen.contains(place)) else { break };
            chosen.push(place);
            undiagnosed -= 1;
            let picture = all[place].report.picture.take();
            look_closer(vec![(places[place], look(place, true, None), &mut all[place])])?;
            all[place].report.picture = picture;
        }

        let accounts = self.accounts()?;
        let unknown = accounts.first_error();
        // Collected by themselves, they stay in the memory that they have.
        let mut tensors = Vec::from_iter(all.into_iter().map(|own| own.report));
        tensors.extend(accounts.failures);
        let mut report = Report::new(tensors);
        report.summary.identical += identical;
        report.summary.close += close;
        let compared = || pairings.iter().zip(&report.tensors);
        let error = compared()
            .find_map(|(pairing, tensor)| Some(self.locate(tensor.error.clone()?, pairing)));
        let differing =
            compared().filter(|(pairing, tensor)| pairing.is_model_input() && tensor.differs());
        report.differing_inputs = differing.map(|(_, tensor)| tensor.name.clone()).collect();
        report.error = error.or(unknown);
        report.not_compared = accounts.not_compared;
        report.inputs =
            Some([self.inputs.actual, self.inputs.expected].map(|input| input.source.clone()));
        report.is_recorded = pairings.iter().any(|pairing| pairing.is_recorded());
        report.first_divergence = first_divergence;
        let shown = report.shown_in_turn().next();
        if let Some(place) = shown.filter(|&place| place < pairings.len()) {
            self.add_ratios(pairings[place], &mut report.tensors[place])?;
        }
        report.summary.undiagnosed = undiagnosed as u64;
        report.summary.ignored = self.pairings.ignored as u64;
        report.summary.unpaired += self.pairings.uncommon as u64;
        let notes = &self.pairings.notes;
        report.suggestions = notes.suggestions.clone();
        report.suggestions.extend(suggest(
            self.pairings,
            &self.extras.calls,
            &report,
            self.hardware,
        ));
        report.patterns = notes.patterns.clone();
        report.config = self.options.rules.to_toml(&notes.found);
        Ok(report)
    }

    fn add_ratios(&self, pairing: &'a Pairing<'a>, report: &mut TensorReport) -> Result<()> {
        if let Some(case) = self.case(pairing)?.filter(|case| !case.needs_ratios) {
            let whole = Case { needs_ratios: true, ..case }.report(self.hardware);
            report.metrics = whole.map_err(|error| self.locate(error, pairing))?.report.metrics;
        }
        Ok(())
    }

    fn accounts(&self) -> Result<Accounts> {
        let Pairings { rules, notes, .. } = self.pairings;
        settle([self.inputs.actual, self.inputs.expected], rules, notes, self.hardware)
    }

    pub(super) fn report_here(&self, pairing: &'a Pairing<'a>) -> Reported {
        self.report_on(pairing, self.hardware)
    }

    fn report_on(&self, pairing: &'a Pairing<'a>, hardware: Hardware) -> Reported {
        let unpaired = |verdict, message| {
            TensorReport { verdict, message: Some(message), ..blank(pairing) }.into()
        };
        let reported = self.case(pairing).and_then(|case| match (case, pairing.actual) {
            (Some(case), _) => {
                let case = self.in_its_run(case, pairing, hardware);
                let mut own = case.report(hardware)?;
                if let Some(ranks) = pairing.ranks().filter(|_| own.report.differs()) {
                    blame(ranks, &case, hardware, &mut own.report);
                }
                own.report.actual_name = source(pairing);
                Ok(own)
            }
            (None, _) if let Some(misfit) = misfit(pairing) => {
                Ok(unpaired(Verdict::ShapeMismatch, misfit.to_string()))
            }
            (None, None) => Ok(unpaired(
                Verdict::Missing,
                format!("missing from {}", self.inputs.actual.source),
            )),
            _ => Ok(unpaired(
                Verdict::Unexpected,
                format!("unexpected: not in {}", self.inputs.expected.source),
            )),
        });
        match reported {
            Ok(own) => Reported { report: own.report.compacted(self.is_brief), ..own },
            Err(error) => TensorReport { error: Some(error), ..blank(pairing) }.into(),
        }
    }

    pub(super) fn look_closer(&self, failures: Vec<Failed>) {
        let all = failures.into_iter().map(|failed| (&self.pairings.selected[failed.0], failed));
        let (mut small, large) = self.by_size(all.collect());
        let work = |(pairing, (_, look, own)): &mut Work<'a, Failed>, hardware: Hardware| {
            let Ok(Some(case)) = self.case(pairing) else { return };
            if let Err(error) = case.look_closer(hardware, own, *look) {
                own.report = TensorReport { error: Some(error), ..blank(pairing) };
            }
        };
        let elements = small.iter().map(|(pairing, _)| len(pairing)).sum();
        self.hardware.deal_out(&mut small, elements, work);
        large.into_iter().for_each(|mut job| work(&mut job, self.hardware));
    }

    /// Whether every name and shape has its match. It reads no element.
    pub(super) fn is_comparable(&self) -> Result<bool> {
        let mut agree = true;
        for pairing in &self.pairings.selected {
            let comparable = self
                .case(pairing)
                .and_then(|case| case.map_or(Ok(false), |case| case.is_comparable(self.hardware)));
            agree &= comparable.map_err(|error| self.locate(error, pairing))?;
        }
        Ok(agree)
    }

    pub(super) fn passes(&self, goal: Goal) -> Result<bool> {
        let agree = AtomicBool::new(self.is_comparable()?);
        let mut errors = vec![None; self.pairings.selected.len()];
        self.each(&mut errors, |pairing, hardware, error| {
            if agree.load(Relaxed)
                && let Ok(Some(case)) = self.case(pairing)
            {
                let passes = self.in_its_run(case, pairing, hardware).passes(hardware, goal);
                agree.fetch_and(passes == Ok(true), Relaxed);
                *error = passes.err().map(|error| self.locate(error, pairing));
            }
        });
        errors.into_iter().flatten().next().map_or(Ok(agree.into_inner()), Err)
    }

    /// The same plan for only some of the pairs.
    pub(super) fn for_some<T>(
        &self,
        selected: Vec<Pairing<'a>>,
        work: impl FnOnce(&Plan) -> T,
    ) -> T {
        work(&Plan { pairings: &Pairings::of(selected, self.pairings.rules), ..*self })
    }

    /// Fills in one result for each pairing. A large tensor is shared among the threads, and small
    /// ones are dealt out to them.
    fn each<T: Send>(
        &self,
        results: &mut [T],
        work: impl Fn(&'a Pairing<'a>, Hardware, &mut T) + Sync,
    ) {
        let (mut small, large) = self.by_size(self.pairings.selected.iter().zip(results).collect());
        let elements = small.iter().map(|(pairing, _)| len(pairing)).sum();
        self.hardware.deal_out(&mut small, elements, |(pairing, result), hardware| {
            work(pairing, hardware, result);
            self.meter.finish(bytes(pairing));
        });
        for (pairing, result) in large {
            let hardware = self.hardware.counting(self.meter.begin(bytes(pairing), len(pairing)));
            work(pairing, hardware, result);
            self.meter.finish(bytes(pairing));
        }
    }

    /// The pairs that each suit one thread, and the rest.
    fn by_size<T>(&self, all: Vec<Work<'a, T>>) -> (Vec<Work<'a, T>>, Vec<Work<'a, T>>) {
        let total = all.iter().map(|(pairing, _)| len(pairing)).fold(0, usize::saturating_add);
        // A device is used only from the calling thread.
        let is_small = |pairing: &Pairing<'a>| {
            let extras =
                Role::ALL.iter().map(|&role| self.extras.get(role, pairing).ok().flatten());
            self.hardware.suits_one_thread(len(pairing), total)
                && !pairing.views().into_iter().chain(extras).flatten().any(TensorView::is_remote)
        };
        all.into_iter().partition(|(pairing, _)| is_small(pairing))
    }

    /// `None` if a side is absent, or does not fit its steps.
    pub(super) fn case(&self, pairing: &'a Pairing<'a>) -> Result<Option<Case<'a>>> {
        if let Some(error) =
            unreadable(pairing).or(pairing.fault().filter(|_| misfit(pairing).is_none()))
        {
            return Err(error.clone());
        }
        let [Some(actual), Some(expected)] = pairing.views() else { return Ok(None) };
        // One that is lacking is an error only if the criteria turn out to take it.
        let found = Role::ALL
            .iter()
            .filter_map(|&role| Some((role, self.extras.get(role, pairing).transpose()?)));
        let mut found: Vec<_> = found.collect();
        let choice = if pairing.is_model_input() {
            found.retain(|(role, _)| *role == Role::Where);
            Choice::for_model_input()
        } else if let Some(Ranks::Astray(..)) = pairing.ranks() {
            found.clear();
            Choice::for_replicas()
        } else {
            self.options.choose(Hints {
                rules: &pairing.rules,
                roles: &Vec::from_iter(found.iter().map(|(role, _)| *role)),
                is_quantized: actual.format().or(expected.format()).is_some(),
            })?
        };
        let mut operands = Operands::of(actual, expected);
        for (role, view) in found.into_iter().filter(|(role, _)| choice.takes(*role)) {
            operands = operands.with(role, view?);
        }
        // The text has them for one failure alone, and they take a fifth of that criterion's time.
        let needs_ratios =
            !(self.options.is_for_text && matches!(choice.criteria[..], [Criterion::Quantized(_)]));
        Ok(Some(Case {
            name: &pairing.name,
            operands,
            choice,
            options: self.options,
            needs_ratios,
        }))
    }

    /// Tells the criteria that care of a recorded run, and of the other calls of the same module.
    fn in_its_run(&self, mut case: Case<'a>, pairing: &Pairing, hardware: Hardware) -> Case<'a> {
        if pairing.is_recorded() && case.choice.criteria.iter().any(Criterion::pools) {
            let figure = |call| self.case(call).ok()??.figure_to_pool(hardware);
            let pooled = self.pools.median(&pairing.name, figure);
            case.choice.criteria.to_mut().iter_mut().for_each(|own| own.enter_recorded_run(pooled));
        }
        case
    }

    /// A reader's error already says where it arose.
    fn locate(&self, error: Error, pairing: &Pairing) -> Error {
        if unreadable(pairing).is_some() {
            return error;
        }
        let (actual, expected) = (&self.inputs.actual.source, &self.inputs.expected.source);
        error.at(format_args!("{actual} against {expected}: tensor {:?}", pairing.name))
    }
}

fn unreadable<'a>(pairing: &Pairing<'a>) -> Option<&'a Error> {
    pairing.members().find_map(|member| member.tensor.as_ref().err())
}

fn blank(pairing: &Pairing) -> TensorReport {
    let [actual, expected] = pairing.views();
    TensorReport {
        actual_name: source(pairing),
        ..TensorReport::new(&pairing.name, actual, expected)
    }
}

fn source(pairing: &Pairing) -> Option<String> {
    pairing.derived(0)?.source.clone().filter(|source| *source != pairing.name)
}

fn misfit<'p>(pairing: &'p Pairing) -> Option<&'p Error> {
    pairing.fault().filter(|error| error.code == ErrorCode::ShapeMismatch)
}

fn len(pairing: &Pairing) -> usize {
    pairing.views()[0].map_or(0, TensorView::len)
}

pub(super) fn bytes(pairing: &Pairing) -> u64 {
    let [Some(actual), Some(expected)] = pairing.views() else { return 0 };
    (actual.len() * actual.dtype().size() + expected.len() * expected.dtype().size()) as u64
}
