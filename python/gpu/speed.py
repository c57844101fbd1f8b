"""Whole calls from Python, timed beside a copy on the device and beside torch.

Each table prints its figures, and yields its faults.
"""

import statistics
import time
from collections.abc import Callable, Generator
from functools import partial

import torch
from outputs import GPU, Faults, cast, mlp, quantise

import tensorcmp

Calls = dict[str, Callable[[], object]]

TOLERANCES = {"rtol": 0.13, "atol": 0.02}

# For an H100: shares of a copy's bandwidth, and the seconds of a small verdict.
VERDICT_AIM, REPORT_AIM, SMALL_AIM = 0.9, 0.75, 30e-6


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


def passes(result: object) -> bool:
    return result.passed if isinstance(result, tensorcmp.Report) else result is not False


def timed(title: str, calls: Calls, repeats: int = 1) -> Generator[str, None, dict[str, float]]:
    """The seconds of each call that works."""
    times = {}
    for label, work in calls.items():
        try:
            # A failing verdict would stop early, and flatter us.
            if passes(work()) == label.startswith("failing"):
                yield f"{title}, {label}: the wrong verdict"
            times[label] = seconds(work, repeats)
        except Exception as error:  # noqa: BLE001
            # torch.compile needs a C compiler, and torch.allclose much memory.
            if label in ("compiled", "torch.allclose"):
                print(f"  {label} cannot run: {error!r:.200}")
            else:
                yield f"{title}, {label}: {error!r}"
    return times


def show(title: str, calls: Calls, like: torch.Tensor) -> Generator[str, None, dict[str, float]]:
    """Each call's speed, as a share of that of a copy that moves as many bytes as it reads."""
    source, spare = (torch.empty(like.nbytes, dtype=torch.uint8, device=GPU) for _ in range(2))
    source.random_()
    copy = seconds(lambda: spare.copy_(source))
    print(f"{title}: a copy takes {copy * 1e3:.2f} ms, {2 * like.nbytes / copy / 1e9:.0f} GB/s")
    shares = {}
    # One at a time, so that a table that runs out of time has printed what it could.
    for name, work in calls.items():
        for label, taken in (yield from timed(title, {name: work})).items():
            shares[label] = copy / taken
            print(f"  {label:18} {taken * 1e3:8.2f} ms {shares[label]:6.0%}")
    return shares


def tell_aim(aim: str, speed: float | None, least: float | None) -> None:
    outcome = "not measured" if not (speed and least) else "met" if speed >= least else "MISSED"
    print(f"  The aim for an H100, {aim}: {outcome}")


def large_calls(size: int) -> Faults:
    for dtype in torch.bfloat16, torch.float16, torch.float32:
        pair = mlp(dtype, size // 4096, 4096)
        shares = yield from show(f"{dtype}, rows of 4,096", ours(*pair) | torchs(*pair), pair[0])
        for label, aim in ("verdict", VERDICT_AIM), ("report", REPORT_AIM):
            share = shares.get(label)
            tell_aim(f"a {label} at {aim:.0%} of a copy", share, aim)
            tell_aim(f"a {label} ahead of torch.allclose", share, shares.get("torch.allclose"))
        tell_aim("a verdict as fast as compiled", shares.get("verdict"), shares.get("compiled"))


def other_shapes(size: int) -> Faults:
    for columns in 64, 50257:
        pair = mlp(torch.bfloat16, size // columns, columns)
        yield from show(f"{torch.bfloat16}, rows of {columns:,}", ours(*pair), pair[0])
    pair = cast(torch.float8_e4m3fn, size // 4096, 4096)
    yield from show(
        f"{torch.float8_e4m3fn} against itself", ours(pair[1].clone(), pair[1]), pair[0]
    )


def masked_calls(size: int) -> Faults:
    """A dense mask is a quarter more to read, which the copy does not move."""
    actual, expected = mlp(torch.bfloat16, size // 4096, 4096)
    rows = torch.arange(len(actual), device=GPU) % 8 != 0
    calls: Calls = {}
    for name, mask in ("no mask", None), ("rows", rows), ("dense", expected > -0.2):
        calls[f"verdict, {name}"] = partial(tensorcmp.allclose, actual, expected, where=mask)
        calls[f"report, {name}"] = partial(tensorcmp.compare, actual, expected, where=mask)
    yield from show(f"{torch.bfloat16}, with masks", calls, actual)


def slow_paths(size: int) -> Faults:
    actual, expected = mlp(torch.bfloat16, size // 4096, 4096)
    wrong, codes = actual.clone(), [x.view(torch.int16) for x in (actual, actual.clone())]
    wrong[-1, -1] += 3
    baseline = actual.clone()
    atol, before = torch.ones(4096, device=GPU), torch.zeros_like(actual)
    quantised = tensorcmp.Tensor.quantized(**quantise(expected, torch.int8, (1, 128)))
    calls: Calls = {
        "failing report": lambda: tensorcmp.compare(wrong, expected),
        "unaligned": lambda: tensorcmp.allclose(actual.ravel()[1:], expected.ravel()[1:]),
        "sliced": lambda: tensorcmp.allclose(actual[:, 8:], expected[:, 8:]),
        "transposed": lambda: tensorcmp.allclose(actual.T, expected.T),
        "integers": lambda: tensorcmp.allclose(*codes),
        "baseline": lambda: tensorcmp.allclose(actual, expected, baseline=baseline),
        "atol tensor": lambda: tensorcmp.allclose(actual, expected, atol=atol),
        "before": lambda: tensorcmp.allclose(actual, expected, before=before),
        "ulp": lambda: tensorcmp.allclose(actual, baseline, criterion="ulp:max=1"),
        "quantized": lambda: tensorcmp.allclose(quantised, expected),
    }
    yield from show(f"{torch.bfloat16}, other calls", calls, actual)


def small_calls(_: int) -> Faults:
    for shape in (1, 64), (256, 256), (40, 50257), (2048, 2048):
        pair = mlp(torch.bfloat16, *shape)
        calls = ours(*pair) | {"torch.allclose": torchs(*pair)["torch.allclose"]}
        times = yield from timed(str(shape), calls, 100)
        print(f"{shape}, in µs:", "; ".join(f"{key} {x * 1e6:.0f}" for key, x in times.items()))
        if shape == (1, 64):
            tell_aim(
                f"a small verdict in {SMALL_AIM * 1e6:.0f} µs", SMALL_AIM, times.get("verdict")
            )


TABLES = small_calls, large_calls, other_shapes, masked_calls, slow_paths
