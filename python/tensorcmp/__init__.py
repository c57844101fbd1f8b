"""Is this output right? Compare tensors at the speed of memory, and learn what went wrong.

>>> import tensorcmp
>>> tensorcmp.assert_close([1.0, 2.0], [1.0, 2.0 + 1e-12])
>>> tensorcmp.allclose([90], [100], criterion="xla")
True

``tensorcmp.numpy`` and ``tensorcmp.torch`` are drop-in replacements for those libraries' checks.
"""

import importlib as _importlib

from tensorcmp._native import VERSION as _VERSION
from tensorcmp._native import Tensor

# Importing `typing` for this would add a sixth to the time that the command takes to start.
TYPE_CHECKING = False

if TYPE_CHECKING:
    from tensorcmp import criteria
    from tensorcmp._api import allclose, assert_close, compare, isclose
    from tensorcmp._capture import capture, capture_onnx, record
    from tensorcmp._check import check
    from tensorcmp._errors import MismatchError, WeakPassWarning
    from tensorcmp._report import Report
else:
    # The command needs none of these, and NumPy takes longer to import than most comparisons do.
    _HOMES = {
        "_api": ("allclose", "assert_close", "compare", "isclose"),
        "_capture": ("capture", "capture_onnx", "record"),
        "_check": ("check",),
        "_errors": ("MismatchError", "WeakPassWarning"),
        "_report": ("Report",),
    }

    def __getattr__(name: str) -> object:
        if name == "criteria":
            return _importlib.import_module("tensorcmp.criteria")
        for home, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(_importlib.import_module(f"tensorcmp.{home}"), name)
                return globals()[name]
        raise AttributeError(f"module 'tensorcmp' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


del TYPE_CHECKING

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
