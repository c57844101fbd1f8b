"""The graphs that read Dask arrays where they are."""

import math
import uuid
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import dask
import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph

from tensorcmp._arrays import from_numpy
from tensorcmp._dask import geometry, tasks
from tensorcmp._dask.files import is_client
from tensorcmp._dask.geometry import Box, Grid, Index, Share
from tensorcmp._dask.tasks import Recipe, Shipped, task
from tensorcmp._native import Tensor, Worker

__tracebackhide__ = True

#: A Dask array's number and the axes that it is walked by; the type of a side that the client
#: holds; or `None` for a constant, which the order carries.
Side: TypeAlias = tuple[int, list[tuple[int, int]]] | str | None

#: The share of a cluster's free memory that a comparison may fill.
_MOST_KEPT = 0.25


class Graph:
    """One layer of tasks over some arrays."""

    def __init__(self, purpose: str, inputs: Iterable["Chunked"]) -> None:
        self.name = f"tensorcmp-{purpose}-{uuid.uuid4().hex}"
        self.inputs = [chunked.array for chunked in inputs]
        self.layer: dict[Any, Any] = {}

    def add(self, step: Any) -> Any:
        """The key of a step that is a task of its own."""
        key = (f"cut-{self.name}", len(self.layer))
        self.layer[key] = step
        return key

    def array(self, steps: Sequence[Any], chunks: Sequence[Sequence[int]], dtype: type) -> Any:
        """With a step for each chunk, in row-major order."""
        indices = np.ndindex(*map(len, chunks))
        self.layer |= {(self.name, *k): step for k, step in zip(indices, steps, strict=True)}
        graph = HighLevelGraph.from_collections(self.name, self.layer, self.inputs)
        return da.Array(graph, self.name, chunks, meta=np.empty((0,) * len(chunks), dtype))

    def compute(self, steps: Sequence[Any], client: Any) -> list[bytes]:
        # As an array, the graph is pruned and fused as the user's own would be.
        answers = self.array([(tasks.boxed, step) for step in steps], [(1,) * len(steps)], object)
        return list(answers.compute(scheduler=client))


class Chunked:
    """A Dask array whose chunks' sizes are known."""

    def __init__(self, array: Any) -> None:
        self.array, self.grid = array, Grid(array.chunks)
        self.dtype = from_numpy(np.empty(0, array.dtype)).dtype

    @classmethod
    def of(cls, array: Any, client: Any) -> "Chunked":
        if any(map(math.isnan, array.shape)):
            with dask.config.set({} if client is None else {"scheduler": client}):
                array = array.copy().compute_chunk_sizes()
        return cls(array)

    def arranged(self, axes: Sequence[tuple[int, int]], shape: Index) -> "Chunked":
        """As a rule has transposed and reshaped it."""
        stored = sorted(range(len(axes)), key=lambda k: -axes[k][1])
        array = self.array
        if len(axes) > 1:
            array = _reshaped(array, tuple(axes[k][0] for k in stored))
            array = array.transpose(np.argsort(stored).tolist())
        array = _reshaped(array, shape)
        return self if array is self.array else Chunked(array)

    def gather(self, indices: Sequence[int], client: Any) -> bytes:
        """The codes at some row-major indices, by one task for each chunk that has any."""
        flat = np.array(indices, np.int64)
        counts = [len(edges) - 1 for edges in self.grid.edges]
        chunk, within = np.zeros_like(flat), np.zeros_like(flat)
        places = np.unravel_index(flat, self.grid.shape) if counts else ()
        for at, edges in zip(places, map(np.array, self.grid.edges), strict=True):
            k = np.searchsorted(edges, at, "right") - 1
            chunk = chunk * (len(edges) - 1) + k
            within = within * (edges[k + 1] - edges[k]) + at - edges[k]
        order = np.argsort(chunk, kind="stable")
        chunks, firsts = np.unique(chunk[order], return_index=True)
        steps = []
        for number, own in zip(chunks, np.split(within[order], firsts[1:]), strict=True):
            index = tuple(map(int, np.unravel_index(number, counts)))
            step = task(tasks.gather, self.dtype, self.grid.box(index), own)
            steps.append((step, (self.array.name, *index)))
        codes = np.frombuffer(b"".join(Graph("gather", [self]).compute(steps, client)), np.uint8)
        return codes.reshape(len(flat), -1)[np.argsort(order)].tobytes()

    def cuts(self, share: Share, graph: Graph) -> list[Any]:
        """The steps that give a share's patches."""
        parts: dict[Index, list[Box]] = defaultdict(list)
        for box in geometry.boxes(share, self.grid.shape):
            for index, part in self.grid.overlaps(box):
                parts[index].append(part)
        steps = []
        for index, own in parts.items():
            box = self.grid.box(index)
            # The scan goes to the chunks that it takes most of. Of others only a part travels.
            is_sliver = 2 * sum(map(geometry.volume, own)) <= geometry.volume(box)
            step = (task(tasks.cut, self.dtype, box, own, is_sliver), (self.array.name, *index))
            steps.append(graph.add(step) if is_sliver else step)
        return steps


def _reshaped(array: Any, shape: Index) -> Any:
    if array.shape == shape:
        return array
    try:
        return array.reshape(shape)
    except NotImplementedError:
        return array.ravel().reshape(shape)


class Job:
    """One pass over one pair."""

    def __init__(
        self, recipe: Recipe, client: Any, order: bytes, sides: Sequence[Chunked | str | None]
    ) -> None:
        self.recipe, self.client, self.order, self.sides = recipe, client, order, sides
        # The side with the wider elements comes first, as the one that should not move.
        arrays = (side for side in sides if isinstance(side, Chunked))
        self.arrays = sorted(arrays, key=lambda side: -side.array.itemsize)
        self.planned: Sequence[Share] = ()

    def shares(self) -> Sequence[Share]:
        self.planned = geometry.shares([side.grid for side in self.arrays])
        return self.planned

    def scan(self, wave: Sequence[tuple[int, Sequence[bytes | None]]]) -> list[bytes]:
        """The answers for some shares, each given by its number and the client's codes for it."""
        graph = Graph("scan", self.arrays)
        steps = [self._step(tasks.scan, self.planned[k], codes, graph) for k, codes in wave]
        return graph.compute(steps, self.client)

    def mask(self, tensors: Sequence[Tensor]) -> Any:
        """The element verdicts, yet to be computed."""
        graph, lead, steps = Graph("isclose", self.arrays), self.arrays[0], []
        for box in lead.grid.boxes():
            codes = [
                Worker.codes_of(tensor, box) if isinstance(side, str) else None
                for side, tensor in zip(self.sides, tensors, strict=True)
            ]
            steps.append(self._step(tasks.mask, box, codes, graph))
        return graph.array(steps, lead.array.chunks, np.bool_)

    def _step(self, work: Any, share: Share, codes: Sequence[bytes | None], graph: Graph) -> Any:
        shipped: list[Shipped] = [
            (side, own) if isinstance(side, str) and own else None
            for side, own in zip(self.sides, codes, strict=True)
        ]
        cuts = [side.cuts(share, graph) if isinstance(side, Chunked) else [] for side in self.sides]
        shape = self.arrays[0].grid.shape
        return (task(work, self.recipe, self.order, shape, share, shipped), *cuts)


class Workers:
    """The arrays of one comparison. The engine calls this as it goes.

    It reads an array a few times, and a score of times to explain a failure. So with `keeps`, a
    cluster keeps the arrays from their first use on, if it has ample room.
    """

    def __init__(self, recipe: Recipe, client: Any, keeps: bool) -> None:
        self.recipe, self.client, self.keeps = recipe, client, keeps
        self.arrays: list[Chunked] = []
        self.used: set[int] = set()

    def gather(self, number: int, indices: Sequence[int]) -> bytes:
        return self._array(number).gather(indices, self.client)

    def job(self, order: bytes, shape: Sequence[int], sides: Sequence[Side]) -> Job:
        found = [
            self._array(side[0]).arranged(side[1], tuple(shape))
            if isinstance(side, tuple)
            else side
            for side in sides
        ]
        return Job(self.recipe, self.client, order, found)

    @cached_property
    def cluster(self) -> Any:
        """The client that runs the graphs, or `None` for a scheduler on this machine."""
        owner = getattr(dask.base.get_scheduler(scheduler=self.client), "__self__", None)
        return owner if is_client(owner) else None

    @cached_property
    def has_room(self) -> bool:
        workers = self.cluster.scheduler_info(n_workers=-1)["workers"].values()
        free = sum(max(0, (w["memory_limit"] or 0) - w["metrics"]["memory"]) for w in workers)
        return bool(sum(chunked.array.nbytes for chunked in self.arrays) <= free * _MOST_KEPT)

    def _array(self, number: int) -> Chunked:
        chunked = self.arrays[number]
        if number not in self.used and self.keeps and self.cluster is not None and self.has_room:
            chunked.array = self.cluster.persist(chunked.array)
        self.used.add(number)
        return chunked
