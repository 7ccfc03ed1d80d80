"""The passes of `band.py` for a row that all cores share. The caller narrows the band between them.

The cores take runs of chunks in turn, so that a sorted row's band is spread over them as evenly as a random row's.
"""

import ptokit.lang as pto
from ptokit.dtypes import I64
from ptokit.selection import band, radix
from ptokit.selection.contract import is_nan, keys_of, order_of, sieve
from ptokit.selection.rows import Row, share
from ptokit.selection.targets.cpu.sizes import BAND, CHUNK, LONGEST_ROW

_SPOTS = 1024


@pto.kernel
def sample_keys(sample: pto.Tensor, x: pto.Tensor) -> None:
    first, stop = share(sample.shape[0])
    for start in range(first, stop, _SPOTS):
        count = min(_SPOTS, stop - start)
        spots = band.jittered(start, count, x.shape[0] // sample.shape[0], _SPOTS, I64)
        pto.store(sample[start : start + count], keys_of(order_of(x.dtype), Row(x).gather(spots)))


@pto.kernel
def sift_bands(
    pieces: pto.Tensor,
    counts: pto.Tensor,
    totals: pto.Tensor,
    x: pto.Tensor,
    bands: pto.Tensor,
    with_nans: pto.Const[bool],
) -> None:
    """One read of the row for all bands, each a row (low, high) of `bands`.

    pieces[core, band] gets the keys in the band while they fit, and counts[core, band, round, step] how many
    there are in each chunk of each run. totals[core, band] is increased by the keys below the band, in it, and NaNs.
    """
    order, core, run = order_of(x.dtype), pto.core_id(), counts.shape[3]
    for turn in range(counts.shape[2] * run):
        round_, step = divmod(turn, run)
        start = min(((round_ * pto.core_count() + core) * run + step) * CHUNK, x.shape[0])
        part = Row(x).part(start, min(start + CHUNK, x.shape[0]))
        for number in range(bands.shape[0]):
            low, high, total = bands[number, 0], bands[number, 1], totals[core, number]
            test, stored = sieve(order, low, high), total[1]
            values = part.values(CHUNK)
            nans = is_nan(order, values).sum(axis=1) if with_nans else None
            below, inside = test.sides(values)
            lower, found = below.sum(axis=1), pto.arange_like(values)[inside]
            if low < high and stored + found.valid_cols <= pieces.shape[2]:
                pto.store(pieces[core, number, stored : stored + found.valid_cols], keys_of(order, part.gather(found)))
            counts[core, number, round_, step] = found.valid_cols
            total[0] += lower[0, 0]
            total[1] += found.valid_cols
            if nans is not None:
                total[2] += nans[0, 0]


@pto.kernel
def join_pieces(keys: pto.Tensor, pieces: pto.Tensor, counts: pto.Tensor, ends: pto.Tensor) -> None:
    """Put one band's keys back in the row's order. ends[round, core, step] is where that chunk's keys end."""
    core, taken = pto.core_id(), 0
    for round_ in range(counts.shape[1]):
        for step in range(counts.shape[2]):
            count, end = counts[core, round_, step], ends[round_, core, step]
            pto.store(keys[end - count : end], pto.load(pieces[core, taken : taken + count], CHUNK))
            taken += count


@pto.kernel
def locate(result: pto.Tensor, x: pto.Tensor, low: int, high: int, earlier: int) -> None:
    result[0] = radix.position_in(order_of(x.dtype), Row(x), radix.Bucket(low, high, 0, 0), earlier, CHUNK)


@pto.kernel
def radix_round(counts: pto.Tensor, x: pto.Tensor, low: int, high: int) -> None:
    totals = pto.full(1 << BAND.digit_bits, 0, I64)
    for part in Row(x).part(*share(x.shape[0])).parts(LONGEST_ROW):
        totals += radix.count_row(order_of(x.dtype), part, radix.Bucket(low, high, 0, 0), BAND).astype(I64)
    pto.store(counts[pto.core_id()], totals)
