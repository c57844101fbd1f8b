"""Captures from onnxruntime, under the names that a capture of the torch model has."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tensorcmp._capture import scopes
from tensorcmp._capture.calls import WHOLE_MODEL
from tensorcmp._capture.recording import recording_to, selected
from tensorcmp._rules import Globs

__tracebackhide__ = True

# A lone output of such a name is likely an item of a mapping, as transformers returns.
_KEYS = frozenset({"logits", "last_hidden_state", "sample"})


def capture_onnx(
    model: Any,
    feeds: Mapping[str, Any],
    path: str | os.PathLike[str],
    *,
    only: Globs = None,
    every_node: bool = False,
) -> None:
    """Runs an ONNX model in onnxruntime, and records what each of its torch modules computes.

    The exporter notes which module each node came from, so the file pairs with a
    :func:`tensorcmp.capture` of the original. In a model with no such notes, every node's output is
    recorded under its own name. The model runs on the CPU, with no optimisation.

    Args:
        model: A path, or an ``onnx.ModelProto``, which is not changed.
        feeds: The model's inputs by name.
        path: The safetensors file to write. It replaces no file of tensors but an earlier capture.
        only: A glob, or a list of them, for the modules to record. The whole model is ``(model)``.
        every_node: Also records the values inside modules, as ``MODULE/OUTPUT``.
    """
    try:
        import onnx
        import onnxruntime
    except ImportError as error:
        raise ImportError(f"capture_onnx needs onnx and onnxruntime: {error}") from None
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if isinstance(model, onnx.ModelProto):
        proto = onnx.load_from_string(model.SerializeToString())
    else:
        proto = onnx.load(os.fspath(model), load_external_data=False)
        key = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(key, os.path.dirname(os.path.abspath(model)))
    graph = proto.graph
    ends = [output.name for output in graph.output]
    plan = list(_plan(graph, every_node))
    wanted = selected(only, {WHOLE_MODEL, *(module for module, _, _ in plan)})
    plan = [step for step in plan if step[0] in wanted]
    names = list(dict.fromkeys([*ends, *(name for _, _, own in plan for name in own or ())]))
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in names[len(ends) :])

    with recording_to(path) as recording:
        arrays = {name: np.asarray(value) for name, value in feeds.items()}
        session = onnxruntime.InferenceSession(
            proto.SerializeToString(), options, ["CPUExecutionProvider"]
        )
        values = dict(zip(names, session.run(names, arrays), strict=True))
        recording.add_inputs(arrays)
        for _, label, own in plan:
            if own is None:
                recording.add_gap(label, "the exporter has folded a norm into this convolution")
                continue
            outputs = [values[name] for name in own]
            # Modules also share the shapes that they have worked out.
            floats = [x for x in outputs if not isinstance(x, np.ndarray) or x.dtype.kind == "f"]
            recording.add_output(label, floats or outputs[-1:])
        if WHOLE_MODEL in wanted:
            recording.add_output(WHOLE_MODEL, [values[name] for name in ends])
            # Nothing says whether the original returned a tuple or a mapping.
            if len(ends) > 1 or _KEYS.issuperset(ends):
                for name in filter(str.isidentifier, ends):
                    recording.add_output(f"{WHOLE_MODEL}[{name}]", values[name])


def _plan(graph: Any, every_node: bool) -> Iterator[tuple[str, str, list[str] | None]]:
    """In order: a module, the name to record, and the values that go under it if they are its own."""
    nodes = list(graph.node)
    users: dict[str, list[Any]] = defaultdict(list)
    for output in graph.output:
        users[output.name].append(graph)
    for node in nodes:
        for name in node.input:
            users[name].append(node)
    calls = list(scopes.calls(nodes, {tensor.name for tensor in graph.initializer}))
    ending: dict[int, list[scopes.Call]] = defaultdict(list)
    innermost: dict[int, str] = {}
    for call in calls:
        ending[id(call.nodes[-1])].append(call)
    for call in reversed(calls):
        innermost.update((id(node), call.module) for node in call.nodes)
    for node in nodes:
        if (every_node or not calls) and node.op_type != "Constant":
            module = innermost.get(id(node))
            for name in filter(None, node.output):
                label = f"{module}/{name.rpartition('/')[2]}" if module else name
                yield module or name, label, [name]
        for call in ending[id(node)]:
            is_folded = [own.op_type for own in call.nodes] == ["Conv"] and node.input[
                1
            ].startswith("onnx::Conv")
            yield call.module, call.module, None if is_folded else scopes.results(call, users)
