"""Sort rows of any length: a team of cores sorts blocks on chip, then merges them with a barrier for each level.

As on chip, a key may take several stable passes, least significant first. Each pass refines a list of positions.
"""

from typing import NamedTuple

import ptokit.lang as pto
from ptokit.dtypes import I32, U32
from ptokit.kernels import vectors as v
from ptokit.selection.targets.ascend import records, results, run_merge, teams
from ptokit.selection.targets.ascend import tiles as t
from ptokit.selection.targets.ascend import words as w
from ptokit.selection.targets.ascend.spec import Spec

_RANKS = 256  # Answered at once.


class Work(NamedTuple):
    """A team's row and its global memory."""

    team: teams.Team
    block: int
    x: pto.Tensor
    length: int
    halves: pto.Tensor  # The low and high words of 64-bit elements, which MGATHER cannot read whole.
    runs: pto.Tensor  # Two rows of records, which the levels use in turn.
    orders: pto.Tensor  # Two lists of positions, which the passes use in turn.


def _words_at(spec: Spec, work: Work, positions: pto.Tile) -> w.Words:
    if spec.words == 2:
        return v.gathered(work.halves[0], positions), v.gathered(work.halves[1], positions)
    return w.split(spec, v.gathered(work.x, positions))


def _surveys(spec: Spec, work: Work, notes: pto.Tensor) -> tuple[teams.Survey, teams.Survey]:
    """Of the keys' low and top words. Keys of fewer than 32 bits take one pass whatever their range."""
    if spec.word_bits < 32 and not spec.counts_nans:
        return teams.Survey(0, 0, 0), teams.Survey(0, 0, 0)
    team, low, top = work.team, teams.new_tally(), teams.new_tally()
    for start in range(team.member * work.block, work.length, team.size * work.block):
        words = w.loaded(spec, work.x, start, min(work.block, work.length - start), spec.block)
        keys = w.keys_of(spec, words)
        teams.add_to(top, keys[-1], w.last_number(spec) if spec.counts_nans else None)
        if spec.words == 2:
            teams.add_to(low, keys[0], None)
            v.store(work.halves[0], start, words[0])
            v.store(work.halves[1], start, words[1])
    survey = teams.pooled(team, notes[0], teams.survey_of(top))
    return teams.pooled(team, notes[1], teams.survey_of(low)) if spec.words == 2 else survey, survey


def _block_keys(spec: Spec, work: Work, done: int, word: int, start: int, count: int) -> pto.Tile:
    """One word of the keys, in the order that `done` passes have left. Word `spec.words` is the position."""
    keys = v.row(I32, spec.block, count)
    if spec.by_position and word == spec.words:
        pto.TLOAD(keys, work.orders[done & 1, start : start + count])
    elif spec.word_bits == 32 and done:
        positions = v.loaded(work.orders[done & 1], start, count, spec.block)
        _move_word(keys, w.keys_of(spec, _words_at(spec, work, positions)), word)
    else:
        _move_word(keys, w.keys_of(spec, w.loaded(spec, work.x, start, count, spec.block)), word)
    return keys


def _move_word(target: pto.Tile, keys: w.Words, word: int) -> None:
    if len(keys) == 2 and word:
        pto.TMOV(target, keys[1])
    else:
        pto.TMOV(target, keys[0])


def _merge(work: Work, count: int, keep: int) -> int:
    """Merge the sorted blocks, and return which row of `runs` has them. The barriers depend only on the axis."""
    run, side = work.block, 0
    pto.SYNCALL()
    while run < work.x.shape[0]:
        if run < count:
            run_merge.merge_level(work.team, work.runs[1 - side], work.runs[side], run, count, keep)
            side = 1 - side
        pto.SYNCALL()
        run *= 4
    return side


def _records_at(spec: Spec, work: Work, side: int, start: int, stop: int) -> pto.Tile:
    return v.loaded(work.runs[side], 2 * start, 2 * min(work.block, stop - start), 2 * spec.block)


def _positions(work: Work, done: int, labels: pto.Tile) -> pto.Tile:
    """A record's label is its place in the list that the `done` earlier passes left."""
    if done:
        pto.TMOV(labels, v.gathered(work.orders[done & 1], labels))
    return labels


def _sort(spec: Spec, work: Work, low: teams.Survey, top: teams.Survey, k: int, iota: pto.Tile) -> tuple[int, int]:
    """Return which row of `runs` has the first k records, and how many passes came before theirs.

    Each word has two steps, of which the first is idle if one pass will do.
    """
    team, side, done, last = work.team, 0, 0, 2 * spec.words - 1
    for step in range(0 if spec.word_bits == 32 else 1, last + 1 + spec.by_position):
        word, left = step >> 1, 0 if step > last else 1 - step % 2
        least, greatest = (0, 0) if step > last else (top.low, top.high) if word else (low.low, low.high)
        active = left < records.passes_for(least, greatest)
        count = 0 if not active else k if step > last else work.length
        keep = min(k, count) if step >= last else count
        for start in range(team.member * work.block, count, team.size * work.block):
            keys = _block_keys(spec, work, done, word, start, min(work.block, count - start))
            labels = v.reinterpreted(v.applied(pto.TADDS, iota, start), U32)
            scores = records.scores_of(keys, least, greatest, left)
            v.store(work.runs[0], 2 * start, records.sorted_records(scores, labels, min(keep, keys.valid_cols)))
        if active or team.teams > 1:  # Another team may need the barriers.
            side = _merge(work, count, keep)
            if step < last + spec.by_position:
                for start in range(team.member * work.block, keep, team.size * work.block):
                    labels = records.labels_of(_records_at(spec, work, side, start, keep))
                    v.store(work.orders[done + 1 & 1], start, _positions(work, done, labels))
                pto.SYNCALL()
                done += active
    return side, done


def _write_best(spec: Spec, work: Work, row: results.Row, top: teams.Survey, side: int, done: int, k: int) -> None:
    """After a single pass most values can be had from their scores, which is much cheaper than gathering them."""
    for start in range(work.team.member * work.block, k, work.team.size * work.block):
        found = _records_at(spec, work, side, start, k)
        positions = _positions(work, done, records.labels_of(found))
        if spec.words == 2 or spec.by_position:
            results.write(spec, row, start, _words_at(spec, work, positions), positions)
        else:
            bits = w.words_of(spec, records.keys_in(found, top.low, top.high))
            if done or w.may_differ(spec, bits):
                pto.TMOV(bits, _words_at(spec, work, positions)[0])
            results.write(spec, row, start, (bits,), positions)


def _write_ranks(spec: Spec, work: Work, row: results.Row, nans: int, side: int, done: int, count: int) -> None:
    for start in range(work.team.member * _RANKS, count, work.team.size * _RANKS):
        ranks = results.loaded_ranks(spec, row, start, min(_RANKS, count - start), _RANKS, nans)
        labels = v.gathered(work.runs[side], v.applied(pto.TADDS, v.applied(pto.TSHLS, ranks, 1), 1))
        positions = _positions(work, done, v.reinterpreted(labels, I32))
        results.write(spec, row, start, _words_at(spec, work, positions), positions)


@pto.kernel
def block_merge(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    given: pto.Tensor,
    notes: pto.Tensor,
    halves: pto.Tensor,
    runs: pto.Tensor,
    orders: pto.Tensor,
    team_size: int,
    block: int,
    spec: pto.Const[Spec],
) -> None:
    """Sort each row, and write its best k or its ranks."""
    team, rows, iota = teams.team_of(True, team_size), x.shape[0] * x.shape[1], t.columns(spec.block, block)
    for number in range(team.number, teams.turns(team, rows), team.teams):
        row = results.row_at(spec, values, indices, x, given, min(number, rows - 1))
        length, count = (row.length, values.shape[2]) if number < rows else (0, 0)
        work = Work(team, block, row.x, length, halves[team.number], runs[team.number], orders[team.number])
        low, top = _surveys(spec, work, notes)
        k = min(count, length) if spec.nans is None else length
        side, done = _sort(spec, work, low, top, k, iota)
        if spec.nans is None:
            _write_best(spec, work, row, top, side, done, k)
        else:
            _write_ranks(spec, work, row, top.nans, side, done, count)
        if team.member == 0 and number < rows:
            results.write_absent(spec, row)
        if number - team.number + team.teams < rows:  # The next round reuses the global memory.
            pto.SYNCALL()
