"""The passes of `band.py` for a row that all cores share. The caller narrows the band between them.

The cores take runs of chunks in turn, so that a sorted row's band is spread over them as evenly as a random row's.
"""

import ptokit.lang as pto
from ptokit.dtypes import I64
from ptokit.selection import band, radix
from ptokit.selection.contract import is_nan, keys_of, order_of, sieve
from ptokit.selection.rows import only, row_of, share
from ptokit.selection.targets.cpu.sizes import BAND, CHUNK, LONGEST_ROW

BELOW, INSIDE, NANS, PRESENT = range(4)  # What `sift_bands` totals.
_SPOTS = 1024


@pto.kernel
def sample_keys(
    sample: pto.Tensor, kept: pto.Tensor | None, x: pto.Tensor, marks: pto.Tensor | None, fragments: pto.Tensor | None
) -> None:
    """With marks, `kept` gets whether each key's element takes part."""
    row, (first, stop) = row_of(x, marks, fragments), share(sample.shape[0])
    for start in range(first, stop, _SPOTS):
        count = min(_SPOTS, stop - start)
        spots = band.jittered(start, count, row.length // sample.shape[0], _SPOTS, I64)
        pto.store(sample[start : start + count], keys_of(order_of(x.dtype), row.gather(spots)))
        if kept is not None:
            pto.store(kept[start : start + count], row.present_at(spots))


@pto.kernel
def sift_bands(
    pieces: pto.Tensor,
    counts: pto.Tensor,
    totals: pto.Tensor,
    x: pto.Tensor,
    marks: pto.Tensor | None,
    fragments: pto.Tensor | None,
    bands: pto.Tensor,
    with_nans: pto.Const[bool],
) -> None:
    """One read of the row for all bands, each a row (low, high) of `bands`.

    pieces[core, band] gets the keys in the band while they fit, and counts[core, band, round, step] is increased by
    how many there are in each chunk of each run. totals[core, band] is increased by the keys below the band, in it,
    NaNs, and the elements that the marks let take part.
    """
    order, core, run, row = order_of(x.dtype), pto.core_id(), counts.shape[3], row_of(x, marks, fragments)
    for turn in range(counts.shape[2] * run):
        round_, step = divmod(turn, run)
        start = min(((round_ * pto.core_count() + core) * run + step) * CHUNK, row.length)
        for part in row.part(start, min(start + CHUNK, row.length)).parts(CHUNK):
            for number in range(bands.shape[0]):
                low, high, total = bands[number, 0], bands[number, 1], totals[core, number]
                test, stored = sieve(order, low, high), total[INSIDE]
                present, values = part.takes_part(CHUNK), part.values(CHUNK)
                marked = None if present is None else present.sum(axis=1)
                nans = only(is_nan(order, values), present).sum(axis=1) if with_nans else None
                below, inside = test.sides(values)
                lower, found = only(below, present).sum(axis=1), pto.arange_like(values)[only(inside, present)]
                if low < high and stored + found.valid_cols <= pieces.shape[2]:
                    room = pieces[core, number, stored : stored + found.valid_cols]
                    pto.store(room, keys_of(order, part.gather(found)))
                counts[core, number, round_, step] += found.valid_cols
                total[BELOW] += lower[0, 0]
                total[INSIDE] += found.valid_cols
                if nans is not None:
                    total[NANS] += nans[0, 0]
                if marked is not None:
                    total[PRESENT] += marked[0, 0]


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
def locate(
    result: pto.Tensor,
    x: pto.Tensor,
    marks: pto.Tensor | None,
    fragments: pto.Tensor | None,
    start: int,
    low: int,
    high: int,
    earlier: int,
) -> None:
    """The position of the band's member that has so many before it in the chunk at `start`."""
    row = row_of(x, marks, fragments)
    chunk = row.part(start, min(start + CHUNK, row.length))
    result[0] = radix.position_in(order_of(x.dtype), chunk, radix.Bucket(low, high, 0, 0), earlier, CHUNK)


@pto.kernel
def radix_round(
    counts: pto.Tensor, x: pto.Tensor, marks: pto.Tensor | None, fragments: pto.Tensor | None, low: int, high: int
) -> None:
    row, totals = row_of(x, marks, fragments), pto.full(1 << BAND.digit_bits, 0, I64)
    for part in row.part(*share(row.length)).parts(LONGEST_ROW):
        totals += radix.count_row(order_of(x.dtype), part, radix.Bucket(low, high, 0, 0), BAND).astype(I64)
    pto.store(counts[pto.core_id()], totals)
