"""Every kernel compiles as HIP. Nothing is run."""

from compiler import Compiler
from recording import WORK, CheckError, Module, check_each, modules

HIPRTC = Compiler(WORK / "hip/lib/libhiprtc.so", "hiprtc", "Code")
OPTIONS = ["--offload-arch=gfx942", "-O3", "-ffp-contract=off", "-Werror"]


def check(module: Module) -> str:
    code, _ = HIPRTC.compile(module.source, OPTIONS)
    if b"gfx942" not in code:
        raise CheckError("it was compiled for another GPU")
    return f"{len(code)} bytes"


if __name__ == "__main__":
    check_each("Compiled for gfx942:", modules(), check)
