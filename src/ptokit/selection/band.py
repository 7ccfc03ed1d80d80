"""Rank selection by a band: count what lies below it, keep what lies in it, and select among that.

A sorted sample proposes the band. If the counts show that it missed, they still narrow the bucket that the answer is
known to lie in. After a few proposals, or one that holds too much, radix rounds over the whole row take over.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import ptokit.lang as pto
from ptokit.dtypes import I32, U32, DType
from ptokit.selection import radix
from ptokit.selection.contract import Nans, Order, Sieve, is_nan, keys_of, rank_among, resolved, sieve, values_of
from ptokit.selection.interpolation import close_in, key_at
from ptokit.selection.radix import Bucket, side_of
from ptokit.selection.rows import Results, Row, length_of, my_rows, only, undefined, whole_row
from ptokit.selection.tuning import Tuning

PROPOSALS = 3
_RUNS = 256  # The most that a row is read in. Finding a column reads part of one again.
_SEARCHED = 512  # At once, for a column.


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


class Members(NamedTuple):
    """The keys of a band in the row's order, and how many of them lie in the row up to the end of each run."""

    keys: pto.Tile
    ends: pto.Tile
    run: int  # Its length.

    def put(self, start: int, order: Order, values: pto.Tile) -> None:
        """Replace all from `start` on, if they fit."""
        if start + values.valid_cols <= self.keys.shape[1]:
            self.keys.set_valid(1, start + values.valid_cols)
            self.keys[:, start : start + values.valid_cols] = keys_of(order, values).astype(self.keys.dtype)

    def can_hold(self, band: Bucket, _: int = 0) -> bool:
        """A band of one key needs no room."""
        return band.low == band.high or band.size <= self.keys.shape[1]

    def column_of(self, order: Order, row: Row, band: Bucket, key: int, earlier: int) -> int:
        """Where in the row the key of the band lies that has so many ties before it."""
        start = 0
        if self.ends.valid_cols > 1:
            place = earlier if band.low == band.high else int(pto.arange_like(self.keys)[self.keys == key][0, earlier])
            number = int((self.ends <= place).sum(axis=1)[0, 0])
            first, start = int(self.ends[0, number - 1]) if number else 0, number * self.run
            earlier = place - first
            if band.low < band.high:
                earlier = int((self.keys[:, first:place] == key).sum(axis=1)[0, 0])
        run = row.part(start, min(start + self.run, row.length))
        return radix.position_in(order, run, Bucket(key, key, 0, 0), earlier, _SEARCHED) - row.start


def sifted(tests: list[Sieve], part: Row, chunk: int, counts_nans: bool) -> tuple[list[int], pto.Tile, int]:
    """How many elements of a chunk are below each band, the values in any, and how many are NaN, all in one loop."""
    present, values = part.takes_part(chunk), part.values(chunk)
    nans: Any = only(is_nan(tests[0].top.order, values), present).sum(axis=1) if counts_nans else None
    sides = [test.sides(values) for test in tests]
    lowers, wanted = [only(below, present).sum(axis=1) for below, _ in sides], sides[0][1]
    for _, inside in sides[1:]:
        wanted = wanted | inside
    kept = values[only(wanted, present)]
    return [lower[0, 0] for lower in lowers], kept, nans[0, 0] if counts_nans else 0


def _fill(
    order: Order, row: Row, low: int, high: int, members: Members, chunk: int, counts_nans: bool
) -> tuple[Bucket, int]:
    """Count the keys below a band and in it, and the NaNs."""
    test, before, size, nans = sieve(order, low, high), 0, 0, 0
    for number in range(members.ends.valid_cols):
        for part in row.part(number * members.run, min((number + 1) * members.run, row.length)).parts(chunk):
            (lower,), kept, more_nans = sifted([test], part, chunk, counts_nans)
            if low < high:
                members.put(size, order, kept)
            before, size, nans = before + lower, size + kept.valid_cols, nans + more_nans
        members.ends[0, number] = size
    return Bucket(low, high, before, size), nans


def find_band(
    order: Order,
    row: Row,
    counts: tuple[int, int],
    rank_with: Callable[[int], int],
    sample: pto.Tile,
    members: Members,
    counts_nans: bool,
    tuning: Tuning,
) -> tuple[Bucket, int]:
    """A band that `members` can hold and has a rank in it, and how many of the row's elements are not NaN.

    `counts` are of the elements that take part, and of those that are not NaN, on which the rank depends. If the
    search `counts_nans`, the second is only an estimate.
    """

    def count(bucket: Bucket, _: int) -> pto.Tile:
        return radix.count_row(order, row, bucket, tuning)

    (n, numbers), proposals = counts, PROPOSALS
    known, rank = radix.whole(order, n), rank_with(numbers)
    while True:
        if rank >= numbers:
            low, high = order.last, order.last
        elif proposals:
            places = sample_places(n, rank, sample.valid_cols)
            low, high = propose(order, known, places, sample.valid_cols, lambda place: sample[0, place])
        else:
            low, high, _, _ = radix.narrow(known, rank, tuning.digit_bits, count, members.can_hold)
        band, nans = _fill(order, row, low, high, members, tuning.chunk, counts_nans)
        if counts_nans:
            numbers = n - nans
            rank = rank_with(numbers)
        if band.holds(rank) and members.can_hold(band):
            return band, numbers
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
    order, chunk = tuning.order(row.x.dtype), tuning.chunk
    on_the_way = order.counts_nans(nans) and row.valid is None  # Marks take a pass of their own anyway.
    n, numbers = row.census(order, chunk, order.counts_nans(nans) and not on_the_way)
    sample = tuning.sorted_keys(order, keys_of(order, row.gather(row.without_missing(spots))).astype(order.wide_type))
    if on_the_way and sample.valid_cols and sample[0, sample.valid_cols - 1] == order.last:
        numbers -= int((sample == order.last).sum(axis=1)[0, 0]) * n // sample.valid_cols
    run = (row.length // (_RUNS * chunk) + 1) * chunk
    runs = 1 if row.length <= run else (row.length + run - 1) // run
    members = Members(undefined(order.wide_type, tuning.capacity, 0), undefined(I32, _RUNS, runs), run)
    band, near, ordered = Bucket(0, 0, 0, 0), Bucket(0, 0, 0, 0), undefined(order.wide_type, 2 * tuning.few, 0)
    for slot in range(asked.shape[0]):
        wanted = asked[slot] if row.is_plain else resolved(asked[slot], n)

        def rank_with(numbers: int) -> int:
            return rank_among(nans, wanted, n, numbers)  # type: ignore[no-any-return]  # noqa: B023

        key, column = order.last, -1
        if row.valid is None or rank_with(numbers) < n:
            if not band.holds(rank_with(numbers)):  # A neighbouring rank reuses the band, and what is sorted of it.
                band, numbers = find_band(order, row, (n, numbers), rank_with, sample, members, on_the_way, tuning)
                near = Bucket(0, 0, 0, 0)
            rank = rank_with(numbers)
            if not near.holds(rank):
                near, ordered = close_in(order, members.keys, band, rank, tuning)
            key, earlier = key_at(near, ordered, rank)
            column = members.column_of(order, row, band, key, earlier) if locates else 0
        yield slot, key, column


def put_result(
    order: Order, values: pto.Tensor, indices: pto.Tensor | None, slot: int, row: Row, key: int, column: int
) -> None:
    """With indices the value has the element's own bits, unless the column is -1 and there is none."""
    if indices is not None and column >= 0:
        Results(values, indices).take_one(slot, row, column)
    else:
        pto.store(values[slot : slot + 1], values_of(order, pto.full(1, key, order.key_type)))
        if indices is not None:
            indices[slot] = -1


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
            if indices.shape[0]:
                put_result(order, values[at], indices[at], slot, row, key, column)
            else:
                put_result(order, values[at], None, slot, row, key, column)
