//! The rules as jobs for a device.

use crate::{
    Result, Role,
    backend::{DeviceRule, Job, Judgement, ScanKind, Scanned, TallyKind},
    criteria::{Rule, parts::Depth},
    dispatch::Resident,
    measure::Measures,
};

pub(in crate::engine) struct OnDevice<'a> {
    pub(super) resident: &'a Resident<'a>,
    pub(super) rules: &'a [Rule],
}

/// What one rule asks of a scan.
pub(super) struct OwnScan {
    form: Option<DeviceRule>,
    judges: bool,
    pub tally: TallyKind,
}

impl OwnScan {
    pub(super) fn new(rule: &Rule, depth: Depth) -> Self {
        let (tally, own_form) =
            rule.parts.tensor.as_ref().and_then(|tensor| tensor.on_device(depth)).unzip();
        let is_limited =
            rule.parts.lines.as_ref().is_some_and(|lines| lines.reduction().limit.is_some());
        Self {
            form: rule.on_device().or(own_form),
            judges: rule.enforced().is_some(),
            tally: tally.or(is_limited.then_some(TallyKind::Rows)).unwrap_or(TallyKind::None),
        }
    }

    pub(super) fn needs_host_recheck(&self) -> bool {
        self.judges && self.form.as_ref().is_some_and(|form| form.needs_host_recheck)
    }

    pub(super) fn job<'j>(&'j self, rule: &Rule, resident: &'j Resident) -> Job<'j> {
        let lines = rule.parts.lines.as_ref().filter(|_| self.tally == TallyKind::Rows);
        Job {
            judges: self.judges,
            tally: self.tally,
            reduction: lines.map(|lines| *lines.reduction()),
            change: rule.change.filter(|_| lines.is_some()),
            ..resident.job(self.form.as_slice())
        }
    }
}

impl<'a> OnDevice<'a> {
    /// `None` if the CPU must do the work, on whatever it has to fetch.
    pub(in crate::engine) fn new(resident: &'a Resident<'a>, rules: &'a [Rule]) -> Option<Self> {
        (rules.len() <= Job::MAX_RULES).then_some(Self { resident, rules })
    }

    /// The rules for elements of those that are wanted, as the kernels take them.
    pub(super) fn forms(&self, is_wanted: impl Fn(&Rule) -> bool) -> Vec<DeviceRule> {
        self.rules.iter().filter(|rule| is_wanted(rule)).filter_map(Rule::on_device).collect()
    }

    pub(super) fn scan(&self, job: &Job, kind: ScanKind) -> Result<Scanned> {
        self.resident.pair.hardware.go_on()?;
        // A rule that does its own reading leaves a scan nothing but to count.
        if !job.judges && job.tally == TallyKind::None && !job.operands.has(Role::Where) {
            let all = Judgement { compared: job.range.len() as f64, ..Judgement::default() };
            return Ok(Scanned::new(job.range.clone(), job.range.len(), &[all]));
        }
        self.resident.device.scan(job, kind)
    }

    pub(super) fn measure(&self, job: &Job) -> Result<(Measures, Scanned)> {
        self.resident.pair.hardware.go_on()?;
        Measures::on_device(job, |kind| self.resident.device.scan(job, kind))
    }
}
