"""Overlap the cube and the vector cores in a loop where one waits for the answer to what it sent.

The body is cut where the first answer arrives. What comes after the cut runs some rounds late, so the sender starts on
its next round instead of waiting. The result is still one sequential program, with the same meaning.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import TypeAlias

from ptokit import ir
from ptokit.dtypes import BOOL, I64
from ptokit.errors import Location
from ptokit.isa.traits import Role, Trait
from ptokit.passes.ascend.groups.channels import channel_of
from ptokit.passes.ascend.groups.rings import MOST_IN_FLIGHT
from ptokit.passes.ascend.groups.roles import Meeting
from ptokit.passes.instructions import call
from ptokit.passes.known_values import is_positive
from ptokit.passes.mentions import Thing, changed_by, mentioned_in, mentions
from ptokit.passes.rewriting import rewritten, with_blocks, with_expressions
from ptokit.passes.scheduling.buffering import trip_count
from ptokit.passes.scheduling.waits import jumps_out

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
    """Late steps run up to `lag` rounds behind. `copies` gets the tile that each new one holds an earlier value of."""

    def __init__(self, temporaries: frozenset[ir.Tile], lag: int) -> None:
        self._temporaries, self._lag = temporaries, lag
        self.copies: dict[ir.Tile, ir.Tile] = {}
        self.most_in_flight = 0  # Entries that have been sent ahead, and not yet received.

    def block(self, block: ir.Block) -> ir.Block:
        return rewritten(block, lambda _, step: self._loop(step) if isinstance(step, ir.For) else [step])

    def _loop(self, loop: ir.For) -> ir.Block:
        inside = list(ir.walk(loop.body))
        is_ordered = any(isinstance(step, ir.SyncAll | Meeting | ir.Print) for step in inside)
        is_outer = any(channel.lag for channel in filter(None, map(channel_of, inside)))
        if is_ordered or is_outer or any(map(jumps_out, loop.body)) or trip_count(loop) in (0, 1):
            return [loop]
        steps = list(map(_Step, loop.body))
        if (cut := _cut(steps)) is None:
            return [loop]
        stages = _Stages(steps, cut, self._temporaries)
        sent_early = {step.channel for step in steps if step not in stages.late and not step.receives}
        lagging = [step.channel for step in stages.late if step.channel and step.channel in sent_early]
        if any(step.receives and step.channel not in sent_early for step in steps if step not in stages.late):
            return [loop]
        if not lagging or (lag := min(self._lag, MOST_IN_FLIGHT // len(lagging) - 1)) < 1:
            return [loop]
        for channel in lagging:
            channel.lag = lag
        self.most_in_flight = max(self.most_in_flight, (lag + 1) * len(lagging))
        return list(self._staggered(loop, steps, stages, lag))

    def _staggered(self, loop: ir.For, steps: list[_Step], stages: _Stages, lag: int) -> Iterator[ir.Statement]:
        """The loop gets `lag` more rounds. Entry n of a queue is from n rounds ago, if `started[n]` is true."""
        at, started = loop.location, _queue(ir.variable("started", BOOL), lag)
        tiles = {
            tile: [dataclasses.replace(tile, name=f"{tile.name}_lag{age}") for age in range(lag + 1)]
            for tile in stages.carried
        }
        self.copies |= {copy: tile for tile, queue in tiles.items() for copy in queue}
        early, late, queues = _in_stages(loop, steps, stages, lag, {tile: queue[-1] for tile, queue in tiles.items()})
        early += (step for tile, queue in tiles.items() for step in _copied(queue[0], tile, at))
        stop, step = (
            bound if bound.is_const or bound is ir.CORE_COUNT else ir.variable(name, I64)
            for name, bound in (("stop", loop.stop), ("step", loop.step))
        )
        is_rising = ir.TRUE if is_positive(loop.step) else step > 0
        body: ir.Block = [
            ir.Assign(started[0], ir.select(is_rising, loop.variable < stop, loop.variable > stop), location=at),
            ir.If(started[0], early, [], location=at),
            ir.If(started[lag], late, [], location=at),
        ]
        for age in range(lag, 0, -1):
            moves = [step for queue in tiles.values() for step in _copied(queue[age], queue[age - 1], at)]
            body += [ir.If(started[age - 1], moves, [], location=at)] * bool(moves)
            body += (ir.Assign(queue[age], queue[age - 1], location=at) for queue in (started, *queues))
        yield from (ir.Declare(copy, location=at) for queue in tiles.values() for copy in queue)
        yield from (
            ir.Assign(each, ir.const(0, each.dtype), location=at) for queue in (started, *queues) for each in queue
        )
        yield from ir.simultaneously([(stop, loop.stop), (step, loop.step)], at)
        yield dataclasses.replace(loop, body=body, stop=stop + lag * step, step=step)


def _queue(variable: ir.Expr, lag: int) -> list[ir.Expr]:
    return [ir.variable(f"{variable.payload}_lag{age}", variable.dtype) for age in range(lag + 1)]


def _copied(dst: ir.Tile, src: ir.Tile, location: Location | None) -> ir.Block:
    return [ir.SetValid(dst, src.rows, src.cols, location=location), call("TMOV", location, dst, src)]


def _in_stages(
    loop: ir.For, steps: list[_Step], stages: _Stages, lag: int, tiles: dict[ir.Tile, ir.Tile]
) -> tuple[ir.Block, ir.Block, list[list[ir.Expr]]]:
    """The early statements, the late ones, and a queue for each value that the first hand to the second."""
    changing = {loop.variable}.union(*(step.changes for step in steps if step not in stages.late))
    early: ir.Block = []
    late: ir.Block = []
    queues: list[list[ir.Expr]] = []
    oldest: dict[ir.Expr, ir.Expr] = {}  # For a variable, where its present value will be when the late steps run.
    for step in steps:
        if step not in stages.late:
            early.append(step.statement)
            oldest = {variable: held for variable, held in oldest.items() if variable not in step.changes}
            continue
        for variable in mentioned_in([step.statement]):
            if isinstance(variable, ir.Expr) and variable in changing and variable not in oldest:
                queues.append(_queue(variable, lag))
                early.append(ir.Assign(queues[-1][0], variable, location=loop.location))
                oldest[variable] = queues[-1][-1]
        late.append(_renamed(step.statement, oldest, tiles))
    return early, late, queues


def _renamed(step: ir.Statement, variables: dict[ir.Expr, ir.Expr], tiles: dict[ir.Tile, ir.Tile]) -> ir.Statement:
    step = with_blocks(step, lambda block: [_renamed(inner, variables, tiles) for inner in block])
    return with_expressions(step, lambda expr: ir.substitute(expr, variables), tiles)
