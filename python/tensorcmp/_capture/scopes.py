"""The calls of torch modules that an ONNX graph's nodes came from, as its exporter noted them."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

#: The modules that were running, outermost first, each with what tells its calls apart.
Stack = list[tuple[str, str]]


@dataclass
class Call:
    module: str
    #: Its own and those of the modules that it called, in the graph's order.
    nodes: list[Any] = field(default_factory=list)


def calls(nodes: Sequence[Any], weights: set[str]) -> Iterator[Call]:
    """In the order in which they ended."""
    owners = {name.rpartition(".")[0] for name in weights}
    running: list[tuple[tuple[str, str], Call]] = []
    seen: set[str] = set()
    for node in nodes:
        # An exporter moves these to wherever it likes.
        if node.op_type == "Constant" or (node.op_type == "Identity" and node.input[0] in weights):
            continue
        stack = _from_metadata(node) if node.metadata_props else _from_name(node.name, seen, owners)
        if stack is not None:
            pairs = zip(stack, running, strict=False)
            depth = next((k for k, (x, (y, _)) in enumerate(pairs) if x != y), len(stack))
            while len(running) > depth:
                yield running.pop()[1]
            running += [(frame, Call(frame[0])) for frame in stack[len(running) :]]
        for _, call in running:
            call.nodes.append(node)
    yield from (call for _, call in reversed(running))


def _from_metadata(node: Any) -> Stack | None:
    """`torch.onnx.export` lists the modules, and then the operator."""
    for entry in node.metadata_props:
        if entry.key == "pkg.torch.onnx.name_scopes":
            return [(name, "") for name in ast.literal_eval(entry.value)[:-1] if name]
    return None


def _from_name(name: str, seen: set[str], owners: set[str]) -> Stack | None:
    """With `dynamo=False` it names a node `/h.0/mlp/mlp.2/Add`, and a second call of `act` `act_1`."""
    if not name.startswith("/"):
        return None
    stack: Stack = []
    parent = previous = ""
    for part in name.split("/")[1:-1]:
        # The item of a `Sequential` repeats the container's name.
        own = (
            part.removeprefix(f"{previous}.")
            if re.match(rf"{re.escape(previous)}\.\d", part)
            else part
        )
        module, call = f"{parent}.{own}".lstrip("."), ""
        if (
            (again := re.fullmatch(r"(.*)_(\d+)", module))
            and again[1] in seen
            and not {module} & (owners | seen)
        ):
            module, call = again[1], again[2]
        seen.add(module)
        stack.append((module, call))
        parent, previous = module, part.removesuffix(f"_{call}") if call else part
    return stack


def results(call: Call, users: Mapping[str, Sequence[Any]]) -> list[str]:
    """The values that leave a call, but for those that it only used on the way to a later one."""
    inside = {id(node) for node in call.nodes}
    found: list[str] = []
    used: set[str] = set()
    for node in reversed(call.nodes):
        leaving = [
            x for x in node.output if any(id(user) not in inside for user in users.get(x, ()))
        ]
        found += reversed([name for name in leaving if name not in used])
        if leaving or used.intersection(node.output):
            used.update(node.input)
    return found[::-1]
