//! GPTQ and AWQ, which store a weight's transpose as `qweight`, `scales` and `qzeros`.

use std::sync::Arc;

use serde_json::Value;
use tensorcmp::{
    Result, TensorView,
    unstable::{Method, QuantizedExt, ViewExt},
};

use super::{
    join::Joiner,
    packed::Packing,
    parts::{groups, matrix, with_blocks},
};
use crate::{
    error::{invalid, unsupported},
    stored::{Parts, Scheme},
};

struct Transposed {
    is_awq: bool,
    /// The first version of GPTQ stores each zero point less 1.
    added_to_zeros: u8,
    /// `None` for a whole row. A layer may have its own.
    group_size: Option<usize>,
}

pub(super) fn gptq(config: &Value, joiner: &mut Joiner) -> Result<()> {
    let format = ["checkpoint_format", "format"].iter().find_map(|key| config[key].as_str());
    let added_to_zeros = match format.unwrap_or("gptq") {
        _ if config["is_marlin_format"] == true => {
            return Err(unsupported("GPTQ in the marlin format"));
        }
        "gptq" => 1,
        "gptq_v2" => 0,
        other => return Err(unsupported(format!("GPTQ in the {other} format"))),
    };
    join(Transposed { is_awq: false, added_to_zeros, group_size: group_size(config) }, joiner);
    Ok(())
}

pub(super) fn awq(config: &Value, joiner: &mut Joiner) -> Result<()> {
    let version = ["version", "format"].iter().find_map(|key| config[key].as_str());
    match &*version.unwrap_or("gemm").to_lowercase() {
        "gemm" => join(
            Transposed { is_awq: true, added_to_zeros: 0, group_size: group_size(config) },
            joiner,
        ),
        other => return Err(unsupported(format!("AWQ in the {other} format"))),
    }
    Ok(())
}

fn group_size(config: &Value) -> Option<usize> {
    let size = ["group_size", "q_group_size"].iter().find_map(|key| config[key].as_u64());
    size.map(|size| size as usize)
}

fn join(scheme: Transposed, joiner: &mut Joiner) {
    let scheme = Arc::new(scheme);
    for layer in joiner.stems("qweight") {
        let parts = ["qweight", "scales", "qzeros", "g_idx"].map(|part| format!("{layer}{part}"));
        joiner.join(&format!("{layer}weight"), &parts, 3, scheme.clone());
    }
}

impl Scheme for Transposed {
    fn view<'a>(&self, parts: &Parts<'a, '_>) -> Result<TensorView<'a>> {
        let [words, scales, zeros] = parts.needed();
        let [count, rows] = matrix(scales, "its scales")?;
        // Layers may differ in their bits, which only the shapes tell.
        let zero_words = matrix(zeros, "its zero points")?[1];
        let bits = zero_words.saturating_mul(32).checked_div(rows).unwrap_or(4);
        if !matches!((bits, self.is_awq), (4, _) | (2 | 3 | 8, false)) {
            let cause = format!("its zero points have {zero_words} words for {rows} channels");
            return Err(invalid(cause));
        }
        let by_rows =
            Packing { is_transposed: true, is_interleaved: self.is_awq, ..Packing::along(0, bits) };
        let (packing, columns) = match matrix(words, "its codes")? {
            [columns, _] if self.is_awq => (by_rows, columns),
            [words, _] => (Packing { axis: 1, ..by_rows }, words.saturating_mul(32) / bits),
        };
        let codes = packing.view(words, [rows, columns], "its codes")?;
        let zero_packing = Packing { added: self.added_to_zeros, ..by_rows };
        let zeros = zero_packing.view(zeros, [rows, count], "its zero points")?;
        let sizes = self.group_size.into_iter().chain(columns.checked_div(count));
        let blocks = Vec::from_iter(sizes.map(|size| [1, size]));
        let name = format!("{} int{bits}", if self.is_awq { "AWQ" } else { "GPTQ" });
        let builder = with_blocks(codes, scales.view()?.transposed(&[1, 0])?, &blocks);
        let order = parts.get(3).map(groups).transpose()?.unwrap_or_default();
        builder.zero_points(zeros).groups(order).format(&name).method(Method::MayCompensate).build()
    }
}
