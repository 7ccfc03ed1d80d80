"""A stable sort of a tile's row, from a sort of plain integers.

A key and its column are packed into one integer, a *record*, so that no two tie.
"""

import ptokit.lang as pto
from ptokit.dtypes import I32, I64, U32, U64
from ptokit.selection.contract import Order, distance

RECORD_BITS = 62  # Up to here 64-bit integers sort at the speed of doubles.


def extremes(keys: pto.Tile) -> tuple[int, int]:
    least, greatest = keys.min(axis=1), keys.max(axis=1)  # One loop finds both, if neither is read before.
    return least[0, 0], greatest[0, 0]


def widened(order: Order, keys: pto.Tile) -> pto.Tile:
    """Keys of up to 16 bits as int32, and those of 32 as int64 that are never negative: room for a column."""
    if order.dtype.itemsize <= 2:
        return keys.astype(I32)
    return (keys ^ order.sign).view(U32).astype(I64)


def digit_of(keys: pto.Tile, low: int, shift: int, bits: int) -> pto.Tile:
    """So many bits of key - low from bit `shift` up, as int64."""
    return ((keys.astype(I64) - low).view(U64) >> shift & (1 << bits) - 1).view(I64)


def packed(digits: pto.Tile, column_bits: int, start: int = 0) -> pto.Tile:
    return digits << column_bits | pto.arange_like(digits, start, digits.dtype)


def columns_of(records: pto.Tile, column_bits: int) -> pto.Tile:
    return (records & (1 << column_bits) - 1).astype(I32)


def sorted_records(digits: pto.Tile, column_bits: int, start: int = 0) -> pto.Tile:
    records = packed(digits, column_bits, start)
    pto.TROWSORT(records, records, bits=RECORD_BITS if records.dtype == I64 else None)
    return records


def stable_order(order: Order, keys: pto.Tile, count: int) -> pto.Tile:
    """The int32 columns of the `count` least keys, in order. Keys of up to 16 bits have at most 2**16 columns."""
    if order.key_type == I64:
        columns = _wide_order(keys)
        columns.set_valid(1, count)
        return columns
    column_bits = 16 if order.dtype.itemsize <= 2 else RECORD_BITS - 32
    records = sorted_records(widened(order, keys), column_bits)
    records.set_valid(1, count)
    return columns_of(records, column_bits)


def _wide_order(keys: pto.Tile) -> pto.Tile:
    """Sort by the leading bits that fit in a record. If that leaves keys out of order, sort by two digits."""
    column_bits = (keys.valid_cols - 1).bit_length()
    digit_bits = RECORD_BITS - column_bits
    low, high = extremes(keys)
    top = max(distance(low, high).bit_length() - digit_bits, 0)
    columns, arranged = pto.arange_like(keys), keys.copy()
    for attempt in range(3):
        # Equal keys stay in column order through every pass, so the later passes can start from the first.
        shift, bits = (0, top) if attempt == 1 else (top, digit_bits)
        records = sorted_records(digit_of(arranged, low, shift, bits), column_bits)
        moves = columns_of(records, column_bits)
        if attempt == 0 and (top == 0 or rises(records >> column_bits, strictly=True)):
            columns = moves
            break
        columns, arranged = columns[moves], arranged[moves]
        if attempt == 0 and rises(arranged, strictly=False):
            break
    return columns


def rises(keys: pto.Tile, strictly: bool) -> bool:
    steps = keys.valid_cols - 1
    earlier, later = keys[:, :steps], keys[:, 1 : 1 + steps]
    return bool((later <= earlier if strictly else later < earlier).sum(axis=1)[0, 0] == 0)
