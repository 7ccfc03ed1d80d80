"""Radix select: count keys by their next digit, and keep the digit that holds the rank. Its time is always linear.

`Bucket`, `narrowed` and `narrow` are plain arithmetic, so they serve in kernels and on the host alike.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import ptokit.lang as pto
from ptokit.dtypes import I32, U8, U16, U32, DType, unsigned
from ptokit.selection.contract import Order, distance, keys_of, sieve
from ptokit.selection.records import extremes
from ptokit.selection.rows import Row, only, undefined
from ptokit.selection.tuning import Tuning

HISTOGRAM_BITS = 8


class Bucket(NamedTuple):
    """The keys from `low` to `high`, both included. A row has `before` keys below them, and `size` among them."""

    low: int
    high: int
    before: int
    size: int

    def holds(self, rank: int) -> bool:
        return self.before <= rank < self.before + self.size

    def shift(self, bits: int) -> int:
        """Where the top digit of key - low starts. The leading bits that the keys share thus take no round."""
        return max(distance(self.low, self.high).bit_length() - bits, 0)

    def contains(self, keys: pto.Tile) -> pto.Mask:
        return offsets(keys, self.low) <= distance(self.low, self.high)


def whole(order: Order, n: int) -> Bucket:
    return Bucket(order.first, order.last, 0, n)


def most_rounds(order: Order, bits: int) -> int:
    return -(-(order.last - order.first).bit_length() // bits)


def offsets(keys: pto.Tile, low: int) -> pto.Tile:
    """key - low without a sign, so that a key below `low` is beyond all that are not."""
    return (keys - low).view(unsigned(keys.dtype))


def side_of(known: Bucket, band: Bucket, rank: int) -> Bucket:
    """Of the three parts that a band cuts a bucket into, the one that holds the rank."""
    if rank < band.before:
        return Bucket(known.low, band.low - 1, known.before, band.before - known.before)
    end = band.before + band.size
    return band if rank < end else Bucket(band.high + 1, known.high, end, known.before + known.size - end)


def narrowed(bucket: Bucket, rank: int, counts: Any, bits: int) -> Bucket:
    """The part of a bucket that holds a rank of the row. counts[0, d] of its keys have a top digit of at most d."""
    # Even counts of a row that has changed meanwhile must give a smaller bucket, so that every search ends.
    wanted, digit, below = min(rank - bucket.before, int(counts[0, (1 << bits) - 1]) - 1), 0, 0
    for level in range(bits - 1, -1, -1):
        total = int(counts[0, digit + (1 << level) - 1])
        digit, below = (digit + (1 << level) if total <= wanted else digit), (total if total <= wanted else below)
    shift = bucket.shift(bits)
    low = bucket.low + (digit << shift)
    high = bucket.high if distance(low, bucket.high) >> shift == 0 else low + (1 << shift) - 1
    return Bucket(low, high, bucket.before + below, int(counts[0, digit]) - below)


def narrow(
    bucket: Bucket, rank: int, bits: int, count: Callable[[Bucket, int], Any], settled: Callable[[Bucket, int], bool]
) -> Bucket:
    """Narrow a bucket round by round until it is `settled`. Both functions get the bucket and the round's number.

    `count` gives the counts for `narrowed`, however they are combined: over chunks, at a barrier or by a launch.
    A bucket of one key narrows to itself, so cores that must keep in step can all take `most_rounds`.
    """
    number = 0
    while not settled(bucket, number):
        bucket, number = narrowed(bucket, rank, count(bucket, number), bits), number + 1
    return bucket


def count_digits(keys: pto.Tile, bucket: Bucket, bits: int) -> pto.Tile:
    """The uint32 counts for `narrowed`, of those of a tile's keys that are in the bucket."""
    counts = pto.Tile(U32, (1, 1 << bits))
    digits = pto.where(bucket.contains(keys), offsets(keys, bucket.low) >> bucket.shift(bits), 1 << bits)
    if bits == HISTOGRAM_BITS:
        high_byte = pto.Tile(U8, (1, 1), layout=pto.BLayout.ColMajor)
        high_byte[0, 0] = 0
        pto.THISTOGRAM(counts, digits.astype(U16), high_byte, byte=pto.HistByte.BYTE_0)
    elif bits > HISTOGRAM_BITS:
        pto.TEXPANDS(counts, 0)
        pto.TCOUNT(counts, digits.astype(U16))
        pto.TSCAN(counts, counts)
    else:
        for digit in range(1 << bits):
            counts[0, digit] = (digits <= digit).sum(axis=1)[0, 0]
    return counts


def count_row(order: Order, row: Row, bucket: Bucket, tuning: Tuning) -> pto.Tile:
    """`count_digits` of a row of under 2**32. Counting is the dear part, so the bucket's keys are packed first."""
    counts = pto.full(1 << tuning.digit_bits, 0, U32)
    for part in row.parts(tuning.chunk):
        present = part.takes_part(tuning.chunk)
        keys = keys_of(order, part.values(tuning.chunk))
        counts += count_digits(keys[only(bucket.contains(keys), present)], bucket, tuning.digit_bits)
    return counts


class Pool(NamedTuple):
    """Candidates on chip, with their int32 positions. They stay in the row's order, which is what settles ties."""

    keys: pto.Tile
    positions: pto.Tile

    def put(self, start: int, keys: pto.Tile, positions: pto.Tile) -> None:
        """Replace all from `start` on."""
        for held, new in ((self.keys, keys.astype(self.keys.dtype)), (self.positions, positions)):
            held.set_valid(1, start + new.valid_cols)
            held[:, start : start + new.valid_cols] = new

    def keep(self, mask: pto.Mask) -> None:
        columns = pto.arange_like(self.keys)[mask]
        self.put(0, self.keys[columns], self.positions[columns])


def new_pool(dtype: DType, capacity: int) -> Pool:
    return Pool(pto.Tile(dtype, (1, capacity)), pto.Tile(I32, (1, capacity)))


def select(order: Order, keys: pto.Tile, rank: int, tuning: Tuning) -> tuple[int, int]:
    """The key of a tile's row that a stable sort would put at `rank`, and its column."""
    left = Pool(keys.copy(), pto.arange_like(keys))
    while keys.shape[1] > tuning.few and left.keys.valid_cols > tuning.few:
        low, high = extremes(left.keys)
        if low == high:
            return low, left.positions[0, rank]
        bucket = Bucket(low, high, 0, left.keys.valid_cols)
        bucket = narrowed(bucket, rank, count_digits(left.keys, bucket, tuning.digit_bits), tuning.digit_bits)
        left.keep(bucket.contains(left.keys))
        rank -= bucket.before

    few = undefined(keys.dtype, min(tuning.few, keys.shape[1]), left.keys.valid_cols)
    few[:, :] = left.keys
    key = tuning.sorted_keys(order, few)[0, rank]
    smaller, ties = (few < key).sum(axis=1), pto.arange_like(few)[few == key]
    return key, left.positions[0, ties[0, rank - smaller[0, 0]]]


def not_after(keys: pto.Tile, key: int, column: int) -> pto.Mask:
    """The mask of what a stable sort would put no later than `key` at `column`."""
    return (keys < key) | ((keys == key) & (pto.arange_like(keys) <= column))


def position_in(order: Order, row: Row, bucket: Bucket, earlier: int, chunk: int) -> int:
    """Where in a row the member of a bucket lies that has so many members before it."""
    test = sieve(order, bucket.low, bucket.high)
    for part in row.parts(chunk):
        present, values = part.takes_part(chunk), part.values(chunk)
        members = pto.arange_like(values)[only(test.sides(values)[1], present)]
        if earlier < members.valid_cols:
            return part.start + int(members[0, earlier])
        earlier -= members.valid_cols
    assert earlier < 0, "a key that was counted is not there"
    return row.start
