//! Quantised checkpoints from their real writers, held to those libraries' own readings.

use std::{fs, path::PathBuf};

use safetensors::{SafeTensors, serialize_to_file};
use tempfile::TempDir;
use tensorcmp::{Comparison, NamedTensors, Report, Result, Rules, TensorView, Verdict, compare};
use tensorcmp_io::{Hints, TensorFile};

use crate::fixture;

fn open(name: &str) -> TensorFile {
    TensorFile::open(fixture("checkpoints").join(name), &Hints::default()).unwrap()
}

/// Each scheme's name, its tensors, those of its original, and the weight's name.
fn each_scheme(check: impl Fn(&str, &NamedTensors, &NamedTensors, &str)) {
    let expected = open("expected.npz");
    let schemes =
        Vec::from_iter(expected.tensors().unwrap().iter().map(|(name, _)| name.to_owned()));
    assert_eq!(schemes.len(), 26);
    for scheme in schemes {
        let (own, original) = match scheme.starts_with("onnx") {
            true => (open(&format!("{scheme}.onnx")), open("original.onnx")),
            false => (open(&scheme), open("original.safetensors")),
        };
        let name = if scheme == "mxfp4" { "layer.experts" } else { "layer.weight" };
        check(&scheme, &own.tensors().unwrap(), &original.tensors().unwrap(), name);
    }
}

#[test]
fn each_scheme_reads_as_its_own_library_does() {
    let expected = open("expected.npz");
    let expected = expected.tensors().unwrap();
    each_scheme(|scheme, own, _, name| {
        // compressed-tensors rounds its products to bf16.
        let rtol = if scheme.starts_with("ct_") { 8e-3 } else { 3e-7 };
        let (own, wanted) = (own.get(name).expect(scheme), expected.get(scheme).unwrap());
        let report = compare(own, wanted, format!("allclose:rtol={rtol}")).unwrap();
        assert!(report.passed(), "{scheme}: {report}");
        // Single elements take another way than ranges do.
        for index in
            [[0, 0, 0], [0, 9, 31], [1, 31, 7]].map(|index| index[3 - own.shape().len()..].to_vec())
        {
            if let [Some(x), Some(y)] = [own, wanted].map(|view| view.get(&index)) {
                assert!((x.real() - y.real()).abs() <= rtol * y.real().abs(), "{scheme} {index:?}");
            }
        }
    });
}

#[test]
fn each_scheme_passes_against_its_original_until_a_block_is_replaced() {
    each_scheme(|scheme, own, original, name| {
        let other = if name == "layer.weight" { "layer.experts" } else { "layer.weight" };
        let comparison = Comparison::new().rules(Rules::new().ignore(other).unwrap());
        let report = comparison.compare_named(own, original).unwrap();
        assert!(
            report.passed() && report.tensors[0].criteria[0].name == "quantized",
            "{scheme}: {report}"
        );

        let sound = original.get(name).unwrap();
        let (mut bytes, size) =
            (Vec::from_iter(sound.chunks().flat_map(Result::unwrap)), sound.dtype().size());
        bytes.copy_within(3072 * size..3136 * size, 1152 * size);
        let damaged = TensorView::builder(&bytes, sound.dtype(), sound.shape()).build().unwrap();
        let tensor =
            &Comparison::new().compare(own.get(name).unwrap(), damaged).unwrap().tensors[0];
        let worst = tensor.worst[0].index.iter().zip(sound.shape()).fold(0, |k, (i, n)| k * n + i);
        assert!(tensor.verdict == Verdict::Fail && (1152..1216).contains(&worst), "{scheme}");
    });
}

/// A copy of a fixture, with a change to its config and without some of its tensors.
fn changed(scheme: &str, [old, new]: [&str; 2], dropped: &str) -> (TempDir, PathBuf) {
    let (folder, source) = (TempDir::new().unwrap(), fixture("checkpoints").join(scheme));
    let config = fs::read_to_string(source.join("config.json")).unwrap();
    assert!(config.contains(old));
    fs::write(folder.path().join("config.json"), config.replace(old, new)).unwrap();
    let (bytes, weights) = (
        fs::read(source.join("model.safetensors")).unwrap(),
        folder.path().join("model.safetensors"),
    );
    let mut tensors = SafeTensors::deserialize(&bytes).unwrap().tensors();
    tensors.retain(|(name, _)| name != dropped);
    serialize_to_file(tensors, None, &weights).unwrap();
    (folder, weights)
}

fn with_itself(path: &std::path::Path, hints: &Hints) -> Result<Report> {
    let [x, y] = [TensorFile::open(path, hints)?, TensorFile::open(path, hints)?];
    let report = Comparison::new().compare_named(&x.tensors()?, &y.tensors()?)?;
    report.error.clone().map_or(Ok(report), Err)
}

#[test]
fn what_cannot_be_decoded_is_named_and_never_compared_as_codes() {
    for (scheme, change, dropped, cause) in [
        ("awq", ["\"awq\"", "\"hqq\""], "", "quantised with hqq, which cannot be read"),
        ("awq", ["\"gemm\"", "\"gemv\""], "", "AWQ in the gemv format"),
        ("awq", ["\"quant_method\"", "\"other\""], "", "a method that it does not name"),
        (
            "gptq_int4",
            ["format\": \"gptq\"", "format\": \"marlin\""],
            "",
            "GPTQ in the marlin format",
        ),
        ("ct_int4", ["pack-quantized", "marlin-24"], "", "in the marlin-24 format"),
        ("ct_int4", ["\"num_bits\": 4", "\"num_bits\": 2"], "", "codes of 2 bits take"),
        (
            "ct_int4",
            ["\"group_size\": 64", "\"group_size\": 16"],
            "",
            "need scales of shape [32, 8]",
        ),
        ("ct_int4", ["{", "{"], "layer.weight_scale", "\"layer.weight_scale\" is missing"),
        ("fp8_block", ["{", "{"], "layer.weight_scale_inv", "it holds codes, but has no scales"),
        ("fp8_block", ["\"fp8\"", "fp8"], "", "bad quantization_config"),
        ("gptq_int4", ["{", "{"], "layer.qzeros", "\"layer.qzeros\" is missing"),
        ("bnb_nf4_double", ["{", "{"], "layer.weight.nested_absmax", "a part of that is missing"),
        (
            "bnb_nf4",
            ["{", "{"],
            "layer.weight.quant_state.bitsandbytes__nf4",
            "neither as nf4 nor as fp4",
        ),
    ] {
        let (folder, weights) = changed(scheme, change, dropped);
        for path in [folder.path(), &weights] {
            let message = with_itself(path, &Hints::default()).unwrap_err().to_string();
            assert!(
                message.contains(cause) && message.contains(folder.path().to_str().unwrap()),
                "{message}"
            );
        }
    }
}

#[test]
fn a_given_format_reads_the_raw_parts() {
    let ((_folder, weights), mut hints) =
        (changed("awq", ["\"awq\"", "\"hqq\""], ""), Hints::default());
    hints.format = Some("safetensors".into());
    assert_eq!(with_itself(&weights, &hints).unwrap().tensors.len(), 3);
}

#[test]
fn the_scales_of_activations_must_agree_between_quantised_inputs() {
    let (folder, _) = changed("ct_fp8_tensor", ["{", "{"], "layer.input_scale");
    let (lacking, whole) =
        (TensorFile::open(folder.path(), &Hints::default()).unwrap(), open("ct_fp8_tensor"));
    let report =
        Comparison::new().compare_named(&lacking.tensors().unwrap(), &whole.tensors().unwrap());
    let verdicts = Vec::from_iter(report.unwrap().tensors.into_iter().map(|own| own.verdict));
    assert_eq!(verdicts, [Verdict::Missing, Verdict::Pass]);
}
