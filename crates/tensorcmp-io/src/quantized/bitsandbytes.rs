//! bitsandbytes: 4-bit indices into a table, whose scales may be quantised in turn; and LLM.int8.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;
use tensorcmp::{
    DType, QuantizedBuilder, Result, TensorView,
    unstable::{QuantizedExt, ViewExt},
};

use super::{
    high_first::high_nibbles_first,
    join::Joiner,
    parts::{numbers, with_blocks},
};
use crate::{
    error::{invalid, unsupported},
    limits,
    stored::{Part, Parts, Scheme, element_count},
};

pub(super) fn read(_: &Value, joiner: &mut Joiner) -> Result<()> {
    for kind in ["nf4", "fp4"] {
        let state = format!(".quant_state.bitsandbytes__{kind}");
        for name in joiner.stems(&state) {
            let parts =
                ["", ".absmax", ".quant_map", &state, ".nested_absmax", ".nested_quant_map"];
            joiner.join(
                &name,
                &parts.map(|part| format!("{name}{part}")),
                4,
                Arc::new(FourBit(kind)),
            );
        }
    }
    for layer in joiner.stems("SCB") {
        let parts = ["weight", "SCB", "weight_format"].map(|part| format!("{layer}{part}"));
        joiner.join(&parts[0], &parts, 2, Arc::new(Int8));
    }
    // Codes may be stored as any type, so only their scales tell them from values.
    for name in joiner.stems(".absmax") {
        if joiner.is_free(&name) {
            joiner.refuse(
                &name,
                unsupported("it is quantised by bitsandbytes, but neither as nf4 nor as fp4"),
            );
        }
    }
    Ok(())
}

struct FourBit(&'static str);

#[derive(Deserialize)]
struct State {
    shape: Vec<usize>,
    blocksize: usize,
    nested_blocksize: Option<usize>,
    nested_offset: Option<f32>,
}

/// `len` is the number of levels that the table must have.
fn with_table<'a>(
    [codes, scales]: [TensorView<'a>; 2],
    block: usize,
    table: &Part,
    len: usize,
) -> Result<QuantizedBuilder<'a>> {
    let levels = Vec::from_iter(numbers(table, len, "levels")?.into_iter().map(|x| x as f32));
    if levels.len() != len {
        return Err(invalid(format!("its table has {} levels, not {len}", levels.len())));
    }
    Ok(TensorView::quantized(codes, scales).block(&[block]).levels(&levels))
}

impl Scheme for FourBit {
    fn view<'a>(&self, parts: &Parts<'a, '_>) -> Result<TensorView<'a>> {
        const MOST_STATE_BYTES: usize = 1 << 12;
        let [bytes, scales, table, state] = parts.needed();
        let text = state.plain_bytes()?;
        limits::check(text.len(), MOST_STATE_BYTES, "bytes of quant_state")?;
        let State { shape, blocksize, nested_blocksize, nested_offset } =
            serde_json::from_slice(state.file.read(text))
                .map_err(|error| invalid(format!("bad quant_state: {error}")))?;
        limits::check(shape.len(), limits::RANK, "dimensions")?;
        let scales = match (nested_blocksize, parts.get(4), parts.get(5)) {
            (Some(block), Some(own), Some(table)) => {
                with_table([scales.view()?, own.view()?], block, table, 256)?.build()?
            }
            (None, None, None) => scales.view()?,
            _ => {
                return Err(invalid("its scales are quantised too, but a part of that is missing"));
            }
        };
        let codes = high_nibbles_first(bytes, element_count(&shape)?)?;
        let builder = with_table([codes, scales], blocksize, table, 16)?;
        let builder = builder.scale_offset(nested_offset.unwrap_or(0.0));
        builder.format(&format!("bitsandbytes {}", self.0)).build()?.reshaped(&shape)
    }
}

struct Int8;

impl Scheme for Int8 {
    fn view<'a>(&self, parts: &Parts<'a, '_>) -> Result<TensorView<'a>> {
        let [codes, largest] = parts.needed();
        let format = parts.get(2).map(|part| numbers(part, 1, "formats")).transpose()?;
        if codes.stored.dtype != DType::I8 || format.is_some_and(|format| format != [0.0]) {
            return Err(unsupported("its codes are not rows of i8, but in the order of some GPU"));
        }
        let builder = with_blocks(codes.view()?, largest.view()?, &[]);
        builder.global_scale(1.0 / 127.0).format("bitsandbytes int8").build()
    }
}
