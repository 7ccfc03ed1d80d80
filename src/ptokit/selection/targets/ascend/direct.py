"""Radix top-k on the bits of float32 as they are, with keys only for a row that needs them.

Without a sign, those bits run through the positive numbers upwards and then the negative ones downwards. The first
histogram thus says at which rank of them the k-th greatest number is, and also whether a NaN, a zero or a subnormal is
in the way. Narrowing stops once the sort has room for all that is left.
"""

from collections.abc import Iterator
from typing import NamedTuple

import ptokit.lang as pto
from ptokit.dtypes import F32, I32, U32
from ptokit.selection.contract import is_nan, keys_of
from ptokit.selection.radix import HISTOGRAM_BITS, Bucket, narrow, narrowed
from ptokit.selection.rows import undefined
from ptokit.selection.targets.ascend.lists import columns_holding, histogram, part_of
from ptokit.selection.targets.ascend.scores import (
    FILLER,
    GREATEST,
    RUN,
    labels_in,
    position_order,
    scores_in,
    snug_size,
    sorted_pairs,
    stable_order,
)
from ptokit.selection.targets.ascend.sizes import Spec
from ptokit.selection.targets.ascend.tasks import Task, tasks
from ptokit.selection.targets.ascend.teams import team_of

WIDTH = 16384  # A row of up to this many is loaded once, and a longer one in every pass.
_TOP_SHIFT = 32 - HISTOGRAM_BITS
# The top bytes of magnitudes under 2^-125, zeros and subnormals among them, and of those from 2^127 on, with the NaNs.
_TINY, _HUGE = 0x00, 0x7F
_NEGATIVE = 0x80  # Is added to them for the sign.
_SIGN, _ALL = 1 << 31, (1 << 32) - 1


class _Scores(NamedTuple):
    """A row as uint32: its numbers' bits, negated if the least are wanted, or if `keyed` its keys, best greatest."""

    task: Task
    bits: pto.Tile
    keyed: bool

    def load(self, start: int) -> None:
        order, row = self.task.spec.order, self.task.row
        self.bits.set_valid(1, min(WIDTH, row.length - start))
        pto.TLOAD(self.bits, row.x[start : start + self.bits.valid_cols])
        if self.keyed:
            self.bits[:, :] = (GREATEST - keys_of(order, self.bits)).view(U32)
        elif not order.descending:
            pto.TXORS(self.bits, self.bits, _SIGN)

    def begin(self) -> None:
        if self.task.row.length <= WIDTH:
            self.load(0)

    def chunks(self) -> Iterator[tuple[int, pto.Tile]]:
        for start in range(0, self.task.row.length, WIDTH):
            if self.task.row.length > WIDTH:
                self.load(start)
            yield start, self.bits

    def digits(self, low: int, shift: int) -> pto.Tile:
        counts = pto.Tile(U32, (1, 1 << HISTOGRAM_BITS))
        for start, bits in self.chunks():
            histogram(counts, bits, low, shift, adds=start > 0)
        return counts


def _with_magnitude(counts: pto.Tile, top_byte: int) -> int:
    """How many numbers of either sign have it."""
    positive = counts[0, top_byte] - (counts[0, top_byte - 1] if top_byte else 0)
    return int(positive + counts[0, _NEGATIVE + top_byte] - counts[0, _NEGATIVE + top_byte - 1])


def _has_nan(task: Task) -> bool:
    found = False
    for _, values in task.row.chunks(task.spec.block):
        found |= is_nan(task.spec.order, values).any()
    return found


def _needs_keys(task: Task, counts: pto.Tile, top_byte: int) -> bool:
    """For a cut with that top byte. The sort may see no NaN, zero or subnormal, and no score as low as its filler."""
    if top_byte in (_TINY, _NEGATIVE + _HUGE):
        return True
    if top_byte >= _NEGATIVE and _with_magnitude(counts, _TINY):
        return True
    return _with_magnitude(counts, _HUGE) > 0 and _has_nan(task)


class _Cut(NamedTuple):
    """With some `flips` of their bits, scores ascend to the best, and `size` of them are `least` or more."""

    scores: _Scores
    flips: int
    least: int
    size: int


def _cut(task: Task, room: int) -> _Cut:
    """More than `room` reach the cut only if they tie there."""
    plain, everything = _Scores(task, pto.Tile(U32, (1, WIDTH)), False), Bucket(0, _ALL, 0, task.row.length)
    plain.begin()
    counts = plain.digits(0, _TOP_SHIFT)
    rising = int(counts[0, _NEGATIVE - 1])  # The scores that come before any which run downwards.
    start = narrowed(everything, rising - task.k if task.k <= rising else task.k - 1, counts, HISTOGRAM_BITS)
    scores = _Scores(task, plain.bits, _needs_keys(task, counts, start.low >> _TOP_SHIFT))
    if scores.keyed:
        scores.begin()
        start, rising = everything, task.row.length
    rises = task.k <= rising

    def reaching(bucket: Bucket) -> int:
        return rising - bucket.before if rises else bucket.before + bucket.size

    found = narrow(
        start,
        rising - task.k if rises else task.k - 1,
        HISTOGRAM_BITS,
        lambda bucket, _: scores.digits(bucket.low, bucket.shift(HISTOGRAM_BITS)),
        lambda bucket, _: reaching(bucket) <= room or bucket.low == bucket.high,
    )
    flips = 0 if scores.keyed else _SIGN if rises else _ALL
    return _Cut(scores, flips, max((found.low if rises else found.high) ^ flips, 1), reaching(found))


def _collect(cut: _Cut, count: int, kept: pto.Tile, positions: pto.Tile) -> None:
    """List `count` scores in row order. If more reach the cut, the first of its ties follow all that are better."""
    slot, has_surplus = 0, cut.size > count
    for takes_ties in range(2 if has_surplus else 1):
        for start, bits in cut.scores.chunks():
            ascending = bits ^ cut.flips
            if takes_ties:
                columns = columns_holding(ascending, cut.least)
            else:
                columns = columns_holding(ascending, cut.least if has_surplus else cut.least - 1, pto.CmpMode.GT)
            found = part_of(columns, 0, min(columns.valid_cols, count - slot), kept.shape[1])
            kept[:, slot : slot + found.valid_cols] = bits[found].view(F32)
            if start:
                found += start
            positions[:, slot : slot + found.valid_cols] = found
            slot += found.valid_cols


def _top_k(task: Task) -> None:
    spec = task.spec
    room = task.k if spec.by_position else snug_size(task.k)
    cut = _cut(task, room)
    keyed, count = cut.scores.keyed, cut.size if cut.size <= room else task.k
    width = count if keyed or spec.by_position or count <= RUN else snug_size(count)
    kept, positions = undefined(F32, spec.block, width), undefined(I32, spec.block, width)
    if width > count:
        pto.TEXPANDS(kept, FILLER)
        pto.TEXPANDS(positions, 0)
    _collect(cut, count, kept, positions)

    def put_numbers(bits: pto.Tile, positions: pto.Tile) -> None:
        task.put(0, bits if spec.order.descending else bits.view(U32) ^ _SIGN, positions)

    if keyed or (spec.by_position and cut.size > count):
        moves = (
            position_order(positions)
            if spec.by_position
            else stable_order(spec.order, GREATEST - kept.view(I32), task.k)
        )
        task.results.take(0, task.row, positions[moves])
    elif spec.by_position:
        put_numbers(kept, positions)
    else:
        records = sorted_pairs(kept, positions.view(U32), task.k, snug=True)
        put_numbers(scores_in(records), labels_in(records))


@pto.kernel
def direct_top_k(
    values: pto.Tensor, indices: pto.Tensor, x: pto.Tensor, lengths: pto.Tensor, spec: pto.Const[Spec]
) -> None:
    """The best k of each row of float32, which are passed as uint32."""
    for task in tasks(spec, team_of(shared=False), values, indices, x, lengths):
        if task.k:
            _top_k(task)
        task.pad()
