"""Is this output right? Compare tensors at the speed of memory, and learn what went wrong.

>>> import tensorcmp
>>> tensorcmp.assert_close([1.0, 2.0], [1.0, 2.0 + 1e-12])
>>> tensorcmp.allclose([90], [100], criterion="xla")
True

``tensorcmp.numpy`` and ``tensorcmp.torch`` are drop-in replacements for those libraries' checks.
"""

from tensorcmp import criteria
from tensorcmp._api import allclose, assert_close, compare, isclose
from tensorcmp._capture import capture, capture_onnx, record
from tensorcmp._check import check
from tensorcmp._errors import MismatchError, WeakPassWarning
from tensorcmp._native import VERSION as _VERSION
from tensorcmp._native import Tensor
from tensorcmp._report import Report

__version__: str = _VERSION

__all__ = [
    "MismatchError",
    "Report",
    "Tensor",
    "WeakPassWarning",
    "allclose",
    "assert_close",
    "capture",
    "capture_onnx",
    "check",
    "compare",
    "criteria",
    "isclose",
    "record",
]
