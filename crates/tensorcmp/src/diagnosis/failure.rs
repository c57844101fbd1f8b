//! The order in which causes are looked for, and which of two is named first.

use super::{
    cause::Cause,
    grid::Grid,
    input::DiagnosisInput,
    place::{Located, masked, non_finite, region, rows, trend, unwritten},
    rounding_model::RoundingModel,
    sample::{Fit, Point, Sample},
    unexplained,
    values::{
        self,
        affine::Affine,
        carry, casts, low_rank,
        rounding::{self, Texture},
        smooth::Curve,
        truncated, zeros,
    },
};
use crate::{CriterionReport, Field, Fields, Finding, TensorReport};

const SAMPLE_LEN: usize = 1 << 14;

pub(super) fn findings(
    mut input: DiagnosisInput,
    report: &TensorReport,
    is_recorded: bool,
) -> Vec<Finding> {
    if let Some(claimed) = report.criteria.iter().find_map(|criterion| criterion.traits.precision) {
        input.model = RoundingModel::of_one(claimed);
    }
    let anchors = anchors(&input, report);
    let grid = Grid::over(&input.shape, &input.strides, SAMPLE_LEN, &anchors);
    let indices = grid.indices();
    let expected = input.expected(&indices);
    input.calibrate(&expected);
    let sample = Sample::of(&input, grid.dims(), &indices, &expected);

    // Values that have been through a narrow type have its noise, whatever else is wrong.
    let is_quantised = report.actual_format.is_some() || report.expected_format.is_some();
    let narrowed = rounding::narrowed_side(&sample).filter(|_| !is_quantised);
    let coarse;
    let noisy = sample.quantization_noise().map(|noise| input.model.with_noise(noise));
    let sample = match narrowed.map(|(_, dtype)| RoundingModel::of_one(dtype)).or(noisy) {
        Some(model) => {
            coarse = DiagnosisInput { model, ..input.clone() };
            Sample::of(&coarse, grid.dims(), &indices, &expected)
        }
        None => sample,
    };
    let mut search = Search {
        report,
        narrowed,
        is_quantised,
        is_recorded,
        model: *sample.model(),
        findings: Vec::new(),
    };
    search.run(sample.clone());
    if search.findings.is_empty() {
        let last = rows::zeroed(&sample, report).or_else(|| unexplained::describe(&sample, report));
        last.into_iter().for_each(|cause| search.tell(cause, ""));
    }
    search.findings
}

/// The elements that the report knows to be wrong, which the sample must not miss.
fn anchors(input: &DiagnosisInput, report: &TensorReport) -> Vec<usize> {
    let flat = |index: &mut dyn Iterator<Item = usize>| {
        index.zip(&input.strides).map(|(k, stride)| k * stride).sum()
    };
    let worst = report.worst.iter().map(|element| flat(&mut element.index.iter().copied()));
    let failed_rows = report.criteria.iter().filter_map(|criterion| {
        let Field::List(index) = criterion.figures.get("first_failed_row")? else { return None };
        Some(flat(&mut index.iter().filter_map(Field::as_f64).map(|k| k as usize)))
    });
    let mut anchors: Vec<_> = worst.collect();
    anchors.splice(anchors.len().min(1)..anchors.len().min(1), failed_rows);
    anchors
}

struct Search<'a> {
    report: &'a TensorReport,
    /// A side whose values are those of a narrower type.
    narrowed: Option<(usize, crate::DType)>,
    /// Then the types say nothing about how much rounding there is.
    is_quantised: bool,
    /// Then rounding may have built up through earlier tensors.
    is_recorded: bool,
    model: RoundingModel,
    findings: Vec<Finding>,
}

impl Search<'_> {
    fn tell(&mut self, cause: Cause, lead: &str) {
        self.findings.extend(cause.findings(lead, &self.model));
    }

    fn run(&mut self, mut sample: Sample) {
        let counts = self.report.non_finite.unwrap_or_default();
        if let Some(cause) = (counts.unmatched == 0).then(|| casts::find(&sample)).flatten() {
            let lead = if cause.code == "signed_zero" { "" } else { "without that" };
            return self.tell(cause, lead);
        }
        // This comes early, as misread bytes and moved masks look like every other fault.
        let misplaced = values::misplaced(&sample);
        if let Some(cause) = misplaced.clone().filter(|cause| !cause.piecemeal) {
            return self.tell_misplaced(&sample, cause);
        }
        // A fill may lie where expected has −Inf, so only actual's own strays rule it out.
        let has_strays =
            sample.points.iter().any(|p| !p.a.is_finite() && p.a != p.e && !p.e.is_nan());
        let fill = (!has_strays).then(|| unwritten::likely_fill(&sample)).flatten();
        let sparse =
            (counts.unmatched == 0).then(|| rows::one_per_row(&sample, self.report)).flatten();
        if let Some(cause) = sparse {
            return self.tell(cause, "elsewhere");
        }
        if let Some((found, cause)) =
            fill.and_then(|fill| unwritten::find(&sample, fill, self.report))
        {
            let rest = cause.fit;
            self.tell(cause, if rest.freedom > 0.0 { "elsewhere" } else { "" });
            if found.place.is_periodic() {
                self.tell(region::cause(&found, rest), "");
            }
            sample = sample.without(|point| found.place.contains(sample.input, point.index));
        } else if let Some(cause) = fill.and_then(|fill| unwritten::find_runs(&sample, fill)) {
            self.tell(cause, "elsewhere");
            sample = sample.without(|point| Some(point.a) == fill);
        } else if let Some(cause) = unwritten::find_constant(&sample, self.report) {
            return self.tell(cause, "");
        } else if counts.unmatched > 0 {
            let cause = non_finite::find(&sample, &counts);
            let lead = if cause.fit.freedom > 0.0 { "elsewhere" } else { "" };
            self.tell(cause, lead);
        } else if let Some(rule) = self.rejects_shared(&sample) {
            self.tell(non_finite::shared(&sample, &counts, rule), "");
        }
        let is_unwritten = self.findings.first().is_some_and(|first| first.code == "unwritten");
        if let Some(cause) = (!is_unwritten).then(|| masked::on_diagonals(&sample)).flatten() {
            let is_whole_story = cause.fit.left <= self.model.rounding;
            self.tell(cause, "elsewhere");
            let is_masked = |point: &Point| masked::is_one_sided(sample.input, point);
            // The mask is the cause of its −Inf, and not the other way round.
            let is_accounted = |p: &Point| p.a == p.e || (p.a - p.e).is_finite() || is_masked(p);
            if is_whole_story && sample.points.iter().all(is_accounted) {
                self.findings.rotate_right(1);
            }
            sample = sample.without(is_masked);
        }
        let is_second = !self.findings.is_empty();
        if is_second && sample.as_is().left <= self.model.rounding {
            return;
        }
        self.remainder(&sample, misplaced, is_second);
    }

    fn tell_misplaced(&mut self, sample: &Sample, cause: Cause) {
        // The 8-bit floats with and without a negative zero differ by just a factor of 2, which is
        // the likelier cause unless the two sides have those very types. So is a sign flip.
        let [actual, expected] = sample.input.pair.dtypes();
        let is_doubled = |factor: f64| {
            sample.fit_scaled(|_, p| p.live.then_some(factor * p.e), |_| factor).left
                <= 1.5 * cause.fit.left + self.model.faint
        };
        let may_be_scaled = cause.code == "reinterpreted"
            && (actual == expected || actual.bits() != expected.bits());
        match (may_be_scaled && [0.5, 2.0, -1.0].into_iter().any(is_doubled))
            .then(|| Affine::new(sample).best())
        {
            Some(Some(scaled)) => self.tell(scaled, "without that"),
            _ => self.tell(cause, "with that undone"),
        }
    }

    /// The criterion that fails on NaNs or infinities although both sides have them.
    fn rejects_shared(&self, sample: &Sample) -> Option<&'static str> {
        let counts = self.report.non_finite?;
        let failed = self.report.criteria.iter().find(|criterion| !criterion.passed)?;
        let is_allowed = failed.params.get("equal_nan") == Some(&Field::Bool(true))
            || failed.traits.may_accept_shared_nan;
        let has_worst = self.report.worst.iter().any(|element| !element.actual.is_finite());
        let only_they_differ = counts.any() && sample.largest_error() == 0.0;
        let rejects_nan = counts.actual_nan > 0 && !is_allowed;
        (rejects_nan
            || has_worst && self.report.mismatches > Some(0)
            || only_they_differ && failed.traits.rejects_shared_infinity)
            .then_some(failed.name)
    }

    /// Causes among the finite values. `is_second` says that some errors have a finding already.
    fn remainder(&mut self, sample: &Sample, copies: Option<Cause>, is_second: bool) {
        let affine = Affine::new(sample);
        let best = affine.best();
        let fitting = best.clone().filter(|cause| cause.fit.explains(&self.model));
        let dtype = self
            .narrowed
            .filter(|(side, _)| *side == 0)
            .map_or(sample.input.pair.dtypes()[0].part(), |(_, dtype)| dtype);
        let truncated = truncated::find(sample, dtype);
        let fitting = fitting
            .filter(|cause| truncated.is_none() || cause.fit.before > 2.0 * self.model.rounding);
        // A faint error is nearly gone after any fit, so a curve that is clearly better outranks one.
        let is_curved = |cause: &Cause| {
            let share = 1.0 - cause.fit.share_left().powi(2);
            share < 0.95 && Curve::of(sample).cause(sample, share).is_some()
        };
        let whole = copies.or(fitting.filter(|cause| !is_curved(cause)));
        let whole = match whole {
            Some(cause) if !cause.piecemeal && cause.fit.left <= self.model.rounding => Some(cause),
            _ => carry::find(sample).or(whole),
        };

        let is_settled = is_second
            || whole
                .as_ref()
                .is_some_and(|cause| !cause.piecemeal && cause.fit.left <= self.model.rounding);
        let located = (!is_settled).then(|| region::find(sample)).flatten();
        // Among the noise of a narrow type, an element or two may stray a little.
        let is_stray = |(found, _): &(Located, Fit)| {
            self.narrowed.is_some()
                && found.place.len(sample.input) <= 16
                && found.inside.largest_error() <= 4.0 * self.model.limit
        };
        let located = located.filter(|located| !is_stray(located));
        let is_plain = |(found, _): &(Located, Fit)| !found.place.is_vague(sample.input);
        let has_plain_place = located.as_ref().is_some_and(is_plain);
        let has_many_rows = |(found, _): &(Located, Fit)| found.place.spans_rows(sample.input);
        let may_cancel =
            !is_settled && (!has_plain_place || !located.as_ref().is_some_and(has_many_rows));
        if let Some(cause) = may_cancel.then(|| rows::cancellation(sample, self.report)).flatten() {
            self.tell(cause, "");
            return located
                .into_iter()
                .for_each(|(found, rest)| self.tell(region::cause(&found, rest), "elsewhere"));
        }
        let may_be_masks = !is_second && !has_plain_place && !is_settled;
        if let Some(cause) = may_be_masks.then(|| masked::anywhere(sample)).flatten() {
            return self.tell(cause, "elsewhere");
        }
        let whole = if has_plain_place { whole } else { self.or_low_rank(sample, whole) };
        let found_before = self.findings.len();
        let is_large = |(found, _): &(Located, Fit)| {
            found.place.share(sample.input) > 0.25 && !found.place.is_periodic()
        };
        let may_have_trend =
            !is_settled && whole.is_none() && located.as_ref().is_none_or(is_large);
        match (located, whole) {
            (Some((found, rest)), whole) => self.tell_place(&found, rest, whole),
            (None, Some(cause)) => self.tell(cause, "without that"),
            (None, None) => {}
        }
        let is_explained = self.findings.len() > found_before;
        let narrowed = self.narrowed.map(|(side, dtype)| rounding::by_values(sample, side, dtype));
        // With another fault on top, what this leaves says nothing.
        let narrowed =
            narrowed.filter(|cause| is_explained || cause.fit.before <= 8.0 * self.model.rounding);
        let lead = if is_explained { "" } else { "allowing for that" };
        let has_own_cause = is_explained || truncated.is_some() || narrowed.is_some();
        truncated.into_iter().chain(narrowed).for_each(|cause| self.tell(cause, lead));
        let trend = may_have_trend.then(|| trend::find(sample)).flatten();
        match has_own_cause {
            true => trend.into_iter().for_each(|cause| self.tell(cause, "")),
            false => self.without_a_model(sample, &affine, best, trend, is_second),
        }
    }

    /// What the errors are like, if no cause predicts them.
    fn without_a_model(
        &mut self,
        sample: &Sample,
        affine: &Affine,
        best: Option<Cause>,
        trend: Option<Cause>,
        is_second: bool,
    ) {
        // A bias can be far below the rounding of each element, and still be certain.
        let has_bias = self.report.criteria.iter().any(|own| own.figures.get("bias").is_some());
        let (curve, affine_share) = (
            Curve::of(sample),
            best.as_ref().map_or(0.0, |own| 1.0 - own.fit.share_left().powi(2)),
        );
        let smooth = curve.cause(sample, affine_share);
        if let Some(cause) =
            best.filter(|own| has_bias && smooth.is_none() && own.fit.left <= self.model.rounding)
        {
            return self.tell(cause, "without that");
        }
        if let Some(cause) = zeros::find(sample) {
            return self.tell(cause, "elsewhere");
        }
        let texture = (!self.is_quantised)
            .then(|| Texture::of(sample, affine, affine_share, curve.smooth_share()));
        let may_be_noise =
            !is_second && !has_bias && !self.rules_out_noise() && self.is_all_noise(sample);
        let noise = texture.as_ref().filter(|_| may_be_noise).and_then(|own| own.noise(sample));
        let cause = noise.or(smooth).or(trend).or_else(|| texture?.low_precision(sample));
        cause.into_iter().for_each(|cause| self.tell(cause, ""));
    }

    /// Whether a criterion that knows how much rounding to expect has found more than that throughout.
    fn rules_out_noise(&self) -> bool {
        self.report.criteria.iter().filter(|own| !own.passed).any(|own| {
            let number = |key| own.figures.get(key).and_then(Field::as_f64);
            let is_widespread = number("failed_rows").map(|failed| 16.0 * failed) > number("rows");
            // Beside the values, a wrong change may be no larger than rounding.
            own.traits.judges_change
                || own.traits.allows_for_build_up
                || own.traits.allows_for_rounding && is_widespread && !self.is_recorded
        })
    }

    /// Whether the whole tensor bears out a sample that shows only noise.
    fn is_all_noise(&self, sample: &Sample) -> bool {
        let is_near = |element: &crate::WorstElement| {
            let size = element.expected.magnitude();
            !sample.input.is_mask(element.actual.real())
                && !sample.input.is_mask(element.expected.real())
                || element.error.real() <= self.model.limit * size
        };
        // Noise does not fail one row while a typical row is far inside the same limit.
        let times = if self.model.dtype.bits() == 8 { 5.0 } else { 10.0 };
        let singles_out_rows = |criterion: &CriterionReport| {
            let number = |fields: &Fields, key| fields.get(key).and_then(Field::as_f64);
            number(&criterion.figures, "failed_rows") > Some(0.0)
                && number(&criterion.params, "rtol") > Some(times * sample.as_is().before)
        };
        // Rounding takes no value to zero that the type could hold, unless a sum cancels.
        let is_lost = |element: &crate::WorstElement| {
            element.actual.magnitude() == 0.0 && element.error.real() > 2.0 * self.model.slack
        };
        let worst = &self.report.worst;
        let cannot_cancel = || sample.live().all(|point| point.e >= 0.0);
        let are_zeros =
            worst.first().is_some_and(is_lost) && worst.iter().all(is_lost) && cannot_cancel();
        !are_zeros
            && worst.iter().all(is_near)
            && !self.report.criteria.iter().any(singles_out_rows)
    }

    /// A low rank, if it accounts for clearly more than `cause` does.
    fn or_low_rank(&self, sample: &Sample, cause: Option<Cause>) -> Option<Cause> {
        let worst = sample.live().max_by(|x, y| x.error.abs().total_cmp(&y.error.abs()));
        let most = match &cause {
            Some(cause)
                if cause.code == "permuted"
                    || cause.fit.left <= (self.model.faint / 2.0).max(1e-9 * cause.fit.before) =>
            {
                0
            }
            Some(cause) if cause.fit.left <= self.model.rounding => 1,
            _ => usize::MAX,
        };
        let low_rank = worst
            .filter(|_| most > 0)
            .and_then(|worst| low_rank::find(sample.input, worst.index, most));
        match (low_rank, cause) {
            (Some(low_rank), Some(cause))
                if 1.25 * low_rank.fit.share_left() > cause.fit.share_left() =>
            {
                Some(cause)
            }
            (low_rank, cause) => low_rank.or(cause),
        }
    }

    /// A place, with what is wrong inside it. A cause that suits the whole sample may outrank it.
    fn tell_place(&mut self, found: &Located, rest: Fit, whole: Option<Cause>) {
        let inside = &found.inside;
        let fitting = || Affine::new(inside).best().filter(|cause| cause.fit.explains(&self.model));
        // One row that holds its neighbour's values is no sign of an order.
        let is_telling = |cause: &Cause| {
            let axis = cause.evidence.get("axis").and_then(Field::as_f64);
            cause.piecemeal || axis.is_none_or(|axis| inside.dims.get(axis as usize) > Some(&1))
        };
        let within = values::misplaced(inside).filter(is_telling).or_else(fitting);
        let is_vague = found.place.is_vague(inside.input);
        let varies =
            within.as_ref().is_some_and(|cause| cause.piecemeal && cause.code != "permuted");
        let place = region::cause(found, rest);
        match whole {
            Some(whole)
                if is_vague
                    || varies
                        && !found.place.is_periodic()
                        && found.place.share(inside.input) > 0.25 =>
            {
                self.tell(whole, "without that");
                if found.place.share(inside.input) < 0.5 {
                    self.tell(place, "elsewhere");
                }
            }
            _ => {
                self.tell(place, "elsewhere");
                if let Some(mut cause) = within {
                    cause.text = format!("in {}, {}", found.words(), cause.text);
                    self.tell(cause, "without that");
                }
            }
        }
    }
}
