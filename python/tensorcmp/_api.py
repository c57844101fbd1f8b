"""The four public functions."""

import os
import warnings
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tensorcmp._errors import MismatchError, WeakPassWarning
from tensorcmp._inputs import all_operands, operands
from tensorcmp._native import Comparison, Input, Tensor
from tensorcmp._report import Report, full_text
from tensorcmp._rules import Globs, Renames, with_rules
from tensorcmp.criteria import Criterion

__tracebackhide__ = True

Criteria: TypeAlias = str | Criterion | Sequence[str | Criterion] | None

_DEFAULT = Comparison((), None, None, None, False, 0)


def comparison(
    criterion: Criteria,
    rtol: float | None,
    atol: float | None,
    equal_nan: bool | None,
    strict: bool = False,
    threads: int | None = None,
) -> Comparison:
    no_rule = criterion is None and rtol is None and atol is None
    if no_rule and threads is None and not (equal_nan or strict):
        return _DEFAULT
    specs = () if criterion is None else _specs(criterion)
    if threads is not None and threads < 1:
        raise ValueError(f"threads must be at least 1, not {threads}")
    try:
        return Comparison(
            specs, rtol, atol, True if equal_nan else None, bool(strict), threads or 0
        )
    except OverflowError as error:
        raise ValueError(str(error)) from None


def _specs(criteria: Criteria) -> list[Any]:
    if isinstance(criteria, str):
        return [(criteria, (), None)]
    if isinstance(criteria, Criterion):
        return [criteria._spec()]
    if not isinstance(criteria, list | tuple):
        raise TypeError(
            f"a criterion is text, or an instance from tensorcmp.criteria: {criteria!r}"
        )
    if not criteria:
        raise ValueError("the list of criteria is empty")
    return [spec for criterion in criteria for spec in _specs(criterion)]


def failure(rule: Comparison, *sides: Tensor | Input) -> Report | None:
    """The report, only if there is something wrong: a pass needs no more than the verdict."""
    return None if rule.allclose(*sides) else Report(rule.compare(*sides))


def _prepare(
    rule: Comparison, actual: Any, expected: Any, baseline: Any, *pairing: Any
) -> tuple[Comparison, Sequence[Tensor | Input]]:
    if pairing != (None, None, None, None):
        return with_rules(rule, *pairing), all_operands(actual, expected, baseline, by_name=True)
    if baseline is not None:
        return rule, all_operands(actual, expected, baseline, by_name=False)
    return rule, operands(actual, expected)


def assert_close(
    actual: Any,
    expected: Any,
    *,
    criterion: Criteria = None,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    baseline: Any = None,
    only: Globs = None,
    ignore: Globs = None,
    rename: Renames = None,
    config: str | os.PathLike[str] | None = None,
    strict: bool = False,
    threads: int | None = None,
) -> None:
    """Raises :class:`MismatchError`, an ``AssertionError``, unless the two agree.

    A pass that proves little gives a :class:`WeakPassWarning`. The arguments are those of
    :func:`compare`.
    """
    rule = comparison(criterion, rtol, atol, equal_nan, strict, threads)
    rule, sides = _prepare(rule, actual, expected, baseline, config, only, ignore, rename)
    if rule.allclose(*sides, wary=True):
        return
    result = rule.compare(*sides)
    if not result.passed():
        report = Report(result)
        raise MismatchError(f"actual is not close to expected\n{full_text(report)}", report)
    for line in result.warning_lines():
        warnings.warn(line, WeakPassWarning, stacklevel=2)


def compare(
    actual: Any,
    expected: Any,
    *,
    criterion: Criteria = None,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    baseline: Any = None,
    only: Globs = None,
    ignore: Globs = None,
    rename: Renames = None,
    config: str | os.PathLike[str] | None = None,
    strict: bool = False,
    threads: int | None = None,
) -> Report:
    """Compares the output under test with a reference. Shapes must be equal; types need not.

    Args:
        actual: An array of NumPy, ml_dtypes, torch, JAX or any DLPack producer; a number or a
            list of them; nested mappings and sequences of these; or the path of a file.
        expected: Likewise.
        criterion: The rule, as text such as ``"xla:tolerance=0.05"`` or from
            :mod:`tensorcmp.criteria`; or a list of rules that must all hold. By default it is
            ``auto``, or ``allclose`` if a tolerance is given.
        rtol: Sets that parameter of the one criterion, which must have it.
        atol: Likewise.
        equal_nan: Likewise, if it is true.
        baseline: A trusted run at actual's precision, in any form that ``expected`` may take.
            The default criterion is then ``baseline``.
        only: A glob, or a list of them, for the names to compare.
        ignore: Likewise, for names to leave out.
        rename: A mapping from regular expressions to what replaces them in actual's names.
        config: The path of a rules file.
        strict: A warning makes its tensor fail.
        threads: By default, one for each core.

    Raises:
        TypeError: For a value, or an element type, that cannot be compared.
        ValueError: For any other misuse.
    """
    rule = comparison(criterion, rtol, atol, equal_nan, strict, threads)
    rule, sides = _prepare(rule, actual, expected, baseline, config, only, ignore, rename)
    return Report(rule.compare(*sides))


def allclose(
    actual: Any,
    expected: Any,
    *,
    criterion: Criteria = None,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    baseline: Any = None,
    only: Globs = None,
    ignore: Globs = None,
    rename: Renames = None,
    config: str | os.PathLike[str] | None = None,
    strict: bool = False,
    threads: int | None = None,
) -> bool:
    """Whether the two agree. It stops as soon as that is certain. See :func:`compare`."""
    rule = comparison(criterion, rtol, atol, equal_nan, strict, threads)
    rule, sides = _prepare(rule, actual, expected, baseline, config, only, ignore, rename)
    return rule.allclose(*sides)


def isclose(
    actual: Any,
    expected: Any,
    *,
    criterion: Criteria = None,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    threads: int | None = None,
) -> NDArray[np.bool_]:
    """Each element's verdict, for one tensor a side. See :func:`compare`.

    Raises:
        ValueError: If the shapes differ, or a criterion judges only the whole tensor.
    """
    rule = comparison(criterion, rtol, atol, equal_nan, False, threads)
    sides = operands(actual, expected)
    if isinstance(sides[0], Input) and not any(
        isinstance(x, str | os.PathLike) for x in (actual, expected)
    ):
        raise TypeError("isclose takes one tensor a side, not a container of them")
    return np.asarray(rule.isclose(*sides))
