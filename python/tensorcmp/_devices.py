"""Arrays that are not in host memory."""

import functools
import importlib.util
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tensorcmp._native import Tensor, look_for_nvrtc_in, tensor_in_pieces

__tracebackhide__ = True

# DLPack's number for CUDA's default stream; it forbids 0.
DEFAULT_STREAM = 1


def on_cuda(capsule: Any, stream: int, negated: bool = False, conjugated: bool = False) -> Tensor:
    """The elements must be ready for work on `stream`, where they are then compared."""
    _point_to_nvrtc()
    return Tensor._from_dlpack(capsule, negated, conjugated, stream)


@functools.cache
def _point_to_nvrtc() -> None:
    """pip and conda put it where the system's loader does not look."""
    spec = importlib.util.find_spec("nvidia")
    roots = (spec and spec.submodule_search_locations) or []
    wheels = [folder for root in roots for folder in sorted(Path(root).glob("cu*/lib"))]
    look_for_nvrtc_in([*wheels, Path(sys.prefix, "lib")])


def in_pieces(array: Any, to_host: Callable[[Any], Tensor]) -> Tensor:
    """For a device that we cannot compute on. The host holds one small piece at a time."""
    flat = array.reshape(-1)
    first = to_host(flat[:1])
    if first.shape != (1,):
        # It is empty, or has two elements to a byte and cannot be cut between them.
        return to_host(array)

    def fetch(part: slice | list[int]) -> Tensor:
        return to_host(flat[part if isinstance(part, slice) else np.array(part)])

    return tensor_in_pieces(fetch, first.dtype, array.shape)
