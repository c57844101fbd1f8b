"""tensorcmp beside its peers and the read limit, on a real kernel's errors.

Run it in the environment that scripts/test makes, with a release build. It needs Linux, a C
compiler and 8 GiB in the temporary folder. The cases of a table take turns, and each figure is a
best time. Name some tables to run only those.
"""

import ctypes
import gc
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import Any
from unittest.mock import patch

import jax
import ml_dtypes
import numpy as np
import paddle
import torch
from safetensors.torch import save_file

import tensorcmp
import tensorcmp.numpy
import tensorcmp.torch

Cases = dict[str, Callable[[], object]]

THREADS = len(os.sched_getaffinity(0))
# Each with a tolerance that its kernel passes.
TYPES = {"float32": 1e-5, "float16": 4e-3, "bfloat16": 0.03, "float8_e4m3fn": 0.2}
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


def best_times(cases: Cases, rounds: int, calls: int = 1, slow: float = 0.1) -> dict[str, float]:
    """Seconds a call. Cases that take `slow` seconds sit out the later rounds."""
    best = dict.fromkeys(cases, 0.0)
    for turn in range(rounds):
        for name, case in cases.items():
            if turn < 2 or best[name] < slow:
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


def outputs(dtype: torch.dtype, *shape: int) -> list[torch.Tensor]:
    """Of an MLP's second matmul: a kernel's, the reference and a second kernel's, repeated to fit."""
    random = torch.manual_seed(0)
    hidden = torch.nn.functional.gelu(torch.randn(1024, 256, generator=random))
    weights = torch.randn(256, 4096, generator=random) / 16
    rounded = hidden.to(dtype if dtype.itemsize > 1 else torch.bfloat16).float()
    in_halves = rounded[:, :128] @ weights[:128] + rounded[:, 128:] @ weights[128:]
    results = rounded @ weights, hidden.double() @ weights.double(), in_halves
    count = torch.Size(shape).numel()
    repeated = (x.to(dtype).flatten().repeat(-(-count // x.numel())) for x in results)
    return [x[:count].view(shape) for x in repeated]


def print_table(title: str, times: dict[str, float], unit: str | None = None) -> None:
    print(f"\n{title}" + (f": time ÷ {unit}" if unit else ""))
    for case, seconds in times.items():
        ratio = f"{seconds / times[unit]:8.2f}" if unit else ""
        time_taken = f"{seconds * 1e3:10.1f} ms" if seconds > 1e-3 else f"{seconds * 1e6:10.1f} µs"
        print(f"  {case:40}{ratio}{time_taken}", flush=True)


def large_of(name: str, tolerance: float, with_all_peers: bool) -> None:
    a, e, baseline = outputs(getattr(torch, name), 8192, 8192)
    is_byte = a.itemsize == 1
    wrong = a.clone()
    wrong[4096:, ::500] = 10
    x, y, short = as_numpy(a), as_numpy(e), (a.view(-1, 64), e.view(-1, 64))
    within: dict[str, Any] = {"rtol": tolerance, "atol": tolerance}

    # torch has no arithmetic on 8-bit floats, so its users widen them.
    def widened(check: Callable[..., Any]) -> Callable[..., Any]:
        return lambda a, e: check(*((a.float(), e.float()) if is_byte else (a, e)), **within)

    fused = torch.compile(widened(lambda a, e, **within: torch.isclose(a, e, **within).all()))
    jitted = jax.jit(partial(jax.numpy.allclose, **within))
    cases: Cases = {
        "read limit": read_limit(a, e),
        "assert_close, rows of 8,192": passing(tensorcmp.assert_close, a, e),
        "assert_close, rows of 64": passing(tensorcmp.assert_close, *short),
        "compare, rows of 8,192": passing(tensorcmp.compare, a, e),
        "compare, rows of 64": passing(tensorcmp.compare, *short),
        "assert_close with a baseline": passing(tensorcmp.assert_close, a, e, baseline=baseline),
        "allclose with tolerances": passing(tensorcmp.allclose, a, e, **within),
        "compare with tolerances": passing(tensorcmp.compare, a, e, **within),
        "failing assert_close": failing(tensorcmp.assert_close, wrong, e),
    }
    peers: Cases = {
        "torch.compile": passing(fused, a, e),
        "jax.jit": passing(jitted, jax.numpy.asarray(x), jax.numpy.asarray(y)),
        "torch.allclose": passing(widened(torch.allclose), a, e),
        "numpy.allclose": passing(np.allclose, x, y, **within),
        "torch.testing.assert_close": passing(widened(torch.testing.assert_close), a, e),
        "failing torch assert_close": failing(widened(torch.testing.assert_close), wrong, e),
    }
    if name == "float32":
        pair = paddle.to_tensor(x), paddle.to_tensor(y)
        peers["paddle.allclose"] = passing(paddle.allclose, *pair, **within)
    cases |= peers if with_all_peers else {"torch.compile": peers["torch.compile"]}
    print_table(f"2^26 elements of {name}", best_times(cases, rounds=15), "read limit")


def large() -> None:
    for name, tolerance in TYPES.items():
        large_of(name, tolerance, with_all_peers="TENSORCMP_TIER" not in os.environ)


def avx2() -> None:
    """The large tensors again, where that tier is not the best. torch is held to it too."""
    if torch.backends.cpu.get_cpu_capability() == "AVX512":
        print("\nWith AVX2 alone", flush=True)
        forced = {"TENSORCMP_TIER": "avx2", "ATEN_CPU_CAPABILITY": "avx2"}
        subprocess.run([sys.executable, __file__, "large"], env=os.environ | forced, check=True)


@cache
def large_pair(name: str) -> list[torch.Tensor]:
    return outputs(getattr(torch, name), 8192, 8192)[:2]


def call_on_large(check: str, name: str, width: int) -> None:
    passing(getattr(tensorcmp, check), *(x.view(-1, width) for x in large_pair(name)))()


def tiers() -> None:
    """AVX-512 and AVX2 in turns. A process keeps its tier, so each has one of its own."""
    if torch.backends.cpu.get_cpu_capability() != "AVX512":
        return
    pools = {}
    for tier in "avx512", "avx2":
        # The first task starts the process, which reads its tier as it imports this file.
        with patch.dict(os.environ, TENSORCMP_TIER=tier):
            pools[tier] = ProcessPoolExecutor(1, get_context("spawn"))
            pools[tier].submit(int).result()

    def call(tier: str, *arguments: Any) -> None:
        pools[tier].submit(call_on_large, *arguments).result()

    print("\n2^26 elements: time with AVX-512 ÷ time with AVX2, in rows of 8,192 and of 64")
    for check, name in product(("assert_close", "compare"), TYPES):
        ratios = []
        for width in 8192, 64:
            times = best_times({x: partial(call, x, check, name, width) for x in pools}, rounds=12)
            ratios.append(f"{times['avx512'] / times['avx2']:8.2f}")
        print(f"  {check:14}{name:16}", *ratios, flush=True)
    for pool in pools.values():
        pool.shutdown()


def medium() -> None:
    for side in 64, 256:
        a, e, _ = outputs(torch.bfloat16, side, side)
        unwritten, stray = a.clone(), a.clone()
        unwritten[-3:] = 0
        stray[5, 7] += 1
        cases: Cases = {
            "assert_close with tolerances": passing(
                tensorcmp.assert_close, a, e, rtol=0.03, atol=0.03
            ),
            "assert_close": passing(tensorcmp.assert_close, a, e),
            "torch assert_close": passing(torch.testing.assert_close, a, e, rtol=0.03, atol=0.03),
            "failing, three rows unwritten": failing(tensorcmp.assert_close, unwritten, e),
            "failing, one element wrong": failing(tensorcmp.assert_close, stray, e),
            "failing torch assert_close": failing(torch.testing.assert_close, unwritten, e),
        }
        print_table(f"{side} x {side} of bfloat16", best_times(cases, rounds=15, calls=20))


def files() -> None:
    def command(*words: object) -> Callable[[], object]:
        return lambda: subprocess.run(list(map(str, words)), stdout=subprocess.DEVNULL, check=True)

    program = Path(sys.executable).with_name("tensorcmp")
    with tempfile.TemporaryDirectory() as folder:
        a, e = outputs(torch.float32, 1 << 17, 4096)[:2]
        paths = [Path(folder, f"{name}.npy") for name in ("e", "a", "transposed", "wrong")]
        np.save(paths[0], e)
        np.save(paths[1], a)
        np.save(paths[2], a.T.contiguous().T.numpy())
        a[len(a) // 2, 777] += 1
        np.save(paths[3], a)
        del a, e
        os.sync()
        cases: Cases = {
            "a pass": passing(tensorcmp.compare, paths[1], paths[0]),
            "transposed": passing(tensorcmp.compare, paths[2], paths[0]),
            "one wrong element": partial(tensorcmp.compare, paths[3], paths[0]),
            "cat": command("cat", *paths[:2]),
        }
        print_table("Two files of 2 GiB", best_times(cases, rounds=5, slow=5), "a pass")
    for count in 128, 100_000:
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, f"{name}.safetensors") for name in "ae"]
            for path, whole in zip(paths, outputs(torch.float32, 1 << 30), strict=False):
                parts = whole[: len(whole) // count * count].view(count, -1)
                save_file({f"h.{k}.weight": part.clone() for k, part in enumerate(parts)}, path)
            del whole, parts
            os.sync()
            cases = {"cat": command("cat", *paths), "the command": command(program, *paths)}
            print_table(f"4 GiB in {count:,} tensors", best_times(cases, rounds=2), "cat")


def masked() -> None:
    a, e, _ = outputs(torch.float32, 64, 1024, 1024)
    tokens = torch.arange(1024) >= torch.arange(0, 512, 8)[:, None]
    elements = torch.rand(e.shape) < 0.75
    tolerances, before = torch.full((1024,), 1e-4), e + torch.randn(e.shape)
    cases: Cases = {"tensorcmp.allclose": passing(tensorcmp.allclose, a, e)}
    for name, mask in {"tokens": tokens, "elements": elements}.items():
        cases[f"where, {name}"] = passing(tensorcmp.allclose, a, e, where=mask)
        cases[f"torch.allclose of x[{name}]"] = passing(
            lambda mask: torch.allclose(a[mask], e[mask], atol=1e-5), mask
        )
    cases["atol for each column"] = passing(tensorcmp.allclose, a, e, atol=tolerances)
    cases["before"] = passing(tensorcmp.allclose, a, e, before=before)
    title = "2^26 elements of float32 with further operands"
    print_table(title, best_times(cases, rounds=15), "tensorcmp.allclose")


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
    print_table("64 elements of float32", best_times(cases, rounds=20, calls=1000))


def torch_figures(actual: torch.Tensor, expected: torch.Tensor) -> object:
    q, p = actual.float().log_softmax(-1), expected.float().log_softmax(-1)
    kl, agrees = (p.exp() * (p - q)).sum(-1), actual.argmax(-1) == expected.argmax(-1)
    return kl.mean(), kl.quantile(0.99), kl.max(), agrees.float().mean(), (~agrees).nonzero()[:1]


def logits() -> None:
    expected = 3 * torch.randn(1024, 49152)
    actual = expected + 0.01 * torch.randn_like(expected)
    for dtype in (torch.float32, torch.bfloat16):
        a, e = actual.to(dtype), expected.to(dtype)
        cases: Cases = {
            "tensorcmp.compare": passing(tensorcmp.compare, a, e, criterion="logits:max_kl=0.01"),
            "the same figures in eager torch": partial(torch_figures, a, e),
        }
        print_table(f"1,024 rows of 49,152 logits of {dtype}", best_times(cases, 8, slow=5))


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
    tables = {
        table.__name__: table
        for table in (small, medium, memory, masked, large, avx2, tiers, logits, files)
    }
    print(f"{THREADS} threads")
    for table_name in sys.argv[1:] or tables:
        tables[table_name]()
