//! `scaled` and `offset`: actual is `factor · expected + term`, for all or for each channel.

mod model;
mod words;

pub(crate) use model::Affine;
use model::{Form, Grouping, Model};
pub(super) use words::near_one;
use words::one_term;

use super::super::{
    cause::Cause,
    sample::{Fit, Point, Sample},
};

/// A model with more numbers must leave this many times less error.
const CLEARLY_BETTER: f64 = 1.25;

/// Weighted sums over one group, of expected `e` and the error `d`.
#[derive(Clone, Copy, Default)]
struct Sums {
    count: f64,
    one: f64,
    e: f64,
    ee: f64,
    d: f64,
    de: f64,
    dd: f64,
}

impl Sums {
    /// The least-squares `[gain, term]` in `d = gain · e + term`.
    fn solve(&self, form: Form) -> [f64; 2] {
        let ratio = |x: f64, y: f64| if y > 0.0 { x / y } else { 0.0 };
        let determinant = self.ee * self.one - self.e * self.e;
        match form {
            Form::Factor => [ratio(self.de, self.ee), 0.0],
            Form::Both if determinant > 1e-12 * self.ee * self.one => [
                (self.de * self.one - self.d * self.e) / determinant,
                (self.d * self.ee - self.de * self.e) / determinant,
            ],
            _ => [0.0, ratio(self.d, self.one)],
        }
    }

    /// The sum of squares that a form leaves.
    fn left(&self, form: Form) -> f64 {
        let [gain, term] = self.solve(form);
        // Below this the subtraction has no digits left, and models must tie.
        (self.dd - gain * self.de - term * self.d).max(1e-13 * self.dd)
    }

    /// The same for one value in expected's place.
    fn left_by_constant(&self) -> f64 {
        let (a, aa) = (self.d + self.e, self.dd + 2.0 * self.de + self.ee);
        if self.one > 0.0 { aa - a * a / self.one } else { 0.0 }
    }
}

impl<'a> Affine<'a> {
    pub(crate) fn new(sample: &'a Sample<'a>) -> Self {
        let unit = if sample.input.scale > 0.0 { sample.input.scale } else { 1.0 };
        let rectified = sample.is_rectified();
        let row = |p: &Point| match p.live && !(rectified && (p.a == 0.0 || p.e == 0.0)) {
            true => [unit / p.weight(), p.e / p.weight(), p.error],
            false => [0.0; 3],
        };
        Self { sample, unit, rectified, rows: sample.points.iter().map(row).collect() }
    }

    fn groupings(&self) -> Vec<Grouping> {
        let (input, dims) = (self.sample.input, &self.sample.dims);
        let mut groupings = vec![Grouping::Axes(0..0)];
        if dims.len() == input.rank() {
            let moving: Vec<_> = (0..dims.len()).filter(|&axis| dims[axis] > 1).collect();
            for width in 1..moving.len().min(5) {
                let runs = moving.windows(width).rev();
                groupings.extend(runs.map(|axes| Grouping::Axes(axes[0]..axes[width - 1] + 1)));
            }
        }
        let row_len = input.shape[input.rank() - 1];
        let sizes =
            [128, 64, 32, 16].into_iter().filter(|size| row_len % size == 0 && row_len > *size);
        groupings.extend(sizes.map(Grouping::Blocks));
        groupings
    }

    /// Each point's group. They are numbered from 0.
    fn groups(&self, grouping: &Grouping) -> Vec<u32> {
        let Sample { dims, points, .. } = self.sample;
        match grouping {
            Grouping::Axes(axes) => {
                let count: usize = dims[axes.clone()].iter().product();
                let run =
                    if axes.is_empty() { points.len() } else { dims[axes.end..].iter().product() };
                let mut numbers = Vec::with_capacity(points.len());
                (0..count as u32).for_each(|n| numbers.resize(numbers.len() + run, n));
                numbers.repeat(points.len() / numbers.len())
            }
            Grouping::Blocks(size) => {
                let block = |k: usize| points[k].index >> size.ilog2();
                let mut number = 0;
                let numbered = |k: usize| {
                    number += u32::from(k > 0 && block(k) != block(k - 1));
                    number
                };
                (0..points.len()).map(numbered).collect()
            }
        }
    }

    fn sums(&self, groups: &[u32]) -> Vec<Sums> {
        let mut all = vec![Sums::default(); groups.last().map_or(0, |&last| last as usize + 1)];
        let mut rows = self.rows.iter();
        for run in groups.chunk_by(|x, y| x == y) {
            // A copy can stay in registers.
            let mut s = all[run[0] as usize];
            for &[one, e, d] in rows.by_ref().take(run.len()).filter(|row| row[0] > 0.0) {
                (s.count, s.one, s.e, s.ee) =
                    (s.count + 1.0, s.one + one * one, s.e + e * one, s.ee + e * e);
                (s.d, s.de, s.dd) = (s.d + d * one, s.de + d * e, s.dd + d * d);
            }
            all[run[0] as usize] = s;
        }
        all
    }

    /// The simplest model that is about as good as any.
    fn choose(&self) -> Option<Model> {
        let mut models = Vec::new();
        for grouping in self.groupings() {
            let sums = self.sums(&self.groups(&grouping));
            let total = |term: &dyn Fn(&Sums) -> f64| sums.iter().map(term).sum::<f64>();
            let (count, used) =
                (total(&|s| s.count), sums.iter().filter(|s| s.count > 0.0).count());
            let forms = [(Form::Factor, used), (Form::Term, used), (Form::Both, 2 * used)];
            let kinds = if matches!(grouping, Grouping::Blocks(_)) { 1 } else { forms.len() };
            for (form, parameters) in forms.into_iter().take(kinds) {
                let left = (total(&|s| s.left(form)) / (count - parameters as f64)).sqrt();
                // Two values to a number will do only where many numbers rule out chance.
                let each = if parameters >= 64 { 2.0 } else { 2.5 };
                if count >= each * parameters as f64 && left.is_finite() {
                    models.push(Model { grouping: grouping.clone(), form, parameters, left });
                }
            }
        }
        let best = models.iter().map(|model| model.left).reduce(f64::min)?;
        // What is too faint to be a fault must not buy a model more numbers.
        let faint = self.sample.model().faint.min(self.sample.as_is().before / 30.0);
        models.retain(|model| model.left <= faint.max(CLEARLY_BETTER * best));
        models
            .into_iter()
            .min_by(|x, y| x.parameters.cmp(&y.parameters).then(x.left.total_cmp(&y.left)))
    }

    /// The best account of this kind, be it good or bad.
    pub(crate) fn best(&self) -> Option<Cause> {
        // Zeros are no multiple of anything.
        self.sample.live().find(|point| point.a != 0.0)?;
        Some(self.cause(&self.choose()?))
    }

    /// The one factor that suits the whole sample best, and its fit.
    pub(super) fn overall_factor(&self) -> (f64, Fit) {
        let groups = self.groups(&Grouping::Axes(0..0));
        let [gain, _] = self.sums(&groups)[0].solve(Form::Factor);
        (1.0 + gain, self.fit(&groups, &[[1.0 + gain, 0.0]]).spending(1))
    }

    /// `numbers` has each group's factor and term.
    fn fit(&self, groups: &[u32], numbers: &[[f64; 2]]) -> Fit {
        let predict = |k: usize, p: &Point| {
            let [factor, term] = numbers[groups[k] as usize];
            let value = factor * p.e + term;
            // A channel that is zero throughout has nothing to fit.
            (p.live && !(self.rectified && [factor, term] == [1.0, 0.0])).then_some(
                match self.rectified {
                    true if p.e == 0.0 => p.a.min(value.max(0.0)),
                    true => value.max(0.0),
                    false => value,
                },
            )
        };
        // A factor of zero leaves no values to measure errors against.
        self.sample.fit_scaled(predict, |k| match numbers[groups[k] as usize] {
            [factor, 0.0] => factor,
            [factor, _] => factor.abs().max(1.0),
        })
    }

    /// Whether a factor and a term fit about as well as each other, and both leave only rounding.
    fn is_either(&self, sums: &Sums) -> bool {
        let [x, y] = [Form::Factor, Form::Term].map(|form| (sums.left(form) / sums.count).sqrt());
        let hardly_varies = sums.e * sums.e > 0.8 * sums.ee * sums.one;
        hardly_varies && x.max(y) <= self.sample.model().rounding.min(CLEARLY_BETTER * x.min(y))
    }

    fn cause(&self, model: &Model) -> Cause {
        let groups = self.groups(&model.grouping);
        let sums = self.sums(&groups);
        let solve = |s: &Sums| match s.solve(model.form) {
            [gain, term] => [1.0 + gain, term * self.unit],
        };
        let numbers: Vec<_> = sums.iter().map(solve).collect();
        let mut fit = self.fit(&groups, &numbers).spending(model.parameters);
        let total = |term: &dyn Fn(&Sums) -> f64| sums.iter().map(term).sum::<f64>();
        // A fit that only matches the two means, and follows little of the variation, rests on nothing.
        let is_rough = model.form == Form::Both || fit.left > self.sample.model().rounding;
        if is_rough && total(&Sums::left_by_constant) < 4.0 * total(&|s| s.left(model.form)) {
            fit.freedom = 0.0;
        }
        let column = |k: usize| -> Vec<f64> {
            numbers.iter().zip(&sums).filter(|(_, s)| s.count > 0.0).map(|(n, _)| n[k]).collect()
        };
        let (factors, terms) = (column(0), column(1));
        let [scaled, offset] = match factors.len() {
            1 => {
                let spread = sums.iter().map(|s| s.ee).sum::<f64>().sqrt();
                [self.one_factor(factors[0], model.left / spread, fit), one_term(terms[0], fit)]
            }
            _ => [self.factors(model, &factors, fit), self.terms(model, &terms, fit)],
        };
        match model.form {
            Form::Factor | Form::Term if sums.len() == 1 && self.is_either(&sums[0]) => {
                let (factor, term) = (sums[0].solve(Form::Factor)[0], sums[0].solve(Form::Term)[1]);
                let (first, other) = match model.form {
                    Form::Factor => (scaled, one_term(term * self.unit, fit)),
                    _ => (offset, self.one_factor(1.0 + factor, 0.0, fit)),
                };
                let text =
                    format!("{}, or else {}, as expected hardly varies", first.text, other.text);
                Cause { text, ..first }
            }
            Form::Factor => scaled,
            Form::Term => offset,
            Form::Both => {
                let alone = |form| {
                    let explained = |s: &Sums| match s.solve(form) {
                        [gain, term] => gain * s.de + term * s.d,
                    };
                    sums.iter().map(explained).sum::<f64>()
                };
                let [mut first, mut second] = match alone(Form::Factor) >= alone(Form::Term) {
                    true => [scaled, offset],
                    false => [offset, scaled],
                };
                first.text += &format!(" (and it is {} too)", second.code);
                second.text += &format!(" (and it is {} too)", first.code);
                Cause { companion: Some(Box::new(second)), ..first }
            }
        }
    }
}
