"""An AWQ checkpoint passes against its original only if its factors cancel."""

import json

import numpy as np
import pytest
from safetensors.numpy import save_file

import tensorcmp

WIDTH, INNER, GROUP = 256, 384, 64
FOLDS = {
    "input_layernorm": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
    "self_attn.v_proj": ["self_attn.o_proj"],
    "post_attention_layernorm": ["mlp.gate_proj", "mlp.up_proj"],
    "mlp.up_proj": ["mlp.down_proj"],
}


def original(kv_width=WIDTH):
    random = np.random.default_rng(0)
    rows = {"q": WIDTH, "k": kv_width, "v": kv_width, "o": WIDTH}
    shapes = {f"self_attn.{x}_proj.weight": (n, WIDTH) for x, n in rows.items()}
    shapes |= {f"mlp.{x}_proj.weight": (INNER, WIDTH) for x in ("gate", "up")}
    shapes |= {"mlp.down_proj.weight": (WIDTH, INNER), "self_attn.v_proj.bias": (kv_width,)}
    shapes |= {f"{x}_layernorm.weight": (WIDTH,) for x in ("input", "post_attention")}
    return {name: np.float16(0.05 * random.standard_t(8, x)) for name, x in shapes.items()}


def folded(weights):
    random, weights = np.random.default_rng(1), {x: np.float32(w) for x, w in weights.items()}
    for producer, consumers in FOLDS.items():
        factors = np.exp(random.normal(0, 0.4, len(weights[f"{producer}.weight"])))
        if len(factors) == weights[f"{consumers[0]}.weight"].shape[1]:
            for name in weights.keys() & {f"{producer}.weight", f"{producer}.bias"}:
                weights[name] = (weights[name].T / factors).T
            for name in consumers:
                weights[f"{name}.weight"] = weights[f"{name}.weight"] * factors
    return weights


def packed(codes):
    eights = codes.T.reshape(codes.shape[1], -1, 8)[..., [0, 2, 4, 6, 1, 3, 5, 7]]
    return (eights.astype("u4") << np.arange(0, 32, 4, "u4")).sum(-1, "u4").view("i4")


def quantised(weights, least_kept):
    random, parts = np.random.default_rng(2), {}
    for name, w in weights.items():
        if w.ndim == 1:
            parts[name] = np.float16(w)
            continue
        groups = w.reshape(len(w), -1, GROUP)
        most = np.abs(groups).max(-1, keepdims=True)
        most = most * random.uniform(least_kept, least_kept + 0.45, most.shape)
        groups = groups.clip(-most, most)
        scales = np.float16(np.ptp(groups, -1, keepdims=True).clip(1e-5) / 15)
        zeros = np.rint(-groups.min(-1, keepdims=True) / scales).clip(0, 15)
        codes = (np.rint(groups / scales) + zeros).clip(0, 15).reshape(w.shape)
        own = {"qweight": packed(codes), "qzeros": packed(zeros[..., 0]), "scales": scales.T[0]}
        parts |= {name.replace("weight", part): x for part, x in own.items()}
    return parts


@pytest.fixture
def failures(tmp_path):
    def failures(weights, expected=None, model_type="qwen2", least_kept=0.55):
        def named(tensors):
            return {f"model.layers.0.{x}": np.ascontiguousarray(w) for x, w in tensors.items()}

        save_file(named(quantised(weights, least_kept)), tmp_path / "model.safetensors")
        scheme = {"quant_method": "awq", "bits": 4, "group_size": GROUP}
        config = {"model_type": model_type, "quantization_config": scheme}
        (tmp_path / "config.json").write_text(json.dumps(config))
        expected = named(expected or original())
        report = tensorcmp.compare(tmp_path, expected)
        assert tensorcmp.allclose(expected, tmp_path) == report.passed
        return {x.name.removeprefix("model.layers.0."): x for x in report if not x}

    return failures


@pytest.mark.parametrize("kv_width", [WIDTH, 64])
def test_a_sound_checkpoint_passes_with_factors_or_without(failures, kv_width):
    weights = original(kv_width)
    assert not failures(folded(weights), weights)
    assert not failures({name: np.float32(w) for name, w in weights.items()}, weights)


@pytest.mark.parametrize("module", [name for names in FOLDS.values() for name in names])
def test_a_replaced_block_is_the_worst(failures, module):
    weights, name = folded(original()), f"{module}.weight"
    weights[name][37, 64:128] = weights[name][38, 128:192]
    failed = failures(weights)
    assert list(failed) == [name]
    assert list(failed[name].criteria[0].figures["worst_block"]) in ([37, 64], [37, 96])


@pytest.mark.parametrize(
    ("factor", "channels"), [(0.8, 5), (1.25, 5), (-1, 5), (0, 5), (1.25, slice(None))]
)
@pytest.mark.parametrize("producer", FOLDS)
def test_a_factor_that_no_consumer_cancels_fails(failures, producer, factor, channels):
    weights = folded(original())
    for name in weights.keys() & {f"{producer}.weight", f"{producer}.bias"}:
        weights[name][channels] *= factor
    blamed = f"{FOLDS[producer][0]}.factors" if factor > 0 else f"{producer}.weight"
    assert blamed in failures(weights)


def test_a_tensor_that_missed_its_factors_fails(failures):
    for name in ("self_attn.k_proj.weight", "self_attn.v_proj.bias", "input_layernorm.weight"):
        assert failures(folded(original()) | {name: np.float32(original()[name])})


def test_clipping_beyond_awqs_fails(failures):
    assert failures(folded(original()), least_kept=0.1)


def test_a_model_whose_wiring_is_unknown_is_not_folded(failures):
    assert "mlp.gate_proj.weight" in failures(folded(original()), model_type="olmo2")
