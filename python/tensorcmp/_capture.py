"""Recording what each module of a torch model computes."""

import contextlib
import dataclasses
import functools
import os
import sys
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tensorcmp._inputs import leaf
from tensorcmp._native import Recorder

__tracebackhide__ = True

_WHOLE_MODEL = "(model)"
# The attribute under which `torch.compile` keeps the module that it wraps.
_WRAPPED = "_orig_mod"


@contextlib.contextmanager
def capture(model: Any, path: str | os.PathLike[str], *, gradients: bool = False) -> Iterator[None]:
    """Records the output of every module that runs in the block, and the order in which they ran.

    A comparison of two such files names the first tensor that differs. Outputs go to disk as they
    come. The file appears when the block ends, and not at all if the block raises.

    Args:
        model: A ``torch.nn.Module``.
        path: The safetensors file to write.
        gradients: Also records the gradient of each output and parameter, for a backward pass in
            the block.
    """
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(model, torch.nn.Module):
        raise TypeError(f"capture takes a torch.nn.Module, not a {type(model).__name__}")
    with contextlib.ExitStack() as cleanup:
        recorder = Recorder(os.path.abspath(path))
        cleanup.callback(recorder.discard)
        hooks = _Hooks(recorder, cleanup, gradients)
        for name, module in model.named_modules():
            if _WRAPPED not in module._modules:
                hook = _Hook(_uncompiled(functools.partial(hooks.on_output, _unwrapped(name))))
                cleanup.enter_context(module.register_forward_hook(hook))
        for name, parameter in model.named_parameters():
            hooks.watch_gradient(_unwrapped(name), parameter)
        yield
        recorder.finish()


class _Hook:
    """A module that is copied or pickled in the block takes its hook along, but not the work."""

    def __init__(self, work: Callable[..., None] | None = None) -> None:
        self._work = work

    def __call__(self, *arguments: Any) -> None:
        if self._work is not None:
            self._work(*arguments)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Hook, ()


class _Hooks:
    def __init__(self, recorder: Recorder, cleanup: contextlib.ExitStack, gradients: bool) -> None:
        self._recorder, self._cleanup, self._gradients = recorder, cleanup, gradients
        self._calls: Counter[str] = Counter()
        self._refused: set[str] = set()
        # A backward pass on a device runs in a thread of its own.
        self._lock = threading.RLock()

    def on_output(self, name: str, module: Any, arguments: Any, output: Any) -> None:
        with self._lock:
            for path, value in _values(output, self._numbered(name)):
                self._record(path, value)
                self.watch_gradient(path, value)

    def watch_gradient(self, name: str, tensor: Any) -> None:
        def on_gradient(gradient: Any) -> None:
            with self._lock:
                if gradient is not None:
                    dense = gradient.to_dense() if gradient.is_sparse else gradient
                    self._record(self._numbered(f"{name}.grad"), dense)

        if self._gradients and getattr(tensor, "requires_grad", False):
            self._cleanup.enter_context(tensor.register_hook(on_gradient))

    def _numbered(self, name: str) -> str:
        self._calls[name] += 1
        return name if self._calls[name] == 1 else f"{name}#{self._calls[name]}"

    def _record(self, name: str, value: Any) -> None:
        try:
            view = leaf(value)
        except (TypeError, ValueError) as error:
            # Every layer may return the same kind of cache.
            if str(error) not in self._refused:
                self._refused.add(str(error))
                warnings.warn(f"{name} is not captured: {error}", stacklevel=1)
        else:
            if view is not None:
                self._recorder.record(name, view)


def _values(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """The first of a tuple keeps the plain name, so that it pairs with a tensor returned alone."""
    torch = sys.modules["torch"]
    if value is None or isinstance(value, str | bytes | type | torch.dtype | torch.device):
        return
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _values(item, f"{name}[{key}]")
    elif dataclasses.is_dataclass(value) and not isinstance(value, torch.Tensor):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        yield from _values(fields, name)
    elif isinstance(value, Sequence):
        for k, item in enumerate(value):
            is_plain = k == 0 and not name.endswith("]") and not isinstance(item, Sequence)
            yield from _values(item, name if is_plain else f"{name}[{k}]")
    else:
        yield name, value


def _unwrapped(name: str) -> str:
    return ".".join(part for part in name.split(".") if part != _WRAPPED) or _WHOLE_MODEL


def _uncompiled(hook: Callable[..., None]) -> Any:
    """The compiler is slow to import, and cannot be at work unless it has been."""
    return sys.modules["torch"].compiler.disable(hook) if "torch._dynamo" in sys.modules else hook
