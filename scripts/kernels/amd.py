"""Our declarations are those of ROCm's headers, and every kernel compiles as HIP. Nothing is run."""

import re
import subprocess
import sys

from compiler import Compiler
from recording import KERNELS, PACKAGES, WORK, CheckError, Module, check_each, modules

HIPRTC = Compiler(WORK / "hip/lib/libhiprtc.so", "hiprtc", "Code")
HEADERS = PACKAGES / "triton/backends/amd/include"
SOURCE = "".join(
    (KERNELS.parent / "src/runtime" / name).read_text() for name in ("calls.rs", "hip.rs")
)
# The first two have wavefronts of 64, and the last of 32.
GPUS = "gfx90a", "gfx942", "gfx1100"

# Two signatures agree if their parameters are passed alike and point at values of one size.
PRELUDE = """
#define __HIP_PLATFORM_AMD__
#define __HIP_DISABLE_CPP_FUNCTIONS__
#include <hip/hip_runtime_api.h>
#include <cstddef>
#include <type_traits>
using u8 = unsigned char; using c_char = char; using c_void = void;
using u32 = unsigned; using i32 = int; using Status = int;
using u64 = unsigned long; using usize = size_t; using Handle = void*;
template <class Ours, class Theirs> constexpr bool is_alike() {
  using Target = std::remove_cv_t<std::remove_pointer_t<Ours>>;
  if constexpr (std::is_pointer_v<Ours> && !std::is_void_v<Target> && !std::is_same_v<Target, u8>)
    return sizeof(Target) == sizeof(std::remove_pointer_t<Theirs>);
  return sizeof(Ours) == sizeof(Theirs) && std::is_scalar_v<Theirs>;
}
template <class R, class... P> struct Ours {
  template <class S, class... Q> static constexpr bool are(S (*)(Q...)) {
    return is_alike<R, S>() && (is_alike<P, Q>() && ...);
  }
};
"""


def in_c(rust_type: str) -> str:
    return re.sub(r"\*(mut|const) ", "", rust_type) + "*" * rust_type.count("*")


def check_declarations() -> None:
    functions = re.findall(r'"(hip\w+)":\s*fn\((.*?)\) -> (.*?);', SOURCE, re.DOTALL)
    constants = re.findall(r"/// `(.*)`\n.*const \w+: \w+ = (\w+);", SOURCE)
    if len(functions) != len(re.findall(r'"hip[A-Z]\w+"', SOURCE)) or not constants:
        sys.exit("some declarations were not understood")
    claims = [f"({value.replace('_', '')}) == ({name})" for name, value in constants]
    for name, parameters, result in functions:
        types = [result, *filter(None, parameters.split(", "))]
        claims.append(f"Ours<{', '.join(map(in_c, types))}>::are(&{name})")
    program = PRELUDE + "".join(f"static_assert({claim});\n" for claim in claims)
    command = ["g++", "-std=c++17", "-fsyntax-only", "-w", f"-I{HEADERS}", "-xc++", "-"]
    subprocess.run(command, input=program, text=True, check=True)
    print(f"ROCm's headers have our {len(functions)} functions and {len(constants)} constants.")


def check(module: Module) -> str:
    options = re.findall(r'^    "(-[Of].*)",$', SOURCE, re.MULTILINE)
    for gpu in GPUS:
        code, _ = HIPRTC.compile(module.source, [f"--offload-arch={gpu}", *options, "-Werror"])
        if gpu.encode() not in code:
            raise CheckError(f"it was not compiled for {gpu}")
    return "compiled"


if __name__ == "__main__":
    check_declarations()
    check_each(f"For {', '.join(GPUS)}:", modules(), check)
