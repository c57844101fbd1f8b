"""The graphs that read Dask arrays where they are."""

import math
import uuid
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import dask
import numpy as np
from dask.array import core, wrap
from dask.highlevelgraph import HighLevelGraph

from tensorcmp._arrays import LazyQuantized, from_numpy, is_dask
from tensorcmp._dask import check_client, geometry, is_client, tasks
from tensorcmp._dask.geometry import Box, Grid, Index, Partition, Repeats
from tensorcmp._dask.tasks import Checks, Codes, Piece, task
from tensorcmp._inputs import Contents, operands
from tensorcmp._native import Goal, Link, Options, Tensor, run

__tracebackhide__ = True

#: The extent and the stride of each axis that a view walks its elements by.
Walk: TypeAlias = Sequence[tuple[int, int]]

#: A Dask array's number, or the type of an operand that the client holds, with its walk. A constant
#: is `None`, as the request carries it.
Location: TypeAlias = tuple[int | str, Walk] | None

#: Partitions by their numbers, each with the client's codes for every box of every operand.
Wave: TypeAlias = Sequence[tuple[int, Sequence[Sequence[bytes]]]]

#: The share of a cluster's free memory that a comparison may fill.
_MOST_KEPT = 0.25


def run_on_arrays(
    options: Options, contents: Contents, by_name: bool, goal: Goal, client: Any
) -> Any:
    """Some operands hold Dask arrays. With no `client`, Dask chooses the scheduler."""
    if client is not None:
        check_client(client)
    # Element verdicts outlive the call, and must hold on to none of the workers' memory.
    is_lazy = goal == Goal.ELEMENT_VERDICTS
    workers = Workers(options.checks, client, keeps=not is_lazy)
    link = Link(workers)
    # An array that is passed twice gets one view, and so the warning that it is the same.
    views: dict[int, Tensor] = {}

    def view(value: Any) -> Any:
        first = len(workers.arrays)
        if is_dask(value) and id(value) not in views:
            workers.arrays.append(chunked := Chunked.of(value, client))
            views[id(value)] = link.tensor(first, chunked.dtype, chunked.grid.shape)
        elif isinstance(value, LazyQuantized) and id(value) not in views:
            workers.arrays += [Chunked(value.values), Chunked(value.steps)]
            # Keeping these would be a decoded copy.
            workers.used |= {first, first + 1}
            views[id(value)] = link.quantized((first, first + 1), value.shape, value.format)
        return views.get(id(value), value)

    viewed: Contents = {
        role: [(path, view(value)) for path, value in own] if isinstance(own, list) else own
        for role, own in contents.items()
    }
    outcome = run(options, operands(viewed, by_name), goal, link)
    if not is_lazy:
        return outcome
    # The core answers by itself if it needs nothing from the workers.
    return workers.deferred.pop() if outcome is None else core.from_array(np.asarray(outcome))


def with_graph(array: Any) -> Any:
    """Under `array.query-planning` an array is an expression, whose chunks have no keys yet."""
    if isinstance(array, core.Array):
        return array
    planned = array.optimize()
    name = next(dask.core.flatten(planned.__dask_keys__()))[0]
    return core.Array(planned.__dask_graph__(), name, planned.chunks, dtype=planned.dtype)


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
        return core.Array(graph, self.name, chunks, meta=np.empty((0,) * len(chunks), dtype))

    def compute(self, steps: Sequence[Any], client: Any) -> list[bytes]:
        # As an array, the graph is pruned and fused as the user's own would be.
        answers = self.array([(tasks.boxed, step) for step in steps], [(1,) * len(steps)], object)
        return list(answers.compute(scheduler=client))


class Chunked:
    """A Dask array whose chunks' sizes are known. On a repeated axis its extent is 1."""

    def __init__(self, array: Any, repeats: Repeats | None = None) -> None:
        self.array, self.grid = array, Grid(array.chunks)
        self.repeats = repeats or (False,) * array.ndim
        self.dtype = from_numpy(np.empty(0, array.dtype)).dtype

    @classmethod
    def of(cls, array: Any, client: Any) -> "Chunked":
        array = with_graph(array)
        if any(map(math.isnan, array.shape)):
            with dask.config.set({} if client is None else {"scheduler": client}):
                array = array.copy().compute_chunk_sizes()
        return cls(array)

    def arranged(self, walk: Walk, shape: Index) -> "Chunked":
        """As a rule has transposed and reshaped it, or as it is broadcast."""
        if 0 in shape and shape != self.grid.shape:
            return Chunked(wrap.empty(shape, dtype=self.array.dtype, chunks=-1))
        array, moving = self.array, [axis for axis in walk if axis[0] > 1 and axis[1]]
        stored = sorted(range(len(moving)), key=lambda k: -moving[k][1])
        if stored != sorted(stored):
            array = _reshaped(array, tuple(moving[k][0] for k in stored))
            array = array.transpose(np.argsort(stored).tolist())
        repeats = geometry.repeated_axes(walk, shape)
        own = tuple(1 if is_repeat else n for n, is_repeat in zip(shape, repeats, strict=True))
        array = _reshaped(array, own)
        return self if array is self.array and not any(repeats) else Chunked(array, repeats)

    def chunks(self, shape: Index) -> Any:
        """Those that it would have if it filled `shape`."""
        axes = zip(self.array.chunks, self.repeats, strict=True)
        chunks = tuple("auto" if is_repeat else own for own, is_repeat in axes)
        return core.normalize_chunks(chunks, shape, dtype=np.dtype(np.float64))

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

    def cuts(self, boxes: Sequence[Box], graph: Graph) -> list[Any]:
        """The steps that give the pieces of some boxes."""
        parts: dict[Index, list[tuple[Box, Box]]] = defaultdict(list)
        for box in boxes:
            for index, part in self.grid.overlaps(geometry.narrowed(box, self.repeats)):
                parts[index].append((part, geometry.widened(part, box, self.repeats)))
        steps = []
        for index, own in parts.items():
            box = self.grid.box(index)
            # The scan goes to the chunks that it takes most of. Of others only a part travels.
            is_sliver = 2 * sum(geometry.volume(part) for part, _ in own) <= geometry.volume(box)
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


class OnClient(NamedTuple):
    """An operand that the client holds. Elements that repeat are sent once."""

    dtype: str
    repeats: Repeats

    def wanted(self, boxes: Sequence[Box]) -> list[Box]:
        return [geometry.narrowed(box, self.repeats) for box in boxes]

    def pieces(self, boxes: Sequence[Box], codes: Sequence[bytes]) -> list[Piece]:
        parts = zip(boxes, self.wanted(boxes), codes, strict=True)
        return [(box, Codes(data, self.dtype, geometry.extents(own))) for box, own, data in parts]


class Job:
    """One request, as a task for each partition. The binding asks what is `wanted`, and runs it."""

    def __init__(
        self, workers: "Workers", request: bytes, shape: Index, locations: Sequence[Location]
    ) -> None:
        self.workers, self.request, self.shape = workers, request, shape
        self.operands = [workers.operand(location, shape) for location in locations]
        self.arrays = [own for own in self.operands if isinstance(own, Chunked)]
        # The chunks that should not move come first: the pair's, and of those the wider elements'.
        pair = [own for own in self.operands[:2] if isinstance(own, Chunked)]
        leads = sorted(pair or self.arrays, key=lambda own: (any(own.repeats), -own.array.itemsize))
        self.chunks = [own.chunks(shape) for own in leads]
        self.partitions = self.plan()

    def plan(self) -> Sequence[Partition]:
        return geometry.partitions([Grid(chunks) for chunks in self.chunks])

    def wanted(self) -> list[list[list[Box]]]:
        """For each partition and each operand, the boxes whose codes the client must send."""
        return [
            [own.wanted(boxes) if isinstance(own, OnClient) else [] for own in self.operands]
            for boxes in map(self._boxes, self.partitions)
        ]

    def run(self, wave: Wave) -> list[bytes]:
        graph = Graph("scan", self.arrays)
        return graph.compute(self.steps(tasks.scan, wave, graph), self.workers.client)

    def steps(self, work: Any, wave: Wave, graph: Graph) -> list[Any]:
        steps = []
        for number, codes in wave:
            boxes = self._boxes(partition := self.partitions[number])
            sent = [
                own.pieces(boxes, data) if isinstance(own, OnClient) else []
                for own, data in zip(self.operands, codes, strict=True)
            ]
            cuts = [
                own.cuts(boxes, graph) if isinstance(own, Chunked) else [] for own in self.operands
            ]
            steps.append((task(work, self.workers.checks, self.request, partition, sent), *cuts))
        return steps

    def _boxes(self, partition: Partition) -> list[Box]:
        return [box for box in geometry.boxes(partition, self.shape) if geometry.volume(box)]


class DeferredJob(Job):
    """A request for element verdicts. It runs nothing, and leaves an array to be computed."""

    def plan(self) -> Sequence[Partition]:
        return Grid(self.chunks[0]).boxes()

    def run(self, wave: Wave) -> list[bytes]:
        graph = Graph("isclose", self.arrays)
        steps = self.steps(tasks.element_verdicts, wave, graph)
        self.workers.deferred.append(graph.array(steps, self.chunks[0], np.bool_))
        return []


class Workers:
    """The arrays of one comparison. The engine calls this as it goes.

    It reads an array a few times, and a score of times to explain a failure. So with `keeps`, a
    cluster keeps the arrays from their first use on, if it has ample room.
    """

    def __init__(self, checks: Checks, client: Any, keeps: bool) -> None:
        self.checks, self.client, self.keeps = checks, client, keeps
        self.arrays: list[Chunked] = []
        self.used: set[int] = set()
        self.deferred: list[Any] = []

    def gather(self, number: int, indices: Sequence[int]) -> bytes:
        return self._array(number).gather(indices, self.client)

    def scan(self, request: bytes, shape: Sequence[int], locations: Sequence[Location]) -> Job:
        return Job(self, request, tuple(shape), locations)

    def defer(self, request: bytes, shape: Sequence[int], locations: Sequence[Location]) -> Job:
        return DeferredJob(self, request, tuple(shape), locations)

    def operand(self, location: Location, shape: Index) -> Chunked | OnClient | None:
        if location is None:
            return None
        which, walk = location
        if isinstance(which, str):
            return OnClient(which, geometry.repeated_axes(walk, shape))
        return self._array(which).arranged(walk, shape)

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
