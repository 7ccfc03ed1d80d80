"""The kernels that read one chunk's part of a row. Their digits are wide, because a read is dear."""

from collections.abc import Iterator

import ptokit.lang as pto
from ptokit.dtypes import I32, I64, U8
from ptokit.selection.contract import keys_of, order_of, values_of
from ptokit.selection.radix import Bucket, offsets, whole
from ptokit.selection.rows import Row, undefined

DIGIT_BITS = 16
BINS = 1 << DIGIT_BITS
_TILE = 4096


def _keys(x: pto.Tensor, valid: pto.Tensor | None) -> Iterator[tuple[int, pto.Tile]]:
    """The keys of the elements that take part, a tile at a time, after the tile's first column."""
    for part in Row(x, valid).parts(_TILE):
        present = part.takes_part(_TILE)
        keys = keys_of(order_of(x.dtype), part.values(_TILE))
        yield part.start, keys if present is None else keys[present]


def _tally(counts: pto.Tensor, keys: pto.Tile, bucket: Bucket) -> None:
    digits = (offsets(keys, bucket.low) >> bucket.shift(DIGIT_BITS)).astype(I32)
    pto.MSCATTER(counts, pto.full_like(digits, 1, I64), digits, atomic=pto.ScatterAtomicOp.Add)


@pto.kernel
def count_all(counts: pto.Tensor, x: pto.Tensor, valid: pto.Tensor | None) -> None:
    """Add one to counts[d] for each key whose top digit is d, and to counts[BINS] for each NaN."""
    order = order_of(x.dtype)
    for _, keys in _keys(x, valid):
        _tally(counts, keys, whole(order, 0))
        if order.has_nans:
            counts[BINS] += (keys == order.last).sum(axis=1)[0, 0]


@pto.kernel
def count_within(counts: pto.Tensor, x: pto.Tensor, valid: pto.Tensor | None, buckets: pto.Tensor) -> None:
    """Add one to counts[b, d] for each key whose top digit in the bucket buckets[b] is d."""
    for _, keys in _keys(x, valid):
        for number in range(buckets.shape[0]):
            bucket = Bucket(buckets[number, 0], buckets[number, 1], 0, 0)
            _tally(counts[number], keys[bucket.contains(keys)], bucket)


@pto.kernel
def mark_ties(flags: pto.Tensor, x: pto.Tensor, key: int) -> None:
    """A bit for each element, from each byte's lowest, that says whether it has the key."""
    for start, keys in _keys(x, None):
        packed = undefined(U8, _TILE // 8, (keys.valid_cols + 7) // 8)
        pto.TCMPS(packed, keys, key, pto.CmpMode.EQ)
        pto.store(flags[start // 8 : start // 8 + packed.valid_cols], packed)


@pto.kernel
def restore_values(values: pto.Tensor, keys: pto.Tensor) -> None:
    order = order_of(values.dtype)
    for start, tile in Row(keys).chunks(_TILE):
        pto.store(values[start : start + tile.valid_cols], values_of(order, tile.astype(order.key_type)))
