"""Captures from any framework, whose values the caller hands over by name."""

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from tensorcmp._capture.recording import Recording, recording_to

__tracebackhide__ = True

_Value = TypeVar("_Value")


class Record:
    """What :func:`tensorcmp.record` gives to its block."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording

    def __call__(self, name: str, value: _Value) -> _Value:
        """Records an array, or a container of them, as it is now, and returns it.

        A name that comes again gets ``#2``, ``#3`` and so on, as a module's later calls do.
        """
        if not isinstance(name, str) or not name:
            raise TypeError(f"a name comes first, as in record('h.0', x), not {name!r:.40}")
        _when_known(functools.partial(self._recording.add_output, name), value)
        return value

    def __setitem__(self, name: str, value: Any) -> None:
        self(name, value)

    def inputs(self, /, **arrays: Any) -> None:
        """Records what the model is given, so that a comparison can tell if two runs had the same."""
        _when_known(self._recording.add_inputs, arrays)


@contextlib.contextmanager
def record(path: str | os.PathLike[str]) -> Iterator[Record]:
    """Writes a capture of the values that the block names, in the order in which it names them.

    >>> with tensorcmp.record("port.safetensors") as record:  # doctest: +SKIP
    ...     x = record("h.0.attn", attention(x))

    The arrays may be those of any framework, and JAX's may be traced. Values go to disk as they come.
    The file appears when the block ends, and not at all if the block raises.

    Args:
        path: The safetensors file to write. It replaces no file of tensors but an earlier capture.
    """
    with recording_to(path) as recording:
        yield Record(recording)
        if jax := sys.modules.get("jax"):
            jax.effects_barrier()


def _when_known(write: Callable[[Any], None], value: Any) -> None:
    """Under `jax.jit`, values exist only once the traced function runs."""
    jax = sys.modules.get("jax")
    if jax and any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value)):
        jax.debug.callback(write, value, ordered=True)
    else:
        write(value)
