"""The keywords that describe a file which does not describe itself."""

import ml_dtypes
import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

from tensorcmp import allclose, assert_close, compare, isclose

VALUES = np.arange(1, 25, dtype=np.float32).reshape(1, 2, 3, 4)
SHAPE = VALUES.shape


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    VALUES.tofile("f32.bin")
    VALUES.astype(ml_dtypes.bfloat16).tofile("bf16.bin")
    VALUES.transpose(0, 2, 3, 1).tofile("nhwc.bin")
    np.save("own.npy", VALUES)


@pytest.mark.parametrize(
    "dtype", ["bf16", "bfloat16", ml_dtypes.bfloat16, np.dtype(ml_dtypes.bfloat16), torch.bfloat16]
)
def test_every_function_reads_a_raw_file(dtype):
    keywords = {"dtype": dtype, "shape": SHAPE, "criterion": "exact"}
    assert_close("bf16.bin", VALUES, **keywords)
    assert allclose(VALUES, "bf16.bin", **keywords)
    assert not compare("bf16.bin", VALUES + 1, **keywords).passed
    assert isclose("bf16.bin", VALUES % 24, **keywords).ravel().tolist() == [True] * 23 + [False]


@pytest.mark.parametrize("shape", [24, [24], np.array([24]), torch.Size([24]), None])
def test_a_shape_in_any_form(shape):
    assert allclose("f32.bin", VALUES.ravel(), dtype=np.float32, shape=shape)


def test_a_side_has_its_own_description_and_the_baseline_has_actuals():
    assert allclose("bf16.bin", "f32.bin", dtype="f32", actual_dtype="bf16")
    assert allclose("f32.bin", "nhwc.bin", dtype="f32", shape=SHAPE, expected_layout="nhwc")
    assert not allclose("f32.bin", "nhwc.bin", dtype="f32", shape=SHAPE)
    for actual in ("bf16.bin", VALUES):
        assert allclose(
            actual, "own.npy", baseline="bf16.bin", actual_dtype="bf16", actual_shape=SHAPE
        )


def test_a_format_settles_how_a_file_is_read(tmp_path):
    (tmp_path / "digits.txt").write_text("1 2")
    assert allclose("digits.txt", [1, 2])
    assert allclose("digits.txt", list(b"1 2"), actual_format="raw", dtype="u8")


def test_i1_is_a_byte_of_bool(tmp_path):
    (tmp_path / "mask.bin").write_bytes(bytes([1, 0, 1]))
    report = compare("mask.bin", [True, False, True], dtype="i1")
    assert report.passed and report.to_dict()["tensors"][0]["actual_dtype"] == "bool"


def test_a_file_may_state_what_a_keyword_says():
    assert allclose("own.npy", VALUES, dtype="f32", shape=SHAPE, format="npy")
    assert allclose("bf16.bin", "own.npy", dtype="bf16", shape=SHAPE)


@pytest.mark.parametrize("function", [compare, isclose])
@pytest.mark.parametrize(
    ("actual", "keywords", "error", "cause"),
    [
        ("f32.bin", {}, ValueError, "f32.bin: .*pass dtype= or actual_dtype="),
        (VALUES, {"dtype": "f32"}, ValueError, "no path for it"),
        ("own.npy", {"expected_shape": SHAPE}, ValueError, "no path for it"),
        ("own.npy", {"dtype": "f16"}, ValueError, "own.npy: it states its own dtype"),
        ("own.npy", {"actual_shape": 24}, ValueError, r"actual_shape=\(24,\) does not apply"),
        ("own.npy", {"layout": "nhwc"}, ValueError, "states its own layout"),
        ("own.npy", {"format": "nyp"}, ValueError, "own.npy: .*nyp"),
        ("f32.bin", {"dtype": float}, ValueError, "f32.bin: .*means different things"),
        ("f32.bin", {"dtype": np.dtype(">f4")}, ValueError, "means different things"),
        ("f32.bin", {"dtype": "f32", "shape": (-1, 4)}, ValueError, "negative or overflows"),
        ("f32.bin", {"dtype": "f32", "shape": "6,4"}, TypeError, "must be whole numbers"),
        ("f32.bin", {"layout": 4}, TypeError, "layout must be a str"),
        (VALUES, {"rtoll": None}, TypeError, "unexpected keyword argument 'rtoll'"),
    ],
)
def test_a_wrong_description_is_refused(function, actual, keywords, error, cause):
    with pytest.raises(error, match=cause):
        function(actual, VALUES, **keywords)


def test_what_was_not_compared_is_an_attribute():
    save_file({"w": VALUES}, "noted.safetensors", {"step": "7"})
    (note,) = compare("own.npy", "noted.safetensors").not_compared
    assert (note.name, note.side) == ("__metadata__.step", "expected") and "note" in note.reason
    assert compare(VALUES, VALUES).not_compared == []
