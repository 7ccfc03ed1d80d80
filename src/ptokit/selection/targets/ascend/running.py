"""The best few of a long row, in one read, against a running threshold.

Elements that beat the k-th best so far join a pool. When enough have, the pool is sorted and cut back to k, which
tightens the threshold. Equal keys stand in row order throughout, since the sort is stable and newcomers go last.
"""

from typing import NamedTuple

import ptokit.lang as pto
from ptokit.dtypes import I32
from ptokit.kernels import vectors as v
from ptokit.selection.targets.ascend import records, results, teams
from ptokit.selection.targets.ascend import tiles as t
from ptokit.selection.targets.ascend import words as w
from ptokit.selection.targets.ascend.spec import Spec

CHUNK = 4096
POOL = 2048
MOST = POOL // 2
SMALLEST_SORT = 512  # A shorter one saves little, for its fixed costs.
GROWTH = 3  # A chunk is at most this many times what came before it, so about GROWTH × k of it pass.


class Pool(NamedTuple):
    words: pto.Tile
    positions: pto.Tile


def sort_size(k: int) -> int:
    """The pool is cut before it has more than this."""
    return min(max(1 << (4 * k - 1).bit_length(), SMALLEST_SORT), POOL)


def _reorder(pool: Pool, order: pto.Tile) -> None:
    v.assign(pool.words, v.gathered(pool.words, order))
    v.assign(pool.positions, v.gathered(pool.positions, order))


def _cut(spec: Spec, pool: Pool, k: int, iota: pto.Tile) -> int:
    """Keep the best k in order. Return the greatest key that may still enter, if there are k."""
    keys = w.keys_of(spec, (pool.words,))
    order = records.stable_order(spec, keys, iota, min(k, pool.words.valid_cols))
    worst = int(keys[0][0, order[0, order.valid_cols - 1]])
    _reorder(pool, order)
    return max(worst - 1, t.LEAST)


def _passing(spec: Spec, keys: pto.Tile, bound: int) -> pto.Tile:
    """Listing columns is a scalar loop on a2a3, so there it is skipped when no key passes."""
    if spec.target == "a5":
        return t.columns_at_most(keys, bound)
    columns = v.row(I32, CHUNK, 0)
    if t.reduced(pto.TROWMIN, keys)[0, 0] <= bound:
        v.assign(columns, t.columns_at_most(keys, bound))
    return columns


def _best(spec: Spec, source: pto.Tensor, start: int, stop: int, k: int, iota: pto.Tile) -> Pool:
    pool, full = Pool(v.row(I32, POOL, 0), v.row(I32, POOL, 0)), sort_size(k)
    at, bound, unsorted = start, t.GREATEST, False
    while at < stop:
        count = min(max(GROWTH * (at - start), full), CHUNK, stop - at)
        words = w.loaded(spec, source, at, count, CHUNK)
        columns = _passing(spec, w.keys_of(spec, words)[0], bound)
        taken, last = 0, at + count == stop
        while taken < columns.valid_cols or (last and unsorted):
            more = min(columns.valid_cols - taken, (full - pool.words.valid_cols) // t.CELL * t.CELL)
            if more:
                piece = t.window(columns, taken, more, POOL)
                t.append(spec, pool.words, v.gathered(words[0], piece), iota)
                t.append(spec, pool.positions, v.applied(pto.TADDS, piece, at), iota)
            taken, unsorted = taken + more, True
            if pool.words.valid_cols > full - t.CELL or last:
                bound, unsorted = _cut(spec, pool, k, iota), False
        at += count
    return pool


def _team_best(spec: Spec, team: teams.Team, lists: pto.Tensor, own: Pool, length: int, k: int, iota: pto.Tile) -> Pool:
    """The first member takes the best of all the members' lists, which lie end to end. The others get nothing."""
    step = max(teams.step(team, length), 1)
    if own.words.valid_cols:
        v.store(lists[0], team.member * min(k, step), own.words)
        v.store(lists[1], team.member * min(k, step), own.positions)
    pto.SYNCALL()
    total = 0 if team.member else length // step * min(k, step) + min(k, length % step)
    pool = _best(spec, lists[0], 0, total, k, iota)
    if total:
        v.assign(pool.positions, v.gathered(lists[1], pool.positions))
    return pool


@pto.kernel
def running_top_k(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    lengths: pto.Tensor,
    lists: pto.Tensor,
    team_size: int,
    spec: pto.Const[Spec],
    shared: pto.Const[bool],
) -> None:
    """The best k of each row, for k up to MOST. Rounds use the two halves of `lists` in turn."""
    team, rows, k = teams.team_of(shared, team_size), x.shape[0] * x.shape[1], values.shape[2]
    iota = t.columns(POOL, sort_size(k))
    for number in range(team.number, teams.turns(team, rows), team.teams):
        row = results.row_at(spec, values, indices, x, lengths, min(number, rows - 1))
        length = row.length if number < rows else 0
        start, stop = teams.segment(team, length)
        pool = _best(spec, row.x, start, stop, k, iota)
        if shared:
            pool = _team_best(spec, team, lists[number // team.teams & 1, team.number], pool, length, k, iota)
        if pool.words.valid_cols:
            if spec.by_position:
                _reorder(pool, records.position_order(pool.positions, iota))
            results.write(spec, row, 0, (pool.words,), pool.positions)
        if team.member == 0 and number < rows:
            results.write_absent(spec, row)
