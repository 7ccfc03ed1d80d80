"""Addresses for the tiles that a file leaves unplaced, and which tiles are names for the same bytes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping
from typing import NamedTuple

from ptokit import ir
from ptokit.isa.targets import TARGETS
from ptokit.passes.scheduling.placement import describe_buffer, in_whole_blocks
from ptokit.passes.scheduling.scales import FACTOR_ALIGNMENT
from ptokit.readers.pto.syntax import Unreadable


class Reservation(NamedTuple):
    """The bytes that `reserve_buffer` keeps for a FIFO."""

    loc: ir.TileType
    base: int
    size: int


class Addresses:
    """One core's. The tiles that it places lie apart, since the file's flags know of no sharing."""

    def __init__(self, chip: str, reservations: Mapping[tuple[str, str], Reservation]) -> None:
        self._chip = chip
        self._tops: Counter[ir.TileType] = Counter()
        for loc, base, size in reservations.values():
            self._tops[loc] = max(self._tops[loc], in_whole_blocks(base + size))
        self.first_places: dict[ir.Tile, ir.Place] = {}
        self._groups: dict[Hashable, list[ir.Tile]] = {}

    def choose(self, tile: ir.Tile, count: int) -> ir.Expr:
        if tile.loc is ir.TileType.Left:  # Its scales, if it has any, need an aligned address too.
            self._tops[tile.loc] += -self._tops[tile.loc] % FACTOR_ALIGNMENT
        address = self._tops[tile.loc]
        self._tops[tile.loc] += count * in_whole_blocks(tile.nbytes)
        if self._tops[tile.loc] > TARGETS[self._chip].capacity(tile.loc):
            raise Unreadable(
                f"laid side by side, the tiles so far need {self._tops[tile.loc]} bytes of "
                f"{describe_buffer(self._chip, tile.loc)}; give them addresses, so that they can share bytes"
            )
        return ir.const(address)

    def join(self, tile: ir.Tile, place: Hashable) -> None:
        """Make a tile one more name for the bytes at a place, such as an address."""
        group = self._groups.setdefault((tile.loc, place), [])
        tile.alias_group = group[0].alias_group if group else object()
        group.append(tile)
        self._groups.setdefault(tile.alias_group, []).append(tile)

    def unite(self, tile: ir.Tile, other: ir.Tile) -> None:
        """Make a tile, and all of its other names, names for another's bytes."""
        if tile.alias_group is not other.alias_group:
            for each in self._groups.pop(tile.alias_group, [tile]):
                each.alias_group = other.alias_group
                self._groups[other.alias_group].append(each)
