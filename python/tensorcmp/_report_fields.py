"""The parts of a report's JSON, as frozen objects. `docs/schema.json` has the same names."""

import dataclasses
import functools
import types
import typing
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

Verdict = Literal["pass", "fail", "error"]

_NON_FINITE = ("nan", "inf", "-inf")


class Fields(Mapping[str, Any]):
    """Values whose names depend on the criterion or the finding. Each is also an attribute."""

    __slots__ = ("_values",)

    def __init__(self, values: dict[str, Any]) -> None:
        self._values = values

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self._values:
            raise AttributeError(f"there is no {name}, only: {', '.join(self) or 'nothing'}")
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return repr(self._values)

    def __reduce__(self) -> tuple[type, tuple[dict[str, Any]]]:
        return Fields, (self._values,)


@dataclass(frozen=True)
class NotCompared:
    """A file, tensor, value or line of numbers that had no part in a verdict."""

    name: str
    reason: str
    side: Literal["actual", "expected", "both"]


@dataclass(frozen=True)
class Pattern:
    """One way in which tensors were paired. Its names have a placeholder for a layer's number."""

    origin: str
    actual: tuple[str, ...]
    expected: tuple[str, ...]
    steps: tuple[str, ...]
    count: int
    note: str | None


@dataclass(frozen=True)
class Remark:
    """A warning, a suggestion or an error.

    Attributes:
        code: What kind it is, such as ``all_zero``. Later releases may add codes.
        message: For people. Its wording may change.
    """

    code: str
    message: str


@dataclass(frozen=True)
class Finding:
    """A likely cause of a failure.

    Attributes:
        code: What happened, such as ``transposed``. Later releases may add codes.
        message: For people. Its wording may change.
        evidence: The numbers behind the message.
    """

    code: str
    message: str
    evidence: Fields


@dataclass(frozen=True)
class Summary:
    """Counts of tensors.

    Attributes:
        identical: They pass with equal values.
        close: They pass with some error.
        different: They fail, or their shapes differ.
        unpaired: They are missing or unexpected.
        errors: They could not be compared.
        ignored: They were left out, and are not listed.
        undiagnosed: They are among the different, and were not diagnosed.
    """

    identical: int
    close: int
    different: int
    unpaired: int
    errors: int
    ignored: int
    undiagnosed: int


@dataclass(frozen=True)
class Metrics:
    """The error, over the pairs where both values are finite. ``None`` is undefined.

    Attributes:
        max_abs_error: The largest ``|a - e|``. It is exact for integers.
        max_rel_error: The largest ``|a - e| / |e|``.
        max_ulp: The most steps of actual's type between ``a`` and ``e``.
        mean_abs_error: The mean of ``|a - e|``.
        rms_error: The root of the mean of its square.
        rel_l2: The L2 norm of ``a - e``, over that of ``e``.
        cosine: The cosine of the angle between the tensors.
        pearson: Their correlation.
        snr_db: The signal-to-noise ratio, in decibels.
    """

    max_abs_error: float | None
    max_rel_error: float | None
    max_ulp: float | None
    mean_abs_error: float | None
    rms_error: float | None
    rel_l2: float | None
    cosine: float | None
    pearson: float | None
    snr_db: float | None


@dataclass(frozen=True)
class NonFinite:
    """Counts of NaN and of infinities on each side.

    Attributes:
        unmatched: Pairs with a NaN or an infinity that the other side does not share.
    """

    actual_nan: int
    actual_inf: int
    expected_nan: int
    expected_inf: int
    unmatched: int


@dataclass(frozen=True)
class WorstElement:
    """One of the largest errors.

    Attributes:
        index: Its place, as in ``actual[element.index]``.
        actual: An ``int``, a ``float`` or a ``complex``, as the tensor's type is.
        expected: Likewise.
        error: ``|actual - expected|``.
    """

    index: tuple[int, ...]
    actual: complex
    expected: complex
    error: float


@dataclass(frozen=True)
class CriterionReport:
    """How a tensor fared under one criterion.

    Attributes:
        name: Such as ``auto``.
        params: Its parameters, with those that it chose.
        spec: The same as text, ready to pass as ``criterion``.
        origin: Why it applies, if it comes from a rule for the name or from a quantised format.
        passed: Whether it holds.
        margin: The share of its tolerance that was used: at most 1 for a pass, and above 1 for a
            failure. ``None`` if it has no such measure.
        state: Only for ``onednn``.
        figures: The criterion's own numbers.
        tightest: After a failure, criteria that would just pass.
    """

    name: str
    params: Fields
    spec: str
    origin: str | None
    passed: bool
    margin: float | None
    state: Literal["passed", "failed", "mistrusted"] | None
    figures: Fields
    tightest: tuple[str, ...]


@dataclass(frozen=True)
class TensorReport:
    """How one tensor fared. It is true if that tensor passes.

    Attributes:
        name: Empty for a tensor that was compared on its own.
        verdict: ``missing`` is a name that actual lacks, and ``unexpected`` one that expected does.
        error: Why it could not be compared, when the verdict is ``error``.
        message: What is wrong with a name, a shape or a setting.
        divergence: For a tensor of a capture that differs, whether the error enters there.
        shape: Actual's, or expected's if actual is missing.
        expected_shape: If it differs.
        actual_dtype: Such as ``bf16``.
        expected_dtype: Likewise.
        actual_format: The block-quantised format that actual was decoded from, such as ``Q4_0``.
        expected_format: Likewise.
        device: Where the elements were compared, such as ``cuda:0``.
        criteria: Each criterion that applied.
        elements: How many the shape holds.
        compared: How many of them counted, which is fewer under a mask. ``None`` if none was read.
        mismatches: The elements that some criterion rejects; ``None`` if none judges elements.
        metrics: ``None`` if no element was read.
        non_finite: Likewise.
        worst: The largest errors, the worst first.
        findings: Likely causes of a failure, the likeliest first.
        warnings: Reasons why a pass proves little.
        actual_name: What actual calls it, if a map or a pattern paired it.
        ranks: Those that its failure comes from, if actual was joined from ranks.
    """

    name: str
    verdict: Literal["pass", "fail", "error", "missing", "unexpected", "shape_mismatch"]
    error: Remark | None
    message: str | None
    divergence: Literal["enters", "inherited"] | None
    shape: tuple[int, ...]
    expected_shape: tuple[int, ...] | None
    actual_dtype: str | None
    expected_dtype: str | None
    actual_format: str | None
    expected_format: str | None
    device: str | None
    criteria: tuple[CriterionReport, ...]
    elements: int
    compared: int | None
    mismatches: int | None
    metrics: Metrics | None
    non_finite: NonFinite | None
    worst: tuple[WorstElement, ...]
    findings: tuple[Finding, ...]
    warnings: tuple[Remark, ...]
    actual_name: str | None
    ranks: tuple[int, ...]

    @property
    def passed(self) -> bool:
        """Whether the verdict is ``pass``."""
        return self.verdict == "pass"

    def __bool__(self) -> bool:
        # Otherwise `assert report["dq"]` could never fail.
        return self.passed


@functools.cache
def reader(kind: Any) -> Callable[[Any], Any]:
    """The function that makes a value of this type from its JSON. An absent key gives `None`."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        present = reader(arguments[0])
        return lambda json: None if json is None else present(json)
    if origin is tuple:
        item = reader(arguments[0])
        return lambda json: tuple(map(item, json or ()))
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        fields = [(name, reader(own)) for name, own in typing.get_type_hints(kind).items()]
        return lambda json: kind(*[read(json.get(name)) for name, read in fields])
    if kind in (float, complex):
        return _number
    return _free_form if kind is Fields else lambda json: json


def _number(json: Any) -> Any:
    if isinstance(json, list):
        return complex(*map(float, json))
    return float(json) if json in _NON_FINITE else json


def _free_form(json: Any) -> Any:
    """A complex number looks like any other list, so it is known by its place."""
    if isinstance(json, list):
        return tuple(map(_free_form, json))
    if not isinstance(json, dict):
        return _number(json)
    numbers = ("actual", "expected") if "index" in json else ("epsilon", "nonzero_floor")
    return Fields({k: (_number if k in numbers else _free_form)(x) for k, x in json.items()})
