"""Print a chain of results that work in place as the one tile that it is.

Two tiles of one type at one address differ only in their valid regions. So one can stand for both unless the two
regions are needed at once, and differ.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator

from ptokit import ir
from ptokit.backends.ascend.lives import Lives
from ptokit.ir.naming import Authored
from ptokit.passes.known_values import Known, KnownValues, set_by
from ptokit.passes.rewriting import rewritten, with_expressions
from ptokit.passes.unissued import is_issued


def placed_once(block: ir.Block) -> dict[ir.Tile, ir.Expr]:
    """The address of each Vec tile that is declared once, and gets its only address right then."""
    steps = list(ir.walk(block))
    counts = Counter(step.tile for step in steps if isinstance(step, ir.Declare | ir.Place))
    in_fifos = {step.operand for step in steps if isinstance(step, ir.FifoCall)}
    return {
        place.tile: place.address
        for birth, place in itertools.pairwise(steps)
        if isinstance(birth, ir.Declare) and isinstance(place, ir.Place) and birth.tile is place.tile
        if counts[place.tile] == 2 and place.tile.loc is ir.TileType.Vec and place.tile not in in_fifos
    }


class _Clashes(KnownValues):
    """`pairs` has the tiles of one `kind` whose regions are needed at once, and may differ."""

    def __init__(self, block: ir.Block, kinds: dict[ir.Tile, Hashable], lives: Lives) -> None:
        self._rivals = {
            step: {
                tile
                for tile in lives.after[step]
                if isinstance(tile, ir.Tile) and kinds.get(tile) == kinds[step.tile] and tile is not step.tile
            }
            for step in ir.walk(block)
            if isinstance(step, ir.Declare | ir.SetValid) and step.tile in kinds and step.tile in lives.after[step]
        }
        super().__init__(block)
        self.pairs = {frozenset((step.tile, rival)) for step, rivals in self._rivals.items() for rival in rivals}

    def _statement(self, original: ir.Statement, known: Known) -> Iterator[ir.Statement]:
        yield from super()._statement(original, known)
        if isinstance(original, ir.Declare | ir.SetValid) and (rivals := self._rivals.get(original)):
            region = known[original.tile.rows], known[original.tile.cols]
            rivals -= {tile for tile in rivals if (known.get(tile.rows), known.get(tile.cols)) == region}


def _first_operands(block: ir.Block) -> dict[ir.Tile, list[ir.Tile]]:
    """For each tile, the tiles of the first instruction that has it."""
    found: dict[ir.Tile, list[ir.Tile]] = {}
    for call in (step for step in ir.walk(block) if isinstance(step, ir.Call)):
        operands = [value for value in call.arguments.values() if isinstance(value, ir.Tile)]
        found |= {tile: operands for tile in operands if tile not in found}
    return found


def _author(group: list[ir.Tile]) -> ir.Tile | None:
    return next((tile for tile in group if isinstance(tile.name, Authored)), None)


def _groups(block: ir.Block, lives: Lives) -> dict[ir.Tile, list[ir.Tile]]:
    """For each tile, those that become one with it. The first is declared ahead of the others, and around them."""
    addresses, operands = placed_once(block), _first_operands(block)
    kinds: dict[ir.Tile, Hashable] = {
        tile: (address, tile.dtype, tile.shape, tile.layout, tile.inner_layout, tile.pad)
        for tile, address in addresses.items()
    }
    clashes, groups = _Clashes(block, kinds, lives).pairs, dict[ir.Tile, list[ir.Tile]]()

    def takes(group: list[ir.Tile], tile: ir.Tile) -> bool:
        author, takes_over = _author(group), not set(group).isdisjoint(operands.get(tile, ()))
        has_own_name = isinstance(tile.name, Authored) and author is not None and author.name != tile.name
        return takes_over and not has_own_name and all(frozenset((tile, other)) not in clashes for other in group)

    def visit(steps: ir.Block, around: dict[Hashable, list[list[ir.Tile]]]) -> None:
        visible = defaultdict(list, {kind: list(each) for kind, each in around.items()})
        for step in steps:
            if changed := {leaf for inner in ir.walk([step]) for leaf in set_by(inner) if leaf.op == "var"}:
                for tile in (tile for tile in moving if not changed.isdisjoint(addresses[tile].leaves)):
                    visible.pop(kinds[tile], None)
            if isinstance(step, ir.Declare) and (tile := step.tile) in kinds:
                groups[tile] = next((group for group in visible[kinds[tile]] if takes(group, tile)), [])
                visible[kinds[tile]] += [] if groups[tile] else [groups[tile]]
                groups[tile].append(tile)
            for nested in step.blocks():
                visit(nested, visible)

    moving = [tile for tile, address in addresses.items() if not address.is_const]
    visit(block, {})
    return {tile: group for tile, group in groups.items() if len(group) > 1}


def with_tiles_reused(block: ir.Block) -> ir.Block:
    """A result that takes over the bytes of an operand becomes that tile, unless the author named them apart."""
    lives = Lives(block)
    groups = _groups(block, lives)
    named = {
        group[0]: dataclasses.replace(group[0], name=(_author(group) or group[-1]).name) for group in groups.values()
    }
    tiles = {tile: named[group[0]] for tile, group in groups.items()}
    sides = {old: new for tile, one in tiles.items() for old, new in ((tile.rows, one.rows), (tile.cols, one.cols))}

    def rule(original: ir.Statement, step: ir.Statement) -> ir.Block:
        if isinstance(step, ir.Declare | ir.Place) and step.tile in tiles and step.tile not in named:
            if isinstance(step, ir.Place) or step.tile not in lives.after[original]:
                return []
            step = ir.SetValid(step.tile, *map(ir.const, step.tile.shape), location=step.location)
        step = with_expressions(step, lambda expr: ir.rewrite(expr, lambda node: sides.get(node, node)), tiles)
        is_idle = (
            isinstance(step, ir.Call)
            and not is_issued(step)
            and step.arguments.get("src", ()) is step.arguments.get("dst")
        )
        return [] if is_idle else [step]

    return rewritten(block, rule)
