"""One call of a kernel or of its reference, and all that it gave and changed."""

import copy
import numbers
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tensorcmp._api import allclose
from tensorcmp._check.frameworks import framework_of, is_dense, is_float, ops, poisoning, seeded
from tensorcmp._check.trees import flatten, is_module, mapped, tensors_of

#: The arrays among some arguments, by path.
Arrays = dict[str, Any]

#: How the path of a gradient starts.
GRADIENT = "the gradient of "

# Those of torch, NumPy and Python.
_GENERATORS = ("Generator", "RandomState", "Random")


class Arguments:
    """The caller's, which are never handed to a kernel themselves."""

    def __init__(self, values: tuple[Any, ...]) -> None:
        self._values = values
        # An array that is given twice stays one array.
        self._paths: dict[int, str] = {}
        self.arrays: Arrays = {}
        leaves = dict(flatten(values, "inputs"))
        self._add(leaves)
        plain = set(self.arrays)
        for path, module in leaves.items():
            if is_module(module):
                self._add({f"{path}.{name}": x for name, x in tensors_of(module)})
        #: The paths of the arrays that belong to modules.
        self.in_modules = self.arrays.keys() - plain

    def _add(self, leaves: dict[str, Any]) -> None:
        for path, leaf in leaves.items():
            if framework_of(leaf) and self._paths.setdefault(id(leaf), path) == path:
                self.arrays[path] = leaf

    def with_gradients(self) -> list[str]:
        """The floats that require one. If no argument says that it does, all those do."""
        floats = [path for path, array in self.arrays.items() if is_float(array)]
        marked = [path for path in floats if getattr(self.arrays[path], "requires_grad", False)]
        if self.in_modules.issuperset(marked):
            return [path for path in floats if path in marked or path not in self.in_modules]
        return marked

    def holding(self, arrays: Arrays) -> Any:
        """The same arguments, with other arrays in place of their own."""
        replaced = {key: arrays[path] for key, path in self._paths.items()}

        def leaf(value: Any) -> Any:
            if is_module(value) or type(value).__name__ in _GENERATORS:
                return copy.deepcopy(value, replaced)
            return replaced.get(id(value), value)

        return mapped(leaf, self._values)


def copies(arrays: Arrays) -> Arrays:
    return {path: ops(array).copy(array) for path, array in arrays.items()}


def are_equal(first: Any, second: Any) -> bool:
    return allclose(*map(_readable, (first, second)), criterion="exact", equal_nan=True)


def all_equal(first: Arrays, second: Arrays) -> bool:
    return all(are_equal(first[path], array) for path, array in second.items())


def overlap(first: Any, second: Any) -> bool:
    return ops(first) is ops(second) and ops(first).overlap(first, second)


def _readable(array: Any) -> Any:
    return array if is_dense(array) else ops(array).on_host(array)


@dataclass
class Result:
    # Copies on the host of the outputs, the gradients and the inputs that are meant to change.
    arrays: Arrays = field(default_factory=dict)
    devices: dict[str, str] = field(default_factory=dict)
    # Outputs that are no numbers.
    others: dict[str, Any] = field(default_factory=dict)
    # For each output that shares the memory of an input, that input.
    aliases: dict[str, str] = field(default_factory=dict)
    # The outputs themselves.
    memory: list[Any] = field(default_factory=list)


@dataclass(frozen=True)
class Caller:
    arguments: Arguments
    gradients: bool
    seed: int
    # Those that the function has captured, whose gradients are wanted too.
    weights: Arrays = field(default_factory=dict)

    def call(self, function: Callable[..., Any], arrays: Arrays, kept: Collection[str]) -> Result:
        """`function` gets `arrays` themselves. Those that are `kept` are part of the result."""
        with seeded(self.seed), poisoning(), np.errstate(all="ignore"):
            outputs = self._outputs(function, arrays)
        result = Result()
        for path, value in (outputs | {path: arrays[path] for path in kept}).items():
            if isinstance(value, numbers.Number | np.generic):
                value = np.asarray(value)
            elif path in outputs and not path.startswith(GRADIENT) and framework_of(value):
                result.memory.append(value)
                for name, array in arrays.items():
                    if overlap(value, array):
                        result.aliases[path] = name
            if framework := framework_of(value):
                result.arrays[path] = framework.on_host(value)
                result.devices[path] = framework.device(value)
            elif value is not None:
                result.others[path] = value
        return result

    def _outputs(self, function: Callable[..., Any], arrays: Arrays) -> dict[str, Any]:
        if not self.gradients:
            return dict(flatten(function(*self.arguments.holding(arrays)), "output"))
        varied = {path: arrays[path] for path in self.arguments.with_gradients()}
        if not (varied or self.weights):
            raise TypeError("gradients=True needs an input of floats")
        outputs: dict[str, Any] = {}

        def of_floats(*floats: Any) -> list[Any]:
            arguments = self.arguments.holding(arrays | dict(zip(varied, floats, strict=True)))
            outputs.update(flatten(function(*arguments), "output"))
            return [value for value in outputs.values() if framework_of(value)]

        floats, captured = list(varied.values()), list(self.weights.values())
        results, gradients = ops([*floats, *captured][0]).differentiate(of_floats, floats, captured)
        paths = [path for path, value in outputs.items() if framework_of(value)]
        paths += [GRADIENT + path for path in (*varied, *self.weights)]
        return outputs | dict(zip(paths, [*results, *gradients], strict=True))
