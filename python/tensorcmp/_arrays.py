"""Each framework's arrays as a `Tensor`, in place. No framework is imported to recognise them."""

import re
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorcmp._devices import (
    CUDA_STREAM,
    ROCM_STREAM,
    in_pieces,
    jax_in_pieces,
    on_gpu,
    rocm_works,
)
from tensorcmp._native import Tensor
from tensorcmp._tables import exact_array

__tracebackhide__ = True

_DLPACK_VERSION = (1, 3)
_HOST = (1, 0)
# DLPack's device types: the CPU and pinned memory; a CUDA GPU's own and managed memory; AMD's.
_HOST_DEVICES = (1, 3, 11)
_CUDA_DEVICES = (2, 13)
_ROCM_DEVICE = 10


@dataclass(frozen=True)
class LazyQuantized:
    """What `Tensor.quantized` makes of codes in a Dask array: two such arrays of f32."""

    values: Any
    steps: Any
    format: str

    @property
    def dtype(self) -> str:
        return "f32"

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.values.shape)


def as_tensor(value: Any) -> Tensor | None:
    """`None` if the value is no array at all. An array that cannot be read rightly is an error."""
    if isinstance(value, Tensor):
        return value._made_from[0](*value._made_from[1:]) if value._made_from else value
    if isinstance(value, np.ndarray | np.generic):
        return from_numpy(value)
    if is_instance(value, "torch", "Tensor"):
        return from_torch(value)
    if is_instance(value, "jax", "Array"):
        return _from_jax(value)
    if is_instance(value, "scipy.sparse", "sparray", "spmatrix"):
        raise TypeError("a sparse array cannot be compared; pass .toarray()")
    if hasattr(value, "__dlpack__"):
        return _from_dlpack(value)
    if hasattr(value, "__array__") or hasattr(value, "__array_interface__"):
        return from_numpy(exact_array(value))
    return None


def is_instance(value: Any, module: str, *classes: str) -> bool:
    loaded = sys.modules.get(module)
    return isinstance(value, tuple(getattr(loaded, name, ()) for name in classes))


def is_dask(value: Any) -> bool:
    """The two classes differ if Dask plans its queries."""
    modules = "dask.array", "dask.array.core"
    return "dask.array" in sys.modules and any(is_instance(value, x, "Array") for x in modules)


def from_numpy(array: Any) -> Tensor:
    if type(array) is not np.ndarray:
        if is_instance(array, "numpy.ma", "MaskedArray"):
            raise TypeError(
                "a masked array cannot be compared; pass its .data, "
                "with where=~np.ma.getmaskarray(array)"
            )
        array = np.asarray(array)
    if (tensor := try_numpy(array)) is None:
        raise TypeError(f"an array of {array.dtype} cannot be compared")
    return tensor


def try_numpy(array: np.ndarray) -> Tensor | None:
    """`None` for elements that are not numbers of a type that we know."""
    if tensor := Tensor._from_buffer(array):
        return tensor
    dtype, is_scalar = array.dtype, array.ndim == 0
    if is_scalar:
        array = array[None]
    if dtype.type.__module__ == "numpy" or dtype.itemsize > 2:
        return Tensor._from_buffer(array, None, is_scalar)
    # The types of ml_dtypes refuse to be exported, so they travel as integers.
    order = dtype.byteorder if dtype.itemsize > 1 else "|"
    codes = array.view(f"{order}u{dtype.itemsize}")
    return Tensor._from_buffer(codes, dtype.type.__name__, is_scalar)


def from_torch(tensor: Any) -> Tensor:
    torch = sys.modules["torch"]
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        name = type(tensor).__name__
        raise TypeError(f"a {name} does not keep its values as a plain tensor does; unwrap it")
    if tensor.is_nested:
        raise TypeError("a nested tensor cannot be compared; pass .unbind()")
    if tensor.layout is not torch.strided:
        raise TypeError(f"a tensor in layout {tensor.layout} cannot be compared; pass .to_dense()")
    if tensor.is_meta:
        raise TypeError("a tensor on the meta device has no values")
    if tensor.itemsize == 1 and re.fullmatch(r"torch\.u?int[1-7]", str(tensor.dtype)):
        raise TypeError(
            f"{tensor.dtype} is a placeholder with no defined packing; see Tensor.from_bytes"
        )
    if tensor.is_quantized:
        return _from_torch_quantized(tensor)
    # A ROCm build calls its GPUs "cuda" too.
    is_rocm = torch.version.hip is not None
    is_on_gpu = tensor.is_cuda and (not is_rocm or rocm_works(tensor.get_device()))
    if not (is_on_gpu or tensor.is_cpu):
        return in_pieces(tensor.detach(), lambda piece: from_torch(piece.cpu()))
    if _reaches_past_storage(tensor):
        raise ValueError("the tensor's storage has been freed or shrunk")
    if tensor.requires_grad:
        tensor = tensor.detach()
    if tensor.itemsize == 4 and tensor.is_complex():
        # We have no complex type with 16-bit parts, and this one holds all their values.
        return from_torch(tensor.to(torch.complex64))._widened_from_halves()
    # torch keeps these signs apart from the data, and would export the data without them.
    negated, conjugated = tensor.is_neg(), tensor.is_conj()
    if negated and (
        tensor.itemsize == 1 or not (tensor.is_floating_point() or tensor.is_complex())
    ):
        tensor, negated = tensor.resolve_neg(), False
    if conjugated:
        tensor = tensor.conj()
    if negated:
        tensor = torch._neg_view(tensor)
    try:
        capsule = torch.utils.dlpack.to_dlpack(tensor)
    except (BufferError, RuntimeError) as error:
        raise TypeError(f"this tensor of {tensor.dtype} cannot be read: {error}") from None
    if is_on_gpu:
        # As any of torch's own operations would, we run on its current stream.
        stream = torch._C._cuda_getCurrentRawStream(tensor.get_device())
        return on_gpu(capsule, stream if is_rocm else stream or CUDA_STREAM, negated, conjugated)
    return Tensor._from_dlpack(capsule, negated, conjugated)


def _from_torch_quantized(tensor: Any) -> Tensor:
    torch, block = sys.modules["torch"], None
    if tensor.qscheme() in (torch.per_tensor_affine, torch.per_tensor_symmetric):
        # torch rounds a lone scale to f32, but not those of channels.
        scales, zeros = from_numpy(np.float32(tensor.q_scale())), from_numpy(tensor.q_zero_point())
    else:
        scales = from_torch(tensor.q_per_channel_scales())
        zeros = from_torch(tensor.q_per_channel_zero_points())
        block = [max(extent, 1) for extent in tensor.shape]
        block[tensor.q_per_channel_axis()] = 1
    if packed := {torch.quint4x2: "u4", torch.quint2x4: "u2"}.get(tensor.dtype):
        codes = Tensor.from_bytes(tensor.int_repr().numpy(), packed, tensor.shape, packed=True)
    else:
        codes = from_torch(tensor.int_repr())
    return Tensor._from_codes((codes, scales, zeros), block, 1.0, False, None)


def _reaches_past_storage(tensor: Any) -> bool:
    """Sharded training frees a parameter's storage and leaves its shape."""
    if tensor.numel() == 0 or not sys.modules["torch"]._C._has_storage(tensor):
        return False
    if tensor.is_contiguous():
        span = tensor.numel()
    else:
        span = 1 + sum(
            (n - 1) * stride for n, stride in zip(tensor.shape, tensor.stride(), strict=True)
        )
    return bool(
        (tensor.storage_offset() + span) * tensor.itemsize > tensor.untyped_storage().nbytes()
    )


def _from_jax(array: Any) -> Tensor:
    def to_host(piece: Any) -> Tensor:
        # On the CPU this shares the memory, and unlike DLPack it suits every type and sharding.
        return from_numpy(np.asarray(piece))

    devices = array.devices()
    if all(device.platform == "cpu" for device in devices):
        return to_host(array)
    # JAX exports neither a sharded array nor, reliably, one with elements of less than a byte.
    is_sub_byte = re.match(r"u?int[124]$|float[46]_", array.dtype.name)
    if len(devices) == 1 and not is_sub_byte and (tensor := _on_gpu(array, *_device(array))):
        return tensor
    # It narrows indices to 32 bits.
    return jax_in_pieces(array, to_host) if array.size < 2**31 else to_host(array)


def _device(producer: Any) -> tuple[int, int]:
    try:
        kind, ordinal = producer.__dlpack_device__()
    except (AttributeError, BufferError):
        return _HOST
    return int(kind), int(ordinal or 0)


def _on_gpu(producer: Any, kind: int, ordinal: int) -> Tensor | None:
    """`None` unless that device is a GPU that we can use."""
    if kind not in _CUDA_DEVICES and not (kind == _ROCM_DEVICE and rocm_works(ordinal)):
        return None
    stream = ROCM_STREAM if kind == _ROCM_DEVICE else CUDA_STREAM
    # The producer makes the stream that we name wait for its own work.
    return on_gpu(_export(producer, stream=stream), stream)


def _from_dlpack(producer: Any) -> Tensor:
    if is_instance(producer, "paddle", "Tensor"):
        if producer.is_sparse():
            raise TypeError("a sparse tensor cannot be compared; pass .to_dense()")
        producer = producer.detach()
    kind, ordinal = _device(producer)
    if tensor := _on_gpu(producer, kind, ordinal):
        return tensor
    if kind in _HOST_DEVICES or not hasattr(producer, "reshape"):
        return _to_host(producer)
    return in_pieces(producer, _to_host)


def _to_host(producer: Any) -> Tensor:
    return Tensor._from_dlpack(_export(producer, dl_device=_HOST))


def _export(producer: Any, stream: int | None = None, **since_1_0: Any) -> Any:
    always = {} if stream is None else {"stream": stream}
    try:
        try:
            return producer.__dlpack__(**always, max_version=_DLPACK_VERSION, **since_1_0)
        except TypeError:
            # A producer from before DLPack 1.0 takes only the stream.
            return producer.__dlpack__(**always)
    except (BufferError, RuntimeError) as error:
        raise TypeError(f"this {type(producer).__name__} cannot be read: {error}") from None
