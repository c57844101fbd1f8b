//! The text form, what each criterion refuses, and the rules that have no recorded vectors.

use half::f16;
use num_complex::Complex;
use tensorcmp::{Criterion, DType, ErrorCode, IntoCriterion, Value, Verdict, criteria::*};

use crate::support::{Tensor, passes, report, under};

const INF: f32 = f32::INFINITY;
const NAN: f32 = f32::NAN;

#[test]
fn text_and_typed_forms_agree() {
    let forms: [(Criterion, &str); 6] = [
        (Auto::new().into(), "auto"),
        (
            Allclose::new().rtol(1e-5).equal_nan(true).into(),
            "allclose:rtol=1e-5,atol=0,equal_nan=true",
        ),
        (Xla::new().verbose(false).into(), "xla:tolerance=0.1,verbose=false"),
        (
            Onednn::new().norm(true).label("DST").into(),
            "onednn:threshold=0,norm=true,zero_trust_percent=30,label=DST",
        ),
        (
            Cutlass::new().epsilon(Complex::new(0.03, -4e-7)).into(),
            "cutlass:epsilon=0.03-4e-7j,nonzero_floor=0.00390625",
        ),
        (Migraphx::new().tolerance(80).into(), "migraphx:tolerance=80,atol=0.001,rtol=0.001"),
    ];
    for (typed, text) in forms {
        assert_eq!(typed.to_string(), text);
        assert_eq!(text.parse::<Criterion>().unwrap().params(), typed.params());
    }
    let epsilon = |text: &str| {
        format!("cutlass: epsilon = {text}")
            .parse::<Criterion>()
            .unwrap()
            .params()
            .get("epsilon")
            .cloned()
    };
    assert_eq!(epsilon("2e-3j"), Some(Value::Complex(0.0, 2e-3).into()));
    assert_eq!(epsilon("(-1e+2+1e-2j)"), Some(Value::Complex(-100.0, 0.01).into()));
}

#[test]
fn bad_criteria_say_why() {
    let causes = [
        ("alclose", r#"did you mean "allclose"?"#),
        ("", "the choices are auto, allclose"),
        (
            "xla:tolerence=1",
            r#"criterion xla: unknown parameter "tolerence"; did you mean "tolerance"?"#,
        ),
        ("xla:tol=1", r#"did you mean "tolerance"?"#),
        ("xla:0.1", "is not key=value"),
        ("xla:tolerance=big", r#"tolerance must be a number, not "big""#),
        ("xla:verbose=1", "true or false"),
        ("xla:tolerance=1,tolerance=2", "given twice"),
        ("ulp:max=-1", "a whole number"),
        ("allclose:rtol=-1", "rtol must be finite and not negative"),
        ("allclose:atol=nan", "atol must be finite"),
        ("auto:scale=inf", "scale must be finite"),
        ("metric", "needs a bound"),
        ("metric:max_rel_l2=-1", "not negative"),
        ("metric:min_cosine=nan", "finite"),
        ("torch:rtol=1", "both rtol and atol"),
        ("torch:rtol=1,atol=-1", "negative"),
        ("migraphx:rms_tol=1,tolerance=1", "not both"),
        ("cutlass:epsilon=1+j", "complex number"),
    ];
    for (text, cause) in causes {
        let error = text.into_criterion().unwrap_err();
        assert!(
            error.code() == ErrorCode::InvalidCriterion && error.to_string().contains(cause),
            "{text}: {error}"
        );
    }
    for accepted_upstream in [
        "migraphx:tolerance=80.0",
        "xla:tolerance=-1",
        "numpy:atol=-1",
        "paddle:rtol=nan",
        "onednn:threshold=inf",
    ] {
        assert!(accepted_upstream.into_criterion().is_ok());
    }
}

#[test]
fn upstream_criteria_refuse_what_upstream_lacks() {
    use DType::*;
    let refused = [
        ("xla", Tf32, Tf32),
        ("xla", F16, F32),
        ("onednn", I4, F32),
        ("onednn", F32, C64),
        ("cutlass", F8E4M3Fnuz, F8E4M3Fnuz),
        ("cutlass:epsilon=1j", F32, F32),
        ("paddle", Bf16, Bf16),
        ("migraphx", F4E2M1, F4E2M1),
        ("migraphx", F32, F64),
        ("numpy", F8E5M2, F8E4M3Fn),
        ("torch", I4, I4),
        ("torch", F8E5M2, F32),
        ("torch:rtol=0.1,atol=0", F8E5M2, F8E5M2),
        ("exact:bits=true", I32, U32),
    ];
    for (criterion, actual, expected) in refused {
        let [x, y] =
            [actual, expected].map(|dtype| Tensor::from_bytes(dtype, vec![0; dtype.size()]));
        let error = under(criterion).compare(x, y).unwrap_err();
        let names_a_type =
            [actual, expected].iter().any(|dtype| error.to_string().contains(dtype.name()));
        assert!(
            error.code() == ErrorCode::UnsupportedDtype && names_a_type,
            "{criterion}: {error}"
        );
    }
}

#[test]
fn empty_tensors_pass_with_a_warning() {
    let empty = Tensor::from_bytes(DType::F32, Vec::new()).reshaped(&[3, 0]);
    let names = Criterion::all().map(|criterion| criterion.name());
    let names = names.filter(|name| !["metric", "baseline", "topk"].contains(name));
    for criterion in names.chain(["metric:min_cosine=1", "onednn:norm=true,threshold=-1"]) {
        let report = report(&empty, &empty, criterion);
        assert_eq!(
            (report.verdict, report.warnings[0].code),
            (Verdict::Pass, "empty"),
            "{criterion}"
        );
        assert_eq!(under(criterion).strict(true).allclose(&empty, &empty), Ok(false));
    }
}

#[test]
fn allclose_is_inclusive_and_relative_to_expected() {
    assert!(
        passes(3_f32, 2_f32, "allclose:rtol=0.5")
            && !passes(3_f32.next_up(), 2_f32, "allclose:rtol=0.5")
    );
    assert!(
        passes(1_f32, 2_f32, "allclose:rtol=0.5") && !passes(2_f32, 1_f32, "allclose:rtol=0.5")
    );
    // In f32, this difference would round to the tolerance.
    assert!(!passes(1_f32, -1e-10_f32, "allclose:atol=1"));
    assert!(!passes(NAN, NAN, "allclose") && passes(NAN, NAN, "allclose:equal_nan=true"));
    assert!(
        passes(Complex::new(4.0, 4.0), 1_u8, "allclose:atol=5")
            && !passes(Complex::new(4.0, 4.0), 1_u8, "allclose:atol=4.99")
    );
}

#[test]
fn exact_values_and_bits() {
    assert!(
        passes([0.0_f32, 2.0], [-0.0_f32, 2.0], "exact") && passes([0.0, 2.0], [0_u8, 2], "exact")
    );
    assert!(!passes(0_f32, -0_f32, "exact:bits=true"));
    assert!(!passes(NAN, NAN, "exact") && passes(NAN, NAN, "exact:bits=true"));
    assert!(
        !passes(NAN, -NAN, "exact:bits=true")
            && passes(NAN, -NAN, "exact:bits=true,equal_nan=true")
    );
}

#[test]
fn ulp_counts_from_the_rounded_reference() {
    let one_up = f16::from_bits(f16::ONE.to_bits() + 1);
    assert!(
        passes(f16::ONE, 1.0004_f32, "ulp")
            && !passes(one_up, 1.0004_f32, "ulp")
            && passes(one_up, 1.0004_f32, "ulp:max=1")
    );
    assert!(passes(f16::INFINITY, 65520_f32, "ulp") && passes(f16::MAX, 65519_f32, "ulp"));
    assert!(!passes(f16::MAX, 65520_f32, "ulp:max=100") && !passes(INF, f32::MAX, "ulp:max=100"));
    assert!(!passes(Tensor::from_values(DType::F8E4M3Fn, [448.0]), 1e6, "ulp:max=100"));
    assert!(passes([2_i8, 4], [2.5, 3.5], "ulp") && !passes(i8::MAX, INF, "ulp:max=1000"));
    assert!(
        passes(i64::MIN, i64::MAX, "ulp:max=18446744073709551615")
            && !passes(i64::MIN, i64::MAX, "ulp:max=18446744073709551614")
    );
}

#[test]
fn metric_bounds_go_both_ways() {
    let (actual, expected) = ([1_f32, 2.0, 4.0], [1_f32, 2.0, 2.0]);
    for holds in [
        "max_abs_error=2",
        "max_rel_error=1",
        "min_cosine=0.9",
        "max_cosine=0.99",
        "min_rel_l2=0.6",
        "min_snr_db=-3",
    ] {
        assert!(passes(actual, expected, &format!("metric:{holds}")), "{holds}");
    }
    for fails in [
        "max_abs_error=1.9",
        "max_ulp=8",
        "min_cosine=0.99",
        "max_rel_l2=0.6",
        "min_max_abs_error=3",
        "min_cosine=0.9,max_rms_error=1",
    ] {
        assert!(!passes(actual, expected, &format!("metric:{fails}")), "{fails}");
    }
    let report = report(actual, expected, "metric:max_rel_l2=0");
    assert_eq!((report.mismatches, &report.worst[0].index[..]), (None, &[2][..]));
    assert!(passes([1.0, 2.0], [1.0, 2.0], "metric:min_snr_db=100,min_cosine=1,min_pearson=1"));
}

#[test]
fn metric_needs_special_values_to_match() {
    let passes =
        |a, e, more: &str| passes([1_f32, a], [1_f32, e], &format!("metric:max_abs_error=0{more}"));
    assert!(passes(-INF, -INF, "") && !passes(INF, -INF, "") && !passes(1.0, INF, ""));
    assert!(
        !passes(NAN, NAN, "")
            && passes(NAN, NAN, ",equal_nan=true")
            && !passes(NAN, INF, ",equal_nan=true")
    );
}

#[test]
fn several_criteria_must_all_hold() {
    let (actual, expected) = ([0.5, 103.0, 1.0, 50.0], [0.0, 100.0, 1.0, 1.0]);
    let both = under("allclose:atol=1").criterion("allclose:rtol=0.1").unwrap();
    assert_eq!(both.isclose(actual, expected).unwrap(), [false, false, true, false]);
    let report = both
        .criterion("metric:max_abs_error=100")
        .unwrap()
        .compare(actual, expected)
        .unwrap()
        .tensors
        .remove(0);
    assert_eq!((report.verdict, report.mismatches), (Verdict::Fail, Some(3)));
    assert_eq!(report.criteria.iter().map(|c| c.passed).collect::<Vec<_>>(), [false, false, true]);
}

#[test]
fn whole_tensor_criteria_have_no_element_verdicts() {
    for criterion in ["metric:max_rel_l2=1", "onednn:norm=true"] {
        assert_eq!(
            under(criterion).isclose([1_f32], [1_f32]).unwrap_err().code(),
            ErrorCode::InvalidCriterion
        );
    }
    assert_eq!(under("migraphx").isclose([1_f32, 2.0], [1_f32, 1.0]).unwrap(), [true, false]);
    assert_eq!(
        under("auto").isclose([1_f32], [1_f32, 1.0]).unwrap_err().code(),
        ErrorCode::ShapeMismatch
    );
}

#[test]
fn paddle_on_the_types_of_later_versions() {
    assert!(
        passes(1_i64 << 53, (1_i64 << 53) + 1, "paddle:rtol=0,atol=0")
            && !passes(1_i32, 2_i32, "paddle")
    );
    assert!(!passes(true, false, "paddle") && passes(true, false, "paddle:atol=1"));
    assert!(
        passes(f16::from_f32(1.001), f16::ONE, "paddle:rtol=0.001")
            && !passes(f16::from_f32(1.001), f16::ONE, "paddle")
    );
}

#[test]
fn torch_compares_f4_by_its_bits() {
    let [plus, minus] = [0, 8].map(|code| Tensor::from_codes(DType::F4E2M1, [code]));
    assert!(passes(&plus, &plus, "torch") && !passes(&plus, &minus, "torch"));
}

#[test]
fn relatively_equal_on_two_values() {
    assert!(relatively_equal(3, 3, 0, 0) && !relatively_equal(3, 4, 100, 100));
    assert!(
        relatively_equal(0.0, 1e-4_f32, 0.05, 1.0 / 256.0)
            && !relatively_equal(0.0, 1e-3_f32, 0.05, 1.0 / 256.0)
    );
    let z = |re: f32| Complex::new(re, 0.0);
    let verdicts = [1.0001, 1.001, 1.01]
        .map(|x| relatively_equal(z(x), z(1.0), Complex::new(0.03, 0.04), z(1.0 / 256.0)));
    assert_eq!(verdicts, [true, false, true]);
}

#[test]
fn ulp_passes_equal_values_of_a_type_that_has_no_zero() {
    let scales = Tensor::from_codes(DType::F8E8M0, [0, 1, 127, 254]);
    assert!(passes(&scales, &scales, "ulp:max=0"));
    assert!(!passes(&scales, Tensor::from_codes(DType::F8E8M0, [0, 1, 128, 254]), "ulp:max=0"));
}
