"""How finely each float type rounds."""

import math
from typing import NamedTuple


class Precision(NamedTuple):
    """They sort from the finest to the coarsest."""

    # The most that a rounding moves a value, relative to it and among the subnormals.
    roundoff: float
    underflow: float
    name: str

    def of_sums(self, terms: int) -> float:
        """The noise of an accumulator, whose operations may each be a few steps off."""
        return min(self.roundoff, F32.roundoff) * max(4, math.sqrt(terms))


def _named(name: str, mantissa_bits: int, least_exponent: int) -> tuple[str, Precision]:
    roundoff = 2.0 ** -(mantissa_bits + 1)
    return name, Precision(roundoff, roundoff * 2.0**least_exponent, name)


PRECISIONS = dict(
    [
        _named("f64", 52, -1021),
        _named("f32", 23, -126),
        _named("tf32", 10, -126),
        _named("f16", 10, -14),
        _named("bf16", 7, -126),
        _named("f8e4m3fn", 3, -6),
        _named("f8e4m3", 3, -6),
        _named("f8e4m3fnuz", 3, -7),
        _named("f8e5m2", 2, -14),
        _named("f8e5m2fnuz", 2, -15),
    ]
)
F32, BF16 = PRECISIONS["f32"], PRECISIONS["bf16"]

#: Values at or below this are taken for an attention mask.
MASK = -1e4

_SPELLINGS = {
    "float64": "f64",
    "complex128": "f64",
    "float32": "f32",
    "complex64": "f32",
    "float16": "f16",
    "complex32": "f16",
    "bfloat16": "bf16",
}


def precision_of(dtype: object) -> Precision | None:
    """Of any framework's type, or of its name. `None` for one whose values must be equal."""
    name = str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")
    return PRECISIONS.get(_SPELLINGS.get(name, name).replace("float8_", "f8"))
