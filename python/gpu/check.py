"""Checks the CUDA back end on a real card, and measures it. It needs tensorcmp and torch."""

import argparse
import sys
import time
from collections.abc import Callable

import torch
import vectors

import tensorcmp

# From this size on, a tensor gets the kernel that is built for its types.
SPECIALISED_LEN = 1 << 18
HOT_TYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
GPU = "cuda:0"


def upload(data: bytes) -> torch.Tensor:
    return torch.frombuffer(bytearray(b"\0" + data), dtype=torch.uint8)[1:].to(GPU)


def conformance() -> list[str]:
    cases = list(vectors.cases())
    hot = [case for case in cases if case["dtype"] in HOT_TYPES]
    print(f"{len(cases)} vectors, and {len(hot)} of them repeated for the fast kernels")
    runs = [(case, 0) for case in cases] + [(case, SPECIALISED_LEN) for case in hot]
    return [fault for case, size in runs for fault in vectors.faults(case, upload, GPU, size)]


def stream_ordering() -> list[str]:
    """A write that is still queued on a side stream must be seen."""

    class Foreign:
        """Takes the way of CuPy and JAX, on which the producer orders our stream after its own."""

        def __init__(self, tensor: torch.Tensor) -> None:
            self.__dlpack__ = tensor.__dlpack__
            self.__dlpack_device__ = tensor.__dlpack_device__

    faults = []
    wrappers: dict[str, Callable[[torch.Tensor], object]] = {
        "torch": lambda x: x,
        "DLPack": Foreign,
    }
    for name, wrap in wrappers.items():
        actual, expected = torch.ones(2, 1 << 20, device=GPU)
        busy = torch.ones(8192, 8192, device=GPU)
        # Loading a kernel can drain the stream, so each is run once beforehand.
        actual[-1:].fill_(1)
        tensorcmp.allclose(actual, expected, atol=0.5)
        with torch.cuda.stream(torch.cuda.Stream()):  # type: ignore[no-untyped-call]
            for _ in range(8):
                busy = busy @ busy
            actual[-1:].fill_(2)
            if torch.cuda.current_stream().query():
                faults.append(f"{name}: the write was done too soon to tell")
            if tensorcmp.allclose(wrap(actual), wrap(expected), atol=0.5):
                faults.append(f"{name}: a queued write was missed")
        torch.cuda.synchronize()
    return faults


def large_indices() -> list[str]:
    size = (1 << 32) + 1000
    if torch.cuda.mem_get_info()[0] < 3 * size:
        print("too little memory to try more than 2^32 elements")
        return []
    actual, expected = torch.zeros(2, size, dtype=torch.uint8, device=GPU)
    actual[-3] = 1
    entry = tensorcmp.compare(actual, expected).to_dict()["tensors"][0]
    found = entry["mismatches"], [element["index"] for element in entry["worst"]]
    return [] if found == (1, [[size - 3]]) else [f"beyond 2^32 elements: {found}"]


def best_time(work: Callable[[], object], calls: int = 1) -> float:
    """Seconds a call, until the device is idle again. The first round warms up."""
    times = []
    for _ in range(11):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            work()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) / calls)
    return min(times[1:])


def fused(actual: torch.Tensor, expected: torch.Tensor) -> torch.Tensor:
    return torch.isclose(actual, expected, rtol=0.02, atol=1e-3).all()


def measure(name: str, size: int) -> None:
    """A copy moves as many bytes as a comparison reads, so their times compare directly."""
    source = torch.randn(size // 1024, 1024, device=GPU)
    expected = source.to(HOT_TYPES[name], copy=True)
    actual = source.mul_(1 + max(torch.finfo(expected.dtype).eps / 4, 2**-23)).to(expected.dtype)
    spare, compiled = torch.empty_like(actual), torch.compile(fused)
    cases: dict[str, Callable[[], object]] = {
        "verdict pass": lambda: tensorcmp.allclose(actual, expected, rtol=0.02, atol=1e-3),
        "report pass": lambda: tensorcmp.compare(actual, expected, rtol=0.02, atol=1e-3),
        "verdict pass, auto": lambda: tensorcmp.allclose(actual, expected),
        "torch.allclose": lambda: torch.allclose(actual, expected, rtol=0.02, atol=1e-3),
        "compiled isclose().all()": lambda: bool(compiled(actual, expected)),
    }
    # A failing verdict would stop early, and flatter us.
    assert tensorcmp.allclose(actual, expected) and cases["verdict pass"]()
    copy = best_time(lambda: spare.copy_(actual))
    print(f"\n{name}: a copy takes {copy * 1e3:.2f} ms, {2 * actual.nbytes / copy / 1e9:.0f} GB/s")
    for label, work in cases.items():
        try:
            seconds = best_time(work)
        except RuntimeError as error:
            # torch.compile needs a C compiler, and torch.allclose much memory.
            print(f"  {label:26} failed: {str(error).splitlines()[0]}")
            continue
        print(f"  {label:26} {seconds * 1e3:8.2f} ms {copy / seconds:6.0%} of the copy's bandwidth")


def measure_small_calls() -> None:
    actual, expected = torch.ones(2, 64, device=GPU)
    ours = best_time(lambda: tensorcmp.allclose(actual, expected, rtol=1e-3), 1000)
    theirs = best_time(lambda: torch.allclose(actual, expected, rtol=1e-3), 1000)
    print(f"\n64 elements: {ours * 1e6:.1f} µs a call; torch.allclose {theirs * 1e6:.1f} µs")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log2-size", type=int, default=30, help="elements to measure on")
    parser.add_argument("--no-checks", action="store_true", help="only measure")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        print("torch finds no CUDA device", file=sys.stderr)
        return 2
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    if not options.no_checks:
        if faults := conformance() + stream_ordering() + large_indices():
            print(*faults, f"{len(faults)} checks failed", sep="\n")
            return 1
        print("every check passed")
    for name in HOT_TYPES:
        measure(name, 1 << options.log2_size)
    measure_small_calls()
    return 0


if __name__ == "__main__":
    sys.exit(main())
