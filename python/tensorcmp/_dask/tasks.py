"""What runs on the workers."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tensorcmp._arrays import as_tensor
from tensorcmp._dask.geometry import Box, Partition, extents, origin, volume
from tensorcmp._native import VERSION, Input, Tensor, Worker

#: The caller's own functions, which the criteria in a request know by their numbers.
Checks: TypeAlias = Sequence[Callable[..., object]]

#: A box of an operand, and an array that broadcasts to it.
Piece: TypeAlias = tuple[Box, Any]


class Codes(NamedTuple):
    """Elements that the client has sent."""

    data: bytes
    dtype: str
    shape: tuple[int, ...]


def task(function: Callable[..., Any], *arguments: Any) -> Callable[..., Any]:
    """`function` with its first arguments, for a worker."""
    return partial(run, VERSION, function.__name__, *arguments)


def run(version: str, name: str, *arguments: Any) -> Any:
    """This keeps its name and its place in every release, so that any worker can object."""
    if version != VERSION:
        raise RuntimeError(
            f"the client has tensorcmp {version}, but a worker has {VERSION}; they must be the same"
        )
    return globals()[name](*arguments)


def _tensor(chunk: Any) -> Tensor:
    tensor = as_tensor(np.asarray(chunk) if np.isscalar(chunk) else chunk)
    if tensor is None:
        raise TypeError(f"a chunk that is a {type(chunk).__name__} cannot be compared")
    return tensor


def _checked(chunk: Any, dtype: str, box: Box) -> Tensor:
    """Dask takes the word of whoever built the graph for these."""
    tensor = _tensor(chunk)
    if (tensor.dtype, tensor.shape) != (dtype, extents(box)):
        raise ValueError(
            f"the Dask array's chunk at {list(origin(box))} should be {dtype} "
            f"{list(extents(box))}, but is {tensor.dtype} {list(tensor.shape)}"
        )
    return tensor


def gather(dtype: str, box: Box, indices: NDArray[np.int64], chunk: Any) -> bytes:
    return Worker.codes_at(_checked(chunk, dtype, box), indices.tolist())


def cut(
    dtype: str, box: Box, parts: Sequence[tuple[Box, Box]], copies: bool, chunk: Any
) -> list[Piece]:
    """Each part comes with the box that it stands for.

    A view would keep all of the chunk alive, so slivers are copies.
    """
    _checked(chunk, dtype, box)

    def take(part: Box) -> Any:
        if part == box:
            return chunk
        bounds = zip(part, origin(box), strict=True)
        view = chunk[tuple(slice(start - first, end - first) for (start, end), first in bounds)]
        return view.copy() if copies else view

    return [(whole, take(part)) for part, whole in parts]


def scan(
    checks: Checks,
    request: bytes,
    partition: Partition,
    sent: Sequence[list[Piece]],
    *cuts: Sequence[list[Piece]],
) -> bytes:
    """For each operand, `sent` has the client's pieces, and `cuts` those of each chunk."""
    operands = []
    for own, by_chunk in zip(sent, cuts, strict=True):
        pieces = sorted(itertools.chain(own, *by_chunk), key=lambda piece: origin(piece[0]))
        operands.append([(origin(box), _filling(box, part)) for box, part in pieces])
    return Worker(checks).run_task(request, partition, operands)


def _filling(box: Box, part: Any) -> Tensor:
    """A view, in which the elements repeat if there are too few."""
    if not isinstance(part, Codes):
        fits = np.shape(part) == extents(box)
        return _tensor(part if fits else np.broadcast_to(part, extents(box)))
    size = len(part.data) // math.prod(part.shape)
    codes = np.frombuffer(part.data, f"S{size}").reshape(part.shape)
    tensor = Tensor._from_buffer(np.broadcast_to(codes, extents(box)), part.dtype)
    assert tensor is not None
    return tensor


def element_verdicts(checks: Checks, request: bytes, box: Box, *pieces: Any) -> NDArray[np.bool_]:
    close = scan(checks, request, box, *pieces) if volume(box) else b""
    return np.frombuffer(bytearray(close), np.bool_).reshape(extents(box))


def compare_batch(checks: Checks, files: Mapping[str, tuple[str, Any]], request: bytes) -> bytes:
    inputs = {role: Input.of_file(*file) for role, file in files.items()}
    return Worker(checks).run_batch(request, (inputs.pop("actual"), inputs.pop("expected"), inputs))


def boxed(answer: bytes) -> NDArray[np.object_]:
    return np.array([answer], object)
