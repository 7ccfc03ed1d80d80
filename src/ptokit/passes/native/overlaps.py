"""Which tiles of a manual kernel get data through their addresses.

Native code gives a tile memory of its own if it can, because that is what lets it live in registers. It cannot if
the tile is read after TASSIGN before it is written, for it then shows whatever lies at that address.
"""

from __future__ import annotations

from typing import NamedTuple

from ptokit import ir
from ptokit.passes.liveness import Liveness
from ptokit.passes.native.possible_values import PossibleValues


class SecondCoreTile(ir.Tile):
    """It lies in the Vec buffer of a group's second vector core."""


class Reach(NamedTuple):
    """The bytes of an on-chip buffer within which a tile stays, wherever it is placed."""

    buffer: str
    start: int
    stop: int

    def meets(self, other: Reach) -> bool:
        return self.buffer == other.buffer and self.start < other.stop and other.start < self.stop


class Overlaps(NamedTuple):
    aliased: dict[ir.Tile, Reach]  # These must really lie at their addresses.
    lasting: list[ir.Tile]  # These meet no other and never move, but keep their bytes when they are declared again.


def find_overlaps(body: ir.Block, open_bytes: int, shared: frozenset[ir.Tile]) -> Overlaps:
    """A tile whose address cannot be bounded may lie anywhere in at least the first `open_bytes` of its buffer."""
    reaches, liveness = reaches_of(body, open_bytes), Liveness(body)
    fixed = {tile for tile, reach in reaches.items() if reach.stop - reach.start == tile.nbytes}
    inheriting = set(shared)
    aliased: set[ir.Tile] = set()
    for statement in ir.walk(body):
        live = liveness.after[statement]
        if isinstance(statement, ir.Declare | ir.Place) and statement.tile in live and statement.tile in reaches:
            inheriting.add(statement.tile)
        for written in (buffer for buffer, _, writes in ir.effects(statement) if writes and buffer in reaches):
            # The simulator reports a write over a live tile that is no alias. Unchecked, it acts as on a chip.
            assert isinstance(written, ir.Tile)
            exposed = (tile for tile in live if (written in fixed and tile in fixed) or tile.is_alias_of(written))
            if hit := {tile for tile in exposed if tile is not written and reaches[tile].meets(reaches[written])}:
                aliased |= {written, *hit}
    for tile in inheriting:
        met = {other for other, reach in reaches.items() if reach.meets(reaches[tile])}
        if len(met) > 1 or tile not in fixed:
            aliased |= met
    lasting = [tile for tile in reaches if tile in inheriting and tile not in aliased]
    return Overlaps({tile: reach for tile, reach in reaches.items() if tile in aliased}, lasting)


def _buffer_of(tile: ir.Tile) -> str:
    return "second_" * isinstance(tile, SecondCoreTile) + tile.loc.name


def reaches_of(body: ir.Block, open_bytes: int) -> dict[ir.Tile, Reach]:
    addresses: dict[ir.Tile, list[ir.Expr]] = {}
    for statement in ir.walk(body):
        if isinstance(statement, ir.Place):
            addresses.setdefault(statement.tile, []).append(statement.address)
    possible = PossibleValues(body, (address for listed in addresses.values() for address in listed))
    bounded = {
        tile: Reach(_buffer_of(tile), max(min(values), 0), max(0, *values) + tile.nbytes)
        for tile, listed in addresses.items()
        if (values := possible.of(*listed))
    }

    def anywhere(tile: ir.Tile) -> Reach:
        ends = [reach.stop for reach in bounded.values() if reach.buffer == _buffer_of(tile)]
        return Reach(_buffer_of(tile), 0, max(open_bytes, 2 * tile.nbytes, *ends))

    return {tile: bounded.get(tile) or anywhere(tile) for tile in addresses}
