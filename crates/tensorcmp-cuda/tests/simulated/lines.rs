//! The sums of rows and columns, and the verdicts on rows.

use tensorcmp::{
    AsTensor, DType, IntoCriterion, Operands, Role,
    unstable::{Direction, Fills, Job, LineSums, Lines, Operand, Reduction, with_element_job},
};

use crate::{
    harness::{Caller, callers, check, check_operands, noisy, tensor, with_uploaded},
    support::{Tensor, json, normals, under},
};

/// Asks the device itself, since no criterion shows every line's sums.
fn sum_lines(caller: &Caller, operands: Operands<&Tensor>, lines: Lines) -> Vec<LineSums> {
    let reduction = Reduction {
        lines,
        floor: 0.0,
        fills: Fills::NONE,
        gain: 2.0,
        excused_beyond: None,
        peak_beyond: Some(0.25),
        limit: None,
    };
    let (mut sums, exact) =
        (vec![LineSums::default(); lines.count], "exact".into_criterion().unwrap());
    let sum = |job: Option<&Job>| {
        let job = Job { reduction: Some(reduction), ..job.unwrap().clone() };
        let Operand::Resident(place) = &job.operands.actual else { panic!("it was uploaded") };
        let span = if lines.direction == Direction::Rows { lines.row_len } else { 1 };
        place.device.sum_lines(&job, &mut |parts| {
            for part in parts {
                sums[(part.start as usize / span).min(lines.count - 1)].merge(&part.sums);
            }
        })
    };
    with_uploaded(caller, operands, |x| with_element_job(x.actual, x.expected, &exact, sum))
        .unwrap();
    sums
}

/// Small whole numbers have exact sums, in any order.
#[test]
fn every_line_is_summed_whole() {
    use Direction::{Columns, Rows};
    let [general, specialising] = callers();
    // The largest counts take more than one launch.
    let cases = [
        (&general, Columns, 3, 9000),
        (&general, Columns, 70, 70 * 300),
        (&specialising, Columns, 90_000, 180_000),
        (&specialising, Columns, 1003, 70 * 1003),
        (&general, Rows, 1500, 5000),
        (&specialising, Rows, 1500, 9001),
        (&specialising, Rows, 3, 3 * 90_000 + 2),
    ];
    for (caller, direction, row_len, tensor_len) in cases {
        let count = if direction == Rows { tensor_len / row_len } else { row_len };
        let mut sums = vec![LineSums::default(); count];
        let lines = Lines { direction, row_len, count, tensor_len };
        let sampled = Vec::from_iter(lines.sampled().places());
        let (mut actual, mut expected) = (Vec::new(), Vec::new());
        for k in 0..tensor_len {
            let (e, error) = ((k % 13) as f64, (k % 7) as f64);
            let is_finite = k % 1001 != 5;
            actual.push(if is_finite { e + error } else { f64::NAN });
            expected.push(e);
            if direction == Columns && !sampled.contains(&(k / row_len)) {
                continue;
            }
            let peak = if is_finite { error - e / 4.0 } else { 0.0 };
            let [error, size] = [error, e].map(|x| if is_finite { 4.0 * x * x } else { 0.0 });
            let line = if direction == Rows { (k / row_len).min(count - 1) } else { k % row_len };
            sums[line].merge(&LineSums { len: 1.0, compared: 1.0, error, size, peak });
        }
        let [actual, expected] = [actual, expected].map(|x| tensor(DType::Bf16, &x));
        assert!(sum_lines(caller, Operands::of(&actual, &expected), lines) == sums, "{lines:?}");
    }
}

#[test]
fn the_column_that_makes_rows_fail_is_named() {
    let expected: Vec<_> = normals(140 * 32, 1).iter().map(|x| 2.0 + x / 8.0).collect();
    let mut actual = noisy(&expected, 0.01);
    actual.iter_mut().zip(&expected).skip(21).step_by(32).for_each(|(a, e)| *a = e * 1.15);
    let [a, e] = [actual, expected].map(|x| tensor(DType::Bf16, &x).reshaped(&[140, 32]));
    for caller in callers() {
        let report = check(&caller, &a, &e, "auto:rtol=0.1").unwrap();
        assert!(!report.passed());
        assert_eq!(json(&report)["tensors"][0]["criteria"][0]["figures"]["worst_column"], 21);
    }
}

#[test]
fn rows_with_attention_masks_and_infinities_have_the_margin_of_the_cpu() {
    let mut expected = normals(48 * 100, 2);
    for (k, e) in expected.iter_mut().enumerate().filter(|(k, _)| k % 100 > 50 + k / 100) {
        *e = if k / 100 % 2 == 0 { *e - 1e4 } else { f64::NEG_INFINITY };
    }
    let [a, e] =
        [&noisy(&expected, 1e-6), &expected].map(|x| tensor(DType::F32, x).reshaped(&[48, 100]));
    let report = check(&Caller::specialising(), &a, &e, "auto").unwrap();
    assert!(report.passed() && report.tensors[0].criteria[0].margin.unwrap() > 0.01, "{report}");
}

#[test]
fn small_lines_and_fills_get_the_verdicts_of_the_cpu() {
    let (values, noise) = (normals(70 * 96, 3), normals(70 * 96, 4));
    let row_or_column: [fn(usize) -> bool; 2] = [|k| k / 96 == 40, |k| k % 96 == 5];
    for (is_small, caller) in
        row_or_column.into_iter().flat_map(|line| callers().map(|x| (line, x)))
    {
        let side = |dtype, small: &dyn Fn(usize) -> f64| {
            let value = |k: usize| {
                if k % 96 >= 80 {
                    700.0
                } else if is_small(k) {
                    small(k)
                } else {
                    values[k]
                }
            };
            tensor(dtype, &Vec::from_iter((0..values.len()).map(value))).reshaped(&[70, 96])
        };
        let e = side(DType::F32, &|k| 1e-4 * values[k]);
        let passes =
            |small| check(&caller, &side(DType::Bf16, small), &e, "auto").unwrap().passed();
        let cancelled = |k: usize| 1e-4 * values[k] + 0.002 * noise[k];
        assert!(passes(&cancelled) && !passes(&|_| 0.0));
    }
}

/// A verdict on few rows is one reading by strips, in which each of these must show: in any strip,
/// in a row that is sampled or not, and in the last group, which is partial.
#[test]
fn strips_miss_no_element_row_or_column() {
    const SHAPE: [usize; 2] = [70, 259];
    let caller = Caller::specialising();
    let expected = Vec::from_iter(normals(SHAPE[0] * SHAPE[1], 1).iter().map(|x| 2.0 + x / 8.0));
    let mask = Tensor::from_codes(DType::Bool, (0..expected.len()).map(|k| u64::from(k % 11 > 0)));
    let matrix = |dtype, values: &[f64]| tensor(dtype, values).reshaped(&SHAPE);
    let (e, mask) = (matrix(DType::F32, &expected), mask.reshaped(&SHAPE));
    let with_fault = |is_wrong: &dyn Fn(usize) -> bool, error: f64| {
        let mut actual = noisy(&expected, 0.001);
        for k in (0..actual.len()).filter(|&k| is_wrong(k)) {
            actual[k] *= 1.0 + [error, -error][(k / SHAPE[1] + k % SHAPE[1]) % 2];
        }
        matrix(DType::Bf16, &actual)
    };
    let passes = |actual: &Tensor| {
        let operands = Operands::of(actual, &e);
        [operands, operands.with(Role::Where, &mask)].map(|operands| {
            with_uploaded(&caller, operands, |views| {
                under("auto").allclose_operands(views.map(|&x| x as &dyn AsTensor)).unwrap()
            })
        })
    };
    let sound = with_fault(&|_| false, 0.0);
    assert_eq!(passes(&sound), [true; 2]);
    for row in 0..SHAPE[0] {
        let column = [0, 127, 128, 258][row % 4];
        let element = row * SHAPE[1] + column;
        assert_eq!(
            passes(&with_fault(&|k| k == element, 0.2)),
            [false, element.is_multiple_of(11)]
        );
    }
    assert!(!passes(&with_fault(&|k| k + 1 == expected.len(), 0.2))[0]);
    // Each element of these is within its own bound.
    let rows = [0, 27, 69].map(|row| with_fault(&|k| k / SHAPE[1] == row, 0.022));
    let columns = [0, 127, 128, 258].map(|column| with_fault(&|k| k % SHAPE[1] == column, 0.022));
    for actual in rows.iter().chain(&columns) {
        assert_eq!(passes(actual), [false; 2]);
    }
    // One part of this row is over the limit, and the whole is not.
    let uneven = with_fault(&|k| (2590..2718).contains(&k), 0.0095);
    for (actual, agree) in [(&uneven, true), (&columns[1], false)] {
        let report = check_operands(&caller, Operands::of(actual, &e), "auto").unwrap();
        assert_eq!((report.passed(), report.tensors[0].mismatches), (agree, Some(0)), "{report}");
    }
}

/// The margin is that of an element, of a row and of a column in turn.
#[test]
fn a_report_by_strips_is_the_cpus() {
    const SHAPE: [usize; 2] = [70, 1031];
    let caller = Caller::specialising();
    let values = Vec::from_iter(normals(SHAPE[0] * SHAPE[1], 1).iter().map(|x| 2.0 + x / 8.0));
    let is_selected = |k: usize| !k.is_multiple_of(11) && (k / SHAPE[1] != 9 || k % SHAPE[1] < 20);
    let mask = Tensor::from_codes(DType::Bool, (0..values.len()).map(|k| is_selected(k).into()));
    let (expected, mask) = (tensor(DType::F32, &values).reshaped(&SHAPE), mask.reshaped(&SHAPE));
    let faults: [(&dyn Fn(usize) -> bool, f64); 3] = [
        (&|k| k == 40_000, 0.04),
        (&|k| k / SHAPE[1] == 69, 0.006),
        (&|k| k % SHAPE[1] == 1030, 0.01),
    ];
    for (is_off, error) in faults {
        let off = |(k, x): (usize, &f64)| x * (1.0 + f64::from(is_off(k)) * [error, -error][k % 2]);
        let actual = tensor(DType::Bf16, &Vec::from_iter(values.iter().enumerate().map(off)));
        let actual = actual.reshaped(&SHAPE);
        let plain = Operands::of(&actual, &expected);
        for operands in [plain, plain.with(Role::Where, &mask)] {
            let report = check_operands(&caller, operands, "auto").unwrap();
            assert!(
                report.passed() && report.tensors[0].criteria[0].margin > Some(0.6),
                "{report}"
            );
        }
    }
}
