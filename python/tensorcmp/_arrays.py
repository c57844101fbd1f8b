"""Each framework's arrays as a `Tensor`, in place. No framework is imported to recognise them."""

import re
import sys
from typing import Any

import numpy as np

from tensorcmp._native import Tensor

__tracebackhide__ = True

_DLPACK_VERSION = (1, 3)
_HOST = (1, 0)


def as_tensor(value: Any) -> Tensor | None:
    """`None` if the value is no array at all. An array that cannot be read rightly is an error."""
    if isinstance(value, Tensor):
        return value
    if isinstance(value, np.ndarray | np.generic):
        return from_numpy(value)
    if _is_instance(value, "torch", "Tensor"):
        return from_torch(value)
    if _is_instance(value, "jax", "Array"):
        # This shares the memory too, and unlike DLPack it works for every type and sharding.
        return from_numpy(np.asarray(value))
    if _is_instance(value, "scipy.sparse", "sparray", "spmatrix"):
        raise TypeError("a sparse array cannot be compared; pass .toarray()")
    if hasattr(value, "__dlpack__"):
        return _from_dlpack(value)
    if hasattr(value, "__array__") or hasattr(value, "__array_interface__"):
        return from_numpy(np.asanyarray(value))
    return None


def _is_instance(value: Any, module: str, *classes: str) -> bool:
    loaded = sys.modules.get(module)
    return isinstance(value, tuple(getattr(loaded, name, ()) for name in classes))


def from_numpy(array: Any) -> Tensor:
    if type(array) is not np.ndarray:
        if _is_instance(array, "numpy.ma", "MaskedArray"):
            raise TypeError("a masked array cannot be compared; pass .filled(x) or .compressed()")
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
        tensor = tensor.dequantize()
    if not tensor.is_cpu:
        tensor = tensor.cpu()
    if _reaches_past_storage(tensor):
        raise ValueError("the tensor's storage has been freed or shrunk")
    if tensor.requires_grad:
        tensor = tensor.detach()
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
    return Tensor._from_dlpack(capsule, negated, conjugated)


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


def _from_dlpack(producer: Any) -> Tensor:
    if _is_instance(producer, "paddle", "Tensor"):
        if producer.is_sparse():
            raise TypeError("a sparse tensor cannot be compared; pass .to_dense()")
        producer = producer.detach()
    try:
        try:
            capsule = producer.__dlpack__(max_version=_DLPACK_VERSION, dl_device=_HOST)
        except TypeError:
            # A producer from before DLPack 1.0 takes neither argument.
            capsule = producer.__dlpack__()
    except (BufferError, RuntimeError) as error:
        raise TypeError(f"this {type(producer).__name__} cannot be read: {error}") from None
    return Tensor._from_dlpack(capsule)
