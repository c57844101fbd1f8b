"""The result of a comparison."""

import html
import json
from dataclasses import dataclass
from typing import Any, Literal

from tensorcmp import _native


@dataclass(frozen=True)
class NotCompared:
    """A file, tensor, value or line of numbers that had no part in a verdict."""

    name: str
    reason: str
    side: Literal["actual", "expected", "both"]


class Report:
    """What :func:`tensorcmp.compare` found. It prints as the command's text."""

    __module__ = "tensorcmp"
    __slots__ = ("_result",)

    def __init__(self, result: "_native.Report | _Rendered") -> None:
        self._result = result

    @property
    def passed(self) -> bool:
        """Whether every tensor agrees."""
        return self._result.passed()

    @property
    def first_divergence(self) -> str | None:
        """The first tensor to differ in a :func:`tensorcmp.capture`, or else ``None``."""
        return self._result.first_divergence()

    @property
    def not_compared(self) -> list[NotCompared]:
        """All that the inputs hold and the verdict leaves out, with the reason for each."""
        entries = self.to_dict()["not_compared"]
        return [NotCompared(entry["name"], entry["reason"], entry["side"]) for entry in entries]

    def to_dict(self) -> dict[str, Any]:
        """The report as the command's ``--json`` prints it."""
        report: dict[str, Any] = json.loads(self._result.json())
        return report

    def to_junit(self) -> str:
        """The report as the command's ``--junit`` writes it."""
        return self._result.junit()

    def to_html(self) -> str:
        """The report as the command's ``--html`` writes it: one page that works offline."""
        return self._result.html()

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and names apart from the notebook's, and other reports'.
        # Viewers that remove frames are left with the text.
        return (
            '<iframe class="tensorcmp-report" title="tensorcmp report" '
            'style="width: 100%; height: 600px; border: 0" '
            f'srcdoc="{html.escape(self.to_html())}"></iframe>'
            f"<details><summary>As text</summary><pre>{html.escape(repr(self))}</pre></details>"
        )

    def __bool__(self) -> bool:
        # Otherwise `assert compare(...)` could never fail.
        return self.passed

    def __repr__(self) -> str:
        return self._result.text()

    def __reduce__(self) -> tuple[type, tuple["_Rendered"]]:
        result = self._result
        return Report, (result if isinstance(result, _Rendered) else _Rendered(result),)


def full_text(report: Report) -> str:
    """The text for an assertion, which lists every failing tensor."""
    return report._result.full_text()


class _Rendered:
    """Every answer of a native report, in a form that can be pickled."""

    def __init__(self, result: _native.Report) -> None:
        names = (name for name in dir(result) if not name.startswith("_"))
        self._answers = {name: getattr(result, name)() for name in names}

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return lambda: self._answers[name]
