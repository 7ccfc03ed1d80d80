"""Top-k with a block for each row, or for each segment of one.

A long row is read once, against a bound from a sample, and the positions that pass are pooled in shared memory. Radix
select keeps the best k of them: at the end, and whenever the pool is full, which also tightens the bound. If fewer than
k pass, the row is read again with a looser bound, and in the end with none.
"""

import math
from collections.abc import Callable

import ptokit.lang as pto
from ptokit.dtypes import I32, U16
from ptokit.selection.contract import Order, ceiling, keys_of, values_of
from ptokit.selection.rows import Results, Row, RowIndex, length_at, my_rows, place_of, row_at, undefined
from ptokit.selection.targets.cuda import on_chip, reading
from ptokit.selection.targets.cuda.sizes import require_short
from ptokit.selection.tuning import Tuning

KNOCKED_OUT = 16  # The most results that `knock_out` is for.


def most_pooled(capacity: int) -> int:
    """The greatest k for a pool, which must have room left after it is trimmed."""
    return capacity - capacity // 4


def _test_for(order: Order, bound: int) -> Callable[[pto.Tile], pto.Mask]:
    """Whether values have keys up to a bound. A GPU compares values of any width faster than it makes their keys."""
    if order.dtype.kind not in "iu":
        return ceiling(order._replace(direct=order.infinity != 0), bound).admits
    limit = values_of(order, pto.full(1, bound, order.key_type))[0, 0]
    return lambda values: values >= limit if order.descending else values <= limit


def _fill(order: Order, row: Row, first: int, bound: int, pool: pto.Tile, chunk: int) -> int:
    """Pool the positions from `first` on whose keys are at most the bound. Returns the first that did not fit."""
    admits, count, capacity = _test_for(order, bound), pool.valid_cols, pool.shape[1]
    pool.set_valid(1, capacity)
    for start, values in reading.chunks_from(row, first, chunk):
        found = pto.arange_like(values, 0, U16)[admits(values)]
        if count + found.valid_cols > capacity:
            reading.append(pool, count, found[:, : capacity - count], start)
            return start + int(found[0, capacity - count])
        reading.append(pool, count, found, start)
        count += found.valid_cols
    pool.set_valid(1, count)
    return row.length


def _sampled_bound(order: Order, row: Row, rank: int, size: int, tuning: Tuning) -> int:
    if rank >= size or row.length <= tuning.capacity:
        return order.last
    sample = reading.sample_of(order, row, size, tuning.capacity)
    return on_chip.bucket_of(sample, rank, 0, rank + rank // 8 + 1, tuning).high


def _replace(held: pto.Tile, new: pto.Tile) -> None:
    held.set_valid(1, new.valid_cols)
    pto.TMOV(held, new)


def best_positions(order: Order, row: Row, k: int, ordered: int, pool: pto.Tile, tuning: Tuning) -> None:
    """Leave in the pool the positions of a row's best k: best first if `ordered`, and otherwise in the row's order."""
    require_short(row.length, k)
    size = reading.sample_size(row.length, tuning.capacity)
    winners = k * size // row.length + 1
    rank = max(min(winners + int(3.5 * math.sqrt(winners)) + 2, size), 0)
    most = max(min(on_chip.sorted_at_no_cost(k), tuning.capacity // 2), k) if ordered else k
    while True:
        bound, start = _sampled_bound(order, row, rank, size, tuning), 0
        keys = undefined(order.key_type, tuning.capacity, 0)
        pool.set_valid(1, 0)
        while start < row.length:
            start = _fill(order, row, start, bound, pool, tuning.chunk)
            _replace(keys, keys_of(order, row.gather(pool)))
            if pool.valid_cols > most:
                kept, worst = on_chip.best_of(keys, k, most, tuning)
                _replace(keys, keys[kept])
                _replace(pool, pool[kept])
                bound, start = worst - 1, row.length if worst == order.first else start  # Later ties have lost.
        if pool.valid_cols >= k:
            if ordered:
                _replace(pool, pool[tuning.stable_order(order, keys, k)])
            return
        rank = min(8 * rank + 32, size)


@pto.kernel
def pool_best(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    lengths: pto.Tensor,
    origins: pto.Tensor,
    k: int,
    span: int,
    segments: int,
    tasks: int,
    ordered: int,
    descending: pto.Const[bool],
    tuning: pto.Const[Tuning],
) -> None:
    """A task is one of a row's `segments` of `span` elements, and has k results. Any `origins` give the indices."""
    order = tuning.order(x.dtype, descending)
    require_short(x.shape[1], k, segments, tasks)

    def part_for(task: int) -> tuple[RowIndex, Row, Results]:
        line, number = place_of(task, segments)
        at, slots = place_of(line, x.shape[1]), slice(number * k, number * k + k)
        length = length_at(lengths, at, x.shape[2])
        row = Row(x[at]).part(min(number * span, length), min(number * span + span, length))
        return at, row, Results(values[at][slots], indices[at][slots])

    # The task waits in shared memory, so that nothing but its row takes registers during the selection.
    parked = pto.full(2, pto.core_id(), I32)
    while parked[0, 0] < tasks:
        _, row, _ = part_for(parked[0, 0])
        positions = undefined(I32, tuning.capacity, 0)
        if row.length:
            best_positions(order, row, min(k, row.length), ordered, positions, tuning)
        at, row, results = part_for(parked[0, 0])
        if origins.shape[0]:
            results.put(0, row.gather(positions), origins[at][positions])
        else:
            results.take(0, row, positions)
        results.pad(order, positions.valid_cols, tuning.capacity)
        parked += pto.core_count()


@pto.kernel
def select_best(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    lengths: pto.Tensor,
    ordered: int,
    descending: pto.Const[bool],
    tuning: pto.Const[Tuning],
) -> None:
    """For rows that fit on chip, and so need no bound."""
    order = tuning.order(x.dtype, descending)
    for at in my_rows(x):
        row, results = row_at(x, at, lengths), Results(values[at], indices[at])
        count = min(row.length, values.shape[2])
        if count:
            keys = keys_of(order, row.values(tuning.capacity))
            kept, _ = on_chip.best_of(keys, count, on_chip.sorted_at_no_cost(count) if ordered else count, tuning)
            columns = pto.arange_like(keys)[kept]
            _replace(keys, keys[kept])
            columns = columns[tuning.stable_order(order, keys, count)] if ordered else columns
            results.take(0, row, columns)
        results.pad(order, count, tuning.capacity)


@pto.kernel
def knock_out(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    lengths: pto.Tensor,
    ordered: int,
    descending: pto.Const[bool],
    tuning: pto.Const[Tuning],
) -> None:
    """Take the best of a short row again and again. Its keys and columns never leave the registers."""
    order, gone = tuning.order(x.dtype, descending), tuning.capacity
    for at in my_rows(x):
        row, results = row_at(x, at, lengths), Results(values[at], indices[at])
        count = min(row.length, values.shape[2])
        keys = keys_of(order, row.values(tuning.capacity))
        columns, chosen, column = pto.arange_like(keys), undefined(I32, KNOCKED_OUT, count), -1
        for slot in range(count):
            taken = columns == column
            keys[taken], columns[taken] = order.last, gone
            least = keys.min(axis=1)[0, 0]
            column = pto.where(keys == least, columns, gone).min(axis=1)[0, 0]
            chosen[0, slot] = column
        if not ordered:
            pto.TROWSORT(chosen, chosen)
        results.take(0, row, chosen)
        results.pad(order, count, KNOCKED_OUT)
