"""Radix select among keys that are in shared memory."""

import ptokit.lang as pto
from ptokit.dtypes import U16
from ptokit.selection import radix
from ptokit.selection.radix import Bucket
from ptokit.selection.records import extremes
from ptokit.selection.tuning import Tuning


def bucket_of(keys: pto.Tile, rank: int, first: int, stop: int, tuning: Tuning) -> Bucket:
    """A bucket with a rank in it. It is one key, or else it holds no rank outside range(first, stop)."""

    def count(bucket: Bucket, _: int) -> pto.Tile:
        return radix.count_digits(keys, bucket, tuning.digit_bits)

    def settled(bucket: Bucket, _: int) -> bool:
        return bucket.low == bucket.high or (first <= bucket.before and bucket.before + bucket.size <= stop)

    return radix.narrow(Bucket(*extremes(keys), 0, keys.valid_cols), rank, tuning.digit_bits, count, settled)


def _member(keys: pto.Tile, bucket: Bucket, rank: int) -> int:
    return int(pto.arange_like(keys, 0, U16)[bucket.contains(keys)][0, rank - bucket.before])


def column_of(keys: pto.Tile, rank: int, tuning: Tuning) -> int:
    """The column that a stable sort would put at a rank."""
    return _member(keys, bucket_of(keys, rank, rank, rank + 1, tuning), rank)


def best_of(keys: pto.Tile, k: int, most: int, tuning: Tuning) -> tuple[pto.Mask, int]:
    """The mask of the best k keys or of some more, up to `most`; and a key that none of them exceeds."""
    bucket, last = bucket_of(keys, k - 1, 0, most, tuning), keys.valid_cols
    if bucket.before + bucket.size > most:
        last = _member(keys, bucket, k - 1)
    return radix.not_after(keys, bucket.high, last), bucket.high


def sorted_at_no_cost(k: int) -> int:
    """How many keys take as long to sort as k do: the network is padded to a power of two, and a warp holds 128."""
    return max(1 << (k - 1).bit_length(), 128)
