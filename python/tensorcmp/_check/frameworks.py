"""The little that a check must do to each framework's arrays. None is imported to recognise them."""

import contextlib
import copy
import random
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from tensorcmp._arrays import is_instance
from tensorcmp._check.precision import precision_of


class NumPy:
    """The other frameworks replace what they do otherwise."""

    def copy(self, array: Any) -> Any:
        return np.array(array, order="K")

    def on_host(self, array: Any) -> Any:
        """A copy in its own type, for the engine."""
        return np.array(array)

    def values(self, array: Any) -> Any:
        """As a NumPy array of f64 or c128, which may share its memory."""
        return np.asarray(array, complex if np.iscomplexobj(array) else float)

    def like(self, array: Any, values: Any) -> Any:
        """`values` where `array` is, and in its type."""
        return np.asarray(values).astype(array.dtype)

    def cast(self, array: Any, dtype: str) -> Any:
        """A copy in the type of that name."""
        return array.astype(dtype)

    def overwritten(self, array: Any, other: Any) -> Any:
        """The contents of `other`, in the memory of `array` if that can be done."""
        array[...] = other
        return array

    def strided(self, array: Any) -> Any:
        """The same values in every second place of wider rows, with NaN in between."""
        wider = np.full((*array.shape[:-1], 2 * array.shape[-1] + 2), np.nan, array.dtype)
        wider[..., 2::2] = array
        return wider[..., 2::2]

    def overlap(self, array: Any, other: Any) -> bool:
        return bool(np.may_share_memory(array, other))

    def device(self, array: Any) -> str:
        return "cpu"

    def differentiate(
        self, function: Callable[..., Sequence[Any]], arrays: Sequence[Any], captured: Sequence[Any]
    ) -> tuple[Sequence[Any], Sequence[Any]]:
        """Its results, and the gradient of their weighted sum for each array, given or captured."""
        raise TypeError("gradients=True needs torch or JAX inputs")

    def weights(self, result: Any, number: int) -> Any:
        """For a result's gradient. They have so few digits that all types agree on them."""
        draws = np.random.default_rng(number).standard_normal(tuple(result.shape))
        return self.like(result, np.round(draws * 32) / 32)


class Torch(NumPy):
    def copy(self, array: Any) -> Any:
        if not is_dense(array):
            return array.detach().clone()
        # Unlike a clone, this keeps the strides and the offset.
        return copy.deepcopy(array.detach()).requires_grad_(array.requires_grad)

    def on_host(self, array: Any) -> Any:
        return array.detach().to_dense().to("cpu", copy=True).resolve_conj().resolve_neg()

    def values(self, array: Any) -> Any:
        host = array.detach().to_dense().cpu()
        return (host.cdouble() if host.is_complex() else host.double()).numpy(force=True)

    def like(self, array: Any, values: Any) -> Any:
        made = sys.modules["torch"].tensor(values, dtype=array.dtype)
        return made.to(array.device).requires_grad_(array.requires_grad)

    def cast(self, array: Any, dtype: str) -> Any:
        made = array.detach().to(getattr(sys.modules["torch"], dtype), copy=True)
        return made.requires_grad_(array.requires_grad)

    def overwritten(self, array: Any, other: Any) -> Any:
        if 0 in array.stride():
            return self.copy(other)
        array.detach().copy_(other.detach())
        return array

    def strided(self, array: Any) -> Any:
        wider = array.new_full((*array.shape[:-1], 2 * array.shape[-1] + 2), float("nan"))
        return wider[..., 2::2].copy_(array.detach()).requires_grad_(array.requires_grad)

    def overlap(self, array: Any, other: Any) -> bool:
        if not (is_dense(array) and is_dense(other) and array.numel()):
            return False
        return bool(array.untyped_storage().data_ptr() == other.untyped_storage().data_ptr())

    def device(self, array: Any) -> str:
        return str(array.device)

    def differentiate(
        self, function: Callable[..., Sequence[Any]], arrays: Sequence[Any], captured: Sequence[Any]
    ) -> tuple[Sequence[Any], Sequence[Any]]:
        torch = sys.modules["torch"]
        leaves = [array.detach().requires_grad_() for array in arrays]
        with torch.enable_grad():
            # Autograd lets no leaf be written, and whether an input may be is judged elsewhere.
            results = function(*map(_as_result(), leaves))
            leaves += captured
            live = [(x, self.weights(x, k).detach()) for k, x in enumerate(results) if x.grad_fn]
            if not live:
                return results, [torch.zeros_like(leaf) for leaf in leaves]
            if not all(is_dense(array) and array.is_contiguous() for array in arrays):
                live = [(x, self.strided(own) if own.ndim else own) for x, own in live]
            outputs, weights = zip(*live, strict=True)
            return results, torch.autograd.grad(outputs, leaves, weights, materialize_grads=True)


def _as_result() -> Any:
    class Identity(sys.modules["torch"].autograd.Function):  # type: ignore[misc]
        forward = staticmethod(lambda context, x: x.detach())
        backward = staticmethod(lambda context, gradient: gradient)

    return Identity.apply


class Jax(NumPy):
    """Its arrays cannot be written and have no strides."""

    def copy(self, array: Any) -> Any:
        # A kernel may donate its argument.
        return array.copy()

    def like(self, array: Any, values: Any) -> Any:
        return sys.modules["jax"].device_put(super().like(array, values), array.sharding)

    def cast(self, array: Any, dtype: str) -> Any:
        return array.astype(dtype, copy=True)

    def overwritten(self, array: Any, other: Any) -> Any:
        return other.copy()

    def strided(self, array: Any) -> Any:
        return array.copy()

    def overlap(self, array: Any, other: Any) -> bool:
        return False

    def device(self, array: Any) -> str:
        return ", ".join(sorted(map(str, array.devices()))).replace("TFRT_CPU_0", "cpu")

    def differentiate(
        self, function: Callable[..., Sequence[Any]], arrays: Sequence[Any], captured: Sequence[Any]
    ) -> tuple[Sequence[Any], Sequence[Any]]:
        jax = sys.modules["jax"]
        results, backward = jax.vjp(lambda *own: list(function(*own)), *arrays)
        weights = [
            self.weights(x, k) if is_float(x) else np.zeros(x.shape, jax.dtypes.float0)
            for k, x in enumerate(results)
        ]
        return results, backward(weights)


NUMPY, TORCH, JAX = NumPy(), Torch(), Jax()


def framework_of(value: Any) -> NumPy | None:
    """`None` for anything but an array of numbers."""
    if isinstance(value, np.ndarray):
        return NUMPY if value.dtype.kind not in "OSUMm" and not value.dtype.names else None
    if is_instance(value, "torch", "Tensor"):
        return TORCH
    is_jax = is_instance(value, "jax", "Array")
    return JAX if is_jax and not str(value.dtype).startswith("key") else None


def ops(array: Any) -> NumPy:
    framework = framework_of(array)
    assert framework is not None
    return framework


def is_dense(array: Any) -> bool:
    return str(getattr(array, "layout", "strided")).endswith("strided") or ops(array) is JAX


def is_float(value: Any) -> bool:
    return framework_of(value) is not None and precision_of(value.dtype) is not None


def widened(array: Any) -> Any:
    """A copy in f64 or c128."""
    return ops(array).cast(array, "complex128" if "complex" in str(array.dtype) else "float64")


@contextlib.contextmanager
def widening(weights: Iterable[Any]) -> Iterator[None]:
    """Autograd gives a captured weight's gradient in the weight's own type, so that must be f64."""
    with contextlib.ExitStack() as stack:
        for weight in weights:
            stack.callback(setattr, weight, "data", weight.data)
            weight.data = widened(weight.data)
        yield


def allowing_f64() -> contextlib.AbstractContextManager[Any]:
    jax = sys.modules.get("jax")
    if jax is None:
        return contextlib.nullcontext()
    enable: Any = (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64
    return enable(True)  # type: ignore[no-any-return]


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds the global generators, and then puts them back as they were."""
    generators = []
    if torch := sys.modules.get("torch"):
        generators = [torch.default_generator, *torch.cuda.default_generators]
    states = random.getstate(), np.random.get_state(), [own.get_state() for own in generators]
    try:
        random.seed(seed)
        np.random.seed(seed % 2**32)
        for generator in generators:
            generator.manual_seed(seed)
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        for generator, state in zip(generators, states[2], strict=True):
            generator.set_state(state)


@contextlib.contextmanager
def poisoning() -> Iterator[None]:
    """What `empty` returns is full of NaN, or of the largest integer."""

    def poisoned(allocate: Callable[..., Any]) -> Callable[..., Any]:
        def empty(*arguments: Any, **keywords: Any) -> Any:
            array = allocate(*arguments, **keywords)
            if array.dtype.kind in "iu":
                array[...] = np.iinfo(array.dtype).max
            elif is_float(array):
                array[...] = np.nan
            return array

        return empty

    with contextlib.ExitStack() as stack:
        for name in ("empty", "empty_like"):
            stack.callback(setattr, np, name, allocate := getattr(np, name))
            setattr(np, name, poisoned(allocate))
        torch = sys.modules.get("torch")
        if torch and not torch.are_deterministic_algorithms_enabled():
            # In this mode torch fills new memory itself, for C++ extensions too.
            stack.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", "(?s).*deterministic")
            stack.callback(torch._C._set_deterministic_algorithms, False)
            torch._C._set_deterministic_algorithms(True, warn_only=True)
        yield
