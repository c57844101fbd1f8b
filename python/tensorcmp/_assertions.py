"""Watches torch's and NumPy's own assertions in a suite that never imports tensorcmp."""

import contextlib
import functools
import importlib.util
import inspect
import sys
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorcmp._api import compare
from tensorcmp._report import Report

__tracebackhide__ = True


@dataclass(frozen=True)
class Call:
    """One that has returned, or has raised an `AssertionError`."""

    function: str
    passed: bool
    error: AssertionError | None
    # With its defaults filled in.
    arguments: dict[str, Any]

    def report(self) -> Report | None:
        """Under that library's own rule. `None` for arguments that we cannot compare."""
        actual, expected = list(self.arguments.values())[:2]
        library = self.function.partition(".")[0]
        keywords = {key: self.arguments[key] for key in ("rtol", "atol", "equal_nan")}
        try:
            if library == "numpy" and np.shape(actual) != np.shape(expected):
                actual, expected = np.broadcast_arrays(actual, expected)
            elif self.function == "torch.allclose" and actual.shape != expected.shape:
                actual, expected = sys.modules["torch"].broadcast_tensors(actual, expected)
            # Text would be taken for a path.
            if any(isinstance(x, str) or hasattr(x, "__fspath__") for x in (actual, expected)):
                return None
            return compare(actual, expected, criterion=library, **keywords)
        except Exception:  # noqa: BLE001
            return None


def _watched(
    name: str, original: Callable[..., Any], model: Any, tell: Callable[[Call], None]
) -> Callable[..., Any]:
    signature = inspect.signature(model)

    def told(passed: bool, error: AssertionError | None, args: Any, kwargs: Any) -> None:
        with contextlib.suppress(TypeError):
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            tell(Call(name, passed, error, bound.arguments))

    def watched(*args: Any, **kwargs: Any) -> Any:
        torch = sys.modules.get("torch")
        if torch and (torch.compiler.is_compiling() or torch._C._len_torch_dispatch_stack()):
            return original(*args, **kwargs)
        try:
            result = original(*args, **kwargs)
        except AssertionError as error:
            told(False, error, args, kwargs)
            raise
        told(result is not False, None, args, kwargs)
        return result

    return watched


def _diverted(*args: Any, _tensorcmp: Any = None, **kwargs: Any) -> Any:
    __tracebackhide__ = True
    return _tensorcmp(*args, **kwargs)


@contextlib.contextmanager
def _in_place(name: str, function: Any, tell: Callable[[Call], None]) -> Iterator[None]:
    """Changes the function itself, which reaches every name that it was ever imported under."""
    parts = function.__code__, function.__defaults__, function.__kwdefaults__
    original = types.FunctionType(parts[0], function.__globals__, function.__name__, parts[1])
    original.__kwdefaults__ = parts[2]
    function.__code__, function.__defaults__ = _diverted.__code__, None
    function.__kwdefaults__ = {"_tensorcmp": _watched(name, original, original, tell)}
    function.__wrapped__ = original
    try:
        yield
    finally:
        function.__code__, function.__defaults__, function.__kwdefaults__ = parts
        del function.__wrapped__


@contextlib.contextmanager
def _in_dispatcher(torch: Any, tell: Callable[[Call], None]) -> Iterator[None]:
    """`torch.allclose` has no code to change, and modes and subclasses know it by its identity.

    So we watch its operator, at the last step before the kernel of each device.
    """
    step = torch._C.DispatchKey.BackendSelect
    later = torch._C._dispatch_keyset_full_after(step)

    def kernel(keys: Any, *args: Any) -> Any:
        original = functools.partial(torch.ops.aten.allclose.default.redispatch, keys & later)
        return _watched("torch.allclose", original, _allclose, tell)(*args)

    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("allclose", kernel, step.name, with_keyset=True)
        yield


def _allclose(
    input: Any, other: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> None:
    """The signature of `torch.allclose`, which does not show its own."""


@contextlib.contextmanager
def watching(tell: Callable[[Call], None]) -> Iterator[None]:
    """Every verdict stays that library's own."""
    functions: dict[str, Any] = {
        "numpy.allclose": inspect.unwrap(np.allclose),
        "numpy.testing.assert_allclose": np.testing.assert_allclose,
    }
    with contextlib.ExitStack() as stack:
        if importlib.util.find_spec("torch"):
            import torch

            functions["torch.testing.assert_close"] = torch.testing.assert_close
            stack.enter_context(_in_dispatcher(torch, tell))
        for name, function in functions.items():
            if isinstance(function, types.FunctionType) and not function.__closure__:
                stack.enter_context(_in_place(name, function, tell))
        yield
