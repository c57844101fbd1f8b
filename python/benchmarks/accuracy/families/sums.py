"""Sums, means and scans, along the last axis."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from .common import BF16, F16, F32, Draw, Kernel, Trial, overrun, pad


@dataclass(frozen=True)
class Sum(Kernel):
    family = "sum"
    mean: bool = False
    lanes: int = 32

    def eager(self, x: Tensor) -> Tensor:
        return x.mean(-1) if self.mean else x.sum(-1)

    def run(self, x: Tensor) -> Tensor:
        terms, count = x.float(), x.shape[-1]
        if self.bug == "no boundary mask":
            terms = overrun(terms, self.lanes)
        if self.bug == "loop starts at one":
            terms = terms[..., 1:]
        if self.bug == "divides by the padded width":
            count += -count % self.lanes
        total = self.row_sum(terms, x.dtype, self.lanes)[..., 0]
        return self.store(total / (count - (self.bug == "n - 1")) if self.mean else total, x.dtype)


@dataclass(frozen=True)
class Cumsum(Kernel):
    family = "scan"
    block: int = 128

    def eager(self, x: Tensor) -> Tensor:
        return x.cumsum(-1)

    def run(self, x: Tensor) -> Tensor:
        carry, blocks = torch.zeros(()), []
        for tile in torch.split(x.float(), self.block, -1):
            _, local = scan(torch.ones_like(tile), tile)
            blocks.append(carry + (local - tile if self.bug == "exclusive" else local))
            if self.bug == "carry of one block only":
                carry = torch.zeros(())
            last = local[..., -2:-1] if self.bug == "carry from the wrong lane" else local[..., -1:]
            carry = self.accumulate([carry, last], x.dtype)
        return self.store(torch.cat(blocks, -1), x.dtype)


@dataclass(frozen=True)
class Recurrence(Kernel):
    """h[t] = gate[t] * h[t - 1] + x[t], as in Mamba and gated linear attention."""

    family = "scan"
    block: int = 64

    def eager(self, x: Tensor, gate: Tensor) -> Tensor:
        states = [x[:, 0]]
        for t in range(1, x.shape[1]):
            states.append(gate[:, t] * states[-1] + x[:, t])
        return torch.stack(states, 1)

    def run(self, x: Tensor, gate: Tensor) -> Tensor:
        if self.bug == "gate of the step before":
            gate = gate.roll(1, 1)
        state, blocks = torch.zeros(()), []
        tiles, gates = (
            torch.split(pad(each.float(), self.block), self.block, 1) for each in (x, gate)
        )
        for tile, gate_tile in zip(tiles, gates, strict=True):
            decay, local = scan(gate_tile, tile)
            if self.bug == "carry misses a gate":
                decay = decay / gate_tile[:, :1]
            blocks.append(local + decay * state)
            if self.bug != "state not carried":
                state = (local if self.bug == "carry of one block only" else blocks[-1])[:, -1:]
            if self.bug == "state through bf16":
                state = state.bfloat16().float()
        return self.store(torch.cat(blocks, 1)[:, : x.shape[1]], x.dtype)


def scan(gate: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
    """Hillis and Steele's scan. It gives the running product of the gates, and the states."""
    gate, x, step = gate.clone(), x.clone(), 1
    while step < x.shape[-1]:
        x[..., step:] += gate[..., step:] * x[..., :-step]
        gate[..., step:] = gate[..., step:] * gate[..., :-step]
        step *= 2
    return gate, x


def trials(draw: Draw) -> Iterator[Trial]:
    yield from sums(draw)
    yield from scans(draw)


def sums(draw: Draw) -> Iterator[Trial]:
    randn, rand, mean = draw.randn, draw.rand, Sum(mean=True)
    yield Trial(Sum(), [randn(F32, 1024, 1000)], "no boundary mask")
    yield Trial(Sum(), [randn(F16, 512, 2048)], "16-bit accumulator", "loop starts at one")
    yield Trial(Sum(), [randn(BF16, 64, 160, 100)], "dropped tail", "truncating store")
    yield Trial(Sum(), [rand(BF16, 128, 8192)], "16-bit accumulator", note="rand")
    yield Trial(Sum(lanes=1), [randn(F32, 512, 2048)], "loop starts at one")
    yield Trial(Sum(lanes=1024), [randn(F32, 1_000_003)], "dropped tail")
    yield Trial(Sum(lanes=256), [rand(F32, 500_000)], "dropped tail", note="rand")
    yield Trial(mean, [rand(F32, 512, 2048)], "n - 1", note="rand")
    yield Trial(mean, [rand(F16, 1024, 1000)], "divides by the padded width", note="rand")
    yield Trial(mean, [draw.outliers(BF16, 2048, 512)], "shuffle misses a step", note="outliers")
    yield Trial(Sum(mean=True, lanes=128), [rand(BF16, 262_144)], "16-bit accumulator", note="rand")


def scans(draw: Draw) -> Iterator[Trial]:
    def gated(dtype: torch.dtype, rows: int, length: int, least: float) -> list[Tensor]:
        return [draw.randn(dtype, rows, length), draw.rand(dtype, rows, length, low=least)]

    randn, rand = draw.randn, draw.rand
    yield Trial(Cumsum(), [randn(F32, 32, 4096)], "exclusive", "carry of one block only")
    yield Trial(Cumsum(block=1024), [randn(F32, 100_000)], "carry from the wrong lane")
    yield Trial(Cumsum(), [rand(F32, 16, 8192)], "carry from the wrong lane", note="rand")
    yield Trial(Cumsum(), [randn(F16, 32, 4096)], "16-bit accumulator")
    yield Trial(Cumsum(), [randn(BF16, 128, 1000)], "carry from the wrong lane", "truncating store")
    yield Trial(Cumsum(), [rand(BF16, 32, 4096)], "16-bit accumulator", "exclusive", note="rand")
    yield Trial(Recurrence(), gated(F32, 128, 512, 0.9), "state through bf16")
    yield Trial(Recurrence(block=1), gated(F32, 64, 300, 0), "gate of the step before")
    yield Trial(Recurrence(), gated(F16, 128, 500, 0.9), "carry of one block only")
    yield Trial(
        Recurrence(), gated(BF16, 256, 256, 0.8), "state not carried", "carry misses a gate"
    )
    yield Trial(Recurrence(block=1), gated(BF16, 64, 1024, 0.98), "state through bf16")
