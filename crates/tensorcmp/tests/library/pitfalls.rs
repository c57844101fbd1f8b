//! Inputs that other comparators get wrong. Each stands for a kind of fault.

use tensorcmp::{Comparison, DType, NamedTensors, TensorView, Value, Verdict};

use crate::support::{Tensor, normals, passes, report, under};

const INF: f64 = f64::INFINITY;

fn softmax(logits: &[f64]) -> Vec<f64> {
    let total: f64 = logits.iter().map(|x| x.exp()).sum();
    logits.iter().map(|x| x.exp() / total).collect()
}

fn singles(values: impl IntoIterator<Item = f64>) -> Tensor {
    Tensor::from_values(DType::F32, values)
}

#[test]
fn integer_differences_neither_wrap_nor_round() {
    let largest_error = |report: tensorcmp::TensorReport| {
        (report.verdict, report.metrics.unwrap().max_abs_error.unwrap())
    };
    assert_eq!(
        largest_error(report(i8::MIN, i8::MAX, "allclose:atol=1")),
        (Verdict::Fail, Value::Int(255))
    );
    assert_eq!(
        largest_error(report(i64::MIN, i64::MAX, "allclose:atol=1")),
        (Verdict::Fail, Value::Int(u64::MAX.into()))
    );
    assert!(!passes((1 << 30) + 50, 1_i32 << 30, "allclose:atol=1"));
    assert!(passes(4_u64, 5_u64, "allclose:atol=1"));
    assert!(!passes(u64::MAX, -1_i64, "allclose:atol=1e19"));
    assert!(!passes((1_i64 << 53) + 1, 0_i64, "allclose:atol=9007199254740992"));
    assert!(
        !passes((1_i64 << 53) + 1, 2_f64.powi(53), "exact")
            && !passes((1_i64 << 53) + 1, 2_f64.powi(53), "allclose")
    );
}

#[test]
fn an_infinity_matches_only_itself() {
    assert!(
        !passes(1.0, INF, "allclose:rtol=1e-5")
            && !passes(1_f32, f32::INFINITY, "allclose:rtol=1e-5")
    );
    assert!(!passes(INF, f64::MAX, "allclose:rtol=2") && !passes(-INF, INF, "allclose:rtol=2"));
    assert!(passes(1.0, INF, "paddle:rtol=1e-5"));
    assert!(passes(-INF, -INF, "auto"));
}

#[test]
fn an_overflowing_bound_passes_nothing_wrong() {
    assert!(!passes(-f64::MAX, f64::MAX, "allclose:rtol=1.5"));
    let z = |re: f64| num_complex::Complex::new(re, 1.5e308);
    assert!(!passes(z(1e308), z(1.5e308), "allclose:rtol=1e-3"));
}

#[test]
fn narrow_floats_take_a_tolerance() {
    let [actual, expected] = [1.125, 1.0].map(|x| Tensor::from_values(DType::F8E4M3Fn, [x]));
    let report = report(actual, expected, "allclose:rtol=0.2");
    assert_eq!(
        (report.verdict, report.metrics.unwrap().max_ulp),
        (Verdict::Pass, Some(Value::Int(1)))
    );
}

#[test]
fn shapes_are_never_broadcast() {
    for criterion in ["auto", "allclose:atol=100", "numpy", "migraphx", "metric:max_rel_l2=1"] {
        assert_eq!(report([0.0; 0], 7.0, criterion).verdict, Verdict::ShapeMismatch);
        let column =
            report([1.0; 4], TensorView::from_slice(&[1.0; 4], &[4, 1]).unwrap(), criterion);
        assert_eq!(column.verdict, Verdict::ShapeMismatch);
        assert!(column.message.unwrap().contains("the element counts agree"));
    }
}

#[test]
fn a_missing_tensor_fails_by_name() {
    let named = |names: &[&str]| {
        let mut tensors = NamedTensors::new("input");
        names.iter().for_each(|name| {
            tensors.insert(*name, TensorView::from_slice(&[1.0], &[1]).unwrap()).unwrap()
        });
        tensors
    };
    let (x, x_and_y) = (named(&["x"]), named(&["x", "y"]));
    let verdicts = |actual, expected| {
        assert_eq!(Comparison::new().allclose_named(actual, expected), Ok(false));
        let report = Comparison::new().compare_named(actual, expected).unwrap();
        assert_eq!((report.verdict, &report.tensors[1].name[..]), (Verdict::Fail, "y"));
        report.tensors.iter().map(|tensor| tensor.verdict).collect::<Vec<_>>()
    };
    assert_eq!(verdicts(&x, &x_and_y), [Verdict::Pass, Verdict::Missing]);
    assert_eq!(verdicts(&x_and_y, &x), [Verdict::Pass, Verdict::Unexpected]);
}

#[test]
fn zeros_do_not_pass_for_small_values() {
    let probabilities = softmax(&normals(400_000, 1));
    for dtype in [DType::F32, DType::F16, DType::Bf16] {
        let (zeros, expected) = (
            Tensor::from_values(dtype, vec![0.0; 400_000]),
            singles(probabilities.iter().copied()),
        );
        assert!(
            !passes(&zeros, &expected, "auto")
                && passes(&zeros, &expected, "allclose:rtol=1e-2,atol=1e-2")
        );
        assert!(passes(Tensor::from_values(dtype, expected.values()), &expected, "auto"));
    }
}

#[test]
fn constants_and_zeros() {
    let ramp: Vec<f64> = (0..=100).map(|k| 0.5 + f64::from(k) / 200.0).collect();
    assert!(passes([0.75; 101], &ramp, "allclose:atol=0.5"));
    let ones = report([1.0; 101], &ramp, "metric:min_pearson=0.99");
    assert_eq!((ones.verdict, ones.metrics.unwrap().pearson), (Verdict::Fail, None));

    let zeros = report([0_f32; 100], [0_f32; 100], "auto");
    let metrics = zeros.metrics.unwrap();
    assert_eq!(zeros.verdict, Verdict::Pass);
    assert_eq!([metrics.max_abs_error, metrics.max_ulp].map(|x| x.unwrap().real()), [0.0; 2]);
    assert_eq!(
        [metrics.max_rel_error, metrics.mean_abs_error, metrics.rms_error, metrics.rel_l2],
        [Some(0.0); 4]
    );
}

#[test]
fn the_worst_element_is_not_the_first() {
    let report = report([1.001_f32, 1.001, 1.001, 1.001, 1.001, 1.001, 50.0], [1_f32; 7], "auto");
    assert_eq!((report.mismatches, &report.worst[0].index[..]), (Some(7), &[6][..]));
}

#[test]
fn squares_do_not_overflow() {
    assert_eq!(
        report([2e38_f32, 3e38], [2e38_f32, 3e38], "auto").metrics.unwrap().cosine,
        Some(1.0)
    );
}

#[test]
fn indices_have_64_bits() {
    // Pages of zeros that are never written take no memory.
    let len = (1 << 31) + 16;
    let (mut actual, expected) = (vec![0_u8; len], vec![0_u8; len]);
    actual[len - 1] = 1;
    assert_eq!(under("exact").allclose(&actual, &expected), Ok(false));
    let report = under("exact").compare(&actual, &expected).unwrap().tensors.remove(0);
    assert_eq!((report.mismatches, &report.worst[0].index[..]), (Some(1), &[len - 1][..]));
}

const SIDE: usize = 48;
const DEPTH: usize = 4097;

/// The product over the first `depth` terms, added by `add_tile` 128 at a time.
fn matmul(
    x: &[f64],
    y: &[f64],
    depth: usize,
    add_tile: impl Fn(f64, &[f64], &[f64]) -> f64,
) -> Vec<f64> {
    let dot = |x: &[f64], y: &[f64]| {
        x[..depth].chunks(128).zip(y.chunks(128)).fold(0.0, |sum, (x, y)| add_tile(sum, x, y))
    };
    x.chunks(DEPTH)
        .flat_map(|x| y.chunks(DEPTH).map(move |y| (x, y)))
        .map(|(x, y)| dot(x, y))
        .collect()
}

fn in_f64(sum: f64, x: &[f64], y: &[f64]) -> f64 {
    sum + x.iter().zip(y).map(|(x, y)| x * y).sum::<f64>()
}

fn in_f32(sum: f64, x: &[f64], y: &[f64]) -> f64 {
    (sum as f32 + x.iter().zip(y).map(|(&x, &y)| x as f32 * y as f32).sum::<f32>()).into()
}

#[test]
fn a_right_matmul_passes_where_its_sums_cancel() {
    let [x, y] = [1, 2].map(|seed| singles(normals(SIDE * DEPTH, seed)).values());
    let expected =
        Tensor::from_values(DType::F64, matmul(&x, &y, DEPTH, in_f64)).reshaped(&[SIDE, SIDE]);
    assert!(passes(
        singles(matmul(&x, &y, DEPTH, in_f32)).reshaped(&[SIDE, SIDE]),
        expected,
        "auto"
    ));
}

#[test]
fn a_matmul_that_drops_a_tile_fails() {
    let mut random = fastrand::Rng::with_seed(3);
    let [x, y] = [(); 2].map(|()| {
        Tensor::from_values(DType::Bf16, (0..SIDE * DEPTH).map(|_| random.f64())).values()
    });
    let product = |dtype, depth| {
        Tensor::from_values(dtype, matmul(&x, &y, depth, in_f32)).reshaped(&[SIDE, SIDE])
    };
    assert!(passes(product(DType::Bf16, DEPTH), product(DType::F32, DEPTH), "auto"));
    assert!(!passes(product(DType::Bf16, DEPTH - 128), product(DType::F32, DEPTH), "auto"));
}

#[test]
fn a_log_softmax_over_too_few_classes_fails() {
    const CLASSES: usize = 30_000;
    let logits = normals(4 * CLASSES, 4);
    let log_softmax = |dtype, summed: usize| {
        let rows = logits
            .chunks(CLASSES)
            .map(|row| (row, row[..summed].iter().map(|x| x.exp()).sum::<f64>().ln()));
        Tensor::from_values(dtype, rows.flat_map(|(row, total)| row.iter().map(move |x| x - total)))
            .reshaped(&[4, CLASSES])
    };
    let right = log_softmax(DType::F32, CLASSES);
    assert!(passes(log_softmax(DType::Bf16, CLASSES), &right, "auto"));
    assert!(!passes(log_softmax(DType::Bf16, CLASSES * 2 / 3), &right, "auto"));
}

#[test]
fn small_rows_are_not_hidden_by_large_ones() {
    let values = normals(64 * 96, 5);
    for dtype in [DType::F32, DType::F16, DType::Bf16] {
        let with_small_rows = |factor: f64| {
            let scaled = values
                .iter()
                .enumerate()
                .map(|(k, x)| if k / 96 % 4 == 0 { x * factor } else { *x });
            Tensor::from_values(dtype, scaled).reshaped(&[64, 96])
        };
        assert!(!passes(with_small_rows(0.0), with_small_rows(1.0 / 300.0), "auto"), "{dtype}");
    }
}

#[test]
fn masks_do_not_hide_a_live_score() {
    let scores = &normals(1_000_000, 6);
    let masked = |wrong: f64| {
        let live = move |k: usize| scores[k] * if k == 420_000 { wrong } else { 1.0 };
        (0..scores.len()).map(move |k| if k % 10_000 == 0 { live(k) } else { -1e9 })
    };
    let expected = singles(masked(1.0)).reshaped(&[1000, 1000]);
    for dtype in [DType::F32, DType::Bf16] {
        assert!(passes(
            Tensor::from_values(dtype, masked(1.0)).reshaped(&[1000, 1000]),
            &expected,
            "auto"
        ));
        assert!(!passes(
            Tensor::from_values(dtype, masked(1.5)).reshaped(&[1000, 1000]),
            &expected,
            "auto"
        ));
    }
}

#[test]
fn nans_do_not_slip_past_a_metric() {
    let expected = normals(1000, 7);
    let actual: Vec<f64> =
        expected.iter().enumerate().map(|(k, &x)| if k < 5 { x } else { f64::NAN }).collect();
    for criterion in ["metric:min_cosine=0.99", "metric:min_cosine=0.99,equal_nan=true"] {
        let report = report(&actual, &expected, criterion);
        assert_eq!((report.verdict, report.metrics.unwrap().cosine), (Verdict::Fail, Some(1.0)));
    }
}
