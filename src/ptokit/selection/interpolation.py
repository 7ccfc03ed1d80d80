"""Select among keys that are spread nearly evenly, as those in a narrow band are, by guessing where the rank lies.

One pass counts the keys below a guess and keeps those in it, which takes a quarter of the time of a radix round.
After a few guesses each pass halves the range of keys instead, so the time is linear on any input.
"""

import math

import ptokit.lang as pto
from ptokit.selection.contract import Order, distance, keys_of, values_of
from ptokit.selection.radix import Bucket, side_of
from ptokit.selection.records import extremes
from ptokit.selection.rows import undefined
from ptokit.selection.tuning import Tuning

GUESSES = 4


def guess(order: Order, known: Bucket, rank: int, attempt: int, slack: float = 1 / 128) -> tuple[int, int]:
    """The least and greatest key of a part of a bucket that should hold a rank. `slack` allows for unevenness."""
    share, step = (rank - known.before + 0.5) / known.size, 1 / known.size
    margin = 2.2 * math.sqrt(abs(share * (1 - share)) * step) + 2 * step + slack
    if attempt >= GUESSES:
        share, margin = 0.5, 0.25
    shares, shift = (max(share - margin, 0.0), min(share + margin, 1.0)), known.shift(24)
    low, high = (known.low + (int(int(distance(known.low, known.high) >> shift) * part) << shift) for part in shares)
    if order.direct and attempt < GUESSES:  # Near zero, floats that are spread evenly have keys that are not.
        ends = pto.Tile(order.key_type, (1, 2))
        ends[0, 0], ends[0, 1] = known.low, known.high
        values = values_of(order, ends)
        least, span = values[0, 0], values[0, 1] - values[0, 0]
        values[0, 0], values[0, 1] = least + span * shares[0], least + span * shares[1]
        ends = keys_of(order, values)
        low, high = (min(max(int(ends[0, end]), known.low), known.high) for end in range(2))
    low = known.low if share <= margin else low
    return low, known.high if share + margin >= 1 else max(low, high)


def close_in(order: Order, keys: pto.Tile, band: Bucket, rank: int, tuning: Tuning) -> tuple[Bucket, pto.Tile]:
    """A part of a band that holds a rank, with its keys in order unless it is only one key. `keys` are the band's."""
    known, left, before, attempt, most = band, keys.copy(), band.before, 0, 2 * tuning.few
    in_gap = False  # The last guess fell between ties. Keeping the rank's side of it lets the extremes close the gap.
    while known.low < known.high and left.valid_cols > most:
        if attempt or known.low == order.first or known.high == order.last:
            least, greatest = extremes(left)
            known = Bucket(max(known.low, least), min(known.high, greatest), known.before, known.size)
        low, high = (known.low, known.high) if in_gap else guess(order, known, rank, attempt)
        below = left < low
        lower, kept = below.sum(axis=1), left[(left <= high) ^ below]
        part = Bucket(low, high, before + lower[0, 0], kept.valid_cols)
        if part.holds(rank):
            left, before = kept, part.before
        known, attempt, in_gap = side_of(known, part, rank), attempt + 1, part.size == 0
    few = undefined(keys.dtype, most, left.valid_cols if known.low < known.high else 0)
    few[:, :] = left[:, : few.valid_cols]
    return known, tuning.sorted_keys(order, few)


def key_at(near: Bucket, ordered: pto.Tile, rank: int) -> tuple[int, int]:
    """From what `close_in` gave: the key at a rank, and how many that tie with it come first."""
    key, place = near.low, rank - near.before
    if near.low < near.high:
        key = int(ordered[0, place])
        place -= (ordered < key).sum(axis=1)[0, 0]
    return key, place
