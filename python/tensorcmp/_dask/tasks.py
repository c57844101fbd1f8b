"""What runs on the workers."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tensorcmp._arrays import as_tensor
from tensorcmp._dask.geometry import Box, Index, Share, boxes, extents, origin, volume
from tensorcmp._native import VERSION, Comparison, Input, Tensor, Worker

#: Makes the client's comparison anew.
Recipe: TypeAlias = Callable[[], Comparison]

#: A box of an array, after the coordinates of its first element.
Patch: TypeAlias = tuple[Index, Any]

#: The type and the codes of a share of a side that the client holds.
Shipped: TypeAlias = tuple[str, bytes] | None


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


def cut(dtype: str, box: Box, parts: Sequence[Box], copies: bool, chunk: Any) -> list[Patch]:
    """A view would keep all of the chunk alive, so slivers are copies."""
    _checked(chunk, dtype, box)

    def take(part: Box) -> Any:
        if part == box:
            return chunk
        bounds = zip(part, origin(box), strict=True)
        view = chunk[tuple(slice(start - first, end - first) for (start, end), first in bounds)]
        return view.copy() if copies else view

    return [(origin(part), take(part)) for part in parts]


def scan(
    recipe: Recipe,
    order: bytes,
    shape: Index,
    share: Share,
    shipped: Sequence[Shipped],
    *cuts: Sequence[list[Patch]],
) -> bytes:
    sides = []
    for own, side in zip(shipped, cuts, strict=True):
        patches = [(at, _tensor(part)) for patches in side for at, part in patches]
        patches += _unpacked(*own, boxes(share, shape)) if own else []
        sides.append(sorted(patches, key=lambda patch: patch[0]))
    return Worker.scan(recipe(), order, share, sides)


def _unpacked(dtype: str, codes: bytes, parts: Sequence[Box]) -> list[tuple[Index, Tensor]]:
    patches, rest = [], memoryview(codes)
    size = len(codes) // sum(map(volume, parts))
    for part in parts:
        own, rest = rest[: volume(part) * size], rest[volume(part) * size :]
        patches.append((origin(part), Tensor.from_bytes(own, dtype, extents(part))))
    return patches


def mask(recipe: Recipe, order: bytes, shape: Index, box: Box, *sides: Any) -> NDArray[np.bool_]:
    close = scan(recipe, order, shape, box, *sides) if volume(box) else b""
    return np.frombuffer(bytearray(close), np.bool_).reshape(extents(box))


def compare_batch(recipe: Recipe, files: Sequence[tuple[str, Any]], order: bytes) -> bytes:
    inputs = (Input.of_file(path, description) for path, description in files)
    return Worker.compare_batch(recipe(), order, *inputs)


def boxed(answer: bytes) -> NDArray[np.object_]:
    return np.array([answer], object)
