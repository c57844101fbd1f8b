//! What XLA, oneDNN and MIGraphX report beside the verdict.

use std::sync::{Arc, Mutex};

use half::f16;
use serde_json::{Value as Json, json};
use tensorcmp::{AsTensor, Comparison, DType, Tier, Verdict, criteria::Onednn};

use crate::support::{self, Tensor, report, under};

fn figures(actual: impl AsTensor, expected: impl AsTensor, criterion: &str) -> Json {
    serde_json::to_value(&report(actual, expected, criterion).criteria[0].figures).unwrap()
}

fn text(actual: impl AsTensor, expected: impl AsTensor, criterion: &str) -> String {
    under(criterion).compare(actual, expected).unwrap().to_string()
}

#[test]
fn xla_lists_its_first_ten_mismatches_unless_told_not_to() {
    let expected = Tensor::from_values(DType::F16, vec![1.0; 600_000]).reshaped(&[600, 1000]);
    let wrong = (0..600_000).map(|k| if k % 50_000 == 7 { f64::INFINITY } else { 1.0 });
    let actual = Tensor::from_values(DType::F16, wrong).reshaped(&[600, 1000]);
    let listed = figures(&actual, &expected, "xla")["first_mismatches"].take();
    assert_eq!(listed.as_array().unwrap().len(), 10);
    assert_eq!(
        listed[9],
        json!({"flat_index": 450_007, "index": [450, 7], "actual": "inf", "expected": 1.0})
    );
    assert!(text(&actual, &expected, "xla").contains("450007"));
    assert_eq!(figures(&actual, &expected, "xla:verbose=false"), json!({}));
}

#[test]
fn onednn_lists_its_first_errors_under_its_label() {
    let (actual, expected) = ([1.0, 2.5].map(f16::from_f32), [1.0_f32, 2.0001]);
    let listed = figures(actual, expected, "onednn")["first_mismatches"].take();
    let raw = f64::from(expected[1]);
    assert_eq!(
        listed,
        json!([{"flat_index": 1, "index": [1], "raw": raw, "exp": 2.0, "got": 2.5, "diff": 0.5, "rel": 0.25}])
    );
    assert!(
        text(actual, expected, "onednn:label=DST")
            .contains("[DST] over all elements, max_diff is 0.5")
    );
}

#[test]
fn a_mistrusted_tensor_passes_with_a_warning() {
    let mostly_zero = [0_f32, 0.0, 0.0, 0.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0];
    let report = report(mostly_zero, mostly_zero, "onednn");
    assert_eq!((report.verdict, report.criteria[0].state), (Verdict::Pass, Some("mistrusted")));
    assert_eq!(
        report.warnings[0].message,
        "4 of 10 values in actual are zero: 40%, over the limit of 30%"
    );
    assert_eq!(
        under("onednn").strict(true).compare(mostly_zero, mostly_zero).unwrap().verdict,
        Verdict::Fail
    );
    assert_eq!(
        under("onednn:zero_trust_percent=40").strict(true).allclose(mostly_zero, mostly_zero),
        Ok(true)
    );
}

#[test]
fn the_callers_check_sees_what_the_threshold_leaves() {
    let (mut actual, mut expected) = (vec![f16::ONE; 5000], vec![1_f32; 5000]);
    (actual[10], actual[4500], expected[4500]) = (f16::from_f32(1.01), f16::from_f32(3.0), 4.0001);
    // An allowance would accept this one, but the check comes first.
    (actual[20], expected[20]) = (f16::from_f32(0.0005), 0.001);
    for tier in Tier::available() {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let verdict = |accepted: usize| {
            let seen = Arc::clone(&seen);
            let criterion =
                Onednn::new().threshold(0.125).has_eltwise_post_op(true).check(move |element| {
                    seen.lock().unwrap().push(*element);
                    element.index == accepted
                });
            Comparison::new()
                .criterion(criterion)
                .unwrap()
                .tier(tier)
                .compare(&actual, &expected)
                .unwrap()
                .passed()
        };
        assert!(verdict(4500) && !verdict(20));
        let seen = seen.lock().unwrap();
        assert_eq!(
            seen.iter().map(|element| element.index).collect::<Vec<_>>(),
            [20, 4500, 20, 4500]
        );
        let e = seen[1];
        assert_eq!(
            (e.dtype, [e.raw, e.exp, e.got, e.diff, e.rel, e.threshold]),
            (DType::F16, [4.0001, 4.0, 3.0, 1.0, 0.25, 0.125])
        );
    }
}

#[test]
fn migraphx_prints_small_tensors_and_notices() {
    let (actual, expected) = ([0_f32; 3], [0.0, f32::INFINITY, 2.0]);
    let failure = text(actual, expected, "migraphx");
    for line in [
        "rms_error is nan",
        "first mismatch at 1: 0 against inf",
        "actual is all zeros",
        "expected is not finite at 1: inf",
        "expected: 0, inf, 2",
    ] {
        assert!(failure.contains(line), "{line} in {failure}");
    }
    let small = figures(actual, expected, "migraphx");
    assert_eq!([&small["actual_all_zero"], &small["expected_all_zero"]], [true, false]);
    assert_eq!(
        [&small["expected"], &small["expected_first_non_finite"]],
        [&json!([0.0, "inf", 2.0]), &json!(1)]
    );
    assert_eq!(figures([0_f32; 32], [1_f32; 32], "migraphx").get("actual"), None);

    let pass = text([f32::from_bits(1)], [0_f32], "migraphx:rms_tol=1");
    assert!(
        pass.starts_with("PASS")
            && pass.contains("actual is all zeros")
            && pass.contains("expected is all zeros")
    );
}

#[test]
fn migraphx_forgets_differences_before_the_last_nan() {
    let (mut actual, expected) = (vec![0_f32; 600_000], vec![0_f32; 600_000]);
    (actual[5], actual[300_000], actual[300_001], actual[500_000]) = (9.0, f32::NAN, 2.0, 3.0);
    let found = figures(&actual, &expected, "migraphx");
    assert_eq!(
        [&found["max_diff"], &found["first_mismatch"], &found["actual_first_non_finite"]],
        [&json!(3.0), &json!(5), &json!(300_000)]
    );
    actual[599_999] = f32::NAN;
    assert_eq!(figures(&actual, &expected, "migraphx")["max_diff"], "nan");
}

#[test]
fn migraphx_is_right_where_upstream_overflows() {
    assert!(!support::passes(65_536_i32, 0_i32, "migraphx"));
    assert_eq!(figures(i64::MIN, i64::MAX, "migraphx")["rms_error"], 2.0);
    assert_eq!(figures(i16::MIN, i16::MAX, "migraphx")["rms_error"], 65535.0 / 32768.0);
}
