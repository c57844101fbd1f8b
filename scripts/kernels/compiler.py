"""NVRTC and hiprtc, whose functions differ only in their prefix."""

import ctypes as c
from pathlib import Path

from recording import KERNELS, CheckError


class Compiler:
    def __init__(self, library: Path, prefix: str, product: str) -> None:
        # Each opens its builtins by name, so they must be open already.
        self._builtins = [c.CDLL(path) for path in library.parent.glob(f"lib{prefix}-builtins.so*")]
        self._library, self._prefix, self._product = c.CDLL(library), prefix, product

    def compile(self, source: str, options: list[str]) -> tuple[bytes, str]:
        """The machine code and the log."""
        program = c.c_void_p()
        words = [word.encode() for word in (*options, f"-I{KERNELS}")]
        self._call("CreateProgram", c.byref(program), source.encode(), b"main.cu", 0, None, None)
        status = self._call(
            "CompileProgram", program, len(words), (c.c_char_p * len(words))(*words)
        )
        log = self._take(program, "ProgramLog").rstrip(b"\0").decode()
        code = self._take(program, self._product) if status == 0 else b""
        self._call("DestroyProgram", c.byref(program))
        if not code.startswith(b"\x7fELF"):
            raise CheckError(f"it does not compile\n{log}")
        return code, log

    def _call(self, name: str, *arguments: object) -> int:
        return int(getattr(self._library, self._prefix + name)(*arguments))

    def _take(self, program: c.c_void_p, product: str) -> bytes:
        size = c.c_size_t()
        self._call(f"Get{product}Size", program, c.byref(size))
        buffer = c.create_string_buffer(size.value)
        self._call(f"Get{product}", program, buffer)
        return buffer.raw
