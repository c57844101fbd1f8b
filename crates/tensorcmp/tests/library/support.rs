//! Tensors that own their bytes, and short ways to compare them.

use half::{bf16, f16};
use serde_json::Value as Json;
use tensorcmp::{
    AsTensor, Comparison, DType, Detail, Operands, Report, TensorReport, TensorView, Tier,
    unstable::{Goal, Hooks, Inputs, Options, Outcome, run},
};

#[derive(Clone)]
pub(crate) struct Tensor {
    pub(crate) dtype: DType,
    pub(crate) shape: Vec<usize>,
    pub(crate) bytes: Vec<u8>,
}

impl Tensor {
    pub(crate) fn from_bytes(dtype: DType, bytes: Vec<u8>) -> Self {
        Self { dtype, shape: vec![bytes.len() / dtype.size()], bytes }
    }

    /// From bit patterns, two to a complex element.
    pub(crate) fn from_codes(dtype: DType, codes: impl IntoIterator<Item = u64>) -> Self {
        let size = dtype.size() / if is_complex(dtype) { 2 } else { 1 };
        Self::from_bytes(
            dtype,
            codes.into_iter().flat_map(|code| code.to_le_bytes().into_iter().take(size)).collect(),
        )
    }

    /// From the nearest values of the type.
    pub(crate) fn from_values(dtype: DType, values: impl IntoIterator<Item = f64>) -> Self {
        let table =
            (dtype.size() == 1).then(|| Self::from_codes(dtype, 0..1 << dtype.bits()).values());
        let single = |x: f64| u64::from((x as f32).to_bits());
        let code = |x: f64| match (dtype, &table) {
            (DType::F64 | DType::C128, _) => x.to_bits(),
            (DType::F32 | DType::C64, _) => single(x),
            (DType::Tf32, _) => single(x) + 0x1000,
            (DType::F16, _) => f16::from_f32(x as f32).to_bits().into(),
            (DType::Bf16, _) => bf16::from_f32(x as f32).to_bits().into(),
            (_, Some(table)) => {
                let distance = |k: &usize| ((table[*k] - x).abs().min(f64::MAX).to_bits(), k % 2);
                (0..table.len()).min_by_key(distance).unwrap() as u64
            }
            _ => x.round() as i64 as u64,
        };
        Self::from_codes(dtype, values.into_iter().map(code))
    }

    pub(crate) fn random_bits(dtype: DType, len: usize, random: &mut fastrand::Rng) -> Self {
        Self::from_bytes(dtype, (0..len * dtype.size()).map(|_| random.u8(..)).collect())
    }

    pub(crate) fn reshaped(self, shape: &[usize]) -> Self {
        Self { shape: shape.into(), ..self }
    }

    /// Repeated, and cut to `len` elements.
    pub(crate) fn tiled(&self, len: usize) -> Self {
        let mut bytes = self.bytes.repeat(len.div_ceil(self.len()));
        bytes.truncate(len * self.dtype.size());
        Self::from_bytes(self.dtype, bytes)
    }

    pub(crate) fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub(crate) fn values(&self) -> Vec<f64> {
        let flat = TensorView::builder(&self.bytes, self.dtype, &[self.len()]).build().unwrap();
        (0..self.len()).map(|k| flat.get(&[k]).unwrap().real()).collect()
    }
}

impl AsTensor for Tensor {
    fn as_tensor(&self) -> tensorcmp::Result<TensorView<'_>> {
        TensorView::builder(&self.bytes, self.dtype, &self.shape).build()
    }
}

pub(crate) fn is_complex(dtype: DType) -> bool {
    matches!(dtype, DType::C64 | DType::C128)
}

pub(crate) fn normal(random: &mut fastrand::Rng) -> f64 {
    (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos()
}

pub(crate) fn normals(len: usize, seed: u64) -> Vec<f64> {
    // The streams of neighbouring seeds are correlated, but not those that are forked from them.
    let mut random = fastrand::Rng::with_seed(seed).fork();
    (0..len).map(|_| normal(&mut random)).collect()
}

/// Pictures have tests of their own, and would double the time of the rest.
pub(crate) fn under(criterion: &str) -> Comparison {
    Comparison::new().criterion(criterion).unwrap().detail(Detail::Findings)
}

/// For sweeps of many thousand reports, in which diagnosis would take most of the time.
pub(crate) fn bare(criterion: &str) -> Comparison {
    under(criterion).detail(Detail::Metrics)
}

pub(crate) fn vector_tiers() -> impl Iterator<Item = Tier> {
    Tier::available().filter(|&tier| tier != Tier::Scalar)
}

pub(crate) fn json(report: &Report) -> Json {
    serde_json::from_str(&report.to_json()).unwrap()
}

/// The report of the best tier, once both passes on every tier have agreed with it.
pub(crate) fn agreed(operands: Operands<&dyn AsTensor>, comparison: &Comparison) -> TensorReport {
    let on = |tier| comparison.clone().tier(tier);
    let reference = on(Tier::Scalar).compare_operands(operands).unwrap();
    let mut best = reference.clone();
    for tier in Tier::available() {
        let context = format!("{comparison:?} on {tier}");
        best = on(tier).compare_operands(operands).unwrap();
        assert_same(&best, &reference, &context);
        assert_eq!(on(tier).allclose_operands(operands), Ok(best.passed()), "{context}");
    }
    best.tensors.remove(0)
}

/// [`agreed`], for two tensors and one criterion.
pub(crate) fn report(
    actual: impl AsTensor,
    expected: impl AsTensor,
    criterion: &str,
) -> TensorReport {
    agreed(Operands::new(&actual, &expected), &under(criterion))
}

pub(crate) fn passes(actual: impl AsTensor, expected: impl AsTensor, criterion: &str) -> bool {
    report(actual, expected, criterion).verdict == tensorcmp::Verdict::Pass
}

/// Whether an assertion passes with no need for a report, as it must not if that would warn.
pub(crate) fn asserts_quietly(
    operands: Operands<&dyn AsTensor>,
    criterion: &str,
) -> tensorcmp::Result<bool> {
    let criteria = vec![criterion.parse()?];
    let options = Options { criteria, detail: Detail::Metrics, ..Options::default() };
    let views = operands.try_map(|tensor| tensor.as_tensor())?;
    let outcome =
        run(&options, &Hooks::default(), Inputs::Tensors(views.each_ref()), Goal::Assertion)?;
    Ok(matches!(outcome, Outcome::Verdict(true)))
}

/// Everything is identical, apart from the rounding of what comes from sums.
#[track_caller]
pub(crate) fn assert_same(report: &Report, reference: &Report, context: &str) {
    if let Some(difference) = first_difference("", &json(report), &json(reference)) {
        panic!("{context}: {difference}\n{report}\n\nagainst\n{reference}");
    }
}

fn first_difference(path: &str, x: &Json, y: &Json) -> Option<String> {
    let is_summed = [".metrics", ".figures", ".margin"].iter().any(|part| path.contains(part));
    let same = match (x, y) {
        (Json::Object(x), Json::Object(y)) if x.keys().eq(y.keys()) => {
            return x
                .iter()
                .find_map(|(key, x)| first_difference(&format!("{path}.{key}"), x, &y[key]));
        }
        (Json::Array(x), Json::Array(y)) if x.len() == y.len() => {
            return x.iter().zip(y).find_map(|(x, y)| first_difference(path, x, y));
        }
        (Json::Number(x), Json::Number(y)) if is_summed && (x.is_f64() || y.is_f64()) => {
            let (x, y) = (x.as_f64().unwrap(), y.as_f64().unwrap());
            match path.rsplit('.').next() {
                Some("cosine" | "pearson") => (x - y).abs() <= 1e-6,
                // It is the ratio that is good to 1e-6, and 20 / ln 10 turns that into decibels.
                Some("snr_db") => (x - y).abs() <= 8.7e-6,
                _ => (x - y).abs() <= 1e-6 * y.abs(),
            }
        }
        _ => x == y,
    };
    (!same).then(|| format!("{path} is {x}, not {y}"))
}

/// The cases of a file in `tests/conformance`.
pub(crate) fn recorded(name: &str) -> Vec<Json> {
    let path =
        format!("{}/../tensorcmp/tests/conformance/{name}.jsonl", env!("CARGO_MANIFEST_DIR"));
    let text = std::fs::read_to_string(path).unwrap();
    let cases: Vec<Json> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(!cases.is_empty());
    cases
}

pub(crate) fn hex_codes(field: &Json) -> impl Iterator<Item = u64> {
    field.as_str().unwrap().split_whitespace().map(|code| u64::from_str_radix(code, 16).unwrap())
}
