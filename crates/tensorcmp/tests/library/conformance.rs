//! The verdicts recorded from the upstream code, on every tier that this CPU runs.

use serde_json::Value as Json;
use tensorcmp::{Comparison, DType, Tier};

use crate::support::{Tensor, hex_codes, json, recorded, under, vector_tiers};

/// More than a block, and no whole number of vectors.
const PAST_A_BLOCK: usize = 4096 + 64 + 21;
/// More than a tile, so that threads share it.
const PAST_A_TILE: usize = (1 << 18) + 4096 + 77;

struct Case {
    record: Json,
    criterion: String,
    actual: Tensor,
    expected: Tensor,
    close: Option<Vec<bool>>,
}

impl Case {
    fn new(record: Json) -> Self {
        let setting = |(key, value): (&String, &Json)| match value {
            Json::Array(z) => format!("{key}={}{:+e}j", z[0], z[1].as_f64().unwrap()),
            _ => format!("{key}={value}"),
        };
        let settings: Vec<_> = record["params"].as_object().unwrap().iter().map(setting).collect();
        let dtype =
            |key| record.get(key).map(|name| name.as_str().unwrap().parse::<DType>().unwrap());
        let actual = dtype("dtype").unwrap();
        Self {
            criterion: format!("{}:{}", record["criterion"].as_str().unwrap(), settings.join(",")),
            actual: Tensor::from_codes(actual, hex_codes(&record["actual"])),
            expected: Tensor::from_codes(
                dtype("expected_dtype").unwrap_or(actual),
                hex_codes(&record["expected"]),
            ),
            close: record["close"]
                .as_str()
                .map(|flags| flags.chars().map(|flag| flag == '1').collect()),
            record,
        }
    }

    fn check(&self, tier: Tier) {
        let (id, comparison) =
            (format!("{} on {tier}", self.record["id"]), under(&self.criterion).tier(tier));
        let report = comparison.compare(&self.actual, &self.expected).unwrap();
        let entry = &json(&report)["tensors"][0]["criteria"][0];

        // The vectors mark a mistrusted tensor as not passed, but upstream lets it through.
        let mistrusted = self.record["state"] == "mistrusted";
        let passed = self.record["passed"] == true || mistrusted;
        assert_eq!(report.passed(), passed, "{id}");
        assert_eq!(comparison.allclose(&self.actual, &self.expected), Ok(passed), "{id}");
        assert_eq!(entry["state"], self.record["state"], "{id}");
        assert_eq!(
            report.tensors[0].warnings.iter().any(|w| w.code == "mistrusted"),
            mistrusted,
            "{id}"
        );
        if let Some(close) = &self.close {
            assert_eq!(&comparison.isclose(&self.actual, &self.expected).unwrap(), close, "{id}");
        }
        for (name, recorded) in self.record["figures"].as_object().into_iter().flatten() {
            let ours = entry["figures"].get(name).unwrap_or_else(|| panic!("{id}: no {name}"));
            assert!(
                self.figure_matches(name, ours, recorded),
                "{id}: {name} is {ours}, not {recorded}"
            );
        }
    }

    fn figure_matches(&self, name: &str, ours: &Json, recorded: &Json) -> bool {
        let (Some(x), Some(y)) = (ours.as_f64(), recorded.as_f64()) else {
            return ours == recorded;
        };
        match name {
            "rms_error" => (x - y).abs() <= 1e-12 * y,
            "rel_l1" | "rel_l2" | "rel_linf" | "max_rel" | "l2_expected" | "l2_diff" => {
                (x - y).abs() <= 1e-6 * y
            }
            "max_diff" | "max_rel_diff" if self.record["criterion"] == "onednn" => {
                x == f64::from(y as f32)
            }
            _ => x == y,
        }
    }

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
    for case in recorded(name).into_iter().map(Case::new) {
        Tier::available().for_each(|tier| case.check(tier));
        // Tiles are cut the same way on every tier.
        for (tier, len) in
            vector_tiers().map(|tier| (tier, PAST_A_BLOCK)).chain([(Tier::best(), PAST_A_TILE)])
        {
            let comparison = under(&case.criterion).tier(tier).threads(2);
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
