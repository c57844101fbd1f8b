"""The result of a comparison."""

import json
from typing import Any


class Report:
    """What :func:`tensorcmp.compare` found. It prints as the command's text."""

    __module__ = "tensorcmp"
    __slots__ = ("_json", "_passed", "_text")

    def __init__(self, passed: bool, json: str, text: str) -> None:
        self._passed, self._json, self._text = passed, json, text

    @property
    def passed(self) -> bool:
        """Whether every tensor agrees."""
        return self._passed

    def to_dict(self) -> dict[str, Any]:
        """The report as the command's ``--json`` prints it."""
        report: dict[str, Any] = json.loads(self._json)
        return report

    def __bool__(self) -> bool:
        # Otherwise `assert compare(...)` could never fail.
        return self._passed

    def __repr__(self) -> str:
        return self._text
