"""Overlap the cube and the vector cores in a loop where one waits for the answer to what it sent.

The body is cut where the first answer arrives. What comes after the cut runs one round late, so the sender starts on
its next round instead of waiting. The result is still one sequential program, with the same meaning.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import TypeAlias

from ptokit import ir
from ptokit.dtypes import BOOL
from ptokit.isa.traits import Role, Trait
from ptokit.passes.groups.channels import channel_of
from ptokit.passes.groups.roles import Meeting
from ptokit.passes.instructions import call
from ptokit.passes.mentions import Thing, changed_by, mentions
from ptokit.passes.rewriting import rewritten, with_blocks, with_expressions
from ptokit.passes.scheduling.buffering import trip_count
from ptokit.passes.scheduling.waits import jumps_out

MOST_LAGGING = 3  # More entries in flight would pass the count that a flag can hold.
_Resource: TypeAlias = Thing | int  # A number is a tensor's memory.


class _Step:
    """A statement of the loop's own block, with all that it or its blocks touch and change."""

    def __init__(self, statement: ir.Statement) -> None:
        self.statement, self.channel = statement, channel_of(statement)
        inside = list(ir.walk([statement]))
        views = [(effect, effect.buffer) for step in inside if not channel_of(step) for effect in ir.effects(step)]
        memories = [(view.tensor.memory, effect.writes) for effect, view in views if isinstance(view, ir.View)]
        self.changes: set[_Resource] = {thing for step in inside for thing in changed_by(step)}
        self.changes.update(memory for memory, writes in memories if writes)
        self.touches: set[_Resource] = {thing for step in inside for thing in mentions(step)}
        self.touches.update(memory for memory, _ in memories)
        self.tiles = {thing for thing in self.touches if isinstance(thing, ir.Tile)}
        self.receives = self.channel is not None and bool(self.changes)
        self.is_load = isinstance(statement, ir.Call) and Trait.TRANSFER in statement.form.traits and not self.channel
        self.is_load &= self.changes == self.tiles


def _cut(steps: list[_Step]) -> int | None:
    """Where a core first receives after it has sent."""
    senders = set()
    for at, step in enumerate(steps):
        if step.channel and step.receives and step.channel.producer.other in senders:
            return at
        if step.channel:
            senders.add(step.channel.producer)
    return None


def _is_copied_exactly(tile: ir.Tile, early: list[_Step], late: list[_Step], temporaries: frozenset[ir.Tile]) -> bool:
    """Whether the tile's valid region is defined when the early steps end, and is all that the late ones use."""
    last = [step.statement for step in early if tile in step.changes][-1]
    if tile.loc is not ir.TileType.Vec or not isinstance(last, ir.Call):
        return False
    spreads = any(operand.spread for operand in last.form.operands) or Trait.WHOLE_COPY in last.form.traits
    if not (tile in temporaries or spreads or Trait.TRANSFER in last.form.traits):
        return False
    for user in ir.walk([step.statement for step in late if tile in step.touches]):
        if isinstance(user, ir.Declare | ir.SetValid) and user.tile is tile:
            return False
        operands = user.form.operands if isinstance(user, ir.Call) else ()
        if isinstance(user, ir.Call) and any(
            user.arguments[o.name] is tile and o.role is Role.ADDRESSED for o in operands
        ):
            return False
    return True


class _Stages:
    """Which steps run `late`, or none if the loop cannot be cut. Late steps get a copy of each tile in `carried`."""

    def __init__(self, steps: list[_Step], cut: int, temporaries: frozenset[ir.Tile]) -> None:
        self._steps, self._temporaries = steps, temporaries
        self._private = {step.statement.tile for step in steps if isinstance(step.statement, ir.Declare)}
        self.late = self._after(cut)
        self.carried: list[ir.Tile] = []
        while held := self._held_back():
            self.late = set() if steps[cut] in held else self.late - held

    def _after(self, cut: int) -> set[_Step]:
        """The tile work from the cut on, the loads that only it uses, and the scalar work that depends on those."""
        before = self._steps[:cut]
        sinks = [step for step in before if step.is_load or isinstance(step.statement, ir.Declare | ir.SetValid)]
        used = {tile for step in before if step not in sinks for tile in step.tiles}
        late = {step for step in sinks if step.tiles.isdisjoint(used)}
        changed: set[_Resource] = set()
        for step in self._steps[cut:]:
            if step.tiles or step.touches & changed or any(isinstance(thing, int) for thing in step.changes):
                late.add(step)
                changed |= step.changes
        return late

    def _held_back(self) -> set[_Step]:
        """The late steps that the next round's early ones must not overtake."""
        early = [step for step in self._steps if step not in self.late]
        late = [step for step in self._steps if step in self.late]
        changed = {thing for step in early for thing in step.changes}
        touched = {thing for step in early for thing in step.touches}
        needed = {tile for step in late for tile in step.tiles}
        declared = (thing for step in self._steps for thing in sorted(step.changes & needed, key=str))
        tiles = [tile for tile in dict.fromkeys(declared) if isinstance(tile, ir.Tile) and tile in changed]
        self.carried = [tile for tile in tiles if self._can_carry(tile, early, late)]
        return {
            step
            for step in late
            if (step.changes & touched).difference(self.carried)
            or any(not isinstance(thing, ir.Expr) and thing not in self.carried for thing in step.touches & changed)
        }

    def _can_carry(self, tile: ir.Tile, early: list[_Step], late: list[_Step]) -> bool:
        first = self._steps.index(next(step for step in late if tile in step.touches))
        rest = [step for step in self._steps[first:] if step not in self.late]
        if any(tile in step.changes for step in late):
            is_settled = tile in self._private and all(tile not in step.touches for step in rest)
        else:
            is_settled = all(tile not in step.changes for step in rest)
        return is_settled and _is_copied_exactly(tile, early, late, self._temporaries)


class Pipeliner:
    """`copies` gets each carried tile, by the copy of it that the late steps use."""

    def __init__(self, temporaries: frozenset[ir.Tile]) -> None:
        self._temporaries = temporaries
        self.copies: dict[ir.Tile, ir.Tile] = {}

    def block(self, block: ir.Block) -> ir.Block:
        return rewritten(block, lambda _, step: self._loop(step) if isinstance(step, ir.For) else [step])

    def _loop(self, loop: ir.For) -> ir.Block:
        inside = list(ir.walk(loop.body))
        is_ordered = any(isinstance(step, ir.SyncAll | Meeting | ir.Print) for step in inside)
        is_outer = any(channel.lags for channel in filter(None, map(channel_of, inside)))
        if is_ordered or is_outer or any(map(jumps_out, loop.body)) or trip_count(loop) in (0, 1):
            return [loop]
        steps = list(map(_Step, loop.body))
        if (cut := _cut(steps)) is None:
            return [loop]
        stages = _Stages(steps, cut, self._temporaries)
        sent_early = {step.channel for step in steps if step not in stages.late}
        lagging = [step for step in steps if step.channel and step in stages.late and step.channel in sent_early]
        if not 0 < len(lagging) <= MOST_LAGGING or not all(step.receives for step in lagging):
            return [loop]
        for step in lagging:
            assert step.channel
            step.channel.lags = True
        return list(self._staggered(loop, steps, stages))

    def _staggered(self, loop: ir.For, steps: list[_Step], stages: _Stages) -> Iterator[ir.Statement]:
        at, early_steps = loop.location, [step for step in steps if step not in stages.late]
        tiles = {tile: dataclasses.replace(tile, name=f"last_{tile.name}") for tile in stages.carried}
        self.copies |= {copy: tile for tile, copy in tiles.items()}
        changing = {loop.variable}.union(*(step.changes for step in early_steps))
        early: ir.Block = []
        late: ir.Block = []
        behind = ir.variable("behind", BOOL)
        handed_on: dict[ir.Expr, ir.Expr] = {behind: ir.TRUE}
        last_of: dict[ir.Expr, ir.Expr] = {}  # For each variable, what holds its present value during the next round.
        for position, step in enumerate(steps):
            if step not in stages.late:
                early.append(step.statement)
                last_of = {variable: last for variable, last in last_of.items() if variable not in step.changes}
                continue
            for variable in dict.fromkeys(thing for inner in ir.walk([step.statement]) for thing in mentions(inner)):
                if isinstance(variable, ir.Expr) and variable in changing and variable not in last_of:
                    last = last_of[variable] = ir.variable(f"last_{variable.payload}", variable.dtype)
                    handed_on[last] = variable
                    if any(variable in later.changes for later in steps[position:]):
                        handed_on[last] = ir.variable(variable.payload, variable.dtype)
                        early.append(ir.Assign(handed_on[last], variable, location=at))
            late.append(_renamed(step.statement, last_of, tiles))
        body = [*early, ir.If(behind, late, [], location=at)]
        for tile, copy in tiles.items():
            yield ir.Declare(copy, location=at)
            body += [ir.SetValid(copy, tile.rows, tile.cols, location=at), call("TMOV", at, copy, tile)]
        body += (ir.Assign(last, value, location=at) for last, value in handed_on.items())
        yield from (ir.Assign(last, ir.const(0, last.dtype), location=at) for last in handed_on)
        yield dataclasses.replace(loop, body=body)
        yield ir.If(behind, [_renamed(step, {}, {}) for step in late], [], location=at)


def _renamed(step: ir.Statement, variables: dict[ir.Expr, ir.Expr], tiles: dict[ir.Tile, ir.Tile]) -> ir.Statement:
    """A copy, down to the innermost statements."""
    step = with_blocks(step, lambda block: [_renamed(inner, variables, tiles) for inner in block])
    return with_expressions(step, lambda expr: ir.substitute(expr, variables), tiles)
