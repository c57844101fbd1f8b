//! Casts with other rules for their special cases.

use serde_json::json;
use tensorcmp::DType;

use super::{assert_explained, assert_first, findings_for};
use crate::support::{Tensor, normals, report};

#[test]
fn a_cast_that_wraps() {
    let wide = Vec::from_iter(normals(5000, 1).iter().map(|x| (60.0 * x) as i32));
    let wrapped = Vec::from_iter(wide.iter().map(|&x| x as i8));
    let saturated = Vec::from_iter(wide.iter().map(|&x| x.clamp(-128, 127) as i8));
    let side = |side: &str| json!({"side": side, "dtype": "i8", "remaining_rel_l2": 0.0});
    assert_first(
        &report(&wrapped, &saturated, "auto").findings,
        "wrapped",
        "saturates",
        side("actual"),
    );
    assert_first(
        &report(&wrapped, &wide, "auto").findings,
        "wrapped",
        "beyond its range",
        side("actual"),
    );
    assert_first(&report(&saturated, &wrapped, "auto").findings, "wrapped", "", side("expected"));
    assert_first(&report(&saturated, &wide, "auto").findings, "clamped", "127", json!({}));
}

#[test]
fn a_clamp() {
    assert_explained(
        &findings_for(|e, i, j| e(i, j).clamp(-2.0, 2.0)),
        "clamped",
        "stops at",
        json!({"limit": 2.0}),
    );
}

#[test]
fn other_rules_for_ties() {
    let halves = Vec::from_iter(normals(5000, 2).iter().map(|x| (160.0 * x).round() / 8.0));
    let cast =
        |round: fn(f64) -> f64| Tensor::from_values(DType::I8, halves.iter().map(|&x| round(x)));
    let even = cast(f64::round_ties_even);
    for (other, rule) in [(cast(f64::round), "away from zero"), (cast(|x| (x + 0.5).floor()), "up")]
    {
        assert_first(
            &report(&other, &even, "auto").findings,
            "ties",
            "",
            json!({"side": "actual", "rule": rule}),
        );
        assert_first(
            &report(&even, &other, "auto").findings,
            "ties",
            "",
            json!({"side": "expected"}),
        );
    }
    assert_ne!(report(cast(f64::floor), &even, "auto").findings[0].code, "ties");
}

#[test]
fn flushed_subnormals() {
    let expected = Vec::from_iter(normals(5000, 3).iter().map(|x| (2.0 * x - 9.0).exp()));
    let flushed = expected.iter().map(|&x| if x < 1.0 / 16_384.0 { 0.0 } else { x });
    let findings = report(Tensor::from_values(DType::F16, flushed), &expected, "auto").findings;
    assert_first(&findings, "flushed", "subnormals", json!({"side": "actual", "dtype": "f16"}));
}

#[test]
fn signs_of_zeros_and_of_infinities() {
    let zeros = report([1.0, 0.0, 2.0], [1.0, -0.0, 2.0], "exact:bits=true").findings;
    assert_first(&zeros, "signed_zero", "actual has +0 where expected has -0", json!({}));
    let infinities = report([f64::INFINITY, 1.0], [f64::NEG_INFINITY, 1.0], "auto").findings;
    assert_first(&infinities, "non_finite", "with the other sign", json!({}));
}
