"""tensorcmp beside its peers: speed on large and small tensors, and extra memory.

Run it in the environment that scripts/test makes. It needs Linux and a C compiler. The cases of a
table take turns, and each figure is a best time.
"""

import ctypes
import gc
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import jax
import ml_dtypes
import numpy as np
import paddle
import torch

import tensorcmp
import tensorcmp.numpy
import tensorcmp.torch

Cases = dict[str, Callable[[], object]]

THREADS = len(os.sched_getaffinity(0))
TYPES = {"float32": 1e-6, "bfloat16": 8e-3, "float16": 1e-3, "float8_e4m3fn": 0.04}
READ_LOOP = """
unsigned long read_both(const unsigned long *x, const unsigned long *y, long words) {
    unsigned long seen = 0;
    for (long k = 0; k < words; k++) seen |= x[k] ^ y[k];
    return seen;
}
"""


def read_limit(x: torch.Tensor, y: torch.Tensor) -> Callable[[], object]:
    """A bare vectorised loop over both buffers, on every core."""
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/read.so"
        compiler = ["cc", "-O3", "-march=native", "-shared", "-fPIC", "-xc", "-", "-o", library]
        subprocess.run(compiler, input=READ_LOOP, text=True, check=True)
        read = ctypes.CDLL(library).read_both
    read.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_long]
    pool, share = ThreadPoolExecutor(THREADS), x.nbytes // THREADS

    def part(k: int) -> object:
        return read(x.data_ptr() + k * share, y.data_ptr() + k * share, share // 8)

    return lambda: list(pool.map(part, range(THREADS)))


def best_times(cases: Cases, rounds: int, calls: int = 1) -> dict[str, float]:
    """Seconds a call. Slow cases sit out the later rounds."""
    best = dict.fromkeys(cases, 0.0)
    for turn in range(rounds):
        for name, case in cases.items():
            if turn < 2 or best[name] < 0.1:
                # Long enough for the last case's threads to stop spinning.
                time.sleep(0.05)
                start = time.perf_counter()
                for _ in range(calls):
                    case()
                seconds = (time.perf_counter() - start) / calls
                best[name] = min(seconds, best[name] or seconds)
    return best


def passing(check: Callable[..., Any], *arguments: Any, **keywords: Any) -> Callable[[], None]:
    def run() -> None:
        result = check(*arguments, **keywords)
        assert result is None or bool(result)

    return run


def failing(check: Callable[..., Any], *arguments: Any, **keywords: Any) -> Callable[[], None]:
    def run() -> None:
        with suppress(AssertionError):
            check(*arguments, **keywords)
            raise RuntimeError("it should have failed")

    return run


def as_numpy(tensor: torch.Tensor) -> np.ndarray:
    name = str(tensor.dtype).removeprefix("torch.")
    array: np.ndarray = tensor.view(torch.uint8).numpy().view(getattr(ml_dtypes, name, name))
    return array


def large(name: str, noise: float) -> None:
    dtype = getattr(torch, name)
    values = torch.randn(1 << 26, generator=torch.manual_seed(0))
    a, e = (values * (1 + noise * (2 * torch.rand(len(values)) - 1))).to(dtype), values.to(dtype)
    # One element in a thousand is wrong, starting half-way.
    values = values.clone()
    values[len(values) // 2 :: 500] += 10
    wrong = values.to(dtype)
    x, y = as_numpy(a), as_numpy(e)
    is_byte = dtype.itemsize == 1
    within: dict[str, Any] = {"rtol": 8 * noise, "atol": 4e-3 if is_byte else 1e-5}

    # torch has no arithmetic on 8-bit floats, so its users widen them.
    def widened(check: Callable[..., Any]) -> Callable[..., Any]:
        return lambda a, e: check(*((a.float(), e.float()) if is_byte else (a, e)), **within)

    fused = torch.compile(widened(lambda a, e, **within: torch.isclose(a, e, **within).all()))
    jitted = jax.jit(partial(jax.numpy.allclose, **within))
    cases: Cases = {
        "read limit": read_limit(a, e),
        "tensorcmp.allclose": passing(tensorcmp.allclose, a, e, **within),
        "tensorcmp.allclose, auto": passing(tensorcmp.allclose, a, e),
        "tensorcmp.compare": passing(tensorcmp.compare, a, e, **within),
        "torch.compile": passing(fused, a, e),
        "jax.jit": passing(jitted, jax.numpy.asarray(x), jax.numpy.asarray(y)),
        "torch.allclose": passing(widened(torch.allclose), a, e),
        "numpy.allclose": passing(np.allclose, x, y, **within),
        "torch.testing.assert_close": passing(widened(torch.testing.assert_close), a, e),
        "numpy.testing.assert_allclose": passing(np.testing.assert_allclose, x, y, **within),
        "failing tensorcmp.assert_close": failing(tensorcmp.assert_close, wrong, e, **within),
        "failing torch assert_close": failing(widened(torch.testing.assert_close), wrong, e),
    }
    if name == "float32":
        pair = paddle.to_tensor(x), paddle.to_tensor(y)
        cases["paddle.allclose"] = passing(paddle.allclose, *pair, **within)
    times = best_times(cases, rounds=15)
    print(f"\n2^26 elements of {name}, {THREADS} threads: time ÷ read limit")
    for case, seconds in times.items():
        print(f"  {case:34}{seconds / times['read limit']:8.2f}{seconds * 1e3:10.1f} ms")


def masked() -> None:
    values = torch.randn(64, 1024, 1024, generator=torch.manual_seed(0))
    a, e = values * (1 + 1e-6), values
    tokens = torch.arange(1024) >= torch.arange(0, 512, 8)[:, None]
    elements = torch.rand(e.shape) < 0.75
    tolerances, before = torch.full((1024,), 1e-4), e + torch.randn(e.shape)
    cases: Cases = {"tensorcmp.allclose": passing(tensorcmp.allclose, a, e)}
    for name, mask in {"tokens": tokens, "elements": elements}.items():
        cases[f"where, {name}"] = passing(tensorcmp.allclose, a, e, where=mask)
        cases[f"torch.allclose of x[{name}]"] = passing(
            lambda mask: torch.allclose(a[mask], e[mask]), mask
        )
    cases["atol for each column"] = passing(tensorcmp.allclose, a, e, atol=tolerances)
    cases["before"] = passing(tensorcmp.allclose, a, e, before=before)
    times = best_times(cases, rounds=15)
    print(f"\n2^26 elements of float32 with further operands, {THREADS} threads: time ÷ plain call")
    for case, seconds in times.items():
        print(f"  {case:34}{seconds / times['tensorcmp.allclose']:8.2f}{seconds * 1e3:10.1f} ms")


def small() -> None:
    y = np.random.default_rng(0).normal(size=64).astype(np.float32)
    x = y * np.float32(1 + 1e-6)
    a, e = torch.from_numpy(x), torch.from_numpy(y)
    cases: Cases = {
        "numpy.allclose": lambda: np.allclose(x, y),
        "tensorcmp.allclose": lambda: tensorcmp.allclose(x, y, rtol=1e-5, atol=1e-8),
        "tensorcmp.allclose, auto": lambda: tensorcmp.allclose(x, y),
        "tensorcmp.numpy.allclose": lambda: tensorcmp.numpy.allclose(x, y),
        "numpy.testing.assert_allclose": lambda: np.testing.assert_allclose(x, y, 1e-5),
        "tensorcmp.assert_close": lambda: tensorcmp.assert_close(x, y),
        "tensorcmp.numpy.assert_allclose": lambda: tensorcmp.numpy.assert_allclose(x, y, 1e-5),
        "torch.allclose": lambda: torch.allclose(a, e),
        "tensorcmp.torch.allclose": lambda: tensorcmp.torch.allclose(a, e),
        "torch.testing.assert_close": lambda: torch.testing.assert_close(a, e),
        "tensorcmp.torch.assert_close": lambda: tensorcmp.torch.assert_close(a, e),
    }
    print("\n64 elements of float32")
    for case, seconds in best_times(cases, rounds=50, calls=1000).items():
        print(f"  {case:34}{seconds * 1e6:8.2f} µs")


def peak_mib() -> float:
    match = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    assert match
    return int(match[1]) / 1024


def memory() -> None:
    a, e = torch.rand(1 << 14, 1 << 14), torch.rand(1 << 14, 1 << 14)
    cases: Cases = {
        "tensorcmp.assert_close": failing(tensorcmp.assert_close, a, e),
        "tensorcmp.assert_close, transposed": failing(tensorcmp.assert_close, a.T, e.numpy()),
        "tensorcmp.torch.assert_close": failing(tensorcmp.torch.assert_close, a, e),
        "tensorcmp.numpy.assert_allclose": failing(
            tensorcmp.numpy.assert_allclose, *map(as_numpy, (a, e))
        ),
        "torch.testing.assert_close": failing(torch.testing.assert_close, a, e),
    }
    print("\nTwo failing inputs of 1 GiB: extra peak memory")
    for name, case in cases.items():
        gc.collect()
        # This resets the peak to the present size.
        Path("/proc/self/clear_refs").write_text("5")
        before = peak_mib()
        case()
        print(f"  {name:34}{peak_mib() - before:8.1f} MiB")


if __name__ == "__main__":
    small()
    memory()
    masked()
    for type_name, type_noise in TYPES.items():
        large(type_name, type_noise)
