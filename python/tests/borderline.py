"""Seeded data on the edge of a tolerance, with special values mixed in."""

import ml_dtypes
import numpy as np

TOLERANCES = [
    (1e-5, 1e-8),
    (0.0, 0.0),
    (1e-3, 0.0),
    (0.0, 1.0),
    (0.125, 0.25),
    (0.013, 1e-4),
    (0.37, 0.011),
    (2.0, 0.0),
    (0.1, 1e5),
]


def pair(seed, actual_dtype, expected_dtype, rtol, atol, size=5000):
    """More elements than a block, so that every fast path has a part in it."""
    random = np.random.default_rng(seed)
    with np.errstate(all="ignore"):
        expected = _sample(random, np.dtype(expected_dtype), size)
        exact = expected.astype(np.float64)
        edge = exact + (atol + rtol * np.abs(exact)) * random.choice([-1, 1], size)
        actual = _nudged(random, edge.astype(actual_dtype))
        wild = random.random(size) < 0.1
        actual[wild] = _sample(random, actual.dtype, size)[wild]
        same = random.random(size) < 0.1
        actual[same] = exact.astype(actual_dtype)[same]
    return actual, expected


def _sample(random, dtype, size):
    values = (random.normal(size=size) * 10.0 ** random.integers(-8, 4, size)).astype(dtype)
    if dtype.kind == "b":
        return random.random(size) < 0.5
    bits = np.frombuffer(random.bytes(size * dtype.itemsize), f"u{dtype.itemsize}")
    if "float" in dtype.name:
        info = ml_dtypes.finfo(dtype)
        bits = bits >> (8 * dtype.itemsize - info.bits)
        specials = [0, -0.0, np.inf, -np.inf, np.nan, info.max, info.min, info.smallest_subnormal]
    else:
        specials = [0, np.iinfo(dtype).min, np.iinfo(dtype).max]
    specials = random.choice(np.array(specials, object), size).astype(dtype)
    kind = random.integers(5, size=size)
    values[kind == 0], values[kind == 1] = bits.view(dtype)[kind == 0], specials[kind == 1]
    return values


def _nudged(random, values):
    """Up to two steps either way."""
    if values.dtype.kind == "b":
        return values
    codes = values.view(f"u{values.itemsize}")
    codes = codes + random.integers(-2, 3, len(codes)).astype(codes.dtype)
    if "float" in values.dtype.name and values.itemsize == 1:
        codes &= (1 << ml_dtypes.finfo(values.dtype).bits) - 1
    return codes.view(values.dtype)


def outcome(function, *arguments, **keywords):
    """What a call returns, in a form that can be compared, or the type that it raises."""
    try:
        result = function(*arguments, **keywords)
    except AssertionError:
        return AssertionError
    except Exception as error:  # noqa: BLE001 - its type is the outcome
        return type(error)
    described = [str(getattr(result, name, None)) for name in ("dtype", "shape")]
    has_values = hasattr(result, "tolist") and not getattr(result, "is_meta", False)
    return type(result), described, result.tolist() if has_values else repr(result)
