"""What the families share: the form of a kernel, its inputs, and the steps that many take."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

F64, F32, F16, BF16 = torch.float64, torch.float32, torch.float16, torch.bfloat16
E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2
LOG2_E = 1.4426950408889634


@dataclass(frozen=True, kw_only=True)
class Kernel:
    """A subclass's fields are the operator's settings and the legitimate ways to implement it."""

    family: ClassVar[str]
    has_baseline: ClassVar[bool] = True
    bug: str | None = None

    def eager(self, *inputs: Any, **keywords: Any) -> Tensor:
        """The operator in plain torch, at the precision of the inputs."""
        raise NotImplementedError

    def run(self, *inputs: Any, **keywords: Any) -> Tensor:
        """The operator as a GPU would compute it, with `self.bug` in its code."""
        raise NotImplementedError

    def options(self, *inputs: Tensor) -> dict[str, Any]:
        return {}

    def store(self, x: Tensor, dtype: torch.dtype) -> Tensor:
        return truncate(x, dtype) if self.bug == "truncating store" else x.to(dtype)

    def accumulate(self, terms: Iterable[Tensor], dtype: torch.dtype) -> Tensor:
        """Adds the terms in order. Only a bug keeps the total in `dtype` rather than in f32."""
        total = torch.zeros(())
        for term in terms:
            total = total + term
            if self.bug == "16-bit accumulator":
                total = total.to(dtype).float()
        return total

    def row_sum(self, x: Tensor, dtype: torch.dtype, lanes: int = 32) -> Tensor:
        """Each lane adds up a strided share of the row, and then the lanes are added together."""
        if self.bug == "dropped tail":
            x = x[..., : x.shape[-1] // lanes * lanes]
        shares = self.accumulate(torch.split(pad(x, lanes), lanes, -1), dtype)
        if self.bug == "shuffle misses a step":
            shares = shares[..., : lanes // 2]
        return shares.sum(-1, keepdim=True)


class Trial:
    """One kernel on one set of inputs. It gives a sound case, and one more for each bug."""

    def __init__(self, kernel: Kernel, inputs: list[Tensor], *bugs: str, note: str = "") -> None:
        self.kernel, self.inputs, self.bugs = kernel, inputs, bugs
        settings = ", ".join(
            f"{each.name}={getattr(kernel, each.name)}"
            for each in fields(kernel)
            if getattr(kernel, each.name) != each.default
        )
        name = f"{type(kernel).__name__}({settings}) {inputs[0].dtype} {[*inputs[0].shape]} {note}"
        self.name = name.replace("torch.", "").strip()


class Draw:
    """Inputs as the authors of tests draw them, rounded to the kernel's type."""

    def __init__(self, seed: int) -> None:
        self.generator = torch.Generator().manual_seed(seed)

    def randn(self, dtype: torch.dtype, *shape: int, std: float = 1, mean: float = 0) -> Tensor:
        return (torch.randn(shape, generator=self.generator) * std + mean).to(dtype)

    def rand(self, dtype: torch.dtype, *shape: int, low: float = 0, high: float = 1) -> Tensor:
        return (torch.rand(shape, generator=self.generator) * (high - low) + low).to(dtype)

    def outliers(self, dtype: torch.dtype, *shape: int, size: float = 50) -> Tensor:
        """One column in a hundred is far larger, as in a language model's activations."""
        x = self.randn(F32, *shape)
        x[..., self.permutation(shape[-1])[: shape[-1] // 100 + 1]] *= size
        return x.to(dtype)

    def integers(self, end: int, *shape: int) -> Tensor:
        return torch.randint(end, shape, generator=self.generator)

    def permutation(self, count: int) -> Tensor:
        return torch.randperm(count, generator=self.generator)


def pad(x: Tensor, block: int, value: float = 0) -> Tensor:
    """Fills out the last axis to whole blocks, as a masked load does."""
    return F.pad(x, (0, -x.shape[-1] % block), value=value)


def overrun(x: Tensor, block: int) -> Tensor:
    """Fills out each row to whole blocks with the start of the next, as an unmasked load does."""
    return torch.cat([x, x.roll(-1, -2)[..., : -x.shape[-1] % block]], -1)


def truncate(x: Tensor, dtype: torch.dtype) -> Tensor:
    """Casts towards zero."""
    nearest = x.to(dtype)
    bits = nearest.view(torch.int16 if dtype.itemsize == 2 else torch.int8)
    return (bits - (nearest.float().abs() > x.abs()).to(bits.dtype)).view(dtype)


def tf32(x: Tensor) -> Tensor:
    """What a tensor core reads of an f32 operand."""
    return (x.contiguous().view(torch.int32) & -(1 << 13)).view(F32)


def exp(x: Tensor) -> Tensor:
    """The fast exponential of CUDA and Triton."""
    return torch.exp2(x * LOG2_E)


def leaves(*inputs: Tensor) -> list[Tensor]:
    return [x.detach().requires_grad_() for x in inputs]
