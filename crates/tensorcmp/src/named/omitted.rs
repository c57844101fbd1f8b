//! Passes that a report only counts, since its text would not name them and they are very many.

use crate::{TensorReport, Verdict, case::Reported, report::specs};

/// The reports that are kept, and the counts of the others.
#[derive(Default)]
pub(super) struct Reports {
    pub kept: Vec<Reported>,
    /// The place of each among all the pairs.
    pub places: Vec<usize>,
    pub identical: u64,
    pub close: u64,
}

impl From<Vec<Reported>> for Reports {
    fn from(kept: Vec<Reported>) -> Self {
        Self { places: (0..kept.len()).collect(), kept, ..Self::default() }
    }
}

impl Reports {
    /// Adds those of the pairs from `start` on. The text names the furthest pass, and says whether
    /// all have one rule, so that pass stays, and one with another rule.
    pub(super) fn add_notable(&mut self, start: usize, batch: Vec<Reported>) {
        let plain = || batch.iter().map(|own| &own.report).enumerate().filter(|x| is_plain(x.1));
        let furthest = plain().max_by(|(_, x), (_, y)| x.badness().total_cmp(&y.badness()));
        let other = furthest.and_then(|(_, furthest)| {
            let rule = specs(furthest);
            plain().find(|(_, own)| specs(own) != rule)
        });
        let notable = [furthest, other].map(|found| found.map(|(place, _)| place));
        for (place, own) in batch.into_iter().enumerate() {
            if !is_plain(&own.report) || notable.contains(&Some(place)) {
                self.kept.push(own);
                self.places.push(start + place);
            } else if own.report.is_identical() {
                self.identical += 1;
            } else {
                self.close += 1;
            }
        }
    }
}

fn is_plain(tensor: &TensorReport) -> bool {
    tensor.verdict == Verdict::Pass
        && tensor.findings.is_empty()
        && tensor.warnings.is_empty()
        && tensor.detectable().is_none()
        && tensor.compared == Some(tensor.elements)
}
