"""`check`: a test of a kernel, given its reference as a function."""

import functools
import numbers
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from tensorcmp._check import shrinking, variations
from tensorcmp._check.frameworks import seeded
from tensorcmp._check.precision import precision_of
from tensorcmp._check.session import GIVEN, Log, Session, Settings
from tensorcmp._check.shrinking import Sizes
from tensorcmp._check.trial import Fault, Passed
from tensorcmp._check.weights import keeping_buffers
from tensorcmp._errors import MismatchError, WeakPassWarning
from tensorcmp._report import Report

__tracebackhide__ = True

# These say that the inputs prove little, which other inputs can make up for.
_OF_INPUTS = ("zeros_would_pass", "constant_would_pass", "underflow", "all_zero")


def check(
    kernel: Callable[..., Any],
    reference: Callable[..., Any],
    inputs: tuple[Any, ...] | Callable[..., tuple[Any, ...]],
    *,
    sizes: Mapping[str, int] | None = None,
    vary: bool = True,
    gradients: bool = False,
    mutates: Iterable[int] = (),
    precision: object = None,
    seed: int = 0,
) -> Report:
    """Tests a kernel against its reference, with tolerances from the reference's own rounding.

    It raises :class:`MismatchError` if the kernel is wrong, and gives a :class:`WeakPassWarning`
    for a doubt. Your arrays and random state are left as they were.

    Args:
        kernel: The function under test, of torch, NumPy or JAX arrays. Its results may nest.
        reference: A plain function of the same arguments. It is also run in f64.
        inputs: A tuple of arguments, which may nest and hold anything, or a function of ``sizes``
            that makes one.
        sizes: The keywords for ``inputs``. Each is also tried at 1, and at an odd extent.
        vary: Also try scaled, offset, centred, tied and strided inputs, and other sizes.
        gradients: Also compare the gradients of the float inputs, or of those that require one if
            any does, and of the torch weights that the functions have captured.
        mutates: The positions of the arguments that the kernel is meant to write.
        precision: The precision that the kernel claims, such as ``"tf32"``. By default, that of
            the inputs.
        seed: For every call of the three functions.

    Returns:
        The report on the given inputs.
    """
    claimed = None if precision is None else precision_of(precision)
    if precision is not None and claimed is None:
        raise ValueError(f"precision must be a float of 8 bits or more, not {precision!r}")
    if not (callable(kernel) and callable(reference)):
        raise TypeError("kernel and reference must be functions; for arrays, use assert_close")
    if sizes and not callable(inputs):
        raise TypeError("with sizes, inputs must be a function that takes them")
    for name, extent in (sizes or {}).items():
        if not isinstance(extent, numbers.Integral) or int(extent) < 1:
            raise ValueError(f"the size {name} must be an integer of at least 1, not {extent!r}")
    settings = Settings(kernel, reference, gradients, tuple(mutates), claimed, seed)
    run = _Run(settings, inputs, {name: int(extent) for name, extent in (sizes or {}).items()})
    with keeping_buffers([kernel, reference]):
        try:
            report, doubts = run.all_trials(vary)
        except Fault as fault:
            raise run.error(fault, vary) from fault.__cause__
    for doubt in doubts:
        warnings.warn(doubt, WeakPassWarning, stacklevel=2)
    return report


class _Run:
    def __init__(self, settings: Settings, inputs: Any, sizes: Sizes) -> None:
        self._settings, self._inputs, self._given_sizes = settings, inputs, sizes
        self._log, self._sizes = Log(), sizes
        # The one size that differs from the given ones.
        self._varied: str | None = None

    def _arguments(self, sizes: Sizes) -> tuple[Any, ...]:
        with seeded(self._settings.seed):
            values = self._inputs(**sizes) if callable(self._inputs) else self._inputs
        if not isinstance(values, tuple | list):
            kind = type(values).__name__
            raise TypeError(f"inputs must be a tuple of arguments, such as (x,), not a {kind}")
        for k in self._settings.mutates:
            if not (isinstance(k, int) and -len(values) <= k < len(values)):
                raise ValueError(f"mutates has {k!r}, which is no position among the arguments")
        return tuple(values)

    def _session_if_possible(self, sizes: Sizes) -> Session | None:
        try:
            return Session(self._settings, self._arguments(sizes))
        except Exception:  # noqa: BLE001
            return None

    def all_trials(self, vary: bool) -> tuple[Report, list[str]]:
        arguments, log = self._arguments(self._sizes), self._log
        try:
            session = Session(self._settings, arguments)
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise ValueError(f"the reference cannot take the given inputs: {cause}") from error
        if not (session.reference.narrow.arrays or session.reference.narrow.others):
            raise ValueError("the reference returns nothing and changes no input")
        given = session.given()
        log.passed.append(GIVEN)
        report = given.report()
        doubts = _doubts(given, report)
        if names := ", ".join(session.weights.unpaired):
            doubts["", "unchecked_gradient"] = (
                f"unchecked_gradient: the kernel's gradient was not compared for {names}; "
                "pass such a weight as an input"
            )
        if not vary:
            return report, list(doubts.values())
        outputs = given.outputs
        del given
        for passed in session.vary(outputs, log):
            if any(code in _OF_INPUTS for _, code in doubts):
                others = passed.doubts_of_inputs()
                doubts = {
                    k: x for k, x in doubts.items() if k[1] not in _OF_INPUTS or k[0] in others
                }
            del passed
        if doubt := session.doubt_far_from_zero():
            doubts["", "cancels"] = f"cancels: {doubt}"
        if doubt := session.doubt_in_f32():
            doubts["", "differs_in_f32"] = f"differs_in_f32: {doubt}"
        is_finite = not session.non_finite
        del session, outputs
        for name, sizes in variations.of_sizes(self._given_sizes):
            self._varied, self._sizes, log.current = name, sizes, f"{name}={sizes[name]}"
            other = self._session_if_possible(self._sizes)
            if other is None or (is_finite and other.non_finite):
                log.dropped.append(log.current)
            else:
                other.once()
                log.passed.append(log.current)
        return report, list(doubts.values())

    def _fault_at(self, sizes: Sizes) -> Fault | bool | None:
        """`False` for a pass, and `None` if the trial that failed cannot be made at these sizes."""
        if (session := self._session_if_possible(sizes)) is None:
            return None
        try:
            outputs = session.given().outputs
            if not self._varied and self._log.current != GIVEN:
                deque(session.vary(outputs, Log()), maxlen=0)
        except Fault as fault:
            return fault
        return False

    def error(self, fault: Fault, vary: bool) -> MismatchError:
        log, sizes = self._log, self._sizes
        lines = [f"the kernel fails on {log.current}: {fault}"]
        if sizes and vary:

            @functools.cache
            def outcome(*extents: int) -> bool | None:
                found = self._fault_at(dict(zip(sizes, extents, strict=True)))
                return found if found is None else bool(found)

            def fails(own: Sizes) -> bool | None:
                return outcome(*own.values())

            for name in [self._varied] if self._varied else sizes:
                if condition := shrinking.pattern(fails, sizes, name, self._given_sizes[name]):
                    lines.append(f"of the sizes tried, it fails only when {condition}")
            least = shrinking.smallest(fails, sizes)
            if least != sizes and isinstance(smaller := self._fault_at(least), Fault):
                fault, sizes = smaller, least
                words = ", ".join(f"{name}={extent}" for name, extent in sizes.items())
                lines.append(f"it still fails at {words}: {fault}")
        if log.passed:
            lines.append(f"it passes on: {'; '.join(log.passed)}")
        if log.dropped:
            lines.append(f"not tried: {'; '.join(log.dropped)}")
        lines += [f"to reproduce: {self._call(sizes, vary)}", fault.details]
        return MismatchError("\n".join(lines).rstrip(), fault.report)

    def _call(self, sizes: Sizes, vary: bool) -> str:
        settings = self._settings
        functions = {
            "kernel": settings.kernel,
            "reference": settings.reference,
            "inputs": self._inputs,
        }
        names = {role: getattr(own, "__name__", "") for role, own in functions.items()}
        words = [name if name.isidentifier() else role for role, name in names.items()]
        keywords = {
            "sizes": sizes or None,
            "vary": None if vary and not self._varied and self._log.current != GIVEN else False,
            "gradients": settings.gradients or None,
            "mutates": settings.mutates or None,
            "precision": settings.precision and settings.precision.name,
            "seed": settings.seed,
        }
        words += [f"{key}={value!r}" for key, value in keywords.items() if value is not None]
        return f"tensorcmp.check({', '.join(words)})"


def _doubts(given: Passed, report: Report) -> dict[tuple[str, str], str]:
    """By output and code."""
    found = {(own.name, w.code): w.message for own in report.tensors for w in own.warnings}
    for path, verdict in given.verdicts.items():
        found |= {(path, code): message for code, message in verdict.warnings.items()}
    return {(path, code): f"{code}: {path}: {text}" for (path, code), text in found.items()}
