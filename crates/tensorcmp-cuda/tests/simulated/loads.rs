//! How much the kernels load, and how wide, as the stand-in counts it.

use tensorcmp::{AsTensor, Comparison, DType, Detail, Operands, Role, TensorView};

use crate::{
    harness::{Caller, check_views, stand_in, tensor, with_uploaded},
    support::{Tensor, normals, under},
};

/// A two-layer MLP whose hidden layer is rounded to bf16, and the same with no such rounding.
fn mlp(rows: usize, columns: usize) -> [Tensor; 2] {
    const HIDDEN: usize = 16;
    let (hidden, weights) = (normals(rows * HIDDEN, 1), normals(columns * HIDDEN, 2));
    [|x| half::bf16::from_f64(x).to_f64(), |x| x].map(|round: fn(f64) -> f64| {
        let hidden = Vec::from_iter(hidden.iter().map(|&x| round(x.max(0.1 * x))));
        let dot = |x: &[f64], w: &[f64]| x.iter().zip(w).map(|(x, w)| x * w).sum::<f64>();
        let row = |x| weights.chunks(HIDDEN).map(move |w| dot(x, w));
        Tensor::from_values(DType::Bf16, hidden.chunks(HIDDEN).flat_map(row))
            .reshaped(&[rows, columns])
    })
}

/// The bytes that `work` loads as vectors, and otherwise, as shares of `bytes`.
fn loads(bytes: usize, work: impl FnOnce()) -> [f64; 2] {
    let before = stand_in().counters();
    work();
    let after = stand_in().counters();
    let vectors = after.bytes_loaded_as_vectors - before.bytes_loaded_as_vectors;
    [vectors, after.bytes_loaded - before.bytes_loaded - vectors].map(|n| n as f64 / bytes as f64)
}

/// The other loads are `auto`'s samples, and the origins of a report's sums. Both have a ceiling.
/// With enough rows to judge columns by, the samples take in up to 64 rows.
#[test]
fn the_default_verdict_and_report_read_each_byte_once() {
    let caller = Caller::new();
    for (rows, columns) in [(8192, 256), (24, 50_257)] {
        let [actual, expected] = mlp(rows, columns);
        let mask = Tensor::from_codes(DType::Bool, (0..rows).map(|k| u64::from(k != 3)));
        let plain = Operands::of(&actual, &expected);
        for (operands, reports) in [(plain, false), (plain.with(Role::Where, &mask), true)] {
            with_uploaded(&caller, operands, |views| {
                let (views, auto) = (views.map(|&x| x as &dyn AsTensor), Comparison::new());
                let [vectors, others] = loads(2 * actual.bytes.len(), || match reports {
                    true => {
                        let report = auto.detail(Detail::Metrics).compare_operands(views).unwrap();
                        assert!(report.passed(), "{report}");
                    }
                    false => assert_eq!(auto.allclose_operands(views), Ok(true)),
                });
                let few = if reports { 0.25 } else { 0.1 };
                assert!((0.95..1.01).contains(&vectors) && others < few, "{vectors}, {others}");
            });
        }
    }
}

/// A strip that starts in the middle of a group loads one more.
#[test]
fn on_few_rows_the_columns_are_summed_in_the_same_reading() {
    for (rows, columns) in [(40, 50_257), (200, 4096)] {
        let [actual, expected] = mlp(rows, columns);
        let mask = Tensor::from_codes(DType::Bool, (0..rows).map(|k| u64::from(k != 3)));
        let operands = Operands::of(&actual, &expected).with(Role::Where, &mask);
        with_uploaded(&Caller::new(), operands, |views| {
            let (bytes, auto) = (2 * actual.bytes.len(), Comparison::new().detail(Detail::Metrics));
            let [vectors, others] = loads(bytes, || {
                assert_eq!(auto.allclose(views.actual, views.expected), Ok(true));
            });
            assert!((0.99..1.04).contains(&vectors) && others < 0.05, "{vectors}, {others}");
            let plain = Operands::of(views.actual, views.expected);
            for operands in [plain, views] {
                let views = operands.map(|&x| x as &dyn AsTensor);
                let [vectors, others] =
                    loads(bytes, || assert!(auto.compare_operands(views).unwrap().passed()));
                assert!((0.95..1.04).contains(&vectors) && others < 0.25, "{vectors}, {others}");
            }
        });
    }
}

/// A view that starts in the middle of a vector loads one more for each group.
#[test]
fn views_steps_and_integers_are_loaded_as_vectors() {
    let caller = Caller::specialising();
    let cases = [
        (DType::Bf16, "allclose:rtol=0.1"),
        (DType::F32, "ulp:max=2"),
        (DType::F16, "ulp:max=2"),
        (DType::I8, "exact"),
        (DType::I64, "exact"),
    ];
    for (dtype, criterion) in cases {
        let mut values = Vec::from_iter(normals(8 * 1001, 1).iter().map(|x| (20.0 * x).round()));
        let expected = tensor(dtype, &values);
        values[5 * 1001 + 77] += 30.0;
        let stored = [tensor(dtype, &values), expected];
        let buffers = stored.each_ref().map(|side| caller.upload(&side.bytes));
        for (first, shape) in [(0, [8, 1001]), (3, [8, 990])] {
            let on_device = buffers.each_ref().map(|side| {
                side.builder(dtype, &shape).strides(first, &[1001, 1]).build().unwrap()
            });
            let on_host = stored.each_ref().map(|side| {
                let builder = TensorView::builder(&side.bytes, dtype, &shape);
                builder.strides(first, &[1001, 1]).build().unwrap()
            });
            let comparison = under(criterion);
            let report = check_views(&comparison, on_device.each_ref(), on_host, criterion);
            assert_eq!(report.unwrap().tensors[0].mismatches, Some(1));
            let [vectors, others] = loads(2 * stored[0].bytes.len(), || {
                assert_eq!(comparison.allclose(&on_device[1], &on_device[1]), Ok(true));
            });
            assert!(vectors > 0.95 && others < 0.02, "{dtype} from {first}: {vectors}, {others}");
        }
    }
}

#[test]
fn a_small_verdict_is_one_copy_and_no_kernel() {
    let (caller, [actual, expected]) = (Caller::as_shipped(0), mlp(32, 64));
    let zeros = Tensor::from_values(DType::Bf16, [0.0; 32 * 64]).reshaped(&[32, 64]);
    for (actual, agree) in [(&actual, true), (&zeros, false)] {
        with_uploaded(&caller, Operands::of(actual, &expected), |views| {
            let before = stand_in().counters();
            assert_eq!(Comparison::new().allclose(views.actual, views.expected), Ok(agree));
            let after = stand_in().counters();
            assert_eq!(after.launches, before.launches);
            assert_eq!(after.synchronisations, before.synchronisations + 1);
        });
    }
}

#[test]
fn more_rows_in_doubt_than_the_list_holds() {
    let shape = [90_000, 32];
    let side = |value: fn(usize) -> f64| {
        Tensor::from_values(DType::Bf16, (0..shape[0] * shape[1]).map(value)).reshaped(&shape)
    };
    let (actual, expected) = (side(|k| [1.09, 0.91][k % 2]), side(|_| 1.0));
    with_uploaded(&Caller::new(), Operands::of(&actual, &expected), |views| {
        let comparison = under("auto:rtol=0.05").detail(Detail::Metrics);
        assert_eq!(comparison.allclose(views.actual, views.expected), Ok(false));
    });
}
