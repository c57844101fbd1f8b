"""Other inputs, made from the given ones, that show what those may hide."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tensorcmp._check.blocks import blocks, blockwise
from tensorcmp._check.calls import Arrays
from tensorcmp._check.frameworks import is_dense, is_float, ops
from tensorcmp._check.precision import BF16, F32, MASK, precision_of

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
    return np.isfinite(values) & (values.real > MASK)


def _changed(array: Any, change: Callable[[Any], Any]) -> Any:
    def of_block(values: Any) -> Any:
        return np.where(_is_live(values), change(values), values)

    kind = complex if "complex" in str(array.dtype) else float
    with np.errstate(all="ignore"):
        return ops(array).like(array, blockwise(of_block, array, out=np.empty(array.shape, kind)))


class _Live:
    """The statistics of an array's values, without its masks."""

    def __init__(self, array: Any) -> None:
        count, total, norm, self.least = 0, 0.0, 0.0, math.inf
        for block in blocks(array):
            live = block[_is_live(block)]
            count, total = count + live.size, total + live.sum()
            norm = math.hypot(norm, np.linalg.norm(live))
            self.least = min(self.least, live.real.min(initial=math.inf))
        self.is_all = count == math.prod(array.shape)
        self.mean, self.rms = total / max(count, 1), norm / math.sqrt(max(count, 1))


def _is_shares(array: Any) -> bool:
    values = ops(array).values(array)
    return bool(values.real.min() >= 0 and np.abs(values.sum(-1) - 1).max() < 0.01)


def _data(arrays: Arrays) -> dict[str, _Live]:
    """The large inputs, but for masks and probabilities."""
    sizes = {path: math.prod(array.shape) for path, array in floats(arrays).items()}
    large = [k for k, size in sizes.items() if arrays[k].ndim > 1 or size == max(sizes.values())]
    data = {path: _Live(arrays[path]) for path in large if not _is_shares(arrays[path])}
    return {path: live for path, live in data.items() if live.rms}


def each_alone(arrays: Arrays) -> Iterator[tuple[str, Arrays]]:
    """With one float input changed, whatever it is. Its values keep their signs and their range."""
    random = np.random.default_rng(0)

    def change(x: Any, is_zero: bool) -> Any:
        return (1 if is_zero else x) * random.uniform(0.25, 0.75, x.shape)

    paths = [path for path, x in arrays.items() if is_float(x) and is_dense(x)]
    for path in paths[:_MOST_ALONE]:
        live = _Live(arrays[path])
        # A kernel may know a mask's pattern without reading it.
        if live.rms or (live.is_all and math.prod(arrays[path].shape)):
            own = functools.partial(change, is_zero=not live.rms)
            yield path, arrays | {path: _changed(arrays[path], own)}


def of_values(arrays: Arrays) -> Iterator[tuple[str, Arrays]]:
    """The inputs that each changes, with its description."""
    data = _data(arrays)
    if not data:
        return
    if positive := [path for path, live in data.items() if live.least >= 0]:
        yield (
            f"{' and '.join(positive)} centred",
            {k: _moved(arrays[k], -data[k].mean) for k in positive},
        )
    first, *rest = data
    for paths in [[first], rest[:1], [first, *rest]] if rest else [[first]]:
        yield f"{' and '.join(paths)} times 0.001", {k: _moved(arrays[k], 0, 1e-3) for k in paths}
    rms, random = data[first].rms, np.random.default_rng(0)
    step = 2.0 ** math.floor(math.log2(rms))
    changes: dict[str, Callable[[Any], Any]] = {
        " times 40": lambda x: x * 40,
        " with outliers": lambda x: np.where(random.random(x.shape) < 0.01, x * 100, x),
        " raised by 3 times its RMS": lambda x: x + 3 * rms,
        " lowered by 6 times its RMS": lambda x: x - 6 * rms,
        " lowered, times 40": lambda x: 40 * (x - 6 * rms),
        " rounded to have ties": lambda x: np.round(x / step) * step,
    }
    for words, change in changes.items():
        yield first + words, {first: _changed(arrays[first], change)}


def _moved(array: Any, offset: Any, factor: float = 1) -> Any:
    return _changed(array, lambda x: x * factor + offset)


def far_from_zero(arrays: Arrays) -> tuple[str, Arrays] | None:
    """The first input, raised so far that half of its digits are left, and none of its square's."""
    path, live = next(iter(_data(arrays).items()), ("", None))
    precision = live and precision_of(arrays[path].dtype)
    # Sums of 16-bit inputs are kept in f32, which has room for their squares.
    if not (live and precision and precision <= F32):
        return None
    times = 2 ** math.floor(-math.log2(precision.roundoff) / 2)
    return f"{path} raised by {times:,} times its RMS", {
        path: _moved(arrays[path], times * live.rms)
    }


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
    return arrays | {k: ops(x := arrays[k]).cast(x, "float32") for k in narrow}


def nudged(arrays: Arrays) -> Arrays:
    """Each float, moved by a few of its own steps, so that all later roundings fall otherwise."""
    random = np.random.default_rng(0)

    def nudge(array: Any) -> Any:
        share = 4 * (precision_of(array.dtype) or F32).roundoff
        return _changed(array, lambda x: x * (1 + share * random.uniform(-1, 1, x.shape)))

    return arrays | {path: nudge(array) for path, array in floats(arrays).items()}


def of_sizes(sizes: dict[str, int]) -> Iterator[tuple[str, dict[str, int]]]:
    """Each with the name of the one extent that differs."""
    for name, extent in sizes.items():
        for other in (extent + 1 + extent % 2, 1):
            if other != extent:
                yield name, sizes | {name: other}
