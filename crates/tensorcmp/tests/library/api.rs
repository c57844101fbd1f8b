//! The library as a test author meets it.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use half::{bf16, f16};
use tensorcmp::{
    Comparison, DType, Detail, ErrorCode, NamedTensors, TensorView, Tier, assert_close,
    criteria::Xla,
};

#[test]
fn the_assertion_borrows_whatever_it_is_given() {
    let owned = vec![1_f32, 2.0];
    assert_close!(owned, [1.0, 2.0]);
    assert_close!(&owned[..], owned);
    assert_close!(owned[0], 1_u8, "exact");
    assert_close!([f16::ONE], [bf16::ONE]);
    assert_close!(owned, [1.05_f32, 2.0], Xla::new().tolerance(0.05));
    assert_close!([0.1_f32, f32::NAN], [0.1, f64::NAN], equal_nan = true);
    assert_close!([1.05, f64::NAN], [1.0, f64::NAN], atol = 0.1, equal_nan = true,);
    assert_close!(owned.iter().map(|x| x * 2.0).collect::<Box<[_]>>(), [2, 4]);
}

#[test]
#[should_panic(expected = "`output` is not close to `[1.0, 2.0]`\nFAIL f64 [2]\n  finding   ")]
fn the_assertion_shows_the_report() {
    let output = [1.0, 2.5];
    assert_close!(output, [1.0, 2.0]);
}

#[test]
#[should_panic(expected = "cannot compare `1.0` with `1.0`: criterion allclose: atol must be")]
fn the_assertion_fails_on_misuse() {
    assert_close!(1.0, 1.0, atol = -1.0);
}

#[test]
fn each_level_of_detail_adds_to_the_last() {
    let expected = Vec::from_iter((1..=1024).map(|k| k as f32));
    let mut actual = expected.clone();
    actual[992..].fill(0.0);
    let [actual, expected] =
        [&actual, &expected].map(|values| TensorView::from_slice(values, &[32, 32]).unwrap());
    let [actuals, expecteds] = [&actual, &expected].map(|view| {
        let mut tensors = NamedTensors::new("model");
        ["x", "y"].into_iter().for_each(|name| tensors.insert(name, view.clone()).unwrap());
        tensors
    });
    let mut pages = Vec::new();
    for detail in [Detail::Metrics, Detail::Findings, Detail::Map, Detail::Full] {
        let comparison = Comparison::new().detail(detail);
        let named = comparison.compare_named(&actuals, &expecteds).unwrap();
        assert_eq!(named.summary.undiagnosed, if detail == Detail::Metrics { 2 } else { 0 });
        pages.push(named.to_html().len());
        for report in [comparison.compare(&actual, &expected).unwrap(), named] {
            assert_eq!(report.tensors[0].mismatches, Some(32));
            assert_eq!(report.tensors[0].findings.is_empty(), detail == Detail::Metrics);
            assert_eq!(report.to_string().contains("\n  map "), detail >= Detail::Map);
        }
    }
    assert!(pages.is_sorted_by(|less, more| less < more), "{pages:?}");
}

#[test]
fn a_tier_that_the_cpu_lacks_is_an_error() {
    let foreign = if cfg!(target_arch = "aarch64") { Tier::Avx2 } else { Tier::Neon };
    let error = Comparison::new().tier(foreign).allclose(1.0, 1.0).unwrap_err();
    assert!(error.to_string().starts_with(&format!("this CPU has no {foreign}")));
}

#[test]
fn a_comparison_can_be_given_up() {
    // Far too long to finish.
    let endless =
        TensorView::builder(&[1], DType::U8, &[1 << 50]).strides(0, &[0]).build().unwrap();
    for threads in [1, 2] {
        let (asked, caller) = (AtomicUsize::new(0), std::thread::current().id());
        let comparison = Comparison::new().threads(threads).stop_if(move || {
            assert_eq!(std::thread::current().id(), caller);
            asked.fetch_add(1, Relaxed) > 2
        });
        assert_eq!(
            comparison.allclose(&endless, &endless).unwrap_err().code(),
            ErrorCode::Interrupted
        );
        assert_eq!(
            comparison.compare(&endless, &endless).unwrap_err().code(),
            ErrorCode::Interrupted
        );
    }
}

#[cfg(feature = "ndarray")]
#[test]
fn ndarrays_are_read_in_place() {
    use ndarray::{Array, Array2, array, s};

    let matrix = Array::from_shape_fn((70, 90), |(i, j)| (100 * i + j) as f32);
    assert_close!(
        matrix.t(),
        Array::from_shape_fn((90, 70), |(j, i)| (100 * i + j) as f64),
        "exact"
    );
    assert_close!(matrix.slice(s![..2;-1, 1..6;2]), array![[101, 103, 105], [1, 3, 5]], "exact");
    assert_close!(array![1, 2].broadcast((2, 2)).unwrap(), array![[1, 2], [1, 2]], "exact");
    assert_close!(Array2::<f32>::zeros((0, 3)), matrix.slice(s![..0, ..3]));
    assert_eq!(tensorcmp::allclose(&matrix, matrix.slice(s![..;-1, ..]), "auto"), Ok(false));
}
