"""Emulations of GPU kernels, sound and with the bugs that authors make in their code.

A case's label follows from the kernel's code alone. None was chosen or dropped for its verdict.
"""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from . import attention, elementwise, matmul, norms, serving, softmax, sums
from .common import F32, F64, Draw, Trial

GROUPS = (matmul, elementwise, softmax, norms, attention, sums, serving)


@dataclass(frozen=True)
class Case:
    family: str
    name: str
    # None for a sound kernel.
    bug: str | None
    actual: Tensor
    expected: Tensor
    # Plain eager torch at the kernel's precision, unless that is the reference itself.
    baseline: Tensor | None
    # Keywords for `tensorcmp.compare`.
    options: dict[str, Any] = field(default_factory=dict)


def trials(seed: int) -> Iterator[Trial]:
    """Every seed gives the same names and labels, on other inputs."""
    for index, group in enumerate(GROUPS):
        yield from group.trials(Draw(seed * len(GROUPS) + index))


def cases(seed: int = 0) -> Iterator[Case]:
    for trial in trials(seed):
        yield from cases_of(trial)


def cases_of(trial: Trial) -> Iterator[Case]:
    kernel, inputs = trial.kernel, trial.inputs
    sound = kernel.run(*inputs)
    expected, baseline = references(trial, sound.dtype)
    assert sound.shape == expected.shape, trial.name
    options = kernel.options(*inputs)
    yield Case(kernel.family, trial.name, None, sound, expected, baseline, options)
    for bug in trial.bugs:
        name, actual = f"{trial.name}: {bug}", replace(kernel, bug=bug).run(*inputs)
        assert (actual.shape, actual.dtype) == (sound.shape, sound.dtype), name
        assert not torch.equal(actual.double(), sound.double()), f"{name} changes nothing"
        yield Case(kernel.family, name, bug, actual, expected, baseline, options)


def references(trial: Trial, dtype: torch.dtype) -> tuple[Tensor, Tensor | None]:
    """The reference and the baseline. The trial's name settles its author's habits."""
    habit = zlib.crc32(trial.name.encode())
    wide = F32 if habit % 3 == 0 else F64
    widened = [x.to(wide) if x.is_floating_point() else x for x in trial.inputs]
    expected = trial.kernel.eager(*widened)
    if habit % 4 == 0:
        expected = expected.to(dtype)
    if trial.inputs[0].dtype == wide or not trial.kernel.has_baseline:
        return expected, None
    return expected, trial.kernel.eager(*trial.inputs).to(dtype)
