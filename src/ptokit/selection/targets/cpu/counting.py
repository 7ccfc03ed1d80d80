"""Sorts by counting, for keys that lie so close together that each can have a counter."""

from collections.abc import Iterator

import ptokit.lang as pto
from ptokit.dtypes import I32, U16
from ptokit.selection import radix, records
from ptokit.selection.contract import Order, distance, order_of, values_of
from ptokit.selection.rows import share, undefined

MOST_COUNTERS = 1 << 16
_LEAST = 256  # Keys, to repay finding their range.
_CHUNK = 4096
_AT_ONCE = 4


def each_column(tile: pto.Tile) -> Iterator[int]:
    """For a tally, whose own steps are fewer than those of a loop and a check of the column.

    The loop is unrolled, and the tile becomes all valid, which lets the compiler see that no column is outside. Its
    capacity is a power of two.
    """
    n, capacity = tile.valid_cols, tile.shape[1]
    tile.set_valid(1, capacity)
    for start in range(0, n & -_AT_ONCE, _AT_ONCE):
        for step in tuple(range(_AT_ONCE)):
            yield (start & capacity - _AT_ONCE) + step
    for column in range(n & -_AT_ONCE, n):  # noqa: UP028
        yield column


def countable(order: Order, keys: pto.Tile, counters_a_key: int) -> tuple[int, int]:
    """The key of a row's first counter and how many it needs, or 0 if so many would not repay their cost."""
    n = keys.valid_cols
    if order.infinity and order.dtype.itemsize > 2:
        return 0, 0
    if order.dtype.itemsize == 1:
        return order.first, 256 if n * counters_a_key >= 256 else 0
    most, first, last = min(n * counters_a_key, MOST_COUNTERS), keys[0, 0], keys[0, n - 1]
    if n < _LEAST or distance(min(first, last), max(first, last)) >= most:
        return 0, 0
    low, high = records.extremes(keys)
    return int(low), int(distance(low, high)) + 1 if distance(low, high) < most else 0


def new_tallies(count: int) -> pto.Tile:
    """So many zeros. Any 16-bit number is inside the tile, so a tally needs no check."""
    tallies = pto.full_like(undefined(I32, MOST_COUNTERS, count), 0)
    tallies.set_valid(1, MOST_COUNTERS)
    return tallies


def tally(tallies: pto.Tile, numbers: pto.Tile) -> None:
    for column in each_column(numbers):
        tallies[0, numbers[0, column]] += 1


def counted_order(keys: pto.Tile, low: int, counters: int) -> pto.Tile:
    """The int32 columns of keys that are `countable`, in the stable order."""
    n, numbers, tallies = keys.valid_cols, radix.offsets(keys, low).astype(U16), new_tallies(counters)
    tally(tallies, numbers)
    numbers.set_valid(1, n)
    tallies.set_valid(1, counters)
    columns, free = pto.Tile(I32, keys.shape), tallies.cumsum(axis=1) - tallies
    free.set_valid(1, MOST_COUNTERS)
    for column in each_column(numbers):
        number = numbers[0, column]
        place = free[0, number]
        free[0, number], columns[0, place & keys.shape[1] - 1] = place + 1, column
    columns.set_valid(1, n)
    return columns


def counted_keys(keys: pto.Tile, low: int, counters: int) -> pto.Tile:
    """int32 keys that are `countable`, in order."""
    n, tallies, steps, end = keys.valid_cols, new_tallies(counters), pto.full_like(keys, 0), 0
    tally(tallies, radix.offsets(keys, low).astype(U16))
    for number in range(counters):
        end += tallies[0, number]
        if end < n:
            steps[0, end] += 1
    return steps.cumsum(axis=1) + low


@pto.kernel
def repeat_keys(values: pto.Tensor, ends: pto.Tensor, low: int, descending: pto.Const[bool]) -> None:
    """Fill a row with the value of each key from `low` on, up to where that key ends."""
    order, (first, stop) = order_of(values.dtype, descending), share(values.shape[0])
    number = 0
    for level in range(ends.shape[0].bit_length() - 1, -1, -1):
        further = number + (1 << level)
        number = further if further <= ends.shape[0] and ends[further - 1] <= first else number
    for start in range(first, stop, _CHUNK):
        count, before = min(_CHUNK, stop - start), number
        steps = pto.full_like(undefined(I32, _CHUNK, count), 0)
        while ends[number] < start + count:
            steps[0, ends[number] - start] += 1
            number += 1
        rises = steps.cumsum(axis=1) if number > before else steps.copy()
        pto.store(values[start : start + count], values_of(order, (rises + before).astype(order.key_type) + low))
