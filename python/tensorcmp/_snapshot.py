"""What the ``tensor_snapshot`` fixture gives a test."""

import warnings
from collections.abc import Mapping
from typing import Any

from tensorcmp._criterion import Criteria
from tensorcmp._errors import MismatchError, WeakPassWarning
from tensorcmp._golden import UPDATE, GoldenFiles
from tensorcmp._inputs import leaves, named
from tensorcmp._native import Goal, Input
from tensorcmp._report import Report, full_text
from tensorcmp._run import run

__tracebackhide__ = True


class TensorSnapshot:
    """Compares a test's values with its golden files."""

    def __init__(self, files: GoldenFiles) -> None:
        self._files = files

    def __call__(
        self,
        actual: Any,
        name: str | None = None,
        *,
        criterion: Criteria | Mapping[Any, Criteria] | None = None,
        rtol: float | None = None,
        atol: Any = None,
        equal_nan: bool | None = None,
        strict: bool = False,
        where: Any = None,
        precision: object = None,
        allow: float | None = None,
    ) -> None:
        """Asserts that ``actual`` agrees with its snapshot, and has the same element types.

        Without a ``name``, a test's snapshots are numbered in order. The other arguments are
        those of :func:`tensorcmp.compare`, except that with no criterion NaN matches NaN. A pass
        that proves little gives a :class:`tensorcmp.WeakPassWarning`, in an update too.
        """
        keywords = {
            "criterion": criterion,
            "rtol": rtol,
            "atol": atol,
            "equal_nan": criterion is None if equal_nan is None else equal_nan,
            "strict": strict,
            "where": where,
            "precision": precision,
            "allow": allow,
        }
        if not (contents := leaves(actual, "actual")):
            raise ValueError("actual holds no tensor")
        tensors, key = named(contents, "actual", "value"), self._files.claim(name)
        path = golden = self._files.path(key)
        if self._files.is_update:
            path = self._files.stage(key, tensors)
        elif not path.exists():
            raise AssertionError(f"there is no snapshot {path}\nTo write it, run pytest {UPDATE}")
        try:
            stored = Input.of_file(path, names_matter=True)
            result = run(Goal.REPORT, tensors, stored, keywords, frozenset(keywords))
        except Exception:
            if self._files.is_update:
                self._files.unstage(key)
            raise
        report = Report(result)
        if self._files.is_update and not report.passed:
            self._files.unstage(key)
            cause = f"{golden} is not written, as actual would fail even against itself"
            raise MismatchError(f"{cause}\n{full_text(report)}", report)
        problems = _changed_types(report) + ([] if report.passed else [full_text(report)])
        lines = [f"actual differs from {path}", *problems, f"To accept it, run pytest {UPDATE}"]
        if not report.passed:
            raise MismatchError("\n".join(lines), report)
        if problems:
            raise AssertionError("\n".join(lines))
        for line in result.warning_lines():
            warnings.warn(line, WeakPassWarning, stacklevel=2)


def _changed_types(report: Report) -> list[str]:
    """A coarser type would otherwise loosen the default tolerance in silence."""
    return [
        f"{tensor['name']!r} is {ours}, but its snapshot is {theirs}"
        for tensor in report.to_dict()["tensors"]
        if (ours := tensor["actual_dtype"]) and (theirs := tensor["expected_dtype"])
        if ours != theirs
    ]
