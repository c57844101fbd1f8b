//! Factors and terms in words, and as evidence.

use super::model::{Affine, Grouping, Model};
use crate::{
    Value,
    diagnosis::{
        cause::{Cause, figure},
        place::axis_noun,
        sample::Fit,
        values::constants::recognise,
    },
    report::Count,
};

impl Affine<'_> {
    /// `doubt` is the standard error of the factor.
    pub(super) fn one_factor(&self, factor: f64, doubt: f64, fit: Fit) -> Cause {
        let input = self.sample.input;
        // The kernel may have rounded its constant.
        let rounded = if input.model.is_wide() { 1e-6 } else { input.model.epsilon / 8.0 };
        let tolerance = (4.0 * doubt / factor.abs()).max(rounded).min(0.02);
        let shown = near_one(factor);
        let text = match recognise(factor, tolerance, &input.shape) {
            _ if (factor + 1.0).abs() <= tolerance => {
                "actual is expected with its sign flipped".into()
            }
            Some(name) if name.parse::<f64>().is_ok() => format!("actual is {name} times expected"),
            Some(name) => format!("actual is {shown} times expected, which is {name}"),
            None => format!("actual is {shown} times expected"),
        };
        Cause::new("scaled", text, fit).with("factor", figure(factor, 9))
    }

    pub(super) fn factors(&self, model: &Model, factors: &[f64], fit: Fit) -> Cause {
        let [low, high] = bounds(factors);
        let each = self.each(&model.grouping);
        let is_sign = |factor: &f64| (factor.abs() - 1.0).abs() <= 0.02;
        let flipped = factors.iter().filter(|&&factor| factor < 0.0).count();
        let text = match () {
            () if self.is_parts(&model.grouping)
                && factors.iter().all(is_sign)
                && factors[0] > 0.0
                && flipped == 1 =>
            {
                "actual is the complex conjugate of expected".into()
            }
            () if flipped > 0 && factors.iter().all(is_sign) => format!(
                "the sign is flipped or not for {each} as a whole: in {} of the {} looked at",
                Count(flipped as u64),
                Count(factors.len() as u64)
            ),
            () => format!(
                "actual is expected times a factor for {each}, from {} to {}",
                near_one(low),
                near_one(high)
            ),
        };
        self.piecemeal(model, Cause::new("scaled", text, fit), [low, high])
    }

    pub(super) fn terms(&self, model: &Model, terms: &[f64], fit: Fit) -> Cause {
        let [low, high] = bounds(terms);
        let last = self.sample.input.rank() - 1;
        let hint = match &model.grouping {
            Grouping::Axes(axes) if axes.end == last && (axes.start == 0 || axes.len() > 1) => {
                ", as from a wrong mean, maximum or sum of the row"
            }
            Grouping::Axes(axes) if axes.len() == 1 => ", as from a missing or doubled bias",
            _ => "",
        };
        let text = format!(
            "actual is expected plus a term for {}, from {} to {}{hint}",
            self.each(&model.grouping),
            figure(low, 3),
            figure(high, 3)
        );
        self.piecemeal(model, Cause::new("offset", text, fit), [low, high])
    }

    fn piecemeal(&self, model: &Model, cause: Cause, [low, high]: [f64; 2]) -> Cause {
        let cause = match &model.grouping {
            Grouping::Axes(axes) => cause.with("axes", axes.clone().collect::<Vec<_>>()),
            Grouping::Blocks(size) => cause.with("block", *size),
        };
        Cause { piecemeal: true, ..cause.with("min", figure(low, 9)).with("max", figure(high, 9)) }
    }

    fn is_parts(&self, grouping: &Grouping) -> bool {
        let input = self.sample.input;
        input.parts == 2 && *grouping == Grouping::Axes(input.rank() - 1..input.rank())
    }

    fn each(&self, grouping: &Grouping) -> String {
        let input = self.sample.input;
        match grouping {
            Grouping::Blocks(size) => format!("each block of {size} in a row"),
            Grouping::Axes(axes) if axes.len() == 1 => {
                let (noun, suffix) = axis_noun(input, axes.start);
                format!("each {noun}{suffix}")
            }
            Grouping::Axes(axes) if axes.start == 0 && axes.end + 1 == input.rank() => {
                "each line along the last axis".into()
            }
            Grouping::Axes(axes) => {
                format!("each index of axes {} to {}", axes.start, axes.end - 1)
            }
        }
    }
}

pub(super) fn one_term(term: f64, fit: Fit) -> Cause {
    let word = if term < 0.0 { "minus" } else { "plus" };
    let text = format!("actual is expected {word} {}", figure(term.abs(), 3));
    Cause::new("offset", text, fit).with("term", figure(term, 6))
}

fn bounds(values: &[f64]) -> [f64; 2] {
    values
        .iter()
        .fold([f64::INFINITY, f64::NEG_INFINITY], |[low, high], &x| [low.min(x), high.max(x)])
}

/// A factor, with enough digits to tell it from 1.
pub(crate) fn near_one(factor: f64) -> Value {
    let zeros = -(factor - 1.0).abs().log10().clamp(-13.0, -1.0);
    figure(factor, zeros as usize + 3)
}
