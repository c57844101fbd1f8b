//! The criterion `logits`, against a computation in f64.

use tensorcmp::{AsTensor, DType, Field, Operands, Role, TensorReport, TensorView, Tier, Verdict};

use crate::support::{Tensor, asserts_quietly, bare, normals};

const MASKED: f64 = f64::NEG_INFINITY;

fn logits(rows: usize, classes: usize, seed: u64) -> Vec<f64> {
    normals(rows * classes, seed).into_iter().map(|x| 3.0 * x).collect()
}

fn noisy(values: &[f64], noise: f64, seed: u64) -> Vec<f64> {
    values.iter().zip(normals(values.len(), seed)).map(|(x, own)| x + noise * own).collect()
}

fn tensor(dtype: DType, values: &[f64], classes: usize) -> Tensor {
    Tensor::from_values(dtype, values.iter().copied()).reshaped(&[values.len() / classes, classes])
}

fn figure(report: &TensorReport, key: &str) -> f64 {
    match report.criteria[0].figures.get(key).unwrap() {
        Field::List(index) => index[0].as_f64().unwrap(),
        other => other.as_f64().unwrap_or(-1.0),
    }
}

/// The mean, 99th percentile and largest of the divergences, `top1` and the first row that differs.
fn reference(actual: &[f64], expected: &[f64], classes: usize) -> [f64; 5] {
    let top =
        |row: &[f64]| (0..row.len()).rev().max_by(|&x, &y| row[x].total_cmp(&row[y])).unwrap();
    let logs = |row: &[f64]| {
        let most = row[top(row)];
        let mass = row.iter().map(|x| (x - most).exp()).sum::<f64>().ln();
        Vec::from_iter(row.iter().map(|x| x - most - mass))
    };
    let rows = || actual.chunks(classes).zip(expected.chunks(classes));
    let kl = |(a, e): (&[f64], &[f64])| {
        let terms = logs(a).into_iter().zip(logs(e)).filter(|(_, p)| p.exp() > 0.0);
        terms.map(|(q, p)| p.exp() * (p - q)).sum::<f64>()
    };
    let mut all = Vec::from_iter(rows().map(kl));
    all.sort_by(f64::total_cmp);
    let (count, place) = (all.len() as f64, 0.99 * (all.len() - 1) as f64);
    let [low, high] = [place.floor(), place.ceil()].map(|k| all[k as usize]);
    let first = rows().position(|(a, e)| top(a) != top(e)).map_or(-1.0, |row| row as f64);
    let top1 = rows().filter(|(a, e)| top(a) == top(e)).count() as f64 / count;
    [
        all.iter().sum::<f64>() / count,
        low + place.fract() * (high - low),
        all[all.len() - 1],
        top1,
        first,
    ]
}

#[track_caller]
fn assert_figures(operands: Operands<&dyn AsTensor>, wanted: [f64; 5]) {
    for tier in Tier::available() {
        let report = bare("logits").tier(tier).compare_operands(operands).unwrap();
        for (key, y) in
            ["mean_kl", "p99_kl", "max_kl", "top1", "first_differing"].into_iter().zip(wanted)
        {
            let x = figure(&report.tensors[0], key);
            assert!((x - y).abs() <= 2e-5 * y.abs(), "{tier}: {key} is {x}, not {y}");
        }
    }
}

fn judged(operands: Operands<&dyn AsTensor>, criterion: &str) -> TensorReport {
    let report = bare(criterion).compare_operands(operands).unwrap();
    assert_eq!(bare(criterion).tier(Tier::Scalar).allclose_operands(operands), Ok(report.passed()));
    report.tensors[0].clone()
}

fn passes(actual: &Tensor, expected: &Tensor, criterion: &str) -> bool {
    judged(Operands::new(actual, expected), criterion).verdict == Verdict::Pass
}

#[test]
fn figures_agree_with_f64_whatever_the_noise_the_shift_and_the_rows() {
    use DType::*;
    for (rows, classes) in [(250, 10), (120, 333), (3, 9001)] {
        let values = logits(rows, classes, 1);
        for (types, noise, shift) in [
            ([F32, F32], 1e-4, 0.0),
            ([F32, F32], 1e-3, 500.0),
            ([F32, F64], 0.3, -40.0),
            ([Bf16, F32], 0.0, 0.0),
            ([F16, Bf16], 5.0, 0.0),
            ([F32, F32], 100.0, 0.0),
        ] {
            let own = Vec::from_iter(noisy(&values, noise, 2).into_iter().map(|x| x + shift));
            let (actual, expected) =
                (tensor(types[0], &own, classes), tensor(types[1], &values, classes));
            let wanted = reference(&actual.values(), &expected.values(), classes);
            assert_figures(Operands::new(&actual, &expected), wanted);
        }
    }
}

#[test]
fn masks_of_any_kind_leave_the_other_classes_to_decide() {
    let (rows, classes) = (4, 10_000);
    let (values, is_hidden) =
        (logits(rows, classes, 3), |k: usize| k % classes > 3000 || k.is_multiple_of(7));
    let own = noisy(&values, 0.05, 4);
    let filled = |values: &[f64], fill: f64| {
        let each = values.iter().enumerate().map(|(k, &x)| if is_hidden(k) { fill } else { x });
        tensor(DType::F32, &Vec::from_iter(each), classes)
    };
    let wanted =
        reference(&filled(&own, MASKED).values(), &filled(&values, MASKED).values(), classes);
    for [x, y] in [[MASKED, MASKED], [MASKED, -1e9], [-1e4, MASKED], [f32::MIN.into(), -1e9]] {
        assert_figures(Operands::new(&filled(&own, x), &filled(&values, y)), wanted);
    }
    let sides = [filled(&values, -1e9), filled(&values, -1e9)];
    assert_eq!(judged(Operands::new(&sides[0], &sides[1]), "logits").warnings, []);
    let mask = Tensor::from_codes(DType::Bool, (0..own.len()).map(|k| u64::from(!is_hidden(k))));
    let (actual, expected, mask) =
        (filled(&own, f64::NAN), filled(&values, 50.0), mask.reshaped(&[rows, classes]));
    assert_figures(Operands::new(&actual, &expected).with(Role::Where, &mask), wanted);

    // A mask that actual has lost, and one that only it has.
    let (bare, masked) = (tensor(DType::F32, &values, classes), filled(&values, MASKED));
    assert_figures(
        Operands::new(&bare, &masked),
        reference(&bare.values(), &masked.values(), classes),
    );
    assert!(!passes(&bare, &masked, "logits") && !passes(&masked, &bare, "logits:min_top1=0"));
}

#[test]
fn rows_that_are_not_selected_do_not_count_and_layouts_change_nothing() {
    let (values, classes) = (logits(6, 2500, 5), 2500);
    let mut own = noisy(&values, 0.1, 6);
    let expected = tensor(DType::F32, &values, classes);
    let wanted = |own: &[f64], rows| {
        let len = rows * classes;
        reference(
            &tensor(DType::F32, own, classes).values()[..len],
            &expected.values()[..len],
            classes,
        )
    };
    let columns =
        Tensor::from_values(DType::F32, (0..own.len()).map(|k| own[k % 6 * classes + k / 6]));
    let transposed = TensorView::builder(&columns.bytes, DType::F32, &[6, classes])
        .layout("ba")
        .build()
        .unwrap();
    assert_figures(Operands::new(&transposed, &expected), wanted(&own, 6));
    own[4 * classes..].fill(f64::NAN);
    let (actual, mask) =
        (tensor(DType::F32, &own, classes), [true, true, true, true, false, false]);
    assert_figures(Operands::new(&actual, &expected).with(Role::Where, &mask), wanted(&own, 4));
    assert!(!passes(&actual, &expected, "logits:max_kl=1e9"));
}

#[test]
fn the_default_bounds_follow_the_types() {
    let (classes, values) = (1000, logits(200, 1000, 7));
    let expected = tensor(DType::F32, &values, classes);
    let changed = |dtype, change: &dyn Fn(usize, f64) -> f64| {
        tensor(
            dtype,
            &Vec::from_iter(values.iter().enumerate().map(|(k, &x)| change(k, x))),
            classes,
        )
    };
    for dtype in [DType::F32, DType::F16, DType::Bf16] {
        let shifted = changed(dtype, &|k, x| x + (k / classes % 50) as f64);
        assert_eq!(
            asserts_quietly(Operands::new(&shifted, &expected), "logits"),
            Ok(true),
            "{dtype}"
        );
        assert!(!passes(&changed(dtype, &|_, x| 1.05 * x), &expected, "logits"), "{dtype}");
        assert!(!passes(&changed(dtype, &|_, x| 1e6 * x), &expected, "logits"), "{dtype}");
        let one_row =
            changed(dtype, &|k, x| if k / classes == 77 { values[k - classes] } else { x });
        let report = judged(Operands::new(&one_row, &expected), "logits");
        assert_eq!((report.verdict, figure(&report, "worst_row")), (Verdict::Fail, 77.0));
        assert!(!report.worst.is_empty() && report.worst.iter().all(|own| own.index[0] == 77));
        assert!(passes(&one_row, &expected, &report.criteria[0].tightest[0]));
    }
    let widened = tensor(DType::F32, &changed(DType::Bf16, &|_, x| x).values(), classes);
    assert!(
        !passes(&widened, &expected, "logits")
            && passes(&widened, &expected, "logits:precision=bf16")
    );
}

#[test]
fn a_shift_of_expected_does_not_tighten_the_bounds() {
    let (classes, values) = (5000, logits(20, 5000, 12));
    let from_top = |values: &[f64]| {
        let shifted = |row: &[f64]| {
            let top = row.iter().copied().fold(MASKED, f64::max);
            Vec::from_iter(row.iter().enumerate().map(|(k, x)| if k < 9 { -1e4 } else { x - top }))
        };
        tensor(DType::Bf16, &Vec::from_iter(values.chunks(classes).flat_map(shifted)), classes)
    };
    for (noise, is_sound) in [(0.03, true), (0.15, false)] {
        let actual = from_top(&noisy(&values, noise, 13));
        assert_eq!(passes(&actual, &from_top(&values), "logits"), is_sound, "{noise}");
    }
}

#[test]
fn a_flip_is_a_fault_only_without_a_tie() {
    let flipped = |gap: f64| {
        let mut sides = [vec![7.0; 4000], vec![7.0; 4000]];
        (sides[0][1], sides[1][0]) = (7.0 + gap, 7.0 + gap);
        sides.map(|side| tensor(DType::Bf16, &side, 4000))
    };
    let [actual, expected] = flipped(1.0 / 32.0);
    let report = judged(Operands::new(&actual, &expected), "logits");
    assert_eq!((report.verdict, figure(&report, "top1")), (Verdict::Pass, 0.0));
    assert!(!passes(&actual, &expected, "logits:min_top1=0.5"));
    let [actual, expected] = flipped(0.5);
    assert!(
        !passes(&actual, &expected, "logits") && passes(&actual, &expected, "logits:max_kl=1e-3")
    );
}

#[test]
fn a_baseline_sets_the_bounds_unless_it_is_far_off() {
    let values = logits(100, 500, 8);
    let run = |noise, seed| tensor(DType::F32, &noisy(&values, noise, seed), 500);
    for (noise, trusted, verdict) in
        [(0.12, 0.1, Verdict::Pass), (0.3, 0.1, Verdict::Fail), (2.0, 2.0, Verdict::Fail)]
    {
        let (actual, expected, baseline) = (run(noise, 9), run(0.0, 0), run(trusted, 10));
        let operands = Operands::new(&actual, &expected).with(Role::Baseline, &baseline);
        assert_eq!(judged(operands, "logits").verdict, verdict, "{noise}");
    }
}

#[test]
fn a_pass_that_proves_little_warns() {
    let large = Vec::from_iter(logits(4, 50, 11).into_iter().map(|x| x + 300.0));
    for (classes, code) in [(50, "wide_tolerance"), (1, "constant_would_pass")] {
        let (actual, expected) =
            (tensor(DType::Bf16, &large, classes), tensor(DType::F32, &large, classes));
        assert_eq!(judged(Operands::new(&actual, &expected), "logits").warnings[0].code, code);
        assert_eq!(asserts_quietly(Operands::new(&actual, &expected), "logits"), Ok(false));
    }
}
