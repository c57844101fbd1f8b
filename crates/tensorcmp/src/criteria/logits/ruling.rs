//! The bounds on the rows' divergences, and the words for a failure.

use serde::{Deserialize, Serialize};

use super::tally::{Judge, Tally};
use crate::{
    CriterionReport, Fields, Warning,
    criteria::{TwoDigitStep, parts::*},
    report::{Brief, Count},
    scan::{Block, Fold, Pair},
    tensor::unravel,
};

/// The RMS error of all logits may be this many roundings. A cast has a third of that.
const MEAN_ROUNDINGS: f64 = 0.5;

/// The mean of few rows is a lucky draw. This many are worth as much again as the limit.
const LUCKY_ROWS: f64 = 16.0;

/// Twice the baseline's error in the logits gives this many times its divergence.
const TIMES_BASELINE: f64 = 4.0;

/// A baseline that diverges more than this on average proves nothing.
const FARTHEST_BASELINE: f64 = 0.25;

/// A baseline's own figures.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Trusted {
    mean: f64,
    largest: f64,
    widest_gap: f64,
}

impl Trusted {
    pub(super) fn of(tally: &Tally) -> Self {
        Self { mean: tally.mean(), largest: tally.worst.value, widest_gap: tally.widest_gap }
    }

    fn is_near(&self) -> bool {
        self.mean <= FARTHEST_BASELINE
    }
}

pub(super) struct LogitsRule {
    judge: Judge,
    /// `max_kl`, `max_row_kl` and `min_top1`.
    given: [Option<f64>; 3],
    trusted: Option<Trusted>,
}

/// One thing that must hold.
struct Test {
    share: f64,
    /// The row to show if it does not.
    row: Option<usize>,
    words: String,
}

fn brief(x: f64) -> Brief {
    Brief(x.into(), 3)
}

/// The coordinates of a row, without the last axis.
fn place(pair: &Pair, row: usize) -> Vec<usize> {
    unravel(pair.shape().split_last().map_or(&[], |(_, leading)| leading), row)
}

impl LogitsRule {
    pub(super) fn new(mut judge: Judge, given: [Option<f64>; 3], trusted: Option<Trusted>) -> Self {
        if let Some(Trusted { mean, largest, widest_gap }) = trusted.filter(Trusted::is_near) {
            let row = TIMES_BASELINE * (2.0 * largest).max(LUCKY_ROWS * mean);
            judge.allowed = [row, (2.0 * widest_gap).max((2.0 * row).sqrt())];
        }
        Self { judge, given, trusted }
    }

    fn tests(&self, tally: &Tally, pair: &Pair) -> Vec<Test> {
        let (mean, worst) = (tally.mean(), tally.worst);
        let at = |row| format!("{:?}", place(pair, row));
        let of_rows =
            |count| format!("{} of {}", Count(count), Count(tally.rows).of("row", "rows"));
        if worst.value == f64::INFINITY {
            let words = format!(
                "row {} has a NaN or +Inf, or rules out a class that expected allows",
                at(worst.row)
            );
            return vec![Test { share: f64::INFINITY, row: Some(worst.row), words }];
        }
        let above = |name: &str, figure: f64, limit: f64| Test {
            share: share(figure, limit),
            row: Some(worst.row),
            words: format!("{name} is {}, above {}", brief(figure), brief(limit)),
        };
        let [max_kl, max_row_kl, min_top1] = self.given;
        if self.given != [None; 3] {
            let agreement = |least: f64| Test {
                share: match share(1.0 - tally.top1(), 1.0 - least) {
                    // As a quotient, 29 of 100 is just 0.29.
                    used if tally.agreeing as f64 / tally.rows as f64 >= least => used.min(1.0),
                    used => used,
                },
                row: tally.first_differing,
                words: format!("top1 is {}, below {least}", Brief(tally.top1().into(), 6)),
            };
            let largest =
                |limit| above(&format!("the KL of row {}", at(worst.row)), worst.value, limit);
            let tests = [
                max_kl.map(|x| above("mean_kl", mean, x)),
                max_row_kl.map(largest),
                min_top1.map(agreement),
            ];
            return tests.into_iter().flatten().collect();
        }
        let (rows, [diverging, flipped]) = (tally.rows as f64, tally.shares);
        let luck = 1.0 + LUCKY_ROWS / rows;
        let rounded = share(tally.in_roundings / rows, MEAN_ROUNDINGS * MEAN_ROUNDINGS * luck);
        let trusted = self.trusted.filter(Trusted::is_near).map_or(0.0, |own| own.mean);
        let limit = share(mean, rounded).max(TIMES_BASELINE * luck * trusted);
        vec![
            Test {
                share: diverging.value,
                row: Some(diverging.row),
                words: format!(
                    "the KL is too large in {}, by {} times in row {}",
                    of_rows(tally.failed[0]),
                    brief(diverging.value),
                    at(diverging.row)
                ),
            },
            above("mean_kl", mean, limit),
            Test {
                share: flipped.value,
                row: Some(flipped.row),
                words: format!(
                    "the top class differs with no tie in {}, most clearly in row {}",
                    of_rows(tally.failed[1]),
                    at(flipped.row)
                ),
            },
        ]
    }
}

impl TensorRule for LogitsRule {
    type Tally = Tally;

    fn add(&self, tally: &mut Tally, block: &mut Block, _: Depth) {
        self.judge.add_block(tally, block);
    }

    fn merge(&self, tally: &mut Tally, other: Tally) {
        self.judge.merge(tally, other);
    }

    fn holds(&self, tally: &Tally, evidence: &Evidence) -> bool {
        tally.rows == 0 || self.tests(tally, evidence.pair).iter().all(|test| test.share <= 1.0)
    }

    fn warning(&self, tally: &Tally) -> Option<Warning> {
        let rounding = share(tally.roundings, tally.rows as f64);
        let (code, message) = match self.given {
            _ if self.judge.row_len == 1 && tally.rows > 0 => (
                "constant_would_pass",
                "each row has one class, so any logits would pass; classes go along the last axis"
                    .into(),
            ),
            [None, None, None] if rounding > 0.5 => (
                "wide_tolerance",
                format!("rounding alone moves logits this large by {}", Brief(rounding.into(), 2)),
            ),
            _ => return None,
        };
        Some(Warning { code, message })
    }

    fn conclude(
        &self,
        tally: &Tally,
        evidence: &Evidence,
        own: &mut CriterionReport,
    ) -> Conclusion {
        let (pair, row_len) = (evidence.pair, self.judge.row_len);
        let first_differing = tally.first_differing.map(|row| place(pair, row));
        let (mean, high, largest) = (tally.mean(), tally.percentile_99(), tally.worst.value);
        own.figures = Fields::default()
            .with("mean_kl", mean)
            .with("p99_kl", high)
            .with("max_kl", largest)
            .with("top1", tally.top1())
            .with("first_differing", first_differing.clone())
            .with("worst_row", (largest > 0.0).then(|| place(pair, tally.worst.row)))
            .with("rows", tally.rows);
        if tally.rows == 0 {
            return Conclusion::default();
        }
        let [mean_kl, p99_kl, max_kl] = [mean, high, largest].map(brief);
        let first = first_differing.map(|place| format!(", first differing at {place:?}"));
        own.notices.push(format!("mean_kl {mean_kl}, p99_kl {p99_kl}, max_kl {max_kl}"));
        own.notices.push(format!(
            "top1 {}{}",
            Brief(tally.top1().into(), 4),
            first.unwrap_or_default()
        ));
        if let Some(trusted) = self.trusted {
            own.figures.set("baseline_mean_kl", trusted.mean);
            let doubt =
                if trusted.is_near() { "" } else { ", which is too far to excuse anything" };
            own.notices.push(format!("the baseline's mean_kl is {}{doubt}", brief(trusted.mean)));
        }
        let tests = self.tests(tally, pair);
        let failed = tests.iter().filter(|test| test.share > 1.0);
        own.notes.extend(failed.clone().map(|test| test.words.clone()));
        own.headline = own.notes.first().cloned();
        if let Some(row) = failed.filter_map(|test| test.row).next() {
            own.focus = likeliest(pair, row * row_len..(row + 1) * row_len);
        }
        Conclusion {
            margin: tests.iter().map(|test| test.share).fold(0.0, f64::max),
            relaxed: self.relaxed(tally),
        }
    }
}

impl LogitsRule {
    fn relaxed(&self, tally: &Tally) -> Option<Fields> {
        let above = |figure: f64| TwoDigitStep::round_up(figure * 1.001);
        let [max_kl, max_row_kl, min_top1] = self.given;
        let is_default = self.given == [None; 3];
        let mut changes = Fields::default();
        let bounds =
            [("max_kl", max_kl, tally.mean()), ("max_row_kl", max_row_kl, tally.worst.value)];
        for (key, given, figure) in bounds {
            if is_default || figure.is_infinite() || given.is_some_and(|limit| figure > limit) {
                changes.set(key, above(figure)?);
            }
        }
        if min_top1.is_some_and(|least| tally.top1() < least) {
            changes.set("min_top1", (tally.top1() * 1000.0).floor() / 1000.0);
        }
        Some(changes)
    }
}

/// The classes of a row that either side favours, after any that are NaN. Errors elsewhere hardly count.
fn likeliest(pair: &Pair, row: std::ops::Range<usize>) -> Vec<usize> {
    const EACH: usize = 3;
    let mut best: [Vec<(f64, usize)>; 2] = Default::default();
    for entry in pair.entries(row).filter(|entry| entry.is_selected) {
        for (best, value) in best.iter_mut().zip([entry.actual, entry.expected]) {
            let value = if value.is_nan() { f64::INFINITY } else { value.real() };
            best.insert(best.partition_point(|&(own, _)| own >= value), (value, entry.index));
            best.truncate(EACH);
        }
    }
    let mut indices = Vec::from_iter(best.into_iter().flatten().map(|(_, index)| index));
    indices.sort_unstable();
    indices.dedup();
    indices
}
