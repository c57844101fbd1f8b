"""Holds a kernel's outputs to the errors that rounding gives its reference."""

import os
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tensorcmp._api import allclose, compare
from tensorcmp._check.calls import Arrays, are_equal
from tensorcmp._check.frameworks import ops
from tensorcmp._check.precision import BF16, F32, Precision, precision_of
from tensorcmp._check.reference import Reference, finite_part
from tensorcmp._report import Report

# A few runs are enough to pass. Only more may fail an output.
_QUICK_RUNS, _FULL_RUNS = 3, 12

# How many times its spread an element may be off, and how many times the whole may be.
_OF_AN_ELEMENT, _OF_THE_WHOLE = 10, 1.5

# With fewer elements, the whole says no more than each of them does.
_LEAST_LEN = 64


@dataclass
class Verdict:
    """On one output."""

    # As the engine was given them.
    expected: Any
    atol: Any
    failure: Report | None = None
    # The message for each code.
    warnings: dict[str, str] = field(default_factory=dict)


class Judge:
    def __init__(
        self, reference: Reference, inputs: Arrays, claimed: Precision | None, is_given: bool
    ) -> None:
        self._reference, self._inputs = reference, inputs
        self._claimed, self._is_given = claimed, is_given

    def verdicts(self, outputs: Arrays) -> dict[str, Verdict]:
        # Nothing is computed in 8 bits.
        own = (precision_of(x.dtype) for x in (*self._inputs.values(), *outputs.values()))
        computed = [each for each in own if each and each <= BF16]
        precision = self._claimed or max(computed, default=F32)
        with np.errstate(all="ignore"):
            return {path: self._verdict(path, x, precision) for path, x in outputs.items()}

    def _verdict(self, path: str, actual: Any, precision: Precision) -> Verdict:
        narrow = self._reference.narrow.arrays[path]
        if are_equal(actual, narrow):
            return Verdict(narrow, np.zeros(()))
        expected = self._expected(path, actual)
        if not self._is_given and allclose(actual, expected, **self._for_auto(path, actual)):
            return Verdict(expected, np.full((), np.inf))
        if not self._reference.is_wide:
            return self._without_f64(path, actual, expected)
        for runs in _QUICK_RUNS, _FULL_RUNS:
            self._reference.add_noisy_runs(precision, runs)
            verdict = self._by_spread(path, actual, expected, precision)
            if verdict.failure is None:
                break
        if verdict.failure is None and self._is_given and precision_of(actual.dtype):
            self._ask_auto(path, actual, verdict, precision)
        return verdict

    def _without_f64(self, path: str, actual: Any, expected: Any) -> Verdict:
        narrow = self._reference.narrow.arrays[path]
        failure = _failure(path, actual, narrow, **self._for_auto(path, actual))
        doubt = f"the tolerance is auto's, as the reference has no run in f64: {self._reference.obstacle}"
        errors = np.abs(finite_part(ops(actual).values(actual) - expected))
        return Verdict(narrow, 2 * errors, failure, {"no_f64_run": doubt})

    def _expected(self, path: str, actual: Any) -> Any:
        """The exact result. Where the narrow one is not finite, a kernel may give either."""
        exact, narrow = self._reference.exact[path], self._reference.narrow.arrays[path]
        if not precision_of(narrow.dtype) and np.abs(exact).max(initial=0) >= 2**53:
            return narrow
        narrow = ops(narrow).values(narrow)
        is_odd = ~np.isfinite(narrow) | ~np.isfinite(exact)
        if not is_odd.any():
            return exact
        values = ops(actual).values(actual)
        is_same = (values == narrow) | (np.isnan(values) & np.isnan(narrow))
        return np.where(is_odd & is_same, narrow, exact)

    def _by_spread(self, path: str, actual: Any, expected: Any, precision: Precision) -> Verdict:
        reference = self._reference
        exact, spread, narrow = reference.exact[path], reference.spreads[path], reference.narrow
        witnessed = np.abs(finite_part(ops(x := narrow.arrays[path]).values(x) - exact))
        stored, rms = precision_of(actual.dtype), spread.rms
        if stored is None:
            errors = [np.abs(spread.first), np.abs(spread.last), witnessed]
            return _of_codes(path, actual, expected, errors, rms * np.sqrt(spread.runs))
        roundoff = max(stored.roundoff, precision.of_sums(1))
        rounding = roundoff * np.abs(finite_part(exact)) + stored.underflow
        typical = np.maximum(rms, witnessed)
        # A few runs can all but miss one element, so it shares a little of its row's spread.
        shared = typical.mean(-1, keepdims=True) / 4 if typical.ndim and typical.size else 0
        # Another algorithm's sums may cancel in rows where the reference's do not.
        shared += rms.mean() * (0.2 if self._is_given else 0.5) if exact.size else 0
        atol = _OF_AN_ELEMENT * (rms + shared) + 2 * (witnessed + rounding)
        keywords: dict[str, Any] = {"rtol": 0.0, "equal_nan": True}
        strays = int((np.abs(spread.last) > atol).sum())
        if strays and spread.runs == _FULL_RUNS:
            # Rounding can move a choice, such as a top-k, and a few elements then jump.
            allow = min(1, (4 * strays + 4) / exact.size)
            few = _failure(path, actual, expected, atol=atol, allow=allow, **keywords)
            jump = max(np.abs(spread.last).max(), np.sqrt(spread.squares.max()))
            return Verdict(
                expected,
                atol + 2 * jump,
                _within(path, actual, expected, atol + 2 * jump) if few is None else few,
            )
        if (failure := _within(path, actual, expected, atol)) is not None:
            return Verdict(expected, atol, failure)
        verdict = Verdict(expected, atol)
        if exact.size >= _LEAST_LEN:
            errors = np.maximum(np.maximum(typical, np.abs(spread.first)), 0.4 * rounding)
            baseline = exact + np.where(spread.first.real < 0, -errors, errors)
            factor = _OF_THE_WHOLE if self._is_given else 2 * _OF_THE_WHOLE
            rule = f"baseline:factor={factor},equal_nan=true,precision={stored.name}"
            keywords = {"criterion": rule, "baseline": baseline}
            failure = _failure(path, actual, expected, **keywords)
            # A test that the reference's own runs fail is not one for this output.
            sound = (exact + spread.last, narrow.arrays[path])
            if failure is not None and all(allclose(x, exact, **keywords) for x in sound):
                verdict.failure = failure
        return verdict

    def _for_auto(self, path: str, actual: Any) -> dict[str, Any]:
        keywords: dict[str, Any] = {"equal_nan": True}
        if self._claimed and precision_of(actual.dtype):
            keywords["precision"] = self._claimed.name
        if path in self._reference.mutated and "complex" not in str(actual.dtype):
            keywords["before"] = ops(before := self._inputs[path]).on_host(before)
        return keywords

    def _ask_auto(self, path: str, actual: Any, verdict: Verdict, precision: Precision) -> None:
        """It sees a bias, and a wrong change that is small beside the values."""
        reference, keywords = self._reference, self._for_auto(path, actual)
        report = compare({path: actual}, {path: verdict.expected}, **keywords)
        own = report.tensors[0]
        if report.passed and not own.warnings:
            return
        narrow = compare(reference.narrow.arrays[path], reference.exact[path], **keywords)
        shared = {warning.code for warning in narrow.tensors[0].warnings} & {"bias"}
        if not narrow.passed:
            return
        verdict.warnings = {w.code: w.message for w in own.warnings if w.code not in shared}
        if report.passed:
            # Triton's interpreter truncates to bf16, where a GPU rounds.
            is_excused = os.environ.get("TRITON_INTERPRET") == "1" or "bias" not in verdict.warnings
            if not is_excused and any(finding.code == "truncated" for finding in own.findings):
                verdict.failure = compare(
                    {path: actual}, {path: verdict.expected}, strict=True, **keywords
                )
            return
        figures = own.criteria[0].figures
        if "bias" in figures or "before" in keywords:
            verdict.failure = report
            return
        # The spread knows better about an element that is a little over, which can fail its lines too.
        lines = max(figures.get(key, 0) for key in ("failed_rows", "failed_columns"))
        margin = own.criteria[0].margin or 0
        if own.mismatches and lines <= 1 and margin < 2:
            return
        exact = finite_part(reference.exact[path])
        noise = np.linalg.norm(reference.spreads[path].rms) / np.linalg.norm(exact)
        roundoff = max(precision, precision_of(actual.dtype) or precision).roundoff
        if noise < 2 * roundoff and margin > 1.25:
            verdict.failure = report
        else:
            verdict.warnings["wide_tolerance"] = (
                "the kernel has more error than the reference has at its precision, and passes "
                f"only because rounding each step could leave a rel_l2 of {noise:.2g}"
            )


def _of_codes(path: str, actual: Any, expected: Any, errors: list[Any], largest: Any) -> Verdict:
    """Integers may differ about as often as the reference's own do, and by as much."""
    share = max(float((error != 0).mean()) if error.size else 0 for error in errors)
    atol = np.asarray(max(error.max(initial=0) for error in errors))
    if not atol and largest.any():
        atol, share = np.asarray(largest[largest > 0].min()), 1 / largest.size
    # A code moves to its neighbour, but a choice may go anywhere.
    atol = atol if atol <= 1 else np.full((), np.inf)
    allow = min(1, 2 * share + 2 / largest.size) if share else 0
    failure = _failure(path, actual, expected, criterion="exact", allow=allow)
    return Verdict(
        expected, atol, _within(path, actual, expected, atol) if failure is None else failure
    )


def _within(path: str, actual: Any, expected: Any, atol: Any) -> Report | None:
    return _failure(path, actual, expected, rtol=0.0, atol=np.minimum(atol, 1e300), equal_nan=True)


def _failure(path: str, actual: Any, expected: Any, **keywords: Any) -> Report | None:
    if allclose(actual, expected, **keywords):
        return None
    return compare({path: actual}, {path: expected}, **keywords)
