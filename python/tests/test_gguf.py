"""A GGUF file against the Hugging Face folder that it was converted from."""

import json
import math

import gguf
import numpy as np
import pytest
from safetensors.numpy import save_file

import tensorcmp

LAYERS, WIDTH, HEADS, KV_HEADS, INNER, VOCABULARY = 2, 64, 4, 2, 96, 40
KV = WIDTH // HEADS * KV_HEADS

ATTENTION = {f"self_attn.{x}_proj": (n, WIDTH) for x, n in zip("qkv", (WIDTH, KV, KV), strict=True)}
MLP = {"gate_proj": (INNER, WIDTH), "up_proj": (INNER, WIDTH), "down_proj": (WIDTH, INNER)}
NORMS = {"input_layernorm": (WIDTH,), "post_attention_layernorm": (WIDTH,)}
BLOCK = {**ATTENTION, **NORMS, "self_attn.o_proj": (WIDTH, WIDTH)}
DENSE = {**BLOCK, **{f"mlp.{name}": shape for name, shape in MLP.items()}}
SANDWICH = {f"{x}_feedforward_layernorm": (WIDTH,) for x in ("pre", "post")}
HEAD_NORMS = {f"self_attn.{x}_norm": (WIDTH // HEADS,) for x in "qk"}
EXPERTS = {f"mlp.experts.{e}.{name}": shape for e in range(3) for name, shape in MLP.items()}
MODULES = {
    "llama": DENSE,
    "mistral3": DENSE,
    "qwen": {"ln_1": (WIDTH,), "ln_2": (WIDTH,), "attn.c_attn": (3 * WIDTH, WIDTH)}
    | {"attn.c_proj": (WIDTH, WIDTH), "mlp.c_proj": (WIDTH, INNER)}
    | {"mlp.w1": (INNER, WIDTH), "mlp.w2": (INNER, WIDTH)},
    "qwen2": DENSE,
    "qwen3": DENSE | HEAD_NORMS,
    "qwen3moe": BLOCK | HEAD_NORMS | EXPERTS | {"mlp.gate": (3, WIDTH)},
    "gemma": DENSE,
    "gemma2": DENSE | SANDWICH,
    "gemma3": DENSE | SANDWICH | HEAD_NORMS,
    "phi3": NORMS
    | {"self_attn.qkv_proj": (WIDTH + 2 * KV, WIDTH), "self_attn.o_proj": (WIDTH, WIDTH)}
    | {"mlp.gate_up_proj": (2 * INNER, WIDTH), "mlp.down_proj": (WIDTH, INNER)},
    "gpt2": {"ln_1": (WIDTH,), "ln_2": (WIDTH,), "attn.c_attn": (WIDTH, 3 * WIDTH)}
    | {"attn.c_proj": (WIDTH, WIDTH), "mlp.c_fc": (WIDTH, INNER), "mlp.c_proj": (INNER, WIDTH)},
}
CONFIG = {
    "num_hidden_layers": LAYERS,
    "hidden_size": WIDTH,
    "num_attention_heads": HEADS,
    "num_key_value_heads": KV_HEADS,
    "rms_norm_eps": 1e-5,
    "rope_theta": 50000.0,
    "limit": math.inf,
}


def model(architecture):
    start, embedding, norm = "model.layers", "model.embed_tokens", "model.norm"
    if architecture in ("gpt2", "qwen"):
        start, embedding, norm = "transformer.h", "transformer.wte", "transformer.ln_f"
    modules = MODULES[architecture].items()
    shapes = {f"{start}.{n}.{name}": shape for n in range(LAYERS) for name, shape in modules}
    shapes |= {embedding: (VOCABULARY, WIDTH), norm: (WIDTH,)}
    random = np.random.default_rng(0)
    return {f"{x}.weight": random.normal(size=shape).astype("f4") for x, shape in shapes.items()}


def converted(architecture, weights, permutes=True):
    """The names are those of llama.cpp's own table."""
    number = next(key for key, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture)
    names, tensors = gguf.get_tensor_name_map(number, LAYERS), {}
    permutes &= architecture in ("llama", "mistral3")
    for name, x in weights.items():
        if permutes and name.split(".")[-2] in ("q_proj", "k_proj"):
            x = x.reshape(-1, 2, WIDTH // HEADS // 2, WIDTH).swapaxes(1, 2).reshape(x.shape)
        elif architecture.startswith("gemma") and name.endswith("norm.weight"):
            x = x + 1
        elif architecture == "gpt2" and ".c_" in name:
            x = x.T.copy()
        elif ".experts.0." in name:
            x = np.stack([weights[name.replace("experts.0", f"experts.{e}")] for e in range(3)])
            name = name.replace("experts.0", "experts")
        elif ".experts." in name:
            continue
        tensors[names.get_name(name, try_suffixes=[".weight"])] = x
    return tensors


@pytest.fixture
def write(tmp_path):
    def write(
        architecture, weights, tensors, kind="F32", config=None, base=50000.0, tokens=0, rope=None
    ):
        folder, path = tmp_path / "hf", tmp_path / "model.gguf"
        folder.mkdir(exist_ok=True)
        save_file(weights, folder / "model.safetensors")
        (folder / "config.json").write_text(json.dumps(CONFIG | (config or {})))
        writer = gguf.GGUFWriter(path, architecture)
        writer.add_block_count(LAYERS)
        writer.add_head_count(HEADS)
        writer.add_head_count_kv(KV_HEADS)
        writer.add_layer_norm_rms_eps(1e-5)
        if base:
            writer.add_rope_freq_base(base)
        for key, value in (rope or {}).items():
            add = writer.add_string if isinstance(value, str) else writer.add_float32
            add(f"{architecture}.rope.scaling.{key}", value)
        if tokens:
            writer.add_token_list([str(k) for k in range(tokens)])
        for name, x in tensors.items():
            own = gguf.GGMLQuantizationType[kind if x.ndim > 1 else "F32"]
            writer.add_tensor(name, gguf.quantize(x, own), raw_dtype=own)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return path, folder

    return write


def failures(*paths, **keywords):
    """Whichever is actual, the same number fail."""
    report, turned = (tensorcmp.compare(*x, **keywords) for x in (paths, paths[::-1]))
    assert sum(not tensor for tensor in report) == sum(not tensor for tensor in turned)
    assert tensorcmp.allclose(*paths, **keywords) == report.passed
    return [tensor.name for tensor in report if not tensor]


@pytest.mark.parametrize("kind", ["F32", "Q8_0"])
@pytest.mark.parametrize("architecture", MODULES)
def test_a_sound_conversion_passes_and_swapped_layers_do_not(write, architecture, kind):
    weights = model(architecture)
    tensors = converted(architecture, weights)
    paths = write(architecture, weights, tensors, kind)
    assert failures(*paths) == []
    report = tensorcmp.compare(*paths)
    assert {tensor.name for tensor in report} == set(weights)
    for tensor in report:
        is_quantized = kind != "F32" and len(tensor.shape) > 1
        assert tensor.criteria[0].name == ("quantized" if is_quantized else "auto")
    swapped = {name.translate({48: 49, 49: 48}): x for name, x in tensors.items()}
    assert len(failures(*write(architecture, weights, swapped, kind))) == len(weights) - 2


RENAMES = {
    r"^blk\.": "model.layers.",
    r"attn_(q|k|v)\.": "self_attn.${1}_proj.",
    "attn_output": "self_attn.o_proj",
}
BACK = {r"^model\.layers\.(\d+)\.self_attn\.(q|k)_proj": "blk.$1.attn_$2"}
MAP = {"actual": "blk.{n}.attn_q.weight", "expected": "model.layers.{n}.self_attn.q_proj.weight"}


@pytest.mark.parametrize("kind", ["F32", "Q4_0"])
@pytest.mark.parametrize("permutes", [True, False])
def test_the_permutation_is_required_whoever_renames(write, permutes, kind):
    weights = model("llama")
    path, folder = write("llama", weights, converted("llama", weights, permutes), kind)
    wrong = [f"model.layers.{n}.self_attn.{x}_proj.weight" for n in range(LAYERS) for x in "kq"]
    assert failures(path, folder) == ([] if permutes else wrong)
    reports = [
        tensorcmp.compare(path, folder, rename=RENAMES),
        tensorcmp.compare(path, folder, config={"map": [MAP]}),
        tensorcmp.compare(path, folder, pair="content"),
        tensorcmp.compare(folder, path, rename=BACK),
        tensorcmp.compare(path, folder / "model.safetensors"),
        tensorcmp.compare(path, weights),
    ]
    assert [report.summary.different for report in reports] == [0 if permutes else 4] * 6
    assert all(report.passed == permutes for report in reports)


def test_tensors_in_ggufs_own_order_are_left_as_they_are(write):
    weights = model("llama")
    tensors = converted("llama", weights)
    path, _ = write("llama", weights, tensors)
    assert tensorcmp.compare(path, tensors).patterns == ()
    assert tensorcmp.allclose(path, tensors)
    metas = {name.replace("attn_q", "attention.wq"): x for name, x in tensors.items()}
    assert tensorcmp.allclose(path, metas, rename={"attn_q": "attention.wq"})


def test_a_rule_that_transposes_takes_the_place_of_the_tables(write):
    weights = model("gpt2")
    paths = write("gpt2", weights, converted("gpt2", weights))
    assert tensorcmp.allclose(*paths, config={"rule": [{"match": "*.c_*", "transpose": True}]})
    untransposed = converted("gpt2", weights)
    untransposed["blk.1.attn_output.weight"] = weights["transformer.h.1.attn.c_proj.weight"]
    assert failures(*write("gpt2", weights, untransposed)) == ["transformer.h.1.attn.c_proj.weight"]


def test_gemmas_norms_must_have_one_added(write):
    weights = model("gemma")
    tensors = converted("gemma", weights) | {"output_norm.weight": weights["model.norm.weight"]}
    assert failures(*write("gemma", weights, tensors)) == ["model.norm.weight"]


@pytest.mark.parametrize(
    ("config", "base", "wrong"),
    [
        ({}, 10000.0, ["llama.rope.freq_base"]),
        ({}, None, ["llama.rope.freq_base"]),
        ({"rope_theta": 10000}, None, []),
        ({"rope_theta": None, "rope_parameters": {"rope_theta": 1e6}}, 1e6, []),
        (
            {"rope_theta": None, "rope_parameters": {"rope_theta": 1e6}},
            1e5,
            ["llama.rope.freq_base"],
        ),
        (
            {"text_config": {"rms_norm_eps": 1e-6}},
            50000.0,
            ["llama.attention.layer_norm_rms_epsilon"],
        ),
        ({"rope_scaling": {"type": "linear", "factor": 2}}, 50000.0, ["llama.rope.scaling.factor"]),
        ({"rope_scaling": {"rope_type": "llama3"}}, 50000.0, ["rope_freqs.weight"]),
    ],
)
def test_hyperparameters_are_held_to_the_config(write, config, base, wrong):
    weights = model("llama")
    paths = write("llama", weights, converted("llama", weights), config=config, base=base)
    assert failures(*paths) == wrong
    assert failures(*paths, ignore=wrong) == []
    listed = [own.name for own in tensorcmp.compare(*paths).not_compared]
    assert "llama.block_count" not in listed


YARN = {"rope_type": "yarn", "factor": 4, "beta_fast": 32}


@pytest.mark.parametrize(
    ("stated", "own", "wrong"),
    [
        (YARN, {"type": "yarn", "factor": 4, "yarn_beta_fast": 32}, []),
        (YARN, {"type": "yarn", "factor": 4, "yarn_beta_fast": 16}, ["yarn_beta_fast"]),
        (YARN, {"factor": 4}, ["type"]),
        (None, {"type": "linear", "factor": 4}, ["factor"]),
    ],
)
def test_the_scaling_of_rope_is_held_to_the_config(write, stated, own, wrong):
    weights, config = model("llama"), {"rope_scaling": stated}
    paths = write("llama", weights, converted("llama", weights), config=config, rope=own)
    assert failures(*paths) == [f"llama.rope.scaling.{key}" for key in wrong]


def test_llama_3s_factors_follow_from_the_config(write):
    scaling = {"rope_type": "llama3", "factor": 32, "original_max_position_embeddings": 512}
    # Of the eight waves, three are under 512 / 4 long, and four are over 512.
    turns = 512 / (2 * math.pi * 50000 ** (3 / 8))
    between = 1 / ((4 - turns) / 3 / 32 + (turns - 1) / 3)
    weights = model("llama")
    for last, wrong in ((32, []), (8, ["rope_freqs.weight"])):
        factors = {"rope_freqs.weight": np.float32([1, 1, 1, between, 32, 32, 32, last])}
        tensors = converted("llama", weights) | factors
        paths = write("llama", weights, tensors, config={"rope_scaling": scaling})
        assert failures(*paths) == wrong


def test_an_output_layer_that_one_side_lacks_is_held_to_the_embedding(write):
    weights = model("llama")
    tensors, embedding = converted("llama", weights), weights["model.embed_tokens.weight"]
    for output, is_tied in ((embedding, True), (-embedding, False)):
        in_folder = write("llama", weights | {"lm_head.weight": output}, tensors)
        assert failures(*in_folder) == ([] if is_tied else ["lm_head.weight"])
        in_file = write("llama", weights, tensors | {"output.weight": output})
        assert failures(*in_file) == ([] if is_tied else ["output.weight"])


def test_only_rows_that_have_no_token_may_be_dropped(write):
    weights = model("gemma3")
    tensors = converted("gemma3", weights)
    tensors["token_embd.weight"] = tensors["token_embd.weight"][:36]
    paths = write("gemma3", weights, tensors, tokens=36)
    assert failures(*paths) == []
    listed = [own.name for own in tensorcmp.compare(*paths).not_compared]
    assert "model.embed_tokens.weight[36:40]" in listed
    assert failures(*write("gemma3", weights, tensors, tokens=40)) == ["model.embed_tokens.weight"]


def test_a_lost_tensor_fails_and_a_dropped_buffer_does_not(write):
    weights = model("qwen3moe")
    tensors = converted("qwen3moe", weights)
    del tensors["blk.1.attn_k_norm.weight"]
    tensors["blk.0.ffn_up_exps.weight"] = tensors["blk.0.ffn_up_exps.weight"][:2]
    weights["model.layers.0.self_attn.rotary_emb.inv_freq"] = np.ones(8, "f4")
    assert failures(*write("qwen3moe", weights, tensors)) == [
        "model.layers.0.mlp.experts.2.up_proj.weight",
        "model.layers.1.self_attn.k_norm.weight",
    ]


def test_an_unknown_architecture_says_so(write):
    weights = model("qwen2")
    paths = write("novel", weights, converted("qwen2", weights))
    report = tensorcmp.compare(*paths)
    assert not report and '"novel" is unknown' in str(report) and "--pair content" in str(report)
    report = tensorcmp.compare(*paths, pair="content")
    assert report and report.suggestions[0].code == "architecture"
