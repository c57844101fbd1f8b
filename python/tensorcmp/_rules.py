"""The keywords that choose and pair named tensors, and give some of them criteria of their own."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from tensorcmp._criterion import Criteria, Criterion, as_text, specs
from tensorcmp._errors import FileError

__tracebackhide__ = True

Globs: TypeAlias = str | Sequence[str] | None
Renames: TypeAlias = Mapping[str, str] | str | Sequence[str] | None
Config: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | None

#: Those that `rules` takes, beside `criterion` if it is a mapping.
RULE_KEYWORDS = frozenset({"config", "only", "ignore", "rename", "pair", "ranks", "common"})


def rules(
    config: Config = None,
    only: Globs = None,
    ignore: Globs = None,
    rename: Renames = None,
    criterion: Mapping[Any, Criteria] | None = None,
    pair: str | None = None,
    ranks: bool = False,
    common: bool = False,
) -> dict[str, Any]:
    """As the binding takes them."""
    wanted = listed(only)
    if only is not None and not wanted:
        raise ValueError("only is empty, so there is nothing to compare")
    renames = rename.items() if isinstance(rename, Mapping) else map(_split, listed(rename))
    return {
        "file": None if config is None or isinstance(config, Mapping) else _read(config),
        "json": _json(config) if isinstance(config, Mapping) else None,
        "only": wanted,
        "ignore": listed(ignore),
        "renames": list(renames),
        "criteria": [] if criterion is None else _by_glob(criterion),
        "pair": pair,
        "ranks": bool(ranks),
        "common": bool(common),
    }


def listed(texts: Globs) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts or ())


def _split(rename: str) -> tuple[str, str]:
    if not isinstance(rename, str) or "=" not in rename:
        raise ValueError(f"rename is a mapping, or text of the form REGEX=NEW, not {rename!r}")
    regex, _, new = rename.rpartition("=")
    return regex, new


def _read(path: str | os.PathLike[str]) -> tuple[str, str]:
    try:
        return os.fspath(path), Path(path).read_text(encoding="utf-8")
    except (OSError, UnicodeDecodeError) as error:
        raise FileError(f"{os.fspath(path)}: cannot be read: {error}") from None


def _json(config: Mapping[str, Any]) -> str:
    try:
        return json.dumps(_as_data(config), allow_nan=False)
    except (TypeError, ValueError) as error:
        raise type(error)(f"config: {error}") from None


def _as_data(value: Any, key: object = None) -> Any:
    if isinstance(value, Mapping):
        return {key: _as_data(item, key) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [_as_data(item) for item in value]
    if isinstance(value, Criterion):
        name, settings, check = value._spec()
        if check is not None or any("," in text for _, text in settings):
            raise ValueError(f"{value!r} has no form as text; pass it in criterion= instead")
        return f"{name}:{','.join(map('='.join, settings))}"
    if key == "precision":
        return as_text(value)
    return value.item() if isinstance(value, np.generic) else value


def _by_glob(criteria: Mapping[Any, Criteria]) -> list[tuple[str, Any]]:
    """The first to match wins, so a wide glob must not hide a narrower one by its place."""
    if not criteria:
        raise ValueError("the mapping of criteria is empty")
    found = {_glob(key): specs(own) for key, own in criteria.items()}
    if len(found) < len(criteria):
        raise ValueError(f"two keys of criterion name the same output: {list(criteria)}")
    return sorted(found.items(), key=lambda item: _width(item[0]))


def _glob(key: object) -> str:
    if isinstance(key, int | np.integer) and not isinstance(key, bool):
        return f"[{key}]"
    if not isinstance(key, str):
        raise TypeError(f"a key of criterion is a glob or the position of an output, not {key!r}")
    return key


def _width(glob: str) -> int:
    if glob and not glob.strip("*"):
        return 3
    if any(wildcard in glob for wildcard in "*?{"):
        return 2
    # Brackets may be part of a name, as in `h[0].mlp`, or a set of characters.
    return int("[" in glob)
