"""Arrays that are not in host memory."""

import functools
import importlib.util
import sys
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from tensorcmp._native import Tensor, look_for_nvrtc_in, rocm_fault, tensor_in_pieces

__tracebackhide__ = True

# DLPack's numbers for the default streams. For CUDA it forbids 0.
CUDA_STREAM = 1
ROCM_STREAM = 0


def on_gpu(capsule: Any, stream: int, negated: bool = False, conjugated: bool = False) -> Tensor:
    """The elements must be ready for work on `stream`, where they are then compared."""
    _point_to_nvrtc()
    return Tensor._from_dlpack(capsule, negated, conjugated, stream)


@functools.cache
def rocm_works(ordinal: int) -> bool:
    """Whether an AMD GPU gets some known answers right. If not, this warns once."""
    if fault := rocm_fault(ordinal):
        warnings.warn(fault, RuntimeWarning, stacklevel=2)
    return fault is None


@functools.cache
def _point_to_nvrtc() -> None:
    """pip and conda put it where the system's loader does not look."""
    spec = importlib.util.find_spec("nvidia")
    roots = (spec and spec.submodule_search_locations) or []
    wheels = [folder for root in roots for folder in sorted(Path(root).glob("cu*/lib"))]
    look_for_nvrtc_in([*wheels, Path(sys.prefix, "lib")])


def in_pieces(
    array: Any,
    to_host: Callable[[Any], Tensor],
    context: Callable[[], AbstractContextManager[Any]] = nullcontext,
) -> Tensor:
    """For a device that we cannot compute on. The host holds one small piece at a time."""
    with context():
        flat = array.reshape(-1)

    def fetch(part: slice | list[int]) -> Tensor:
        with context():
            return to_host(flat[part if isinstance(part, slice) else np.array(part)])

    first = fetch(slice(1))
    if first.shape != (1,):
        # It is empty, or has two elements to a byte and cannot be cut between them.
        return to_host(array)
    return tensor_in_pieces(fetch, first.dtype, array.shape)


def jax_in_pieces(array: Any, to_host: Callable[[Any], Tensor]) -> Tensor:
    """Over a mesh's explicit axes, JAX would ask us how to shard each piece."""
    jax, mesh = sys.modules["jax"], getattr(array.sharding, "mesh", None)
    if mesh is None or not getattr(mesh, "explicit_axes", ()):
        return in_pieces(array, to_host)
    automatic = jax.sharding.Mesh(mesh.devices, mesh.axis_names)
    array = jax.device_put(array, jax.NamedSharding(automatic, array.sharding.spec))
    return in_pieces(array, to_host, lambda: jax.set_mesh(automatic))
