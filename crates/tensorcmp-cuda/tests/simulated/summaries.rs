//! Reports on tensors of several tiles: metrics, rows, worst elements and tightest tolerances.

use std::sync::{Arc, Mutex};

use tensorcmp::{Comparison, DType, criteria::Onednn};

use crate::{
    harness::{Caller, assert_same_summary, callers, check, check_views, noisy, stand_in, tensor},
    support::{normals, under},
};

/// More than two tiles of the fast path, and no whole number of groups.
const LEN: usize = 2 * 4096 + 101;

#[test]
fn metrics_are_accurate_at_any_magnitude_and_spread() {
    let shaped = |shape: &dyn Fn(usize, f64) -> f64| -> Vec<f64> {
        normals(LEN, 1).into_iter().enumerate().map(|(k, x)| shape(k, x)).collect()
    };
    for (dtype, extreme, caller) in
        [(DType::F32, 1e37, Caller::specialising()), (DType::F64, 1e307, Caller::new())]
    {
        let cases = [
            shaped(&|_, x| x),
            shaped(&|_, x| x.max(0.0)),
            shaped(&|_, x| x * extreme),
            shaped(&|_, x| x / extreme / 1e4),
            shaped(&|_, x| 1000.0 + x * 1e-3),
            shaped(&|k, x| if k % 2 == 0 || k % 7 != 0 { f64::NAN } else { 1000.0 + x * 1e-3 }),
            shaped(&|k, x| if k % 300 < 290 { 1000.0 + x * 1e-3 } else { f64::NEG_INFINITY }),
            shaped(&|k, x| x * 2_f64.powi(k as i32 % 200 - 100)),
        ];
        for expected in cases {
            let actual = tensor(dtype, &noisy(&expected, 3e-7));
            check(&caller, &actual, &tensor(dtype, &expected), "allclose:rtol=0.1,equal_nan=true");
        }
        for [a, e] in [[0.1, 0.1], [0.0, 0.0], [0.1, 0.0], [extreme * 15.0, extreme * -15.0]] {
            let [actual, expected] = [a, e].map(|x| tensor(dtype, &[x; 4200]));
            let report = check(&caller, &actual, &expected, "allclose:rtol=3,atol=1").unwrap();
            assert_eq!(report.tensors[0].metrics.unwrap().pearson, None);
        }
    }
}

#[test]
fn failures_are_reported_as_on_the_cpu() {
    let expected = normals(LEN, 2);
    let mut actual = expected.clone();
    for (index, error) in [(5, 1.0), (4095, 3.0), (4096, 3.0), (5000, 0.25), (LEN - 1, 9.0)] {
        actual[index] += error;
    }
    let mut with_nans = actual.clone();
    (with_nans[70], with_nans[4500]) = (f64::NAN, f64::NAN);
    let [actual, with_nans, expected] =
        [actual, with_nans, expected].map(|x| tensor(DType::Bf16, &x));
    for caller in callers() {
        for criterion in ["allclose:atol=0.1,rtol=0.01", "metric:max_rel_l2=0.01"] {
            assert!(!check(&caller, &actual, &expected, criterion).unwrap().passed());
        }
    }
    let caller = Caller::new();
    for criterion in [
        "xla",
        "migraphx:allclose=true",
        "onednn:norm=true",
        "ulp xla metric:min_cosine=0.9 migraphx",
    ] {
        assert!(!check(&caller, &with_nans, &expected, criterion).unwrap().passed());
    }
    // With every error alike, the lowest indices are the worst.
    let [zeros, ones] = [0.0, 1.0].map(|x| tensor(DType::Bf16, &[x; LEN]));
    let report = check(&caller, &zeros, &ones, "onednn").unwrap();
    assert_eq!(report.tensors[0].worst[4].index, [4]);
}

/// Only in a tensor this large does a thread take a second group, and carry its sums and maxima on.
#[test]
fn a_thread_gathers_several_groups() {
    let (caller, expected) = (Caller::new(), normals((1 << 21) + 4096 + 5, 8));
    let mut actual = noisy(&expected, 0.05);
    // The largest error is in a thread's second group, and only just above that in its first.
    actual[952] = expected[952] * 1.4;
    actual[952 + 2048] = expected[952 + 2048] * 1.41;
    let [actual, expected] = [actual, expected].map(|x| tensor(DType::F32, &x));
    let (a, e) = (caller.upload(&actual.bytes), caller.upload(&expected.bytes));
    let comparison = under("allclose:rtol=0.5");
    let report = comparison.compare(a.view(&actual), e.view(&expected)).unwrap();
    assert_same_summary(&report, &comparison.compare(&actual, &expected).unwrap(), "large");
    assert!(report.passed());
}

#[test]
fn auto_judges_rows_of_any_length() {
    let expected = normals(4800, 3);
    for caller in callers() {
        for shape in [&[4800][..], &[3, 1600], &[100, 48], &[48, 100], &[960, 5]] {
            for (error, passes) in [(0.002, true), (0.009, false)] {
                let mut actual = noisy(&expected, 0.001);
                actual[3200..].iter_mut().for_each(|x| *x *= 1.0 + 2.0 * error);
                let [a, e] = [&actual, &expected].map(|x| tensor(DType::Bf16, x).reshaped(shape));
                let report = check(&caller, &a, &e, "auto").unwrap();
                assert_eq!(
                    (report.passed(), report.tensors[0].mismatches),
                    (passes, Some(0)),
                    "{shape:?}"
                );
            }
        }
    }
}

/// A real kernel's errors do not shrink with the values, so a few of them fail the row test alone.
#[test]
fn ordinary_errors_clear_the_rows_in_one_reading_and_a_faint_row_still_fails() {
    let (caller, auto) = (Caller::specialising(), under("auto"));
    for shape @ [rows, len] in [[513, 64], [130, 64], [83, 101], [9, 1024], [3, 2999]] {
        let expected = normals(rows * len, 4);
        let noise = normals(rows * len, 5).into_iter().map(|x| 0.004 * x.clamp(-2.5, 2.5));
        let sound: Vec<_> = expected.iter().zip(noise).map(|(e, noise)| e + noise).collect();
        let e = tensor(DType::F32, &expected).reshaped(&shape);
        let a = tensor(DType::Bf16, &sound).reshaped(&shape);
        let (on_a, on_e) = (caller.upload(&a.bytes), caller.upload(&e.bytes));
        let before = stand_in().counters().launches;
        assert_eq!(auto.allclose(on_a.view(&a), on_e.view(&e)), Ok(true));
        // With fewer rows, the scan itself sums the columns.
        let samples = 3 + u64::from(rows > 512);
        assert_eq!(stand_in().counters().launches - before, 1 + samples, "one scan, and samples");
        for row in [0, rows / 2, rows - 1] {
            let mut faint = sound.clone();
            faint[row * len..][..len].iter_mut().for_each(|x| *x *= 1.009);
            let a = tensor(DType::Bf16, &faint).reshaped(&shape);
            let report = check(&caller, &a, &e, "auto").unwrap();
            assert_eq!((report.passed(), report.tensors[0].mismatches), (false, Some(0)));
        }
    }
}

#[test]
fn a_borderline_row_gets_the_verdict_of_the_cpu() {
    let (caller, mut verdicts) = (Caller::new(), Vec::new());
    let expected = tensor(DType::F64, &[1.0; 64]).reshaped(&[2, 32]);
    for steps in -8..=8 {
        let error = 0.1 / 4.0 * (1.0 + 1.0 / 16.0) + f64::from(steps) * f64::EPSILON;
        let actual = tensor(DType::F64, &[1.0 + error; 64]).reshaped(&[2, 32]);
        verdicts.push(check(&caller, &actual, &expected, "auto:rtol=0.1").unwrap().passed());
    }
    assert_eq!((verdicts[0], verdicts[16]), (true, false));
}

#[test]
fn auto_finds_its_scale_among_masks_and_zeros() {
    let caller = Caller::new();
    let sparse = |len: usize, period: usize, fill: f64| -> Vec<f64> {
        normals(len, 4)
            .iter()
            .enumerate()
            .map(|(k, &x)| if k % period == 1 { x } else { fill })
            .collect()
    };
    for expected in [sparse(LEN, 500, -1e9), sparse(LEN, 2, 0.0), vec![0.0; 5000]] {
        let expected = tensor(DType::F32, &expected);
        assert!(check(&caller, &expected, &expected, "auto").unwrap().passed());
    }
    // The sample has too few live values, and the tensor more than can come back at once.
    let expected = tensor(DType::F32, &sparse(1_500_000, 90, 0.0));
    assert!(check(&caller, &expected, &expected, "auto").unwrap().passed());
}

#[test]
fn a_failure_on_the_device_is_diagnosed() {
    let (caller, expected) = (Caller::new(), normals(150 * 129, 8));
    let mut actual = noisy(&expected, 0.001);
    actual.iter_mut().skip(128).step_by(129).for_each(|x| *x = 0.0);
    let [actual, expected] =
        [actual, expected].map(|x| tensor(DType::Bf16, &x).reshaped(&[150, 129]));
    let (a, e) = (caller.upload(&actual.bytes), caller.upload(&expected.bytes));
    let report = Comparison::new().compare(a.view(&actual), e.view(&expected)).unwrap();
    let finding = &report.tensors[0].findings[0];
    assert!(finding.code == "unwritten" && finding.message.contains("column 128"), "{report}");
}

#[test]
fn a_baseline_is_judged_on_the_device() {
    let caller = Caller::new();
    for shape in [&[4800][..], &[48, 100], &[33_000, 32]] {
        let expected = normals(shape.iter().product(), 7);
        let (trusted, mut faulty) = (noisy(&expected, 0.001), noisy(&expected, 0.001));
        faulty.iter_mut().rev().take(30).for_each(|x| *x *= 1.2);
        let [trusted, faulty, expected] =
            [trusted, faulty, expected].map(|x| tensor(DType::F32, &x).reshaped(shape));
        let [b, f, e] = [&trusted, &faulty, &expected].map(|side| caller.upload(&side.bytes));
        let [b, f, e] = [&b, &f, &e].map(|buffer| buffer.view(&expected));
        let comparison = Comparison::new();
        let report = comparison.compare_with_baseline(&f, &e, &b).unwrap();
        let reference = comparison.compare_with_baseline(&faulty, &expected, &trusted).unwrap();
        assert_same_summary(&report, &reference, "baseline");
        assert_eq!(report.tensors[0].device, Some("cuda:0"));
        if expected.len() < 5000 {
            assert_eq!(comparison.allclose_with_baseline(&f, &e, &b), Ok(false));
            assert_eq!(comparison.allclose_with_baseline(&b, &e, &b), Ok(true));
        }
    }
}

#[test]
fn the_callers_check_sees_only_what_the_device_rejected() {
    let caller = Caller::new();
    let expected = normals(LEN, 5);
    let mut actual = expected.clone();
    let wrong = [3, 1024, 1025, 6000, LEN - 1];
    wrong.iter().for_each(|&index| actual[index] *= 2.0);
    let [actual, expected] = [actual, expected].map(|x| tensor(DType::F32, &x));
    let (a, e) = (caller.upload(&actual.bytes), caller.upload(&expected.bytes));
    let views = [&a.view(&actual), &e.view(&expected)];

    let asked = Arc::new(Mutex::new(Vec::new()));
    for (lowest_excused, mismatches) in [(0, 0), (1025, 2)] {
        let log = Arc::clone(&asked);
        let rule = Onednn::new().threshold(0.01).check(move |element| {
            log.lock().unwrap().push(element.index);
            element.index >= lowest_excused
        });
        let comparison = Comparison::new().criterion(rule).unwrap();
        asked.lock().unwrap().clear();
        let report = comparison.compare(views[0], views[1]).unwrap();
        assert_eq!(report.tensors[0].mismatches, Some(mismatches));
        assert_eq!(asked.lock().unwrap()[..wrong.len()], wrong);
        assert!(check_views(&comparison, views, [&actual, &expected], "own check").is_some());
        let beside = comparison.criterion("allclose:atol=0.5").unwrap();
        assert!(check_views(&beside, views, [&actual, &expected], "beside another").is_some());
    }
}

#[test]
fn a_pass_costs_one_launch_and_copies_nothing() {
    let caller = Caller::specialising();
    // A row that is longer than a tile would come to the host in parts.
    let expected = tensor(DType::F32, &normals(3 * 3001, 6)).reshaped(&[3, 3001]);
    let actual = tensor(DType::Bf16, &expected.values()).reshaped(&[3, 3001]);
    let (a, e) = (caller.upload(&actual.bytes), caller.upload(&expected.bytes));
    let (a, e) = (a.view(&actual), e.view(&expected));
    let cost = |work: &dyn Fn() -> bool| {
        assert!(work());
        let before = stand_in().counters();
        assert!(work());
        let after = stand_in().counters();
        assert_eq!(after.bytes_to_host, before.bytes_to_host);
        [after.launches - before.launches, after.synchronisations - before.synchronisations]
    };
    assert_eq!(cost(&|| under("allclose:rtol=0.01").allclose(&a, &e).unwrap()), [1, 1]);
    // The others gather samples: one for the scale, and one of each side for the bias.
    assert_eq!(cost(&|| under("auto").allclose(&a, &e).unwrap()), [4, 4]);
    let loaded = stand_in().counters().modules_loaded;
    assert!(under("allclose:rtol=0.02,atol=3").allclose(&a, &e).unwrap());
    assert_eq!(stand_in().counters().modules_loaded, loaded, "a tolerance is only an argument");
}

#[test]
fn large_lines_have_their_own_scales() {
    let gain = |k: usize| [k / 64 == 70, k % 64 == 9].map(|is| if is { 100.0 } else { 1.0 });
    let gain = |k: usize| gain(k).iter().product::<f64>();
    let scaled = |seed| normals(80 * 64, seed).into_iter().enumerate().map(|(k, x)| x * gain(k));
    let expected: Vec<_> = scaled(1).collect();
    let mut actual: Vec<_> = expected.iter().zip(scaled(2)).map(|(e, x)| e + 3e-6 * x).collect();
    let matrix = |x: &[f64]| tensor(DType::F32, x).reshaped(&[80, 64]);
    for mismatches in [0, 1] {
        for caller in [Caller::new(), Caller::specialising()] {
            let count = |criterion| {
                check(&caller, &matrix(&actual), &matrix(&expected), criterion).unwrap().tensors[0]
                    .mismatches
            };
            assert_eq!(count("auto"), Some(mismatches));
            assert!(count("auto:per_row=false") > Some(mismatches));
        }
        actual[79 * 64] += 3e-4;
    }
}
