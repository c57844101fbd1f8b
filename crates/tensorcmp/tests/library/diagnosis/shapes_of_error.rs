//! Swizzles, trends, and errors that make sense row by row.

use serde_json::json;
use tensorcmp::DType;

use super::{COLUMNS, ROWS, assert_explained, assert_first, findings_for, matrix};
use crate::support::{Tensor, normals, report};

#[test]
fn scales_in_the_128_by_4_order_at_any_rank() {
    // Scales take few values, so one alone says little about where it came from.
    let values = Vec::from_iter(normals(384 * 12, 1).iter().map(|x| (2.0 * x).round().exp2()));
    let source =
        |k: usize| (k / 1536 * 128 + k / 4 % 4 * 32 + k / 16 % 32) * 12 + k / 512 % 3 * 4 + k % 4;
    for shape in [&[384, 12][..], &[4608], &[3, 128, 12]] {
        let actual =
            Tensor::from_values(DType::F32, (0..4608).map(|k| values[source(k)])).reshaped(shape);
        let findings =
            report(actual, Tensor::from_values(DType::F32, values.clone()).reshaped(shape), "auto")
                .findings;
        assert_first(
            &findings,
            "permuted",
            "swizzled",
            json!({"view": [3, 4, 32, 3, 4], "order": [0, 3, 2, 1, 4]}),
        );
    }
}

#[test]
fn an_xor_swizzle() {
    let values = normals(64 * 64, 2);
    let actual =
        Tensor::from_values(DType::Bf16, (0..4096).map(|k| values[k ^ (k >> 3 & 0b111_000)]));
    let findings = report(
        actual.reshaped(&[64, 64]),
        Tensor::from_values(DType::F32, values).reshaped(&[64, 64]),
        "auto",
    )
    .findings;
    assert_explained(&findings, "permuted", "Swizzle<3, 3, 3>", json!({"swizzle": [3, 3, 3]}));
}

#[test]
fn an_error_that_grows_or_falls_along_the_rows() {
    let noise = normals(ROWS * COLUMNS, 3);
    let with = |size: fn(f64) -> f64| {
        findings_for(|e, i, j| e(i, j) + size(i as f64) * noise[i * COLUMNS + j])
    };
    assert_first(
        &with(|row| 1.0 / (1.0 + row).sqrt()),
        "trend",
        "falls along the rows",
        json!({"axis": 0, "start": 0}),
    );
    let growing = with(|row| if row < 41.0 { 0.0 } else { row / 1000.0 });
    let trend = growing.iter().find(|finding| finding.code == "trend").cloned();
    assert_first(trend.as_slice(), "trend", "from row 41 on", json!({"direction": "grows"}));
}

#[test]
fn one_element_of_each_row() {
    let findings =
        findings_for(|e, i, j| if j == i * 37 % COLUMNS { e(i, j) - 1.0 } else { e(i, j) });
    assert_explained(&findings, "one_per_row", "one element is wrong in each", json!({}));
}

#[test]
fn another_dropout_mask() {
    let (values, draws) =
        (normals(ROWS * COLUMNS, 4), [5, 6].map(|seed| normals(ROWS * COLUMNS, seed)));
    let [actual, expected] =
        [(DType::Bf16, &draws[0]), (DType::F32, &draws[1])].map(|(dtype, draw)| {
            matrix(
                dtype,
                |i, j| if draw[i * COLUMNS + j] > 1.0 { 0.0 } else { values[i * COLUMNS + j] },
            )
        });
    assert_explained(
        &report(actual, expected, "auto").findings,
        "other_zeros",
        "dropout",
        json!({}),
    );
}

#[test]
fn rows_that_cancel_are_told_from_rows_that_are_scaled() {
    let (values, noise) = (normals(ROWS * COLUMNS, 7), normals(ROWS * COLUMNS, 8));
    let size = |i: usize| if i < 30 { 4.0 } else { 1.0 };
    let expected = |i: usize, j: usize| size(i) * values[i * COLUMNS + j];
    let code = |error: &dyn Fn(usize, usize) -> f64| {
        let actual = matrix(DType::Bf16, |i, j| {
            expected(i, j) + if [50, 93].contains(&i) { error(i, j) } else { 0.0 }
        });
        report(actual, matrix(DType::F32, expected), "auto").findings[0].code
    };
    assert_eq!(code(&|i, j| 0.02 * noise[i * COLUMNS + j]), "cancellation");
    assert_ne!(code(&|i, j| 0.02 * expected(i, j)), "cancellation");
    assert_ne!(code(&|i, j| 0.5 * noise[i * COLUMNS + j]), "cancellation");
}
