"""Activations, rotary embeddings, dropout and the optimiser's step."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .common import BF16, F16, F32, Draw, Kernel, Trial, exp, leaves


@dataclass(frozen=True)
class Gelu(Kernel):
    family = "activation"
    approximate: str = "none"
    tanh_by_exp: bool = False

    def eager(self, x: Tensor) -> Tensor:
        return F.gelu(x, approximate=self.approximate)

    def run(self, x: Tensor) -> Tensor:
        dtype, x = x.dtype, x.float()
        if self.bug == "sigmoid approximation":
            gate = torch.sigmoid(1.702 * x)
        elif self.approximate == "tanh" or self.bug == "tanh in place of erf":
            cubic = 0.04715 if self.bug == "mistyped coefficient" else 0.044715
            root = 0.7979 if self.bug == "constant of four digits" else math.sqrt(2 / math.pi)
            gate = 0.5 * (1 + self.tanh(root * (x + cubic * x**3)))
        else:
            gate = 0.5 * (1 + torch.erf(x * math.sqrt(0.5)))
        out = x * gate
        if self.bug == "vector loop drops the tail":
            out.view(-1)[out.numel() // 8 * 8 :] = 0
        return self.store(out, dtype)

    def tanh(self, x: Tensor) -> Tensor:
        if self.bug == "tanh overflows":
            return (exp(2 * x) - 1) / (exp(2 * x) + 1)
        return 1 - 2 / (exp(2 * x) + 1) if self.tanh_by_exp else x.tanh()


@dataclass(frozen=True)
class SwiGlu(Kernel):
    family = "activation"
    # As vLLM and Liger do, to match the eager model.
    cast_gate: bool = False

    def eager(self, x: Tensor) -> Tensor:
        gate, up = x.chunk(2, -1)
        return F.silu(gate) * up

    def run(self, x: Tensor) -> Tensor:
        gate, up = x.float().chunk(2, -1)
        if self.bug == "halves swapped":
            gate, up = up, gate
        if self.bug == "halves read interleaved":
            gate, up = x.float()[:, ::2], x.float()[:, 1::2]
        power = torch.exp2(-gate) if self.bug == "exp2 without log2(e)" else exp(-gate)
        active = F.gelu(gate) if self.bug == "gelu in place of silu" else gate / (1 + power)
        if self.cast_gate:
            active = active.to(x.dtype).float()
        return self.store(active * up, x.dtype)


@dataclass(frozen=True)
class SwiGluGradient(Kernel):
    family = "activation"

    def eager(self, gate: Tensor, up: Tensor, grad: Tensor) -> Tensor:
        (gate,) = leaves(gate)
        return torch.autograd.grad(F.silu(gate) * up, gate, grad)[0]

    def run(self, gate: Tensor, up: Tensor, grad: Tensor) -> Tensor:
        sigmoid = 1 / (1 + exp(-gate.float()))
        if self.bug == "sigmoid saved in f16":
            sigmoid = sigmoid.half().float()
        slope = sigmoid
        if self.bug != "product rule lacks a term":
            slope = slope + gate.float() * sigmoid * (1 - sigmoid)
        return self.store(grad.float() * up.float() * slope, gate.dtype)


@dataclass(frozen=True)
class Rope(Kernel):
    """The input is [heads, positions, features]."""

    family = "rope"
    start: int = 0
    base: float = 10_000
    interleaved: bool = False
    # As vLLM does, keep the table of sines and cosines in the model's type.
    cast_table: bool = False

    def eager(self, x: Tensor) -> Tensor:
        wide = torch.promote_types(x.dtype, F32)
        rates = 1 / self.base ** (torch.arange(0, x.shape[2], 2, dtype=wide) / x.shape[2])
        angles = torch.outer(self.start + torch.arange(x.shape[1], dtype=wide), rates)
        return rotate(x, angles.cos().to(x.dtype), angles.sin().to(x.dtype), self.interleaved)

    def run(self, x: Tensor) -> Tensor:
        _, length, width = x.shape
        start = 0 if self.bug == "offset ignored" else self.start
        positions = torch.arange(length) + start + (self.bug == "positions from one")
        if self.bug == "positions in 16 bits":
            positions = positions.to(x.dtype)
        base = 10_000 if self.bug == "default base" else self.base
        step = 1 if self.bug == "exponent lacks its 2" else 2
        rates = 1 / base ** (step * torch.arange(width // 2) / width)
        if self.bug == "frequencies in 16 bits":
            rates = rates.to(x.dtype).float()
        angles = torch.outer(positions.float(), rates)
        cos, sin = angles.cos(), angles.sin() * (-1 if self.bug == "sign of the sine" else 1)
        if self.cast_table or self.bug == "table in f16":
            table = x.dtype if self.cast_table else F16
            cos, sin = cos.to(table).float(), sin.to(table).float()
        interleaved = self.interleaved != (self.bug == "the other pairing")
        return self.store(rotate(x.float(), cos, sin, interleaved), x.dtype)


def rotate(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Tensor:
    a, b = (x[..., ::2], x[..., 1::2]) if interleaved else x.chunk(2, -1)
    pair = [a * cos - b * sin, b * cos + a * sin]
    return torch.stack(pair, -1).flatten(-2) if interleaved else torch.cat(pair, -1)


@dataclass(frozen=True)
class Dropout(Kernel):
    """The reference is given the kernel's random numbers, as 16-bit integers."""

    family = "dropout"
    p: float = 0.1

    def eager(self, x: Tensor, bits: Tensor, residual: Tensor | None = None) -> Tensor:
        out = x * (bits >= round(self.p * 2**16)) / (1 - self.p)
        return out if residual is None else out + residual

    def run(self, x: Tensor, bits: Tensor, residual: Tensor | None = None) -> Tensor:
        if self.bug == "counter lacks the block's offset":
            bits = bits.flatten()[torch.arange(bits.numel()) % 1024].view_as(bits)
        threshold = round(self.p * 2**16)
        if self.bug == "threshold of 8 bits":
            threshold &= 0xFF00
        scale = 1 + self.p if self.bug == "scale of 1 + p" else 1 / (1 - self.p)
        if self.bug == "no rescale":
            scale = 1
        if self.bug == "scale in 16 bits":
            scale = torch.tensor(scale).to(x.dtype).item()
        out = torch.where(bits >= threshold, x.float() * scale, 0)
        if residual is not None:
            out += residual.float() * (scale if self.bug == "residual rescaled too" else 1)
        return self.store(out, x.dtype)


@dataclass(frozen=True)
class AdamW(Kernel):
    family = "adamw"
    step: int = 10
    lr: float = 1e-3
    decay: float = 0.01
    output: str = "weight"
    beta1: float = 0.9
    beta2: float = 0.999
    eps: float = 1e-8

    def options(self, *inputs: Tensor) -> dict[str, Any]:
        return {"before": inputs[("weight", "grad", "m", "v").index(self.output)]}

    def eager(self, weight: Tensor, grad: Tensor, m: Tensor, v: Tensor) -> Tensor:
        m = m.lerp(grad, 1 - self.beta1)
        v = (v * self.beta2).addcmul(grad, grad, value=1 - self.beta2)
        root = v.sqrt() / math.sqrt(1 - self.beta2**self.step) + self.eps
        rate = self.lr / (1 - self.beta1**self.step)
        weight = (weight * (1 - self.lr * self.decay)).addcdiv(m, root, value=-rate)
        return {"weight": weight, "m": m, "v": v}[self.output]

    def run(self, weight: Tensor, grad: Tensor, m: Tensor, v: Tensor) -> Tensor:
        dtype = weight.dtype
        weight, grad, m, v = (x.float() for x in (weight, grad, m, v))
        decay = 0 if self.bug in ("no weight decay", "decay added to the gradient") else self.decay
        if self.bug == "decay added to the gradient":
            grad = grad + self.decay * weight
        beta2 = 0.99 if self.bug == "wrong beta2" else self.beta2
        m = self.beta1 * m + (1 - self.beta1) * grad
        v = beta2 * v + (1 - beta2) * grad * grad
        if self.bug == "moments through bf16":
            m, v = m.bfloat16().float(), v.bfloat16().float()
        step = self.step + (self.bug == "step off by one")
        first, second = 1 - self.beta1**step, 1 - beta2**step
        if self.bug == "no bias correction":
            first = second = 1
        eps = 1e-6 if self.bug == "wrong epsilon" else self.eps
        if self.bug == "epsilon before the correction":
            eps /= math.sqrt(second)
        root = (v / second).sqrt() + eps
        if self.bug == "epsilon under the root":
            root = (v / second + eps).sqrt()
        weight = weight - self.lr * (m / first / root + decay * weight)
        return self.store({"weight": weight, "m": m, "v": v}[self.output], dtype)


def trials(draw: Draw) -> Iterator[Trial]:
    for family in (activations, ropes, dropouts, steps):
        yield from family(draw)


def activations(draw: Draw) -> Iterator[Trial]:
    randn, tanh = draw.randn, Gelu(approximate="tanh")
    yield Trial(Gelu(), [randn(F32, 128, 1024)], "tanh in place of erf")
    yield Trial(Gelu(), [randn(F16, 128, 768)], "tanh in place of erf", "truncating store")
    yield Trial(Gelu(), [randn(BF16, 127, 1021)], "vector loop drops the tail")
    yield Trial(Gelu(), [randn(BF16, 64, 1024, std=3)], "sigmoid approximation", note="std 3")
    yield Trial(tanh, [randn(F32, 98_432)], "constant of four digits", "mistyped coefficient")
    yield Trial(tanh, [randn(F16, 64, 1024)], "mistyped coefficient", "sigmoid approximation")
    inputs = [draw.outliers(BF16, 96, 1024, size=20)]
    yield Trial(Gelu(approximate="tanh", tanh_by_exp=True), inputs, "tanh overflows")
    yield Trial(SwiGlu(), [randn(F32, 64, 2048)], "halves read interleaved")
    yield Trial(SwiGlu(), [draw.outliers(F16, 83, 1376, size=20)], "gelu in place of silu")
    inputs = [randn(BF16, 128, 2048)]
    yield Trial(SwiGlu(cast_gate=True), inputs, "halves swapped", "exp2 without log2(e)")
    for dtype, bugs in (
        (F32, ["sigmoid saved in f16"]),
        (BF16, ["product rule lacks a term", "truncating store"]),
    ):
        yield Trial(SwiGluGradient(), [randn(dtype, 64, 1024) for _ in range(3)], *bugs)


def ropes(draw: Draw) -> Iterator[Trial]:
    randn = draw.randn
    yield Trial(Rope(), [randn(F32, 4, 256, 64)], "table in f16", "the other pairing")
    yield Trial(Rope(start=2048, interleaved=True), [randn(F32, 4, 64, 128)], "offset ignored")
    yield Trial(Rope(), [randn(BF16, 2, 1024, 64)], "positions in 16 bits", "positions from one")
    yield Trial(Rope(), [randn(F16, 1, 2304, 64)], "positions in 16 bits", "frequencies in 16 bits")
    yield Trial(Rope(cast_table=True), [randn(BF16, 8, 128, 64)], "frequencies in 16 bits")
    kernel = Rope(interleaved=True, cast_table=True)
    yield Trial(kernel, [randn(F16, 4, 128, 128)], "sign of the sine", "exponent lacks its 2")
    yield Trial(Rope(base=500_000), [randn(BF16, 4, 200, 128)], "default base", "truncating store")
    yield Trial(Rope(start=8000, base=1e6), [randn(BF16, 32, 1, 128)], "positions from one")


def dropouts(draw: Draw) -> Iterator[Trial]:
    def inputs(dtype: torch.dtype, *shape: int, residual: bool = False) -> list[Tensor]:
        extra = [draw.randn(dtype, *shape)] if residual else []
        return [draw.randn(dtype, *shape), draw.integers(2**16, *shape), *extra]

    yield Trial(Dropout(p=0.5), inputs(F32, 50_000), "counter lacks the block's offset")
    yield Trial(Dropout(), inputs(F16, 128, 768), "no rescale", "threshold of 8 bits")
    yield Trial(Dropout(), inputs(BF16, 128, 1024), "scale of 1 + p", "scale in 16 bits")
    yield Trial(Dropout(p=0.05), inputs(BF16, 96, 768, residual=True), "residual rescaled too")


def steps(draw: Draw) -> Iterator[Trial]:
    def trial(kernel: AdamW, dtype: torch.dtype, weight: float, grad: float, *bugs: str) -> Trial:
        """The moments are of the size that earlier steps would have left."""
        shape = (192, 256)
        first, second = (1 - beta ** (kernel.step - 1) for beta in (kernel.beta1, kernel.beta2))
        inputs = [
            draw.randn(dtype, *shape, std=weight),
            draw.randn(dtype, *shape, std=grad),
            draw.randn(dtype, *shape, std=0.3 * first * grad),
            (draw.rand(F32, *shape, low=0.3, high=1.7) * second * grad**2).to(dtype),
        ]
        return Trial(kernel, inputs, *bugs, note=f"weights {weight}, gradients {grad}")

    yield trial(AdamW(), F32, 1, 1, "step off by one", "no weight decay")
    yield trial(AdamW(step=1), F32, 0.02, 0.01, "no bias correction", "epsilon under the root")
    yield trial(AdamW(lr=1e-4), F32, 0.02, 1e-4, "wrong epsilon", "epsilon before the correction")
    kernel = AdamW(step=1000, lr=3e-4, decay=0.1)
    yield trial(kernel, F32, 1, 0.1, "decay added to the gradient", "moments through bf16")
    yield trial(AdamW(), BF16, 0.02, 0.01, "truncating store", "step off by one")
    yield trial(AdamW(step=100, lr=0.01), BF16, 1, 1, "no bias correction")
    yield trial(AdamW(step=100, output="v"), F32, 1, 0.01, "wrong beta2", "moments through bf16")
    yield trial(AdamW(output="m"), BF16, 1, 1, "decay added to the gradient")
