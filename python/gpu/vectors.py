"""The conformance vectors, run on whatever device `upload` puts bytes on."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import tensorcmp

FOLDER = Path(__file__).parents[2] / "crates/tensorcmp/tests/conformance"
CRITERIA = ("cutlass", "migraphx", "numpy", "onednn", "paddle", "torch", "xla")

Case = dict[str, Any]


def cases() -> Iterator[Case]:
    for name in CRITERIA:
        yield from map(json.loads, (FOLDER / f"{name}.jsonl").read_text().splitlines())


def faults(
    case: Case, upload: Callable[[bytes], Any], device: str, least_len: int = 0
) -> Iterator[str]:
    """What differs from the record. With `least_len`, the elements are repeated to that many."""
    close = [flag == "1" for flag in case.get("close") or ""]
    copies = max(1, -(-least_len // len(close))) if close else 1
    types = case["dtype"], case.get("expected_dtype") or case["dtype"]
    actual, expected = (
        tensorcmp.Tensor.from_bytes(
            upload(_bytes(case[side]) * copies), dtype, [_count(case[side], dtype) * copies]
        )
        for side, dtype in zip(("actual", "expected"), types, strict=True)
    )
    rule = _criterion(case)
    entry = tensorcmp.compare(actual, expected, criterion=rule).to_dict()["tensors"][0]
    # The vectors mark a mistrusted tensor as not passed, but upstream lets it through.
    passed = case["passed"] or case.get("state") == "mistrusted"
    checks = {"device": entry["device"] == device or actual.shape == (0,)}
    # Repeating keeps each element's verdict, but can move a whole-tensor one.
    if copies == 1 or case["criterion"] != "migraphx":
        checks["report"] = (entry["verdict"] == "pass") == passed
        checks["verdict"] = tensorcmp.allclose(actual, expected, criterion=rule) == passed
    if close:
        found = tensorcmp.isclose(actual, expected, criterion=rule)
        checks["elements"] = bool((found.reshape(copies, -1) == close).all())
    yield from (f"{case['id']} x{copies}: {name}" for name, holds in checks.items() if not holds)


def _count(codes: str, dtype: str) -> int:
    """A complex number has a code for each part."""
    return len(codes.split()) // (2 if dtype.startswith("c") else 1)


def _bytes(codes: str) -> bytes:
    return b"".join(bytes.fromhex(code)[::-1] for code in codes.split())


def _criterion(case: Case) -> str:
    def text(value: Any) -> str:
        return f"{value[0]!r}{value[1]:+}j" if isinstance(value, list) else json.dumps(value)

    settings = ",".join(f"{key}={text(value)}" for key, value in case["params"].items())
    return f"{case['criterion']}:{settings}"
