//! From a model's config to the scheme that its weights are in.

use std::path::Path;

use serde_json::Value;
use tensorcmp::{DType, Result};

use super::{bitsandbytes, compressed, floats, gptq, join::Joiner};
use crate::{
    config,
    contents::Contents,
    error::{excerpt, invalid, unsupported},
};

const CONFIG: &str = "config.json";

/// Its error names a variant that cannot be read.
type Read = fn(&Value, &mut Joiner) -> Result<()>;

/// By `quant_method`.
const METHODS: [(&str, Read); 7] = [
    ("fp8", floats::fp8),
    ("fbgemm_fp8", floats::fp8),
    ("mxfp4", floats::mxfp4),
    ("compressed-tensors", compressed::read),
    ("gptq", gptq::gptq),
    ("awq", gptq::awq),
    ("bitsandbytes", bitsandbytes::read),
];

/// Files beside the config that some writers use in its place, with the method that each implies.
const OTHER_CONFIGS: [(&str, &str); 3] = [
    ("quantize_config.json", "gptq"),
    ("quant_config.json", "awq"),
    ("hf_quant_config.json", "modelopt"),
];

/// Joins the parts of the weights in `contents`, if a config in `folder` says that they are quantised.
pub(crate) fn apply(folder: &Path, source: &str, contents: &mut Contents) -> Result<()> {
    let Some((file, config, implied)) = find(folder)? else { return Ok(()) };
    let is_bitsandbytes = ["load_in_4bit", "load_in_8bit"].iter().any(|key| config[key] == true);
    let method = config["quant_method"].as_str().or(is_bitsandbytes.then_some("bitsandbytes"));
    let method = method.or(implied).unwrap_or("a method that it does not name");
    let mut joiner = Joiner::new(contents, Some(source));
    let read = METHODS.iter().find(|(known, _)| known.eq_ignore_ascii_case(method));
    let result = match read {
        Some((_, read)) => read(&config, &mut joiner),
        None => Err(unsupported(excerpt(method.as_bytes()))),
    };
    result.map_err(|scheme| {
        unsupported(format!(
            "the weights are quantised with {scheme}, which cannot be read; to compare their raw \
             codes, name the files of weights and give their format"
        ))
        .at(folder.join(file).display())
    })?;
    for name in joiner.stems("") {
        let is_codes =
            joiner.stored(&name).is_some_and(|own| holds_codes(&name, own.dtype, &own.shape));
        if is_codes && joiner.is_free(&name) {
            let cause = format!("it holds codes, but has no scales in a form that {method} has");
            joiner.refuse(&name, invalid(cause));
        }
    }
    joiner.finish(is_for_activations)
}

fn find(folder: &Path) -> Result<Option<(&'static str, Value, Option<&'static str>)>> {
    for key in ["quantization_config", "compression_config"] {
        if let Some(value) = config::value::<Value>(&folder.join(CONFIG), key).transpose()?
            && !value.is_null()
        {
            return Ok(Some((CONFIG, value, None)));
        }
    }
    let other = OTHER_CONFIGS.into_iter().find(|(file, _)| folder.join(file).is_file());
    other
        .map(|(file, method)| Ok((file, config::whole(&folder.join(file))?, Some(method))))
        .transpose()
}

fn holds_codes(name: &str, dtype: DType, shape: &[usize]) -> bool {
    let is_narrow = dtype.bits() <= 8 && dtype != DType::Bool || dtype == DType::I32;
    is_narrow
        && shape.len() > 1
        && ["weight", "_proj", "blocks"].iter().any(|end| name.ends_with(end))
}

/// Such as `input_scale` and `k_zero_point`. The scales of weights that are stored as values go too.
fn is_for_activations(name: &str) -> bool {
    let last = name.rsplit('.').next().unwrap_or(name);
    let owners = ["input", "output", "activation", "weight", "q", "k", "v", "kv", "prob"];
    last.split_once('_').is_some_and(|(owner, kind)| {
        owners.contains(&owner)
            && matches!(kind, "scale" | "scale_ub" | "global_scale" | "zero_point" | "g_idx")
    })
}
