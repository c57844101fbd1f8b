"""The trials on one set of given inputs, in their order."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tensorcmp._check import variations, weights
from tensorcmp._check.blocks import blockwise, norm
from tensorcmp._check.calls import Arguments, Arrays, Caller, all_equal, copies
from tensorcmp._check.frameworks import ops
from tensorcmp._check.precision import Precision
from tensorcmp._check.reference import Reference
from tensorcmp._check.trial import Fault, Passed, Refusal, Stale, Trial, Wrong

GIVEN = "the given inputs"


@dataclass(frozen=True)
class Settings:
    kernel: Callable[..., Any]
    reference: Callable[..., Any]
    gradients: bool
    mutates: tuple[int, ...]
    precision: Precision | None
    seed: int


@dataclass
class Log:
    """The descriptions of the trials."""

    current: str = GIVEN
    passed: list[str] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)


class Session:
    """Making one raises whatever the reference raises. Its trials raise a `Fault`."""

    def __init__(self, settings: Settings, values: tuple[Any, ...]) -> None:
        self._settings = settings
        caller = Caller(Arguments(values), settings.gradients, settings.seed)
        self.weights = weights.paired(settings.kernel, settings.reference, caller)
        self._of_reference = replace(caller, weights=self.weights.of_reference)
        self._of_kernel = replace(caller, weights=self.weights.of_kernel)
        self._inputs = caller.arguments.arrays
        in_modules = caller.arguments.in_modules
        self._data = {path: x for path, x in self._inputs.items() if path not in in_modules}
        starts = tuple(f"inputs[{k % len(values)}]" for k in settings.mutates)
        self._mutated = [path for path in self._inputs if path.startswith(starts)]
        self.reference = self._reference_on(self._inputs)
        self.non_finite = self.reference.non_finite()
        #: The inputs whose values are not to be varied.
        self.fixed: set[str] = set()

    def _reference_on(self, inputs: Arrays) -> Reference:
        return Reference(self._settings.reference, self._of_reference, inputs, self._mutated)

    def _trial(self, inputs: Arrays, reference: Reference, is_given: bool = False) -> Trial:
        kernel, precision = self._settings.kernel, self._settings.precision
        return Trial(kernel, self._of_kernel, inputs, reference, precision, is_given)

    def _trial_if_possible(self, inputs: Arrays) -> Trial | None:
        try:
            reference = self._reference_on(inputs)
        except Exception:  # noqa: BLE001
            return None
        is_sound = reference.non_finite() <= self.non_finite
        return self._trial(inputs, reference) if is_sound else None

    def once(self) -> Passed:
        """As a variation of other inputs."""
        return self._trial(self._inputs, self.reference).run(copies(self._inputs))

    def given(self) -> Passed:
        trial = self._trial(self._inputs, self.reference, is_given=True)
        self._buffers = copies(self._inputs)
        passed = trial.run(self._buffers)
        trial.run_again(copies(self._inputs), passed)
        self.reference.forget_wide_runs()
        return passed

    def vary(self, given: Arrays, log: Log) -> Iterator[Passed]:
        """Gives each trial that passes on other values. `given` is the kernel's first result."""
        self._change_each_alone(given, log)
        for log.current, changed in variations.of_values(self._free()):
            inputs = self._inputs | changed
            if (trial := self._trial_if_possible(inputs)) is None:
                log.dropped.append(log.current)
                continue
            yield trial.run(self._in_the_same_memory(inputs), given)
            log.passed.append(log.current)
            del trial
        del self._buffers
        for log.current, views in variations.of_layouts(self._data):
            (log.passed if self._passes_with(views) else log.dropped).append(log.current)

    def with_offsets(self, fixed: set[str], log: Log) -> None:
        """For an odd extent, which `log` has just named. `fixed` comes from the given sizes."""
        self.fixed, extent = fixed, log.current
        for words, changed in variations.with_offsets(self._free()):
            log.current = f"{extent} and {words}"
            if trial := self._trial_if_possible(self._inputs | changed):
                trial.run(copies(trial.inputs))
            del trial

    def _free(self) -> Arrays:
        return {path: x for path, x in self._data.items() if path not in self.fixed}

    def _passes_with(self, views: Callable[[], Arrays]) -> bool:
        """`False` if either function refuses them."""
        if (trial := self._trial_if_possible(self._inputs | views())) is None:
            return False
        try:
            trial.run(copies(self._inputs) | views())
        except Wrong:
            # It may be the reference that depends on strides, as a write through `flatten` does.
            self._trial(self._inputs, self._reference_on(self._inputs)).run(
                copies(self._inputs) | views()
            )
        except Refusal as refusal:
            if not refusal.wants_contiguous:
                raise
            return False
        return True

    def _in_the_same_memory(self, inputs: Arrays) -> Arrays:
        """So that a result that is cached by address shows too."""
        varied = variations.floats(inputs)
        return {
            path: ops(x).overwritten(self._buffers[path], x) if path in varied else ops(x).copy(x)
            for path, x in inputs.items()
        }

    def _change_each_alone(self, given: Arrays, log: Log) -> None:
        """These inputs may break a rule that the kernel relies on, so only a stale result fails.

        It finds the inputs that stay `fixed`. A buffer for results does. All do if the kernel reads
        one that the reference does not, such as a saved statistic, as we cannot keep that true.
        """
        is_tied = False
        for path, inputs in variations.each_alone(self._inputs):
            log.current = f"other values in {path}"
            if (trial := self._trial_if_possible(inputs)) is None:
                continue
            is_unread = all_equal(trial.reference.narrow.arrays, self.reference.narrow.arrays)
            if is_unread and path in self.reference.mutated:
                self.fixed.add(path)
            try:
                trial.run(self._in_the_same_memory(inputs), given)
            except Fault as fault:
                if isinstance(fault, Stale) or path in self.fixed:
                    raise
                is_tied |= is_unread
            del trial
        if is_tied:
            self.fixed.update(self._inputs)
            log.dropped.append("other values, as an input follows from the rest")

    def doubt_far_from_zero(self) -> str | None:
        """Such a kernel is right on all but extreme inputs, so this is no failure."""
        if not (far := variations.far_from_zero(self._free())):
            return None
        description, inputs = far[0], self._inputs | far[1]
        try:
            if trial := self._trial_if_possible(inputs):
                trial.run(copies(inputs))
        except Refusal:
            return None
        except Fault as fault:
            return (
                f"on {description}, {fault}: the kernel loses digits that the reference keeps, "
                "as a variance does that is the mean square less the squared mean"
            )
        return None

    def doubt_in_f32(self) -> str | None:
        """A slip of logic that 16 bits hide. A kernel may cast inside, so this is no failure."""
        if self._settings.precision or not (first := self._errors_in_f32(self._inputs)):
            return None
        fault, errors = first
        # The errors of a cast change with the last digits of the inputs, and those of a slip stay.
        second = self._errors_in_f32(variations.nudged(self._inputs))
        if not second or second[0].report.tensors[0].name != fault.report.tensors[0].name:
            return None
        if norm(errors - second[1]) > norm(errors) / 2:
            return None
        findings = [finding.message for finding in fault.report.tensors[0].findings]
        return ": ".join([f"on the same values in f32, {fault}", *findings[:1]])

    def _errors_in_f32(self, narrow: Arrays) -> tuple[Fault, Any] | None:
        """Those of the first output that is wrong."""
        inputs = variations.in_f32(narrow)
        if not (trial := inputs and self._trial_if_possible(inputs)):
            return None
        try:
            trial.run(copies(trial.inputs))
        except Wrong as fault:
            exact = trial.reference.exact[fault.path]
            errors = blockwise(np.subtract, fault.actual, exact, out=np.empty_like(exact))
            return Fault(str(fault), fault.report), errors
        except Fault:
            return None
        return None
