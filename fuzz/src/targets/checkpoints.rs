//! Targets for quantised checkpoints: a config beside its weights, and ONNX's graphs.

use std::fs;

use tensorcmp_io::Hints;

use super::{
    Target,
    checks::{open, read, scratch},
    fixture,
    framing::{CUT, first_line, with_header},
    words,
};

const WORDS: &[u8] = br#""quant_method":~"gptq"~"awq"~"fp8"~"mxfp4"~"bitsandbytes"~"gptq_v2"~"num_bits":~
    "group_size":~"block_structure":[2,3]~"weight_block_size":~null~"I32"~"U8"~"I8"~"F8_E4M3"~"F64"~_packed~
    _zero_point~_global_scale~_g_idx~"shape":[]~[0,4]~,1~"nested_blocksize":~"blocksize":"#;

/// A config's line, and then a safetensors file of these tensors. Those that are given no bytes
/// are filled with a pattern.
fn checkpoint(config: &str, tensors: &[(&str, &str, &[usize], &[u8])]) -> Vec<u8> {
    let (mut entries, mut data) = (Vec::new(), Vec::new());
    for &(name, dtype, shape, bytes) in tensors {
        let size = if dtype.ends_with("32") { 4 } else { 1 };
        let (start, len) = (data.len(), size * shape.iter().product::<usize>());
        data.extend((0..len).map(|k| *bytes.get(k).unwrap_or(&(k as u8 % 7 + 0x38))));
        let offsets = [start, start + len];
        entries.push(format!(
            r#""w.{name}":{{"dtype":"{dtype}","shape":{shape:?},"data_offsets":{offsets:?}}}"#
        ));
    }
    let header = format!("{{\"quantization_config\":{{{config}}}}}\n{{{}}}", entries.join(","));
    [header.as_bytes(), CUT, &data].concat()
}

/// Real files would be nearly all data, which few changes would get past.
fn seeds() -> Vec<Vec<u8>> {
    let integers = |all: &[u32]| Vec::from_iter(all.iter().flat_map(|x| x.to_le_bytes()));
    let (order, shape) = (integers(&[0, 1, 1, 0, 1, 0, 0, 1]), integers(&[3, 8]));
    let state = br#"{"shape":[3,3],"blocksize":4,"nested_blocksize":2,"nested_offset":0.5}"#;
    let compressed = |weights: &str| {
        format!(
            r#""quant_method":"compressed-tensors","config_groups":{{"g":{{"weights":{{{weights}}}}}}}"#
        )
    };
    let (scales, zeros) =
        (("scales", "F32", &[2, 8][..], &[][..]), ("qzeros", "I32", &[2, 1][..], &[][..]));
    vec![
        checkpoint(
            r#""quant_method":"fp8","weight_block_size":[2,4]"#,
            &[("weight", "F8_E4M3", &[3, 6], &[]), ("weight_scale_inv", "F32", &[2, 2], &[])],
        ),
        checkpoint(
            r#""quant_method":"mxfp4""#,
            &[("e_blocks", "U8", &[1, 2, 1, 16], &[]), ("e_scales", "U8", &[1, 2, 1], &[])],
        ),
        checkpoint(
            r#""quant_method":"gptq","group_size":4"#,
            &[("qweight", "I32", &[1, 8], &[]), scales, zeros, ("g_idx", "I32", &[8], &order)],
        ),
        checkpoint(r#""quant_method":"awq""#, &[("qweight", "I32", &[6, 1], &[]), scales, zeros]),
        checkpoint(
            &compressed(r#""num_bits":5,"group_size":4"#),
            &[
                ("weight_packed", "I32", &[3, 2], &[]),
                ("weight_scale", "F32", &[3, 2], &[]),
                ("weight_zero_point", "I32", &[1, 2], &[]),
                ("weight_shape", "I32", &[2], &shape),
            ],
        ),
        checkpoint(
            &compressed(r#""num_bits":4,"group_size":16"#),
            &[
                ("weight_packed", "U8", &[2, 8], &[]),
                ("weight_scale", "F8_E4M3", &[2, 1], &[]),
                ("weight_global_scale", "F32", &[1], &[]),
            ],
        ),
        checkpoint(
            r#""load_in_8bit":true"#,
            &[
                ("weight", "I8", &[2, 5], &[]),
                ("SCB", "F32", &[2], &[]),
                ("weight_format", "U8", &[], &[0]),
            ],
        ),
        checkpoint(
            r#""quant_method":"bitsandbytes""#,
            &[
                ("weight", "U8", &[5, 1], &[]),
                ("weight.absmax", "U8", &[3], &[]),
                ("weight.quant_map", "F32", &[16], &[]),
                ("weight.nested_absmax", "F32", &[2], &[]),
                ("weight.nested_quant_map", "U8", &[256], &[]),
                ("weight.quant_state.bitsandbytes__nf4", "U8", &[state.len()], state),
            ],
        ),
    ]
}

pub(super) const CHECKPOINT: Target = Target {
    name: "checkpoint",
    run: |input| {
        let (folder, (config, weights)) = (scratch("checkpoint"), first_line(input));
        fs::create_dir(&folder).unwrap();
        fs::write(folder.join("config.json"), config).unwrap();
        fs::write(folder.join("model.safetensors"), with_header("", weights)).unwrap();
        let is_accepted = open(&folder, &Hints::default(), |_| ());
        fs::remove_dir_all(folder).unwrap();
        is_accepted
    },
    seeds,
    words: &[WORDS, words::NUMBERS],
};

pub(super) const QUANTIZED_ONNX: Target = Target {
    name: "quantized_onnx",
    run: |input| read("x.onnx", input, &Hints::default(), |_| ()),
    seeds: || {
        let kinds = ["qdq", "qdq_int4", "dynamic", "nbits"];
        kinds.map(|kind| fixture(&format!("checkpoints/onnx_{kind}.onnx"))).into()
    },
    words: &[words::ONNX],
};
