"""Whole calls from Python, timed beside a copy on the device and beside torch."""

import statistics
import time
from collections.abc import Callable
from functools import partial

import torch
from outputs import GPU, cast, mlp

import tensorcmp

Calls = dict[str, Callable[[], object]]

TOLERANCES = {"rtol": 0.13, "atol": 0.02}


def seconds(work: Callable[[], object], calls: int = 1) -> float:
    """The median time of a call, until the device is idle again. The first round warms up."""
    times = []
    for _ in range(10):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            work()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) / calls)
    return statistics.median(times[1:])


def fused(actual: torch.Tensor, expected: torch.Tensor) -> torch.Tensor:
    return torch.isclose(actual, expected, rtol=TOLERANCES["rtol"], atol=TOLERANCES["atol"]).all()


def ours(actual: torch.Tensor, expected: torch.Tensor) -> Calls:
    rtol, atol = TOLERANCES.values()
    # A failing verdict would stop early, and flatter us.
    assert tensorcmp.allclose(actual, expected), tensorcmp.compare(actual, expected)
    assert tensorcmp.allclose(actual, expected, rtol=rtol, atol=atol)
    return {
        "verdict": lambda: tensorcmp.allclose(actual, expected),
        "assert_close": lambda: tensorcmp.assert_close(actual, expected),
        "report": lambda: tensorcmp.compare(actual, expected),
        "verdict, rtol": lambda: tensorcmp.allclose(actual, expected, rtol=rtol, atol=atol),
        "report, rtol": lambda: tensorcmp.compare(actual, expected, rtol=rtol, atol=atol),
    }


def torchs(actual: torch.Tensor, expected: torch.Tensor) -> Calls:
    (rtol, atol), compiled = TOLERANCES.values(), torch.compile(fused, dynamic=False)
    return {
        "torch.allclose": lambda: torch.allclose(actual, expected, rtol=rtol, atol=atol),
        "compiled": lambda: bool(compiled(actual, expected)),
    }


def show(title: str, calls: Calls, like: torch.Tensor) -> None:
    """A copy moves as many bytes as a comparison reads, so their times compare directly."""
    source, spare = (torch.empty(like.nbytes, dtype=torch.uint8, device=GPU) for _ in range(2))
    source.random_()
    copy = seconds(lambda: spare.copy_(source))
    print(f"{title}: a copy takes {copy * 1e3:.2f} ms, {2 * like.nbytes / copy / 1e9:.0f} GB/s")
    for label, work in calls.items():
        try:
            taken = seconds(work)
        except RuntimeError as error:
            # torch.compile needs a C compiler, and torch.allclose much memory.
            print(f"  {label:16} failed: {str(error).splitlines()[0]}")
            continue
        print(f"  {label:16} {taken * 1e3:8.2f} ms {copy / taken:6.0%}")


def large_calls(size: int) -> None:
    for dtype in torch.float32, torch.float16, torch.bfloat16:
        pair = mlp(dtype, size // 4096, 4096)
        show(f"{dtype}, rows of 4,096", ours(*pair) | torchs(*pair), pair[0])


def other_shapes(size: int) -> None:
    for columns in 64, 50257:
        pair = mlp(torch.bfloat16, size // columns, columns)
        show(f"{torch.bfloat16}, rows of {columns:,}", ours(*pair), pair[0])
    pair = cast(torch.float8_e4m3fn, size // 4096, 4096)
    show(f"{torch.float8_e4m3fn} against itself", ours(pair[1].clone(), pair[1]), pair[0])


def masked_calls(size: int) -> None:
    """A dense mask is a quarter more to read, which the copy does not move."""
    actual, expected = mlp(torch.bfloat16, size // 4096, 4096)
    rows = torch.arange(len(actual), device=GPU) % 8 != 0
    calls: Calls = {}
    for name, mask in ("no mask", None), ("rows", rows), ("dense", expected > -0.2):
        assert tensorcmp.allclose(actual, expected, where=mask)
        calls[f"verdict, {name}"] = partial(tensorcmp.allclose, actual, expected, where=mask)
        calls[f"report, {name}"] = partial(tensorcmp.compare, actual, expected, where=mask)
    show(f"{torch.bfloat16}, with masks", calls, actual)


def slow_paths(size: int) -> None:
    actual, expected = mlp(torch.bfloat16, size // 4096, 4096)
    wrong, codes = actual.clone(), [x.view(torch.int16) for x in (actual, actual.clone())]
    wrong[-1, -1] += 3
    atol, before = torch.ones(4096, device=GPU), torch.zeros_like(actual)
    calls: Calls = {
        "failing report": lambda: tensorcmp.compare(wrong, expected),
        "unaligned": lambda: tensorcmp.allclose(actual.ravel()[1:], expected.ravel()[1:]),
        "sliced": lambda: tensorcmp.allclose(actual[:, 8:], expected[:, 8:]),
        "transposed": lambda: tensorcmp.allclose(actual.T, expected.T),
        "integers": lambda: tensorcmp.allclose(*codes),
        "baseline": lambda: tensorcmp.allclose(actual, expected, baseline=wrong),
        "atol tensor": lambda: tensorcmp.allclose(actual, expected, atol=atol),
        "before": lambda: tensorcmp.allclose(actual, expected, before=before),
    }
    show(f"{torch.bfloat16}, other calls", calls, actual)


def small_calls(_: int) -> None:
    for shape in (1, 64), (256, 256), (2048, 2048):
        pair = mlp(torch.bfloat16, *shape)
        calls = ours(*pair) | {"torch.allclose": torchs(*pair)["torch.allclose"]}
        times = (f"{label} {seconds(work, 100) * 1e6:.0f}" for label, work in calls.items())
        print(f"{shape}, in µs: {'; '.join(times)}")


TABLES = large_calls, other_shapes, masked_calls, slow_paths, small_calls
