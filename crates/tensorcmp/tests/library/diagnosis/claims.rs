//! A finding claims no more than the values show.

use super::*;

/// Values that hardly vary, as a logsumexp's do.
fn level(len: usize) -> Vec<f64> {
    normals(len, 22).iter().map(|x| 8.8 + 0.02 * x).collect()
}

fn findings(dtype: DType, actual: impl IntoIterator<Item = f64>, expected: &[f64]) -> Vec<Finding> {
    report(Tensor::from_values(dtype, actual), expected, "auto").findings
}

#[test]
fn a_constant_is_no_multiple_of_expected() {
    let found = findings(DType::F16, [8.8; 64], &level(64));
    assert_first(&found, "unwritten", "although expected varies", json!({"fill": 8.796875}));
    assert_eq!(found.len(), 1);
}

#[test]
fn a_factor_must_follow_more_than_the_mean() {
    let unrelated = normals(333, 23).into_iter().map(|x| 0.3 * x - 3.5);
    assert_first(
        &findings(DType::F32, unrelated, &level(333)),
        "unexplained",
        "uncorrelated",
        json!({}),
    );
}

#[test]
fn a_factor_and_a_term_that_fit_alike_are_both_given() {
    let expected = level(64);
    let lowered = |dtype| findings(dtype, expected.iter().map(|e| e - 0.065), &expected);
    let [rough, exact] = [DType::F16, DType::F32].map(lowered);
    assert!(
        ["minus 0.06", "times expected"].iter().all(|x| rough[0].message.contains(x)),
        "{rough:?}"
    );
    assert_first(&exact, "offset", "minus 0.065; without that", json!({}));
}

#[test]
fn rounding_is_not_fitted_as_a_second_cause() {
    let (values, gains) = (normals(ROWS * COLUMNS, 24), normals(ROWS, 25));
    let right = |i, j| values[i * COLUMNS + j];
    // Each row shares one rounded sum.
    let actual = matrix(DType::F32, |i, j| right(i, j) * (1.0 + 1e-7 * gains[i]) + 2e-4);
    let found = report(actual, matrix(DType::F32, right), "auto").findings;
    assert_first(&found, "offset", "is expected plus 0.0002;", json!({}));
    assert_eq!(found.len(), 1);
}

#[test]
fn a_place_is_not_the_whole_story_if_the_rest_is_wrong_too() {
    let wrong =
        |e: &dyn Fn(usize, usize) -> f64, i, j| e(i, j) + 0.03 * e(j % ROWS, i).powi(3).sin();
    let zeros = findings_for(|e, i, j| if i == 77 { 0.0 } else { wrong(e, i, j) });
    assert_first(&zeros, "unwritten", "may not have been written", json!({}));
    let band = findings_for(|e, i, j| if j < 7 { 9.0 * e(j, i) } else { wrong(e, i, j) });
    assert_first(&band, "region", "the worst errors are confined to columns 0 to 6", json!({}));
}

#[test]
fn noise_beyond_one_kernels_rounding_is_not_called_harmless() {
    let (values, noise) = (normals(1024, 26), normals(1024, 27));
    let actual = values.iter().zip(noise).map(|(x, noise)| x + 0.007 * noise);
    let actual = Tensor::from_values(DType::Bf16, actual);
    let found = report(actual, &values, "allclose:rtol=0.01").findings;
    assert_first(&found, "noise", "a faint fault can look the same", json!({}));
}

#[test]
fn a_lone_zero_among_probabilities_is_not_noise() {
    let mut expected = Vec::from_iter(normals(4000, 28).iter().map(|x| (x - 9.0).exp()));
    expected[77] = 2.5e-7;
    let actual = expected.iter().enumerate().map(|(k, &e)| if k == 77 { 0.0 } else { e });
    let result = report(Tensor::from_values(DType::F16, actual), &expected, "ulp:max=1");
    assert!(result.mismatches == Some(1) && result.findings.iter().all(|f| f.code != "noise"));
}

#[test]
fn a_mask_with_its_sign_flipped_was_not_left_out() {
    let scores = normals(ROWS * COLUMNS, 29);
    let score = |i, j| if j > i { f64::NEG_INFINITY } else { scores[i * COLUMNS + j] };
    let found = report(matrix(DType::F32, |i, j| -score(i, j)), matrix(DType::F32, score), "auto");
    assert_eq!(Vec::from_iter(found.findings.iter().map(|f| f.code)), ["non_finite", "scaled"]);
}

#[test]
fn integers_that_wrap_round_have_lost_no_carry() {
    let expected = Vec::from_iter(1..=1024_i64);
    let found =
        report(Vec::from_iter(expected.iter().map(|&x| x as u8)), expected, "auto").findings;
    assert!(found.iter().all(|finding| finding.code != "offset"), "{found:?}");
}

#[test]
fn one_pair_of_values_shows_no_other_type() {
    assert_first(&findings(DType::F32, [3.5; 64], &[3.0; 64]), "scaled", "or else", json!({}));
}
