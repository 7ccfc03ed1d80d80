"""Radix select with many blocks for each row: a launch that samples, one for each round, and one that writes.

A *task* is one rank of one row. `parts[task, segment]` holds the edges (see `search`) that one segment of `span`
elements counted last, and `totals[task, round]` their sum. `states[task, round]` is the search as that round began.

Each block works out the next state for itself, which costs less than another launch would. The first launch clears the
totals, so nothing is carried from one call to the next.
"""

from collections.abc import Iterator
from typing import NamedTuple

import ptokit.lang as pto
from ptokit.dtypes import I64, U32
from ptokit.selection.contract import Nans, Order, keys_of
from ptokit.selection.radix import Bucket
from ptokit.selection.rows import Results, Row, RowIndex, place_of, row_at, share
from ptokit.selection.targets.cuda import search
from ptokit.selection.targets.cuda.ranks import Answers, Asked
from ptokit.selection.targets.cuda.search import Search
from ptokit.selection.tuning import Tuning

STATE_WORDS = 6
MOST_SEGMENTS = 1024


class _Task(NamedTuple):
    number: int
    at: RowIndex
    slot: int
    row: Row
    asked: int


def _task(number: int, tasks: int, x: pto.Tensor, lengths: pto.Tensor, asked: Asked) -> _Task:
    line, slot = place_of(number, tasks // (x.shape[0] * x.shape[1]))
    at = place_of(line, x.shape[1])
    row = row_at(x, at, lengths)
    return _Task(number, at, slot, row, min(asked.rank(at, slot), row.length - 1))


def _my_segments(
    x: pto.Tensor, lengths: pto.Tensor, asked: Asked, parts: pto.Tensor, span: int
) -> Iterator[tuple[_Task, int, Row]]:
    """Neighbouring blocks take the same segment for each rank, so that the cache serves all but one of them."""
    for share_number in range(*share(parts.shape[0] * parts.shape[1])):
        segment, number = place_of(share_number, parts.shape[0])
        task = _task(number, parts.shape[0], x, lengths, asked)
        n = task.row.length
        yield task, segment, task.row.part(min(segment * span, n), min(segment * span + span, n))


def _save(state: pto.Tensor, now: Search) -> None:
    words, fields = pto.Tile(I64, (1, STATE_WORDS)), (*now.bucket, now.rank, now.digit)
    for place, field in enumerate(fields):
        words[0, place] = field
    pto.store(state, words)


def _before_round(
    order: Order,
    task: _Task,
    number: int,
    states: pto.Tensor,
    totals: pto.Tensor,
    nans: Nans,
    best: bool,
    tuning: Tuning,
) -> Search:
    words = pto.load(states[task.number, max(number - 1, 0)], STATE_WORDS)
    last = Search(Bucket(words[0, 0], words[0, 1], words[0, 2], words[0, 3]), words[0, 4], words[0, 5])
    if number == 0 or last.is_settled(best):
        return last
    edges = pto.load(totals[task.number, number - 1], search.edge_count(tuning))
    return search.advanced(order, last.bucket, edges, task.asked, nans, tuning)


@pto.kernel
def propose(
    x: pto.Tensor,
    lengths: pto.Tensor,
    ranks: pto.Tensor,
    only: int,
    states: pto.Tensor,
    totals: pto.Tensor,
    descending: pto.Const[bool],
    nans: pto.Const[Nans],
    tuning: pto.Const[Tuning],
) -> None:
    order = tuning.order(x.dtype, descending)
    for number in range(*share(states.shape[0])):
        task = _task(number, states.shape[0], x, lengths, Asked(ranks, only))
        for later in range(totals.shape[1]):
            pto.store(totals[number, later], pto.full(search.edge_count(tuning), 0, U32))
        if task.row.length:
            _save(states[number, 0], search.proposed(order, task.row, task.asked, nans, tuning))


@pto.kernel
def count_round(
    x: pto.Tensor,
    lengths: pto.Tensor,
    ranks: pto.Tensor,
    only: int,
    states: pto.Tensor,
    totals: pto.Tensor,
    parts: pto.Tensor,
    span: int,
    number: int,
    descending: pto.Const[bool],
    nans: pto.Const[Nans],
    best: pto.Const[bool],
    tuning: pto.Const[Tuning],
) -> None:
    """Count round `number`, unless the rounds before it have settled the task."""
    order = tuning.order(x.dtype, descending)
    for task, segment, part in _my_segments(x, lengths, Asked(ranks, only), parts, span):
        if task.row.length:
            now = _before_round(order, task, number, states, totals, nans, best, tuning)
            if number and segment == 0:
                _save(states[task.number, number], now)
            if not now.is_settled(best):
                edges = search.count_edges(order, part, now.bucket, nans, tuning)
                pto.store(parts[task.number, segment], edges)
                pto.TSTORE(totals[task.number, number], edges, atomic=pto.AtomicType.AtomicAdd)


def _within(now: Search, parts: pto.Tensor) -> Bucket:
    """A settled bucket, with its counts in some of the segments."""
    below, through = (pto.load(parts[:, now.digit + edge], MOST_SEGMENTS).sum() for edge in (0, 1))
    return Bucket(now.bucket.low, now.bucket.high, below, through - below)


def _write_winners(order: Order, results: Results, slot: int, row: Row, bucket: Bucket, quota: int, chunk: int) -> None:
    """From `slot` on, write what comes before the bucket and its first `quota` members, in the row's order."""
    takes_all = quota >= bucket.size
    for part in row.parts(chunk):
        last_taken = chunk if takes_all else -1
        if quota and not takes_all:
            values = part.values(chunk)
            members = pto.arange_like(values)[bucket.contains(keys_of(order, values))]
            taken = min(quota, members.valid_cols)
            last_taken, quota = members[0, taken - 1] if taken else -1, quota - taken
        keys = keys_of(order, part.values(chunk))
        columns = pto.arange_like(keys)
        found = columns[(keys < bucket.low) | (bucket.contains(keys) & (columns <= last_taken))]
        if found.valid_cols:
            results.take(slot, part, found)
            slot += found.valid_cols


@pto.kernel
def write(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    lengths: pto.Tensor,
    ranks: pto.Tensor,
    only: int,
    states: pto.Tensor,
    totals: pto.Tensor,
    parts: pto.Tensor,
    span: int,
    descending: pto.Const[bool],
    nans: pto.Const[Nans],
    best: pto.Const[bool],
    tuning: pto.Const[Tuning],
) -> None:
    """Write each row's `best`, in the row's order, or else the rank. Only a segment with a result in it is read."""
    order, chunk = tuning.order(x.dtype, descending), tuning.chunk // 2
    for task, segment, part in _my_segments(x, lengths, Asked(ranks, only), parts, span):
        if best:
            stop = min(segment * span + span, values.shape[2])
            padded = Results(values[task.at][:stop], indices[task.at][:stop])
            padded.pad(order, max(segment * span, task.row.length), chunk)
        if part.length:
            now = _before_round(order, task, totals.shape[1], states, totals, nans, best, tuning)
            earlier, own = (_within(now, parts[task.number, a:b]) for a, b in ((0, segment), (segment, segment + 1)))
            member = now.rank - now.bucket.before - earlier.size  # Which of this segment's members has the rank.
            if best:
                quota, slot = min(max(member + 1, 0), own.size), earlier.before + earlier.size + min(member + 1, 0)
                if own.before + quota:
                    _write_winners(order, Results(values[task.at], indices[task.at]), slot, part, own, quota, chunk)
            elif 0 <= member < own.size:
                Answers(values, indices).from_bucket(order, task.at, task.slot, part, now.bucket, member)
