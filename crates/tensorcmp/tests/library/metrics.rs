//! The metrics against their textbook formulas, on the data that breaks careless sums.

use tensorcmp::{DType, Metrics, Value};

use crate::support::{Tensor, normals, report, under};

/// Compensated, so that the reference's own error does not count.
fn sum(terms: impl Iterator<Item = f64>) -> f64 {
    let (total, lost) = terms.fold((0.0, 0.0), |(total, lost): (f64, f64), term| {
        let next = total + term;
        (
            next,
            lost + if total.abs() >= term.abs() {
                (total - next) + term
            } else {
                (term - next) + total
            },
        )
    });
    total + lost
}

fn correlation(x: &[f64], y: &[f64]) -> Option<f64> {
    // Neither the cosine nor Pearson depends on either side's unit.
    let unit = |v: &[f64]| v.iter().fold(0.0_f64, |max, x| max.max(x.abs()));
    let (p, q) = (unit(x), unit(y));
    let dot =
        |x: &[f64], p: f64, y: &[f64], q: f64| sum(x.iter().zip(y).map(|(x, y)| x / p * (y / q)));
    (p > 0.0 && q > 0.0).then(|| dot(x, p, y, q) / (dot(x, p, x, p) * dot(y, q, y, q)).sqrt())
}

fn centred(values: &[f64]) -> Vec<f64> {
    let halved: Vec<f64> = values.iter().map(|x| x / 4.0 - values[0] / 4.0).collect();
    let mean = sum(halved.iter().map(|x| x / values.len() as f64));
    halved.iter().map(|x| x - mean).collect()
}

fn rms(values: &[f64]) -> f64 {
    let unit = values.iter().fold(f64::MIN_POSITIVE, |max, x| max.max(x.abs()));
    (sum(values.iter().map(|x| (x / unit).powi(2))) / values.len() as f64).sqrt() * unit
}

#[track_caller]
fn check(
    dtype: DType,
    actual: impl IntoIterator<Item = f64>,
    expected: impl IntoIterator<Item = f64>,
) -> Metrics {
    let (actual, expected) =
        (Tensor::from_values(dtype, actual), Tensor::from_values(dtype, expected));
    let finite = actual
        .values()
        .into_iter()
        .zip(expected.values())
        .filter(|(a, e)| a.is_finite() && e.is_finite());
    let (a, e): (Vec<f64>, Vec<f64>) = finite.unzip();
    let errors: Vec<f64> = a.iter().zip(&e).map(|(a, e)| (a - e).abs()).collect();
    let largest = |values: &mut dyn Iterator<Item = f64>| values.fold(0.0, f64::max);

    let ours = report(&actual, &expected, "exact").metrics.unwrap();
    let rel_l2 = if rms(&errors) == 0.0 { 0.0 } else { rms(&errors) / rms(&e) };
    let relative = [
        (
            "max_abs_error",
            ours.max_abs_error.map(Value::real),
            largest(&mut errors.iter().copied()),
        ),
        (
            "max_rel_error",
            ours.max_rel_error,
            largest(&mut errors.iter().zip(&e).map(|(d, e)| d / e.abs())),
        ),
        ("mean_abs_error", ours.mean_abs_error, sum(errors.iter().map(|d| d / a.len() as f64))),
        ("rms_error", ours.rms_error, rms(&errors)),
        ("rel_l2", ours.rel_l2, rel_l2),
        ("snr_db", ours.snr_db.map(|db| 10_f64.powf(-db / 20.0)), rel_l2),
    ];
    for (name, ours, exact) in relative {
        let ours = ours.unwrap();
        assert!(
            ours == exact || (ours - exact).abs() <= 1e-6 * exact,
            "{dtype} {name} is {ours:e}, not {exact:e}"
        );
    }
    for (name, ours, exact) in [
        ("cosine", ours.cosine, correlation(&a, &e)),
        ("pearson", ours.pearson, correlation(&centred(&a), &centred(&e))),
    ] {
        let agree = ours.zip(exact).map_or(ours == exact, |(x, y)| (x - y).abs() <= 1e-6);
        assert!(agree, "{dtype} {name} is {ours:?}, not {exact:?}");
    }
    ours
}

const LEN: usize = 20_011;

/// `mean + spread · x`, against the same with some noise.
fn check_noisy(dtype: DType, mean: f64, spread: f64, noise: f64) {
    let (signal, error) = (normals(LEN, 1), normals(LEN, 2));
    let noisy = signal.iter().zip(&error).map(|(x, n)| mean + spread * (x + noise * n));
    check(dtype, noisy, signal.iter().map(|x| mean + spread * x));
}

#[test]
fn ordinary_data_of_every_real_type() {
    for &dtype in DType::ALL.iter().filter(|dtype| !crate::support::is_complex(**dtype)) {
        [0.01, 0.3, 10.0].into_iter().for_each(|noise| check_noisy(dtype, 2.0, 2.0, noise));
    }
}

#[test]
fn a_small_spread_on_a_large_mean() {
    for noise in [0.1, 3.0] {
        check_noisy(DType::F32, 1.0, 1e-3, noise);
        check_noisy(DType::F32, -1e7, 2.0, noise);
        check_noisy(DType::F64, 1.0, 1e-15, noise);
        check_noisy(DType::F16, 1000.0, 1.0, noise);
    }
}

#[test]
fn the_ends_of_the_range() {
    for (dtype, spread) in [
        (DType::F32, 1e-42),
        (DType::F32, 1e-25),
        (DType::F32, 5e37),
        (DType::Bf16, 1e30),
        (DType::F64, 1e-305),
        (DType::F64, 1e300),
    ] {
        check_noisy(dtype, 0.0, spread, 0.5);
    }
    let max = f64::from(f32::MAX);
    check(DType::F32, vec![max; LEN], vec![max; LEN]);
    check(DType::F32, vec![max; LEN], (0..LEN).map(|k| -max / (1 + k % 3) as f64));
    check(DType::F32, [1e30, 1.0], [1e-30, 1.0]);

    let opposite = report([f64::MAX, -1e308], [-f64::MAX, 1e308], "exact").metrics.unwrap();
    assert_eq!((opposite.rel_l2, opposite.max_rel_error), (Some(2.0), Some(2.0)));
    assert!(opposite.cosine.unwrap() < -1.0 + 1e-15);
}

#[test]
fn sides_and_blocks_of_very_different_size() {
    let values = normals(LEN, 3);
    check(DType::F32, values.iter().map(|x| x * 1e-30), values.iter().map(|x| x * 1e30));
    let swell = |k: usize, x: f64| x * 10_f64.powi((k as i32 / 1000 * 7) % 70 - 35);
    check(
        DType::F32,
        values.iter().enumerate().map(|(k, &x)| swell(k, x + 0.1)),
        values.iter().enumerate().map(|(k, &x)| swell(k, x)),
    );
    check(DType::F32, (0..LEN).map(|k| k as f64 + values[k] * 100.0), (0..LEN).map(|k| k as f64));
    let outlier_first = |k: usize| if k == 0 { 1e4 } else { 1.0 + 1e-3 * values[k] };
    check(DType::F32, (0..LEN).map(outlier_first), (0..LEN).map(|k| 1.0 + 1e-3 * values[k]));
}

#[test]
fn constants() {
    let mut random = fastrand::Rng::with_seed(8);
    for _ in 0..200 {
        let (a, e) = (random.f64() * 100.0, random.f64() * 100.0);
        assert_eq!(check(DType::F32, vec![a; 4200], vec![e; 4200]).pearson, None);
    }
}

#[test]
fn non_finite_pairs_are_counted_apart() {
    let (mut actual, mut expected) = (normals(LEN, 4), normals(LEN, 5));
    (0..LEN)
        .step_by(7)
        .for_each(|k| (actual[k], expected[k]) = (f64::NEG_INFINITY, f64::NEG_INFINITY));
    actual[4096..8192].fill(f64::NAN);
    (actual[1], expected[2]) = (f64::INFINITY, f64::NAN);
    for dtype in [DType::F64, DType::F32, DType::F16] {
        check(dtype, actual.iter().copied(), expected.iter().copied());
    }
    let counts = report(&actual, &expected, "auto").non_finite.unwrap();
    let masked = LEN.div_ceil(7) as u64;
    assert_eq!((counts.actual_nan, counts.actual_inf), (4096, masked - 585 + 1));
    assert_eq!((counts.expected_nan, counts.expected_inf, counts.unmatched), (1, masked, 4098));
    assert_eq!(report([f32::NAN], [1.0], "auto").metrics, Some(Metrics::default()));
}

#[test]
fn large_integers_keep_their_last_digits() {
    let offsets = [0, 3, 1, 2, 5];
    let metrics = report(offsets.map(|k| i64::MAX - 2 * k), offsets.map(|k| i64::MAX - k), "exact")
        .metrics
        .unwrap();
    assert_eq!((metrics.max_abs_error, metrics.mean_abs_error), (Some(Value::Int(5)), Some(2.2)));
    assert!((metrics.pearson.unwrap() - 1.0).abs() < 1e-12);
}

#[test]
fn complex_errors_are_moduli() {
    let z = |parts: [f64; 4]| Tensor::from_values(DType::C64, parts);
    let metrics =
        report(z([3.0, 5.0, 1.0, 0.0]), z([0.0, 1.0, 1.0, 0.0]), "exact").metrics.unwrap();
    assert_eq!(
        (metrics.max_abs_error, metrics.mean_abs_error),
        (Some(Value::Real(5.0)), Some(2.5))
    );
    assert!((metrics.cosine.unwrap() - 6.0 / 70_f64.sqrt()).abs() < 1e-12);
}

#[test]
fn steps_are_those_of_actuals_type() {
    let steps = |a: &dyn tensorcmp::AsTensor, e: &dyn tensorcmp::AsTensor| {
        report(a, e, "exact").metrics.unwrap().max_ulp.unwrap()
    };
    let tiny = f32::from_bits(1);
    assert_eq!(steps(&tiny, &-tiny), Value::Int(2));
    assert_eq!(steps(&f64::MAX, &f64::MIN), Value::Int(2 * 0x7fef_ffff_ffff_ffff));
    assert_eq!(steps(&half::bf16::ZERO, &3.1_f32), Value::Int(16454));
    assert_eq!(steps(&half::f16::MAX, &1e6_f32), Value::Real(f64::INFINITY));
    assert_eq!(steps(&7_u8, &9.5_f32), Value::Int(3));
}

#[test]
fn thread_counts_give_identical_reports() {
    let [actual, expected] = [6, 7].map(|seed| {
        Tensor::from_values(DType::F32, normals(99_991, seed))
            .tiled(1531 * 1021)
            .reshaped(&[1531, 1021])
    });
    for criterion in ["auto", "onednn:norm=true", "migraphx:allclose=true", "numpy"] {
        let on = |threads| {
            under(criterion).threads(threads).compare(&actual, &expected).unwrap().to_json()
        };
        let alone = on(1);
        [2, 3, 16]
            .into_iter()
            .for_each(|threads| assert_eq!(on(threads), alone, "{criterion} on {threads} threads"));
    }
}
