//! What `auto` adapts to: fills, large and small lines, sums that cancel, and bias.

use tensorcmp::{DType, Field, Operands, TensorReport, Verdict};

use crate::support::{Tensor, asserts_quietly, bare, normals, passes, report};

const ROWS: usize = 200;
const COLUMNS: usize = 160;

type Side<'a> = &'a dyn Fn(usize, usize, [f64; 2]) -> f64;

/// Each side is given its row, its column, and two normal draws for that element.
fn pair(dtype: DType, actual: Side, expected: Side) -> [Tensor; 2] {
    let draws = [1, 2].map(|seed| normals(ROWS * COLUMNS, seed));
    [(dtype, actual), (DType::F64, expected)].map(|(dtype, side)| {
        let value = |k: usize| side(k / COLUMNS, k % COLUMNS, [draws[0][k], draws[1][k]]);
        Tensor::from_values(dtype, (0..ROWS * COLUMNS).map(value)).reshaped(&[ROWS, COLUMNS])
    })
}

fn is_quiet(actual: &Tensor, expected: &Tensor, criterion: &str) -> bool {
    asserts_quietly(Operands::new(actual, expected), criterion).unwrap()
}

fn judged(dtype: DType, actual: Side, expected: Side) -> TensorReport {
    let [actual, expected] = pair(dtype, actual, expected);
    let result = report(&actual, &expected, "auto");
    let is_clean = result.verdict == Verdict::Pass && result.warnings.is_empty();
    assert_eq!(is_quiet(&actual, &expected, "auto"), is_clean);
    result
}

fn figure(report: &TensorReport, key: &str) -> Option<f64> {
    report.criteria[0].figures.get(key).and_then(Field::as_f64)
}

fn codes(report: &TensorReport) -> Vec<&str> {
    assert_eq!(report.verdict, Verdict::Pass, "{report:#?}");
    report.warnings.iter().map(|warning| warning.code).collect()
}

#[test]
fn a_fill_of_any_size_and_sign_hides_nothing() {
    for fill in [-100.0, 300.0, -1e9, 9.969_21e36] {
        for data_columns in [150, 40, 1] {
            let side = |gain: f64| {
                move |_, j, [x, _]: [f64; 2]| if j < data_columns { gain * x } else { fill }
            };
            assert!(codes(&judged(DType::Bf16, &side(1.0), &side(1.0))).is_empty());
            let result = judged(DType::Bf16, &side(1.03), &side(1.0));
            assert_eq!(result.verdict, Verdict::Fail, "{fill} beside {data_columns} columns");
        }
        let wrong_fill = |i, j, [x, _]: [f64; 2]| {
            if j < 40 {
                x
            } else if i + j == 358 {
                1.1 * fill
            } else {
                fill
            }
        };
        assert_eq!(
            judged(DType::Bf16, &wrong_fill, &|_, j, [x, _]| if j < 40 { x } else { fill })
                .mismatches,
            Some(1)
        );
    }
}

#[test]
fn data_that_no_sample_sees_among_a_fill_is_still_judged() {
    let side = |x: f32| Vec::from_iter((0..1 << 20).map(|k| if k == 777_777 { x } else { 1e30 }));
    assert!(passes(side(0.5), side(0.5), "auto") && !passes(side(0.0), side(0.5), "auto"));
}

#[test]
fn a_large_column_and_a_large_row_have_their_own_scales() {
    let size = |i, j| if i == 7 { 30.0 } else { 1.0 } * if j == 100 { 200.0 } else { 1.0 };
    let expected = |i, j, [x, _]: [f64; 2]| size(i, j) * x;
    let sound = |i, j, [x, noise]: [f64; 2]| size(i, j) * (x + 0.002 * noise);
    assert!(codes(&judged(DType::Bf16, &sound, &expected)).is_empty());
    for (row, column) in [(7, 100), (7, 3), (8, 100), (8, 101)] {
        let faulty = |i, j, draws| {
            sound(i, j, draws) + if (i, j) == (row, column) { 0.3 * size(i, j) } else { 0.0 }
        };
        let result = judged(DType::Bf16, &faulty, &expected);
        assert_eq!((result.mismatches, &result.worst[0].index[..]), (Some(1), &[row, column][..]));
    }
}

#[test]
fn a_small_line_may_have_cancelled_but_may_not_be_lost() {
    let row_or_column: [fn(usize, usize) -> bool; 2] = [|i, _| i == 90, |_, j| j == 5];
    for (is_small, key) in row_or_column.into_iter().zip(["failed_rows", "failed_columns"]) {
        for size in [1e-2, 1e-4] {
            let expected = |i, j, [x, _]: [f64; 2]| if is_small(i, j) { size * x } else { x };
            let cancelled = |i, j, draws: [f64; 2]| expected(i, j, draws) + 0.002 * draws[1];
            assert!(codes(&judged(DType::Bf16, &cancelled, &expected)).is_empty());
            for gain in [0.0, -1.0, 2.0] {
                let lost =
                    |i, j, draws| expected(i, j, draws) * if is_small(i, j) { gain } else { 1.0 };
                let result = judged(DType::Bf16, &lost, &expected);
                assert_eq!(figure(&result, key), Some(1.0), "{gain} times {size}");
                assert!(
                    is_small(result.worst[0].index[0], result.worst[0].index[1]),
                    "the line is shown"
                );
            }
        }
        let positive = |i, j, [x, _]: [f64; 2]| if is_small(i, j) { 0.01 * x.abs() } else { x };
        let noisy = |i, j, draws: [f64; 2]| positive(i, j, draws) + 0.002 * draws[1];
        assert_eq!(
            figure(&judged(DType::Bf16, &noisy, &positive), key),
            Some(1.0),
            "one sign cannot cancel"
        );
    }
}

#[test]
fn more_rows_in_doubt_than_are_kept_all_fail() {
    let expected = Tensor::from_values(DType::F32, normals(9973, 3))
        .tiled(140_000 * 32)
        .reshaped(&[140_000, 32]);
    let actual = Tensor::from_values(DType::F32, expected.values().iter().map(|x| x * 1.000_03))
        .reshaped(&[140_000, 32]);
    let result = bare("auto").compare(&actual, &expected).unwrap().tensors.remove(0);
    assert_eq!((result.mismatches, figure(&result, "failed_rows")), (Some(0), Some(140_000.0)));
}

#[test]
fn a_bias_fails_or_warns_by_its_size() {
    let plain = |_, _, [x, _]: [f64; 2]| x;
    let roundoff = 1.0 / 256.0;
    let slope =
        |share: f64| judged(DType::Bf16, &|_, _, [x, _]| x * (1.0 + share * roundoff), &plain);
    let offset = |share: f64| judged(DType::Bf16, &|_, _, [x, _]| x + share * roundoff, &plain);
    assert!(codes(&slope(0.01)).is_empty());
    assert_eq!([slope(0.15), slope(-0.9), offset(0.1)].each_ref().map(codes), [["bias"]; 3]);
    for (result, code) in [(slope(1.2), "scaled"), (offset(-0.6), "offset")] {
        assert_eq!((result.verdict, figure(&result, "failed_rows")), (Verdict::Fail, Some(0.0)));
        assert_eq!(result.findings[0].code, code);
    }
    assert_eq!(codes(&judged(DType::F32, &|_, _, [x, _]| x * 1.000_005, &plain)), ["bias"]);
}

#[test]
fn a_rounding_that_a_row_or_a_value_shares_is_no_bias() {
    let factors = normals(ROWS, 4);
    let by_row = |i: usize, _, [x, _]: [f64; 2]| x * (1.0 + 0.0015 * factors[i].clamp(-2.0, 2.0));
    assert!(codes(&judged(DType::Bf16, &by_row, &|_, _, [x, _]| x)).is_empty());
    let three_values = |gain: f64| move |i: usize, j: usize, _| gain * [1.4, 2.8, 5.6][(i + j) % 3];
    assert!(codes(&judged(DType::Bf16, &three_values(1.003), &three_values(1.0))).is_empty());
}

#[test]
fn text_with_a_scale_keeps_to_its_two_tests() {
    let [actual, expected] = pair(DType::Bf16, &|_, _, [x, _]| x * 1.005, &|_, _, [x, _]| x);
    let first = report(&actual, &expected, "auto");
    let spec = &first.criteria[0].spec;
    assert!(first.verdict == Verdict::Fail && !passes(&actual, &expected, spec));
    assert!(passes(&actual, &expected, &first.criteria[0].tightest[0]));
    assert!(is_quiet(&actual, &expected, &spec.replace(",adaptive=true", "")));
}

#[test]
fn a_row_of_any_length_is_summed_apart_from_its_neighbours() {
    use DType::{Bf16, F8E4M3Fn, F16, F32, F64};
    let all = [[F32; 2], [F64; 2], [F16; 2], [Bf16; 2], [F16, F32], [Bf16, F32], [F8E4M3Fn; 2]];
    for (dtypes, row_len) in
        all.into_iter().flat_map(|own| [33, 64, 100, 513, 4100].map(|len| (own, len)))
    {
        let rows = 13_000 / row_len;
        let draws = Tensor::from_values(dtypes[0], normals(rows * row_len, 5)).values();
        let expected = Tensor::from_values(dtypes[1], draws.clone()).reshaped(&[rows, row_len]);
        // The first or the last element of a row, where the second block starts and the last ends.
        for index in [4096 / row_len * row_len, (4096 / row_len + 1) * row_len - 1, draws.len() - 1]
        {
            let mut values = draws.clone();
            values[index] = 64.0;
            let actual = Tensor::from_values(dtypes[0], values).reshaped(&[rows, row_len]);
            let result = report(&actual, &expected, "auto");
            let first = result.criteria[0].figures.get("first_failed_row");
            assert_eq!(
                first,
                Some(&Field::from(vec![index / row_len, 0])),
                "{dtypes:?} {row_len} {index}"
            );
            assert_eq!((result.mismatches, figure(&result, "failed_rows")), (Some(1), Some(1.0)));
        }
    }
}

#[test]
fn two_8_bit_sides_may_round_an_outlier_each_way() {
    let data = |row, column, x: f64, outlier| if column == 7 * row % COLUMNS { outlier } else { x };
    let rounded = |actual: Side| {
        let [actual, expected] =
            pair(DType::F8E4M3Fn, actual, &|row, column, [x, _]| data(row, column, x, 33.9));
        let expected = Tensor::from_values(actual.dtype, expected.values()).reshaped(&actual.shape);
        report(&actual, &expected, "auto").verdict
    };
    let in_row_9 = |there: f64| {
        rounded(&|row, column, [x, _]| data(row, column, x, if row == 9 { there } else { 33.9 }))
    };
    assert_eq!(in_row_9(34.1), Verdict::Pass);
    assert_eq!(in_row_9(40.0), Verdict::Fail);
    let a_step_up = |row, column, [x, _]: [f64; 2]| {
        data(row, column, x, 33.9) * if row == 9 { 1.09 } else { 1.0 }
    };
    assert_eq!(rounded(&a_step_up), Verdict::Fail);
}

#[test]
fn neighbours_that_are_no_chance_are_not_excused() {
    // Each element is 8 or 0.625, and a step up from 8 is 9.
    let verdict = |is_large: &dyn Fn(usize) -> bool, rest: f64, wrong_rows: usize| {
        let [actual, expected] = [wrong_rows, 0].map(|wrong_rows| {
            let value = |k: usize| {
                let large = if k / COLUMNS < wrong_rows { 9.0 } else { 8.0 };
                let sign = if (k / 3).is_multiple_of(2) { 1.0 } else { -1.0 };
                sign * if is_large((k + k / COLUMNS) % COLUMNS) { large } else { rest }
            };
            let values = (0..ROWS * COLUMNS).map(value);
            Tensor::from_values(DType::F8E4M3Fn, values).reshaped(&[ROWS, COLUMNS])
        });
        report(&actual, &expected, "auto").criteria[0].figures.get("failed_rows").unwrap().as_f64()
    };
    assert_eq!(verdict(&|column| column < 2, 0.625, 1), Some(0.0));
    assert_eq!(verdict(&|column| column < 2, 0.625, 20), Some(20.0), "in many rows");
    assert_eq!(verdict(&|column| column < 16, 0.625, 1), Some(1.0), "all one way");
    assert_eq!(verdict(&|column| column < 3, 0.0, 1), Some(1.0), "all that is not zero");
}
