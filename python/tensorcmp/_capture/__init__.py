"""Recording what each module of a torch model computes."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any

from tensorcmp._capture.calls import WHOLE_MODEL, Calls
from tensorcmp._capture.calls import _Hook as _Hook  # Pickled models look for it here.
from tensorcmp._capture.recording import Recording
from tensorcmp._native import Recorder

__tracebackhide__ = True

# The attribute under which `torch.compile` keeps the module that it wraps.
_WRAPPED = "_orig_mod"


@contextlib.contextmanager
def capture(model: Any, path: str | os.PathLike[str], *, gradients: bool = False) -> Iterator[None]:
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
    """
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(model, torch.nn.Module):
        raise TypeError(f"capture takes a torch.nn.Module, not a {type(model).__name__}")
    with contextlib.ExitStack() as cleanup:
        recorder = Recorder(os.path.abspath(path))
        cleanup.callback(recorder.discard)
        recording = Recording(recorder, cleanup, gradients)
        calls = Calls(model, recording.add_inputs, recording.add_output, cleanup)
        for name, module in model.named_modules():
            if _WRAPPED not in module._modules:
                calls.watch(_unwrapped(name), module)
        for name, parameter in model.named_parameters():
            recording.watch_gradient(_unwrapped(name), parameter)
        if not type(model).__call__.__module__.startswith("torch."):
            # Python looks for this method in the class, where nothing can stand in for it.
            recorder.record_gap(f"{WHOLE_MODEL}.__call__", "only what forward returns is seen")
        yield
        if gradients and not recording.has_gradient:
            raise ValueError(
                f"{os.fspath(path)}: gradients=True, but no gradient was computed; "
                "call backward() in the block"
            )
        recorder.finish()


def _unwrapped(name: str) -> str:
    return ".".join(part for part in name.split(".") if part != _WRAPPED) or WHOLE_MODEL
