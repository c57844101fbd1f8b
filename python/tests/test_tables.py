"""A table's integers are not rounded on their way into one array."""

import numpy as np
import pytest

from tensorcmp import allclose, compare

WIDE = 2**60


class Column:
    """Like pandas' nullable integers, it turns to floats unless it is asked for objects."""

    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=float, copy=None):
        return np.array(self.values, dtype or float)


class Frame:
    """Like a DataFrame, it finds one type for its columns whatever it is asked for."""

    iloc = None

    def __init__(self, **columns):
        self.columns = {name: np.array(column) for name, column in columns.items()}

    def items(self):
        return self.columns.items()

    def __array__(self, dtype=None, copy=None):
        return np.stack(list(self.columns.values()), 1)


# Those of a library that is not installed are skipped.
CONTAINERS = [
    ("numpy", lambda _, n: Column([n, None])),
    ("numpy", lambda _, n: Frame(x=[0.5, 1e30], n=[1, n])),
    ("pandas", lambda pd, n: pd.DataFrame({"dtype": [0.5, 1e30], "n": [1, n]})),
    ("pandas", lambda pd, n: pd.DataFrame({"i": [-1], "u": np.array([n], np.uint64)})),
    ("pandas", lambda pd, n: pd.DataFrame({"z": [1j], "n": [-n]})),
    ("pandas", lambda pd, n: pd.Series([n, None], dtype="Int64")),
    ("pandas", lambda pd, n: pd.array([n, None], dtype="Int64")),
    ("pandas", lambda pd, n: pd.Categorical.from_codes([0, -1], [n])),
    ("polars", lambda pl, n: pl.DataFrame({"x": [0.5, 1e30], "n": [1, n]})),
    ("polars", lambda pl, n: pl.Series([n, None])),
    ("pyarrow", lambda pa, n: pa.table({"x": [0.5, 1e30], "n": [1, n]})),
    ("pyarrow", lambda pa, n: pa.chunked_array([[n], [None]])),
]


@pytest.mark.parametrize(("library", "make"), CONTAINERS)
def test_integers_that_would_be_rounded_are_refused(library, make):
    library = pytest.importorskip(library)
    exact, rounded = make(library, WIDE), make(library, WIDE + 7)
    assert allclose(exact, make(library, WIDE), equal_nan=True)
    assert not allclose(exact, make(library, 2 * WIDE), equal_nan=True)
    with pytest.raises(ValueError, match=r"expected at \[0\]: no element type holds"):
        compare([exact], [rounded], equal_nan=True)


def test_a_table_of_integers_alone_is_compared_exactly():
    assert not allclose(Frame(n=[WIDE]), Frame(n=[WIDE + 7]))
