"""The four public functions."""

import os
import sys
import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any, TypeAlias, Unpack

import numpy as np
from numpy.typing import NDArray

from tensorcmp._dask import Session, is_dask
from tensorcmp._errors import MismatchError, WeakPassWarning
from tensorcmp._files import PATHS, FileKeywords, with_files
from tensorcmp._inputs import operands
from tensorcmp._native import Comparison, Input, Tensor
from tensorcmp._report import Report, full_text
from tensorcmp._rules import Globs, Renames, with_rules
from tensorcmp.criteria import Criterion

__tracebackhide__ = True

Criteria: TypeAlias = str | Criterion | Sequence[str | Criterion] | None

_DEFAULT = Comparison((), None, None, None, False, 0)
_NO_PAIRING = (None, None, None, None)
_ndarray = np.ndarray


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
    return None if rule.allclose(*sides) else Report(rule.compare(*sides, for_assertion=True))


def _rule(settings: tuple[Any, ...], pairing: tuple[Any, ...]) -> Comparison:
    rule = comparison(*settings)
    return rule if pairing == _NO_PAIRING else with_rules(rule, *pairing)


def _session(settings: tuple[Any, ...], pairing: tuple[Any, ...], client: Any) -> Session:
    *choices, threads = settings
    config, *names = pairing
    # Dask runs a task on each of a worker's threads, in a working directory of the worker's own.
    config = None if config is None else os.path.abspath(config)
    return Session(partial(_rule, (*choices, threads or 1), (config, *names)), client)


def _prepare(
    actual: Any,
    expected: Any,
    baseline: Any,
    client: Any,
    criterion: Criteria,
    rtol: float | None,
    atol: float | None,
    equal_nan: bool,
    strict: bool,
    threads: int | None,
    config: Any,
    only: Globs,
    ignore: Globs,
    rename: Renames,
    files: FileKeywords,
) -> tuple[Comparison, Sequence[Tensor | Input]]:
    # Test suites make millions of plain calls, so those pack no arguments and start no session.
    is_local = type(actual) is _ndarray is type(expected) or "dask.array" not in sys.modules
    if is_local and not files and None is baseline is client is config is only is ignore is rename:
        rule = comparison(criterion, rtol, atol, equal_nan, strict, threads)
        return rule, operands(actual, expected)
    settings = criterion, rtol, atol, equal_nan, strict, threads
    pairing = config, only, ignore, rename
    rule, session = _rule(settings, pairing), _session(settings, pairing, client)
    values = with_files((actual, expected, baseline), files)
    return session.prepare(rule, values, pairing != _NO_PAIRING)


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
    client: Any = None,
    **files: Unpack[FileKeywords],
) -> None:
    """Raises :class:`MismatchError`, an ``AssertionError``, unless the two agree.

    A pass that proves little gives a :class:`WeakPassWarning`. The arguments are those of
    :func:`compare`.
    """
    rule, sides = _prepare(
        actual, expected, baseline, client, criterion, rtol, atol, equal_nan, strict, threads,
        config, only, ignore, rename, files,
    )  # fmt: skip
    if rule.allclose(*sides, wary=True):
        return
    result = rule.compare(*sides, for_assertion=True)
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
    client: Any = None,
    **files: Unpack[FileKeywords],
) -> Report:
    """Compares the output under test with a reference. Shapes must be equal; types need not.

    Args:
        actual: An array of NumPy, ml_dtypes, torch, JAX, Dask or any DLPack producer; a number or
            a list of them; nested mappings and sequences of these; or the path of a file.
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
        client: A ``distributed.Client``, whose workers compare Dask arrays, or the tensors of files
            that they see at the same paths. Without it, Dask arrays use Dask's default scheduler.
        **files: For paths: ``format``, and the ``dtype``, ``shape`` and ``layout`` of data that
            does not state them. Each may be given for one side, as in ``actual_dtype`` and
            ``expected_shape``. The baseline is described as actual is.

    Raises:
        TypeError: For a value, or an element type, that cannot be compared.
        ValueError: For any other misuse.
    """
    rule, sides = _prepare(
        actual, expected, baseline, client, criterion, rtol, atol, equal_nan, strict, threads,
        config, only, ignore, rename, files,
    )  # fmt: skip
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
    client: Any = None,
    **files: Unpack[FileKeywords],
) -> bool:
    """Whether the two agree. It stops as soon as that is certain. See :func:`compare`."""
    rule, sides = _prepare(
        actual, expected, baseline, client, criterion, rtol, atol, equal_nan, strict, threads,
        config, only, ignore, rename, files,
    )  # fmt: skip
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
    **files: Unpack[FileKeywords],
) -> NDArray[np.bool_]:
    """Each element's verdict, for one tensor a side. See :func:`compare`.

    If a side is a Dask array, so is the result, which is yet to be computed.

    Raises:
        ValueError: If the shapes differ, or a criterion judges only the whole tensor.
    """
    rule = comparison(criterion, rtol, atol, equal_nan, False, threads)
    if type(actual) is _ndarray is type(expected) and not files:
        return np.asarray(rule.isclose(*operands(actual, expected)))
    has_path = isinstance(actual, PATHS) or isinstance(expected, PATHS)
    if has_path or files:
        actual, expected = with_files((actual, expected), files)
    if is_dask(actual) or is_dask(expected):
        settings = criterion, rtol, atol, equal_nan, False, threads
        mask: NDArray[np.bool_] = _session(settings, _NO_PAIRING, None).mask(rule, actual, expected)
        return mask
    sides = operands(actual, expected)
    if isinstance(sides[0], Input) and not has_path:
        raise TypeError("isclose takes one tensor a side, not a container of them")
    return np.asarray(rule.isclose(*sides))
