//! Small launches of every kernel and of the hot variants, for `scripts/check-kernels` to record.

use tensorcmp::{
    AsTensor,
    DType::{self, *},
    Detail, Operands, Role,
};

use crate::{
    cases::CRITERIA,
    harness::{Caller, check, check_operands, check_views, tensor, with_uploaded},
    scaled::{self, INT8, Quantised},
    support::{Tensor, normals, under},
};

/// Rows of 32, with one element far off and one that is not finite.
fn pair([actual, expected]: [DType; 2], rows: usize) -> [Tensor; 2] {
    let mut values = normals(rows * 32, 1);
    values[40] = f64::INFINITY;
    let expected = Tensor::from_values(expected, values.iter().copied()).reshaped(&[rows, 32]);
    values[9] += 3.0;
    [Tensor::from_values(actual, values).reshaped(&[rows, 32]), expected]
}

#[test]
#[ignore = "scripts/check-kernels runs it"]
fn hot() {
    let caller = Caller::specialising();
    for dtypes in [[F32, F32], [F16, F16], [Bf16, Bf16], [F16, F32], [Bf16, F32]] {
        let [actual, expected] = pair(dtypes, 6);
        let (a, e) = (caller.upload(&actual.bytes), caller.upload(&expected.bytes));
        let (a, e) = (a.view(&actual), e.view(&expected));
        for comparison in ["allclose:rtol=0.01", "auto"].map(under) {
            assert_eq!(comparison.allclose(&a, &e), Ok(false));
            assert_eq!(comparison.compare(&a, &e).unwrap().tensors[0].mismatches, Some(1));
        }
    }
}

#[test]
#[ignore = "scripts/check-kernels runs it"]
fn hot_with_masks() {
    let caller = Caller::specialising();
    let dense = Tensor::from_codes(Bool, (0..6 * 32).map(|k| u64::from(k % 7 != 0)));
    for mask in [dense.reshaped(&[6, 32]), Tensor::from_codes(I64, [1, 1, 0, 1, 0, 1])] {
        for dtypes in [[F32, F32], [Bf16, Bf16], [F16, F32]] {
            let [actual, expected] = pair(dtypes, 6);
            let operands = Operands::of(&actual, &expected).with(Role::Where, &mask);
            with_uploaded(&caller, operands, |views| {
                let views = views.map(|&view| view as &dyn AsTensor);
                assert_eq!(under("auto").allclose_operands(views), Ok(false));
                let report = under("auto").compare_operands(views).unwrap();
                assert_eq!(report.tensors[0].mismatches, Some(1));
            });
        }
    }
}

/// With enough rows to judge columns, a verdict and a report read by strips.
#[test]
#[ignore = "scripts/check-kernels runs it"]
fn hot_strips() {
    let caller = Caller::specialising();
    let mask = Tensor::from_codes(Bool, (0..33).map(|k| u64::from(k != 3)));
    let dense = Tensor::from_codes(Bool, (0..33 * 35).map(|k| u64::from(k % 7 != 0)));
    let dense = dense.reshaped(&[33, 35]);
    let masked = [([F16, F32], Some(&mask)), ([Bf16; 2], Some(&dense))];
    for (dtypes, mask) in [([F32; 2], None), ([Bf16; 2], None)].into_iter().chain(masked) {
        let [actual, expected] = pair(dtypes, 34).map(|x| x.tiled(33 * 35).reshaped(&[33, 35]));
        let plain = Operands::of(&actual, &expected);
        let operands = mask.map_or(plain, |mask| plain.with(Role::Where, mask));
        with_uploaded(&caller, operands, |views| {
            let views = views.map(|&view| view as &dyn AsTensor);
            assert_eq!(under("auto").allclose_operands(views), Ok(false));
            assert!(!under("auto").compare_operands(views).unwrap().passed());
        });
    }
}

/// The parts of the fast path that dense floats under a plain bound do not reach.
#[test]
#[ignore = "scripts/check-kernels runs it"]
fn hot_otherwise() {
    let caller = Caller::specialising();
    let cases = [
        ([F8E4M3Fn; 2], "auto"),
        ([Bf16; 2], "auto:allow=0.001"),
        ([F16, F32], "ulp:max=1"),
        ([I8; 2], "exact"),
        ([I64; 2], "exact"),
    ];
    for (dtypes, criterion) in cases {
        let mut values = Vec::from_iter(normals(6 * 32, 1).iter().map(|x| (8.0 * x).round()));
        let expected = tensor(dtypes[1], &values);
        values[9] += 60.0;
        let actual = tensor(dtypes[0], &values);
        with_uploaded(&caller, Operands::of(&actual, &expected), |views| {
            let comparison = under(criterion).detail(Detail::Metrics);
            assert_eq!(comparison.allclose(views.actual, views.expected), Ok(false));
            assert!(comparison.compare(views.actual, views.actual).unwrap().passed());
        });
    }
    let [_, expected] = pair([Bf16; 2], 6);
    let buffer = caller.upload(&expected.bytes);
    let sliced = buffer.builder(Bf16, &[4, 40]).strides(3, &[45, 1]).build().unwrap();
    assert_eq!(under("auto").allclose(&sliced, &sliced), Ok(true));
    assert!(under("auto").compare(&sliced, &sliced).unwrap().passed());
    let same = buffer.view(&expected);
    let with_baseline = Operands::new(&same, &same).with(Role::Baseline, &same);
    assert_eq!(under("baseline").allclose_operands(with_baseline), Ok(true));
}

#[test]
#[ignore = "scripts/check-kernels runs it"]
fn with_scales() {
    let original = Tensor::from_values(Bf16, normals(3 * 200, 1)).reshaped(&[3, 200]);
    let mut actual = Quantised::of(&original, INT8);
    actual.scales.bytes[..4].fill(0);
    assert!(!scaled::check(&Caller::new(), &actual, &original).passed());
    let caller = Caller::specialising();
    let expected = caller.upload(&original.bytes);
    actual.with_uploaded(&caller, |actual| {
        for criterion in ["quantized", "allclose"] {
            assert_eq!(under(criterion).allclose(actual, expected.view(&original)), Ok(false));
        }
    });
    assert!(check(&Caller::new(), &original, &original, "quantized").unwrap().passed());
}

#[test]
#[ignore = "scripts/check-kernels runs it"]
fn general_with_extras() {
    let (caller, [actual, expected]) = (Caller::new(), pair([F32; 2], 40));
    let mask = Tensor::from_codes(Bool, (0..40).map(|k| u64::from(k != 3)));
    let atol = Tensor::from_values(F16, [0.5; 32]);
    let before = Tensor::from_values(F32, normals(40 * 32, 3)).reshaped(&[40, 32]);
    let masked = Operands::of(&actual, &expected).with(Role::Where, &mask);
    assert!(check_operands(&caller, masked.with(Role::Atol, &atol), "allclose").is_some());
    assert!(check_operands(&caller, masked.with(Role::Before, &before), "auto").is_some());
    assert!(check_operands(&caller, masked.with(Role::Baseline, &before), "baseline").is_some());
}

#[test]
#[ignore = "scripts/check-kernels runs it"]
fn general() {
    let (caller, mut random) = (Caller::new(), fastrand::Rng::with_seed(1));
    for (criterion, dtype) in CRITERIA.iter().zip([F32, Bf16, F16].into_iter().cycle()) {
        let [actual, expected] = pair([dtype; 2], 2);
        check(&caller, &actual, &expected, criterion);
    }
    for dtypes in [[I64, U64], [C64, C128], [F8E4M3Fn, F64], [I4, Bool]] {
        let [actual, expected] = dtypes.map(|dtype| Tensor::random_bits(dtype, 9, &mut random));
        assert!(check(&caller, &actual, &expected, "allclose ulp").is_some());
    }
    // Two tiles, with a row across them, and a layout that is not dense.
    let stored = Tensor::from_values(F32, normals(1200, 2));
    let buffer = caller.upload(&stored.bytes);
    let on_device =
        ["ab", "ba"].map(|tag| buffer.builder(F32, &[12, 100]).layout(tag).build().unwrap());
    let on_host = ["ab", "ba"].map(|tag| {
        tensorcmp::TensorView::builder(&stored.bytes, F32, &[12, 100]).layout(tag).build().unwrap()
    });
    assert!(check_views(&under("auto"), on_device.each_ref(), on_host, "transposed").is_some());
    // The sample has too few live values.
    let sparse = Tensor::from_values(F16, (0..9000).map(|k| f64::from(k % 500 == 1)));
    let buffer = caller.upload(&sparse.bytes);
    assert_eq!(under("auto").allclose(buffer.view(&sparse), buffer.view(&sparse)), Ok(true));
}
