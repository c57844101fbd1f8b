"""Findings and warnings as Python shows them, and the accuracy benchmark's targets."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import tensorcmp
import tensorcmp.numpy
import tensorcmp.torch

pytestmark = pytest.mark.filterwarnings("error::tensorcmp.WeakPassWarning")

VALUES = np.random.default_rng(0).standard_normal((40, 50))


def test_an_assertion_names_the_cause():
    with pytest.raises(tensorcmp.MismatchError, match="scaled: actual is 2 times") as caught:
        tensorcmp.assert_close(VALUES * 2, VALUES)
    finding = caught.value.report.to_dict()["tensors"][0]["findings"][0]
    assert (finding["code"], finding["evidence"]["factor"]) == ("scaled", 2)


def test_a_weak_pass_warns_at_the_callers_line():
    with pytest.warns(tensorcmp.WeakPassWarning, match="^zeros_would_pass: ") as caught:
        tensorcmp.assert_close(VALUES * 1e-4, VALUES * 2e-4, atol=1e-2)
    assert [warning.filename for warning in caught] == [__file__]
    with pytest.raises(tensorcmp.MismatchError, match="same_buffer"):
        tensorcmp.assert_close(VALUES, VALUES, strict=True)


def test_many_zero_biases_warn_once():
    def checkpoint():
        return {"weight": VALUES.copy()} | {f"bias{k}": np.zeros(4) for k in range(30)}

    with pytest.warns(tensorcmp.WeakPassWarning, match="^bias0 and 29 more  all_zero") as caught:
        tensorcmp.assert_close(checkpoint(), checkpoint())
    assert len(caught) == 1


def test_honest_passes_and_the_drop_ins_are_silent():
    tensorcmp.assert_close(VALUES.astype(np.float16), VALUES)
    tensorcmp.assert_close(VALUES.copy(), VALUES, criterion="xla")
    tensorcmp.numpy.assert_allclose(VALUES, VALUES, atol=100)
    tensorcmp.torch.assert_close(torch.zeros(3), torch.zeros(3))


def test_the_accuracy_benchmark_meets_its_targets():
    benchmark = Path(__file__).parents[1] / "benchmarks" / "accuracy"
    command = [sys.executable, benchmark, "--quick", "--seeds", "0", "--verbose"]
    result = subprocess.run(command, check=False, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def first_code(actual, expected):
    findings = tensorcmp.compare(actual, expected).to_dict()["tensors"][0]["findings"]
    return findings[0]["code"] if findings else None


def test_unwritten_parts_need_not_make_a_box():
    expected = np.random.default_rng(0).standard_normal((256, 256), np.float32)
    for tiles in (
        [(0, 2), (3, 5)],
        [(0, 2), (3, 5), (6, 1)],
        zip(*np.triu_indices(8, 1), strict=True),
    ):
        actual = expected.copy()
        for row, column in tiles:
            actual[32 * row : 32 * row + 32, 32 * column : 32 * column + 32] = 0
        assert first_code(actual, expected) == "unwritten"
    smooth = np.sin(np.arange(256 * 256, dtype=np.float32) / 37).reshape(256, 256)
    for threshold in np.maximum(smooth, 0), np.where(abs(smooth) < 0.3, 0, smooth):
        assert first_code(threshold, smooth) != "unwritten"


def test_causes_that_look_like_others():
    values = np.random.default_rng(0).standard_normal((2, 6, 5, 10, 12), np.float32)
    assert first_code(np.moveaxis(values, 1, -1).reshape(values.shape), values) == "transposed"
    for sparse in np.tril(values.reshape(60, 120)), np.eye(100, dtype=np.float32):
        assert first_code(-sparse, sparse) == "scaled"
    assert first_code(np.full(100, 0.3, np.float32), np.zeros(100, np.int32)) != "noise"


def test_a_spread_that_the_coarser_type_cannot_hold_is_no_cause_for_a_warning():
    weights = 1 + 0.002 * torch.randn(768, generator=torch.Generator().manual_seed(0))
    assert tensorcmp.compare(weights.bfloat16(), weights, strict=True).passed


@pytest.mark.parametrize("mask", [-np.inf, -1e9])
def test_a_mask_does_not_hide_that_zeros_would_pass(mask):
    scores = np.where(np.tri(40, 50), VALUES * 1e-3, mask)
    with pytest.warns(tensorcmp.WeakPassWarning, match="^zeros_would_pass: "):
        tensorcmp.assert_close(np.where(np.tri(40, 50), 0, mask), scores, atol=1e-2)
    tensorcmp.assert_close(scores.copy(), scores, atol=1e-5)


def test_an_assertion_on_a_large_array_names_the_cause_and_draws_nothing():
    expected = np.broadcast_to(VALUES.astype(np.float32), (9000, 40, 50))
    actual = np.broadcast_to(2 * expected[0], expected.shape)
    with pytest.raises(AssertionError, match="scaled") as caught:
        tensorcmp.assert_close(actual, expected)
    assert "  map " not in str(caught.value)
    assert "  map " in str(tensorcmp.compare(actual, expected))
