import os
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, final

VERSION: str

_Spec: TypeAlias = tuple[str, Sequence[tuple[str, str]], Callable[..., object] | None]
_Path: TypeAlias = str | os.PathLike[str]

@final
class Tensor:
    @staticmethod
    def from_bytes(
        data: Any,
        dtype: object,
        shape: Sequence[int] | None = None,
        packed: bool = False,
        layout: str | None = None,
    ) -> Tensor: ...
    @staticmethod
    def _from_buffer(
        array: Any, dtype: str | None = None, scalar: bool = False
    ) -> Tensor | None: ...
    @staticmethod
    def _from_dlpack(capsule: Any, negated: bool = False, conjugated: bool = False) -> Tensor: ...
    @property
    def dtype(self) -> str: ...
    @property
    def shape(self) -> tuple[int, ...]: ...

@final
class Input:
    @staticmethod
    def of_leaves(source: str, leaves: Sequence[tuple[str, Tensor]]) -> Input: ...
    @staticmethod
    def of_file(path: _Path, names_matter: bool = False) -> Input: ...
    def save_snapshot(self, path: _Path) -> None: ...

@final
class Comparison:
    def __new__(
        cls,
        specs: Sequence[_Spec],
        rtol: float | None,
        atol: float | None,
        equal_nan: bool | None,
        strict: bool,
        threads: int,
    ) -> Comparison: ...
    def allclose(self, actual: Tensor | Input, expected: Tensor | Input) -> bool: ...
    def compare(
        self, actual: Tensor | Input, expected: Tensor | Input
    ) -> tuple[bool, str, str]: ...
    def isclose(self, actual: Tensor | Input, expected: Tensor | Input) -> Any: ...

def run_command(arguments: Sequence[str]) -> int: ...
