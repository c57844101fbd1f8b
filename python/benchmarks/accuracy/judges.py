"""How tensorcmp and the usual rules of kernel tests judge the families of GPU kernels."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch
from families import Case
from torch import Tensor

import tensorcmp

SOUND, BUGGY = "Sound", "Buggy"
FALSE_ALARM, NEEDLESS_WARNING = "False alarms", "Needless warnings"
SILENT_MISS, NOISE, NO_FINDING = "Silent misses", "Bugs called noise", "Failures with no cause"
VERDICT_COLUMNS = (SOUND, FALSE_ALARM, BUGGY, SILENT_MISS)
COLUMNS = (SOUND, FALSE_ALARM, NEEDLESS_WARNING, BUGGY, SILENT_MISS, NOISE, NO_FINDING)


@dataclass(frozen=True)
class Verdict:
    passed: bool
    # The codes of each.
    findings: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    def mistakes(self, sound: bool) -> list[str]:
        quiet_pass = self.passed and not self.warnings
        made = {
            FALSE_ALARM: sound and not self.passed,
            NEEDLESS_WARNING: sound and self.passed and not quiet_pass,
            SILENT_MISS: not sound and quiet_pass,
            NOISE: not sound and self.findings[:1] == ("noise",),
            NO_FINDING: not sound and not self.passed and self.findings in ((), ("unexplained",)),
        }
        return [mistake for mistake in made if made[mistake]]


@dataclass(frozen=True)
class Judge:
    name: str
    verdict: Callable[[Case], Verdict]
    needs_baseline: bool = False
    columns: tuple[str, ...] = COLUMNS


def ours(case: Case, baseline: Tensor | None = None) -> Verdict:
    report = tensorcmp.compare(case.actual, case.expected, baseline=baseline, **case.options)
    tensor = report.to_dict()["tensors"][0]
    return Verdict(
        report.passed,
        tuple(finding["code"] for finding in tensor["findings"]),
        tuple(warning["code"] for warning in tensor["warnings"]),
    )


def torch_passes(actual: Tensor, expected: Tensor) -> bool:
    try:
        torch.testing.assert_close(actual, expected)
    except AssertionError:
        return False
    return True


def torch_default(case: Case) -> Verdict:
    return Verdict(torch_passes(case.actual, case.expected.to(case.actual.dtype)))


def flash_attention(case: Case) -> Verdict:
    """The largest error may be at most twice the baseline's."""

    def largest_error(x: Tensor) -> float:
        x, expected = x.double(), case.expected.double()
        return float(torch.where(x == expected, 0, x - expected).abs().max())

    assert case.baseline is not None
    return Verdict(largest_error(case.actual) <= 2 * largest_error(case.baseline))


JUDGES = (
    Judge("**tensorcmp**", ours),
    Judge("**tensorcmp**, `baseline`", lambda case: ours(case, case.baseline), needs_baseline=True),
    Judge("`torch.testing.assert_close`", torch_default, columns=VERDICT_COLUMNS),
    Judge("flash-attention's rule", flash_attention, needs_baseline=True, columns=VERDICT_COLUMNS),
)


def report(cases: Iterable[Case], verbose: bool) -> None:
    """Prints each judge's counts by family, and then the totals side by side."""
    counts: dict[Judge, dict[str, Counter[str]]] = {judge: {} for judge in JUDGES}
    for case in cases:
        for judge in JUDGES:
            if judge.needs_baseline and (case.baseline is None or "before" in case.options):
                continue
            verdict, sound = judge.verdict(case), case.bug is None
            mistakes = [each for each in verdict.mistakes(sound) if each in judge.columns]
            tally = counts[judge].setdefault(case.family, Counter())
            tally.update([SOUND if sound else BUGGY, *mistakes])
            if verbose and mistakes:
                codes = [*verdict.findings, *verdict.warnings]
                print(f"{judge.name}: {', '.join(mistakes)}: {case.name}", *codes, sep="; ")
    for judge, by_family in counts.items():
        print()
        print_row([judge.name, *judge.columns], heading=True)
        for family, tally in by_family.items():
            print_row([family, *(tally[column] for column in judge.columns)])
    print()
    print_row(["All families", *COLUMNS], heading=True)
    for judge, by_family in counts.items():
        total = sum(by_family.values(), Counter[str]())
        print_row([judge.name, *(total[each] if each in judge.columns else "" for each in COLUMNS)])
    print(
        "\nA rule that needs a baseline is judged only on the cases that have one, and are no update."
    )


def print_row(cells: list[object], heading: bool = False) -> None:
    print("|", " | ".join(map(str, cells)), "|")
    if heading:
        print("|---" * len(cells) + "|")
