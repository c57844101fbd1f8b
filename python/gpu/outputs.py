"""What sound kernels really produce, beside their references."""

import torch

GPU = "cuda:0"
# What a report calls it.
DEVICE = GPU if torch.version.hip is None else "rocm:0"

# Larger outputs repeat their rows, which keeps them quick to make.
MOST_DISTINCT = 1 << 22

Pair = tuple[torch.Tensor, torch.Tensor]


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
