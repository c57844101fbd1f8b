"""``--tensorcmp-patch`` and ``--tensorcmp-audit``. This plugin is loaded only for those."""

# Older versions of pytest lack some of the names in the annotations.
from __future__ import annotations

import contextlib
import sys
import traceback
from collections import Counter
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from tensorcmp._assertions import Call
from tensorcmp._report import full_text

__tracebackhide__ = True

# An attribute of a test's reports, which are all that comes back from pytest-xdist's workers.
_AUDITED = "tensorcmp_audited"


class Watcher:
    def __init__(self, diagnoses: bool, audits: bool) -> None:
        self._diagnoses, self._audits = diagnoses, audits
        self._item: pytest.Item | None = None
        # Of the last failure. It waits for the test to fail, which may expect it and read its words.
        self._diagnosis = ""
        self._error: AssertionError | None = None
        self._counts: Counter[str] = Counter()
        self._weak: list[str] = []

    def tell(self, call: Call) -> None:
        torch = sys.modules.get("torch")
        # A test's own modes and subclasses must not see us read its tensors.
        with torch._C.DisableTorchFunction() if torch else contextlib.nullcontext():
            if self._item is not None:
                self._take(call, self._item)

    def _take(self, call: Call, item: pytest.Item) -> None:
        if call.passed and self._audits:
            self._audit(call, item)
        elif not call.passed and self._diagnoses and (report := call.report()) is not None:
            # What the library rejected may be a type or a device, on which we have nothing to add.
            self._diagnosis = "" if report.passed else full_text(report)
            self._error = call.error

    def _audit(self, call: Call, item: pytest.Item) -> None:
        report = call.report()
        self._counts["unread" if report is None or not report.passed else "read"] += 1
        for tensor in report.tensors if report else ():
            margin = max((own.margin or 0 for own in tensor.criteria), default=0)
            slack = f"slack {1 / margin:.3g}x" if margin else "slack unbounded"
            place = f"{item.nodeid}{_line_in(item.path)} {tensor.name}".rstrip()
            self._weak += [f"{place}  {w.code}  {slack}: {w.message}" for w in tensor.warnings]

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, None]:
        self._item = item
        yield
        self._item = None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        if self._diagnosis and call.excinfo and call.excinfo.value is self._error:
            call.excinfo.value.add_note(f"\ntensorcmp:\n{self._diagnosis}")
            self._diagnosis = ""
        outcome = yield
        if outcome.excinfo is not None:
            return
        report = outcome.get_result()
        if report.failed and self._diagnosis:
            report.sections.append(
                ("tensorcmp, on the last comparison that failed", self._diagnosis)
            )
        if report.when == "teardown" and self._counts:
            setattr(report, _AUDITED, {"weak": list(dict.fromkeys(self._weak)), **self._counts})
            self._weak, self._counts = [], Counter()
        self._diagnosis, self._error = "", None

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if not self._audits:
            return
        reports = (report for group in terminalreporter.stats.values() for report in group)
        audits = [getattr(report, _AUDITED) for report in reports if hasattr(report, _AUDITED)]
        weak = sorted(line for audit in audits for line in audit["weak"])
        read, unread = (sum(audit.get(key, 0) for audit in audits) for key in ("read", "unread"))
        terminalreporter.section("tensorcmp audit")
        for line in weak:
            terminalreporter.write_line(line)
        summary = f"{read} passing assertions audited, with {len(weak)} warnings"
        terminalreporter.write_line(summary + (f"; {unread} could not be read" if unread else ""))


def _line_in(path: Path) -> str:
    """The innermost line of a test's file that is running."""
    frames = traceback.walk_stack(None)
    return next((f":{line}" for frame, line in frames if frame.f_code.co_filename == str(path)), "")
