"""Cores that share a row.

The launch's cores form teams of one size, and each team takes one row in each round. SYNCALL is for all cores, so
every team passes the same barriers, even in a last round that has no row for it. Members talk through *boards*:
tensors with a line for each core, which a core writes before a barrier and its team reads after it.
"""

from typing import NamedTuple

import ptokit.lang as pto
from ptokit.dtypes import I32
from ptokit.kernels import vectors as v
from ptokit.selection.targets.ascend import tiles as t

LINES = 16  # Of a board, read at once.
_ALIGNMENT = 64  # Segments start on a multiple of this.


class Team(NamedTuple):
    shared: bool  # Known when compiling. If not, each core is a team by itself and there are no barriers.
    size: int
    number: int
    member: int
    teams: int


def team_of(shared: bool, size: int) -> Team:
    if not shared:
        return Team(False, 1, pto.core_id(), 0, pto.core_count())
    return Team(True, size, pto.core_id() // size, pto.core_id() % size, pto.core_count() // size)


def turns(team: Team, rows: int) -> int:
    """The end of the range of row numbers that a team steps through."""
    return (rows + team.teams - 1) // team.teams * team.teams if team.shared else rows


def step(team: Team, length: int) -> int:
    """The length of each member's segment, until the row runs out."""
    return (length + team.size * _ALIGNMENT - 1) // (team.size * _ALIGNMENT) * _ALIGNMENT


def segment(team: Team, length: int) -> tuple[int, int]:
    """This core's part of range(length)."""
    if not team.shared:
        return 0, length
    size = step(team, length)
    return min(team.member * size, length), min((team.member + 1) * size, length)


def post(board: pto.Tensor, tile: pto.Tile) -> None:
    v.store(board[pto.core_id()], 0, tile)


def fold(
    team: Team, board: pto.Tensor, members: int, total: pto.Tile, across: v.Instruction, add: v.Instruction
) -> None:
    """Combine the lines of the team's first `members` into `total`."""
    first = team.number * team.size
    for line in range(first, first + members, LINES):
        lines, part = pto.Tile(total.dtype, (LINES, total.shape[1])), v.like(total)
        count = min(LINES, first + members - line)
        lines.set_valid(count, total.valid_cols)
        pto.TLOAD(lines, board[line : line + count, : total.valid_cols])
        across(part, lines)
        add(total, total, part)


def sums(team: Team, board: pto.Tensor, members: int, like: pto.Tile) -> pto.Tile:
    total = v.filled(like, 0)
    fold(team, board, members, total, pto.TCOLSUM, pto.TADD)
    return total


def post_numbers(board: pto.Tensor, numbers: tuple[int, ...]) -> pto.Tile:
    line = v.row(I32, t.CELL, len(numbers))
    for column in tuple(range(len(numbers))):
        line[0, column] = numbers[column]
    post(board, line)
    return line


class Survey(NamedTuple):
    """The least and greatest of some keys' words, and how many are NaNs'. With no keys, low is above high."""

    low: int
    high: int
    nans: int


def pooled(team: Team, board: pto.Tensor, own: Survey) -> Survey:
    """The whole team's survey. It takes one barrier."""
    if not team.shared:
        return own
    line = post_numbers(board, (~own.low, own.high, own.nans))
    pto.SYNCALL()
    greatest = v.filled(line, t.LEAST)
    fold(team, board, team.size, greatest, pto.TCOLMAX, pto.TMAX)
    return Survey(~greatest[0, 0], greatest[0, 1], sums(team, board, team.size, line)[0, 2])


class Tally(NamedTuple):
    """A survey in the making. It stays in tiles, so that a loop which adds to it need not wait for the vector pipe."""

    low: pto.Tile
    high: pto.Tile
    nans: pto.Tile


def new_tally() -> Tally:
    return Tally(t.cell(t.GREATEST), t.cell(t.LEAST), t.cell(0))


def add_to(tally: Tally, keys: pto.Tile, last_number: int | None) -> None:
    pto.TMIN(tally.low, tally.low, t.reduced(pto.TROWMIN, keys))
    pto.TMAX(tally.high, tally.high, t.reduced(pto.TROWMAX, keys))
    if last_number is not None:
        pto.TADD(tally.nans, tally.nans, t.reduced(pto.TROWSUM, t.above(keys, last_number)))


def survey_of(tally: Tally) -> Survey:
    return Survey(tally.low[0, 0], tally.high[0, 0], tally.nans[0, 0])
