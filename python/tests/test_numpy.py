"""The `numpy` criterion and `tensorcmp.numpy`, against NumPy itself."""

import inspect
import itertools
import runpy

import ml_dtypes
import numpy as np
import pytest
from borderline import TOLERANCES, outcome, pair
from numpy._core.tests import test_numeric
from numpy.testing.tests import test_utils

import tensorcmp
import tensorcmp.numpy as ours

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

FUNCTIONS = [
    (ours.isclose, np.isclose),
    (ours.allclose, np.allclose),
    (ours.assert_allclose, np.testing.assert_allclose),
]
BUILTIN = [np.dtype(code) for code in "?bBhHiIqQefd"]
NARROW = [
    np.dtype(getattr(ml_dtypes, name))
    for name in dir(ml_dtypes)
    if "float" in name and name != "float8_e5m3fnu"
]
WITH_WIDE = [types for t in NARROW for types in ((t, t), (t, np.dtype("f")), (np.dtype("d"), t))]
PAIRS = [*itertools.product(BUILTIN, repeat=2), *WITH_WIDE]


def assert_same_outcome(*arguments, **keywords):
    for mine, theirs in FUNCTIONS:
        expected = outcome(theirs, *arguments, **keywords)
        assert outcome(mine, *arguments, **keywords) == expected, (mine, arguments, keywords)


@pytest.mark.parametrize(("mine", "theirs"), FUNCTIONS)
def test_signatures(mine, theirs):
    def described(function):
        return [
            (p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()
        ]

    assert described(mine) == described(theirs)


@pytest.mark.parametrize("dtypes", PAIRS, ids=lambda dtypes: f"{dtypes[0]}-{dtypes[1]}")
def test_borderline_and_special_values(dtypes):
    for seed, (rtol, atol) in enumerate(TOLERANCES):
        a, b = pair(seed, *dtypes, rtol, atol)
        settings = {"rtol": rtol, "atol": atol, "equal_nan": seed % 2 == 0}
        close = np.isclose(a, b, **settings)
        assert (tensorcmp.isclose(a, b, criterion="numpy", **settings) == close).all(), settings
        assert (ours.isclose(a, b, **settings) == close).all()
        assert ours.allclose(a[close], b[close], **settings)
        assert_same_outcome(a[close], b[close], **settings)
        for k in range(12):
            assert_same_outcome(a[k : k + 1], b[k : k + 1], **settings)


@pytest.mark.parametrize("dtype", [*"efdi", ml_dtypes.bfloat16])
def test_python_numbers_take_the_arrays_type(dtype):
    for seed, (rtol, atol) in enumerate(TOLERANCES):
        near, numbers = pair(seed, dtype, float, rtol, atol, size=40)
        for k, number in enumerate([*numbers.tolist(), 1, True, 10**30]):
            assert_same_outcome(near[k % 40 :][:3], number, rtol, atol)
            assert_same_outcome(number, near[k % 40 :][:3], rtol, atol)


def test_every_kind_of_argument():
    row = np.array([1.0, 2.0])
    values = [
        *(1.0, np.float32(1), np.array(1.0), None, "a", [], [1, 2], (1.0, 2.001), [[1], [1, 2]]),
        *(row, row[:, None], np.ones(3), row.astype(">f4"), row + 1e-9j, row.astype(object)),
        *(row.astype(np.longdouble), row.astype("m8[s]"), row.astype(ml_dtypes.int4)),
        *(np.ma.masked_array([1, 5], [0, 1]), row.astype(ml_dtypes.float8_e5m2), np.zeros((0, 2))),
    ]
    for a, b in itertools.product(values, repeat=2):
        assert_same_outcome(a, b)
        assert_same_outcome(a, b, strict=True)
    for tolerance in (
        -1,
        np.inf,
        np.nan,
        np.float64(0.1),
        [0.1, 0],
        "a",
        None,
        10**400,
        2**64,
        True,
        1j,
    ):
        for b in (np.float16([1.1, 2]), 1.1):
            assert_same_outcome(row, b, rtol=tolerance)
            assert_same_outcome(row, b, atol=tolerance)


def test_plain_arrays_never_reach_numpy(monkeypatch):
    for name in ours.__all__:
        monkeypatch.delattr(ours, f"_numpy_{name}")
    x = np.ones((2, 3), np.float32)
    assert ours.isclose(x, [1, 1, 2]).tolist() == [[True, True, False]] * 2
    assert ours.allclose(x, 1) and ours.allclose(x.astype(ml_dtypes.bfloat16), x)
    with pytest.raises(AssertionError, match=r"rtol=1e-07, atol=0\nmy note\nFAIL f32 against i64"):
        ours.assert_allclose(x, 2, err_msg="my note")


@pytest.fixture
def replaced(monkeypatch):
    """NumPy's tests see our functions."""

    class Patched:
        isclose, allclose = staticmethod(ours.isclose), staticmethod(ours.allclose)

        def __getattr__(self, name):
            return getattr(np, name)

    monkeypatch.setattr(test_numeric, "np", Patched())
    monkeypatch.setattr(test_utils, "assert_allclose", ours.assert_allclose)


@pytest.mark.usefixtures("replaced")
class TestNumpysOwnIsclose(test_numeric.TestIsclose):
    pass


@pytest.mark.usefixtures("replaced")
class TestNumpysOwnAllclose(test_numeric.TestAllclose):
    pass


@pytest.mark.usefixtures("replaced")
class TestNumpysOwnAssertAllclose(test_utils.TestAssertAllclose):
    """Its checks still need an `AssertionError`, but the wording of that is our own."""

    @pytest.fixture(autouse=True)
    def any_wording(self, monkeypatch):
        class Patched:
            def raises(self, kind, match=None):
                return pytest.raises(kind, match=None if kind is AssertionError else match)

            def __getattr__(self, name):
                return getattr(pytest, name)

        monkeypatch.setattr(test_utils, "pytest", Patched())


@pytest.mark.parametrize("is_imported_later", [False, True])
def test_ours_may_take_the_place_of_numpys(monkeypatch, is_imported_later):
    places = [(np, "isclose"), (np, "allclose"), (np.testing, "assert_allclose")]
    functions = dict(vars(ours))
    for module, name in places:
        monkeypatch.setattr(module, name, lambda *a, name=name, **k: functions[name](*a, **k))
    if is_imported_later:
        functions.update(runpy.run_path(ours.__file__))
    assert np.isclose(1j, [1j, 2j]).tolist() == [True, False]
    assert np.allclose(1, 1) and not np.allclose(1j, 2j)
    np.testing.assert_allclose(1j, 1j)
    with pytest.raises(AssertionError, match="Mismatched elements"):
        np.testing.assert_allclose(1j, 2j)
