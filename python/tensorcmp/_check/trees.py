"""Arguments and results that nest."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any


def flatten(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    """Each leaf with its path, such as ``inputs[0]['bias']``."""
    if isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from flatten(item, f"{path}[{key!r}]")
    else:
        yield path, value


def mapped(change: Callable[[str, Any], Any], value: Any, path: str) -> Any:
    """The same containers, with each leaf changed."""
    if isinstance(value, Mapping):
        return {key: mapped(change, item, f"{path}[{key!r}]") for key, item in value.items()}
    if not isinstance(value, list | tuple):
        return change(path, value)
    items = [mapped(change, item, f"{path}[{k}]") for k, item in enumerate(value)]
    kind: Any = type(value)
    return kind(*items) if hasattr(kind, "_fields") else kind(items)
