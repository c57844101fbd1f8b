"""Whatever a user passes, as a tensor or as tensors named by their path."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tensorcmp._arrays import as_tensor, from_numpy
from tensorcmp._files import PATHS, File, with_files
from tensorcmp._native import Input, Tensor

__tracebackhide__ = True

Leaves = list[tuple[str, Tensor]]

#: Gives a view of an array that is to stay where it is, and `None` for any other value.
Adopt = Callable[[Any], Tensor | None] | None

_NUMBERS = (int, float, complex, np.generic)
_TEXT = (str, bytes, bytearray)
_MAX_DEPTH = 100
_from_buffer = Tensor._from_buffer


def operands(actual: Any, expected: Any) -> tuple[Tensor, Tensor] | tuple[Input, Input]:
    if type(actual) is np.ndarray and type(expected) is np.ndarray:
        # Test suites make millions of these calls, so the usual arrays skip every other layer.
        return (
            _from_buffer(actual) or from_numpy(actual),
            _from_buffer(expected) or from_numpy(expected),
        )
    if isinstance(actual, PATHS) or isinstance(expected, PATHS):
        actual, expected = with_files((actual, expected), {})
    sides = _read(actual, "actual"), _read(expected, "expected")
    match sides:
        case [("", ours)], [("", theirs)]:
            return ours, theirs
    return _named(sides[0], "actual"), _named(sides[1], "expected")


def all_operands(
    actual: Any, expected: Any, baseline: Any, by_name: bool, adopt: Adopt = None
) -> list[Tensor | Input]:
    """As `operands`, with the baseline if there is one. `by_name` is for rules, which need names."""
    values = {"actual": actual, "expected": expected}
    if baseline is not None:
        values["baseline"] = baseline
    sides = {side: _read(value, side, adopt) for side, value in values.items()}
    bare: list[Tensor | Input] = []
    for contents in sides.values():
        match contents:
            case [("", tensor)]:
                bare.append(tensor)
    if len(bare) == len(sides) and not by_name:
        return bare
    return [_named(contents, side) for side, contents in sides.items()]


def _read(value: Any, side: str, adopt: Adopt = None) -> Leaves | Input:
    return value.input if isinstance(value, File) else leaves(value, side, adopt)


def _named(contents: Leaves | Input, side: str) -> Input:
    return (
        contents
        if isinstance(contents, Input)
        else named(contents, side, "(one array, not a container)")
    )


def named(contents: Leaves, side: str, whole: str) -> Input:
    """`whole` is the name for a tensor that is in no container."""
    return Input.of_leaves(side, [(path or whole, tensor) for path, tensor in contents])


def leaves(value: Any, side: str, adopt: Adopt = None) -> Leaves:
    """Every tensor in `value` with its path, which is empty if `value` is itself one."""
    if value is None:
        raise TypeError(f"{side} is None")
    return list(_walk(value, "", side, 0, adopt))


def _walk(
    value: Any, path: str, side: str, depth: int, adopt: Adopt
) -> Iterator[tuple[str, Tensor]]:
    try:
        if depth > _MAX_DEPTH:
            raise ValueError("it is nested too deeply, or contains itself")
        tensor = (adopt and adopt(value)) or leaf(value)
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{side} at {path}: {error}" if path else f"{side}: {error}") from None
    if tensor is not None:
        yield path, tensor
    elif depth > 0 and isinstance(value, Mapping) and not value:
        # As an empty list is, so that it is missed if the other side lacks it.
        yield path, from_numpy(np.empty(0))
    elif value is not None:
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _walk(item, _joined(path, key), side, depth + 1, adopt)


def _joined(path: str, key: object) -> str:
    if isinstance(key, str) and key:
        return f"{path}.{key}" if path else key
    return f"{path}[{_plain(key)!r}]"


def _plain(key: object) -> object:
    """NumPy's scalars are equal to Python's as keys, but print differently."""
    if type(key) is tuple:
        return tuple(map(_plain, key))
    return key.item() if isinstance(key, np.generic) else key


def leaf(value: Any) -> Tensor | None:
    """`None` for a container. `None` itself is an empty one, as a model's absent output is."""
    if value is None or isinstance(value, Mapping):
        return None
    if (tensor := as_tensor(value)) is not None:
        return tensor
    if isinstance(value, memoryview):
        return from_numpy(np.asarray(value))
    if isinstance(value, _NUMBERS):
        return _from_numbers(value, [value])
    if isinstance(value, _TEXT) or not isinstance(value, Sequence):
        hint = "; see Tensor.from_bytes" if isinstance(value, bytes | bytearray) else ""
        raise TypeError(f"a {type(value).__name__} cannot be compared{hint}")
    flat = _rectangular(value)
    return None if flat is None else _from_numbers(value, flat)


def _rectangular(rows: Sequence[Any]) -> Sequence[Any] | None:
    """The numbers in sequences that are nested as an array's axes are; `None` for any others."""
    above: set[int] = set()
    for _ in range(64):
        kinds = set(map(type, rows))
        if all(issubclass(kind, _NUMBERS) for kind in kinds):
            return rows
        if not kinds <= {list, tuple, range} or len(set(map(len, rows))) > 1:
            return None
        # A list that contains itself comes round again at a deeper level.
        if above & (level := {id(row) for row in rows if row}):
            return None
        above |= level
        rows = [item for row in rows for item in row]
    return None


def _from_numbers(value: Any, flat: Sequence[Any]) -> Tensor:
    if len(set(map(type, flat))) > 1 and any(isinstance(x, np.generic) for x in flat):
        # The common type of NumPy's scalars may hold neither of them.
        plain = [x.item() if isinstance(x, np.generic) else x for x in flat]
        array = np.array(plain).reshape(np.array(value, object).shape)
    else:
        array = np.array(value)
    if array.dtype.kind not in "iub":
        # NumPy makes floats or objects of integers that fit no one type, and says nothing.
        integers = (int(x) for x in flat if isinstance(x, int | np.integer))
        for x in integers:
            if abs(x) > 2**53 and (array.dtype.kind == "O" or float(x) != x):
                raise ValueError("no element type holds all of these numbers exactly")
    return from_numpy(array)
