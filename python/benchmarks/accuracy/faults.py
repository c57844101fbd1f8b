"""Faults that any kernel can have, planted in its output."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

# A faint fault changes its elements by this much: about ten times the rounding noise of a 16-bit
# type, and in f32 a hundred times that of a long sum.
FAINT = {torch.float32: 5e-5, torch.float16: 2**-9, torch.bfloat16: 2**-6}

# Its name, the finding that is true of it, and the output.
Fault = tuple[str, str, Tensor]


def changed(out: Tensor, where: object, values: Tensor | float) -> Tensor:
    out = out.clone()
    out[where] = values  # type: ignore[index]
    return out


def truncated(out: Tensor, dtype: torch.dtype) -> Tensor:
    nearest = out.to(dtype)
    too_far = (nearest.float().abs() > out.abs()).to(torch.int16)
    return (nearest.view(torch.int16) - too_far).view(dtype)


def faults(out: Tensor, dtype: torch.dtype, random: torch.Generator) -> Iterator[Fault]:
    """`out` is the right output, before its rounding to `dtype`."""
    rows, columns = out.shape[-2:]
    live = out > -5000
    sizes = out.abs().where(live, 0)
    row_size = (sizes.square().sum(-1, keepdim=True) / live.sum(-1, keepdim=True)).sqrt()
    typical = float(row_size.square().mean().sqrt())
    noise = torch.randn(out.shape, generator=random)
    per_column = torch.randn(columns, generator=random)
    per_column /= per_column.square().mean().sqrt()

    def affine(factor: Tensor | float, term: Tensor | float) -> Tensor:
        return (out * factor + term).where(live, out)

    last_rows, last_columns = (
        (..., slice(rows // 16 * 16, None), slice(None)),
        (..., slice((columns - 1) // 16 * 16, None)),
    )
    tile = (..., slice(rows // 32 * 16, rows // 32 * 16 + 8), slice(0, 16))
    lanes, some_rows = (..., slice(3, None, 8)), (..., slice(1, None, 4), slice(None))
    yield "last partial tile of columns zero", "unwritten", changed(out, last_columns, 0)
    yield "last partial tile of rows zero", "unwritten", changed(out, last_rows, 0)
    yield (
        "both partial tiles zero",
        "unwritten",
        changed(changed(out, last_rows, 0), last_columns, 0),
    )
    yield "a tile holds a fill", "unwritten", changed(out, tile, 7 * typical)
    yield (
        "last 1,000 elements zero",
        "unwritten",
        changed(out.flatten(), slice(-1000, None), 0).view(out.shape),
    )

    for name, size in (("faint", FAINT[dtype]), ("gross", 0.5)):
        noisy = affine(1, size * row_size * noise)
        # A row is judged as a whole, so a part of it must be further off to count as much.
        spotty = affine(1, max(size, 4 * FAINT[dtype]) * row_size * noise)
        yield f"a tile noisy, {name}", "region", changed(out, tile, spotty[tile])
        yield f"last rows noisy, {name}", "region", changed(out, last_rows, noisy[last_rows])
        yield f"every 8th lane noisy, {name}", "periodic", changed(out, lanes, spotty[lanes])
        yield f"every 4th row noisy, {name}", "periodic", changed(out, some_rows, noisy[some_rows])
        yield f"one factor, {name}", "scaled", affine(1 + size, 0)
        yield f"a factor for each column, {name}", "scaled", affine(1 + size * per_column, 0)
        yield f"one term, {name}", "offset", affine(1, size * typical)
        yield f"a term for each column, {name}", "offset", affine(1, size * typical * per_column)
        yield (
            f"an outer product, {name}",
            "low_rank",
            affine(1, size * row_size * noise[..., :1] * per_column),
        )
    yield "sign flipped", "scaled", affine(-1, 0)

    yield "last two axes swapped", "transposed", out.mT.reshape(out.shape)
    yield "columns off by 1", "shifted", changed(out.roll(1, -1), (..., 0), 0)
    yield "rows off by 3", "shifted", out.roll(-3, -2)
    even = columns // 2 * 2
    halves = torch.cat([out[..., 0:even:2], out[..., 1:even:2], out[..., even:]], -1)
    yield "interleaved against split halves", "permuted", halves
    yield "rows shuffled", "permuted", out[..., torch.randperm(rows, generator=random), :]

    yield "a row NaN", "non_finite", changed(out, (..., rows // 2, slice(None)), math.nan)
    yield (
        "the largest values Inf",
        "non_finite",
        out.masked_fill(sizes >= sizes.flatten().topk(20).values[-1], math.inf),
    )
    rounded = out.to(dtype).contiguous()
    yield (
        "byte order",
        "reinterpreted",
        rounded.view(torch.uint8).view(*out.shape, -1).flip(-1).flatten(-2).view(dtype),
    )
    if dtype == torch.float32:
        yield "output through bf16", "low_precision", out.bfloat16()
        yield "output through f16", "low_precision", out.half()
        yield "output cut to bf16", "truncated", truncated(out, torch.bfloat16)
    else:
        other = torch.float16 if dtype == torch.bfloat16 else torch.bfloat16
        yield "the other 16-bit type", "reinterpreted", out.to(other).view(dtype)
        yield "output truncated", "truncated", truncated(out, dtype)
    if dtype == torch.float16:
        yield "output through bf16", "low_precision", out.bfloat16()
