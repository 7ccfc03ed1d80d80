"""The rows that a team works on, with their ranks and the slots for their results."""

from collections.abc import Iterator
from typing import NamedTuple

import ptokit.lang as pto
from ptokit.selection.contract import Nans, keys_of, rank_among, values_of
from ptokit.selection.rows import Results, Row, place_of
from ptokit.selection.targets.ascend.sizes import Spec
from ptokit.selection.targets.ascend.teams import Team

SLOTS = 256  # Ranks that are answered, or empty slots that are filled, at once.


def as_returned(spec: Spec, values: pto.Tile) -> pto.Tile:
    """Without indices, a zero comes back positive and a NaN as the quiet one."""
    if spec.with_indices or not spec.order.infinity:
        return values
    return values_of(spec.order, keys_of(spec.order, values)).view(values.dtype)


class Task(NamedTuple):
    """One row. In a round that has none for a team, it has no elements and no slots."""

    spec: Spec
    round: int
    row: Row
    results: Results
    ranks: pto.Tensor | None

    @property
    def slots(self) -> int:
        return self.results.values.shape[0]

    @property
    def k(self) -> int:
        """The slots that the row's best can fill."""
        return min(self.slots, self.row.length)

    def rank(self, slot: int, nans: int) -> int:
        assert self.ranks is not None and self.spec.nans is not None
        return int(rank_among(self.spec.nans, self.ranks[slot], self.row.length, self.row.length - nans))

    def rank_tile(self, slot: int, count: int, nans: int) -> pto.Tile:
        assert self.ranks is not None and self.spec.nans is not None
        ranks = pto.load(self.ranks[slot : slot + count], SLOTS)
        if self.spec.nans is not Nans.ORDERED:
            instead = rank_among(self.spec.nans, -1, self.row.length, self.row.length - nans)
            if instead >= 0:
                ranks[:, :] = instead
        return ranks

    def put(self, slot: int, values: pto.Tile, positions: pto.Tile) -> None:
        self.results.put(slot, as_returned(self.spec, values), positions)

    def pad(self) -> None:
        """Fill the slots past a short row's length."""
        if self.spec.ragged:
            self.results.pad(self.spec.order, self.row.length, SLOTS)


def tasks(
    spec: Spec, team: Team, values: pto.Tensor, indices: pto.Tensor, x: pto.Tensor, given: pto.Tensor
) -> Iterator[Task]:
    """`given` has each row's int32 ranks, or its length."""
    rows = x.shape[0] * x.shape[1]
    stop = (rows + team.teams - 1) // team.teams * team.teams if team.shared else rows
    for number in range(team.number, stop, team.teams):
        at = place_of(min(number, rows - 1) if team.shared else number, x.shape[1])
        length, slots = given[at][0] if spec.ragged else x.shape[2], values.shape[2]
        if team.shared and number >= rows:
            length, slots = 0, 0
        results = Results(values[at][:slots], indices[at] if spec.with_indices else None)
        ranks = None if spec.nans is None else given[at]
        yield Task(spec, number // team.teams, Row(x[at][:length]), results, ranks)
