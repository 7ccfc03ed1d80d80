"""Rank selection by a band: count what lies below it, keep what lies in it, and run radix select on that.

A sorted sample proposes the band. If the counts show that it missed, or it holds too much, they still narrow the
interval that the answer is known to lie in. After a few proposals, radix rounds over the whole row take over.
"""

import math
from typing import NamedTuple

import numpy as np

import ptokit.lang as pto
from ptokit.dtypes import I32, I64, U32
from ptokit.kernels import vectors as v
from ptokit.selection import radix
from ptokit.selection.contract import Nans, Order, ceiling, comparable, keys_of, nan_marks, order_of, under, values_of

PROPOSALS = 3


class Sizes(NamedTuple):
    capacity: int
    chunk: int
    sample: int


class Interval(NamedTuple):
    """Keys from `low` to `high`, both included, with `before` of the row's keys below them."""

    low: int
    high: int
    before: int


def sample_ranks(n: int, rank: int, size: int) -> tuple[int, int]:
    """Where a rank is expected in a sorted sample, and how far from there it may be."""
    share = (rank + 0.5) / n
    deviations = 1 + n.bit_length() / 9  # The longer the row, the dearer a miss.
    return int(share * size), int(deviations * math.sqrt(size * share * (1 - share))) + 2


def propose(known: Interval, far_low: int, low: int, middle: int, high: int, far_high: int) -> tuple[int, int]:
    """A band from the sample's keys at 0, 1 and 2 margins either side of the rank.

    A key that fills a whole margin is common. It is tried alone or left out, since a band of one key need not be
    stored, and a band that has it with others might not fit.
    """
    likeliest = high if middle < known.low else low if middle > known.high else middle
    if (likeliest == low and low == far_low) or (likeliest == high and high == far_high):
        low, high = likeliest, likeliest
    else:
        low, high = low + (low == far_low), high - (high == far_high)
    low, high = max(low, known.low), min(high, known.high)
    return (low, high) if low <= high else (known.low, known.high)


def narrowed(known: Interval, rank: int, low: int, high: int, below: int, inside: int) -> Interval:
    if rank < below:
        return Interval(known.low, low - 1, known.before)
    return Interval(low, high, below) if rank < below + inside else Interval(high + 1, known.high, below + inside)


def bin_keys(low: int, shift: int, found: int, least: int, greatest: int) -> tuple[int, int]:
    """The keys of a radix round's bin, cut down to those that occur."""
    start = low + (found << shift)
    return max(start, least), greatest if radix.distance(low, greatest) >> shift == found else start + (1 << shift) - 1


def jittered(count: int, capacity: int, first: int, stride: int, dtype: np.dtype[np.signedinteger]) -> pto.Tile:
    """A position in each of `count` stretches of a row, scattered so that no period of the row lines up with them."""
    numbers = v.row(dtype, capacity, count)
    pto.TCI(numbers, first)
    noise = v.applied(pto.TMULS, v.converted(numbers, U32), 0x9E3779B1)
    noise = v.applied(pto.TMULS, v.applied(pto.TXOR, noise, v.applied(pto.TSHRS, noise, 15)), 0x85EBCA6B)
    offsets = v.applied(pto.TSHRS, v.applied(pto.TMULS, v.applied(pto.TSHRS, noise, 16), min(stride, 0xFFFF)), 16)
    return v.applied(pto.TADD, v.applied(pto.TMULS, numbers, stride), v.converted(offsets, dtype))


class Sieve(NamedTuple):
    low: object
    high: object


def sieve(order: Order, low: int, high: int) -> Sieve:
    return Sieve(ceiling(order, low - 1).limit if order.direct else low, ceiling(order, high))


def sift(order: Order, chunk: pto.Tile, test: Sieve, start: int) -> tuple[pto.Tile, pto.Tile]:
    """How many of a chunk's keys lie below a band, as a tile, and the positions of those in it."""
    compared = comparable(order, chunk)
    below = v.marks(compared, v.LE if order.direct else v.LT, test.low)
    inside = v.applied(pto.TXOR, under(order, compared, test.high), below)  # type: ignore[arg-type]
    return v.reduced(pto.TROWSUM, below), v.selected_positions(inside, start)


def count_nans(order: Order, source: pto.Tensor, chunk: int) -> int:
    total = 0
    for start in range(0, source.shape[0], chunk):
        values = v.loaded(source, start, min(chunk, source.shape[0] - start), chunk)
        total += v.reduced(pto.TROWSUM, nan_marks(order, values))[0, 0]
    return total


def tally(order: Order, source: pto.Tensor, low: int, high: int, counts: pto.Tile, chunk: int) -> tuple[int, int]:
    """One radix round: the cumulative histogram of the keys from low to high, and the least and greatest of them."""
    least, greatest = high, low
    pto.TEXPANDS(counts, 0)
    for start in range(0, source.shape[0], chunk):
        keys = keys_of(order, v.loaded(source, start, min(chunk, source.shape[0] - start), chunk))
        inside = v.applied(pto.TXOR, v.marks(keys, v.LE, high), v.marks(keys, v.LT, low))
        keys = v.compressed(keys, v.where(inside))
        if keys.valid_cols:
            smallest, largest = v.reduced(pto.TROWMIN, keys), v.reduced(pto.TROWMAX, keys)
            histogram = radix.cumulative_histogram(radix.digits(keys, low, radix.digit_shift(low, high)))
            pto.TADD(counts, counts, v.converted(histogram, counts.dtype))
            least, greatest = min(least, smallest[0, 0]), max(greatest, largest[0, 0])
    return least, greatest


def position_of_tie(order: Order, source: pto.Tensor, key: int, earlier: int, chunk: int) -> int:
    for start in range(0, source.shape[0], chunk):
        keys = keys_of(order, v.loaded(source, start, min(chunk, source.shape[0] - start), chunk))
        ties = v.selected_positions(v.marks(keys, v.EQ, key), start)
        if earlier < ties.valid_cols:
            return ties[0, earlier]  # type: ignore[no-any-return]
        earlier -= ties.valid_cols
    return -1  # Only if another thread changed the row meanwhile.


def _from_sample(order: Order, sample: pto.Tile, known: Interval, n: int, rank: int) -> tuple[int, int]:
    size = sample.valid_cols
    if size == 0:
        return known.low, known.high
    centre, margin = sample_ranks(n, rank, size)

    def key_at(margins: int, beyond: int) -> int:
        at = centre + margins * margin
        return sample[0, at] if 0 <= at < size else beyond

    low, high = key_at(-1, order.first), key_at(1, order.last)
    return propose(known, key_at(-2, low ^ 1), low, key_at(0, high), high, key_at(2, high ^ 1))


def _fill(
    order: Order, source: pto.Tensor, low: int, high: int, keys: pto.Tile, positions: pto.Tile, chunk: int
) -> tuple[int, int]:
    """Count the keys below the band and in it. Those in it are stored for as long as they fit."""
    below = inside = 0
    test = sieve(order, low, high)
    for start in range(0, source.shape[0], chunk):
        lower, found = sift(order, v.loaded(source, start, min(chunk, source.shape[0] - start), chunk), test, start)
        if low < high and inside + found.valid_cols <= keys.shape[1]:
            v.put(keys, inside, v.converted(keys_of(order, v.gathered(source, found)), keys.dtype))
            v.put(positions, inside, found)
        below, inside = below + lower[0, 0], inside + found.valid_cols
    return below, inside


@pto.kernel
def select_ranks(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    ranks: pto.Tensor,
    sample_size: int,
    nans: pto.Const[Nans],
    sizes: pto.Const[Sizes],
) -> None:
    """One core takes a row. `ranks` may have one row for all, and an empty `indices` asks for values alone."""
    order, n = order_of(x.dtype), x.shape[2]
    wide = I64 if order.key_type == I64 else I32
    spots = jittered(sample_size, sizes.sample, 0, n // max(sample_size, 1), I32)
    first, stop = v.share(x.shape[0] * x.shape[1])
    for task in range(first, stop):
        outer, inner = v.split(task, x.shape[1])
        source = x[outer, inner]
        wanted = ranks[min(outer, ranks.shape[0] - 1), min(inner, ranks.shape[1] - 1)]
        numbers = n - count_nans(order, source, sizes.chunk) if order.infinity and nans is not Nans.ORDERED else n
        sample = v.applied(pto.TROWSORT, v.converted(keys_of(order, v.gathered(source, spots)), wide))
        keys, positions = pto.Tile(wide, (1, sizes.capacity)), pto.Tile(I32, (1, sizes.capacity))
        known, inside = Interval(0, 0, 0), 0
        for place in range(wanted.shape[0]):
            rank = max(numbers - 1, 0) // 2 if nans is Nans.MEDIAN_OF_REST else wanted[place]
            if nans is Nans.PROPAGATE and numbers < n:
                rank = numbers
            if not known.before <= rank < known.before + inside:  # A neighbouring rank reuses the band.
                known, inside = _band_of(order, source, rank, sample, keys, positions, sizes)
            key, position = known.low, 0
            if known.low < known.high:
                key, column = radix.select(keys, rank - known.before)
                position = positions[0, column]
            elif indices.shape[0]:
                position = position_of_tie(order, source, key, rank - known.before, sizes.chunk)
            result = v.row(order.key_type, 1, 1)
            if indices.shape[0]:
                indices[outer, inner, place] = position
                v.store(values[outer, inner], place, v.loaded(source, position, 1, 1))
            else:
                pto.TEXPANDS(result, key)
                v.store(values[outer, inner], place, values_of(order, result))


def _band_of(
    order: Order, source: pto.Tensor, rank: int, sample: pto.Tile, keys: pto.Tile, positions: pto.Tile, sizes: Sizes
) -> tuple[Interval, int]:
    """A band that holds the rank, and its size. It is one key, or else it has been stored."""
    known, proposals = Interval(order.first, order.last, 0), PROPOSALS
    while True:
        if proposals > 0:
            low, high = _from_sample(order, sample, known, source.shape[0], rank)
        else:
            counts = pto.Tile(U32, (1, radix.BINS))
            least, greatest = tally(order, source, known.low, known.high, counts, sizes.chunk)
            found, _ = radix.find_bin(counts, rank - known.before)
            low, high = bin_keys(known.low, radix.digit_shift(known.low, known.high), found, least, greatest)
        below, inside = _fill(order, source, low, high, keys, positions, sizes.chunk)
        known, proposals = narrowed(known, rank, low, high, below, inside), proposals - 1
        if below <= rank < below + inside:
            if low == high or inside <= sizes.capacity:
                return known, inside
            proposals = 0
        assert proposals > -24, "the input changed while it was being read"
