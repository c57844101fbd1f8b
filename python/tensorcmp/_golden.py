"""One test's golden files: their names, and replacing them once the test has passed."""

import hashlib
import itertools
import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeAlias

from tensorcmp._errors import FileError
from tensorcmp._native import Input, check_snapshot_path

__tracebackhide__ = True

UPDATE = "--tensorcmp-update"

#: A snapshot's name, or the number of one that has none.
Key: TypeAlias = str | int

_NUMBER = re.compile(r"0|[1-9][0-9]{0,79}")


class GoldenFiles:
    """The files of one run of one test. No other test has them, so parallel workers never meet.

    In an update, new snapshots wait in a temporary folder, as the test may yet change its arrays.
    """

    def __init__(self, module: Path, test: str, is_update: bool) -> None:
        self.is_update = is_update
        self._folder, self._test = module.parent / "__snapshots__" / module.stem, _file_name(test)
        self._names: set[str] = set()
        self._numbered = 0
        self._staging: TemporaryDirectory[str] | None = None
        self._staged: dict[Key, Path] = {}

    def claim(self, name: str | None) -> Key:
        if name is None:
            self._numbered += 1
            return self._numbered - 1
        if not isinstance(name, str):
            raise TypeError(f"a snapshot's name must be a str, not {name!r}")
        if name in self._names:
            raise ValueError(f"this test already has a snapshot named {name!r}")
        self._names.add(name)
        return name

    def path(self, key: Key) -> Path:
        if isinstance(key, int):
            return self._file(str(key))
        if not _NUMBER.fullmatch(key):
            return self._file(_file_name(key))
        # A name such as "0" has a file apart from the number's. Stored snapshots may lie in the
        # number's file, which serves for as long as no call without a name needs it.
        own, stored = self._file(_with_digest(key)), self._file(key)
        is_stored = int(key) >= self._numbered and stored.exists() and not own.exists()
        return stored if is_stored else own

    def stage(self, key: Key, tensors: Input) -> Path:
        check_snapshot_path(self.path(key))
        self._staging = self._staging or TemporaryDirectory(prefix="tensorcmp-")
        path = Path(self._staging.name, f"{self._numbered}-{len(self._names)}.safetensors")
        tensors.save_snapshot(path)
        self._staged[key] = path
        return path

    def unstage(self, key: Key) -> None:
        del self._staged[key]

    def staged_paths(self) -> list[Path]:
        """The golden files that an update is to write."""
        return [self.path(key) for key in self._staged]

    def finish(self) -> None:
        """For a test that has passed as a whole."""
        unreached = self._unreached()
        if unreached and not self.is_update:
            raise AssertionError(
                f"nothing was compared with {unreached[0]}\nTo remove it, run pytest {UPDATE}"
            )
        for staged, golden in zip(self._staged.values(), self.staged_paths(), strict=True):
            golden.parent.mkdir(parents=True, exist_ok=True)
            Input.of_file(staged).save_snapshot(golden)
        for path in unreached:
            path.unlink()

    def discard(self) -> None:
        self._staged.clear()
        if self._staging is not None:
            self._staging.cleanup()

    def _unreached(self) -> list[Path]:
        """A loop that has become shorter must not pass on the snapshots that it still reaches."""
        numbers = filter(_NUMBER.fullmatch, self._names)
        named = {self._file(name) for name in numbers if self.path(name) == self._file(name)}
        if named and not self._numbered:
            # The stored files that have numbers are then all those of names.
            return []
        later = map(self.path, itertools.count(self._numbered))
        left = itertools.takewhile(lambda path: path.exists() and path not in named, later)
        return [path for path in left if _is_snapshot(path)]

    def _file(self, name: str) -> Path:
        return self._folder / f"{self._test}.{name}.safetensors"


def _is_snapshot(path: Path) -> bool:
    try:
        check_snapshot_path(path)
    except FileError:
        return False
    return path.stat().st_size > 0


def _file_name(text: str) -> str:
    """Distinct for distinct texts, even where the file system ignores case."""
    return text if re.fullmatch(r"[a-z0-9_]{1,80}", text) else _with_digest(text)


def _with_digest(text: str) -> str:
    digest = hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:12]
    return f"{re.sub(r'[^A-Za-z0-9_]+', '-', text).strip('-')[:80]}-{digest}".lstrip("-")
