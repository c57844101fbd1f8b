"""The trials on one set of given inputs, in their order."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from tensorcmp._check import variations
from tensorcmp._check.calls import Arguments, Arrays, Caller, are_equal, copies
from tensorcmp._check.frameworks import ops
from tensorcmp._check.precision import Precision
from tensorcmp._check.reference import Reference
from tensorcmp._check.trial import Fault, Passed, Refusal, Trial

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
        self._non_finite = self.reference.non_finite()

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
        is_sound = reference.non_finite() <= self._non_finite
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
        for log.current, inputs in [] if self._has_unread() else variations.of_values(self._inputs):
            if (trial := self._trial_if_possible(inputs)) is None:
                log.dropped.append(log.current)
                continue
            # The same memory, so that a result cached by address shows too.
            buffers = {
                path: ops(x).overwritten(self._buffers[path], x)
                if path in varied
                else ops(x).copy(x)
                for varied in [variations.floats(inputs)]
                for path, x in inputs.items()
            }
            yield trial.run(buffers, given.outputs)
            log.passed.append(log.current)
        log.current = "strided views of the inputs"
        if variations.floats(self._inputs) and self._takes_strides():
            try:
                self._trial(self._inputs, self._reference_on(self._inputs)).run(
                    variations.strided(self._inputs)
                )
                log.passed.append(log.current)
                return
            except Refusal as refusal:
                if not refusal.wants_contiguous:
                    raise
        log.dropped.append(log.current)

    def _gives_the_same(self, arrays: Arrays) -> bool:
        try:
            other = self._caller.call(self._settings.reference, arrays, self.reference.mutated)
        except Exception:  # noqa: BLE001
            return False
        return all(are_equal(other.arrays[k], x) for k, x in self.reference.narrow.arrays.items())

    def _takes_strides(self) -> bool:
        try:
            self._caller.call(self._settings.reference, variations.strided(self._inputs), ())
        except Exception:  # noqa: BLE001
            return False
        return True

    def _has_unread(self) -> bool:
        """Whether the kernel reads an input that the reference does not, such as a saved statistic.

        It then follows from the others in a way that we cannot keep up.
        """
        varied = variations.floats(self._inputs)
        for path, x in varied.items() if len(varied) > 1 else ():
            other = {path: ops(x).like(x, ops(x).values(x) * -3 + 1)}
            if path not in self._mutated and self._gives_the_same(copies(self._inputs | other)):
                try:
                    self._trial(self._inputs | other, self.reference).run(
                        copies(self._inputs | other)
                    )
                except Fault:
                    return True
        return False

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
