"""The kernels that are built on radix select: any ranks, and a complete top-k."""

import ptokit.lang as pto
from ptokit.dtypes import I32
from ptokit.selection.contract import keys_of
from ptokit.selection.targets.ascend.lists import columns_holding
from ptokit.selection.targets.ascend.scores import stable_order
from ptokit.selection.targets.ascend.segments import Cut, select, surveyed
from ptokit.selection.targets.ascend.sizes import CHUNK, Spec
from ptokit.selection.targets.ascend.tasks import tasks
from ptokit.selection.targets.ascend.teams import Team, note, team_of


def _before_me(team: Team, board: pto.Tensor, cut: Cut) -> tuple[int, int]:
    """The lesser keys and the ties that the team's earlier members have."""
    if not team.shared:
        return 0, 0
    team.post(board, note(cut.less, cut.ties))
    totals = team.sums(board, team.member, 2)
    return totals[0, 0], totals[0, 1]


@pto.kernel
def radix_ranks(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    ranks: pto.Tensor,
    notes: pto.Tensor,
    histograms: pto.Tensor,
    team_size: int,
    spec: pto.Const[Spec],
    resident: pto.Const[bool],
    shared: pto.Const[bool],
) -> None:
    """Each rank of each row, by radix select. The core that has the element writes it."""
    team = team_of(shared, team_size)
    for task in tasks(spec, team, values, indices, x, ranks):
        segment, span, nans = surveyed(spec, team, notes[0], task.row, resident)
        for slot in range(values.shape[2]):
            cut = select(team, histograms, segment, span, task.rank(slot, nans))
            mine = cut.earlier - _before_me(team, notes[1], cut)[1]
            if 0 <= mine < cut.ties:
                column = segment.column_of(cut.key, mine)
                task.put(slot, segment.row.load(column, 1, 1), pto.full(1, segment.row.start + column, I32))


def _kept_columns(keys: pto.Tile, key: int, late: int) -> pto.Tile:
    """The columns whose keys are less than `key`, or equal to it and before column `late`."""
    marks = pto.maximum(keys, key)
    if late < keys.valid_cols:
        marks = pto.where(keys != key, marks, key ^ 1)
        if late > 0:
            marks[:, :late] = pto.maximum(keys[:, :late], key)
    return columns_holding(marks, key)


@pto.kernel
def radix_top_k(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    lengths: pto.Tensor,
    notes: pto.Tensor,
    histograms: pto.Tensor,
    candidates: pto.Tensor,
    team_size: int,
    spec: pto.Const[Spec],
    resident: pto.Const[bool],
    shared: pto.Const[bool],
) -> None:
    """Select the k-th key, extract all up to it in row order, and sort those on the team's first core."""
    team = team_of(shared, team_size)
    kept_bits, kept_positions = candidates[team.number, 0], candidates[team.number, 1]
    for task in tasks(spec, team, values, indices, x, lengths):
        segment, span, _ = surveyed(spec, team, notes[0], task.row, resident)
        cut = select(team, histograms, segment, span, task.k - 1)
        less, ties = _before_me(team, notes[1], cut)
        slot, quota = less + min(ties, cut.earlier + 1), cut.earlier + 1 - ties
        late = 0 if quota <= 0 else segment.column_of(cut.key, quota) if quota < cut.ties else segment.row.length
        for start, keys in segment.chunks():
            columns = _kept_columns(keys, segment.in_tiles(cut.key), late - start)
            if columns.valid_cols:
                elements = segment.row.load(start, keys.valid_cols, CHUNK)[columns]
                positions = columns + (segment.row.start + start)
                if spec.by_position:
                    task.put(slot, elements, positions)
                else:
                    pto.store(kept_bits[slot : slot + columns.valid_cols], elements.astype(I32))
                    pto.store(kept_positions[slot : slot + columns.valid_cols], positions)
                slot += columns.valid_cols
        if not spec.by_position:
            team.barrier()
            if team.member == 0 and task.k:
                best = pto.load(kept_bits[: task.k], spec.block).astype(spec.bits_type)
                moves = stable_order(spec.order, keys_of(spec.order, best), task.k)
                task.put(0, best[moves], pto.load(kept_positions[: task.k], spec.block)[moves])
        if team.member == 0:
            task.pad()
