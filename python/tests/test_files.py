"""Paths as inputs: files from the real writers, against what was written."""

import argparse
import collections
import functools
import itertools
import os
import subprocess
import sys
import textwrap
import zipfile

import h5py
import ml_dtypes
import numpy as np
import pytest
import safetensors.torch
import torch

import tensorcmp

BITS = "exact:bits=true"
TYPES = """float64 float32 float16 bfloat16 complex64 complex128 bool int8 int16 int32 int64 uint8
    uint16 uint32 uint64 float8_e5m2 float8_e4m3fn float8_e5m2fnuz float8_e4m3fnuz float8_e8m0fnu
    float4_e2m1fn_x2""".split()  # noqa: SIM905


@pytest.fixture(params=["zip", "protocol 1", "protocol 5", "deflated", "legacy", "legacy 1"])
def saved(request, tmp_path):
    def save(value, stem="saved"):
        path = tmp_path / f"{stem}.bin"
        torch.save(
            value,
            path,
            pickle_protocol=int(request.param[-1]) if request.param[-1].isdigit() else 2,
            _use_new_zipfile_serialization="legacy" not in request.param,
        )
        if request.param == "deflated":
            with zipfile.ZipFile(path) as archive:
                members = {name: archive.read(name) for name in archive.namelist()}
            with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
                for name, data in members.items():
                    archive.writestr(name, data)
        return path

    return save


def verdicts(actual, expected):
    report = tensorcmp.compare(actual, expected, criterion=BITS).to_dict()
    return {tensor["name"]: tensor["verdict"] for tensor in report["tensors"]}


def test_views_of_every_torch_type(saved):
    state = {}
    for name in TYPES:
        dtype = getattr(torch, name)
        codes = torch.randint(2 if name == "bool" else 256, (4, 5, 6 * dtype.itemsize))
        whole = codes.to(torch.uint8).view(dtype)
        views = [whole, whole[1:, ::2, 3:], whole.permute(2, 0, 1), whole[0, 0].expand(3, 6)]
        state[name] = [*views, whole[:0], whole[1, 2, 3:4]]
    assert list(verdicts(saved(state), state).values()) == ["pass"] * 6 * len(TYPES)


def not_compared(actual, expected):
    report = tensorcmp.compare(actual, expected, criterion=BITS)
    assert report.passed, str(report)
    return [left_out["name"] for left_out in report.to_dict().get("not_compared", [])]


def with_attribute(owner, **attributes):
    vars(owner).update(attributes)
    return owner


#: Each makes a value of a small number.
PLAIN_VALUES = {
    "int": int,
    "list": lambda n: [0.5, n / 4],
    "ragged": lambda n: [[1], ["a", n]],
    "complex": lambda n: complex(1, n),
    "numpy": np.float16,
    "ml_dtypes": lambda n: [ml_dtypes.int4(n), ml_dtypes.int4(-1)],
    "bytes": lambda n: bytes([200, n]),
    "bytearray": lambda n: bytearray([n]),
    "range": range,
    "empty range": lambda n: range(n, 0),
    "range's stop": lambda n: range(0, n, 8),
    "endless range": lambda n: range(n << 60),
    "set": lambda n: {n, 7, "a"},
    "frozenset": lambda n: frozenset([(0, n), (7, 7)]),
    "size": lambda n: torch.Size([n]),
    "counter": lambda n: collections.Counter(a=n),
    "maxlen": lambda n: collections.deque([1], n),
    "key": lambda n: {n: 0.5},
    "key of a string": lambda n: {n: "cat"},
    "key of none": lambda n: {(0, n): None},
    "attribute": lambda n: with_attribute(collections.OrderedDict(), step=n),
    "metadata": lambda n: with_attribute(collections.OrderedDict(), _metadata={"": {"loss": n}}),
}


def test_plain_values_count_between_checkpoints_and_are_listed_against_others(saved):
    weights = {"w": torch.arange(3.0), "b": torch.ones(2)}
    without = saved(weights | {"x": None}, "without")
    for kind, make in PLAIN_VALUES.items():
        first, again, second = (saved(weights | {"x": make(int(n))}, n) for n in ("2", "02", "3"))
        assert tensorcmp.allclose(first, again), kind
        for pair in (first, second), (first, without), (without, first):
            assert not tensorcmp.compare(*pair).passed, kind
        listed = not_compared(first, weights)
        assert listed and all(name.startswith("x") for name in listed), kind


@pytest.mark.parametrize("kind", [torch.nn.Parameter, torch.clone])
def test_a_number_that_is_an_attribute_of_a_tensor(kind, saved, tmp_path):
    first, second = (saved({"w": with_attribute(kind(torch.ones(2)), k=k)}, k) for k in (1, 2))
    assert verdicts(first, second) == {"w": "pass", "w.k": "fail"}
    assert not_compared(first, {"w": torch.ones(2)}) == ["w.k"]
    (tmp_path / "folder").mkdir()
    saved(with_attribute(kind(torch.ones(2)), k=1), "folder/x")
    assert not_compared(tmp_path / "folder", {"x": torch.ones(2)}) == ["x/k"]


def test_sets_have_no_order_and_ranges_are_their_numbers(saved):
    assert list({0, 8}) != list({8, 0})
    first = saved({"set": {0, 8}, "pairs": {(0, "a"), (8, "b")}}, "first")
    assert tensorcmp.allclose(first, saved({"set": {8, 0}, "pairs": {(8, "b"), (0, "a")}}))
    ranges = {"up": range(2, 9, 3), "down": range(3, -4, -2), "none": range(0)}
    assert verdicts(saved(ranges), ranges) == dict.fromkeys(ranges, "pass")


def test_what_holds_no_results_is_listed(saved):
    def checkpoint(text, device, dtype):
        counts = collections.defaultdict(functools.partial(int, 1), a=1)
        labels = {"note": text, "classes": [text, "b"], "device": torch.device(device)}
        return saved(labels | {"counts": counts, "dtype": dtype, "slice": torch.ones(3)[1:]}, text)

    listed = not_compared(checkpoint("a", "cpu", torch.half), checkpoint("b", "cuda:1", float))
    assert listed == [
        "classes",
        "counts.default_factory",
        "device",
        "dtype",
        "note",
        "slice (storage)",
    ]
    records = saved([{"w": torch.ones(1)}, *({"name": "a"} for _ in range(1500))])
    assert len(not_compared(records, records)) == 1001


def test_a_state_dict_passes_with_nothing_to_list(saved, tmp_path):
    normed = torch.nn.utils.spectral_norm(torch.nn.Linear(2, 3))
    model = torch.nn.Sequential(normed, torch.nn.BatchNorm1d(3), torch.nn.ReLU())
    state, path = model.state_dict(), tmp_path / "model.safetensors"
    safetensors.torch.save_file(state, path)
    loaded = model.state_dict()
    model.load_state_dict(loaded, assign=True)
    for other in saved(loaded, "loaded"), saved(dict(state), "plain"), path, state:
        assert not_compared(saved(state), other) == []
    parts = saved([*torch.ones(4, 3).chunk(2), torch.ones(2, 3).T, torch.ones(1).expand(5)])
    assert not_compared(parts, parts) == []


def test_numpy_arrays_of_any_order_and_of_ml_dtypes(saved):
    whole = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    arrays = {f"{axes}": whole.transpose(axes) for axes in itertools.permutations(range(3))}
    for name in ("bfloat16", "float8_e4m3fn", "float8_e5m2", "float4_e2m1fn", "int4", "uint2"):
        arrays[name] = (whole % 4).astype(getattr(ml_dtypes, name)).transpose(1, 2, 0)
    assert verdicts(saved(arrays), arrays) == dict.fromkeys(arrays, "pass")


@pytest.mark.filterwarnings("ignore")
def test_complex32_is_read_as_complex64(saved):
    z = torch.randn(4, 5, dtype=torch.complex64).to(torch.complex32)
    views = [z, z[1:, ::2].T, z.conj(), z[3, 4], z[:0]]
    wide = [view.to(torch.complex64) for view in views]
    assert list(verdicts(saved(views), wide).values()) == ["pass"] * 5


@pytest.mark.filterwarnings("ignore:ComplexHalf")
def test_complex32_has_the_tolerance_of_its_parts(saved):
    z = torch.randn(64, 64, dtype=torch.complex64, generator=torch.manual_seed(0))
    narrow = z.to(torch.complex32)
    for own in narrow, saved(narrow):
        tensorcmp.assert_close(own, z)
        tensorcmp.assert_close(z, own)
        assert not tensorcmp.allclose(own, 1.005 * z)
        assert not tensorcmp.allclose(own, z, precision="f32")
    assert not tensorcmp.allclose(narrow.to(torch.complex64), z)


class Scaled(torch.nn.Module):
    def __init__(self, scale=0.5, shift=1.0, eps=1e-5):
        super().__init__()
        torch.manual_seed(0)
        self.layers = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.LayerNorm(3, eps))
        self.register_buffer("mean", torch.ones(3))
        self.scale, self.shift, self.sizes = scale, torch.full([3], shift), {"a": [1, 2]}

    def forward(self, x):
        return self.layers(x) * self.scale + self.shift - self.mean


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("how", ["script", "trace"])
def test_torchscript(how, tmp_path):
    # Recent versions of torch have these only under their private names.
    from torch.jit._script import script
    from torch.jit._trace import trace

    def archive(name, model, **extra):
        made = script(model) if how == "script" else trace(model, torch.ones(2))
        made.save(str(tmp_path / f"{name}.pt"), _extra_files=extra)
        return tmp_path / f"{name}.pt"

    first, state, changed = archive("first", Scaled()), Scaled().state_dict(), Scaled()
    torch.save(state, tmp_path / "state.pt")
    for other in state, tmp_path / "state.pt":
        assert verdicts(first, other) == dict.fromkeys(state, "pass")
        assert ("shift" if how == "script" else "CONSTANTS.c1") in not_compared(first, other)
    listed = not_compared(first, archive("again", Scaled().eval()))
    assert set(listed) - {"traced_inputs"} == {"code", "training"}
    changed.mean[1] = 2
    for other in changed, Scaled(scale=0.25), Scaled(shift=2.0), Scaled(eps=1e-6):
        assert not tensorcmp.compare(first, archive("other", other)).passed
    linear = torch.nn.Linear(2, 2)
    script(linear).save(str(tmp_path / "scripted.pt"))
    assert "code" in not_compared(archive("linear", linear), tmp_path / "scripted.pt")
    del state["mean"]
    assert not tensorcmp.allclose(first, state)
    with pytest.raises(ValueError, match="extra/losses"):
        tensorcmp.allclose(first, archive("extra", Scaled(), losses="0.5"))


def test_a_member_of_an_npz_that_is_no_array(tmp_path):
    def archive(name, notes):
        np.savez(tmp_path / name, a=np.ones(2))
        with zipfile.ZipFile(tmp_path / name, "a", zipfile.ZIP_DEFLATED) as opened:
            opened.writestr("notes", notes)
            opened.writestr("__MACOSX/._a.npy", name)
        return tmp_path / name

    first = archive("first.npz", "loss 0.5")
    assert not_compared(first, archive("same.npz", "loss 0.5")) == ["__MACOSX/._a.npy", "notes"]
    with pytest.raises(ValueError, match="also holds"):
        tensorcmp.allclose(first, archive("other.npz", "loss 0.9"))


def test_nested_tensors_are_named_as_in_python(saved):
    model = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.BatchNorm1d(3))
    z = torch.randn(3, dtype=torch.complex64)
    tagged = torch.ones(2)
    tagged.note, tagged.is_initialised = "has attributes", True
    tensors = {
        "model": model.state_dict(),
        "state": collections.defaultdict(list, {0: (model[0].weight,), (1, "a"): [tagged]}),
        "signs": [z.conj(), z.clone().conj().imag, torch.tensor(7)],
        "numpy": [np.arange(300).astype(">i2"), np.asfortranarray(np.eye(2, 3)), np.empty(0)],
    }
    rest = {"tags": {"a"}, "id": b"\xff", "device": torch.device("cpu"), "type": torch.half}
    found = verdicts(saved(tensors | rest | {"version": torch.__version__}), tensors)
    assert set(found.values()) == {"pass"}
    assert {"model.0.weight", "state[0][0]", "state[(1, 'a')][0]", "numpy[2]"} <= found.keys()


def test_numbers_are_read_as_in_python(saved):
    numbers = {
        "plain": {"int": -3, "float": 0.1, "bool": True, "complex": 1 - 2j, "wide": 2**64 - 1},
        "numpy": {"f16": np.float16(0.1), "c64": np.complex64(-1j), "bool": np.True_},
        "lists": [(0.9, 1), [[1, 2], (3, 4)], [True, 2], [1, 2j], [np.float32(0.1)] * 2],
        "mixed": [[np.float32(0.1), 0.1], [[1], [2, 3]], [1, None, torch.ones(2)]],
        "others": {"size": torch.Size([1, 2]), "queue": collections.deque([0.5])},
        "empty": {"list": [], "rows": [[], []], "dict": {}, "ordered": collections.OrderedDict()},
    }
    tensors = tensorcmp.compare(saved(numbers), numbers, criterion=BITS).to_dict()["tensors"]
    assert [tensor["verdict"] for tensor in tensors] == ["pass"] * 24
    assert all(tensor["actual_dtype"] == tensor["expected_dtype"] for tensor in tensors)
    assert verdicts(saved({"a": 1, "b": 2}), {"a": 1, "b": 3}) == {"a": "pass", "b": "fail"}
    by_class = saved({np.int64(7): 0.5, np.int64(8): 0.25})
    assert verdicts(by_class, {8: 0.25, np.int64(7): 0.75}) == {"[7]": "fail", "[8]": "pass"}
    for inexact in (2**80, [2**53 + 1, 0.5]):
        with pytest.raises(ValueError, match="no element type holds"):
            tensorcmp.compare(saved(inexact), 0)


def test_keys_are_never_paired_by_their_place(saved):
    keyed = {torch.float16: torch.ones(1), ("conv", (3, np.int8(3))): torch.ones(1)}
    assert verdicts(saved(keyed), keyed) == {
        "[torch.float16]": "pass",
        "[('conv', (3, 3))]": "pass",
    }
    odd = saved({torch.device("cpu"): torch.ones(1), "x": torch.ones(1)})
    with pytest.raises(ValueError, match="its key cannot be named"):
        tensorcmp.allclose(odd, odd)


def test_no_value_in_a_pickle_is_dropped_in_silence(saved):
    state = collections.OrderedDict(w=torch.ones(1), note=np.str_("text"))
    state.ema = torch.zeros(1)
    assert verdicts(saved(state), dict.fromkeys(["w", "ema"], torch.ones(1))) == {
        "ema": "fail",
        "w": "pass",
    }
    wide = saved({"w": torch.ones(1), "age": np.timedelta64(3, "s")})
    with pytest.raises(ValueError, match="NumPy scalar of a type"):
        tensorcmp.allclose(wide, wide)


def test_what_only_asks_for_is_not_excused(saved):
    actual, expected = {"w": torch.ones(1)}, saved({"w": torch.ones(1), "loss": 0.5})
    assert tensorcmp.allclose(actual, expected)
    assert not tensorcmp.allclose(actual, expected, only=(name for name in ["w", "loss"]))


def test_two_archives_in_one_file_are_refused(tmp_path):
    with open(tmp_path / "twice.npz", "wb") as file:
        np.savez(file, a=np.ones(2))
        np.savez(file, b=np.ones(2))
    with pytest.raises(ValueError, match="second save"):
        tensorcmp.compare(tmp_path / "twice.npz", {"b": np.ones(2)})


def test_a_bare_tensor(saved):
    assert tensorcmp.allclose(saved(torch.eye(3)), np.eye(3), criterion="exact")
    assert not tensorcmp.allclose(saved(torch.eye(3)), np.ones((3, 3)))


@pytest.mark.filterwarnings("ignore")
def test_quantised_tensors(tmp_path):
    x, scales = torch.randn(3, 4, 2), torch.tensor([0.1, 0.02, 0.3, 0.04], dtype=torch.float64)
    state = [
        torch.quantize_per_tensor(x, 0.03, 9, dtype)
        for dtype in (torch.qint8, torch.quint8, torch.qint32)
    ]
    state.append(torch.quantize_per_channel(x, scales, torch.tensor([0, 1, 2, 3]), 1, torch.qint8))
    torch.save(state, tmp_path / "quantised.pt")
    assert tensorcmp.allclose(tmp_path / "quantised.pt", state, criterion="exact")


def test_no_code_is_run_and_the_rest_is_compared(saved, tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    w = torch.ones(2)
    odd = {"code": Payload(), "args": argparse.Namespace(w=w), "sparse": w.to_sparse()}
    odd["meta"] = torch.ones(2, device="meta")
    report = run_command(saved({"w": w, **odd}))
    assert [report.count(part) for part in ('"verdict":"pass"', '"verdict":"error"')] == [1, 5]
    assert all(cause in report for cause in ("mkdir", "argparse.Namespace", "sparse", "meta"))
    assert not (tmp_path / "ran").exists()
    with pytest.raises(ValueError, match="state_dict"):
        tensorcmp.compare(saved(torch.nn.Linear(1, 1)), w)


def run_command(path):
    command = [sys.executable, "-m", "tensorcmp", path, path, "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 2
    return done.stdout.replace('": "', '":"')


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_of_every_numpy_type(save, tmp_path):
    arrays = {
        f"{order}{code}/{layout}": np.arange(6).reshape(2, 3).astype(order + code, order=layout)
        for code in "?bBhHiIqQefdFD"
        for order in "<>"
        for layout in "CF"
    }
    arrays |= {"scalar": np.array(3.0), "empty": np.ones((0, 2)), "spills": np.zeros(3 << 20)}
    save(tmp_path / "all.npz", **arrays)
    assert verdicts(tmp_path / "all.npz", arrays) == dict.fromkeys(arrays, "pass")


@pytest.mark.parametrize("name", ["x.txt", "x.csv.gz"])
@pytest.mark.parametrize("delimiter", " ,;\t")
def test_savetxt(name, delimiter, tmp_path):
    codes = np.random.default_rng(0).integers(0, 2**63, (40, 6))
    reals = np.vstack([codes.view(float), [np.nan, np.inf, -np.inf, -0.0, 5e-324, 1]])
    cases = [(reals, "%.18e"), (reals[:, 0], "%s"), (codes, "%d"), (reals.view(complex), "%.18e")]
    for array, form in cases:
        np.savetxt(tmp_path / name, array, form, delimiter, header="a b", footer="end")
        assert tensorcmp.allclose(tmp_path / name, array, criterion="exact", equal_nan=True)


def test_a_file_cut_short_raises_and_other_bus_errors_still_kill(tmp_path):
    script = """
        import mmap, os, sys
        import numpy as np, tensorcmp

        path, values = sys.argv[1], np.ones(1 << 20)
        np.save(path, values)

        class Cutter(dict):
            # The file is open by the time that the other side is walked.
            def items(self):
                os.truncate(path, 4096)
                if self.get("foreign"):
                    self["foreign"][-1]
                return [("cut", values)]

        try:
            tensorcmp.assert_close(path, Cutter(cut=None))
        except OSError as error:
            print(error, flush=True)
        np.save(path, values)
        with open(path) as file:
            foreign = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        tensorcmp.compare(path, Cutter(foreign=foreign))
    """
    command = [sys.executable, "-X", "faulthandler", "-c", textwrap.dedent(script)]
    done = subprocess.run(
        [*command, tmp_path / "cut.npy"], capture_output=True, text=True, check=False, cwd=tmp_path
    )
    assert "cut.npy: the file was cut short" in done.stdout
    assert done.returncode < 0
    assert "Fatal Python error: Bus error" in done.stderr


def test_a_tensor_that_is_an_attribute_of_another(saved):
    weight = torch.nn.Parameter(torch.ones(2))
    weight.scale = torch.tensor([2.0])
    reference = {"w": torch.ones(2), "w.scale": torch.tensor([3.0])}
    assert verdicts(saved({"w": weight}), reference) == {"w": "pass", "w.scale": "fail"}


def test_hdf5_chunks_that_are_numbered_for_a_larger_shape_are_not_misplaced(tmp_path):
    values = np.arange(48.0).reshape(6, 8)
    with h5py.File(path := tmp_path / "x.h5", "w", libver="latest") as file:
        for name, largest in {"taller": (12, 8), "wider": (6, 16), "free": (None, None)}.items():
            file.create_dataset(name, data=values, chunks=(2, 4), maxshape=largest)
    expected = dict.fromkeys(["taller", "wider", "free"], values)
    assert tensorcmp.allclose(path, expected, ignore="wider")
    with pytest.raises(TypeError, match="maxshape"):
        tensorcmp.allclose(path, expected)
