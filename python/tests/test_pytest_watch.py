"""`--tensorcmp-patch` and `--tensorcmp-audit`, on a suite that never imports tensorcmp."""

import re
import subprocess
import sys

import pytest

CONFTEST = """
from numpy.testing import assert_allclose
from torch import allclose
from torch.testing import assert_close
"""
SUITE = """
import numpy as np
import pytest
import torch
from conftest import allclose, assert_allclose, assert_close

x = torch.randn(64, 64, generator=torch.manual_seed(0))

def test_sound():
    assert_close(x * 1.0000001, x)
    assert not allclose(x * 2, x)
    assert_close("a" == "a", True)

def test_loose():
    assert_close(x * 1.5e-4, x * 1e-4, atol=1e-2, rtol=0)

def test_loose_numpy():
    assert np.allclose(x.numpy() * 2e-10, x.numpy() * 1e-10)

def test_scaled():
    assert_close(x * 2, x)

def test_transposed():
    assert_allclose(x.T.numpy(), x.numpy())

def test_offset():
    assert allclose(x + 1, x)

def test_type():
    with pytest.raises(AssertionError, match="dtype.*do not match.*[.]$"):
        assert_close(x.double(), x)
    with pytest.raises(AssertionError, match="^words$"):
        assert_close(x * 2, x, msg="words")

class Recording(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        self.seen.append(func)
        return func(*args, **kwargs or {})

def test_mode():
    y, Recording.seen = x + 0, []
    with Recording():
        allclose(y, x)
    assert Recording.seen == [torch.allclose] == [allclose]
"""


@pytest.mark.parametrize("flags", [[], ["--numprocesses", "2"]])
def test_verdicts_stay_and_each_gets_its_remark(tmp_path, flags):
    (tmp_path / "conftest.py").write_text(CONFTEST)
    (tmp_path / "test_suite.py").write_text(SUITE)
    command = [sys.executable, "-m", "pytest", "--tensorcmp-patch", "--tensorcmp-audit", *flags]
    output = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, check=False
    ).stdout
    assert "3 failed, 5 passed" in output
    assert "Tensor-likes are not close!" in output and "Not equal to tolerance" in output
    assert set(re.findall(r"finding +(\w+):", output)) == {"scaled", "transposed", "offset"}
    audit = re.findall(r"^test_suite.py::(\w+):(\d+)  (\w+)  slack ([\d.]+)x", output, re.MULTILINE)
    assert [row[:3] for row in audit] == [
        ("test_loose", "15", "zeros_would_pass"),
        ("test_loose_numpy", "18", "zeros_would_pass"),
    ]
    assert all(10 < float(row[3]) < 100 for row in audit)
