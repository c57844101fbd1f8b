"""The typed form of each criterion. A parameter that is left out keeps its default.

>>> import tensorcmp
>>> from tensorcmp.criteria import Xla
>>> tensorcmp.allclose([90], [100], criterion=Xla(tolerance=0.05))
False

``tensorcmp criteria`` prints every rule with its parameters and their defaults.
"""

import dataclasses
import numbers
from collections.abc import Callable
from typing import dataclass_transform

import numpy as np

from tensorcmp import _native

__all__ = [
    "Allclose",
    "Auto",
    "Baseline",
    "Criterion",
    "Cutlass",
    "Exact",
    "Metric",
    "Migraphx",
    "Numpy",
    "Onednn",
    "OnednnElement",
    "Paddle",
    "Torch",
    "Ulp",
    "Xla",
]


@dataclass_transform(kw_only_default=True, frozen_default=True)
class Criterion:
    """The base of the typed criteria. Each is a frozen dataclass, checked when it is made."""

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, kw_only=True, repr=False)(cls)

    def __post_init__(self) -> None:
        _native.Comparison([self._spec()], None, None, None, False, 0)

    def __repr__(self) -> str:
        given = ", ".join(f"{key}={value!r}" for key, value in self._given().items())
        return f"{type(self).__name__}({given})"

    def _given(self) -> dict[str, object]:
        return {key: value for key, value in vars(self).items() if value is not None}

    def _spec(self) -> "_native._Spec":
        own_class = next(cls for cls in type(self).__mro__ if cls.__module__ == __name__)
        settings = [(key, _text(value)) for key, value in self._given().items() if key != "check"]
        return own_class.__name__.lower(), settings, None


def _text(value: object) -> str:
    """Exactly: NumPy's scalars print fewer digits than they have as Python numbers."""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, numbers.Integral):
        return str(int(value))
    if isinstance(value, numbers.Real):
        return repr(float(value))
    return repr(complex(value)) if isinstance(value, numbers.Complex) else str(value)


class Auto(Criterion):
    """Tolerances chosen from the types and the data. This is the default."""

    rtol: float | None = None
    scale: float | None = None
    per_row: bool | None = None
    equal_nan: bool | None = None


class Allclose(Criterion):
    """``|a - e| <= atol + rtol * |e|``, in f64, with exact integer differences."""

    rtol: float | None = None
    atol: float | None = None
    equal_nan: bool | None = None


class Exact(Criterion):
    """Equal values, or with ``bits`` equal bit patterns."""

    equal_nan: bool | None = None
    bits: bool | None = None


class Ulp(Criterion):
    """At most ``max`` steps of actual's type from the rounded expected value."""

    max: int | None = None
    equal_nan: bool | None = None


class Metric(Criterion):
    """Bounds on the report's metrics."""

    max_abs_error: float | None = None
    max_rel_error: float | None = None
    max_ulp: float | None = None
    max_mean_abs_error: float | None = None
    max_rms_error: float | None = None
    max_rel_l2: float | None = None
    min_cosine: float | None = None
    min_pearson: float | None = None
    min_snr_db: float | None = None
    min_max_abs_error: float | None = None
    min_max_rel_error: float | None = None
    min_max_ulp: float | None = None
    min_mean_abs_error: float | None = None
    min_rms_error: float | None = None
    min_rel_l2: float | None = None
    max_cosine: float | None = None
    max_pearson: float | None = None
    max_snr_db: float | None = None
    equal_nan: bool | None = None


class Baseline(Criterion):
    """At most ``factor`` times the error of the trusted run that is passed as ``baseline``."""

    factor: float | None = None
    floor: float | None = None
    equal_nan: bool | None = None


class Xla(Criterion):
    """The verdict of XLA's BufferComparator."""

    tolerance: float | None = None
    verbose: bool | None = None


@dataclasses.dataclass(frozen=True, slots=True)
class OnednnElement:
    """What :class:`Onednn`'s ``check`` is told about an element. The numbers are f32 values."""

    dtype: str
    """Actual's type."""
    index: int
    """The row-major index."""
    raw: float
    """The expected value."""
    exp: float
    """The expected value, rounded into actual's type."""
    got: float
    """The actual value."""
    diff: float
    rel: float
    threshold: float


class Onednn(Criterion):
    """The verdict of oneDNN's benchdnn.

    ``check`` is your own test, which can only accept. It is called, from any thread, for the
    elements that the threshold does not settle. An exception from it ends the comparison.
    """

    threshold: float | None = None
    norm: bool | None = None
    zero_trust_percent: float | None = None
    op_output_has_nans: bool | None = None
    has_eltwise_post_op: bool | None = None
    has_prim_ref: bool | None = None
    has_exp_post_op: bool | None = None
    has_nonnegative_post_op: bool | None = None
    has_comparison_post_op: bool | None = None
    has_dst_scale: bool | None = None
    allow_i32_saturation: bool | None = None
    allow_reduced_fpmath: bool | None = None
    flush_subnormals: bool | None = None
    label: str | None = None
    check: Callable[[OnednnElement], object] | None = None

    def _spec(self) -> "_native._Spec":
        name, settings, _ = super()._spec()
        if (check := self.check) is None:
            return name, settings, None
        if not callable(check):
            raise TypeError(f"check must be callable, not {type(check).__name__}")
        return name, settings, lambda *fields: check(OnednnElement(*fields))


class Cutlass(Criterion):
    """The verdict of ``cutlass::relatively_equal``."""

    epsilon: complex | None = None
    nonzero_floor: complex | None = None


class Paddle(Criterion):
    """The verdict of ``paddle.allclose``."""

    rtol: float | None = None
    atol: float | None = None
    equal_nan: bool | None = None


class Migraphx(Criterion):
    """The verdict of MIGraphX's ``verify_args``."""

    rms_tol: float | None = None
    tolerance: int | None = None
    allclose: bool | None = None
    atol: float | None = None
    rtol: float | None = None


class Numpy(Criterion):
    """The verdict of ``numpy.isclose``."""

    rtol: float | None = None
    atol: float | None = None
    equal_nan: bool | None = None


class Torch(Criterion):
    """The verdict of ``torch.testing.assert_close``. Give both tolerances or neither."""

    rtol: float | None = None
    atol: float | None = None
    equal_nan: bool | None = None
