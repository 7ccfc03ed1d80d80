"""Radix select on a stretch of a row in global memory, a byte of the key at a time."""

from typing import NamedTuple

import ptokit.lang as pto
from ptokit.dtypes import I32, U8, U16, U32
from ptokit.kernels import vectors as v
from ptokit.selection.contract import Nans, Order, keys_of
from ptokit.selection.targets.cuda import tile_sort
from ptokit.selection.targets.cuda.tile_sort import BINS, nan_marks, pad_results, store_results


class Bucket(NamedTuple):
    """The `size` elements whose keys are the 2**shift from `low` on. The one sought is number `rank` of them."""

    low: int
    shift: int
    rank: int
    size: int


def digit_count(order: Order) -> int:
    return -(-(order.last - order.first).bit_length() // 8)


def counts_nans(order: Order, nans: Nans) -> bool:
    return bool(order.infinity) and nans is not Nans.ORDERED


def rank_among(nans: Nans, rank: int, n: int, nan_count: int) -> int:
    """The rank to select in a row of n, given how many of them are NaN."""
    if nans is Nans.MEDIAN_OF_REST:
        return max(n - nan_count - 1, 0) >> 1
    return n - nan_count if nan_count else rank


def is_settled(bucket: Bucket, takes_all_before: bool) -> bool:
    """Whether further digits could change the answer no more. Top-k need not order a bucket that it takes whole."""
    return bucket.shift == 0 or bucket.size == (bucket.rank + 1 if takes_all_before else 1)


def narrowed(bucket: Bucket, counts: pto.Tile) -> tuple[Bucket, int]:
    """The part of a bucket that holds its rank, and that part's digit, from the next digit's cumulative counts."""
    digit, before = tile_sort.find_bin(counts, bucket.rank)
    shift = bucket.shift - 8
    return Bucket(bucket.low + (digit << shift), shift, bucket.rank - before, counts[0, digit] - before), digit


def count_next_digit(order: Order, source: pto.Tensor, bucket: Bucket, nans: Nans, chunk: int) -> tuple[pto.Tile, int]:
    """The cumulative counts of the next digit within the bucket, and the number of NaNs if that matters."""
    totals, high_byte, nan_count = pto.Tile(U32, (1, BINS)), pto.Tile(U8, (1, 1)), 0
    pto.TEXPANDS(totals, 0)
    pto.TEXPANDS(high_byte, 0)
    for start in range(0, source.shape[0], chunk):
        values, counts = v.loaded(source, start, min(chunk, source.shape[0] - start), chunk), v.like(totals)
        if counts_nans(order, nans):
            found = v.reduced(pto.TROWSUM, nan_marks(order, values))
        digits = v.applied(pto.TMINS, tile_sort.digits(keys_of(order, values), bucket.low, bucket.shift - 8), BINS)
        pto.THISTOGRAM(counts, v.converted(digits, U16), high_byte, byte=pto.HistByte.BYTE_0)
        pto.TADD(totals, totals, counts)
        if counts_nans(order, nans):
            nan_count += found[0, 0]
    return totals, nan_count


def _inside(keys: pto.Tile, bucket: Bucket) -> pto.Tile:
    return v.marks(tile_sort.digits(keys, bucket.low, bucket.shift), v.EQ, 0)


def _members(order: Order, source: pto.Tensor, bucket: Bucket, chunk: int) -> pto.Tile:
    return v.selected_positions(_inside(keys_of(order, v.loaded(source, 0, source.shape[0], chunk)), bucket))


def position_of_member(order: Order, source: pto.Tensor, bucket: Bucket, number: int, chunk: int) -> int:
    position = 0
    for start in range(0, source.shape[0], chunk):
        members = _members(order, source[start : min(start + chunk, source.shape[0])], bucket, chunk)
        if number < members.valid_cols:
            position = start + members[0, number]
            break
        number -= members.valid_cols
    return position


def write_winners(
    order: Order,
    values: pto.Tensor,
    indices: pto.Tensor,
    source: pto.Tensor,
    base: int,
    bucket: Bucket,
    quota: int,
    chunk: int,
) -> None:
    """Write what comes before the bucket and its first `quota` members, in row order. Indices count from `base`."""
    at, takes_all = 0, bucket.rank + 1 == bucket.size
    for start in range(0, source.shape[0], chunk):
        part, last_taken = source[start : min(start + chunk, source.shape[0])], chunk if takes_all else -1
        if quota and not takes_all:
            members = _members(order, part, bucket, chunk)
            taken = min(quota, members.valid_cols)
            last_taken, quota = members[0, taken - 1] if taken else -1, quota - taken
        keys = keys_of(order, v.loaded(part, 0, part.shape[0], chunk))
        early = v.converted(v.marks(v.counting(keys, 0, I32), v.LE, last_taken), keys.dtype)
        tied = v.applied(pto.TAND, _inside(keys, bucket), early)
        found = v.selected_positions(v.applied(pto.TOR, v.marks(keys, v.LT, bucket.low), tied))
        if found.valid_cols:
            store_results(values[at:], indices[at:], part, found, base + start)
            at += found.valid_cols


def pad(order: Order, values: pto.Tensor, indices: pto.Tensor, start: int, chunk: int) -> None:
    for at in range(start, values.shape[0], chunk):
        stop = min(at + chunk, values.shape[0])
        pad_results(order, values[:stop], indices[:stop], at, chunk)


def write_one(values: pto.Tensor, indices: pto.Tensor, source: pto.Tensor, position: int) -> None:
    indices[0] = position
    v.store(values, 0, v.loaded(source, position, 1, 1))  # Through a tile, since a scalar would lose a NaN's bits.
