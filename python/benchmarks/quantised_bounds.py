"""Measures the error of ggml's own quantisers, which the bounds for GGUF's formats rest on.

    python python/benchmarks/quantised_bounds.py LIBGGML_BASE WEIGHTS.safetensors...

LIBGGML_BASE is llama.cpp's `libggml-base.so`. It also needs the `gguf` package.
"""

import ctypes
import sys
from collections.abc import Iterator
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

Matrix = NDArray[np.float32]

FORMATS = """Q8_0 Q6_K Q5_1 Q5_K Q5_0 Q4_1 Q4_K Q4_0 IQ4_NL IQ4_XS NVFP4 MXFP4 Q3_K IQ3_S IQ3_XXS
    Q2_K IQ2_S IQ2_XS IQ2_XXS IQ1_M IQ1_S TQ2_0 TQ1_0"""
# From each matrix, as the quantisers with codebooks are slow.
ROWS = 16
RANDOM = np.random.default_rng(0)


def weights(paths: list[str]) -> Iterator[Matrix]:
    for path in paths:
        with safe_open(path, "torch") as file:
            for name in filter(lambda name: name.endswith("weight"), file.keys()):
                matrix = file.get_tensor(name).float().numpy()
                if matrix.ndim == 2 and min(matrix.shape) >= 256:
                    rows = matrix[RANDOM.choice(len(matrix), ROWS, replace=False)]
                    yield rows[:, : min(rows.shape[1], 1024) // 256 * 256]


def relative_error(ggml: Any, kind: Any, matrix: Matrix) -> float:
    matrix = np.ascontiguousarray(matrix, np.float32)
    blocks = np.empty(gguf.quant_shape_to_byte_shape(matrix.shape, kind), np.uint8)
    importance = np.ones(matrix.shape[1], np.float32)
    ggml.ggml_quantize_chunk(
        int(kind),
        ctypes.c_void_p(matrix.ctypes.data),
        ctypes.c_void_p(blocks.ctypes.data),
        *map(ctypes.c_int64, (0, *matrix.shape)),
        ctypes.c_void_p(
            importance.ctypes.data if ggml.ggml_quantize_requires_imatrix(int(kind)) else 0
        ),
    )
    return float(np.linalg.norm(gguf.dequantize(blocks, kind) - matrix) / np.linalg.norm(matrix))


def main() -> None:
    ggml = ctypes.CDLL(sys.argv[1])
    ggml.ggml_quantize_requires_imatrix.restype = ctypes.c_bool
    real = list(weights(sys.argv[2:]))
    normal, heavy = (
        (0.02 * draws).astype(np.float32)
        for draws in (RANDOM.normal(size=(64, 1024)), RANDOM.standard_t(3, (64, 1024)))
    )
    print(f"| Format | Normal | Student's t | Median of {len(real)} weights | Their worst |")
    for name in FORMATS.split():
        kind = gguf.GGMLQuantizationType[name]
        errors = [relative_error(ggml, kind, matrix) for matrix in (normal, heavy, *real)]
        figures = (*errors[:2], np.median(errors[2:]), max(errors[2:]))
        print(f"| {name} |", *(f"{figure:#.2g} |" for figure in figures), flush=True)


if __name__ == "__main__":
    main()
