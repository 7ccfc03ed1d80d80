"""The best one of a row. Most blocks of the row are only asked whether anything in them beats the best so far."""

import ptokit.lang as pto
from ptokit.dtypes import signed, unsigned
from ptokit.selection.contract import Order, ceiling, keys_of, order_of
from ptokit.selection.rows import Results, Row, length_at, my_segments

BLOCK_BYTES = 8192
_SEARCHED = 256  # At once, in the best block.


def least_key(order: Order, row: Row, start: int, count: int, size: int) -> int:
    """That of a block. Floats are compared by their bits, which takes a third of the time that making keys does."""
    if order.infinity:
        bits = row.load(start, count, size).view(signed(order.dtype))
        greatest, unsigned_greatest = bits.max(axis=1), bits.view(unsigned(order.dtype)).max(axis=1)
        least = bits.min(axis=1) if order.dtype.itemsize < 8 else None  # Of 64 bits, it would slow the other cases.
        top, bottom = int(greatest[0, 0]), int(unsigned_greatest.view(bits.dtype)[0, 0])
        depth = bottom & ~order.sign if bottom < 0 else -1  # The greatest magnitude with a minus sign.
        if order.descending and top >= 0:
            return order.first if max(top, depth) > order.infinity else ~top
        if not order.descending and 0 <= depth <= order.infinity:
            return -depth
        if least is not None and (order.descending or depth < 0):  # All have one sign, and the least magnitude wins.
            magnitude = min(int(least[0, 0]) & ~order.sign, order.infinity + 1)
            return magnitude if depth < 0 else order.first if depth > order.infinity else magnitude - 1
    return int(keys_of(order, row.load(start, count, size)).min())


def best_column(order: Order, row: Row, size: int) -> int:
    """In a row that is not empty. The last block comes first, so that a row which only gets better has few hits."""
    last = (row.length - 1) // size * size
    key, winner = least_key(order, row, last, row.length - last, size), last
    for start in range(0, last, size):
        test = ceiling(order, key - (winner < start))  # A tie wins only against the last block.
        if test.admits(row.load(start, size, size)).sum(axis=1)[0, 0]:
            key, winner = least_key(order, row, start, size, size), start
            if key == order.first:
                break
    test, count = ceiling(order, key), min(_SEARCHED, row.length & -64 or row.length)
    for step in range(winner, min(winner + size, row.length), count):
        start = min(step, row.length - count)  # An overlap is quicker than a tail, and holds nothing as good.
        values = row.load(start, count, _SEARCHED)
        found = pto.arange_like(values)[test.admits(values)]
        if found.valid_cols:
            return start + int(found[0, 0])
    return winner  # Another thread has rewritten the row.


@pto.kernel
def top_1(
    values: pto.Tensor, indices: pto.Tensor, x: pto.Tensor, lengths: pto.Tensor, descending: pto.Const[bool]
) -> None:
    """The outputs hold a result for each equal segment of a row."""
    order = order_of(x.dtype, descending)
    for at, number, segment in my_segments(x, values.shape[2]):
        row = segment.before(length_at(lengths, at, x.shape[2]))
        results = Results(values[at][number : number + 1], indices[at][number : number + 1])
        if row.length:
            results.take_one(0, row, best_column(order, row, BLOCK_BYTES // x.dtype.itemsize))
        else:
            results.pad(order, 0, 1)
