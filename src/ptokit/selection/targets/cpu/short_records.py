"""A stable sort of wide keys through 32-bit records, of which a vector holds twice as many as of 64-bit ones.

A record has a key's column, and above that a *digit*: as many of the key's leading bits as fit, once those that tell
no two keys apart have been taken out. Sorting the records leaves only keys with one digit out of order. They are few,
and are mended by insertion. A long run of them is sorted again, by digits of its own.
"""

import ptokit.lang as pto
from ptokit.dtypes import I32, U32, unsigned
from ptokit.selection import radix, records
from ptokit.selection.contract import Order, distance
from ptokit.selection.rows import undefined
from ptokit.selection.tuning import Tuning

_BESIDE_A_BYTE = 23  # Bits for a column. The key has a sign as well.
_FARTHEST = 24  # Places that a key is moved by insertion.


class CpuTuning(Tuning):
    def stable_order(self, order: Order, keys: pto.Tile, count: int) -> pto.Tile:
        if order.dtype.itemsize == 2:
            return records.stable_order(order, keys, count)
        if order.dtype.itemsize == 1:
            columns = records.columns_of(records.sorted_records(keys.astype(I32), _BESIDE_A_BYTE), _BESIDE_A_BYTE)
        else:
            columns = stable_order(order, keys)
        columns.set_valid(1, count)
        return columns


def _integer_digits(keys: pto.Tile, bits: int) -> tuple[pto.Tile, int]:
    low, high = records.extremes(keys)
    shift = max(distance(low, high).bit_length() - bits, 0)
    return (radix.offsets(keys, low) >> shift).astype(U32).view(I32) - (1 << bits - 1), shift


def _float_digits(order: Order, keys: pto.Tile, bits: int) -> tuple[pto.Tile, int]:
    """Most of a float's keys lie between zero and a row's least magnitude, or between its greatest and infinity.

    Both gaps are closed to one step. The magnitudes' digits then count out from zero in both directions.
    """
    signed = keys + 1 if order.descending else keys
    sizes = abs(signed)
    least = ((sizes - 1) & ~order.sign).min(axis=1)  # A zero becomes the greatest.
    greatest = pto.where(sizes < order.infinity, sizes, 1).max(axis=1)
    high = int(greatest[0, 0])
    low = min(int(least[0, 0]), high - 1) + 1
    span = high - low
    shift = max(((span >> 1) + (span >> 4) + 4).bit_length() + 2 - bits, 0)  # With room for the sign and the steps.
    base = low - (1 << shift)
    signed = keys + 1 if order.descending else keys  # Making these again is quicker than storing them.
    sizes = abs(signed)
    above = (pto.maximum(sizes, base) - base).view(unsigned(keys.dtype))  # From a negative base it may pass the sign.
    steps = pto.minimum(above >> shift, (span >> shift) + 2)
    steps = pto.where(sizes > order.infinity, (span >> shift) + 3, steps).view(keys.dtype)
    return pto.where(signed < 0, -steps, steps).astype(I32), shift


def digits_of(order: Order, keys: pto.Tile, bits: int) -> tuple[pto.Tile, int]:
    """Signed int32 digits of so many bits that never fall where the keys rise, and how many bits they leave out."""
    if order.infinity and keys.dtype.itemsize > 2:
        return _float_digits(order, keys, bits)
    return _integer_digits(keys, bits)


def _exchange(keys: pto.Tile, columns: pto.Tile, at: int) -> bool:
    """Put a column and the one before it in order. That is a toss of a coin, so it is done without a branch."""
    left, right = columns[0, at - 1], columns[0, at]
    falls = keys[0, left] > keys[0, right]
    change = (left ^ right) & -int(falls)
    columns[0, at - 1], columns[0, at] = left ^ change, right ^ change
    return bool(falls)


def _insert(keys: pto.Tile, columns: pto.Tile, at: int) -> bool:
    """Move one column back past those with greater keys. False if it has further to go than is worth it."""
    column = columns[0, at]
    key, place, limit = keys[0, column], at, max(at - _FARTHEST, 0)
    while place > limit and keys[0, columns[0, place - 1]] > key:
        columns[0, place] = columns[0, place - 1]
        place -= 1
    columns[0, place] = column
    return place > at - _FARTHEST


def _run_around(tied: pto.Tile, number: int) -> tuple[int, int]:
    """The first and last of the entries around this one that count up by one."""
    first, last = number, number
    while first > 0 and tied[0, first - 1] + 1 == tied[0, first]:
        first -= 1
    while last + 1 < tied.valid_cols and tied[0, last] + 1 == tied[0, last + 1]:
        last += 1
    return first, last


def stable_order(order: Order, keys: pto.Tile) -> pto.Tile:
    """The int32 columns of a row's keys in order. The row is not empty."""
    n, capacity = keys.valid_cols, keys.shape[1]
    columns, some = undefined(I32, capacity, n), keys.copy()
    runs = pto.Tile(I32, (2, capacity // _FARTHEST + 1))  # The starts and lengths of those still to be sorted.
    start, waiting, is_whole = 0, 0, True
    while True:
        length = some.valid_cols
        column_bits = ((length - 1) | 1).bit_length()
        digits, shift = digits_of(order, some, 32 - column_bits)
        ordered = records.sorted_records(digits, column_bits)
        moves = records.columns_of(ordered, column_bits)
        if not is_whole:
            for at in range(length):
                moves[0, at] = columns[0, start + moves[0, at]]
        columns[:, start : start + length] = moves
        if shift:
            earlier, later = ordered[:, : length - 1], ordered[:, 1:length]
            tied, number = pto.arange_like(earlier, start + 1)[(earlier ^ later) >> column_bits == 0], 0
            if (
                is_whole and 4 * tied.valid_cols > n and records.rises(keys[columns], strictly=False)
            ):  # As when most ties are true ones.
                return columns
            while number < tied.valid_cols:
                at = int(tied[0, number])
                goes_further = _exchange(keys, columns, at) & (tied[0, max(number - 1, 0)] == at - 1)
                if goes_further and not _insert(keys, columns, at - 1):
                    first, number = _run_around(tied, number)
                    runs[0, waiting], runs[1, waiting] = tied[0, first] - 1, number - first + 2
                    waiting += 1
                number += 1
        if waiting == 0:
            return columns
        waiting, is_whole = waiting - 1, False
        start = int(runs[0, waiting])
        some.set_valid(1, runs[1, waiting])
        for at in range(some.valid_cols):
            some[0, at] = keys[0, columns[0, start + at]]
