"""What the reference gives on some inputs, and how far rounding can move that."""

import contextlib
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from tensorcmp._check.blocks import blockwise, count_non_finite
from tensorcmp._check.calls import Arrays, Caller, Result, are_equal, copies
from tensorcmp._check.frameworks import (
    TORCH,
    allowing_f64,
    is_dense,
    is_float,
    ops,
    widened,
    widening,
)
from tensorcmp._check.precision import Precision, precision_of
from tensorcmp._check.spread import Spread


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
        self.spreads: dict[str, Spread] = {}
        self._runs = 0

    def forget_wide_runs(self) -> None:
        """They take most of the memory. Only `narrow` is of use afterwards."""
        del self.exact, self.spreads

    def add_noisy_runs(self, precision: Precision, total: int) -> None:
        """Until `total` of them are in the spreads."""
        while self._runs <= total:
            self._runs += 1
            self._add(self._wide(precision, self._runs))

    def _add(self, noisy: Result | None) -> None:
        for path, exact in self.exact.items():
            values = noisy.arrays[path] if noisy else exact
            if path in self.spreads:
                self.spreads[path].add(values)
            else:
                self.spreads[path] = Spread(exact, self.narrow.arrays[path], values)

    def _wide(self, precision: Precision | None, run: int) -> Result | None:
        seed = self._caller.seed * 1000 + run
        random = np.random.default_rng(seed % 2**63)
        mode: Any = contextlib.nullcontext()
        is_torch = any(ops(array) is TORCH for array in self._arrays.values())
        if is_torch:
            from tensorcmp._check.noise import Wide

            mode = Wide(precision, seed)
        terms = max((max(x.shape, default=1) for x in self._arrays.values()), default=1)

        def factors(precision: Precision, shape: tuple[int, ...]) -> Any:
            if is_torch:
                # Just enough to break ties, which a kernel may break as it likes.
                return 1 + min(2.0**-40, 8 * precision.roundoff) * random.random(shape)
            # The steps of other frameworks are not seen, so all of the reference is one operator.
            share = max(precision.roundoff, precision.of_sums(terms))
            return 1 + share * random.uniform(-1, 1, shape)

        def moved(array: Any) -> Any:
            wide = widened(array)
            if precision is None or not is_dense(array):
                return wide
            values = np.empty(wide.shape, complex if "complex" in str(wide.dtype) else float)
            blockwise(lambda x: x * factors(precision, x.shape), wide, out=values)
            return ops(wide).like(wide, values)

        def prepared(arrays: Arrays) -> Arrays:
            return {k: moved(x) if is_float(x) else ops(x).copy(x) for k, x in arrays.items()}

        try:
            with allowing_f64(), widening(self._caller.weights.values()):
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
        return sum(map(count_non_finite, (*self.narrow.arrays.values(), *self.exact.values())))

    def coarsest(self, path: str) -> Precision | None:
        """Of the float inputs and this output, or `None` if the output is no float."""
        own = precision_of(self.narrow.arrays[path].dtype)
        inputs = filter(None, (precision_of(x.dtype) for x in self._arrays.values()))
        return own and max([own, *inputs])


def _shapes(result: Result) -> dict[str, tuple[int, ...]]:
    return {path: tuple(array.shape) for path, array in result.arrays.items()}
