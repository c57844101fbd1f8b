//! Passes that prove little, and honest ones that must not be nagged.

use tensorcmp::{AsTensor, Comparison, DType, NamedTensors, Operands, Role, Verdict};

use crate::support::{Tensor, asserts_quietly, normals, report, under};

/// The warnings of a pass, which `strict` must fail and an assertion must report.
#[track_caller]
fn warnings(actual: impl AsTensor, expected: impl AsTensor, criterion: &str) -> Vec<&'static str> {
    let report = report(&actual, &expected, criterion);
    assert_eq!(report.verdict, Verdict::Pass);
    let is_honest = report.warnings.is_empty();
    assert_eq!(under(criterion).strict(true).allclose(&actual, &expected), Ok(is_honest));
    assert!(
        is_honest || asserts_quietly(Operands::new(&actual, &expected), criterion) == Ok(false)
    );
    report.warnings.iter().map(|warning| warning.code).collect()
}

#[track_caller]
fn against_a_copy(values: Vec<f64>, criterion: &str) -> Vec<&'static str> {
    warnings(values.clone(), values, criterion)
}

#[test]
fn zeros_would_pass() {
    let small: Vec<_> = normals(400_000, 1).iter().map(|x| x.exp() / 660_000.0).collect();
    let loose = "allclose:rtol=1e-2,atol=1e-2";
    assert_eq!(warnings(vec![0_f32; 400_000], &small, loose), ["zeros_would_pass"]);
    for criterion in [loose, "xla", "metric:max_abs_error=0.01"] {
        assert_eq!(against_a_copy(small.clone(), criterion), ["zeros_would_pass"]);
    }
    let mut masked = small.clone();
    masked[5] = f64::NEG_INFINITY;
    assert_eq!(against_a_copy(masked.clone(), loose), ["zeros_would_pass"]);
    masked[333_333] = 0.5;
    assert!(against_a_copy(masked, loose).is_empty());
    // One large value, which no sample will see, is enough to need a real answer.
    let mut peaked = small;
    peaked[333_333] = 0.5;
    assert!(against_a_copy(peaked, loose).is_empty());
}

#[test]
fn a_constant_would_pass() {
    let ramp: Vec<f64> = (0..=100).map(|k| 0.5 + f64::from(k) / 200.0).collect();
    assert_eq!(warnings([0.75; 101], &ramp, "allclose:atol=0.5"), ["constant_would_pass"]);
    assert_eq!(against_a_copy(ramp.clone(), "allclose:rtol=0.34"), ["constant_would_pass"]);
    assert_eq!(against_a_copy(ramp.clone(), "metric:min_cosine=0.95"), ["constant_would_pass"]);
    assert!(against_a_copy(ramp, "allclose:atol=0.24").is_empty());
}

#[test]
fn actual_is_a_constant_within_a_few_steps_of_expected() {
    let level: Vec<_> = normals(500, 4).iter().map(|x| 7.43 + 0.03 * x).collect();
    let narrow = |values: Vec<f64>| Tensor::from_values(DType::Bf16, values);
    assert_eq!(warnings(narrow(vec![7.43; 500]), &level, "auto"), ["constant_would_pass"]);
    assert!(warnings(narrow(level.clone()), &level, "auto").is_empty());
    let sums: Vec<_> = level.iter().map(|x| 1.0 + 1e-4 * (x - 7.43)).collect();
    assert!(warnings(narrow(sums.clone()), &sums, "auto").is_empty());
}

#[test]
fn all_zero() {
    assert_eq!(against_a_copy(vec![0.0; 100], "auto"), ["all_zero"]);
    assert!(warnings([1e-9, -1e-9], [0.0; 2], "allclose:atol=1e-6").is_empty());
}

#[test]
fn non_finite() {
    let with = |special: f64| [1.0, special, 3.0].to_vec();
    assert_eq!(against_a_copy(with(f64::NAN), "auto:equal_nan=true"), ["non_finite"]);
    assert_eq!(against_a_copy(with(f64::INFINITY), "auto"), ["non_finite"]);
    assert_eq!(against_a_copy(vec![f64::NEG_INFINITY; 3], "auto"), ["non_finite"]);
    assert!(against_a_copy(with(f64::NEG_INFINITY), "auto").is_empty());
}

#[test]
fn the_same_buffer() {
    let values = normals(101, 2);
    assert_eq!(warnings(&values, &values, "auto"), ["same_buffer"]);
    let alternating = [1.0, 2.0, 1.0, 2.0, 1.0, 2.0];
    assert!(warnings(&alternating[..4], &alternating[2..], "auto").is_empty());
}

#[test]
fn actual_as_its_own_baseline() {
    let expected = normals(101, 2);
    let actual: Vec<_> = expected.iter().map(|x| 1.01 * x).collect();
    let comparison = tensorcmp::Comparison::new();
    let codes = |baseline| {
        let report = comparison.compare_with_baseline(&actual, &expected, baseline).unwrap();
        Vec::from_iter(report.tensors[0].warnings.iter().map(|warning| warning.code))
    };
    let copy = actual.clone();
    assert_eq!([codes(&actual), codes(&copy)], [vec!["same_buffer"], vec![]]);
    let operands = Operands::new(&actual, &expected).with(Role::Baseline, &actual);
    assert_eq!(asserts_quietly(operands, "baseline"), Ok(false));
}

#[test]
fn upstream_quirks() {
    assert_eq!(warnings(1.0, f64::INFINITY, "paddle:rtol=1e-5"), ["upstream_quirk"]);
    let halves = |values: [f64; 2]| Tensor::from_values(DType::F16, values);
    assert_eq!(
        warnings(halves([60_000.0, 1.0]), halves([6000.0, 1.0]), "cutlass"),
        ["upstream_quirk"]
    );
    assert_eq!(warnings([1.0005, 2.0], [1.0, 2.0], "migraphx:atol=0,rtol=0"), ["upstream_quirk"]);
    assert!(warnings([90, 50], [100, 50], "xla").is_empty());
}

#[test]
fn honest_passes_are_not_nagged() {
    let values = normals(50_000, 3);
    for criterion in
        ["auto", "allclose:rtol=1e-2,atol=1e-2", "xla", "migraphx", "metric:min_cosine=0.99"]
    {
        assert!(against_a_copy(values.clone(), criterion).is_empty(), "{criterion}");
    }
    assert_eq!(asserts_quietly(Operands::new(&values.clone(), &values), "auto"), Ok(true));
    let sparse = (0..50_000).map(|k| f64::from(k == 49_000)).collect();
    let masked = values.iter().enumerate().map(|(k, &x)| if k % 5000 == 77 { x } else { -1e9 });
    let row_sums = vec![1.0, 1.0 + f64::EPSILON, 1.0 - f64::EPSILON];
    for values in [vec![1.0; 5000], vec![3.0], row_sums, sparse, masked.collect()] {
        assert!(against_a_copy(values, "auto").is_empty());
    }
}

#[test]
fn many_zero_biases_take_one_line() {
    let zeros = [vec![0_f32; 8], vec![0_f32; 8]];
    let [actual, expected] = zeros.each_ref().map(|zeros| {
        let mut tensors = NamedTensors::new("input");
        (0..40).for_each(|k| {
            tensors.insert(format!("h.{k}.bias"), zeros.as_tensor().unwrap()).unwrap()
        });
        tensors
    });
    let text = Comparison::new().compare_named(&actual, &expected).unwrap().to_string();
    assert!(
        text.contains("h.0.bias and 39 more  all_zero: ") && text.matches("all_zero").count() == 1
    );
    assert_eq!(Comparison::new().strict(true).allclose_named(&actual, &expected), Ok(false));
}
