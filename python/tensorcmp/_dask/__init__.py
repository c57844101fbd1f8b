"""Comparisons on Dask. Nothing here imports it until one of its arrays is met."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tensorcmp._arrays import _is_instance
from tensorcmp._dask.files import Dealer, is_client
from tensorcmp._dask.tasks import Recipe
from tensorcmp._files import File
from tensorcmp._inputs import all_operands
from tensorcmp._native import Comparison, Input, Link, Tensor

if TYPE_CHECKING:
    from tensorcmp._dask.arrays import Workers

__tracebackhide__ = True


def is_dask(value: Any) -> bool:
    return _is_instance(value, "dask.array", "Array")


class Session:
    """One call whose inputs may hold Dask arrays. With no `client`, Dask chooses the scheduler."""

    def __init__(self, recipe: Recipe, client: Any) -> None:
        if client is not None and not is_client(client):
            raise TypeError(f"client must be a distributed.Client, not a {type(client).__name__}")
        if client is not None and client.asynchronous:
            raise TypeError("client must not be asynchronous")
        self.recipe, self.client = recipe, client
        self.keeps = True
        self.linked: tuple[Workers, Link] | None = None
        # An array that is passed twice gets one view, and so the warning that it is the same.
        self.adopted: dict[int, tuple[Any, Tensor]] = {}

    def prepare(
        self, rule: Comparison, values: Sequence[Any], by_name: bool
    ) -> tuple[Comparison, list[Tensor | Input]]:
        """`values` are actual, expected and the baseline or `None`, with a `File` for a path."""
        actual, expected, baseline = values
        sides = all_operands(actual, expected, baseline, by_name, self._adopt)
        if self.linked:
            return self.linked[1].comparison(rule, False), sides
        if self.client is None:
            return rule, sides
        files = values[: len(sides)]
        if not all(isinstance(file, File) for file in files):
            raise ValueError("client needs a Dask array among the inputs, or paths for all of them")
        return Link(Dealer(self.recipe, self.client, files)).comparison(rule, True), sides

    def mask(self, rule: Comparison, *values: Any) -> Any:
        """The element verdicts of two values, at least one of them a Dask array, as another."""
        # The result outlives the call, and must hold on to none of the workers' memory.
        self.keeps = False
        actual, expected = self.prepare(rule, (*values, None), False)[1]
        if isinstance(actual, Input) or isinstance(expected, Input) or not self.linked:
            raise TypeError("isclose takes a Dask array only with another array")
        workers, link = self.linked
        order, sides = link.mask_order(rule, actual, expected)
        return workers.job(order, actual.shape, sides).mask([actual, expected])

    def _adopt(self, value: Any) -> Tensor | None:
        if not is_dask(value):
            return None
        from tensorcmp._dask.arrays import Chunked, Workers

        if not self.linked:
            workers = Workers(self.recipe, self.client, self.keeps)
            self.linked = workers, Link(workers)
        workers, link = self.linked
        if id(value) not in self.adopted:
            workers.arrays.append(chunked := Chunked.of(value, self.client))
            tensor = link.tensor(len(workers.arrays) - 1, chunked.dtype, chunked.grid.shape)
            self.adopted[id(value)] = value, tensor
        return self.adopted[id(value)][1]
