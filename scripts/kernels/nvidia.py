"""No kernel spills on an H100. The hot ones have wide loads, on its neighbours too."""

import re
import subprocess

from compiler import Compiler
from recording import PACKAGES, WORK, CheckError, Module, check_each, modules

TOOLS = PACKAGES / "triton/backends/nvidia/bin"
NVRTC = Compiler(PACKAGES / "nvidia/cu13/lib/libnvrtc.so.13", "nvrtc", "CUBIN")


def disassembled(cubin: bytes) -> str:
    path = WORK / "kernel.cubin"
    path.write_bytes(cubin)
    command = [TOOLS / "cuobjdump", "--dump-sass", path]
    return subprocess.check_output(command, env={"PATH": str(TOOLS)}, text=True)


def vectors_per_group(module: Module) -> int:
    bits = (
        re.findall(r"\d+", module.macros[f"{side}_TYPE"])[-1] for side in ("ACTUAL", "EXPECTED")
    )
    return int(module.macros["GROUP"]) * sum(map(int, bits)) // 128


def registers_on(architecture: str, module: Module) -> str:
    options = [option for option in module.options if not option.startswith("--gpu-architecture")]
    options += [f"--gpu-architecture={architecture}", "--ptxas-options=-v"]
    cubin, log = NVRTC.compile(module.source, options)
    if set(re.findall(r"(\d+) bytes spill", log)) != {"0"}:
        raise CheckError(f"it spills on {architecture}\n{log}")
    if module.is_hot:
        loads = len(re.findall(r"\bLDG\.E\.128\b", disassembled(cubin)))
        if loads < vectors_per_group(module):
            raise CheckError(f"it has only {loads} 128-bit loads on {architecture}")
    [registers] = re.findall(r"Used (\d+) registers", log)
    return f"{architecture}: {registers:>3}"


def check(module: Module) -> str:
    names = ("sm_80", "sm_90", "sm_100") if module.is_hot else ("sm_90",)
    return "   ".join(registers_on(name, module) for name in names)


if __name__ == "__main__":
    check_each("No spills, 128-bit loads if it is hot, and this many registers:", modules(), check)
