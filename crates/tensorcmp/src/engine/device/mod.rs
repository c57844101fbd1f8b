//! The passes, for tensors that are both on one device. Only summaries come to the host.

mod rejections;
mod report;

use super::{Rules, verdict::Ruling};
use crate::{
    Result,
    backend::{DeviceRule, Goal, Job, Resident, Scanned},
    criteria::rule::{AnyTally, Evidence, Gathered, Pass, Scope},
    measure::Measures,
    scan::Pair,
};

pub(super) struct OnDevice<'a> {
    pair: &'a Pair<'a>,
    rules: &'a Rules,
    resident: Resident<'a>,
    /// Each rule as the kernels take it.
    forms: Vec<DeviceRule>,
}

impl<'a> OnDevice<'a> {
    /// `None` if the CPU must do the work, on whatever it has to fetch.
    pub(super) fn new(pair: &'a Pair<'a>, rules: &'a Rules, pass: Pass) -> Option<Self> {
        let resident = pair.resident().filter(|_| rules.len() <= Job::MAX_RULES)?;
        let forms = rules.iter().map(|rule| rule.on_device(pass)).collect::<Option<_>>()?;
        Some(Self { pair, rules, resident, forms })
    }

    pub(super) fn ruling(&self) -> Result<Ruling> {
        for (k, rule) in self.rules.iter().enumerate() {
            let job = self.own_job(k);
            let (measures, scanned) = match rule.scope() {
                Scope::Metrics => self.measure(&job)?,
                _ => (Measures::default(), self.scan_for_verdict(&job)?),
            };
            let evidence =
                Evidence { pair: self.pair, rejected: 0, first_rejected: &[], measures: &measures };
            if self.rejects_any(&**rule, &job, &scanned)? {
                let witness = if rule.may_reconsider() { self.witness(&job)? } else { None };
                return Ok(Ruling::Fail(witness.map(|index| (k, index))));
            }
            if !rule.holds(&self.tally(k, &scanned)?, &evidence) {
                return Ok(Ruling::Fail(None));
            }
        }
        Ok(Ruling::Pass)
    }

    /// Appends each element's verdict to `close`.
    pub(super) fn element_verdicts(&self, close: &mut Vec<bool>) -> Result<()> {
        let (numbers, forms) = self.forms_where(Scope::has_element_verdicts);
        self.resident.device.mask(&self.resident.job(&forms), close)?;
        if forms.iter().any(|form| form.asks_caller) {
            for (piece, start) in
                close.chunks_mut(rejections::PIECE_LEN).zip((0..).step_by(rejections::PIECE_LEN))
            {
                for (index, a, e) in self.pair.gather(&rejections::indices(piece, start)) {
                    piece[index - start] =
                        numbers.iter().all(|&k| self.rules[k].accepts(index, a, e));
                }
                self.pair.hardware.go_on()?;
            }
        }
        self.pair.if_read(())
    }

    /// The rules of some scopes, by number and as the kernels take them.
    fn forms_where(&self, is_wanted: impl Fn(Scope) -> bool) -> (Vec<usize>, Vec<DeviceRule>) {
        let wanted = (0..self.rules.len()).filter(|&k| is_wanted(self.rules[k].scope()));
        wanted.map(|k| (k, self.forms[k].clone())).unzip()
    }

    /// One rule, with its tally.
    fn own_job(&self, k: usize) -> Job<'_> {
        let (judges, tally) = (self.rules[k].scope().judges_elements(), self.forms[k].tally);
        Job { judges, tally, ..self.resident.job(&self.forms[k..=k]) }
    }

    fn scan(&self, job: &Job, goal: Goal) -> Result<Scanned> {
        self.pair.hardware.go_on()?;
        self.resident.device.scan(job, goal)
    }

    /// A rejection that the host may yet overrule must not stop the scan.
    fn scan_for_verdict(&self, job: &Job) -> Result<Scanned> {
        self.scan(job, if job.rules[0].asks_caller { Goal::Count } else { Goal::Verdict })
    }

    fn measure(&self, job: &Job) -> Result<(Measures, Scanned)> {
        self.pair.hardware.go_on()?;
        Measures::on_device(self.resident.device, job)
    }

    fn tally(&self, k: usize, scanned: &Scanned) -> Result<AnyTally> {
        let (device, job, pair) = (self.resident.device, self.own_job(k), self.pair);
        self.rules[k].tally_from_device(&Gathered { total: scanned.total(), device, job, pair })
    }
}
