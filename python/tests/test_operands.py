"""Masks, tolerances for each element, updates, and the keywords that go with them."""

import re

import dask.array as da
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

from tensorcmp import (
    MismatchError,
    Tensor,
    WeakPassWarning,
    allclose,
    assert_close,
    compare,
    isclose,
)
from tensorcmp.criteria import Allclose, Auto, Exact, Onednn

pytestmark = pytest.mark.filterwarnings("error::tensorcmp.WeakPassWarning")

TOKENS = np.array([[0, 0, 1, 1, 1], [1, 1, 1, 1, 1]])


def padded():
    expected = np.random.default_rng(0).standard_normal((2, 5, 8), np.float32)
    return np.where(TOKENS[..., None], expected, np.float32("nan")), expected


@pytest.fixture(params=["numpy", "list", "torch", "jax", "bytes", "path", "text"])
def form(request, tmp_path):
    def saved(array):
        np.save(path := tmp_path / f"{len(list(tmp_path.iterdir()))}.npy", array)
        return path

    return {
        "numpy": np.asarray,
        "list": np.ndarray.tolist,
        "torch": lambda x: torch.tensor(x, requires_grad=x.dtype.kind == "f"),
        "jax": jnp.asarray,
        "bytes": lambda x: Tensor.from_bytes(x.tobytes(), x.dtype, x.shape),
        "path": saved,
        "text": lambda x: str(saved(x)),
    }[request.param]


def test_a_mask_in_any_form(form):
    actual, expected = padded()
    assert not allclose(actual, expected)
    for mask in (TOKENS, TOKENS == 1, TOKENS[..., None].astype(np.uint8)):
        assert_close(actual, expected, where=form(mask))
    actual[1, 3, 2] += 1
    report = compare(actual, expected, where=form(TOKENS))
    (tensor,) = report.tensors
    assert (tensor.compared, tensor.mismatches, list(tensor.worst[0].index)) == (64, 1, [1, 3, 2])
    assert tensor.name == compare(actual, expected).tensors[0].name
    assert report.to_dict() == compare(actual, expected, where=TOKENS).to_dict()
    assert np.argwhere(~isclose(actual, expected, where=form(TOKENS))).tolist() == [[1, 3, 2]]


def test_tolerances_in_any_form(form):
    expected, atol = np.full((2, 3), 10.0), np.array([0.5, 0.25, 2], np.float32)
    assert_close(expected + atol, expected, atol=form(atol))
    assert isclose(expected + 0.5, expected, atol=form(atol)).tolist() == [[True, False, True]] * 2
    assert not allclose(expected + 0.5, expected, atol=form(atol))
    assert allclose(expected + 0.5, expected, atol=form(atol), rtol=0.025)


def test_before_in_any_form(form):
    before = np.linspace(100, 200, 64, dtype=np.float32)
    expected = before.astype(np.float64) + 1e-4
    assert allclose(before.copy(), expected)
    assert not allclose(before.copy(), expected, before=form(before))
    assert not isclose(before.copy(), expected, before=form(before)).any()
    assert_close(expected.astype(np.float32), expected, before=form(before))


def test_a_before_that_is_actual_itself_is_told_so():
    weights = np.linspace(100, 200, 64, dtype=np.float32)
    with pytest.raises(MismatchError, match="same memory"):
        assert_close(weights, weights.astype(np.float64) + 1e-4, before=weights)
    warnings = compare(weights, weights.copy(), before=weights)[0].warnings
    assert {warning.code for warning in warnings} == {"same_buffer", "unchanged_would_pass"}


def test_tensors_that_require_grad_in_every_role():
    before = torch.linspace(1, 2, 50, requires_grad=True)
    actual, expected = before * 1.5, before.double() * 1.5
    assert_close(actual, expected, before=before, where=before > 1.2)
    assert_close(actual, expected, atol=before * 1e-6)
    assert_close(actual, expected, atol=before.max() * 1e-6)
    assert_close(actual, expected, baseline=actual * (1 + 1e-6))


@pytest.mark.parametrize("atol", [0.5, np.float32(0.5), np.array(0.5), torch.tensor(0.5)])
def test_a_scalar_tolerance_is_the_plain_parameter(atol):
    report = compare(np.ones(2), np.ones(2), criterion="numpy", atol=atol)
    assert report.tensors[0].criteria[0].spec == "numpy:rtol=1e-5,atol=0.5"


def test_masks_for_many_tensors(tmp_path):
    actual, expected = padded()
    ours = {"h": [actual, actual[..., 0]], "w": np.ones((8, 8)), "tokens": TOKENS.copy()}
    theirs = {"h": [expected, expected[..., 0]], "w": np.ones((8, 8)), "tokens": TOKENS}

    def outcome(where):
        return {t.name: (t.verdict, t.compared) for t in compare(ours, theirs, where=where).tensors}

    np.save(tmp_path / "one.npy", TOKENS)
    for where in (TOKENS, tmp_path / "one.npy", "tokens"):
        found = outcome(where)
        assert (found["h[0]"], found["h[1]"], found["w"]) == (
            ("pass", 64),
            ("pass", 8),
            ("pass", 64),
        )
    save_file({"h[1]": TOKENS, "w": np.ones(8, bool)}, tmp_path / "named.safetensors")
    for where in ({"h": [None, TOKENS]}, {"h[1]": TOKENS}, tmp_path / "named.safetensors"):
        found = outcome(where)
        assert (found["h[0]"], found["h[1]"]) == (("fail", 80), ("pass", 8))
    assert allclose((actual, actual), (expected, expected), where=(TOKENS, TOKENS))
    assert not allclose((actual, actual), (expected, expected), where=(TOKENS, None))


def test_tolerances_and_before_for_many_tensors():
    expected = {"dq": np.full(3, 10.0), "dk": np.full(3, 10.0)}
    actual = {"dq": expected["dq"] + 0.5, "dk": expected["dk"] + 0.01}
    assert allclose(actual, expected, atol={"dq": 0.6, "dk": np.full(3, 0.02)})
    assert not allclose(actual, expected, atol={"dq": 0.6, "dk": 0.001})
    assert not allclose(actual, expected, atol={"dq": 0.6})
    assert allclose(actual, expected, atol=np.full(3, 0.6))
    before = {"dq": np.zeros(3), "dk": np.full(3, 9.9)}
    report = compare(actual, expected, before=before, rtol=0.06)
    assert (report["dq"].verdict, report["dk"].verdict) == ("pass", "fail")


def test_a_raw_before_is_described_as_actual_and_a_mask_describes_itself(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = np.linspace(1, 2, 6, dtype=np.float32).reshape(2, 3)
    before.tofile("before.bin")
    (before * np.float32([[2], [7]])).tofile("after.bin")
    np.save("rows.npy", [True, False])
    described = {"format": "raw", "dtype": "f32", "shape": (2, 3)}
    assert_close("after.bin", before * 2, before="before.bin", where="rows.npy", **described)
    assert isclose("after.bin", before * 2, where="rows.npy", **described).all()
    with pytest.raises(ValueError, match=r"before\.bin.*Tensor\.from_bytes as atol="):
        allclose("after.bin", before, atol="before.bin", **described)


def test_selecting_nothing_warns():
    with pytest.warns(WeakPassWarning, match="empty"):
        assert_close([1.0, 2.0], [3.0, 4.0], where=[False, False])
    assert not allclose([1.0, 2.0], [3.0, 4.0], where=[False, False], strict=True)


def test_a_masked_array_is_told_of_where():
    masked = np.ma.masked_array([1.0, 9.0], [False, True])
    with pytest.raises(TypeError, match=re.escape("where=~np.ma.getmaskarray(array)")):
        allclose(masked, [1.0, 2.0])
    assert allclose(masked.data, [1.0, 2.0], where=~np.ma.getmaskarray(masked))


X = np.arange(1.0, 7).reshape(2, 3)
MANY = {"a": X, "b": X}
ROWS = np.array([True, False])


@pytest.mark.parametrize(
    ("kind", "cause", "value", "keywords"),
    [
        (ValueError, r"mask.*\[3\].*\[2, 3\]", X, {"where": np.ones(3, bool)}),
        (ValueError, r"mask.*\[2, 3, 1\]", X, {"where": np.ones((2, 3, 1), bool)}),
        (TypeError, "mask.*f64", X, {"where": np.ones((2, 3))}),
        (ValueError, "0 or 1", X, {"where": [0, 2]}),
        (ValueError, "where is a container", X, {"where": {"a": ROWS}}),
        (TypeError, "where: a set", X, {"where": {0}}),
        (OSError, "'absent.npy' is no file", X, {"where": "absent.npy"}),
        (ValueError, "absent", MANY, {"where": "absent"}),
        (ValueError, r"\bc\b", MANY, {"where": {"a": ROWS, "c": ROWS}}),
        (ValueError, "where|mask", MANY, {"where": {}}),
        (ValueError, "mask", MANY, {"where": np.ones(5, bool)}),
        (ValueError, r'"a".*\[3\]', MANY, {"where": {"a": np.ones(3, bool)}}),
        (ValueError, r"atol.*\[2\].*\[2, 3\]", X, {"atol": [1.0, 1.0]}),
        (ValueError, "negative", X, {"atol": [1.0, -1e-9, 1.0]}),
        (ValueError, "NaN", X, {"atol": [1.0, np.nan, 1.0]}),
        (ValueError, "negative", MANY, {"atol": {"a": -1.0}}),
        (ValueError, "not negative", X, {"atol": np.nan}),
        (TypeError, "atol.*c128", X, {"atol": [1j, 1j, 1j]}),
        (TypeError, "atol.*bool", X, {"atol": np.ones(3, bool)}),
        (ValueError, "allclose", X, {"atol": np.ones(3), "criterion": "exact"}),
        (OSError, "absent.npy", X, {"atol": "absent.npy"}),
        (ValueError, r"before.*\[3\].*\[2, 3\]", X, {"before": X[0] * 2}),
        (ValueError, "before", X, {"before": X * 2, "criterion": "xla"}),
        (ValueError, r'"b".*before', MANY, {"before": {"a": X * 2}}),
        (ValueError, "allow", X, {"allow": 1.5}),
        (ValueError, "allow", X, {"allow": np.nan}),
        (TypeError, "allow", X, {"allow": "1%"}),
        (ValueError, "xla has no allow", X, {"allow": 0.1, "criterion": "xla"}),
        (ValueError, "one criterion", X, {"allow": 0.1, "criterion": ["exact", "ulp"]}),
        (ValueError, "did you mean", X, {"precision": "tf33"}),
        (ValueError, "precision", X, {"precision": "f16", "rtol": 0.1}),
        (ValueError, r"dq", MANY, {"criterion": {"dq": "exact"}}),
        (ValueError, "is empty", MANY, {"criterion": {}}),
        (ValueError, "not negative", MANY, {"criterion": {"a": "allclose:atol=-1"}}),
        (ValueError, "same output", [X], {"criterion": {0: "exact", "[0]": "auto"}}),
        (TypeError, "a key of criterion", MANY, {"criterion": {1.5: "exact"}}),
        (ValueError, "config.*ignor", MANY, {"config": {"ignor": "a"}}),
        (TypeError, "config", MANY, {"config": {"only": {"a"}}}),
        (ValueError, "in criterion=", MANY, {"config": {"criterion": Onednn(check=bool)}}),
    ],
)
@pytest.mark.parametrize("function", [allclose, assert_close, compare])
def test_misuse_gets_a_clear_error(function, kind, cause, value, keywords):
    with pytest.raises(kind, match=cause):
        function(value, value if value is not X else X.copy(), **keywords)


def test_a_file_of_many_masks_does_not_suit_one_array(tmp_path):
    save_file({"a": ROWS, "b": ROWS}, tmp_path / "masks")
    with pytest.raises(ValueError, match="masks: it has 2 tensors"):
        allclose(X, X, where=tmp_path / "masks")


@pytest.mark.parametrize(
    "precision",
    ["bf16", ml_dtypes.bfloat16, np.dtype(ml_dtypes.bfloat16), torch.bfloat16, jnp.bfloat16],
)
def test_precision(precision):
    expected = np.random.default_rng(0).standard_normal(500, np.float32)
    coarse = expected.astype(ml_dtypes.bfloat16)
    stored = coarse.astype(np.float32)
    assert not allclose(stored, expected)
    assert_close(stored, expected, precision=precision)
    assert_close(stored, expected, criterion=Auto(precision=precision))
    assert_close(stored, expected, config={"precision": precision})
    assert isclose(stored, expected, precision=precision).all()
    assert not allclose(stored * 1.2, expected, precision=precision)
    assert allclose(coarse, expected) and not allclose(coarse, expected, precision=np.float32)


def test_allow():
    expected = np.linspace(1, 2, 1000)
    actual = expected.copy()
    actual[[3, 500]] = 7
    for keywords in ({}, {"rtol": 1e-3}, {"criterion": "exact"}, {"criterion": "ulp"}):
        assert allclose(actual, expected, allow=0.002, **keywords)
        assert not allclose(actual, expected, allow=0.0019, **keywords)
    assert allclose(actual, expected, criterion=Exact(allow=0.002))
    # It is a share of the selected elements.
    assert not allclose(actual, expected, allow=0.002, where=np.arange(1000) < 600)
    for value in (np.nan, np.inf):
        actual[3] = value
        assert not allclose(actual, expected, allow=0.5)


def test_msg():
    def error(**keywords):
        with pytest.raises(MismatchError) as raised:
            assert_close(np.ones(2), np.zeros(2), **keywords)
        assert raised.value.report.tensors[0].mismatches == 2
        return str(raised.value)

    assert (error(msg="step 3"), error(msg="")) == ("step 3", "")
    assert error(msg=lambda text: f"step 3\n{text}") == f"step 3\n{error()}"
    assert_close(np.ones(2), np.ones(2), msg=lambda _: 1 / 0)


@pytest.mark.parametrize("held", [np.asarray, torch.from_numpy, lambda x: da.from_array(x, 7)])
def test_each_keyword_on_numpy_torch_and_dask(held):
    expected = np.linspace(1, 2, 100, dtype=np.float32).reshape(10, 10)
    spike, rows = np.zeros_like(expected), np.arange(10) != 4
    spike[4, 2] = 0.5

    def margin(actual, **keywords):
        (tensor,) = compare({"x": held(actual)}, {"x": held(expected)}, **keywords).tensors
        assert tensor.passed == (tensor.criteria[0].margin <= 1)
        return tensor.criteria[0].margin

    spiked, rounded = expected + spike, expected.astype(np.float16).astype(np.float32)
    assert margin(spiked, where=held(rows)) == 0 and margin(spiked, where=held(~rows)) > 1
    assert margin(spiked, rtol=0, atol=held(spike * 2)) == pytest.approx(0.5)
    assert margin(spiked, rtol=0, atol=held(spike / 2)) == pytest.approx(2)
    assert margin(spiked, allow=0.01) <= 1 < margin(spiked, allow=0.009)
    assert margin(rounded, precision="f16") <= 1 < margin(rounded)
    assert margin(spiked, criterion={"x": "allclose:rtol=0,atol=2"}) == pytest.approx(0.25)
    assert margin(spiked, config={"criterion": "allclose:rtol=0,atol=0.125"}) == pytest.approx(4)
    before = expected - np.float32(2e-6)
    assert margin(before) <= 1 < margin(before, before=held(before.copy()))
    with pytest.raises(MismatchError, match=r"^step 3$"):
        assert_close(held(spiked), held(expected), msg="step 3")
    for keyword, wrong, kind, cause in [
        ("where", rows[1:], ValueError, r"mask.*\[9\].*\[10, 10\]"),
        ("where", spike, TypeError, "mask.*f32"),
        ("atol", spike[1:], ValueError, r"atol.*\[9, 10\].*\[10, 10\]"),
        ("atol", -spike, ValueError, "negative"),
    ]:
        with pytest.raises(kind, match=cause):
            allclose(held(spiked), held(expected), **{keyword: held(wrong)})


def specs(report):
    return [" ".join(criterion.name for criterion in tensor.criteria) for tensor in report.tensors]


def test_criteria_by_name_do_not_depend_on_their_order():
    values = {"dk": 1.0, "dq": 1.0, "h": [1.0, np.ones(1)], "out": 1.0}
    by_name = {"*": "xla", "d*": "numpy", "dq": [Exact(), "ulp"], "h*": "torch", "h[1]": "paddle"}
    for mapping in (by_name, dict(reversed(by_name.items()))):
        report = compare(values, values, criterion=mapping)
        assert specs(report) == ["numpy", "exact ulp", "torch", "paddle", "xla"]
    assert specs(compare(values, values, criterion={"dq": "exact"}))[:2] == ["auto", "exact"]


def test_criteria_by_position():
    actual, expected = (X + 1e-12, X + 0.1), (X, X)
    assert_close(actual, expected, criterion={1: Allclose(atol=0.2)})
    assert not allclose(actual, expected, criterion={"*": "allclose:atol=0.2", 0: "exact"})
    forgiving = {0: Onednn(check=lambda e: e.diff < 1e-6), 1: Onednn(check=lambda e: e.diff < 0.2)}
    assert allclose(actual, expected, criterion=forgiving)
    assert not allclose(actual[::-1], expected, criterion=forgiving)
    with pytest.raises(TypeError, match="cannot be a mapping"):
        isclose(X, X, criterion={"*": "exact"})


def test_a_config_as_data_is_the_rules_file(tmp_path):
    actual, expected = {"model.w": X.T + 0.1, "cache": 1}, {"w": X}
    (tmp_path / "rules.toml").write_text(
        "version = 1\nignore = 'cache'\n[[rename]]\nfrom = '^model.'\nto = ''\n"
        "[[rule]]\nmatch = 'w'\ntranspose = [1, 0]\ncriterion = ['allclose:atol=0.25', 'xla']"
    )
    rule = {
        "match": "w",
        "transpose": (1, 0),
        "criterion": [Allclose(atol=np.float32(0.25)), "xla"],
    }
    config = {"ignore": "cache", "rename": [{"from": "^model.", "to": ""}], "rule": [rule]}
    report = compare(actual, expected, config=config)
    assert report.passed
    assert report.to_dict() == compare(actual, expected, config=tmp_path / "rules.toml").to_dict()


LR, BETAS, EPS, DECAY = 1e-4, (0.9, 0.999), 1e-8, 0.01


def weights_and_gradient(dtype):
    generator = torch.manual_seed(0)
    weights, gradient = torch.randn(2, 64, 256, generator=generator)
    return (0.02 * weights).to(dtype), (0.01 * gradient).to(dtype)


def adamw(weights, gradient, dtype, corrects_bias=True):
    """The first step, worked out in `dtype`."""
    weights, gradient = weights.to(dtype), gradient.to(dtype)
    m, v = (1 - BETAS[0]) * gradient, (1 - BETAS[1]) * gradient**2
    if corrects_bias:
        m, v = m / (1 - BETAS[0]), v / (1 - BETAS[1])
    return weights * (1 - LR * DECAY) - LR * m / (v.sqrt() + EPS)


def torchs_adamw(weights, gradient):
    parameter = torch.nn.Parameter(weights.clone())
    parameter.grad = gradient
    torch.optim.AdamW([parameter], LR, BETAS, EPS, DECAY).step()
    return parameter


@pytest.mark.parametrize("reference", [torch.float32, torch.float64, torch.bfloat16])
def test_a_bf16_adamw_step(reference):
    before, gradient = weights_and_gradient(torch.bfloat16)
    expected = adamw(before, gradient, torch.float64).to(reference)
    assert_close(adamw(before, gradient, torch.float32).bfloat16(), expected, before=before)
    assert_close(torchs_adamw(before, gradient), expected, before=before)
    uncorrected = adamw(before, gradient, torch.float32, corrects_bias=False).bfloat16()
    for wrong in (before.clone(), uncorrected):
        assert not allclose(wrong, expected, before=before)
        with pytest.raises(MismatchError):
            assert_close(wrong, expected, before=before)


@pytest.mark.parametrize("reference", [torch.float32, torch.float64])
def test_an_f32_adamw_step(reference):
    before, gradient = weights_and_gradient(torch.float32)
    expected = adamw(before, gradient, reference)
    assert_close(torchs_adamw(before, gradient), expected, before=before)
    for wrong in (before.clone(), adamw(before, gradient, torch.float32, corrects_bias=False)):
        assert not allclose(wrong, expected, before=before)


def test_an_int8_quantiser():
    values = torch.randn(256, 512, generator=torch.manual_seed(0)).bfloat16().float()
    scales = values.abs().amax(1, keepdim=True) / 127
    expected = (values / scales).round().to(torch.int8)
    by_reciprocal = (values * (1 / scales)).round().to(torch.int8)
    criterion = ["exact:allow=0.005", "ulp:max=1"]
    assert not allclose(by_reciprocal, expected, criterion="exact")
    assert_close(by_reciprocal, expected, criterion=criterion)
    floored = (values / scales).floor().clamp(-127).to(torch.int8)
    assert allclose(floored, expected, criterion="ulp:max=1")
    assert not allclose(floored, expected, criterion=criterion)
    by_reciprocal[0, 0] = expected[0, 0] ^ 2
    assert not allclose(by_reciprocal, expected, criterion=criterion)
