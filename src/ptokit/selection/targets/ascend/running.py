"""The best few of a long row, in one read, against a running threshold.

Elements that beat the k-th best so far join a pool. When enough have, the pool is sorted and cut back to k, which
tightens the threshold. Unlike the shared threshold, it takes no sample and gathers nothing from global memory, since
small reads are dear on the chips. The pool therefore holds the elements' own bits in place of their keys.
"""

import ptokit.lang as pto
from ptokit.dtypes import I32
from ptokit.selection.contract import keys_of
from ptokit.selection.radix import Pool
from ptokit.selection.rows import Row, undefined
from ptokit.selection.targets.ascend.lists import columns_holding, part_of
from ptokit.selection.targets.ascend.scores import position_order, stable_order
from ptokit.selection.targets.ascend.sizes import CHUNK, Spec
from ptokit.selection.targets.ascend.tasks import tasks
from ptokit.selection.targets.ascend.teams import Team, segment_length, team_of

POOL = 2048
MOST = POOL // 2
_SMALLEST_SORT = 512  # A shorter one saves little, for its fixed costs.
_GROWTH = 3  # A chunk is at most this many times what came before it, so about that many times k of it pass.
_STEP = 8  # Columns are taken a whole block at a time, which is quickest.


def sort_size(k: int) -> int:
    """The pool is cut before it has more than this."""
    return min(max(1 << (4 * k - 1).bit_length(), _SMALLEST_SORT), POOL)


def _cut(spec: Spec, pool: Pool, k: int) -> int:
    """Keep the best k in order. Return the greatest key that may still enter, if there are k."""
    keys = keys_of(spec.order, pool.keys.astype(spec.bits_type))
    moves = stable_order(spec.order, keys, min(k, keys.valid_cols))
    worst = int(keys[0, moves[0, moves.valid_cols - 1]])
    pool.put(0, pool.keys[moves], pool.positions[moves])
    return max(worst - 1, spec.order.first)


def _passing(spec: Spec, keys: pto.Tile, bound: int) -> pto.Tile:
    """Listing columns is dear on a2a3, so there it is skipped when no key passes."""
    if spec.target == "a2a3" and keys.min() > bound:
        return undefined(I32, CHUNK, 0)
    return columns_holding(pto.maximum(keys, bound), bound)


def _best(spec: Spec, row: Row, k: int) -> Pool:
    """Equal keys stand in row order throughout, since the sort is stable and newcomers go last."""
    pool, full = Pool(undefined(I32, POOL, 0), undefined(I32, POOL, 0)), sort_size(k)
    start, bound, unsorted = 0, spec.order.last, False
    while start < row.length:
        count = min(max(_GROWTH * start, full), CHUNK, row.length - start)
        elements = row.load(start, count, CHUNK).astype(spec.bits_type)
        columns = _passing(spec, keys_of(spec.order, elements), bound)
        taken, is_last = 0, start + count == row.length
        while taken < columns.valid_cols or (is_last and unsorted):
            more = min(columns.valid_cols - taken, (full - pool.keys.valid_cols) // _STEP * _STEP)
            if more:
                piece = part_of(columns, taken, more, POOL)
                pool.put(pool.keys.valid_cols, elements[piece], piece + (row.start + start))
            taken, unsorted = taken + more, True
            if pool.keys.valid_cols > full - _STEP or is_last:
                bound, unsorted = _cut(spec, pool, k), False
        start += count
    return pool


def _team_best(spec: Spec, team: Team, lists: pto.Tensor, own: Pool, n: int, k: int) -> Pool:
    """The first member takes the best of all the members' lists, which lie end to end. The others get nothing."""
    step = max(segment_length(n, team.size), 1)
    if own.keys.valid_cols:
        slots = slice(team.member * min(k, step), team.member * min(k, step) + own.keys.valid_cols)
        pto.store(lists[0, slots], own.keys)
        pto.store(lists[1, slots], own.positions)
    pto.SYNCALL()
    total = 0 if team.member else n // step * min(k, step) + min(k, n % step)
    pool = _best(spec, Row(lists[0, :total]), k)
    if total:
        pool.positions[:, :] = lists[1][pool.positions]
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
    team, k = team_of(shared, team_size), values.shape[2]
    for task in tasks(spec, team, values, indices, x, lengths):
        pool = _best(spec, team.segment(task.row), k)
        if shared:
            pool = _team_best(spec, team, lists[task.round & 1, team.number], pool, task.row.length, k)
        if pool.keys.valid_cols:
            if spec.by_position:
                moves = position_order(pool.positions)
                pool.put(0, pool.keys[moves], pool.positions[moves])
            task.put(0, pool.keys.astype(spec.bits_type), pool.positions)
        if team.member == 0:
            task.pad()
