//! What llama.cpp's converter does to a Hugging Face model, for each architecture.

use Change::{Experts, Heads, Kept, Transposed};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Change {
    Kept,
    Transposed,
    /// The two halves of each head's rows are interleaved. The first of these settings that the
    /// file has counts the heads.
    Heads(&'static [&'static str]),
    /// The experts, whose numbers stand at `{e}`, are stacked.
    Experts,
}

/// GGUF's name and Hugging Face's, less the ending `.weight` or `.bias`, and the change between them.
pub(super) type Row = (&'static str, &'static str, Change);

pub(super) struct Architecture {
    /// As `general.architecture` has them.
    pub names: &'static [&'static str],
    /// What comes before a layer's number in Hugging Face's names.
    pub layers: &'static str,
    /// The first row for a name counts.
    pub rows: &'static [&'static [Row]],
    /// Each norm's weight is stored with 1 added.
    pub adds_to_norms: bool,
    /// The embeddings of tokens that the tokeniser lacks are dropped.
    pub trims_vocabulary: bool,
}

impl Architecture {
    pub(super) fn row(&self, name: &str) -> Option<Row> {
        self.rows.iter().copied().flatten().find(|row| row.0 == name).copied()
    }
}

const USUAL: Architecture = Architecture {
    names: &[],
    layers: "layers",
    rows: &[DECODER],
    adds_to_norms: false,
    trims_vocabulary: false,
};

pub(super) const ARCHITECTURES: &[Architecture] = &[
    Architecture { names: &["llama", "mistral3", "smollm3"], rows: &[LLAMA, DECODER], ..USUAL },
    Architecture { names: &["qwen"], layers: "h", rows: &[QWEN], ..USUAL },
    Architecture { names: &["qwen2", "qwen3"], ..USUAL },
    Architecture { names: &["qwen2moe", "qwen3moe"], rows: &[QWEN_EXPERTS, DECODER], ..USUAL },
    Architecture { names: &["gemma"], adds_to_norms: true, ..USUAL },
    Architecture { names: &["gemma2"], rows: &[GEMMA_2, DECODER], adds_to_norms: true, ..USUAL },
    Architecture {
        names: &["gemma3"],
        rows: &[GEMMA_2, DECODER],
        adds_to_norms: true,
        trims_vocabulary: true,
        ..USUAL
    },
    Architecture { names: &["phi2"], rows: &[PHI_2, DECODER], ..USUAL },
    Architecture { names: &["phi3"], rows: &[PHI_3, DECODER], ..USUAL },
    Architecture { names: &["gpt2"], layers: "h", rows: &[GPT_2], ..USUAL },
];

pub(super) const EMBEDDING: &str = "token_embd";
pub(super) const OUTPUT: Row = ("output", "lm_head", Kept);
pub(super) const HEAD_COUNT: &str = "attention.head_count";
pub(super) const KV_HEAD_COUNT: &str = "attention.head_count_kv";

const DECODER: &[Row] = &[
    (EMBEDDING, "embed_tokens", Kept),
    ("output_norm", "norm", Kept),
    OUTPUT,
    ("attn_norm", "input_layernorm", Kept),
    ("attn_q", "self_attn.q_proj", Kept),
    ("attn_k", "self_attn.k_proj", Kept),
    ("attn_v", "self_attn.v_proj", Kept),
    ("attn_q_norm", "self_attn.q_norm", Kept),
    ("attn_k_norm", "self_attn.k_norm", Kept),
    ("attn_output", "self_attn.o_proj", Kept),
    ("ffn_norm", "post_attention_layernorm", Kept),
    ("ffn_gate", "mlp.gate_proj", Kept),
    ("ffn_up", "mlp.up_proj", Kept),
    ("ffn_down", "mlp.down_proj", Kept),
];

const LLAMA: &[Row] = &[
    ("attn_q", "self_attn.q_proj", Heads(&[HEAD_COUNT])),
    ("attn_k", "self_attn.k_proj", Heads(&[KV_HEAD_COUNT, HEAD_COUNT])),
    ("ffn_gate_inp", "block_sparse_moe.gate", Kept),
    ("ffn_gate_exps", "block_sparse_moe.experts.{e}.w1", Experts),
    ("ffn_down_exps", "block_sparse_moe.experts.{e}.w2", Experts),
    ("ffn_up_exps", "block_sparse_moe.experts.{e}.w3", Experts),
];

const QWEN: &[Row] = &[
    (EMBEDDING, "wte", Kept),
    ("output_norm", "ln_f", Kept),
    OUTPUT,
    ("attn_norm", "ln_1", Kept),
    ("attn_qkv", "attn.c_attn", Kept),
    ("attn_output", "attn.c_proj", Kept),
    ("ffn_norm", "ln_2", Kept),
    ("ffn_gate", "mlp.w2", Kept),
    ("ffn_up", "mlp.w1", Kept),
    ("ffn_down", "mlp.c_proj", Kept),
];

const QWEN_EXPERTS: &[Row] = &[
    ("ffn_gate_inp", "mlp.gate", Kept),
    ("ffn_gate_exps", "mlp.experts.{e}.gate_proj", Experts),
    ("ffn_up_exps", "mlp.experts.{e}.up_proj", Experts),
    ("ffn_down_exps", "mlp.experts.{e}.down_proj", Experts),
    ("ffn_gate_inp_shexp", "mlp.shared_expert_gate", Kept),
    ("ffn_gate_shexp", "mlp.shared_expert.gate_proj", Kept),
    ("ffn_up_shexp", "mlp.shared_expert.up_proj", Kept),
    ("ffn_down_shexp", "mlp.shared_expert.down_proj", Kept),
];

const GEMMA_2: &[Row] = &[
    ("post_attention_norm", "post_attention_layernorm", Kept),
    ("ffn_norm", "pre_feedforward_layernorm", Kept),
    ("post_ffw_norm", "post_feedforward_layernorm", Kept),
];

const PHI_2: &[Row] = &[
    ("output_norm", "final_layernorm", Kept),
    ("attn_output", "self_attn.dense", Kept),
    ("ffn_up", "mlp.fc1", Kept),
    ("ffn_down", "mlp.fc2", Kept),
];

const PHI_3: &[Row] =
    &[("attn_qkv", "self_attn.qkv_proj", Kept), ("ffn_up", "mlp.gate_up_proj", Kept)];

const GPT_2: &[Row] = &[
    (EMBEDDING, "wte", Kept),
    ("position_embd", "wpe", Kept),
    ("output_norm", "ln_f", Kept),
    OUTPUT,
    ("attn_norm", "ln_1", Kept),
    ("attn_qkv", "attn.c_attn", Transposed),
    ("attn_output", "attn.c_proj", Transposed),
    ("ffn_norm", "ln_2", Kept),
    ("ffn_up", "mlp.c_fc", Transposed),
    ("ffn_down", "mlp.c_proj", Transposed),
];

/// What may stand before Hugging Face's names, besides whatever stands before the embedding's.
pub(super) const PREFIXES: [&str; 4] = ["model.", "transformer.", "language_model.", ""];

/// Why the converter drops a tensor, if it does.
pub(super) fn dropped(name: &str) -> Option<&'static str> {
    const BUFFERS: [&str; 3] = [".rotary_emb.inv_freq", ".attn.bias", ".attn.masked_bias"];
    const VISION: [&str; 2] = ["vision_tower.", "multi_modal_projector."];
    if BUFFERS.iter().any(|end| name.ends_with(end)) {
        return Some("it is a buffer that llama.cpp computes for itself");
    }
    let name = name.strip_prefix("model.").unwrap_or(name);
    VISION
        .iter()
        .any(|start| name.starts_with(start))
        .then_some("GGUF keeps a model's vision in another file")
}

/// GGUF's settings, less the architecture, and the keys of a config that state each. `rope.` stands
/// for wherever the config keeps the parameters of RoPE.
pub(super) const SETTINGS: &[(&str, &[&str])] = &[
    ("block_count", &["num_hidden_layers", "n_layer"]),
    ("context_length", &["max_position_embeddings", "n_ctx", "n_positions"]),
    ("embedding_length", &["hidden_size", "n_embd"]),
    ("feed_forward_length", &["intermediate_size", "n_inner"]),
    ("vocab_size", &["vocab_size"]),
    (HEAD_COUNT, &["num_attention_heads", "n_head"]),
    (KV_HEAD_COUNT, &["num_key_value_heads"]),
    ("attention.key_length", &["head_dim"]),
    ("attention.value_length", &["head_dim"]),
    ("attention.layer_norm_rms_epsilon", &["rms_norm_eps", "layer_norm_epsilon"]),
    ("attention.layer_norm_epsilon", &["layer_norm_eps", "layer_norm_epsilon"]),
    ("attention.sliding_window", &["sliding_window"]),
    ("attn_logit_softcapping", &["attn_logit_softcapping"]),
    ("final_logit_softcapping", &["final_logit_softcapping"]),
    ("expert_count", &["num_local_experts", "num_experts"]),
    ("expert_used_count", &["num_experts_per_tok"]),
    ("expert_feed_forward_length", &["moe_intermediate_size"]),
    ("expert_shared_feed_forward_length", &["shared_expert_intermediate_size"]),
    (ROPE_BASE, &["rope.rope_theta", "rotary_emb_base"]),
    (
        "rope.freq_base_swa",
        &["rope_parameters.sliding_attention.rope_theta", "rope_local_base_freq"],
    ),
    ("rope.scaling.original_context_length", &["rope.original_max_position_embeddings"]),
    ("rope.scaling.yarn_beta_fast", &["rope.beta_fast"]),
    ("rope.scaling.yarn_beta_slow", &["rope.beta_slow"]),
    ("rope.scaling.yarn_attn_factor", &["rope.attention_factor", "rope.attn_factor"]),
    ("attention.temperature_scale", &["rope.llama_4_scaling_beta"]),
];

pub(super) const ROPE_BASE: &str = "rope.freq_base";
