//! The verdicts recorded from the upstream code.

use tensorcmp::DType;

use crate::{
    cases::Case,
    harness::{Caller, assert_same_summary},
    support::{Tensor, bare},
};

/// The fast path takes up to this many neighbours together.
const GROUP: usize = 16;

pub(crate) fn check_with_general_kernels(caller: &Caller, file: &str, device: &str) {
    for case in Case::all(file) {
        let (a, e) = (caller.upload(&case.actual.bytes), caller.upload(&case.expected.bytes));
        let comparison = bare(&case.criterion);
        let report =
            case.check(&comparison, [a.view(&case.actual), e.view(&case.expected)], device);
        assert!(case.actual.bytes.is_empty() || report.tensors[0].device == Some(device));
        let reference = comparison.compare(&case.actual, &case.expected).unwrap();
        assert_same_summary(&report, &reference, &case.record["id"].to_string());
    }
}

/// Each element fills a group, so that the fast path would be caught accepting it wrongly.
fn check_with_fast_kernels(file: &str) {
    let (caller, hot) = (Caller::specialising(), [DType::F32, DType::F16, DType::Bf16]);
    let is_hot =
        |case: &Case| hot.contains(&case.actual.dtype) && case.actual.dtype == case.expected.dtype;
    let mut checked = 0;
    for case in Case::all(file).filter(is_hot) {
        let Some(close) = case.close.as_ref().filter(|close| !close.is_empty()) else { continue };
        let [actual, expected] = [&case.actual, &case.expected].map(|side| {
            let groups = side.bytes.chunks(side.dtype.size()).flat_map(|code| code.repeat(GROUP));
            Tensor::from_bytes(side.dtype, groups.collect())
        });
        let (a, e) = (caller.upload(&actual.bytes), caller.upload(&expected.bytes));
        let (id, comparison) = (&case.record["id"], bare(&case.criterion));
        let answer = comparison.allclose(a.view(&actual), e.view(&expected));
        assert_eq!(answer, comparison.allclose(&actual, &expected), "{id}");
        for (k, &close) in close.iter().enumerate().filter(|_| file != "migraphx") {
            let [a, e] = [&a, &e].map(|side| {
                side.builder(actual.dtype, &[GROUP]).strides(k * GROUP, &[1]).build().unwrap()
            });
            assert_eq!(comparison.allclose(a, e), Ok(close), "{id}, element {k}");
        }
        checked += 1;
    }
    assert!(checked > 0);
}

macro_rules! files {
    ($($name:ident),*) => {$(
        #[test]
        fn $name() {
            check_with_general_kernels(&Caller::new(), stringify!($name), "cuda:0");
            check_with_fast_kernels(stringify!($name));
        }
    )*};
}

files!(cutlass, migraphx, numpy, onednn, paddle, torch, xla);
