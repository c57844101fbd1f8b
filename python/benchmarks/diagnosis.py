"""What diagnosis adds to a failure, and the warnings to a pass, in time and in memory.

Run it in the environment that scripts/test makes. It needs Linux. A strict verdict is the report
pass with no diagnosis, so it is the baseline. The two take turns, and each figure is a best time.
"""

import math
import re
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

import tensorcmp

SHAPES = [(257, 513), (8, 12, 333, 64), (8191, 8193), (1 << 26,), (1 << 22, 3)]
ROUNDS = 7


def faults(right: Tensor) -> Iterator[tuple[str, Tensor]]:
    def changed(where: object, change: Callable[[Tensor], Tensor]) -> Tensor:
        out = right.clone()
        out[where] = change(out[where])  # type: ignore[index]
        return out

    yield "tail zero", changed(slice(-max(len(right) // 8, 1), None), torch.zeros_like)
    yield "every 2nd lane", changed((..., slice(None, None, 2)), lambda x: x + torch.randn_like(x))
    yield "a third scattered", right.where(torch.rand(right.shape) > 0.3, 0)
    yield "NaN", changed(slice(None, None, 2), lambda x: x * math.nan)
    yield "scaled", right * 2
    yield "shifted", right.roll(1, -1)
    yield "unrelated", torch.randn_like(right)


def best_times(*cases: Callable[[], object]) -> list[float]:
    def once(case: Callable[[], object]) -> float:
        start = time.perf_counter()
        case()
        return time.perf_counter() - start

    rounds = [[once(case) for case in cases] for _ in range(ROUNDS)]
    return [1e3 * min(times) for times in zip(*rounds, strict=True)]


def peak_growth(case: Callable[[], object]) -> float:
    def peak() -> int:
        return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    Path("/proc/self/clear_refs").write_text("5")
    before = peak()
    case()
    return (peak() - before) / 1024


def main() -> int:
    torch.manual_seed(0)
    within = True
    print(
        "| Shape | Type | Slowest fault | Report pass | Added | Allowed | Memory | A pass: `assert_close` ÷ `allclose` |"
    )
    print("|---" * 8 + "|")
    for shape in SHAPES:
        for dtype in (torch.float32, torch.bfloat16):
            expected = torch.randn(shape).to(dtype)
            rows, memory = [], 0.0
            for name, actual in faults(expected):
                compare = partial(tensorcmp.compare, actual, expected)
                memory = max(memory, peak_growth(compare))
                report, whole = best_times(
                    partial(tensorcmp.allclose, actual, expected, strict=True), compare
                )
                allowed = max(3 * report, 20)
                rows.append(((whole - report) / allowed, name, report, whole - report, allowed))
            share, name, report, added, allowed = max(rows)
            within &= share <= 1
            sides = (expected.clone(), expected)
            wary, plain = best_times(
                partial(tensorcmp.assert_close, *sides), partial(tensorcmp.allclose, *sides)
            )
            times = " | ".join(f"{x:.1f} ms" for x in (report, added, allowed))
            print(
                f"| {[*shape]} | {str(dtype)[6:]} | {name} | {times} | {memory:.1f} MiB | {wary / plain:.2f} |",
                flush=True,
            )
    return 0 if within else 1


if __name__ == "__main__":
    sys.exit(main())
