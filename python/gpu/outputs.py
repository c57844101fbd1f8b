"""What sound kernels really produce, beside their references."""

from collections.abc import Iterator
from typing import Any

import torch

GPU = "cuda:0"
# What a report calls it.
DEVICE = GPU if torch.version.hip is None else "rocm:0"

# Larger outputs repeat their rows, which keeps them quick to make.
MOST_DISTINCT = 1 << 22

Pair = tuple[torch.Tensor, torch.Tensor]
Faults = Iterator[str]


def mlp(dtype: torch.dtype, rows: int, columns: int) -> Pair:
    """An MLP computed in `dtype`, and the same in a finer type, rounded once at the end."""
    distinct = min(rows, max(64, MOST_DISTINCT // columns))
    finer = torch.float64 if dtype is torch.float32 else torch.float32
    generator = torch.Generator(GPU).manual_seed(0)

    def random(*shape: int, scale: float = 1) -> torch.Tensor:
        return (torch.randn(shape, device=GPU, generator=generator) * scale).to(dtype)

    x, up, down = (
        random(distinct, 128),
        random(128, 256, scale=0.09),
        random(256, columns, scale=0.06),
    )

    def run(precision: torch.dtype) -> torch.Tensor:
        hidden = torch.nn.functional.gelu(x.to(precision) @ up.to(precision))
        output = (hidden @ down.to(precision)).to(dtype)
        return output.repeat(-(-rows // distinct), 1)[:rows]

    return run(dtype), run(finer)


def cast(dtype: torch.dtype, rows: int, columns: int) -> Pair:
    """Two casts of nearly the same values, for the types that nothing computes in."""
    actual, expected = mlp(torch.bfloat16, rows, columns)
    return actual.to(dtype), expected.to(dtype)


def quantise(values: torch.Tensor, dtype: torch.dtype, block: tuple[int, int]) -> dict[str, Any]:
    """The arguments of `Tensor.quantized`, for a matrix that the block divides."""
    top = torch.finfo(dtype).max if dtype.is_floating_point else torch.iinfo(dtype).max
    blocks = values.float().view(len(values) // block[0], block[0], -1, block[1])
    scales = blocks.abs().amax((1, 3), keepdim=True) / top
    scales[scales == 0] = 1
    codes = blocks / scales if dtype.is_floating_point else (blocks / scales).round_()
    codes = codes.to(dtype).view(values.shape)
    return {"codes": codes, "scales": scales[:, 0, :, 0], "block": block}
