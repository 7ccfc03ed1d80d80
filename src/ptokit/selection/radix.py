"""Radix select on keys that are on chip. It takes linear time whatever the keys are."""

import ptokit.lang as pto
from ptokit.dtypes import I32, U8, U32, unsigned
from ptokit.kernels import vectors as v

BINS = 256
# A round has a fixed cost of about this many keys, so fewer are simply sorted.
FEW_KEYS = 128


def distance(low: int, high: int) -> int:
    """high - low, as a uint64 in a kernel, where the difference of two keys may not fit an int64."""
    return (high - low) & 0xFFFFFFFFFFFFFFFF


def digit_shift(low: int, high: int) -> int:
    """Where the top byte of `key - low` starts. The leading bits that the keys share are thus skipped."""
    return max(distance(low, high).bit_length() - 8, 0)


def digits(keys: pto.Tile, low: int, shift: int) -> pto.Tile:
    return v.applied(pto.TSHRS, v.reinterpreted(v.applied(pto.TSUBS, keys, low), unsigned(keys.dtype)), shift)


def cumulative_histogram(bins: pto.Tile) -> pto.Tile:
    counts, no_filter = pto.Tile(U32, (1, BINS)), pto.Tile(U8, (1, 1))
    pto.THISTOGRAM(counts, v.applied(pto.TSHLS, v.converted(bins, U32), 24), no_filter, byte=pto.HistByte.BYTE_3)
    return counts


def find_bin(counts: pto.Tile, rank: int) -> tuple[int, int]:
    """The first bin whose cumulative count passes the rank, and the count before that bin."""
    found = before = 0
    for level in range(7, -1, -1):
        total = counts[0, found + (1 << level) - 1]
        found, before = (found + (1 << level) if total <= rank else found), (total if total <= rank else before)
    return found, before


def select(keys: pto.Tile, rank: int) -> tuple[int, int]:
    """The key that a stable sort would put at `rank`, and its column."""
    survivors, columns = v.like(keys), v.like(keys, I32)
    pto.TMOV(survivors, keys)
    pto.TCI(columns, 0)
    while survivors.valid_cols > FEW_KEYS:
        least, greatest = v.reduced(pto.TROWMIN, survivors), v.reduced(pto.TROWMAX, survivors)
        low, high = least[0, 0], greatest[0, 0]
        if low == high:
            return low, columns[0, rank]
        shift = digit_shift(low, high)
        found, before = find_bin(cumulative_histogram(digits(survivors, low, shift)), rank)
        rank -= before
        kept = v.selected_positions(v.marks(digits(survivors, low, shift), v.EQ, found))
        kept_keys, kept_columns = v.gathered(survivors, kept), v.gathered(columns, kept)
        v.assign(survivors, kept_keys)
        v.assign(columns, kept_columns)

    few = v.row(keys.dtype, FEW_KEYS, survivors.valid_cols)
    pto.TEXTRACT(few, survivors, 0, 0)
    key = v.applied(pto.TROWSORT, few)[0, rank]
    smaller = v.reduced(pto.TROWSUM, v.marks(few, v.LT, key))
    ties = v.selected_positions(v.marks(few, v.EQ, key))
    return key, columns[0, ties[0, rank - smaller[0, 0]]]


def keep_smallest(keys: pto.Tile, positions: pto.Tile, k: int) -> int:
    """Drop all but the k smallest keys and their positions, keeping their order. Return the greatest left."""
    key, column = select(keys, k - 1)
    kept = v.selected_positions(not_after(keys, key, column))
    kept_keys, kept_positions = v.gathered(keys, kept), v.gathered(positions, kept)
    v.assign(keys, kept_keys)
    v.assign(positions, kept_positions)
    return key


def not_after(keys: pto.Tile, key: int, column: int) -> pto.Tile:
    """Mark what a stable sort would put no later than `key` at `column`."""
    early = v.converted(v.marks(v.counting(keys), v.LE, column), keys.dtype)
    return v.applied(pto.TOR, v.marks(keys, v.LT, key), v.applied(pto.TAND, v.marks(keys, v.EQ, key), early))
