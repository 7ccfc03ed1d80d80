"""Tiny groups, with a group in each vector lane.

Groups of one size are taken together, so nothing is padded. An element's rank is the count of those that come before
it, which for so few costs less than a sort that must carry positions along.
"""

from collections.abc import Iterator

import ptokit.lang as pto
from ptokit.dtypes import I32, I64, DType
from ptokit.selection.contract import Nans, Order, keys_of, order_of, rank_among, worst_like
from ptokit.selection.records import extremes
from ptokit.selection.rows import Row, share, undefined

LONGEST = 24  # Of a group, and the most results that it can have.
LANES = 64
_WINDOW, _WINDOW_ELEMENTS = 4096, 1 << 14  # The most groups that are sorted by size together, and their elements.


def _table(dtype: DType, lines: int, lanes: int) -> pto.Tile:
    table = pto.Tile(dtype, (LONGEST, LANES))
    table.set_valid(lines, lanes)
    return table


def _columns_at(order: Order, row: pto.Tile, starts: pto.Tile, size: int, asked: pto.Tile, nans: Nans) -> pto.Tile:
    """For each line of ranks, the column that has it in each lane's group, or -1. `row` holds the keys."""
    keys = _table(order.key_type, size, starts.valid_cols)
    for column in range(size):
        keys[column] = row[starts + column]
    wanted = asked
    if order.counts_nans(nans):
        numbers = (keys != order.last).astype(keys.dtype).sum(axis=0) + pto.full_like(asked, 0)
        wanted = rank_among(nans, asked, size, numbers, pto.where)
    chosen = pto.full_like(asked, -1)
    for column in range(size):
        own = keys[column].copy()
        rank = (keys[column:] < own).astype(keys.dtype).sum(axis=0)
        if column:
            rank += (keys[:column] <= own).astype(keys.dtype).sum(axis=0)
        chosen = pto.where(wanted == rank, column, chosen)
    return chosen


def _my_windows(bounds: pto.Tensor) -> Iterator[tuple[int, pto.Tile]]:
    """Runs of this core's groups whose elements fit on chip: the first of each, and where its groups end."""
    first, stop = share(bounds.shape[0] - 1)
    while first < stop:
        ends = Row(bounds).load(first + 1, min(_WINDOW, stop - first), _WINDOW)
        count = int((ends - bounds[first] <= _WINDOW_ELEMENTS).sum(axis=1)[0, 0])
        first += max(count, 1)
        if count:
            ends.set_valid(1, count)
            yield first - count, ends


def _blocks(groups: pto.Tile) -> Iterator[pto.Tile]:
    for first in range(0, groups.valid_cols, LANES):
        block = undefined(I32, LANES, min(LANES, groups.valid_cols - first))
        block[:, :] = groups[:, first : first + block.valid_cols]
        yield block


@pto.kernel
def pick_across(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    bounds: pto.Tensor,
    ranks: pto.Tensor,
    descending: pto.Const[bool],
    nans: pto.Const[Nans],
) -> None:
    """For the groups of up to LONGEST elements. `ranks` has a row for each group, and `indices` may be empty."""
    order = order_of(x.dtype, descending, I32)
    for first, ends in _my_windows(bounds):
        base = bounds[first]
        sizes = ends - Row(bounds).load(first, ends.valid_cols, _WINDOW)
        least, most = extremes(sizes)
        if least > LONGEST:
            continue
        elements = Row(x).part(base, ends[0, ends.valid_cols - 1])
        keys = keys_of(order, elements.values(_WINDOW_ELEMENTS))
        for size in range(least, min(most, LONGEST) + 1):
            for groups in _blocks(pto.arange_like(sizes, first)[sizes == size]):
                starts = (bounds[groups] - base).astype(I32)
                asked = _table(order.key_type, ranks.shape[1], groups.valid_cols)
                for slot in range(ranks.shape[1]):
                    asked[slot] = pto.minimum(ranks[:, slot][groups], LONGEST).astype(asked.dtype)
                chosen = _columns_at(order, keys, starts, size, asked, nans) if size else pto.full_like(asked, -1)
                for slot in range(ranks.shape[1]):
                    columns = chosen[slot].astype(I32)
                    found = worst_like(order, columns)
                    if size:
                        found = pto.where(columns < 0, found, elements.gather(starts + pto.maximum(columns, 0)))
                    values[:, slot][groups] = found
                    if indices.shape[0]:
                        indices[:, slot][groups] = pto.where(columns < 0, -1, (starts + columns).astype(I64) + base)
