"""Repeats every recorded launch as OpenCL C under Oclgrind, which checks each access to memory."""

import ctypes as c
import math
import os
import struct
from pathlib import Path

from recording import KERNELS, WORK, CheckError, Module, check_each, modules

# Oclgrind reports no error to its caller. It only writes them here.
LOG = WORK / "oclgrind.log"
os.environ.update(OCLGRIND_LOG=str(LOG), OCLGRIND_DATA_RACES="1", OCLGRIND_MAX_ERRORS="3")
OPENCL = c.CDLL("/usr/lib/oclgrind/liboclgrind-rt.so")

ANY_DEVICE, COPY_HOST_MEMORY, BUILD_LOG = c.c_uint64(0xFFFFFFFF), c.c_uint64(1 << 5), 0x1183
size_t = c.c_size_t

# The bytes of each record, for the kernels whose third argument from the end is a list.
RECORD_LENS = {"scan": 48, "columns": 48, "strips": 48, "runs": 80}


def call(name: str, *arguments: object) -> None:
    if status := getattr(OPENCL, name)(*arguments):
        raise CheckError(f"{name} returned {status}")


def create(kind: str, *arguments: object) -> c.c_void_p:
    function, status = getattr(OPENCL, f"clCreate{kind}"), c.c_int()
    function.restype = c.c_void_p
    handle = function(*arguments, c.byref(status))
    if status:
        raise CheckError(f"clCreate{kind} returned {status.value}")
    return c.c_void_p(handle)


def build(context: c.c_void_p, device: c.c_void_p, module: Module) -> c.c_void_p:
    source = c.c_char_p(module.source.encode())
    program = create("ProgramWithSource", context, 1, c.byref(source), None)
    # Inlining leaves behind an LLVM intrinsic that Oclgrind does not know.
    options = f"-I{KERNELS} -fno-inline -Werror"
    if OPENCL.clBuildProgram(program, 0, None, options.encode(), None, None):
        log = c.create_string_buffer(1 << 20)
        call("clGetProgramBuildInfo", program, device, BUILD_LOG, size_t(len(log)), log, None)
        raise CheckError(f"it does not compile\n{log.value.decode()}")
    return create("Kernel", program, module.kernel.encode())


def words(memory: bytes, kernel: str, from_end: int) -> list[bytes]:
    """Without what devices may differ in: the bits of a NaN, and who took which ticket."""
    if from_end == 3 and (size := RECORD_LENS.get(kernel)):
        starts = range(0, len(memory) - size + 1, size)
        memory = b"".join(sorted(memory[start : start + size] for start in starts))
    found = [memory[start : start + 8] for start in range(0, len(memory), 8)]
    if kernel == "find_live":
        return sorted(found)
    if kernel not in RECORD_LENS:
        return found
    return [b"NaN" if len(x) == 8 and math.isnan(*struct.unpack("d", x)) else x for x in found]


def replay(context: c.c_void_p, queue: c.c_void_p, kernel: c.c_void_p, launch: Path) -> None:
    name, blocks, threads = (launch / "launch").read_text().split()
    for path in launch.glob("*.value"):
        value = path.read_bytes()
        call("clSetKernelArg", kernel, int(path.stem), size_t(len(value)), value)
    buffers = {}
    for path in launch.glob("*.before"):
        before = path.read_bytes()
        buffer = create("Buffer", context, COPY_HOST_MEMORY, size_t(len(before)), before)
        call("clSetKernelArg", kernel, int(path.stem), size_t(c.sizeof(buffer)), c.byref(buffer))
        buffers[path.with_suffix(".after")] = buffer

    logged = LOG.stat().st_size
    grid = c.byref(size_t(int(blocks) * int(threads))), c.byref(size_t(int(threads)))
    call("clEnqueueNDRangeKernel", queue, kernel, 1, None, *grid, 0, None, None)
    call("clFinish", queue)
    if errors := LOG.read_bytes()[logged:]:
        raise CheckError(f"{launch}\n{errors.decode()}")

    count = len({path.stem for path in launch.glob("*.*")})
    for path, buffer in buffers.items():
        after = c.create_string_buffer(path.stat().st_size)
        span = size_t(0), size_t(len(after))
        call("clEnqueueReadBuffer", queue, buffer, 1, *span, after, 0, None, None)
        call("clReleaseMemObject", buffer)
        from_end = count - int(path.stem)
        both = (words(memory, name, from_end) for memory in (after.raw, path.read_bytes()))
        pairs = zip(*both, strict=True)
        if differing := [k for k, (ours, theirs) in enumerate(pairs) if ours != theirs]:
            raise CheckError(f"these words differ from {path}: {differing[:20]}")


def main() -> None:
    LOG.write_text("")
    platform, device = c.c_void_p(), c.c_void_p()
    call("clGetPlatformIDs", 1, c.byref(platform), None)
    call("clGetDeviceIDs", platform, ANY_DEVICE, 1, c.byref(device), None)
    context = create("Context", None, 1, c.byref(device), None, None)
    queue = create("CommandQueue", context, device, c.c_uint64(0))

    def check(module: Module) -> str:
        kernel = build(context, device, module)
        for launch in module.launches:
            replay(context, queue, kernel, launch)
        return f"launches: {len(module.launches)}"

    check_each("Clean under Oclgrind, with the stand-in's results:", modules(), check)


if __name__ == "__main__":
    main()
