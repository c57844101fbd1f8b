"""The modules and launches that the stand-in recorded. Its `recording.rs` gives the layout."""

import re
import sys
import sysconfig
from collections.abc import Callable, Iterable
from pathlib import Path

ROOT = Path(__file__).parents[2]
KERNELS = ROOT / "crates/tensorcmp-cuda/kernels"
WORK = ROOT / "target/check-kernels"
PACKAGES = Path(sysconfig.get_path("purelib"))

TYPE_NAMES = {("8", "23"): "f32", ("5", "10"): "f16", ("8", "7"): "bf16", ("4", "3"): "f8"}

# Each switches on some code, so some variant must have it on and some off. General kernels have
# the code of all the other macros.
SWITCHES = {
    "HAS_SCALES": "scales",
    "HAS_MASK": "mask",
    "HAS_DENSE_MASK": "dense mask",
    "HAS_EXCUSES": "excuses",
    "HAS_PEAKS": "peaks",
    "HAS_SCALING": "auto",
    "IS_DENSE": "dense",
}


class CheckError(Exception):
    """What is wrong with a module."""


class Module:
    def __init__(self, folder: Path) -> None:
        self.source = (folder / "source").read_text()
        self.options = (folder / "options").read_text().split()
        self.launches = sorted(path for path in folder.iterdir() if path.is_dir())
        self.macros = dict(re.findall(r"#define (\w+) (.*)", self.source))
        self.kernel = re.findall(r'#include "(\w+)\.cu"', self.source)[0]
        self.is_hot = "GROUP" in self.macros

    def __str__(self) -> str:
        name = self.kernel
        if name == "scan":
            name = "report" if self.macros["MEASURES"] == "1" else "verdict"
        words = [word for macro, word in SWITCHES.items() if self.macros.get(macro) == "1"]
        if "ACTUAL_TYPE" not in self.macros:
            return ", ".join([name, "general", *words])
        fields = (
            re.findall(r"\d+", self.macros[f"{side}_TYPE"]) for side in ("ACTUAL", "EXPECTED")
        )
        types = "/".join(TYPE_NAMES.get((x[0], x[1]), f"i{x[-1]}") for x in fields)
        if self.macros["TALLY"] != "0":
            words.append("rows")
        return ", ".join([name, types, *words])


def modules() -> list[Module]:
    found = sorted(map(Module, (WORK / "recording").iterdir()), key=str)
    if missing := {path.stem for path in KERNELS.glob("*.cu")} - {x.kernel for x in found}:
        sys.exit(f"the tests did not launch these kernels: {missing}")
    for macro in SWITCHES:
        if not {"0", "1"} <= {module.macros.get(macro) for module in found}:
            sys.exit(f"the tests did not launch kernels both with and without {macro}")
    # Five pairs of types, and three of them with two kinds of mask. Each has a verdict and a
    # report for auto, and with no mask for allclose too.
    if (hot := sum(module.is_hot for module in found)) < 5 * 4 + 3 * 2 * 2:
        sys.exit(f"the tests launched {hot} hot variants")
    return found


def check_each(title: str, chosen: Iterable[Module], check: Callable[[Module], str]) -> None:
    """Prints each outcome, and exits with 1 if any was a failure."""
    print(title)
    failures = 0
    for module in chosen:
        try:
            outcome = check(module)
        except CheckError as error:
            outcome, failures = f"FAILED: {error}", failures + 1
        print(f"  {module!s:56} {outcome}", flush=True)
    sys.exit(f"{failures} failed" if failures else 0)
