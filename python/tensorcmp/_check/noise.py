"""Runs torch code in f64, with or without the noise of a narrower type's rounding."""

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from tensorcmp._check.precision import F32, Precision, precision_of

# Operators that only move or choose values, by the first word of their names.
_EXACT_WORDS = (
    "abs amax amin aminmax argmax argmin cat ceil clamp clone constant copy detach embedding empty "
    "eq fill flip floor full gather ge gt index isinf isnan kthvalue le lift local lt masked max "
    "maximum median min minimum ne neg new ones relu repeat roll round scalar scatter select sign "
    "slice sort split stack take threshold topk tril triu trunc unsafe where zero zeros"
)
_EXACT = frozenset(_EXACT_WORDS.split())
_MOVED_AND_ADDED = ("add", "reduce", "backward", "put")

# Those that give the places of values, and may break a tie either way.
_CHOICES = ("argmax", "argmin", "kthvalue", "max", "median", "min", "sort", "topk")

# Their first operand is multiplied by a sum that cancels in the negative tail.
_WITH_ONE_PLUS_ERF = ("gelu", "gelu_backward")

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


def _wide(dtype: Any) -> Any:
    if not isinstance(dtype, torch.dtype) or precision_of(dtype) is None:
        return dtype
    return torch.complex128 if dtype.is_complex else torch.float64


def _is_float(value: Any) -> bool:
    is_dense = isinstance(value, torch.Tensor) and value.layout is torch.strided
    return is_dense and precision_of(value.dtype) is not None


def _storage(x: Any) -> int:
    return int(x.untyped_storage().data_ptr())


def _widened(value: Any) -> Any:
    return value.to(_wide(value.dtype)) if _is_float(value) else _wide(value)


class Wide(TorchDispatchMode):
    """Every cast to a float, and every tensor that the code has captured, becomes f64.

    Given a precision, each arithmetic operator's result moves at random by as much as a rounding
    would. So do the operands of one that is more than pointwise, as its inner steps are not seen.
    """

    def __init__(self, precision: Precision | None = None, seed: int = 0) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._precision = precision
        self._generator = torch.Generator().manual_seed(seed)
        self._draws = torch.empty(0)
        # The storages of floats that owe nothing to an input, such as a table of positions.
        self._constants: set[int] = set()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch.is_inference_mode_enabled() and func.has_kernel_for_dispatch_key(_COMPOSITE):
            # In inference mode these come whole, and would hide their casts and their steps.
            with self:
                return func.decompose(*args, **kwargs)
        if self._precision is None or func.is_view:
            return self._run(func, args, kwargs, self._precision)
        is_constant = all(map(self._is_constant, filter(_is_float, tree_leaves((args, kwargs)))))
        precision = min(self._precision, F32) if is_constant else self._precision
        results = self._run(func, args, kwargs, precision)
        for result in filter(_is_float, tree_leaves(results)):
            (self._constants.add if is_constant else self._constants.discard)(_storage(result))
        return results

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        # Otherwise the first use imports torch's compiler, which takes a second.
        return False

    def _is_constant(self, x: Any) -> bool:
        return _storage(x) in self._constants

    def _run(self, func: Any, args: Any, kwargs: Any, precision: Precision | None) -> Any:
        if func.is_view or torch.Tag.inplace_view in func.tags:
            return func(*args, **kwargs)
        if func.overloadpacket.__name__ in ("rand", "randn"):
            # Another type would draw other numbers.
            return tree_map(_widened, func(*args, **kwargs))
        name = func.overloadpacket.__name__.strip("_")
        if name == "to_copy":
            target = precision_of(kwargs.get("dtype"))
            result = func(*args, **tree_map(_wide, kwargs))
            is_rounded = precision and target and _is_float(result)
            return self._round(result, target, 0) if is_rounded and target else result
        if func._schema.is_mutable:
            # The first operand and `out` are what it writes. The rest may have been captured.
            is_plain = sum(own.is_write for own in func._schema.arguments) == 1
            if is_plain and args and _is_float(args[0]) and args[0].dtype == _wide(args[0].dtype):
                args = (args[0], *tree_map(_widened, args[1:]))
            result = func(*args, **kwargs)
            if self._is_noisy(name) and _is_float(result) and precision:
                result.copy_(self._round(result.clone(), precision, precision.of_sums(1)))
            return result
        args, kwargs = tree_map(_widened, (args, kwargs))
        if precision and name in _CHOICES and _is_float(args[0]):
            return self._chosen(func, args, kwargs)
        if precision is None or not self._is_noisy(name):
            return tree_map(_widened, func(*args, **kwargs))
        return self._noisily(precision, func, args, kwargs)

    def _chosen(self, func: Any, args: Any, kwargs: Any) -> Any:
        """The true values, with their places after ties are broken, even those of zeros."""
        x = args[0]
        step = 2.0**-50 * x.abs().nan_to_num(posinf=0) + 1e-300
        shaken = x + step * self._uniform(x.numel(), x.device).view(x.shape)
        results = func(*args, **kwargs), func(shaken, *args[1:], **kwargs)
        return tree_map(lambda plain, other: plain if _is_float(plain) else other, *results)

    @staticmethod
    def _is_noisy(name: str) -> bool:
        return name.partition("_")[0] not in _EXACT or name.endswith(_MOVED_AND_ADDED)

    def _noisily(self, precision: Precision, func: Any, args: Any, kwargs: Any) -> Any:
        operands = [x for x in tree_leaves((args, kwargs)) if _is_float(x)]
        if not operands:
            return tree_map(_widened, func(*args, **kwargs))
        largest = max(x.numel() for x in operands)
        is_pointwise = torch.Tag.pointwise in func.tags
        terms = 1 if is_pointwise else max(max(x.shape, default=1) for x in operands)
        of_sums = precision.of_sums(terms)

        def operand(x: Any) -> Any:
            # A batch norm writes its running statistics, though its schema does not say so.
            if not _is_float(x) or (x.ndim == 1 and "batch_norm" in func.__name__):
                return x
            # The small ones are statistics, which kernels keep as they keep their sums.
            is_rounded = self._is_constant(x) if is_pointwise else 8 * x.numel() > largest
            return self._move(x.clone(), max(of_sums, precision.roundoff * is_rounded))

        args, kwargs = tree_map(operand, (args, kwargs))
        results = func(*args, **kwargs)
        if func.overloadpacket.__name__ in _WITH_ONE_PLUS_ERF:
            draws = self._uniform(results.numel(), results.device).view(results.shape)
            results += of_sums / 2 * draws * args[0]
        first = tree_leaves(results)[:1]

        def result(x: Any) -> Any:
            if not _is_float(x):
                return x
            own = precision.of_sums(max(terms, largest // max(x.numel(), 1)))
            is_rounded = x is first[0] or 8 * x.numel() > largest
            return self._round(x, precision, own) if is_rounded else self._move(x, own)

        return tree_map(result, results)

    def _round(self, x: Any, precision: Precision, least: float) -> Any:
        underflow = precision.underflow if precision.underflow > 1e-30 else 0
        return self._move(x, max(precision.roundoff, least), underflow)

    def _move(self, x: Any, share: float, underflow: float = 0) -> Any:
        """In place if it is contiguous, and a part at a time, to save memory."""
        moved = x.contiguous()
        for part in moved.view(-1).split(max(1 << 16, x.numel() // 16)):
            part *= torch.add(1.0, self._uniform(len(part), x.device), alpha=share)
            if underflow:
                part += self._uniform(len(part), x.device) * (part != 0) * underflow
        return x if moved is x else torch.empty_like(x).copy_(moved)

    def _uniform(self, count: int, device: Any) -> Any:
        """Between -1 and 1. Windows of one long draw cost far less than new draws do."""
        spare = 1 << 12
        if len(self._draws) < count + spare:
            draws = torch.rand(count + spare, generator=self._generator, device="cpu")
            self._draws = 2 * draws.double() - 1
        self._draws = self._draws.to(device)
        start = int(torch.randint(spare, (), generator=self._generator, device="cpu"))
        return self._draws[start : start + count]
