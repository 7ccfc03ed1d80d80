"""A stable sort of keys, from TSORT32 and TMRGSORT.

Those sort records of a float32 *score* and a *label*, greatest score first. The chips' manuals do not say what they
make of a NaN, a negative zero or a subnormal, so each 32-bit *word* of a key is mapped in order onto normal, finite
floats. There are not quite 2^32 of those. Words that span more take two passes: their lowest bit, and then the rest.
"""

import math
from typing import NamedTuple

import ptokit.lang as pto
from ptokit.dtypes import F32, I32, I64, U32
from ptokit.selection.contract import Order
from ptokit.selection.records import extremes
from ptokit.selection.rows import undefined
from ptokit.selection.targets.ascend.lists import part_of

RUN = 32  # What TSORT32 sorts.
FILLER = -math.inf  # Below every score.
LEAST, GREATEST = -(1 << 31), (1 << 31) - 1
_LEAST_NORMAL = 0x00800000
_WIDEST_SPAN = 2 * (0x7F800000 - _LEAST_NORMAL) - 2


def word_count(order: Order) -> int:
    return 2 if order.key_type == I64 else 1


def word_of(keys: pto.Tile, word: int) -> pto.Tile:
    """Word 0 is the least significant. Each compares as a signed integer."""
    if keys.dtype != I64:
        return keys
    return (keys >> 32).astype(I32) if word else keys.astype(I32) + LEAST


def _mirrored(tile: pto.Tile) -> pto.Tile:
    """Reverse the order of the negative numbers, which is how floats' bits run. It is its own inverse."""
    return tile ^ (tile >> 31 & GREATEST)


class Span(NamedTuple):
    """The least and the greatest of the words that are to be sorted."""

    low: int
    high: int

    @property
    def passes(self) -> int:
        return 2 if self.high - self.low > _WIDEST_SPAN else 1

    @property
    def middle(self) -> int:
        return (self.low + self.high + 1) >> 1

    def scores(self, words: pto.Tile, passes_left: int = 0) -> pto.Tile:
        if self.passes == 1:
            digits = words - self.middle
        elif passes_left:
            digits = words & 1
        else:
            digits = words >> 1
        return (_mirrored(digits) + (LEAST + _LEAST_NORMAL)).view(F32)

    def words_in(self, records: pto.Tile) -> pto.Tile:
        """Undo `scores`, for words that took one pass."""
        return _mirrored(scores_in(records) - (LEAST + _LEAST_NORMAL)) + self.middle


def _field(records: pto.Tile, pattern: pto.MaskPattern) -> pto.Tile:
    field = undefined(I32, records.shape[1] // 2, records.valid_cols // 2)
    pto.TGATHER(field, records, pattern)
    return field


def scores_in(records: pto.Tile) -> pto.Tile:
    """Their bits."""
    return _field(records, pto.MaskPattern.P0101)


def labels_in(records: pto.Tile) -> pto.Tile:
    return _field(records, pto.MaskPattern.P1010)


def padded_size(count: int) -> int:
    """The records that a sort of so many works on."""
    return max(1 << (count - 1).bit_length(), RUN)


def snug_size(count: int) -> int:
    """The same for a `snug` sort, which also takes 3, 5 or 6 runs of 32 times a power of four."""
    padded = padded_size(count)
    run = max(padded >> 2 + (padded.bit_length() & 1), RUN)
    runs = (count + run - 1) // run
    return runs * run if 0 < runs < 7 else padded


def _merge_last(records: pto.Tile, head: int, run: int, keep: int, snug: bool) -> None:
    """Merge the first `head` records with the one or, if `snug`, two runs that follow them."""
    capacity = records.shape[1] // 2
    first = part_of(records, 0, 2 * min(keep, head), capacity)
    second = part_of(records, 2 * head, 2 * min(keep, run), capacity)
    if snug and 2 * (head + run) < records.valid_cols:
        third = part_of(records, 2 * (head + run), 2 * min(keep, run), capacity // 2)
        records.set_valid(1, 2 * keep)
        pto.TMRGSORT(records, pto.Tile(U32, (1, 3)), first, second, third)
    else:
        records.set_valid(1, 2 * keep)
        pto.TMRGSORT(records, pto.Tile(U32, (1, 2)), first, second)


def sorted_pairs(scores: pto.Tile, labels: pto.Tile, keep: int, group: int = 0, snug: bool = False) -> pto.Tile:
    """The first `keep` records, as pairs of float32, of one run or less, or else of a `padded_size` or `snug_size`.

    With a `group` of 32 times a power of four, each stretch of that many columns is sorted by itself.
    """
    capacity, width = scores.shape[1], scores.valid_cols
    records, spare = undefined(F32, 2 * capacity, 2 * width), undefined(F32, 2 * capacity, 2 * width)
    pto.TSORT32(records, scores, labels)
    run, goal, longest = RUN, group or width, group or capacity
    while longest >= 16 * RUN and 16 * run <= goal and not (snug and goal & 16 * run - 1):
        pto.TMRGSORT(spare, records, 2 * run)
        pto.TMRGSORT(records, spare, 8 * run)
        run *= 16
    if longest >= 4 * RUN and 4 * run <= goal and not (snug and goal & 4 * run - 1):
        pto.TMRGSORT(spare, records, 2 * run)
        records[:, :] = spare
        run *= 4
    head = run
    if snug and 4 * run < goal:  # Of five or six runs, the first four become one.
        head = 4 * run
        records.set_valid(1, 2 * head)
        spare.set_valid(1, 2 * head)
        pto.TMRGSORT(spare, records, 2 * run)
        records.set_valid(1, 2 * width)
        records[:, : 2 * head] = spare
    if not group and capacity > RUN and head < goal:
        _merge_last(records, head, run, keep, snug)
    records.set_valid(1, 2 * keep)
    return records


def sorted_records(scores: pto.Tile, keep: int, first_label: int = 0, group: int = 0) -> pto.Tile:
    """`sorted_pairs` of any number of scores. Each label is its score's column plus `first_label`."""
    if group:
        padded = scores
    else:
        padded = pto.full_like(undefined(F32, padded_size(scores.shape[1]), padded_size(scores.valid_cols)), FILLER)
        padded[:, : scores.valid_cols] = scores
    return sorted_pairs(padded, pto.arange_like(padded, first_label, U32), keep, group)


def small_order(keys: pto.Tile, keep: int, group: int = 0) -> pto.Tile:
    """`stable_order` for keys within 2^24 of zero, which are exact in float32."""
    return labels_in(sorted_records((~keys).astype(F32), keep, group=group))


def position_order(positions: pto.Tile) -> pto.Tile:
    """The columns that would put positions in ascending order."""
    return labels_in(sorted_records(Span(0, 0).scores(positions), positions.valid_cols))


def stable_order(order: Order, keys: pto.Tile, keep: int, group: int = 0) -> pto.Tile:
    """The columns of the `keep` least keys, in order. See `sorted_pairs` for `group`."""
    if order.dtype.itemsize < 4:
        return small_order(keys, keep, group)
    columns, started = undefined(I32, padded_size(keys.shape[1]), 0), False
    for word in range(word_count(order)):
        words = word_of(keys, word)
        span = Span(*extremes(words))
        for passes_left in range(span.passes - 1, -1, -1):
            scores, is_last = span.scores(words, passes_left), word + 1 == word_count(order) and not passes_left
            if started:
                scores[:, :] = scores[columns]
            moves = labels_in(sorted_records(scores, keep if is_last else keys.valid_cols, group=group))
            columns, started = columns[moves] if started else moves, True
    return columns
