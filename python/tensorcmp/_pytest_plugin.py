"""The ``tensor_snapshot`` fixture. pytest finds it through the package's entry point."""

# Older versions of pytest lack some of the names in the annotations.
from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from tensorcmp._api import Criteria, comparison
from tensorcmp._errors import MismatchError
from tensorcmp._inputs import leaves, named
from tensorcmp._native import Input
from tensorcmp._report import Report, full_text

__tracebackhide__ = True

_UPDATE = "--tensorcmp-update"
_WRITTEN = "tensorcmp_snapshot_written"
_HAS_PASSED = "_tensorcmp_has_passed"


class TensorSnapshot:
    """Compares a test's values with its golden files."""

    def __init__(self, test: pytest.Item, update: bool) -> None:
        self._test, self._update = test, update
        self._names: set[str] = set()
        self._unnamed = 0

    def __call__(
        self,
        actual: Any,
        name: str | None = None,
        *,
        criterion: Criteria = None,
        rtol: float | None = None,
        atol: float | None = None,
        equal_nan: bool | None = None,
        strict: bool = False,
    ) -> None:
        """Asserts that ``actual`` agrees with its snapshot, and has the same element types.

        Without a ``name``, a test's snapshots are numbered in order. The other arguments are
        those of :func:`tensorcmp.compare`, except that with no criterion NaN matches NaN.
        """
        if equal_nan is None:
            equal_nan = criterion is None
        rule = comparison(criterion, rtol, atol, equal_nan, strict)
        if not (contents := leaves(actual, "actual")):
            raise ValueError("actual holds no tensor")
        tensors, path = named(contents, "actual", "value"), self._claim(name)
        if self._update:
            path.parent.mkdir(parents=True, exist_ok=True)
            tensors.save_snapshot(path)
            self._test.user_properties.append((_WRITTEN, str(path)))
            return
        if not path.exists():
            raise AssertionError(f"there is no snapshot {path}\nTo write it, run pytest {_UPDATE}")
        report = Report(rule.compare(tensors, Input.of_file(path, names_matter=True)))
        problems = _changed_types(report) + ([] if report.passed else [full_text(report)])
        lines = [f"actual differs from {path}", *problems, f"To accept it, run pytest {_UPDATE}"]
        if not report.passed:
            raise MismatchError("\n".join(lines), report)
        if problems:
            raise AssertionError("\n".join(lines))

    def _claim(self, name: str | None) -> Path:
        """A file that no other test or call has, so that parallel workers never meet."""
        if name is None:
            name, self._unnamed = str(self._unnamed), self._unnamed + 1
        if name in self._names:
            raise ValueError(f"this test already has a snapshot named {name!r}")
        self._names.add(name)
        return self._path(name)

    def _finish(self) -> None:
        """A loop that has become shorter must not pass on the snapshots that it still reaches."""
        number = self._unnamed
        while str(number) not in self._names and (path := self._path(str(number))).exists():
            if not self._update:
                raise AssertionError(
                    f"nothing was compared with {path}\nTo remove it, run pytest {_UPDATE}"
                )
            path.unlink()
            number += 1

    def _path(self, name: str) -> Path:
        module = self._test.path
        nodes = self._test.listchain()
        after_file = 1 + max(k for k, node in enumerate(nodes) if isinstance(node, pytest.File))
        test = "::".join(node.name for node in nodes[after_file:])
        file = f"{_file_name(test)}.{_file_name(name)}.safetensors"
        return module.parent / "__snapshots__" / module.stem / file


def _file_name(text: str) -> str:
    """Distinct for distinct texts, even where the file system ignores case."""
    if re.fullmatch(r"[a-z0-9_]{1,80}", text):
        return text
    digest = hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:12]
    return f"{re.sub(r'[^A-Za-z0-9_]+', '-', text).strip('-')[:80]}-{digest}".lstrip("-")


def _changed_types(report: Report) -> list[str]:
    """A coarser type would otherwise loosen the default tolerance in silence."""
    return [
        f"{tensor['name']!r} is {ours}, but its snapshot is {theirs}"
        for tensor in report.to_dict()["tensors"]
        if (ours := tensor["actual_dtype"]) and (theirs := tensor["expected_dtype"])
        if ours != theirs
    ]


@pytest.fixture
def tensor_snapshot(request: pytest.FixtureRequest) -> Iterator[TensorSnapshot]:
    """Call it with a value, to compare that with a golden safetensors file."""
    snapshot = TensorSnapshot(request.node, update=request.config.getoption(_UPDATE))
    yield snapshot
    if getattr(request.node, _HAS_PASSED, False):
        snapshot._finish()


def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> None:
    if call.when == "call":
        setattr(item, _HAS_PASSED, call.excinfo is None)


def pytest_addoption(parser: pytest.Parser) -> None:
    help_text = "write the snapshots of tensor_snapshot, and do not compare with them"
    parser.getgroup("tensorcmp").addoption(_UPDATE, action="store_true", help=help_text)


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    # Reports are all that comes back from the workers of pytest-xdist.
    reports = (report for group in terminalreporter.stats.values() for report in group)
    properties = (item for report in reports for item in getattr(report, "user_properties", ()))
    if written := {path for key, path in properties if key == _WRITTEN}:
        terminalreporter.write_line(f"tensorcmp: snapshots written: {len(written)}")
