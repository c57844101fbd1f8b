"""Naming the parts of each input and output, and writing them and the gradients."""

import contextlib
import dataclasses
import os
import sys
import threading
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tensorcmp._inputs import leaf
from tensorcmp._native import Recorder, select
from tensorcmp._rules import Globs, listed

__tracebackhide__ = True

# The comparison knows inputs by this name.
_INPUT = "(input)"


class Recording:
    def __init__(self, recorder: Recorder, cleanup: contextlib.ExitStack, gradients: bool) -> None:
        self._recorder, self.cleanup, self._gradients = recorder, cleanup, gradients
        self._calls: Counter[str] = Counter()
        self._warned: set[str] = set()
        # A backward pass on a device runs in a thread of its own.
        self._lock = threading.RLock()
        self.has_gradient = False

    def add_inputs(self, arguments: Mapping[str, Any]) -> None:
        tensors = [(path, x) for path, x in _values(arguments, "") if _is_array(x)]
        if tensors:
            with self._lock:
                call = self._numbered(_INPUT)
                for path, tensor in tensors:
                    self._write(call + path, tensor, warns=False)

    def add_output(self, name: str, output: Any) -> None:
        with self._lock:
            for path, value in _values(output, self._numbered(name)):
                self._write(path, value)
                self.watch_gradient(path, value)

    def add_gap(self, name: str, cause: str) -> None:
        self._recorder.record_gap(name, cause)

    def watch_gradient(self, name: str, tensor: Any) -> None:
        def on_gradient(gradient: Any) -> None:
            with self._lock:
                if gradient is not None:
                    self.has_gradient = True
                    dense = gradient.to_dense() if gradient.is_sparse else gradient
                    self._write(self._numbered(f"{name}.grad"), dense)

        if self._gradients and getattr(tensor, "requires_grad", False):
            self.cleanup.enter_context(tensor.register_hook(on_gradient))

    def _numbered(self, name: str) -> str:
        self._calls[name] += 1
        return name if self._calls[name] == 1 else f"{name}#{self._calls[name]}"

    def _write(self, name: str, value: Any, warns: bool = True) -> None:
        try:
            view = leaf(value)
        except (TypeError, ValueError) as error:
            self._recorder.record_gap(name, cause := str(error))
            # Every layer may return the same kind of cache.
            if warns and cause not in self._warned and _may_hold_numbers(value):
                self._warned.add(cause)
                warnings.warn(f"{name} is not captured: {cause}", stacklevel=1)
        else:
            if view is not None:
                self._recorder.record(name, view)


@contextlib.contextmanager
def recording_to(path: str | os.PathLike[str], gradients: bool = False) -> Iterator[Recording]:
    """The file appears when the block ends, and not at all if the block raises."""
    with contextlib.ExitStack() as cleanup:
        recorder = Recorder(os.path.abspath(path))
        cleanup.callback(recorder.discard)
        yield Recording(recorder, cleanup, gradients)
        recorder.finish()


def selected(only: Globs, names: Iterable[str]) -> set[str]:
    if only is not None and not listed(only):
        raise ValueError("only is empty, so there is nothing to record")
    return set(select(listed(only), sorted(names)))


def _is_array(value: Any) -> bool:
    kind = type(value)
    is_array = hasattr(kind, "__dlpack__") or hasattr(kind, "__array__")
    return is_array and not isinstance(value, np.generic)


def _values(value: Any, name: str, above: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    """The first of a tuple keeps the plain name, so that it pairs with a tensor returned alone.

    `above` has the identities of the containers on the way here, as one may refer to its parent.
    """
    if value is None or id(value) in above:
        return
    above = (*above, id(value))
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _values(item, f"{name}[{key}]", above)
    elif dataclasses.is_dataclass(type(value)) and not _is_array(value):
        for field in dataclasses.fields(value):
            yield from _values(getattr(value, field.name, None), f"{name}[{field.name}]", above)
    elif isinstance(value, Sequence) and not isinstance(value, str | bytes):
        for k, item in enumerate(value):
            is_plain = k == 0 and not name.endswith("]") and not isinstance(item, Sequence)
            yield from _values(item, name if is_plain else f"{name}[{k}]", above)
    else:
        yield name, value


def _may_hold_numbers(value: Any) -> bool:
    if (torch := sys.modules.get("torch")) and isinstance(
        value, torch.dtype | torch.device | torch.nn.Module
    ):
        return False
    return not isinstance(value, str | bytes | type)
