"""Other inputs, made from the given ones, that show what those may hide."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tensorcmp._check.calls import Arrays
from tensorcmp._check.frameworks import is_dense, is_float, ops
from tensorcmp._check.precision import BF16, F32, precision_of

_MOST_ALONE = 8


def floats(arrays: Arrays) -> Arrays:
    """Those that can be varied. Narrower floats are codes, which go with their scales."""

    def is_varied(array: Any) -> bool:
        precision = precision_of(array.dtype)
        is_wide = precision is not None and precision <= BF16
        return is_wide and is_dense(array) and math.prod(array.shape) > 1

    return {path: array for path, array in arrays.items() if is_varied(array)}


def _is_live(values: Any) -> Any:
    """Where they are no attention mask."""
    return np.isfinite(values) & (values.real > -1e4)


def _changed(array: Any, change: Callable[[Any], Any]) -> Any:
    values = np.array(ops(array).values(array))
    is_live = _is_live(values)
    values[is_live] = change(values[is_live])
    return ops(array).like(array, values)


def _data(arrays: Arrays) -> dict[str, Any]:
    """The live values of the large inputs, but for masks and probabilities."""
    sizes = {path: math.prod(array.shape) for path, array in floats(arrays).items()}
    data = {}
    for path, size in sizes.items():
        values = ops(arrays[path]).values(arrays[path])
        live = values[_is_live(values)]
        is_shares = values.real.min() >= 0 and np.abs(values.sum(-1) - 1).max() < 0.01
        if (values.ndim > 1 or size == max(sizes.values())) and live.any() and not is_shares:
            data[path] = live
    return data


def each_alone(arrays: Arrays) -> Iterator[tuple[str, Arrays]]:
    """With one float input changed, whatever it is. Its values keep their signs and their range."""
    random = np.random.default_rng(0)

    def change(x: Any) -> Any:
        return (x if x.any() else 1) * random.uniform(0.25, 0.75, x.shape)

    paths = [path for path, x in arrays.items() if is_float(x) and is_dense(x)]
    for path in paths[:_MOST_ALONE]:
        values = ops(arrays[path]).values(arrays[path])
        is_live = _is_live(values)
        # A kernel may know a mask's pattern without reading it.
        if is_live.any() and (is_live.all() or values[is_live].any()):
            yield path, arrays | {path: _changed(arrays[path], change)}


def _rms(values: Any) -> float:
    return float(np.sqrt(np.mean(np.abs(values) ** 2)))


def _tied(values: Any) -> Any:
    step = 2.0 ** math.floor(math.log2(_rms(values) or 1))
    return np.round(values / step) * step


def of_values(arrays: Arrays) -> Iterator[tuple[str, Arrays]]:
    """Each with its description."""
    data = _data(arrays)

    def changed(change: Callable[[Any], Any], *paths: str) -> Arrays:
        return arrays | {path: _changed(arrays[path], change) for path in paths}

    positive = [path for path, live in data.items() if live.real.min() >= 0]
    if positive:
        yield f"{' and '.join(positive)} centred", changed(lambda x: x - x.mean(), *positive)
    for path in list(data)[:2]:
        yield f"{path} times 0.001", changed(lambda x: x * 1e-3, path)
    for path in list(data)[:1]:
        yield f"{path} times 40", changed(lambda x: x * 40, path)
        yield f"{path} raised by 3 times its RMS", changed(lambda x: x + 3 * _rms(x), path)
        yield f"{path} lowered by 6 times its RMS", changed(lambda x: x - 6 * _rms(x), path)
        yield f"{path} lowered, times 40", changed(lambda x: 40 * (x - 6 * _rms(x)), path)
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
