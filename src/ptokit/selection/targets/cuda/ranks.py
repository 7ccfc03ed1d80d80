"""Ranks with a block for each row: by sorting, by radix select on chip, or in a band of a long row."""

from __future__ import annotations

from typing import Any, NamedTuple

import ptokit.lang as pto
from ptokit.dtypes import I32, I64, U16
from ptokit.selection import radix
from ptokit.selection.contract import Nans, Order, is_nan, keys_of, rank_among, sieve, values_of
from ptokit.selection.radix import Bucket
from ptokit.selection.rows import Results, Row, RowIndex, my_rows, place_of, undefined
from ptokit.selection.targets.cuda import on_chip, reading, search
from ptokit.selection.targets.cuda.search import UNCOUNTED, Search
from ptokit.selection.targets.cuda.sizes import require_short
from ptokit.selection.tuning import Tuning

_PICKED = 64  # Ranks at a time.
_SEARCHED = 8192  # Elements at a time. A whole chunk's int32 columns would take 64 KiB.


class Asked(NamedTuple):
    """The ranks of a `Job`. If they are empty, there is `only` one for all rows, which needs no copy to the GPU."""

    ranks: pto.Tensor
    only: int

    def _of(self, at: RowIndex) -> Any:
        return self.ranks[min(at[0], self.ranks.shape[0] - 1), min(at[1], self.ranks.shape[1] - 1)]

    def rank(self, at: RowIndex, slot: int) -> int:
        return self._of(at)[slot] if self.ranks.shape[0] else self.only

    def tile(self, at: RowIndex, start: int, count: int) -> pto.Tile:
        ranks = undefined(I64, _PICKED, count)
        ranks[:, :] = self.only
        if self.ranks.shape[0]:
            pto.TLOAD(ranks, self._of(at)[start : start + count])
        return ranks


class Answers(NamedTuple):
    """The outputs of a `Ranks` goal. Empty indices ask for values alone, with one zero and one NaN."""

    values: pto.Tensor
    indices: pto.Tensor

    def put(self, order: Order, at: RowIndex, slot: int, chosen: pto.Tile, positions: pto.Tile) -> None:
        if self.indices.shape[0]:
            Results(self.values[at], self.indices[at]).put(slot, chosen, positions)
        else:
            Results(self.values[at], None).put(slot, values_of(order, keys_of(order, chosen)), None)

    def take(self, order: Order, at: RowIndex, slot: int, row: Row, position: int) -> None:
        self.put(order, at, slot, row.load(position, 1, 1), pto.full(1, position, I64))

    def from_bucket(self, order: Order, at: RowIndex, slot: int, part: Row, bucket: Bucket, member: int) -> None:
        """Find a member of a settled bucket in a part of the row. A value alone may take no search."""
        if self.indices.shape[0] or bucket.low < bucket.high:
            position = radix.position_in(order, part, bucket, member, _SEARCHED)
            self.put(order, at, slot, part.load(position - part.start, 1, 1), pto.full(1, position, I64))
        else:
            Results(self.values[at], None).put(slot, values_of(order, pto.full(1, bucket.low, order.key_type)), None)


def _count_numbers(order: Order, values: pto.Tile, nans: Nans) -> int:
    return values.valid_cols - (is_nan(order, values).sum() if order.counts_nans(nans) else 0)


def _sought(asked: Asked, at: RowIndex, start: int, stop: int, n: int, numbers: int, nans: Nans) -> pto.Tile:
    ranks = asked.tile(at, start, min(stop - start, _PICKED))
    return rank_among(nans, ranks, n, pto.full_like(ranks, numbers), pto.where)  # type: ignore[no-any-return]


@pto.kernel
def sort_and_pick(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    ranks: pto.Tensor,
    only: int,
    nans: pto.Const[Nans],
    tuning: pto.Const[Tuning],
) -> None:
    order, n = tuning.order(x.dtype), x.shape[2]
    for at in my_rows(x):
        tile = pto.load(x[at], tuning.capacity)
        numbers, keys = _count_numbers(order, tile, nans), keys_of(order, tile)
        columns = tuning.stable_order(order, keys, n)
        for start in range(0, values.shape[2], _PICKED):
            positions = columns[_sought(Asked(ranks, only), at, start, values.shape[2], n, numbers, nans).astype(I32)]
            Answers(values, indices).put(order, at, start, x[at][positions], positions)


@pto.kernel
def pick(
    values: pto.Tensor,
    indices: pto.Tensor,
    ascending: pto.Tensor,
    origins: pto.Tensor,
    ranks: pto.Tensor,
    only: int,
    nans: pto.Const[Nans],
    tuning: pto.Const[Tuning],
) -> None:
    """From rows that are sorted already."""
    order, n = tuning.order(ascending.dtype), ascending.shape[2]
    for at in my_rows(ascending):
        row, numbers = Row(ascending[at]), n
        if order.counts_nans(nans):
            numbers = 0
            for level in range(n.bit_length() - 1, -1, -1):
                more = min(numbers + (1 << level), n)
                numbers = more if _count_numbers(order, row.load(more - 1, 1, 1), nans) else numbers
        for start in range(0, values.shape[2], _PICKED):
            places = _sought(Asked(ranks, only), at, start, values.shape[2], n, numbers, nans)
            Answers(values, indices).put(order, at, start, row.gather(places), origins[at][places])


@pto.kernel
def select_ranks(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    ranks: pto.Tensor,
    only: int,
    nans: pto.Const[Nans],
    tuning: pto.Const[Tuning],
) -> None:
    """For rows that fit on chip."""
    order, n = tuning.order(x.dtype), x.shape[2]
    for at in my_rows(x):
        tile = pto.load(x[at], tuning.capacity)
        numbers, keys = _count_numbers(order, tile, nans), keys_of(order, tile)
        for slot in range(values.shape[2]):
            rank = rank_among(nans, Asked(ranks, only).rank(at, slot), n, numbers)
            Answers(values, indices).take(order, at, slot, Row(x[at]), on_chip.column_of(keys, rank, tuning))


def _fill(order: Order, row: Row, bucket: Bucket, pool: pto.Tile, nans: Nans, chunk: int) -> tuple[Bucket, int]:
    """Pool a bucket's positions for as long as they fit. Returns its true counts, and the row's number of numbers."""
    test, before, size, numbers = sieve(order, bucket.low, bucket.high), 0, 0, row.length
    pool.set_valid(1, pool.shape[1])
    for start, values in reading.chunks_from(row, 0, chunk):
        below, inside = test.sides(values)
        lower, missing = below.sum(axis=1), is_nan(order, values).sum(axis=1) if order.counts_nans(nans) else None
        found = pto.arange_like(values, 0, U16)[inside]
        if size + found.valid_cols <= pool.shape[1]:
            reading.append(pool, size, found, start)
        before, size = before + lower[0, 0], size + found.valid_cols
        numbers -= 0 if missing is None else missing[0, 0]
    pool.set_valid(1, min(size, pool.shape[1]))
    return Bucket(bucket.low, bucket.high, before, size), numbers


def _find(order: Order, row: Row, asked: int, pool: pto.Tile, nans: Nans, tuning: Tuning) -> tuple[Search, int]:
    """A search that ends with one key or with its bucket in the pool, and how many elements are not NaN."""
    n, now = row.length, search.proposed(order, row, asked, nans, tuning)
    for _ in range(search.most_rounds(order, tuning) + 2):
        if now.bucket.low < now.bucket.high and now.bucket.size <= tuning.capacity:
            counted, numbers = _fill(order, row, now.bucket, pool, nans, tuning.chunk)
            now = search.placed(order, counted, asked, n, numbers, nans, tuning)
            if counted.holds(now.rank) and counted.size <= tuning.capacity:
                return now, numbers
        else:
            edges = search.count_edges(order, row, now.bucket, nans, tuning)
            now, numbers = search.advanced(order, now.bucket, edges, asked, nans, tuning), edges[0, edges.shape[1] - 2]
        if now.digit != UNCOUNTED and now.bucket.low == now.bucket.high:
            return now, numbers
    assert n == 0, "two counts of one bucket differ"
    return now, n


@pto.kernel
def band_ranks(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    ranks: pto.Tensor,
    only: int,
    nans: pto.Const[Nans],
    tuning: pto.Const[Tuning],
) -> None:
    require_short(*x.shape, x.shape[0] * x.shape[1], values.shape[2])
    order, n, answers = tuning.order(x.dtype), x.shape[2], Answers(values, indices)
    for line in range(pto.core_id(), x.shape[0] * x.shape[1], pto.core_count()):
        at = place_of(line, x.shape[1])
        row, pool, bucket, numbers = Row(x[at]), undefined(I32, tuning.capacity, 0), Bucket(0, 0, 0, 0), n
        for slot in range(values.shape[2]):
            asked = Asked(ranks, only).rank(at, slot)
            rank = rank_among(nans, asked, n, numbers)
            if not bucket.holds(rank):  # A neighbouring rank reuses the bucket.
                (bucket, rank, _), numbers = _find(order, row, asked, pool, nans, tuning)
            if bucket.low == bucket.high:
                answers.from_bucket(order, at, slot, row, bucket, rank - bucket.before)
            else:
                column = on_chip.column_of(keys_of(order, row.gather(pool)), rank - bucket.before, tuning)
                answers.take(order, at, slot, row, pool[0, column])
