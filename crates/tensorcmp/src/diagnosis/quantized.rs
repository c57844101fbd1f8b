//! Causes that only codes with scales can have. Each is undone in a sample of whole blocks, and
//! kept if what is left is within a step.

use std::collections::HashMap;

use super::cause::{figure, percent};
use crate::{
    Fields, Finding, TensorReport, TensorView, Value,
    backend::RUN,
    criteria::Steps,
    report::Count,
    scan::{Pair, spread},
    tensor::{Method, Scaled},
};

const SAMPLED_RUNS: usize = 256;

/// One element of the quantised side, beside the other side's.
#[derive(Clone, Copy)]
struct Point {
    index: usize,
    own: f64,
    other: f64,
    step: f64,
}

struct Runs<'a> {
    pair: &'a Pair<'a>,
    steps: Steps,
    view: &'a TensorView<'a>,
    /// 0 if that is actual.
    side: usize,
    /// Whole runs, end to end.
    points: Vec<Point>,
    /// For each run.
    is_wrong: Vec<bool>,
}

/// The RMS error in steps, and the relative error.
fn errors<'p>(points: impl IntoIterator<Item = &'p Point>) -> [f64; 2] {
    let terms = points.into_iter().map(|x| [x.own - x.other, x.step, x.other].map(|x| x * x));
    let [error, steps, size] = terms.fold([0.0; 3], |sums, x| [0, 1, 2].map(|k| sums[k] + x[k]));
    [steps, size].map(|whole| if error == 0.0 { 0.0 } else { (error / whole).sqrt() })
}

pub(super) fn find(pair: &Pair, report: &TensorReport) -> Option<Finding> {
    let runs = Runs::read(pair, report)?;
    let causes = [
        Runs::swapped_nibbles,
        Runs::swizzled_scales,
        Runs::wrong_zero_points,
        Runs::saturation,
        Runs::wrong_scales,
    ];
    causes.into_iter().find_map(|cause| cause(&runs))
}

impl<'a> Runs<'a> {
    fn read(pair: &'a Pair<'a>, report: &TensorReport) -> Option<Self> {
        let sides = [pair.operands().actual, pair.operands().expected];
        let side = sides.iter().position(|view| view.format().is_some())?;
        let flat = |index: &[usize]| index.iter().zip(pair.shape()).fold(0, |k, (i, n)| k * n + i);
        let worst = flat(&report.worst.first()?.index) / RUN;
        let mut runs = spread(pair.len() / RUN, SAMPLED_RUNS, 0);
        runs.extend((worst < pair.len() / RUN && !runs.contains(&worst)).then_some(worst));
        let mut own = Self {
            pair,
            steps: Steps::of(pair),
            view: sides[side],
            side,
            points: Vec::new(),
            is_wrong: Vec::new(),
        };
        let indices = Vec::from_iter(runs.into_iter().flat_map(|run| run * RUN..(run + 1) * RUN));
        own.points = own.points_of(sides[side], &indices)?;
        let offs = Vec::from_iter(own.points.chunks(RUN).map(|run| errors(run)[0]));
        // Runs that are only a little off, beside one that is far off, are the quantiser's noise.
        let may_compensate = sides[side].quantization()?.method == Method::MayCompensate;
        let least = if may_compensate { 1.0 } else { 0.7 };
        let limit = (offs.iter().copied().fold(0.0, f64::max) / 8.0).clamp(least, 2.0);
        own.is_wrong = offs.into_iter().map(|off| off > limit).collect();
        own.is_wrong.contains(&true).then_some(own)
    }

    /// With `view` as the quantised side.
    fn points_of(&self, view: &TensorView, indices: &[usize]) -> Option<Vec<Point>> {
        let others = self.pair.gather_side(1 - self.side, indices, Value::real);
        let [owns, steps] = [view, &view.steps()?].map(|own| own.gather_as(indices, Value::real));
        let selection = self.pair.selection(indices).unwrap_or_else(|| vec![true; indices.len()]);
        let point = |(k, &index): (usize, &usize)| {
            let (own, other) = (owns[k], others[k]);
            match selection[k] && (own != other || own.is_finite()) {
                true => Point { index, own, other, step: self.steps.at(steps[k], other) },
                false => Point { index, own: 0.0, other: 0.0, step: 0.0 },
            }
        };
        Some(indices.iter().enumerate().map(point).collect())
    }

    fn name(&self) -> &'static str {
        ["actual", "expected"][self.side]
    }

    fn indices(&self) -> Vec<usize> {
        self.points.iter().map(|point| point.index).collect()
    }

    /// The finding, if `undone` mends nine in ten of the wrong runs and spoils few others.
    fn named(&self, code: &'static str, text: String, undone: &[Point]) -> Option<Finding> {
        let runs = || undone.chunks(RUN).map(errors).zip(&self.is_wrong);
        let is_mended = |[steps, relative]: [f64; 2]| steps < 0.7 && relative < 0.5;
        let wrong = self.is_wrong.iter().filter(|&&is_wrong| is_wrong).count();
        let left = runs().filter(|&(errors, &was_wrong)| match was_wrong {
            true => !is_mended(errors),
            false => errors[0] > 2.0,
        });
        let remaining = figure(errors(undone)[1], 2);
        (10 * left.count() <= wrong).then(|| Finding {
            code,
            message: format!(
                "{text}; with that undone, rel_l2 is {remaining}, which quantisation explains"
            ),
            evidence: Fields::default().with("remaining_rel_l2", remaining),
        })
    }

    fn swapped_nibbles(&self) -> Option<Finding> {
        self.view.as_scaled().is_none_or(|scaled| scaled.codes.dtype().bits() <= 8).then_some(())?;
        let swapped = |(k, point): (usize, &Point)| {
            let Point { own, step, .. } = self.points[k ^ 1];
            Point { own, step, ..*point }
        };
        let text = format!(
            "each two neighbours in {} have changed places, as when the two nibbles of a byte are \
             packed in the other order",
            self.name()
        );
        let undone = Vec::from_iter(self.points.iter().enumerate().map(swapped));
        self.named("swapped_nibbles", text, &undone)
    }

    fn swizzled_scales(&self) -> Option<Finding> {
        let scaled = self.view.as_scaled()?;
        let undone = self.points_of(&scaled.in_other_order(self.view.shape())?, &self.indices())?;
        let orders = ["row-major order", "the 128x4 order"];
        let is_swizzled = usize::from(scaled.swizzle.is_some());
        let (read, real) = (orders[is_swizzled], orders[1 - is_swizzled]);
        let text = format!("the scales of {} are in {real}, but were read in {read}", self.name());
        self.named("swizzled_scales", text, &undone)
    }

    fn wrong_zero_points(&self) -> Option<Finding> {
        /// Over a run, the mean of rounding's errors is within this many steps.
        const CHANCE: f64 = 0.2;
        let scaled = self.view.as_scaled()?;
        (scaled.codes.dtype().is_integer() && scaled.levels.is_none()).then_some(())?;
        let (mut undone, mut shifts) = (self.points.clone(), Vec::new());
        for (run, _) in
            undone.chunks_mut(RUN).zip(&self.is_wrong).filter(|(_, is_wrong)| **is_wrong)
        {
            let offs = run.iter().filter(|x| x.step > 0.0).map(|x| (x.own - x.other) / x.step);
            let mean = offs.clone().sum::<f64>() / offs.count() as f64;
            // Where the values are all alike, any fault looks like a shift.
            let varies = run.iter().any(|x| (x.other - run[0].other).abs() > 2.0 * x.step);
            if varies && (mean - mean.round()).abs() < CHANCE && mean.round() != 0.0 {
                run.iter_mut().for_each(|point| point.own -= mean.round() * point.step);
                shifts.push(mean.round());
            }
        }
        let common = Some(*shifts.first()?).filter(|first| shifts.iter().all(|own| own == first));
        let amount = match common {
            Some(shift) => {
                let way = if shift > 0.0 { "high" } else { "low" };
                format!("{} too {way}", Count(shift.abs() as u64).of("step", "steps"))
            }
            None => "off by whole numbers of steps".into(),
        };
        let text = format!(
            "in the sampled blocks that are wrong, {} is {amount} throughout, as when their zero \
             points are wrong",
            self.name()
        );
        let mut finding = self.named("zero_point", text, &undone)?;
        common.inspect(|&shift| finding.evidence.set("steps", shift));
        Some(finding)
    }

    fn saturation(&self) -> Option<Finding> {
        let codes = self.view.as_scaled()?.codes.gather_as(&self.indices(), Value::real);
        let ends = [f64::min, f64::max].map(|end| codes.iter().copied().fold(f64::NAN, end));
        let (mut undone, mut clipped, mut reach) = (self.points.clone(), 0, 1.0_f64);
        for (point, code) in undone.iter_mut().zip(&codes) {
            let ratio = point.other / point.own;
            let is_beyond = ratio > 1.0 && (point.other - point.own).abs() > point.step / 2.0;
            if ends.contains(code) && is_beyond && ratio.is_finite() {
                (point.own, clipped, reach) = (point.other, clipped + 1, reach.max(ratio));
            }
        }
        let share = f64::from(clipped) / undone.len() as f64;
        let text = format!(
            "{} of {} is clipped at the end of its codes' range, by a factor of up to {}, so its \
             scales are too small",
            percent(share),
            self.name(),
            figure(reach, 2)
        );
        let mut finding = self.named("saturation", text, &undone).filter(|_| clipped > 0)?;
        finding.evidence.set("share", figure(share, 2));
        Some(finding)
    }

    /// The points with one factor taken out of each group, and those factors.
    fn unscaled(&self, group: impl Fn(usize) -> usize) -> (Vec<Point>, HashMap<usize, f64>) {
        let mut sums = HashMap::<usize, [f64; 2]>::new();
        for point in &self.points {
            let [products, squares] = sums.entry(group(point.index)).or_default();
            (*products, *squares) =
                (*products + point.own * point.other, *squares + point.other * point.other);
        }
        let factor = |[x, y]: [f64; 2]| Some(x / y).filter(|&factor| factor > 0.0).unwrap_or(1.0);
        let factors = HashMap::from_iter(sums.into_iter().map(|(k, sums)| (k, factor(sums))));
        let undo = |point: &Point| {
            let factor = factors[&group(point.index)];
            Point { own: point.own / factor, step: point.step / factor, ..*point }
        };
        (self.points.iter().map(undo).collect(), factors)
    }

    fn wrong_scales(&self) -> Option<Finding> {
        /// With fewer elements than this to a factor, factors could fit anything.
        const LEAST_PER_FACTOR: usize = 8;
        let (scaled, name) = (self.view.as_scaled(), self.name());
        let block = |index: usize| scaled.map_or(index / 16, |own| own.block_of(index));
        let ((as_one, common), (each, factors)) = (self.unscaled(|_| 0), self.unscaled(block));
        let (factor, shown) = (common[&0], figure(common[&0], 3));
        let with_factor = |finding: Finding| Finding {
            evidence: finding.evidence.with("factor", shown),
            ..finding
        };
        if scaled.is_some_and(Scaled::has_exponents) && (factor.log2().abs() - 1.0).abs() < 0.1 {
            let size = if factor > 1.0 { "twice" } else { "half" };
            let text = format!(
                "{name} is {size} as large as it should be, as when the exponent bias of its \
                 scales or its codes is off by one"
            );
            if let Some(finding) = self.named("exponent_bias", text, &as_one) {
                return Some(with_factor(finding));
            }
        }
        let stale = "as when a scale is stale, or is another block's";
        let text = format!(
            "{name}'s scale is {shown} times the one that its codes were made with, {stale}"
        );
        match self.named("stale_scale", text, &as_one) {
            // One factor for many scales is a fault of the values.
            Some(finding) => (factors.len() == 1).then(|| with_factor(finding)),
            None => {
                let text = format!(
                    "the codes of {name} are right, but some scales are not those that the codes \
                     were made with, {stale}"
                );
                let is_telling = LEAST_PER_FACTOR * factors.len() <= each.len();
                self.named("stale_scale", text, &each).filter(|_| is_telling)
            }
        }
    }
}
