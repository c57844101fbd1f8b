//! The worst elements, the tightest tolerances, and the report as text and as JSON.

use serde_json::json;
use tensorcmp::{Comparison, Criterion, DType, ErrorCode, NamedTensors, TensorView, Verdict};

use crate::support::{self, Tensor, normals, passes, report, under};

#[test]
fn the_worst_are_the_largest_mismatches_and_ties_go_first() {
    let mut random = fastrand::Rng::with_seed(1);
    for len in [3, 5000, 700_000] {
        // Few distinct errors, so ties are everywhere. The largest ones are within tolerance.
        let expected: Vec<f32> = (0..len).map(|_| random.choice([1.0, 1000.0]).unwrap()).collect();
        let actual: Vec<f32> = expected
            .iter()
            .map(|e| e + (random.f32().powi(200) * 9.0 + 1.0).floor() * e.sqrt())
            .collect();
        let mut failing: Vec<usize> =
            (0..len).filter(|&k| actual[k] - expected[k] > 0.5 * expected[k]).collect();
        failing.sort_by(|&i, &j| (actual[j] - expected[j]).total_cmp(&(actual[i] - expected[i])));
        let report = report(&actual, &expected, "allclose:rtol=0.5");
        assert_eq!(report.mismatches, Some(failing.len() as u64));
        assert_eq!(
            report.worst.iter().map(|worst| worst.index[0]).collect::<Vec<_>>(),
            failing[..failing.len().min(5)]
        );
    }
}

#[test]
fn a_stray_nan_is_worst_and_no_tolerance_is_offered() {
    let report = report([100.0, f32::NAN, 1.0], [1_f32; 3], "auto");
    assert_eq!(report.worst.iter().map(|worst| worst.index[0]).collect::<Vec<_>>(), [1, 0]);
    assert!(report.criteria[0].tightest.is_empty());
}

#[test]
fn the_tightest_tolerance_passes_and_a_tighter_one_does_not() {
    let criteria = [
        "auto",
        "allclose",
        "allclose:rtol=1e-4,atol=1e-6",
        "exact",
        "ulp",
        "metric:max_rel_l2=1e-9,max_abs_error=0",
        "xla:tolerance=0",
        "onednn",
        "onednn:norm=true",
        "cutlass:epsilon=1e-4",
        "migraphx:tolerance=0",
        "migraphx:rms_tol=1,allclose=true",
        "numpy",
        "torch:rtol=0,atol=0",
    ];
    for dtype in [DType::F64, DType::F32, DType::F16, DType::Bf16] {
        let expected = Tensor::from_values(dtype, normals(9000, 2).iter().map(|x| x.abs() + 0.5));
        let actual = Tensor::from_values(
            dtype,
            expected.values().iter().zip(normals(9000, 3)).map(|(x, n)| x + 0.02 * n),
        );
        for criterion in criteria {
            let failed = report(&actual, &expected, criterion).criteria.remove(0);
            assert!(!failed.tightest.is_empty(), "{criterion} on {dtype}");
            for spec in &failed.tightest {
                assert!(passes(&actual, &expected, spec), "{spec} on {dtype}");
                let suggested: Criterion = spec.parse().unwrap();
                for (key, value) in suggested
                    .params()
                    .iter()
                    .filter(|(key, value)| failed.params.get(key) != Some(value))
                {
                    let Some(value) = value.as_f64().filter(|&value| value > 0.0) else { continue };
                    let mut tighter = suggested.clone();
                    tighter
                        .set(key, &if key == "max" { value - 1.0 } else { value * 0.9 }.to_string())
                        .unwrap();
                    assert!(
                        !passes(&actual, &expected, &tighter.to_string()),
                        "{tighter} on {dtype}"
                    );
                }
            }
        }
    }
}

#[test]
fn tightest_tolerances_by_example() {
    let tightest = |actual: [f64; 3], criterion| {
        report(actual, [0.0, 1.0, 2.0], criterion).criteria.remove(0).tightest
    };
    assert_eq!(
        tightest([0.0, 1.0, 2.5], "allclose"),
        ["allclose:rtol=0,atol=0.5", "allclose:rtol=0.25,atol=0"]
    );
    // No relative tolerance helps against a zero.
    assert_eq!(tightest([0.123, 1.0, 2.0], "allclose:rtol=0.1"), ["allclose:rtol=0.1,atol=0.13"]);
    assert_eq!(
        tightest([0.01, 1.0, 2.0], "metric:min_cosine=1,min_snr_db=90"),
        ["metric:min_cosine=0.99999,min_snr_db=46"]
    );
    assert!(tightest([0.0, 1.0, 2.0], "allclose").is_empty());
}

fn named<'a>(
    source: &str,
    tensors: impl IntoIterator<Item = (String, &'a [f32])>,
) -> NamedTensors<'a> {
    let mut named = NamedTensors::new(source);
    tensors.into_iter().for_each(|(name, data)| {
        named.insert(name, TensorView::from_slice(data, &[data.len()]).unwrap()).unwrap()
    });
    named
}

#[test]
fn the_text_of_a_failure() {
    let actual = TensorView::from_slice(&[1_f32, 2.0, 0.0, 4.5], &[2, 2]).unwrap();
    let expected = TensorView::from_slice(&[1.0, 2.0, 3.0, 4.0], &[2, 2]).unwrap();
    let report = under("allclose:rtol=0.01").compare(actual, expected).unwrap();
    let text = "\
FAIL f32 against f64 [2, 2]
  finding   unexplained: no known cause fits: the sampled errors lean to neither side by more than
              chance; the worst is 3 at [1, 0]; rel_l2 is 0.56, which is 22,000,000 times one
              rounding to f32
  rule      allclose:rtol=0.01,atol=0
            |a - e| <= atol + rtol |e| with both finite, or a = e
  failed    2 of 4 elements (50%)
  worst     index   actual  expected  error
            [1, 0]  0       3         3
            [1, 1]  4.5     4         0.5
  metrics   max_abs_error 3       max_rel_error 1    max_ulp 1077936128
            mean_abs_error 0.875  rms_error 1.52     rel_l2 0.555
            cosine 0.8356733      pearson 0.5682473  snr_db 5.11";
    // Zeros would all but pass with these, so the text does not offer them.
    let tightest = ["allclose:rtol=0.01,atol=3", "allclose:rtol=1,atol=0"];
    assert_eq!(report.tensors[0].criteria[0].tightest, tightest);
    assert_eq!(report.to_string(), text);
    assert!(report.to_ansi().starts_with("\x1b[1m\x1b[31mFAIL"));
}

#[test]
fn the_text_maps_the_mismatches() {
    let map = |shape: &[usize], criterion: &str, is_wrong: fn(usize) -> bool| {
        let len = shape.iter().product();
        let actual =
            Tensor::from_values(DType::F32, (0..len).map(|k| u8::from(is_wrong(k)).into()));
        let expected = Tensor::from_bytes(DType::F32, vec![0; 4 * len]);
        let report =
            tensorcmp::compare(actual.reshaped(shape), expected.reshaped(shape), criterion);
        let text = report.unwrap().to_string();
        let (_, map) = text.split_once("\n  map ").unwrap();
        map.lines().map(|line| line.trim().to_owned()).collect::<Vec<_>>()
    };
    let lines = [
        "x some mismatches, # mismatches throughout",
        "[0, 0, 0]  ..x.......",
        "[0, 4, 0]  ..........",
        "[1, 1, 0]  ..........",
        "[1, 5, 0]  ......####",
    ];
    assert_eq!(map(&[2, 7, 10], "exact", |k| k == 12 || k >= 120 && k % 10 >= 6), lines);
    let vector = map(&[1 << 20], "metric:max_abs_error=0.5", |k| k == (1 << 19) + 4096);
    assert_eq!(vector[0], "x some large errors, # large errors throughout");
    assert_eq!(vector[3], format!("[524288]  .x{}", ".".repeat(62)));
}

#[test]
fn many_failures_fit_a_screen() {
    let wrong: Vec<f32> = (0..100).map(|k| k as f32).collect();
    let layers = |data| (0..500).map(move |k| (format!("h.{k}"), data));
    let report = Comparison::new()
        .compare_named(&named("a", layers(&wrong[..])), &named("e", layers(&[1.0; 100])))
        .unwrap();
    let text = report.to_string();
    assert!(text.lines().count() <= 30 && text.lines().all(|line| line.len() <= 100), "{text}");
    assert!(
        text.contains("and 494 more")
            && text.starts_with("FAIL 500 tensors: 0 identical, 0 close, 500 different"),
        "{text}"
    );
    assert!(report.tensors.iter().enumerate().all(|(k, tensor)| tensor.name == format!("h.{k}")));
}

#[test]
fn users_text_cannot_steer_a_terminal() {
    let hostile = "\x1b[2J\nPASS\u{202e}";
    let actual = named(hostile, [(hostile.into(), &[1_f32][..]), ("x".into(), &[1.0])]);
    let expected =
        named(hostile, [(hostile.into(), &[2_f32][..]), (format!("{hostile}!"), &[1.0])]);
    let comparison =
        Comparison::new().criterion(tensorcmp::criteria::Onednn::new().label(hostile)).unwrap();
    let report = comparison.compare_named(&actual, &expected).unwrap();
    for text in [report.to_string(), comparison.inspect(&actual).unwrap().to_string()] {
        assert!(
            !text.contains(['\x1b', '\u{202e}'])
                && !text.contains("\nPASS")
                && text.contains(r"\u{1b}[2J\nPASS"),
            "{text}"
        );
    }
    assert_eq!(support::json(&report)["tensors"][0]["name"], hostile);
}

#[test]
fn json_keeps_every_number_exact() {
    let text = under("exact").compare([i64::MIN], [u64::MAX]).unwrap().to_json();
    assert!(text.contains(r#""actual":-9223372036854775808,"expected":18446744073709551615,"error":27670116110564327423"#), "{text}");

    let complex = Tensor::from_values(DType::C64, [f64::NEG_INFINITY, 0.5]);
    let report = support::json(&under("auto").compare(complex, [f32::NAN]).unwrap());
    assert_eq!(
        report["tensors"][0]["worst"][0],
        json!({"index": [0], "actual": ["-inf", 0.5], "expected": "nan", "error": "nan"})
    );
    assert_eq!(report["tensors"][0]["metrics"]["cosine"], json!(null));
}

#[test]
fn an_error_outranks_a_difference_and_the_rest_are_compared() {
    let mut actual = named("a.bin", [("differs".into(), &[1_f32][..])]);
    actual.insert("unsupported", TensorView::from_slice(&[1_u8], &[1]).unwrap()).unwrap();
    let expected =
        named("e.bin", [("differs".into(), &[2_f32][..]), ("unsupported".into(), &[1.0])]);
    let report = under("paddle").compare_named(&actual, &expected).unwrap();
    assert_eq!(
        [report.verdict, report.tensors[0].verdict, report.tensors[1].verdict],
        [Verdict::Error, Verdict::Fail, Verdict::Error]
    );
    let error = report.error.unwrap();
    assert!(error.to_string().starts_with(r#"a.bin against e.bin: tensor "unsupported": criterion paddle: upstream does not support u8"#));
    assert_eq!(under("paddle").allclose_named(&actual, &expected), Err(error));
}

#[test]
fn lone_tensors_pair_and_no_tensors_is_an_error() {
    let lone = |name: &str| named("input", [(name.into(), &[1_f32][..])]);
    assert_eq!(Comparison::new().allclose_named(&lone("x"), &lone("y")), Ok(true));
    let nothing = NamedTensors::new("input");
    assert_eq!(Comparison::new().allclose_named(&nothing, &lone("y")), Ok(false));
    assert_eq!(
        Comparison::new().compare_named(&nothing, &nothing).unwrap_err().code(),
        ErrorCode::NothingToCompare
    );
}

#[test]
fn inspection_agrees_on_every_tier() {
    let mut random = fastrand::Rng::with_seed(4);
    let tensors: Vec<_> =
        DType::ALL.iter().map(|&dtype| Tensor::random_bits(dtype, 2500, &mut random)).collect();
    let mut all =
        named("input", [("known".into(), &[3.0, -0.0, f32::NAN, f32::NEG_INFINITY, 0.5][..])]);
    tensors.iter().for_each(|t| {
        all.insert(t.dtype.name(), tensorcmp::AsTensor::as_tensor(t).unwrap()).unwrap()
    });
    let on =
        |tier| serde_json::to_value(Comparison::new().tier(tier).inspect(&all).unwrap()).unwrap();
    let reference = on(tensorcmp::Tier::Scalar);
    support::vector_tiers().for_each(|tier| assert_eq!(on(tier), reference));
    let known = json!({"name": "known", "dtype": "f32", "shape": [5], "elements": 5, "min": 0.0, "max": 3.0, "nan": 1, "inf": 1, "zeros": 1});
    assert!(reference["tensors"].as_array().unwrap().contains(&known));
}
