"""Softmax, log-softmax and cross-entropy, all on the online softmax's running statistics."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from .common import BF16, F16, F32, Draw, Kernel, Trial, exp, leaves, overrun, pad

IGNORED = -100


@dataclass(frozen=True)
class Online(Kernel):
    block: int = 256

    def statistics(self, x: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        """Each row's maximum, and its sum of exp(x - maximum)."""
        if self.bug == "padded with zeros":
            x = pad(x, self.block)
        if self.bug == "no boundary mask":
            x = overrun(x, self.block)
        if self.bug == "dropped tail":
            x = x[:, : x.shape[1] // self.block * self.block]
        if self.bug == "mask off by one":
            x = x[:, :-1]
        if self.bug == "maximum not subtracted":
            return torch.zeros(len(x), 1), exp(x).sum(1, keepdim=True)
        top, total = torch.full((len(x), 1), -math.inf), torch.zeros(len(x), 1)
        for tile in torch.split(x, self.block, 1):
            new = torch.maximum(top, tile.amax(1, keepdim=True))
            if self.bug != "sum not rescaled":
                total = total * exp(top - new)
            shift = torch.where(top.isinf(), new, top) if self.bug == "stale maximum" else new
            total = self.accumulate([total, exp(tile - shift).sum(1, keepdim=True)], dtype)
            top = new
        return top, total + (1e-3 if self.bug == "epsilon in the denominator" else 0)


@dataclass(frozen=True)
class Softmax(Online):
    family = "softmax"
    log: bool = False
    causal: bool = False

    def eager(self, x: Tensor) -> Tensor:
        x = self.masked(x, 1)
        return x.log_softmax(1) if self.log else x.softmax(1)

    def masked(self, x: Tensor, diagonal: int) -> Tensor:
        return x + torch.full_like(x, -math.inf).triu(diagonal) if self.causal else x

    def run(self, x: Tensor) -> Tensor:
        dtype, x = x.dtype, self.masked(x.float(), 2 if self.bug == "sees one ahead" else 1)
        top, total = self.statistics(x, dtype)
        if self.bug == "log of the stored softmax":
            return (exp(x - top) / total).to(dtype).log()
        if self.log:
            return self.store(x - top - total.log(), dtype)
        powers = exp(x - top)
        if self.bug == "exponentials staged in f16":
            powers = powers.half().float()
        return self.store(powers * (1 / total), dtype)


@dataclass(frozen=True)
class SoftmaxGradient(Kernel):
    family = "softmax"

    def eager(self, y: Tensor, grad: Tensor) -> Tensor:
        return y * (grad - (y * grad).sum(1, keepdim=True))

    def run(self, y: Tensor, grad: Tensor) -> Tensor:
        product = y.float() * grad.float()
        return self.store(product - y.float() * self.row_sum(product, y.dtype), y.dtype)


@dataclass(frozen=True)
class CrossEntropy(Online):
    """The losses are f32, and the gradient is of the logits' type."""

    family = "cross-entropy"
    reduction: str = "none"
    smoothing: float = 0
    gradient: bool = False

    def eager(self, x: Tensor, target: Tensor) -> Tensor:
        (x,) = leaves(x)
        # Models widen their logits for the loss.
        wide = x.to(torch.promote_types(x.dtype, F32))
        loss = F.cross_entropy(
            wide, target, reduction=self.reduction, label_smoothing=self.smoothing
        )
        return torch.autograd.grad(loss.sum(), x)[0] if self.gradient else loss.detach()

    def run(self, x: Tensor, target: Tensor) -> Tensor:
        dtype, x = x.dtype, x.float()
        top, total = self.statistics(x, dtype)
        lse = top + total.log()
        if self.bug == "lse saved in 16 bits":
            lse = lse.to(dtype).float()
        weight = (target != IGNORED).float()[:, None]
        count = len(x) if self.bug == "mean counts ignored rows" else weight.sum()
        if self.bug == "ignored rows not skipped":
            weight = torch.ones_like(weight)
        if self.reduction == "mean":
            weight = weight / count
        classes = x.shape[1] - (self.bug == "smoothing over n - 1")
        spread = 0 if self.bug == "smoothing lacks its uniform term" else self.smoothing / classes
        index = (target[:, None] - int(self.bug == "target off by one")).clamp(min=0)
        if self.gradient:
            hit = torch.zeros_like(x).scatter(1, index, 1 - self.smoothing)
            return self.store((exp(x - lse) - spread - hit) * weight, dtype)
        loss = lse - (1 - self.smoothing) * x.gather(1, index) - spread * x.sum(1, keepdim=True)
        return (loss * weight).sum() if self.reduction == "mean" else (loss * weight)[:, 0]


def trials(draw: Draw) -> Iterator[Trial]:
    yield from softmaxes(draw)
    yield from losses(draw)


def softmaxes(draw: Draw) -> Iterator[Trial]:
    randn, log = draw.randn, Softmax(log=True)
    yield Trial(Softmax(), [randn(F32, 128, 781)], "padded with zeros", "mask off by one")
    inputs = [randn(F32, 64, 1024, std=30)]
    yield Trial(Softmax(), inputs, "maximum not subtracted", note="std 30")
    inputs = [randn(F32, 256, 128)]
    yield Trial(Softmax(), inputs, "exponentials staged in f16", "epsilon in the denominator")
    yield Trial(Softmax(), [randn(F16, 128, 1000)], "no boundary mask", "sum not rescaled")
    yield Trial(Softmax(block=1024), [randn(F16, 4, 50_257)], "dropped tail")
    yield Trial(Softmax(block=64), [randn(BF16, 32, 8192)], "16-bit accumulator", "stale maximum")
    yield Trial(Softmax(), [randn(BF16, 128, 1020)], "padded with zeros", "truncating store")
    yield Trial(Softmax(causal=True), [randn(BF16, 320, 320, std=2)], "sees one ahead")
    yield Trial(log, [randn(F32, 64, 2000)], "stale maximum")
    yield Trial(log, [randn(F16, 64, 2048, std=3)], "log of the stored softmax", note="std 3")
    yield Trial(log, [randn(BF16, 32, 4000)], "sum not rescaled", "dropped tail")
    for dtype, bug in ((F32, "dropped tail"), (BF16, "shuffle misses a step")):
        inputs = [randn(F32, 128, 520).softmax(1).to(dtype), randn(dtype, 128, 520)]
        yield Trial(SoftmaxGradient(), inputs, bug)


def losses(draw: Draw) -> Iterator[Trial]:
    def batch(dtype: torch.dtype, rows: int, classes: int, lead: float = 0) -> list[Tensor]:
        """The target's logit leads by `lead`, as in a trained model. Some rows are padding."""
        x, target = draw.randn(F32, rows, classes), draw.integers(classes, rows)
        x[torch.arange(rows), target] += lead
        target[5::16] = IGNORED
        return [x.to(dtype), target]

    loss, mean = CrossEntropy(), CrossEntropy(reduction="mean")
    yield Trial(loss, batch(F32, 512, 1000), "padded with zeros", "target off by one")
    yield Trial(loss, batch(BF16, 256, 4099), "lse saved in 16 bits", "dropped tail")
    yield Trial(loss, batch(F16, 256, 2048, lead=12), "sum not rescaled", note="confident")
    yield Trial(mean, batch(F32, 256, 1000), "mean counts ignored rows")
    kernel = CrossEntropy(reduction="mean", smoothing=0.1)
    yield Trial(kernel, batch(BF16, 128, 2000), "stale maximum")
    yield Trial(CrossEntropy(smoothing=0.1), batch(F32, 1024, 100), "smoothing over n - 1")
    gradient = CrossEntropy(reduction="mean", gradient=True)
    yield Trial(gradient, batch(F32, 128, 1000), "ignored rows not skipped", "mask off by one")
    bugs = "mean counts ignored rows", "lse saved in 16 bits"
    yield Trial(gradient, batch(BF16, 64, 4096), *bugs)
    yield Trial(gradient, batch(F16, 32, 8000), "padded with zeros", "target off by one")
    kernel = CrossEntropy(gradient=True, smoothing=0.1)
    bugs = "smoothing lacks its uniform term", "truncating store"
    yield Trial(kernel, batch(BF16, 96, 2048), *bugs)
    inputs = batch(BF16, 128, 1024, lead=10)
    yield Trial(CrossEntropy(gradient=True), inputs, "lse saved in 16 bits", note="confident")
