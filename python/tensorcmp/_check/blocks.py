"""Arithmetic in f64 on large arrays, a block at a time, so that it needs no whole temporaries."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tensorcmp._check.frameworks import JAX, is_dense, ops

_BLOCK_LEN = 1 << 15


def _indices(shape: tuple[int, ...]) -> Iterator[tuple[Any, ...]]:
    inner = math.prod(shape[1:])
    if math.prod(shape) <= _BLOCK_LEN:
        yield (...,)
    elif inner <= _BLOCK_LEN:
        step = _BLOCK_LEN // inner
        yield from ((slice(start, start + step),) for start in range(0, shape[0], step))
    else:
        yield from ((k, *rest) for k in range(shape[0]) for rest in _indices(shape[1:]))


def _sliceable(array: Any) -> Any:
    """Each slice of a JAX array would be compiled, and a sparse tensor has none."""
    return array if is_dense(array) and ops(array) is not JAX else ops(array).on_host(array)


def blocks(array: Any) -> Iterator[Any]:
    """The values of each, in f64 or c128."""
    array = _sliceable(array)
    return (ops(array).values(array[index]) for index in _indices(tuple(array.shape)))


def blockwise(function: Callable[..., Any], *arrays: Any, out: Any) -> Any:
    """Fills `out` with a function of the arrays' values. All have one shape."""
    arrays = tuple(map(_sliceable, arrays))
    for index in _indices(out.shape):
        out[index] = function(*(ops(x).values(x[index]) for x in arrays))
    return out


def count_non_finite(array: Any) -> int:
    return sum(block.size - np.count_nonzero(np.isfinite(block)) for block in blocks(array))


def finite_part(values: Any) -> Any:
    is_finite = np.isfinite(values)
    return np.asarray(values) if is_finite.all() else np.where(is_finite, values, 0)


def norm(array: Any) -> float:
    """Of its finite values."""
    return math.hypot(*(float(np.linalg.norm(finite_part(block))) for block in blocks(array)))
