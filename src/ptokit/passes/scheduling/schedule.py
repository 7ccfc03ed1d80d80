"""Make any program explicit: every tile at an address, and every ordering a flag or a barrier."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from ptokit import ir
from ptokit.dtypes import I64
from ptokit.isa.traits import Trait
from ptokit.passes.owners import in_halves
from ptokit.passes.rewriting import rewritten
from ptokit.passes.scheduling.events import plan_events
from ptokit.passes.scheduling.placement import (
    Extent,
    Placement,
    in_whole_blocks,
    one_after_another,
    place_on_chip,
    place_scratch,
)
from ptokit.passes.scheduling.reuse import overwritable
from ptokit.passes.scheduling.scratch import supply_scratch
from ptokit.passes.scheduling.signalling import with_drained_signals
from ptokit.passes.scheduling.waits import lower_waits
from ptokit.passes.unissued import unissued


@ir.verified(ir.Stage.INSTRUCTIONS)
def schedule(program: ir.Program, *, double_buffer: bool = True) -> ir.Program:
    """A manual program that does the same, with no `wait=`: only Place, SetFlag, WaitFlag and PipeBarrier.

    An automatic program gets addresses and events. A manual one keeps its own, and its `wait=` become flags.
    Scratch tiles and double buffering concern a chip, so a program without a target gets neither.
    """
    return ir.on_each_half(in_halves(program), lambda half: _scheduled(half, double_buffer))


def _scheduled(program: ir.Program, double_buffer: bool) -> ir.Program:
    if program.manual:
        program = dataclasses.replace(program, body=lower_waits(program))
    elif any(isinstance(step, ir.Call | ir.SyncAll) and step.waits for step in ir.walk(program.body)):
        program = dataclasses.replace(program, body=rewritten(program.body, _without_waits))
    if not program.manual:
        program = dataclasses.replace(program, body=with_drained_signals(program.body))
    scratch: dict[ir.Tile, ir.Call] = {}
    if program.target:
        body, scratch = supply_scratch(program.body)
        program = dataclasses.replace(program, body=body)
    if not program.manual:
        body, target = program.body, program.target
        placement = place_on_chip(body, target, double_buffer) if target else one_after_another(body)
        return _explicit(program, placement.extents, placement.doubled)
    if program.target and scratch:
        return _explicit(program, place_scratch(program.body, scratch, program.target), {})
    return program


def _without_waits(_: ir.Statement, statement: ir.Statement) -> ir.Block:
    return [dataclasses.replace(statement, waits=()) if isinstance(statement, ir.Call | ir.SyncAll) else statement]


def trial_placement(block: ir.Block, target: str) -> Placement:
    """Where `schedule` would put an automatic kernel's tiles. It raises the same error if they do not fit."""
    return place_on_chip(supply_scratch(block)[0], target, double_buffer=True)


def _is_copy_in_place(call: ir.Call, extents: dict[ir.Tile, Extent], target: str | None) -> bool:
    """Whether placement has left a copy with nothing to move."""
    if not target or Trait.WHOLE_COPY not in call.form.traits:
        return False
    dst, src = call.arguments["dst"], call.arguments["src"]
    return src in overwritable(call, target) and dst in extents and extents[dst] == extents.get(src)


def _explicit(program: ir.Program, extents: dict[ir.Tile, Extent], doubled: dict[ir.Tile, ir.Nest]) -> ir.Program:
    names = {loop: f"{tile.name}_parity" for tile, loop in doubled.items()}
    halves = {loop: ir.variable(name if len(names) > 1 else "parity", I64) for loop, name in names.items()}
    events = plan_events(program, extents, doubled, halves)
    declared = {loop: {step.tile for step in ir.walk(loop.body) if isinstance(step, ir.Declare)} for loop in halves}

    def place(tile: ir.Tile, alternating: bool, at: ir.Statement) -> ir.Place:
        offset = halves[doubled[tile]] * in_whole_blocks(tile.nbytes) if alternating else ir.ZERO
        return ir.Place(tile, offset + extents[tile].start, location=at.location)

    def rule(original: ir.Statement, statement: ir.Statement) -> Iterator[ir.Statement]:
        yield from events.get(original, ())
        if isinstance(original, ir.Nest) and isinstance(statement, ir.Nest) and original in halves:
            half = halves[original]
            outer = [tile for tile, loop in doubled.items() if loop is original and tile not in declared[loop]]
            statement.body[:0] = [
                ir.Assign(half, half ^ 1, location=original.location),
                *(place(tile, True, original) for tile in outer),
            ]
        if isinstance(statement, ir.Call) and _is_copy_in_place(statement, extents, program.target):
            statement = dataclasses.replace(statement, form=unissued(statement.form))
        yield statement
        if isinstance(statement, ir.Declare) and (tile := statement.tile) in extents:
            yield place(tile, tile in doubled and tile in declared[doubled[tile]], statement)

    start: ir.Block = [ir.Assign(half, ir.ONE, location=program.location) for half in halves.values()]
    return dataclasses.replace(program, body=start + rewritten(program.body, rule), manual=True)
