//! `topk`: indices, judged by the scores that they select.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use super::{
    parameters::{check_tolerance, parameters},
    parts::*,
};
use crate::{
    CriterionReport, DType, Fields, Finding, Result, Role, TensorView, Value,
    report::{Count, Shown, Traits},
    scan::{Entry, Pair},
    tensor::unravel,
};

parameters! {
    /// each row's indices are distinct, and select the same scores as expected's do
    "topk" =>
    /// Actual and expected are indices into the last axis of the scores, which it needs. They have
    /// one index for each row of scores, as from an argmax, or a row of them.
    pub struct Topk {
        /// The scores must also come in the same order, as from a sort.
        ordered: bool = false,
        /// Scores that differ by this share of expected's count as equal.
        rtol: f64 = 0.0,
        /// Likewise for an absolute difference.
        atol: f64 = 0.0,
        ; outcome: Option<Outcome>
    }
}

/// Rows are read about this many indices at a time.
const BATCH_LEN: usize = 1 << 16;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Outcome {
    rows: u64,
    /// Those that pass with other indices than expected's, or in another order.
    tied: u64,
    failed: u64,
    first: Option<Fault>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Fault {
    row: Vec<usize>,
    /// The element that shows it.
    index: usize,
    finding: Finding,
}

impl Bind for Topk {
    const TAKES: &[Role] = &[Role::Scores];
    const NEEDS: &[Role] = &[Role::Scores];
    const MEASURES: bool = true;

    fn validate(&self) -> Result<()> {
        check_tolerance("rtol", self.rtol).and(check_tolerance("atol", self.atol))
    }

    fn check_types(&self, dtypes: [DType; 2]) -> Result<()> {
        match dtypes.into_iter().find(|&dtype| !dtype.is_integer() || dtype == DType::Bool) {
            Some(dtype) => Err(unsupported(format!("indices are integers, not {dtype}"))),
            None => Ok(()),
        }
    }

    /// Indices point anywhere in the scores, which no scan in blocks could follow. So they are
    /// judged here, and only the scores that two rows do not share are ever read.
    fn bind(&mut self, pair: &Pair) -> Parts {
        let outcome = self.outcome.take().unwrap_or_else(|| self.judge(pair));
        self.outcome = Some(outcome.clone());
        let traits = Traits {
            gives_own_warnings: true,
            has_own_measure: true,
            compares_indices: true,
            ..Traits::default()
        };
        Parts { tensor: erased(outcome), scope: Scope::Tensor, traits, ..Parts::default() }
    }
}

/// An index of one side, and the element that holds it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Pick {
    class: usize,
    element: usize,
}

/// What is wrong with a row: the element that shows it, a finding's code, and the words.
type Wrong = (usize, &'static str, String);

impl Topk {
    fn judge(&self, pair: &Pair) -> Outcome {
        let mut outcome = Outcome::default();
        let scores = pair.extra(Role::Scores).expect("the criterion needs that operand");
        let (&classes, leading) = scores.shape().split_last().expect("its shape was checked");
        let row_len = pair.shape().get(leading.len()).map_or(1, |&len| len.max(1));
        let batch_len = BATCH_LEN.next_multiple_of(row_len);
        for start in (0..pair.len()).step_by(batch_len) {
            if pair.noting_failure(pair.hardware.go_on().and(pair.check_reads())).is_none() {
                break;
            }
            let entries = Vec::from_iter(pair.entries(start..pair.len().min(start + batch_len)));
            let (mut open, mut wanted) = (Vec::new(), Vec::new());
            for row in entries.chunks(row_len).filter(|row| row.iter().any(|x| x.is_selected)) {
                let number = row[0].index / row_len;
                outcome.rows += 1;
                match self.unshared(row, classes) {
                    Ok(None) => {}
                    Ok(Some(sides)) => {
                        wanted.extend(sides.iter().flatten().map(|x| number * classes + x.class));
                        open.push((number, Ok(sides)));
                    }
                    Err(wrong) => open.push((number, Err(wrong))),
                }
            }
            let mut values = scores.gather(&wanted).into_iter();
            for (number, sides) in open {
                let scored = |side: Vec<Pick>| Vec::from_iter(side.into_iter().zip(&mut values));
                match sides.and_then(|sides| self.match_up(sides.map(scored), scores)) {
                    Ok(()) => outcome.tied += 1,
                    Err(wrong) => outcome.fail(unravel(leading, number), wrong),
                }
            }
        }
        outcome
    }

    /// The indices of each side that the other lacks, or has in another place if that counts.
    /// `None` if the rows are the same.
    fn unshared(
        &self,
        row: &[Entry],
        classes: usize,
    ) -> std::result::Result<Option<[Vec<Pick>; 2]>, Wrong> {
        let picks = |name: &str, of: fn(&Entry) -> Value| {
            let pick = |entry: &Entry| match of(entry) {
                Value::Int(class) if (0..classes as i128).contains(&class) => {
                    Ok(Pick { class: class as usize, element: entry.index })
                }
                class => {
                    let words = format!("{name} has index {class}, but there are {classes} scores");
                    Err((entry.index, "out_of_range", words))
                }
            };
            let selected = row.iter().filter(|entry| entry.is_selected);
            let picks = selected.map(pick).collect::<std::result::Result<Vec<_>, _>>()?;
            let mut sorted = picks.clone();
            sorted.sort_unstable();
            match sorted.windows(2).find(|two| two[0].class == two[1].class) {
                Some(two) => {
                    let words = format!("{name} has index {} twice", two[1].class);
                    Err((two[1].element, "repeated_index", words))
                }
                None => Ok((picks, sorted)),
            }
        };
        let actual = picks("actual", |entry| entry.actual)?;
        if row.iter().all(|entry| entry.actual == entry.expected) {
            return Ok(None);
        }
        let sides = [actual, picks("expected", |entry| entry.expected)?];
        Ok(Some([0, 1].map(|side| {
            let ((own, _), (other, sorted)) = (&sides[side], &sides[1 - side]);
            let is_shared = |k: usize| match self.ordered {
                true => own[k].class == other[k].class,
                false => sorted.binary_search_by_key(&own[k].class, |x| x.class).is_ok(),
            };
            (0..own.len()).filter(|&k| !is_shared(k)).map(|k| own[k]).collect()
        })))
    }

    fn match_up(
        &self,
        sides: [Vec<(Pick, Value)>; 2],
        scores: &TensorView,
    ) -> std::result::Result<(), Wrong> {
        let first_unequal = |[actual, expected]: &[Vec<(Pick, Value)>; 2]| {
            let mut pairs = actual.iter().copied().zip(expected.iter().copied());
            pairs.find(|&((_, a), (_, e))| !self.are_equal(a, e))
        };
        let mut sorted = sides.clone();
        sorted.iter_mut().for_each(|side| side.sort_by(|x, y| order(y.1, x.1)));
        let (code, found) = match first_unequal(&sorted) {
            None if self.ordered => ("wrong_order", first_unequal(&sides)),
            found => ("wrong_choice", found),
        };
        found.map_or(Ok(()), |((own, a), (other, e))| {
            let [a, e] = [a, e].map(|score| Shown(score, scores.dtype()));
            let words = format!(
                "actual has index {} with score {a}, in place of index {} with score {e}",
                own.class, other.class
            );
            Err((own.element, code, words))
        })
    }

    fn are_equal(&self, a: Value, e: Value) -> bool {
        order(a, e).is_eq()
            || e.is_finite() && a.minus(e).abs() <= self.atol + self.rtol * e.magnitude()
    }
}

/// NaN is the largest, as sorts have it.
fn order(x: Value, y: Value) -> Ordering {
    match (x, y) {
        (Value::Int(x), Value::Int(y)) => x.cmp(&y),
        _ => x.real().partial_cmp(&y.real()).unwrap_or(x.is_nan().cmp(&y.is_nan())),
    }
}

impl Outcome {
    fn fail(&mut self, row: Vec<usize>, (index, code, words): Wrong) {
        self.failed += 1;
        self.first.get_or_insert_with(|| {
            let message = if row.is_empty() { words } else { format!("in row {row:?}, {words}") };
            let evidence = Fields::default().with("row", row.clone());
            Fault { row, index, finding: Finding { code, message, evidence } }
        });
    }
}

impl TensorRule for Outcome {
    type Tally = ();

    fn holds(&self, (): &(), _: &Evidence) -> bool {
        self.failed == 0
    }

    fn conclude(&self, (): &(), _: &Evidence, report: &mut CriterionReport) -> Conclusion {
        report.figures = Fields::default()
            .with("rows", self.rows)
            .with("tied_rows", self.tied)
            .with("failed_rows", self.failed)
            .with("first_failed_row", self.first.as_ref().map(|fault| fault.row.clone()));
        let Some(Fault { index, finding, .. }) = self.first.clone() else {
            return Conclusion::default();
        };
        let count = format!("{} of {}", Count(self.failed), Count(self.rows).of("row", "rows"));
        report.notes.push(count.clone());
        report.headline = Some(count);
        (report.focus, report.findings) = (vec![index], vec![finding]);
        Conclusion { margin: f64::INFINITY, relaxed: None }
    }
}
