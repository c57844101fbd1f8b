"""Tables and columns, whose `__array__` rounds integers that stand beside floats or nulls."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

__tracebackhide__ = True


def exact_array(container: Any) -> NDArray[Any]:
    """What `__array__` gives, unless that has lost some of the container's values."""
    array: NDArray[Any] = np.asanyarray(container)
    if array.dtype.char in "fdFD" and any(_is_rounded(*c) for c in _columns(container, array)):
        raise ValueError(
            f"no element type holds all the numbers of this {type(container).__name__} exactly; "
            "pass a mapping of its columns, without missing values"
        )
    return array


def _columns(container: Any, array: NDArray[Any]) -> Iterable[tuple[Any, NDArray[Any]]]:
    """Each column with its part of the array. Whatever is no table is one column."""
    # The class is asked, as a table's own attributes include its columns.
    kind = type(container) if array.ndim == 2 else None
    if hasattr(kind, "iloc"):  # pandas
        columns = (column for _, column in container.items())
    elif hasattr(kind, "iter_columns"):  # Polars
        columns = container.iter_columns()
    elif hasattr(kind, "itercolumns"):  # Arrow
        columns = container.itercolumns()
    else:
        return [(container, array)]
    return zip(columns, array.T, strict=True)


def _is_rounded(column: Any, converted: NDArray[Any]) -> bool:
    own_type = getattr(column, "dtype", getattr(column, "type", None))
    if re.search("float|double|complex", str(own_type), re.IGNORECASE):
        return False
    # Below this, the array's type holds every integer.
    limit = 2.0 ** (np.finfo(converted.dtype).nmant + 1)
    if not (wide := np.flatnonzero(np.abs(converted) >= limit)).size:
        return False
    # Python compares an integer with a float exactly, and NumPy does not.
    own = (x.item() if isinstance(x, np.generic) else x for x in _values(column).flat[wide])
    return any(x != y for x, y in zip(own, converted.flat[wide].tolist(), strict=True))


def _values(column: Any) -> NDArray[np.object_]:
    for method in ("tolist", "to_list", "to_pylist"):
        if hasattr(column, method):
            return np.array(getattr(column, method)(), object)
    try:
        return np.asarray(column, object)
    except TypeError:
        # Its `__array__` takes no type, so there is nothing else to ask.
        return np.asarray(column).astype(object)
