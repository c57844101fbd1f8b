"""Times the command on pairs of checkpoints, cached and not, and measures its memory. Linux only.

    python python/benchmarks/checkpoints.py target/release/tensorcmp [WORD...] [--gib 4]

It runs the cases whose names have all the words. Each writes its two files to a temporary folder.
It also needs the `gguf` package.
"""

import argparse
import os
import re
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from quantised_files import ORIGINAL_SAVERS, SAVERS, WIDTH, Saver, Tensors
from safetensors.torch import load_file, save_file

ROUNDS = 3


def save_transposed(tensors: Tensors, path: Path) -> None:
    torch.save({name: tensor.T.contiguous().T for name, tensor in tensors.items()}, path)


def numpy_saver(save: Any) -> Saver:
    def write(tensors: Tensors, path: Path) -> None:
        with open(path, "wb") as file:
            save(file, **{name: tensor.numpy() for name, tensor in tensors.items()})

    return write


def load_torch(path: Path) -> Any:
    return torch.load(path)


class Case(NamedTuple):
    tensors: int
    dtype: torch.dtype = torch.float32
    save: Saver = save_file
    load: Callable[[Path], Any] | None = None
    save_expected: Saver | None = None
    # Otherwise the tensors share the whole size between them.
    shape: tuple[int, ...] | None = None


CASES = {
    "safetensors f32 128 tensors": Case(128, load=load_file),
    "safetensors bf16 128 tensors": Case(128, torch.bfloat16, load=load_file),
    "safetensors f32 one tensor": Case(1),
    "safetensors f32 100k tensors": Case(100_000),
    "pt f32 128 tensors": Case(128, save=torch.save, load=load_torch),
    "pt f32 100k tensors": Case(100_000, save=torch.save),
    "pt f32 one transposed": Case(1, save=save_transposed, save_expected=save_file),
    "npz f32 128 tensors": Case(128, save=numpy_saver(np.savez)),
    "npz f32 one deflated": Case(1, save=numpy_saver(np.savez_compressed)),
    **{
        f"quantised {name} against bf16": Case(
            32, torch.bfloat16, save, save_expected=ORIGINAL_SAVERS.get(name, save_file)
        )
        for name, save in SAVERS.items()
    },
    "small 10k of 64 elements": Case(10_000, shape=(64,)),
    "small 100k of 64 elements": Case(100_000, shape=(64,)),
}


def write(case: Case, size: int, paths: list[Path], is_quantised: bool) -> None:
    """Unless one is quantised, the two sides differ by one step in every eighth element."""
    length = size // case.tensors // case.dtype.itemsize
    shape = case.shape or ((length // WIDTH, WIDTH) if length > 64 * WIDTH else (length,))
    whole = torch.empty(case.tensors, *shape, dtype=case.dtype)
    noise = (0.02 * torch.randn(10_000_019)).to(case.dtype)
    for part in whole.view(-1).split(len(noise)):  # type: ignore[no-untyped-call]
        part.copy_(noise[: len(part)])
    codes = whole.view(torch.int32 if case.dtype.itemsize == 4 else torch.int16)
    for path, save in zip(paths, (case.save, case.save_expected or case.save), strict=True):
        save({f"h.{k}.weight": tensor.clone() for k, tensor in enumerate(whole)}, path)
        if not is_quantised:
            codes.view(-1)[::8] ^= 1
    os.sync()


def seconds(command: list[Any]) -> tuple[float, float]:
    """Of the clock, and of all cores."""

    def clocks() -> Any:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return np.array([time.perf_counter(), usage.ru_utime + usage.ru_stime])

    before = clocks()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    wall, cpu = clocks() - before
    return wall, cpu


def seconds_from_disk(command: list[Any], files: list[Path]) -> float:
    for path in files:
        with open(path, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return seconds(command)[0]


def peak_mib(command: list[Any]) -> tuple[int, int]:
    """Resident memory, and its anonymous part, which holds the heap and is sampled."""
    peaks = {"VmHWM": 0, "RssAnon": 0}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            for key, kib in re.findall(r"(VmHWM|RssAnon):\s*(\d+)", status):
                peaks[key] = max(peaks[key], int(kib) >> 10)
            time.sleep(0.001)
    return peaks["VmHWM"], peaks["RssAnon"]


def run(name: str, case: Case, program: str, size: int, folder: Path) -> None:
    paths = [folder / "actual.bin", folder / "expected.bin"]
    write(case, size, paths, name.startswith("quantised"))
    files = [path for path in folder.rglob("*") if path.is_file()]
    command = [program, *paths]
    resident, heap = peak_mib(command)
    rounds = [(seconds(["cat", *files]), seconds(command)) for _ in range(ROUNDS)]
    (read, _), (ours, cpu) = np.min(rounds, axis=0)
    speed_up = ""
    if case.load:
        start = time.perf_counter()
        torch.testing.assert_close(case.load(paths[0]), case.load(paths[1]))
        speed_up = f"{(time.perf_counter() - start) / ours:.0f}"
    cold = [[seconds_from_disk(own, files) for own in (["cat", *files], command)] for _ in range(2)]
    cold_read, cold_ours = np.min(cold, axis=0)
    ratios = f"{ours / read:.2f}", f"{cold_ours / cold_read:.2f} of {cold_read:.2f} s"
    cells = (name, f"{ours:.3f}", f"{cpu:.2f}", *ratios, speed_up, resident, heap)
    print("|", *(f"{cell} |" for cell in cells), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("words", nargs="*")
    parser.add_argument("--gib", type=float, default=4, help="the size of each checkpoint")
    options = parser.parse_intermixed_args()
    times = "Seconds | CPU seconds | ÷ `cat` | The same from disk | torch ÷ ours"
    print(f"| Case | {times} | Resident MiB | Heap MiB |")
    for name, case in CASES.items():
        if set(options.words) <= set(name.split()):
            with tempfile.TemporaryDirectory() as folder:
                run(name, case, options.program, int(options.gib * 2**30), Path(folder))


if __name__ == "__main__":
    main()
