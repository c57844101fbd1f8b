//! The `baseline` criterion.

use tensorcmp::{
    AsTensor, Comparison, CriterionReport, DType, ErrorCode, NamedTensors, Tier, Verdict,
};

use crate::support::{Tensor, assert_same, normals, under};

const ROW: usize = 96;
const LEN: usize = 200 * ROW;

/// The criterion's report, once both passes on every tier have agreed with the scalar one.
#[track_caller]
fn judged(criterion: &str, [actual, expected, baseline]: [&Tensor; 3]) -> CriterionReport {
    let on = |tier| under(criterion).tier(tier);
    let mut reference = on(Tier::Scalar).compare_with_baseline(actual, expected, baseline).unwrap();
    for tier in Tier::available() {
        let report = on(tier).compare_with_baseline(actual, expected, baseline).unwrap();
        assert_same(&report, &reference, &format!("{criterion} on {tier}"));
        let verdict = on(tier).allclose_with_baseline(actual, expected, baseline);
        assert_eq!(verdict, Ok(report.passed()));
    }
    assert_eq!(reference.tensors[0].mismatches, None);
    reference.tensors.remove(0).criteria.remove(0)
}

fn figure(report: &CriterionReport, key: &str) -> f64 {
    report.figures.get(key).unwrap().as_f64().unwrap()
}

fn matrix(dtype: DType, values: &[f64]) -> Tensor {
    Tensor::from_values(dtype, values.iter().copied()).reshaped(&[values.len() / ROW, ROW])
}

/// Each value off by about `noise` of itself.
fn run(values: &[f64], noise: f64, seed: u64) -> Vec<f64> {
    values
        .iter()
        .zip(normals(values.len(), seed.wrapping_mul(0x9e37_79b9_7f4a_7c15)))
        .map(|(x, n)| x * (1.0 + noise * n))
        .collect()
}

#[test]
fn the_whole_error_may_be_factor_times_the_baselines() {
    for (dtype, size) in
        [(DType::F32, 1.0), (DType::F32, 1e30), (DType::F32, 1e-30), (DType::F64, 1e200)]
    {
        let exact: Vec<_> = normals(LEN, 1).iter().map(|x| x * size).collect();
        let [e, b] = [&exact, &run(&exact, 1e-3, 2)].map(|values| matrix(dtype, values));
        let a = |noise| matrix(dtype, &run(&exact, noise, 3));
        let pass = judged("baseline", [&a(1.8e-3), &e, &b]);
        assert!(
            pass.passed && (figure(&pass, "detectable_rel_l2") / 2e-3 - 1.0).abs() < 0.05,
            "{pass:?}"
        );
        let fail = judged("baseline", [&a(2.2e-3), &e, &b]);
        assert!(!fail.passed && (figure(&fail, "ratio") / 2.2 - 1.0).abs() < 0.05);
        assert!(judged(&fail.tightest[0], [&a(2.2e-3), &e, &b]).passed);
        assert!(judged("baseline:factor=1", [&b, &e, &b]).passed);
    }
}

#[test]
fn a_row_fails_beside_one_that_holds_nearly_all_the_energy() {
    let mut exact = normals(LEN, 1);
    exact[..ROW].iter_mut().for_each(|x| *x *= 1000.0);
    let [e, b] = [&exact, &run(&exact, 1e-2, 2)].map(|values| matrix(DType::F32, values));
    let mut actual = run(&exact, 1e-2, 3);
    assert!(judged("baseline", [&matrix(DType::F32, &actual), &e, &b]).passed);
    actual[7 * ROW..8 * ROW].fill(0.0);
    let report = judged("baseline", [&matrix(DType::F32, &actual), &e, &b]);
    assert!(!report.passed && figure(&report, "ratio") < 2.0);
    assert_eq!(figure(&report, "failed_rows"), 1.0);
    assert_eq!(report.figures.get("worst_failed_row").unwrap().to_string(), "[7, 0]");
}

#[test]
fn a_row_that_the_baseline_gets_right_by_luck_raises_no_alarm() {
    let exact = normals(LEN, 1);
    let mut lucky = run(&exact, 1e-2, 2);
    lucky[..ROW].copy_from_slice(&exact[..ROW]);
    let [a, e, b] = [&run(&exact, 1e-2, 3), &exact, &lucky].map(|x| matrix(DType::F32, x));
    assert!(judged("baseline", [&a, &e, &b]).passed);
}

#[test]
fn one_channel_that_makes_most_of_the_error_raises_no_alarm() {
    let mut exact = normals(LEN, 1);
    exact.iter_mut().step_by(ROW).for_each(|x| *x = 300.0);
    let [a, e, b] = [&run(&exact, 1e-2, 3), &exact, &run(&exact, 1e-2, 2)];
    assert!(judged("baseline", [a, e, b].map(|x| matrix(DType::F32, x)).each_ref()).passed);
}

#[test]
fn an_exact_baseline_admits_rounding_noise_and_no_more() {
    let exact = normals(LEN, 1);
    let e = matrix(DType::F64, &exact);
    for (dtype, fault) in
        [(DType::F32, 2e-6), (DType::F16, 2e-3), (DType::Bf16, 0.01), (DType::F8E4M3Fn, 0.1)]
    {
        assert!(judged("baseline", [&matrix(dtype, &exact), &e, &e]).passed, "{dtype}");
        assert!(!judged("baseline:floor=0", [&matrix(dtype, &exact), &e, &e]).passed);
        let scaled: Vec<_> = exact.iter().map(|x| x * (1.0 + fault)).collect();
        assert!(!judged("baseline", [&matrix(dtype, &scaled), &e, &e]).passed, "{dtype}");
    }
    let empty = matrix(DType::F32, &[]);
    assert!(judged("baseline", [&empty; 3]).passed);
    let [zeros, ones] = [0.0, 1.0].map(|x| matrix(DType::I32, &[x; ROW]));
    assert!(judged("baseline", [&zeros; 3]).passed);
    assert!(!judged("baseline", [&ones, &zeros, &zeros]).passed);
}

#[test]
fn masks_and_non_finite_values_hide_nothing() {
    let exact = normals(LEN, 1);
    let with = |values: Vec<f64>, special: f64, dtype| {
        let masked = values.iter().enumerate().map(|(k, &x)| if k % 2 == 0 { special } else { x });
        matrix(dtype, &masked.collect::<Vec<_>>())
    };
    for special in [-1e9, f64::NEG_INFINITY, f64::NAN] {
        let (e, b) = (
            with(exact.clone(), special, DType::F64),
            with(run(&exact, 0.01, 2), special, DType::Bf16),
        );
        let a = |noise| with(run(&exact, noise, 3), special, DType::Bf16);
        assert_eq!(judged("baseline", [&a(0.01), &e, &b]).passed, !special.is_nan());
        assert!(judged("baseline:equal_nan=true", [&a(0.01), &e, &b]).passed);
        assert!(!judged("baseline:equal_nan=true", [&a(0.05), &e, &b]).passed);
    }
    // A baseline that has blown up excuses nothing.
    let (e, broken) = (matrix(DType::F32, &exact), with(exact.clone(), f64::INFINITY, DType::F32));
    assert!(!judged("baseline", [&broken, &e, &broken]).passed);
    assert!(!judged("baseline", [&matrix(DType::F32, &run(&exact, 0.01, 3)), &e, &broken]).passed);
}

#[test]
fn misuse_of_a_baseline_is_an_error() {
    let code = |result: tensorcmp::Result<bool>| result.unwrap_err().code();
    assert_eq!(code(under("baseline").allclose(1.0, 1.0)), ErrorCode::Usage);
    assert_eq!(code(under("exact").allclose_with_baseline(1.0, 1.0, 1.0)), ErrorCode::Usage);
    let default = Comparison::new();
    assert_eq!(code(default.allclose_with_baseline([1], [1], [1, 1])), ErrorCode::ShapeMismatch);

    let named = |names: &[&str]| {
        let mut named = NamedTensors::new("input");
        names.iter().for_each(|&name| named.insert(name, 1.0.as_tensor().unwrap()).unwrap());
        named
    };
    let (actual, lacking) = (named(&["x", "y"]), named(&["x", "y"]).with_baseline(named(&["y"])));
    let report = default.compare_named(&actual, &lacking).unwrap();
    assert_eq!([0, 1].map(|k| report.tensors[k].verdict), [Verdict::Error, Verdict::Pass]);
    assert_eq!(code(default.allclose_named(&lacking, &actual)), ErrorCode::Usage);
    assert_eq!(code(under("baseline").allclose_named(&actual, &actual)), ErrorCode::Usage);
}
