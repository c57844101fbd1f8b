"""Drop-in replacements for ``numpy.isclose``, ``numpy.allclose`` and ``assert_allclose``.

Plain arrays of real numbers go to our engine. Whatever else NumPy accepts goes to NumPy, so that
every verdict and exception is its own: subclasses, objects, times, complex numbers, and tolerances
that are arrays.
"""

import functools
from typing import Any

import numpy as np

# The originals come from where they are defined, as a program may give ours their public names.
from numpy._core.numeric import allclose as _numpy_allclose
from numpy._core.numeric import isclose as _numpy_isclose
from numpy.testing._private.utils import assert_allclose as _numpy_assert_allclose

from tensorcmp._arrays import try_numpy
from tensorcmp._errors import MismatchError
from tensorcmp._native import Goal, Options, Tensor, run
from tensorcmp._report import full_text
from tensorcmp._run import failure

__all__ = ["allclose", "assert_allclose", "isclose"]
__tracebackhide__ = True

_PLAIN = (np.ndarray, np.memmap, list, tuple)
_WEAK = (bool, int, float)
_Job = tuple[Options, tuple[Tensor, Tensor]]


def isclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: Any = False) -> Any:
    """As :func:`numpy.isclose`."""
    if (job := _job_for_isclose(a, b, rtol, atol, equal_nan)) is None:
        return _numpy_isclose(a, b, rtol, atol, equal_nan)
    return np.asarray(run(*job, Goal.ELEMENT_VERDICTS))[()]


def allclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: Any = False) -> bool:
    """As :func:`numpy.allclose`."""
    if (job := _job_for_isclose(a, b, rtol, atol, equal_nan)) is None:
        return _numpy_allclose(a, b, rtol, atol, equal_nan)
    return run(*job, Goal.VERDICT) is True


def assert_allclose(
    actual: Any,
    desired: Any,
    rtol: Any = 1e-7,
    atol: Any = 0,
    equal_nan: Any = True,
    err_msg: Any = "",
    verbose: Any = True,
    *,
    strict: Any = False,
) -> None:
    """As :func:`numpy.testing.assert_allclose`, with our report in the message."""
    x, y = (np.asarray(v) if type(v) in _PLAIN else np.asanyarray(v) for v in (actual, desired))
    if strict:
        comparable = x.shape == y.shape and x.dtype == y.dtype
    else:
        comparable = x.shape == y.shape or not (x.ndim and y.ndim)
    job = _job(x, y, rtol, atol, equal_nan) if comparable else None
    # NumPy's assertion also matches infinities, which matters only if the bound can overflow.
    if job is None or (x.dtype.kind not in "iub" and _may_overflow(y.dtype, rtol, atol)):
        _numpy_assert_allclose(x, y, rtol, atol, equal_nan, err_msg, verbose, strict=strict)
    elif (report := failure(*job)) is not None:
        header = f"\nNot equal to tolerance rtol={rtol:g}, atol={atol:g}"
        raise MismatchError(f"{header}\n{err_msg}\n{full_text(report)}", report)


def _may_overflow(dtype: np.dtype, rtol: float, atol: float) -> bool:
    return rtol + atol / _largest(dtype) > 0.75


@functools.cache
def _largest(dtype: np.dtype) -> float:
    """The bound's largest value; for integers it is an f64."""
    if dtype.kind in "iub" or dtype.char in "efd":
        return float(np.finfo(dtype if dtype.kind == "f" else float).max)
    import ml_dtypes

    return float(ml_dtypes.finfo(dtype).max)  # type: ignore[no-untyped-call]


def _job_for_isclose(a: Any, b: Any, rtol: Any, atol: Any, equal_nan: Any) -> _Job | None:
    if type(a) is np.ndarray and type(b) is np.ndarray:
        return _job(a, b, rtol, atol, equal_nan)
    x, y = (np.asarray(v) if type(v) in _PLAIN or isinstance(v, np.generic) else v for v in (a, b))
    # A Python number takes the other side's type, which is simple only for NumPy's own floats.
    if type(x) in _WEAK and (fitted := _fitted(x, y)) is not None:
        x = fitted
    elif type(y) in _WEAK and (fitted := _fitted(y, x)) is not None:
        if not (_is_plain(rtol) and _is_plain(atol)):
            return None
        # Its bound is worked out in Python, and only then rounded.
        y, rtol, atol = fitted, 0.0, atol + rtol * abs(float(y))
    return _job(x, y, rtol, atol, equal_nan)


def _fitted(number: Any, array: Any) -> np.ndarray | None:
    """`number` in the array's type, if it fits."""
    is_float = type(array) is np.ndarray and array.dtype.char in "efd"
    fits = is_float and abs(number) <= min(_largest(array.dtype), 2**53)
    return np.array(float(number), array.dtype) if fits else None


def _is_plain(tolerance: Any) -> bool:
    """A NumPy scalar would change the type of the bound, and a non-finite tolerance warns."""
    return type(tolerance) in _WEAK and 0 <= tolerance < 2**63


def _job(x: Any, y: Any, rtol: Any, atol: Any, equal_nan: Any) -> _Job | None:
    """The work for our engine, or `None` to leave it to NumPy."""
    if not (type(x) is type(y) is np.ndarray and _is_plain(rtol) and _is_plain(atol)):
        return None
    if not _is_covered(x.dtype, y.dtype):
        return None
    if x.shape != y.shape:
        try:
            x, y = np.broadcast_arrays(x, y)
        except ValueError:
            return None
    actual, expected = try_numpy(x), try_numpy(y)
    if actual is None or expected is None:
        return None
    options = Options({"criterion": "numpy", "rtol": rtol, "atol": atol, "equal_nan": equal_nan})
    return options, (actual, expected)


@functools.lru_cache(maxsize=1024)
def _is_covered(x: np.dtype, y: np.dtype) -> bool:
    """Whether our `numpy` criterion gives NumPy's own verdict on this pair of types.

    The complex modulus varies in its last place between math libraries, and the types of ml_dtypes
    have their own rules for mixing with others.
    """
    builtin = [dtype.type.__module__ == "numpy" for dtype in (x, y)]
    if any(dtype.kind == "c" for dtype in (x, y)):
        return False
    if all(builtin):
        return True
    floats = all("float" in dtype.name for dtype in (x, y))
    return floats and (x == y or x.char in "fd" or y.char in "fd") and _ml_dtypes_is_recent()


def _ml_dtypes_is_recent() -> bool:
    """Older ones widen to f64 beside a Python number."""
    import ml_dtypes

    return bool((np.zeros(1, ml_dtypes.bfloat16) * 1.0).dtype == ml_dtypes.bfloat16)
