"""How far rounding moves each element of one output, and the tolerance that follows from it."""

from typing import Any

import numpy as np

from tensorcmp._check.blocks import blockwise, finite_part
from tensorcmp._check.precision import F32, MASK, Precision, precision_of

# How many times its spread an element may be off.
_OF_AN_ELEMENT = 10


class Spread:
    """Over some runs with noise. Errors need few digits, so only an f64 output's are in f64."""

    def __init__(self, exact: Any, narrow: Any, noisy: Any) -> None:
        self._exact, self._narrow = exact, narrow
        precision = precision_of(narrow.dtype)
        self._type = np.finfo(np.float32 if precision and precision >= F32 else np.float64)
        self.rms = np.zeros(exact.shape, self._type.dtype)
        self.runs = 0
        #: The errors of the latest run, which is not in `rms` and so can stand for a sound kernel.
        self.last = self.errors(noisy)
        self.first = self.last

    def add(self, noisy: Any) -> None:
        def pooled(rms: Any, last: Any) -> Any:
            return np.sqrt((self.runs * rms**2 + np.abs(last) ** 2) / (self.runs + 1))

        blockwise(pooled, self.rms, self.last, out=self.rms)
        self.runs += 1
        del self.last
        self.last = self.errors(noisy)

    def errors(self, values: Any) -> Any:
        """Against the exact result. Those that are not finite count as 0."""
        dtype = np.result_type(self.rms, np.complex64 if np.iscomplexobj(self._exact) else bool)
        errors = np.empty(self.rms.shape, dtype)
        blockwise(np.subtract, values, self._exact, out=errors)
        return finite_part(errors)

    def tolerance(self, stored: Precision, precision: Precision, of_the_tensor: float) -> Any:
        """For each element of an output that is `stored` in one type and computed in another."""
        shared = np.zeros(())
        if self.rms.size:
            # Another algorithm's sums may cancel in rows where the reference's do not.
            shared = shared + of_the_tensor * self.rms.mean(dtype=float)
        if self.rms.size and self.rms.ndim:
            # A few runs can all but miss one element, so it shares a little of its row's spread.
            typical = np.maximum(self.rms, np.abs(self.errors(self._narrow)))
            shared = shared + typical.mean(-1, float, keepdims=True) / 4
            del typical

        def of_block(exact: Any, narrow: Any, rms: Any, shared: Any) -> Any:
            own = np.abs(finite_part(narrow - exact)) + _rounding(exact, stored, precision)
            atol = _OF_AN_ELEMENT * (rms + shared) + 2 * own
            return np.clip(atol, self._type.smallest_subnormal, self._type.max)

        arrays = self._exact, self._narrow, self.rms, np.broadcast_to(shared, self.rms.shape)
        return blockwise(of_block, *arrays, out=np.empty_like(self.rms))

    def at_maxima(self, values: Any, axis: int) -> Any:
        """The tolerance of each line's sum, shared among the places of its largest `values`."""
        # Roundings add up at random, or all one way if the values are nearly equal.
        of_line = _OF_AN_ELEMENT * np.linalg.norm(self.rms.astype(float), axis=axis, keepdims=True)
        of_line += self.rms.sum(axis, float, keepdims=True)
        is_top = values == values.max(axis, keepdims=True)
        return is_top * (of_line / np.maximum(is_top.sum(axis, keepdims=True), 1))

    def baseline(self, stored: Precision, precision: Precision, of_the_tensor: float) -> Any:
        """A result with the errors that a sound kernel may well have."""
        live = self.rms[self._exact.real > MASK] if of_the_tensor else ()
        least = of_the_tensor * np.median(live, overwrite_input=True) if len(live) else 0
        del live

        def of_block(exact: Any, narrow: Any, rms: Any, first: Any) -> Any:
            errors = np.maximum(rms, np.abs(finite_part(narrow - exact)))
            errors = np.maximum(errors, np.maximum(np.abs(first), least))
            errors = np.maximum(errors, 0.4 * _rounding(exact, stored, precision))
            return exact + np.where(first.real < 0, -errors, errors)

        arrays = self._exact, self._narrow, self.rms, self.first
        return blockwise(of_block, *arrays, out=np.empty_like(self._exact))


def _rounding(exact: Any, stored: Precision, precision: Precision) -> Any:
    roundoff = max(stored.roundoff, precision.of_sums(1))
    return roundoff * np.abs(finite_part(exact)) + stored.underflow
