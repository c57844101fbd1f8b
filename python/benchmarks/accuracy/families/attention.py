"""Flash attention and its backward pass. Inputs are [heads, positions, features]."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from .common import BF16, E4M3, F16, F32, LOG2_E, Draw, Kernel, Trial, exp, leaves, pad, tf32


@dataclass(frozen=True)
class Attention(Kernel):
    family = "attention"
    causal: bool = False
    window: int = 0
    softcap: float = 0
    block: int = 64
    # Flash decoding shares the keys out, and merges the parts by their log-sum-exp.
    splits: int = 1
    # As the first Triton tutorials do, scale the queries and round them again.
    scale_queries: bool = False
    output: str = "out"

    def eager(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        k, v = (x.repeat_interleave(len(q) // len(x), 0) for x in (k, v))
        scores = q @ k.mT / math.sqrt(q.shape[2])
        if self.softcap:
            scores = self.softcap * torch.tanh(scores / self.softcap)
        scores = scores.masked_fill(self.hidden(q.shape[1], k.shape[1]), -math.inf)
        return scores.logsumexp(2) if self.output == "lse" else scores.softmax(2) @ v

    def hidden(self, queries: int, keys: int) -> Tensor:
        offset = 0 if self.bug == "mask aligned top left" else keys - queries
        row, column = torch.arange(queries)[:, None] + offset, torch.arange(keys)
        hidden = torch.zeros(queries, keys, dtype=torch.bool)
        if self.bug == "diagonal block not masked":
            hidden |= column // self.block > row // self.block
        elif self.bug == "diagonal hidden":
            hidden |= (column >= row) & (column > 0)
        elif self.causal:
            hidden |= column > row + (self.bug == "sees one ahead")
        if self.window:
            hidden |= column <= row - self.window - int(self.bug == "window one too wide")
        if self.bug == "dropped tail":
            hidden |= column >= keys // self.block * self.block
        if self.bug == "last key left out":
            hidden |= column == keys - 1
        return hidden

    def for_each_head(self, x: Tensor, heads: int) -> Tensor:
        head = torch.arange(heads)
        index = head % len(x) if self.bug == "heads mapped by modulo" else head * len(x) // heads
        return x.float()[index]

    def scores(self, q: Tensor, k: Tensor) -> Tensor:
        width: int = q.shape[2]
        if self.bug == "scale of the padded width":
            width = 1 << (width - 1).bit_length()
        scale = 1 / math.sqrt(width)
        dtype, q, k = q.dtype, q.float(), self.for_each_head(k, len(q))
        if self.bug == "tf32 left on":
            q, k = tf32(q), tf32(k)
        scores = (q * scale).to(dtype).float() @ k.mT if self.scale_queries else q @ k.mT * scale
        if self.softcap and self.bug != "no soft cap":
            scores = self.softcap * torch.tanh(scores / self.softcap)
        if self.bug == "exp2 without log2(e)":
            scores = scores / LOG2_E
        if self.bug == "log2(e) as 1.44":
            scores = scores * (1.44 / LOG2_E)
        return scores.masked_fill(self.hidden(q.shape[1], k.shape[1]), -math.inf)

    def run(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        scores, v = self.scores(q, k), self.for_each_head(v, len(q))
        if self.bug == "padded keys not masked":
            scores, v = pad(scores, self.block), pad(v.mT, self.block).mT
        shares = zip(scores.chunk(self.splits, 2), v.chunk(self.splits, 1), strict=True)
        parts = [self.sweep(*share, q.dtype) for share in shares]
        outs, lses = (torch.stack(each) for each in zip(*parts, strict=True))
        if self.output == "lse":
            return lses.logsumexp(0)[..., 0] * (LOG2_E if self.bug == "lse left in base 2" else 1)
        weights = 1 / self.splits if self.bug == "splits averaged" else lses.softmax(0)
        return self.store((outs * weights).sum(0), q.dtype)

    def sweep(self, scores: Tensor, v: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        """The online softmax over blocks of keys. It gives the output and the log-sum-exp."""
        top = torch.full_like(scores[..., :1], -math.inf)
        total, out = torch.zeros_like(top), torch.zeros(())
        for tile, values in zip(
            torch.split(scores, self.block, 2), torch.split(v, self.block, 1), strict=True
        ):
            new = torch.maximum(top, tile.amax(2, keepdim=True))
            shift = new if self.bug == "no guard for a hidden block" else new.nan_to_num(neginf=0)
            rescale = exp(top - shift)
            if self.bug == "stale maximum":
                shift = torch.where(top.isinf(), shift, top)
            weights = exp(tile - shift)
            if self.bug != "sum not rescaled":
                total = total * rescale
            total = total + weights.sum(2, keepdim=True)
            if self.bug != "output not rescaled":
                out = out * rescale
            weights = weights.to(E4M3 if self.bug == "weights cast to fp8" else dtype).float()
            out, top = self.accumulate([out, weights @ values], dtype), new
        return out / total, top + total.log()


@dataclass(frozen=True)
class AttentionGradient(Kernel):
    """As FlashAttention-2 does it: from the stored output and the saved log-sum-exp."""

    family = "attention backward"
    output: str
    causal: bool = False
    window: int = 0

    def eager(self, q: Tensor, k: Tensor, v: Tensor, grad: Tensor) -> Tensor:
        inputs = leaves(q, k, v)
        out = Attention(causal=self.causal, window=self.window).eager(*inputs)
        return torch.autograd.grad(out, inputs[("dq", "dk", "dv").index(self.output)], grad)[0]

    def run(self, q: Tensor, k: Tensor, v: Tensor, grad: Tensor) -> Tensor:
        dtype, heads, grad = q.dtype, len(q), grad.float()
        forward = Attention(causal=self.causal, window=self.window)
        out, lse = forward.sweep(forward.scores(q, k), forward.for_each_head(v, heads), dtype)
        if self.bug == "lse saved in 16 bits":
            lse = lse.to(dtype).float()
        # The scores are computed afresh, so the backward pass can have a mask's bugs to itself.
        weights = exp(replace(forward, bug=self.bug).scores(q, k) - lse)
        delta = (out.to(dtype).float() * grad).sum(2, keepdim=True)
        if self.bug == "no delta":
            delta = torch.zeros(())
        if self.bug == "delta of the first head":
            delta = delta[:1]
        scale = 1 if self.bug == "no scale" else q.shape[2] ** -0.5
        slopes = (weights * (grad @ forward.for_each_head(v, heads).mT - delta)).to(dtype).float()
        if self.output == "dq":
            result = scale * self.product(slopes, forward.for_each_head(k, heads), dtype)
            return self.store(result, dtype)
        if self.output == "dk":
            result = scale * self.product(slopes.mT, q.float(), dtype)
        else:
            result = self.product(weights.to(dtype).float().mT, grad, dtype)
        groups = torch.unflatten(result, 0, (len(k), -1))
        return self.store(groups[:, -1] if self.bug == "group overwrites" else groups.sum(1), dtype)

    def product(self, a: Tensor, b: Tensor, dtype: torch.dtype) -> Tensor:
        tiles = [*zip(torch.split(a, 32, 2), torch.split(b, 32, 1), strict=True)]
        if self.bug == "loop ends a block early":
            tiles.pop()
        return self.accumulate((left @ right for left, right in tiles), dtype)


@dataclass
class Shape:
    queries: int
    keys: int = 0
    heads: int = 2
    key_heads: int = 0
    width: int = 64

    def draw(self, draw: Draw, dtype: torch.dtype, std: float = 1) -> list[Tensor]:
        keys = (self.key_heads or self.heads, self.keys or self.queries, self.width)
        q = draw.randn(dtype, self.heads, self.queries, self.width, std=std)
        return [q, draw.randn(dtype, *keys, std=std), draw.randn(dtype, *keys)]


def trials(draw: Draw) -> Iterator[Trial]:
    yield from forwards(draw)
    yield from backwards(draw)


def forwards(draw: Draw) -> Iterator[Trial]:
    def trial(
        kernel: Kernel, dtype: torch.dtype, shape: Shape, *bugs: str, std: float = 1
    ) -> Trial:
        return Trial(kernel, shape.draw(draw, dtype, std), *bugs, note=f"std {std}")

    full, causal = Attention(), Attention(causal=True)
    yield trial(full, F32, Shape(256), "tf32 left on", "output not rescaled")
    yield trial(full, F16, Shape(250), "padded keys not masked", "log2(e) as 1.44")
    yield trial(full, BF16, Shape(321), "dropped tail", "stale maximum")
    yield trial(full, BF16, Shape(96, 4096), "16-bit accumulator", "weights cast to fp8")
    yield trial(full, BF16, Shape(128, 500), "padded keys not masked", "sum not rescaled", std=0.5)
    yield trial(causal, F32, Shape(200), "sees one ahead")
    yield trial(causal, F16, Shape(512), "diagonal hidden", "truncating store")
    yield trial(causal, BF16, Shape(384), "diagonal block not masked", "exp2 without log2(e)")
    yield trial(causal, BF16, Shape(64, 1024, heads=4), "sees one ahead", "mask aligned top left")
    yield trial(causal, BF16, Shape(128, heads=8, key_heads=2), "heads mapped by modulo")
    kernel = Attention(causal=True, scale_queries=True)
    yield trial(kernel, F16, Shape(256, width=96), "scale of the padded width")
    kernel = Attention(causal=True, window=128)
    yield trial(kernel, BF16, Shape(384), "window one too wide", "no guard for a hidden block")
    kernel = Attention(causal=True, softcap=50)
    yield trial(kernel, BF16, Shape(256), "no soft cap", "output not rescaled", std=2)
    shape = Shape(1, 2048, heads=16, key_heads=4, width=128)
    yield trial(Attention(splits=8), BF16, shape, "splits averaged", "last key left out")
    shape = Shape(1, 777, heads=32, key_heads=8)
    yield trial(Attention(splits=2), F16, shape, "heads mapped by modulo", "dropped tail")
    kernel = Attention(causal=True, output="lse")
    yield trial(kernel, BF16, Shape(256, heads=4), "lse left in base 2", "sees one ahead")
    yield trial(Attention(output="lse"), F16, Shape(315, heads=4), "padded keys not masked")
    q, k, _ = Shape(192).draw(draw, F16)
    inputs = [q, k, draw.rand(F16, *k.shape)]
    yield Trial(full, inputs, "last key left out", note="rand values")


def backwards(draw: Draw) -> Iterator[Trial]:
    def trial(kernel: Kernel, dtype: torch.dtype, shape: Shape, *bugs: str) -> Trial:
        q, k, v = shape.draw(draw, dtype)
        return Trial(kernel, [q, k, v, draw.randn(dtype, *q.shape)], *bugs)

    dq, dk, dv = (AttentionGradient(output) for output in ("dq", "dk", "dv"))
    causal_dq, causal_dk, causal_dv = (replace(each, causal=True) for each in (dq, dk, dv))
    grouped = Shape(192, heads=4, key_heads=2)
    yield trial(causal_dq, F32, Shape(192), "no delta", "tf32 left on")
    yield trial(causal_dq, F16, Shape(256), "diagonal hidden", "no scale")
    yield trial(causal_dq, BF16, Shape(256), "lse saved in 16 bits", "delta of the first head")
    yield trial(dq, BF16, Shape(96, 2048), "16-bit accumulator", "no delta")
    yield trial(dk, F32, Shape(200), "loop ends a block early")
    yield trial(causal_dk, F16, grouped, "group overwrites")
    yield trial(causal_dk, BF16, Shape(320), "no delta")
    yield trial(replace(causal_dk, window=64), BF16, Shape(256), "window one too wide")
    yield trial(causal_dv, F32, Shape(160), "sees one ahead")
    yield trial(dv, F16, Shape(256), "lse saved in 16 bits")
    yield trial(causal_dv, BF16, Shape(257), "loop ends a block early")
    yield trial(dv, BF16, grouped, "heads mapped by modulo")
