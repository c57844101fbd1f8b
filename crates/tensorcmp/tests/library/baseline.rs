//! The `baseline` criterion.

use tensorcmp::{
    AsTensor, Comparison, CriterionReport, DType, ErrorCode, NamedTensors, Operands, Role, Tier,
    Verdict,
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

/// With `luck` given, the baseline is measured beforehand. A noisy one changes what a peak is.
#[test]
fn a_baseline_that_is_read_beside_actual_gives_the_same_figures() {
    let values = normals(15 * LEN, 1);
    let flags = (0..values.len()).map(|k| u64::from(k % 1000 > 150));
    let mask = Tensor::from_codes(DType::Bool, flags).reshaped(&[15 * LEN / ROW, ROW]);
    let expected = matrix(DType::F32, &values);
    for noise in [0.002, 0.1] {
        let [actual, baseline] = [2, 3].map(|seed| matrix(DType::F16, &run(&values, noise, seed)));
        let plain = Operands::new(&actual, &expected).with(Role::Baseline, &baseline);
        for operands in [plain, plain.with(Role::Where, &mask)] {
            let [beside, before] = ["baseline", "baseline:luck=1"].map(|criterion| {
                let mut report = under(criterion).compare_operands(operands).unwrap();
                report.tensors.remove(0).criteria.remove(0)
            });
            assert!(beside.passed && before.passed && figure(&beside, "ratio") > 0.9);
            let numbers = |own: &CriterionReport| {
                let figures = own.figures.iter().filter_map(|(_, field)| field.as_f64());
                Vec::from_iter(figures.chain(own.margin))
            };
            let (beside, before) = (numbers(&beside), numbers(&before));
            let are_alike = beside.iter().zip(&before).all(|(x, y)| (x - y).abs() <= 1e-6 * y);
            assert!(beside.len() == before.len() && are_alike, "{beside:?}, not {before:?}");
        }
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
fn a_rounded_baseline_admits_rounding_and_no_more() {
    let exact = normals(LEN, 1);
    let e = matrix(DType::F64, &exact);
    for (dtype, fault) in
        [(DType::F32, 2e-6), (DType::F16, 5e-4), (DType::Bf16, 0.004), (DType::F8E4M3Fn, 0.06)]
    {
        let cast = matrix(dtype, &exact);
        assert!(judged("baseline:factor=1", [&cast, &e, &cast]).passed, "{dtype}");
        // Against a reference that is rounded too, only the floor is left.
        let neighbours = matrix(dtype, &run(&exact, fault / 16.0, 5));
        assert!(judged("baseline", [&neighbours, &cast, &cast]).passed, "{dtype}");
        assert!(!judged("baseline:floor=0", [&neighbours, &cast, &cast]).passed);
        let scaled: Vec<_> = exact.iter().map(|x| x * (1.0 + fault)).collect();
        assert!(!judged("baseline", [&matrix(dtype, &scaled), &e, &cast]).passed, "{dtype}");
        assert!(!judged("baseline", [&cast, &e, &e]).passed, "{dtype} beside a finer baseline");
    }
    let empty = matrix(DType::F32, &[]);
    assert!(judged("baseline", [&empty; 3]).passed);
    let [zeros, ones] = [0.0, 1.0].map(|x| matrix(DType::I32, &[x; ROW]));
    assert!(judged("baseline", [&zeros; 3]).passed);
    assert!(!judged("baseline", [&ones, &zeros, &zeros]).passed);
}

#[test]
fn the_floor_follows_the_factor() {
    let exact = normals(LEN, 1);
    let [e, b] = [DType::F64, DType::Bf16].map(|dtype| matrix(dtype, &exact));
    let a = matrix(DType::Bf16, &run(&exact, 0.002, 2));
    assert!(judged("baseline", [&a, &e, &b]).passed);
    assert!(!judged("baseline:factor=1.3", [&a, &e, &b]).passed);
    assert!(judged("baseline:factor=1.3,floor=0.0078125", [&a, &e, &b]).passed);
}

#[test]
fn one_element_or_column_fails_although_its_rows_hardly_notice() {
    const WIDTH: usize = 8192;
    let mut exact = normals(40 * WIDTH, 1);
    exact.iter_mut().skip(9).step_by(WIDTH).for_each(|x| *x *= 1e-5);
    let wide = |values: &[f64]| matrix_of(values, WIDTH);
    let noisy = |seed| Vec::from_iter(run(&exact, 0.01, seed));
    let (e, b) = (wide(&exact), wide(&noisy(2)));
    assert!(judged("baseline", [&wide(&noisy(3)), &e, &b]).passed);
    let (mut element, mut column) = (noisy(3), noisy(3));
    element[5 * WIDTH + 77] += 1.0;
    column.iter_mut().skip(9).step_by(WIDTH).for_each(|x| *x = 0.0);
    for (actual, key) in [(element, "rows_with_failed_elements"), (column, "failed_columns")] {
        let report = judged("baseline", [&wide(&actual), &e, &b]);
        assert_eq!([key, "failed_rows"].map(|key| figure(&report, key)), [1.0, 0.0]);
        assert!(!report.passed);
    }
}

fn matrix_of(values: &[f64], width: usize) -> Tensor {
    Tensor::from_values(DType::F32, values.iter().copied()).reshaped(&[values.len() / width, width])
}

#[test]
fn a_huge_element_hides_no_error_in_the_rest() {
    let mut exact = normals(4096, 1);
    exact[3] = 30_011.0;
    let scaled = exact.iter().map(|&x| if x > 100.0 { x } else { 1.02 * x });
    let [a, b] =
        [Vec::from_iter(scaled), exact.clone()].map(|x| Tensor::from_values(DType::Bf16, x));
    let report = judged("baseline", [&a, &Tensor::from_values(DType::F64, exact), &b]);
    assert!(
        !report.passed && figure(&report, "ratio") < 1.1 && figure(&report, "median_ratio") > 5.0
    );
}

#[test]
fn a_baseline_that_is_wrong_excuses_nothing() {
    let exact = normals(LEN, 1);
    let e = matrix(DType::F32, &exact);
    let far_off = matrix(DType::F32, &run(&exact, 0.5, 2));
    assert!(!judged("baseline", [&far_off, &e, &far_off]).passed);
    let mut shared = run(&exact, 0.01, 2);
    shared[..ROW].fill(0.0);
    let shared = matrix(DType::F32, &shared);
    assert_eq!(figure(&judged("baseline", [&shared, &e, &shared]), "failed_rows"), 1.0);
}

#[test]
fn luck_excuses_one_row_but_not_all_and_not_a_lost_one() {
    let exact = normals(LEN, 1);
    let [e, b] = [&exact, &run(&exact, 0.02, 2)].map(|values| matrix(DType::F32, values));
    let mut unlucky = run(&exact, 0.02, 3);
    unlucky[..ROW].copy_from_slice(&run(&exact[..ROW], 0.2, 4));
    let passes =
        |criterion, values: &[f64]| judged(criterion, [&matrix(DType::F32, values), &e, &b]).passed;
    assert!(!passes("baseline", &unlucky) && passes("baseline:luck=8", &unlucky));
    assert!(!passes("baseline:luck=8", &run(&exact, 0.06, 3)));
    let scaled = |gain: f64| Vec::from_iter(run(&exact, 0.02, 3).iter().map(|x| x * gain));
    assert!(
        passes("baseline:luck=16", &scaled(1.01)) && !passes("baseline:luck=16", &scaled(1.045))
    );
    unlucky[..ROW].fill(0.0);
    assert!(!passes("baseline:luck=100", &unlucky));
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
