"""The trials on one set of given inputs, in their order."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from tensorcmp._check import variations
from tensorcmp._check.calls import Arguments, Arrays, Caller, all_equal, copies
from tensorcmp._check.frameworks import ops
from tensorcmp._check.precision import Precision
from tensorcmp._check.reference import Reference
from tensorcmp._check.trial import Fault, Passed, Refusal, Stale, Trial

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
        self._caller = Caller(Arguments(values), settings.gradients, settings.seed)
        self._inputs = self._caller.arguments.arrays
        starts = tuple(f"inputs[{k % len(values)}]" for k in settings.mutates)
        self._mutated = [path for path in self._inputs if path.startswith(starts)]
        self.reference = self._reference_on(self._inputs)
        self.non_finite = self.reference.non_finite()

    def _reference_on(self, inputs: Arrays) -> Reference:
        return Reference(self._settings.reference, self._caller, inputs, self._mutated)

    def _trial(self, inputs: Arrays, reference: Reference, is_given: bool = False) -> Trial:
        kernel, precision = self._settings.kernel, self._settings.precision
        return Trial(kernel, self._caller, inputs, reference, precision, is_given)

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
        self.reference.forget_noise()
        return passed

    def vary(self, given: Passed, log: Log) -> Iterator[Passed]:
        """Gives each trial that passes on other values."""
        is_tied = self._change_each_alone(given, log)
        for description, inputs in [] if is_tied else variations.of_values(self._inputs):
            log.current = description
            if (trial := self._trial_if_possible(inputs)) is None:
                log.dropped.append(description)
                continue
            yield trial.run(self._in_the_same_memory(inputs), given.outputs)
            log.passed.append(description)
        if is_tied:
            log.dropped.append("other values, as an input follows from the rest")
        log.current = "strided views of the inputs"
        if variations.floats(self._inputs) and self._takes_strides():
            try:
                self._trial(self._inputs, self.reference).run(variations.strided(self._inputs))
                log.passed.append(log.current)
                return
            except Refusal as refusal:
                if not refusal.wants_contiguous:
                    raise
        log.dropped.append(log.current)

    def _in_the_same_memory(self, inputs: Arrays) -> Arrays:
        """So that a result that is cached by address shows too."""
        varied = variations.floats(inputs)
        return {
            path: ops(x).overwritten(self._buffers[path], x) if path in varied else ops(x).copy(x)
            for path, x in inputs.items()
        }

    def _takes_strides(self) -> bool:
        try:
            self._caller.call(self._settings.reference, variations.strided(self._inputs), ())
        except Exception:  # noqa: BLE001
            return False
        return True

    def _change_each_alone(self, given: Passed, log: Log) -> bool:
        """These inputs may break a rule that the kernel relies on, so only a stale result fails.

        It returns whether the kernel reads an input that the reference does not, such as a saved
        statistic. That follows from the others in a way that we cannot keep up.
        """
        is_tied = False
        for path, inputs in variations.each_alone(self._inputs):
            log.current = f"other values in {path}"
            if (trial := self._trial_if_possible(inputs)) is None:
                continue
            try:
                trial.run(self._in_the_same_memory(inputs), given.outputs)
            except Fault as fault:
                is_unread = all_equal(trial.reference.narrow.arrays, self.reference.narrow.arrays)
                if isinstance(fault, Stale) or (is_unread and path in self._mutated):
                    raise
                is_tied |= is_unread
        return is_tied

    def doubt_in_f32(self) -> str | None:
        """A slip of logic that 16 bits hide. A kernel may cast inside, so this is no failure."""
        inputs = None if self._settings.precision else variations.in_f32(self._inputs)
        trial = inputs and self._trial_if_possible(inputs)
        if not trial:
            return None
        try:
            trial.run(copies(trial.inputs))
        except Fault as fault:
            findings = fault.report.tensors[0].findings if fault.details else ()
            if findings and findings[0].code not in ("low_precision", "noise", "truncated"):
                return f"on the same values in f32, {fault}: {findings[0].message}"
        return None
