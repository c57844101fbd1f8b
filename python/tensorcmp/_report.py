"""The result of a comparison."""

import html
import json
import operator
from collections.abc import Iterator
from typing import Any, SupportsIndex, cast

from tensorcmp import _native
from tensorcmp._report_fields import (
    NotCompared,
    Pattern,
    Remark,
    Summary,
    TensorReport,
    Verdict,
    reader,
)

_TYPES: dict[str, Any] = {
    "verdict": Verdict,
    "error": Remark | None,
    "differing_inputs": tuple[str, ...],
    "summary": Summary,
    "suggestions": tuple[Remark, ...],
    "patterns": tuple[Pattern, ...],
    "not_compared": tuple[NotCompared, ...],
    "tensors": tuple[TensorReport, ...],
}


class Report:
    """What :func:`tensorcmp.compare` found. It prints as the command's text.

    It is true if every tensor agrees. Its attributes are those of the JSON, as in
    ``report.tensors[0].metrics.rel_l2``, and ``report["dq"]`` is the tensor of that name.
    """

    __module__ = "tensorcmp"
    __slots__ = ("_by_name", "_json", "_result", "_typed")

    def __init__(self, result: "_native.Report | _Rendered") -> None:
        self._result = result
        self._json: dict[str, Any] = {}
        self._typed: dict[str, Any] = {}
        self._by_name: dict[str, TensorReport] = {}

    @property
    def passed(self) -> bool:
        """Whether every tensor agrees."""
        return self._result.passed()

    @property
    def first_divergence(self) -> str | None:
        """The first tensor to differ in a :func:`tensorcmp.capture`, or else ``None``."""
        return self._result.first_divergence()

    @property
    def verdict(self) -> Verdict:
        """``error`` if any tensor could not be compared, and otherwise ``pass`` or ``fail``."""
        return cast(Verdict, self._field("verdict"))

    @property
    def error(self) -> Remark | None:
        """The first error, when the verdict is one."""
        return cast(Remark | None, self._field("error"))

    @property
    def differing_inputs(self) -> tuple[str, ...]:
        """The names of the model's inputs on which two captures disagree."""
        return cast(tuple[str, ...], self._field("differing_inputs"))

    @property
    def summary(self) -> Summary:
        """How many tensors came out each way."""
        return cast(Summary, self._field("summary"))

    @property
    def suggestions(self) -> tuple[Remark, ...]:
        """Changes to the pairing or the options that are worth a try."""
        return cast(tuple[Remark, ...], self._field("suggestions"))

    @property
    def patterns(self) -> tuple[Pattern, ...]:
        """How tensors were paired, where neither their names nor the rules said so."""
        return cast(tuple[Pattern, ...], self._field("patterns"))

    @property
    def not_compared(self) -> list[NotCompared]:
        """All that the inputs hold and the verdict leaves out, with the reason for each."""
        return list(self._field("not_compared"))

    @property
    def tensors(self) -> tuple[TensorReport, ...]:
        """Each tensor, in a capture's order of execution or else by name."""
        return cast(tuple[TensorReport, ...], self._field("tensors"))

    def _field(self, key: str) -> Any:
        if key not in self._typed:
            self._json = self._json or self.to_dict()
            self._typed.setdefault(key, reader(_TYPES[key])(self._json.get(key)))
        return self._typed[key]

    def _named(self) -> dict[str, TensorReport]:
        self._by_name = self._by_name or {tensor.name: tensor for tensor in self.tensors}
        return self._by_name

    def __getitem__(self, key: str | SupportsIndex) -> TensorReport:
        """The tensor with this name, or at this position."""
        if not isinstance(key, str):
            return self.tensors[operator.index(key)]
        if key not in self._named():
            raise KeyError(self._why_absent(key))
        return self._named()[key]

    def _why_absent(self, name: str) -> str:
        import difflib

        for entry in self.not_compared:
            if entry.name == name:
                return f"{name!r} was not compared: {entry.reason}"
        # A cutoff spares most names the slow comparison.
        names = list(filter(None, self._named()))
        nearest = difflib.get_close_matches(name, names, 1) or difflib.get_close_matches(
            name, names, 1, cutoff=0
        )
        advice = f"did you mean {nearest[0]!r}?" if nearest else "use report[0] for a lone tensor"
        return f"no tensor is named {name!r}; {advice}"

    def __contains__(self, key: object) -> bool:
        return key in (self._named() if isinstance(key, str) else self.tensors)

    def __iter__(self) -> Iterator[TensorReport]:
        return iter(self.tensors)

    def to_dict(self) -> dict[str, Any]:
        """The report as the command's ``--json`` prints it."""
        report: dict[str, Any] = json.loads(self._result.json())
        return report

    def to_config(self) -> str | None:
        """The pairing as the command's ``--save-config`` writes it. ``None`` for a lone pair."""
        return self._result.config()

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
