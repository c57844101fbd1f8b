"""Checks the GPU back end on a real card, and measures it. It needs tensorcmp and torch."""

import argparse
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import correctness
import speed
import torch

MOST_SHOWN = 10

# With so many seconds for the checks, and for each table, the whole takes under eight minutes.
CHECKS_TIME, TABLE_TIME = 220, 45


def run_part(name: str, size: int) -> int:
    """One check or table, in this process."""
    if table := {table.__name__: table for table in speed.TABLES}.get(name):
        table(size)
        return 0
    count = 0
    for count, fault in enumerate(getattr(correctness, name)(), 1):
        if count <= MOST_SHOWN:
            print(f"  {fault}")
    print(f"  {count} faults")
    return min(count, 1)


def run_apart(name: str, log2_size: int, deadline: float) -> tuple[bool, str]:
    """In a process of its own, since a fault on the device ruins the one that meets it."""
    command = [sys.executable, "-u", __file__, "--part", name, "--log2-size", str(log2_size)]
    # Or JAX would take most of the card for itself.
    environment = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "OMP_NUM_THREADS": "2", **os.environ}
    start = time.monotonic()
    try:
        done = subprocess.run(
            command,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=deadline - start,
            check=False,
        )
        outcome, output = "FAILED" if done.returncode else "ok", done.stdout
    except subprocess.TimeoutExpired as error:
        outcome, output = "OUT OF TIME", error.stdout or b""
    title = f"{name}: {outcome}, in {time.monotonic() - start:.0f} s"
    return outcome == "ok", f"{title}\n{output.decode(errors='replace')}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log2-size", type=int, default=30, help="elements to measure on")
    parser.add_argument("--no-checks", action="store_true", help="only measure")
    parser.add_argument("--no-speed", action="store_true", help="only check")
    parser.add_argument("--output", type=Path, default="gpu-check.txt", help="a copy of the output")
    parser.add_argument("--part", help="run just this check or table")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        print("torch finds no GPU", file=sys.stderr)
        return 2
    if options.part:
        return run_part(options.part, 1 << options.log2_size)

    outcomes = []
    with options.output.open("w") as file, ThreadPoolExecutor(os.cpu_count()) as pool:

        def record(passed: bool, text: str) -> None:
            outcomes.append(passed)
            for stream in sys.stdout, file:
                print(text, file=stream, flush=True)

        record(True, f"{torch.cuda.get_device_name()}, torch {torch.__version__}\n")
        deadline = time.monotonic() + CHECKS_TIME
        names = [] if options.no_checks else [check.__name__ for check in correctness.CHECKS]
        for result in pool.map(lambda name: run_apart(name, options.log2_size, deadline), names):
            record(*result)
        for table in () if options.no_speed else speed.TABLES:
            record(*run_apart(table.__name__, options.log2_size, time.monotonic() + TABLE_TIME))
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
