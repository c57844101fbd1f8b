//! The verdicts recorded from the upstream code, on every tier that this CPU runs.

use tensorcmp::{Comparison, Detail, Tier};

use crate::{
    cases::Case,
    support::{under, vector_tiers},
};

/// More than a block, and no whole number of vectors.
const PAST_A_BLOCK: usize = 4096 + 64 + 21;
/// More than a tile, so that threads share it.
const PAST_A_TILE: usize = (1 << 18) + 4096 + 77;

impl Case {
    /// Tiling keeps the element verdicts.
    fn check_tiled(&self, comparison: &Comparison, len: usize) {
        let Some(close) = self.close.as_ref().filter(|close| !close.is_empty()) else { return };
        let (id, actual, expected) =
            (&self.record["id"], self.actual.tiled(len), self.expected.tiled(len));
        let close: Vec<bool> = close.iter().copied().cycle().take(len).collect();
        assert!(comparison.isclose(&actual, &expected).unwrap() == close, "{id} tiled to {len}");
        if self.record["criterion"] != "migraphx" {
            let rejected = close.iter().filter(|close| !**close).count() as u64;
            let report = comparison.compare(&actual, &expected).unwrap();
            assert_eq!(report.tensors[0].mismatches, Some(rejected), "{id} tiled to {len}");
            assert_eq!(
                comparison.allclose(&actual, &expected),
                Ok(rejected == 0),
                "{id} tiled to {len}"
            );
        }
    }

    /// Whole copies leave a ratio of norms, and an RMS, as they were.
    fn check_repeated(&self, comparison: &Comparison, len: usize) {
        let name = if self.record["criterion"] == "migraphx" { "rms_error" } else { "rel_l2" };
        let Some(recorded) = self.record["figures"][name].as_f64() else { return };
        // Near the top of f64, more copies overflow upstream's own sums.
        if self.actual.values().iter().chain(&self.expected.values()).any(|x| x.abs() > 1e150) {
            return;
        }
        let len = len.next_multiple_of(self.actual.len());
        let report = comparison.compare(self.actual.tiled(len), self.expected.tiled(len)).unwrap();
        let ours = report.tensors[0].criteria[0].figures.get(name).unwrap().as_f64().unwrap();
        let tolerance = if name == "rms_error" { 1e-12 } else { 1e-6 };
        assert!(
            (ours - recorded).abs() <= tolerance * recorded,
            "{}: {ours} tiled to {len}",
            self.record["id"]
        );
    }
}

fn check_file(name: &str) {
    for case in Case::all(name) {
        for tier in Tier::available() {
            let comparison = under(&case.criterion).tier(tier);
            let _ = case.check(&comparison, [&case.actual, &case.expected], &tier.to_string());
        }
        // Tiles are cut the same way on every tier.
        for (tier, len) in
            vector_tiers().map(|tier| (tier, PAST_A_BLOCK)).chain([(Tier::best(), PAST_A_TILE)])
        {
            let comparison = under(&case.criterion).detail(Detail::Metrics).tier(tier).threads(2);
            case.check_tiled(&comparison, len);
            case.check_repeated(&comparison, len);
        }
    }
}

macro_rules! files {
    ($($name:ident),*) => {$(
        #[test]
        fn $name() {
            check_file(stringify!($name));
        }
    )*};
}

files!(cutlass, migraphx, numpy, onednn, paddle, torch, xla);
