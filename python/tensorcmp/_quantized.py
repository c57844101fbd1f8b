"""The arguments of `Tensor.quantized`, as the core takes them."""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from tensorcmp._arrays import is_dask
from tensorcmp._inputs import leaf, located
from tensorcmp._native import Tensor

__tracebackhide__ = True


class Parts(NamedTuple):
    codes: Any
    scales: Any
    block: Sequence[int] | None
    zero_points: Any
    global_scale: Any
    swizzled: bool

    def view(self) -> Tensor:
        """No part may be left on a cluster."""
        factor = _factor(self.global_scale)
        zeros = None if self.zero_points is None else _tensor(self.zero_points, "zero_points")
        parts = _tensor(self.codes, "codes"), _tensor(self.scales, "scales"), zeros
        return Tensor._from_codes(parts, self.block, factor, self.swizzled, (Parts.view, self))


def quantized(
    codes: Any, scales: Any, block: Any, zero_points: Any, global_scale: Any, swizzled: bool
) -> Any:
    parts = Parts(codes, scales, _block(block), zero_points, global_scale, swizzled)
    if not is_dask(codes):
        return parts.view()
    from tensorcmp._dask.quantized import lazily

    return lazily(codes, scales, zero_points, parts.block, _factor(global_scale), swizzled)


def _block(block: Any) -> tuple[int, ...] | None:
    if block is None:
        return None
    try:
        sizes = tuple(map(operator.index, block if hasattr(block, "__len__") else [block]))
    except TypeError:
        raise TypeError(f"block must be whole numbers, not {block!r}") from None
    if not all(size == -1 or 0 < size < 2**63 for size in sizes):
        raise ValueError(f"block={block} must be positive, or -1 for a whole axis")
    return tuple(2**63 if size == -1 else size for size in sizes)


def _tensor(value: Any, keyword: str) -> Tensor:
    try:
        tensor = leaf(value)
    except (TypeError, ValueError) as error:
        raise located(error, keyword) from None
    if tensor is None:
        raise TypeError(f"{keyword} must be an array, not a {type(value).__name__}")
    return tensor


def _factor(value: Any) -> float:
    if value is None:
        return 1.0
    try:
        return float(value.item() if hasattr(value, "item") else value)
    except (TypeError, ValueError, RuntimeError):
        raise ValueError(f"global_scale must be one number, not {value!r}") from None
