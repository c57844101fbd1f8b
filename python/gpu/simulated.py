"""A DLPack producer whose arrays live on the stand-in for the CUDA driver."""

import ctypes as c
from pathlib import Path

import numpy as np

LIBRARY = str(Path(__file__).parents[2] / "target/debug/deps/libcuda_stand_in.so")
driver = c.CDLL(LIBRARY)
new_capsule = c.PYFUNCTYPE(c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)(
    ("PyCapsule_New", c.pythonapi)
)
CAPSULE_NAME = b"dltensor"
NON_BLOCKING = 1


def call(name, *arguments):
    assert getattr(driver, name)(*arguments) == 0, name


def handle(name, *arguments):
    result = c.c_void_p()
    call(name, c.byref(result), *arguments)
    return result


call("cuInit", 0)
call("cuCtxSetCurrent", handle("cuDevicePrimaryCtxRetain", 0))


class DlTensor(c.Structure):
    _fields_ = (
        ("data", c.c_void_p),
        ("device", c.c_int32 * 2),
        ("ndim", c.c_int32),
        ("code", c.c_uint8),
        ("bits", c.c_uint8),
        ("lanes", c.c_uint16),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
    )


class GpuArray:
    """`view` of a copy of `array`. The copy is queued on a stream of its own, and left pending."""

    DEVICE, FORBIDDEN_STREAMS = (2, 0), (0,)

    def __init__(self, array, view=lambda whole: whole):
        self.stream = handle("cuStreamCreate", NON_BLOCKING)
        self.address = handle("cuMemAlloc_v2", c.c_size_t(max(array.nbytes, 1)))
        self.write(array)
        part, longs = view(array), c.c_int64 * view(array).ndim
        self.description = DlTensor(
            self.address.value + part.ctypes.data - array.ctypes.data,
            self.DEVICE,
            part.ndim,
            "iuf".index(part.dtype.kind),
            8 * part.itemsize,
            1,
            longs(*part.shape),
            longs(*(stride // part.itemsize for stride in part.strides)),
        )

    def write(self, array):
        source, size = c.c_void_p(array.ctypes.data), c.c_size_t(array.nbytes)
        call("cuMemcpyHtoDAsync_v2", self.address, source, size, self.stream)

    def __dlpack_device__(self):
        return self.DEVICE

    def __dlpack__(self, *, stream):
        assert stream not in self.FORBIDDEN_STREAMS
        event = handle("cuEventCreate", 0)
        call("cuEventRecord", event, self.stream)
        call("cuStreamWaitEvent", c.c_void_p(stream), event, 0)
        return self.capsule()

    def capsule(self):
        return new_capsule(c.addressof(self.description), CAPSULE_NAME, None)


class RocmArray(GpuArray):
    DEVICE, FORBIDDEN_STREAMS = (10, 0), (1, 2)


def upload(data):
    return GpuArray(np.frombuffer(data, np.uint8))


def bytes_to_host():
    counters = (c.c_uint64 * 10)()
    driver.stand_in_counters(counters)
    return counters[2]
