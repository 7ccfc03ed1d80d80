"""Min/max networks across a short axis. Each lane of a table takes a row, so nothing is transposed.

A network is a list of steps, so one compiled kernel serves every length. A step works on eight positions at once,
which keeps the stores down to two for every three comparisons.
"""

import functools
from collections.abc import Sequence

import numpy as np

import ptokit.lang as pto
from ptokit.dtypes import F64, I32, Array
from ptokit.selection.contract import Nans, Order, keys_of, order_of, rank_among, values_of
from ptokit.selection.rows import my_blocks, undefined

WAYS = 8
Comparisons = tuple[tuple[int, int], ...]
SORT: Comparisons = (
    *((0, 1), (2, 3), (4, 5), (6, 7), (0, 2), (1, 3), (4, 6), (5, 7), (1, 2), (5, 6)),
    *((0, 4), (1, 5), (2, 6), (3, 7), (2, 4), (3, 5), (1, 2), (3, 4), (5, 6)),
)
MERGE: Comparisons = tuple((low, low | bit) for bit in (4, 2, 1) for low in range(WAYS) if not low & bit)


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


def exchanged(a: pto.Tile, b: pto.Tile) -> tuple[pto.Tile, pto.Tile]:
    """The lesser and the greater. Floats are never NaN here, and `minimum` would spend instructions on that."""
    if a.dtype == F64:
        return pto.where(a < b, a, b), pto.where(a > b, a, b)
    return pto.minimum(a, b), pto.maximum(a, b)


def lines_of(table: pto.Tile, positions: Sequence[int]) -> list[pto.Tile]:
    return [table[position].copy() for position in positions]


def write_ordered(table: pto.Tile, positions: Sequence[int], inputs: list[pto.Tile], comparisons: Comparisons) -> None:
    lines = list(inputs)
    for low, high in comparisons:
        lines[low], lines[high] = exchanged(lines[low], lines[high])
    for position, line in zip(positions, lines, strict=True):
        table[position] = line


def picked(table: pto.Tile, positions: pto.Tile) -> pto.Tile:
    """Each lane's element from a position of its own."""
    elements = undefined(table.dtype, positions.shape[1], positions.valid_cols)
    pto.TGATHER(elements, table, positions * table.shape[1] + pto.arange_like(positions))
    return elements


def _sort(table: pto.Tile, n: int, steps: pto.Tensor) -> None:
    for base in range(0, n, WAYS):
        positions = [min(base + way, n) for way in range(WAYS)]
        write_ordered(table, positions, lines_of(table, positions), SORT)
    for step in range(steps.shape[0]):
        reads, writes = ([steps[step, side, way] for way in range(WAYS)] for side in range(2))
        write_ordered(table, writes, lines_of(table, reads), MERGE)


def _find_ties(order: Order, rows: pto.Tensor, keys: pto.Tile, ranks: pto.Tile) -> tuple[pto.Tile, pto.Tile]:
    """The value and position of the element with each lane's key and rank."""
    width, earlier = keys.shape[1], ranks.astype(keys.dtype).copy()
    for position in range(rows.shape[1]):
        earlier -= (keys_of(order, pto.load(rows[:, position], width)) < keys).astype(keys.dtype)
    bits, positions = pto.full_like(keys, 0), pto.full_like(keys, 0)
    for position in range(rows.shape[1]):
        values, searching = pto.load(rows[:, position], width), earlier >= 0
        if order.infinity:  # Only a float's key does not tell its bits.
            bits = pto.where(searching, values.view(keys.dtype), bits)
        positions = pto.where(searching, position, positions)
        earlier -= (keys_of(order, values) == keys).astype(keys.dtype)
    return bits.view(order.dtype) if order.infinity else values_of(order, keys), positions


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
    table = pto.Tile(order.key_type, shape)
    table.set_valid(n + 1, width)
    pto.TEXPANDS(table, order.last)
    for outer, lanes in my_blocks(x, width):
        rows = x[outer, lanes]
        numbers = pto.full(width, n, order.key_type)
        numbers.set_valid(1, rows.shape[0])
        for position in range(n):
            keys = keys_of(order, pto.load(rows[:, position], width))
            table[position, : rows.shape[0]] = keys
            if order.counts_nans(nans):
                numbers -= (keys == order.last).astype(keys.dtype)
        _sort(table, n, steps)
        for slot in range(ranks.shape[2]):
            given = ranks[min(outer, ranks.shape[0] - 1), :, slot]
            asked = pto.full_like(numbers, given[0], I32)
            if given.shape[0] > 1:
                asked = pto.load(given[lanes], width).astype(I32)
            wanted = rank_among(nans, asked, n, numbers.astype(I32), pto.where)
            keys = picked(table, wanted)
            if indices.shape[0]:
                found, positions = _find_ties(order, rows, keys, wanted)
                pto.store(values[outer, lanes, slot], found)
                pto.store(indices[outer, lanes, slot], positions.astype(indices.dtype))
            else:
                pto.store(values[outer, lanes, slot], values_of(order, keys))
