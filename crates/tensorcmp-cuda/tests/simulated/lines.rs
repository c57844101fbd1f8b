//! The sums of rows and columns, and the verdicts on rows.

use tensorcmp::{
    DType, IntoCriterion, Operands,
    unstable::{Direction, Fills, Job, LineSums, Lines, Operand, Reduction, with_element_job},
};

use crate::{
    harness::{Caller, callers, check, noisy, tensor, with_uploaded},
    support::{Tensor, json, normals},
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
    let (mut sums, exact) = (vec![LineSums::default(); lines.count], "exact".into_criterion().unwrap());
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
