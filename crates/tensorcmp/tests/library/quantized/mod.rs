//! Quantised tensors, and how the tests make and judge them.

mod compensation;
mod criterion;
mod findings;
mod readers;

use tensorcmp::{
    AsTensor, Comparison, DType, Detail, Operands, Role, TensorReport, TensorView, Tier, Verdict,
    unstable::{Method, Piece, QuantizedExt, ViewExt},
};

use crate::support::{Tensor, assert_same, asserts_quietly, normals, vector_tiers};

const SHAPE: [usize; 2] = [128, 256];
const LEN: usize = 128 * 256;

#[derive(Clone)]
struct Quantised {
    codes: Tensor,
    scales: Tensor,
    block: usize,
    swizzled: bool,
    method: Method,
}

impl AsTensor for Quantised {
    fn as_tensor(&self) -> tensorcmp::Result<TensorView<'_>> {
        let builder = TensorView::quantized(self.codes.as_tensor()?, self.scales.as_tensor()?);
        builder.block(&[self.block]).swizzled(self.swizzled).method(self.method).build()
    }
}

/// The type of the codes and the largest of them, the block, and the type of the scales.
type Scheme = (DType, f64, usize, DType);

const INT4: Scheme = (DType::I4, 7.0, 64, DType::F16);
const INT8: Scheme = (DType::I8, 127.0, 256, DType::F32);
const FP8: Scheme = (DType::F8E4M3Fn, 448.0, 128, DType::F32);
const MXFP4: Scheme = (DType::F4E2M1, 6.0, 32, DType::F8E8M0);
const MXFP8: Scheme = (DType::F8E4M3Fn, 448.0, 32, DType::F8E8M0);
const ALL: [Scheme; 5] = [INT4, INT8, FP8, MXFP4, MXFP8];

/// `round` may change each value, in units of its scale, before it goes to the nearest code.
fn quantise_with(values: &[f64], scheme: Scheme, mut round: impl FnMut(f64) -> f64) -> Quantised {
    let (dtype, top, block, scale_type) = scheme;
    let scale = |own: &[f64]| match own.iter().fold(0.0, |most, x| x.abs().max(most)) {
        0.0 => 1.0,
        most if scale_type == DType::F8E8M0 => (most.log2().floor() - top.log2().floor()).exp2(),
        most => most / top,
    };
    let scales = Tensor::from_values(scale_type, values.chunks(block).map(scale));
    let units = values
        .chunks(block)
        .zip(scales.values())
        .flat_map(|(own, s)| own.iter().map(move |x| x / s));
    let codes = Tensor::from_values(dtype, units.map(|x| round(x).clamp(-top, top)));
    let rows = values.len() / SHAPE[1];
    let scales = scales.reshaped(&[rows, SHAPE[1] / block]);
    let codes = codes.reshaped(&[rows, SHAPE[1]]);
    Quantised { codes, scales, block, swizzled: false, method: Method::Unknown }
}

fn quantise(values: &[f64], scheme: Scheme) -> Quantised {
    quantise_with(values, scheme, |x| x)
}

/// In bf16, with rows of different sizes.
fn weights(seed: u64) -> (Tensor, Vec<f64>) {
    let sized = normals(LEN, seed)
        .into_iter()
        .enumerate()
        .map(|(k, x)| 0.02 * x * 1.5_f64.powi(k as i32 / 256 % 7));
    let tensor = Tensor::from_values(DType::Bf16, sized).reshaped(&SHAPE);
    let values = tensor.values();
    (tensor, values)
}

fn figure(report: &TensorReport, key: &str) -> f64 {
    report.criteria[0].figures.get(key).and_then(|field| field.as_f64()).unwrap()
}

/// The default report, once every tier and goal has agreed with the plain definition.
fn judged(operands: Operands<&dyn AsTensor>) -> TensorReport {
    let on = |tier, detail| Comparison::new().tier(tier).detail(detail);
    let plain =
        on(Tier::Scalar, Detail::Findings).compare_operands(operands).unwrap().tensors.remove(0);
    assert_eq!(plain.criteria[0].name, "quantized");
    let places = |own: &TensorReport| Vec::from_iter(own.worst.iter().map(|x| x.index.clone()));
    for tier in Tier::available() {
        let own = on(tier, Detail::Metrics).compare_operands(operands).unwrap().tensors.remove(0);
        assert_eq!(own.verdict, plain.verdict, "{tier}");
        // Of two blocks that are equally far off, rounding picks the worst.
        let block = |own: &TensorReport| own.criteria[0].figures.get("worst_block").cloned();
        let is_tie = figure(&plain, "failed_blocks") > 100.0 && block(&own) != block(&plain);
        assert!(is_tie || places(&own) == places(&plain), "{tier}");
        assert_eq!(
            on(tier, Detail::Metrics).allclose_operands(operands),
            Ok(own.verdict == Verdict::Pass)
        );
        for key in ["rms_steps", "max_block_steps", "failed_blocks", "blocks"] {
            let (x, y) = (figure(&own, key), figure(&plain, key));
            assert!(x == y || (x - y).abs() <= 1e-5 * y, "{tier}: {key} is {x}, not {y}");
        }
    }
    plain
}

fn judge(actual: &dyn AsTensor, expected: &dyn AsTensor) -> TensorReport {
    judged(Operands::new(actual, expected))
}

fn passes(actual: &dyn AsTensor, expected: &dyn AsTensor) -> bool {
    judge(actual, expected).verdict == Verdict::Pass
}

#[track_caller]
fn assert_found(actual: &Quantised, expected: &Tensor, code: &str) {
    let report = judge(actual, expected);
    assert_eq!(report.verdict, Verdict::Fail);
    assert!(
        report.findings.iter().any(|own| own.code == code),
        "no {code} in {:?}",
        report.findings
    );
}

/// `change` takes each element's index, and its value in units of its scale.
fn changed(values: &[f64], scheme: Scheme, change: impl Fn(usize, f64) -> f64) -> Quantised {
    let mut indices = 0..;
    quantise_with(values, scheme, |x| change(indices.next().unwrap(), x))
}
