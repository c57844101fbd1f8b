"""Counts the instructions of single calls, under valgrind, which runs the AVX2 tier.

Run it in the environment that scripts/test makes, with a release build.
"""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np

import tensorcmp

#: A name, a call, and the number that its count is divided by.
Case = tuple[str, Callable[[], object], int]


def outputs(dtype: type, *shape: int) -> list[np.ndarray]:
    """Those of a kernel that rounds its inputs, and of its reference, repeated to fit."""
    random = np.random.default_rng(0)
    hidden, weights = random.normal(size=(257, 64)), random.normal(size=(64, 256)) / 8
    rounded = hidden.astype(ml_dtypes.bfloat16 if np.dtype(dtype).itemsize == 1 else dtype)
    results = rounded.astype(np.float64) @ weights, hidden @ weights
    return [np.resize(x.astype(dtype), shape) for x in results]


def quantised(values: np.ndarray, dtype: type, top: int, block: int) -> tensorcmp.Tensor:
    blocks = values.astype(np.float32).reshape(len(values), -1, block)
    scales = np.abs(blocks).max(2) / top
    units = blocks / scales[..., None]
    codes: np.ndarray = (units.round() if dtype is np.int8 else units).astype(dtype)
    return tensorcmp.Tensor.quantized(codes.reshape(values.shape), scales, block=(1, block))


def failing(actual: np.ndarray, expected: np.ndarray) -> None:
    with suppress(AssertionError):
        tensorcmp.assert_close(actual, expected)
        raise RuntimeError("it should have failed")


def cases() -> Iterator[Case]:
    for dtype in np.float32, np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn:
        a, e = outputs(dtype, 2048, 8192)
        for check in tensorcmp.assert_close, tensorcmp.compare:
            name = f"{check.__name__}, for eight pairs of {dtype.__name__}"
            yield name, partial(check, a, e, threads=1), a.size // 8
        with_baseline = partial(tensorcmp.assert_close, a, e, baseline=a.copy(), threads=1)
        yield f"with a baseline, for eight of {dtype.__name__}", with_baseline, a.size // 8
    original = outputs(ml_dtypes.bfloat16, 2048, 8192)[1]
    for dtype, top, block in (np.int8, 127, 32), (ml_dtypes.float8_e4m3fn, 448, 128):
        call = partial(
            tensorcmp.compare, quantised(original, dtype, top, block), original, threads=1
        )
        yield f"compare, for eight quantised to {dtype.__name__}", call, original.size // 8
    for side in 64, 256:
        a, e = outputs(ml_dtypes.bfloat16, side, side)
        unwritten = a.copy()
        unwritten[-3:] = 0
        explicit = partial(tensorcmp.assert_close, a, e, rtol=0.03, atol=0.03)
        yield f"{side} x {side}, with tolerances", explicit, 1
        yield f"{side} x {side}", partial(tensorcmp.assert_close, a, e), 1
        yield f"{side} x {side}, failing", partial(failing, unwritten, e), 1
    a, e = outputs(np.float32, 64)
    yield "allclose, on 64 of float32", partial(tensorcmp.allclose, a, e, rtol=1e-5, atol=1e-5), 1
    yield "numpy.allclose, on the same", partial(np.allclose, a, e, rtol=1e-5, atol=1e-5), 1
    yield (
        "compare, on 10,737 of float32",
        partial(tensorcmp.compare, *outputs(np.float32, 10737)),
        1,
    )


def start(call: Callable[[], object], times: int) -> int:
    """Forks a child, whose count starts from its parent's."""
    if (child := os.fork()) == 0:
        for _ in range(times):
            call()
        os._exit(0)
    return child


def count(child: int, folder: str) -> int:
    assert os.waitpid(child, 0)[1] == 0, "the call has failed"
    return int(re.findall(r"summary: (\d+)", Path(folder, str(child)).read_text())[0])


def measure(folder: str) -> None:
    for name, call, divisor in cases():
        # The parent's own count grows between the forks, by little beside 20 calls.
        more = 1 if divisor > 1 else 20
        warm, in_all = (count(child, folder) for child in (start(call, 1), start(call, 1 + more)))
        print(f"{name:50}{(in_all - warm) / more / divisor:14,.0f}", flush=True)


if __name__ == "__main__":
    if sys.argv[1:]:
        measure(sys.argv[1])
    else:
        with tempfile.TemporaryDirectory() as work:
            tool = ["--tool=cachegrind", "--cache-sim=no", f"--cachegrind-out-file={work}/%p"]
            command = ["valgrind", "--quiet", *tool, sys.executable, __file__, work]
            subprocess.run(command, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}, check=True)
