"""The torch weights that a function has captured, as a module or a closure does."""

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from tensorcmp._arrays import is_instance
from tensorcmp._check.calls import Arrays, Caller, are_equal, copies
from tensorcmp._check.frameworks import TORCH, framework_of, is_float, seeded
from tensorcmp._check.trees import flatten, is_module


@dataclass
class Weights:
    """Those whose gradients are compared, under the reference's names for them."""

    of_reference: Arrays = field(default_factory=dict)
    of_kernel: Arrays = field(default_factory=dict)
    unpaired: list[str] = field(default_factory=list)


def paired(kernel: Callable[..., Any], reference: Callable[..., Any], caller: Caller) -> Weights:
    """The kernel's weight is the same tensor, or else one with the same values."""
    weights = Weights()
    if not (caller.gradients and "torch" in sys.modules):
        return weights
    wanted, derived = _reached(reference, caller)
    if derived:
        weights.unpaired.append("a captured tensor that is no leaf")
    if not wanted:
        return weights
    # A weight that is made afresh in each call is not captured.
    again, _ = _reached(reference, caller)
    names, own_names = _names(reference), _names(kernel)
    try:
        own, _ = _reached(kernel, caller)
    except Exception:  # noqa: BLE001
        own = {}  # The first trial reports it.
    spare = {key: x for key, x in own.items() if key not in wanted}
    lost = {}
    for number, key in enumerate(key for key in wanted if key in again):
        weight, name = wanted[key], names.get(key, f"captured weight {number}")
        twins = [key] if key in own else [k for k, x in spare.items() if _are_twins(x, weight)]
        if len(twins) > 1:
            twins = [k for k in twins if own_names.get(k) == name]
        if len(twins) == 1:
            weights.of_reference[name], weights.of_kernel[name] = weight, own[twins[0]]
            spare.pop(twins[0], None)
        else:
            lost[name] = weight
    if spare:
        weights.unpaired += lost
    else:
        # The kernel has nothing that could stand for them, so it gives them no gradient.
        weights.of_reference |= lost
        weights.of_kernel |= lost
    return weights


def _are_twins(first: Any, second: Any) -> bool:
    return bool(first.shape == second.shape) and are_equal(first.detach(), second.detach())


def _reached(function: Callable[..., Any], caller: Caller) -> tuple[dict[int, Any], bool]:
    """The leaves that its results depend on, by `id`, and whether they depend on an older graph."""
    torch = sys.modules["torch"]
    arrays = copies(caller.arguments.arrays)
    arrays |= {path: x.detach() for path, x in arrays.items() if framework_of(x) is TORCH}
    start = torch.autograd._get_sequence_nr()
    with seeded(caller.seed), torch.enable_grad():
        results = function(*caller.arguments.holding(arrays))
    nodes = [x.grad_fn for _, x in flatten(results, "") if framework_of(x) is TORCH]
    seen, leaves, is_derived = {None}, {}, False
    while nodes:
        if (node := nodes.pop()) in seen:
            continue
        seen.add(node)
        if is_float(leaf := getattr(node, "variable", None)):
            leaves[id(leaf)] = leaf
        elif node._sequence_nr() < start:
            is_derived = True
        else:
            nodes += [later for later, _ in reversed(node.next_functions)]
    return leaves, is_derived


def _captured(function: Any) -> Iterator[tuple[str, Any]]:
    """What it holds directly, each with its name, which is empty for the function itself."""
    owner = getattr(function, "__self__", function)
    if is_module(owner):
        yield "", owner
    elif isinstance(function, functools.partial):
        yield from _captured(function.func)
        yield from function.keywords.items()
    elif inspect.isfunction(function):
        with contextlib.suppress(ValueError):
            found = inspect.getclosurevars(function)
            yield from {**found.globals, **found.nonlocals}.items()


def _names(function: Any) -> dict[int, str]:
    names: dict[int, str] = {}
    for name, value in _captured(function):
        if is_module(value):
            names |= {id(x): own for own, x in value.named_parameters(name)}
        elif is_instance(value, "torch", "Tensor"):
            names[id(value)] = name
    return names


@contextlib.contextmanager
def keeping_buffers(functions: Iterable[Any]) -> Iterator[None]:
    """Puts back what modules update as they run, such as a batch norm's statistics."""
    modules = [x for function in functions for _, x in _captured(function) if is_module(x)]
    kept = [
        (owner, name, buffer, buffer.detach().clone())
        for module in modules
        for owner in module.modules()
        for name, buffer in owner.named_buffers(recurse=False)
    ]
    try:
        yield
    finally:
        for owner, name, buffer, values in kept:
            setattr(owner, name, buffer)
            if buffer.shape == values.shape and not are_equal(buffer.detach(), values):
                buffer.data.copy_(values)
