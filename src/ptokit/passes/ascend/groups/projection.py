"""Write out the cube's half and the vector cores' half of one body."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator

from ptokit import ir
from ptokit.errors import KernelError
from ptokit.passes.ascend.groups.channels import Channel, channel_of, is_cube_work, matrix
from ptokit.passes.ascend.groups.direct import can_go_directly, direct_transfer, with_slots_freed
from ptokit.passes.ascend.groups.product_steps import with_products_in_steps
from ptokit.passes.ascend.groups.rings import Link, Rings, meeting
from ptokit.passes.ascend.groups.roles import Meeting, Roles
from ptokit.passes.ascend.groups.sharing import Shares, share_of
from ptokit.passes.instructions import call
from ptokit.passes.mentions import mentioned_in
from ptokit.passes.rewriting import rewritten, with_blocks

_CUBE, _VECTOR = ir.CoreKind.Cube, ir.CoreKind.Vector
_ON_FIRST = ir.SUBCORE_ID.eq(0)


def _through(step: ir.Call, entry: ir.Entry, row: int = 0) -> ir.Call:
    """A channel's store or load, on an entry of a ring."""
    name, view = next(pair for pair in step.arguments.items() if isinstance(pair[1], ir.View))
    view = view._replace(tensor=entry, origin=(view.origin[0] + row, view.origin[1]))
    return dataclasses.replace(step, arguments=step.arguments | {name: view})


def _channel_for(read: ir.Statement) -> Channel:
    assert isinstance(read, ir.ReadElement)
    return Channel(read.variable.payload, read.buffer.dtype, 2, -1, (1, 1), _VECTOR)


class _Projection:
    def __init__(
        self, program: ir.Program, shares: Shares, written: set[int], most_in_flight: int, direct: bool
    ) -> None:
        self._roles, self._shares, self._target = Roles(program.body, shares, written), shares, program.target
        steps = list(ir.walk(program.body))
        self._channels = {
            step: channel_of(step) or _channel_for(step) for step in steps if step in self._roles.attended
        }
        on_cube = {channel_of(step): step for step in steps if isinstance(step, ir.Call) and is_cube_work(step)}
        self._doubled = set()  # Both vector cores need all of these, so the cube stores one for each.
        links: dict[Channel, Link] = {}
        for step, channel in self._channels.items():
            share, is_direct = share_of(step, shares), False
            if step in self._roles.second and not share:
                self._doubled.add(channel)
            elif direct and isinstance(step, ir.Call):
                is_direct = can_go_directly(on_cube[channel], step, share, program.temporaries)
            links[channel] = Link(share, is_direct)
        self.rings = Rings(program, links, most_in_flight)

    def cube(self, block: ir.Block) -> ir.Block:
        return [new for step in block if step in self._roles.cube for new in self._on_cube(step)]

    def _on_cube(self, step: ir.Statement) -> ir.Block:
        channel, at = self._channels.get(step) or channel_of(step), step.location
        if isinstance(step, Meeting):
            return meeting(_CUBE, at)
        if channel is None:
            return [with_blocks(dataclasses.replace(step), self.cube)]
        entry, (take, give) = self.rings.turn(channel, _CUBE, at)
        if isinstance(step, ir.ReadElement):
            read = ir.ReadElement(step.variable, matrix(entry, ir.ONE, ir.ONE), ir.ZERO, ir.ZERO, location=at)
            # The ring's flags are waited for and set on a transfer pipe, and the scalar unit does the reading.
            before, after = (ir.PipeBarrier(ir.Pipe.ALL, location=at) for _ in range(2))
            return [take, before, read, after, give]
        assert isinstance(step, ir.Call)
        if (end := self.rings.end(channel, _CUBE))[0].on_chip:
            return [direct_transfer(step, *end)]
        rows = (0, channel.shape[0]) if channel in self._doubled else (0,)
        return [take, *(_through(step, entry, row) for row in rows), give]

    def vector(self, block: ir.Block, guards: bool = True) -> ir.Block:
        """With `guards`, what the second core leaves to the first stands under a test of which core this is."""
        parts = [part for step in block if step in self._roles.first for part in self._on_vector(step, guards)]
        return _guarded(parts) if guards else [step for step, _ in parts]

    def _on_vector(self, step: ir.Statement, guards: bool) -> Iterator[tuple[ir.Statement, bool]]:
        """The statements, each with whether both cores run it."""
        channel, both, at = self._channels.get(step), step in self._roles.second, step.location
        if isinstance(step, Meeting):
            yield from ((each, True) for each in meeting(_VECTOR, at))
            return
        if both and not share_of(step, self._shares):
            self._refuse_repeating(step)
        if channel is None or isinstance(step, ir.ReadElement):
            yield with_blocks(dataclasses.replace(step), lambda nested: self.vector(nested, guards and both)), both
        if channel and isinstance(step, ir.Call) and (end := self.rings.end(channel, _VECTOR))[0].on_chip:
            yield direct_transfer(step, *end), both
        elif channel:
            entry, (take, give) = self.rings.turn(channel, _VECTOR, at)
            moves = [_through(step, entry)] if isinstance(step, ir.Call) else _element_store(step, entry)
            yield from ((take, True), *((move, both and isinstance(step, ir.Call)) for move in moves), (give, True))

    def _refuse_repeating(self, step: ir.Statement) -> None:
        if isinstance(step, ir.Call) and any(e.writes and isinstance(e.buffer, ir.View) for e in ir.effects(step)):
            raise KernelError(
                f"this cannot be exported for {self._target}: both vector cores need what this {step.form.name} "
                "returns, and it may run only once; store its result, and use that in another kernel",
                step.location,
            )


def _element_store(read: ir.Statement, entry: ir.Entry) -> ir.Block:
    """By way of a tile, since the scalar unit's own stores wait in its cache."""
    assert isinstance(read, ir.ReadElement)
    tile, at = ir.Tile(entry.dtype, (1, 1), entry.name, location=read.location), read.location
    return [
        ir.Declare(tile, location=at),
        ir.WriteElement(tile, ir.ZERO, ir.ZERO, read.variable, location=at),
        call("TSTORE", at, matrix(entry, ir.ONE, ir.ONE), tile),
    ]


def _guarded(parts: list[tuple[ir.Statement, bool]]) -> ir.Block:
    runs: list[tuple[bool, ir.Block]] = []
    for both, group in itertools.groupby(parts, key=lambda part: part[1]):
        steps = [step for step, _ in group]
        # Checks that stand between two runs of the first core's work are its own.
        if not both and len(runs) > 1 and all(isinstance(step, ir.Check) for step in runs[-1][1]):
            checks = runs.pop()[1]
            runs[-1][1].extend(checks + steps)
        else:
            runs.append((both, steps))
    return [
        new for both, run in runs for new in (run if both else [ir.If(_ON_FIRST, run, [], location=run[0].location)])
    ]


def _declared_outside_guards(block: ir.Block) -> ir.Block:
    """A variable or tile that one guarded run makes and another uses has to exist on the path that skips both."""
    counts = mentioned_in(block)
    early: dict[ir.Expr, ir.Statement] = {}

    def rule(_: ir.Statement, guard: ir.Statement) -> Iterator[ir.Statement]:
        if not isinstance(guard, ir.If) or guard.condition is not _ON_FIRST:
            yield guard
            return
        escaping = counts - mentioned_in(guard.then)
        for step in ir.walk(guard.then):
            if isinstance(step, ir.Assign | ir.ReadElement) and step.variable in escaping:
                zero = ir.const(0, step.variable.dtype)
                early[step.variable] = ir.Assign(step.variable, zero, location=step.location)
            elif isinstance(step, ir.Declare) and step.tile in escaping:
                yield dataclasses.replace(step)
        yield guard

    body = rewritten(block, rule)
    return [*early.values(), *body]


def in_halves(program: ir.Program, shares: Shares, written: set[int], most_in_flight: int, direct: bool) -> ir.Program:
    projection, at = _Projection(program, shares, written, most_in_flight, direct), program.location
    rings = projection.rings
    assert program.target is not None
    cube = with_products_in_steps(projection.cube(program.body), program.temporaries, program.target)
    cube = rings.opened(_CUBE, at) + with_slots_freed(cube)
    vector = rings.opened(_VECTOR, at) + _declared_outside_guards(projection.vector(program.body))
    parameters = [*program.parameters, *[rings.workspace] * bool(rings.workspace.size)]
    return dataclasses.replace(program, parameters=parameters, body=[ir.Halves(cube, vector, location=at)])
