//! The numbers that `auto` chooses, and its tests of elements and rows.

use tensorcmp::{DType, Field, TensorReport};

use crate::support::{Tensor, is_complex, normals, passes, report};

fn param(report: &TensorReport, key: &str) -> Option<f64> {
    report.criteria[0].params.get(key).and_then(Field::as_f64)
}

fn figure(report: &TensorReport, key: &str) -> f64 {
    report.criteria[0].figures.get(key).and_then(Field::as_f64).unwrap()
}

fn scale(dtype: DType, values: impl IntoIterator<Item = f64>) -> f64 {
    let tensor = Tensor::from_values(dtype, values);
    param(&report(&tensor, &tensor, "auto"), "scale").unwrap()
}

#[test]
fn rtol_follows_the_coarser_type() {
    use DType::*;
    let table = [
        (F64, C128, 1e-10),
        (F64, C64, 5e-5),
        (Tf32, F32, 1.0 / 256.0),
        (F32, F16, 1.0 / 256.0),
        (F16, Bf16, 1.0 / 32.0),
        (F8E4M3Fn, Bf16, 0.125),
        (F32, F8E5M2, 0.25),
        (F8E8M0, F32, 0.0),
        (F32, F6E2M3, 0.0),
        (Bf16, I64, 0.0),
        (Bool, F16, 0.0),
    ];
    for (actual, expected, rtol) in table {
        let [actual, expected] =
            [actual, expected].map(|dtype| Tensor::from_bytes(dtype, vec![0; dtype.size()]));
        assert_eq!(param(&report(actual, expected, "auto"), "rtol"), Some(rtol));
    }
}

#[test]
fn a_correctly_rounded_cast_passes() {
    let floats =
        DType::ALL.iter().filter(|t| t.bits() >= 8 && !is_complex(**t) && t.name().contains('f'));
    for &dtype in floats.filter(|&&dtype| dtype != DType::F8E8M0) {
        // The last are all just short of a tie, where rounding does its worst.
        let ties = (1..5).map(|bits| vec![1.0 + 0.499 / f64::from(1 << bits); 500]);
        let bells = [1e-44, 1e-6, 1e-3, 2.0]
            .map(|size| normals(3000, 1).iter().map(|x| x.abs() * size).collect());
        for source in bells.into_iter().chain(ties) {
            assert!(
                passes(Tensor::from_values(dtype, source.iter().copied()), &source, "auto"),
                "{dtype} near {:e}",
                source[0]
            );
        }
    }
}

#[test]
fn scale_is_the_median_of_what_is_live() {
    assert_eq!(scale(DType::F32, [0.0, 0.0, 0.0, f64::NAN, f64::INFINITY, -1.0, 2.0, 4.0]), 2.0);
    assert_eq!(scale(DType::F32, vec![0.0; 10_000]), 0.0);
    assert_eq!(
        scale(DType::F32, (0..500_000).map(|k| if k == 333_333 { 0.25 } else { 0.0 })),
        0.25
    );
    // A sample that fell in step with the rows would see only the first column.
    assert_eq!(
        scale(DType::F32, (0..4096 * 64).map(|k| if k % 64 == 0 { 1000.0 } else { 1.0 })),
        1.0
    );
}

#[test]
fn masks_are_not_typical() {
    let scores = normals(200_000, 2);
    let masks = [
        (DType::F32, -1e4),
        (DType::Bf16, -1e4),
        (DType::F32, -1e9),
        (DType::F16, -65504.0),
        (DType::F32, f32::MIN.into()),
        (DType::F64, f64::MIN),
        (DType::F8E4M3Fn, -448.0),
        (DType::F8E4M3B11Fnuz, -30.0),
    ];
    for (dtype, mask) in masks {
        for (live_every, added) in [(2, 0.0), (3, 0.5), (1000, 0.5)] {
            let masked = scores
                .iter()
                .enumerate()
                .map(|(k, x)| if k % live_every == 0 { *x } else { mask + added * x });
            let scale = scale(dtype, masked);
            assert!((0.5..0.9).contains(&scale), "{dtype} with mask {mask}: {scale}");
        }
    }
    assert_eq!(scale(DType::F32, (0..10_000).map(|k| if k % 2 == 0 { 0.0 } else { -1e9 })), 0.0);
}

#[test]
fn masks_are_not_typical_beside_large_scores() {
    let scores = normals(256 * 256, 3);
    let masked = |size: f64| {
        let value = |(k, x): (usize, &f64)| {
            if k % 256 > 100 { -1e9 * (1 + k % 5) as f64 } else { x * size }
        };
        Tensor::from_values(DType::F32, scores.iter().enumerate().map(value)).reshaped(&[256, 256])
    };
    assert!((1500.0..2500.0).contains(&scale(DType::F32, masked(3000.0).values())));
    assert!(
        !passes(masked(0.0), masked(3000.0), "auto")
            && !passes(masked(300.0), masked(200.0), "auto")
    );
}

#[test]
fn large_negative_data_still_has_its_rows_judged() {
    let bell = normals(64 * 128, 3);
    let wide: Vec<f64> = bell.iter().map(|x| -1e6 * x.abs()).collect();
    let narrow: Vec<f64> = bell.iter().map(|x| -1e4 + 100.0 * x).collect();
    let with_a_small_value = [&[1.0], &narrow[1..]].concat();
    for values in [wide, narrow, with_a_small_value] {
        let scaled = |dtype, factor: f64| {
            Tensor::from_values(dtype, values.iter().map(|x| x * factor)).reshaped(&[64, 128])
        };
        assert!(passes(scaled(DType::Bf16, 1.0), scaled(DType::F32, 1.0), "auto"));
        let report = report(scaled(DType::Bf16, 1.025), scaled(DType::F32, 1.0), "auto");
        assert_eq!((report.mismatches, figure(&report, "failed_rows")), (Some(0), 64.0));
    }
}

#[test]
fn a_wild_value_gets_a_tolerance_that_passes() {
    let expected = Tensor::from_values(DType::F32, normals(8192, 8));
    let actual = Tensor::from_values(DType::F32, [&[1e30], &expected.values()[1..]].concat());
    assert!(passes(
        &actual,
        &expected,
        &report(&actual, &expected, "auto").criteria[0].tightest[0]
    ));
}

#[test]
fn masks_do_not_count_toward_a_rows_size() {
    let causal = |factor: f64| {
        let scores = normals(128 * 128, 4).into_iter().enumerate();
        Tensor::from_values(
            DType::Bf16,
            scores.map(|(k, x)| if k % 128 > k / 128 { -1e4 } else { x * factor }),
        )
        .reshaped(&[128, 128])
    };
    let report = report(causal(1.02), causal(1.0), "auto");
    assert!(report.mismatches == Some(0) && figure(&report, "failed_rows") > 100.0);
}

#[test]
fn each_row_is_judged_wherever_blocks_and_tiles_cut_it() {
    for (shape, rows, row_len) in
        [([700, 777], 700, 777), ([3, 300_001], 3, 300_001), ([1003, 5], 143, 35), ([1, 7], 1, 7)]
    {
        let len = shape[0] * shape[1];
        let expected =
            Tensor::from_values(DType::F32, normals(9973, 5)).tiled(len).reshaped(&shape);
        for wrong_row in [0, (1 << 18) / row_len % rows, rows - 1] {
            let biased = expected
                .values()
                .into_iter()
                .enumerate()
                .map(|(k, x)| if k / row_len == wrong_row { x * 1.00003 } else { x });
            let report =
                report(Tensor::from_values(DType::F32, biased).reshaped(&shape), &expected, "auto");
            assert_eq!(
                (report.mismatches, figure(&report, "rows"), figure(&report, "failed_rows")),
                (Some(0), rows as f64, 1.0)
            );
            let start = wrong_row * row_len;
            assert_eq!(
                report.criteria[0].figures.get("first_failed_row"),
                Some(&vec![start / shape[1], start % shape[1]].into())
            );
            assert_eq!(report.worst[0].index[0] * shape[1] / row_len, wrong_row);
        }
    }
}

#[test]
fn a_row_on_the_edge_gets_one_verdict() {
    // With rtol 1/4 and scale 16, a row of ones may be off by exactly 1/8.
    let row = |error: f64| Tensor::from_values(DType::F64, vec![1.0 + error; 5000]);
    assert!(passes(row(0.125), row(0.0), "auto:rtol=0.25,scale=16"));
    assert!(!passes(row(0.125 + 1e-9), row(0.0), "auto:rtol=0.25,scale=16"));
}

#[test]
fn rows_are_judged_at_any_magnitude() {
    for (dtype, bias, sizes) in
        [(DType::F32, 3e-5, [1e-36, 1e37]), (DType::F64, 6e-11, [1e-300, 1e307])]
    {
        for size in sizes {
            let scaled = |factor: f64| {
                Tensor::from_values(dtype, normals(300, 6).iter().map(|x| x * size * factor))
            };
            assert!(
                passes(scaled(1.0 + bias / 10.0), scaled(1.0), "auto"),
                "{dtype} near {size:e}"
            );
            assert!(!passes(scaled(1.0 + bias), scaled(1.0), "auto"), "{dtype} near {size:e}");
        }
    }
}

#[test]
fn the_printed_numbers_paste_back() {
    let expected = Tensor::from_values(DType::F32, normals(10_000, 7));
    let actual = Tensor::from_values(DType::Bf16, expected.values().iter().map(|x| x + 0.03));
    let first = report(&actual, &expected, "auto");
    let again = report(&actual, &expected, &first.criteria[0].spec);
    assert!(
        first.criteria[0].spec.starts_with("auto:rtol=0.03125,scale=0.6")
            && first.mismatches > Some(0)
    );
    assert_eq!(
        (again.mismatches, &again.criteria[0].figures),
        (first.mismatches, &first.criteria[0].figures)
    );
}

/// Row 3 is a hundred times the size of the others, and every error is of its own row's size.
fn with_a_large_row() -> [Vec<f64>; 2] {
    let gain = |k: usize| if k / 200 == 3 { 100.0 } else { 1.0 };
    let scaled = |seed| normals(40 * 200, seed).into_iter().enumerate().map(|(k, x)| x * gain(k));
    let expected: Vec<_> = scaled(9).collect();
    [expected.iter().zip(scaled(10)).map(|(e, noise)| e + 3e-6 * noise).collect(), expected]
}

fn matrix(values: &[f64]) -> Tensor {
    Tensor::from_values(DType::F32, values.iter().copied()).reshaped(&[40, 200])
}

#[test]
fn a_large_row_has_its_own_scale() {
    let [actual, expected] = with_a_large_row().map(|values| matrix(&values));
    let first = report(&actual, &expected, "auto");
    assert_eq!((first.verdict, first.mismatches), (tensorcmp::Verdict::Pass, Some(0)));
    assert!(!tensorcmp::isclose(&actual, &expected, "auto").unwrap().contains(&false));

    let spec = &first.criteria[0].spec;
    assert!(spec.ends_with(",adaptive=true") && passes(&actual, &expected, spec));
    // This is the text that release 0.1.0 printed here.
    assert!(passes(&actual, &expected, &spec.replace("adaptive", "per_row")));
    for strict in [&spec.replace(",adaptive=true", ""), "auto:per_row=false"] {
        assert!(report(&actual, &expected, strict).mismatches > Some(0), "{strict}");
    }
}

#[test]
fn a_large_row_excuses_no_fault_in_itself_or_elsewhere() {
    for (index, error) in [(3 * 200 + 150, 0.03), (39 * 200 + 7, 3e-4)] {
        let [mut actual, expected] = with_a_large_row();
        actual[index] += error;
        let (actual, expected) = (matrix(&actual), matrix(&expected));
        let report = report(&actual, &expected, "auto");
        assert_eq!(report.mismatches, Some(1));
        assert_eq!(report.worst[0].index, [index / 200, index % 200]);
        assert!(passes(&actual, &expected, &report.criteria[0].tightest[0]));
        let close = tensorcmp::isclose(&actual, &expected, "auto").unwrap();
        assert_eq!(Vec::from_iter((0..close.len()).filter(|&k| !close[k])), [index]);
    }
}

#[test]
fn outliers_fills_and_masks_do_not_make_a_row_large() {
    let fills: [fn(usize) -> Option<f64>; 7] = [
        |column| (column > 20).then_some(1e9),
        |column| (column > 20).then_some(-100.0 + (column % 7) as f64),
        |column| (column > 20).then_some(-100.0 * (1 + column % 3) as f64),
        |column| (column > 20).then_some(if column % 2 == 0 { 1000.0 } else { -1000.0 }),
        |column| (column % 2 == 1).then_some(100.0 * (column as f64 - 100.0)),
        |column| (column > 0).then_some(-1e4),
        |column| (column > 0).then_some(if column < 10 { 1000.0 } else { 0.0 }),
    ];
    for fill in fills {
        let mut expected = normals(40 * 200, 11);
        (0..200).for_each(|k| expected[600 + k] = fill(k).unwrap_or(0.5));
        let mut actual = expected.clone();
        actual[600] += 1e-3;
        assert_eq!(report(matrix(&actual), matrix(&expected), "auto").mismatches, Some(1));
    }
}
