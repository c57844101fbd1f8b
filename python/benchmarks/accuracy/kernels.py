"""Real kernels, each with the slips that are particular to it.

A kernel takes its inputs in the type under test, or in f64 for the reference. It keeps sums in f32,
as accelerators do, and leaves the last rounding to its caller.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

Function = Callable[..., Tensor]
# Its name, the finding that is true of it, and the keywords that plant it.
Slip = tuple[str, str, Mapping[str, float]]


@dataclass
class Kernel:
    name: str
    function: Function
    inputs: list[Tensor]
    slips: Sequence[Slip]
    # Whether inputs rounded to a narrower type leave errors of that type's size.
    feels_inputs: bool = True


def wide(x: Tensor) -> Tensor:
    return x if x.dtype == torch.float64 else x.float()


def matmul(x: Tensor, y: Tensor, *, dropped: int = 0, alpha: float = 1) -> Tensor:
    depth = x.shape[-1] - dropped
    tiles = zip(
        torch.split(wide(x)[..., :depth], 128, -1),
        torch.split(wide(y)[..., :depth, :], 128, -2),
        strict=True,
    )
    return alpha * torch.stack([left @ right for left, right in tiles]).sum(0)


def linear(
    x: Tensor, w: Tensor, b: Tensor, *, relu: bool, bias: bool = True, dropped: int = 0
) -> Tensor:
    out = matmul(x, w, dropped=dropped) + wide(b) * bias
    return out.relu() if relu else out


def scores(
    q: Tensor, k: Tensor, *, mask: float, scaled: bool = True, dropped: int = 0, diagonal: int = 1
) -> Tensor:
    out = matmul(q, k.mT, dropped=dropped, alpha=q.shape[-1] ** -0.5 if scaled else 1)
    return out.masked_fill(torch.ones(out.shape[-2:], dtype=torch.bool).triu(diagonal), mask)


def attention(q: Tensor, k: Tensor, v: Tensor, *, causal: bool, normalised: bool = True) -> Tensor:
    """As flash attention does it, the weights are rounded to the inputs' type."""
    logits = scores(q, k, mask=-math.inf) if causal else matmul(q, k.mT, alpha=q.shape[-1] ** -0.5)
    weights = (logits - logits.amax(-1, keepdim=True)).exp()
    out = matmul(weights.to(v.dtype), v)
    return out / weights.sum(-1, keepdim=True) if normalised else out


def softmax(x: Tensor, *, log: bool, summed: float = 1) -> Tensor:
    shifted = wide(x) - wide(x).amax(-1, keepdim=True)
    total = shifted[..., : round(summed * x.shape[-1])].exp().sum(-1, keepdim=True)
    return shifted - total.log() if log else shifted.exp() / total


def layer_norm(
    x: Tensor, gain: Tensor, bias: Tensor, *, gained: bool = True, biased: bool = True
) -> Tensor:
    return F.layer_norm(wide(x), x.shape[-1:], wide(gain) if gained else None, wide(bias) * biased)


def rms_norm(x: Tensor, gain: Tensor, *, summed: float = 1) -> Tensor:
    """As Llama does it, the normalised value is rounded before the gain."""
    squares = wide(x)[..., : round(summed * x.shape[-1])].square().sum(-1, keepdim=True)
    return wide((wide(x) * (squares / x.shape[-1] + 1e-12).rsqrt()).to(x.dtype)) * wide(gain)


def convolution(
    x: Tensor, w: Tensor, b: Tensor, *, bias: bool = True, dropped: int = 0, lag: int = 0
) -> Tensor:
    channels = x.shape[1] - dropped
    padded = F.pad(wide(x)[:, :channels], (1 + lag, 1 - lag, 1 + lag, 1 - lag))
    return F.conv2d(padded, wide(w)[:, :channels], wide(b) * bias)


def kernels(random: torch.Generator, scale: float) -> Iterator[Kernel]:
    """The outputs are about `scale` in size, where a kernel lets its inputs decide that."""

    def normal(*shape: int) -> Tensor:
        return torch.randn(shape, generator=random)

    def size(low: int, high: int) -> int:
        return int(torch.randint(low, high, (), generator=random)) | 1

    slips: list[Slip]
    m, n, k = size(90, 330), size(90, 330), size(200, 1100)
    x, w, b = normal(m, k) * scale, normal(k, n) / k**0.5, normal(n) * scale
    tail = ("dropped tail of 3", "low_rank", {"dropped": 3})
    no_bias = ("no bias", "offset", {"bias": False})
    yield Kernel("matmul", matmul, [x, w], [tail, ("alpha of 2", "scaled", {"alpha": 2})])
    tile = ("dropped tile of 32", "low_rank", {"dropped": 32})
    yield Kernel(
        "matmul, deep", matmul, [normal(201, 1300) * scale, normal(1300, 263) / 36], [tile]
    )
    yield Kernel(
        "matmul, positive",
        matmul,
        [torch.rand(m, 97, generator=random) * scale, torch.rand(97, n, generator=random) / 24],
        [tail],
        feels_inputs=False,
    )
    yield Kernel(
        "matmul, batched",
        matmul,
        [normal(3, 2, 77, 130) * scale, normal(3, 2, 130, 77) / 11],
        [tail],
    )
    yield Kernel("linear, ReLU", partial(linear, relu=True), [x, w, b], [tail, no_bias])
    rows, columns = normal(m, 1).mul(1.5).exp(), normal(n).exp()
    yield Kernel(
        "linear, heavy tails",
        partial(linear, relu=False),
        [x * rows / 4, w * columns / 4, b / 16],
        [tail, no_bias],
    )

    tokens, depth = size(70, 200), 64
    q, keys, v = (normal(2, 3, tokens, depth) for _ in range(3))
    unnormalised = ("no division by the sum", "scaled", {"normalised": False})
    yield Kernel(
        "attention", partial(attention, causal=False), [q, keys, v * scale], [unnormalised]
    )
    yield Kernel(
        "attention, causal", partial(attention, causal=True), [q, keys, v * scale], [unnormalised]
    )
    # Its first rows are 20 times the size of its last.
    long = [normal(2, 2050, depth) * gain for gain in (1, 1, scale)]
    yield Kernel("attention, long", partial(attention, causal=True), long, [unnormalised])
    for mask in (-math.inf, -1e4):
        slips = [
            ("no 1/sqrt(d)", "scaled", {"scaled": False}),
            ("dropped tail of 1", "low_rank", {"dropped": 1}),
        ]
        if math.isfinite(mask):
            slips.append(("no mask", "region", {"diagonal": tokens}))
            slips.append(("mask off by 1", "region", {"diagonal": 2}))
        yield Kernel(
            f"scores, masked with {mask:g}",
            partial(scores, mask=mask),
            [q[0] * min(scale, 8), keys[0]],
            slips,
        )

    logits = normal(size(30, 90), size(500, 2100)) * 2
    short = {"summed": 0.6}
    yield Kernel("softmax", partial(softmax, log=False), [logits], [("short sum", "scaled", short)])
    yield Kernel(
        "log-softmax",
        partial(softmax, log=True),
        [logits],
        [("short sum", "offset", short)],
        feels_inputs=False,
    )

    width = size(300, 800)
    hidden, gain, bias = (
        normal(2, size(30, 70), width) * scale + scale,
        1 + normal(width) / 4,
        normal(width) / 4,
    )
    slips = [("no gain", "scaled", {"gained": False}), ("no bias", "offset", {"biased": False})]
    yield Kernel("layer norm", layer_norm, [hidden, gain, bias], slips)
    yield Kernel("RMS norm", rms_norm, [hidden, gain], [("short sum", "scaled", short)])

    side = size(20, 40)
    image, filters = normal(2, 19, side, side) * scale, normal(45, 19, 3, 3) / 13
    slips = [
        no_bias,
        ("dropped channel", "low_rank", {"dropped": 1}),
        ("padding off by 1", "shifted", {"lag": 1}),
    ]
    yield Kernel("convolution", convolution, [image, filters, normal(45) * scale], slips)
