//! A GGUF file's hyperparameters, held to those of the model's config.

use super::{
    config::{Config, USUAL_ROPE_BASE},
    table::{ROPE_BASE, SETTINGS},
};
use crate::{
    DType, NamedTensors, TensorView, Value,
    named::{Attribute, entry::Notes},
    report::Shown,
};

/// The tensors that the converter computes from the config.
pub(super) const ROPE_FACTORS: [&str; 3] =
    ["rope_freqs.weight", "rope_factors_long.weight", "rope_factors_short.weight"];

pub(super) struct Settings<'a> {
    pub file: &'a NamedTensors<'a>,
    pub architecture: &'a str,
    pub config: Option<Config>,
}

fn numbers(view: &TensorView) -> Vec<f64> {
    view.values(0..view.len()).map(Value::real).collect()
}

impl Settings<'_> {
    /// One number, or one for each layer.
    fn own(&self, setting: &str) -> Option<Vec<f64>> {
        let attribute =
            self.file.attributes.get(&format!("{}.{setting}", self.architecture)[..])?;
        attribute.value.numbers().map(numbers)
    }

    /// The first of these counts that the file has or, failing that, the config.
    pub(super) fn count(&self, settings: &[&str], layer: usize) -> Option<usize> {
        let own = |setting| {
            let all = self.own(setting)?;
            all.get(layer).or(all.first()).copied()
        };
        let stated = |setting| Some(self.config.as_ref()?.setting(setting)?.0);
        settings
            .iter()
            .find_map(|setting| own(setting).or_else(|| stated(setting)))
            .map(|n| n as usize)
    }

    /// A file that leaves out a setting of RoPE has llama.cpp's default, if its architecture `is_known`.
    pub(super) fn compare(&self, is_known: bool, notes: &mut Notes) {
        let Some(config) = &self.config else { return };
        let stated = SETTINGS.iter().map(|&(setting, _)| {
            (setting, config.setting(setting), (setting == ROPE_BASE).then_some(USUAL_ROPE_BASE))
        });
        let derived = [
            (
                "rope.dimension_count",
                config.rope_dimensions().map(|n| (n, "rotated part of a head")),
                None,
            ),
            ("rope.scaling.factor", config.rope_factor().map(|x| (x, "factor of RoPE")), Some(1.0)),
            (
                "rope.scaling.yarn_log_multiplier",
                config.number("rope.mscale_all_dim").map(|x| (x, "mscale_all_dim")),
                None,
            ),
        ];
        for (setting, stated, default) in stated.chain(derived.into_iter().filter(|_| is_known)) {
            let own = self.own(setting);
            let has = if own.is_some() { "has" } else { "has none, which means" };
            let own = own.or(default.filter(|_| is_known).map(|x| vec![x]));
            let (Some(own), Some((stated, key))) = (own, stated) else { continue };
            let message =
                first_difference(own.iter().map(|&x| [x, stated]), 1e-6).map(|[own, stated]| {
                    format!("the GGUF file {has} {own}, but the config's {key} is {stated}")
                });
            notes.settle(format!("{}.{setting}", self.architecture), message);
        }
        if let Some(stated) = config.rope_scaling().filter(|_| is_known) {
            self.compare_scaling(stated, notes);
        }
    }

    /// llama.cpp scales RoPE linearly unless the file names another kind.
    fn compare_scaling(&self, stated: &str, notes: &mut Notes) {
        const MOST_SHOWN: usize = 32;
        let name = format!("{}.rope.scaling.type", self.architecture);
        let own = match self.file.attributes.get(&name[..]).map(|own| &own.value) {
            Some(Attribute::Text(text)) => {
                let bytes = text.values(0..text.len().min(MOST_SHOWN));
                bytes.map(|byte| char::from(byte.real() as u8)).collect()
            }
            _ => String::from("linear"),
        };
        let message = format!("the GGUF file's RoPE is {own:?}, but the config's is {stated:?}");
        notes.settle(name, (own != stated).then_some(message));
    }

    /// For one of [`ROPE_FACTORS`], which the file may lack.
    pub(super) fn compare_factors(&self, name: &str, own: Option<&TensorView>, notes: &mut Notes) {
        let stated = self.config.as_ref().and_then(|config| config.rope_factors(name));
        let message = match (own.map(numbers), stated) {
            (None, None) => return,
            (None, Some(_)) => Some("the config scales RoPE, but the GGUF file does not".into()),
            (Some(own), Some(stated)) if own.len() != stated.len() => Some(format!(
                "it has {} factors, but the config calls for {}",
                own.len(),
                stated.len()
            )),
            (Some(own), stated) => {
                let stated = stated.unwrap_or_else(|| vec![1.0; own.len()]);
                // The converter works them out in f32.
                let pairs = own.into_iter().zip(stated).map(Into::into);
                first_difference(pairs, 1e-4).map(|[own, stated]| {
                    format!("the GGUF file has {own} where the config's RoPE gives {stated}")
                })
            }
        };
        notes.settle(name.into(), message);
    }
}

/// Each pair is the file's value and the config's.
fn first_difference(mut pairs: impl Iterator<Item = [f64; 2]>, rtol: f64) -> Option<[Shown; 2]> {
    let is_close = |[own, stated]: &[f64; 2]| (own - stated).abs() <= rtol * stated.abs();
    Some(pairs.find(|pair| !is_close(pair))?.map(|x| Shown(x.into(), DType::F32)))
}
