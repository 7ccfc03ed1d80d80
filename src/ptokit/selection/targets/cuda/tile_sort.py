"""Stable sorting on chip. A key and its column are packed into one integer, so that no two tie."""

import ptokit.lang as pto
from ptokit.dtypes import I16, I32, I64, U32, U64, unsigned
from ptokit.kernels import vectors as v
from ptokit.selection.contract import Order, distance, is_nan, keys_of, order_of, values_of

RECORD_BITS = 62  # Up to here 64-bit integers sort at the speed of doubles.


BINS = 256


def digits(keys: pto.Tile, low: int, shift: int) -> pto.Tile:
    return v.applied(pto.TSHRS, v.reinterpreted(v.applied(pto.TSUBS, keys, low), unsigned(keys.dtype)), shift)


def find_bin(counts: pto.Tile, rank: int) -> tuple[int, int]:
    """The first bin whose cumulative count passes the rank, and the count before that bin."""
    found = before = 0
    for level in range(7, -1, -1):
        total = counts[0, found + (1 << level) - 1]
        found, before = (found + (1 << level) if total <= rank else found), (total if total <= rank else before)
    return found, before


def nan_marks(order: Order, values: pto.Tile) -> pto.Tile:
    return is_nan(order, values).astype(I32)


def widened(order: Order, keys: pto.Tile) -> pto.Tile:
    """16- or 32-bit keys in a type twice as wide, which has room for a column. 64-bit ones are never negative."""
    if order.key_type == I16:
        return v.converted(keys, I32)
    return v.converted(v.reinterpreted(v.applied(pto.TXORS, keys, order.sign), U32), I64)


def packed(digits: pto.Tile, start: int, column_bits: int) -> pto.Tile:
    return v.applied(pto.TOR, v.applied(pto.TSHLS, digits, column_bits), v.counting(digits, start, digits.dtype))


def columns_of(records: pto.Tile, column_bits: int) -> pto.Tile:
    return v.applied(pto.TANDS, records, (1 << column_bits) - 1)


def digit_of(keys: pto.Tile, low: int, shift: int, bits: int) -> pto.Tile:
    offsets = v.reinterpreted(v.applied(pto.TSUBS, v.converted(keys, I64), low), U64)
    return v.reinterpreted(v.applied(pto.TANDS, v.applied(pto.TSHRS, offsets, shift), (1 << bits) - 1), I64)


def sorted_columns(order: Order, keys: pto.Tile, count: int) -> pto.Tile:
    """The first `count` columns in the keys' stable order."""
    if order.key_type == I64:
        columns = _sorted_wide(keys)
        columns.set_valid(1, count)
        return columns
    column_bits = 16 if order.key_type == I16 else RECORD_BITS - 32
    records = packed(widened(order, keys), 0, column_bits)
    pto.TROWSORT(records, records, bits=None if order.key_type == I16 else RECORD_BITS)
    records.set_valid(1, count)
    return v.converted(columns_of(records, column_bits), I32)


def _sorted_wide(keys: pto.Tile) -> pto.Tile:
    """Sort by the leading bits that fit in a record. If that leaves keys out of order, sort by two digits."""
    column_bits = (keys.valid_cols - 1).bit_length()
    digit_bits = RECORD_BITS - column_bits
    least, greatest = v.reduced(pto.TROWMIN, keys), v.reduced(pto.TROWMAX, keys)
    low = least[0, 0]
    top = max(distance(low, greatest[0, 0]).bit_length() - digit_bits, 0)
    columns, arranged = v.counting(keys), v.applied(pto.TMOV, keys)
    for attempt in range(3):
        # Equal keys stay in column order through every pass, so the later passes can start from the first.
        shift, bits = (0, top) if attempt == 1 else (top, digit_bits)
        records = packed(digit_of(arranged, low, shift, bits), 0, column_bits)
        pto.TROWSORT(records, records, bits=RECORD_BITS)
        moves = v.converted(columns_of(records, column_bits), I32)
        if attempt == 0 and (top == 0 or not _any_neighbours(v.applied(pto.TSHRS, records, column_bits), v.EQ)):
            pto.TMOV(columns, moves)
            break
        moved_columns, moved_keys = v.gathered(columns, moves), v.gathered(arranged, moves)
        pto.TMOV(columns, moved_columns)
        pto.TMOV(arranged, moved_keys)
        if attempt == 0 and not _any_neighbours(arranged, v.LT):
            break
    return columns


def _any_neighbours(keys: pto.Tile, mode: pto.CmpMode) -> bool:
    """Whether some key compares in this way with the one before it."""
    earlier = v.row(keys.dtype, keys.shape[1], keys.valid_cols - 1)
    later = v.like(earlier)
    pto.TEXTRACT(earlier, keys, 0, 0)
    pto.TEXTRACT(later, keys, 0, 1)
    return bool(v.reduced(pto.TROWSUM, v.marks(later, mode, earlier))[0, 0] != 0)


def store_results(values: pto.Tensor, indices: pto.Tensor, source: pto.Tensor, positions: pto.Tile, base: int) -> None:
    v.store(indices, 0, v.applied(pto.TADDS, v.converted(positions, I64), base))
    v.store(values, 0, v.gathered(source, positions))


def worst_values(order: Order, capacity: int, count: int) -> pto.Tile:
    return values_of(order, v.filled(v.row(order.key_type, capacity, count), order.last))


def pad_results(order: Order, values: pto.Tensor, indices: pto.Tensor, start: int, capacity: int) -> None:
    """Fill the slots that a short row leaves with the worst value and index -1."""
    if start < values.shape[0]:
        worst = worst_values(order, capacity, values.shape[0] - start)
        v.store(values, start, worst)
        v.store(indices, start, v.filled(worst, -1, I64))


def length_of(lengths: pto.Tensor, outer: int, inner: int, n: int) -> int:
    """A row's valid prefix. An empty `lengths` means that every row is whole."""
    return lengths[outer, inner] if lengths.shape[0] else n


@pto.kernel
def sort_rows(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    lengths: pto.Tensor,
    descending: pto.Const[bool],
    capacity: pto.Const[int],
) -> None:
    """Sort rows that fit on chip, and write as many results as the outputs hold."""
    order = order_of(x.dtype, descending)
    first, stop = v.share(x.shape[0] * x.shape[1])
    for task in range(first, stop):
        outer, inner = v.split(task, x.shape[1])
        n = length_of(lengths, outer, inner, x.shape[2])
        count = min(n, values.shape[2])
        if count:
            columns = sorted_columns(order, keys_of(order, v.loaded(x[outer, inner], 0, n, capacity)), count)
            store_results(values[outer, inner], indices[outer, inner], x[outer, inner], columns, 0)
        pad_results(order, values[outer, inner], indices[outer, inner], count, capacity)
