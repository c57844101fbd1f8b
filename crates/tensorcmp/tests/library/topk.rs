//! The criterion `topk`.

use tensorcmp::{
    AsTensor, Comparison, DType, ErrorCode, Operands, Report, Result, Role, TensorView,
};

use crate::support::{Tensor, under};

const SCORES: [f32; 10] = [5.0, 9.0, 5.0, 1.0, 7.0, f32::NAN, 2.0, -0.0, f32::NAN, 0.0];

/// Over two rows of five scores.
fn compare(comparison: &Comparison, actual: &[i64], expected: &[i32]) -> Result<Report> {
    let shape = if actual.len() == 2 { vec![2] } else { vec![2, actual.len() / 2] };
    let (actual, expected) =
        (TensorView::from_slice(actual, &shape)?, TensorView::from_slice(expected, &shape)?);
    let scores = TensorView::from_slice(&SCORES, &[2, 5])?;
    let operands = Operands::new(&actual, &expected).with(Role::Scores, &scores);
    let report = comparison.compare_operands(operands)?;
    assert_eq!(comparison.allclose_operands(operands), Ok(report.passed()));
    Ok(report)
}

fn finding(comparison: &Comparison, actual: &[i64], expected: &[i32]) -> Option<&'static str> {
    let report = compare(comparison, actual, expected).unwrap();
    let tensor = &report.tensors[0];
    assert_eq!((tensor.criteria[0].name, report.passed()), ("topk", tensor.findings.is_empty()));
    assert!(tensor.criteria[0].tightest.is_empty() && tensor.warnings.is_empty(), "{report}");
    tensor.findings.first().map(|own| own.code)
}

#[test]
fn indices_agree_if_they_select_equal_scores() {
    let (expected, any_order, ordered) =
        ([1, 4, 0, 0, 3, 1], Comparison::new(), under("topk:ordered=true"));
    for (actual, unordered_finding, ordered_finding) in [
        ([1, 4, 0, 0, 3, 1], None, None),
        ([1, 4, 2, 3, 0, 1], None, None),
        ([2, 1, 4, 0, 3, 1], None, Some("wrong_order")),
        ([1, 4, 3, 0, 3, 1], Some("wrong_choice"), Some("wrong_choice")),
        ([1, 0, 2, 0, 3, 1], Some("wrong_choice"), Some("wrong_choice")),
        ([1, 4, 0, 0, 0, 1], Some("repeated_index"), Some("repeated_index")),
        ([1, 4, 5, 0, 3, 1], Some("out_of_range"), Some("out_of_range")),
        ([1, 4, -3, 0, 3, 1], Some("out_of_range"), Some("out_of_range")),
    ] {
        assert_eq!(finding(&any_order, &actual, &expected), unordered_finding, "{actual:?}");
        assert_eq!(finding(&ordered, &actual, &expected), ordered_finding, "{actual:?}");
    }
    assert_eq!(finding(&any_order, &[1, 1, 0, 3], &[1, 1, 0, 3]), Some("repeated_index"));
}

#[test]
fn it_serves_argmax_and_sorting_and_near_ties() {
    assert_eq!(finding(&Comparison::new(), &[0, 2], &[2, 4]), None);
    assert_eq!(finding(&Comparison::new(), &[0, 0], &[0, 0]), None);
    assert_eq!(finding(&Comparison::new(), &[4, 0], &[1, 0]), Some("wrong_choice"));
    assert_eq!(finding(&under("topk:rtol=0.25"), &[4, 0], &[1, 0]), None);
    let sorted = [3, 0, 2, 4, 1, 2, 4, 1, 0, 3];
    assert_eq!(
        finding(&under("topk:ordered=true"), &[3, 2, 0, 4, 1, 4, 2, 1, 3, 0], &sorted),
        None
    );
}

#[test]
fn a_fault_is_found_in_any_batch_unless_it_is_masked() {
    let (rows, last) = (40_000, 39_999);
    let scores = Tensor::from_values(DType::F16, (0..rows * 4).map(|k| (k % 4).min(2) as f64))
        .reshaped(&[rows, 4]);
    let picks = |pick: &dyn Fn(usize) -> [u64; 2]| {
        Tensor::from_codes(DType::U8, (0..rows).flat_map(pick)).reshaped(&[rows, 2])
    };
    let (actual, expected) =
        (picks(&|row| [3, if row == last { 0 } else { 1 }]), picks(&|_| [1, 2]));
    let operands = Operands::new(&actual, &expected).with(Role::Scores, &scores);
    let report = Comparison::new().compare_operands(operands).unwrap();
    assert_eq!(report.tensors[0].worst[0].index, [last, 1]);
    assert!(report.to_string().contains("1 of 40,000 rows"), "{report}");
    let mask = Vec::from_iter((0..rows).map(|row| row != last));
    assert_eq!(Comparison::new().allclose_operands(operands.with(Role::Where, &mask)), Ok(true));
}

#[test]
fn misuse_is_an_error() {
    let code = |result: Result<bool>| result.unwrap_err().code();
    assert_eq!(code(tensorcmp::allclose([1], [1], "topk")), ErrorCode::Usage);
    let scores = TensorView::from_slice(&SCORES, &[2, 5]).unwrap();
    let with_scores = |x: &dyn AsTensor| {
        Comparison::new().allclose_operands(Operands::new(x, x).with(Role::Scores, &scores))
    };
    assert_eq!(code(with_scores(&[0, 1, 2])), ErrorCode::ShapeMismatch);
    assert_eq!(code(with_scores(&[0.0, 1.0])), ErrorCode::UnsupportedDtype);
}
