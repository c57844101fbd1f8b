"""Whatever a user passes, as a tensor or as tensors named by their path."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from tensorcmp._arrays import LazyQuantized, as_tensor, from_numpy, is_dask
from tensorcmp._files import File
from tensorcmp._native import Input, Tensor

__tracebackhide__ = True

#: Each path with its `Tensor`, or with a Dask array that is to stay where it is.
Leaves: TypeAlias = list[tuple[str, Any]]

#: What actual, expected and each extra operand hold, by keyword.
Contents: TypeAlias = dict[str, Leaves | Input]

#: The keywords of the extra operands.
ROLES = frozenset({"where", "atol", "before", "baseline", "scores"})

_NUMBERS = (int, float, complex, np.generic)
_TEXT = (str, bytes, bytearray)
_MAX_DEPTH = 100
_BARE = "(one array, not a container)"


def is_local_array(value: Any) -> bool:
    """A quick test for the arrays of the usual frameworks. Any other is found by `read`."""
    return hasattr(type(value), "__dlpack__") and not is_dask(value)


def local_array(value: Any, keyword: str) -> Tensor:
    try:
        tensor = as_tensor(value)
    except (TypeError, ValueError) as error:
        raise located(error, keyword) from None
    assert tensor is not None
    return tensor


def read(values: Mapping[str, Any]) -> Contents:
    """`values` have a `File` for each path."""
    return {keyword: _read(value, keyword) for keyword, value in values.items()}


def _read(value: Any, keyword: str) -> Leaves | Input:
    if isinstance(value, File):
        return value.input
    return value if isinstance(value, Input) else leaves(value, keyword, keeps_dask=True)


def has_dask(contents: Contents) -> bool:
    for own in contents.values():
        if type(own) is list:
            for _, tensor in own:
                if type(tensor) is not Tensor:
                    return True
    return False


def _bare(own: Leaves | Input) -> Any:
    """The array, if there is one and it is in no container."""
    return own[0][1] if type(own) is list and len(own) == 1 and not own[0][0] else None


def is_bare_pair(contents: Contents) -> bool:
    return _bare(contents["actual"]) is not None and _bare(contents["expected"]) is not None


def operands(contents: Contents, by_name: bool) -> tuple[Any, ...]:
    """As `_native.run` takes them. `by_name` is for rules, which need names."""
    convert = _named if by_name or not is_bare_pair(contents) else _single
    found = {keyword: convert(own, keyword) for keyword, own in contents.items()}
    return found.pop("actual"), found.pop("expected"), found


def _single(own: Leaves | Input, keyword: str) -> Tensor | Input:
    if isinstance(own, Input):
        return own
    if (tensor := _bare(own)) is None:
        raise ValueError(
            f"{keyword} is a container of arrays, but actual and expected are one array each"
        )
    assert isinstance(tensor, Tensor)
    return tensor


def _named(own: Leaves | Input, keyword: str) -> Input:
    if isinstance(own, Input):
        return own
    if keyword in ROLES and (tensor := _bare(own)) is not None:
        # One array serves every tensor that it fits.
        return Input.of_leaves(keyword, [(_BARE, tensor)], names_matter=False)
    return named(own, keyword, _BARE)


def named(contents: Leaves, keyword: str, whole: str) -> Input:
    """`whole` is the name for a tensor that is in no container."""
    return Input.of_leaves(keyword, [(path or whole, tensor) for path, tensor in contents])


def leaves(value: Any, keyword: str, keeps_dask: bool = False) -> Leaves:
    """Every tensor in `value` with its path, which is empty if `value` is itself one."""
    if value is None:
        raise TypeError(f"{keyword} is None")
    return list(_walk(value, "", keyword, 0, keeps_dask))


def _walk(
    value: Any, path: str, keyword: str, depth: int, keeps_dask: bool
) -> Iterator[tuple[str, Any]]:
    try:
        if depth > _MAX_DEPTH:
            raise ValueError("it is nested too deeply, or contains itself")
        if keeps_dask and is_dask(value):
            # A type that we do not know is refused here, where its path is known.
            from_numpy(np.empty(0, value.dtype))
            tensor = value
        elif keeps_dask and isinstance(value, LazyQuantized):
            tensor = value
        else:
            tensor = leaf(value)
    except (TypeError, ValueError) as error:
        raise located(error, f"{keyword} at {path}" if path else keyword) from None
    if tensor is not None:
        yield path, tensor
    elif depth > 0 and isinstance(value, Mapping) and not value:
        # As an empty list is, so that it is missed if the other side lacks it.
        yield path, from_numpy(np.empty(0))
    elif value is not None:
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _walk(item, _joined(path, key), keyword, depth + 1, keeps_dask)


def located(error: Exception, place: str) -> Exception:
    return (TypeError if isinstance(error, TypeError) else ValueError)(f"{place}: {error}")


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
