"""Other inputs, made from the given ones, that show what those may hide."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tensorcmp._check.calls import Arrays
from tensorcmp._check.frameworks import is_dense, is_float, ops
from tensorcmp._check.precision import BF16, F32, precision_of


def floats(arrays: Arrays) -> Arrays:
    """Those that can be varied. Narrower floats are codes, which go with their scales."""

    def is_varied(array: Any) -> bool:
        precision = precision_of(array.dtype)
        is_wide = precision is not None and precision <= BF16
        return is_wide and is_dense(array) and math.prod(array.shape) > 1

    return {path: array for path, array in arrays.items() if is_varied(array)}


def _data(arrays: Arrays) -> Arrays:
    """The large inputs, but for masks and probabilities."""
    sizes = {path: math.prod(array.shape) for path, array in floats(arrays).items()}
    data = {}
    for path, size in sizes.items():
        values = ops(arrays[path]).values(arrays[path])
        is_mask = not np.isfinite(values).all() or values.real.min() <= -1e4
        is_shares = values.real.min() >= 0 and np.abs(values.sum(-1) - 1).max() < 0.01
        is_large = values.ndim > 1 or size == max(sizes.values())
        if is_large and values.any() and not (is_mask or is_shares):
            data[path] = arrays[path]
    return data


def _rms(values: Any) -> float:
    return float(np.sqrt(np.mean(np.abs(values) ** 2)))


def _tied(values: Any) -> Any:
    step = 2.0 ** math.floor(math.log2(_rms(values) or 1))
    return np.round(values / step) * step


def of_values(arrays: Arrays) -> Iterator[tuple[str, Arrays]]:
    """Each with its description."""
    data = _data(arrays)

    def changed(change: Callable[[Any], Any], *paths: str) -> Arrays:
        own = {path: data[path] for path in paths}
        return arrays | {k: ops(x).like(x, change(ops(x).values(x))) for k, x in own.items()}

    positive = [path for path, x in data.items() if ops(x).values(x).real.min() >= 0]
    if positive:
        yield f"{' and '.join(positive)} centred", changed(lambda x: x - x.mean(), *positive)
    for path in list(data)[:2]:
        yield f"{path} times 0.001", changed(lambda x: x * 1e-3, path)
    for path in list(data)[:1]:
        yield f"{path} times 40", changed(lambda x: x * 40, path)
        yield f"{path} raised by 3 times its RMS", changed(lambda x: x + 3 * _rms(x), path)
        yield f"{path} lowered by 6 times its RMS", changed(lambda x: x - 6 * _rms(x), path)
        yield f"{path} rounded to have ties", changed(_tied, path)


def strided(arrays: Arrays) -> Arrays:
    """Copies, of which the floats are views with gaps."""
    varied = floats(arrays)
    return {k: ops(x).strided(x) if k in varied else ops(x).copy(x) for k, x in arrays.items()}


def in_f32(arrays: Arrays) -> Arrays | None:
    """`None` if no input has 16 bits."""
    narrow = [
        k for k, x in arrays.items() if is_float(x) and F32 < (precision_of(x.dtype) or F32) <= BF16
    ]
    if not narrow or not all(
        is_dense(x) and "complex" not in str(x.dtype) for x in arrays.values()
    ):
        return None
    return arrays | {k: ops(x := arrays[k]).like(x, ops(x).values(x), "float32") for k in narrow}


def of_sizes(sizes: dict[str, int]) -> Iterator[tuple[str, dict[str, int]]]:
    """Each with the name of the one extent that differs."""
    for name, extent in sizes.items():
        for other in (extent + 1 + extent % 2, 1):
            if other != extent:
                yield name, sizes | {name: other}
