"""The keywords that choose and pair named tensors."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from tensorcmp._errors import FileError
from tensorcmp._native import Comparison

__tracebackhide__ = True

Globs: TypeAlias = str | Sequence[str] | None
Renames: TypeAlias = Mapping[str, str] | str | Sequence[str] | None


def with_rules(
    rule: Comparison,
    config: str | os.PathLike[str] | None,
    only: Globs,
    ignore: Globs,
    rename: Renames,
) -> Comparison:
    wanted = _listed(only)
    if only is not None and not wanted:
        raise ValueError("only is empty, so there is nothing to compare")
    file = None if config is None else (os.fspath(config), _read(config))
    renames = rename.items() if isinstance(rename, Mapping) else map(_split, _listed(rename))
    return rule.with_rules(file, wanted, _listed(ignore), list(renames))


def _listed(texts: Globs) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts or ())


def _split(rename: str) -> tuple[str, str]:
    if not isinstance(rename, str) or "=" not in rename:
        raise ValueError(f"rename is a mapping, or text of the form REGEX=NEW, not {rename!r}")
    regex, _, new = rename.rpartition("=")
    return regex, new


def _read(path: str | os.PathLike[str]) -> str:
    try:
        return Path(path).read_text(encoding="utf-8")
    except (OSError, UnicodeDecodeError) as error:
        raise FileError(f"{os.fspath(path)}: cannot be read: {error}") from None
