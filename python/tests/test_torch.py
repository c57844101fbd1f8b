"""The `torch` criterion and `tensorcmp.torch`, against torch itself."""

import inspect
import itertools
import runpy

import ml_dtypes
import numpy as np
import pytest
import torch
from borderline import TOLERANCES, outcome, pair
from torch.fx.experimental.proxy_tensor import make_fx

import tensorcmp
import tensorcmp.torch as ours

FUNCTIONS = [
    (ours.isclose, torch.isclose),
    (ours.allclose, torch.allclose),
    (ours.assert_close, torch.testing.assert_close),
]
NAMES = ["bool", "int8", "uint8", "int16", "int32", "int64"]
NAMES += ["float16", "bfloat16", "float32", "float64"]
BYTE_FLOATS = [name for name in dir(torch) if name.startswith("float8") and "e5m3" not in name]


def tensors(seed, names, rtol, atol):
    arrays = pair(seed, *(getattr(ml_dtypes, name, name) for name in names), rtol, atol)
    as_bytes = (torch.from_numpy(array.view(np.uint8).copy()) for array in arrays)
    return [data.view(getattr(torch, name)) for data, name in zip(as_bytes, names, strict=True)]


def assert_same_outcome(*arguments, functions=FUNCTIONS, **keywords):
    for mine, theirs in functions:
        expected = outcome(theirs, *arguments, **keywords)
        assert outcome(mine, *arguments, **keywords) == expected, (mine, arguments, keywords)


def test_signatures():
    def described(function):
        return [
            (p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()
        ]

    assert described(ours.assert_close) == described(torch.testing.assert_close)
    for mine, name in [(ours.isclose, "isclose"), (ours.allclose, "allclose")]:
        schema = getattr(torch.ops.aten, name).default._schema.arguments
        theirs = [(argument.name, argument.default_value) for argument in schema[2:]]
        assert [(name, default) for name, _, default in described(mine)[2:]] == theirs
        assert_same_outcome(input=torch.ones(1), other=torch.ones(1), functions=FUNCTIONS[:2])


@pytest.mark.parametrize("name", NAMES + BYTE_FLOATS + ["uint16", "uint32", "uint64"])
def test_borderline_and_special_values(name):
    for seed, (rtol, atol) in enumerate(TOLERANCES):
        a, b = tensors(seed, [name] * 2, rtol, atol)
        settings = {"rtol": rtol, "atol": atol, "equal_nan": seed % 2 == 1}
        assert_same_outcome(a, b, **settings)
        if name not in BYTE_FLOATS or rtol == atol == 0:
            close = torch.isclose(a, b, **settings).numpy()
            assert (tensorcmp.isclose(a, b, criterion="torch", **settings) == close).all(), settings
        for k in range(12):
            assert_same_outcome(a[k], b[k], **settings)


@pytest.mark.parametrize("names", itertools.permutations(NAMES, 2), ids="-".join)
def test_mixed_types_with_and_without_tolerances(names):
    for seed, (rtol, atol) in enumerate([(1e-3, 1e-5), (1.6e-2, 1e-5), (1.3e-6, 1e-5), (0.37, 1)]):
        a, b = tensors(seed, names, rtol, atol)
        settings = {"rtol": rtol, "atol": atol} if seed == 3 else {}
        for k in range(25):
            assert_same_outcome(a[k], b[k], check_dtype=False, functions=FUNCTIONS[2:], **settings)


@pytest.mark.filterwarnings("ignore")
def test_every_kind_of_argument():
    row = torch.tensor([1.0, 2.0])
    values = [
        *(row, row + 1e-3, row[:, None], row.double(), torch.ones(3), torch.tensor(1.0), row[:0]),
        *(torch.nn.Parameter(row), row.to_sparse(), row.to("meta"), row + 1e-9j, row.numpy()),
        *(
            torch.tensor([[1.0, 0], [2, 0]])[:, 0],
            torch.quantize_per_tensor(row, 1, 0, torch.qint8),
        ),
        *(row.to(torch.float8_e5m2), row.byte().view(torch.float4_e2m1fn_x2), 1, 1.0, None, "a"),
        *([], [row], (row,), [row, row + 1], [row, None], {}, {"a": row}, {"b": row}, {1: row}),
        *({"a": [row, row]}, {"a": [row, -row]}, {"a.b": row, "a": {"b": row}}),
    ]
    flags = [{"check_dtype": False}, {"check_stride": True}, {"allow_subclasses": False}]
    for a, b in itertools.product(values, repeat=2):
        assert_same_outcome(a, b)
        for flag in flags:
            assert_same_outcome(a, b, functions=FUNCTIONS[2:], **flag)
    for tolerance in (-1, np.inf, np.nan, np.float32(0.1), torch.tensor(0.1), "a", None, True, 1):
        assert_same_outcome(row, row + 0.05, rtol=tolerance)
        assert_same_outcome(row, row + 0.05, rtol=0, atol=tolerance)
    assert_same_outcome(row, row, equal_nan=1)


def test_integers_follow_the_default_type():
    torch.set_default_dtype(torch.float64)
    try:
        assert_same_outcome(torch.tensor(2**30 + 60), torch.tensor(2**30), rtol=0, atol=1)
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.filterwarnings("ignore")
def test_tracers_see_torchs_own_operation():
    ones, zeros = torch.ones(2), torch.zeros(2)

    def check(a, b):
        return ours.isclose(a + 0, b)

    traced = [
        make_fx(check)(ones, ones.clone()),
        torch.compile(check, backend="eager", fullgraph=True),
        torch.func.functionalize(check),
        torch.vmap(check),
    ]
    for function in traced:
        assert function(ones, ones).all() and not function(ones, zeros).any()
    assert_same_outcome(torch._efficientzerotensor(2), zeros)


def test_messages():
    actual, expected = {"a": torch.zeros(2), "b": [torch.zeros(2)]}, {"a": torch.ones(2)}
    expected["b"] = [expected["a"]]
    actual["cache"] = expected["cache"] = None
    with pytest.raises(
        AssertionError, match=r"(?s)^Tensor-likes are not close.*FAIL \['a'\] .*FAIL \['b'\]\[0\]"
    ):
        ours.assert_close(actual, expected)
    with pytest.raises(AssertionError, match=r"^mine$"):
        ours.assert_close(actual, expected, msg="mine")
    with pytest.raises(AssertionError, match=r"^mine: Tensor-likes"):
        ours.assert_close(actual, expected, msg=lambda text: f"mine: {text}")


@pytest.mark.parametrize("function", [ours.isclose, ours.allclose, ours.assert_close])
def test_a_tolerance_for_8_bit_floats_points_to_us(function):
    x = torch.ones(2).to(torch.float8_e4m3fn)
    refusal = AssertionError if function is ours.assert_close else RuntimeError
    with pytest.raises(refusal, match=r"tensorcmp\.assert_close"):
        function(x, x, rtol=0.1, atol=0.1)


def test_plain_tensors_never_reach_torch(monkeypatch):
    for name in ours.__all__:
        monkeypatch.setattr(
            ours, f"_torch_{name}", lambda *_, **__: pytest.fail("torch was called")
        )
    x = torch.ones(2, 3, dtype=torch.bfloat16, requires_grad=True)
    assert ours.isclose(x, x[0]).all() and ours.allclose(x.T, x.T)
    ours.assert_close({"w.0": x}, {"w.0": x.float()}, check_dtype=False)


@pytest.mark.parametrize("is_imported_later", [False, True])
def test_ours_may_take_the_place_of_torchs(monkeypatch, is_imported_later):
    places = [(torch, "isclose"), (torch, "allclose"), (torch.testing, "assert_close")]
    functions, z = dict(vars(ours)), torch.tensor([1j])
    for module, name in places:
        monkeypatch.setattr(module, name, lambda *a, name=name, **k: functions[name](*a, **k))
    if is_imported_later:
        functions.update(runpy.run_path(ours.__file__))
    assert torch.isclose(z, z).all() and not torch.allclose(z, 2 * z)
    torch.testing.assert_close([1.0, z, z.imag], [1.0, z, z.imag])
    for actual, expected in [(1.0, 2.0), (z, 2 * z)]:
        with pytest.raises(AssertionError, match="not close"):
            torch.testing.assert_close(actual, expected)
