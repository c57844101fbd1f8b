//! Every item that has been released, as a user's code may rely on it. Most of this is checked by
//! compiling. Add to it; never change or remove an entry.
#![expect(unsafe_code, clippy::extra_unused_lifetimes)]

use std::{
    fmt::{Debug, Display},
    hash::Hash,
    panic::{RefUnwindSafe, UnwindSafe},
    str::FromStr,
};

use half::{bf16, f16};
use num_complex::{Complex32, Complex64};
use serde::Serialize;
use tensorcmp::{criteria::*, *};

macro_rules! functions {
    ($($($path:ident)::+ $([$($generics:tt)*])? ($($name:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        const _: () = {
            #[allow(unused_unsafe)]
            fn _call<'a, 's, $($($generics)*)?>($($name: $type),*) $(-> $result)? {
                // SAFETY: it is never called.
                unsafe { $($path)::+($($name),*) }
            }
        };
    )*};
}

macro_rules! fields {
    ($($type:ty { $($name:ident: $kind:ty),* })*) => {$($(
        const _: fn($type) -> $kind = |value| value.$name;
    )*)*};
}

macro_rules! variants {
    ($($type:ident { $($name:ident $(($($payload:ty),*))?),* })*) => {$($(
        const _: variants!(@kind $type $(($($payload),*))?) = $type::$name;
    )*)*};
    (@kind $type:ident) => { $type };
    (@kind $type:ident ($($payload:ty),*)) => { fn($($payload),*) -> $type };
}

macro_rules! traits {
    ($($($type:ty),+ => [$($bounds:tt)+];)*) => {$(
        const _: () = {
            const fn check<T: $($bounds)+>() {}
            $(check::<$type>();)+
        };
    )*};
}

functions! {
    compare(a: impl AsTensor, e: impl AsTensor, c: impl IntoCriterion) -> Result<Report>;
    allclose(a: impl AsTensor, e: impl AsTensor, c: impl IntoCriterion) -> Result<bool>;
    isclose(a: impl AsTensor, e: impl AsTensor, c: impl IntoCriterion) -> Result<Vec<bool>>;

    Comparison::new() -> Comparison;
    Comparison::criterion(this: Comparison, c: impl IntoCriterion) -> Result<Comparison>;
    Comparison::rules(this: Comparison, rules: Rules) -> Comparison;
    Comparison::strict(this: Comparison, strict: bool) -> Comparison;
    Comparison::threads(this: Comparison, threads: usize) -> Comparison;
    Comparison::detail(this: Comparison, detail: Detail) -> Comparison;
    Comparison::tier(this: Comparison, tier: Tier) -> Comparison;
    Comparison::stop_if(this: Comparison, f: impl Fn() -> bool + Send + Sync + 'static) -> Comparison;
    Comparison::on_progress(this: Comparison, f: impl Fn(Progress) + Send + Sync + 'static) -> Comparison;
    Comparison::compare(this: &Comparison, a: impl AsTensor, e: impl AsTensor) -> Result<Report>;
    Comparison::allclose(this: &Comparison, a: impl AsTensor, e: impl AsTensor) -> Result<bool>;
    Comparison::isclose(this: &Comparison, a: impl AsTensor, e: impl AsTensor) -> Result<Vec<bool>>;
    Comparison::compare_with_baseline(this: &Comparison, a: impl AsTensor, e: impl AsTensor, b: impl AsTensor) -> Result<Report>;
    Comparison::allclose_with_baseline(this: &Comparison, a: impl AsTensor, e: impl AsTensor, b: impl AsTensor) -> Result<bool>;
    Comparison::compare_named(this: &Comparison, a: &NamedTensors, e: &NamedTensors) -> Result<Report>;
    Comparison::allclose_named(this: &Comparison, a: &NamedTensors, e: &NamedTensors) -> Result<bool>;
    Comparison::inspect(this: &Comparison, tensors: &NamedTensors) -> Result<Inspection>;

    Comparison::allow(this: Comparison, share: f64) -> Comparison;
    Comparison::precision(this: Comparison, dtype: DType) -> Comparison;
    Comparison::where_named(this: Comparison, name: &str) -> Comparison;
    Comparison::compare_operands(this: &Comparison, operands: Operands<&dyn AsTensor>) -> Result<Report>;
    Comparison::allclose_operands(this: &Comparison, operands: Operands<&NamedTensors>) -> Result<bool>;
    Comparison::isclose_operands(this: &Comparison, operands: Operands<&dyn AsTensor>) -> Result<Vec<bool>>;
    Operands::new(a: &'a dyn AsTensor, e: &'a dyn AsTensor) -> Operands<&'a dyn AsTensor>;
    Operands::with(this: Operands<&'a dyn AsTensor>, role: Role, x: &'a dyn AsTensor) -> Operands<&'a dyn AsTensor>;

    Criterion::all() -> impl Iterator<Item = Criterion>;
    Criterion::name(this: &Criterion) -> &'static str;
    Criterion::rule(this: &Criterion) -> String;
    Criterion::params(this: &Criterion) -> Fields;
    Criterion::help(this: &Criterion, key: &str) -> Option<String>;
    Criterion::set(this: &mut Criterion, key: &str, value: &str) -> Result<()>;
    Onednn::check(this: Onednn, f: impl Fn(&OnednnElement) -> bool + Send + Sync + 'static) -> Onednn;
    compare_extreme_values(a: f32, b: f32) -> bool;
    relatively_equal[T: Element](a: T, b: T, epsilon: T, nonzero_floor: T) -> bool;

    TensorView::from_slice(data: &'a [impl Element], shape: &[usize]) -> Result<TensorView<'a>>;
    TensorView::builder(bytes: &'a [u8], dtype: DType, shape: &'s [usize]) -> ViewBuilder<'a, 's>;
    TensorView::builder_from_raw_parts(data: *const u8, dtype: DType, shape: &'s [usize]) -> ViewBuilder<'a, 's>;
    TensorView::dtype(this: &TensorView) -> DType;
    TensorView::shape(this: &'a TensorView) -> &'a [usize];
    TensorView::len(this: &TensorView) -> usize;
    TensorView::is_empty(this: &TensorView) -> bool;
    TensorView::get(this: &TensorView, index: &[usize]) -> Option<Value>;
    TensorView::chunks(this: &TensorView) -> impl Iterator<Item = Result<Vec<u8>>>;
    ViewBuilder::packed(this: ViewBuilder<'a, 's>, on: bool) -> ViewBuilder<'a, 's>;
    ViewBuilder::big_endian(this: ViewBuilder<'a, 's>, on: bool) -> ViewBuilder<'a, 's>;
    ViewBuilder::negated(this: ViewBuilder<'a, 's>, on: bool) -> ViewBuilder<'a, 's>;
    ViewBuilder::conjugated(this: ViewBuilder<'a, 's>, on: bool) -> ViewBuilder<'a, 's>;
    ViewBuilder::lanes(this: ViewBuilder<'a, 's>, lanes: usize) -> ViewBuilder<'a, 's>;
    ViewBuilder::layout(this: ViewBuilder<'a, 's>, tag: &'s str) -> ViewBuilder<'a, 's>;
    ViewBuilder::strides(this: ViewBuilder<'a, 's>, first: usize, strides: &'s [isize]) -> ViewBuilder<'a, 's>;
    ViewBuilder::byte_strides(this: ViewBuilder<'a, 's>, first: usize, strides: &'s [isize]) -> ViewBuilder<'a, 's>;
    ViewBuilder::build(this: ViewBuilder<'a, 's>) -> Result<TensorView<'a>>;
    TensorView::quantized(codes: TensorView<'a>, scales: TensorView<'a>) -> QuantizedBuilder<'a>;
    QuantizedBuilder::block(this: QuantizedBuilder<'a>, block: &[usize]) -> QuantizedBuilder<'a>;
    QuantizedBuilder::zero_points(this: QuantizedBuilder<'a>, zeros: TensorView<'a>) -> QuantizedBuilder<'a>;
    QuantizedBuilder::global_scale(this: QuantizedBuilder<'a>, factor: f64) -> QuantizedBuilder<'a>;
    QuantizedBuilder::swizzled(this: QuantizedBuilder<'a>, on: bool) -> QuantizedBuilder<'a>;
    QuantizedBuilder::build(this: QuantizedBuilder<'a>) -> Result<TensorView<'a>>;

    NamedTensors::new(source: impl Into<String>) -> NamedTensors<'a>;
    NamedTensors::names_matter(this: NamedTensors<'a>, on: bool) -> NamedTensors<'a>;
    NamedTensors::with_baseline(this: NamedTensors<'a>, baseline: NamedTensors<'a>) -> NamedTensors<'a>;
    NamedTensors::insert(this: &mut NamedTensors<'a>, name: impl Into<String>, tensor: TensorView<'a>) -> Result<()>;
    NamedTensors::insert_unreadable(this: &mut NamedTensors, name: impl Into<String>, error: Error) -> Result<()>;
    NamedTensors::set_order(this: &mut NamedTensors, names: impl IntoIterator<Item = impl AsRef<str>>);
    NamedTensors::source(this: &'s NamedTensors) -> &'s str;
    NamedTensors::get(this: &'s NamedTensors<'a>, name: &str) -> Option<&'s TensorView<'a>>;
    NamedTensors::iter(this: &'s NamedTensors<'a>) -> impl Iterator<Item = (&'s str, &'s TensorView<'a>)>;
    NamedTensors::unreadable(this: &'s NamedTensors) -> impl Iterator<Item = (&'s str, &'s Error)>;
    Rules::new() -> Rules;
    Rules::from_toml(text: &str) -> Result<Rules>;
    Rules::only(this: Rules, glob: &str) -> Result<Rules>;
    Rules::ignore(this: Rules, glob: &str) -> Result<Rules>;
    Rules::rename(this: Rules, regex: &str, new: &str) -> Result<Rules>;

    Rules::pair_by_content(this: Rules) -> Rules;
    Rules::ranks(this: Rules) -> Rules;
    Rules::common(this: Rules) -> Rules;
    Report::to_config(this: &Report) -> Option<&str>;
    Report::passed(this: &Report) -> bool;
    Report::to_json(this: &Report) -> String;
    Report::to_junit(this: &Report) -> String;
    Report::to_html(this: &Report) -> String;
    Report::to_ansi(this: &Report) -> String;
    Inspection::to_json(this: &Inspection) -> String;
    Fields::get(this: &'a Fields, key: &str) -> Option<&'a Field>;
    Fields::iter(this: &Fields) -> impl Iterator<Item = (&'static str, &Field)>;
    Field::as_f64(this: &Field) -> Option<f64>;
    Value::real(this: Value) -> f64;
    Error::new(code: ErrorCode, message: impl Into<String>) -> Error;
    Error::at(this: Error, place: impl Display) -> Error;
    Error::code(this: &Error) -> ErrorCode;
    Tier::available() -> impl Iterator<Item = Tier>;
    Tier::best() -> Tier;
}

const _: (&[DType], DType) = (DType::ALL, <f32 as Element>::DTYPE);
const _: (&str, usize, usize) = (DType::F32.name(), DType::F32.bits(), DType::F32.size());
const _: fn(Result<()>) -> std::result::Result<(), Error> = |result| result;

fields! {
    TensorReport { compared: Option<u64>, actual_format: Option<String>, expected_format: Option<String> }
    CriterionReport { margin: Option<f64> }
    Report { differing_inputs: Vec<String>, patterns: Vec<Pattern> }
    TensorReport { actual_name: Option<String>, ranks: Vec<u64> }
    Pattern {
        origin: &'static str, actual: Vec<String>, expected: Vec<String>, steps: Vec<String>,
        count: u64, note: Option<String>
    }
    Report {
        verdict: Verdict, error: Option<Error>, first_divergence: Option<String>, summary: Summary,
        suggestions: Vec<Suggestion>, not_compared: Vec<NotCompared>, tensors: Vec<TensorReport>
    }
    Summary {
        identical: u64, close: u64, different: u64, unpaired: u64, errors: u64, ignored: u64,
        undiagnosed: u64
    }
    TensorReport {
        name: String, verdict: Verdict, error: Option<Error>, message: Option<String>,
        divergence: Option<Divergence>, shape: Vec<usize>, expected_shape: Option<Vec<usize>>,
        actual_dtype: Option<DType>, expected_dtype: Option<DType>, device: Option<&'static str>,
        criteria: Vec<CriterionReport>, elements: u64, mismatches: Option<u64>,
        metrics: Option<Metrics>, non_finite: Option<NonFinite>, worst: Vec<WorstElement>,
        findings: Vec<Finding>, warnings: Vec<Warning>
    }
    CriterionReport {
        name: &'static str, params: Fields, spec: String, origin: Option<String>, passed: bool,
        state: Option<&'static str>, figures: Fields, tightest: Vec<String>
    }
    Metrics {
        max_abs_error: Option<Value>, max_rel_error: Option<f64>, max_ulp: Option<Value>,
        mean_abs_error: Option<f64>, rms_error: Option<f64>, rel_l2: Option<f64>,
        cosine: Option<f64>, pearson: Option<f64>, snr_db: Option<f64>
    }
    NonFinite { actual_nan: u64, actual_inf: u64, expected_nan: u64, expected_inf: u64, unmatched: u64 }
    WorstElement { index: Vec<usize>, actual: Value, expected: Value, error: Value }
    Finding { code: &'static str, message: String, evidence: Fields }
    Warning { code: &'static str, message: String }
    Suggestion { code: &'static str, message: String }
    NotCompared { name: String, reason: String, side: Side }
    Inspection { tensors: Vec<TensorInspection>, errors: Vec<Error>, not_compared: Vec<NotCompared> }
    TensorInspection {
        name: String, dtype: DType, shape: Vec<usize>, elements: u64, min: Option<Value>,
        max: Option<Value>, nan: u64, inf: u64, zeros: u64
    }
    Progress { done: u64, total: u64 }
    OnednnElement {
        dtype: DType, index: usize, raw: f32, exp: f32, got: f32, diff: f32, rel: f32, threshold: f32
    }
}

variants! {
    Role { Where, Atol, Before, Baseline, Scores }
    Detail { Metrics, Findings, Map, Full }
    Value { Int(i128), Real(f64), Complex(f64, f64) }
    Field { Null, Bool(bool), Number(Value), Text(String), List(Vec<Field>), Record(Fields) }
}

traits! {
    Comparison, Criterion, Rules, NamedTensors, TensorView, Report, Inspection, Error
        => [Clone + Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe];
    ViewBuilder => [Copy + Send + Sync];
    Comparison, Criterion, Rules, Detail, Summary, Metrics, NonFinite, Fields => [Default];
    Report, Inspection, Criterion, DType, Tier, Value, Field, Error => [Display];
    Criterion, DType, Tier => [FromStr<Err = Error>];
    Report, TensorReport, CriterionReport, Inspection, TensorInspection => [Clone + Debug + Serialize];
    WorstElement, Finding, Warning, Suggestion, Fields, Field, Error => [Clone + Debug + PartialEq + Serialize];
    Metrics, Value => [Copy + Debug + PartialEq + Serialize];
    Summary, NonFinite, Verdict, Divergence, ErrorCode, DType => [Copy + Debug + Eq + Serialize];
    Tier, Progress, Detail => [Copy + Debug + Eq];
    OnednnElement => [Copy + Debug];
    Detail => [Ord];
    DType => [Hash];
    Error => [std::error::Error + Eq + Into<Report>];
    f32, f64, Complex32, Complex64 => [Into<Value>];
    bool, Value, f32, f64, u64, usize, String, Fields, Option<f64>, Vec<f64> => [Into<Field>];
    f64, f32, f16, bf16, Complex32, Complex64, bool, i8, i16, i32, i64, isize, u8, u16, u32, u64, usize
        => [Element + AsTensor];
    &[f32], &mut [f32], [f32; 2], Vec<f32>, Box<[f32]>, TensorView, &dyn AsTensor, Own => [AsTensor];
    &str, String, &String, Criterion, &Criterion, Own => [IntoCriterion];
}

/// Users may implement these two traits, so neither may gain a required method.
struct Own;

impl AsTensor for Own {
    fn as_tensor(&self) -> Result<TensorView<'_>> {
        1.0.as_tensor()
    }
}

impl IntoCriterion for Own {
    fn into_criterion(self) -> Result<Criterion> {
        "exact".into_criterion()
    }
}

#[test]
fn variants_keep_their_names_in_json_and_text() {
    macro_rules! names {
        ($type:ident: $($variant:ident)*) => { [$($type::$variant),*] };
    }
    let json = |names: serde_json::Value| names.to_string().replace(['"', '[', ']'], "");
    assert_eq!(
        json(serde_json::json!(names!(Verdict: Pass Fail Error Missing Unexpected ShapeMismatch))),
        "pass,fail,error,missing,unexpected,shape_mismatch"
    );
    assert_eq!(json(serde_json::json!(names!(Divergence: Enters Inherited))), "enters,inherited");
    let codes = names!(ErrorCode: Usage InvalidCriterion UnknownDtype MissingDtype UnsupportedDtype
        InvalidLayout ShapeMismatch Io InvalidFile NothingToCompare Device Interrupted Internal);
    assert_eq!(
        json(serde_json::json!(codes)),
        "usage,invalid_criterion,unknown_dtype,missing_dtype,unsupported_dtype,invalid_layout,\
         shape_mismatch,io,invalid_file,nothing_to_compare,device,interrupted,internal"
    );
    let dtypes = names!(DType: F64 F32 Tf32 F16 Bf16 F8E5M2 F8E4M3 F8E3M4 F8E4M3Fn F8E4M3Fnuz
        F8E4M3B11Fnuz F8E5M2Fnuz F8E8M0 F8UE4M3 F6E3M2 F6E2M3 F4E2M1 C64 C128 Bool
        U1 I2 U2 I4 U4 I8 U8 I16 U16 I32 U32 I64 U64);
    for dtype in dtypes {
        let name = format!("{dtype:?}").to_lowercase();
        assert_eq!((json(serde_json::json!(dtype)), name.parse()), (name, Ok(dtype)));
    }
    for tier in names!(Tier: Scalar Portable Neon Avx2 Avx512) {
        assert_eq!(format!("{tier:?}").to_lowercase().parse(), Ok(tier));
    }
}

/// A criterion has each setter and key, and the defaults that are given, or else none.
macro_rules! criteria {
    ($($type:ident { $($key:ident: $kind:ty $(= $default:literal)?),* })*) => {$(
        variants! { Criterion { $type($type) } }
        traits! { $type => [Clone + Debug + Default + Into<Criterion> + IntoCriterion]; }
        functions! { $type::new() -> $type; $($type::$key(this: $type, value: $kind) -> $type;)* }
        let params = stringify!($type).to_lowercase().parse::<Criterion>().unwrap().params();
        $(
            let (key, default) = (stringify!($key), [$($default,)? "none"][0]);
            assert_eq!(params.get(key).expect(key).to_string(), default, "{key}");
        )*
    )*};
}

#[test]
fn criteria_keep_their_parameters_and_defaults() {
    criteria! {
        Auto { rtol: f64, scale: f64, per_row: bool, equal_nan: bool = "false" }
        Auto { allow: f64, precision: DType, adaptive: bool }
        Baseline { precision: DType, luck: f64 }
        Allclose { rtol: f64 = "0", atol: f64 = "0", equal_nan: bool = "false" }
        Exact { equal_nan: bool = "false", bits: bool = "false" }
        Ulp { max: u64 = "0", equal_nan: bool = "false" }
        Metric {
            max_abs_error: f64, max_rel_error: f64, max_ulp: f64, max_mean_abs_error: f64,
            max_rms_error: f64, max_rel_l2: f64, min_cosine: f64, min_pearson: f64, min_snr_db: f64,
            min_max_abs_error: f64, min_max_rel_error: f64, min_max_ulp: f64, min_mean_abs_error: f64,
            min_rms_error: f64, min_rel_l2: f64, max_cosine: f64, max_pearson: f64, max_snr_db: f64,
            equal_nan: bool = "false"
        }
        Baseline { factor: f64 = "2", floor: f64, equal_nan: bool = "false" }
        Quantized {
            max_block_steps: f64, max_steps: f64 = "0.8", max_bias: f64 = "0.1", max_rel_l2: f64, max_lost: f64,
            equal_nan: bool = "false"
        }
        Logits { max_kl: f64, max_row_kl: f64, min_top1: f64, precision: DType }
        Topk { ordered: bool = "false", rtol: f64 = "0", atol: f64 = "0" }
        Xla { tolerance: f64 = "0.1", verbose: bool = "true" }
        Onednn {
            threshold: f64 = "0", norm: bool = "false", zero_trust_percent: f64 = "30",
            op_output_has_nans: bool = "false", has_eltwise_post_op: bool = "false",
            has_prim_ref: bool = "false", has_exp_post_op: bool = "false",
            has_nonnegative_post_op: bool = "false", has_comparison_post_op: bool = "false",
            has_dst_scale: bool = "false", allow_i32_saturation: bool = "true",
            allow_reduced_fpmath: bool = "false", flush_subnormals: bool = "false",
            label: impl Into<String>
        }
        Cutlass { epsilon: impl Into<Value> = "0.05", nonzero_floor: impl Into<Value> = "0.00390625" }
        Paddle { rtol: f64 = "1e-5", atol: f64 = "1e-8", equal_nan: bool = "false" }
        Migraphx {
            rms_tol: f64, tolerance: u64, allclose: bool = "false", atol: f64 = "0.001",
            rtol: f64 = "0.001"
        }
        Numpy { rtol: f64 = "1e-5", atol: f64 = "1e-8", equal_nan: bool = "false" }
        Torch { rtol: f64, atol: f64, equal_nan: bool = "false" }
    }
}
