"""The ``tensor_snapshot`` fixture and our flags. pytest finds them through the package's entry point."""

# Older versions of pytest lack some of the names in the annotations.
from __future__ import annotations

import contextlib
from collections.abc import Generator
from typing import Any

import pytest

from tensorcmp._golden import UPDATE, GoldenFiles
from tensorcmp._snapshot import TensorSnapshot

__tracebackhide__ = True

# Properties of a teardown's report. Reports are all that comes back from pytest-xdist's workers.
_WRITTEN = "tensorcmp_snapshot_written"
_WITHHELD = "tensorcmp_snapshot_withheld"

# Attributes of a test, which last for one run of it.
_FILES = "_tensorcmp_files"
_REPORTS = "_tensorcmp_reports"


def pytest_addoption(parser: pytest.Parser) -> None:
    help_text = "write the snapshots of each test that passes, and do not compare with the old ones"
    flags = {
        UPDATE: help_text,
        "--tensorcmp-patch": "add a diagnosis to each failure of torch's and NumPy's assertions",
        "--tensorcmp-audit": "list the passes of those assertions that prove little",
    }
    for flag, text in flags.items():
        parser.getgroup("tensorcmp").addoption(flag, action="store_true", help=text)


def pytest_configure(config: pytest.Config) -> None:
    diagnoses, audits = (config.getoption(f"--tensorcmp-{name}") for name in ("patch", "audit"))
    if diagnoses or audits:
        from tensorcmp._assertions import watching
        from tensorcmp._pytest_watch import Watcher

        watcher, stack = Watcher(diagnoses, audits), contextlib.ExitStack()
        config.pluginmanager.register(watcher)
        config.add_cleanup(stack.close)
        stack.enter_context(watching(watcher.tell))


@pytest.fixture
def tensor_snapshot(request: pytest.FixtureRequest) -> TensorSnapshot:
    """Call it with a value, to compare that with a golden safetensors file."""
    nodes = request.node.listchain()
    after_file = 1 + max(k for k, node in enumerate(nodes) if isinstance(node, pytest.File))
    test = "::".join(node.name for node in nodes[after_file:])
    files = GoldenFiles(request.node.path, test, is_update=request.config.getoption(UPDATE))
    setattr(request.node, _FILES, files)
    # A test that is interrupted gets no report on its teardown.
    request.config.add_cleanup(files.discard)
    return TensorSnapshot(files)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    """Each phase and each subtest comes here, and the teardown comes last."""
    outcome = yield
    if outcome.excinfo is not None:
        return
    # They are judged only at the end, as other plugins may yet change their outcomes.
    reports = vars(item).setdefault(_REPORTS, [])
    reports.append(report := outcome.get_result())
    if report.when == "teardown":
        delattr(item, _REPORTS)
        if files := vars(item).pop(_FILES, None):
            _conclude(files, _has_passed(reports), report)


def _has_passed(reports: list[pytest.TestReport]) -> bool:
    """An update compares with nothing, so it would pass a test that is known to be wrong."""
    has_run = any(report.when == "call" for report in reports)
    return has_run and all(report.passed and not hasattr(report, "wasxfail") for report in reports)


def _conclude(files: GoldenFiles, has_passed: bool, teardown: pytest.TestReport) -> None:
    paths = files.staged_paths()
    try:
        if has_passed:
            files.finish()
    except (AssertionError, OSError, ValueError) as error:
        teardown.outcome, teardown.longrepr = "failed", str(error)
    else:
        key = _WRITTEN if has_passed else _WITHHELD
        teardown.user_properties.extend((key, str(path)) for path in paths)
    finally:
        files.discard()


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    reports = (report for group in terminalreporter.stats.values() for report in group)
    properties = [item for report in reports for item in getattr(report, "user_properties", ())]
    if written := {path for key, path in properties if key == _WRITTEN}:
        terminalreporter.write_line(f"tensorcmp: snapshots written: {len(written)}")
    if withheld := {path for key, path in properties if key == _WITHHELD} - written:
        line = f"tensorcmp: snapshots not written, as their tests did not pass: {len(withheld)}"
        terminalreporter.write_line(line)
