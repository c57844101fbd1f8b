//! Each finding, on top of rounding noise; and faults that must get none.

mod casts;
mod claims;
mod limits;
mod shapes_of_error;

use std::ops::Range;

use serde_json::{Value as Json, json};
use tensorcmp::{DType, Finding, TensorView, Verdict};

use crate::support::{Tensor, normals, report, under};

/// Larger than the sample, so that places come from the scan.
const ROWS: usize = 150;
const COLUMNS: usize = 257;

fn matrix(dtype: DType, value: impl Fn(usize, usize) -> f64) -> Tensor {
    let values = (0..ROWS * COLUMNS).map(|k| value(k / COLUMNS, k % COLUMNS));
    Tensor::from_values(dtype, values).reshaped(&[ROWS, COLUMNS])
}

/// The findings for a bf16 matrix with a fault, which is given the right values to work from.
fn findings_for(fault: impl Fn(&dyn Fn(usize, usize) -> f64, usize, usize) -> f64) -> Vec<Finding> {
    let values = normals(ROWS * COLUMNS, 1);
    let right = |i: usize, j: usize| values[i * COLUMNS + j];
    report(matrix(DType::Bf16, |i, j| fault(&right, i, j)), matrix(DType::F32, right), "auto")
        .findings
}

#[track_caller]
fn assert_first(findings: &[Finding], code: &str, words: &str, evidence: Json) {
    let first = findings.first().unwrap_or_else(|| panic!("no finding for {code}"));
    assert!(first.code == code && first.message.contains(words), "{findings:#?}");
    let found = serde_json::to_value(&first.evidence).unwrap();
    for (key, value) in evidence.as_object().unwrap() {
        assert_eq!(&found[key], value, "{key} in {findings:#?}");
    }
}

/// As [`assert_first`], and only bf16's rounding is left.
#[track_caller]
fn assert_explained(findings: &[Finding], code: &str, words: &str, evidence: Json) {
    assert_first(findings, code, words, evidence);
    let left = findings[0].evidence.get("remaining_rel_l2").unwrap().as_f64().unwrap();
    assert!((1e-3..2.5e-3).contains(&left), "{findings:#?}");
}

#[test]
fn unwritten() {
    assert_explained(
        &findings_for(|e, i, j| if j == 256 { 0.0 } else { e(i, j) }),
        "unwritten",
        "column 256 is all zero in actual: the last partial tile",
        json!({"fill": 0.0, "spans": [{"axis": 1, "start": 256, "end": 257}]}),
    );
    let edges = findings_for(|e, i, j| if j == 256 || i >= 128 { 7.0 } else { e(i, j) });
    assert_explained(&edges, "unwritten", "rows 128 to 149, and column 256 are all 7", json!({}));
    let tail = findings_for(|e, i, j| if i * COLUMNS + j >= 38_000 { 0.0 } else { e(i, j) });
    assert_explained(&tail, "unwritten", "from [147, 221] to [149, 256]", json!({}));
}

#[test]
fn a_second_fault_is_named_too() {
    let findings = findings_for(|e, i, j| if j == 256 { 0.0 } else { 2.0 * e(i, j) });
    assert_eq!(findings[0].code, "unwritten");
    assert_explained(&findings[1..], "scaled", "2 times", json!({}));
}

#[test]
fn regions_and_periods() {
    let in_tile = |i, j| (64..96).contains(&i) && (128..192).contains(&j);
    assert_explained(
        &findings_for(|e, i, j| e(i, j) + if in_tile(i, j) { 0.1 * e(j / 2, i) } else { 0.0 }),
        "region",
        "rows 64 to 95, columns 128 to 191",
        json!({"tile": [32, 64], "complete": true}),
    );
    let lanes = findings_for(|e, i, j| e(i, j) * if j % 32 == 31 { 1.5 } else { 1.0 });
    let span = json!({"axis": 1, "start": 31, "end": 256, "period": 32, "residues": [31]});
    assert_explained(&lanes, "periodic", "every 32nd column", json!({"spans": [span]}));
    assert_first(&lanes[1..], "scaled", "1.5 times", json!({}));
    let askew = findings_for(|e, i, j| e(i, j) + f64::from((i * COLUMNS + j) % 4 == 1));
    assert_explained(&askew, "periodic", "every 4th element", json!({}));
    let diagonal = findings_for(|e, i, j| if i == j { -1e9 } else { e(i, j) });
    assert_explained(&diagonal, "region", "actual is masked", json!({"diagonal": 0}));
}

/// The findings for scores to which each side adds `mask` where its own test of a row and a column holds.
fn findings_for_masks(mask: f64, sides: [&dyn Fn(isize, isize) -> bool; 2]) -> Vec<Finding> {
    let scores = normals(ROWS * COLUMNS, 18);
    let [actual, expected] =
        [(DType::Bf16, sides[0]), (DType::F32, sides[1])].map(|(dtype, is_masked)| {
            matrix(dtype, |i, j| {
                scores[i * COLUMNS + j] + if is_masked(i as _, j as _) { mask } else { 0.0 }
            })
        });
    report(actual, expected, "auto").findings
}

#[test]
fn attention_masks() {
    let causal = |i, j| j > i;
    for mask in [-1e4, -1e9, half::bf16::MIN.into()] {
        let explains = |actual: &dyn Fn(isize, isize) -> bool, words, evidence| {
            assert_explained(
                &findings_for_masks(mask, [actual, &causal]),
                "region",
                words,
                evidence,
            );
        };
        let above = json!({"masked": "expected", "start": 1, "end": COLUMNS});
        explains(&|_, _| false, "not applied", json!({"diagonal": 1, "diagonals": [above]}));
        let below = json!({"masked": "actual", "start": 1 - ROWS as isize, "end": 0});
        explains(&|i, j| j < i, "wrong triangle", json!({"diagonals": [above, below]}));
        explains(&|i, j| j > i + 1, "off by one diagonal", json!({"diagonal": 1}));
        explains(&|i, j| j >= i, "is 0, actual is masked", json!({"diagonal": 0}));
        explains(&|i, j| j > i + 107, "off by 107 diagonals", json!({"diagonal": 1}));
    }
    let window = findings_for_masks(-1e9, [&causal, &|i, j| j > i || j <= i - 32]);
    assert_explained(
        &window,
        "region",
        "-32 or less, expected is masked",
        json!({"diagonal": -32}),
    );
    let ragged = findings_for_masks(-1e9, [&|_, _| false, &|i, j| j > 100 + i * 37 % 150]);
    assert_explained(&ragged, "region", "a mask was not applied", json!({"complete": false}));
    let padded = findings_for_masks(-1e9, [&|_, j| j >= 100, &|i, j| j >= 100 || j > i]);
    assert_explained(&padded, "region", "1 or more, expected is masked", json!({"diagonal": 1}));
    let in_part = findings_for_masks(-1e9, [&|i, j| j > i && i >= 64, &causal]);
    assert_explained(&in_part, "region", "% of it", json!({}));
    let infinite = findings_for_masks(f64::NEG_INFINITY, [&|_, _| false, &causal]);
    assert_explained(&infinite, "region", "not applied", json!({"diagonal": 1}));
    assert_eq!(infinite[1].code, "non_finite");
}

#[test]
fn moves_on_two_axes() {
    let rolled = |[down, right]: [usize; 2]| {
        findings_for(|e, i, j| e((i + down) % ROWS, (j + right) % COLUMNS))
    };
    assert_explained(
        &rolled([37, 200]),
        "shifted",
        "wrapping",
        json!({"axes": [0, 1], "steps": [37, -57]}),
    );
    assert_explained(&rolled([75, 128]), "shifted", "wrapping", json!({"steps": [-75, 128]}));
    let padded = findings_for(|e, i, j| if i < 20 || j < 45 { 0.0 } else { e(i - 20, j - 45) });
    assert_explained(&padded, "shifted", "zeros at the edge", json!({"steps": [-20, -45]}));
    let flipped = findings_for(|e, i, j| e(ROWS - 1 - i, COLUMNS - 1 - j));
    assert_explained(&flipped, "permuted", "reversed along axes 0 and 1", json!({"axes": [0, 1]}));
}

#[test]
fn moved_values() {
    let transposed = findings_for(|e, i, j| e((i * COLUMNS + j) % ROWS, (i * COLUMNS + j) / ROWS));
    assert_explained(&transposed, "transposed", "axes 0 and 1", json!({"order": [1, 0]}));
    let shifted = findings_for(|e, i, j| if j < 37 { 0.0 } else { e(i, j - 37) });
    assert_explained(
        &shifted,
        "shifted",
        "zeros at the edge",
        json!({"axes": [1], "steps": [-37]}),
    );
    let halves = findings_for(|e, i, j| e(i / 2 + i % 2 * ROWS / 2, j));
    assert_explained(&halves, "permuted", "interleaved", json!({"axis": 0}));
    let swapped = findings_for(|e, i, j| e(if i == 5 || i == 100 { 105 - i } else { i }, j));
    assert_explained(&swapped, "permuted", "5 is expected's 100", json!({"axis": 0}));
}

#[test]
fn a_shape_mismatch_is_tried_as_a_transpose() {
    let values = normals(24, 2);
    let expected = TensorView::from_slice(&values, &[2, 3, 4]).unwrap();
    let bytes = Tensor::from_values(DType::F64, values.clone()).bytes;
    let moved = TensorView::builder(&bytes, DType::F64, &[2, 4, 3]).strides(0, &[12, 1, 4]).build();
    let findings = report(moved.unwrap(), &expected, "auto").findings;
    assert_first(&findings, "transposed", "axes 1 and 2", json!({"values_agree": true}));
    let reshaped = TensorView::from_slice(&values, &[2, 4, 3]).unwrap();
    assert_eq!(report(reshaped, &expected, "auto").findings, []);
}

#[test]
fn factors_and_terms() {
    let column = normals(COLUMNS, 3);
    assert_explained(
        &findings_for(|e, i, j| e(i, j) / 80_f64.sqrt()),
        "scaled",
        "1/sqrt(80)",
        json!({}),
    );
    assert_explained(&findings_for(|e, i, j| -e(i, j)), "scaled", "sign flipped", json!({}));
    let gains = findings_for(|e, i, j| e(i, j) * (1.0 + column[j] / 30.0));
    assert_explained(&gains, "scaled", "each column", json!({"axes": [1]}));
    assert_explained(&findings_for(|e, i, j| e(i, j) - 0.02), "offset", "minus 0.02", json!({}));
    assert_explained(
        &findings_for(|e, i, j| e(i, j) + column[j]),
        "offset",
        "bias",
        json!({"axes": [1]}),
    );
}

#[test]
fn a_factor_for_each_row_of_two_gates() {
    let (values, factors) = (normals(203 * 16, 19), normals(203, 20));
    let gate = |k: usize| if k % 8 == k / 16 % 8 { values[k].exp() } else { 0.0 };
    let gates = |gain: &dyn Fn(usize) -> f64| {
        let values = (0..203 * 16).map(|k| gate(k) * gain(k / 16));
        Tensor::from_values(DType::F32, values).reshaped(&[203, 16])
    };
    let findings =
        report(gates(&|row| 0.5 + factors[row] / 10.0), gates(&|_| 1.0), "auto").findings;
    assert_first(&findings, "scaled", "each row", json!({"axes": [0]}));
}

#[test]
fn a_scan_that_loses_its_carry() {
    let sum =
        |e: &dyn Fn(usize, usize) -> f64, i, columns: Range<usize>| columns.map(|j| e(i, j)).sum();
    let values = normals(ROWS * COLUMNS, 21);
    let term = |i, j| values[i * COLUMNS + j];
    let expected = matrix(DType::F32, |i, j| sum(&term, i, 0..j + 1));
    for block in [32, 128] {
        let actual = matrix(DType::Bf16, |i, j| sum(&term, i, j - j % block..j + 1));
        let findings = report(actual, &expected, "auto").findings;
        assert_explained(
            &findings,
            "offset",
            "loses its carry",
            json!({"axes": [1], "block": block}),
        );
    }
}

#[test]
fn a_bias_is_seen_through_a_relu() {
    let (values, bias) = (normals(ROWS * COLUMNS, 4), normals(COLUMNS, 5));
    let output = |dtype, weight: f64| {
        matrix(dtype, |i, j| (values[i * COLUMNS + j] + weight * bias[j]).max(0.0))
    };
    let findings = report(output(DType::Bf16, 0.0), output(DType::F32, 1.0), "auto").findings;
    assert_explained(&findings, "offset", "each column", json!({}));
}

#[test]
fn dropped_terms() {
    let (x, y) = (normals(ROWS * 4, 6), normals(COLUMNS * 4, 7));
    for rank in [1, 4] {
        let terms =
            |i: usize, j: usize| (0..rank).map(|k| x[4 * i + k] * y[4 * j + k]).sum::<f64>();
        let findings = findings_for(|e, i, j| e(i, j) - terms(i, j) / 20.0);
        assert_explained(&findings, "low_rank", "dropped", json!({"rank": rank}));
    }
}

/// Random factors, and the sum of some terms of their product's element.
fn product(depth: usize) -> impl Fn(usize, usize, Range<usize>) -> f64 {
    let (x, y) = (normals(ROWS * depth, 19), normals(COLUMNS * depth, 20));
    move |i, j, terms| terms.map(|k| x[i * depth + k] * y[j * depth + k]).sum()
}

#[test]
fn a_dropped_tile_of_a_reduction() {
    let sum = product(512);
    let expected = matrix(DType::F32, |i, j| sum(i, j, 0..512));
    for tile in [16, 32, 64, 128] {
        let actual = matrix(DType::Bf16, |i, j| sum(i, j, tile..512));
        let findings = report(actual, &expected, "auto").findings;
        assert_explained(&findings, "low_rank", "dropped", json!({"rank": tile}));
    }
    // Inputs with a mean, as after a ReLU, add one product that dwarfs the rest.
    let shared = matrix(DType::Bf16, |i, j| sum(i, j, 64..512) + 6.0 * sum(0, j, 0..1));
    assert_first(
        &report(shared, &expected, "auto").findings,
        "low_rank",
        "dropped",
        json!({"rank": 64}),
    );
    // Whatever is wrong with one factor of a short product, the error has the product's own rank.
    let short = matrix(DType::F32, |i, j| sum(i, j, 0..48));
    let mixed =
        matrix(DType::Bf16, |i, j| sum(i, j, 0..48) + 0.3 * sum((i * 7 + 1) % ROWS, j, 0..48));
    assert_first(&report(mixed, short, "auto").findings, "unexplained", "", json!({}));
}

#[test]
fn sums_kept_in_bf16_are_told_from_inherited_rounding() {
    let sum = product(256);
    let expected = matrix(DType::F32, |i, j| sum(i, j, 0..256));
    let add = |i, j, total: f64, k| half::bf16::from_f64(total + sum(i, j, k..k + 1)).to_f64();
    let narrow = matrix(DType::Bf16, |i, j| (0..256).fold(0.0, |total, k| add(i, j, total, k)));
    let findings = report(narrow, expected, "auto").findings;
    assert_first(&findings, "low_precision", "sums kept in bf16", json!({}));
    // A matmul spreads its inputs' errors evenly over its outputs.
    let noise = normals(ROWS * COLUMNS, 21);
    let noisy = |size: f64| findings_for(|e, i, j| e(i, j) + size * noise[i * COLUMNS + j]);
    assert_first(&noisy(0.012), "unexplained", "several layers", json!({}));
    assert_first(&noisy(0.03), "unexplained", "lean to neither side", json!({"roundings": 18.0}));
}

#[test]
fn nans_and_overflow() {
    let row = findings_for(|e, i, j| if i == 3 { f64::NAN } else { e(i, j) });
    assert_explained(
        &row,
        "non_finite",
        "NaN at 257 elements, namely row 3",
        json!({"overflow": false}),
    );
    let large: Vec<_> = normals(5000, 8).iter().map(|x| x * 3e4).collect();
    let findings = report(Tensor::from_values(DType::F16, large.clone()), &large, "auto").findings;
    assert_first(
        &findings,
        "non_finite",
        "overflows f16",
        json!({"overflow": true, "side": "actual"}),
    );
    let shared = report([1.0, f64::NAN], [1.0, f64::NAN], "auto").findings;
    assert_first(&shared, "non_finite", "equal_nan", json!({"side": "both"}));
}

#[test]
fn precision_and_noise() {
    let (values, noise) = (normals(5000, 9), normals(5000, 10));
    let findings = |actual: Vec<f64>, criterion| {
        report(Tensor::from_values(DType::F32, actual), &values, criterion).findings
    };
    let narrowed = Tensor::from_values(DType::Bf16, values.clone()).values();
    assert_first(
        &findings(narrowed, "auto"),
        "low_precision",
        "fits in bf16",
        json!({"dtype": "bf16"}),
    );
    let noisy = |size: f64| values.iter().zip(&noise).map(|(x, noise)| x + size * noise).collect();
    assert_first(&findings(noisy(3e-4), "auto"), "low_precision", "tf32", json!({}));
    assert_first(&findings(noisy(3e-7), "allclose:rtol=1e-6"), "noise", "too tight", json!({}));
    assert_first(&findings(noisy(0.2), "auto"), "unexplained", "the worst is", json!({}));
    // An approximation's error has the size of tf32's, but is a function of the value.
    let wavy = findings(values.iter().map(|x| x + 4e-4 * (3.0 * x).sin()).collect(), "auto");
    assert_first(&wavy, "approximation", "a smooth function of", json!({}));
}

#[test]
fn a_few_noisy_rows_among_many_are_not_noise() {
    let (values, noise) = (normals(4100 * 64, 13), normals(4100 * 64, 14));
    let gain = |k: usize| (1 + k / 64 % 2050) as f64;
    let expected: Vec<_> = values.iter().enumerate().map(|(k, x)| x / gain(k).sqrt()).collect();
    let error = |k: usize| if k / 64 == 4099 { 0.011 } else { 0.0015 } * noise[k] / gain(k).sqrt();
    let actual = expected.iter().enumerate().map(|(k, e)| e + error(k));
    let [actual, expected] = [(DType::Bf16, actual.collect()), (DType::F32, expected.clone())]
        .map(|(dtype, values)| Tensor::from_values(dtype, values).reshaped(&[2, 2050, 64]));
    let report = under("auto").compare(actual, expected).unwrap();
    assert!(!report.passed() && !report.to_string().contains("too tight"), "{report}");
}

#[test]
fn only_noise_is_told_to_loosen_the_tolerance() {
    let values = normals(500, 11);
    let text = |factor: f64| {
        let actual = Tensor::from_values(DType::F32, values.iter().map(|x| x * factor));
        tensorcmp::compare(actual, &values, "exact").unwrap().to_string()
    };
    assert!(text(1.0).contains("finding   noise: ") && text(1.0).contains("passes at"));
    assert!(text(2.0).contains("finding   scaled: ") && !text(2.0).contains("passes at"));
}

#[test]
fn truncation_is_reported_on_a_pass() {
    let expected = Tensor::from_values(DType::F32, normals(20_000, 12));
    let codes = expected.values().into_iter().map(|x| u64::from((x as f32).to_bits() >> 16));
    let chopped = Tensor::from_codes(DType::Bf16, codes);
    let rounded = Tensor::from_values(DType::Bf16, expected.values());
    // A factor just below 1 also moves nearly every value toward zero.
    let shrunk = Tensor::from_values(DType::Bf16, expected.values().iter().map(|x| x * 0.9972));
    for reference in [&expected, &rounded] {
        let result = report(&chopped, reference, "auto");
        assert_eq!(result.verdict, Verdict::Pass);
        assert_first(
            &result.findings,
            "truncated",
            "100% are nearer to zero",
            json!({"dtype": "bf16"}),
        );
        assert_eq!(report(&shrunk, reference, "auto").findings, []);
    }
    assert_eq!(report(&rounded, &expected, "auto").findings, []);
}

#[test]
fn misread_bytes() {
    let values = normals(2000, 13);
    let right = Tensor::from_values(DType::Bf16, values.clone());
    let findings = report(Tensor { dtype: DType::F16, ..right.clone() }, &values, "auto").findings;
    assert_first(&findings, "reinterpreted", "bits for bf16", json!({"read_as": "f16"}));
    assert_explained(&findings, "reinterpreted", "which bf16 rounding explains", json!({}));
    let swapped = right.bytes.chunks(2).flat_map(|pair| [pair[1], pair[0]]).collect();
    let findings = report(Tensor::from_bytes(DType::Bf16, swapped), &values, "auto").findings;
    assert_first(&findings, "reinterpreted", "byte order", json!({}));
    let nibbles =
        |bytes| TensorView::builder(bytes, DType::I4, &[8000]).packed(true).build().unwrap();
    let swapped: Vec<_> = right.bytes.iter().map(|byte| byte.rotate_left(4)).collect();
    let findings = report(nibbles(&swapped), nibbles(&right.bytes), "auto").findings;
    assert_first(&findings, "reinterpreted", "nibble order", json!({}));
}

#[test]
fn no_cause_is_better_than_a_wrong_one() {
    let other = normals(ROWS * COLUMNS, 14);
    let other = |i: usize, j: usize| other[i * COLUMNS + j];
    let codes = |findings: Vec<Finding>| Vec::from_iter(findings.iter().map(|own| own.code));
    assert_eq!(codes(findings_for(|_, i, j| other(i, j))), ["unexplained"]);
    assert_eq!(codes(findings_for(|e, i, j| e(i, j).max(0.0))), ["clamped"]);
    assert_eq!(codes(findings_for(|e, i, j| e(i, j).clamp(-1.0, 1.0))), ["clamped"]);
    assert_eq!(codes(findings_for(|e, i, j| e(i, j).tanh())), ["approximation"]);
    let dropped = findings_for(|e, i, j| if other(i, j) > 1.3 { 0.0 } else { e(i, j) });
    assert_eq!(codes(dropped), ["unexplained"]);
    assert_eq!(
        codes(findings_for(|e, i, j| e(i, j) + f64::from(other(i, j) > 3.3))),
        ["unexplained"]
    );
}
