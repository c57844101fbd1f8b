"""The four public functions.

Each is a declaration, whose work is done by a function that gets only the keywords that were given.
Filling in all the defaults, and passing them on, would slow a call on small arrays.
"""

# mypy: disable-error-code="empty-body"

import functools
import os
import warnings
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeVar, Unpack, cast

import numpy as np
from numpy.typing import NDArray

from tensorcmp._arrays import is_dask
from tensorcmp._criterion import Criteria
from tensorcmp._errors import MismatchError, WeakPassWarning
from tensorcmp._files import FILE_KEYWORDS, FileKeywords
from tensorcmp._native import Goal
from tensorcmp._report import Report, full_text
from tensorcmp._rules import Config, Globs, Renames
from tensorcmp._run import run

__tracebackhide__ = True

_Function = TypeVar("_Function", bound=Callable[..., Any])
_ASSERTION, _VERDICT = Goal.ASSERTION, Goal.VERDICT


def _done_by(work: Callable[..., Any]) -> Callable[[_Function], _Function]:
    """`work` takes the declaration's place, with its name, signature and documentation."""
    return lambda declaration: cast(Any, functools.wraps(declaration)(work))


def _assert_close(actual: Any, expected: Any, **keywords: Any) -> None:
    msg = keywords.pop("msg", None) if keywords else None
    if not (msg is None or isinstance(msg, str) or callable(msg)):
        raise TypeError(f"msg must be text or a function of the message, not {msg!r}")
    result = run(_ASSERTION, actual, expected, keywords, _ASSERT_CLOSE)
    if result is True:
        return
    if not result.passed():
        report = Report(result)
        message = f"actual is not close to expected\n{full_text(report)}"
        raise MismatchError(
            msg(message) if callable(msg) else message if msg is None else msg, report
        )
    for line in result.warning_lines():
        warnings.warn(line, WeakPassWarning, stacklevel=2)


@_done_by(_assert_close)
def assert_close(
    actual: Any,
    expected: Any,
    *,
    criterion: Criteria | Mapping[Any, Criteria] | None = None,
    rtol: float | None = None,
    atol: Any = None,
    equal_nan: bool = False,
    baseline: Any = None,
    only: Globs = None,
    ignore: Globs = None,
    rename: Renames = None,
    config: Config = None,
    strict: bool = False,
    threads: int | None = None,
    client: Any = None,
    where: Any = None,
    before: Any = None,
    precision: object = None,
    allow: float | None = None,
    msg: str | Callable[[str], str] | None = None,
    scores: Any = None,
    pair: Literal["name", "content"] | None = None,
    ranks: bool = False,
    common: bool = False,
    save_config: str | os.PathLike[str] | None = None,
    **files: Unpack[FileKeywords],
) -> None:
    """Raises :class:`MismatchError`, an ``AssertionError``, unless the two agree.

    A pass that proves little gives a :class:`WeakPassWarning`. ``msg`` is text to use in place of
    the error's message, or a function of that message. The other arguments are those of
    :func:`compare`.
    """


def _compare(actual: Any, expected: Any, **keywords: Any) -> Report:
    return Report(run(Goal.REPORT, actual, expected, keywords, _COMPARE))


@_done_by(_compare)
def compare(
    actual: Any,
    expected: Any,
    *,
    criterion: Criteria | Mapping[Any, Criteria] | None = None,
    rtol: float | None = None,
    atol: Any = None,
    equal_nan: bool = False,
    baseline: Any = None,
    only: Globs = None,
    ignore: Globs = None,
    rename: Renames = None,
    config: Config = None,
    strict: bool = False,
    threads: int | None = None,
    client: Any = None,
    where: Any = None,
    before: Any = None,
    precision: object = None,
    allow: float | None = None,
    scores: Any = None,
    pair: Literal["name", "content"] | None = None,
    ranks: bool = False,
    common: bool = False,
    save_config: str | os.PathLike[str] | None = None,
    **files: Unpack[FileKeywords],
) -> Report:
    """Compares the output under test with a reference. Shapes must be equal; types need not.

    Args:
        actual: An array of NumPy, ml_dtypes, torch, JAX, Dask or any DLPack producer; a number or
            a list of them; nested mappings and sequences of these; or the path of a file.
        expected: Likewise.
        criterion: As text such as ``"xla:tolerance=0.05"`` or from
            :mod:`tensorcmp.criteria`; or a list of them that must all hold. By default it is
            ``auto``, ``quantized`` if a side is, or ``allclose`` if a tolerance is given. A mapping
            gives criteria by glob, or by an output's position.
        rtol: Sets that parameter of the one criterion, which must have it.
        atol: Likewise, if it is a number. Otherwise it is a tolerance for each element, in any form
            that ``expected`` may take, which broadcasts as in NumPy.
        equal_nan: As ``rtol``, if it is true.
        baseline: A trusted run at actual's precision, in any form that ``expected`` may take.
            The default criterion is then ``baseline``.
        only: A glob, or a list of them, for the names to compare.
        ignore: Likewise, for names to leave out.
        rename: A mapping from regular expressions to what replaces them in actual's names.
        config: The path of a rules file, or its contents as a mapping.
        strict: A warning makes its tensor fail.
        threads: By default, one for each core.
        client: A ``distributed.Client``, whose workers compare Dask arrays, or the tensors of files
            that they see at the same paths. Without it, Dask arrays use Dask's default scheduler.
        where: Only the elements that this mask selects count. One of fewer axes applies to the
            leading ones. Give masks by name, or one for all the tensors that it fits. Text that is
            no path names a tensor in ``expected``, such as a capture's ``"attention_mask"``.
        before: A copy of the values before an update in place. The tolerance then follows the size
            of the change, so an update that does nothing fails.
        precision: The type whose precision the computation claims, such as ``"tf32"``.
        allow: The share of the elements that may fail. It never excuses a NaN or an infinity.
        scores: What actual and expected are indices into, along its last axis. The default
            criterion is then ``topk``, under which indices agree if they select equal scores.
        pair: With ``"content"``, what names leave unpaired is paired by shapes and values.
            ``report.patterns`` says how, and a tensor that breaks its pattern fails.
        ranks: Actual is a folder with a file for each tensor-parallel rank, or a list with each
            rank's tensors. They are joined to expected's shapes.
        common: A name that only one side has is counted and listed, and does not fail.
        save_config: Where to write the pairing that was used, as a rules file for ``config``.
        **files: For paths: ``format``, and the ``dtype``, ``shape`` and ``layout`` of data that
            does not state them. Each may be given for one side, as in ``actual_dtype`` and
            ``expected_shape``. ``baseline`` and ``before`` are described as actual is.

    Raises:
        TypeError: For a value, or an element type, that cannot be compared.
        ValueError: For any other misuse.
    """


def _allclose(actual: Any, expected: Any, **keywords: Any) -> Any:
    return run(_VERDICT, actual, expected, keywords, _ALLCLOSE)


@_done_by(_allclose)
def allclose(
    actual: Any,
    expected: Any,
    *,
    criterion: Criteria | Mapping[Any, Criteria] | None = None,
    rtol: float | None = None,
    atol: Any = None,
    equal_nan: bool = False,
    baseline: Any = None,
    only: Globs = None,
    ignore: Globs = None,
    rename: Renames = None,
    config: Config = None,
    strict: bool = False,
    threads: int | None = None,
    client: Any = None,
    where: Any = None,
    before: Any = None,
    precision: object = None,
    allow: float | None = None,
    scores: Any = None,
    pair: Literal["name", "content"] | None = None,
    ranks: bool = False,
    common: bool = False,
    save_config: str | os.PathLike[str] | None = None,
    **files: Unpack[FileKeywords],
) -> bool:
    """Whether the two agree. It stops as soon as that is certain. See :func:`compare`."""


def _isclose(actual: Any, expected: Any, **keywords: Any) -> Any:
    verdicts = run(Goal.ELEMENT_VERDICTS, actual, expected, keywords, _ISCLOSE)
    return verdicts if is_dask(verdicts) else np.asarray(verdicts)


@_done_by(_isclose)
def isclose(
    actual: Any,
    expected: Any,
    *,
    criterion: Criteria | None = None,
    rtol: float | None = None,
    atol: Any = None,
    equal_nan: bool = False,
    threads: int | None = None,
    where: Any = None,
    before: Any = None,
    precision: object = None,
    **files: Unpack[FileKeywords],
) -> NDArray[np.bool_]:
    """Each element's verdict, for one tensor a side. See :func:`compare`.

    An element that ``where`` does not select counts as close. If any operand is a Dask array, so is
    the result, which is yet to be computed.

    Raises:
        ValueError: If the shapes differ, or a criterion judges only the whole tensor.
    """


def _keywords(function: Any) -> frozenset[str]:
    return FILE_KEYWORDS.union(function.__wrapped__.__kwdefaults__)


_ASSERT_CLOSE, _COMPARE = _keywords(assert_close), _keywords(compare)
_ALLCLOSE, _ISCLOSE = _keywords(allclose), _keywords(isclose)
