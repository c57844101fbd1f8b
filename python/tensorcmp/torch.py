"""Drop-in replacements for ``torch.isclose``, ``torch.allclose`` and ``assert_close``.

Plain CPU tensors of real numbers go to our engine. Whatever else torch accepts goes to torch, so
that every verdict and exception is its own: other devices, subclasses, sparse, quantised and
complex tensors, and values that are not tensors.
"""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
import torch.testing._comparison

from tensorcmp._arrays import from_torch
from tensorcmp._errors import MismatchError
from tensorcmp._native import Goal, Input, Options, Tensor, run
from tensorcmp._report import full_text
from tensorcmp._run import failure

__all__ = ["allclose", "assert_close", "isclose"]
__tracebackhide__ = True

# The originals come from where they are defined, as a program may give ours their public names.
_torch_isclose = torch._C._VariableFunctions.isclose
_torch_allclose = torch._C._VariableFunctions.allclose
_torch_assert_close = torch.testing._comparison.assert_close


def _dtypes(names: str) -> frozenset[torch.dtype]:
    return frozenset(getattr(torch, name) for name in names.split() if hasattr(torch, name))


_FLOATS = _dtypes("float16 bfloat16 float32 float64")
_INTEGERS = _dtypes("bool int8 uint8 int16 int32 int64")
_BYTE_FLOATS = _dtypes(
    "float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu float4_e2m1fn_x2"
)


def isclose(
    input: torch.Tensor,
    other: torch.Tensor,
    rtol: float = 1e-05,
    atol: float = 1e-08,
    equal_nan: bool = False,
) -> torch.Tensor:
    """As :func:`torch.isclose`."""
    if (job := _job(input, other, rtol, atol, equal_nan)) is None:
        with _pointing_to_us([(input, other)], rtol, atol):
            return _torch_isclose(input, other, rtol, atol, equal_nan)
    return torch.from_numpy(np.asarray(run(*job, Goal.ELEMENT_VERDICTS)))


def allclose(
    input: torch.Tensor,
    other: torch.Tensor,
    rtol: float = 1e-05,
    atol: float = 1e-08,
    equal_nan: bool = False,
) -> bool:
    """As :func:`torch.allclose`."""
    if (job := _job(input, other, rtol, atol, equal_nan)) is None:
        with _pointing_to_us([(input, other)], rtol, atol):
            return _torch_allclose(input, other, rtol, atol, equal_nan)
    return run(*job, Goal.VERDICT) is True


def assert_close(
    actual: Any,
    expected: Any,
    *,
    allow_subclasses: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    check_layout: bool = True,
    check_stride: bool = False,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    """As :func:`torch.testing.assert_close`, with our report on every tensor in the message."""

    def is_ours(a: Any, e: Any) -> bool:
        return (
            _is_plain(a, rtol, atol)
            and _is_plain(e, rtol, atol)
            and a.shape == e.shape
            and (a.dtype == e.dtype or not (check_dtype or {a.dtype, e.dtype} & _BYTE_FLOATS))
            and (allow_subclasses or type(a) is type(e))
            and (not check_stride or a.stride() == e.stride())
        )

    original = functools.partial(
        _torch_assert_close,
        allow_subclasses=allow_subclasses,
        rtol=rtol,
        atol=atol,
        equal_nan=equal_nan,
        check_device=check_device,
        check_dtype=check_dtype,
        check_layout=check_layout,
        check_stride=check_stride,
    )
    tolerances = (rtol is None and atol is None) or (_is_tolerance(rtol) and _is_tolerance(atol))
    usable = tolerances and type(equal_nan) is bool and not _is_traced()
    ours, others = [], []
    for path, a, e in _leaves(actual, expected, ""):
        if usable and is_ours(a, e):
            ours.append((path, from_torch(a), from_torch(e)))
        else:
            others.append((a, e))
    if not ours or (others and not _holds(original, *zip(*others, strict=True))):
        # Given everything, torch raises just what it would have without us.
        with _pointing_to_us(others, rtol, atol):
            original(actual, expected, msg=msg)
        return
    if (report := failure(_options(rtol, atol, equal_nan), _operands(ours))) is not None:
        message = f"Tensor-likes are not close!\n\n{full_text(report)}"
        message = msg if isinstance(msg, str) else msg(message) if callable(msg) else message
        raise MismatchError(message, report)


def _holds(assertion: Callable[[Any, Any], None], actual: Any, expected: Any) -> bool:
    try:
        assertion(actual, expected)
    except (AssertionError, RuntimeError, TypeError, ValueError):
        return False
    return True


def _operands(
    leaves: list[tuple[str, Tensor, Tensor]],
) -> tuple[Tensor, Tensor] | tuple[Input, Input]:
    match leaves:
        case [("", actual, expected)]:
            return actual, expected
    return (
        Input.of_leaves("actual", [(path, a) for path, a, _ in leaves]),
        Input.of_leaves("expected", [(path, e) for path, _, e in leaves]),
    )


def _leaves(actual: Any, expected: Any, path: str) -> Iterator[tuple[str, Any, Any]]:
    """Containers that do not match are leaves too, for torch to judge."""
    keys: Iterable[Any]
    if (
        isinstance(actual, list | tuple)
        and isinstance(expected, list | tuple)
        and len(actual) == len(expected)
    ):
        keys = range(len(actual))
    elif (
        isinstance(actual, Mapping)
        and isinstance(expected, Mapping)
        and set(actual) == set(expected)
    ):
        keys = actual
    else:
        yield path, actual, expected
        return
    for key in keys:
        yield from _leaves(actual[key], expected[key], f"{path}[{key!r}]")


def _is_traced() -> bool:
    """A tracer would record our answer as a constant."""
    return (
        torch.compiler.is_compiling()
        or torch._C._len_torch_dispatch_stack() > 0
        or torch._C._is_tracing()
    )


def _is_tolerance(value: Any) -> bool:
    return type(value) in (float, int) and 0 <= value < 2**63


def _is_plain(tensor: Any, rtol: Any, atol: Any) -> bool:
    """Whether our `torch` criterion gives torch's own verdict on this tensor."""
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or not tensor.is_cpu:
        return False
    if tensor.layout is not torch.strided or tensor.is_nested or tensor.ndim > 64:
        return False
    if (
        not torch._C._has_storage(tensor)
        or torch._is_functional_tensor(tensor)
        or tensor._is_zerotensor()
    ):
        return False
    if tensor.dtype in _INTEGERS:
        return torch.get_default_dtype() is torch.float32
    # A packed tensor's mask would have one entry to a byte.
    is_exact_byte = tensor.dtype in _BYTE_FLOATS and "x2" not in str(tensor.dtype)
    return tensor.dtype in _FLOATS or (is_exact_byte and not rtol and not atol)


def _job(
    input: Any, other: Any, rtol: Any, atol: Any, equal_nan: Any
) -> tuple[Options, tuple[Tensor, Tensor]] | None:
    """The work for our engine, or `None` to leave it to torch."""
    if _is_traced():
        return None
    if not (_is_tolerance(rtol) and _is_tolerance(atol) and type(equal_nan) is bool):
        return None
    if not (_is_plain(input, rtol, atol) and _is_plain(other, rtol, atol)):
        return None
    if input.dtype != other.dtype:
        return None
    if input.shape != other.shape:
        input, other = torch.broadcast_tensors(input, other)  # type: ignore[no-untyped-call]
    return _options(rtol, atol, equal_nan), (from_torch(input), from_torch(other))


def _options(rtol: float | None, atol: float | None, equal_nan: bool) -> Options:
    return Options({"criterion": "torch", "rtol": rtol, "atol": atol, "equal_nan": equal_nan})


@contextmanager
def _pointing_to_us(pairs: list[tuple[Any, Any]], *tolerances: Any) -> Iterator[None]:
    """Where torch refuses a tolerance for its narrowest floats, says what takes one."""
    try:
        yield
    except (RuntimeError, AssertionError) as error:
        is_narrow = any(
            isinstance(a, torch.Tensor)
            and isinstance(e, torch.Tensor)
            and a.dtype == e.dtype
            and a.dtype in _BYTE_FLOATS
            for a, e in pairs
        )
        if not (is_narrow and any(isinstance(t, float | int) and t > 0 for t in tolerances)):
            raise
        advice = "tensorcmp.assert_close takes a tolerance for every type."
        raise type(error)(f"{error}\n\n{advice}") from error
