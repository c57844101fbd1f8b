//! Narrow floats under scales: fp8 by tensor, channel or block, and the MXFP4 of gpt-oss.

use std::sync::Arc;

use serde_json::Value;
use tensorcmp::{DType, Result, TensorView, unstable::ViewExt};

use super::{
    join::Joiner,
    parts::{scales, with_blocks},
};
use crate::{
    error::{invalid, unsupported},
    stored::{Parts, Scheme},
};

struct Fp8 {
    block: Option<[usize; 2]>,
}

pub(super) fn is_fp8(dtype: DType) -> bool {
    use DType::*;
    matches!(dtype, F8E4M3Fn | F8E4M3Fnuz | F8E5M2 | F8E5M2Fnuz)
}

pub(super) fn fp8(config: &Value, joiner: &mut Joiner) -> Result<()> {
    let block = serde_json::from_value(config["weight_block_size"].clone())
        .map_err(|_| unsupported(format!("fp8 in blocks of {}", config["weight_block_size"])))?;
    let scheme = Arc::new(Fp8 { block });
    // Both are factors: the "inverse" is that of the scale which made the codes.
    for ending in ["_scale_inv", "_scale"] {
        for name in joiner.stems(ending) {
            if joiner.is_free(&name) && joiner.dtype(&name).is_some_and(is_fp8) {
                joiner.join(&name, &[name.clone(), format!("{name}{ending}")], 2, scheme.clone());
            }
        }
    }
    Ok(())
}

impl Scheme for Fp8 {
    fn view<'a>(&self, parts: &Parts<'a, '_>) -> Result<TensorView<'a>> {
        let [codes, own] = parts.needed();
        with_blocks(codes.view()?, scales(own)?, self.block.as_slice()).build()
    }
}

struct Mxfp4;

pub(super) fn mxfp4(_: &Value, joiner: &mut Joiner) -> Result<()> {
    for name in joiner.stems("_blocks") {
        let parts = ["blocks", "scales"].map(|part| format!("{name}_{part}"));
        joiner.join(&name, &parts, 2, Arc::new(Mxfp4));
    }
    Ok(())
}

impl Scheme for Mxfp4 {
    /// transformers has each expert's matrix as the transpose of the stored one.
    fn view<'a>(&self, parts: &Parts<'a, '_>) -> Result<TensorView<'a>> {
        let [blocks, own] = parts.needed();
        let (DType::U8, &[experts, rows, count, 16]) =
            (blocks.stored.dtype, &blocks.stored.shape[..])
        else {
            let (dtype, shape) = (blocks.stored.dtype, &blocks.stored.shape);
            return Err(invalid(format!(
                "its blocks are {dtype} {shape:?}, not u8 [experts, rows, blocks, 16]"
            )));
        };
        let codes = blocks.view_as(DType::F4E2M1, &[experts, rows, count.saturating_mul(32)])?;
        TensorView::quantized(codes, scales(own)?).block(&[32]).build()?.transposed(&[0, 2, 1])
    }
}
