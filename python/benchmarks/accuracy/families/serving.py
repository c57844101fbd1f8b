"""The kernels of an inference server: routing to experts, quantisers and paged caches."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from .attention import Attention
from .common import BF16, E4M3, E5M2, F16, F32, Draw, Kernel, Trial, exp, truncate

PAGE = 16


@dataclass(frozen=True)
class Router(Kernel):
    """The f32 weight of each expert for each token. A tie goes to the earlier expert."""

    family = "routing"
    top: int = 2
    renormalise: bool = True

    def choose(self, logits: Tensor) -> Tensor:
        return logits.argsort(dim=1, descending=True, stable=True)[:, : self.top]

    def eager(self, logits: Tensor) -> Tensor:
        chosen = self.choose(logits)
        shares = logits.softmax(1, dtype=torch.promote_types(logits.dtype, F32))
        weights = shares.gather(1, chosen)
        if self.renormalise:
            weights = weights / weights.sum(1, keepdim=True)
        return torch.zeros_like(shares).scatter(1, chosen, weights)

    def run(self, logits: Tensor) -> Tensor:
        logits = logits.float()
        ranked = logits.bfloat16() if self.bug == "ranked in bf16" else logits
        chosen = self.choose(ranked[:, :-1] if self.bug == "last expert left out" else ranked)
        powers = exp(logits - logits.amax(1, keepdim=True))
        weights = powers.gather(1, chosen)
        summed = weights if self.renormalise != (self.bug == "wrong normaliser") else powers
        weights = weights * (1 / summed.sum(1, keepdim=True))
        return torch.zeros_like(logits).scatter(1, chosen, weights)


@dataclass(frozen=True)
class Experts(Kernel):
    """Each expert's product is stored in the model's type, and the stored ones are then added."""

    family = "routing"

    def eager(self, x: Tensor, experts: Tensor, gates: Tensor) -> Tensor:
        return (gates.T[..., None] * (x @ experts.mT)).sum(0)

    def run(self, x: Tensor, experts: Tensor, gates: Tensor) -> Tensor:
        out = torch.zeros(len(x), experts.shape[1])
        for expert, gate in zip(experts.float(), gates.float().T, strict=True):
            tokens = gate.nonzero()[:, 0]
            if self.bug == "tokens over capacity dropped":
                tokens = tokens[: int(gates.count_nonzero()) // len(experts)]
            weight = gate[tokens, None] ** (2 if self.bug == "gate applied twice" else 1)
            if self.bug == "gates not permuted":
                weight = gate[: len(tokens), None]
            if self.bug == "store in place of add":
                out[tokens] = 0
            out[tokens] += (x[tokens].float() @ expert.T * weight).to(x.dtype)
        return self.store(out, x.dtype)


@dataclass(frozen=True)
class Quantise(Kernel):
    """Each group is scaled so that its largest value becomes the format's largest."""

    family = "quantise"
    has_baseline = False
    format: torch.dtype = E4M3
    group: int = 128
    reciprocal: bool = False
    output: str = "codes"

    @property
    def largest(self) -> float:
        return 127 if self.format == torch.int8 else torch.finfo(self.format).max

    def eager(self, x: Tensor) -> Tensor:
        groups = torch.unflatten(x, 1, (-1, self.group))
        scales = groups.abs().amax(2, keepdim=True) / self.largest
        if self.output == "scales":
            return scales[..., 0]
        codes = (groups / scales).flatten(1).clamp(-self.largest, self.largest)
        return codes.round().to(self.format) if self.format == torch.int8 else codes

    def run(self, x: Tensor) -> Tensor:
        groups = torch.unflatten(x.float(), 1, (-1, self.group))
        sizes = groups if self.bug == "maximum without abs" else groups.abs()
        if self.bug == "shuffle misses a step":
            sizes = sizes[..., : self.group // 2]
        largest = {"range of fnuz": 240, "range of 128": 128}.get(self.bug or "", self.largest)
        scales = sizes.amax(2, keepdim=True) / largest
        if self.bug == "scales in 16 bits":
            scales = scales.to(x.dtype).float()
        if self.output == "scales":
            return scales[..., 0]
        codes = (groups * (1 / scales) if self.reciprocal else groups / scales).flatten(1)
        codes = codes.clamp(-largest, largest)
        if self.format == torch.int8:
            return (codes if self.bug == "truncating cast" else codes.round()).int().to(self.format)
        if self.bug == "truncating cast":
            return truncate(codes, self.format)
        return codes.to(self.format)


@dataclass(frozen=True)
class Dequantise(Kernel):
    """Two 4-bit weights to a byte, the first in the low half, with a scale for each 64."""

    family = "quantise"

    def eager(self, scales: Tensor, packed: Tensor) -> Tensor:
        codes = torch.stack([packed % 16, packed // 16], 2).flatten(1)
        return (codes - 8) * scales.repeat_interleave(64, 1)

    def run(self, scales: Tensor, packed: Tensor) -> Tensor:
        shifts = torch.tensor([4, 0] if self.bug == "nibbles swapped" else [0, 4])
        codes = (packed[..., None] >> shifts & 15).flatten(1)
        zero = 7 if self.bug == "zero point off by one" else 8
        group = torch.arange(codes.shape[1]) // 64
        return self.store((codes - zero) * scales.float()[:, group], scales.dtype)


@dataclass(frozen=True)
class CacheWrite(Kernel):
    """The cache is [pages, PAGE, features]. A slot of -1 marks a token that is padding."""

    family = "paged cache"
    # Where there is a scale, the cache holds fp8.
    scale: float = 0

    def eager(self, keys: Tensor, cache: Tensor, slots: Tensor) -> Tensor:
        out = cache.to(keys.dtype, copy=True)
        out.flatten(0, 1)[slots[slots >= 0]] = keys[slots >= 0] / (self.scale or 1)
        return out

    def run(self, keys: Tensor, cache: Tensor, slots: Tensor) -> Tensor:
        if self.bug != "padding written":
            keys, slots = keys[slots >= 0], slots[slots >= 0]
        within = torch.arange(len(slots)) if self.bug == "offset from the token's index" else slots
        scale = self.scale or 1
        out = cache.float().clone()
        factor = scale if self.bug == "scale inverted" else 1 / scale
        out[slots // PAGE, within % PAGE] = keys.float() * factor
        return self.store(out, cache.dtype)


@dataclass(frozen=True)
class PagedDecode(Kernel):
    """One query for each head of each sequence, over a cache with one head."""

    family = "paged cache"

    def eager(self, q: Tensor, k: Tensor, v: Tensor, table: Tensor, lengths: Tensor) -> Tensor:
        k, v = (x.to(q.dtype)[table].flatten(1, 2) for x in (k, v))
        hidden = torch.arange(k.shape[1]) >= lengths[:, None, None]
        return (q @ k.mT / math.sqrt(q.shape[2])).masked_fill(hidden, -math.inf).softmax(2) @ v

    def run(self, q: Tensor, k: Tensor, v: Tensor, table: Tensor, lengths: Tensor) -> Tensor:
        if self.bug == "last page not masked":
            lengths = lengths + -lengths % PAGE
        if self.bug == "length off by one":
            lengths = lengths - 1
        if self.bug == "pages taken as contiguous":
            table = (table[:, :1] + torch.arange(table.shape[1])) % len(k)
        if self.bug == "wrong stride of the table":
            table = table.as_strided(table.shape, (table.shape[1] - 1, 1))
        k, v = k.float(), v.float()
        outs = []
        for query, pages, length in zip(q, table, lengths, strict=True):
            keys, values = (x[pages].flatten(0, 1)[None, :length] for x in (k, v))
            outs.append(Attention().run(query[None], keys, values))
        return torch.cat(outs)


def trials(draw: Draw) -> Iterator[Trial]:
    for family in (routers, quantisers, caches):
        yield from family(draw)


def routers(draw: Draw) -> Iterator[Trial]:
    def layer(dtype: torch.dtype) -> list[Tensor]:
        gates = Router().eager(draw.randn(F32, 200, 8)).to(dtype)
        return [draw.randn(dtype, 200, 256), draw.randn(dtype, 8, 256, 256, std=1 / 16), gates]

    yield Trial(Router(), [draw.randn(F16, 2048, 8)], "wrong normaliser", "last expert left out")
    yield Trial(Router(top=8), [draw.randn(F32, 512, 128)], "ranked in bf16")
    yield Trial(Router(top=6, renormalise=False), [draw.randn(BF16, 512, 64)], "wrong normaliser")
    yield Trial(Experts(), layer(BF16), "tokens over capacity dropped", "gate applied twice")
    yield Trial(Experts(), layer(F16), "store in place of add", "gates not permuted")


def quantisers(draw: Draw) -> Iterator[Trial]:
    randn = draw.randn
    yield Trial(Quantise(), [randn(BF16, 128, 1024)], "truncating cast", "range of fnuz")
    inputs = [draw.outliers(BF16, 96, 1024)]
    yield Trial(Quantise(group=1024, reciprocal=True), inputs, "maximum without abs")
    yield Trial(Quantise(format=E5M2), [randn(F16, 64, 1024)], "shuffle misses a step")
    kernel = Quantise(format=torch.int8, group=1024)
    yield Trial(kernel, [randn(F16, 96, 1024)], "truncating cast", "range of 128")
    yield Trial(Quantise(format=torch.int8, group=32), [randn(BF16, 64, 512)], "scales in 16 bits")
    inputs = [randn(BF16, 256, 4096)]
    yield Trial(Quantise(output="scales"), inputs, "maximum without abs", "scales in 16 bits")
    for dtype, bug in ((F16, "nibbles swapped"), (BF16, "zero point off by one")):
        scales = draw.rand(dtype, 128, 16, low=0.002, high=0.01)
        yield Trial(Dequantise(), [scales, draw.integers(256, 128, 512)], bug)


def caches(draw: Draw) -> Iterator[Trial]:
    def write(dtype: torch.dtype, cache: Tensor) -> list[Tensor]:
        slots = F.pad(draw.permutation(len(cache) * PAGE - 1)[:90], (0, 6), value=-1)
        return [draw.randn(dtype, len(slots), cache.shape[2]), cache, slots]

    def decode(dtype: torch.dtype, stored: torch.dtype, pages: int) -> list[Tensor]:
        k, v = (draw.randn(stored, 12 * pages, PAGE, 64) for _ in range(2))
        table = draw.permutation(12 * pages).view(12, pages)
        lengths = pages * PAGE - draw.integers(pages * PAGE // 2, 12)
        return [draw.randn(dtype, 12, 16, 64), k, v, table, lengths]

    inputs = write(BF16, draw.randn(BF16, 32, PAGE, 128))
    yield Trial(CacheWrite(), inputs, "padding written", "offset from the token's index")
    inputs = write(F16, torch.zeros(32, PAGE, 128, dtype=E4M3))
    yield Trial(CacheWrite(scale=0.05), inputs, "scale inverted", "truncating store")
    yield Trial(PagedDecode(), decode(F16, F16, 16), "pages taken as contiguous")
    yield Trial(PagedDecode(), decode(BF16, BF16, 64), "last page not masked", "length off by one")
    inputs = decode(BF16, E4M3, 32)
    yield Trial(PagedDecode(), inputs, "wrong stride of the table", note="fp8 cache")
