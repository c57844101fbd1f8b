//! The passes over every pair of two inputs.

use super::{
    Member, NamedTensors, Quantised,
    pairing::{Pairing, pair_up},
};
use crate::{
    Comparison, Error, Report, Result, TensorReport, TensorView, Verdict,
    judge::Judge,
    scan::{Hardware, Pair},
};

impl Comparison {
    /// The report on tensors paired by name. A name that only one side has is a failure.
    ///
    /// A tensor that cannot be compared gets [`Verdict::Error`], and the rest are still compared.
    pub fn compare_named(&self, actual: &NamedTensors, expected: &NamedTensors) -> Result<Report> {
        self.run(|hardware| Run { comparison: self, actual, expected, hardware }.report())
    }

    /// Whether tensors paired by name all agree. An error outranks a difference, as in a report.
    pub fn allclose_named(&self, actual: &NamedTensors, expected: &NamedTensors) -> Result<bool> {
        self.run(|hardware| Run { comparison: self, actual, expected, hardware }.verdict())
    }
}

struct Run<'a> {
    comparison: &'a Comparison,
    actual: &'a NamedTensors<'a>,
    expected: &'a NamedTensors<'a>,
    hardware: Hardware<'a>,
}

impl<'a> Run<'a> {
    fn report(&self) -> Result<Report> {
        let pairings = pair_up(self.actual, self.expected)?;
        let mut report = Report::new(pairings.iter().map(|p| self.report_on(p)).collect());
        report.error = pairings.iter().zip(&report.tensors).find_map(|(pairing, tensor)| {
            tensor.error.clone().map(|error| self.locate(error, pairing))
        });
        Ok(report)
    }

    fn report_on(&self, pairing: &Pairing<'a>) -> TensorReport {
        let (actual, expected) = (view(pairing.actual), view(pairing.expected));
        let blank = || TensorReport::new(pairing.name, actual, expected);
        let unpaired =
            |verdict, message| TensorReport { verdict, message: Some(message), ..blank() };
        let report = self.pair(pairing).and_then(|pair| match pair {
            Some(pair) => self.judge(pairing).report(pairing.name, &pair),
            None if actual.is_none() => {
                Ok(unpaired(Verdict::Missing, format!("missing from {}", self.actual.source)))
            }
            None => Ok(unpaired(
                Verdict::Unexpected,
                format!("unexpected: not in {}", self.expected.source),
            )),
        });
        report.unwrap_or_else(|error| TensorReport { error: Some(error), ..blank() })
    }

    fn verdict(&self) -> Result<bool> {
        let (mut pairs, mut all_paired) = (Vec::new(), true);
        let pairings = pair_up(self.actual, self.expected)?;
        for pairing in &pairings {
            match self.pair(pairing)?.filter(|pair| pair.actual.shape() == pair.expected.shape()) {
                Some(pair) => {
                    self.judge(pairing).check(&pair).map_err(|e| self.locate(e, pairing))?;
                    pairs.push((pairing, pair));
                }
                None => all_paired = false,
            }
        }
        pairs.iter().try_fold(all_paired, |agree, (pairing, pair)| {
            Ok(agree && self.judge(pairing).verdict(pair)?)
        })
    }

    /// `None` if a side is absent.
    fn pair(&self, pairing: &Pairing<'a>) -> Result<Option<Pair<'a>>> {
        let read = |side: Option<&'a Member>| {
            side.map(|member| member.tensor.as_ref().map_err(Error::clone)).transpose()
        };
        let sides = read(pairing.actual)?.zip(read(pairing.expected)?);
        Ok(sides.map(|(actual, expected)| Pair { actual, expected, hardware: self.hardware }))
    }

    fn judge(&self, pairing: &Pairing) -> Judge<'a> {
        let sides = [pairing.actual, pairing.expected].into_iter().flatten();
        let coarser = sides
            .filter_map(|member| member.quantised.as_deref())
            .max_by(|x, y| looseness(x).total_cmp(&looseness(y)));
        self.comparison.judge(coarser)
    }

    /// A reader's error already says where it arose.
    fn locate(&self, error: Error, pairing: &Pairing<'a>) -> Error {
        if self.pair(pairing).is_err() {
            return error;
        }
        let (actual, expected) = (&self.actual.source, &self.expected.source);
        error.at(format_args!("{actual} against {expected}: tensor {:?}", pairing.name))
    }
}

fn view<'a>(side: Option<&'a Member>) -> Option<&'a TensorView<'a>> {
    side?.tensor.as_ref().ok()
}

/// Ranks bounds of one kind by their first number.
fn looseness(quantised: &Quantised) -> f64 {
    let params = quantised.bound.params();
    let first = params.iter().find_map(|(key, value)| Some((key, value.as_f64()?)));
    first.map_or(0.0, |(key, limit)| if key.starts_with("min_") { -limit } else { limit })
}
