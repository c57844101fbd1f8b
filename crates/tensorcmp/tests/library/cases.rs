//! What every back end is tested on: the recorded verdicts, and criteria that reach each quirk.

use serde_json::Value as Json;
use tensorcmp::{AsTensor, Comparison, DType, Report};

use crate::support::{Tensor, hex_codes, json, recorded};

/// Round tolerances make exact ties, and odd ones make roundings.
pub(crate) const CRITERIA: &[&str] = &[
    "auto",
    "auto:rtol=0.3,equal_nan=true",
    "auto:allow=0.4,precision=bf16",
    "allclose",
    "allclose:rtol=0.125",
    "allclose:atol=1,equal_nan=true",
    "allclose:rtol=0.013,atol=1e-40",
    "allclose:rtol=2,atol=1e39",
    "exact",
    "exact:equal_nan=true",
    "exact:bits=true",
    "exact:allow=0.9",
    "ulp",
    "ulp:max=3,equal_nan=true",
    "ulp:max=5000000000",
    "metric:max_rel_l2=0.37",
    "xla",
    "xla:tolerance=0",
    "xla:tolerance=-1",
    "xla:tolerance=nan",
    "xla:tolerance=1.5",
    "onednn:threshold=3",
    "onednn",
    "onednn:threshold=0.125,op_output_has_nans=true",
    "onednn:threshold=1e-40,flush_subnormals=true",
    "onednn:has_eltwise_post_op=true,has_prim_ref=true",
    "onednn:has_exp_post_op=true,allow_i32_saturation=false",
    "onednn:has_dst_scale=true,threshold=-1",
    "onednn:allow_reduced_fpmath=true",
    "onednn:has_comparison_post_op=true",
    "onednn:norm=true,threshold=0.37",
    "onednn:norm=true,flush_subnormals=true",
    "cutlass",
    "cutlass:epsilon=0.26,nonzero_floor=1",
    "cutlass:epsilon=0.001,nonzero_floor=-1",
    "cutlass:epsilon=1.01,nonzero_floor=1e30",
    "paddle",
    "paddle:rtol=0.125,atol=0,equal_nan=true",
    "paddle:rtol=-0.1,atol=1",
    "migraphx",
    "migraphx:rms_tol=0.37,allclose=true,rtol=0.125,atol=0",
    "numpy",
    "numpy:rtol=0.13,atol=0.011,equal_nan=true",
    "numpy:rtol=2,atol=200",
    "torch",
    "torch:rtol=0,atol=0,equal_nan=true",
    "torch:rtol=0.13,atol=0.011",
    "torch:rtol=3,atol=inf",
];

pub(crate) struct Case {
    pub(crate) record: Json,
    pub(crate) criterion: String,
    pub(crate) actual: Tensor,
    pub(crate) expected: Tensor,
    pub(crate) close: Option<Vec<bool>>,
}

impl Case {
    pub(crate) fn all(file: &str) -> impl Iterator<Item = Self> {
        recorded(file).into_iter().map(Self::new)
    }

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

    /// `sides` hold this case's elements, wherever they are.
    pub(crate) fn check(
        &self,
        comparison: &Comparison,
        sides: [impl AsTensor; 2],
        place: &str,
    ) -> Report {
        let (id, [actual, expected]) = (format!("{} on {place}", self.record["id"]), &sides);
        let report = comparison.compare(actual, expected).unwrap();
        let entry = &json(&report)["tensors"][0]["criteria"][0];

        // The vectors mark a mistrusted tensor as not passed, but upstream lets it through.
        let mistrusted = self.record["state"] == "mistrusted";
        let passed = self.record["passed"] == true || mistrusted;
        assert_eq!(report.passed(), passed, "{id}");
        assert_eq!(comparison.allclose(actual, expected), Ok(passed), "{id}");
        assert_eq!(entry["state"], self.record["state"], "{id}");
        assert_eq!(
            report.tensors[0].warnings.iter().any(|w| w.code == "mistrusted"),
            mistrusted,
            "{id}"
        );
        if let Some(close) = &self.close {
            assert_eq!(&comparison.isclose(actual, expected).unwrap(), close, "{id}");
        }
        for (name, recorded) in self.record["figures"].as_object().into_iter().flatten() {
            let ours = entry["figures"].get(name).unwrap_or_else(|| panic!("{id}: no {name}"));
            assert!(
                self.figure_matches(name, ours, recorded),
                "{id}: {name} is {ours}, not {recorded}"
            );
        }
        report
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
}
