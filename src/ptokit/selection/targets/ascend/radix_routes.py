"""The kernels that are built on radix select: any ranks, and a complete top-k."""

import ptokit.lang as pto
from ptokit.dtypes import I32
from ptokit.selection.contract import keys_of
from ptokit.selection.rows import Results
from ptokit.selection.targets.ascend.lists import columns_holding
from ptokit.selection.targets.ascend.scores import stable_order
from ptokit.selection.targets.ascend.search import Cut
from ptokit.selection.targets.ascend.segments import Boards, boundary_at, surveyed
from ptokit.selection.targets.ascend.sizes import Spec
from ptokit.selection.targets.ascend.tasks import Task, tasks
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
    spills: pto.Tensor,
    team_size: int,
    spec: pto.Const[Spec],
    resident: pto.Const[bool],
    shared: pto.Const[bool],
) -> None:
    """Each rank of each row, by radix select. The core that has the element writes it."""
    team, boards = team_of(shared, team_size), Boards(notes, histograms, spills)
    for task in tasks(spec, team, values, indices, x, ranks):
        segment, span, nans = surveyed(spec, team, boards, task.row, resident)
        for slot in range(values.shape[2]):
            boundary = boundary_at(team, boards, segment, span, task.rank(slot, nans))
            cut = boundary.cut
            mine = cut.earlier - _before_me(team, boards.notes[1], cut)[1]
            if 0 <= mine < cut.ties:
                column = boundary.column_of(mine)
                task.put(slot, segment.row.load(column, 1, 1), pto.full(1, segment.row.start + column, I32))


def _kept_columns(keys: pto.Tile, key: int, late: int) -> pto.Tile:
    """The columns whose keys are less than `key`, or equal to it and before column `late`."""
    marks = pto.maximum(keys, key)
    if late < keys.valid_cols:
        marks = pto.where(keys != key, marks, key ^ 1)
        if late > 0:
            marks[:, :late] = pto.maximum(keys[:, :late], key)
    return columns_holding(marks, key)


def _top_k(task: Task, team: Team, boards: Boards, kept: Results, resident: bool) -> None:
    """Select the k-th key, extract all up to it in row order, and sort those on the team's first core."""
    spec = task.spec
    segment, span, _ = surveyed(spec, team, boards, task.row, resident)
    boundary = boundary_at(team, boards, segment, span, task.k - 1)
    cut = boundary.cut
    less, ties = _before_me(team, boards.notes[1], cut)
    slot, quota = less + min(ties, cut.earlier + 1), cut.earlier + 1 - ties
    late = 0 if quota <= 0 else boundary.column_of(quota) if quota < cut.ties else segment.length
    for start, words in boundary.chunks():
        columns = _kept_columns(words, boundary.mark, late - start)
        if columns.valid_cols:
            results = task.results if spec.by_position else kept
            results.put(slot, segment.elements(start, words, columns), columns + (segment.row.start + start))
            slot += columns.valid_cols
    if not spec.by_position:
        team.barrier()
        if team.member == 0 and task.k:
            assert kept.indices is not None
            best = pto.load(kept.values[: task.k], spec.block)
            moves = stable_order(spec.order, keys_of(spec.narrow_order, best), task.k)
            task.put(0, best[moves], pto.load(kept.indices[: task.k], spec.block)[moves])


@pto.kernel
def radix_top_k(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    lengths: pto.Tensor,
    notes: pto.Tensor,
    histograms: pto.Tensor,
    spills: pto.Tensor,
    kept_values: pto.Tensor,
    kept_positions: pto.Tensor,
    team_size: int,
    spec: pto.Const[Spec],
    resident: pto.Const[bool],
    shared: pto.Const[bool],
) -> None:
    """The best k of each row, by radix select."""
    team, boards = team_of(shared, team_size), Boards(notes, histograms, spills)
    kept = Results(kept_values[team.number], kept_positions[team.number])
    for task in tasks(spec, team, values, indices, x, lengths):
        _top_k(task, team, boards, kept, resident)
        if team.member == 0:
            task.pad()
