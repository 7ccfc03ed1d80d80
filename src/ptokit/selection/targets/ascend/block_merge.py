"""Sort rows of any length: a team of cores sorts blocks on chip, then merges them with a barrier for each level.

As on chip, a key may take several stable passes, least significant first. Each pass refines a list of positions.
"""

from typing import NamedTuple

import ptokit.lang as pto
from ptokit.dtypes import BOOL, I32
from ptokit.selection.contract import keys_of, values_of
from ptokit.selection.records import extremes
from ptokit.selection.rows import Row
from ptokit.selection.targets.ascend.run_merge import merge_level
from ptokit.selection.targets.ascend.scores import Span, labels_in, sorted_records, word_count, word_of
from ptokit.selection.targets.ascend.sizes import Spec
from ptokit.selection.targets.ascend.tasks import SLOTS, Task, tasks
from ptokit.selection.targets.ascend.teams import Team, new_survey, team_of


def _needs_survey(spec: Spec) -> bool:
    """Keys of fewer than 32 bits take one pass whatever their span. A survey's barrier also ends the last round."""
    return spec.order.dtype.itemsize >= 4 or spec.counts_nans


class _Sort(NamedTuple):
    """A team's row and its global memory. Its methods take `done`, the number of passes so far."""

    spec: Spec
    team: Team
    block: int
    row: Row
    longest: int  # The length of the axis, on which alone the number of barriers depends.
    runs: pto.Tensor  # Two rows of records, which the levels use in turn.
    orders: pto.Tensor  # Two lists of positions, which the passes use in turn.

    def survey(self, word: int, board: pto.Tensor) -> tuple[Span, int]:
        spec, survey = self.spec, new_survey()
        if not _needs_survey(spec):
            return Span(0, 0), 0
        for start, count in self.team.blocks(self.row.length, self.block):
            survey.add(spec, keys_of(spec.order, self.row.load(start, count, spec.block)), word)
        return survey.pooled(self.team, board)

    def words(self, done: int, word: int, start: int, count: int) -> pto.Tile:
        """One word of a block's keys, in the order so far. After the keys' own words comes the position."""
        spec, positions = self.spec, self.orders[done & 1, start : start + count]
        if spec.by_position and word == word_count(spec.order):
            return pto.load(positions, spec.block)
        if spec.order.dtype.itemsize >= 4 and done:
            elements = self.row.gather(pto.load(positions, spec.block))
        else:
            elements = self.row.load(start, count, spec.block)
        return word_of(keys_of(spec.order, elements), word)

    def merge(self, count: int, keep: int) -> int:
        """Merge the sorted blocks, and return which row of `runs` has them."""
        run, side = self.block, 0
        pto.SYNCALL()
        while run < self.longest:
            if run < count:
                merge_level(self.team, self.runs[1 - side], self.runs[side], run, count, keep)
                side = 1 - side
            pto.SYNCALL()
            run *= 4
        return side

    def records(self, side: int, start: int, count: int) -> pto.Tile:
        return pto.load(self.runs[side, 2 * start : 2 * (start + count)], 2 * self.spec.block)

    def positions(self, done: int, labels: pto.Tile) -> pto.Tile:
        """A record's label is its place in the list that the earlier passes left."""
        positions: pto.Tile = self.orders[done & 1][labels] if done else labels
        return positions


def _sorted(sort: _Sort, low: Span, top: Span, k: int) -> tuple[int, int]:
    """Return which row of `runs` has the first k records, and how many passes came before theirs.

    Each word has two steps, of which the first is idle if one pass will do.
    """
    spec, team, side, done = sort.spec, sort.team, 0, 0
    last = 2 * word_count(spec.order) - 1
    for step in range(0 if spec.order.dtype.itemsize >= 4 else 1, last + 1 + spec.by_position):
        word, passes_left = step >> 1, 0 if step > last else 1 - step % 2
        span = Span(0, 0) if step > last else top if word else low
        active = passes_left < span.passes
        count = 0 if not active else k if step > last else sort.row.length
        keep = min(k, count) if step >= last else count
        for start, size in team.blocks(count, sort.block):
            scores = span.scores(sort.words(done, word, start, size), passes_left)
            records = sorted_records(scores, min(keep, size), start)
            pto.store(sort.runs[0, 2 * start : 2 * start + records.valid_cols], records)
        if active or team.teams > 1:  # Another team may need the barriers.
            side = sort.merge(count, keep)
            if step < last + spec.by_position:
                for start, size in team.blocks(keep, sort.block):
                    positions = sort.positions(done, labels_in(sort.records(side, start, size)))
                    pto.store(sort.orders[done + 1 & 1, start : start + size], positions)
                pto.SYNCALL()
                done += active
    return side, done


def _are_reversible(spec: Spec, keys: pto.Tile) -> bool:
    """Whether each key stands for one bit pattern only, as those of zeros, NaNs and true bytes do not."""
    if not spec.order.infinity:
        return spec.order.dtype != BOOL
    least, greatest = extremes(abs(~keys if spec.order.descending else keys))
    return least > 0 and greatest <= spec.order.infinity


def _write_best(sort: _Sort, task: Task, span: Span, side: int, done: int) -> None:
    """After a single pass most values can be had from their scores, which is much cheaper than gathering them."""
    spec = sort.spec
    for start, count in sort.team.blocks(task.k, sort.block):
        records = sort.records(side, start, count)
        positions = sort.positions(done, labels_in(records))
        if word_count(spec.order) == 2 or spec.by_position:
            elements = task.row.gather(positions)
        else:
            keys = span.words_in(records)
            if done or not _are_reversible(spec, keys):
                elements = task.row.gather(positions)
            else:
                elements = values_of(spec.order, keys).view(spec.bits_type)
        task.put(start, elements, positions)


def _write_ranks(sort: _Sort, task: Task, nans: int, side: int, done: int) -> None:
    for slot, count in sort.team.blocks(task.slots, SLOTS):
        labels = sort.runs[side][2 * task.rank_tile(slot, count, nans) + 1].view(I32)
        positions = sort.positions(done, labels)
        task.put(slot, task.row.gather(positions), positions)


@pto.kernel
def block_merge(
    values: pto.Tensor,
    indices: pto.Tensor,
    x: pto.Tensor,
    given: pto.Tensor,
    notes: pto.Tensor,
    runs: pto.Tensor,
    orders: pto.Tensor,
    team_size: int,
    block: int,
    spec: pto.Const[Spec],
) -> None:
    """Sort each row, and write its best k or its ranks."""
    team = team_of(True, team_size)
    for task in tasks(spec, team, values, indices, x, given):
        if not _needs_survey(spec) and task.round:  # The last round's global memory is about to be used again.
            pto.SYNCALL()
        sort = _Sort(spec, team, block, task.row, x.shape[2], runs[team.number], orders[team.number])
        low, nans = sort.survey(0, notes[0])
        top = sort.survey(1, notes[1])[0] if word_count(spec.order) == 2 else low
        side, done = _sorted(sort, low, top, task.k if spec.nans is None else task.row.length)
        if spec.nans is None:
            _write_best(sort, task, top, side, done)
        else:
            _write_ranks(sort, task, nans, side, done)
        if team.member == 0:
            task.pad()
