//! Whether the errors have a side.

use super::sample::{Point, Sample};

/// A direction that the errors take far more often than chance would have it.
#[derive(Clone, Copy)]
pub(super) struct Lean {
    pub share: f64,
    pub words: &'static str,
}

impl Lean {
    pub(super) fn of(sample: &Sample) -> Option<Self> {
        let differing = || sample.live().filter(|point| point.a != point.e);
        let count = differing().count() as f64;
        let lean = |is_first: fn(&&Point) -> bool, words: [&'static str; 2]| {
            let share = differing().filter(is_first).count() as f64 / count;
            Self { share: share.max(1.0 - share), words: words[usize::from(share < 0.5)] }
        };
        let sign = lean(|point| point.a > point.e, ["above", "below"]);
        let size = lean(
            |point| point.a.abs() > point.e.abs(),
            ["further from zero than", "nearer to zero than"],
        );
        let lean = if size.share > sign.share { size } else { sign };
        (lean.share > 0.65 && lean.share - 0.5 > 2.0 / count.sqrt()).then_some(lean)
    }
}
