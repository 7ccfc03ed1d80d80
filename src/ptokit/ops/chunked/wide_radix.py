"""Radix select with 16-bit digits, for rows that are dear to read: each pass is over one chunk of a row.

The histograms are in global memory, and those of a row's chunks add up.
"""

import ptokit.lang as pto
from ptokit.dtypes import I32, I64, U8, unsigned
from ptokit.kernels import vectors as v
from ptokit.selection import radix
from ptokit.selection.contract import keys_of, order_of, values_of

DIGIT_BITS = 16
BINS = 1 << DIGIT_BITS


def _tally(counts: pto.Tensor, digits: pto.Tile) -> None:
    pto.MSCATTER(counts, v.filled(digits, 1, I64), v.converted(digits, I32), atomic=pto.ScatterAtomicOp.Add)


@pto.kernel
def count_top_digits(counts: pto.Tensor, x: pto.Tensor, low: int, shift: int, chunk: pto.Const[int]) -> None:
    """Add one to counts[(key - low) >> shift] for every key."""
    for start in range(0, x.shape[0], chunk):
        keys = keys_of(order_of(x.dtype), v.loaded(x, start, min(chunk, x.shape[0] - start), chunk))
        _tally(counts, radix.offsets(keys, low) >> shift)


@pto.kernel
def count_band_digits(counts: pto.Tensor, x: pto.Tensor, lows: pto.Tensor, shift: int, chunk: pto.Const[int]) -> None:
    """The same into counts[band] for each of `lows`, leaving out the keys whose digit would not fit."""
    order = order_of(x.dtype)
    for start in range(0, x.shape[0], chunk):
        keys = keys_of(order, v.loaded(x, start, min(chunk, x.shape[0] - start), chunk))
        for band in range(lows.shape[0]):
            offsets = v.reinterpreted(v.applied(pto.TSUBS, keys, lows[band]), unsigned(order.key_type))
            inside = v.compressed(offsets, v.where(offsets, v.LT, BINS << shift))
            _tally(counts[band], v.applied(pto.TSHRS, inside, shift))


@pto.kernel
def mark_ties(flags: pto.Tensor, x: pto.Tensor, key: int, chunk: pto.Const[int]) -> None:
    """A bit for each element, from each byte's lowest, that says whether it has the key."""
    for start in range(0, x.shape[0], chunk):
        keys = keys_of(order_of(x.dtype), v.loaded(x, start, min(chunk, x.shape[0] - start), chunk))
        packed = v.row(U8, chunk // 8, (keys.valid_cols + 7) // 8)
        pto.TCMPS(packed, keys, key, v.EQ)
        v.store(flags, start // 8, packed)


@pto.kernel
def restore_values(values: pto.Tensor, keys: pto.Tensor, chunk: pto.Const[int]) -> None:
    for start in range(0, keys.shape[0], chunk):
        loaded = v.loaded(keys, start, min(chunk, keys.shape[0] - start), chunk)
        v.store(values, start, values_of(order_of(values.dtype), loaded))
