"""Rank selection across a short axis, by a min/max network. Each lane takes a row, so nothing is transposed.

The network is a table, so one compiled kernel serves every length. Its step works on eight positions at once,
which keeps the stores down to two for every three comparisons.
"""

import functools

import numpy as np

import ptokit.lang as pto
from ptokit.dtypes import I32, I64, Array
from ptokit.kernels import vectors as v
from ptokit.selection.contract import Nans, Order, keys_of, order_of, values_of
from ptokit.selection.targets.cpu.eights import MERGE, SORT, WAYS, Comparisons, picked, row_of, write_ordered


@functools.lru_cache(maxsize=64)
def merge_steps(n: int) -> Array:
    """A bitonic merger for sorted runs of eight: for each step, the positions that it reads and that it writes.

    Position n stands for all that are past the end, and holds the greatest key.
    """
    steps = []
    for level in range(4, (n - 1).bit_length() + 1):
        for shift in (*range(level - 3, 0, -3), 0):
            stride, mirrored = 1 << shift, shift == level - 3
            for base in range(0, n, WAYS * stride):
                for offset in range(stride):
                    upper = stride - 1 - offset if mirrored else offset
                    ways = [min(base + way * stride + (offset if way < 4 else upper), n) for way in range(WAYS)]
                    if ways[4 if mirrored else 1] < n:
                        steps.append([ways[:4] + ways[:3:-1] if mirrored else ways, ways])
    return np.array(steps, np.int32).reshape(-1, 2, WAYS)


def _step(table: pto.Tile, reads: list[int], writes: list[int], comparisons: Comparisons) -> None:
    write_ordered(table, writes, [row_of(table, position, table.shape[1]) for position in reads], comparisons)


def _sort(table: pto.Tile, n: int, steps: pto.Tensor) -> None:
    for base in range(0, n, WAYS):
        positions = [min(base + way, n) for way in range(WAYS)]
        _step(table, positions, positions, SORT)
    for step in range(steps.shape[0]):
        reads, writes = ([steps[step, side, way] for way in range(WAYS)] for side in range(2))
        _step(table, reads, writes, MERGE)


def _find_ties(order: Order, source: pto.Tensor, keys: pto.Tile, ranks: pto.Tile) -> tuple[pto.Tile, pto.Tile]:
    """The value and position of the element with each lane's key and rank."""
    count, width = keys.valid_cols, keys.shape[1]
    pending = v.applied(pto.TMOV, v.converted(ranks, keys.dtype))
    for position in range(source.shape[1]):
        others = keys_of(order, v.loaded(source[:, position], 0, count, width))
        pto.TSUB(pending, pending, v.marks(others, v.LT, keys))
    found, positions = v.filled(keys, 0), v.filled(keys, 0)
    for position in range(source.shape[1]):
        values = v.loaded(source[:, position], 0, count, width)
        waiting = v.where(pending, v.GT, -1)
        if order.infinity:
            pto.TSEL(found, waiting, v.reinterpreted(values, keys.dtype), found)
        pto.TSEL(positions, waiting, v.filled(keys, position), positions)
        pto.TSUB(pending, pending, v.marks(keys_of(order, values), v.EQ, keys))
    return v.reinterpreted(found, order.dtype) if order.infinity else values_of(order, keys), positions


@pto.kernel
def select_across(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    ranks: pto.Tensor,
    steps: pto.Tensor,
    nans: pto.Const[Nans],
    shape: pto.Const[tuple[int, int]],
) -> None:
    """Takes what `band.select_ranks` does, for rows shorter than the first side of `shape`."""
    order, n, width = order_of(x.dtype), x.shape[2], shape[1]
    counts_nans = order.infinity and nans is not Nans.ORDERED
    table = pto.Tile(order.key_type, shape)
    table.set_valid(n + 1, width)
    pto.TEXPANDS(table, order.last)
    blocks = (x.shape[1] + width - 1) // width
    for task in range(*v.share(x.shape[0] * blocks)):
        outer, block = v.split(task, blocks)
        start = block * width
        count = min(width, x.shape[1] - start)
        source = x[outer, start : start + count]
        numbers = v.row(order.key_type, width, count)
        pto.TEXPANDS(numbers, n)
        for position in range(n):
            keys = keys_of(order, v.loaded(source[:, position], 0, count, width))
            pto.TINSERT(table, keys, position, 0)
            if counts_nans:
                pto.TSUB(numbers, numbers, v.marks(keys, v.EQ, order.last))
        _sort(table, n, steps)
        for place in range(ranks.shape[2]):
            wanted = _ranks_wanted(ranks[min(outer, ranks.shape[0] - 1), :, place], start, numbers, n, nans)
            keys = picked(table, wanted)
            if indices.shape[0]:
                found, positions = _find_ties(order, source, keys, wanted)
                v.store(values[outer, :, place], start, found)
                v.store(indices[outer, :, place], start, v.converted(positions, I64))
            else:
                v.store(values[outer, :, place], start, values_of(order, keys))


def _ranks_wanted(ranks: pto.Tensor, start: int, numbers: pto.Tile, n: int, nans: Nans) -> pto.Tile:
    numbers = v.converted(numbers, I32)
    if nans is Nans.MEDIAN_OF_REST:
        return v.applied(pto.TSHRS, v.applied(pto.TMAXS, v.applied(pto.TSUBS, numbers, 1), 0), 1)
    wanted = v.like(numbers)
    if ranks.shape[0] == 1:
        pto.TEXPANDS(wanted, ranks[0])
    else:
        pto.TCVT(wanted, v.loaded(ranks, start, numbers.valid_cols, numbers.shape[1]))
    return v.chosen(v.where(numbers, v.EQ, n), wanted, numbers) if nans is Nans.PROPAGATE else wanted
