"""One trial: the reference and then the kernel, on one set of inputs."""

import re
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tensorcmp._api import compare
from tensorcmp._check.calls import Arrays, Caller, Result, all_equal, are_equal, overlap
from tensorcmp._check.frameworks import JAX, ops
from tensorcmp._check.judge import Judge, Verdict
from tensorcmp._check.precision import Precision, precision_of
from tensorcmp._check.reference import Reference
from tensorcmp._report import Report, full_text


class Fault(Exception):
    """What is wrong with a kernel."""

    def __init__(self, summary: str, report: Report | None = None) -> None:
        super().__init__(summary)
        self.details = "" if report is None else full_text(report)
        # Where no values could be compared, the report says that the output is missing.
        self.report = compare({}, {"output": np.zeros(1)}) if report is None else report


class Wrong(Fault):
    """An output has wrong values."""

    def __init__(self, path: str, actual: Any, report: Report) -> None:
        counts = report.tensors[0].non_finite
        has_nan = counts is not None and counts.actual_nan > counts.expected_nan
        hint = "; a NaN may come from memory that was never written" if has_nan else ""
        super().__init__(f"{path} is wrong{hint}", report)
        self.path, self.actual = path, actual


class Stale(Fault):
    """The result has not moved with the inputs."""


class Refusal(Fault):
    """The kernel raised."""

    def __init__(self, error: Exception) -> None:
        super().__init__(f"the kernel raised {type(error).__name__}: {error}")
        self.__cause__ = error
        words = str(error)
        if isinstance(error, AssertionError):
            words += traceback.extract_tb(error.__traceback__)[-1].line or ""
        #: Whether it says, in so many words, that it does not take such strides.
        self.wants_contiguous = (
            bool(re.search("contiguous|stride", words)) and "view size" not in words
        )


@dataclass
class Passed:
    outputs: Arrays
    verdicts: dict[str, Verdict] = field(default_factory=dict)

    def report(self) -> Report:
        expected = {path: verdict.expected for path, verdict in self.verdicts.items()}
        atols = {path: np.asarray(verdict.atol, float) for path, verdict in self.verdicts.items()}
        return compare(self.outputs, expected, rtol=0.0, atol=atols, equal_nan=True)

    def doubts_of_inputs(self) -> set[str]:
        """The outputs on which `auto` would warn."""
        expected = {path: verdict.expected for path, verdict in self.verdicts.items()}
        report = compare(self.outputs, expected, equal_nan=True)
        return {own.name for own in report.tensors if own.warnings}


@dataclass
class Trial:
    kernel: Callable[..., Any]
    caller: Caller
    inputs: Arrays
    reference: Reference
    claimed: Precision | None
    is_given: bool = False

    def run(self, buffers: Arrays, earlier: Arrays | None = None) -> Passed:
        """`buffers` hold the inputs for the kernel. `earlier` is what it gave on other inputs."""
        result = self._call(buffers)
        self._check_form(result)
        try:
            return self._judged(result.arrays)
        except Fault as fault:
            if earlier and all_equal(result.arrays, earlier):
                summary = (
                    "the result is that of an earlier call, so it is cached or ignores an input"
                )
                raise Stale(summary, fault.report) from None
            raise

    def run_again(self, buffers: Arrays, first: Passed) -> None:
        result = self._call(buffers)
        self._check_form(result)
        if not all_equal(result.arrays, first.outputs):
            try:
                self._judged(result.arrays)
            except Fault as fault:
                summary = "a second run on the same inputs differs by more than rounding"
                raise Fault(summary, fault.report) from None

    def _call(self, buffers: Arrays) -> Result:
        try:
            result = self.caller.call(self.kernel, buffers, self.reference.mutated)
        except Exception as error:
            raise Refusal(error) from error
        for path, array in self.inputs.items():
            is_kept = path in self.reference.mutated or ops(array) is JAX
            if not is_kept and not are_equal(buffers[path], array):
                sides = ({path: ops(x).on_host(x)} for x in (buffers[path], array))
                raise Fault(
                    f"the kernel changed {path}; if it is meant to, list it in mutates",
                    compare(*sides, criterion="exact", equal_nan=True),
                )
        return result

    def _check_form(self, result: Result) -> None:
        wanted = self.reference.narrow
        if any(overlap(own, other) for own in result.memory for other in wanted.memory):
            raise Fault("the kernel returns memory in which the reference has left its answer")
        if result.arrays.keys() != wanted.arrays.keys():
            own, other = (", ".join(x.arrays) or "no array" for x in (result, wanted))
            raise Fault(f"the kernel gives {own}, and the reference {other}")
        if result.others != wanted.others:
            raise Fault(f"the kernel gives {result.others}, and the reference {wanted.others}")
        for path, array in result.arrays.items():
            if tuple(array.shape) != tuple(wanted.arrays[path].shape):
                report = compare({path: array}, {path: wanted.arrays[path]})
                raise Fault(f"{path} has another shape than the reference's", report)
            if (device := result.devices[path]) != wanted.devices[path]:
                raise Fault(f"{path} is on {device}, and the reference's on {wanted.devices[path]}")
            source = result.aliases.get(path)
            if source and source not in (wanted.aliases.get(path), *self.reference.mutated):
                raise Fault(f"{path} is the memory of {source}, and the reference's is not")
            self._check_type(path, array.dtype)

    def _check_type(self, path: str, dtype: Any) -> None:
        own, allowed = precision_of(dtype), self.reference.coarsest(path)
        if allowed and self.claimed:
            allowed = max(allowed, self.claimed)
        if bool(own) != bool(allowed):
            other = self.reference.narrow.arrays[path].dtype
            raise Fault(f"{path} is {dtype}, and the reference's is {other}")
        if own and allowed and own.roundoff > allowed.roundoff:
            raise Fault(
                f"{path} is {own.name}, which is coarser than {allowed.name}; "
                f"if it is meant to be, give precision={own.name!r}"
            )

    def _judged(self, outputs: Arrays) -> Passed:
        verdicts = Judge(self.reference, self.inputs, self.claimed, self.is_given).verdicts(outputs)
        for path, verdict in verdicts.items():
            if verdict.failure is not None:
                raise Wrong(path, outputs[path], verdict.failure)
        return Passed(outputs, verdicts)
