"""Paths, and the keywords that describe data which does not describe itself."""

import operator
import os
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any, TypedDict

from tensorcmp._criterion import as_text
from tensorcmp._native import Input

__tracebackhide__ = True

PATHS = (str, os.PathLike)

_PROPERTIES = ("format", "dtype", "shape", "layout")
# A baseline is a run like actual, and `before` is what actual's memory held, so they are described
# as that is. A mask or tolerances have a type and a shape of their own, which they must state.
_PREFIXES = {
    "actual": "actual_",
    "expected": "expected_",
    "baseline": "actual_",
    "before": "actual_",
}


class FileKeywords(TypedDict, total=False):
    """With no prefix, a keyword is for every side that has no such keyword of its own."""

    format: str | None
    dtype: object
    shape: int | Sequence[int] | None
    layout: str | None
    actual_format: str | None
    actual_dtype: object
    actual_shape: int | Sequence[int] | None
    actual_layout: str | None
    expected_format: str | None
    expected_dtype: object
    expected_shape: int | Sequence[int] | None
    expected_layout: str | None


FILE_KEYWORDS = FileKeywords.__optional_keys__


class File:
    """One operand's path, with its description as plain data that a worker can be sent."""

    def __init__(self, path: str | os.PathLike[str], role: str, given: Mapping[str, Any]) -> None:
        self.path, self.prefix = os.fspath(path), _PREFIXES.get(role)
        self.description: dict[str, Any] = dict.fromkeys(_PROPERTIES)
        if (prefix := self.prefix) is None:
            self.keywords, advice = [], f"pass a Tensor.from_bytes as {role}="
        else:
            self.keywords = [prefix + key if prefix + key in given else key for key in _PROPERTIES]
            self.description.update(zip(_PROPERTIES, map(given.get, self.keywords), strict=True))
            advice = f"pass dtype= or {prefix}dtype="
        self.description["dtype_advice"] = advice

    @cached_property
    def input(self) -> Input:
        return Input.of_file(self.path, self.description)


def with_files(values: dict[str, Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The operands, with a `File` in place of each path."""
    given = {keyword: _checked(keyword, value) for keyword, value in keywords.items()}
    files = {role: File(x, role, given) for role, x in values.items() if isinstance(x, PATHS)}
    for keyword, value in given.items():
        _check_effect(keyword, value, files.values())
    return values | files


def _checked(keyword: str, value: Any) -> Any:
    if keyword.endswith("dtype"):
        return as_text(value)
    if keyword.endswith("shape"):
        return _shape(keyword, value)
    if not isinstance(value, str):
        raise TypeError(f"{keyword} must be a str, not {value!r}")
    return value


def _shape(keyword: str, value: Any) -> tuple[int, ...]:
    try:
        shape = tuple(map(operator.index, value if hasattr(value, "__len__") else [value]))
    except TypeError:
        raise TypeError(f"{keyword} must be whole numbers, not {value!r}") from None
    if not all(0 <= extent < 2**64 for extent in shape):
        raise ValueError(f"{keyword}={shape} is negative or overflows")
    return shape


def _check_effect(keyword: str, value: Any, files: Collection[File]) -> None:
    """A keyword that no file follows would otherwise be ignored in silence."""
    own = keyword.rpartition("_")[2]
    if not any(keyword in (own, file.prefix + own) for file in files if file.prefix):
        raise ValueError(f"{keyword}={value!r} describes a file, but there is no path for it")
    governed = [file for file in files if keyword in file.keywords]
    if governed and not any(file.input.agrees_on(own) for file in governed):
        raise ValueError(
            f"{governed[0].path}: it states its own {own}, so {keyword}={value!r} does not apply; "
            "that is for raw files, text, and .npy saved as void"
        )
