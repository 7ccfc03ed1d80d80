"""Where each variable and tile is declared, and as what."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection

from ptokit import ir
from ptokit.backends.ascend.expressions import element_type
from ptokit.backends.ascend.functions import Invoke
from ptokit.isa.tiles import DN, ND, holds_scales
from ptokit.passes.mentions import Thing, mentions, subject

_OPERANDS = {ir.TileType[name]: name for name in ("Left", "Right", "Acc")}
_OPERANDS |= {ir.TileType.ScaleLeft: "LeftScale", ir.TileType.ScaleRight: "RightScale"}


def tile_type(tile: ir.Tile) -> str:
    """Every tile has a run-time valid region, so that tiles of one shape have one type."""
    parts = [element_type(tile.dtype), *map(str, tile.shape)]
    pad = [] if tile.pad is ir.PadValue.Null else [f"PadValue::{tile.pad.name}"]
    plain = {ND: "VecTile", DN: "VecColumns"}.get((tile.layout, tile.inner_layout))
    if tile.loc in _OPERANDS:  # The cube unit expects fractals to be packed by the valid region.
        return f"Tile{_OPERANDS[tile.loc]}Compact<{', '.join(parts)}, DYNAMIC, DYNAMIC>"
    if tile.loc is ir.TileType.Vec and plain:
        return f"{plain}<{', '.join(parts + pad)}>"
    layouts = [f"BLayout::{tile.layout.name}", f"SLayout::{tile.inner_layout.name}"]
    if holds_scales(tile):
        return f"ScaleTile<TileType::{tile.loc.name}, {', '.join(parts + layouts)}>"
    return f"AnyTile<TileType::{tile.loc.name}, {', '.join(parts + layouts + pad)}>"


class Declarations:
    """Each thing belongs to the innermost block that holds every mention of it.

    `ahead` has the things to declare before the statement of that block which first mentions them. Those that
    are `given` are parameters.
    """

    def __init__(self, body: ir.Block, given: Collection[Thing] = ()) -> None:
        self._homes: dict[Thing, tuple[tuple[int, ir.Statement], ...]] = {}
        self._visit(body, ())
        self.assignments = Counter(subject(step) for step in ir.walk(body))
        for call in (step for step in ir.walk(body) if isinstance(step, Invoke)):
            # What a function sets through a reference counts twice, since it cannot be const.
            self.assignments.update(
                [call.result, *call.function.declares, *call.function.changes, *call.function.changes]
            )
        self.ahead: dict[ir.Statement, list[Thing]] = {}
        for thing, path in self._homes.items():
            if thing in self.assignments and thing not in given:
                self.ahead.setdefault(path[-1][1], []).append(thing)

    def _visit(self, block: ir.Block, outer: tuple[tuple[int, ir.Statement], ...]) -> None:
        for step in block:
            path = (*outer, (id(block), step))
            for thing in mentions(step):
                first = self._homes.setdefault(thing, path)
                shared = sum(a[0] == b[0] for a, b in zip(first, path, strict=False))
                self._homes[thing] = first[:shared]
            for nested in step.blocks():
                self._visit(nested, path)
