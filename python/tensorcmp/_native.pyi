import os
from collections.abc import Callable, Mapping, Sequence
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
    def _from_dlpack(
        capsule: Any, negated: bool = False, conjugated: bool = False, stream: int = 1
    ) -> Tensor: ...
    @staticmethod
    def _from_pieces(
        fetch: Callable[[slice | list[int]], Tensor], dtype: str, shape: Sequence[int]
    ) -> Tensor: ...
    @property
    def _made_from(self) -> tuple[Any, ...] | None: ...
    @property
    def dtype(self) -> str: ...
    @property
    def shape(self) -> tuple[int, ...]: ...

@final
class Input:
    @staticmethod
    def of_leaves(source: str, leaves: Sequence[tuple[str, Tensor]]) -> Input: ...
    @staticmethod
    def of_file(
        path: _Path, description: Mapping[str, Any] | None = None, *, names_matter: bool = False
    ) -> Input: ...
    def agrees_on(self, property: str) -> bool: ...
    def save_snapshot(self, path: _Path) -> None: ...

@final
class Recorder:
    def __new__(cls, path: _Path) -> Recorder: ...
    def record(self, name: str, tensor: Tensor) -> None: ...
    def record_gap(self, name: str, cause: str) -> None: ...
    def finish(self) -> None: ...
    def discard(self) -> None: ...

_Operand: TypeAlias = Tensor | Input

@final
class Report:
    def passed(self) -> bool: ...
    def first_divergence(self) -> str | None: ...
    def warning_lines(self) -> list[str]: ...
    def json(self) -> str: ...
    def junit(self) -> str: ...
    def html(self) -> str: ...
    def text(self) -> str: ...
    def full_text(self) -> str: ...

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
    def with_rules(
        self,
        config: tuple[str, str] | None,
        only: Sequence[str],
        ignore: Sequence[str],
        renames: Sequence[tuple[str, str]],
    ) -> Comparison: ...
    def allclose(
        self,
        actual: _Operand,
        expected: _Operand,
        baseline: _Operand | None = None,
        *,
        wary: bool = False,
    ) -> bool: ...
    def compare(
        self,
        actual: _Operand,
        expected: _Operand,
        baseline: _Operand | None = None,
        *,
        for_assertion: bool = False,
    ) -> Report: ...
    def isclose(self, actual: _Operand, expected: _Operand) -> Any: ...

def check_snapshot_path(path: _Path) -> None: ...
def look_for_nvrtc_in(folders: Sequence[_Path]) -> None: ...
def run_command(arguments: Sequence[str]) -> int: ...

_Share: TypeAlias = tuple[int, int] | Sequence[tuple[int, int]]

@final
class Link:
    TILE_LEN: int
    def __new__(cls, workers: object) -> Link: ...
    def tensor(self, number: int, dtype: str, shape: Sequence[int]) -> Tensor: ...
    def comparison(self, rule: Comparison, deals: bool) -> Comparison: ...
    def mask_order(
        self, rule: Comparison, actual: Tensor, expected: Tensor
    ) -> tuple[bytes, list[Any]]: ...

@final
class Worker:
    @staticmethod
    def scan(
        rule: Comparison,
        order: bytes,
        share: _Share,
        sides: Sequence[Sequence[tuple[Sequence[int], Tensor]]],
    ) -> bytes: ...
    @staticmethod
    def compare_batch(
        rule: Comparison,
        order: bytes,
        actual: Input,
        expected: Input,
        baseline: Input | None = None,
    ) -> bytes: ...
    @staticmethod
    def codes_at(tensor: Tensor, indices: Sequence[int]) -> bytes: ...
    @staticmethod
    def codes_of(tensor: Tensor, share: _Share) -> bytes: ...
