"""Radix top-k on the bits of float32 as they are, with no keys.

Without a sign, those bits run through the positive numbers upwards and then the negative ones downwards. The first
histogram thus says at which rank of them the k-th greatest number is, and also whether the row has anything that
needs keys. Narrowing stops once the sort has room for all that is left, so the sort settles any ties at the cut.
"""

from collections.abc import Iterator
from typing import NamedTuple

import ptokit.lang as pto
from ptokit.dtypes import F32, I32, U32
from ptokit.selection.contract import is_nan
from ptokit.selection.radix import HISTOGRAM_BITS, Bucket, narrow, narrowed
from ptokit.selection.rows import undefined
from ptokit.selection.targets.ascend.lists import columns_holding, histogram
from ptokit.selection.targets.ascend.scores import FILLER, RUN, labels_in, padded_size, scores_in, sorted_pairs
from ptokit.selection.targets.ascend.tasks import Task

WIDTH = 16384  # A row of up to this many is loaded once, and a longer one in every pass.
_ALL = (1 << 32) - 1
_BINS = 1 << HISTOGRAM_BITS
_TOP_SHIFT = 32 - HISTOGRAM_BITS
# The top bytes of magnitudes under 2^-125, zeros and subnormals among them, and of those from 2^127 on, with the NaNs.
_TINY, _HUGE = 0x00, 0x7F
_NEGATIVE = 0x80  # Is added to them for the sign.
_SIGN = _NEGATIVE << _TOP_SHIFT


class _Scores(NamedTuple):
    """A row's numbers as their bits, negated if the least are wanted."""

    task: Task
    bits: pto.Tile

    def put(self, bits: pto.Tile, positions: pto.Tile) -> None:
        self.task.put(0, bits if self.task.spec.order.descending else bits.view(U32) ^ _SIGN, positions)

    def chunks(self, first_pass: bool = False) -> Iterator[tuple[int, pto.Tile]]:
        row = self.task.row
        for start in range(0, row.length, WIDTH):
            if first_pass or row.length > WIDTH:
                self.bits.set_valid(1, min(WIDTH, row.length - start))
                pto.TLOAD(self.bits, row.x[start : start + self.bits.valid_cols])
                if not self.task.spec.order.descending:
                    pto.TXORS(self.bits, self.bits, _SIGN)
            yield start, self.bits

    def digits(self, bucket: Bucket, first_pass: bool = False) -> pto.Tile:
        counts = pto.Tile(U32, (1, _BINS))
        for start, bits in self.chunks(first_pass):
            histogram(counts, bits, bucket.low, _TOP_SHIFT if first_pass else bucket.shift(HISTOGRAM_BITS), start > 0)
        return counts

    def has_nan(self) -> bool:
        found = False
        for _, values in self.task.row.chunks(self.task.spec.block):
            found = found or is_nan(self.task.spec.order, values).any()
        return found


def _has(counts: pto.Tile, magnitude: int) -> bool:
    """Whether any number of either sign has that top byte."""
    before = counts[0, magnitude - 1] if magnitude else 0
    return bool(
        counts[0, magnitude] > before or counts[0, _NEGATIVE + magnitude] > counts[0, _NEGATIVE + magnitude - 1]
    )


def _cut(scores: _Scores) -> tuple[int, int]:
    """The bits of a number that k scores or more reach, and how many do. That is 0 if the row needs keys."""
    task, everything = scores.task, Bucket(0, _ALL, 0, 0)
    counts = scores.digits(everything, first_pass=True)
    positives = int(counts[0, _NEGATIVE - 1])
    is_positive = task.k <= positives
    rank, room = (
        positives - task.k if is_positive else task.k - 1,
        task.k if task.spec.by_position else padded_size(task.k),
    )

    def reaching(bucket: Bucket) -> int:
        return positives - bucket.before if is_positive else bucket.before + bucket.size

    def settled(bucket: Bucket, _: int) -> bool:
        return reaching(bucket) <= room or bucket.low == bucket.high

    top = narrowed(everything, rank, counts, HISTOGRAM_BITS)
    if is_positive:
        is_plain = top.low >> _TOP_SHIFT != _TINY
    else:
        is_plain = top.low >> _TOP_SHIFT != _NEGATIVE + _HUGE and not _has(counts, _TINY)
    if not is_plain or (_has(counts, _HUGE) and scores.has_nan()):
        return 0, 0
    found = narrow(top, rank, HISTOGRAM_BITS, lambda bucket, _: scores.digits(bucket), settled)
    most = task.k if task.spec.by_position else task.spec.block
    return found.low if is_positive else found.high, reaching(found) if reaching(found) <= most else 0


def _columns_reaching(bits: pto.Tile, cut: int) -> pto.Tile:
    """Flipping the sign puts the negative numbers below a positive cut, and flipping all bits reverses the order."""
    flips = _SIGN if cut < _SIGN else _ALL
    return columns_holding(bits ^ flips, (cut ^ flips) - 1, pto.CmpMode.GT)


def top_k(task: Task) -> bool:
    """Write a row's best k, unless it has a NaN, keeps a zero or a subnormal, or has too many ties at the cut."""
    scores = _Scores(task, pto.Tile(U32, (1, WIDTH)))
    cut, count = _cut(scores)
    if not count:
        return False
    width = count if count <= RUN or task.spec.by_position else padded_size(count)
    kept, positions, slot = undefined(F32, task.spec.block, width), undefined(I32, task.spec.block, width), 0
    if width > count:
        kept[:, :], positions[:, :] = FILLER, 0
    for start, bits in scores.chunks():
        columns = _columns_reaching(bits, cut)
        slots, found = slice(slot, slot + columns.valid_cols), undefined(I32, task.spec.block, columns.valid_cols)
        found[:, :] = columns
        kept[:, slots] = bits[found].view(F32)
        if start:
            found += start
        positions[:, slots] = found
        slot += found.valid_cols
    if task.spec.by_position:
        scores.put(kept, positions)
    else:
        records = sorted_pairs(kept, positions.view(U32), task.k)
        scores.put(scores_in(records), labels_in(records))
    return True
