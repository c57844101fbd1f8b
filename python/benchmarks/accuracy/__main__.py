"""How often each default is right about real kernels, and how often diagnosis names the cause.

Run it in the environment that scripts/test makes. It exits with 1 if tensorcmp misses a target on
the planted faults. The families of GPU kernels, whose bugs are in their code, are only reported.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product

import families
import judges
import numpy as np
import torch
from faults import faults
from judges import print_row, torch_passes
from kernels import Kernel, kernels
from torch import Tensor

import tensorcmp

TYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
SCALES = (1, 1e-2, 100)
LEAST_NAMED = 0.9


@dataclass
class Case:
    name: str
    type_name: str
    actual: Tensor
    expected: Tensor
    # The true finding, or None for a correct kernel.
    cause: str | None


def cases_of(kernel: Kernel, type_name: str, random: torch.Generator) -> Iterator[Case]:
    dtype = TYPES[type_name]
    inputs = [x.to(dtype) for x in kernel.inputs]
    out, exact = kernel.function(*inputs), kernel.function(*(x.double() for x in inputs))
    # A reference is as often kept in the type under test as in a wider one.
    references = (exact, exact.to(dtype))
    for expected in references:
        yield Case(kernel.name, type_name, out.to(dtype), expected, None)
    planted = [*faults(out, dtype, random)]
    planted += [(name, cause, kernel.function(*inputs, **how)) for name, cause, how in kernel.slips]
    if dtype == torch.float32 and kernel.feels_inputs:
        for narrow in ("f16", "bf16"):
            wrong = kernel.function(*(x.to(TYPES[narrow]).float() for x in inputs))
            planted.append((f"inputs through {narrow}", "low_precision", wrong))
    for name, cause, wrong in planted:
        expected = references[int(torch.randint(2, (), generator=random))]
        yield Case(f"{kernel.name}: {name}", type_name, wrong.to(dtype), expected, cause)


def cases(seeds: list[int], quick: bool) -> Iterator[Case]:
    for seed, (k, scale) in product(seeds, enumerate(SCALES)):
        random = torch.Generator().manual_seed(seed * len(SCALES) + k)
        for n, kernel in enumerate(kernels(random, scale)):
            for t, type_name in enumerate(TYPES):
                if not quick or (n + t) % len(SCALES) == k:
                    yield from cases_of(kernel, type_name, random)


def numpy_passes(actual: Tensor, expected: Tensor) -> bool:
    with np.errstate(all="ignore"):
        return np.allclose(actual.float().numpy(), expected.float().numpy())


def upstream(criterion: str) -> Callable[[Tensor, Tensor], bool]:
    def passes(actual: Tensor, expected: Tensor) -> bool:
        if criterion == "paddle" and actual.dtype == torch.bfloat16:
            actual, expected = actual.float(), expected.float()
        return tensorcmp.allclose(actual, expected, criterion=criterion)

    return passes


PEERS = {"`torch.testing.assert_close`": torch_passes, "`numpy.allclose`": numpy_passes} | {
    f"`{name}`": upstream(name) for name in ("xla", "onednn", "cutlass", "paddle", "migraphx")
}
OURS = "**tensorcmp**"


class Score:
    def __init__(self) -> None:
        # By type, and whether the kernel is correct.
        self.cases: Counter[tuple[str, bool]] = Counter()
        self.wrong: Counter[tuple[str, str, bool]] = Counter()
        # By true cause, and how it was named.
        self.named: Counter[tuple[str, str]] = Counter()
        self.remarks = 0

    def add(self, case: Case, peers: bool) -> str | None:
        """Returns what went wrong, if anything did."""
        report = tensorcmp.compare(case.actual, case.expected)
        tensor = report.to_dict()["tensors"][0]
        codes = [finding["code"] for finding in tensor["findings"]]
        said = [
            f"{each['code']}: {each['message']}" for each in tensor["findings"] + tensor["warnings"]
        ]
        correct = case.cause is None
        right = report.passed == correct
        # Truncation in the type itself is within any tolerance, so it is judged by its finding alone.
        if case.cause != "truncated" or case.type_name == "f32":
            self.cases[case.type_name, correct] += 1
            self.wrong[OURS, case.type_name, correct] += not right
            same_type = case.expected.to(case.actual.dtype)
            for name, passes in PEERS.items() if peers else ():
                self.wrong[name, case.type_name, correct] += (
                    passes(case.actual, same_type) != correct
                )
        else:
            right = True
        if case.cause is None:
            self.remarks += bool(said)
        else:
            first = codes[0] if codes else "unexplained"
            how = "none" if first == "unexplained" else "true" if first == case.cause else "other"
            self.named[case.cause, how] += 1
        if right and (not said if correct else codes[:1] == [case.cause]):
            return None
        return (
            f"{case.type_name} {case.name} {[*case.actual.shape]}: {tensor['verdict']}, {said[:2]}"
        )

    def share_named(self) -> float:
        return sum(n for (_, how), n in self.named.items() if how == "true") / self.named.total()

    def meets_targets(self) -> bool:
        mistakes = sum(n for (name, _, _), n in self.wrong.items() if name == OURS)
        return mistakes == 0 and self.remarks == 0 and self.share_named() >= LEAST_NAMED

    def print(self, peers: bool) -> None:
        columns = [(name, correct) for correct in (True, False) for name in TYPES]
        titles = [
            f"{name} {'false alarms' if correct else 'false passes'}" for name, correct in columns
        ]
        print_row(["Default", *titles], heading=True)
        print_row(["Out of", *(self.cases[column] for column in columns)])
        for name in [OURS, *(PEERS if peers else ())]:
            print_row([name, *(self.wrong[name, *column] for column in columns)])
        print()
        print_row(["True cause", "Named first", "Another first", "`unexplained`"], heading=True)
        for cause in sorted({cause for cause, _ in self.named}):
            print_row(
                [f"`{cause}`", *(self.named[cause, how] for how in ("true", "other", "none"))]
            )
        print(
            f"\nThe true cause is first in {self.share_named():.1%} of {self.named.total()} faults."
        )
        print(f"{self.remarks} correct kernels have a finding or a warning.")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[2], help="for the planted faults")
    parser.add_argument("--seed", type=int, default=0, help="for the families of GPU kernels")
    parser.add_argument(
        "--quick",
        action="store_true",
        help="one scale for each kernel and type, no peers and no families",
    )
    parser.add_argument("--verbose", action="store_true", help="list each case that goes wrong")
    options = parser.parse_args()
    torch.set_num_threads(1)
    score = Score()
    for case in cases(options.seeds, options.quick):
        if (trouble := score.add(case, peers=not options.quick)) and options.verbose:
            print(trouble)
    score.print(peers=not options.quick)
    if not options.quick:
        judges.report(families.cases(options.seed), options.verbose)
    return 0 if score.meets_targets() else 1


if __name__ == "__main__":
    sys.exit(main())
