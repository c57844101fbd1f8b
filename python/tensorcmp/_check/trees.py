"""Arguments and results that nest."""

import copy
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any

from tensorcmp._arrays import is_instance


def is_module(value: Any) -> bool:
    return is_instance(value, "torch.nn", "Module")


def tensors_of(module: Any) -> Iterator[tuple[str, Any]]:
    """Its parameters, buffers and other tensors, by name."""
    yield from module.named_parameters()
    yield from module.named_buffers()
    for prefix, owner in module.named_modules():
        for name, value in vars(owner).items():
            if is_instance(value, "torch", "Tensor"):
                yield f"{prefix}.{name}".lstrip("."), value


def _attributes(value: Any) -> list[str] | None:
    """Those of a plain record."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [field.name for field in dataclasses.fields(value)]
    return list(vars(value)) if isinstance(value, SimpleNamespace) else None


def flatten(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    """Each leaf with its path, such as ``inputs[0]['bias']``."""
    if isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from flatten(item, f"{path}[{key!r}]")
    elif (names := _attributes(value)) is not None:
        for name in names:
            yield from flatten(getattr(value, name), f"{path}.{name}")
    else:
        yield path, value


def mapped(change: Callable[[Any], Any], value: Any) -> Any:
    """The same containers, with each leaf changed."""
    if isinstance(value, Mapping):
        mapping = copy.copy(value) if isinstance(value, dict) else {}
        for key, item in value.items():
            mapping[key] = mapped(change, item)
        return mapping
    if isinstance(value, list | tuple):
        kind: Any = type(value)
        items = [mapped(change, item) for item in value]
        return kind(*items) if hasattr(kind, "_fields") else kind(items)
    if (names := _attributes(value)) is None:
        return change(value)
    record = copy.copy(value)
    for name in names:
        object.__setattr__(record, name, mapped(change, getattr(value, name)))
    return record
