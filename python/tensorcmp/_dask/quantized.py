"""Codes in a Dask array, which each task decodes a chunk at a time."""

import math
from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np
from numpy.typing import NDArray

from tensorcmp._arrays import LazyQuantized, as_tensor
from tensorcmp._native import Tensor

__tracebackhide__ = True


def lazily(
    codes: Any,
    scales: Any,
    zeros: Any,
    block: Sequence[int] | None,
    factor: float,
    swizzled: bool,
) -> LazyQuantized:
    if any(map(math.isnan, codes.shape)):
        raise ValueError("the shape of the codes is unknown; call compute_chunk_sizes() first")
    scales = da.asarray(scales)
    zeros = None if zeros is None else da.asarray(zeros)
    # Views of no data get the same checks and the same name as any others.
    blank = [
        None if x is None else np.broadcast_to(np.zeros((), x.dtype), x.shape)
        for x in (codes, scales, zeros)
    ]
    name = _view(blank, block, factor, swizzled)._format
    sizes = _sizes(codes.shape, scales.shape, block)
    counts = [-(-extent // size) for extent, size in zip(codes.shape, sizes, strict=True)]
    if swizzled:
        scales = _unswizzled(scales, counts)
    parts = [scales] if zeros is None else [scales, zeros]
    if math.prod(counts) == 1:
        parts, own_block = [part.reshape(()) for part in parts], None
    else:
        whole = [max(1, n // size) * size for n, size in zip(codes.chunksize, sizes, strict=True)]
        codes, own_block = codes.rechunk(whole), sizes
        chunks = [n // size for n, size in zip(whole, sizes, strict=True)]
        parts = [_spread(part, counts).rechunk(chunks) for part in parts]

    def decoded(is_steps: bool) -> Any:
        axes = tuple(range(codes.ndim))
        pairs = [x for part in (codes, *parts) for x in (part, axes[: part.ndim])]
        return da.blockwise(
            _decode,
            axes,
            *pairs,
            align_arrays=False,
            adjust_chunks=dict(enumerate(codes.chunks)),
            meta=np.empty((0,) * codes.ndim, np.float32),
            block=own_block,
            factor=factor,
            is_steps=is_steps,
        )

    return LazyQuantized(decoded(False), decoded(True), name)


def _view(
    parts: Sequence[Any], block: Sequence[int] | None, factor: float, swizzled: bool
) -> Tensor:
    codes, scales, zeros = (as_tensor(part) for part in (*parts, None)[:3])
    assert codes is not None
    assert scales is not None
    return Tensor._from_codes((codes, scales, zeros), block, factor, swizzled, None)


def _decode(
    *parts: Any, block: Sequence[int] | None, factor: float, is_steps: bool
) -> NDArray[np.float32]:
    view = _view(parts, block, factor, False)
    # Alone in its chunk, an empty block would be taken for a whole tensor, and keep its step.
    if is_steps and block is not None and parts[1].size == 1:
        is_steps = bool(np.frombuffer(view._decoded(False), np.float32).any())
    return np.frombuffer(view._decoded(is_steps), np.float32).reshape(view.shape)


def _sizes(shape: Sequence[int], scales: Sequence[int], block: Sequence[int] | None) -> list[int]:
    """A block's extent along each axis. The core has checked that there is one."""
    if not scales or (block is None and math.prod(scales) == 1):
        block = shape
    elif block is None:
        block = [n // max(count, 1) for n, count in zip(shape, scales, strict=True)]
    full = [*(1 for _ in shape), *block][len(block) :]
    return [max(1, min(size, n)) for size, n in zip(full, shape, strict=True)]


def _spread(part: Any, counts: Sequence[int]) -> Any:
    if part.size == 1:
        return da.broadcast_to(part.reshape(()), counts)
    return part.reshape(counts)


def _unswizzled(scales: Any, counts: Sequence[int]) -> Any:
    *batch, rows, columns = [1, 1, *counts]
    across = -(-columns // 4)
    if scales.size != math.prod(batch) * -(-rows // 128) * across * 512:
        batch, rows = [1], math.prod(batch) * rows
    tiles = scales.ravel().rechunk(across * 512 * max(1, 2**13 // across))
    plain = tiles.reshape(-1, across, 32, 4, 4).transpose(0, 3, 2, 1, 4).reshape(-1, across * 4)
    return plain.reshape(math.prod(batch), -1, across * 4)[:, :rows, :columns].reshape(counts)
