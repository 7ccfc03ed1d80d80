"""Radix select with many cores for each row: a launch for each digit, and one that writes the results.

`parts[row, digit, segment]` holds the cumulative counts that one segment of `span` elements found, and
`totals[row, digit]` their sum. `totals[row, -1, 0]` is the number of NaNs. Each core works out the bucket again from
the totals, which costs less than another launch would. The sums are of integers, so their order does not matter.
"""

from typing import NamedTuple

import ptokit.lang as pto
from ptokit.dtypes import U32
from ptokit.kernels import vectors as v
from ptokit.selection.contract import Nans, Order, order_of
from ptokit.selection.targets.cuda import digits
from ptokit.selection.targets.cuda.digits import Bucket
from ptokit.selection.targets.cuda.tile_sort import BINS, length_of


class _Task(NamedTuple):
    row: int
    segment: int
    outer: int
    inner: int
    n: int  # The row's valid length.
    start: int
    stop: int


class _Tally(NamedTuple):
    """How many elements of some segments come before a bucket, and how many are in it."""

    before: int
    members: int


def _task(number: int, parts: pto.Tensor, x: pto.Tensor, lengths: pto.Tensor, span: int) -> _Task:
    row, segment = v.split(number, parts.shape[2])
    outer, inner = v.split(row, x.shape[1])
    n = length_of(lengths, outer, inner, x.shape[2])
    return _Task(row, segment, outer, inner, n, min(segment * span, n), min((segment + 1) * span, n))


def _whole(order: Order, totals: pto.Tensor, rank: int, n: int, nans: Nans) -> Bucket:
    count = digits.digit_count(order)
    nan_count = totals[count, 0] if digits.counts_nans(order, nans) else 0
    return Bucket(order.first, 8 * count, digits.rank_among(nans, min(rank, n - 1), n, nan_count), n)


@pto.kernel
def clear(totals: pto.Tensor) -> None:
    zeros = pto.Tile(U32, (1, BINS))
    pto.TEXPANDS(zeros, 0)
    for row in range(pto.core_id(), totals.shape[0], pto.core_count()):
        for digit in range(totals.shape[1]):
            pto.TSTORE(totals[row, digit], zeros)


@pto.kernel
def count_digit(
    totals: pto.Tensor,
    parts: pto.Tensor,
    x: pto.Tensor,
    lengths: pto.Tensor,
    rank: int,
    span: int,
    digit: int,
    descending: pto.Const[bool],
    nans: pto.Const[Nans],
    best: pto.Const[bool],
    chunk: pto.Const[int],
) -> None:
    order = order_of(x.dtype, descending)
    for number in range(pto.core_id(), parts.shape[0] * parts.shape[2], pto.core_count()):
        task = _task(number, parts, x, lengths, span)
        bucket, settled = Bucket(order.first, 8 * digits.digit_count(order), 0, task.n), task.n == 0
        if digit:  # Until then other cores are adding to the count of NaNs.
            bucket = _whole(order, totals[task.row], rank, task.n, nans)
        for earlier in range(digit):
            if not settled:
                bucket, _ = digits.narrowed(bucket, v.loaded(totals[task.row, earlier], 0, BINS, BINS))
                settled = digits.is_settled(bucket, best)
        if settled:
            continue
        source = x[task.outer, task.inner, task.start : task.stop]
        counts, nan_count = digits.count_next_digit(order, source, bucket, nans, chunk)
        pto.TSTORE(parts[task.row, digit, task.segment], counts)
        pto.TSTORE(totals[task.row, digit], counts, atomic=pto.AtomicType.AtomicAdd)
        if digits.counts_nans(order, nans) and digit == 0:
            found = v.filled(pto.Tile(U32, (1, 1)), nan_count)
            pto.TSTORE(totals[task.row, digits.digit_count(order), :1], found, atomic=pto.AtomicType.AtomicAdd)


def _up_to(counts: pto.Tensor, value: int, segment: int, capacity: int) -> tuple[int, int]:
    """How many digits up to `value` the earlier segments found, and how many this one did."""
    if value < 0:
        return 0, 0
    earlier = v.reduced(pto.TROWSUM, v.loaded(counts[:, value], 0, segment, capacity))
    return earlier[0, 0], counts[segment, value]


def _settled(
    bucket: Bucket, totals: pto.Tensor, parts: pto.Tensor, segment: int, best: bool, capacity: int
) -> tuple[Bucket, _Tally, _Tally]:
    """The last bucket of a row, with its tally in the earlier segments and in this one."""
    earlier = own = _Tally(0, 0)
    for digit in range(parts.shape[0]):
        bucket, value = digits.narrowed(bucket, v.loaded(totals[digit], 0, BINS, BINS))
        below, through = (_up_to(parts[digit], limit, segment, capacity) for limit in (value - 1, value))
        earlier = _Tally(earlier.before + below[0], through[0] - below[0])
        own = _Tally(own.before + below[1], through[1] - below[1])
        if digits.is_settled(bucket, best):
            break
    return bucket, earlier, own


@pto.kernel
def write_best(
    values: pto.Tensor,
    indices: pto.Tensor,
    totals: pto.Tensor,
    parts: pto.Tensor,
    x: pto.Tensor,
    lengths: pto.Tensor,
    span: int,
    descending: pto.Const[bool],
    chunk: pto.Const[int],
) -> None:
    """Write as many of each row's best as the outputs hold, in row order. There are at most `chunk` segments."""
    order = order_of(x.dtype, descending)
    for number in range(pto.core_id(), parts.shape[0] * parts.shape[2], pto.core_count()):
        task = _task(number, parts, x, lengths, span)
        row_values, row_indices = values[task.outer, task.inner], indices[task.outer, task.inner]
        if task.start < task.stop:
            whole = _whole(order, totals[task.row], values.shape[2] - 1, task.n, Nans.ORDERED)
            bucket, earlier, own = _settled(whole, totals[task.row], parts[task.row], task.segment, True, chunk)
            taken = min(earlier.members, bucket.rank + 1)
            at, quota = earlier.before + taken, min(bucket.rank + 1 - taken, own.members)
            if own.before + quota:
                source = x[task.outer, task.inner, task.start : task.stop]
                digits.write_winners(order, row_values[at:], row_indices[at:], source, task.start, bucket, quota, chunk)
        stop = min((task.segment + 1) * span, values.shape[2])
        digits.pad(order, row_values[:stop], row_indices[:stop], max(task.segment * span, task.n), chunk)


@pto.kernel
def write_rank(
    values: pto.Tensor,
    indices: pto.Tensor,
    totals: pto.Tensor,
    parts: pto.Tensor,
    x: pto.Tensor,
    lengths: pto.Tensor,
    span: int,
    rank: int,
    nans: pto.Const[Nans],
    chunk: pto.Const[int],
) -> None:
    """Only the segment that holds the answer reads the row."""
    order = order_of(x.dtype)
    for number in range(pto.core_id(), parts.shape[0] * parts.shape[2], pto.core_count()):
        task = _task(number, parts, x, lengths, span)
        whole, row = _whole(order, totals[task.row], rank, task.n, nans), x[task.outer, task.inner]
        bucket, earlier, own = _settled(whole, totals[task.row], parts[task.row], task.segment, False, chunk)
        member = bucket.rank - earlier.members
        if 0 <= member < own.members:
            position = task.start + digits.position_of_member(order, row[task.start : task.stop], bucket, member, chunk)
            digits.write_one(values[task.outer, task.inner], indices[task.outer, task.inner], row, position)
