"""Ranks, medians, quantiles and sorts of many short rows, each sorted in a vector lane by a min/max network.

The kernels take their rows in one of two ways. Without `offsets`, x has the usual three axes. With them, a row's
elements lie at those places along x's last axis, which is how a window of several axes is read where it lies.
They take `width` rows at a time, whose keys must fill whole strips of the network.
"""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import ptokit.lang as pto
from ptokit.dtypes import F64, I8, I32, U8, DType, signed
from ptokit.selection import blending, network
from ptokit.selection.contract import Nans, Order, is_nan, keys_of, order_of, rank_among, values_of
from ptokit.selection.rows import equal_part, my_blocks

LONGEST_ROW = 1024
# A line of the table has room for this. An odd number of cache lines spreads the lines over the cache's sets.
LINE_BYTES = 17 * 64


class Sorted(NamedTuple):
    """A block of rows after the network. Doubles stand for themselves in the table, and a NaN as infinity."""

    order: Order
    table: pto.Tile
    unsorted: pto.Tile | None
    n: int
    numbers: pto.Tile  # How many of each row's elements are not NaN.

    def at(self, rank: int) -> pto.Tile:
        return self.table[rank, : self.numbers.valid_cols].copy()

    def values(self, keys: pto.Tile, ranks: pto.Tile | int) -> pto.Tile:
        """The values of keys from the table, but NaN in the rows that have no number of such a rank."""
        if keys.dtype == F64:
            return pto.where(self.numbers > ranks, keys + 0.0, math.nan)
        if self.order.has_nans:
            keys = pto.where(self.numbers > ranks, keys, self.order.last)
        return values_of(self.order, keys)

    def located(self, values: pto.Tile, ranks: pto.Tile) -> tuple[pto.Tile, pto.Tile]:
        """The elements that have these values and ranks, with their own bits, and their positions."""
        assert self.unsorted is not None
        order, keys = self.order, keys_of(self.order, values)
        earlier, positions = ranks.astype(keys.dtype).copy(), pto.full_like(keys, 0)
        for position in range(self.n - 1, -1, -1):
            own = keys_of(order, self.unsorted[position])
            earlier -= (own < keys).astype(keys.dtype)
            positions = pto.where(own == keys, position, positions)
        if earlier.max() > 0:  # Some row's element is not the first of its ties.
            for position in range(self.n):
                positions = pto.where(earlier >= 0, position, positions)
                earlier -= (keys_of(order, self.unsorted[position]) == keys).astype(keys.dtype)
        # Only a float's key does not tell its bits.
        return network.picked(self.unsorted, positions.astype(I32)) if order.infinity else values, positions


def _fetch(rows: pto.Tensor, offsets: pto.Tensor | None, count: int, number: int) -> None:
    if offsets is None:
        network.fetch_part(rows, number, count)
    else:
        for position in range(*equal_part(offsets.shape[0], number, count)):
            pto.TPREFETCH_ASYNC(rows[:, offsets[position]])


def _sorted_blocks(
    order: Order, x: pto.Tensor, offsets: pto.Tensor | None, steps: pto.Tensor, width: int, counts: bool
) -> Iterator[tuple[int, slice, Sorted]]:
    """This core's share of the rows. NaNs are only counted if that is asked for, or the table cannot tell them."""
    n, doubles = x.shape[2] if offsets is None else offsets.shape[0], order.dtype == F64
    room = LINE_BYTES // order.key_type.itemsize
    table = pto.Tile(F64 if doubles else order.key_type, (LONGEST_ROW, room))
    for position in range(network.lines_for(n)):
        table[position, :width] = math.inf if doubles else order.last
    for outer, lanes in my_blocks(x, width):
        rows = x[outer, lanes]
        unsorted = pto.load(rows.T, table.shape) if offsets is None else None
        numbers = pto.full(room, n, signed(order.dtype) if order.has_nans else I32)
        numbers.set_valid(1, rows.shape[0])
        for position in range(n):
            if offsets is not None:
                line = pto.load(rows[:, offsets[position]], room)
            elif unsorted is not None:
                line = unsorted[position].copy()
            keys = pto.where(line < math.inf, line, math.inf) if doubles else keys_of(order, line)
            table[position, : rows.shape[0]] = keys
            if order.has_nans and (counts or doubles):
                numbers -= (is_nan(order, line) if doubles else keys == order.last).astype(numbers.dtype)
        fetch = functools.partial(_fetch, network.next_block(x, outer, lanes), offsets, steps.shape[0])
        network.run_steps(table, steps, rows.shape[0], fetch)
        yield outer, lanes, Sorted(order, table, unsorted, n, numbers.astype(I32))


def _narrowest_order(dtype: DType) -> Order:
    """Bytes are compared as bytes, twice as many at a time."""
    return order_of(dtype, narrowest=I8 if dtype == I8 else U8)


@pto.kernel
def select_across(
    values: pto.Tensor,
    indices: pto.Tensor | None,
    x: pto.Tensor,
    ranks: pto.Tensor,
    offsets: pto.Tensor | None,
    steps: pto.Tensor,
    width: int,
    nans: pto.Const[Nans],
) -> None:
    """Takes what `band.select_ranks` does."""
    order = _narrowest_order(x.dtype) if indices is None else order_of(x.dtype)
    for outer, lanes, block in _sorted_blocks(order, x, offsets, steps, width, order.counts_nans(nans)):
        for slot in range(ranks.shape[2]):
            given = ranks[min(outer, ranks.shape[0] - 1), :, slot]
            asked = pto.full_like(block.numbers, given[0])
            if given.shape[0] > 1:
                asked = pto.load(given[lanes], asked.shape[1]).astype(I32)
            wanted = rank_among(nans, asked, block.n, block.numbers, pto.where)
            lowest = wanted.min()
            keys = block.at(lowest) if lowest == wanted.max() else network.picked(block.table, wanted)
            found = block.values(keys, wanted)
            if indices is not None:
                found, positions = block.located(found, wanted)
                pto.store(indices[outer, lanes, slot], positions.astype(indices.dtype))
            pto.store(values[outer, lanes, slot], found)


@pto.kernel
def blend_across(
    results: pto.Tensor,
    empties: pto.Tensor | None,
    x: pto.Tensor,
    ranks: pto.Tensor,
    weights: pto.Tensor | None,
    offsets: pto.Tensor | None,
    steps: pto.Tensor,
    width: int,
    paired: pto.Const[bool],
) -> None:
    """Each result is the value at a rank or, if `paired`, lies between those at two: halfway, or by a weight.

    With `empties`, where each core counts its rows of nothing but NaNs, NaNs are skipped. The last axis of the ranks
    and the weights then has an entry for each count of NaNs. Otherwise a row with a NaN gives NaN.
    """
    empty_rows = 0
    for outer, lanes, block in _sorted_blocks(_narrowest_order(x.dtype), x, offsets, steps, width, True):
        last_needed, missing, has_gaps = block.n - 1, block.n - block.numbers, False
        if empties is not None:
            last_needed, has_gaps = 0, missing.max() > 0
            empty_rows += (missing == block.n).sum(axis=1)[0, 0] if has_gaps else 0
        for slot in range(results.shape[2]):
            first, second = ranks[slot * (1 + paired)], ranks[slot * (1 + paired) + paired]
            if has_gaps:
                low, high = (network.picked(block.table, side[missing].astype(I32)) for side in (first, second))
                shares = None if weights is None else weights[slot][missing]
            else:
                low, high = block.at(first[0]), block.at(second[0])
                shares = None if weights is None else pto.full_like(low, weights[slot, 0], weights.dtype)
            low, high = block.values(low, last_needed), block.values(high, last_needed)
            if shares is not None:
                found = blending.interpolated(low, high, shares, results.dtype)
            else:
                found = blending.mean(low, high, results.dtype) if paired else low.astype(results.dtype)
            pto.store(results[outer, lanes, slot], found)
    if empties is not None:
        empties[pto.core_id()] = empty_rows


def _restore_bits(order: Order, values: pto.Tensor, row: pto.Tensor) -> None:
    """Write a sorted row's zeros and NaNs again, with their own bits and in their own order."""
    given = pto.load(row, LONGEST_ROW)
    keys = keys_of(order, given)
    for key in (0, order.last):
        start, own = (keys < key).sum(axis=1)[0, 0], given[keys == key]
        pto.store(values[start : start + own.valid_cols], own)


@pto.kernel
def sort_across(values: pto.Tensor, x: pto.Tensor, steps: pto.Tensor, width: int) -> None:
    """The values alone of an ascending stable sort."""
    order = _narrowest_order(x.dtype)
    for outer, lanes, block in _sorted_blocks(order, x, None, steps, width, False):
        assert block.unsorted is not None
        unusual = pto.full_like(block.numbers, 0)
        if order.infinity:  # The network gives back only +0.0 and the plain NaN.
            bits, plain_nan = block.unsorted.view(order.key_type), order.infinity | order.infinity >> 1
            unusual = ((bits == order.sign) | (is_nan(order, block.unsorted) & (bits != plain_nan))).sum(axis=0)
        for rank in range(block.n):  # In place, which keeps one table fewer in the cache.
            block.unsorted[rank] = block.values(block.at(rank), rank)
        pto.store(values[outer, lanes].T, block.unsorted)
        if order.infinity and unusual.max():
            for lane in range(unusual.valid_cols):
                if unusual[0, lane]:
                    _restore_bits(order, values[outer, lanes.start + lane], x[outer, lanes.start + lane])
