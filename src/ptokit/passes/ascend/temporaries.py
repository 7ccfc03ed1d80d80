"""Spare an automatic kernel the instructions that an expert would not write: dead ones, and constants in loops."""

from __future__ import annotations

import contextlib
import dataclasses
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from ptokit import ir
from ptokit.isa.traits import Spread, Trait
from ptokit.passes.ascend.as_written import region_checks
from ptokit.passes.known_values import set_by
from ptokit.passes.liveness import Liveness, Tiles
from ptokit.passes.rewriting import rewritten
from ptokit.passes.scheduling.placement import NoRoom
from ptokit.passes.scheduling.schedule import trial_placement

_SMALL_BYTES = 1024  # A constant of this size may find room where the larger ones do not.


def _results(step: ir.Statement) -> list[ir.Buffer]:
    """What a call writes, but for its `tmp`."""
    if not isinstance(step, ir.Call):
        return []
    return [step.arguments[operand.name] for operand in step.form.operands if operand.access.writes]


def _is_dead(step: ir.Statement, live: Tiles) -> bool:
    results = _results(step)
    return bool(results) and all(isinstance(tile, ir.Tile) and tile not in live for tile in results)


def unread_results(block: ir.Block) -> set[ir.Buffer]:
    """The tiles that some instruction writes in vain."""
    return {tile for step, live in Liveness(block).after.items() if _is_dead(step, live) for tile in _results(step)}


class _Needs(Liveness):
    """Liveness in which a call that will be dropped needs nothing."""

    def __init__(self, block: ir.Block, may_go: Callable[[ir.Buffer], bool]) -> None:
        self._may_go = may_go
        super().__init__(block)

    def drops(self, step: ir.Statement, live: Tiles) -> bool:
        return _is_dead(step, live) and all(map(self._may_go, _results(step)))

    def _step(self, statement: ir.Statement, live: Tiles) -> Tiles:
        return live if self.drops(statement, live) else super()._step(statement, live)


def without_dead_calls(block: ir.Block, may_go: Callable[[ir.Buffer], bool]) -> ir.Block:
    """Drop each call whose results nobody reads, if they are all tiles that `may_go`."""
    needs = _Needs(block, may_go)

    def rule(step: ir.Statement, copy: ir.Statement) -> Iterable[ir.Statement]:
        return region_checks(step) if isinstance(step, ir.Call) and needs.drops(step, needs.after[step]) else [copy]

    return rewritten(block, rule)


def _is_positional(call: ir.Call) -> bool:
    """Whether each element of the result depends only on its position and on the operands' elements there."""
    form = call.form
    if _results(call) != [call.arguments.get("dst")] or form.over != "dst" or form.operand("dst").access.reads:
        return False
    if not isinstance(dst := call.arguments["dst"], ir.Tile) or dst.loc is not ir.TileType.Vec:
        return False
    sources = [operand for operand in form.operands if isinstance(call.arguments[operand.name], ir.Tile | ir.View)][1:]
    may_fault = Trait.INEXACT_ON_CHIP in form.traits  # Such as a division, by what lies outside the valid region.
    spreads = (Spread.EACH, Spread.PER_ROW, Spread.PER_COL)
    by_region = form.traits & (Trait.PARTIAL | Trait.DEPENDS_ON_WIDTH)
    return not may_fault and not by_region and all(source.spread in spreads for source in sources)


def _takes_whole_tiles(call: ir.Call) -> bool:
    tiles = [tile for tile in call.arguments.values() if isinstance(tile, ir.Tile)]
    whole = {
        side: ir.const(size) for tile in tiles for side, size in zip((tile.rows, tile.cols), tile.shape, strict=True)
    }
    conditions = call.form.requires(**call.form.declared(call.arguments))
    return all(ir.substitute(condition.holds, whole) is ir.TRUE for condition in conditions)


def _constants(loop: ir.Nest, most_bytes: float) -> list[ir.Call]:
    """The calls that give a tile of the loop's own the same elements in every round."""
    steps = list(ir.walk(loop.body))
    changing = {leaf for step in (loop, *steps) for leaf in set_by(step)}
    declared = {step.tile for step in steps if isinstance(step, ir.Declare)}
    writes = Counter(effect.buffer for step in steps for effect in ir.effects(step) if effect.writes)
    found: dict[ir.Tile, ir.Call] = {}
    for call in (step for step in steps if isinstance(step, ir.Call) and _is_positional(step)):
        dst, *sources = call.form.declared(call.arguments).values()
        if (
            dst in declared
            and writes[dst] == 1
            and dst.nbytes <= most_bytes
            and all(source in found for source in sources if isinstance(source, ir.Tile))
            and all(source.leaves.isdisjoint(changing) for source in sources if isinstance(source, ir.Expr))
            and not any(_may_fail(source) for source in sources if isinstance(source, ir.Expr))
            and _takes_whole_tiles(call)
        ):
            found[dst] = call
    return list(found.values())


def _may_fail(scalar: ir.Expr) -> bool:
    """A check inside the loop may guard a division."""
    return any(node.op in ("div", "rem", "floordiv", "mod") and not node.args[1].is_const for node in ir.nodes(scalar))


def _hoisted(block: ir.Block, most_bytes: float) -> ir.Block:
    """Each constant is made ahead of its loop, in all of its tile, so that any round's valid region is covered."""

    def rule(_: ir.Statement, loop: ir.Statement) -> Iterator[ir.Statement]:
        calls = _constants(loop, most_bytes) if isinstance(loop, ir.For | ir.Loop) else []
        if not isinstance(loop, ir.Nest) or not calls:
            yield loop
            return
        tiles = {call.arguments["dst"] for call in calls}
        for call in calls:
            yield ir.Declare(call.arguments["dst"], location=call.location)
            if (tmp := call.arguments.get("tmp")) is not None:
                tmp = ir.Tile(tmp.dtype, tmp.shape, tmp.name, location=call.location)
                yield ir.Declare(tmp, location=call.location)
            yield dataclasses.replace(call, arguments=call.arguments | ({} if tmp is None else {"tmp": tmp}))

        def left_behind(step: ir.Statement, copy: ir.Statement) -> Iterator[ir.Statement]:
            if isinstance(step, ir.Declare) and step.tile in tiles:
                yield ir.SetValid(step.tile, *map(ir.const, step.tile.shape), location=step.location)
            elif isinstance(step, ir.Call) and step in calls:
                yield from region_checks(step)
            else:
                yield copy

        yield dataclasses.replace(loop, body=rewritten(loop.body, left_behind))

    return rewritten(block, rule)


def with_constants_hoisted(block: ir.Block, target: str) -> ir.Block:
    """Hoist what leaves the pipes as much room to overlap as they had. Tiles that do not fit at all are an error."""
    before, size = trial_placement(block, target), sum(1 for _ in ir.walk(block))
    for most_bytes in (float("inf"), _SMALL_BYTES):
        hoisted = _hoisted(block, most_bytes)
        if sum(1 for _ in ir.walk(hoisted)) == size:
            break
        with contextlib.suppress(NoRoom):
            after = trial_placement(hoisted, target)
            as_many_doubled = len(set(after.doubled.values())) >= len(set(before.doubled.values()))
            if as_many_doubled and after.crowding <= before.crowding:
                return hoisted
    return block
