"""Recording a torch model's run, and finding where a fault enters it."""

import copy
import dataclasses
import functools
import inspect
import json
import os
import pickle
import subprocess
import sys
from collections import deque
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import tensorcmp
from tensorcmp import capture, compare

FIXTURE = Path(__file__).parents[2] / "crates/tensorcmp-io/tests/fixtures/capture-1.safetensors"


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.qkv = nn.LayerNorm(64), nn.Linear(64, 192)
        self.mlp = nn.Sequential(nn.Linear(64, 128), nn.GELU(), nn.Linear(128, 64))
        self.fused = False

    def forward(self, x):
        q, k, v = self.qkv(self.norm(x)).chunk(3, -1)
        if self.fused:
            x = x + functional.scaled_dot_product_attention(q, k, v)
        else:
            x = x + (q @ k.mT / 8).softmax(-1) @ v
        return x + self.mlp(self.norm(x))


def run(model, path, *inputs, **keywords):
    with capture(model, path, **keywords):
        model(*inputs)
    return path


def recorded(path):
    return [tensor.name for tensor in compare(path, path).tensors]


def order(path):
    """That of the outputs."""
    return [name for name in recorded(path) if not name.startswith("(input)")]


def after(module, change):
    module.register_forward_hook(lambda module, arguments, output: change(output))


FAULTS = {
    None: lambda mlp: None,
    "2.mlp.0": lambda mlp: mlp[0].bias.data.zero_(),
    "2.mlp.1": lambda mlp: mlp.__setitem__(1, nn.Sigmoid()),
    "2.mlp.2": lambda mlp: after(mlp[2], lambda y: y * 1.05),
    "2.mlp": lambda mlp: after(mlp, lambda y: y.index_fill(1, torch.tensor([7]), 0)),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("place", FAULTS)
def test_a_fault_is_located_and_fused_attention_raises_no_alarm(tmp_path, dtype, place):
    torch.manual_seed(0)
    model, x = nn.Sequential(*(Block() for _ in range(11))).double(), torch.randn(1, 24, 64)
    expected = run(model, tmp_path / "e.safetensors", x.double())
    baseline = run(model.to(dtype), tmp_path / "b.safetensors", x.to(dtype))
    for block in model:
        block.fused = True
    FAULTS[place](model[2].mlp)
    actual = run(model, tmp_path / "a.safetensors", x.to(dtype))
    report = compare(actual, expected, baseline=baseline)
    assert (report.first_divergence, report.passed) == (place, place is None)
    marks = [t["divergence"] for t in report.to_dict()["tensors"] if t["verdict"] == "fail"]
    assert marks[:1] == ["enters"] * bool(place) and set(marks[1:]) <= {"inherited"}


def replay(path, outputs):
    """A capture in which the module of each name gives these outputs, one for each call."""
    model = nn.ModuleDict({name: nn.Identity() for name in outputs})
    with capture(model, path):
        for call in zip(*outputs.values(), strict=True):
            for name, output in zip(outputs, call, strict=True):
                model[name](output)
    return path


def test_noise_is_not_the_first_divergence_when_a_fault_follows(tmp_path):
    torch.manual_seed(0)
    exact, noise = torch.randn(2, 3, 1, 64, 256)
    sizes = {"clean": 0, "noisy": 0.012, "faulty": 0.012}
    outputs = {name: exact[k] + size * noise[k] for k, (name, size) in enumerate(sizes.items())}
    outputs["faulty"] *= 1.05
    actual = replay(tmp_path / "a.safetensors", {name: x.bfloat16() for name, x in outputs.items()})
    report = compare(
        actual, replay(tmp_path / "e.safetensors", dict(zip(sizes, exact, strict=True)))
    )
    assert report["noisy"].findings[0].code == "noise" and report.first_divergence == "faulty"


@pytest.mark.parametrize(("usual_error", "passes"), [(0.01, True), (0.0002, False)])
def test_the_calls_of_a_module_share_the_baselines_error(tmp_path, usual_error, passes):
    torch.manual_seed(0)
    exact, noise, trusted_noise = torch.randn(3, 5, 1, 256)
    errors = torch.tensor([usual_error] * 4 + [0.0002]).view(5, 1, 1)
    ours = exact + noise * errors.index_fill(0, torch.tensor(4), 0.01)
    runs = {"a": ours, "e": exact, "b": exact + errors * trusted_noise}
    a, e, b = (replay(tmp_path / f"{name}.safetensors", {"step": x}) for name, x in runs.items())
    assert compare(a, e, baseline=b).passed == tensorcmp.allclose(a, e, baseline=b) == passes


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.z, self.relu, self.rnn = nn.Linear(2, 2), nn.ReLU(inplace=True), nn.LSTM(2, 2)

    def forward(self, x):
        y, _ = self.rnn(self.relu(self.z(self.relu(x.clone()))))
        return {"y": y, "rest": [None, "text", y.T.argmax(0)]}


def test_outputs_are_named_and_kept_as_they_were(tmp_path):
    model, x = Mixed(), torch.tensor([[1.0, -2.0]])
    nn.init.constant_(model.z.bias, -9)
    path = run(model, tmp_path / "run.safetensors", x)
    names = "relu z relu#2 rnn rnn[1][0] rnn[1][1] (model)[y] (model)[rest][2]"
    assert order(path) == names.split()
    with safe_open(path, "pt") as file:
        assert json.loads(file.metadata()["tensorcmp.order"]) == ["(input)[x]", *names.split()]
        assert torch.equal(file.get_tensor("z"), model.z(x.relu()))
    assert not any(module._forward_hooks for module in model.modules())
    assert os.listdir(tmp_path) == ["run.safetensors"]


def test_gradients_follow_in_the_order_of_the_backward_pass(tmp_path):
    model = nn.Sequential(nn.Linear(2, 3, bias=False), nn.ReLU(inplace=True))
    for gradients in (False, True):
        model.zero_grad()
        with capture(model, tmp_path / "run", gradients=gradients):
            (3 * model(torch.ones(1, 2))).sum().backward()
        assert any("grad" in name for name in order(tmp_path / "run")) == gradients
    assert order(tmp_path / "run")[3:] == ["1.grad", "(model).grad", "0.grad", "0.weight.grad"]
    saved = load_file(tmp_path / "run")
    assert torch.equal(saved["0.grad"], 3.0 * (saved["0"] > 0))
    assert torch.equal(saved["0.weight.grad"], model[0].weight.grad)
    model(torch.ones(1, 2)).sum().backward()


def test_a_compiled_model_pairs_with_the_plain_one(tmp_path):
    model, x = nn.Sequential(nn.Linear(2, 2), nn.Tanh()), torch.ones(2)
    compiled = torch.compile(copy.deepcopy(model), backend="eager")
    tensorcmp.assert_close(run(compiled, tmp_path / "a", x), run(model, tmp_path / "e", x))


def test_a_capture_that_fails_leaves_what_was_there(tmp_path):
    model, path = nn.Linear(2, 2), tmp_path / "run"
    path.write_text("old")
    with pytest.raises(ZeroDivisionError), capture(model, path):
        model(torch.ones(2))
        raise ZeroDivisionError
    with pytest.raises(ValueError, match="nothing was captured"), capture(model, path):
        pass
    with pytest.raises(OSError, match="cannot be written"), capture(model, tmp_path / "no/run"):
        pytest.fail("the block ran")
    with pytest.raises(TypeError, match="not a dict"), capture({}, path):
        pass
    assert (os.listdir(tmp_path), path.read_text(), model._forward_hooks) == (["run"], "old", {})


def test_the_stored_format_is_read_and_a_later_one_refused(tmp_path):
    assert order(FIXTURE) == ["z", "a", "z#2", "(model)"]
    assert compare(load_file(FIXTURE), FIXTURE, criterion="exact:bits=true").passed
    changed = {name: tensor + 1 for name, tensor in load_file(FIXTURE).items()}
    assert compare(changed, FIXTURE).first_divergence == "z"
    assert compare(changed, load_file(FIXTURE)).first_divergence is None
    for metadata, cause in [({}, "bad capture metadata"), ({"tensorcmp.capture": "2"}, "later")]:
        save_file(changed, tmp_path / "run", {"tensorcmp.capture": "1", **metadata})
        with pytest.raises(ValueError, match=cause):
            compare(tmp_path / "run", FIXTURE)


def test_a_model_may_be_copied_in_the_block_and_the_copy_is_not_recorded(tmp_path):
    model, x = nn.Sequential(nn.Tanh()), torch.ones(2)
    with capture(model, tmp_path / "run"):
        copies = [copy.deepcopy(model), pickle.loads(pickle.dumps(model))]
        for each in [model, *copies]:
            each(x)
    assert order(tmp_path / "run") == ["0", "(model)"]
    assert all(torch.equal(each(x), x.tanh()) for each in copies)


def test_two_captures_in_a_folder_have_no_common_order(tmp_path):
    for side, value in {"a": 0.0, "e": 1.0}.items():
        (tmp_path / side).mkdir()
        for name in ("first", "second"):
            run(
                nn.Sequential(nn.Tanh()),
                tmp_path / side / f"{name}.safetensors",
                torch.tensor(value),
            )
    report = compare(tmp_path / "a", tmp_path / "e")
    assert not report.passed and report.first_divergence is None


def test_an_output_that_cannot_be_captured_gives_a_warning(tmp_path):
    class Policy(nn.Sequential):
        def forward(self, x):
            return torch.distributions.Normal(super().forward(x), 1)

    with pytest.warns(UserWarning, match="a Normal cannot be compared"):
        run(Policy(nn.Identity()), tmp_path / "run", torch.ones(2))


def test_outputs_beside_a_tensor_are_recorded_or_warned_of(tmp_path):
    class Model(nn.Module):
        def forward(self, x):
            noise = torch.distributions.Normal(x, 1)
            return torch.ones(1), x.numpy(), x.sum().item(), deque([x]), "text", noise, noise

    for name, value in [("actual", 1.0), ("expected", 2.0)]:
        with pytest.warns(UserWarning, match=r"\(model\)\[5\] is not captured") as warnings:
            run(Model(), tmp_path / name, torch.full((2,), value))
        assert len(warnings) == 1
    tensors = compare(tmp_path / "actual", tmp_path / "expected").to_dict()["tensors"]
    failed = [tensor["name"] for tensor in tensors if tensor["verdict"] == "fail"]
    assert failed == ["(input)[x]", "(model)[1]", "(model)[2]", "(model)[3][0]"]


def test_a_gap_is_kept_in_the_file(tmp_path):
    class Model(nn.Module):
        def __call__(self, x):
            return super().__call__(x)

        def forward(self, x):
            return x, "text", x.to_sparse()

    with pytest.warns(UserWarning, match="to_dense"):
        path = run(Model(), tmp_path / "run", torch.ones(2))
    gaps = {gap.name: gap.reason for gap in compare(path, path).not_compared}
    assert set(gaps) == {"(model).__call__", "(model)[1]", "(model)[2]"}
    assert gaps["(model)[1]"] == "it was not captured: a str cannot be compared"
    with safe_open(path, "pt") as file:
        assert set(json.loads(file.metadata()["tensorcmp.gaps"])) == set(gaps)
    assert compare(FIXTURE, FIXTURE).not_compared == []


class Coder(nn.Module):
    """Its scale shows in no module's output but its own."""

    def __init__(self, scale, inner=None):
        super().__init__()
        self.scale, self.act, self.inner = scale, nn.Tanh(), inner

    def forward(self, x, shift=0):
        return self.encode(x) + shift

    def encode(self, x):
        return self.act(x) * self.scale

    @torch.no_grad()
    def generate(self, x):
        return {"best": self._score(self.act.forward(x))}

    def _score(self, x):
        return x.sum().item() * self.scale


@pytest.mark.parametrize(
    ("call", "names"),
    [
        (lambda model, x: model(x), "act (model)"),
        (lambda model, x: model.forward(x, shift=1), "act (model)"),
        (lambda model, x: model.encode(x), "act (model).encode"),
        (lambda model, x: model.generate(x), "(model).generate[best]"),
        (lambda model, x: model._score(x), "(model)._score"),
        (lambda model, x: model.inner.forward(x), "inner.act inner"),
        (lambda model, x: model.inner.encode(x), "inner.act inner.encode"),
    ],
)
def test_the_result_of_a_method_is_recorded(tmp_path, call, names):
    for scale in (1, 2):
        model = Coder(scale, Coder(scale))
        attributes = [dict(vars(module)) for module in model.modules()]
        with capture(model, tmp_path / str(scale)):
            with pytest.raises(TypeError):
                model.encode(None)
            call(model, torch.ones(2))
        assert [vars(module) for module in model.modules()] == attributes
    assert order(tmp_path / "1") == names.split()
    assert compare(tmp_path / "1", tmp_path / "2").first_divergence == names.split()[-1]


def test_a_method_is_much_as_it_was_in_the_block_and_after_it(tmp_path):
    model, x = Coder(1), torch.ones(2)
    model.act.forward = own = functools.partial(torch.mul, other=3)
    with capture(model, tmp_path / "run"):
        assert str(inspect.signature(model.forward)) == "(x, shift=0)"
        kept, copies = model.encode, [copy.deepcopy(model), pickle.loads(pickle.dumps(model))]
        for each in copies:
            each.scale = 2
            assert each.encode(x).tolist() == [6, 6]
        model.act.forward(x)
    assert order(tmp_path / "run") == ["act"] and model.act.forward is own
    assert kept(x).tolist() == [3, 3]


def test_a_method_that_was_looked_up_too_early_is_refused(tmp_path):
    class Outer(Coder):
        def trace(self, x):
            with capture(self, tmp_path / "run", gradients=True):
                self(x).sum().backward()

        def forward(self, x):
            return checkpoint(super().forward, x, use_reentrant=True)

    model, x = Outer(1), torch.ones(2, requires_grad=True)
    for method in (model.forward, model.encode):
        with pytest.raises(ValueError, match="in the block"), capture(model, tmp_path / "run"):
            method(x)
    model.trace(x)
    assert order(tmp_path / "run") == ["act", "(model)", "(model).grad", "act#2", "act#2.grad"]


def test_gradients_need_a_backward_pass(tmp_path):
    with pytest.raises(ValueError, match="no gradient was computed"):
        run(nn.Linear(2, 2), tmp_path / "run", torch.ones(2), gradients=True)
    assert os.listdir(tmp_path) == []


def test_a_capture_spares_other_tensors_and_keeps_modes_and_links(tmp_path):
    model, x, path = nn.Tanh(), torch.ones(2), tmp_path / "run"
    save_file({"w": x}, path)
    with pytest.raises(OSError, match=r"run: .*is not a capture"), capture(model, path):
        pytest.fail("the block ran")
    assert list(load_file(path)) == ["w"]
    (tmp_path / "link").symlink_to(path)
    path.chmod(0o640)
    for data in [b"", FIXTURE.read_bytes()]:
        path.write_bytes(data)
        run(model, tmp_path / "link", x)
        assert (order(path), path.stat().st_mode & 0o777) == (["(model)"], 0o640)
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="is not a capture"):
        run(model, tmp_path / "pipe", x)


@dataclasses.dataclass
class Batch:
    ids: torch.Tensor
    parent: object = None


class Taker(nn.Module):
    def forward(self, x, /, scale=None, *rest, **keywords):
        return x.add_(1)


@pytest.mark.filterwarnings("error")
def test_tensor_arguments_are_recorded_by_name_as_they_were_before_the_call(tmp_path):
    model, x, path = Taker(), torch.zeros(2), tmp_path / "run"
    batch = Batch(torch.arange(2))
    batch.parent = batch
    others = {"cache": object(), "flag": True, "text": "text", "sizes": [1, 2], "absent": None}
    with capture(model, path):
        model(x, 2.0, [x, {"k": x}], batch=batch, array=x.numpy(), **others)
        model.forward(x, scale=x)
    first = ["[x]", "[2][0]", "[2][1][k]", "[batch][ids]", "[array]"]
    later = ["(model)", "(input)#2[x]", "(input)#2[scale]", "(model)#2"]
    assert recorded(path) == [f"(input){name}" for name in first] + later
    assert [load_file(path)[f"(input){call}[x]"][0] for call in ("", "#2")] == [0, 1]
    assert compare(path, path).not_compared == []


def test_each_forward_pass_of_a_method_has_its_inputs(tmp_path):
    class Generator(Coder):
        def generate(self, prompt):
            return self.forward(self(prompt + 1))

        def size(self, unit):
            pass

    model = Generator(1)
    with capture(model, tmp_path / "run"):
        model.size("bytes")
        model.act(model.generate(torch.ones(2)))
    names = "(input)[prompt] (input)#2[x] act (model) (input)#3[x] act#2 (model).generate act#3"
    assert recorded(tmp_path / "run") == names.split()


def test_inputs_have_no_gradients_and_are_no_capture_on_their_own(tmp_path):
    model, x = nn.Tanh(), torch.ones(2, requires_grad=True)
    with capture(model, tmp_path / "run", gradients=True):
        model(x).sum().backward()
        assert not x._backward_hooks
    assert recorded(tmp_path / "run") == ["(input)[input]", "(model)", "(model).grad"]

    model.forward = lambda x: None
    with pytest.raises(ValueError, match="nothing was captured"):
        run(model, tmp_path / "nothing", x)


def test_a_capture_of_the_release_has_no_inputs_and_still_compares(tmp_path):
    new, old = run(nn.Sequential(nn.Tanh()), tmp_path / "new", torch.ones(2)), tmp_path / "old"
    tensors = load_file(new)
    del tensors["(input)[input]"]
    with safe_open(FIXTURE, "pt") as file:
        save_file(tensors, old, {**file.metadata(), "tensorcmp.order": json.dumps(order(new))})
    for sides in [(new, old), (old, new)]:
        report = compare(*sides)
        assert report.passed and not report.differing_inputs
        assert [entry.name for entry in report.not_compared] == ["(input)[input]"]


class Padded(nn.Module):
    """A padded token attends to nothing, and each way to compute attention fills it differently."""

    def __init__(self):
        super().__init__()
        self.embed, self.qkv = nn.Embedding(50, 16), nn.Linear(16, 48)
        self.out, self.act, self.fused = nn.Linear(16, 16), nn.Tanh(), False

    def forward(self, input_ids, attention_mask, use_cache=False):
        q, k, v = self.qkv(self.embed(input_ids)).chunk(3, -1)
        length = input_ids.shape[1]
        seen = attention_mask.bool()[:, None] & torch.ones(length, length, dtype=torch.bool).tril()
        if self.fused:
            return self.act(self.out(functional.scaled_dot_product_attention(q, k, v, seen)))
        return self.act(self.out((q @ k.mT / 4).masked_fill(~seen, -1e30).softmax(-1) @ v))

    def generate(self, input_ids, attention_mask):
        for length in (5, 7):
            last = self(input_ids[:, :length], attention_mask[:, :length])[:, -1]
        return last


@pytest.fixture
def padded():
    torch.manual_seed(0)
    mask = (torch.arange(7) >= torch.tensor([[0], [2], [4]])).long()
    return Padded(), torch.randint(50, mask.shape), mask


def command(*arguments):
    program = [sys.executable, "-m", "tensorcmp", *arguments]
    return subprocess.run(program, capture_output=True, text=True, check=False)


def test_a_left_padded_batch_passes_with_its_mask(tmp_path, padded):
    model, ids, mask = padded
    eager = run(model, tmp_path / "eager", ids, mask)
    model.fused = True
    with capture(model, fused := tmp_path / "fused"):
        model(attention_mask=mask, input_ids=ids, use_cache=True)
    after(model.out, lambda y: y * 1.15)
    faulty = run(model, tmp_path / "faulty", ids, mask)

    unmasked = compare(fused, eager)
    assert (unmasked.first_divergence, unmasked.not_compared) == ("out", [])
    assert [suggestion.code for suggestion in unmasked.suggestions] == ["padding"]
    for where in (mask, "attention_mask"):
        report = compare(fused, eager, where=where)
        assert report.passed and report["out"].compared == 15 * 16
        assert compare(faulty, eager, where=where).first_divergence == "out"

    (tmp_path / "mask.txt").write_text(str(mask.tolist()))
    assert command(fused, eager).returncode == 1
    for where in (tmp_path / "mask.txt", "attention_mask"):
        codes = [command(x, eager, "--where", where).returncode for x in (fused, faulty)]
        assert codes == [0, 1]


def test_each_forward_pass_is_masked_by_its_own_input(tmp_path, padded):
    model, ids, mask = padded
    for model.fused in (True, False):
        with capture(model, tmp_path / str(model.fused)):
            model.generate(ids, mask)
    report = compare(tmp_path / "True", tmp_path / "False", where="attention_mask")
    assert report.passed and not compare(tmp_path / "True", tmp_path / "False")
    assert [report[name].compared for name in ("out", "out#2")] == [9 * 16, 15 * 16]


def test_inputs_that_differ_are_said_first(tmp_path, padded):
    model, ids, mask = padded
    sides = [run(model, tmp_path / f"{k}", (ids + k) % 50, mask) for k in (1, 0)]
    report = compare(*sides)
    assert not report and report.differing_inputs == ("(input)[input_ids]",)
    for text in (str(report), command(*sides).stdout):
        assert "input_ids" in text.splitlines()[1]
