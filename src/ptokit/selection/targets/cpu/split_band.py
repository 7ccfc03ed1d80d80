"""The passes of `band.py` for a row that all cores share. The caller narrows the band between them.

The cores take runs of chunks in turn, so that a sorted row's band is spread over them as evenly as a random row's.
"""

import ptokit.lang as pto
from ptokit.dtypes import I64
from ptokit.kernels import vectors as v
from ptokit.selection import band, radix
from ptokit.selection.contract import keys_of, nan_marks, order_of


@pto.kernel
def sample_keys(sample: pto.Tensor, x: pto.Tensor, chunk: pto.Const[int]) -> None:
    first, stop = v.share(sample.shape[0])
    for start in range(first, stop, chunk):
        spots = band.jittered(min(chunk, stop - start), chunk, start, x.shape[0] // sample.shape[0], I64)
        v.store(sample, start, keys_of(order_of(x.dtype), v.gathered(x, spots)))


@pto.kernel
def sift_bands(
    pieces: pto.Tensor,
    counts: pto.Tensor,
    totals: pto.Tensor,
    x: pto.Tensor,
    bands: pto.Tensor,
    with_nans: pto.Const[bool],
    chunk: pto.Const[int],
) -> None:
    """One read of the row for all bands, each a row (low, high) of `bands`.

    pieces[core, band] gets the keys in the band while they fit, and counts[core, band, round, step] how many
    there are in each chunk of each run. totals[core, band] is increased by the keys below the band, in it, and NaNs.
    """
    order, core = order_of(x.dtype), pto.core_id()
    run = counts.shape[3]
    for turn in range(counts.shape[2] * run):
        start = min(((turn // run * pto.core_count() + core) * run + turn % run) * chunk, x.shape[0])
        source = x[start : min(start + chunk, x.shape[0])]
        for index in range(bands.shape[0]):
            low, high, total = bands[index, 0], bands[index, 1], totals[core, index]
            test = band.sieve(order, low, high)
            values = v.loaded(source, 0, source.shape[0], chunk)
            if with_nans:
                nans = v.reduced(pto.TROWSUM, nan_marks(order, values))
            below, found = band.sift(order, values, test, 0)
            if low < high and total[1] + found.valid_cols <= pieces.shape[2]:
                v.store(pieces[core, index], total[1], keys_of(order, v.gathered(source, found)))
            counts[core, index, turn // run, turn % run] = found.valid_cols
            total[0] += below[0, 0]
            total[1] += found.valid_cols
            if with_nans:
                total[2] += nans[0, 0]


@pto.kernel
def join_pieces(
    keys: pto.Tensor, pieces: pto.Tensor, counts: pto.Tensor, ends: pto.Tensor, chunk: pto.Const[int]
) -> None:
    """Put one band's keys back in the row's order. ends[round, core, step] is where that chunk's keys end."""
    core, taken = pto.core_id(), 0
    for round_ in range(counts.shape[1]):
        for step in range(counts.shape[2]):
            count = counts[core, round_, step]
            v.store(keys, ends[round_, core, step] - count, v.loaded(pieces[core], taken, count, chunk))
            taken += count


@pto.kernel
def locate(result: pto.Tensor, x: pto.Tensor, low: int, high: int, earlier: int, chunk: pto.Const[int]) -> None:
    """The position of a band's element, in a row of one chunk."""
    order = order_of(x.dtype)
    test = band.sieve(order, low, high)
    result[0] = band.sift(order, v.loaded(x, 0, x.shape[0], chunk), test, 0)[1][0, earlier]


@pto.kernel
def radix_round(
    counts: pto.Tensor, extremes: pto.Tensor, x: pto.Tensor, low: int, high: int, chunk: pto.Const[int]
) -> None:
    first, stop = v.share(x.shape[0])
    tallies = pto.Tile(I64, (1, radix.BINS))
    least, greatest = band.tally(order_of(x.dtype), x[first:stop], low, high, tallies, chunk)
    pto.TSTORE(counts[pto.core_id()], tallies)
    extremes[pto.core_id(), 0], extremes[pto.core_id(), 1] = least, greatest
