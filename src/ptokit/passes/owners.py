"""Give each statement of a manual kernel to the core that owns its tiles or its pipes."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Iterator
from typing import Any

from ptokit import ir
from ptokit.errors import KernelError, Location
from ptokit.isa.fifos import NAMES
from ptokit.isa.traits import Trait

_CUBE, _VECTOR = ir.CoreKind.Cube, ir.CoreKind.Vector
_SYNCHRONISED = {ir.SyncCoreType.AICOnly: _CUBE, ir.SyncCoreType.AIVOnly: _VECTOR}
_UPKEEP = (ir.Declare, ir.Place, ir.SetValid)
_HAND_OVER = "hand the tile over with pto.TPUSH and pto.TPOP, or use pto.set_core_flag and pto.wait_core_flag"


def kind_with(pipe: ir.Pipe) -> ir.CoreKind | None:
    """The only kind of core that has the pipe, or None if both have it."""
    return next((kind for kind in ir.CoreKind if pipe in kind.value), None)


def owner_of(statement: ir.Statement) -> ir.CoreKind | None:
    """None if any core can run it. A move between two cores' buffers belongs to the one that has the source."""
    match statement:
        case ir.FifoCall():
            return statement.core
        case ir.SetFlag() | ir.WaitFlag():
            if {kind_with(statement.source), kind_with(statement.target)} == {_CUBE, _VECTOR}:
                raise KernelError(
                    f"a flag cannot join {statement.source.name} to {statement.target.name}, since they are pipes of "
                    f"different cores; {_HAND_OVER}",
                    statement.location,
                )
            return kind_with(statement.source) or kind_with(statement.target)
        case ir.Call() if Trait.LATCHES in statement.form.traits:
            return _CUBE
        case ir.PipeBarrier() | ir.CoreFlag():
            return kind_with(statement.pipe)
        case ir.SyncAll(kind=ir.SyncCoreType() as kind):
            return _SYNCHRONISED.get(kind)
    tiles = [(effect.writes, effect.buffer) for effect in ir.effects(statement) if isinstance(effect.buffer, ir.Tile)]
    return ir.CoreKind.holding(min(tiles, key=lambda pair: pair[0])[1].loc) if tiles else None


def _leaves(value: Any) -> Iterator[ir.Expr]:
    if isinstance(value, ir.Expr):
        yield from value.leaves
    elif isinstance(value, tuple | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _leaves(part)


def _inputs(statement: ir.Statement) -> set[ir.Expr]:
    return set(_leaves({name: value for name, value in vars(statement).items() if name != "variable"}))


class _Share:
    """One core's part of a body. It cannot know what another core reads from a tile, or whatever depends on that.

    `lost` has the statements that depend on such a read, and the read.
    """

    def __init__(self, body: ir.Block, kind: ir.CoreKind | None) -> None:
        self.body, self.kind = body, kind
        self.lost: dict[ir.Statement, ir.Statement] = {}
        self._unknown: dict[ir.Expr, ir.Statement] = {}
        size = -1
        while size < (size := len(self.lost)):
            self._spread(body, None, {})
        # One call of print is several statements, and a core makes all of them or none.
        lines = {step.location: read for step, read in self.lost.items() if isinstance(step, ir.Print)}
        prints = (step for step in ir.walk(body) if isinstance(step, ir.Print) and step.location in lines)
        self.lost |= {step: lines[step.location] for step in prints}

    def is_foreign(self, statement: ir.Statement) -> bool:
        return owner_of(statement) not in (None, self.kind)

    def _spread(self, block: ir.Block, cause: ir.Statement | None, exits: dict[object, ir.Statement]) -> Any:
        """`cause` decides whether the block runs. Returns the read that decides whether it ends the kernel."""
        ending = None
        for step in block:
            read = cause or ending or self.lost.get(step)
            if isinstance(step, ir.ReadElement) and self.is_foreign(step):
                read = step
            read = read or next((self._unknown[leaf] for leaf in _inputs(step) if leaf in self._unknown), None)
            if read:
                self._lose(step, read, exits)
                ending = read if isinstance(step, ir.Return) else ending
            inner = exits
            if isinstance(step, ir.Nest):
                inner = exits | dict.fromkeys(
                    [step.label] if isinstance(step, ir.Scope) else [ir.Break, ir.Continue], step
                )
            for nested in step.blocks():
                if ends := self._spread(nested, read, inner):
                    ending = ends
                    if isinstance(step, ir.For | ir.Loop):
                        self.lost.setdefault(step, ends)
        return ending

    def _lose(self, step: ir.Statement, read: ir.Statement, exits: dict[object, ir.Statement]) -> None:
        self.lost.setdefault(step, read)
        if isinstance(step, ir.Assign | ir.ReadElement):
            self._unknown.setdefault(step.variable, read)
        elif isinstance(step, ir.SetValid):
            self._unknown |= dict.fromkeys((step.tile.rows, step.tile.cols), read)
        elif isinstance(step, ir.Jump) and not isinstance(step, ir.Return):
            self.lost.setdefault(exits[step.label if isinstance(step, ir.Leave) else type(step)], read)

    def block(self, left_out: Callable[[ir.Statement], bool] = lambda _: False) -> ir.Block:
        kept = {step for step in ir.walk(self.body) if not self.is_foreign(step) and not left_out(step)}
        for step, read in self.lost.items():
            if step in kept and (owner_of(step) or isinstance(step, ir.SyncAll | ir.CoreFlag)):
                raise KernelError(
                    f"this runs on a {(self.kind or _VECTOR).noun}, but depends on an element of another core's tile, "
                    "which it cannot read; pass the value through a tensor, with a flag between the cores",
                    step.location,
                    _captioned("The element is read here:", read.location),
                )
        kept -= self.lost.keys()
        self._check_waits(kept)
        return self._copied(self.body, kept - self._idle_upkeep(kept))

    def _idle_upkeep(self, kept: set[ir.Statement]) -> set[ir.Statement]:
        """Another core's tile stays only as far as this one measures it or moves data into it."""
        upkeep = [s for s in kept if isinstance(s, _UPKEEP) and ir.CoreKind.holding(s.tile.loc) is not self.kind]
        needed = kept.difference(upkeep)
        used = {effect.buffer for step in needed for effect in ir.effects(step)}
        measured: set[ir.Tile] = set()
        fresh = needed
        while fresh:
            measured |= {leaf.payload[0] for step in fresh for leaf in _inputs(step) if leaf.op == "valid"}
            wanted: set[ir.Statement] = {
                s for s in upkeep if s.tile in used or (s.tile in measured and not isinstance(s, ir.Place))
            }
            fresh, needed = wanted - needed, needed | wanted
        return kept - needed

    def _check_waits(self, kept: Collection[ir.Statement]) -> None:
        steps = list(ir.walk(self.body))
        issued = [step for step in steps if isinstance(step, ir.Call | ir.FifoCall)]
        foreign = {step.event.token: step for step in issued if self.is_foreign(step)}
        moves: dict[ir.Expr, list[ir.Expr]] = {}
        for step in steps:
            if isinstance(step, ir.Assign):
                moves.setdefault(step.variable, []).append(step.value)
        for waiter in issued:
            tokens = [event.token for event in waiter.waits] if waiter in kept else []
            for token in tokens:
                if token in foreign:
                    raise KernelError(
                        f"wait= cannot join two cores: this runs on a {(self.kind or _VECTOR).noun}, and the event is "
                        f"another core's; {_HAND_OVER}",
                        waiter.location,
                        _captioned("The event:", foreign[token].location),
                    )
                tokens += moves.pop(token, ())

    def _copied(self, block: ir.Block, kept: set[ir.Statement]) -> ir.Block:
        copies: ir.Block = []
        for step in block:
            if step in kept:
                copy = dataclasses.replace(step)
                for name in ("body", "then", "otherwise"):
                    if name in vars(step):
                        setattr(copy, name, self._copied(getattr(step, name), kept))
                if (
                    isinstance(copy, ir.Call)
                    and self.kind is _VECTOR
                    and copy.form.pipe_for(copy.arguments) is ir.Pipe.FIX
                ):
                    copy.form = dataclasses.replace(copy.form, pipe=ir.Pipe.MTE3)  # A vector core's way out to Mat.
                copies.append(copy)
        return copies


def _captioned(caption: str, location: Location | None) -> list[tuple[str, Location]]:
    return [(caption, location)] if location else []


def _title(statement: ir.Statement) -> str:
    if isinstance(statement, ir.Call):
        return statement.form.name
    return NAMES[type(statement)] if isinstance(statement, ir.FifoCall) else "statement"


def _check_branches(body: ir.Block, kind: ir.CoreKind, other_body: ir.Block) -> None:
    """A line that the other half lacks stands under `pto.on_cube()` or `pto.on_vector()`."""
    theirs = {(step.location, type(step), owner_of(step)) for step in ir.walk(other_body)}
    for step in ir.walk(body):
        owner = owner_of(step)
        if owner is kind.other and (step.location, type(step), owner) not in theirs:
            pipes = [value.name for value in vars(step).values() if value in owner.value]
            fault = (
                f"deadlock: only a {kind.noun} comes here, and it has no {pipes[0]} pipe"
                if pipes
                else f"only a {kind.noun} comes here, but this {_title(step)} is work for a {owner.noun}"
            )
            raise KernelError(f"{fault}; move it under `if pto.on_{owner.name.lower()}():`", step.location)
        either = isinstance(step, ir.CoreFlag) and owner is None
        if isinstance(step, ir.FifoCall):
            either = len(step.fifo.producers) == 2 and not isinstance(step.operand, ir.Tile)
        if either and (step.location, type(step), owner and owner.other) in theirs:
            raise KernelError(
                "either kind of core could be meant here; put this under `if pto.on_cube():` or `if pto.on_vector():`",
                step.location,
            )


def _check_rings(halves: ir.Halves) -> None:
    """Nothing but a flag joins a ring's two ends, so each would look for the entries by its own sizes."""
    ends: dict[tuple[int, ir.CoreKind, ir.CoreKind], dict[str, ir.FifoCall]] = {}
    for step in ir.walk([halves]):
        if isinstance(step, ir.FifoCall):
            fifo = step.fifo
            ring = f"{fifo.slots} slots of {fifo.slot_size} bytes {'on the chip' if fifo.on_chip else 'in its ring'}"
            ends.setdefault((fifo.ready_flag(step.producer), step.producer, step.core), {}).setdefault(ring, step)
    for (flag, producer, core), rings in ends.items():
        theirs = ends.get((flag, producer, core.other), {})
        for ring, step in rings.items():
            if theirs and ring not in theirs:
                other_ring, other = next(iter(theirs.items()))
                raise KernelError(
                    f"this TPipe has {ring}, but its other end has {other_ring}; make both ends alike",
                    step.location,
                    _captioned("The other end is used here:", other.location),
                )


def halves_from(cube: ir.Block, vector: ir.Block, location: Location | None) -> ir.Halves:
    """From a kernel's two translations, each of which still has whatever stands outside the branches."""
    _check_branches(cube, _CUBE, vector)
    _check_branches(vector, _VECTOR, cube)
    halves = ir.Halves(_Share(cube, _CUBE).block(), _Share(vector, _VECTOR).block(), location=location)
    _check_rings(halves)
    return halves


def _happens_once(statement: ir.Statement) -> bool:
    if isinstance(statement, ir.Print):
        return not statement.is_fault and statement.shows is not ir.Shows.END_OF_FAULT
    return isinstance(statement, ir.Call | ir.WriteElement) and owner_of(statement) is None


def in_halves(program: ir.Program) -> ir.Program:
    """A manual kernel for a chip that has both kinds of tile, but never asks which core it is on, as a mixed one.

    It cannot share work between two vector cores, so the second only attends its SYNCALLs.
    """
    is_whole = program.manual and program.target and not (program.rewritten or program.core or ir.is_mixed(program))
    if not is_whole or len(ir.kinds_of(program)) < 2:
        return program
    first = _Share(program.body, _VECTOR)
    cube = _Share(program.body, _CUBE).block(lambda step: _happens_once(step) and step not in first.lost)
    second: ir.Block = []
    if ir.synchronises(program):
        second = _Idle(program.body, None).block(_happens_once)
    vector = ir.If(ir.SUBCORE_ID.eq(0), first.block(), second, location=program.location)
    return dataclasses.replace(program, body=[ir.Halves(cube, [vector], location=program.location)])


class _Idle(_Share):
    """A vector core that only attends the SYNCALLs."""

    def is_foreign(self, statement: ir.Statement) -> bool:
        owner = owner_of(statement)
        return owner is _CUBE or (owner is _VECTOR and not isinstance(statement, ir.SyncAll))
