"""How chunked arrays are cut into partitions, and which parts of which chunks each takes."""

import bisect
import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from tensorcmp._native import Link

#: The start and the end along each axis.
Box: TypeAlias = tuple[tuple[int, int], ...]
Index: TypeAlias = tuple[int, ...]

#: For each axis, whether an operand is broadcast along it.
Repeats: TypeAlias = tuple[bool, ...]


class Span(NamedTuple):
    """A range of row-major indices, made of whole tiles."""

    start: int
    end: int


Partition: TypeAlias = Span | Box

#: Up to this many elements, moving chunks costs little, and buys the very sums of one machine.
MOST_REGROUPED = 1 << 26

#: A chunk whose rows are shorter is slow to scan in place, and its summary is large.
LEAST_RUN = 512

#: A span may be this long however small the chunks are.
_AMPLE_SPAN = 1 << 22


class Grid:
    """An array's chunks."""

    def __init__(self, chunks: Sequence[Sequence[int]]) -> None:
        self.edges = [[0, *itertools.accumulate(axis)] for axis in chunks]
        self.shape = tuple(edges[-1] for edges in self.edges)
        self.largest = tuple(map(max, chunks))
        # The last axis that is cut.
        self.cut = max((k for k, n in enumerate(self.shape) if self.largest[k] < n), default=0)

    def is_in_order(self) -> bool:
        """Whether each chunk is one range of row-major indices."""
        return math.prod(self.largest[: self.cut]) == 1

    def box(self, index: Index) -> Box:
        return tuple((edges[k], edges[k + 1]) for edges, k in zip(self.edges, index, strict=True))

    def boxes(self) -> list[Box]:
        """Every chunk's, in row-major order."""
        return list(itertools.product(*map(itertools.pairwise, self.edges)))

    def overlaps(self, box: Box) -> Iterator[tuple[Index, Box]]:
        """Each chunk that has elements of `box`, with those."""
        for along in itertools.product(*map(_overlaps, self.edges, box)):
            yield tuple(k for k, _ in along), tuple(bounds for _, bounds in along)


def _overlaps(edges: list[int], bounds: tuple[int, int]) -> list[tuple[int, tuple[int, int]]]:
    start, end = bounds
    near = range(bisect.bisect_right(edges, start) - 1, bisect.bisect_left(edges, end))
    cuts = ((k, (max(start, edges[k]), min(end, edges[k + 1]))) for k in near)
    return [(k, (low, high)) for k, (low, high) in cuts if low < high]


def partitions(grids: Sequence[Grid]) -> Sequence[Partition]:
    """Partitions that keep to one grid's chunks as far as they can, so that those need not move."""
    lead = max(grids, key=Grid.is_in_order)
    size, run = math.prod(lead.shape), math.prod(lead.largest[lead.cut :])
    if not lead.is_in_order() and size > MOST_REGROUPED and run >= LEAST_RUN:
        return [box for box in lead.boxes() if volume(box)]
    tile = Link.TILE_LEN
    count = math.ceil(size / tile)
    seams = sorted({0, count} | {round(start / tile) for start in _starts(lead)})
    chunk = min(math.prod(grid.largest) for grid in grids)
    most = math.ceil(max(chunk, _AMPLE_SPAN) / tile) + 2
    return [
        Span(start * tile, min(min(start + most, end) * tile, size))
        for first, end in itertools.pairwise(seams)
        for start in range(first, end, most)
    ]


def _starts(grid: Grid) -> list[int]:
    """The row-major indices at which one set of chunks ends and the next begins."""
    starts = [0]
    for axis, edges in enumerate(grid.edges):
        stride = math.prod(grid.shape[axis + 1 :])
        starts = [start + edge * stride for start in starts for edge in edges[:-1]]
        if grid.largest[axis] > 1:
            break
    return starts


def boxes(partition: Partition, shape: Index) -> list[Box]:
    """A partition as boxes, in row-major order."""
    return _span_boxes(*partition, shape) if isinstance(partition, Span) else [partition]


def _span_boxes(start: int, end: int, shape: Index) -> list[Box]:
    if start == end or not shape:
        return [()] * (end - start)
    row_len = math.prod(shape[1:])

    def in_row(start: int, end: int) -> list[Box]:
        row, column = divmod(start, row_len)
        inner = _span_boxes(column, column + end - start, shape[1:])
        return [((row, row + 1), *box) for box in inner]

    first, last = -(-start // row_len), end // row_len
    if first > last:
        return in_row(start, end)
    whole = [((first, last), *((0, n) for n in shape[1:]))] if first < last else []
    return [*in_row(start, first * row_len), *whole, *in_row(last * row_len, end)]


def repeated_axes(walk: Sequence[tuple[int, int]], shape: Index) -> Repeats:
    """From the extent and the stride of each axis that a view walks its elements by.

    Those axes may join or split the shape's. One of the shape's is repeated if it is within a run
    of them that have no stride.
    """
    runs, start = [], 1
    for is_repeat, axes in itertools.groupby((a for a in walk if a[0] > 1), lambda a: a[1] == 0):
        end = start * math.prod(extent for extent, _ in axes)
        runs += [(start, end)] if is_repeat else []
        start = end
    bounds = itertools.pairwise(itertools.accumulate(shape, operator.mul, initial=1))
    return tuple(
        low < high and any(low % start == 0 and end % high == 0 for start, end in runs)
        for low, high in bounds
    )


def narrowed(box: Box, repeats: Repeats) -> Box:
    """Where a box's elements are in an array that has an extent of 1 on the repeated axes."""
    return widened(box, ((0, 1),) * len(box), repeats)


def widened(part: Box, box: Box, repeats: Repeats) -> Box:
    """What a part of `narrowed(box)` stands for."""
    axes = zip(part, box, repeats, strict=True)
    return tuple(whole if is_repeat else own for own, whole, is_repeat in axes)


def extents(box: Box) -> Index:
    return tuple(end - start for start, end in box)


def origin(box: Box) -> Index:
    return tuple(start for start, _ in box)


def volume(box: Box) -> int:
    return math.prod(extents(box))
