//! A Hugging Face model's `config.json`.

use std::f64::consts::TAU;

use serde_json::Value;

use super::table::{HEAD_COUNT, ROPE_BASE, SETTINGS};

/// What llama.cpp takes if a file has no RoPE base.
pub(super) const USUAL_ROPE_BASE: f64 = 10_000.0;

pub(in crate::named) struct Config(Value);

impl Config {
    pub(in crate::named) fn parse(text: &str) -> Option<Self> {
        // Python writes these, which are not JSON.
        let words = ["-Infinity", "Infinity", "NaN"].iter();
        let text = words.fold(text.to_owned(), |text, word| text.replace(word, "null"));
        serde_json::from_str(text.trim_start_matches('\u{feff}')).ok().map(Self)
    }

    /// A model with several parts states its language model's under `text_config`.
    pub(in crate::named) fn get(&self, key: &str) -> Option<&Value> {
        const ROPE: [&str; 4] =
            ["/rope_parameters/full_attention", "/rope_parameters", "/rope_scaling", ""];
        let (places, key) = key.strip_prefix("rope.").map_or((&[""][..], key), |key| (&ROPE, key));
        let pointers = ["/text_config", ""].into_iter().flat_map(|top| {
            places.iter().map(move |place| format!("{top}{place}/{}", key.replace('.', "/")))
        });
        pointers.filter_map(|pointer| self.0.pointer(&pointer)).find(|value| !value.is_null())
    }

    pub(super) fn number(&self, key: &str) -> Option<f64> {
        self.get(key)?.as_f64()
    }

    /// The value for one of GGUF's settings, and the key that states it.
    pub(super) fn setting(&self, setting: &str) -> Option<(f64, &'static str)> {
        let (_, keys) = SETTINGS.iter().find(|(known, _)| *known == setting)?;
        keys.iter().find_map(|key| Some((self.number(key)?, key.trim_start_matches("rope."))))
    }

    fn rope_type(&self) -> Option<&str> {
        self.get("rope.rope_type").or_else(|| self.get("rope.type"))?.as_str()
    }

    /// How many of a head's dimensions are rotated.
    pub(super) fn rope_dimensions(&self) -> Option<f64> {
        let share = || Some(self.setting("embedding_length")?.0 / self.setting(HEAD_COUNT)?.0);
        let rotated = self.number("rope.partial_rotary_factor").unwrap_or(1.0);
        Some((self.number("head_dim").or_else(share)? * rotated).floor())
    }

    /// The kind of scaling, if it is one that GGUF keeps as settings.
    pub(super) fn rope_scaling(&self) -> Option<&str> {
        self.rope_type().filter(|kind| matches!(*kind, "linear" | "yarn"))
    }

    /// What GGUF's setting for the factor of that scaling should be.
    pub(super) fn rope_factor(&self) -> Option<f64> {
        match self.rope_type() {
            None | Some("default" | "llama3") => Some(1.0),
            _ => self.rope_scaling().and(self.number("rope.factor")),
        }
    }

    /// What one of GGUF's tensors of RoPE factors should hold. `None` if there is no such scaling.
    pub(super) fn rope_factors(&self, tensor: &str) -> Option<Vec<f64>> {
        let list = |key| self.get(key)?.as_array()?.iter().map(Value::as_f64).collect();
        match tensor {
            "rope_factors_long.weight" => list("rope.long_factor"),
            "rope_factors_short.weight" => list("rope.short_factor"),
            _ => self.llama_3_factors(),
        }
    }

    /// Long waves are stretched by the whole factor, short ones not at all, and the rest in between.
    fn llama_3_factors(&self) -> Option<Vec<f64>> {
        const MOST_DIMENSIONS: f64 = 65_536.0;
        self.rope_type().filter(|&kind| kind == "llama3")?;
        let given = |key, usual| self.number(key).unwrap_or(usual);
        let (factor, context) =
            (given("rope.factor", 8.0), given("rope.original_max_position_embeddings", 8192.0));
        let (low, high) = (given("rope.low_freq_factor", 1.0), given("rope.high_freq_factor", 4.0));
        let base = self.setting(ROPE_BASE).map_or(USUAL_ROPE_BASE, |(base, _)| base);
        let pairs = self.rope_dimensions()?.min(MOST_DIMENSIONS) / 2.0;
        let stretch = |pair: usize| {
            let turns = context / (TAU * base.powf(pair as f64 / pairs));
            let kept = ((turns - low) / (high - low)).clamp(0.0, 1.0);
            1.0 / (kept + (1.0 - kept) / factor)
        };
        Some((0..pairs as usize).map(stretch).collect())
    }
}
