"""Radix select with many blocks for each row: a launch for each digit, and one that writes the results.

`parts[row, round, segment]` holds what one segment of `span` elements counted, and `totals[row, round]` the sum of
those. Each is a row of *edges*: 0, the cumulative counts, and the number of elements read. So digit d lies between
edges d and d + 1, and the NaNs that a first round left out lie between the last two.

Each block works out the bucket again from the totals, which costs less than another launch would.
"""

from collections.abc import Iterator
from typing import NamedTuple

import ptokit.lang as pto
from ptokit.dtypes import U32
from ptokit.selection import radix
from ptokit.selection.contract import Nans, Order
from ptokit.selection.radix import Bucket
from ptokit.selection.rows import Results, Row, RowIndex, place_of, row_at, share
from ptokit.selection.targets.cuda.block_select import BITS, find_bucket, is_settled, write_winners
from ptokit.selection.targets.cuda.sizes import MOST_SEGMENTS
from ptokit.selection.tuning import Tuning

EDGES = (1 << BITS) + 2
_COUNTS = slice(1, EDGES - 1)


class _Task(NamedTuple):
    """One segment, which may be empty, and the counts of its row."""

    at: RowIndex
    number: int
    row: Row
    segment: Row
    totals: pto.Tensor
    parts: pto.Tensor

    def bucket(self, order: Order, rank: int, nans: Nans, best: bool, rounds: int) -> tuple[Bucket, int]:
        def count(_: Bucket, number: int) -> pto.Tile:
            return pto.load(self.totals[number, _COUNTS], 1 << BITS)

        return find_bucket(order, self.row.length, min(rank, self.row.length - 1), nans, best, count, rounds)


class _Tally(NamedTuple):
    """How many elements of some segments come before a bucket, and how many are in it."""

    before: int
    members: int


def _my_tasks(x: pto.Tensor, lengths: pto.Tensor, totals: pto.Tensor, parts: pto.Tensor, span: int) -> Iterator[_Task]:
    for task in range(*share(parts.shape[0] * parts.shape[2])):
        line, number = place_of(task, parts.shape[2])
        at = place_of(line, x.shape[1])
        row = row_at(x, at, lengths)
        segment = row.part(min(number * span, row.length), min(number * span + span, row.length))
        yield _Task(at, number, row, segment, totals[line], parts[line])


@pto.kernel
def clear(totals: pto.Tensor) -> None:
    for line in range(*share(totals.shape[0])):
        for number in range(totals.shape[1]):
            pto.store(totals[line, number], pto.full(EDGES, 0, U32))


@pto.kernel
def count_digit(
    x: pto.Tensor,
    lengths: pto.Tensor,
    totals: pto.Tensor,
    parts: pto.Tensor,
    span: int,
    rank: int,
    number: int,
    descending: pto.Const[bool],
    nans: pto.Const[Nans],
    best: pto.Const[bool],
    tuning: pto.Const[Tuning],
) -> None:
    """Count round `number`, unless the rounds before it have settled the row."""
    order = tuning.order(x.dtype, descending)
    for task in _my_tasks(x, lengths, totals, parts, span):
        if task.row.length:
            bucket, sought = task.bucket(order, rank, nans, best, number)
            if number == 0 or not is_settled(bucket, sought, best):
                edges = pto.full(EDGES, 0, U32)
                edges[:, _COUNTS] = radix.count_row(order, task.segment, bucket, tuning, packs=False)
                edges[0, EDGES - 1] = task.segment.length
                pto.store(task.parts[number, task.number], edges)
                pto.TSTORE(task.totals[number], edges, atomic=pto.AtomicType.AtomicAdd)


def _tallies(task: _Task, bucket: Bucket) -> tuple[_Tally, _Tally]:
    """A row's last bucket in the segments before the task's, and in its own. It retraces the rounds."""
    earlier, own, rank = _Tally(0, 0), _Tally(0, 0), bucket.before
    for number in range(task.totals.shape[0]):
        totals, parts = task.totals[number], task.parts[number]
        digit = (pto.load(totals[_COUNTS], 1 << BITS) <= rank).sum()
        below, through = (pto.load(parts[: task.number, digit + edge], MOST_SEGMENTS).sum() for edge in (0, 1))
        earlier = _Tally(earlier.before + below, through - below)
        below, through = parts[task.number, digit], parts[task.number, digit + 1]
        own, rank = _Tally(own.before + below, through - below), rank - totals[digit]
        if totals[digit + 1] - totals[digit] == bucket.size:
            break
    return earlier, own


@pto.kernel
def write_best(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    lengths: pto.Tensor,
    totals: pto.Tensor,
    parts: pto.Tensor,
    span: int,
    descending: pto.Const[bool],
    tuning: pto.Const[Tuning],
) -> None:
    """Write as many of each row's best as the outputs hold, in the row's order."""
    order, k = tuning.order(x.dtype, descending), values.shape[2]
    for task in _my_tasks(x, lengths, totals, parts, span):
        stop = min(task.number * span + span, k)
        padded = Results(values[task.at][:stop], indices[task.at][:stop])
        padded.pad(order, max(task.number * span, task.row.length), tuning.chunk)
        if task.segment.length:
            bucket, last = task.bucket(order, k - 1, Nans.ORDERED, True, totals.shape[1])
            earlier, own = _tallies(task, bucket)
            taken = min(earlier.members, last + 1 - bucket.before)
            quota = min(last + 1 - bucket.before - taken, own.members)
            if own.before + quota:
                results, here = Results(values[task.at], indices[task.at]), Bucket(bucket.low, bucket.high, *own)
                write_winners(order, results, earlier.before + taken, task.segment, here, quota, tuning.chunk)


@pto.kernel
def write_rank(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    lengths: pto.Tensor,
    totals: pto.Tensor,
    parts: pto.Tensor,
    span: int,
    rank: int,
    nans: pto.Const[Nans],
    tuning: pto.Const[Tuning],
) -> None:
    """Only the segment that holds the answer reads the row."""
    order = tuning.order(x.dtype)
    for task in _my_tasks(x, lengths, totals, parts, span):
        bucket, sought = task.bucket(order, rank, nans, False, totals.shape[1])
        earlier, own = _tallies(task, bucket)
        member = sought - bucket.before - earlier.members
        if 0 <= member < own.members:
            position = radix.position_in(order, task.segment, bucket, member, tuning.chunk)
            Results(values[task.at], indices[task.at]).take_one(0, task.row, position)
