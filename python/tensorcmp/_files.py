"""Paths, and the keywords that describe data which does not describe itself."""

import operator
import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, TypedDict

from tensorcmp._native import Input

__tracebackhide__ = True

PATHS = (str, os.PathLike)

_PROPERTIES = ("format", "dtype", "shape", "layout")
# A baseline is a run like actual, so it is described as that is.
_PREFIXES = ("actual_", "expected_", "actual_")


class FileKeywords(TypedDict, total=False):
    """With no prefix, a keyword is for every path that has no such keyword of its own."""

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


class File:
    """One side's path, with its description as plain data that a worker can be sent."""

    def __init__(self, path: str | os.PathLike[str], prefix: str, given: Mapping[str, Any]) -> None:
        self.path, self.prefix = os.fspath(path), prefix
        self.keywords = [prefix + key if prefix + key in given else key for key in _PROPERTIES]
        self.description = dict(zip(_PROPERTIES, map(given.get, self.keywords), strict=True))
        self.description["dtype_advice"] = f"pass dtype= or {prefix}dtype="

    @cached_property
    def input(self) -> Input:
        return Input.of_file(self.path, self.description)


def with_files(values: Sequence[Any], keywords: Mapping[str, Any]) -> list[Any]:
    """Actual, expected and any baseline, with a `File` in place of each path."""
    given = _checked(keywords)
    sides = [
        File(value, prefix, given) if isinstance(value, PATHS) else value
        for value, prefix in zip(values, _PREFIXES, strict=False)
    ]
    files = [side for side in sides if isinstance(side, File)]
    for keyword, value in given.items():
        _check_effect(keyword, value, files)
    return sides


def _checked(keywords: Mapping[str, Any]) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for keyword, value in keywords.items():
        if keyword not in FileKeywords.__optional_keys__:
            raise TypeError(f"unexpected keyword argument {keyword!r}")
        if value is None:
            continue
        if keyword.endswith("dtype"):
            # The classes of NumPy and ml_dtypes have their name apart; other types print as theirs.
            given[keyword] = str(getattr(value, "__name__", value))
        elif keyword.endswith("shape"):
            given[keyword] = _shape(keyword, value)
        elif isinstance(value, str):
            given[keyword] = value
        else:
            raise TypeError(f"{keyword} must be a str, not {value!r}")
    return given


def _shape(keyword: str, value: Any) -> tuple[int, ...]:
    try:
        shape = tuple(map(operator.index, value if hasattr(value, "__len__") else [value]))
    except TypeError:
        raise TypeError(f"{keyword} must be whole numbers, not {value!r}") from None
    if not all(0 <= extent < 2**64 for extent in shape):
        raise ValueError(f"{keyword}={shape} is negative or overflows")
    return shape


def _check_effect(keyword: str, value: Any, files: Sequence[File]) -> None:
    """A keyword that no file follows would otherwise be ignored in silence."""
    own = keyword.rpartition("_")[2]
    if not any(keyword in (own, file.prefix + own) for file in files):
        raise ValueError(f"{keyword}={value!r} describes a file, but there is no path for it")
    governed = [file for file in files if keyword in file.keywords]
    if governed and not any(file.input.agrees_on(own) for file in governed):
        raise ValueError(
            f"{governed[0].path}: it states its own {own}, so {keyword}={value!r} does not apply; "
            "that is for raw files, text, and .npy saved as void"
        )
