"""Run the three cores of a mixed program's group as coroutines of one native core.

Each runs until it has to wait. When none can go on, the group either meets the others at a SYNCALL or has deadlocked.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from ptokit import ir
from ptokit.dtypes import BOOL
from ptokit.errors import KernelError
from ptokit.isa.devices import WAIT
from ptokit.passes.mentions import changed_by, mentioned_in
from ptokit.passes.native.addresses import honour_addresses
from ptokit.passes.native.coroutines import ENDED, Await, Coroutine
from ptokit.passes.native.overlaps import SecondCoreTile
from ptokit.passes.native.signals import CUBE, VECTORS, Group, Signals, participants
from ptokit.passes.rewriting import rewritten, with_expressions

_NOUNS = ("vector core 0", "vector core 1", "the cube core")


def _own_copy(block: ir.Block, core: int) -> ir.Block:
    """With variables and tiles that no other core has. It leaves a scope where it would return."""
    made = {thing for step in ir.walk(block) for thing in changed_by(step)}
    leaves = {ir.SUBCORE_ID: ir.const(core % CUBE)}
    tiles: dict[ir.Tile, ir.Tile] = {}
    for thing in mentioned_in(block):
        if isinstance(thing, ir.Tile):
            kind = SecondCoreTile if core == 1 and thing.loc is ir.TileType.Vec else ir.Tile
            tiles[thing] = own = kind(*(getattr(thing, field.name) for field in dataclasses.fields(ir.Tile)))
            leaves |= {thing.rows: own.rows, thing.cols: own.cols}
        elif thing in made:
            leaves[thing] = ir.variable(thing.payload, thing.dtype)

    def rule(_: ir.Statement, step: ir.Statement) -> Iterator[ir.Statement]:
        if isinstance(step, ir.Return):
            step = ir.Leave(_NOUNS[core], location=step.location)
        yield with_expressions(step, lambda expr: ir.rewrite(expr, lambda same: same, leaves), tiles)

    return rewritten(block, rule)


def _reached_from_outside(cores: list[ir.Block]) -> Iterator[ir.Tile]:
    """The tiles through which one core writes straight into another's buffer."""
    for core, block in enumerate(cores):
        placed = (step.tile for step in ir.walk(block) if isinstance(step, ir.Place))
        yield from (tile for tile in placed if (tile.loc is ir.TileType.Vec) == (core == CUBE))


def _polling(block: ir.Block, is_polling: ir.Expr) -> ir.Block:
    """A core that finds a signal unchanged lets its partners run, since they may be the ones to change it."""

    def pausing(test: ir.TestSignal) -> ir.Block:
        pause = [ir.Assign(is_polling, ir.TRUE), Await(~is_polling, "for a signal")]
        return [test, ir.If(~test.variable, pause, [])]

    def rule(_: ir.Statement, step: ir.Statement) -> ir.Block:
        if isinstance(step, ir.Call) and step.form is WAIT:
            signal, value, cmp = step.arguments.values()
            test = ir.TestSignal(
                ir.variable("holds", BOOL), signal, ir.ZERO, ir.ZERO, value, cmp, location=step.location
            )
            checks = (ir.Check(each, location=step.location) for each in WAIT.requires(**step.arguments))
            return [*checks, ir.Loop([*pausing(test), ir.If(test.variable, [ir.Break()], [])])]
        return pausing(step) if isinstance(step, ir.TestSignal) else [step]

    return rewritten(block, rule)


def _when_stuck(group: Group, coroutines: list[Coroutine], program: ir.Program, polling: list[ir.Expr]) -> ir.Block:
    if {ir.SyncCoreType.AIVOnly, ir.SyncCoreType.AICOnly} <= group.barriers.keys():
        raise KernelError(
            "a CPU or a GPU has one barrier between groups, so the vector cores cannot meet apart from the cubes while "
            "the cubes also meet by themselves; use SyncCoreType.Mix for one of the two, or run this in the simulator",
            group.barriers[ir.SyncCoreType.AICOnly].location,
        )
    block: ir.Block = []
    for kind, step in group.barriers.items():
        waiting, arrived = [group.waiting[core] for core in participants(kind)], ir.TRUE
        for variable in waiting:
            arrived &= variable.eq(1 + kind.value)
        met = [ir.SyncAll(location=step.location), *(ir.Assign(variable, ir.ZERO) for variable in waiting)]
        block.append(ir.If(arrived, [*met, ir.Continue()], []))
    again: ir.Block = [*(ir.Assign(flag, ir.FALSE) for flag in polling), ir.Continue()]
    block.append(ir.If(polling[0] | polling[1] | polling[2], again, []))
    for core in (CUBE, *VECTORS):
        for number, wait in enumerate(coroutines[core].awaits, 1):
            message = f"deadlock: {_NOUNS[core]} of group {{}} waits here {wait.reason}, and each other core of its "
            message += 'group has ended or waits too; backend="sim" says where'
            condition = ir.Condition(coroutines[core].state.ne(number), message, (ir.CORE_ID,))
            block.append(ir.Check(condition, location=wait.location or program.location))
    return block


@ir.verified(ir.Stage.PARTLY_LOWERED)
def as_one_core(program: ir.Program, open_bytes: int) -> ir.Program:
    """The mixed program with a single body, whose addresses have their meaning as after `honour_addresses`."""
    cube, vector = ir.halves_of(program)
    group, counters, cores = Group(), [], []
    polling = [ir.variable("is_polling", BOOL) for _ in _NOUNS]
    for core, half in enumerate((vector, vector, cube)):
        block = _polling(_own_copy(half.body, core), polling[core])
        signals = Signals(group, core, block)
        cores.append(rewritten(block, signals.rule))
        counters += signals.counters
    # Which tiles need their addresses is clearest while each core's statements still run in order.
    start: ir.Block = [ir.Assign(counter, ir.ZERO) for counter in (*group.counters, *counters)]
    start += (ir.Assign(flag, ir.FALSE) for flag in polling)
    start += (ir.Scope(block, noun) for block, noun in zip(cores, _NOUNS, strict=True))
    shared = frozenset(_reached_from_outside(cores))
    body = honour_addresses(dataclasses.replace(program, body=start), open_bytes, shared).body

    progress = ir.variable("progress", BOOL)
    coroutines = [Coroutine([scope], progress) for scope in body[-len(cores) :]]
    ended = ir.TRUE
    for coroutine in coroutines:
        ended &= coroutine.state.eq(ENDED)
    turns: ir.Block = [coroutine.turn for coroutine in coroutines]
    made = dict.fromkeys(step.variable for step in ir.walk(turns) if isinstance(step, ir.Assign | ir.ReadElement))
    turns += [ir.If(ended, [ir.Break()], []), ir.If(~progress, _when_stuck(group, coroutines, program, polling), [])]
    start = [ir.Assign(variable, ir.const(0, variable.dtype)) for variable in made]
    start += [*body[: -len(cores)], *(step for coroutine in coroutines for step in coroutine.start)]
    rounds = ir.Loop([*turns, ir.Assign(progress, ir.FALSE)], location=program.location)
    return dataclasses.replace(program, body=[*start, ir.Assign(progress, ir.TRUE), rounds])
