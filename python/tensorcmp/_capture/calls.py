"""Seeing what a model is given, and what its modules return.

torch's hooks see `module(x)`, but not `module.forward(x)` or `module.encode(x)`. So for the length
of a capture, each such method has a stand-in among its module's own attributes.
"""

import contextlib
import functools
import inspect
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, Self

__tracebackhide__ = True

WHOLE_MODEL = "(model)"

_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class Calls:
    """Passes on the output of every module, and of each method that is called from outside them.

    What a method returns to another part of the model shows in that part's output. Arguments are
    passed on for such a method, and for each forward pass of the whole model. Those of an inner
    module are activations, even if the block calls it.
    """

    def __init__(
        self,
        model: Any,
        on_inputs: Callable[[dict[str, Any]], None],
        on_output: Callable[[str, Any], None],
        cleanup: contextlib.ExitStack,
    ) -> None:
        self._on_inputs, self._on_output, self._cleanup = on_inputs, on_output, cleanup
        self._replicated = _replicated(model)
        self._method_names = functools.cache(_method_names)
        self._thread = _Thread()
        # For each method's name, the identities of the modules that have a stand-in for it.
        self._owners: dict[str, set[int]] = {}
        self._around_block = set(_frames())
        self._has_ended = False
        cleanup.callback(self._end)
        self.enter, self.leave = _uncompiled(self._enter), _uncompiled(self._leave)

    def watch(self, name: str, module: Any) -> None:
        def on_start(module: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
            self._enter(name, "forward", module.forward, arguments, keywords)

        on_output = _uncompiled(lambda module, arguments, output: self._on_output(name, output))
        on_end = _uncompiled(lambda module, arguments, output: self._leave(name, None))
        until_end = self._cleanup.enter_context
        start = _Hook(_uncompiled(on_start))
        until_end(module.register_forward_pre_hook(start, prepend=True, with_kwargs=True))
        until_end(module.register_forward_hook(_Hook(on_output)))
        until_end(module.register_forward_hook(_Hook(on_end), always_call=True))
        if id(module) not in self._replicated:
            kind: type = type(module)
            for method in self._method_names(kind):
                label = name if method == "forward" else f"{name}.{method}"
                self._cleanup.callback(_StandIn(module, method, label, self).withdraw)
                self._owners.setdefault(method, set()).add(id(module))

    def _end(self) -> None:
        self._has_ended = True
        self._owners.clear()
        self._around_block.clear()

    def _enter(
        self,
        name: str,
        method: str,
        function: Any,
        arguments: tuple[Any, ...],
        keywords: dict[str, Any],
    ) -> None:
        running = self._thread.running
        if not running and not _is_in_backward_pass():
            self._refuse_unseen_method()
        if method == "forward":
            has_inputs = name == WHOLE_MODEL and name not in running
        else:
            has_inputs = not running
        if has_inputs and not self._has_ended and not _is_in_backward_pass():
            self._on_inputs(_by_name(function, arguments, keywords))
        running.append(name)

    def _refuse_unseen_method(self) -> None:
        """A method that was looked up before the block began goes round its stand-in."""
        for frame in _frames():
            code = frame.f_code
            owners = self._owners.get(code.co_name)
            # What is resumed later has been entered as a gap.
            if not owners or frame in self._around_block or code.co_flags & _RESUMABLE:
                continue
            if code.co_argcount and id(frame.f_locals.get(code.co_varnames[0])) in owners:
                raise ValueError(
                    f"the result of {code.co_qualname} cannot be captured; "
                    f"look it up in the block, as in model.{code.co_name}(...)"
                )

    def _leave(self, name: str, result: Any) -> None:
        # A global hook that raises ends a call that we did not see begin.
        del self._thread.running[-1:]
        is_outermost = not self._thread.running and not _is_in_backward_pass()
        if is_outermost and result is not None and not self._has_ended:
            self._on_output(name, result)


class _Thread(threading.local):
    def __init__(self) -> None:
        #: The names of the calls into the model that have begun and not ended.
        self.running: list[str] = []


class _Hook(functools.partial[None]):
    """A module that is copied or pickled in the block takes its hook along, but not the work.

    As a `partial`, it adds no frame for `torch.compile` to compile anew for each module.
    """

    # Pickled models name it so.
    __module__ = "tensorcmp._capture"

    def __new__(cls, work: Callable[..., None] = lambda *_: None) -> Self:
        return super().__new__(cls, work)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Hook, ()


class _StandIn:
    """Takes the place of one module's method, and looks like it to code that inspects it."""

    def __init__(self, module: Any, method: str, label: str, calls: Calls) -> None:
        self.__wrapped__ = getattr(module, method)
        self._module, self._method, self._label, self._calls = module, method, label, calls
        self._was_attribute = method in vars(module)
        vars(module)[method] = self

    def withdraw(self) -> None:
        attributes = vars(self._module)
        if attributes.get(self._method) is self:
            del attributes[self._method]
            if self._was_attribute:
                attributes[self._method] = self.__wrapped__

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        result = None
        self._calls.enter(self._label, self._method, self.__wrapped__, arguments, keywords)
        try:
            result = self.__wrapped__(*arguments, **keywords)
        finally:
            self._calls.leave(self._label, result)
        return result

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of the module gets the plain method, bound to that copy."""
        if self._was_attribute:
            return functools.partial, (self.__wrapped__,)
        return getattr, (self._module, self._method)


def _by_name(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
    """An argument that the signature gives no name of its own goes by its position."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = {
        k: parameter.name
        for k, parameter in enumerate(parameters)
        if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD and parameter.name not in keywords
    }
    return {**{names.get(k, str(k)): value for k, value in enumerate(arguments)}, **keywords}


def _method_names(kind: type) -> set[str]:
    """`forward`, and the methods that the model's authors have added to torch's."""
    torch = sys.modules["torch"]
    bases = (base for base in kind.__mro__ if not base.__module__.startswith("torch."))
    added = {name for base in bases for name in vars(base) if not name.startswith("__")}
    names = {"forward", *added.difference(dir(torch.nn.Module))}
    return {name for name in names if inspect.isfunction(inspect.getattr_static(kind, name))}


def _replicated(model: Any) -> set[int]:
    """The modules whose replicas share their attributes, so would call the original's methods."""
    parallel = sys.modules["torch"].nn.DataParallel
    wrappers = (m for m in model.modules() if isinstance(m, parallel) and len(m.device_ids) > 1)
    return {id(module) for wrapper in wrappers for module in wrapper.module.modules()}


def _frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        yield frame
        frame = frame.f_back


def _is_in_backward_pass() -> bool:
    """Checkpointing then runs parts of the model again, for no one to see their results."""
    return bool(sys.modules["torch"]._C._current_graph_task_id() != -1)


def _uncompiled(hook: Callable[..., None]) -> Any:
    """The compiler is slow to import, and cannot be at work unless it has been."""
    return sys.modules["torch"].compiler.disable(hook) if "torch._dynamo" in sys.modules else hook
