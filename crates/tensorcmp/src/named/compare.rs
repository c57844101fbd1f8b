//! The passes over every pair of two inputs.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{
    NamedTensors, Quantised,
    accounts::{Accounts, settle},
    divergence,
    pairing::{Pairing, Pairings, pair_up},
    progress::Meter,
    rules::Matcher,
    suggest::suggest,
};
use crate::{
    Comparison, Detail, Error, ErrorCode, Report, Result, TensorReport, TensorView, Verdict,
    choice::Hints,
    diagnosis::{self, diagnose},
    judge::Judge,
    picture,
    scan::{Hardware, Pair},
};

/// In a report on more tensors than this, each keeps only its worst element and no notes, to save memory.
const MOST_IN_FULL: usize = 20_000;

impl Comparison {
    /// The report on tensors paired by name. A name that only one side has is a failure.
    ///
    /// A tensor that cannot be compared gets [`Verdict::Error`], and the rest are still compared.
    pub fn compare_named(&self, actual: &NamedTensors, expected: &NamedTensors) -> Result<Report> {
        self.on_named(actual, expected, |run| {
            run.conclude(run.reports(), |failures| {
                run.look_closer(failures);
                Ok(())
            })
        })
    }

    /// Whether tensors paired by name all agree. An error outranks a difference, as in a report.
    pub fn allclose_named(&self, actual: &NamedTensors, expected: &NamedTensors) -> Result<bool> {
        self.on_named(actual, expected, |run| Ok(run.extras_agree()? & run.verdict()?))
    }

    pub(super) fn on_named<T>(
        &self,
        actual: &NamedTensors,
        expected: &NamedTensors,
        work: impl FnOnce(&Run) -> Result<T>,
    ) -> Result<T> {
        if actual.baseline.is_some() {
            return Err(Error::new(
                ErrorCode::Usage,
                "a baseline belongs to expected, not to actual",
            ));
        }
        self.check_baseline(expected.baseline.is_some())?;
        let names = [actual, expected].map(|input| input.members.keys().chain(input.extras.keys()));
        let names = names.into_iter().flatten().map(|name| &name[..]);
        let rules = Matcher::new(&self.rules, &Vec::from_iter(names));
        let pairings = &pair_up(actual, expected, &rules)?;
        let (comparison, meter) =
            self.metered(pairings.selected.iter().map(bytes).fold(0, u64::saturating_add));
        let is_brief = pairings.selected.len() > MOST_IN_FULL;
        comparison.run(|hardware| {
            work(&Run {
                comparison: self,
                actual,
                expected,
                pairings,
                meter: &meter,
                hardware,
                is_brief,
            })
        })
    }
}

/// What is still to be done for one failure.
#[derive(Clone, Copy)]
pub(super) struct Look {
    /// Among all the pairs.
    pub place: usize,
    pub diagnoses: bool,
    /// The size of its picture, in bytes.
    pub picture: Option<usize>,
}

type Job<'a, T> = (&'a Pairing<'a>, T);

pub(super) struct Run<'a> {
    pub comparison: &'a Comparison,
    pub actual: &'a NamedTensors<'a>,
    pub expected: &'a NamedTensors<'a>,
    pub pairings: &'a Pairings<'a>,
    pub meter: &'a Meter,
    pub hardware: Hardware<'a>,
    pub is_brief: bool,
}

impl<'a> Run<'a> {
    pub(super) fn reports(&self) -> Vec<TensorReport> {
        let mut tensors: Vec<_> = self.pairings.selected.iter().map(blank).collect();
        self.each(&mut tensors, |pairing, hardware, tensor| {
            match self.report_on(pairing, hardware) {
                Ok(report) => *tensor = report.compacted(self.is_brief),
                Err(error) => tensor.error = Some(error),
            }
        });
        tensors
    }

    /// `look_closer` is to do [`Self::look_closer`] for the failures that are chosen.
    pub(super) fn conclude(
        &self,
        mut tensors: Vec<TensorReport>,
        look_closer: impl FnOnce(Vec<(Look, &mut TensorReport)>) -> Result<()>,
    ) -> Result<Report> {
        let pairings = &self.pairings.selected;
        let recorded = tensors.iter_mut().zip(pairings).filter(|(_, p)| p.is_recorded());
        let first_divergence = divergence::trace(recorded.map(|(tensor, _)| tensor));
        let (chosen, undiagnosed) = match self.comparison.detail {
            Detail::Metrics => (Vec::new(), tensors.iter().filter(|t| t.differs()).count()),
            _ => diagnosis::choose(&tensors),
        };
        let sizes = picture::allot(&tensors, self.comparison.detail.most_pictures());
        let look = |(place, picture)| Look { place, diagnoses: chosen.contains(&place), picture };
        let looks = sizes.into_iter().enumerate().map(look).zip(&mut tensors);
        look_closer(looks.filter(|(look, _)| look.diagnoses || look.picture.is_some()).collect())?;
        let accounts = self.accounts()?;
        let unknown = accounts.first_error();
        tensors.extend(accounts.failures);
        let mut report = Report::new(tensors);
        report.not_compared = accounts.not_compared;
        report.inputs = Some([self.actual, self.expected].map(|input| input.source.clone()));
        report.summary.undiagnosed = undiagnosed as u64;
        report.is_recorded = pairings.iter().any(Pairing::is_recorded);
        report.error = pairings.iter().zip(&report.tensors).find_map(|(pairing, tensor)| {
            tensor.error.clone().map(|error| self.locate(error, pairing))
        });
        report.error = report.error.or(unknown);
        report.first_divergence = first_divergence;
        report.summary.ignored = self.pairings.ignored as u64;
        report.suggestions = suggest(self.pairings, self.hardware);
        Ok(report)
    }

    fn accounts(&self) -> Result<Accounts> {
        let Pairings { rules, excused, .. } = self.pairings;
        settle([self.actual, self.expected], rules, excused, self.hardware)
    }

    pub(super) fn extras_agree(&self) -> Result<bool> {
        let accounts = self.accounts()?;
        accounts.first_error().map_or(Ok(accounts.failures.is_empty()), Err)
    }

    pub(super) fn report_on(
        &self,
        pairing: &'a Pairing<'a>,
        hardware: Hardware,
    ) -> Result<TensorReport> {
        let (verdict, message) = match (self.prepare(pairing, hardware)?, pairing.actual) {
            (Some((judge, pair)), _) => {
                let mut report = judge.report(&pairing.name, &pair)?;
                if !report.differs() && self.comparison.detail >= Detail::Findings {
                    diagnose(&pair, &mut report, None)?;
                }
                return Ok(report);
            }
            (None, None) => (Verdict::Missing, format!("missing from {}", self.actual.source)),
            _ => (Verdict::Unexpected, format!("unexpected: not in {}", self.expected.source)),
        };
        Ok(TensorReport { verdict, message: Some(message), ..blank(pairing) })
    }

    pub(super) fn look_closer(&self, failures: Vec<(Look, &mut TensorReport)>) {
        let jobs = failures.into_iter().map(|job| (&self.pairings.selected[job.0.place], job));
        let (mut small, large) = self.by_size(jobs.collect());
        let work = |(pairing, (look, tensor)): &mut Job<'a, (Look, &mut TensorReport)>,
                    hardware: Hardware| {
            let Ok(Some((judge, pair))) = self.prepare(pairing, hardware) else { return };
            if let Err(error) = judge.explain(&pair, tensor, look.diagnoses, look.picture) {
                (tensor.verdict, tensor.error) = (Verdict::Error, Some(error));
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
            let comparable = self.prepare(pairing, self.hardware).and_then(|found| match found {
                Some((judge, pair)) if pair.actual.shape() == pair.expected.shape() => {
                    judge.check(&pair).map(|()| true)
                }
                _ => Ok(false),
            });
            agree &= comparable.map_err(|error| self.locate(error, pairing))?;
        }
        Ok(agree)
    }

    pub(super) fn verdict(&self) -> Result<bool> {
        let agree = AtomicBool::new(self.is_comparable()?);
        let mut errors = vec![None; self.pairings.selected.len()];
        self.each(&mut errors, |pairing, hardware, error| {
            if agree.load(Relaxed)
                && let Ok(Some((judge, pair))) = self.prepare(pairing, hardware)
            {
                let verdict = judge.verdict(&pair);
                agree.fetch_and(verdict == Ok(true), Relaxed);
                *error = verdict.err().map(|error| self.locate(error, pairing));
            }
        });
        errors.into_iter().flatten().next().map_or(Ok(agree.into_inner()), Err)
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

    /// The jobs that each suit one thread, and the rest.
    fn by_size<T>(&self, jobs: Vec<Job<'a, T>>) -> (Vec<Job<'a, T>>, Vec<Job<'a, T>>) {
        let total = jobs.iter().map(|(pairing, _)| len(pairing)).fold(0, usize::saturating_add);
        // A device is used only from the calling thread.
        let is_small = |pairing: &Pairing| {
            let baseline =
                self.expected.baseline.as_deref().and_then(|all| self.baseline(pairing, all).ok());
            self.hardware.suits_one_thread(len(pairing), total)
                && !pairing
                    .views()
                    .into_iter()
                    .chain([baseline])
                    .flatten()
                    .any(TensorView::is_remote)
        };
        jobs.into_iter().partition(|(pairing, _)| is_small(pairing))
    }

    /// `None` if a side is absent.
    fn prepare<'h>(
        &self,
        pairing: &'a Pairing<'a>,
        hardware: Hardware<'h>,
    ) -> Result<Option<(Judge<'a>, Pair<'h>)>>
    where
        'a: 'h,
    {
        let unarranged = pairing.arranged.as_deref().and_then(|view| view.as_ref().err());
        if let Some(error) = unreadable(pairing).or(unarranged) {
            return Err(error.clone());
        }
        let [Some(actual), Some(expected)] = pairing.views() else { return Ok(None) };
        let mut judge = self.comparison.judge(Hints {
            rule: pairing.rules.iter().copied().find(|rule| !rule.criteria.is_empty()),
            has_baseline: self.expected.baseline.is_some(),
            quantised: (pairing.members().filter_map(|member| member.quantised.as_deref()))
                .max_by(|x, y| looseness(x).total_cmp(&looseness(y))),
        });
        if let Some(baselines) =
            self.expected.baseline.as_deref().filter(|_| judge.needs_baseline())
        {
            judge.baseline = Some(self.baseline(pairing, baselines)?);
        }
        Ok(Some((judge, Pair { actual, expected, hardware })))
    }

    fn baseline(&self, pairing: &Pairing, all: &'a NamedTensors) -> Result<&'a TensorView<'a>> {
        let is_alone =
            self.expected.lone().is_some() && !(all.names_matter && self.expected.names_matter);
        let by_name = pairing.names().into_iter().find_map(|name| all.member(name));
        match by_name.or(all.lone().filter(|_| is_alone).map(|(_, member)| member)) {
            Some(member) => member.tensor.as_ref().map_err(Error::clone),
            None => {
                Err(Error::new(ErrorCode::Usage, format!("the baseline, {}, lacks it", all.source)))
            }
        }
    }

    /// A reader's error already says where it arose.
    fn locate(&self, error: Error, pairing: &Pairing) -> Error {
        if unreadable(pairing).is_some() {
            return error;
        }
        let (actual, expected) = (&self.actual.source, &self.expected.source);
        error.at(format_args!("{actual} against {expected}: tensor {:?}", pairing.name))
    }
}

fn unreadable<'a>(pairing: &Pairing<'a>) -> Option<&'a Error> {
    pairing.members().find_map(|member| member.tensor.as_ref().err())
}

pub(super) fn blank(pairing: &Pairing) -> TensorReport {
    let [actual, expected] = pairing.views();
    TensorReport::new(&pairing.name, actual, expected)
}

fn len(pairing: &Pairing) -> usize {
    pairing.views()[0].map_or(0, TensorView::len)
}

pub(super) fn bytes(pairing: &Pairing) -> u64 {
    let [Some(actual), Some(expected)] = pairing.views() else { return 0 };
    (actual.len() * actual.dtype().size() + expected.len() * expected.dtype().size()) as u64
}

/// Ranks bounds of one kind by their first number.
fn looseness(quantised: &Quantised) -> f64 {
    let params = quantised.bound.params();
    let first = params.iter().find_map(|(key, value)| Some((key, value.as_f64()?)));
    first.map_or(0.0, |(key, limit)| if key.starts_with("min_") { -limit } else { limit })
}
