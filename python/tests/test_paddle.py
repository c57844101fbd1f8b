"""The `paddle` criterion, against PaddlePaddle itself."""

import paddle
import pytest
from borderline import TOLERANCES, pair

import tensorcmp


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64", "bool"])
@pytest.mark.parametrize(("rtol", "atol"), [*TOLERANCES, (0.0, 1e-15), (-0.1, 1.0)])
def test_borderline_and_special_values(dtype, rtol, atol):
    a, b = pair(0, dtype, dtype, rtol, atol)
    settings = {"rtol": rtol, "atol": atol, "equal_nan": atol == 0}
    close = tensorcmp.isclose(a, b, criterion="paddle", **settings)

    def theirs(chosen):
        return bool(paddle.allclose(*(paddle.to_tensor(x[chosen]) for x in (a, b)), **settings))

    # Paddle gives one verdict, so the elements that we reject go to it one at a time.
    assert close.any() and theirs(close)
    assert not any(theirs([k]) for k in (~close).nonzero()[0][:600])
