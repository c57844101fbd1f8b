"""`check` on the families of kernels, beside the five random trials that graders use."""

import argparse
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from families import trials
from families.common import Kernel, Trial
from judges import print_row
from torch import Tensor

import tensorcmp

GRADERS_TRIALS = 5
OURS, GRADER = "**`check`**", "Five random trials at rtol = atol = 1e-2"


def variants(trial: Trial) -> Iterator[Kernel]:
    yield trial.kernel
    yield from (replace(trial.kernel, bug=bug) for bug in trial.bugs)


def reference_of(trial: Trial) -> Any:
    """Eager torch. It computes in f32 where the family has no run at the kernel's precision."""
    dtype = trial.kernel.run(*trial.inputs).dtype

    def reference(*inputs: Tensor) -> Tensor:
        if not trial.kernel.has_baseline:
            inputs = tuple(x.float() if x.is_floating_point() else x for x in inputs)
        result = trial.kernel.eager(*inputs)
        return result.to(dtype) if dtype.itemsize == 1 else result

    return reference


def checked(kernel: Kernel, trial: Trial) -> tuple[bool, list[str]]:
    """Whether it passes, and what was said."""

    # The emulations assume dense inputs, as a real kernel's wrapper would ensure.
    def run(*inputs: Tensor) -> Tensor:
        return kernel.run(*(x.contiguous() for x in inputs))

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", tensorcmp.WeakPassWarning)
        try:
            tensorcmp.check(run, reference_of(trial), tuple(trial.inputs))
        except tensorcmp.MismatchError as error:
            return False, [str(error)]
    return True, [str(x.message) for x in caught if x.category is tensorcmp.WeakPassWarning]


def graded(kernel: Kernel, draws: list[Trial]) -> bool:
    def passes(trial: Trial) -> bool:
        actual, expected = kernel.run(*trial.inputs), reference_of(trial)(*trial.inputs)
        return torch.allclose(actual.double(), expected.double(), rtol=1e-2, atol=1e-2)

    return all(map(passes, draws))


def report(seed: int, verbose: bool) -> None:
    counts = {name: Counter[str]() for name in (OURS, GRADER)}
    for draws in zip(*(trials(seed + k) for k in range(GRADERS_TRIALS)), strict=True):
        for kernel in variants(draws[0]):
            passed, said = checked(kernel, draws[0])
            kind = "Sound" if kernel.bug is None else "Buggy"
            outcome = "fail" if not passed else "warn" if said else "pass"
            counts[OURS][f"{kind}: {outcome}"] += 1
            counts[GRADER][f"{kind}: {'pass' if graded(kernel, list(draws)) else 'fail'}"] += 1
            if verbose and outcome != ("fail" if kernel.bug else "pass"):
                print(f"{outcome}: {draws[0].name}: {kernel.bug or 'sound'}", *said[:1], sep="; ")
    columns = [f"{kind}: {how}" for kind in ("Sound", "Buggy") for how in ("pass", "warn", "fail")]
    print_row(["Given the kernels", *columns], heading=True)
    for name, own in counts.items():
        print_row([name, *(own[column] for column in columns)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--verbose", action="store_true", help="list each case that goes wrong")
    options = parser.parse_args()
    torch.set_num_threads(1)
    report(options.seed, options.verbose)
