"""Checks the CUDA back end on a real card, and measures it. It needs tensorcmp and torch."""

import argparse
import os
import sys
import time
import traceback
from collections.abc import Callable

import correctness
import speed
import torch

MOST_SHOWN = 10


def passes(check: Callable[[], correctness.Faults]) -> bool:
    """A check that raises has failed, and the others still run."""
    start = time.perf_counter()
    faults: list[str] = []
    try:
        faults.extend(check())
    except Exception:  # noqa: BLE001
        faults.insert(0, traceback.format_exc())
    print(f"{check.__name__}: {len(faults)} faults, in {time.perf_counter() - start:.0f} s")
    for fault in faults[:MOST_SHOWN]:
        print(f"  {fault}")
    return not faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log2-size", type=int, default=30, help="elements to measure on")
    parser.add_argument("--no-checks", action="store_true", help="only measure")
    parser.add_argument("--no-speed", action="store_true", help="only check")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        print("torch finds no CUDA device", file=sys.stderr)
        return 2
    # Or JAX would take most of the card for itself.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    outcomes = [] if options.no_checks else [passes(check) for check in correctness.CHECKS]
    if not options.no_speed:
        speed.large_calls(1 << options.log2_size)
        speed.masked_calls(1 << options.log2_size)
        speed.slow_paths(1 << options.log2_size)
        speed.small_calls()
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
