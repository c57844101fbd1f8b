//! compressed-tensors, the format of llm-compressor and vLLM.

use std::sync::Arc;

use serde_json::Value;
use tensorcmp::{
    DType, Result, TensorView,
    unstable::{Method, QuantizedExt, ViewExt},
};

use super::{
    floats::is_fp8,
    join::Joiner,
    packed::Packing,
    parts::{groups, matrix, numbers, scales, with_blocks},
};
use crate::{
    error::{invalid, unsupported},
    limits,
    stored::{Part, Parts, Scheme},
};

const FORMATS: [&str; 9] = [
    "dense",
    "mixed-precision",
    "naive-quantized",
    "int-quantized",
    "float-quantized",
    "pack-quantized",
    "nvfp4-pack-quantized",
    "mxfp4-pack-quantized",
    "mxfp8-quantized",
];

/// What the config's groups declare. Their targets are patterns for Python's modules, so a tensor
/// takes the one that fits its shapes.
struct Declared {
    bits: Vec<usize>,
    blocks: Vec<[usize; 2]>,
}

const PARTS: [&str; 5] = ["_scale", "_zero_point", "_global_scale", "_g_idx", "_shape"];

pub(super) fn read(config: &Value, joiner: &mut Joiner) -> Result<()> {
    let all = || config["config_groups"].as_object().into_iter().flat_map(|all| all.values());
    let formats = all().chain([config, &config["sparsity_config"]]);
    if let Some(other) =
        formats.filter_map(|own| own["format"].as_str()).find(|x| !FORMATS.contains(x))
    {
        return Err(unsupported(format!("compressed-tensors in the {other} format")));
    }
    let number = |value: &Value| value.as_u64().map(|number| number as usize);
    let block = |weights: &Value| match weights["block_structure"].as_array().map(Vec::as_slice) {
        Some([rows, columns]) => Some([number(rows)?, number(columns)?]),
        _ => Some([1, number(&weights["group_size"])?]),
    };
    let scheme = Arc::new(Declared {
        bits: all().filter_map(|group| number(&group["weights"]["num_bits"])).collect(),
        blocks: all().filter_map(|group| block(&group["weights"])).collect(),
    });
    let is_code = |dtype: DType| is_fp8(dtype) || dtype == DType::I8;
    let mut plain = joiner.stems("_scale");
    plain.retain(|name| joiner.dtype(name).is_some_and(is_code));
    for (names, ending) in [(joiner.stems("_packed"), "_packed"), (plain, "")] {
        for name in names {
            let parts = [ending].into_iter().chain(PARTS).map(|part| format!("{name}{part}"));
            joiner.join(&name, &Vec::from_iter(parts), 2, scheme.clone());
        }
    }
    Ok(())
}

impl Declared {
    /// Integers in words, with their bits. Each is stored with half of its range added.
    fn unpacked(&self, words: &Part, shape: Option<&Part>) -> Result<(TensorView<'static>, usize)> {
        let shape = shape.ok_or_else(|| invalid("it is packed, but its shape is missing"))?;
        let shape = numbers(shape, limits::RANK, "dimensions")?;
        let shape = Vec::from_iter(shape.into_iter().map(|extent| extent as usize));
        let (&columns, leading) = shape.split_last().unwrap_or((&1, &[]));
        let rows = leading.iter().fold(1_usize, |rows, &extent| rows.saturating_mul(extent));
        let fits = |&&bits: &&usize| {
            words.stored.shape.last() == Some(&columns.saturating_mul(bits).div_ceil(32))
        };
        let bits = *self.bits.iter().find(fits).or(self.bits.first()).unwrap_or(&0);
        let codes = Packing::along(1, bits).view(words, [rows, columns], "its codes")?;
        Ok((codes.reshaped(&shape)?, bits))
    }
}

impl Scheme for Declared {
    fn view<'a>(&self, parts: &Parts<'a, '_>) -> Result<TensorView<'a>> {
        let [codes, own] = parts.needed();
        let (codes, bits) = match (codes.stored.dtype, codes.stored.shape.split_last()) {
            (DType::I32, _) => {
                self.unpacked(codes, parts.get(5)).map(|(x, bits)| (x, Some(bits)))?
            }
            (DType::U8, Some((last, leading))) => (
                codes.view_as(DType::F4E2M1, &[leading, &[last.saturating_mul(2)]].concat())?,
                None,
            ),
            _ => (codes.view()?, None),
        };
        let mut builder = with_blocks(codes, scales(own)?, &self.blocks);
        let mut offset = bits.map_or(0, |bits| 1_u8 << (bits - 1));
        match (parts.get(2), bits) {
            (Some(zeros), Some(bits)) if zeros.stored.dtype == DType::I32 => {
                let shape = matrix(own, "its scales")?;
                builder = builder.zero_points(Packing::along(0, bits).view(
                    zeros,
                    shape,
                    "its zero points",
                )?);
                offset = 0;
            }
            (Some(zeros), _) => builder = builder.zero_points(zeros.view()?),
            (None, _) => {}
        }
        if let Some(global) = parts.get(3) {
            let divisor = numbers(global, 1, "global scales")?;
            builder = builder.global_scale(1.0 / divisor.first().unwrap_or(&0.0));
        }
        // Before calibration, every index is −1.
        let mut order = parts.get(4).map(groups).transpose()?.unwrap_or_default();
        if order.iter().all(|&group| group == u32::MAX) {
            order.clear();
        }
        if let Some(bits) = bits {
            builder = builder.format(&format!("packed int{bits}"));
        }
        builder.zero(offset.into()).groups(order).method(Method::MayCompensate).build()
    }
}
