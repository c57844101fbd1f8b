"""A Triton kernel under `tensorcmp.check`. With no GPU, Triton's interpreter runs it."""

# Triton has no types, and reads a kernel's annotations itself.
# mypy: disable-error-code="import-untyped, no-untyped-def, untyped-decorator"

import os

import torch
from torch import Tensor

import tensorcmp

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
os.environ.setdefault("TRITON_INTERPRET", str(int(DEVICE == "cpu")))

import triton
import triton.language as tl


@triton.jit
def softmax_rows(source, out, row_stride, stride, n, BLOCK: tl.constexpr, PAD: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, BLOCK)
    x = tl.load(source + row * row_stride + columns * stride, columns < n, PAD).to(tl.float32)
    terms = tl.exp(x - tl.max(x))
    tl.store(out + row * n + columns, terms / tl.sum(terms), columns < n)


def softmax(x: Tensor, pad: float = -float("inf")) -> Tensor:
    out = torch.empty(x.shape, dtype=x.dtype, device=x.device)
    rows, n = x.shape
    softmax_rows[(rows,)](x, out, *x.stride(), n, triton.next_power_of_2(n), pad)
    return out


def padded_with_zeros(x: Tensor) -> Tensor:
    return softmax(x, pad=0.0)


def reference(x: Tensor) -> Tensor:
    return x.softmax(-1)


def inputs(m: int, n: int) -> tuple[Tensor]:
    return (torch.randn(m, n, dtype=torch.float16, device=DEVICE),)


tensorcmp.check(softmax, reference, inputs, sizes={"m": 8, "n": 128})
try:
    tensorcmp.check(padded_with_zeros, reference, inputs, sizes={"m": 8, "n": 128})
except tensorcmp.MismatchError as error:
    print(error)
else:
    raise SystemExit("the fault was missed")
