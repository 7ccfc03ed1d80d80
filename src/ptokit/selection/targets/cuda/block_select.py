"""Radix select with a block for each row. It reads the row again for each digit, and so needs no candidate buffer."""

from collections.abc import Callable
from typing import Any

import ptokit.lang as pto
from ptokit.selection import radix
from ptokit.selection.contract import Nans, Order, keys_of, rank_among
from ptokit.selection.radix import Bucket
from ptokit.selection.rows import Results, Row, my_rows, row_at
from ptokit.selection.tuning import Tuning

BITS = radix.HISTOGRAM_BITS


def is_settled(bucket: Bucket, rank: int, best: bool) -> bool:
    """Whether further digits could not change the answer. Top-k need not order a bucket that it takes whole."""
    return bucket.low == bucket.high or bucket.size == (rank - bucket.before + 1 if best else 1)


def first_bucket(order: Order, n: int, nans: Nans) -> Bucket:
    """If NaNs change the rank, this leaves them out. Its counts then tell how many there are, with no further read."""
    return Bucket(order.first, order.last - 1, 0, n) if order.counts_nans(nans) else radix.whole(order, n)


def find_bucket(
    order: Order, n: int, rank: int, nans: Nans, best: bool, count: Callable[[Bucket, int], Any], rounds: int
) -> tuple[Bucket, int]:
    """The bucket that holds a rank after at most `rounds` rounds, and that rank as the NaNs leave it."""
    bucket, taken = first_bucket(order, n, nans), 0
    if order.counts_nans(nans) and rounds:
        counts, taken = count(bucket, 0), 1
        numbers = int(counts[0, (1 << BITS) - 1])
        rank = rank_among(nans, rank, n, numbers)
        bucket = radix.narrowed(bucket, rank, counts, BITS)
        if rank >= numbers:
            bucket = Bucket(order.last, order.last, numbers, n - numbers)

    def settled(now: Bucket, number: int) -> bool:
        return taken + number == rounds or (taken + number > 0 and is_settled(now, rank, best))

    return radix.narrow(bucket, rank, BITS, lambda now, number: count(now, taken + number), settled), rank


def write_winners(order: Order, results: Results, slot: int, row: Row, bucket: Bucket, quota: int, chunk: int) -> None:
    """From `slot` on, write what comes before the bucket and its first `quota` members, in the row's order."""
    takes_all = quota >= bucket.size
    for part in row.parts(chunk):
        last_taken = chunk if takes_all else -1
        if quota and not takes_all:
            values = part.values(chunk)
            members = pto.arange_like(values)[bucket.contains(keys_of(order, values))]
            taken = min(quota, members.valid_cols)
            last_taken, quota = members[0, taken - 1] if taken else -1, quota - taken
        keys = keys_of(order, part.values(chunk))
        columns = pto.arange_like(keys)
        found = columns[(keys < bucket.low) | (bucket.contains(keys) & (columns <= last_taken))]
        if found.valid_cols:
            results.take(slot, part, found)
            slot += found.valid_cols


def _bucket_in(order: Order, row: Row, rank: int, nans: Nans, best: bool, tuning: Tuning) -> tuple[Bucket, int]:
    def count(bucket: Bucket, _: int) -> pto.Tile:
        return radix.count_row(order, row, bucket, tuning, packs=False)

    return find_bucket(order, row.length, rank, nans, best, count, radix.most_rounds(order, BITS))


@pto.kernel
def select_best(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    lengths: pto.Tensor,
    descending: pto.Const[bool],
    tuning: pto.Const[Tuning],
) -> None:
    """Write as many of each row's best as the outputs hold, in the row's order."""
    order = tuning.order(x.dtype, descending)
    for at in my_rows(x):
        row, results = row_at(x, at, lengths), Results(values[at], indices[at])
        count = min(row.length, values.shape[2])
        if count:
            bucket, _ = _bucket_in(order, row, count - 1, Nans.ORDERED, True, tuning)
            write_winners(order, results, 0, row, bucket, count - bucket.before, tuning.chunk)
        results.pad(order, count, tuning.chunk)


@pto.kernel
def select_rank(
    values: pto.Tensor, indices: pto.Tensor, x: pto.Tensor, rank: int, nans: pto.Const[Nans], tuning: pto.Const[Tuning]
) -> None:
    order = tuning.order(x.dtype)
    for at in my_rows(x):
        row = Row(x[at])
        bucket, sought = _bucket_in(order, row, rank, nans, False, tuning)
        position = radix.position_in(order, row, bucket, sought - bucket.before, tuning.chunk)
        Results(values[at], indices[at]).take_one(0, row, position)
