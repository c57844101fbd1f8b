"""Layer, RMS and group norms, and their backward passes."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from .common import BF16, F16, F32, Draw, Kernel, Trial, leaves, pad


@dataclass(frozen=True)
class Norm(Kernel):
    """The input is [rows, features], or [batch, channels, pixels] for a group norm."""

    family = "norm"
    kind: str = "layer"
    eps: float = 1e-5
    groups: int = 8
    # The variance as the mean square less the squared mean, which is sound near a mean of zero.
    one_pass: bool = False
    # As Llama does, round before the weight is applied.
    cast_first: bool = False

    def eager(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        if self.kind == "rms":
            return F.rms_norm(x, weight.shape, weight, self.eps)
        if self.kind == "group":
            return F.group_norm(x, self.groups, weight, bias, self.eps)
        return F.layer_norm(x, weight.shape, weight, bias, self.eps)

    def run(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        rows = self.rows(x)
        mean, rstd = self.statistics(rows, x.dtype)
        out = ((rows - mean) * rstd).view_as(x)
        if self.cast_first:
            out = out.to(x.dtype).float()
        if self.bug == "weight indexed by group":
            weight = weight[torch.arange(len(weight)) // (len(weight) // self.groups)]
        if self.kind == "group":
            weight, bias = weight[:, None], bias[:, None]
        out = out * (weight.float() + (self.bug == "one added to the weight"))
        if self.kind != "rms" and self.bug != "no bias":
            out = out + bias.float()
        return self.store(out, x.dtype)

    def rows(self, x: Tensor) -> Tensor:
        return x.float().view(len(x) * self.groups, -1) if self.kind == "group" else x.float()

    def statistics(self, x: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        count = (pad(x, 256) if self.bug == "divides by the padded width" else x).shape[1]
        mean = torch.zeros(len(x), 1)
        if self.kind != "rms" or self.bug == "mean subtracted":
            mean = self.row_sum(x, dtype) / count
        if self.one_pass or self.bug == "variance cancels":
            squares = self.row_sum(x * x, dtype) - count * mean * mean
        else:
            terms = ((pad(x, 256) if self.bug == "padding not masked" else x) - mean) ** 2
            if self.bug == "squares in 16 bits":
                terms = terms.to(dtype).float()
            squares = self.row_sum(terms, dtype)
        variance = squares / (count - (self.bug == "n - 1"))
        if self.bug == "epsilon outside the root":
            return mean, 1 / (variance.sqrt() + self.eps)
        eps = self.eps
        if self.bug == "wrong epsilon":
            eps = 1e-6 if eps == 1e-5 else 1e-5
        return mean, (variance + eps).rsqrt()


@dataclass(frozen=True)
class NormGradient(Kernel):
    family = "norm backward"
    kind: str = "layer"
    output: str = "dx"

    def eager(self, x: Tensor, weight: Tensor, bias: Tensor, grad: Tensor) -> Tensor:
        inputs = leaves(x, weight, bias)
        wanted = inputs[("dx", "dw", "db").index(self.output)]
        return torch.autograd.grad(Norm(kind=self.kind).eager(*inputs), wanted, grad)[0]

    def run(self, x: Tensor, weight: Tensor, bias: Tensor, grad: Tensor) -> Tensor:
        forward = Norm(kind=self.kind)
        rows, grad = forward.rows(x), grad.float()
        mean, rstd = forward.statistics(rows, x.dtype)
        if self.bug == "statistics saved in 16 bits":
            mean, rstd = mean.to(x.dtype).float(), rstd.to(x.dtype).float()
        if self.bug == "first row's statistics for the block":
            first = torch.arange(len(rows)) // 4 * 4
            mean, rstd = mean[first], rstd[first]
        normal = (rows if self.bug == "mean not subtracted" else rows - mean) * rstd
        if self.output != "dx":
            terms = grad * normal if self.output == "dw" else grad
            return self.store(self.column_sum(terms, x.dtype), x.dtype)
        scaled = forward.rows(grad * (weight[:, None] if self.kind == "group" else weight))
        summed = grad if self.bug == "sums lack the weight" else scaled
        count = rows.shape[1] - (self.bug == "n - 1")
        out = scaled
        if self.bug != "no variance term":
            out = out - normal * self.row_sum(normal * summed, x.dtype) / count
        if self.kind != "rms" and self.bug != "no mean term":
            out = out - self.row_sum(summed, x.dtype) / count
        return self.store((out * rstd).view_as(x), x.dtype)

    def column_sum(self, terms: Tensor, dtype: torch.dtype) -> Tensor:
        """Each block of eight rows adds its share to the total."""
        if self.bug == "last rows dropped":
            terms = terms[: len(terms) // 8 * 8]
        return self.accumulate((block.sum(0) for block in torch.split(terms, 8)), dtype)


def trials(draw: Draw) -> Iterator[Trial]:
    yield from forwards(draw)
    yield from backwards(draw)


def affine(draw: Draw, x: Tensor) -> list[Tensor]:
    width = x.shape[1]
    return [x, draw.randn(x.dtype, width, mean=1, std=0.2), draw.randn(x.dtype, width, std=0.2)]


def forwards(draw: Draw) -> Iterator[Trial]:
    def trial(kernel: Norm, x: Tensor, *bugs: str, note: str = "") -> Trial:
        return Trial(kernel, affine(draw, x), *bugs, note=note)

    randn, layer, rms = draw.randn, Norm(), Norm(kind="rms", eps=1e-6)
    yield trial(layer, randn(F32, 128, 768), "n - 1", "wrong epsilon")
    yield trial(layer, randn(F32, 64, 1024, mean=100), "variance cancels", note="mean 100")
    x = randn(F16, 151, 1000, mean=-2.3, std=0.5)
    yield trial(layer, x, "padding not masked", "dropped tail", note="mean -2.3")
    yield trial(Norm(one_pass=True), randn(F16, 256, 256), "n - 1", "no bias")
    yield trial(layer, randn(BF16, 512, 128), "n - 1", "shuffle misses a step")
    x = randn(BF16, 64, 1024, std=0.02)
    yield trial(layer, x, "wrong epsilon", "epsilon outside the root", note="std 0.02")
    yield trial(rms, randn(F32, 64, 2048, std=0.1), "epsilon outside the root", "mean subtracted")
    yield trial(rms, draw.outliers(F16, 64, 2048, size=150), "squares in 16 bits", note="outliers")
    yield trial(rms, randn(BF16, 32, 8192), "16-bit accumulator", "truncating store")
    llama = Norm(kind="rms", eps=1e-6, cast_first=True)
    yield trial(llama, randn(BF16, 96, 1000), "divides by the padded width", "mean subtracted")
    x = draw.outliers(BF16, 1, 4096)
    yield trial(llama, x, "one added to the weight", note="outliers")
    yield trial(Norm(kind="group"), randn(F32, 4, 32, 196), "n - 1", "dropped tail")
    yield trial(
        Norm(kind="group", one_pass=True), randn(F16, 2, 64, 576), "weight indexed by group"
    )
    yield trial(Norm(kind="group"), draw.rand(BF16, 2, 64, 1024), "16-bit accumulator", note="rand")


def backwards(draw: Draw) -> Iterator[Trial]:
    def trial(kind: str, output: str, x: Tensor, *bugs: str) -> Trial:
        grad = draw.randn(x.dtype, *x.shape, std=0.1)
        return Trial(NormGradient(kind=kind, output=output), [*affine(draw, x), grad], *bugs)

    randn = draw.randn
    yield trial("layer", "dx", randn(F32, 128, 768), "n - 1", "sums lack the weight")
    x = randn(F16, 128, 1000, mean=-2.3, std=0.5)
    yield trial("layer", "dx", x, "statistics saved in 16 bits", "dropped tail")
    yield trial("layer", "dx", randn(BF16, 64, 2048), "no mean term", "no variance term")
    yield trial("layer", "dw", randn(F32, 1024, 512), "mean not subtracted")
    yield trial("layer", "dw", randn(BF16, 1027, 768), "16-bit accumulator", "last rows dropped")
    yield trial("layer", "db", randn(F16, 2048, 384), "16-bit accumulator")
    yield trial("rms", "dx", randn(F32, 64, 1024), "shuffle misses a step")
    yield trial("rms", "dx", randn(BF16, 128, 1024), "first row's statistics for the block")
    x = draw.outliers(BF16, 128, 512)
    yield trial("rms", "dx", x, "no variance term", "truncating store")
    yield trial("rms", "dw", draw.outliers(F16, 515, 1024), "last rows dropped")
    yield trial("group", "dx", randn(F32, 4, 32, 256), "no mean term")
    yield trial("group", "dx", randn(BF16, 4, 32, 144), "no variance term")
