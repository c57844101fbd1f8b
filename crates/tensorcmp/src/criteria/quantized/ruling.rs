//! From the tally of all runs to a verdict and its words.

use super::tally::{Judge, Steps, Tally, Totals, Worst};
use crate::{
    CriterionReport, Fields, Result, Warning,
    backend::RUN,
    criteria::{TwoDigitStep, parts::*},
    report::{Brief, Count},
    scan::Block,
    tensor::Method,
};

/// What happens to this share of the elements, and to a few more, is no accident.
const COMMON: f64 = 2e-4;
const FEW: f64 = 4.0;

/// A bias counts only beyond this many standard errors.
const SURE: f64 = 5.0;

const AWQ_RESCALES: &str = "AWQ rescales channels before it rounds, which is undone only in whole layers of Llama, Mistral \
     and Qwen; elsewhere, compare with the rescaled weights, or compare logits";

pub(super) struct QuantizedRule {
    pub judge: Judge,
    /// The rows and columns of the runs.
    pub runs: [usize; 2],
    pub max_steps: f64,
    pub max_bias: f64,
    pub max_rel_l2: Option<f64>,
    pub max_lost: Option<f64>,
}

impl Totals {
    fn rms_steps(&self) -> f64 {
        share(self.dd, self.count).sqrt()
    }

    fn rel_l2(&self) -> f64 {
        share(self.plain[0], self.plain[1]).sqrt()
    }

    /// A kernel that spoils one lane overshoots too, but loses more elements. So may GPTQ, where a
    /// few inputs are huge, and only the tensor's source can tell the two apart. Two roundings
    /// together overshoot as well, but they lose nothing.
    fn compensates(&self, steps: Steps) -> bool {
        let is_common = self.overshoots as f64 > COMMON * self.count + FEW;
        match steps.method() {
            Method::Unknown if steps.are_both_quantized => false,
            Method::MayCompensate if steps.are_both_quantized => is_common && self.lost > 0,
            Method::Unknown => is_common && self.overshoots > self.lost,
            Method::MayCompensate => is_common,
            Method::Weighted => true,
        }
    }

    /// The part of the error, in steps, that is an offset or follows the values.
    ///
    /// Fine rounding leaves an error that is unrelated to expected, and a scale that was fitted
    /// leaves one that is unrelated to actual. Anything between the two is sound.
    fn bias(&self, Steps { epsilon, is_one_format, .. }: Steps) -> f64 {
        let Self { count, d, dd, de, ee, .. } = *self;
        // Values that are all alike are all rounded the same way, and rightly so. That is no
        // excuse between two sides that have the same values to round to.
        if !(self.strays || is_one_format) || count == 0.0 {
            return 0.0;
        }
        let along = |product: f64, squares: f64| share(product, (count * squares).max(0.0).sqrt());
        let grown = along(de.max(0.0), ee);
        // Where actual is all but zero its squares cancel, but a part is never more than the whole.
        let shrunk = along((de + dd).min(0.0), ee + 2.0 * de + dd).max(-self.rms_steps());
        let largest = [shrunk, d / count].into_iter().fold(grown, |x, y| match y.abs() > x.abs() {
            true => y,
            false => x,
        });
        // A scale is often stored in the weights' own type, after the codes were made.
        let rounding = epsilon / 2.0 * (ee / count).sqrt();
        let chance = SURE * self.rms_steps() / count.sqrt();
        (largest.abs() - rounding.max(chance)).max(0.0).copysign(largest) + 0.0
    }
}

impl QuantizedRule {
    fn is_lenient(&self, tally: &Tally) -> bool {
        tally.totals.compensates(self.judge.steps)
    }

    fn worst(&self, tally: &Tally) -> Worst {
        if !self.is_lenient(tally) {
            return tally.strict;
        }
        let (mut worst, limit) = (tally.lenient, self.judge.limits.strict);
        match tally.doubts.unexcused(self.runs) {
            Some(runs) => runs.into_iter().for_each(|(run, steps)| worst.add(run, steps, limit)),
            None => worst.merge(tally.doubted),
        }
        worst
    }

    /// Scales that were calibrated beforehand may soundly be too large.
    fn wide_scales(&self, totals: &Totals) -> Option<String> {
        let Steps { fitted_rel_l2, epsilon, .. } = self.judge.steps;
        let most = fitted_rel_l2.filter(|&own| own > 0.0)? + epsilon;
        (totals.rel_l2() > most && !totals.strays && totals.runs >= 32.0).then(|| {
            let [own, most] = [totals.rel_l2(), most].map(|x| Brief(x.into(), 2));
            format!(
                "rel_l2 is {own}, which passes only because the scales are far larger than the \
                 values need; scales that fit their blocks leave at most {most}"
            )
        })
    }

    fn suspect_block(&self, tally: &Tally) -> Option<String> {
        let ((run, steps), what) = match tally.shifted {
            Worst { failed: 1.., run, steps, .. } => ((run, steps), "seems shifted"),
            _ => (tally.doubts.worst_faint(self.runs)?, "has little likeness to its original"),
        };
        Some(format!(
            "the block from element {} is {} steps off and {what}; it passes only because a method \
             such as GPTQ can leave such a block, so compare the model's logits too",
            Count((run * RUN) as u64),
            Brief(steps.into(), 2)
        ))
    }

    /// Each parameter that bounds the whole tensor, with its figure and its limit.
    fn bounds(&self, tally @ Tally { totals, .. }: &Tally) -> [(&'static str, f64, f64); 4] {
        // A few elements may all be far off by chance, as those of one run may.
        let chance = (self.judge.limits.strict - self.max_steps).max(0.0) * RUN as f64;
        let rel_l2 = self.max_rel_l2.map_or([0.0; 2], |limit| [totals.rel_l2(), limit]);
        let usual =
            if self.is_lenient(tally) { f64::INFINITY } else { COMMON + FEW / totals.count };
        [
            (
                "max_steps",
                totals.rms_steps(),
                self.max_steps + chance / totals.count.max(RUN as f64),
            ),
            ("max_bias", totals.bias(self.judge.steps).abs(), self.max_bias),
            ("max_rel_l2", rel_l2[0], rel_l2[1]),
            ("max_lost", share(totals.lost as f64, totals.count), self.max_lost.unwrap_or(usual)),
        ]
    }
}

impl TensorRule for QuantizedRule {
    type Tally = Tally;

    fn add(&self, tally: &mut Tally, block: &mut Block, depth: Depth) {
        self.judge.add_block(tally, block, depth);
    }

    fn merge(&self, tally: &mut Tally, other: Tally) {
        self.judge.merge(tally, other);
    }

    fn tally_from_device(&self, gathered: &Gathered) -> Result<Tally> {
        self.judge.tally_from_device(gathered)
    }

    fn holds(&self, tally: &Tally, _: &Evidence) -> bool {
        self.worst(tally).failed == 0
            && self.bounds(tally).into_iter().all(|(_, figure, limit)| figure <= limit)
    }

    fn warning(&self, tally: &Tally) -> Option<Warning> {
        let message = self.wide_scales(&tally.totals).or_else(|| self.suspect_block(tally))?;
        Some(Warning { code: "wide_tolerance", message })
    }

    fn conclude(
        &self,
        tally: &Tally,
        evidence: &Evidence,
        own: &mut CriterionReport,
    ) -> Conclusion {
        let (totals, worst, pair) = (&tally.totals, self.worst(tally), evidence.pair);
        let (first, bias) = (worst.run * RUN, totals.bias(self.judge.steps));
        let place = (worst.steps > 0.0).then(|| pair.unravel(first));
        let largest = totals.largest.max(worst.steps);
        own.figures = Fields::default()
            .with("rms_steps", totals.rms_steps())
            .with("max_block_steps", largest)
            .with("blocks", totals.runs as u64)
            .with("failed_blocks", worst.failed)
            .with("worst_block", place.clone())
            .with("compensates", self.is_lenient(tally));
        let brief = |x: f64| Brief(x.into(), 2);
        let mut conclusion = Conclusion::needing_no_change(worst.share);
        let mut relax = |key, figure: f64| {
            let needed = TwoDigitStep::round_up(figure * 1.001);
            let relaxed = conclusion.relaxed.take().zip(needed);
            conclusion.relaxed = relaxed.map(|(changes, needed)| changes.with(key, needed));
        };
        let mut tell = |headline: String, note: String| {
            own.headline.get_or_insert(headline);
            own.notes.push(note);
        };
        if let (1.., Some(place)) = (worst.failed, &place) {
            let all = Count((totals.runs as u64).max(worst.failed)).of("block", "blocks");
            let (count, steps) = (format!("{} of {all}", Count(worst.failed)), brief(worst.steps));
            tell(
                count.clone(),
                format!("{count}; the worst, from {place:?}, is {steps} steps off"),
            );
            // Under a higher limit, more runs have a say in whether it compensates.
            relax("max_block_steps", tally.strict.share * self.judge.limits.strict);
        }
        let bounds = self.bounds(tally);
        let failed = bounds.iter().filter(|(_, figure, limit)| figure > limit);
        for &(key, figure, _) in failed.clone() {
            let what = match key {
                "max_steps" => format!("the whole is {} steps off", brief(figure)),
                "max_bias" => format!("the error has a bias of {} steps", brief(bias)),
                "max_lost" => format!("{} elements have lost their values", Count(totals.lost)),
                _ => format!("rel_l2 is {}, which is too much for the format", brief(figure)),
            };
            // Blocks that are far off spoil these figures too.
            if worst.failed == 0 {
                tell(what.clone(), what);
            }
            relax(key, figure);
        }
        if failed.clone().any(|(key, ..)| *key == "max_bias") && worst.failed == 0 {
            own.figures.set("bias", bias);
        }
        if worst.failed > 0 {
            let sides = [pair.operands().actual, pair.operands().expected];
            let is_awq = sides.map(|side| side.format().is_some_and(|own| own.starts_with("AWQ")));
            if is_awq[0] != is_awq[1] && 100.0 * worst.failed as f64 > totals.runs {
                own.notes.push(AWQ_RESCALES.into());
            }
            own.focus = (first..pair.len().min(first + RUN)).collect();
        }
        let shares = bounds.into_iter().map(|(_, figure, limit)| share(figure, limit));
        Conclusion { margin: shares.fold(worst.share, f64::max), ..conclusion }
    }
}
