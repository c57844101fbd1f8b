"""Recording what each part of a model computes."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any

from tensorcmp._capture.calls import WHOLE_MODEL, Calls
from tensorcmp._capture.calls import _Hook as _Hook  # Pickled models look for it here.
from tensorcmp._capture.manual import record as record
from tensorcmp._capture.onnx import capture_onnx as capture_onnx
from tensorcmp._capture.recording import recording_to, selected
from tensorcmp._rules import Globs

__tracebackhide__ = True

# The attribute under which `torch.compile` keeps the module that it wraps.
_WRAPPED = "_orig_mod"


@contextlib.contextmanager
def capture(
    model: Any, path: str | os.PathLike[str], *, gradients: bool = False, only: Globs = None
) -> Iterator[None]:
    """Records the output of every module that runs in the block, and the order in which they ran.

    The result of a method that the block calls, such as ``model.encode(x)``, is recorded too, and
    so are the tensors that the model is given. A comparison of two such files names the first
    tensor that differs, and ``where="attention_mask"`` has it pass over padding. Outputs go to disk
    as they come. The file appears when the block ends, and not at all if the block raises.

    Args:
        model: A ``torch.nn.Module``.
        path: The safetensors file to write. It replaces no file of tensors but an earlier capture.
        gradients: Also records the gradient of each output and parameter. The block must then
            hold a backward pass.
        only: A glob, or a list of them, for the modules to record. The whole model is ``(model)``.
    """
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(model, torch.nn.Module):
        raise TypeError(f"capture takes a torch.nn.Module, not a {type(model).__name__}")
    modules = {_unwrapped(name) for name, _ in model.named_modules()}
    wanted = selected(only, modules)

    def is_wanted(name: str) -> bool:
        """A method or a parameter goes with its module."""
        return (name if name in modules else name.rpartition(".")[0] or WHOLE_MODEL) in wanted

    with recording_to(path, gradients) as recording:

        def on_output(name: str, output: Any) -> None:
            if is_wanted(name):
                recording.add_output(name, output)

        calls = Calls(model, recording.add_inputs, on_output, recording.cleanup)
        for name, module in model.named_modules():
            if _WRAPPED not in module._modules:
                calls.watch(_unwrapped(name), module)
        for name, parameter in model.named_parameters():
            if is_wanted(_unwrapped(name)):
                recording.watch_gradient(_unwrapped(name), parameter)
        if not type(model).__call__.__module__.startswith("torch."):
            # Python looks for this method in the class, where nothing can stand in for it.
            recording.add_gap(f"{WHOLE_MODEL}.__call__", "only what forward returns is seen")
        yield
        if gradients and not recording.has_gradient:
            raise ValueError(
                f"{os.fspath(path)}: gradients=True, but no gradient was computed; "
                "call backward() in the block"
            )


def _unwrapped(name: str) -> str:
    return ".".join(part for part in name.split(".") if part != _WRAPPED) or WHOLE_MODEL
