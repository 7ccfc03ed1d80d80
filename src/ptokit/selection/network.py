"""Min/max networks across a short axis. Each lane of a table takes a row, and each line a position in the rows.

A network is a list of steps, so one compiled kernel serves every length. A step works on eight lines at once in
registers, which keeps the stores down to two for every three comparisons.
"""

import bisect
import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

import ptokit.lang as pto
from ptokit.dtypes import F32, F64, Array
from ptokit.selection.rows import equal_part

WAYS = 8
STRIP_BYTES = 128  # A step takes its lines in strips of this width.
_ALL = slice(None)
Comparisons = tuple[tuple[int, int], ...]
SORT: Comparisons = (
    *((0, 1), (2, 3), (4, 5), (6, 7), (0, 2), (1, 3), (4, 6), (5, 7), (1, 2), (5, 6)),
    *((0, 4), (1, 5), (2, 6), (3, 7), (2, 4), (3, 5), (1, 2), (3, 4), (5, 6)),
)
MERGE: Comparisons = tuple((low, low | bit) for bit in (4, 2, 1) for low in range(WAYS) if not low & bit)


def lines_for(n: int) -> int:
    """How many lines the network for rows of n elements touches. Those from n on must hold the greatest key."""
    return 1 << (max(n, WAYS) - 1).bit_length()


@functools.lru_cache(maxsize=256)
def steps_for(n: int, ranks: tuple[int, ...] | range) -> Array:
    """A bitonic sorter, without the steps that these ascending ranks do not need.

    A step is its first line, the distance to each next one, and whether it sorts them or only merges them. Each part
    is finished before the next is begun, while it is in the cache.
    """

    def step(first: int, stride: int, descending: bool, sorts: bool) -> Iterator[tuple[int, int, int]]:
        if first + stride < n:
            yield (first + (WAYS - 1) * stride, -stride, sorts) if descending else (first, stride, sorts)

    def merge(base: int, size: int, descending: bool, is_last: bool) -> Iterator[tuple[int, int, int]]:
        if is_last and bisect.bisect_left(ranks, base) == bisect.bisect_left(ranks, base + size):
            return
        size = min(size, lines_for(n - base))
        stride, part = size // WAYS, max(size // WAYS, WAYS)
        for first in range(base, base + stride):
            yield from step(first, stride, descending, False)
        for start in range(base, min(base + size, n), part) if size > WAYS else ():
            yield from merge(start, part, descending, is_last)

    def sort(base: int, size: int, descending: bool) -> Iterator[tuple[int, int, int]]:
        size = min(size, lines_for(n - base))
        if size == WAYS:
            yield from step(base, 1, descending, True)
            return
        # A part that reaches past n is a second half, and so ascends. Its padding therefore stays where it is.
        yield from sort(base, size // 2, not descending)
        yield from sort(base + size // 2, size // 2, descending)
        yield from merge(base, size, descending, size >= n)

    return np.array(list(sort(0, lines_for(n), False)), np.int16).reshape(-1, 3)


def exchanged(a: pto.Tile, b: pto.Tile) -> tuple[pto.Tile, pto.Tile]:
    """The lesser and the greater. A NaN may come out as either, where `minimum` would spend instructions on it."""
    if a.dtype in (F32, F64):
        in_order = a < b
        return pto.where(in_order, a, b), pto.where(in_order, b, a)
    return pto.minimum(a, b), pto.maximum(a, b)


def lines_of(table: pto.Tile, positions: Sequence[int], lanes: slice = _ALL) -> list[pto.Tile]:
    return [table[position, lanes].copy() for position in positions]


def write_ordered(
    table: pto.Tile, positions: Sequence[int], inputs: list[pto.Tile], comparisons: Comparisons, lanes: slice = _ALL
) -> None:
    lines = list(inputs)
    for low, high in comparisons:
        lines[low], lines[high] = exchanged(lines[low], lines[high])
    for position, line in zip(positions, lines, strict=True):
        table[position, lanes] = line


def picked(table: pto.Tile, positions: pto.Tile) -> pto.Tile:
    """Each lane's element from a position of its own."""
    elements = pto.Tile(table.dtype, positions.shape)
    elements.set_valid(positions.valid_rows, positions.valid_cols)
    pto.TGATHER(elements, table, positions * table.shape[1] + pto.arange_like(positions))
    return elements


def run_steps(table: pto.Tile, steps: pto.Tensor, count: int, meanwhile: Callable[[int], None]) -> None:
    """On the first `count` lanes, rounded up to whole strips. `meanwhile` is called with the number of each step.

    The table's lines are a power of two. Masking a position with that proves that it needs no check.
    """
    unit = STRIP_BYTES // table.dtype.itemsize

    def run(positions: list[int], comparisons: Comparisons) -> None:
        for left in range(0, count, unit):
            lanes = slice(left, left + unit)
            write_ordered(table, positions, lines_of(table, positions, lanes), comparisons, lanes)

    for step in range(steps.shape[0]):
        meanwhile(step)
        first, stride = steps[step, 0], steps[step, 1]
        positions = [first + way * stride & table.shape[0] - 1 for way in range(WAYS)]
        if steps[step, 2]:
            run(positions, SORT)
        else:
            run(positions, MERGE)


def next_block(x: pto.Tensor, outer: int, lanes: slice) -> pto.Tensor:
    """As many of the following rows as there are in a block, or all that are left."""
    rows: pto.Tensor = x[outer, lanes.stop : min(2 * lanes.stop - lanes.start, x.shape[1])]
    return rows


def fetch_part(rows: pto.Tensor, number: int, count: int) -> None:
    """Ask for one of some equal parts of a block, which keeps memory busy while a network runs on the last block.

    Only the view that is contiguous is fetched.
    """
    for view in (rows, rows.T):
        start, stop = equal_part(view.shape[0], number, count)
        pto.TPREFETCH_ASYNC(view[start:stop])
