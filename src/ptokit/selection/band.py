"""Rank selection by a band: count what lies below it, keep what lies in it, and run radix select on that.

A sorted sample proposes the band. If the counts show that it missed, they still narrow the bucket that the answer is
known to lie in. After a few proposals, or one that holds too much, radix rounds over the whole row take over.
"""

import math
from collections.abc import Callable, Iterator

import ptokit.lang as pto
from ptokit.dtypes import I32, U32, DType
from ptokit.selection import radix
from ptokit.selection.contract import Nans, Order, keys_of, rank_among, resolved, sieve, values_of
from ptokit.selection.radix import Bucket
from ptokit.selection.rows import Results, Row, length_of, my_rows, only, undefined, whole_row
from ptokit.selection.tuning import Tuning

PROPOSALS = 3


def jittered(first: int, count: int, stride: int, capacity: int, dtype: DType) -> pto.Tile:
    """A position in each of `count` stretches of a row, scattered so that no period of the row lines up with them."""
    numbers = undefined(dtype, capacity, count)
    pto.TCI(numbers, first)
    noise = numbers.astype(U32) * 0x9E3779B1
    noise = (noise ^ noise >> 15) * 0x85EBCA6B
    return numbers * stride + ((noise >> 16) * min(stride, 0xFFFF) >> 16).astype(dtype)


def sample_places(n: int, rank: int, size: int) -> tuple[int, ...]:
    """Where a rank is expected in a sorted sample, between the places one and two margins of error either side."""
    share = (rank + 0.5) / n
    deviations = 1 + n.bit_length() / 9  # The longer the row, the dearer a miss.
    centre, margin = int(share * size), int(deviations * math.sqrt(size * share * (1 - share))) + 2
    return tuple(centre + margins * margin for margins in range(-2, 3))


def propose(
    order: Order, known: Bucket, places: tuple[int, ...], size: int, key_at: Callable[[int], int]
) -> tuple[int, int]:
    """The least and greatest key of a band, from a sorted sample's keys at `sample_places`.

    A key that fills a whole margin is common. It is tried alone or left out, since a band of one key need not be
    stored, and a band that has it with others might not fit.
    """

    def key(number: int, beyond: int) -> int:
        return key_at(places[number]) if 0 <= places[number] < size else beyond

    low, high = key(1, order.first), key(3, order.last)
    middle, low_is_common, high_is_common = key(2, high), key(0, ~low) == low, key(4, ~high) == high
    likeliest = high if middle < known.low else low if middle > known.high else middle
    if (likeliest == low and low_is_common) or (likeliest == high and high_is_common):
        low, high = likeliest, likeliest
    else:
        low, high = low + low_is_common, high - high_is_common
    low, high = max(low, known.low), min(high, known.high)
    return (low, high) if low <= high else (known.low, known.high)


def side_of(known: Bucket, band: Bucket, rank: int) -> Bucket:
    """Of the three parts that a band cuts a bucket into, the one that holds the rank."""
    if rank < band.before:
        return Bucket(known.low, band.low - 1, known.before, band.before - known.before)
    end = band.before + band.size
    return band if rank < end else Bucket(band.high + 1, known.high, end, known.before + known.size - end)


def _fill(order: Order, row: Row, low: int, high: int, pool: radix.Pool, chunk: int) -> Bucket:
    """Count the keys below a band and in it. Those in it are stored for as long as they fit."""
    test, before, size = sieve(order, low, high), 0, 0
    for part in row.parts(chunk):
        present, values = part.takes_part(chunk), part.values(chunk)
        below, inside = test.sides(values)
        lower, found = only(below, present).sum(axis=1), pto.arange_like(values)[only(inside, present)]
        if low < high and size + found.valid_cols <= pool.keys.shape[1]:
            pool.put(size, keys_of(order, part.gather(found)), found + (part.start - row.start))
        before, size = before + lower[0, 0], size + found.valid_cols
    return Bucket(low, high, before, size)


def find_band(order: Order, row: Row, n: int, rank: int, sample: pto.Tile, pool: radix.Pool, tuning: Tuning) -> Bucket:
    """A band that holds a rank of the row's n elements that take part. It is one key, or else it is in the pool."""

    def fits(bucket: Bucket, _: int = 0) -> bool:
        return bucket.low == bucket.high or bucket.size <= tuning.capacity

    def count(bucket: Bucket, _: int) -> pto.Tile:
        return radix.count_row(order, row, bucket, tuning)

    known, proposals = radix.whole(order, n), PROPOSALS
    places = sample_places(n, rank, sample.valid_cols)
    while True:
        if proposals:
            low, high = propose(order, known, places, sample.valid_cols, lambda place: sample[0, place])
        else:
            low, high, _, _ = radix.narrow(known, rank, tuning.digit_bits, count, fits)
        band = _fill(order, row, low, high, pool, tuning.chunk)
        if band.holds(rank) and fits(band):
            return band
        assert proposals, "two counts of one bucket differ"
        known, proposals = side_of(known, band, rank), 0 if band.holds(rank) else proposals - 1


def sample_size_for(n: int, chunk: int) -> int:
    """Sorting the sample balances selecting in the band at about n^(2/3) keys."""
    return min(1 << (2 * n.bit_length() // 3 - 1), chunk) if n > 192 else 0


def sample_spots(n: int, size: int, tuning: Tuning) -> pto.Tile:
    return jittered(0, size, n // max(size, 1), tuning.chunk, I32)


def found_ranks(
    row: Row, asked: pto.Tensor, spots: pto.Tile, locates: bool, nans: Nans, tuning: Tuning
) -> Iterator[tuple[int, int, int]]:
    """For each rank that is asked of a row: its number, its key and, if the search `locates` it, its column.

    A rank that the missing elements leave no element for gets the last key, and the column -1.
    """
    order = tuning.order(row.x.dtype)
    n, numbers = row.census(order, tuning.chunk, order.counts_nans(nans))
    sample = tuning.sorted_keys(order, keys_of(order, row.gather(row.without_missing(spots))).astype(order.wide_type))
    pool, band = radix.new_pool(order.wide_type, tuning.capacity), Bucket(0, 0, 0, 0)
    for slot in range(asked.shape[0]):
        rank = rank_among(nans, asked[slot] if row.is_plain else resolved(asked[slot], n), n, numbers)
        absent = row.valid is not None and rank >= n
        if absent:
            band = Bucket(order.last, order.last, 0, 0)
        elif not band.holds(rank):  # A neighbouring rank reuses the band.
            band = find_band(order, row, n, rank, sample, pool, tuning)
        key, column = band.low, 0
        if band.low < band.high:
            key, place = radix.select(order, pool.keys, rank - band.before, tuning)
            column = pool.positions[0, place]
        elif absent:
            column = -1
        elif locates:
            column = radix.position_in(order, row, band, rank - band.before, tuning.chunk) - row.start
        yield slot, key, column


@pto.kernel
def select_ranks(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    ranks: pto.Tensor,
    marks: pto.Tensor | None,
    fragments: pto.Tensor | None,
    sample_size: int,
    nans: pto.Const[Nans],
    tuning: pto.Const[Tuning],
) -> None:
    """One core takes a row. `ranks` may have one row for all, and an empty `indices` asks for values alone.

    The sample is at most a chunk.
    """
    order, spots = tuning.order(x.dtype), sample_spots(length_of(x, fragments), sample_size, tuning)
    for at in my_rows(x):
        row = whole_row(x, at, marks, fragments)
        asked = ranks[min(at[0], ranks.shape[0] - 1), min(at[1], ranks.shape[1] - 1)]
        for slot, key, column in found_ranks(row, asked, spots, indices.shape[0] > 0, nans, tuning):
            if marks is not None and indices.shape[0] and column < 0:
                Results(values[at][slot : slot + 1], indices[at][slot : slot + 1]).pad(order, 0, 1)
            elif indices.shape[0]:
                Results(values[at], indices[at]).take_one(slot, row, column)
            else:
                pto.store(values[at][slot : slot + 1], values_of(order, pto.full(1, key, order.key_type)))
