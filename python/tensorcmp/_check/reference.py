"""What the reference gives on some inputs, and how far rounding can move that."""

import contextlib
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorcmp._check.calls import Arrays, Caller, Result, are_equal, copies
from tensorcmp._check.frameworks import TORCH, allowing_f64, is_dense, is_float, ops, widened
from tensorcmp._check.precision import Precision, precision_of


@dataclass
class Spread:
    """Of one output's elements, over some runs with noise."""

    squares: Any
    # The errors of the first run, and of the last, which is not among the squares.
    first: Any
    last: Any
    runs: int = 0

    @property
    def rms(self) -> Any:
        return np.sqrt(self.squares / self.runs)


class Reference:
    """Making one raises whatever the reference raises at the inputs' own precision."""

    def __init__(
        self, function: Callable[..., Any], caller: Caller, arrays: Arrays, mutated: Collection[str]
    ) -> None:
        self._function, self._caller, self._arrays = function, caller, arrays
        own = copies(arrays)
        self.narrow = caller.call(function, own, ())
        changed = [path for path in arrays if not are_equal(own[path], arrays[path])]
        #: The inputs that the kernel is meant to write.
        self.mutated = [path for path in arrays if path in mutated or path in changed]
        for path in self.mutated:
            self.narrow.arrays[path] = ops(own[path]).on_host(own[path])
            self.narrow.devices[path] = ops(own[path]).device(own[path])
        del own
        self.obstacle = "its results then have other shapes"
        wide = self._wide(None, 0)
        #: Code that works on bits, or calls a kernel itself, has no run in f64.
        self.is_wide = wide is not None
        self.exact = {path: ops(x).values(x) for path, x in (wide or self.narrow).arrays.items()}
        self.forget_noise()

    def forget_noise(self) -> None:
        self.spreads: dict[str, Spread] = {}
        self._runs = 0

    def add_noisy_runs(self, precision: Precision, total: int) -> None:
        """Until `total` of them are in the spreads."""
        while self._runs <= total:
            self._runs += 1
            noisy = self._wide(precision, self._runs)
            for path, exact in self.exact.items():
                values = ops(x := noisy.arrays[path]).values(x) if noisy else exact
                error = finite_part(values - exact)
                if spread := self.spreads.get(path):
                    spread.squares += np.abs(spread.last) ** 2
                    spread.last, spread.runs = error, spread.runs + 1
                else:
                    self.spreads[path] = Spread(np.zeros(exact.shape), error, error)

    def _wide(self, precision: Precision | None, run: int) -> Result | None:
        seed = self._caller.seed * 1000 + run
        random = np.random.default_rng(seed % 2**63)
        mode: Any = contextlib.nullcontext()
        is_torch = any(ops(array) is TORCH for array in self._arrays.values())
        if is_torch:
            from tensorcmp._check.noise import Wide

            mode = Wide(precision, seed)
        terms = max((max(x.shape, default=1) for x in self._arrays.values()), default=1)

        def moved(array: Any) -> Any:
            if precision is None or not is_dense(array):
                return widened(array)
            if is_torch:
                # Just enough to break ties, which a kernel may break as it likes.
                factors = 1 + min(2.0**-40, 8 * precision.roundoff) * random.random(array.shape)
            else:
                # The steps of other frameworks are not seen, so all of the reference is one operator.
                share = max(precision.roundoff, precision.of_sums(terms))
                factors = 1 + share * random.uniform(-1, 1, array.shape)
            return widened(array, ops(array).values(array) * factors)

        def prepared(arrays: Arrays) -> Arrays:
            return {k: moved(x) if is_float(x) else ops(x).copy(x) for k, x in arrays.items()}

        try:
            with allowing_f64():
                arrays = prepared(self._arrays)
                with mode:
                    result = self._caller.call(self._function, arrays, self.mutated)
                if precision and not is_torch:
                    result.arrays = prepared(result.arrays)
        except Exception as error:  # noqa: BLE001
            self.obstacle = f"{type(error).__name__}: {error}"
            return None
        return result if _shapes(result) == _shapes(self.narrow) else None

    def non_finite(self) -> int:
        """How many of its results are not finite, at either precision."""
        narrow = (ops(x).values(x) for x in self.narrow.arrays.values())
        return sum(int((~np.isfinite(x)).sum()) for x in (*narrow, *self.exact.values()))

    def coarsest(self, path: str) -> Precision | None:
        """Of the float inputs and this output, or `None` if the output is no float."""
        own = precision_of(self.narrow.arrays[path].dtype)
        inputs = filter(None, (precision_of(x.dtype) for x in self._arrays.values()))
        return own and max([own, *inputs])


def finite_part(values: Any) -> Any:
    is_finite = np.isfinite(values)
    return np.asarray(values) if is_finite.all() else np.where(is_finite, values, 0)


def _shapes(result: Result) -> dict[str, tuple[int, ...]]:
    return {path: tuple(array.shape) for path, array in result.arrays.items()}
