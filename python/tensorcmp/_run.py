"""From a call's arguments to the core's one entry."""

import numbers
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from tensorcmp import _native
from tensorcmp._arrays import from_numpy
from tensorcmp._criterion import specs
from tensorcmp._errors import FileError
from tensorcmp._files import FILE_KEYWORDS, PATHS, with_files
from tensorcmp._inputs import (
    ROLES,
    has_dask,
    is_bare_pair,
    is_local_array,
    local_array,
    operands,
    read,
)
from tensorcmp._native import Goal, Options, Tensor
from tensorcmp._report import Report
from tensorcmp._rules import RULE_KEYWORDS, rules

__tracebackhide__ = True

_DEFAULT = Options({})
_PLAIN_KEYWORDS = frozenset({"criterion", "rtol", "atol", "equal_nan", "threads"})
_PLAIN_ATOL = frozenset({float, int, type(None)})
_PLAIN_CRITERION = frozenset({str, type(None)})
_ndarray, _from_buffer, _run = np.ndarray, Tensor._from_buffer, _native.run
_run_briefly = _native.run_briefly


def run(
    goal: Goal, actual: Any, expected: Any, keywords: dict[str, Any], known: frozenset[str]
) -> Any:
    """What `_native.run` gives. `keywords` are those that the caller gave, out of `known`.

    Any that is not an operand, a rule, a file's description or the client is one of `Options`.
    """
    # Test suites make millions of these calls, so the usual ones skip every other layer.
    are_numpy = type(actual) is _ndarray is type(expected)
    if are_numpy and (result := _run_briefly(actual, expected, keywords, goal)) is not None:
        return result
    if not keywords or (
        _PLAIN_KEYWORDS.issuperset(keywords)
        and type(keywords.get("atol")) in _PLAIN_ATOL
        and type(keywords.get("criterion")) in _PLAIN_CRITERION
    ):
        if are_numpy:
            pair = (
                _from_buffer(actual) or from_numpy(actual),
                _from_buffer(expected) or from_numpy(expected),
            )
            return _run(Options(keywords) if keywords else _DEFAULT, pair, goal)
        if is_local_array(actual) and is_local_array(expected):
            pair = local_array(actual, "actual"), local_array(expected, "expected")
            return _run(Options(keywords) if keywords else _DEFAULT, pair, goal)
    if "save_config" in known and (path := keywords.pop("save_config", None)) is not None:
        return _saving(path, goal, actual, expected, keywords, known)
    values = {"actual": actual, "expected": expected}
    settings, files, client = _sort(keywords, known, values) if keywords else ({}, {}, None)
    options = _DEFAULT
    if settings:
        options = Options(settings)
        options.check()
    values = with_files(values, files)
    contents, by_name = read(values), "rules" in settings
    if by_name and goal == Goal.ELEMENT_VERDICTS:
        raise TypeError("isclose takes one tensor a side, so its criterion cannot be a mapping")
    if is_bare_pair(contents):
        if (name := settings.get("mask_name")) is not None:
            raise FileError(
                f"where={name!r} is no file, and a single array has no tensor of that name"
            )
    elif goal == Goal.ELEMENT_VERDICTS and not any(
        isinstance(x, PATHS) for x in (actual, expected)
    ):
        raise TypeError("isclose takes one tensor a side, not a container of them")
    if has_dask(contents):
        from tensorcmp._dask.arrays import run_on_arrays

        return run_on_arrays(options, contents, by_name, goal, client)
    if client is not None:
        from tensorcmp._dask.files import run_on_files

        return run_on_files(options, values, goal, client)
    return _run(options, operands(contents, by_name), goal)


def _saving(
    path: Any,
    goal: Goal,
    actual: Any,
    expected: Any,
    keywords: dict[str, Any],
    known: frozenset[str],
) -> Any:
    """Only a report has the pairing, so one is made whatever the goal."""
    _native.save_config(path, None)
    report = run(Goal.REPORT, actual, expected, keywords, known)
    if report.config() is None:
        raise ValueError("save_config is for tensors that have names, but these are one array each")
    _native.save_config(path, report)
    if goal != Goal.REPORT and Report(report).error is not None:
        # It raises that error, as it would have.
        return run(goal, actual, expected, keywords, known)
    return report.passed() if goal == Goal.VERDICT else report


def failure(options: Options, pair: tuple[Any, Any]) -> Report | None:
    """The report, only if there is something wrong. A pass gets no look for warnings."""
    return (
        None if _run(options, pair, Goal.VERDICT) else Report(_run(options, pair, Goal.ASSERTION))
    )


def _sort(
    keywords: Mapping[str, Any], known: frozenset[str], values: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any], Any]:
    """The options, the descriptions of files, and the client. Operands are added to `values`."""
    settings, files, for_rules, client = {}, {}, {}, None
    for key, value in keywords.items():
        if key not in known:
            raise TypeError(f"unexpected keyword argument {key!r}")
        if value is None or (value is False and key in ("ranks", "common")):
            continue
        if key == "atol" and _is_scalar(value):
            settings[key] = value.item() if hasattr(value, "item") else value
        elif key == "where" and isinstance(value, str) and not os.path.lexists(value):
            settings["mask_name"] = value
        elif key in ROLES:
            values[key] = value
        elif key in RULE_KEYWORDS or (key == "criterion" and isinstance(value, Mapping)):
            for_rules[key] = value
        elif key in FILE_KEYWORDS:
            files[key] = value
        elif key == "client":
            client = value
        else:
            settings[key] = specs(value) if key == "criterion" else value
    if for_rules:
        settings["rules"] = rules(**for_rules)
    return settings, files, client


def _is_scalar(value: Any) -> bool:
    """A framework's array with no axes is one too, as its reductions give those."""
    if isinstance(value, numbers.Number):
        return True
    return getattr(value, "ndim", None) == 0 and hasattr(value, "item")
