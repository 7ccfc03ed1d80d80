"""The kernels that are built on radix select: any ranks, and a complete top-k."""

import ptokit.lang as pto
from ptokit.kernels import vectors as v
from ptokit.selection.targets.ascend import radix, records, results, teams
from ptokit.selection.targets.ascend import tiles as t
from ptokit.selection.targets.ascend import words as w
from ptokit.selection.targets.ascend.radix import CHUNK
from ptokit.selection.targets.ascend.spec import Spec


def _before_me(team: teams.Team, board: pto.Tensor, cut: radix.Cut) -> tuple[int, int]:
    """The lesser keys and the ties that the team's earlier members have."""
    if not team.shared:
        return 0, 0
    line = teams.post_numbers(board, (cut.less, cut.ties))
    pto.SYNCALL()
    totals = teams.sums(team, board, team.member, line)
    return totals[0, 0], totals[0, 1]


def _tie_position(spec: Spec, part: radix.Segment, key: int, number: int) -> int:
    """Where the segment has this key for the `number`-th time, counting from 0."""
    for start in range(part.start, part.stop, CHUNK):
        keys = radix.keys_at(spec, part, start)
        ties = t.occurrences(keys, radix.in_tile(spec, key))
        if number < ties:
            return start + int(t.matching(keys, radix.in_tile(spec, key))[0, number])
        number -= ties
    return part.stop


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
    team, rows = teams.team_of(shared, team_size), x.shape[0] * x.shape[1]
    for number in range(team.number, teams.turns(team, rows), team.teams):
        row = results.row_at(spec, values, indices, x, ranks, min(number, rows - 1))
        assert row.ranks is not None
        start, stop = teams.segment(team, row.length if number < rows else 0)
        part, own = radix.surveyed(spec, row.x, start, stop, resident)
        survey = teams.pooled(team, notes[0], own)
        instead = results.rank_among_nans(spec, row.length, survey.nans)
        for slot in range(values.shape[2]):
            cut = radix.select(spec, team, histograms, part, survey, row.ranks[slot] if instead < 0 else instead)
            mine = cut.earlier - _before_me(team, notes[1], cut)[1]
            if 0 <= mine < cut.ties:
                position = _tie_position(spec, part, cut.key, mine)
                results.write(spec, row, slot, w.loaded(spec, row.x, position, 1, 256), t.cell(position))


def _kept_columns(spec: Spec, keys: pto.Tile, key: int, late: int) -> pto.Tile:
    """The columns whose keys are less than `key`, or equal to it and before column `late`."""
    bound = radix.in_tile(spec, key)
    marks = v.applied(pto.TMAXS, keys, bound)
    if late < keys.valid_cols:
        pto.TSELS(marks, v.applied(pto.TNOT, t.equal(keys, bound)), marks, bound ^ 1)
        if late > 0:
            pto.TINSERT(marks, v.applied(pto.TMAXS, t.window(keys, 0, late, CHUNK), bound), 0, 0)
    return t.matching(marks, bound)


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
    team, rows = teams.team_of(shared, team_size), x.shape[0] * x.shape[1]
    for number in range(team.number, teams.turns(team, rows), team.teams):
        row = results.row_at(spec, values, indices, x, lengths, min(number, rows - 1))
        length = row.length if number < rows else 0
        k, (start, stop) = min(values.shape[2], length), teams.segment(team, length)
        part, own = radix.surveyed(spec, row.x, start, stop, resident)
        cut = radix.select(spec, team, histograms, part, teams.pooled(team, notes[0], own), k - 1)
        less, ties = _before_me(team, notes[1], cut)
        slot, quota = less + min(ties, cut.earlier + 1), cut.earlier + 1 - ties
        late = start if quota <= 0 else stop
        if 0 < quota < cut.ties:
            late = _tie_position(spec, part, cut.key, quota)
        for at in range(start, stop, CHUNK):
            columns = _kept_columns(spec, radix.keys_at(spec, part, at), cut.key, late - at)
            if columns.valid_cols:
                words = w.gathered(w.loaded(spec, row.x, at, min(CHUNK, stop - at), CHUNK), columns)
                pto.TADDS(columns, columns, at)
                if spec.by_position:
                    results.write(spec, row, slot, words, columns)
                else:
                    v.store(candidates[team.number, 0], slot, words[0])
                    v.store(candidates[team.number, 1], slot, columns)
                slot += columns.valid_cols
        if team.shared and not spec.by_position:
            pto.SYNCALL()
        if team.member == 0 and number < rows:
            if not spec.by_position and k:
                best = (v.loaded(candidates[team.number, 0], 0, k, spec.block),)
                order = records.stable_order(spec, w.keys_of(spec, best), t.columns(spec.block, k), k)
                positions = v.gathered(v.loaded(candidates[team.number, 1], 0, k, spec.block), order)
                results.write(spec, row, 0, w.gathered(best, order), positions)
            results.write_absent(spec, row)
