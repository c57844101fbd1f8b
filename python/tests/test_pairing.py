"""Pairing by content finds each convention of a port, and explains none of its bugs away."""

import itertools
import re
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

import tensorcmp

WIDTH, KV, INNER, HEADS = 32, 16, 48, 4
SHAPES = {
    "q": (WIDTH, WIDTH),
    "k": (KV, WIDTH),
    "v": (KV, WIDTH),
    "o": (WIDTH, WIDTH),
    "gate": (INNER, WIDTH),
    "up": (INNER, WIDTH),
    "down": (WIDTH, INNER),
}


def model(layers, trained=True):
    """Before training, norms are all ones and biases all zeros."""
    random = np.random.default_rng(layers)

    def noise(*shape):
        return random.normal(0, 0.05, shape).astype("f4")

    def layer():
        norms = {f"norm{k}.weight": 1 + trained * noise(WIDTH) for k in (1, 2)}
        biases = {f"{name}.bias": trained * noise(shape[0]) for name, shape in SHAPES.items()}
        return {f"{name}.weight": noise(*shape) for name, shape in SHAPES.items()} | biases | norms

    return {"embed": noise(50, WIDTH), "final": 1 + trained * noise(WIDTH)}, [
        layer() for _ in range(layers)
    ]


def original(ends, layers):
    return ends | {f"h.{n}.{x}": w for n, layer in enumerate(layers) for x, w in layer.items()}


def fused_layer(layer):
    own = {f"ln_{k}/scale": layer[f"norm{k}.weight"] for k in (1, 2)}
    parts = {"qkv": "q k v", "out": "o", "wi": "gate up", "wo": "down"}
    for (new, old), end in itertools.product(parts.items(), ("weight", "bias")):
        joined = np.concatenate([layer[f"{name}.{end}"] for name in old.split()])
        own[f"{new}/{end.replace('weight', 'kernel')}"] = joined.T
    return own


def fused(ends, layers):
    """Other names, bf16, transposed kernels, fused QKV and gate, and a padded vocabulary."""
    own = {f"block_{n + 1}/{x}": w for n, y in enumerate(layers) for x, w in fused_layer(y).items()}
    own |= {"tokens": np.pad(ends["embed"], [(0, 14), (0, 0)]), "last/scale": ends["final"]}
    return {name: w.astype(ml_dtypes.bfloat16) for name, w in own.items()}


def stacked(ends, layers, axis=0):
    layers = list(map(fused_layer, layers))
    own = {f"scan/{x}": np.stack([layer[x] for layer in layers], axis) for x in layers[0]}
    return own | {"tokens": ends["embed"], "last": ends["final"]}


def by_heads(ends, layers):
    """As Flax's attention has them."""

    def changed(name, w):
        if name[0] in "qkv":
            return w.T.reshape(*w.shape[1:], -1, WIDTH // HEADS)
        return w.T.reshape(HEADS, -1, WIDTH) if name == "o.weight" else w.T

    own = {f"l{n}/{x}": changed(x, w) for n, layer in enumerate(layers) for x, w in layer.items()}
    return own | {f"top/{name}": w for name, w in ends.items()}


def serial(ends, layers):
    """As ONNX's exporter has them: the matrices lose their names, and are numbered in turn."""
    own, numbers = original(ends, layers), itertools.accumulate(itertools.cycle([1, 5, 2]))
    for n, name in itertools.product(range(len(layers)), SHAPES):
        own[f"onnx::MatMul_{970 + next(numbers)}"] = own.pop(f"h.{n}.{name}.weight").T
    return own


def numbered(ends, layers):
    """As Keras has them."""
    own = {f"top/{name}": w for name, w in ends.items()}
    for k, (layer, name) in enumerate(itertools.product(layers, SHAPES)):
        own[f"dense_{k}/kernel"] = layer[f"{name}.weight"].T
        own[f"dense_{k}/b"] = layer[f"{name}.bias"]
    norms = itertools.product(layers, (1, 2))
    return own | {f"norm_{k}/gamma": x[f"norm{j}.weight"] for k, (x, j) in enumerate(norms)}


def same_names(ends, layers):
    return {name: w.T if name.startswith("h.") else w for name, w in original(ends, layers).items()}


def stacked_inside(ends, layers):
    return stacked(ends, layers, axis=1)


PORTS = [fused, stacked, stacked_inside, by_heads, serial, numbered, same_names]
EVERY_WAY = pytest.mark.parametrize("is_actual", [True, False], ids=["actual", "expected"])


def paired(actual, expected, tmp_path, **keywords):
    """The report, once the saved rules have given the same one."""
    path = tmp_path / "rules.toml"
    report = tensorcmp.compare(actual, expected, pair="content", save_config=path, **keywords)
    again = tensorcmp.compare(actual, expected, config=path)
    assert again.to_dict()["tensors"] == report.to_dict()["tensors"]
    assert again.patterns == () and report.to_config() == path.read_text()
    return report


def ported(port, is_actual, right, wrong, tmp_path, **keywords):
    sides = port(*wrong), original(*right)
    return paired(*(sides if is_actual else sides[::-1]), tmp_path, **keywords)


@EVERY_WAY
@pytest.mark.parametrize("trained", [True, False], ids=["trained", "new"])
@pytest.mark.parametrize("layers", [1, 2, 3, 11])
@pytest.mark.parametrize("port", PORTS)
def test_a_sound_port_passes(port, layers, trained, is_actual, tmp_path):
    weights = model(layers, trained)
    report = ported(port, is_actual, weights, weights, tmp_path)
    assert report, report
    assert len(report.patterns) <= 18
    if trained:
        assert not any(pattern.note for pattern in report.patterns), report


def swap_layers(layers):
    layers[0], layers[-1] = layers[-1], layers[0]
    return {0, len(layers) - 1}


def reverse_layers(layers):
    layers.reverse()
    return {n for n in range(len(layers)) if 2 * n + 1 != len(layers)}


def rotate_layers(layers):
    layers.append(layers.pop(0))
    return set(range(len(layers)))


def exchange(first, second):
    def fault(layers):
        layers[1] |= {first: layers[1][second], second: layers[1][first]}
        return {1}

    return fault


def transpose_a_square(layers):
    layers[1]["o.weight"] = layers[1]["o.weight"].T
    return {1}


def forget_every_square(layers):
    for layer in layers:
        layer["o.weight"] = layer["o.weight"].T
    return set(range(len(layers)))


def lose_every_value(layers):
    for layer in layers:
        layer["v.weight"] = layer["v.weight"][::-1] * 3
    return set(range(len(layers)))


def reshape_for_transpose(layers):
    for layer in layers:
        layer["down.weight"] = layer["down.weight"].reshape(INNER, WIDTH).T
    return set(range(len(layers)))


FAULTS = [
    swap_layers,
    reverse_layers,
    rotate_layers,
    exchange("k.weight", "v.weight"),
    exchange("gate.weight", "up.weight"),
    exchange("norm1.weight", "norm2.weight"),
    transpose_a_square,
    forget_every_square,
    lose_every_value,
    reshape_for_transpose,
]


@EVERY_WAY
@pytest.mark.parametrize("layers", [2, 3, 11])
@pytest.mark.parametrize("port", PORTS)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_bug_fails_even_among_common_names(fault, port, layers, is_actual, tmp_path):
    if (fault, port) == (forget_every_square, by_heads):
        pytest.skip("a kernel of three axes has no others to be held to")
    right, wrong = model(layers), model(layers)
    faulty = fault(wrong[1])
    report = ported(port, is_actual, right, wrong, tmp_path, common=True)
    assert report.verdict == "fail", report
    if is_actual and 2 * len(faulty) < layers:
        assert {int(re.findall(r"\d+", x.name)[0]) for x in report if not x} == faulty


def spelled(names, ends, layers):
    """Each name stands for the tensors that its key lists, end to end."""
    own = {"tok_embeddings": ends["embed"], "last": ends["final"]}
    for n, layer in enumerate(layers):
        for parts, name in names.items():
            own[f"b{n}.{name}"] = np.concatenate([layer[f"{x}.weight"] for x in parts.split()])
    return own


SPELLINGS = [
    {"k": "attn/key", "v": "attn/value", "gate": "mlp/gating", "up": "mlp/up"},
    {"k": "attnKProj", "v": "attnVProj", "gate": "mlpGateProj", "up": "mlpUpProj"},
    {"k": "wk", "v": "wv", "gate": "wgate", "up": "wup"},
    {"k": "kproj", "v": "other", "gate": "gate_dense", "up": "intermediate_dense"},
    {"q k v": "Wqkv", "gate up": "gate_up"},
    {"q v k": "query_value_key", "up gate": "up_gate"},
]


@EVERY_WAY
@pytest.mark.parametrize("names", SPELLINGS)
def test_the_names_show_a_mistake_that_every_layer_has(names, is_actual, tmp_path):
    def report(weights):
        sides = spelled(names, *weights), spelled(usual, *model(3))
        return paired(*(sides if is_actual else sides[::-1]), tmp_path)

    usual = {x: f"block.{x}_proj.weight" for parts in names for x in parts.split()}
    assert (sound := report(model(3))) and not any(pattern.note for pattern in sound.patterns)
    for first, second in (("k.weight", "v.weight"), ("gate.weight", "up.weight")):
        ends, layers = model(3)
        wrong = report((ends, [x | {first: x[second], second: x[first]} for x in layers]))
        assert sum(not tensor for tensor in wrong) >= 3 and "against the name" in str(wrong)


def test_words_that_mean_other_things_elsewhere_fail_no_sound_port(tmp_path):
    usual = {"gate": "mlp.gate_proj", "up": "mlp.up_proj"}
    usual |= {"norm1": "input_layernorm", "norm2": "post_attention_layernorm"}
    odd = {"gate": "mlp.fc", "up": "mlp.gate", "norm1": "attention_norm", "norm2": "ffn_input_norm"}
    report = paired(spelled(odd, *model(3)), spelled(usual, *model(3)), tmp_path)
    assert report and [x.actual for x in report.patterns if x.note] == [("b{n}.mlp.gate",)]


@EVERY_WAY
def test_a_tied_embedding_may_be_stored_once_or_twice(is_actual, tmp_path):
    ends, layers = model(2)
    for output, is_tied in ((ends["embed"], True), (ends["embed"][::-1], False)):
        sides = by_heads(ends, layers) | {"logits/kernel": output.T}, original(ends, layers)
        report = paired(*(sides if is_actual else sides[::-1]), tmp_path)
        assert (report.passed, "tied = true" in report.to_config()) == (is_tied, is_tied)


@pytest.mark.parametrize("port", [fused, numbered])
def test_the_first_module_of_its_kind_may_have_no_number(port, tmp_path):
    def as_keras(ends, layers):
        names = {x.replace("block_3/", "block_0/"): w for x, w in port(ends, layers).items()}
        return {name.replace("_0/", "/"): w for name, w in names.items()}

    ends, layers = model(3)
    in_turn = layers[1:] + layers[:1] if port is fused else layers
    assert paired(as_keras(ends, in_turn), original(ends, layers), tmp_path)
    assert not paired(as_keras(ends, in_turn[::-1]), original(ends, layers), tmp_path)


def test_what_is_no_filler_is_no_padding(tmp_path):
    ends, layers = model(3)
    right, name = by_heads(ends, layers), "l{}/up.weight".format
    padded = right | {name(n): np.pad(right[name(n)], [(0, 0), (0, 16)]) for n in range(3)}
    assert paired(padded, original(ends, layers), tmp_path)
    for wrong in (
        padded | {name(2): np.pad(right[name(2)], [(0, 0), (0, 16)], "wrap")},
        right | {"top/final": np.pad(ends["final"], (0, 8), "wrap")},
        right | {"top/embed": np.pad(ends["embed"], [(0, 0), (0, 8)], "wrap")},
    ):
        assert not paired(wrong, original(ends, layers), tmp_path)


def test_a_square_matrix_outside_the_layers_must_be_transposed_too(tmp_path):
    def port(pooler):
        return fused(*weights) | {"pool/kernel": pooler}

    weights, square = model(2), model(1)[1][0]["q.weight"]
    expected = original(*weights) | {"pooler.weight": square}
    assert paired(port(square.T), expected, tmp_path)
    assert not paired(port(square), expected, tmp_path)


def test_the_saved_rules_are_short_and_plain(tmp_path):
    weights = model(3)
    actual = {x.replace("block_", "b."): w for x, w in fused(*weights).items()}
    text = paired(actual, original(*weights), tmp_path).to_config()
    assert text.count("[[map]]") == 12
    assert (
        'actual = "b.{m}/qkv/kernel"\n'
        'expected = ["h.{n}.q.weight", "h.{n}.k.weight", "h.{n}.v.weight"]\n'
        "steps = [{ transpose = true }, { split = 0, sizes = [2, 1, 1] }]\n"
        "each.m = [1, 2, 3]\neach.n = [0, 1, 2]\n"
    ) in text


def test_padding_is_listed_and_lost_rows_are_no_padding(tmp_path):
    ends, layers = model(2)
    report = paired(fused(ends, layers), original(ends, layers), tmp_path)
    assert [own.name for own in report.not_compared] == ["tokens[50:64]"]
    assert not paired({"a": ends["embed"][:40]}, {"b": ends["embed"]}, tmp_path)


def test_what_values_cannot_tell_apart_is_reported(tmp_path):
    weights = model(3, trained=False)
    report = paired(fused(*weights), original(*weights), tmp_path)
    doubtful = {pattern.expected for pattern in report.patterns if pattern.note}
    assert doubtful >= {("h.{n}.norm1.weight",), ("h.{n}.norm2.weight",)}
    assert "values cannot tell" in str(report)
    # The biases go with their modules' kernels.
    assert report["h.0.k.bias"].actual_name == "block_1/qkv/bias"
    assert report["h.0.down.bias"].actual_name == "block_1/wo/bias"
    assert not any("bias" in name for names in doubtful for name in names)


def test_layers_that_are_copies_of_one_are_paired_in_order(tmp_path):
    ends, (layer,) = model(1)
    for port in PORTS:
        assert paired(port(ends, [layer] * 12), original(ends, [layer] * 12), tmp_path)


def test_a_lost_layer_is_missing_and_the_rest_pass(tmp_path):
    weights = model(5)
    actual = {x: w for x, w in by_heads(*weights).items() if not x.startswith("l2")}
    report = paired(actual, original(*weights), tmp_path)
    assert {(x.name[:3], x.verdict) for x in report if not x} == {("h.2", "missing")}


def test_names_with_no_order_are_paired_one_by_one_and_that_is_said(tmp_path):
    random = np.random.default_rng(0)
    expected = {f"h.{n}.w": random.normal(size=(8, 12)) for n in range(300)}
    numbers = random.choice(10**6, 300, replace=False)
    actual = {f"val_{k}": w.T for k, w in zip(numbers, expected.values(), strict=True)}
    report = paired(actual, expected, tmp_path)
    assert report and "follow no order" in report.patterns[0].note
    words = ("".join(x) for x in itertools.product("abcdefg", repeat=3))
    assert paired(dict(zip(words, actual.values(), strict=False)), expected, tmp_path)


def test_a_convolution_may_move_its_channels_but_not_its_height_and_width(tmp_path):
    random = np.random.default_rng(0)
    shapes = [(8, 3, 3, 3), (8, 8, 1, 1), (16, 8, 3, 3)]
    expected = {f"net.{3 * n}.weight": random.normal(size=x) for n, x in enumerate(shapes)}
    for axes, is_sound in (((2, 3, 1, 0), True), ((0, 2, 3, 1), True), ((3, 2, 1, 0), False)):
        actual = {f"Conv_{n}/kernel": w.transpose(axes) for n, w in enumerate(expected.values())}
        assert paired(actual, expected, tmp_path).passed == is_sound


def test_a_quantised_port_is_found_and_judged_as_one(tmp_path):
    weights, actual = model(3), {}
    for name, w in fused(*weights).items():
        actual[name] = w = np.ascontiguousarray(w, "f4")
        if name.endswith("kernel"):
            scales = np.abs(w).max(1, keepdims=True) / 7
            actual[name] = tensorcmp.Tensor.quantized(
                np.int8(np.rint(w / scales)), scales, (1, w.shape[1])
            )
    report = paired(actual, original(*weights), tmp_path, only="*.{q,k,v,o,up}.weight")
    assert report and {x.criteria[0].name for x in report} == {"quantized"}


def test_common_counts_and_lists_but_needs_something_in_common():
    report = tensorcmp.compare({"a": 1.0, "b": 2.0}, {"a": 1.0, "c": [3.0]}, common=True)
    assert report and report.summary.unpaired == 2 and "c  only in expected" in str(report)
    assert [(x.name, x.side) for x in report.not_compared] == [("b", "actual"), ("c", "expected")]
    assert not tensorcmp.allclose({"a": 1.0, "b": 2.0}, {"a": 1.5}, common=True)
    with pytest.raises(ValueError, match="a tensor that the other has too"):
        tensorcmp.compare({"a": 1.0}, {"b": 1.0}, common=True)


def test_the_command_saves_rules_over_nothing_but_its_own(tmp_path, monkeypatch):
    def code(line):
        program = [sys.executable, *f"-m tensorcmp a.safetensors e.safetensors {line}".split()]
        return subprocess.run(program, capture_output=True, check=False).returncode

    monkeypatch.chdir(tmp_path)
    weights = model(2)
    files = {"a": serial(*weights), "e": original(*weights) | {"spare": np.ones(3)}}
    for name, tensors in files.items():
        save_file({x: w.copy() for x, w in tensors.items()}, f"{name}.safetensors")
    assert code("--pair content --save-config r.toml -q") == code("--config r.toml") == 1
    assert code("--pair content --common --save-config r.toml") == code("--config r.toml") == 0
    (tmp_path / "mine.toml").write_text("version = 1")
    for line in ("mine.toml", "a.safetensors", "no/r.toml", "new --junit new"):
        assert code(f"--pair content --save-config {line}") == 2
    assert (tmp_path / "mine.toml").read_text() == "version = 1"
