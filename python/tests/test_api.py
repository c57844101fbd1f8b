"""The four functions, their arguments and their errors."""

import dataclasses
import doctest
import inspect
import json
import os
import pickle
import re
import runpy
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import tensorcmp
from tensorcmp import Tensor, allclose, assert_close, compare, criteria, isclose

ROOT = Path(__file__).parents[2]
EXAMPLE = [ROOT / "examples" / f"{side}.safetensors" for side in ("actual", "expected")]


def command(*arguments):
    script = Path(sys.executable).with_name("tensorcmp")
    return subprocess.run([script, *arguments], capture_output=True, text=True, check=False)


def spec(**arguments):
    return compare(1.0, 1.0, **arguments).to_dict()["tensors"][0]["criteria"][0]["spec"]


def test_a_mismatch_is_an_assertion_error_that_carries_the_report():
    with pytest.raises(AssertionError, match="1 of 2 elements") as raised:
        assert_close([1.0, 2.5], [1.0, 2.0])
    error = pickle.loads(pickle.dumps(raised.value))
    assert str(error.report) in str(error)
    assert error.report.to_dict()["tensors"][0]["worst"][0]["index"] == [1]


def test_a_report_is_true_only_if_it_passed():
    assert compare(1, 1)
    assert not compare(1, 2)
    assert compare([1, 1], [[1, 1]]).to_dict()["tensors"][0]["verdict"] == "shape_mismatch"
    assert allclose([1, 1], 1) is False


def test_paths_give_what_the_command_gives():
    report = compare(str(EXAMPLE[0]), EXAMPLE[1])
    assert report.to_dict() == json.loads(command(*EXAMPLE, "--json").stdout)
    text = command(*EXAMPLE)
    assert (text.returncode, text.stdout) == (1, f"{report}\n")
    assert command("--version").stdout == f"tensorcmp {tensorcmp.__version__}\n"


def test_a_file_of_one_tensor_pairs_with_an_array(tmp_path):
    np.save(tmp_path / "x.npy", [1.0, 2.0])
    assert_close(np.array([1, 2]), tmp_path / "x.npy")
    assert isclose(tmp_path / "x.npy", [1, 3]).tolist() == [True, False]


def test_tolerances_combine_as_the_flags_do():
    assert spec(equal_nan=True) == "auto:rtol=1e-10,scale=1,equal_nan=true,adaptive=true"
    assert spec(atol=np.float32(0.1)) == "allclose:rtol=0,atol=0.10000000149011612"
    assert spec(criterion="numpy:equal_nan=true", rtol=1) == "numpy:rtol=1,atol=1e-8,equal_nan=true"
    assert spec(criterion=criteria.Xla(tolerance=np.float32(0.5))) == "xla:tolerance=0.5"
    assert not allclose(1.05, 1.0, criterion=["xla", criteria.Allclose(atol=0.01)])
    assert allclose([], []) and not allclose([], [], strict=True)


def test_isclose_gives_a_mask_of_the_shape():
    mask = isclose(np.eye(2, 3), np.zeros((2, 3)), criterion="cutlass")
    assert (mask.dtype, mask.tolist()) == (bool, [[False, True, True], [True, False, True]])
    mask[0, 0] = True
    assert (isclose(1, 1).shape, isclose(np.zeros((0, 3)), np.zeros((0, 3))).shape) == ((), (0, 3))


@pytest.mark.parametrize(
    ("kind", "cause", "call"),
    [
        (ValueError, 'did you mean "xla"', lambda: compare(1, 1, criterion="xal")),
        (ValueError, "xla has no rtol", lambda: allclose(1, 1, criterion="xla", rtol=1)),
        (ValueError, "not negative", lambda: assert_close(1, 1, atol=-1)),
        (ValueError, "not negative", lambda: criteria.Allclose(rtol=-1)),
        (ValueError, "too large", lambda: allclose(1, 1, atol=10**400)),
        (ValueError, "is empty", lambda: allclose(1, 1, criterion=[])),
        (ValueError, "at least 1", lambda: allclose(1, 1, threads=0)),
        (ValueError, "shape mismatch", lambda: isclose([1], [1, 2])),
        (ValueError, "whole tensor", lambda: isclose(1, 1, criterion="metric:max_ulp=1")),
        (ValueError, "one tensor a side", lambda: isclose(*EXAMPLE)),
        (ValueError, "holds a tensor", lambda: assert_close({}, {})),
        (ValueError, "absent.npy: cannot be read", lambda: compare("absent.npy", 1)),
        (OSError, "absent.npy", lambda: compare("absent.npy", 1)),
        (TypeError, "a criterion is text", lambda: compare(1, 1, criterion=criteria.Xla)),
        (TypeError, "not a container", lambda: isclose({"a": 1}, {"b": 1})),
        (TypeError, "real number", lambda: compare(1, 1, rtol="0.1")),
        (TypeError, "unexpected keyword", lambda: criteria.Xla(rtol=1)),
        (TypeError, "must be callable", lambda: criteria.Onednn(check=True)),
        (TypeError, "actual is None", lambda: assert_close(None, None)),
        (TypeError, "expected: a set", lambda: compare(1, {1})),
        (TypeError, "actual at a: a str", lambda: compare({"a": "1"}, {"a": 1})),
        (TypeError, "one type", lambda: compare(1, 1.0, criterion="xla")),
        (TypeError, 'tensor "b"', lambda: compare({"b": 1}, {"b": 1.0}, criterion="xla")),
    ],
)
def test_misuse_is_never_an_assertion_error(kind, cause, call):
    with pytest.raises(kind, match=re.escape(cause)):
        call()


def test_typed_criteria_have_every_parameter():
    for listed in json.loads(command("criteria", "--json").stdout)["criteria"]:
        fields = dataclasses.fields(getattr(criteria, listed["name"].capitalize()))
        names = [field.name for field in fields if field.name != "check"]
        assert names == [param["name"] for param in listed["params"]]
    assert allclose(1.01j, 1j, criterion=criteria.Cutlass(epsilon=0.03 + 0.04j))
    labelled = compare(1.0, 2.0, criterion=criteria.Onednn(label="DST, a=b"))
    assert "[DST, a=b]" in str(labelled)


def test_the_typed_criteria_are_fresh():
    generator = runpy.run_path(str(ROOT / "python/generate_criteria.py"))
    advice = "run python/generate_criteria.py"
    assert generator["TARGET"].read_text() == generator["generated"](), advice
    assert {getattr(criteria, name).__module__ for name in criteria.__all__} == {criteria.__name__}
    typed = criteria.Auto(precision=ml_dtypes.bfloat16, allow=0.5)
    assert pickle.loads(pickle.dumps(typed)) == typed


@pytest.mark.parametrize("function", [allclose, assert_close, compare, isclose])
def test_no_keyword_is_ignored(function):
    class Wrong:
        def __bool__(self):
            raise TypeError("it was looked at")

    arrays = np.ones(2), np.ones(2)
    declared = inspect.signature(function).parameters.values()
    defaults = {p.name: p.default for p in declared if p.kind is p.KEYWORD_ONLY}
    assert repr(function(*arrays, **defaults)) == repr(function(*arrays))
    for keyword in defaults:
        with pytest.raises((TypeError, ValueError)):
            function(*arrays, **{keyword: Wrong()})
    for keyword in {"msg", "strict", "allow", "mask_name", "rules", "rtoll"} - set(defaults):
        with pytest.raises(TypeError, match=f"unexpected keyword argument '{keyword}'"):
            function(*arrays, **{keyword: None})


@pytest.mark.parametrize("size", [8, 600_000])
def test_onednn_asks_a_python_check(size):
    actual, expected = np.ones(size, np.float16), np.ones(size, np.float32)
    actual[-1], expected[-1] = 3, 4.0009765625
    seen = []

    def check(element):
        seen.append(element)
        return np.float32(element.diff) <= 1

    assert allclose(actual, expected, criterion=criteria.Onednn(threshold=0.125, check=check))
    assert seen == [criteria.OnednnElement("f16", size - 1, 4.0009765625, 4, 3, 1, 0.25, 0.125)]
    assert not allclose(actual, expected, criterion=criteria.Onednn(check=lambda _: False))
    with pytest.raises(ZeroDivisionError):
        compare(actual, 2 * expected, criterion=criteria.Onednn(check=lambda _: 1 / 0))


def test_from_bytes():
    unpacked = Tensor.from_bytes(bytes([1, 2, 7, 10]), dtype="f4e2m1", shape=(2, 2))
    packed = Tensor.from_bytes(bytearray([0x71, 0xA2]), "f4e2m1", (2, 2), packed=True, layout="ba")
    assert (packed.dtype, packed.shape) == ("f4e2m1", (2, 2))
    assert_close([unpacked, packed], [np.array([[0.5, 1], [6, -1]])] * 2)
    assert_close(Tensor.from_bytes(np.ones(3, "f4"), np.float32), [1, 1, 1])
    for cause, shape in [
        ("takes 12 bytes", (3,)),
        ("negative", (-1,)),
        ("overflows", (2**200,)),
        ("overflows", (2**40,) * 2),
    ]:
        with pytest.raises(ValueError, match=cause):
            Tensor.from_bytes(bytes(8), "f32", shape)
    for dtype, shape in [("f4e2m1", None), ("u1", None), ("torch.float4_e2m1fn_x2", (2,))]:
        with pytest.raises(ValueError, match="give packed=True"):
            Tensor.from_bytes(b"\x12\x34", dtype, shape)
    assert Tensor.from_bytes(b"\x12\x34", "f4e2m1", packed=True).shape == (4,)
    with pytest.raises(ValueError, match="contiguous"):
        Tensor.from_bytes(np.ones(4)[::2], "f64")


def test_every_failing_leaf_is_reported_with_its_path():
    x, y = np.zeros(2), np.ones(2)
    actual = {"h": [{"mlp": x, "attn": x}, (x, None)], 7: x, "extra": x, "loss": 0.5}
    expected = {"h": [{"mlp": y, "attn": x}, [y, None, x]], 7: y, "loss": 0.5}
    verdicts = {t["name"]: t["verdict"] for t in compare(actual, expected).to_dict()["tensors"]}
    assert verdicts == {
        "[7]": "fail",
        "extra": "unexpected",
        "h[0].attn": "pass",
        "h[0].mlp": "fail",
        "h[1][0]": "fail",
        "h[1][2]": "missing",
        "loss": "pass",
    }


def test_an_assertion_names_every_failing_leaf():
    with pytest.raises(AssertionError) as raised:
        assert_close({f"w{k}": 0.0 for k in range(40)}, {f"w{k}": 1.0 for k in range(40)})
    assert all(re.search(rf"\bw{k}\b", str(raised.value)) for k in range(40))


def test_structure_is_never_overlooked():
    assert not allclose({"a": 1}, {"b": 1})
    assert not allclose([np.ones(2)], np.ones(2))
    assert not allclose({"value": 1}, 1)
    assert not allclose([{"x": 1}, {}], [{"x": 1}])
    assert not allclose({"a": 1, "b": None}, {"a": 1, "b": 1})
    assert allclose([[1, 2], [3]], [[1.0, 2.0], [3.0]])
    with pytest.raises(ValueError, match="two tensors are named"):
        allclose({"a.b": 1, "a": {"b": 1}}, {"a.b": 1})
    endless = []
    endless += [endless, endless]
    with pytest.raises(ValueError, match="contains itself"):
        allclose(endless, [1])


def test_python_integers_are_never_rounded():
    assert not allclose([2**63 + 1], [2**63])
    one = ml_dtypes.float4_e2m1fn(1)
    assert not allclose([[one, np.int8(100)]], [[one, np.int8(7)]])
    for numbers in ([2**63 + 1, -1], [2**53 + 1, 0.5], 2**70):
        with pytest.raises(ValueError, match="exactly"):
            allclose(numbers, numbers)


def test_the_examples_in_the_docstrings_run():
    for module in (tensorcmp, criteria):
        results = doctest.testmod(module)
        assert results.attempted > 0 and results.failed == 0


def test_the_environment_can_force_a_tier():
    def run(tier):
        program = "import tensorcmp; assert not tensorcmp.allclose([1.0], [2.0])"
        forced = os.environ | {"TENSORCMP_TIER": tier}
        return subprocess.run(
            [sys.executable, "-P", "-c", program], env=forced, capture_output=True, check=False
        )

    assert run("portable").returncode == 0
    assert b"TENSORCMP_TIER" in run("avx3").stderr
