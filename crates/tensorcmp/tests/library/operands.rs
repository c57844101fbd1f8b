//! Tolerances for each element, updates, allowances, a claimed precision, and margins.

use tensorcmp::{AsTensor, Comparison, DType, NamedTensors, Operands, Role, Rules, Verdict};

use crate::support::{Tensor, agreed, normals, passes, report, under};

#[test]
fn each_element_has_its_own_tolerance() {
    let (rows, columns) = (90, 131);
    let expected = normals(rows * columns, 1);
    let actual = expected.iter().zip(normals(rows * columns, 2)).map(|(e, noise)| e + 0.1 * noise);
    for dtype in [DType::F64, DType::F32, DType::Bf16] {
        let [actual, expected] = [actual.clone().collect(), expected.clone()]
            .map(|side| Tensor::from_values(dtype, side).reshaped(&[rows, columns]));
        for shape in [&[columns][..], &[rows, 1], &[rows, columns]] {
            let own = normals(shape.iter().product(), 3).into_iter().map(|x| 0.1 * x.abs());
            let atol = Tensor::from_values(DType::F32, own).reshaped(shape);
            let (a, e, t) = (actual.values(), expected.values(), atol.values());
            let at = |k: usize| t[if shape == [rows, 1] { k / columns } else { k % t.len() }];
            let close = Vec::from_iter(
                (0..a.len()).map(|k| (a[k] - e[k]).abs() <= at(k) + 0.01 * e[k].abs()),
            );

            let operands = Operands::new(&actual, &expected).with(Role::Atol, &atol);
            let comparison = under("allclose:rtol=0.01");
            assert_eq!(comparison.isclose_operands(operands).unwrap(), close);
            let rejected = close.iter().filter(|close| !**close).count() as u64;
            assert_eq!(agreed(operands, &comparison).mismatches, Some(rejected));
        }
    }
}

#[test]
fn a_wrong_tolerance_is_refused() {
    let message = |atol: &dyn AsTensor, criterion| {
        let operands = Operands::new(&[1.0, 2.0], &[1.0, 2.0]).with(Role::Atol, atol);
        under(criterion).compare_operands(operands).unwrap_err().to_string()
    };
    assert!(message(&[0.1, -0.1], "allclose").starts_with("atol is -0.1 at [1]"));
    assert!(message(&[f32::NAN, 0.0], "allclose").starts_with("atol is nan at [0]"));
    assert!(message(&[0.1; 3], "allclose").starts_with("atol is [3], but expected is [2]"));
    assert!(message(&[true; 2], "allclose").starts_with("atol is bool"));
    assert!(message(&[0.1; 2], "xla").contains("no criterion that uses it"));
}

#[test]
fn an_update_is_judged_by_its_change() {
    for dtype in [DType::Bf16, DType::F32] {
        let before = Tensor::from_values(dtype, normals(20_000, 4).iter().map(|x| 0.02 * x));
        let (weights, gradients) = (before.values(), normals(20_000, 5));
        // AdamW's first step, whose moments lack a factor of 0.1 and of 0.001 until corrected.
        let step = |gain: f64| {
            let moved =
                move |(w, g): (&f64, &f64)| w - 1e-4 * (gain * g / (g.abs() + 1e-8) + 0.01 * w);
            weights.iter().zip(&gradients).map(moved)
        };
        let expected = Tensor::from_values(DType::F64, step(1.0));
        let judge = |actual: Tensor| {
            agreed(Operands::new(&actual, &expected).with(Role::Before, &before), &under("auto"))
        };
        assert_eq!(judge(Tensor::from_values(dtype, step(1.0))).verdict, Verdict::Pass);
        let uncorrected = Tensor::from_values(dtype, step(0.1 / 0.001_f64.sqrt()));
        for (actual, words) in [(before.clone(), "did nothing"), (uncorrected, "actual is 3.")] {
            let report = judge(actual);
            assert_eq!(report.verdict, Verdict::Fail);
            assert!(report.findings[0].message.contains(words), "{:?}", report.findings);
        }
    }
}

#[test]
fn a_quantiser_may_be_a_step_off_now_and_then() {
    let inputs = Tensor::from_values(DType::Bf16, normals(100_000, 6)).values();
    let scale = 0.035_f32;
    let codes = |quantise: &dyn Fn(f32) -> f32| {
        Vec::from_iter(inputs.iter().map(|&x| quantise(x as f32) as i8))
    };
    let expected = codes(&|x| (x / scale).round_ties_even());
    let comparison = under("exact:allow=0.005").criterion("ulp:max=1").unwrap();
    let judge = |actual: Vec<i8>| agreed(Operands::new(&actual, &expected), &comparison);
    let reciprocal = judge(codes(&|x| (x * scale.recip()).round_ties_even()));
    assert_eq!(reciprocal.verdict, Verdict::Pass);
    assert_eq!(judge(codes(&|x| (x / scale).floor())).verdict, Verdict::Fail);
}

#[test]
fn an_allowance_is_exact_and_never_excuses_a_nan() {
    let expected = normals(10_000, 7);
    let with = |count: usize, value: f64| {
        let mut actual = expected.clone();
        (0..count).for_each(|k| actual[97 * k] = value);
        actual
    };
    for name in ["auto", "allclose", "exact", "ulp"] {
        let criterion = &format!("{name}:allow=0.001");
        assert!(passes(with(10, 50.0), &expected, criterion), "{name}");
        for actual in [with(11, 50.0), with(1, f64::NAN), with(1, f64::INFINITY)] {
            assert!(!passes(actual, &expected, criterion), "{name}");
        }
    }
    assert!(Comparison::new().allow(1.5).allclose(1.0, 1.0).is_err());
}

#[test]
fn a_claimed_precision_takes_the_place_of_the_types() {
    let values = normals(5000, 8);
    let expected = Tensor::from_values(DType::F32, values.clone());
    let tf32 =
        Tensor::from_values(DType::F32, Tensor::from_values(DType::Tf32, values.clone()).values());
    assert!(!passes(&tf32, &expected, "auto"));
    assert!(passes(&tf32, &expected, "auto:precision=tf32"));
    let bf16 = Tensor::from_values(DType::Bf16, values);
    assert!(passes(&bf16, &expected, "auto"));
    assert_eq!(Comparison::new().precision(DType::F32).allclose(&bf16, &expected), Ok(false));
    assert!(Comparison::new().precision(DType::I8).allclose(&bf16, &expected).is_err());
}

#[test]
fn the_margin_is_the_share_of_the_tolerance_that_is_used() {
    let expected = normals(30_000, 9);
    for (noise, dtype) in [(1e-3, DType::F64), (1e-3, DType::F32), (0.02, DType::F16)] {
        let actual = expected.iter().zip(normals(30_000, 10)).map(|(e, x)| e + noise * x);
        let [actual, expected] =
            [actual.collect(), expected.clone()].map(|x| Tensor::from_values(dtype, x));
        let share = |(a, e): (f64, f64)| (a - e).abs() / (0.01 + 0.02 * e.abs());
        let plain =
            actual.values().into_iter().zip(expected.values()).map(share).fold(0.0, f64::max);
        let margin = report(actual, expected, "allclose:rtol=0.02,atol=0.01").criteria[0].margin;
        assert!((margin.unwrap() / plain - 1.0).abs() < 1e-6, "{margin:?}, {plain}");
    }
}

#[test]
fn failing_rows_point_to_a_column_that_has_most_of_the_error() {
    let expected = Vec::from_iter(normals(256 * 32, 11).iter().map(|x| 1.0 + 0.01 * x));
    let actual = expected.iter().enumerate().map(|(k, e)| e + if k % 32 == 5 { 9e-5 } else { 0.0 });
    let [actual, expected] = [actual.collect(), expected.clone()]
        .map(|side| Tensor::from_values(DType::F32, side).reshaped(&[256, 32]));
    let report = report(actual, expected, "auto");
    assert_eq!(report.criteria[0].figures.get("worst_column"), Some(&5_usize.into()));
}

#[test]
fn criteria_go_by_name() {
    let model = |values: &'static [f32]| {
        let mut named = NamedTensors::new("model");
        ["dq", "dk"]
            .iter()
            .for_each(|name| named.insert(*name, values.as_tensor().unwrap()).unwrap());
        named
    };
    let verdicts = |glob| {
        let rules = Rules::new().criteria(glob, ["allclose:rtol=0.1"])?;
        let report =
            Comparison::new().rules(rules).compare_named(&model(&[1.05]), &model(&[1.0]))?;
        tensorcmp::Result::Ok(Vec::from_iter(report.tensors.iter().map(|tensor| tensor.verdict)))
    };
    assert_eq!(verdicts("*q"), Ok(vec![Verdict::Fail, Verdict::Pass]));
    assert!(verdicts("dv").is_err());
}
