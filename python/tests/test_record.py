"""Captures from other frameworks, and of some modules only."""

import subprocess
import sys

import jax
import numpy as np
import onnx
import pytest
import torch
from onnx import helper, numpy_helper

import tensorcmp


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.ln, self.ln_1, self.act = torch.nn.LayerNorm(8), torch.nn.LayerNorm(8), torch.nn.Tanh()
        layers = torch.nn.Linear(8, 16), torch.nn.ReLU(), torch.nn.Linear(16, 8)
        self.mlp = torch.nn.Sequential(*layers)

    def forward(self, x):
        return x + self.act(self.mlp(self.ln_1(self.act(self.ln(x)))))


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.h = torch.nn.ModuleList([Block(), Block()])

    def forward(self, x):
        for block in self.h:
            x = block(x)
        return 2 * x


@pytest.fixture
def original(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    model, x = Model().eval(), torch.randn(3, 5, 8)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    with tensorcmp.capture(model, "torch.safetensors"):
        model(x)
    return model, x


def names(path):
    return [tensor.name for tensor in tensorcmp.compare(path, path)]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamo", [False, True])
def test_a_fault_in_an_onnx_node_is_located(original, dynamo):
    model, x = original
    torch.onnx.export(model, (x,), "model.onnx", input_names=["x"], dynamo=dynamo, verbose=False)
    tensorcmp.capture_onnx("model.onnx", {"x": x}, "onnx.safetensors")
    assert names("onnx.safetensors") == names("torch.safetensors")
    tensorcmp.assert_close("onnx.safetensors", "torch.safetensors")

    proto = onnx.load("model.onnx")
    [node for node in proto.graph.node if node.op_type == "Relu"][1].op_type = "Softplus"
    before = proto.SerializeToString()
    tensorcmp.capture_onnx(proto, {"x": x}, "onnx.safetensors")
    report = tensorcmp.compare("onnx.safetensors", "torch.safetensors")
    assert report.first_divergence == "h.1.mlp.1"
    assert proto.SerializeToString() == before

    tensorcmp.capture_onnx(proto, {"x": x}, "onnx.safetensors", only="h.1.mlp.0", every_node=True)
    inputs, *inner, last = names("onnx.safetensors")
    assert (inputs, last) == ("(input)[x]", "h.1.mlp.0")
    assert len(inner) == 2 and all(name.startswith("h.1.mlp.0/") for name in inner)


def test_a_model_that_torch_did_not_export_keeps_its_own_names(tmp_path):
    nodes = [
        helper.make_node("Mul", ["x", "w"], ["scaled"]),
        helper.make_node("Neg", ["scaled"], ["y"]),
    ]
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [2]) for name in "xy")
    weight = numpy_helper.from_array(np.float32([2, 3]), "w")
    graph = helper.make_graph(nodes, "g", [x], [y], [weight])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    tensorcmp.capture_onnx(model, {"x": np.float32([1, 2])}, tmp_path / "run.safetensors")
    expected = {"scaled": [2, 6], "y": [-2, -6], "(model)": [-2, -6]}
    tensorcmp.assert_close(tmp_path / "run.safetensors", expected)


@pytest.mark.filterwarnings("ignore")
def test_weights_that_an_export_stores_once_keep_all_their_names(tmp_path):
    model = Model()
    torch.onnx.export(model, (torch.ones(3, 5, 8),), tmp_path / "model.onnx", dynamo=False)
    report = tensorcmp.compare(tmp_path / "model.onnx", model.state_dict(), pair="content")
    assert report and len(report.tensors) == len(model.state_dict()), report


@pytest.mark.parametrize("output", ["last_hidden_state", "pooler_output"])
def test_an_export_may_lack_only_a_pooler_that_no_output_needs(tmp_path, output):
    weights = {name: np.float32([2, 3]) for name in ("a", "b")}
    result = helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, [2])
    stored = [numpy_helper.from_array(x, name) for name, x in weights.items()]
    graph = helper.make_graph([helper.make_node("Mul", "ab", [output])], "g", [], [result], stored)
    onnx.save(helper.make_model(graph), path := tmp_path / "model.onnx")
    report = tensorcmp.compare(path, weights | {"pooler.dense.bias": np.ones(2)})
    is_listed = "pooler.dense.bias" in [own.name for own in report.not_compared]
    assert report.passed == is_listed == (output == "last_hidden_state")
    assert not tensorcmp.allclose(path, weights | {"encoder.dense.bias": np.ones(2)})


@pytest.mark.parametrize("prepare", [lambda function: function, jax.jit], ids=["eager", "jit"])
def test_a_jax_port_is_recorded_and_its_fault_located(tmp_path, prepare):
    model, x = torch.nn.Sequential(*(torch.nn.Linear(8, 8) for _ in range(3))), torch.randn(4, 8)
    with tensorcmp.capture(model, tmp_path / "torch.safetensors"):
        model(x)

    def port(x):
        record.inputs(input=x)
        for n, layer in enumerate(model):
            weight, bias = (own.detach().numpy() for own in layer.parameters())
            x = record(str(n), x @ (weight if n == forgotten else weight.T) + bias)
        record["(model)"] = x

    for forgotten, first in ((None, None), (1, "1")):  # noqa: B007
        with tensorcmp.record(tmp_path / "jax.safetensors") as record:
            prepare(lambda x: port(x))(jax.numpy.asarray(x))
        report = tensorcmp.compare(tmp_path / "jax.safetensors", tmp_path / "torch.safetensors")
        assert (report.first_divergence, report.passed) == (first, first is None)
        assert len(report.tensors) == 5


def test_record_needs_no_framework_and_keeps_values_as_they_were(tmp_path):
    program = """
import sys, numpy as np, tensorcmp
with tensorcmp.record("run.safetensors") as record:
    x = record("z", np.ones(2))
    x += 1
    record("z", (x, {"loss": 0.5}))
    record("a", object())
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-W", "ignore", "-c", program], cwd=tmp_path, check=True)
    expected = {"z": [1, 1], "z#2": [2, 2], "z#2[1][loss]": 0.5}
    report = tensorcmp.compare(tmp_path / "run.safetensors", expected)
    assert report and [own.name for own in report.not_compared] == ["a"]


def test_a_block_that_raises_or_records_nothing_leaves_no_file(tmp_path):
    with (
        pytest.raises(TypeError, match="a name comes first"),
        tensorcmp.record(tmp_path / "x") as record,
    ):
        record("x", 1.0)
        record(np.ones(2), "y")
    with pytest.raises(ValueError, match="nothing was captured"), tensorcmp.record(tmp_path / "x"):
        pass
    assert not list(tmp_path.iterdir())


def test_only_the_modules_that_are_asked_for_are_captured(original):
    model, x = original
    with tensorcmp.capture(model, "some.safetensors", only=["h.?", "h.1.mlp.2"], gradients=True):
        model(x).sum().backward()
    outputs = {"h.0", "h.1", "h.1.mlp.2"}
    gradients = {f"{name}.grad" for name in (*outputs, "h.1.mlp.2.weight", "h.1.mlp.2.bias")}
    assert set(names("some.safetensors")) == {"(input)[x]", *outputs, *gradients}
    assert tensorcmp.allclose("some.safetensors", "torch.safetensors", common=True)
    for only, cause in (("mlp", 'nothing matches "mlp"'), ([], "only is empty")):
        with pytest.raises(ValueError, match=cause), tensorcmp.capture(model, "x", only=only):
            model(x)
