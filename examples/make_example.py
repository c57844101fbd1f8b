"""Writes the example files: a bf16 MLP whose second matmul skips its last, partial tile of rows.

Needs numpy, ml_dtypes and safetensors.
"""

from pathlib import Path

import numpy as np
from ml_dtypes import bfloat16
from safetensors.numpy import save_file

TOKENS, WIDTH, HIDDEN, TILE = 33, 48, 96, 16


def tiled_matmul(x: np.ndarray, w: np.ndarray, tiles: int) -> np.ndarray:
    out = np.zeros((len(x), w.shape[1]), bfloat16)
    for start in range(0, tiles * TILE, TILE):
        out[start : start + TILE] = x[start : start + TILE].astype(np.float32) @ w
    return out


def main() -> None:
    random = np.random.default_rng(0)

    def sample(rows: int, columns: int, scale: float) -> np.ndarray:
        return (random.normal(size=(rows, columns)) * scale).astype(bfloat16).astype(np.float32)

    x = sample(TOKENS, WIDTH, 1.0)
    w_up, w_down = sample(WIDTH, HIDDEN, WIDTH**-0.5), sample(HIDDEN, WIDTH, HIDDEN**-0.5)
    expected = {"mlp.up": x @ w_up, "mlp.down": np.maximum(x @ w_up, 0) @ w_down}

    up = tiled_matmul(x, w_up, tiles=-(-TOKENS // TILE))
    # The fault: this division rounds down.
    down = tiled_matmul(np.maximum(up, 0), w_down, tiles=TOKENS // TILE)

    folder = Path(__file__).parent
    save_file({"mlp.up": up, "mlp.down": down}, folder / "actual.safetensors")
    save_file(expected, folder / "expected.safetensors")


if __name__ == "__main__":
    main()
