"""Matrix products. The second operand is a weight, with a row for each column of the output."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from .common import BF16, E4M3, F16, F32, Draw, Kernel, Trial, overrun, tf32


@dataclass(frozen=True)
class Matmul(Kernel):
    family = "matmul"
    block: int = 32
    splits: int = 1
    relu: bool = False

    def eager(self, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
        out = F.linear(x, w, bias)
        return out.relu() if self.relu else out

    def run(self, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
        out = self.product(x.float(), w.float(), x.dtype)
        if self.bug == "relu before bias":
            out = out.relu()
        if bias is not None:
            if self.bug == "bias lacks the tile's offset":
                bias = bias[torch.arange(len(bias)) % 64]
            out = out + bias.float() * (self.splits if self.bug == "bias in every split" else 1)
        if self.relu and self.bug != "relu before bias":
            out = out.relu()
        if self.bug == "grid rounds down":
            out[len(out) // 64 * 64 :] = 0
        if self.bug == "store mask off by one":
            out[:, -1] = 0
        if self.bug == "epilogue through f16":
            out = out.half().float()
        return self.store(out, x.dtype)

    def product(self, x: Tensor, w: Tensor, dtype: torch.dtype) -> Tensor:
        if self.bug == "tf32 left on":
            x, w = tf32(x), tf32(w)
        if self.bug == "no mask along K":
            x, w = overrun(x, self.block), overrun(w, self.block)
        if self.bug == "swapped strides":
            w = w.reshape(w.shape[::-1]).T
        depth = x.shape[1] - (self.bug == "K mask off by one")
        if self.bug == "dropped tail":
            depth -= depth % self.block
        xs, ws = (torch.split(each[:, :depth], self.block, 1) for each in (x, w))
        tiles = [*zip(xs, ws, strict=True)]
        if self.bug == "stale last pipeline stage":
            tiles[-1] = tiles[-3]
        if self.bug == "splits round down":
            tiles = tiles[: len(tiles) // self.splits * self.splits]
        parts = (
            self.accumulate((a @ b.T for a, b in tiles[split :: self.splits]), dtype)
            for split in range(self.splits)
        )
        return self.accumulate(parts, dtype)


@dataclass(frozen=True)
class ScaledMatmul(Kernel):
    """Operands in fp8, with a scale for each row and block of K. The output is bf16."""

    family = "matmul"
    block: int = 128

    def eager(self, x: Tensor, w: Tensor, x_scale: Tensor, w_scale: Tensor) -> Tensor:
        dtype = BF16 if x.dtype == E4M3 else x.dtype
        x, w = (
            (codes.to(scale.dtype) * scale.repeat_interleave(self.block, 1)).to(dtype)
            for codes, scale in ((x, x_scale), (w, w_scale))
        )
        return x @ w.T

    def run(self, x: Tensor, w: Tensor, x_scale: Tensor, w_scale: Tensor) -> Tensor:
        if self.bug == "scale pointer never advances":
            w_scale = w_scale[:, :1].expand_as(w_scale)
        if self.bug == "scales read column-major":
            x_scale = x_scale.reshape(x_scale.shape[::-1]).T
        if self.bug == "first row's scale for the tile":
            x_scale = x_scale[torch.arange(len(x)) // 16 * 16]
        xs, ws = torch.split(x.float(), self.block, 1), torch.split(w.float(), self.block, 1)
        terms = (
            xs[k] @ ws[k].T * x_scale[:, k, None] * w_scale[:, k] for k in range(x_scale.shape[1])
        )
        return self.store(self.accumulate(terms, BF16), BF16)


def trials(draw: Draw) -> Iterator[Trial]:
    def randn(dtype: torch.dtype, m: int, n: int, k: int, std: float = 1) -> list[Tensor]:
        return [draw.randn(dtype, m, k), draw.randn(dtype, n, k, std=std)]

    def layer(dtype: torch.dtype, m: int, n: int, k: int) -> list[Tensor]:
        return [*randn(dtype, m, n, k, k**-0.5), draw.randn(dtype, n, std=0.1)]

    def fp8(x: Tensor, n: int, block: int) -> list[Tensor]:
        w = draw.randn(F32, n, x.shape[1], std=0.02)
        blocks = [torch.unflatten(each, 1, (-1, block)) for each in (x, w)]
        scales = [each.abs().amax(-1) / 448 for each in blocks]
        codes = [(b / s[..., None]).flatten(1) for b, s in zip(blocks, scales, strict=True)]
        return [codes[0].to(E4M3), codes[1].to(E4M3), *scales]

    yield Trial(Matmul(), randn(F32, 256, 256, 512), "tf32 left on", "swapped strides")
    yield Trial(Matmul(), randn(F32, 130, 200, 1000), "no mask along K", "epilogue through f16")
    yield Trial(Matmul(), randn(F16, 128, 256, 2048), "16-bit accumulator", "truncating store")
    yield Trial(Matmul(), randn(F16, 257, 129, 515), "dropped tail", "grid rounds down")
    yield Trial(Matmul(), randn(BF16, 384, 384, 256), "truncating store", "store mask off by one")
    yield Trial(Matmul(), randn(BF16, 128, 128, 4096), "16-bit accumulator", "K mask off by one")
    yield Trial(Matmul(), randn(BF16, 1, 2048, 1024, 0.02), "stale last pipeline stage")
    yield Trial(Matmul(), randn(F16, 7, 13, 40), "no mask along K")
    yield Trial(Matmul(splits=8), randn(F32, 96, 128, 8192))
    yield Trial(Matmul(splits=4), randn(F16, 64, 256, 4128), "splits round down")
    yield Trial(Matmul(splits=4), layer(BF16, 32, 512, 2048), "bias in every split")
    yield Trial(Matmul(relu=True), layer(F16, 256, 384, 256), "relu before bias")
    yield Trial(Matmul(relu=True), layer(F32, 200, 320, 384), "bias lacks the tile's offset")
    for dtype, bug in ((F16, "16-bit accumulator"), (BF16, "dropped tail")):
        inputs = [draw.rand(dtype, 128, 1032), draw.rand(dtype, 160, 1032)]
        yield Trial(Matmul(), inputs, bug, note="rand")
    inputs = [draw.outliers(BF16, 192, 776), draw.randn(BF16, 256, 776, std=0.02)]
    yield Trial(Matmul(block=64), inputs, "dropped tail", note="outlier inputs")
    inputs = [draw.randn(F16, 192, 512), draw.outliers(F16, 512, 320, size=100).T.contiguous()]
    yield Trial(Matmul(), inputs, "K mask off by one", note="outlier columns")
    inputs = fp8(draw.randn(F32, 128, 1024), 256, 128)
    yield Trial(ScaledMatmul(), inputs, "scale pointer never advances", "truncating store")
    inputs = fp8(draw.outliers(F32, 96, 4096), 128, 128)
    yield Trial(ScaledMatmul(), inputs, "scales read column-major", "16-bit accumulator")
    inputs = fp8(draw.randn(F32, 192, 512), 256, 512)
    yield Trial(ScaledMatmul(block=512), inputs, "first row's scale for the tile")
