"""A stable sort of int32 keys, from TSORT32 and TMRGSORT.

Those sort float32 *scores*, greatest first, and the chips' manuals do not say what they make of a NaN, a negative
zero or a subnormal. So keys are mapped in order onto normal, finite floats. There are not quite 2^32 of those. Keys
that span more are sorted twice: by their lowest bit, and then by the rest.
"""

import math

import ptokit.lang as pto
from ptokit.dtypes import F32, I32, U32
from ptokit.kernels import vectors as v
from ptokit.selection.targets.ascend import tiles as t
from ptokit.selection.targets.ascend.spec import Spec
from ptokit.selection.targets.ascend.words import EVEN, ODD, Words

RUN = 32
FILLER = -math.inf  # Below every score.
_LEAST_NORMAL = 0x00800000
_WIDEST_SPAN = 2 * (0x7F800000 - _LEAST_NORMAL) - 2


def passes_for(low: int, high: int) -> int:
    return 2 if high - low > _WIDEST_SPAN else 1


def _middle(low: int, high: int) -> int:
    return (low + high + 1) >> 1


def _mirrored(tile: pto.Tile) -> pto.Tile:
    """Reverse the order of the negative numbers, which is how floats' bits run. It is its own inverse."""
    flips = v.applied(pto.TSHRS, tile, 31)
    pto.TANDS(flips, flips, t.GREATEST)
    return v.applied(pto.TXOR, tile, flips)


def scores_of(keys: pto.Tile, low: int, high: int, left: int) -> pto.Tile:
    """The scores for one pass over keys from `low` to `high`, when `left` passes follow it."""
    digits = v.like(keys)
    if passes_for(low, high) == 1:
        pto.TSUBS(digits, keys, _middle(low, high))
    elif left:
        pto.TANDS(digits, keys, 1)
    else:
        pto.TSHRS(digits, keys, 1)
    pto.TNOT(digits, digits)
    return v.reinterpreted(v.applied(pto.TADDS, _mirrored(digits), _LEAST_NORMAL), F32)


def keys_in(records: pto.Tile, low: int, high: int) -> pto.Tile:
    """Undo `scores_of`, for keys that took one pass."""
    bits = v.applied(pto.TSUBS, _field(records, EVEN), _LEAST_NORMAL)
    return v.applied(pto.TADDS, v.applied(pto.TNOT, _mirrored(bits)), _middle(low, high))


def padded_size(count: int) -> int:
    """The records that a sort of so many works on."""
    return max(1 << (count - 1).bit_length(), RUN)


def sorted_records(scores: pto.Tile, labels: pto.Tile, keep: int, group: int = 0) -> pto.Tile:
    """The first `keep` (score, label) records, as pairs of float32. `labels` ascend, and cover the padding too.

    With a `group` of 32 times a power of four, each run of that many columns is sorted by itself.
    """
    capacity = scores.shape[1]
    if group:
        width, goal, padded = scores.valid_cols, group, scores
    else:
        width = goal = padded_size(scores.valid_cols)
        padded = pto.Tile(F32, scores.shape, pad=pto.PadValue.Min)
        pto.TFILLPAD(padded, scores)
        padded.set_valid(1, width)
    ping, pong = v.row(F32, 2 * capacity, 2 * width), v.row(F32, 2 * capacity, 2 * width)
    pto.TSORT32(ping, padded, labels)
    run = RUN
    if not group or group >= 16 * RUN:
        while 16 * run <= goal:
            pto.TMRGSORT(pong, ping, 2 * run)
            pto.TMRGSORT(ping, pong, 8 * run)
            run *= 16
    if group != RUN and 4 * run <= goal:
        pto.TMRGSORT(pong, ping, 2 * run)
        pto.TMOV(ping, pong)
        run *= 4
    if not group and run < goal:
        count = 2 * min(keep, run)
        first, second = t.window(ping, 0, count, capacity), t.window(ping, 2 * run, count, capacity)
        ping.set_valid(1, 2 * keep)
        pto.TMRGSORT(ping, v.row(U32, t.CELL, 2), first, second)
    ping.set_valid(1, 2 * keep)
    return ping


def _field(records: pto.Tile, pattern: pto.MaskPattern) -> pto.Tile:
    field = v.row(I32, records.shape[1] // 2, records.valid_cols // 2)
    pto.TGATHER(field, records, pattern)
    return field


def labels_of(records: pto.Tile) -> pto.Tile:
    return _field(records, ODD)


def _moves(scores: pto.Tile, iota: pto.Tile, keep: int, group: int) -> pto.Tile:
    labels = v.row(U32, iota.shape[1], scores.valid_cols if group else padded_size(scores.valid_cols))
    pto.TRESHAPE(labels, iota)
    return labels_of(sorted_records(scores, labels, keep, group))


def small_order(keys: pto.Tile, iota: pto.Tile, keep: int, group: int = 0) -> pto.Tile:
    """`stable_order` for keys within 2^24 of zero, which are exact in float32."""
    return _moves(v.converted(v.applied(pto.TNEG, keys), F32), iota, keep, group)


def position_order(positions: pto.Tile, iota: pto.Tile) -> pto.Tile:
    """The columns that would put positions in ascending order."""
    return _moves(scores_of(positions, 0, 0, 0), iota, positions.valid_cols, 0)


def _refine(order: pto.Tile, keys: pto.Tile, iota: pto.Tile, keep: int, group: int, fresh: bool) -> None:
    """Sort `order`, a list of columns, by their keys. If `fresh` it is still unwritten, and means all in turn."""
    least, greatest = t.reduced(pto.TROWMIN, keys), t.reduced(pto.TROWMAX, keys)
    low, high = least[0, 0], greatest[0, 0]
    for left in range(passes_for(low, high) - 1, -1, -1):
        scores = scores_of(keys, low, high, left)
        if not fresh:
            v.assign(scores, v.gathered(scores, order))
        moves = _moves(scores, iota, keys.valid_cols if left else keep, group)
        if fresh:
            v.assign(order, moves)
        else:
            v.assign(order, v.gathered(order, moves))
        fresh = False


def stable_order(spec: Spec, keys: Words, iota: pto.Tile, keep: int, group: int = 0) -> pto.Tile:
    """The columns of the `keep` least keys, in order. See `sorted_records` for `group`."""
    if spec.word_bits < 32:
        return small_order(keys[0], iota, keep, group)
    order = v.like(keys[0])
    if spec.words == 2:
        _refine(order, keys[0], iota, keys[0].valid_cols, group, True)
    _refine(order, keys[-1], iota, keep, group, spec.words == 1)
    return order
