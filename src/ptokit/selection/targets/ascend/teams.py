"""Cores that share a row.

The launch's cores form teams of one size, and each team takes one row in each round. SYNCALL is for all cores, so
every team passes the same barriers, even in a last round that has no row for it. Members talk through *boards*:
tensors with a line for each core, which a core writes before a barrier and its team reads after it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import ptokit.lang as pto
from ptokit.dtypes import I32
from ptokit.selection.rows import Row, undefined
from ptokit.selection.targets.ascend.scores import GREATEST, LEAST, Span, word_of
from ptokit.selection.targets.ascend.sizes import Spec

LINES = 16  # Of a board, read at once.
NOTE_WIDTH = 8  # Of a board for a few numbers. A line is then one block of a transfer.
_ALIGNMENT = 64  # Segments start on a multiple of this.


def segment_length(n: int, members: int) -> int:
    """What each member takes of a row, until the row runs out."""
    return (n + members * _ALIGNMENT - 1) // (members * _ALIGNMENT) * _ALIGNMENT


class Team(NamedTuple):
    shared: bool  # Known when compiling. If not, each core is a team by itself and there are no barriers.
    size: int
    number: int
    member: int
    teams: int

    def segment(self, row: Row) -> Row:
        if not self.shared:
            return row
        length = segment_length(row.length, self.size)
        return row.part(min(self.member * length, row.length), min((self.member + 1) * length, row.length))

    def blocks(self, count: int, size: int) -> Iterator[tuple[int, int]]:
        """The start and length of this member's blocks, when the members take those of range(count) in turn."""
        for start in range(self.member * size, count, self.size * size):
            yield start, min(size, count - start)

    def barrier(self) -> None:
        if self.shared:
            pto.SYNCALL()

    def post(self, board: pto.Tensor, line: pto.Tile) -> None:
        """Write this core's line, and wait for everyone's."""
        pto.store(board[pto.core_id(), : line.valid_cols], line)
        pto.SYNCALL()

    def lines(self, board: pto.Tensor, members: int, width: int) -> Iterator[pto.Tile]:
        """Those of the team's first `members`, a tile at a time."""
        first = self.number * self.size
        for line in range(first, first + members, LINES):
            yield pto.load(board[line : line + min(LINES, first + members - line), :width], (LINES, width))

    def sums(self, board: pto.Tensor, members: int, width: int) -> pto.Tile:
        total = pto.full(width, 0, board.dtype)
        for lines in self.lines(board, members, width):
            total += lines.sum(axis=0)
        return total


def team_of(shared: bool, size: int = 1) -> Team:
    if not shared:
        return Team(False, 1, pto.core_id(), 0, pto.core_count())
    return Team(True, size, pto.core_id() // size, pto.core_id() % size, pto.core_count() // size)


def note(*numbers: int) -> pto.Tile:
    line = undefined(I32, NOTE_WIDTH, len(numbers))
    for column, number in enumerate(numbers):
        line[0, column] = number
    return line


class Survey(NamedTuple):
    """The span of some words of keys, and how many of the keys are NaNs'.

    It stays in tiles while it grows, so that a loop which adds to it need not wait for the vector pipe.
    """

    low: pto.Tile
    high: pto.Tile
    nans: pto.Tile

    def add(self, spec: Spec, keys: pto.Tile, word: int = 0) -> None:
        self.stretch(word_of(keys, word))
        self.count_nans(spec, keys)

    def stretch(self, words: pto.Tile) -> None:
        pto.TMIN(self.low, self.low, words.min(axis=1).astype(I32))
        pto.TMAX(self.high, self.high, words.max(axis=1).astype(I32))

    def count_nans(self, spec: Spec, keys: pto.Tile) -> None:
        if spec.counts_nans:  # Ranks ascend, so the last key is the NaNs'.
            self.add_nans(keys == spec.order.last)

    def add_nans(self, nans: pto.Mask) -> None:
        pto.TADD(self.nans, self.nans, nans.sum(axis=1))

    def pooled(self, team: Team, board: pto.Tensor) -> tuple[Span, int]:
        """Over the whole team, which takes one barrier. With no keys, the span's low is above its high."""
        if not team.shared:
            return Span(self.low[0, 0], self.high[0, 0]), self.nans[0, 0]
        team.post(board, note(~self.low[0, 0], self.high[0, 0], self.nans[0, 0]))
        greatest, total = pto.full(3, LEAST, I32), pto.full(3, 0, I32)
        for lines in team.lines(board, team.size, 3):
            greatest, total = pto.maximum(greatest, lines.max(axis=0)), total + lines.sum(axis=0)
        return Span(~greatest[0, 0], greatest[0, 1]), total[0, 2]


def new_survey() -> Survey:
    return Survey(pto.full(1, GREATEST, I32), pto.full(1, LEAST, I32), pto.full(1, 0, I32))
