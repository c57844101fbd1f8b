"""Holds a kernel's outputs to the errors that rounding gives its reference."""

import os
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tensorcmp._api import allclose, compare
from tensorcmp._check.blocks import blockwise, count_non_finite, finite_part, norm
from tensorcmp._check.calls import GRADIENT, Arrays, are_equal
from tensorcmp._check.frameworks import ops
from tensorcmp._check.precision import BF16, F32, Precision, precision_of
from tensorcmp._check.reference import Reference
from tensorcmp._report import Report

# A few runs are enough to pass. Only more may fail an output.
_QUICK_RUNS, _FULL_RUNS = 3, 12

# How many times its spread the whole may be off.
_OF_THE_WHOLE = 1.5

# With fewer elements, the whole says no more than each of them does.
_LEAST_LEN = 64

# In a shorter line, too many of the elements are maxima.
_LEAST_LINE = 8

# How many times the reference's own error the kernel may have without a doubt.
_EXCESS = 1.75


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
            verdicts = {path: self._verdict(path, x, precision) for path, x in outputs.items()}
            for path, verdict in verdicts.items():
                if verdict.failure is not None and path.startswith(GRADIENT):
                    verdicts[path] = self._but_for_maxima(path, outputs[path], precision) or verdict
        return verdicts

    def _but_for_maxima(self, path: str, actual: Any, precision: Precision) -> Verdict | None:
        """A pass for a gradient that is off only by what a subtracted maximum collects.

        That shift changes no value, so its gradient is the sum of a line, which should cancel.
        """
        reference, source = self._reference, self._inputs.get(path.removeprefix(GRADIENT))
        if source is None or path not in reference.spreads or "complex" in str(source.dtype):
            return None
        spread, values = reference.spreads[path], ops(source).values(source)
        for axis in (k for k, extent in enumerate(values.shape) if extent >= _LEAST_LINE):
            atol = spread.at_maxima(values, axis)
            is_excused = np.abs(ops(actual).values(actual) - reference.exact[path]) < atol
            rest = np.where(is_excused, reference.exact[path], ops(actual).values(actual))
            verdict = self._verdict(path, ops(actual).like(actual, rest), precision)
            if verdict.failure is None:
                verdict.atol = verdict.atol + atol
                verdict.warnings["wide_tolerance"] = (
                    f"at each maximum along axis {axis} it is off by the rounding of a whole line, "
                    "as when the maximum that is subtracted is not detached"
                )
                return verdict
        return None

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
        if not (count_non_finite(narrow) or count_non_finite(exact)):
            return exact

        def either(actual: Any, narrow: Any, exact: Any) -> Any:
            is_odd = ~np.isfinite(narrow) | ~np.isfinite(exact)
            is_same = (actual == narrow) | (np.isnan(actual) & np.isnan(narrow))
            return np.where(is_odd & is_same, narrow, exact)

        return blockwise(either, actual, narrow, exact, out=np.empty_like(exact))

    def _by_spread(self, path: str, actual: Any, expected: Any, precision: Precision) -> Verdict:
        reference = self._reference
        exact, spread, narrow = reference.exact[path], reference.spreads[path], reference.narrow
        stored = precision_of(actual.dtype)
        if stored is None:
            errors = [
                np.abs(x) for x in (spread.first, spread.last, spread.errors(narrow.arrays[path]))
            ]
            return _of_codes(path, actual, expected, errors, spread.rms * np.sqrt(spread.runs))
        atol = spread.tolerance(stored, precision, 0.2 if self._is_given else 0.5)
        keywords: dict[str, Any] = {"rtol": 0.0, "equal_nan": True}
        strays = int((np.abs(spread.last) > atol).sum())
        if strays and spread.runs == _FULL_RUNS:
            # Rounding can move a choice, such as a top-k, and a few elements then jump.
            allow = min(1, (4 * strays + 4) / exact.size)
            few = _failure(path, actual, expected, atol=atol, allow=allow, **keywords)
            jump = max(np.abs(spread.last).max(), spread.rms.max() * spread.runs**0.5)
            return Verdict(
                expected,
                atol + 2 * jump,
                _within(path, actual, expected, atol + 2 * jump) if few is None else few,
            )
        if (failure := _within(path, actual, expected, atol)) is not None:
            return Verdict(expected, atol, failure)
        verdict = Verdict(expected, atol)
        if exact.size >= _LEAST_LEN:
            factor = _OF_THE_WHOLE if self._is_given else 2 * _OF_THE_WHOLE
            rule = f"baseline:factor={factor},equal_nan=true,precision={stored.name}"
            keywords = {
                "criterion": rule,
                "baseline": spread.baseline(stored, precision, 0 if self._is_given else 0.5),
            }
            failure = _failure(path, actual, expected, **keywords)
            # A test that the reference's own runs fail is not one for this output.
            if failure is not None:
                sound = (exact + spread.last, narrow.arrays[path])
                if all(allclose(x, exact, **keywords) for x in sound):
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
        witness = narrow.tensors[0]
        shared = {"bias"} & {*witness.criteria[0].figures, *(w.code for w in witness.warnings)}
        if not (narrow.passed or report.passed):
            self._doubt_excess(path, actual, verdict)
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
            self._doubt_excess(path, actual, verdict)
            return
        noise = np.divide(norm(reference.spreads[path].rms), norm(reference.exact[path]))
        roundoff = max(precision, precision_of(actual.dtype) or precision).roundoff
        # The error that `auto` allows a row, in roundings.
        allowed = 2 if roundoff > F32.roundoff else 200
        if noise < allowed * roundoff and margin > 1.25:
            verdict.failure = report
        else:
            verdict.warnings["wide_tolerance"] = (
                "the kernel has more error than the reference has at its precision, and passes "
                f"only because rounding each step could leave a rel_l2 of {noise:.2g}"
            )

    def _doubt_excess(self, path: str, actual: Any, verdict: Verdict) -> None:
        """For an output that fails `auto`, where that alone does not condemn it."""
        spread, narrow = self._reference.spreads[path], self._reference.narrow.arrays[path]
        if spread.rms.size < _LEAST_LEN:
            return
        own, witnessed = (norm(spread.errors(x)) for x in (actual, narrow))
        if own > _EXCESS * witnessed > 0:
            verdict.warnings["wide_tolerance"] = (
                f"the kernel has {own / witnessed:.2g} times the error that the reference has at "
                "its precision, and passes only because rounding each step could leave as much"
            )
        elif own > 2 * _EXCESS * (noise := norm(spread.rms)) > 0:
            verdict.warnings["wide_tolerance"] = (
                f"the kernel has {own / noise:.2g} times the error that rounding each step leaves, "
                "and passes only because the reference is as inaccurate at its precision"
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
    if np.isinf(atol).any():
        atol = np.minimum(atol, 1e300, dtype=float)
    return _failure(path, actual, expected, rtol=0.0, atol=atol, equal_nan=True)


def _failure(path: str, actual: Any, expected: Any, **keywords: Any) -> Report | None:
    if allclose(actual, expected, **keywords):
        return None
    return compare({path: actual}, {path: expected}, **keywords)
