"""The search for a rank's bucket in a long row, which one block or many may count.

The first bucket is a band from a sample. A round counts the whole row into *edges*: how many keys come before each
digit of the bucket, then before its end, before the NaNs, and before the row's end. It needs nothing of the rounds
before it but the bucket, and a band that misses costs one round more.
"""

from __future__ import annotations

from typing import NamedTuple

import ptokit.lang as pto
from ptokit.dtypes import U32
from ptokit.selection import band, radix
from ptokit.selection.contract import Nans, Order, keys_of, rank_among
from ptokit.selection.radix import Bucket
from ptokit.selection.rows import Row
from ptokit.selection.targets.cuda import reading
from ptokit.selection.tuning import Tuning

UNCOUNTED = -1
_SAMPLE = 2048


class Search(NamedTuple):
    """The bucket lies between edges `digit` and `digit + 1` of the last round. If UNCOUNTED, its counts are guesses."""

    bucket: Bucket
    rank: int
    digit: int

    def is_settled(self, best: bool) -> bool:
        """Whether further digits could not change the answer. Top-k need not order a bucket that it takes whole."""
        low, high, before, size = self.bucket
        return self.digit != UNCOUNTED and (low == high or size == (self.rank - before + 1 if best else 1))


def edge_count(tuning: Tuning) -> int:
    return (1 << tuning.digit_bits) + 3


def most_rounds(order: Order, tuning: Tuning) -> int:
    """Keys of one digit are not sampled."""
    rounds = radix.most_rounds(order, tuning.digit_bits)
    return rounds + (rounds > 1)


def _numbers(order: Order, n: int, nans: Nans) -> Bucket:
    """The keys that a bucket may have. NaNs that change the rank are counted apart."""
    return Bucket(order.first, order.last - order.counts_nans(nans), 0, n)


def proposed(order: Order, row: Row, rank: int, nans: Nans, tuning: Tuning) -> Search:
    """The start of a search. The row is not empty."""
    n, whole, room = row.length, _numbers(order, row.length, nans), min(_SAMPLE, tuning.capacity)
    size = reading.sample_size(n, room)
    if most_rounds(order, tuning) == 1 or size == 0 or n <= tuning.capacity:
        return Search(whole, rank, UNCOUNTED)
    sample, expected = tuning.sorted_keys(order, reading.sample_of(order, row, size, room)), rank
    if order.counts_nans(nans):
        expected = min(rank_among(nans, rank, n, (sample < order.last).sum() * n // size), n - 1)
    places = band.sample_places(n, expected, size)
    low, high = band.propose(order, whole, places, size, lambda place: sample[0, place])
    return Search(Bucket(low, high, 0, (places[3] - places[1]) * n // size), rank, UNCOUNTED)


def count_edges(order: Order, row: Row, bucket: Bucket, nans: Nans, tuning: Tuning) -> pto.Tile:
    counts, shift = pto.full(edge_count(tuning), 0, U32), bucket.shift(tuning.digit_bits)
    for _, values in reading.chunks_from(row, 0, tuning.chunk):
        keys = keys_of(order, values)
        digits = (radix.offsets(keys, bucket.low) >> shift).astype(U32) + 1
        bins = pto.where(keys > bucket.high, (1 << tuning.digit_bits) + 1, pto.where(keys < bucket.low, 0, digits))
        if order.counts_nans(nans):
            bins = pto.where(keys == order.last, (1 << tuning.digit_bits) + 2, bins)
        pto.TCOUNT(counts, bins)
    return counts.cumsum(axis=1)


def placed(order: Order, counted: Bucket, asked: int, n: int, numbers: int, nans: Nans, tuning: Tuning) -> Search:
    """Where a rank is, given a bucket's true counts: in it, on one side of it, or among the NaNs."""
    rank = rank_among(nans, asked, n, numbers) if order.counts_nans(nans) else asked
    if order.counts_nans(nans) and rank >= numbers:
        return Search(Bucket(order.last, order.last, numbers, n - numbers), rank, (1 << tuning.digit_bits) + 1)
    return Search(radix.side_of(_numbers(order, numbers, nans), counted, rank), rank, UNCOUNTED)


def advanced(order: Order, bucket: Bucket, edges: pto.Tile, asked: int, nans: Nans, tuning: Tuning) -> Search:
    """The search after a round that counted a bucket."""
    bits, digits, below = tuning.digit_bits, 1 << tuning.digit_bits, int(edges[0, 0])
    counted = Bucket(bucket.low, bucket.high, below, int(edges[0, digits]) - below)
    search = placed(order, counted, asked, int(edges[0, digits + 2]), int(edges[0, digits + 1]), nans, tuning)
    if not counted.holds(search.rank):
        return search
    part = radix.narrowed(counted, search.rank, edges[:, 1 : 1 + digits] - below, bits)
    return Search(part, search.rank, (part.low - bucket.low) >> bucket.shift(bits) & digits - 1)
