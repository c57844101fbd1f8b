"""The base of the classes in `tensorcmp.criteria`, and criteria as the binding takes them."""

import dataclasses
import numbers
from collections.abc import Sequence
from typing import Any, TypeAlias, dataclass_transform

import numpy as np

from tensorcmp import _native

__tracebackhide__ = True

_PUBLIC = "tensorcmp.criteria"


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


OnednnElement.__module__ = _PUBLIC


@dataclass_transform(kw_only_default=True, frozen_default=True)
class Criterion:
    """The base of the typed criteria. Each is a frozen dataclass, checked when it is made."""

    __module__ = _PUBLIC

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, kw_only=True, repr=False)(cls)

    def __post_init__(self) -> None:
        _native.check_criteria([self._spec()])

    def __repr__(self) -> str:
        given = ", ".join(f"{key}={value!r}" for key, value in self._given().items())
        return f"{type(self).__name__}({given})"

    def _given(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value is not None}

    def _spec(self) -> "_native._Spec":
        own_class = next(cls for cls in type(self).__mro__ if cls.__module__ == _PUBLIC)
        name, given = own_class.__name__.lower(), self._given()
        check = given.pop("check", None)
        settings = [(key, as_text(value)) for key, value in given.items()]
        if check is None:
            return name, settings, None
        if not callable(check):
            raise TypeError(f"check must be callable, not {type(check).__name__}")
        return name, settings, lambda *fields: check(OnednnElement(*fields))


Criteria: TypeAlias = str | Criterion | Sequence[str | Criterion]


def specs(criteria: Criteria) -> list["_native._Spec"]:
    if isinstance(criteria, str):
        return [(criteria, (), None)]
    if isinstance(criteria, Criterion):
        return [criteria._spec()]
    if not isinstance(criteria, list | tuple):
        raise TypeError(
            f"a criterion is text, or an instance from tensorcmp.criteria: {criteria!r}"
        )
    if not criteria:
        raise ValueError("the list of criteria is empty")
    return [spec for criterion in criteria for spec in specs(criterion)]


def as_text(value: object) -> str:
    """Exactly: NumPy's scalars print fewer digits than they have as Python numbers."""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, numbers.Integral):
        return str(int(value))
    if isinstance(value, numbers.Real):
        return repr(float(value))
    if isinstance(value, numbers.Complex):
        return repr(complex(value))
    # The classes of NumPy and ml_dtypes have their name apart; other types print as theirs.
    return str(getattr(value, "__name__", value))
