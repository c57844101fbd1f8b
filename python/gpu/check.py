"""Checks the GPU back end on a real card, and measures it. It needs tensorcmp and torch."""

import argparse
import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

MOST_SHOWN = 10

# In seconds from the start. This process never touches the card or waits beyond these, so nothing
# can keep it for eight minutes.
CHECKS_END, TABLES_END = 230, 470

# A table may take all the time that is left, but for this much for each one after it.
KEPT_FOR_A_TABLE = 30

Record = Callable[[bool, str], None]


def run_part(name: str, size: int) -> int:
    """One check or table, in this process. `parts` names the card, and then all of them."""
    import correctness
    import speed
    import torch

    if not torch.cuda.is_available():
        print("torch finds no GPU")
        return 2
    if name == "parts":
        print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
        for kind, parts in ("checks:", correctness.CHECKS), ("tables:", speed.TABLES):
            print(kind, *(part.__name__ for part in parts))
        return 0
    faults = getattr(speed, name)(size) if hasattr(speed, name) else getattr(correctness, name)()
    count = 0
    for count, fault in enumerate(faults, 1):
        if count <= MOST_SHOWN:
            print(f"  FAULT: {fault}")
    print(f"  {count} faults")
    return min(count, 1)


def run_apart(command: Sequence[str], name: str, deadline: float) -> tuple[bool, str]:
    """In a process of its own, since a fault on the device ruins the one that meets it."""
    # Or JAX would take most of the card for itself.
    environment = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "OMP_NUM_THREADS": "2", **os.environ}
    start = time.monotonic()
    with tempfile.NamedTemporaryFile() as output:
        process = subprocess.Popen(
            [*command, name], env=environment, stdout=output, stderr=output, start_new_session=True
        )
        try:
            outcome = "FAILED" if process.wait(deadline - start) else "ok"
        except subprocess.TimeoutExpired:
            outcome = "OUT OF TIME"
        finally:
            # With any compilers that it started. One that hangs in the driver may never end.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        text = Path(output.name).read_text(errors="replace")
    return outcome == "ok", f"{name}: {outcome}, in {time.monotonic() - start:.0f} s\n{text}"


def run_all(command: Sequence[str], record: Record, checks: bool, tables: bool) -> bool:
    """Whether there is a card. The checks run side by side, and each table has it to itself."""
    start = time.monotonic()
    has_card, text = run_apart(command, "parts", start + CHECKS_END)
    record(has_card, text)
    if not has_card:
        return False
    # The libraries may have printed warnings too.
    lines = dict(line.partition(": ")[::2] for line in text.splitlines())
    check_names, table_names = lines["checks"].split(), lines["tables"].split()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        names = check_names if checks else []
        for result in pool.map(lambda name: run_apart(command, name, start + CHECKS_END), names):
            record(*result)
    while tables and table_names:
        name = table_names.pop(0)
        record(*run_apart(command, name, start + TABLES_END - KEPT_FOR_A_TABLE * len(table_names)))
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log2-size", type=int, default=30, help="elements to measure on")
    parser.add_argument("--no-checks", action="store_true", help="only measure")
    parser.add_argument("--no-speed", action="store_true", help="only check")
    parser.add_argument("--output", type=Path, default="gpu-check.txt", help="a copy of the output")
    parser.add_argument("--part", help="run just this check or table")
    options = parser.parse_args()
    if options.part:
        return run_part(options.part, 1 << options.log2_size)

    command = [sys.executable, "-u", __file__, "--log2-size", str(options.log2_size), "--part"]
    outcomes = []
    with options.output.open("w") as file:

        def record(passed: bool, text: str) -> None:
            outcomes.append(passed)
            for stream in sys.stdout, file:
                print(text, file=stream, flush=True)

        if not run_all(command, record, not options.no_checks, not options.no_speed):
            return 2
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
